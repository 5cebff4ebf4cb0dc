"""Near copies: MinHash bands propose pairs, and the documents' own shingles confirm them.

A shingle is a hashed run of three words, or of five characters of an unspaced script; where the text has had
it before, it is longer. All that grows with the corpus is in DuckDB, which spills, or in files that are
mapped into memory.
"""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import regex

from ...kernels import character, inlined, kernel, mix, signed, u
from ...storage.arrays import Array, text_buffers, to_arrow
from ...storage.files import atomic
from ...storage.progress import progress
from ...storage.shards import Workers
from .screening import Part, write_arrays

# Two documents share a band with probability 1 - (1 - similarity**5)**25: 99% at 0.7, and 6% at 0.3.
BANDS, BAND_ROWS = 25, 5
HASHES = BANDS * BAND_ROWS
_LANES = 128  # `HASHES`, in whole vectors

_SPACE, _UNSPACED, _ENDS_WORD = 1, 2, 3
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi", "Javanese")
_WORD_WEIGHT, _CHARACTER_WEIGHT, _SHINGLE_WEIGHT = 5, 3, 15
MAX_JOINED = 64
# Pages of one template crowd a bucket. Comparing with its newest members only keeps the time linear.
MAX_COMPARED = 64
# Signatures that agree this much less than is asked for are not worth a look: four standard deviations.
MARGIN = 0.16
_BATCH = 10_000


@cache
def _kinds() -> Array:
    """The kind of each code point. Commas and semicolons give minified code and CSV their words."""
    points = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    unspaced = "".join(rf"\p{{{script}}}" for script in _SCRIPTS)
    kinds = np.zeros(len(points), np.uint8)
    for kind, members in ((_UNSPACED, unspaced), (_SPACE, r"\s"), (_ENDS_WORD, ",;")):
        for run in regex.finditer(f"[{members}]+", points, endpos=0x40000):
            kinds[run.start() : run.end()] = kind
    return kinds


@kernel
def _units(data: Array, at: int, stop: int, kinds: Array, hashes: Array, weights: Array, count: int) -> int:
    """Append a hash and a weight for each word or unspaced character, and return the new count."""
    in_word = False
    while at < stop:
        point, length = character(data, at)
        at += length
        kind = kinds[u(point)]
        if kind != _SPACE:
            if kind == _UNSPACED or not in_word:
                hashes[u(count)] = 1
                weights[u(count)] = _CHARACTER_WEIGHT if kind == _UNSPACED else _WORD_WEIGHT
                count += 1
            hashes[u(count - 1)] = mix(hashes[u(count - 1)] ^ point + 2)
        in_word = kind == 0
    return count


@kernel
def _lengthen(hashes: Array, seen: Array) -> None:
    """Double each shingle's length until it is new to the text. `seen` has two slots for each.

    All tables of 0 and 1 have the same eight runs of three words, however unlike they are. One length for a
    whole text will not do: a copy could get another length, and so share nothing.
    """
    seen[:] = 0
    for at in range(len(hashes)):
        digest, joined = hashes[u(at)], 1
        while joined < MAX_JOINED:
            slot, mark = signed((u(digest) >> u(32)) * u(len(seen)) >> u(32)), np.uint32(digest | 1)
            while seen[u(slot)] and seen[u(slot)] != mark:
                slot = (slot or len(seen)) - 1
            if not seen[u(slot)]:
                seen[u(slot)] = mark
                break
            for step in range(joined, 2 * joined):
                digest = mix(mix(digest) ^ hashes[u(min(at + 3 * step, len(hashes) - 1))])
            joined *= 2
        hashes[u(at)] = digest


@kernel
def _shingle(data: Array, offsets: Array, kinds: Array, hashes: Array, scratch: Any, ends: Array) -> None:
    """Each shingle takes the place of its first unit. A text too short for one is a single shingle."""
    (weights, seen), count = scratch, signed(0)
    for text in range(len(offsets) - 1):
        first = count
        last = _units(data, offsets[text], offsets[text + 1], kinds, hashes, weights, first)
        while True:
            digest, weight, at = signed(0), signed(0), count
            while at < last and weight < _SHINGLE_WEIGHT:
                digest = mix(digest ^ hashes[u(at)])
                weight += weights[u(at)]
                at += 1
            if weight < _SHINGLE_WEIGHT and count > first:
                break
            hashes[u(count)] = digest
            count += 1
        _lengthen(hashes[first:count], seen[: 2 * (count - first)])
        ends[text + 1] = count


