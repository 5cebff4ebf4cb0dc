"""Which of a corpus's held-out documents the tokenizers under test were not trained on.

A corpus holds documents out of its own training text. A tokenizer may come from another corpus, which had
some of them in training: one with another `held_out`, `text_unit` or supplemental text, or a cleaned one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import KitError, StorageError
from ...kernels import kernel
from ...storage.arrays import Array, text_buffers, to_numpy
from ...storage.manifests import MANIFEST, read_manifest
from ...storage.stages import resolve_workdir
from ...tokenizer.base import Tokenizer
from ...tokenizer.vocabulary import BUILT_IN
from ..corpus import SUPPLEMENTAL, Chunk, Corpus, chunks, open_corpus

UNVERIFIED = "unverified"
UNVERIFIED_MEANS = "a tokenizer's training corpus is not in the work directory, so it may have seen this text"

_NO_HASHES = np.empty(0, np.uint64)
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_RUN, _RUN_START = 32, np.uint64(pow(int(_FNV_PRIME), 32, 2**64))  # bytes of a run, and its first's factor

Origin = Mapping[str, Any]  # as `info["corpus"]`: a fingerprint, and the training bytes by source


@dataclass(frozen=True)
class Unseen:
    """`corpus` has on its training side the held-out documents that were seen, which `seen` counts by source.

    `name` is what to call the rest: "held_out", or `UNVERIFIED` if some training text is out of reach.
    """

    corpus: Corpus
    name: str = "held_out"
    seen: Mapping[str, int] = field(default_factory=dict)

    def split(self, side: str) -> str:
        return self.name if side == "held_out" else side


def unseen(corpus: Corpus, new_to: Iterable[Tokenizer | Corpus]) -> Unseen:
    """The held-out text that is new to these tokenizers, and to any that is trained on these corpora.

    A tokenizer made elsewhere is taken to have seen none.
    """
    origins = {each.get("fingerprint"): each for one in new_to for each in _origins(one, corpus)}.values()
    trained = [_reopen(origin, corpus) or _recognise(origin, corpus) for origin in origins]
    name = "held_out" if all(trained) else UNVERIFIED
    seen = np.concatenate([_NO_HASHES, *(_find_seen(corpus, other) for other in trained if other)])
    if not len(seen):
        return Unseen(corpus, name)
    counts: Counter[str] = Counter()
    for chunk in chunks(corpus, "held_out"):
        counts[chunk.source] += int(np.isin(_column(chunk, "hash"), seen).sum())
    protected = np.union1d(seen, chunks(corpus)[0].protected)
    moved = [replace(chunk, protected=protected) for chunk in chunks(corpus)]
    return Unseen(replace(corpus, _chunks=moved), name, +counts)


def _origins(tok: Tokenizer | Corpus, corpus: Corpus) -> Iterator[Origin]:
    """Each corpus that shaped `tok`. An empty one is known to exist, and no more."""
    if isinstance(tok, Corpus):
        yield {"fingerprint": tok.fingerprint}
        return
    if "corpus" in tok.info:
        yield tok.info["corpus"]
    elif tok.pieces[: len(BUILT_IN)] == BUILT_IN:  # the kit's own model, loaded without its folder
        yield from list(_cached_origins(tok.checksum, corpus)) or [{}]
    if base := tok.info.get("settings", {}).get("base"):
        yield from (
            tok.info.get("base_corpora")
            or list(_cached_origins(base, corpus))
            or ([] if "base_corpora" in tok.info else [{}])
        )


def _workdirs(corpus: Corpus) -> list[Path]:
    return list(dict.fromkeys([corpus.workdir, resolve_workdir(None)]))


def _cached_origins(checksum: str, corpus: Corpus) -> Iterator[Origin]:
    for path in (path for root in _workdirs(corpus) for path in sorted(root.glob(f"model/*/{MANIFEST}"))):
        with suppress(StorageError):
            manifest = read_manifest(path.parent)
            if manifest and any(file["sha256"] == checksum for file in manifest["files"].values()):
                yield {"fingerprint": manifest["settings"]["corpus"]}


def _reopen(origin: Origin, corpus: Corpus) -> list[Chunk]:
    """The chunks of that corpus, if a work directory still has all of it."""
    if (fingerprint := origin.get("fingerprint", "")) == corpus.fingerprint:
        return chunks(corpus)
    for root in _workdirs(corpus) if fingerprint else []:
        with suppress(KitError):
            return chunks(open_corpus(root / "corpus" / fingerprint))
    return []


def _recognise(origin: Origin, corpus: Corpus) -> list[Chunk]:
    """This corpus's own chunks, if some `held_out` leaves each source of `origin` exactly its bytes."""
    sizes = origin.get("sources", {})
    if not sizes or not sizes.keys() <= set(corpus.sources):
        return []
    own = [chunk for chunk in chunks(corpus) if chunk.source in sizes]
    if not own:
        return []
    whole = np.concatenate([_NO_HASHES, *(_column(chunk, "hash") for chunk in own if chunk.supplemental)])
    shares = {own[0].threshold, *(int(step / 1000 * 2**64) for step in range(1000))}
    thresholds = np.array(sorted(shares), np.uint64)
    left = {source: np.zeros(len(thresholds), np.int64) for source in sizes}
    for chunk in own:
        hashes, lengths = _column(chunk, "hash"), _column(chunk, "bytes")
        steps = np.where(np.isin(hashes, whole), len(thresholds), thresholds.searchsorted(hashes, "right"))
        left[chunk.source] += (
            np.bincount(steps - 1, lengths, len(thresholds))[::-1].cumsum()[::-1].astype(int)
        )
    fitting = thresholds[np.all([left[source] == size for source, size in sizes.items()], axis=0)]
    return [replace(chunk, threshold=int(at), protected=whole) for at in fitting[:1] for chunk in own]


