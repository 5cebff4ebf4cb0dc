"""A file as Arrow blocks of lines, which Python never walks through."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..read.files import InputFile, damaged
from ..storage.arrays import text_array
from .loops import positions

BLOCK_BYTES = 1 << 21
MAX_LINE_BYTES = 100_000_000
_LF, _CR = 10, 13


class Block(NamedTuple):
    """Whole lines, each with its LF. `first` is the number of the first, from 1."""

    first: int
    lines: pa.LargeStringArray


def line_blocks(file: InputFile, most_lines: int) -> Iterator[Block]:
    """Lines end at LF, or at CR if the file starts with no LF. They are not yet known to be UTF-8."""
    first, count = 1, 1
    try:
        with file.open() as stream:
            head = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            rest, by_cr = np.frombuffer(head, np.uint8), b"\r" in head[:-2] and b"\n" not in head[:-1]
            while count:
                data = np.empty(len(rest) + BLOCK_BYTES, np.uint8)
                data[: len(rest)] = rest
                size = len(rest) + (count := stream.readinto(data[len(rest) :].data))
                if by_cr:
                    data[positions(data[:size], _CR)] = _LF
                if size and not count and data[size - 1] != _LF:
                    data[size], size = _LF, size + 1
                edges = np.append(0, positions(data[:size], _LF) + 1)
                for start in range(0, len(edges) - 1, most_lines):
                    lines = text_array(data, edges[start : start + most_lines + 1])
                    yield Block(first, lines)
                    first += len(lines)
                if len(rest := data[edges[-1] : size]) > MAX_LINE_BYTES:
                    raise InputError(
                        f"{file}, line {first}: longer than 100 MB. Put each row on a line that ends in LF."
                    )
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{file}: {damaged(file, error)}") from error
