"""Calls xxhash's own C function for many texts, where a call from Python takes ten times a short one."""

import ctypes
from typing import Any

from xxhash import _xxhash  # type: ignore[attr-defined]

from ..kernels import Array, kernel

# None on Windows, where an extension keeps its functions to itself.
XXH3: Any = getattr(ctypes.CDLL(_xxhash.__file__), "XXH3_64bits_withSeed", None)
if XXH3:
    XXH3.restype, XXH3.argtypes = ctypes.c_uint64, [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_uint64]


@kernel
def hash_each(digest: Any, address: int, offsets: Array, seed: int, hashes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = digest(address + offsets[row], offsets[row + 1] - offsets[row], seed)
