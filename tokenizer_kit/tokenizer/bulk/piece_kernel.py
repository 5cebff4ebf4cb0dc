"""The kernels of WordPiece and Unigram: a trie of pieces, each model's search, and a cache of segments."""

from typing import NamedTuple

import numpy as np

from ...kernels import Array, inlined, kernel, load8, mix, prefetch, signed, u

ID_BITS = 24  # more than loading allows
ROOT = 1 << 30  # the trie's nodes are its slots, and this is none of them
CACHED_BYTES, CACHED_IDS = 23, 8  # with their count and margin, they fill a cache line
_IDS, _COUNT, _MARGIN = 6, 14, 15  # a row's int32 columns, after three int64 of key
_MARGIN_UNIT = 2.0**-16
_AHEAD = 8  # segments between asking for a row of the cache and reading it
_MASKS = np.array(
    [[255 * (at < min(size, CACHED_BYTES)) for at in range(24)] for size in range(25)], np.uint8
).view(np.int64)
_RESET = 100_000.0  # past this score, sentencepiece counts from 0 again


class Model(NamedTuple):
    """WordPiece has no `scores`. Unigram finds entries: ids, and after them the bytes of unknown text."""

    trie: Array
    unknown: int
    inside: int = 0  # WordPiece: the node that "##" leads to
    longest: int = 0  # WordPiece: the characters of the longest word that is not unknown
    scores: Array = np.empty(0)  # by entry
    ids: Array = np.empty(0, np.int32)  # by entry
    worst: float = 0.0  # the largest size of a score
    single: bool = False  # sums are float32, as in sentencepiece
    by_word: bool = False  # each space starts a search of its own


class Lattice(NamedTuple):
    """By position in a segment: the best path that ends there, and the score of the next best."""

    best: Array
    second: Array
    entry: Array
    start: Array


@inlined
def _slot(trie: Array, node: int, byte: int) -> int:
    """Where the edge is, or else belongs. A slot holds its edge above the id that ends there, plus 1."""
    edge = (node << 8 | byte) + 1
    slot = signed(u(edge) * u(0x9E3779B97F4A7C15) >> u(34)) & len(trie) - 1
    while trie[u(slot)] >> ID_BITS != edge and trie[u(slot)]:
        slot = slot + 1 & len(trie) - 1
    return slot


@inlined
def _id_at(trie: Array, node: int) -> int:
    return (trie[u(node)] & (1 << ID_BITS) - 1) - 1


@kernel
def fill_trie(trie: Array, data: Array, offsets: Array, ids: Array) -> int:
    """The node of the last text, or -1 if the trie gets over half full. An id of -1 only makes nodes."""
    used, node = 0, signed(ROOT)
    for row in range(len(ids)):
        node = signed(ROOT)
        for at in range(offsets[row], offsets[row + 1]):
            byte = signed(data[at])
            parent, node = node, _slot(trie, node, byte)
            if not trie[node]:
                trie[node] = (parent << 8 | byte) + 1 << ID_BITS
                used += 1
                if 2 * used > len(trie):
                    return -1
        if node != ROOT and ids[row] >= 0:
            trie[node] += ids[row] - _id_at(trie, node)
    return node


@inlined
def longest_piece(trie: Array, node: int, data: Array, start: int, end: int) -> tuple[int, int]:
    """The id and the end of the longest piece from `node` on that `data[start:end]` starts with, or -1."""
    id, stop = signed(-1), start
    for at in range(start, end):
        node = _slot(trie, node, signed(data[u(at)]))
        if not trie[u(node)]:
            break
        if _id_at(trie, node) >= 0:
            id, stop = _id_at(trie, node), at + 1
    return id, stop


@inlined
def _word_pieces(model: Model, data: Array, start: int, end: int, out: Array, first: int) -> int:
    """Write the word's ids from `out[first]` on, and return their number."""
    characters, count, node = 0, signed(0), signed(ROOT)
    for at in range(start, end):
        characters += data[u(at)] & 0xC0 != 0x80
    while start < end:
        id = signed(-1)
        if characters <= model.longest:
            id, start = longest_piece(model.trie, node, data, start, end)
        if id < 0:
            out[u(first)] = model.unknown
            return 1
        out[u(first + count)] = id
        count, node = count + 1, model.inside
    return count


@inlined
def _rounded(model: Model, score: float) -> float:
    return np.float64(np.float32(score)) if model.single else score


@inlined
def _offer(lattice: Lattice, start: int, end: int, entry: int, score: float) -> None:
    """Of equal scores the first stays, which is that of the longest piece."""
    best = lattice.best[u(end)]
    lattice.second[u(end)] = max(lattice.second[u(end)], min(best, score))
    if score > best:
        lattice.best[u(end)], lattice.entry[u(end)], lattice.start[u(end)] = score, entry, start


