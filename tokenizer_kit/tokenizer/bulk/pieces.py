"""Encodes with WordPiece or Unigram: the segments that the cache lacks are searched in a trie of pieces."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...compiling import part, pin_types
from ...kernels import Array, character, copy_items, inlined, kernel, signed, u
from .cache import BLOCK, LONGEST_CACHED, Cache, fill_values, look_up, new_segment, store_found, write_ids
from .driver import Encoder, EncodeSegments, cut_at_gaps, spell_spaces
from .parts import BEFORE_SPACE
from .trie import ROOT, find_edge, id_at, longest_piece, trie_of

DROPPED = 1  # the class of the whitespace that leads a word of WordPiece
_RESET = 100_000.0  # past this score, sentencepiece counts from 0 again
_LEVEL_AT = 62  # the two top bits of a cached value say up to which score its path is sure


class Model(NamedTuple):
    """WordPiece has no `scores`. Unigram finds entries: ids, and after them the bytes of unknown text."""

    trie: Array
    sizes: Array = np.empty(0, np.int32)  # by entry, in bytes
    scores: Array = np.empty(0)  # by entry
    worst: float = 0.0  # the largest size of a score
    limits: Array = np.empty(0)  # by level: the size of score up to which a cached path is sure
    single: bool = False  # sums are float32, as in sentencepiece
    by_word: bool = False  # each space starts a search of its own
    unknown: int = 0  # WordPiece: the id of a word that has no pieces
    inside: int = 0  # WordPiece: the node that "##" leads to
    longest: int = 0  # WordPiece: the characters of the longest word that is not unknown
    classes: Array = np.empty(0, np.int64)  # WordPiece: by code point


def search_with(model: Model) -> EncodeSegments:
    # The lattice is a ring: a power of two, above the size of any piece and of any segment that is cached.
    ring = 1 << int(model.sizes.max(initial=LONGEST_CACHED)).bit_length()
    search = pin_types(_search_segments)
    return lambda *segments: search(model, np.empty((2, ring)), *segments)


def unigram_encoder(
    pieces: Mapping[str, int],
    scores: Array,
    unknown: tuple[int, float],
    byte_ids: Sequence[int] | None,
    by_word: bool = False,
) -> Encoder:
    """For text that has a space for each U+2581, which must be a piece. Sums have the type of `scores`.

    `unknown` is the id and the score of a character that is no piece.
    """
    spelled, sizes = spell_spaces(pieces), np.ones(len(scores) + 256, np.int32)
    sizes[list(spelled.values())] = [len(piece.encode()) for piece in spelled]
    ids = np.append(np.arange(len(scores)), byte_ids or [unknown[0]] * 256).astype(np.int32)
    single = scores.dtype == np.float32
    # The first byte of an unknown character bears its score.
    scores = np.append(scores, np.where(np.arange(256) & 0xC0 == 0x80, 0.0, unknown[1]))
    worst = float(np.abs(scores).max())
    limits = (_RESET / 1.01 if single else worst * 2**28) / 8 ** np.arange(4)
    search = search_with(Model(trie_of(spelled)[0], sizes, scores, worst, limits, single, by_word))
    seams = BEFORE_SPACE if by_word else None  # or the sums run on through a whole text
    return Encoder(cut_at_gaps(spelled, by_word), search, seams=seams, fusing=(ids, unknown[0]))


@part
def _word_pieces(model: Model, data: Array, start: int, end: int, out: Array, first: int) -> int:
    """Write the word's ids from `out[first]` on, and return their number."""
    characters, count, node = 0, signed(0), signed(ROOT)
    while start < end and model.classes[u(character(data, start)[0])] == DROPPED:
        start += character(data, start)[1]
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
def _offer(lattice: Array, entries: Array, end: int, entry: int, score: float) -> None:
    """Of equal scores the first stays, which is that of the longest piece."""
    place = u(end & lattice.shape[1] - 1)
    best = lattice[0, place]
    lattice[1, place] = max(lattice[1, place], min(best, score))
    if score > best:
        lattice[0, place], entries[u(end - 1)] = score, entry


