"""The cache of segments and their ids, through which every model encodes a segment only once.

A segment's value holds up to three ids and, in its low two bits, their number. If those bits are 0, it holds
the number and place of more ids in `cache.ids`. It is 0 for a segment that is not cached.
"""

from typing import NamedTuple

import numpy as np

from ...compiling import inlined
from ...intrinsics import CHUNK, copy_chunk, prefetch, unpack20
from ...kernels import copy_items, empty_table, find_segment, home_slot, segment_key, short_key, signed, u
from ...storage.arrays import Array

ID_BITS = 20  # as `unpack20` reads them
BLOCK = 512  # segments that are looked up together
LONGEST_CACHED = 192  # bytes; longer segments hardly ever recur
RECENT_BITS = 14  # few enough rows to stay in the processor's cache
LOW, HIGH, SLOT, START = range(4)  # columns of the segments that are not recent
ROWS, BYTES, IDS = range(3)  # how much of the cache is used


class Cache(NamedTuple):
    """It is emptied when it is full. `recent` has the short segments last seen."""

    table: Array
    recent: Array
    arena: Array
    ids: Array
    used: Array
    # The rest is scratch, for a block of segments and for the ids of one.
    values: Array
    absent: Array
    new: Array
    keys: Array
    found: Array


def new_cache(slots: int) -> Cache:
    size, recent = 6 * slots + BLOCK * LONGEST_CACHED, empty_table(1 << RECENT_BITS).ravel()
    kept = empty_table(slots), recent, np.empty(size, np.uint8), np.empty(size, np.int32)
    values, absent, new, keys = (np.empty(width * BLOCK, np.int64) for width in (1, 1, 1, 4))
    found = np.empty(LONGEST_CACHED + CHUNK, np.int32)
    return Cache(*kept, np.zeros(3, np.int64), values, absent, new, keys, found)


@inlined
def look_up(data: Array, edges: Array, cache: Cache) -> tuple[int, int]:
    """Start on a block of segments. Returns how many are not recent, and how many of those are new.

    The model then gives each new one its value in the table, and calls `fill_values`.
    """
    table, recent, used = cache.table, cache.recent, cache.used
    room = len(cache.ids) - max(used[BYTES], used[IDS]) - CHUNK
    if used[ROWS] + BLOCK > len(table) * 3 // 4 or room < BLOCK * LONGEST_CACHED:
        table[:, 1] = recent[:] = used[:] = 0
    missing = _recall(data, edges, recent, cache.keys, cache.values, cache.absent)
    return missing, _enter(data, edges, missing, cache)


@inlined
def new_segment(cache: Cache, number: int) -> tuple[int, int, int, int, int]:
    """The two words of a new segment's key, its row in the table, its start and its end."""
    keys, item = cache.keys, 4 * cache.new[number]
    high, start = keys[item + HIGH], keys[item + START]
    return keys[item + LOW], high, keys[item + SLOT], start, start + (high >> 56 if high > 0 else -high)


@inlined
def store_found(cache: Cache, count: int) -> int:
    """The value that stands for the first `count` ids of `cache.found`."""
    value, bits, found, used = count, signed(0), cache.found, cache.used
    if 0 < count <= 3:
        for item in range(count):
            value |= signed(found[u(item)]) << 2 + item * ID_BITS
            bits |= found[u(item)]
        if bits < 1 << ID_BITS:
            return value
    for item in range(0, count, CHUNK):
        copy_chunk(found, item, cache.ids, used[IDS] + item)
    used[IDS] += count
    return used[IDS] - count << 16 | count << 2


@inlined
def fill_values(cache: Cache, missing: int) -> None:
    """Complete `cache.values`, which then has the value of each segment of the block."""
    keys, recent = cache.keys, cache.recent
    for item in range(missing):
        low, high = keys[4 * item + LOW], keys[4 * item + HIGH]
        value = cache.table[u(keys[4 * item + SLOT]), 3] if high != -LONGEST_CACHED else 0
        prefetch(cache.ids, 4 * (value >> 16) & (value & 3) - 1 >> 63)
        slot = _recent_slot(low, high) & u(-high >> 63)  # the long ones spoil just one row
        recent[slot], recent[slot + u(1)], recent[slot + u(2)] = low, max(high, 0), value
        cache.values[u(cache.absent[item])] = value


@inlined
def write_ids(value: int, stored: Array, out: Array, at: int) -> int:
    """Write the ids of a value to `out[at:]`, and return where they end."""
    if value & 3:
        unpack20(value, out, at)
        return at + (value & 3)
    for item in range(0, value >> 2 & 0x3FFF, CHUNK):
        copy_chunk(stored, (value >> 16) + item, out, at + item)
    return at + (value >> 2 & 0x3FFF)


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
def _enter(data: Array, edges: Array, missing: int, cache: Cache) -> int:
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
