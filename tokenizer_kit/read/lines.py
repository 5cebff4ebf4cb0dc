"""A file as lines: decompressed, decoded, and refused if too large, before it fills the memory."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ..errors import InputError
from ..storage.arrays import Array
from .files import FREE_EXPANSION_BYTES, MAX_DOCUMENT_BYTES, InputFile, check_expansion

START_CHARACTERS = 4096
LINE_END_CHARACTERS = 1_000_000
LOOK_AHEAD_BYTES = 256_000
BLOCK_BYTES = 1 << 20
LARGE_BLOCK_BYTES = 16_000_000  # only a very long row, or a stray quote, makes such a block


class Bounded(io.BufferedIOBase):
    """A file's content, up to a line that is too long or an expansion that is too great."""

    def __init__(self, file: InputFile, line_end: bytes) -> None:
        self._file, self.stored, self._line_end = file, file.open_stored(), line_end
        self._stream, self.size, self.reached, self._line = file.open(self.stored), 0, 0, 0

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        block: bytes = self._stream.read(size if 0 <= size < 1 << 20 else 1 << 20)
        self.size, self.reached = self.size + len(block), self.stored.tell()
        if self.size > FREE_EXPANSION_BYTES:
            check_expansion(self.stored.tell(), self.size)
        self._line = 0 if self._line_end in block else self._line + len(block)
        if self._line > MAX_DOCUMENT_BYTES:
            raise InputError("it has a line of over 200 MB. Split it into several rows.")
        self._file.check_room(self._line)
        return block

    def close(self) -> None:
        self.stored.close()
        super().close()


class TextFile:
    """Text that can be opened more than once. `start` is its beginning, and `content` the latest opening.

    A line ends at LF, as `wc -l` counts. Only in a file that has no LF does it end at CR.
    """

    content: Any

    def __init__(self, file: InputFile, encoding: str) -> None:
        self._file, self._encoding, self.line_end, self._skip = file, encoding, "\n", 0
        self.threads = file.threads
        if file.compression:  # Its start shows a bomb at once, where parsing up to the limit takes minutes.
            with Bounded(file, b"\n") as content:
                while content.stored.tell() <= LOOK_AHEAD_BYTES and content.read1():
                    pass
        with self.open() as stream:
            start = stream.read(START_CHARACTERS)
            line = start if "\n" in start else start + stream.readline(LINE_END_CHARACTERS)
        self.line_end = "\r" if "\r" in line and "\n" not in line else "\n"
        self._skip = int(start.startswith("\ufeff"))
        self.start = start[self._skip :]

    @contextmanager
    def open(self, *, exact: bool = False) -> Iterator[TextIO]:
        """Bytes that do not decode become lone surrogates, so that the row which has them can be named.

        The BOM goes, and CR LF stays. In a file whose lines end at CR they come as LF, unless `exact`.
        """
        newline = "\n" if self.line_end == "\n" else "" if exact else None
        self.content = Bounded(self._file, self.line_end.encode())
        with io.TextIOWrapper(self.content, self._encoding, "surrogateescape", newline) as stream:
            stream.read(self._skip)
            yield stream

    def blocks(self, start: int = 1, quoted: bool = False) -> Generator[tuple[int, bytearray]]:
        """Runs of whole lines from the one numbered `start` on, in UTF-8, each after its first's number.

        If `quoted`, one ends only after an even number of quotes.
        """
        data, row = bytearray(), 1
        for more in self._read_utf8():
            data += more
            if b"\n" not in more:
                continue
            if row < start:
                *skipped, data = data.split(b"\n", start - row)
                row += len(skipped)
            cut = data.rfind(b"\n") + 1
            odd = quoted and len(data) < 2 * LARGE_BLOCK_BYTES and _count(data, '"', cut) % 2
            while odd:
                cut, end = data.rfind(b"\n", 0, cut - 1) + 1, cut
                odd ^= data.count(b'"', cut, end) % 2
            if cut:
                block, data = data, data[cut:]
                del block[cut:]
                yield row, block
                row += _count(block, "\n", cut)
        if data:
            yield row, data

    def _read_utf8(self) -> Iterator[bytes]:
        """What does not decode comes as bytes that are no UTF-8, one for each."""
        if (self._encoding, self.line_end) == ("utf-8", "\n"):
            with Bounded(self._file, b"\n") as self.content:
                self.content.read1(self._skip * len(codecs.BOM_UTF8))
                yield from iter(lambda: self.content.read1(BLOCK_BYTES), b"")
            return
        with self.open() as stream:
            while text := stream.read(BLOCK_BYTES):
                yield re.sub("[\ud800-\udfff]", "\udcff", text).encode(errors="surrogateescape")


def _count(data: bytearray, character: str, end: int) -> int:
    """Several times as fast as `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(character)))


def line_edges(block: bytearray) -> Array:
    """Where each line starts, and where the last ends."""
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(block, np.uint8)[:-1] == 10) + 1, [len(block)]])


def read_text(path: Path) -> str:
    """The file's own characters: its BOM and its line ends stay."""
    try:
        return decode(path.expanduser().read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path!s:.200}: {error.strerror}. Give the path of a file.") from None


def read_lines(path: Path) -> list[str]:
    """The lines without their LF or CR LF. Nothing else ends one: a text may hold U+2028."""
    text = read_text(path).removeprefix("\ufeff")
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def decode(data: bytes, file: object, first: int = 1) -> str:
    """`data` is lines of `file`, from the one numbered `first`."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = first + data.count(b"\n", 0, error.start)
        near = data[max(0, error.start - 20) : error.end + 10]
        raise InputError(f"{file}, line {line}: not UTF-8 near {near!r}. Save the file as UTF-8.") from None
