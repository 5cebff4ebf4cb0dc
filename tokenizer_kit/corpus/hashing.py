"""XXH3's 64 bits for many short texts at once: calling the library for each takes ten times as long."""

from typing import Any

import numpy as np

from ..intrinsics import fold_product, load8, swap_bytes
from ..kernels import Array, inlined, kernel, signed, u

LONGEST = 240  # bytes; longer texts go through another algorithm
_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07dccff7221"
        "b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
        "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac8334d3ebc3"
    ),
    np.uint8,
)


@inlined
def _stir(value: Any, shift: int, factor: Any) -> Any:
    return (u(value) ^ u(value) >> u(shift)) * u(factor)


@inlined
def _key(at: int) -> Any:
    return u(load8(_SECRET, at) ^ load8(_SECRET, at + 8))


@inlined
def _mix(data: Array, at: int, secret: int, seed: Any) -> Any:
    low, high = u(load8(_SECRET, secret)) + seed, u(load8(_SECRET, secret + 8)) - seed
    return u(fold_product(u(load8(data, at)) ^ low, u(load8(data, at + 8)) ^ high))


@inlined
def _finish(value: Any) -> Any:
    return _stir(_stir(value, 37, 0x165667919E3779F9), 32, 1)


@inlined
def _hash(data: Array, at: int, size: int, seed: Any) -> Any:
    first, last, half = u(load8(data, at)), u(load8(data, at + max(size - 8, 0))), u(0xFFFFFFFF)
    if size <= 3:
        mixed = signed(data[at]) << 16 | signed(data[at + size // 2]) << 24 | data[at + size - 1] | size << 8
        key = u(load8(_SECRET, 0) ^ load8(_SECRET, 4)) & half
        value = _stir(u(mixed) ^ key + seed, 33, u(0xC2B2AE3D27D4EB4F))
        return _stir(_stir(value, 29, 0x165667B19E3779F9), 32, 1)
    if size <= 8:
        value = first << u(32) | u(load8(data, at + size - 4)) & half
        value ^= _key(8) - (seed ^ u(swap_bytes(seed & half)))
        value ^= (value << u(49) | value >> u(15)) ^ (value << u(24) | value >> u(40))
        value *= u(0x9FB21C651E98DF25)
        return _stir((value ^ (value >> u(35)) + u(size)) * u(0x9FB21C651E98DF25), 28, 1)
    if size <= 16:
        low, high = first ^ _key(24) + seed, last ^ _key(40) - seed
        return _finish(u(size) + u(swap_bytes(low)) + high + u(fold_product(low, high)))
    value = u(size) * u(0x9E3779B185EBCA87)
    if size <= 128:
        for step in range(0, (size + 1) // 2, 16):
            value += _mix(data, at + step, 2 * step, seed)
            value += _mix(data, at + size - 16 - step, 2 * step + 16, seed)
        return _finish(value)
    for step in range(0, size - 15, 16):
        value += _mix(data, at + step, step if step < 128 else step - 125, seed)
        value = _finish(value) if step == 112 else value
    return _finish(value + _mix(data, at + size - 16, 119, seed))


@kernel
def hash_short(data: Array, offsets: Array, seed: int, hashes: Array) -> None:
    """Fill in the texts of 1 to `LONGEST` bytes that have eight more after them in `data`."""
    for row in range(len(hashes)):
        at, size = offsets[row], offsets[row + 1] - offsets[row]
        if 0 < size <= LONGEST and at + size + 8 <= len(data):
            hashes[row] = _hash(data, at, size, u(seed))
