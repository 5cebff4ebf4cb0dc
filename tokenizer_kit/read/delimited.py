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
from .records import drain, take_head

TITLE_ROWS = 20
NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)
NAME = re.compile(r"[^.!?。\n]{0,40}|[\w.]*\w")
INNER_RETURN = re.compile(r"\r(?!\r*(\n|$))")
RETURN = "\ud800"  # stands for a CR inside a line, where `csv` would end the row; no decoder gives it

Row = tuple[int, list[str]]


class Table:
    """The `header`, which is in row `header_row`, and the `head` of the rows below it.

    `names`, in lower case, are cells that mark a row as the header. A table without one takes `column_names`.
    """

    def __init__(
        self,
        file: TextFile,
        stream: TextIO,
        delimiter: str,
        names: set[str],
        column_names: Sequence[str] | None = None,
    ) -> None:
        csv.field_size_limit(MAX_DOCUMENT_BYTES)
        self._rows = self._parse(file, stream, delimiter, names, len(column_names or ()) == 1)
        head = take_head(self._rows, stream)
        if not head:
            raise InputError(EMPTY)
        if column_names:
            place = int(head[0][1] != list(column_names) and _names_numbers(head))
            self.header_row, self.header, self.head = 0, list(column_names), head[place:]
        else:
            place = _header_place(head, names)
            (self.header_row, self.header), self.head = head[place], head[place + 1 :]
        self._above = head[:place]
        # A delimiter at the end of the header alone, or of every row but the header, adds no column.
        self._widths = {len(self.header), _width(self.header)}
        if len(self.head) > 1 and len(widths := {len(fields) for _, fields in self.head}) == 1:
            self._widths |= {width for width in widths if width > len(self.header)}

    def records(self) -> Records:
        """Each row's fields, as many as the header has, or what stands in for them."""
        for row, _ in self._above:
            yield row, NoRow("above the header" if self.header_row else "a header, replaced by column_names")
        header, width = self.header, len(self.header)
        for row, fields in chain(drain(self.head), self._rows):
            if fields == header and (row == 1 or (self.header_row and width > 1)):
                yield row, NoRow("repeats the header")
            elif len(fields) == width:
                yield row, fields
            elif len(fields) == 1 and not fields[0].strip():
                continue
            elif not any(fields) or (len(fields) in self._widths and not any(fields[width:])):
                yield row, (fields + [""] * width)[:width]
            else:
                what = f"the header in row {self.header_row}" if self.header_row else "column_names"
                yield row, BadRow("wrong number of fields", f"{len(fields)}, but {what} has {width}")

    def _parse(
        self, file: TextFile, stream: TextIO, usual: str, names: set[str], single: bool
    ) -> Iterator[Row]:
        row, first = next(((row, line) for row, line in enumerate(stream, 1) if line.strip()), (1, ""))
        start = [first, *take_head(islice(stream, 2 * TITLE_ROWS), stream)]
        if declared := re.fullmatch(r"sep=(.)\s*", first):
            delimiter, start[0] = declared[1], ""
        elif single:
            delimiter = usual
        else:
            plain = usual if usual in first else max(usual + ",;\t|", key=first.count)
            named = names & {cell.strip(' "\r\n').lower() for cell in first.split(plain)}
            delimiter = plain if named else _delimiter(start, plain)
        quoted = not (delimiter == "|" or delimiter == usual == "\t") or _is_quoted(file, delimiter)
        spaced = 0 < first.count(delimiter) == first.count(f"{delimiter} ") and delimiter != "\t"
        spaced = spaced and all(f"{delimiter} " in line for line in start if delimiter in line)
        quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        hidden: list[bool] = []
        lines = _hide_returns(chain(drain(start), stream), hidden)
        reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True)
        above, width, blank = row, 0, 0
        try:
            for fields in reader:
                if not fields:
                    blank += 1
                else:
                    width = max(width, len(fields))
                    if blank and width == 1 and row > above + blank:
                        # In a table of one column, an empty line is a row.
                        yield from ((empty, [""]) for empty in range(row - blank, row))
                    blank = 0
                    yield row, [field.replace(RETURN, "\r") for field in fields] if hidden else fields
                row = above + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(f"row {row} has a field of over 200 MB, or an unclosed quote.") from error
            raise InputError(f"row {row} has a stray or unclosed quote ({error}). Correct it.") from error


def _hide_returns(lines: Iterable[str], hidden: list[bool]) -> Iterator[str]:
    """`lines` with `RETURN` for each CR inside one. `hidden` is not empty once there has been such a line."""
    for line in lines:
        if "\r" in line and "\r" in line.removesuffix("\n")[:-1]:
            hidden[:], line = [True], INNER_RETURN.sub(RETURN, line)
        yield line


def _delimiter(lines: list[str], likely: str) -> str:
    """The one that cuts most of the first rows into the same number of fields, several at least."""

    def agreeing(delimiter: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(
                len(row) for row in csv.reader(_hide_returns(lines, []), delimiter=delimiter) if row
            )
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return count if width > 1 else 0

    # One word on the first line, with rows right below it, is the header of a single column.
    if re.fullmatch(r"\w+\s*", lines[0]) and "".join(lines[1:2]).strip():
        return likely
    return max(likely + ",;\t|", key=agreeing)


def _width(fields: list[str]) -> int:
    return max((place for place, field in enumerate(fields, 1) if field.strip()), default=0)


def _names_numbers(head: list[Row]) -> bool:
    """Whether the first row is all names, and one of them stands above a column of numbers."""
    first, *rows = (fields for _, fields in head)
    if not rows or not all(NAME.fullmatch(cell) and len(cell.split()) <= 3 for cell in first):
        return False
    columns = zip(first, *rows, strict=False)
    return any(
        name and not NUMBER.fullmatch(name) and all(map(NUMBER.fullmatch, below)) for name, *below in columns
    )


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
