"""CSV and TSV as numbered rows: finds the delimiter, the quoting and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from ..errors import InputError
from ..storage.shards import stop_if_cancelled
from .files import EMPTY, MAX_DOCUMENT_BYTES, BadRow, NoRow, Records
from .lines import TextFile
from .records import peek

TITLE_ROWS = 20
NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)
NAME = re.compile(r"[^.!?。\n]{0,40}|[\w.]*\w")
INNER_RETURN = re.compile(r"\r(?!\r*(\n|$))")
RETURN = "\ud800"  # stands for a CR inside a line, where `csv` would end the row; no decoder gives it

Row = tuple[int, list[str]]


def read_table(
    file: TextFile, stream: TextIO, usual: str, names: set[str], column_names: list[str] | None = None
) -> tuple[int, list[str], list[list[str]], Records, Any]:
    """The header's row and cells, the first rows below it, all rows as dicts, and the dialect.

    `names`, in lower case, are cells that mark a row as the header. `column_names` is a header in row 0.
    """
    dialect, rows = _parse(file, stream, usual, names, len(column_names or ()) == 1)
    head, rows = peek(rows, stream)
    if not head:
        raise InputError(EMPTY)
    if column_names:
        first, *below = (fields for _, fields in head)
        place = int(first != column_names and all(map(is_name, first)) and names_numbers(first, below))
        at, header, body = 0, column_names, [fields for _, fields in head[place:]]
    else:
        place = _header_place(head, names)
        (at, header), body = head[place], [fields for _, fields in head[place + 1 :]]
    # A delimiter at the end of the header alone, or of every row but the header, adds no column.
    width, widths = len(header), {*map(len, body)}
    widths = {_width(header), max(width, *widths) if len(body) > 1 and len(widths) == 1 else width}
    body = [(fields + [""] * width)[:width] for fields in body if fields != header]

    def records() -> Records:
        for row, _ in islice(rows, place):
            yield row, NoRow("above the header" if at else "a header, replaced by column_names")
        for row, fields in islice(rows, bool(at), None):
            if fields == header and (row == 1 or (at and width > 1)):
                yield row, NoRow("repeats the header")
            elif len(fields) == 1 != width and not fields[0].strip():
                continue
            elif len(fields) == width or not any(fields[width if len(fields) in widths else 0 :]):
                yield row, dict(zip(header, fields + [""] * width, strict=False))
            else:
                what = f"the header in row {at}" if at else "column_names"
                yield row, BadRow("wrong number of fields", f"{len(fields)}, but {what} has {width}")

    return at, header, body, records(), dialect


def _parse(
    file: TextFile, stream: TextIO, usual: str, names: set[str], single: bool
) -> tuple[Any, Iterator[Row]]:
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    row, first = next(((row, line) for row, line in enumerate(stream, 1) if line.strip()), (1, ""))
    declared, hidden = re.fullmatch(r"sep=(.)\s*", first), list[bool]()
    start, lines = peek(_hide_returns(chain(["" if declared else first], stream), hidden), stream)
    del start[2 * TITLE_ROWS :]
    delimiter = declared[1] if declared else usual if single else _find_delimiter(start, usual, names)
    quoted = not (delimiter == "|" or delimiter == usual == "\t") or _is_quoted(file, delimiter)
    spaced = 0 < first.count(delimiter) == first.count(f"{delimiter} ") and delimiter != "\t"
    spaced = spaced and all(f"{delimiter} " in line for line in start if delimiter in line)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True)
    return reader.dialect, _number_rows(reader, row, hidden)


def _number_rows(reader: Any, row: int, hidden: list[bool]) -> Iterator[Row]:
    above, width, blank = row, 0, 0
    try:
        for fields in reader:
            if fields:
                width = max(width, len(fields))
                if blank and width == 1 and row > above + blank:  # In one column, an empty line is a row.
                    yield from ((empty, [""]) for empty in range(row - blank, row))
                yield row, [field.replace(RETURN, "\r") for field in fields] if hidden else fields
            row, blank = above + reader.line_num, 0 if fields else blank + 1
    except csv.Error as error:
        fault = "a field of over 200 MB, or an" if "field limit" in str(error) else "a stray or"
        raise InputError(f"row {row} has {fault} unclosed quote ({error}). Correct it.") from error


def _hide_returns(lines: Iterable[str], hidden: list[bool]) -> Iterator[str]:
    """`lines` with `RETURN` for each CR inside one. `hidden` is not empty once there has been such a line."""
    for line in lines:
        if "\r" in line and "\r" in line.removesuffix("\n")[:-1]:
            hidden[:], line = [True], INNER_RETURN.sub(RETURN, line)
        yield line


def _find_delimiter(lines: list[str], usual: str, names: set[str]) -> str:
    """The one that sets off a known name, or else cuts most of the first rows into as many fields."""

    def count_agreeing(delimiter: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return count if width > 1 else 0

    likely = usual if usual in lines[0] else max(usual + ",;\t|", key=lines[0].count)
    named = names & {cell.strip(' "\r\n').lower() for cell in lines[0].split(likely)}
    # One word on the first line, with rows right below it, is the header of a single column.
    single = re.fullmatch(r"\w+\s*", lines[0]) and "".join(lines[1:2]).strip()
    return likely if named or single else max(likely + ",;\t|", key=count_agreeing)


def _width(fields: list[str]) -> int:
    return max((place for place, field in enumerate(fields, 1) if field.strip()), default=0)


def is_name(cell: str) -> bool:
    return bool(NAME.fullmatch(cell)) and len(cell.split()) <= 3


def names_numbers(first: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a cell of the first row is no number, and stands above a column of numbers."""
    columns = ((name, list(filter(str.strip, below))) for name, *below in zip(first, *rows, strict=False))
    named = (below for name, below in columns if name.strip() and below and not NUMBER.fullmatch(name))
    return any(all(map(NUMBER.fullmatch, below)) for below in named)


