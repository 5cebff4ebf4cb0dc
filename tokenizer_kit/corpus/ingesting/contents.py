"""Which text of a file's rows is a document: opens a file by its format, and takes its text columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import reduce
from itertools import chain, islice
from typing import Any, TextIO

import pyarrow as pa

from ...errors import InputError
from ...read.columnar import BATCH_BYTES, Columnar, python_rows
from ...read.delimited import NUMBER, Table
from ...read.files import InputFile, is_lfs_pointer
from ...read.lines import TextFile
from ...read.records import (
    EMPTY,
    HEAD_ROWS,
    BadRow,
    NoRow,
    Records,
    frame_rows,
    json_records,
    json_value,
    text_records,
)
from .columns import choose_columns, doubts_about, is_guess, is_header, offer
from .values import USUAL_NAMES, Column, Kinds, arrow_kinds, pick, record_kinds

COLUMNAR = {"parquet", "arrow"}
PLAIN = {"text", "unknown", "repository"}
JSON_LINES = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
EVIDENCE = 50  # values of each column


@dataclass(frozen=True)
class ReadOptions:
    text_column: str | list[str] | None
    text_unit: str | None
    encoding: str
    on_error: str
    batch_size: int
    column_names: list[str] | None = None

    @property
    def wanted(self) -> list[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column or []

    @property
    def names(self) -> set[str]:
        """The names, in lower case, that a text column is expected to have."""
        return {name.lower() for name in self.wanted or USUAL_NAMES}

    def settings(self) -> dict[str, Any]:
        """Those that affect the result."""
        left_out = {"batch_size"} if self.column_names else {"batch_size", "column_names"}
        return {name: value for name, value in asdict(self).items() if name not in left_out}


@dataclass
class Contents:
    """The values of the text `columns`: numbered `records`, or for a column of Arrow strings, `arrays`.

    `regular` says whether the rows so far were taken just as they stand in the file. `doubts` deserve
    a warning, and are complete once `records` has ended.
    """

    records: Records = field(default_factory=lambda: iter(()))
    columns: list[Column] = field(default_factory=list)
    kinds: Kinds = field(default_factory=dict)
    arrays: Iterator[tuple[int, pa.Array]] = field(default_factory=lambda: iter(()))
    regular: Callable[[], bool] = lambda: True
    structured: bool = True
    text: TextFile | None = None
    doubts: list[str] = field(default_factory=list)


@contextmanager
def open_contents(
    file: InputFile, options: ReadOptions, after: int = 0, advance: Callable[[int], None] | None = None
) -> Iterator[Contents]:
    """Parquet and Arrow start past row `after` and report to `advance`; other formats start at the top."""
    with file.open(decompress=False) as raw:
        if not raw.size() and file.format != "repository":
            raise InputError(EMPTY)
        if is_lfs_pointer(raw):
            if file.format != "repository":
                raise InputError(
                    "it is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
                )
            yield Contents(iter([(1, NoRow("Git LFS pointer"))]), regular=lambda: False)
            return
        if file.format in COLUMNAR:
            if file.compression:
                raise InputError(
                    f"{file.format.title()} cannot be read through {file.compression}. Decompress it."
                )
            yield _columnar(Columnar(raw, file.format), options, after, advance)
            return
    text = TextFile(file, options.encoding)
    if "\0" in text.start and file.format == "repository":
        yield Contents(iter([(1, NoRow("binary file"))]))
        return
    text.check_encoding()
    format = _format(file, text, options)
    with text.open(exact=format in ("csv", "tsv")) as stream:
        if format in PLAIN:
            contents = Contents(text_records(stream, options.text_unit), structured=False)
            if format == "text" and not file.declared and _is_json_lines(text):
                contents.doubts = [
                    "A text file looks like JSON Lines, and is read with its keys and quotes. "
                    "Pass format='jsonl', or format='text' if that is meant."
                ]
        elif format == "json":
            lines = file.declared == "jsonl" if file.declared else bool(JSON_LINES.search(file.name))
            contents = _json(stream, options, lines or file.format != "json")
        else:
            table = Table(text, stream, "," if format == "csv" else "\t", options.names, options.column_names)
            contents = _table(table, options)
        contents.text = text
        yield contents


def _format(file: InputFile, text: TextFile, options: ReadOptions) -> str:
    """Rows of JSON are never taken for plain text where the name does not say what the file holds."""
    unknown, start = file.format == "unknown", text.start.lstrip()
    if unknown and ("\0" in start or start.startswith("PAR1")):
        raise InputError(
            "it is not text, and its extension names no known format. Set format, or convert it."
        )
    if unknown and start.startswith('<doc id="'):
        raise InputError(
            "its articles are wrapped in <doc> tags. Run wikiextractor with --json and pass format='jsonl', "
            "or pass format='text' to keep the tags."
        )
    if (unknown or (file.format == "text" and options.wanted and not file.declared)) and _is_json_lines(text):
        if options.wanted:
            return "json"
        raise InputError("it looks like JSON Lines. Pass format='jsonl', or format='text' to keep the JSON.")
    return file.format


def _is_json_lines(text: TextFile) -> bool:
    if not text.start.lstrip().startswith('{"'):
        return False
    with text.open() as stream:
        return isinstance(json_value(next(line for line in stream if line.strip())), dict)


def _values(row: Any, columns: Sequence[Column]) -> Any:
    if not isinstance(row, dict):
        return row
    if len(columns) == 1:
        path = columns[0]
        return row.get(path[0]) if len(path) == 1 else pick(row, path)
    values = [pick(row, column) for column in columns]
    return values if any(value is not None for value in values) else None


def _weighed(rows: Records, path: Column, doubts: list[str], header: Sequence[str] = ()) -> Records:
    """`rows`. At their end, `doubts` has what the first values of each column show, however far down."""
    seen: Counter[str] = Counter()
    sample: list[dict[str, Any]] = []
    full: set[str] = set()
    for record in rows:
        row = _with_names(record[1], header) if header else record[1]
        if isinstance(row, dict) and (new := [key for key in row.keys() - full if row[key]]):
            seen.update(new)
            full.update(key for key in new if seen[key] >= EVIDENCE)
            sample += [row] * (len(seen) < 10 * HEAD_ROWS or not sample)
        yield record
    doubts += doubts_about(path, record_kinds(sample), sample)


def _headerless(width: int) -> str:
    names = [f"c{place}" for place in range(1, min(width, 9) + 1)]
    return f"If the file has no header, name its columns, as in column_names={names}."


def _refuse_twins(columns: Sequence[Column], names: Sequence[str]) -> None:
    for name, *_ in columns:
        if names.count(name) > 1:
            raise InputError(f"several columns are named {name!r}. Rename all but one.")


def _columnar(
    file: Columnar, options: ReadOptions, after: int, advance: Callable[[int], None] | None
) -> Contents:
    kinds = arrow_kinds(file.schema)
    textual = [path for path in kinds if kinds[path] != "other"]

    def batches(paths: Sequence[Column], *args: Any) -> Iterator[tuple[int, pa.RecordBatch]]:
        # Parquet names a field inside a list in its own way, so the whole of that column is read.
        names = dict.fromkeys(path[0] if kinds[path] == "inner" else ".".join(path) for path in paths)
        tops = {path[0] for path in paths}
        for first, batch in file.batches(list(names), *args):
            yield (
                first,
                batch.select([place for place, name in enumerate(batch.schema.names) if name in tops]),
            )

    def head(paths: Sequence[Column]) -> list[Any]:
        rows, size = [], 0
        for _, batch in batches(paths or textual, HEAD_ROWS):
            rows += python_rows(batch)
            size += batch.nbytes
            if len(rows) >= HEAD_ROWS or size > 4 * BATCH_BYTES:
                break
        return rows[:HEAD_ROWS]

    columns = choose_columns(kinds, options.wanted, head)
    if not columns:
        return Contents()
    _refuse_twins(columns, file.schema.names)
    doubts = []
    if is_guess(columns, options.wanted):
        sample = head([])
        for path in [path for path in textual if not any(pick(row, path) for row in sample)]:
            # One row stands for a batch of equal ones, so an empty column takes no time.
            parts = (b[:1] if b[1:].equals(b[:-1]) else b for _, b in batches([path], options.batch_size))
            sample += islice((row for b in parts for row in python_rows(b) if pick(row, path)), EVIDENCE)
        doubts = doubts_about(columns[0], kinds, sample)
    found = batches(columns, options.batch_size, after, advance)
    if len(columns) == 1 and kinds[columns[0]] == "string":
        arrays = ((first, reduce(_field, columns[0][1:], b.column(columns[0][0]))) for first, b in found)
        return Contents(columns=columns, kinds=kinds, arrays=arrays, doubts=doubts)
    rows = (row for first, batch in found for row in enumerate(python_rows(batch), first))
    return Contents(((number, _values(row, columns)) for number, row in rows), columns, kinds, doubts=doubts)


def _field(values: pa.StructArray, key: str) -> pa.Array:
    return values.flatten()[values.type.get_field_index(key)]


def _table(table: Table, options: ReadOptions) -> Contents:
    header, wanted = table.header, options.wanted
    head = [(fields + [""] * len(header))[: len(header)] for _, fields in table.head if fields != header]
    example = _headerless(len(header))
    if table.header_row and not wanted and not is_header(header, head):
        raise InputError(
            f"row {table.header_row} may be data and no header: {header!r:.200}. {example} "
            "Add a header, or if this is one, set text_column to a name in it."
        )
    kinds: Kinds = {}
    for place, name in enumerate(header):
        cells = [fields[place] for fields in head if fields[place]]
        numeric = all(map(NUMBER.fullmatch, cells)) and (cells or not name)
        kinds[name,] = "other" if numeric and not (wanted or name.lower() == "text") else "string"
    rows = [dict(zip(header, row, strict=True)) for row in head]
    try:
        columns = choose_columns(kinds, wanted, lambda _: rows)
    except InputError as error:
        if table.header_row:
            raise InputError(f"{error} Row {table.header_row} was taken as the header. {example}") from None
        raise
    if not columns:
        return Contents()
    _refuse_twins(columns, header)
    first, *others = places = [header.index(name) for (name,) in columns]
    doubts: list[str] = []

    def records(rows: Records) -> Records:
        for row, fields in _weighed(rows, columns[0], doubts, header) if is_guess(columns, wanted) else rows:
            if isinstance(fields, list):
                fields = [fields[place] for place in places] if others else fields[first]
            yield row, fields

    return Contents(records(table.records()), columns, kinds, regular=lambda: table.regular, doubts=doubts)


def _json(stream: TextIO, options: ReadOptions, lines: bool) -> Contents:
    rows, wanted, regular = json_records(stream), options.wanted, True
    head = list(islice(rows, HEAD_ROWS))
    whole = head[0][1] if len(head) == 1 else None
    if isinstance(whole, dict) and (inside := _rows_inside(whole, options, lines)):
        rows, regular = enumerate(inside, 1), False
        head = list(islice(rows, HEAD_ROWS))
    if names := options.column_names:
        if any(isinstance(value, dict) for _, value in head):
            raise InputError("its rows name their own fields, so column_names cannot. Leave that option out.")
        rows = ((row, _with_names(value, names)) for row, value in chain(head, rows))
        head = list(islice(rows, HEAD_ROWS))
    values = [value for _, value in head]
    kinds = record_kinds(values)
    if not kinds and _are_tuples(values):
        example = _headerless(len(values[0]))
        raise InputError(f"its rows are arrays, such as {values[0]!r:.200}, with no header. {example}")
    if wanted and not kinds and any(isinstance(value, str | list) for value in values):
        raise InputError("its rows are not objects, so they have no columns. Leave text_column out.")
    columns = choose_columns(kinds, wanted, lambda _: values) if kinds else []
    doubts: list[str] = []

    def records(every: Records) -> Records:
        found = columns
        for row, value in _weighed(every, found[0], doubts) if is_guess(found, wanted) else every:
            if isinstance(value, dict):
                found = found or choose_columns(record_kinds([value]), wanted, lambda _: [value])  # noqa: B023
                name = found[0][0]
                if not (wanted or name in value) and {*record_kinds([value]).values()} & {"string", "chat"}:
                    value = BadRow("no text field", f"it has no {name!r}, only {list(value)!r:.100}")
            yield row, _values(value, found)

    return Contents(records(chain(head, rows)), columns, kinds, regular=lambda: regular, doubts=doubts)


def _rows_inside(whole: dict[str, Any], options: ReadOptions, lines: bool) -> list[Any] | None:
    """The rows of a file that is one object. In JSON Lines, a row with lists in it is still one row."""
    tops = {name.split(".")[0] for name in options.wanted}
    dotted = any(name not in whole and name.split(".")[0] in whole for name in options.wanted)
    if not (lines or dotted) and (rows := frame_rows(whole, options.names)):
        return rows
    kinds = record_kinds([whole])
    if lines or (not tops and any(key.lower() in USUAL_NAMES and kinds[key,] != "other" for key in whole)):
        return None
    for key, value in whole.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and kinds[key,] == "other":
            if tops == {key}:
                return [{key: item} for item in value]
            if not tops and "chat" not in kinds.values():
                raise InputError(
                    f"it is one object whose rows seem to be in {key!r}. {offer(kinds, [whole])}"
                )
    return None


def _are_tuples(values: list[Any]) -> bool:
    """Arrays of one length with no turn of a chat in them are the rows of a table."""
    if not (values and all(isinstance(value, list) and len(value) == len(values[0]) > 1 for value in values)):
        return False
    return not any(isinstance(cell, dict) for cell in values[0])


def _with_names(value: Any, names: Sequence[str]) -> Any:
    if isinstance(value, list) and len(value) == len(names):
        return dict(zip(names, value, strict=True))
    wrong = BadRow("wrong number of fields", f"column_names has {len(names)}")
    return value if isinstance(value, BadRow) else wrong
