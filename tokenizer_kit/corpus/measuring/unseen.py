"""Which text the tokenizers under test were not trained on.

A corpus holds documents out of its own training text. A tokenizer may come from another corpus, which had
some of them in training: one with another `held_out`, `text_unit` or supplemental text, or a cleaned one.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import KitError, StorageError
from ...kernels import kernel
from ...storage.arrays import Array, text_buffers, text_bytes, to_numpy
from ...storage.manifests import MANIFEST, read_manifest
from ...storage.stages import resolve_workdir
from ...tokenizer.base import Tokenizer
from ...tokenizer.vocabulary import BUILT_IN
from ..corpus import Chunk, Corpus, chunks, open_corpus
from ..shards import hash_texts

UNVERIFIED = "unverified"
UNVERIFIED_MEANS = "a tokenizer's training corpus is not in the work directory, so it may have seen this text"
TRAINING_TEXT = "measured on training text"

_MAX_SEEN = 0.01  # of a text; so little is shared by chance, as a licence or a greeting is
_SAMPLE_BYTES, _SAMPLE_ROWS = 32_000_000, 500  # of a corpus and of a list, to learn how much of it was seen
_NO_HASHES = np.empty(0, np.uint64)
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_RUN, _RUN_START = 32, np.uint64(pow(int(_FNV_PRIME), 32, 2**64))  # bytes of a run, and its first's factor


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


def unseen(corpus: Corpus, new_to: Iterable[Tokenizer | Corpus], *, widen: bool = False) -> Unseen:
    """The held-out text that is new to these tokenizers, and to any that is trained on these corpora.

    A tokenizer made elsewhere is taken to have seen none. With `widen`, a source that none of them was
    trained on needs nothing held out, and is taken whole.
    """
    own, roots = chunks(corpus), _workdirs(corpus.workdir)
    trained = [
        own if fingerprint == corpus.fingerprint else _reopen(fingerprint, roots) or _recognise(sizes, own)
        for fingerprint, sizes in _find_origins(new_to, roots).items()
    ]
    widen, searched = widen and all(trained) and own not in trained, own
    if widen and trained:  # With more held out: a small source whole, and an even sample of a large one.
        sizes = {name: sum(chunk.bytes for chunk in chunks(corpus, source=name)) for name in corpus.sources}
        shares = {name: min(1, _SAMPLE_BYTES / len(sizes) / max(size, 1)) for name, size in sizes.items()}
        searched = [replace(c, threshold=max(c.threshold, int(shares[c.source] * 2**64))) for c in own]
    seen = np.concatenate([_NO_HASHES, *(_find_seen(searched, other) for other in trained if other)])
    whole = set(corpus.sources if widen else ())
    if widen and trained:
        known, counts = _count_held_out(searched, seen), _count_held_out(searched)
        whole = {name for name in counts if known[name] <= _MAX_SEEN * counts[name]}
    opened = [replace(c, threshold=2**64, protected=_NO_HASHES) if c.source in whole else c for c in own]
    if left_out := _count_held_out(opened, seen) if len(seen) else {}:
        protected = np.union1d(seen, own[0].protected)
        opened = [replace(chunk, protected=seen if chunk.source in whole else protected) for chunk in opened]
    name = "held_out" if all(trained) else UNVERIFIED
    return Unseen(replace(corpus, _chunks=opened), name, left_out, whole)


def note_training_text(
    sources: Mapping[str, pa.LargeStringArray], toks: Collection[Tokenizer], workdir: Any, *, quoted: bool
) -> dict[str, str]:
    """A note for each of `sources` whose rows were training documents, judged by an even sample.

    With `quoted`, rows that lie inside such documents count too, which takes a pass over those.
    """
    roots = _workdirs(workdir, *(tok.workdir for tok in toks))
    trained = [_reopen(fingerprint, roots) for fingerprint in _find_origins(toks, roots)]
    notes = dict.fromkeys(sources, UNVERIFIED_MEANS) if quoted and not all(trained) else {}
    if not (training := [replace(chunk, split="train") for other in trained for chunk in other]):
        return notes
    samples = [texts[:: len(texts) // _SAMPLE_ROWS + 1] for texts in sources.values()]
    rows = pa.concat_arrays(samples)
    hashes = hash_texts(rows)
    seen = np.any([np.isin(hashes, _read_hashes([chunk])) for chunk in training], axis=0)
    seen |= quoted and _quoted_shares([rows], training).max(axis=1) >= 0.5
    edges = np.cumsum([*map(len, samples)])[:-1]
    for name, texts, found in zip(sources, samples, np.split(seen, edges), strict=True):
        if (share := np.diff(text_buffers(texts)[1]) @ found / max(text_bytes(texts), 1)) > _MAX_SEEN:
            notes[name] = f"{TRAINING_TEXT}: about {share:.0%} of it"
    return notes


def _count_held_out(own: list[Chunk], among: Array | None = None) -> Counter[str]:
    """By source, the held-out documents, or those of them whose hashes are `among` these."""
    counts: Counter[str] = Counter()
    for chunk in own:
        hashes = _read_hashes([replace(chunk, split="held_out")])
        counts[chunk.source] += len(hashes) if among is None else int(np.isin(hashes, among).sum())
    return +counts


def _find_origins(new_to: Iterable[Tokenizer | Corpus], roots: list[Path]) -> dict[str, dict[str, int]]:
    """The training bytes by source of each corpus that shaped them, by fingerprint. "" is an unknown one."""
    found: list[Any] = []
    for tok in new_to:
        if isinstance(tok, Corpus):
            found.append({"fingerprint": tok.fingerprint})
            continue
        if "corpus" in tok.info:
            found.append(tok.info["corpus"])
        elif tok.pieces[: len(BUILT_IN)] == BUILT_IN:  # the kit's own model, loaded without its folder
            found += list(_cached_origins(tok.checksum, roots)) or [{}]
        if base := tok.info.get("settings", {}).get("base"):
            unknown: Any = [] if "base_corpora" in tok.info else [{}]
            found += tok.info.get("base_corpora") or list(_cached_origins(base, roots)) or unknown
    return {origin.get("fingerprint", ""): origin.get("sources", {}) for origin in found}


def _workdirs(*given: Any) -> list[Path]:
    return list(dict.fromkeys(map(resolve_workdir, [*given, None])))


def _cached_origins(checksum: str, roots: list[Path]) -> Iterator[dict[str, str]]:
    for path in (path for root in roots for path in sorted(root.glob(f"model/*/{MANIFEST}"))):
        with suppress(StorageError):
            manifest = read_manifest(path.parent)
            if manifest and any(file["sha256"] == checksum for file in manifest["files"].values()):
                yield {"fingerprint": manifest["settings"]["corpus"]}


def _reopen(fingerprint: str, roots: list[Path]) -> list[Chunk]:
    """The chunks of that corpus, if a work directory still has all of it."""
    for root in roots if fingerprint else []:
        with suppress(KitError):
            return chunks(open_corpus(root / "corpus" / fingerprint))
    return []


def _recognise(sizes: dict[str, int], every: list[Chunk]) -> list[Chunk]:
    """Those of these chunks that were trained on, if some `held_out` leaves each source exactly its size."""
    if not (own := [chunk for chunk in every if chunk.source in sizes]):
        return []
    whole = _read_hashes(chunk for chunk in own if chunk.supplemental)
    shares = {own[0].threshold, *(int(step / 1000 * 2**64) for step in range(1000))}
    thresholds = np.array(sorted(shares), np.uint64)
    left = {source: np.zeros(len(thresholds)) for source in sizes}
    for chunk in own:
        hashes, lengths = chunk.measure()
        steps = np.where(np.isin(hashes, whole), len(thresholds), thresholds.searchsorted(hashes, "right"))
        left[chunk.source] += np.bincount(steps - 1, lengths, len(thresholds))[::-1].cumsum()[::-1]
    fitting = thresholds[np.all([left[source] == size for source, size in sizes.items()], axis=0)]
    return [replace(chunk, threshold=int(at), protected=whole) for at in fitting[:1] for chunk in own]


def _find_seen(own: list[Chunk], other: list[Chunk]) -> Array:
    """The hashes of the held-out documents of `own` that are in the training text of `other`."""
    held, training = [replace(c, split="held_out") for c in own], [replace(c, split="train") for c in other]
    in_supplemental = _find_quoted(held, [chunk for chunk in training if chunk.supplemental])
    if other == own and np.array_equal(other[0].protected, own[0].protected):
        return in_supplemental
    hashes = np.unique(_read_hashes(held))
    known, trained = np.zeros((2, len(hashes)), bool)
    for chunk in other if len(hashes) else ():
        theirs = _read_hashes([chunk])
        known[_places(hashes, theirs)] = True
        trained[_places(hashes, theirs[~chunk.held_out(theirs)])] = True
    # What is no document there may be a part of one, or made of several.
    quoted = _NO_HASHES if known.all() else _find_quoted(held, training, by_file=True)
    return np.concatenate([hashes[trained], np.intersect1d(quoted, hashes[~known]), in_supplemental])


def _find_quoted(held: list[Chunk], training: list[Chunk], *, by_file: bool = False) -> Array:
    """The documents that have half of their text in lines of `training`, or in its runs of 32 bytes.

    With `by_file`, one line is enough if `training` has a file of the same name.
    """
    tables = [table for chunk in held if training and len(table := chunk.table(["text", "file"]))]
    if not tables:
        return _NO_HASHES
    columns = (chunk.table(["file"])["file"] for chunk in training if by_file)
    files = {name for column in columns for name in column.unique().to_pylist()}
    same_file = np.array([name in files for table in tables for name in table["file"].to_pylist()])
    lines, runs = _quoted_shares([table["text"].combine_chunks() for table in tables], training).T
    hashes = np.concatenate([to_numpy(table["hash"]) for table in tables])
    return hashes[(np.maximum(lines, runs) >= 0.5) | (same_file & (lines > 0))]


def _quoted_shares(texts: list[pa.LargeStringArray], training: list[Chunk]) -> Array:
    """For each of `texts`, the shares by size of its lines and of its runs that `training` has too."""
    parts = list(map(_hash_parts, texts))
    wanted = np.unique(np.concatenate([hashes for hashes, _, _ in parts]))
    met = np.zeros(len(wanted), bool)
    for chunk in training if len(wanted) else []:
        met[_places(wanted, np.sort(_hash_parts(chunk.read())[0]))] = True
    shares = [
        np.bincount(owners, sizes * met[wanted.searchsorted(hashes)], 2 * len(some))
        / np.maximum(np.bincount(owners, sizes, 2 * len(some)), 1)
        for some, (hashes, sizes, owners) in zip(texts, parts, strict=True)
    ]
    return np.concatenate(shares).reshape(-1, 2)


def _read_hashes(some: Iterable[Chunk]) -> Array:
    return np.concatenate([_NO_HASHES, *(to_numpy(chunk.table([])["hash"]) for chunk in some)])


def _places(ordered: Array, values: Array) -> Array:
    """Where in `ordered` those of `values` lie that it holds."""
    places = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    return places[ordered[places] == values]


def _hash_parts(texts: pa.LargeStringArray) -> tuple[Array, Array, Array]:
    """The hash, size and owner of each line and run. The owner is twice the document, plus 1 for a run.

    Runs find text that was wrapped, joined or cut anew. One in eight is taken, chosen by its hash. Spaces
    and control bytes do not count.
    """
    data, offsets = text_buffers(texts)
    most = text_bytes(texts) + len(texts)
    hashes, (sizes, owners) = np.empty(most, np.uint64), np.empty((2, most), np.int32)
    count = _hash_lines_and_runs(data, offsets, np.empty(_RUN, np.uint64), hashes, sizes, owners)
    return hashes[:count].copy(), sizes[:count].copy(), owners[:count].copy()


@kernel
def _hash_lines_and_runs(
    data: Array, offsets: Array, window: Array, hashes: Array, sizes: Array, owners: Array
) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        line, run, size, read, window[:] = _FNV_START, np.uint64(0), 0, 0, 0
        for at in range(offsets[row], offsets[row + 1]):
            byte = np.uint64(data[at])
            if byte > 32:
                line, size = (line ^ byte) * _FNV_PRIME, size + 1
                run = run * _FNV_PRIME + byte - window[read % _RUN] * _RUN_START
                window[read % _RUN], read = byte, read + 1
                if read >= _RUN and run * _FNV_START >> np.uint64(61) == 0:
                    hashes[count], sizes[count], owners[count], count = run, 1, 2 * row + 1, count + 1
            if size and (byte == 10 or at + 1 == offsets[row + 1]):
                hashes[count], sizes[count], owners[count] = line, size, 2 * row
                line, size, count = _FNV_START, 0, count + 1
    return count
