"""The two loops of retrieval packing that touch every byte and every token."""

import numpy as np

from ..intrinsics import places_of, trailing_zeros
from ..kernels import kernel, signed, u
from ..storage.arrays import Array


def positions(data: Array, byte: int) -> Array:
    """Where a byte that is rare in `data` lies."""
    data, found = data.view(), np.empty(len(data), np.int64)  # Only the pages that are written take memory.
    data.flags.writeable = False  # or the kernel is compiled for each kind of array
    return found[: _find(data, np.uint8(byte), found)].copy()


@kernel
def _find(data: Array, byte: np.uint8, found: Array) -> int:
    count, whole = signed(0), len(data) // 64 * 64
    for start in range(0, whole, 64):
        bits = u(places_of(data, start, byte))
        while bits:
            found[u(count)] = start + signed(trailing_zeros(bits))
            count, bits = count + 1, bits & bits - u(1)
    for at in range(whole, len(data)):
        found[u(count)] = at
        count += data[u(at)] == byte
    return count


@kernel
def fill_rows(
    tokens: Array, skip: int, ids: Array, starts: Array, sizes: Array, pad: int, unk: int, unknown: Array
) -> None:
    """Copy each row's ids to its columns from `skip` on, pad the rest, and count the unknown ones."""
    for row in range(len(starts)):
        start, size, count = signed(starts[row]), signed(sizes[row]), signed(0)
        for step in range(size):
            id = ids[u(start + step)]
            tokens[row, u(skip + step)] = id
            count += id == unk
        for column in range(skip + size, tokens.shape[1]):
            tokens[row, u(column)] = pad
        unknown[row] = count
