"""Which text the tokenizers under test were not trained on.

A corpus holds documents out of its own training text. A tokenizer may come from another corpus, which had
some of them in training: one with another `held_out`, `text_unit` or supplemental text, or a cleaned one.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from ...errors import KitError, StorageError
from ...kernels import kernel
from ...storage.arrays import Array, text_buffers, text_bytes, to_arrow, to_numpy
from ...storage.manifests import MANIFEST, read_manifest
from ...storage.stages import resolve_workdir
from ...tokenizer.base import Tokenizer
from ...tokenizer.vocabulary import BUILT_IN
from ..corpus import SUPPLEMENTAL, Chunk, Corpus, chunks, open_corpus

UNVERIFIED = "unverified"
UNVERIFIED_MEANS = "a tokenizer's training corpus is not in the work directory, so it may have seen this text"
TRAINING_TEXT = "measured on training text"

_MAX_SEEN = 0.01  # of a text; so little is shared by chance, as a licence or a greeting is
_SAMPLE_BYTES, _SAMPLE_ROWS = 32_000_000, 500  # of a corpus and of a list, to learn how much of it was seen
_NO_HASHES = np.empty(0, np.uint64)
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_RUN, _RUN_START = 32, np.uint64(pow(int(_FNV_PRIME), 32, 2**64))  # bytes of a run, and its first's factor

Origin = Mapping[str, Any]  # as `info["corpus"]`: a fingerprint, and the training bytes by source


@dataclass(frozen=True)
class Unseen:
    """`corpus` has on its training side the held-out documents that were seen, which `seen` counts by source.

    `name` is what to call the rest: "held_out", or `UNVERIFIED` if some training text is out of reach. The
    `whole` sources are new to all tokenizers, so all their documents are on the held-out side.
    """

    corpus: Corpus
    name: str = "held_out"
    seen: Mapping[str, int] = field(default_factory=dict)
    whole: Collection[str] = ()

    def split(self, side: str, source: str) -> str:
        return side if side != "held_out" else "all" if source in self.whole else self.name


def unseen(corpus: Corpus, new_to: Iterable[Tokenizer | Corpus], *, widen: bool = False) -> Unseen:
    """The held-out text that is new to these tokenizers, and to any that is trained on these corpora.

    A tokenizer made elsewhere is taken to have seen none. With `widen`, a source that none of them was
    trained on needs nothing held out, and is taken whole.
    """
    own, roots = chunks(corpus), _workdirs(corpus.workdir)
    trained = [
        own
        if origin.get("fingerprint") == corpus.fingerprint
        else _reopen(origin, roots) or _recognise(origin, corpus)
        for origin in _all_origins(new_to, roots)
    ]
    widen = widen and all(trained) and own not in trained
    searched = _sample(corpus) if widen and trained else corpus
    seen = np.concatenate([_NO_HASHES, *(_find_seen(searched, other) for other in trained if other)])
    whole = set(corpus.sources if widen else ())
    if whole and trained:
        known = _count_held_out(searched, seen)
        whole = {
            name for name, count in _count_held_out(searched).items() if known[name] <= _MAX_SEEN * count
        }
    opened = [
        replace(chunk, threshold=2**64, protected=_NO_HASHES) if chunk.source in whole else chunk
        for chunk in own
    ]
    corpus = replace(corpus, _chunks=opened)
    name = "held_out" if all(trained) else UNVERIFIED
    if not len(seen):
        return Unseen(corpus, name, whole=whole)
    seen, protected = np.unique(seen), np.union1d(seen, own[0].protected)
    moved = [replace(chunk, protected=seen if chunk.source in whole else protected) for chunk in opened]
    return Unseen(replace(corpus, _chunks=moved), name, _count_held_out(corpus, seen), whole)


def note_training_text(
    sources: Mapping[str, pa.LargeStringArray],
    tokenizers: Collection[Tokenizer],
    workdir: Any,
    *,
    quoted: bool,
) -> dict[str, str]:
    """A note for each of `sources` whose rows were training documents, judged by an even sample.

    With `quoted`, rows that lie inside such documents count too, which takes two passes over those.
    """
    roots = _workdirs(workdir, *(tok.workdir for tok in tokenizers))
    trained = [_reopen(origin, roots) for origin in _all_origins(tokenizers, roots)]
    notes = dict.fromkeys(sources, UNVERIFIED_MEANS) if quoted and not all(trained) else {}
    training = [replace(chunk, split="train") for other in trained for chunk in other]
    samples = {
        name: texts.take(to_arrow(np.arange(0, len(texts), len(texts) // _SAMPLE_ROWS + 1)))
        for name, texts in sources.items()
        if training and text_bytes(texts)
    }
    if not samples:
        return notes
    rows = pa.concat_arrays(list(samples.values()))
    hashes = np.fromiter(map(xxh3_64_intdigest, rows.view(pa.large_binary()).to_pylist()), np.uint64)
    seen = np.any([np.isin(hashes, _column(chunk, "hash")) for chunk in training], axis=0)
    for cut in (_lines, _runs) if quoted else ():
        seen |= _shares(cut, [rows], training) >= 0.5
    sizes, owners = (
        np.diff(text_buffers(rows)[1]),
        np.repeat([*range(len(samples))], [*map(len, samples.values())]),
    )
    shares = np.bincount(owners, sizes * seen) / np.maximum(np.bincount(owners, sizes), 1)
    found = zip(samples, shares, strict=True)
    return notes | {
        name: f"{TRAINING_TEXT}: about {share:.0%} of it" for name, share in found if share > _MAX_SEEN
    }


def _sample(corpus: Corpus) -> Corpus:
    """`corpus` with more held out: a small source whole, and an even sample of a large one."""
    sizes: Counter[str] = Counter()
    for chunk in chunks(corpus):
        sizes[chunk.source] += chunk.bytes
    ends = {
        name: min(2**64, 2**64 * _SAMPLE_BYTES // len(sizes) // max(size, 1)) for name, size in sizes.items()
    }
    wider = [replace(chunk, threshold=max(chunk.threshold, ends[chunk.source])) for chunk in chunks(corpus)]
    return replace(corpus, _chunks=wider)


def _count_held_out(corpus: Corpus, among: Array | None = None) -> Counter[str]:
    """By source, the held-out documents, or those of them whose hashes are `among` these."""
    counts: Counter[str] = Counter()
    for chunk in chunks(corpus, "held_out"):
        hashes = _column(chunk, "hash")
        counts[chunk.source] += len(hashes) if among is None else int(np.isin(hashes, among).sum())
    return +counts


def _all_origins(new_to: Iterable[Tokenizer | Corpus], roots: list[Path]) -> list[Origin]:
    return list({each.get("fingerprint"): each for one in new_to for each in _origins(one, roots)}.values())


def _origins(tok: Tokenizer | Corpus, roots: list[Path]) -> Iterator[Origin]:
    """Each corpus that shaped `tok`. An empty one is known to exist, and no more."""
    if isinstance(tok, Corpus):
        yield {"fingerprint": tok.fingerprint}
        return
    if "corpus" in tok.info:
        yield tok.info["corpus"]
    elif tok.pieces[: len(BUILT_IN)] == BUILT_IN:  # the kit's own model, loaded without its folder
        yield from list(_cached_origins(tok.checksum, roots)) or [{}]
    if base := tok.info.get("settings", {}).get("base"):
        yield from (
            tok.info.get("base_corpora")
            or list(_cached_origins(base, roots))
            or ([] if "base_corpora" in tok.info else [{}])
        )


def _workdirs(*given: Any) -> list[Path]:
    return list(dict.fromkeys(map(resolve_workdir, [*given, None])))


def _cached_origins(checksum: str, roots: list[Path]) -> Iterator[Origin]:
    for path in (path for root in roots for path in sorted(root.glob(f"model/*/{MANIFEST}"))):
        with suppress(StorageError):
            manifest = read_manifest(path.parent)
            if manifest and any(file["sha256"] == checksum for file in manifest["files"].values()):
                yield {"fingerprint": manifest["settings"]["corpus"]}


def _reopen(origin: Origin, roots: list[Path]) -> list[Chunk]:
    """The chunks of that corpus, if a work directory still has all of it."""
    for root in roots if (fingerprint := origin.get("fingerprint", "")) else []:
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