def _header_place(head: list[Row], names: set[str]) -> int:
    """Titles and notes above the header are narrower than the table, set off by an empty line, or after #."""
    widths = [_width(fields) for _, fields in head]
    for place, (row, fields) in enumerate(head[:TITLE_ROWS]):
        if names & {field.strip().lower() for field in fields}:
            apart = place and (row > head[place - 1][0] + 1 or not widths[place - 1])
            notes = all(above[0].startswith("#") for _, above in head[:place])
            if notes or all(width < widths[place] + bool(apart) for width in widths[:place]):
                return place
    usual = Counter(filter(None, reversed(widths))).most_common(1)[0][0] if any(widths) else 0
    return next((place for place, width in enumerate(widths[:TITLE_ROWS]) if width >= usual), 0)


def _is_quoted(file: TextFile, delimiter: str) -> bool:
    """Spreadsheets and pandas quote TSV fields; most data sets do not, and their quotes are text.

    Quotes are syntax if the whole file parses so, all its inner quotes are doubled, no field swallows
    lines that are whole rows, and a field needs them or the header has them. Between bars, they are
    syntax unless they fail to parse or swallow rows.
    """
    raw: list[str] = []
    needed, width = delimiter == "|", 0

    def lines(stream: TextIO) -> Iterator[str]:
        for line in _hide_returns(stream, []):
            raw.append(line)
            yield line

    with file.open(exact=True) as stream:
        try:
            for number, fields in enumerate(csv.reader(lines(stream), delimiter=delimiter, strict=True)):
                stop_if_cancelled()
                if quotes := "".join(raw).count('"'):
                    text = "".join(fields)
                    bare = delimiter == "\t" and quotes < 2 * text.count('"') + 2
                    if bare or _are_rows(raw, len(fields), delimiter):
                        return False
                    needed = needed or not number or any(mark in text for mark in f'"\t\n\r{RETURN}')
                raw.clear()
                width = width or len(fields)
        except csv.Error as error:
            # A field that is too long or cut short is an error to report, and no sign that quotes are text.
            filled = [line for line in raw if line.strip()]
            if "expected after" in str(error) or _are_rows(filled, width, delimiter):
                return False
            return needed or "field limit" in str(error)
    return needed


def _are_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """Whether each of several lines would be a whole row by itself."""
    return len(lines) > 1 and width > 1 and all(line.count(delimiter) == width - 1 for line in lines)
