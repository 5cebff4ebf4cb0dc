"""Has Arrow parse JSON Lines and tables, a block of lines at a time and on several threads.

A block that Arrow might read in another way than the row-by-row readers do is left to those.
"""

import codecs
import json
import re
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

from ..storage.arrays import Array, joined, text_array, text_bytes
from ..storage.shards import map_here
from .files import HEAD_ROWS, Records, Strings
from .lines import LARGE_BLOCK_BYTES, TextFile, line_edges
from .records import json_value

# From a block's first row and its lines: what it holds, or None if the rest of the file must go row by row.
Parse = Callable[[int, bytearray], Iterable[tuple[int, Any]] | None]
TEXT = pa.large_string()


def in_blocks(records: Records, file: TextFile, parse: Parse, quoted: bool = False) -> Generator[Any]:
    """`records`, with what `parse` gives in the place of all but the first."""
    yield from islice(records, HEAD_ROWS)
    if not (following := next(records, None)):
        return
    blocks = file.blocks(following[0], quoted)
    with closing(blocks), closing(map_here(lambda b: (b[0], parse(*b)), blocks, file.threads)) as results:
        for first, found in results:
            if found is None:
                results.close()
                yield from (record for record in chain([following], records) if record[0] >= first)
            yield from found or ()


def json_parser(head: list[Any], names: Sequence[str]) -> Parse:
    """For the strings in the fields `names`: the text, and perhaps its split.

    With the first rows as `head`, other fields are read too, and must be like theirs.
    """
    fields = dict.fromkeys(names, TEXT)
    try:
        lines = "\n".join(map(json.dumps, head)).encode() or b"{}"
        for field in read_json(lines, None, "infer").schema:  # Later rows may need a wider type.
            wider = {"null": TEXT, "timestamp[s]": TEXT, "string": TEXT, "int64": pa.float64()}
            fields.setdefault(field.name, wider.get(str(field.type), field.type))
    except (pa.ArrowException, RecursionError):
        return lambda first, block: None
    schema, others = pa.schema(fields), "error" if head else "ignore"

    def parse(first: int, block: bytearray) -> Iterable[tuple[int, Any]]:
        data, (rows, starts, ends) = np.frombuffer(block, np.uint8), _filled_lines(block)
        slowly = partial(_json_rows, first, block)
        # No line with such ends holds less than one object, so the count shows that each holds one.
        if len(block) < LARGE_BLOCK_BYTES and ((data[starts] == 0x7B) & (data[ends - 1] == 0x7D)).all():
            with suppress(pa.ArrowException):
                (table := read_json(block, schema, others).combine_chunks()).validate(full=True)
                nulls = pc.indices_nonzero(table[names[0]].is_null()).to_pylist()
                lacking = (json_value(block[starts[at] : ends[at]].decode(errors="replace")) for at in nulls)
                if 0 < len(table) == len(rows) and all(type(r) is dict and names[0] in r for r in lacking):
                    return _as_strings(first + rows, table, names, slowly)
        return slowly()

    return parse


def table_parser(header: list[str], names: Sequence[str], delimiter: str, quoted: bool) -> Parse:
    """For the columns `names`: the text, and perhaps its split."""
    gap, places = re.escape(delimiter), list(map(str, range(len(header))))
    field = rf'(?:"(?:[^"]|"")*"|[^"\r\n{gap}]*)' if quoted else rf"[^\r\n{gap}]*"
    regular = rf"\A(?:{field}(?:{gap}|\r?\n))*{field}\z"
    syntax = pa.csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=True)
    name = joined([names[0].encode(errors="replace")])[0]
    types = pa.csv.ConvertOptions(column_types=dict.fromkeys(places, TEXT))

    def parse(first: int, block: bytearray) -> list[tuple[int, Any]] | None:
        rows, starts, _ = _filled_lines(block)
        whole = text_array(block, np.array([0, len(block)])).view(pa.large_binary())
        # In one column an empty line is a row, and Arrow takes U+FEFF at its start for a BOM.
        odd = (len(header) == 1 and re.search(rb"(?m)^\r?\n", block)) or block.startswith(codecs.BOM_UTF8)
        if odd or len(block) >= LARGE_BLOCK_BYTES or not pc.match_substring_regex(whole, regular).true_count:
            return None
        if quoted:
            rows = rows[np.flatnonzero(np.frombuffer(block, np.uint8) == 0x22).searchsorted(starts) % 2 == 0]
        with suppress(pa.ArrowException, UnicodeError):
            reading = pa.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=places)
            table = pa.csv.read_csv(pa.BufferReader(block), reading, syntax, types).rename_columns(header)
            table, rows = table.combine_chunks(), first + rows
            # A row with the column's name may repeat the header.
            if len(table) == len(rows) and not pc.equal(table[names[0]].chunk(0), name).true_count:
                return _as_strings(rows, table, names, lambda: zip(rows, table.to_pylist(), strict=True))
        return None

    return parse


def read_json(lines: Any, schema: pa.Schema | None, others: str) -> pa.Table:
    """Whole `lines`, on this thread. `others` is what Arrow does with the fields that `schema` lacks."""
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    return pa.json.read_json(pa.BufferReader(lines), reading, pa.json.ParseOptions(schema, False, others))


def _json_rows(first: int, block: bytearray) -> Records:
    lines = enumerate(block.decode(errors="surrogateescape").split("\n"), first)
    return ((row, json_value(line)) for row, line in lines if line and not line.isspace())


def _filled_lines(block: bytearray) -> tuple[Array, Array, Array]:
    """Of the lines that are not empty: their places, their starts, and their ends before any CR LF."""
    data, edges = np.frombuffer(block, np.uint8), line_edges(block)
    ends = edges[1:] - (data[edges[1:] - 1] == 10)
    ends -= data[ends - 1] == 13
    places = np.flatnonzero(ends > edges[:-1])
    return places, edges[places], ends[places]


def _as_strings(rows: Array, table: pa.Table, names: Sequence[str], slowly: Any) -> list[Any]:
    def has_text(cells: pa.Array) -> bool:
        nested = "string" in str(cells.type) and cells.null_count < len(cells)
        return bool(text_bytes(cells)) if cells.type == TEXT else nested

    columns = zip(table.column_names, table.columns, strict=True)
    filled = {name for name, cells in columns if has_text(cells.chunk(0))}
    texts, *marks = (table[name].chunk(0) for name in names)
    return [(rows[0], Strings(rows, texts, marks and marks[0], filled, slowly))]