def shingles(texts: pa.LargeStringArray) -> tuple[Array, Array]:
    """The hashes of all texts' shingles, one at least for each, and the offsets between texts."""
    data, offsets = text_buffers(texts)
    room = offsets[-1] - offsets[0] + len(texts)
    hashes, ends = np.empty(room, np.int64), np.zeros(len(offsets), np.int64)
    _shingle(data, offsets, _kinds(), hashes, (np.empty(room, np.uint8), np.empty(2 * room, np.uint32)), ends)
    return hashes[: ends[-1]], ends


@kernel
def _least(hashes: Array, ends: Array, factors: Array, found: Array) -> None:
    for text in range(len(found)):
        least = found[text]
        for at in range(ends[text], ends[text + 1]):
            shingle = np.uint32(hashes[u(at)] | 1)
            for place in range(len(least)):
                least[u(place)] = min(least[u(place)], np.uint32(shingle * factors[u(place)]))


def signatures(texts: pa.LargeStringArray) -> Array:
    """A row of `_LANES` MinHash values a text. Each odd factor puts the 32-bit values in another order."""
    factors = np.frombuffer(hashlib.shake_128().digest(4 * _LANES), "<u4") | np.uint32(1)
    found = np.full((len(texts), _LANES), 2**32 - 1, np.uint32)
    _least(*shingles(texts), factors, found)
    return found


def find_bands(parts: Sequence[Part], scratch: Path, workers: Workers) -> Iterator[pa.Table]:
    """Tables of each `id` with a `key` for each band. Equal values in different bands give different keys."""
    sizes = [part.chunk.bytes for part in parts]
    for _, part in zip(workers.run("Signing", partial(_sign, scratch), parts, sizes), parts, strict=True):
        rows = np.load(scratch / part.path.stem)
        keys = np.tile(np.arange(1, BANDS + 1, dtype=np.uint64) << np.uint64(32), (len(rows), 1))
        for place in range(BAND_ROWS):
            keys = (keys ^ rows[:, place:HASHES:BAND_ROWS]) * np.uint64(0x2545F4914F6CDD1D)
            keys ^= keys >> np.uint64(32)
        ids = np.repeat(part.first_id + np.arange(len(keys)), BANDS)
        yield pa.table({"id": to_arrow(ids), "key": to_arrow(keys.ravel())})


def _sign(scratch: Path, part: Part) -> None:
    if not (scratch / part.path.stem).exists():
        with atomic(scratch / part.path.stem) as path, path.open("wb") as file:
            np.save(file, signatures(part.edited()))


def confirm_copies(
    parts: Sequence[Part], ids: Array, buckets: Array, scratch: Path, similarity: float, workers: Workers
) -> Iterator[pa.Table]:
    """Tables of `id`, `kept` and `similarity`, from the sorted `ids` that share `buckets`."""
    paths = [scratch / name for name in ("index", "sets", "sketches")]
    index, sets, sketches = write_arrays(paths, _gather(parts, ids, scratch, workers))
    index, sketches = index.reshape(-1, 5), sketches.view(np.uint8).reshape(-1, _LANES)
    protected = sum(len(np.unique(part.rows_among(ids)[1])) for part in parts if part.chunk.supplemental)
    # Written out first: filling a sparse file through its mapping would crash on a full disk.
    edges = np.cumsum([int(buckets.max()) + 1, 2 * len(buckets), len(index)])
    np.zeros(edges[-1], np.int64).tofile(scratch / "lists")
    lists = tuple(np.split(np.asarray(np.memmap(scratch / "lists", np.int64, "r+")), edges[:-1]))
    with progress(workers.workdir, "Confirming near copies", len(index), "documents") as advance:
        for start in range(0, len(index), _BATCH):
            ids = index[start : start + _BATCH, 0]
            kept, scores = np.full(len(ids), -1), np.zeros(len(ids))
            _choose((index, sets, sketches, buckets), lists, start, protected, similarity, kept, scores)
            columns = {"id": ids, "kept": index[kept, 0], "similarity": scores}
            yield pa.table({name: to_arrow(values[kept >= 0]) for name, values in columns.items()})
            advance(len(ids))


