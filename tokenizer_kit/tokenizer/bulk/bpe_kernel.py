"""Turns text that is cut into segments into ids, through a cache, so that each segment is merged once.

A segment's value holds up to three ids and, in its low two bits, their number. If those bits are 0, it holds
the number and place of more ids in `cache.ids`. It is 0 for a segment too long to cache.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ...kernels import (
    add_places,
    copy_items,
    find_segment,
    home_slot,
    inlined,
    intrinsic,
    kernel,
    load8,
    prefetch,
    repeated,
    segment_key,
    short_key,
    signed,
    u,
    vector_at,
)
from ...storage.arrays import Array
from .merging import (
    ALIVE,
    CHUNK,
    ID_BITS,
    LANES,
    OWNER,
    copy_chunk,
    fill_lane,
    merge,
    merge_lanes,
    read_lane,
    whole,
)

BLOCK = 2048  # segments that are looked up together
LONGEST_CACHED = 192  # bytes; longer segments hardly ever recur
RECENT_BITS = 13  # few enough rows to stay in the processor's cache
LOW, HIGH, SLOT, START = range(4)  # columns of the segments that are not recent
ROWS, BYTES, IDS = range(3)  # how much of the cache is used
NO_PREFIX, ALWAYS, UNLESS_SPACE = range(3)  # when a space is put before a text


@kernel
def copy_texts(data: Array, offsets: Array, prefix: int, copy: Array, starts: Array) -> None:
    """Copy the texts back to back, each after a space if `prefix` says so and it is not empty."""
    for text in range(len(offsets) - 1):
        at, size = starts[text], offsets[text + 1] - offsets[text]
        if size and (prefix == ALWAYS or (prefix == UNLESS_SPACE and data[offsets[text]] != 32)):
            copy[at] = 32
            at += 1
        copy_items(data, offsets[text], copy, at, size)
        starts[text + 1] = at + size


@kernel
def find_cuts(data: Array, starts: Array, table: Array, cuts: Array, firsts: Array) -> int:
    """Cut where no merge can cross: `cuts` gets all edges, and `firsts` each text's first segment."""
    count = signed(0)
    for text in range(len(starts) - 1):
        start, end = starts[text], starts[text + 1]
        firsts[text], cuts[count] = count, start
        count += start < end
        for at in range(start + 1, end, 8):
            mask = signed(0)
            for step in range(8):
                mask |= signed(table[u(load8(data, at + step - 1) & 0xFFFF)]) << step
            count = add_places(cuts, count, at, mask & (1 << min(end - at, 8)) - 1)
    firsts[len(starts) - 1] = count
    cuts[count] = starts[len(starts) - 1]
    return count


@kernel
def encode_segments(data: Array, cuts: Array, model: Any, cache: Any, out: Array, at: int) -> tuple[int, int]:
    """Write ids to `out[at:]`, and replace each segment's start in `cuts` by that of its ids.

    Stops before a segment that `cache.tokens` has no room for. Returns the number done, and the ids' end.
    """
    table, recent, stored, values, keys = cache.table, cache.recent, cache.ids, cache.values, cache.keys
    for first in range(0, len(cuts) - 1, BLOCK):
        _empty_if_full(table, recent, cache.used, len(stored))
        edges = cuts[first : first + BLOCK + 1]
        missing = _recall(data, edges, recent, keys, values, cache.absent)
        _merge_new(data, _enter(data, edges, missing, cache), model, cache)
        for item in range(missing):
            low, high = keys[4 * item + LOW], keys[4 * item + HIGH]
            value = table[u(keys[4 * item + SLOT]), 3] if high != -LONGEST_CACHED else 0
            prefetch(stored, 4 * (value >> 16) & (value & 3) - 1 >> 63)
            slot = _recent_slot(low, high) & u(-high >> 63)  # the long ones spoil just one row
            recent[slot], recent[slot + u(1)], recent[slot + u(2)] = low, max(high, 0), value
            values[u(cache.absent[item])] = value
        for place in range(len(edges) - 1):
            value, start = values[place], at
            if value & 3:
                _unpack(value, out, at)
                at += value & 3
            elif value:
                for item in range(0, value >> 2 & 0x3FFF, CHUNK):
                    copy_chunk(stored, (value >> 16) + item, out, at + item)
                at += value >> 2 & 0x3FFF
            else:
                begin, end = signed(edges[place]), signed(edges[place + 1])
                if end - begin >= len(cache.tokens):
                    return first + place, at
                low, high = segment_key(data, begin, end - begin)
                out[u(at)] = id = whole(data, begin, low, high, model.wholes, model.spellings)
                at = at + 1 if id >= 0 else merge(data, begin, end, model, cache.tokens, cache.tree, out, at)
            edges[place] = start
    return len(cuts) - 1, at


