"""An input file, the limits on what it holds, and what stands in for a row that holds no data."""

import bz2
import lzma
import os
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..errors import InputError

if TYPE_CHECKING:
    from .remote import Remote

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUPPLEMENTAL = "supplemental"
FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".txt", ".text", ".md", ".rst"], "text"),
    ".csv": "csv",
    ".tsv": "tsv",
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
}
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
DAMAGE = (OSError, EOFError, lzma.LZMAError, zstd.ZstdError, pa.ArrowException)
MAX_DOCUMENT_BYTES = 200_000_000
MAX_NESTING = 100
MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 100_000_000
HEAD_ROWS = 200
EMPTY = "the file is empty. Remove it."

Records = Iterator[tuple[int, Any]]


class NoRoom(MemoryError):
    """A document is too long for its thread's share of `memory_limit`."""


@dataclass(frozen=True)
class InputFile:
    """`name` is what tables and shards call the file: its path from the folder that the user gave.

    A `remote` file can be opened once it has been fetched to `path`. `declared` is the `format`
    option, where it stands for the extension. A `given` file holds data that was passed in memory.
    `room` is the length of the longest document that its reader has memory for, `threads` is its share of
    the threads, and `size` is what a worker must find on disk.
    """

    path: Path
    name: str
    format: str
    compression: str | None = None
    remote: "Remote | None" = None
    declared: str | None = None
    given: bool = False
    room: int = sys.maxsize
    threads: int = 1
    size: int | None = None

    def __str__(self) -> str:
        return self.name if self.given else str(self.remote or self.path)

    def check_room(self, size: int) -> None:
        if size > self.room:
            raise NoRoom(f"{self} has a document of over {self.room // 10**6:,} MB")

    def open_stored(self) -> pa.NativeFile:
        """All input is opened here."""
        return pa.OSFile(os.fsencode(self.path))

    def open(self, stored: Any = None) -> Any:
        """The content of the file, or of its `stored` bytes. Reading it may raise any of `DAMAGE`."""
        stored = stored or self.open_stored()
        if self.compression == "zstd":  # Arrow refuses `zstd --long=31`, in which large dumps are published.
            return zstd.ZstdFile(stored, options={int(zstd.DecompressionParameter.window_log_max): 31})
        if self.compression == "gzip":
            return pa.CompressedInputStream(stored, "gzip")
        return (bz2.open if self.compression == "bz2" else lzma.open)(stored) if self.compression else stored


@dataclass(frozen=True)
class BadRow:
    """Stands in for a row that cannot be parsed."""

    reason: str
    detail: str


@dataclass(frozen=True)
class NoRow:
    """Stands in for a line that is no fault and holds no data, such as a title, so that it is counted."""

    reason: str


@dataclass(frozen=True)
class Strings:
    """Stands in for many `rows`, whose `texts` are strings, bytes or null. `marks` names their splits.

    `filled` has the columns in which any of them has text, and `records` gives each row with all of those.
    """

    rows: Any
    texts: pa.Array
    marks: Any = ()
    filled: Collection[str] = ()
    records: Callable[[], Records] = lambda: iter(())


def kind_of(path: Path) -> tuple[str | None, str | None]:
    """The format and the compression that a file's extensions name."""
    compression = COMPRESSIONS.get(path.suffix.lower())
    return FORMATS.get((Path(path.stem) if compression else path).suffix.lower()), compression


def printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def check_expansion(stored: int, expanded: int) -> None:
    if expanded > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * stored):
        raise InputError(
            f"it expands to over {MAX_EXPANSION} times its size, where text gives about 5. "
            "If that is as meant, store it without compression."
        )


def damaged(file: InputFile, error: Exception) -> str:
    """The reason holds no path, so it can be stored."""
    cause = str(error).replace(str(file.path), file.name).strip()
    return f"cut short, damaged or not readable ({cause:.200}). Get a whole copy."