@inlined
def _best_path(
    model: Model, lattice: Lattice, data: Array, start: int, size: int, score: float, out: Array, first: int
) -> tuple[int, float, float]:
    """Viterbi's search from `score` on, with the library's own sums. Writes entries from `out[first]` on.

    Returns their number, the score after them, and the least by which a choice on the path was won.
    """
    best, bytes_from = lattice.best, len(model.scores) - 256
    for at in range(size + 1):
        best[u(at)] = lattice.second[u(at)] = -np.inf
    best[0] = score
    at, reached = signed(0), signed(0)
    while at < size:
        score = best[u(at)]
        if model.single and abs(score) > _RESET:
            for ahead in range(at, reached + 1):
                best[u(ahead)] = _rounded(model, best[u(ahead)] - score)
        score, following, node, known = best[u(at)], at + 1, signed(ROOT), False
        while following < size and data[u(start + following)] & 0xC0 == 0x80:
            following += 1
        for end in range(at + 1, size + 1):
            node = _slot(model.trie, node, signed(data[u(start + end - 1)]))
            if not model.trie[u(node)]:
                break
            id = _id_at(model.trie, node)
            if id >= 0:
                _offer(lattice, at, end, id, _rounded(model, score + model.scores[u(id)]))
                known, reached = known or end == following, max(reached, end)
        if not known:
            _offer(lattice, at, following, signed(-1), _rounded(model, score + model.scores[u(bytes_from)]))
            reached = max(reached, following)
        at = following
    count, margin = signed(0), np.inf
    while at > 0:  # last first, at the end of the segment's room
        margin, before = min(margin, best[u(at)] - lattice.second[u(at)]), signed(lattice.start[u(at)])
        entry = lattice.entry[u(at)]
        for byte in range(at - 1 if entry < 0 else before, before - 1, -1):
            count += 1
            out[u(first + size - count)] = entry if entry >= 0 else bytes_from + data[u(start + byte)]
        at = before
    for step in range(count):
        out[u(first + step)] = out[u(first + size - count + step)]
    return count, best[u(size)], margin


@inlined
def _as_ids(model: Model, out: Array, start: int, end: int) -> int:
    """Turn entries into ids, with one for each run of unknown ones. Returns their end."""
    used, last = start, signed(-1)
    for at in range(start, end):
        id = out[u(used)] = signed(model.ids[u(out[u(at)])])
        used += (id != model.unknown) | (last != id)
        last = id
    return used


@inlined
def _doubt(model: Model, score: float, ahead: int, size: int) -> float:
    """The most that rounding can part two paths, over `size` bytes that end `ahead` bytes after `score`."""
    largest = abs(score) + ahead * model.worst
    if model.single:
        return (size + 1) * largest * 2.0**-23 if largest < _RESET / 1.01 else np.inf
    return (size + 1) * largest * 2.0**-52


@inlined
def _key(data: Array, start: int, size: int) -> tuple[int, int, int, int]:
    """Three words with the size and the bytes of a segment that can be cached, and their hash."""
    size = min(size, CACHED_BYTES + 1)
    low, middle = load8(data, start) & _MASKS[u(size), 0], load8(data, start + 8) & _MASKS[u(size), 1]
    high = load8(data, start + 16) & _MASKS[u(size), 2] | size << 56
    return low, middle, high, mix(mix(low ^ high) ^ middle)


@kernel
def encode_segments(
    model: Model,
    lattice: Lattice,
    data: Array,
    starts: Array,
    ends: Array,
    firsts: Array,
    keys: Array,
    rows: Array,
    out: Array,
    lengths: Array,
) -> int:
    """Write all ids, and the number of each text's, whose segments begin at `firsts`. Returns the total.

    `keys` and `rows` are two views of the cache, where a segment has one place and takes it from any other.
    Unigram's sums run on across segments, so their rounding can decide between two paths. A cached path
    therefore counts only if it won by more than rounding can undo.
    """
    unigram, used = len(model.scores) > 0, signed(0)
    for text in range(len(lengths)):
        # Only a search needs the score, so it lags: it is that of `out[:summed]`, which ends at byte `known`.
        before, score, summed, known = used, 0.0, used, signed(-1)
        for segment in range(firsts[text], firsts[text + 1]):
            ahead = u(min(segment + _AHEAD, len(starts) - 1))
            digest = _key(data, signed(starts[ahead]), signed(ends[ahead] - starts[ahead]))[3]
            prefetch(keys, 64 * (digest & len(keys) - 1))
            start, end = signed(starts[u(segment)]), signed(ends[u(segment)])
            size = end - start
            low, middle, high, digest = _key(data, start, size)
            row = u(digest & len(keys) - 1)
            cached = (keys[row, 0] ^ low | keys[row, 1] ^ middle | keys[row, 2] ^ high) == 0
            if unigram:
                again = (known < 0) | (model.by_word & (data[u(start)] == 32))
                score, summed, known = (0.0, used, start) if again else (score, summed, known)
                cached &= rows[row, _MARGIN] * _MARGIN_UNIT > _doubt(model, score, end - known, size)
            if cached:
                for step in range(CACHED_IDS):
                    out[u(used + step)] = rows[row, _IDS + step]
                used += rows[row, _COUNT]
                continue
            if unigram:
                for at in range(summed, used):
                    score = _rounded(model, score + model.scores[u(out[u(at)])])
                doubt = _doubt(model, score, size, size)
                count, score, margin = _best_path(model, lattice, data, start, size, score, out, used)
                summed, known, margin = used + count, end, margin - doubt if doubt < np.inf else 0.0
            else:
                count, margin = _word_pieces(model, data, start, end, out, used), 1.0
            if size <= CACHED_BYTES and count <= CACHED_IDS and margin > 0:
                keys[row, 0], keys[row, 1], keys[row, 2] = low, middle, high
                rows[row, _COUNT], rows[row, _MARGIN] = count, signed(min(margin, 1000.0) / _MARGIN_UNIT)
                for step in range(CACHED_IDS):
                    rows[row, _IDS + step] = out[u(used + step)]
            used += count
        used = _as_ids(model, out, before, used) if unigram else used
        lengths[text] = used - before
    return used