@part
def _best_path(
    model: Model, lattice: Array, data: Array, score: float, out: Array
) -> tuple[int, float, float]:
    """Viterbi's search from `score` on, with the library's own sums. Writes the entries of `data` to `out`.

    Returns their number, the score after them, and the least by which a choice on the path was won.
    `lattice` is a ring with the best and the next best score at each position. Until the path is known,
    `out` has the last entry of the best path to each.
    """
    best, mask, size, bytes_from = lattice[0], lattice.shape[1] - 1, len(data), len(model.scores) - 256
    at = reached = cleared = signed(0)
    best[0] = score
    while at < size:
        while cleared < min(size, at + mask):
            cleared += 1
            best[u(cleared & mask)] = lattice[1, u(cleared & mask)] = -np.inf
        score = best[u(at & mask)]
        if model.single and abs(score) > _RESET:
            for ahead in range(at, reached + 1):
                best[u(ahead & mask)] = _rounded(model, best[u(ahead & mask)] - score)
        score, following, node, known = best[u(at & mask)], at + character(data, at)[1], signed(ROOT), False
        for end in range(at + 1, size + 1):
            node = find_edge(model.trie, node, signed(data[u(end - 1)]))
            if not model.trie[u(node)]:
                break
            id = id_at(model.trie, node)
            if id >= 0:
                _offer(lattice, out, end, id, _rounded(model, score + model.scores[u(id)]))
                known, reached = known or end == following, max(reached, end)
        if not known:
            _offer(lattice, out, following, signed(-1), _rounded(model, score + model.scores[u(bytes_from)]))
            reached = max(reached, following)
        at = following
    count, margin, score = signed(0), np.inf, best[u(size & mask)]
    while at > 0:  # last first, at the end of the segment's room
        entry, count = signed(out[u(at - 1)]), count + 1
        margin = min(margin, best[u(at & mask)] - lattice[1, u(at & mask)])
        out[u(size - count)] = entry if entry >= 0 else bytes_from + data[u(at - 1)]
        at -= model.sizes[u(out[u(size - count)])]
        if data[u(at)] & 0xC0 == 0x80:  # inside an unknown character
            out[u(at - 1)], best[u(at & mask)] = -1, np.inf
    copy_items(out, size - count, out, 0, count)
    return count, score, margin


@inlined
def _new_value(model: Model, lattice: Array, data: Array, start: int, end: int, cache: Cache) -> int:
    """Unigram's sums run on across segments, so their rounding can decide between two paths.

    A path is therefore cached with the highest score at which it wins by more than rounding can undo.
    """
    if not len(model.scores):
        return store_found(cache, _word_pieces(model, data, start, end, cache.found, 0))
    size, rounding = end - start, 2.0**-23 if model.single else 2.0**-52
    count, _, margin = _best_path(model, lattice, data[start:end], 0.0, cache.found)
    for level in range(4):
        if margin > (size + 1) * rounding * (model.limits[level] + size * model.worst):
            return store_found(cache, count) | level << _LEVEL_AT
    return 0


@kernel
def _search_segments(
    model: Model, lattice: Array, data: Array, cuts: Array, firsts: Array, cache: Cache, out: Array
) -> int:
    unigram, at, text = len(model.scores) > 0, signed(0), signed(0)
    # Only a search needs the score, so it lags: it is that of `out[:summed]`, which ends at byte `known`.
    score, summed, known = 0.0, at, signed(0)
    for first in range(0, len(cuts) - 1, BLOCK):
        edges = cuts[first : first + BLOCK + 1]
        missing, new = look_up(data, edges, cache)
        for number in range(new):
            _, _, row, start, end = new_segment(cache, number)
            cache.table[row, 3] = _new_value(model, lattice, data, start, end, cache)
        fill_values(cache, missing)
        for place in range(len(edges) - 1):
            value, start, end = cache.values[place], signed(edges[place]), signed(edges[place + 1])
            edges[place] = at
            if unigram:
                again = model.by_word & (data[u(start)] == 32)
                while firsts[u(text)] <= first + place:
                    text, again = text + 1, True
                score, summed, known = (0.0, at, start) if again else (score, summed, known)
                sure = abs(score) + (end - known) * model.worst < model.limits[u(value >> _LEVEL_AT & 3)]
                value = value & (1 << _LEVEL_AT) - 1 if sure else 0
            if value:
                at = write_ids(value, cache.ids, out, at)
            elif unigram:
                for item in range(summed, at):
                    score = _rounded(model, score + model.scores[u(out[u(item)])])
                count, score, _ = _best_path(model, lattice, data[start:end], score, out[at:])
                at = summed = at + count
                known = end
            else:
                at += _word_pieces(model, data, start, end, out, at)
    return at
