"""Text and JSON as numbered rows. A row's number is the line on which it starts, or its place in an array."""

import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from ..errors import InputError
from ..storage.arrays import joined, text_array
from .files import EMPTY, HEAD_ROWS, MAX_DOCUMENT_BYTES, BadRow, Records, Strings
from .lines import TextFile, line_edges

WHOLE_FILE_BYTES = 1_000_000
PIECE_BYTES = 64_000
HEAD_BYTES = 16_000_000
VISIBLE = re.compile(r"[^\s\ufeff]")
JSON = json.JSONDecoder()


def peek(rows: Iterator[Any], stream: Any = None) -> tuple[list[Any], Iterator[Any]]:
    """The first rows, and all rows. Of a `TextFile`'s stream it takes fewer if they are long."""
    head = []
    for row in islice(rows, HEAD_ROWS):
        head.append(row)
        if stream and stream.buffer.size > HEAD_BYTES and len(head) > 1:
            break
    waiting = head[::-1]  # which lets go of each, since it may be a long document
    return head, chain((waiting.pop() for _ in range(len(head))), rows)


def text_records(file: TextFile, stream: TextIO, unit: str | None) -> Records:
    if unit == "paragraph":
        lines = enumerate((line.replace("\r\n", "\n") for line in stream), 1)
        groups = groupby(lines, key=lambda line: line[1].isspace())
        yield from (_paragraph(group) for blank, group in groups if not blank)
        return
    rest, first, most = bytearray(), 1, MAX_DOCUMENT_BYTES if unit == "file" else WHOLE_FILE_BYTES
    for row, block in file.blocks():
        block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
        if unit == "line":
            texts = pc.ascii_rtrim(text_array(block, line_edges(block)), "\n")
            yield row, Strings(row + np.arange(len(texts)), texts.view(pa.large_binary()))
            continue
        rest += block
        if len(rest) > most and unit == "file":
            break
        if len(rest) > most:
            edges, most = [0], 0
            while end := rest.find(b"\n", edges[-1] + PIECE_BYTES - 1) + 1:
                edges.append(end)
            rows = first + line_edges(rest).searchsorted(edges)
            yield first, Strings(rows[:-1], text_array(rest, np.array(edges)).view(pa.large_binary()))
            rest, first = rest[edges[-1] :], rows[-1]
    if unit != "line" and (rest or most):
        yield first, Strings(np.array([first]), joined([rest]).view(pa.large_binary()))


def _paragraph(lines: Iterator[tuple[int, str]]) -> tuple[int, str]:
    """One that is too long ends just past the limit, which is enough to refuse it."""
    row, first = next(lines)
    text = io.StringIO(newline="")
    size = text.write(first)
    for _, line in lines:
        size += text.write(line)
        if size > MAX_DOCUMENT_BYTES + 1:
            break
    return row, text.getvalue().removesuffix("\n")


def json_records(stream: TextIO, is_row: Callable[[list[Any]], bool]) -> tuple[Records, bool]:
    """The rows, and whether each is a line.

    If not, they are indented objects, or the items of one array, unless that `is_row` itself.
    """
    lines: Records = ((row, line) for row, line in enumerate(stream, 1) if not line.isspace())
    head = list(islice(lines, 2))
    if not head:
        raise InputError(EMPTY)
    if not _is_one_value(head[0][1].strip(), head[-1][1] if len(head) > 1 else None):
        lines = chain((head.pop(0) for _ in range(len(head))), lines)
        return ((row, json_value(line)) for row, line in lines), True
    text = ""
    for row, line in head:
        text += "\n" * (row - 1 - text.count("\n")) + line
    text += stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError("one JSON value of over 200 MB cannot be streamed. Save it as JSON Lines.")
    arrays = (one if isinstance(one, list) and not is_row(one) else [one] for _, one in json_values(text))
    return enumerate(chain.from_iterable(arrays), 1), False


def _is_one_value(first: str, second: str | None) -> bool:
    """Whether a file that starts with these lines is an array or indented, and so not JSON Lines."""
    if first.startswith("["):
        return second is None or isinstance(json_value(first), BadRow)
    inside = first.startswith("{") and second is not None and not second.startswith("{")
    return first == "{" or (inside and isinstance(json_value(first), BadRow))


def json_value(line: str) -> Any:
    try:
        return from_json(line, cache_strings="keys")
    except (ValueError, TypeError):  # Python's slower parser takes lone surrogates, whose row is then named.
        pass
    try:
        return JSON.decode(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        return BadRow("not valid JSON", getattr(error, "msg", "too large, or nested too deeply"))


def json_values(text: str, decoder: json.JSONDecoder = JSON, where: str = "") -> Records:
    """Each value at the top level of `text`, with the line on which it starts. `where` begins an error."""
    line, start, end = 1, 0, 0
    while match := VISIBLE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            fault = f"malformed, not valid JSON ({error}). Write one array, or one object a line."
            raise InputError(f"{where}line {line}: {fault}") from error
        yield line, value


def frame_rows(whole: dict[str, Any], names: set[str]) -> list[Any] | None:
    """The rows of a table that is stored as one object, as pandas' `to_json` and `to_dict` write it.

    Where the keys are no row numbers, `names`, in lower case, show which level holds the columns.
    """
    data, values = whole.get("data"), list(whole.values())
    if isinstance(data, list) and isinstance(schema := whole.get("schema"), dict) and "fields" in schema:
        return data
    columns = whole.get("columns")
    if isinstance(data, list) and isinstance(columns, list) and _are_lists([columns, *data]):
        return [dict(zip(map(str, columns), row, strict=True)) for row in data]
    if _are_lists(values) and any(isinstance(cell, str) for value in values for cell in value):
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) and value for value in values):
        aligned = all(value.keys() == values[0].keys() for value in values)
        outer, inner = (bool(names & {key.lower() for key in keys}) for keys in (whole, values[0]))
        if aligned and (all(map(str.isdigit, values[0])) or (outer and len(values) > 1)):
            return [{name: whole[name][key] for name in whole} for key in values[0]]
        if inner and not outer and len(values) > 1:
            return values
    return values if values and all(map(str.isdigit, whole)) else None


def _are_lists(values: list[Any]) -> bool:
    """Whether all are lists, and of one length."""
    return all(isinstance(value, list) and len(value) == len(values[0]) for value in values)
