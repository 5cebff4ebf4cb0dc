"""An input file, the limits on what it holds, and what stands in for a row that holds no data."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..errors import InputError

if TYPE_CHECKING:
    from .remote import Remote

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

    A `remote` file can be opened once `fetching` has put a copy at `path`. `declared` is the `format`
    option, where it stands for the extension. A `given` file holds data that was passed in memory.
    `room` is the length of the longest document that its reader has memory for.
    """

    path: Path
    name: str
    format: str
    compression: str | None = None
    remote: "Remote | None" = None
    declared: str | None = None
    given: bool = False
    room: int = sys.maxsize

    def __str__(self) -> str:
        return self.name if self.given else str(self.remote or self.path)

    def check_room(self, size: int) -> None:
        if size > self.room:
            raise NoRoom(f"{self} has a document of over {self.room // 10**6:,} MB")

    def open(self, *, decompress: bool = True) -> pa.NativeFile:
        """All input is opened here."""
        file = pa.OSFile(os.fsencode(self.path))
        if not (decompress and self.compression):
            return file
        from .compressed import Decompressed

        return Decompressed(file, self.compression)


@dataclass(frozen=True)
class BadRow:
    """Stands in for a row that cannot be parsed."""

    reason: str
    detail: str


@dataclass(frozen=True)
class NoRow:
    """Stands in for a line that is no fault and holds no data, such as a title, so that it is counted."""

    reason: str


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