def _find_seen(corpus: Corpus, other: list[Chunk]) -> Array:
    """The hashes of the held-out documents of `corpus` that are in the training text of `other`."""
    held, training = chunks(corpus, "held_out"), [replace(chunk, split="train") for chunk in other]
    supplemental = [chunk for chunk in training if chunk.source == SUPPLEMENTAL]
    if other == chunks(corpus) and np.array_equal(other[0].protected, held[0].protected):
        return _find_quoted(held, supplemental)
    hashes = np.unique(np.concatenate([_column(chunk, "hash") for chunk in held]))
    if not len(hashes):
        return hashes
    known, trained = np.zeros((2, len(hashes)), bool)
    for chunk in other:
        theirs = _column(chunk, "hash")
        known[_places(hashes, theirs)] = True
        trained[_places(hashes, theirs[~chunk.held_out(theirs)])] = True
    # What is no document there may be a part of one, or made of several.
    strangers = _NO_HASHES if known.all() else _find_quoted(held, training, hashes[~known])
    return np.concatenate([hashes[trained], strangers, _find_quoted(held, supplemental)])


def _find_quoted(held: list[Chunk], training: list[Chunk], among: Array | None = None) -> Array:
    """The documents that have half of their text in lines of `training`, or in its runs of 32 bytes.

    With `among`, only those are looked at, and one line is enough if `training` has a file of the same name.
    """
    if not training:
        return _NO_HASHES
    files = set()
    if among is not None:
        files = {name for chunk in training for name in chunk.table(["file"])["file"].unique().to_pylist()}
    tables = [table for chunk in held if len(table := chunk.table(["text", "file"]))]
    if not tables:
        return _NO_HASHES
    texts = [table["text"].combine_chunks() for table in tables]
    hashes = np.concatenate([to_numpy(table["hash"]) for table in tables])
    same_file = np.array([name in files for table in tables for name in table["file"].to_pylist()])
    lines, runs = (_shares(cut, texts, training) for cut in (_lines, _runs))
    found = hashes[(np.maximum(lines, runs) >= 0.5) | (same_file & (lines > 0))]
    return found if among is None else np.intersect1d(found, among)


def _shares(
    cut: Callable[[pa.LargeStringArray], tuple[Array, Array, Array]],
    texts: list[pa.LargeStringArray],
    training: list[Chunk],
) -> Array:
    """For each of `texts`, the share by size of the parts that `cut` gives which `training` has too."""
    parts = list(map(cut, texts))
    wanted = np.unique(np.concatenate([hashes for hashes, _, _ in parts]))
    met = np.zeros(len(wanted), bool)
    for chunk in training if len(wanted) else []:
        met[_places(wanted, np.sort(cut(chunk.read())[0]))] = True
    shares = [
        np.bincount(rows, sizes * met[wanted.searchsorted(hashes)], len(some))
        / np.maximum(np.bincount(rows, sizes, len(some)), 1)
        for some, (hashes, sizes, rows) in zip(texts, parts, strict=True)
    ]
    return np.concatenate(shares)


def _column(chunk: Chunk, name: str) -> Array:
    table = chunk.table([name])
    return to_numpy(table[name]) if len(table) else _NO_HASHES


def _places(ordered: Array, values: Array) -> Array:
    """Where in `ordered` those of `values` lie that it holds."""
    places = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    return places[ordered[places] == values]


def _lines(texts: pa.LargeStringArray) -> tuple[Array, Array, Array]:
    """The hash, size and document of each line that is not blank. Spaces and control bytes do not count."""
    data, offsets = text_buffers(texts)
    most = len(texts) + int(np.count_nonzero(data[offsets[0] : offsets[-1]] == 10))
    hashes, sizes, rows = np.empty(most, np.uint64), np.empty(most, np.int64), np.empty(most, np.int64)
    count = _hash_lines(data, offsets, hashes, sizes, rows)
    return hashes[:count], sizes[:count], rows[:count]


@kernel
def _hash_lines(data: Array, offsets: Array, hashes: Array, sizes: Array, rows: Array) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        value, size, end = _FNV_START, 0, offsets[row + 1]
        for at in range(offsets[row], end):
            if data[at] > 32:
                value, size = (value ^ np.uint64(data[at])) * _FNV_PRIME, size + 1
            if size and (data[at] == 10 or at + 1 == end):
                hashes[count], sizes[count], rows[count] = value, size, row
                value, size, count = _FNV_START, 0, count + 1
    return count


def _runs(texts: pa.LargeStringArray) -> tuple[Array, Array, Array]:
    """As `_lines`, for text that was wrapped, joined or cut anew: one run in eight, chosen by its hash."""
    data, offsets = text_buffers(texts)
    most = int(offsets[-1] - offsets[0])
    hashes, rows = np.empty(most, np.uint64), np.empty(most, np.int32)
    count = _hash_runs(data, offsets, np.empty(_RUN, np.uint64), hashes, rows)
    return hashes[:count].copy(), np.ones(count, np.uint8), rows[:count].copy()


@kernel
def _hash_runs(data: Array, offsets: Array, window: Array, hashes: Array, rows: Array) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        value, size, window[:] = np.uint64(0), 0, 0
        for at in range(offsets[row], offsets[row + 1]):
            if data[at] > 32:
                value = value * _FNV_PRIME + np.uint64(data[at]) - window[size % _RUN] * _RUN_START
                window[size % _RUN] = data[at]
                size += 1
                if size >= _RUN and value * _FNV_START >> np.uint64(61) == 0:
                    hashes[count], rows[count] = value, row
                    count += 1
    return count
