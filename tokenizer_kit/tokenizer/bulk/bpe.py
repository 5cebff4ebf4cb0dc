"""Encodes with BPE: the segments that the cache lacks are merged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from ...compiling import pin_types
from ...intrinsics import CHUNK, prefetch
from ...kernels import PADDING, Array, empty_table, home_slot, inlined, kernel, segment_key, signed, u
from ...storage.arrays import offsets_of, text_array, text_buffers, to_arrow, to_numpy
from ...storage.shards import stop_if_cancelled
from ..vocabulary import BYTE_OF, Vocabulary
from . import merging
from .cache import BLOCK, ID_BITS, Cache, fill_values, look_up, new_segment, store_found, write_ids
from .driver import Encoder, FindCuts, cut_at_gaps, spell_spaces
from .merging import ALIVE, LANE, LANES, OWNER, fill_pairs, fill_wholes, merge, whole
from .trie import trie_of

WINDOW = 1 << 12  # bytes of a long segment that are merged at a time
SEGMENTS_A_CALL = 1 << 16  # an interrupt is seen between calls
Scratch: TypeAlias = tuple[Array, Array, Array, Array]  # the tokens, tree, lanes and `kept` of `merging`
_NONE, _NO_PAIRS = np.empty(0, np.int32), np.zeros(1, np.int64)


class Tables(NamedTuple):
    """A symbol is a piece's id or, from the vocabulary's size on, a character that is only part of pieces."""

    symbols: Array  # by code point or byte; -1 for one in no piece
    pieces: int  # the vocabulary's size
    merges: Array  # (left symbol, right symbol) -> rank; equal scores have equal ranks
    results: Array  # by rank: the id that the merge makes, or -1 if pieces share the rank
    tied: Array = _NO_PAIRS  # (left symbol, right symbol) -> id, for those
    trie: Array = _NO_PAIRS  # of user symbols
    unknown: Array = _NONE  # the ids of the 256 bytes or, without byte fallback, of <unk> alone
    byte_level: bool = False
    byte_pairs: Array = _NONE  # by `left byte << 8 | right byte`: `merges` times LANE, with -1 for byte 256
    wholes: Array = empty_table(1)  # the segments that are taken whole, with their ids
    spellings: Array = np.empty(0, np.uint8)  # the bytes of those


def build_tables(vocabulary: Vocabulary) -> tuple[Tables, FindCuts]:
    """The tables, and what cuts text into segments."""
    normal, user = spell_spaces(vocabulary.ids_of("normal")), spell_spaces(vocabulary.ids_of("user"))
    ids = dict(normal)
    symbols = np.full(0x110000, -1, np.int32)
    for extra, character in enumerate(sorted({*"".join(normal)}), len(vocabulary)):
        symbols[ord(character)] = ids.setdefault(character, extra)

    named = vocabulary.ids_of("byte" if vocabulary.byte_fallback else "unknown")
    unknown = np.array([named[name] for name in sorted(named)], np.int32)  # bytes sort by their names
    rows, results, tied = _ranked(ids, vocabulary.ranks)
    trie = trie_of(user)[0] if user else _NO_PAIRS
    tables = Tables(symbols, len(vocabulary), _pair_table(rows), results, tied, trie, unknown)
    return tables, cut_at_gaps([*normal, *user])


def byte_tables(vocabulary: Vocabulary) -> Tables:
    """One table of pairs serves a list of merges, and ranks by which any two pieces that spell one merge."""
    entries = enumerate(zip(vocabulary.names, vocabulary.kinds, strict=True))
    spelled = set(BYTE_OF).issuperset
    ids = {name: id for id, (name, kind) in entries if kind in ("normal", "byte") and spelled(name)}
    symbols = np.array([ids.get(letter, -1) for letter in sorted(BYTE_OF, key=BYTE_OF.__getitem__)], np.int32)
    if vocabulary.merges is None:
        rows, results, _ = _ranked(ids, vocabulary.ranks)
    else:
        names, pairs = vocabulary.names, np.array(vocabulary.merges, np.int64).reshape(-1, 2)
        results = np.array(
            [ids.get(names[left] + names[right], -1) for left, right in vocabulary.merges], np.int32
        )
        # Of a pair that is listed twice, the last counts.
        last = len(pairs) - 1 - np.unique(pairs[::-1, 0] << ID_BITS | pairs[::-1, 1], return_index=True)[1]
        rows = np.column_stack([pairs[last], last])
    byte_of, byte_pairs = np.full(len(vocabulary) + 1, -1), np.full(257 << 8, -1, np.int32)
    byte_of[symbols] = np.arange(256)
    lefts, rights = byte_of[rows[:, :2]].T
    both = (lefts | rights) >= 0
    byte_pairs[lefts[both] << 8 | rights[both]] = rows[both, 2] * LANE
    tables = Tables(
        symbols, len(vocabulary), _pair_table(rows), results, byte_level=True, byte_pairs=byte_pairs
    )
    if not vocabulary.whole_segments:
        return tables
    spellings = "".join(ids).translate(str.maketrans(BYTE_OF)).encode("latin-1") + bytes(PADDING)
    wholes, data = empty_table(1 << (2 * len(ids)).bit_length()), np.frombuffer(spellings, np.uint8).copy()
    offsets = offsets_of(np.fromiter(map(len, ids), np.int64, len(ids)))
    fill_wholes(wholes, data, offsets, np.array([*ids.values()], np.int64))
    return tables._replace(wholes=wholes, spellings=data)


def _ranked(symbols: Mapping[str, int], ranks: Array) -> tuple[Array, Array, Array]:
    """Without a list of merges: rows (left, right, rank), and the `results` and `tied` of `Tables`."""
    rows, results = _merges(symbols), np.zeros(len(ranks), np.int32)
    ids, ranked = rows[:, 2], ranks[rows[:, 2]]
    results[ranked] = ids
    results[ranked[results[ranked] != ids]] = -1
    return np.column_stack([rows[:, :2], ranked]), results, _pair_table(rows[results[ranked] < 0])


def _merges(symbols: Mapping[str, int]) -> Array:
    """A row (left, right, whole) for each way to cut a symbol into two symbols."""
    encoded, ids = list(map(str.encode, symbols)), np.array([*symbols.values(), -1])
    data = np.frombuffer(b"".join(encoded), np.uint8)
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    texts = text_array(data, offsets)
    inside = data & 0xC0 != 0x80
    inside[offsets[:-1]] = False
    cuts = np.flatnonzero(inside)
    wholes = np.repeat(np.arange(len(texts)), np.diff(offsets))[cuts]
    # A copy of the symbol for each cut, read as two strings, lets Arrow look up all halves at once.
    copies, starts = text_buffers(pc.take(texts, to_arrow(wholes)))
    edges = np.repeat(starts, 2)[:-1]
    edges[1::2] += cuts - offsets[wholes]
    places = pc.index_in(text_array(copies, edges), texts)
    halves = ids[to_numpy(pc.coalesce(places, to_arrow(np.array([-1], np.int32))[0]))]
    left, right = halves[::2], halves[1::2]
    found = np.flatnonzero((left | right) >= 0)
    return np.stack([left[found], right[found], ids[wholes[found]]], axis=1)


def _pair_table(rows: Sequence[tuple[int, int, int]] | Array) -> Array:
    entries = np.array(rows, np.int64).reshape(-1, 3)
    table = np.zeros(1 << (2 * len(rows)).bit_length(), np.int64)
    while not fill_pairs(table, entries):
        table = np.zeros(2 * len(table), np.int64)
    return table


def _new_scratch(size: int) -> Scratch:
    """For segments of up to `size` bytes."""
    tokens, tree = np.empty((size + 1, 5), np.int32), np.empty(4 * size + 2 * merging.LEAVES, np.int64)
    lanes = np.full(2 * merging.LANE * LANES + CHUNK, -1, np.int32)  # the last -1s clear a lane
    return tokens, tree, lanes, np.empty(8 * LANES, np.int64)


def bpe_encoder(vocabulary: Vocabulary, tables: Tables, find_cuts: FindCuts, **stages: Any) -> Encoder:
    longest = max(map(len, vocabulary.names)) * (1 if tables.byte_level else 4)
    scratches: dict[int, Scratch] = {}  # one for each cache, which no two threads use at once
    merge_some = pin_types(merge_segments)

    def encode_segments(data: Array, cuts: Array, _: Array, cache: Cache, out: Array) -> int:
        if (scratch := scratches.get(id(cache))) is None:
            scratch = scratches[id(cache)] = _new_scratch(WINDOW + longest)
        done = at = 0
        while done < len(cuts) - 1:
            stop_if_cancelled()
            some = cuts[done : done + SEGMENTS_A_CALL + 1]
            count, at = merge_some(data, some, tables, cache, scratch, out, at)
            if count < len(some) - 1:
                start, some[count] = int(some[count]), at
                at = _merge_long(data, start, int(some[count + 1]), tables, longest, out, at)
                count += 1
            done += count
        return at

    return Encoder(find_cuts, encode_segments, **stages)


def _merge_long(data: Array, start: int, end: int, tables: Tables, longest: int, out: Array, at: int) -> int:
    """As `merging.merge`, a window at a time, in little memory. No piece has over `longest` bytes.

    Tokens are a text's encoding if each two neighbours are the encoding of their own text. So a window starts
    at a token near the end of the last, and must give that token again. If not, wider windows start anew.
    """
    size = WINDOW + 8 * longest
    while True:
        (tokens, tree, _, _), begin, done, second = _new_scratch(size), start, at, None
        while True:
            stop_if_cancelled()
            stop = min(begin + size, end)
            while stop < end and data[stop] & 0xC0 == 0x80 and not tables.byte_level:
                stop -= 1
            last = merge(data, begin, stop, tables, tokens, tree, out, done)
            places = tree[: last - done]
            if second is not None and places[places.searchsorted(begin, "right") :][:1].tolist() != [second]:
                break
            if stop == end:
                return last
            # The last token that the window's end cannot have cut short.
            sure = places.searchsorted(stop - size // 8) - 1
            if sure < 0 or (again := places.searchsorted(places[sure]) - 1) < 0 or places[again] == places[0]:
                break
            begin, second = int(places[again]), int(places[sure])
            done += int(places.searchsorted(begin))
        size = min(8 * size, end - start)


@kernel
def merge_segments(
    data: Array, cuts: Array, model: Any, cache: Cache, scratch: Scratch, out: Array, at: int
) -> tuple[int, int]:
    """Stops before a segment that `scratch` has no room for. Returns the number done, and the ids' end."""
    values, stored, (tokens, tree, _, _) = cache.values, cache.ids, scratch
    for first in range(0, len(cuts) - 1, BLOCK):
        edges = cuts[first : first + BLOCK + 1]
        missing, new = look_up(data, edges, cache)
        _merge_new(data, new, model, cache, scratch)
        fill_values(cache, missing)
        for place in range(len(edges) - 1):
            value, start = values[place], at
            if value:
                at = write_ids(value, stored, out, at)
            else:
                begin, end = signed(edges[place]), signed(edges[place + 1])
                if end - begin >= len(tokens):
                    return first + place, at
                low, high = segment_key(data, begin, end - begin)
                out[u(at)] = id = whole(data, begin, low, high, model.wholes, model.spellings)
                at = at + 1 if id >= 0 else merge(data, begin, end, model, tokens, tree, out, at)
            edges[place] = start
    return len(cuts) - 1, at