@intrinsic
def _unpack(_: Any, value: Any, out: Any, at: Any) -> Any:
    """Write a value's three ids, and one that means nothing."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ids = ir.VectorType(ir.IntType(32), 4)
        shifts = ir.VectorType(ir.IntType(64), 4)([2 + item * ID_BITS for item in range(4)])
        shifted = builder.trunc(builder.lshr(repeated(builder, args[0], 4), shifts), ids)
        target = vector_at(context, builder, out, args[1], args[2], ids)
        builder.store(builder.and_(shifted, ids([(1 << ID_BITS) - 1] * 4)), target, align=4)
        return context.get_dummy_value()

    return types.void(types.int64, out, types.int64), generate


@inlined
def _empty_if_full(table: Array, recent: Array, used: Array, size: int) -> None:
    room = size - max(used[BYTES], used[IDS]) - CHUNK
    if used[ROWS] + BLOCK > len(table) * 3 // 4 or room < BLOCK * LONGEST_CACHED:
        for row in range(len(table)):
            table[row, 1] = 0
        for place in range(len(recent)):
            recent[place] = 0
        used[ROWS] = used[BYTES] = used[IDS] = 0


@inlined
def _recent_slot(low: int, high: int) -> int:
    return (u(low) + u(high)) * u(0x2545F4914F6CDD1D) >> u(64 - RECENT_BITS) << u(2)


@inlined
def _recall(data: Array, edges: Array, recent: Array, keys: Array, values: Array, absent: Array) -> int:
    """Fill `values` from `recent`, and list in `absent` the segments that it lacks. Returns their number.

    Two short loops keep more look-ups under way than one long one.
    """
    missing, start = signed(0), signed(edges[0])
    for first in range(0, len(edges) - 1, 128):
        size = min(128, len(edges) - 1 - first)
        for step in range(size):
            end = signed(edges[u(first + step + 1)])
            keys[2 * step], keys[2 * step + 1] = short_key(data, start, end - start)
            start = end
        for step in range(size):
            low, high = keys[2 * step], keys[2 * step + 1]
            slot = _recent_slot(low, high)
            values[u(first + step)], absent[u(missing)] = recent[slot + u(2)], first + step
            missing += recent[slot] ^ low | recent[slot + u(1)] ^ high != 0
    return missing


@inlined
def _enter(data: Array, edges: Array, missing: int, cache: Any) -> int:
    """Find the row of each absent segment, or take a free one. Lists in `cache.new` those that do."""
    table, arena, used, keys, count = cache.table, cache.arena, cache.used, cache.keys, signed(0)
    for item in range(missing):
        step = cache.absent[item]
        start = signed(edges[u(step)])
        low, high = segment_key(data, start, min(edges[u(step + 1)] - start, LONGEST_CACHED))
        slot = home_slot(table, low, high)
        prefetch(table, 32 * slot)
        keys[4 * item + LOW], keys[4 * item + HIGH], keys[4 * item + SLOT] = low, high, slot
        keys[4 * item + START] = start
    for item in range(missing):
        low, high, start = keys[4 * item + LOW], keys[4 * item + HIGH], keys[4 * item + START]
        keys[4 * item + SLOT] = row = find_segment(
            table, arena, data, start, low, high, keys[4 * item + SLOT]
        )
        if table[u(row), 1] == 0 and high != -LONGEST_CACHED:
            table[u(row), 0], table[u(row), 1], table[u(row), 2] = low, high, used[BYTES]
            cache.new[u(count)] = item
            count += 1
            if high < 0:
                copy_items(data, start, arena, used[BYTES], -high)
                used[BYTES] -= high
    used[ROWS] += count
    return count


@inlined
def _merge_new(data: Array, count: int, model: Any, cache: Any) -> None:
    """Give each of the first `count` of `cache.new` its value in the table."""
    keys, kept, out, taken = cache.keys, cache.kept, cache.merged, signed(0)
    for number in range(count):
        item = 4 * cache.new[number]
        prefetch(model.wholes, 32 * home_slot(model.wholes, keys[item + LOW], keys[item + HIGH]))
    for number in range(count):
        item = 4 * cache.new[number]
        low, high, row, start = keys[item + LOW], keys[item + HIGH], keys[item + SLOT], keys[item + START]
        end = start + (high >> 56 if high > 0 else -high)
        id = whole(data, start, low, high, model.wholes, model.spellings)
        alive = 0 if id >= 0 else fill_lane(data, start, end, model, cache.lanes, taken)
        if id >= 0:
            cache.table[row, 3] = id << 2 | 1
        elif alive:
            kept[ALIVE * LANES + taken], kept[OWNER * LANES + taken] = alive, row
            taken += 1
        else:
            size = merge(data, start, end, model, cache.tokens, cache.tree, out, signed(0))
            cache.table[row, 3] = _store(out, size, cache.ids, cache.used)
        if taken == LANES or number == count - 1:
            merge_lanes(model.merges, model.results, model.tied, cache.lanes, kept, taken)
            for lane in range(taken):
                size = read_lane(cache.lanes, kept, lane, out)
                cache.table[kept[OWNER * LANES + lane], 3] = _store(out, size, cache.ids, cache.used)
            taken = 0


@inlined
def _store(out: Array, count: int, stored: Array, used: Array) -> int:
    if count > 3:
        for item in range(0, count, CHUNK):
            copy_chunk(out, item, stored, used[IDS] + item)
        used[IDS] += count
        return used[IDS] - count << 16 | count << 2
    value = count
    for item in range(count):
        value |= signed(out[u(item)]) << 2 + item * ID_BITS
    return value


@kernel
def fuse(out: Array, ends: Array, unknown: int) -> None:
    """sentencepiece gives one <unk> for a run of unknown characters, across our cuts too."""
    kept = start = 0
    for text in range(1, len(ends)):
        for at in range(start, ends[text]):
            if out[u(at)] != unknown or at == start or out[u(kept - 1)] != unknown:
                out[u(kept)] = out[u(at)]
                kept += 1
        start, ends[text] = ends[text], kept
