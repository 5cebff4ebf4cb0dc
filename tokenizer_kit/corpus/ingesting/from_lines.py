"""The text of a file that is read line by line: plain text, JSON, CSV or TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, TextIO

from ...errors import InputError
from ...read.blocks import in_blocks, json_parser, table_parser
from ...read.delimited import NUMBER, read_table
from ...read.files import HEAD_ROWS, BadRow, InputFile, NoRow, Records, Strings
from ...read.lines import TextFile
from ...read.records import frame_rows, json_records, json_value, peek, text_records
from .columns import choose_columns, find_setup
from .contents import EVIDENCE, PLAIN, USUAL_NAMES, WHOLE_CHATS, Column, Contents, Kinds, ReadOptions
from .evidence import is_header, offer, refuse_rivals
from .values import clip_strings, is_chat, record_kinds

JSON_LINES = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
# With no BOM, UTF-16 would pass for UTF-8 with a NUL beside each letter.
UTF_16 = re.compile("\udcff\udcfe|\udcfe\udcff|\0?([^\0]\0){4}")
NAME_THEM = "If there is no header, name all columns, as in column_names=['label', 'text']."


@contextmanager
def open_lines(file: InputFile, options: ReadOptions) -> Iterator[Contents]:
    text = TextFile(file, options.encoding)
    format = _check_format(file, text, options)
    with text.open(exact=format in ("csv", "tsv")) as stream:
        if format == "binary":
            contents = Contents(iter([(1, NoRow("binary file"))]))
        elif format in PLAIN:
            contents = Contents(text_records(text, stream, options.text_unit))
        elif format == "json":
            lines = file.declared == "jsonl" if file.declared else bool(JSON_LINES.search(file.name))
            contents = _read_json(text, stream, options, lines or file.format != "json")
        else:
            contents = _read_table(text, stream, "," if format == "csv" else "\t", options)
        if (columns := contents.columns) and not options.text_column:
            contents.records = _watch_fields(contents.records, columns, contents.chats)
        yield replace(contents, reached=lambda: text.content.reached)


def _check_format(file: InputFile, text: TextFile, options: ReadOptions) -> str:
    """The format to read. Markup and rows of JSON are taken for plain text only if `format` says so."""
    start = text.start.lstrip()
    if "\0" in start and file.format == "repository":
        return "binary"
    if UTF_16.match(text.start):
        raise InputError("it looks like UTF-16. Pass encoding='utf-16', or save it as UTF-8.")
    if file.format == "unknown" and ("\0" in start or start.startswith(("PAR1", '<doc id="'))):
        raise InputError("it is no plain text, and its extension names no format. Set format.")
    if file.format in ("unknown", "text") and not file.declared and start.startswith('{"'):
        with text.open() as stream:
            if not isinstance(json_value(next(line for line in stream if line.strip())), dict):
                return file.format
        if options.text_column:
            return "json"
        raise InputError("it looks like JSON Lines. Pass format='jsonl', or format='text' to keep the JSON.")
    return file.format


def _watch_fields(rows: Records, columns: list[Column], chats: bool) -> Records:
    """`rows`, refused if the first values of another field are text too, however far down they start.

    What sets up a chat joins its `columns` when it first appears.
    """
    seen: Counter[str] = Counter()
    sample, met, waiting = list[dict[str, Any]](), set[str](), set[str]()
    rows = chain.from_iterable(
        one.records() if type(one) is Strings and not waiting.isdisjoint(one.filled) else [(row, one)]
        for row, one in rows
    )
    for record in rows:
        row = record[1]
        if is_new := type(row) is dict and (not met.issuperset(row) or any(map(row.get, waiting))):
            met.update(row)
            seen.update(key for key in row if row[key])
            waiting = {key for key in met if seen[key] < EVIDENCE}
            sample.append(clip_strings(row))
            if chats:
                columns[:-1] = dict.fromkeys(columns[:-1] + find_setup(record_kinds([row]), columns[-1]))
            if len(sample) == EVIDENCE:  # so that a long file is mostly refused at its start
                refuse_rivals(columns, record_kinds(sample), sample)
        yield record
        if is_new and (len(met) > HEAD_ROWS + len(sample[0])):  # Keys that are ids never end.
            break
    if len(sample) != EVIDENCE:
        refuse_rivals(columns, record_kinds(sample), sample)
    waiting.clear()
    yield from rows


def _read_table(text: TextFile, stream: TextIO, usual: str, options: ReadOptions) -> Contents:
    row, header, head, records, dialect = read_table(text, stream, usual, options.names, options.column_names)
    if row and not options.text_column and not is_header(header, head):
        raise InputError(
            f"row {row} may be data and no header: {header!r:.200}. {NAME_THEM} "
            "Add a header, or if this is one, set text_column to a name in it."
        )
    kinds: Kinds = {}
    for place, name in enumerate(header):
        cells = [fields[place] for fields in head if fields[place]]
        numeric = all(map(NUMBER.fullmatch, cells)) and (cells or not name) and name.lower() != "text"
        kinds[name,] = "other" if numeric and not options.text_column else "string"
    rows = [dict(zip(header, fields, strict=True)) for fields in head]
    try:
        contents = choose_columns(kinds, options, rows.copy, header)
    except InputError as error:
        raise InputError(f"{error}{f' Row {row} was taken as the header. {NAME_THEM}' * bool(row)}") from None
    contents.records, quoted = records, dialect.quoting != csv.QUOTE_NONE
    usable = text.line_end == "\n" and dialect.delimiter in ",;\t|" and not dialect.skipinitialspace
    if usable and len({*header}) == len(header) and (names := _plain_columns(contents, kinds, options)):
        parse = table_parser(header, names, dialect.delimiter, quoted)
        contents.records = in_blocks(contents.records, text, parse, quoted)
    return contents


def _plain_columns(contents: Contents, kinds: Kinds, options: ReadOptions) -> list[str]:
    """The names of the text and of any split, if each is one string at the top of a row."""
    paths = [*contents.columns, *filter(None, [contents.split])]
    plain = options.is_plain(contents.columns, kinds) and all(len(path) == 1 for path in paths)
    return [path[0] for path in paths] if plain else []


def _read_json(text: TextFile, stream: TextIO, options: ReadOptions, lines: bool) -> Contents:
    rows, by_line = json_records(stream, is_chat)
    values, rows = peek(rows, stream)
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and not lines and (inside := _find_rows_inside(whole, options)):
        values, rows = peek(enumerate(inside, 1))
    if names := options.column_names:
        values, rows = peek(((row, _name_places(value, names)) for row, value in rows), stream)
    values = [value for _, value in values]
    if kinds := record_kinds(values):
        contents = replace(choose_columns(kinds, options, values.copy), records=rows)
        plain = by_line and not names and whole is None and _plain_columns(contents, kinds, options)
        if plain and len(kinds) <= HEAD_ROWS:  # Keys that are ids would each be a column to Arrow.
            head = [] if options.text_column else [clip_strings(row) for row in values if type(row) is dict]
            contents.records = in_blocks(rows, text, json_parser(head, plain))
        return contents
    # Arrays of one length with no turn of a chat in them are the rows of a table.
    tuples = values and all(isinstance(value, list) and len(value) == len(values[0]) > 1 for value in values)
    if tuples and not any(isinstance(cell, dict) for cell in values[0]):
        raise InputError(f"its rows are arrays, such as {values[0]!r:.200}. {NAME_THEM}")
    if options.text_column not in (None, [WHOLE_CHATS]) and any(isinstance(v, str | list) for v in values):
        raise InputError("its rows are not objects, so they have no columns. Leave text_column out.")
    columns = [tuple(name.split(".")) for name in options.text_column or ()]
    return Contents(rows, columns, chats=any(map(is_chat, values)))


def _find_rows_inside(whole: dict[str, Any], options: ReadOptions) -> list[Any] | None:
    """The rows of a file that is one object."""
    wanted, kinds = options.text_column or [], record_kinds([whole])
    tops = {name.split(".")[0] for name in wanted}
    dotted = any(name not in whole and name.split(".")[0] in whole for name in wanted)
    if not dotted and (rows := frame_rows(whole, options.names)):
        return rows
    has_text = any(key.lower() in USUAL_NAMES and kinds[key,] != "other" for key in whole)
    for key, value in whole.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and kinds[key,] == "other":
            if tops == {key}:
                return [{key: item} for item in value]
            if not (tops or has_text or "chat" in kinds.values()):
                raise InputError(f"its rows seem to be in {key!r}. {offer(kinds, [whole])}")
    return None


def _name_places(value: Any, names: list[str]) -> Any:
    if isinstance(value, dict):
        raise InputError("its rows name their own fields, so column_names cannot. Leave that option out.")
    if isinstance(value, list) and len(value) == len(names):
        return dict(zip(names, value, strict=True))
    wrong = BadRow("wrong number of fields", f"column_names has {len(names)}")
    return value if isinstance(value, BadRow) else wrong
