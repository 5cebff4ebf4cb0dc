"""The text of a file that is read line by line: plain text, JSON, CSV or TSV."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

from ...errors import InputError
from ...read.delimited import NUMBER, Table
from ...read.files import HEAD_ROWS, BadRow, InputFile, NoRow, Records
from ...read.lines import UTF_16, TextFile
from ...read.records import drain, frame_rows, json_records, json_value, take_head, text_records
from .columns import choose_columns, refuse_twins
from .contents import EVIDENCE, PLAIN, USUAL_NAMES, Column, Contents, Kinds, ReadOptions
from .evidence import is_header, offer, refuse_rivals
from .values import clip_strings, is_chat, pick_columns, record_kinds

JSON_LINES = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)


@contextmanager
def open_lines(file: InputFile, options: ReadOptions) -> Iterator[Contents]:
    text = TextFile(file, options.encoding)
    if "\0" in text.start and file.format == "repository":
        yield Contents(iter([(1, NoRow("binary file"))]))
        return
    format = _check_format(file, text, options)
    with text.open(exact=format in ("csv", "tsv")) as stream:
        if format in PLAIN:
            yield Contents(text_records(stream, options.text_unit), structured=False)
        elif format == "json":
            lines = file.declared == "jsonl" if file.declared else bool(JSON_LINES.search(file.name))
            yield _read_json(stream, options, lines or file.format != "json")
        else:
            table = Table(text, stream, "," if format == "csv" else "\t", options.names, options.column_names)
            yield _read_table(table, options)


def _check_format(file: InputFile, text: TextFile, options: ReadOptions) -> str:
    """The format to read. Markup and rows of JSON are taken for plain text only if `format` says so."""
    unknown, start = file.format == "unknown", text.start.lstrip()
    if UTF_16.match(text.start):
        raise InputError("it looks like UTF-16. Pass encoding='utf-16', or save it as UTF-8.")
    if unknown and ("\0" in start or start.startswith("PAR1")):
        raise InputError("it is not text, and its extension names no format. Set format, or convert it.")
    if unknown and start.startswith('<doc id="'):
        raise InputError(
            "its articles are wrapped in <doc> tags. Run wikiextractor with --json and pass format='jsonl', "
            "or pass format='text' to keep the tags."
        )
    if file.format in ("unknown", "text") and not file.declared and start.startswith('{"'):
        with text.open() as stream:
            if not isinstance(json_value(next(line for line in stream if line.strip())), dict):
                return file.format
        if options.wanted:
            return "json"
        raise InputError("it looks like JSON Lines. Pass format='jsonl', or format='text' to keep the JSON.")
    return file.format


def _watch_fields(rows: Records, chosen: Column, unread: list[str], header: Sequence[str] = ()) -> Records:
    """`rows`, refused if the first values of another field are text too, however far down they start."""
    seen: Counter[str] = Counter()
    sample, met, waiting, places = list[dict[str, Any]](), set[str](), set[str](), list(range(len(header)))
    for record in rows:
        yield record
        row = record[1]
        if header and type(row) is list and any(map(row.__getitem__, places)):
            row = dict(zip(header, row, strict=True))
        if type(row) is not dict or (met.issuperset(row) and not any(map(row.get, waiting))):
            continue
        met.update(row)
        seen.update(key for key in row if row[key])
        waiting = {key for key in met if seen[key] < EVIDENCE}
        places = [place for place in places if header[place] in waiting]
        sample.append(clip_strings(row))
        if len(sample) == EVIDENCE:  # so that a long file is mostly refused at its start
            unread[:] = refuse_rivals(chosen, record_kinds(sample), sample)
        if len(met) > HEAD_ROWS + len(sample[0]) or (header and not places):  # Keys that are ids never end.
            break
    if len(sample) != EVIDENCE:
        unread[:] = refuse_rivals(chosen, record_kinds(sample), sample)
    yield from rows


def _advise_names(width: int) -> str:
    names = [f"c{place}" for place in range(1, min(width, 9) + 1)]
    return f"If the file has no header, name its columns, as in column_names={names}."


def _read_table(table: Table, options: ReadOptions) -> Contents:
    header, wanted = table.header, options.wanted
    head = [(fields + [""] * len(header))[: len(header)] for _, fields in table.head if fields != header]
    example = _advise_names(len(header))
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
        columns = choose_columns(kinds, wanted, lambda: rows)
    except InputError as error:
        if table.header_row:
            raise InputError(f"{error} Row {table.header_row} was taken as the header. {example}") from None
        raise
    if not columns:
        return Contents()
    refuse_twins(columns, header)
    first, *others = places = [header.index(name) for (name,) in columns]

    def records(rows: Records) -> Records:
        for row, fields in rows if wanted else _watch_fields(rows, columns[0], [], header):
            if isinstance(fields, list):
                fields = [fields[place] for place in places] if others else fields[first]
            yield row, fields

    return Contents(records(table.records()), columns)


def _read_json(stream: TextIO, options: ReadOptions, lines: bool) -> Contents:
    rows, wanted = json_records(stream, is_chat), options.wanted
    head = take_head(rows, stream)
    whole = head[0][1] if len(head) == 1 else None
    if isinstance(whole, dict) and (inside := _rows_inside(whole, options, lines)):
        rows = enumerate(inside, 1)
        head = list(islice(rows, HEAD_ROWS))
    if names := options.column_names:
        if any(isinstance(value, dict) for _, value in head):
            raise InputError("its rows name their own fields, so column_names cannot. Leave that option out.")
        head = [(row, _with_names(value, names)) for row, value in head]
        rows = ((row, _with_names(value, names)) for row, value in rows)
    values = [value for _, value in head]
    kinds = record_kinds(values)
    if not kinds and _are_tuples(values):
        example = _advise_names(len(values[0]))
        raise InputError(f"its rows are arrays, such as {values[0]!r:.200}, with no header. {example}")
    if wanted and not kinds and any(isinstance(value, str | list) for value in values):
        raise InputError("its rows are not objects, so they have no columns. Leave text_column out.")
    columns = choose_columns(kinds, wanted, lambda: values) if kinds else []
    unread: list[str] = []

    def records(every: Records) -> Records:
        for row, value in _watch_fields(every, columns[0], unread) if columns and not wanted else every:
            if isinstance(value, dict):
                if not columns:
                    columns.extend(choose_columns(record_kinds([value]), wanted, [value].copy))
                name = columns[0][0]
                if not (wanted or name in value) and {*record_kinds([value]).values()} & {"string", "chat"}:
                    value = BadRow("no text field", f"it has no {name!r}, only {list(value)!r:.100}")
            yield row, pick_columns(value, columns)

    chats = any(kinds[path] == "chat" for path in columns) or any(map(is_chat, values))
    return Contents(records(chain(drain(head), rows)), columns, chats=chats, unread=unread)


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