@inlined
def _merge_new(data: Array, count: int, model: Any, cache: Cache, scratch: Scratch) -> None:
    """Give each of the `count` new segments its value in the table."""
    (tokens, tree, lanes, kept), taken = scratch, signed(0)
    for number in range(count):
        low, high, _, _, _ = new_segment(cache, number)
        prefetch(model.wholes, 32 * home_slot(model.wholes, low, high))
    for number in range(count):
        low, high, row, start, end = new_segment(cache, number)
        id = whole(data, start, low, high, model.wholes, model.spellings)
        alive = 0 if id >= 0 else merging.fill_lane(data, start, end, model, lanes, taken)
        if id >= 0:
            cache.table[row, 3] = id << 2 | 1
        elif alive:
            kept[ALIVE * LANES + taken], kept[OWNER * LANES + taken] = alive, row
            taken += 1
        else:
            size = merge(data, start, end, model, tokens, tree, cache.found, signed(0))
            cache.table[row, 3] = store_found(cache, size)
        if taken == LANES or number == count - 1:
            merging.merge_lanes(model.merges, model.results, model.tied, lanes, kept, taken)
            for lane in range(taken):
                size = merging.read_lane(lanes, kept, lane, cache.found)
                cache.table[kept[OWNER * LANES + lane], 3] = store_found(cache, size)
            taken = 0
