"""Arrow arrays as the NumPy buffers that kernels read, and back, without copying.

`pa.array` and `to_numpy` import pandas, which takes longer than many stages; these do not.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]


def to_numpy(values: pa.Array | pa.ChunkedArray) -> Array:
    """A read-only view of a numeric array without nulls, or a copy of a boolean one."""
    if values.type == pa.bool_():
        return to_numpy(values.cast(pa.uint8())) > 0
    if not len(values):
        values = pa.Array.from_buffers(values.type, 0, [None, pa.py_buffer(b"")])
    elif isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return np.from_dlpack(values)


def to_arrow(values: Array) -> pa.Array:
    values = np.ascontiguousarray(values)
    packed = np.packbits(values, bitorder="little") if values.dtype == bool else values
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(packed)])


def text_buffers(texts: pa.LargeStringArray) -> tuple[Array, Array]:
    """UTF-8 bytes and int64 offsets, both read-only: text `i` is `data[offsets[i]:offsets[i + 1]]`."""
    _, offsets, data = texts.buffers()
    data = np.frombuffer(data or b"", np.uint8)
    offsets = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    data.flags.writeable = offsets.flags.writeable = False
    return data, offsets


def text_array(data: Array | bytes | bytearray, offsets: Array) -> pa.LargeStringArray:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def joined(texts: Sequence[bytes | bytearray]) -> pa.LargeStringArray:
    return text_array(b"".join(texts), offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))


def offsets_of(lengths: Array) -> Array:
    """Where each of consecutive items starts, and where the last ends, in 64 bits."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def scratch_array(size: int, dtype: type) -> Array:
    """An empty array from Arrow's pool, which keeps its pages for the next. NumPy's would fault anew."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def text_bytes(texts: pa.LargeStringArray) -> int:
    offsets = text_buffers(texts)[1]
    return int(offsets[-1] - offsets[0])


def release_memory() -> None:
    """Give freed memory back to the system: Arrow's own, and the C library's, which NumPy uses."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