def _describe(scratch: Path, task: tuple[Part, Array]) -> tuple[Array, Array, Array]:
    """For some rows: their sorted sets of shingles, the sets' sizes, and a byte of each MinHash value."""
    part, rows = task
    hashes, ends = shingles(part.edited().take(to_arrow(rows)))
    for start, stop in zip(ends.tolist(), ends[1:].tolist(), strict=False):
        hashes[start:stop].sort()
    new = np.append(True, hashes[1:] != hashes[:-1])
    new[ends[:-1]] = True
    sketches = np.load(scratch / part.path.stem)[rows].astype(np.uint8)
    return hashes[new], np.add.reduceat(new, ends[:-1], dtype=np.int64), sketches


def _gather(parts: Sequence[Part], ids: Array, scratch: Path, workers: Workers) -> Iterator[list[Array]]:
    """What the comparison needs of each part's candidates: an index, their sets and their sketches.

    A row of the index has an id, the bounds of its entries in `ids`, and the bounds of its set.
    """
    involved, total = [part for part in parts if len(part.rows_among(ids)[1])], 0
    tasks = ((part, np.unique(part.rows_among(ids)[1])) for part in involved)
    results = workers.run("Shingling", partial(_describe, scratch), tasks, [p.chunk.bytes for p in involved])
    for (sets, sizes, sketches), part in zip(results, involved, strict=True):
        where, entries = part.rows_among(ids)
        rows, firsts, counts = np.unique(entries, return_index=True, return_counts=True)
        firsts, ends, total = where.start + firsts, total + np.cumsum(sizes), total + len(sets)
        index = np.stack([part.first_id + rows, firsts, firsts + counts, ends - sizes, ends], axis=1)
        yield [index, sets, sketches]


@inlined
def _jaccard(index: Array, sets: Array, one: int, other: int, least: float) -> float:
    """Of two sorted sets; or 0, as soon as they differ too much to reach `least`."""
    a, a_end, b, b_end = index[one, 3], index[one, 4], index[other, 3], index[other, 4]
    total, shared = a_end - a + b_end - b, 0
    needed = int(total * least / (1 + least))
    while a < a_end and b < b_end:
        if shared + min(a_end - a, b_end - b) < needed:
            return 0.0
        left, right = sets[u(a)], sets[u(b)]
        shared += left == right
        a += left <= right
        b += left >= right
    return shared / (total - shared)


@kernel
def _choose(
    candidates: Any, lists: Any, start: int, protected: int, least: float, kept: Array, scores: Array
) -> None:
    """Give each document from `start` on the earliest kept one that is similar enough, or keep it.

    Only kept documents join their buckets' lists, so nothing goes for resembling a removed one. An entry
    of a list is two links: its document, and the next entry plus one.
    """
    (index, sets, sketches, buckets), (heads, links, seen) = candidates, lists
    for place in range(len(kept)):
        document = start + place
        for entry in range(index[document, 1], index[document, 2] if document >= protected else 0):
            link, compared = heads[buckets[entry]], 0
            while link and compared < MAX_COMPARED:
                other, link, compared = links[2 * link - 2], links[2 * link - 1], compared + 1
                if seen[other] == document or 0 <= kept[place] < other:
                    continue
                seen[other], agreed = document, signed(0)
                for at in range(HASHES):
                    agreed += sketches[u(document), at] == sketches[u(other), at]
                if agreed >= (least - MARGIN) * HASHES:
                    score = _jaccard(index, sets, document, other, least)
                    if score >= least:
                        kept[place], scores[place] = other, score
        if kept[place] < 0:
            for entry in range(index[document, 1], index[document, 2]):
                links[2 * entry], links[2 * entry + 1] = document, heads[buckets[entry]]
                heads[buckets[entry]] = entry + 1
