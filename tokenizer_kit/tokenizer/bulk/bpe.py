"""Encodes with BPE: the segments that the cache lacks are merged."""

from typing import Any, TypeAlias

import numpy as np

from ...compiling import pin_types
from ...intrinsics import CHUNK, prefetch
from ...kernels import Array, home_slot, inlined, kernel, segment_key, signed, u
from ...storage.shards import stop_if_cancelled
from ..vocabulary import Vocabulary
from . import merging
from .bpe_tables import Tables
from .cache import BLOCK, Cache, fill_values, look_up, new_segment, store_found, write_ids
from .driver import Encoder, FindCuts
from .merging import ALIVE, LANES, OWNER, merge, whole

WINDOW = 1 << 12  # bytes of a long segment that are merged at a time
SEGMENTS_A_CALL = 1 << 16  # an interrupt is seen between calls
Scratch: TypeAlias = tuple[Array, Array, Array, Array]  # the tokens, tree, lanes and `kept` of `merging`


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
