"""What the Numba kernels share: UTF-8 decoding and a hash table of segments."""

from typing import Any

import numpy as np

from .compiling import inlined as inlined
from .compiling import kernel as kernel
from .intrinsics import copy8_plus, load8
from .storage.arrays import Array as Array

# An unsigned index spares the test for a negative one on each access.
u: Any = np.uint64
# Starting a variable as `signed(0)` spares Numba compiling each callee once more, for the constant.
signed: Any = np.int64

PADDING = 16  # bytes that a kernel may read past the end of a text
SHORT = 15  # a segment of up to this many bytes is its own key

_PLACES = np.array([sorted(range(8), key=lambda bit: not mask >> bit & 1) for mask in range(256)], np.int32)
_BITS = np.array([mask.bit_count() for mask in range(256)], np.uint8)


@inlined
def add_places(places: Array, count: int, base: int, mask: int) -> int:
    """Append `base` plus the place of each bit of the byte `mask`. Returns the new count; writes 8 int32."""
    copy8_plus(_PLACES, 8 * mask, base, places, count)
    return count + _BITS[u(mask)]


def padded(data: Array, offsets: Array) -> tuple[Array, Array]:
    """A copy of the texts that starts at 0 and has `PADDING` after it."""
    return np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(PADDING, np.uint8)]), offsets - offsets[0]


def empty_table(slots: int) -> Array:
    """Rows of four int64, aligned so that none straddles a cache line. `slots` is a power of two."""
    memory = np.zeros(4 * slots + 8, np.int64)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + 4 * slots].reshape(slots, 4)


@inlined
def character(data: Array, at: int) -> tuple[int, int]:
    """The code point at `data[at]` of valid UTF-8, and its length in bytes."""
    first = signed(data[u(at)])
    if first < 0x80:
        return first, 1
    second = signed(data[u(at + 1)]) & 63
    if first < 0xE0:
        return (first & 31) << 6 | second, 2
    both = second << 6 | signed(data[u(at + 2)]) & 63
    if first < 0xF0:
        return (first & 15) << 12 | both, 3
    return (first & 7) << 18 | both << 6 | signed(data[u(at + 3)]) & 63, 4


@inlined
def unit(data: Array, at: int, table: Array) -> tuple[int, int]:
    """The row of `table` for `data[at]` and its length: a byte if it has 256 rows, else a `character`."""
    return (signed(data[u(at)]), 1) if len(table) == 256 else character(data, at)


@inlined
def mix(value: int) -> int:
    """Scramble the bits. The product is unsigned: the compiler assumes that signed ones never overflow."""
    value = signed(u(value) * u(0x2545F4914F6CDD1D))
    return value ^ value >> 32


# By length: the masks of a key's two words, and the length as the second holds it.
_KEYS = np.zeros((SHORT + 2, 4), np.int64)
_KEYS.view(np.uint8)[:, :SHORT] = 255 * np.tri(SHORT + 2, SHORT, -1)
_KEYS[:, 2] = np.arange(SHORT + 2) << 56


@inlined
def short_key(data: Array, start: int, length: int) -> tuple[int, int]:
    """`segment_key` without a branch. A long segment gets a key that no segment has."""
    row = u(min(length, SHORT + 1))
    return load8(data, start) & _KEYS[row, 0], load8(data, start + 8) & _KEYS[row, 1] | _KEYS[row, 2]


@inlined
def segment_key(data: Array, start: int, length: int) -> tuple[int, int]:
    """Two words, the second never 0: a short segment's bytes and length, or a long one's hash and -length."""
    if length <= SHORT:
        return short_key(data, start, length)
    digest = load8(data, start + length - 8)
    for at in range(start, start + length - 8, 8):
        digest = mix(digest) ^ load8(data, at)
    return digest, -length


@inlined
def home_slot(table: Array, low: int, high: int) -> int:
    return mix(mix(low) ^ high) & len(table) - 1


@inlined
def find_segment(table: Array, arena: Array, data: Array, start: int, low: int, high: int, slot: int) -> int:
    """The row that holds the segment, or the free row where it belongs.

    Columns 0 and 1 are the key. Column 2 of a long segment says where its bytes are in `arena`.
    """
    while True:
        stored = table[u(slot), 1]
        if stored == high and table[u(slot), 0] == low:
            if high > 0:
                return slot
            copy, last = table[u(slot), 2], -high - 8
            difference = load8(arena, copy + last) ^ load8(data, start + last)
            for at in range(0, last, 8):
                difference |= load8(arena, copy + at) ^ load8(data, start + at)
            if difference == 0:
                return slot
        elif stored == 0:
            return slot
        slot = slot + 1 & len(table) - 1


@inlined
def copy_items(source: Array, start: int, target: Array, at: int, count: int) -> None:
    for step in range(count):
        target[u(at + step)] = source[u(start + step)]
