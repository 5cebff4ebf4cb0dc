"""The content of a compressed file."""

import bz2
import io
import lzma
import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Arrow's decoder refuses the window of `zstd --long=31`, in which large dumps are published.
_LONG_WINDOW = {int(zstd.DecompressionParameter.window_log_max): 31}
_DECODERS: dict[str, Callable[[pa.NativeFile], Any]] = {
    "gzip": lambda stored: pa.CompressedInputStream(stored, "gzip"),
    "zstd": lambda stored: zstd.ZstdFile(stored, options=_LONG_WINDOW),
    "bz2": bz2.BZ2File,
    "xz": lzma.LZMAFile,
}


class Decompressed(io.BufferedIOBase):
    """Damage is an `OSError`, whichever library finds it."""

    def __init__(self, stored: pa.NativeFile, compression: str) -> None:
        self._stored, self._stream = stored, _DECODERS[compression](stored)

    def read(self, size: int | None = -1) -> bytes:
        try:
            block: bytes = self._stream.read() if size is None or size < 0 else self._stream.read(size)
        except (EOFError, lzma.LZMAError, zstd.ZstdError) as error:
            raise OSError(str(error)) from error
        return block

    def close(self) -> None:
        self._stream.close()
        self._stored.close()
        super().close()
