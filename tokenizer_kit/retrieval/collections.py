"""Reads the files of a retrieval collection, in MS MARCO's or BEIR's layout, as blocks of rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from ..errors import InputError
from ..read.blocks import read_json
from ..read.files import DAMAGE, InputFile, damaged, kind_of
from ..read.lines import TextFile, decode, line_edges
from ..storage.arrays import Array, text_array, text_buffers, to_arrow, to_numpy
from ..tokenizer.batches import as_texts

BLOCK_LINES = 1 << 14
LAYOUTS = {
    "passages": ("pid", "text"),
    "documents": ("id", "url", "title", "body"),
    "queries": ("qid", "text"),
}
_BEIR = pa.schema([(name, pa.large_string()) for name in ("_id", "title", "text")])
_BEIR_HEADER = ["query-id", "corpus-id", "score"]
_QUOTED = r'"([^"]|"")*"'
_SAMPLED_LINES = 5000
_RELEVANCE = re.compile(r"[-+]?[0-9]{1,9}(\.0*)?")
_FORM = "Save TSV, not CSV, as UTF-8 with one kind of line end. The name of JSON Lines ends in .jsonl."
_JUDGEMENT = f"Write 'qid 0 pid relevance', or whole scores under the header '{' '.join(_BEIR_HEADER)}'."
Block: TypeAlias = tuple[int, pa.LargeStringArray]
"""The number of the first line, from 1, and whole lines, each with its LF."""


@dataclass(frozen=True)
class CollectionFile:
    """`role` is a key of `LAYOUTS`, or "qrels"."""

    file: InputFile
    role: str

    @cached_property
    def quoted(self) -> bool:
        """Whether the table was saved with CSV's quoting, as spreadsheets and pandas do. The first rows tell.

        It was if an id is quoted, or if some field doubles its quotes and none has a bare one.
        """
        blocks = islice(self.blocks(_SAMPLED_LINES), 0 if self.file.format == "json" else 1)
        filled = (self._filled_lines(block)[1] for block in blocks)
        lines = (line for each in filled for line in each.filter(pc.match_substring(each, '"')).to_pylist())
        rows = [line.rstrip("\r\n").split("\t") for line in lines]
        cells = [cell for row in rows for cell in row if '"' in cell]
        regular = all(re.fullmatch(_QUOTED, cell) for cell in cells)
        ids = any(re.fullmatch(_QUOTED, row[0]) for row in rows)
        return ids or (regular and any('""' in cell[1:-1] for cell in cells))

    @classmethod
    def at(cls, where: str | Path, role: str) -> "CollectionFile":
        path = Path(where).expanduser()
        if not path.is_file():
            raise InputError(f"{path} does not exist, or is not a regular file. Give the file of the {role}.")
        format, compression = kind_of(path)
        if {".tar", ".tgz", ".zip", ".parquet"}.intersection(path.suffixes[-1 - bool(compression) :]):
            raise InputError(f"{path} is not a text file. Give the {role} as TSV or JSON Lines.")
        return cls(InputFile(path, path.name, format or "tsv", compression), role)

    def fault(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.file.path}, line {line}: {problem}")

    def blocks(self, most_lines: int = BLOCK_LINES) -> Iterator[Block]:
        """The lines are not yet known to be UTF-8."""
        try:
            for first, data in TextFile(self.file, "utf-8").blocks():
                data += b"" if data.endswith(b"\n") else b"\n"
                edges = line_edges(data)
                for start in range(0, len(edges) - 1, most_lines):
                    yield first + start, text_array(data, edges[start : start + most_lines + 1])
        except (InputError, *DAMAGE) as error:
            reason = error if isinstance(error, InputError) else damaged(self.file, error)
            raise InputError(f"{self.file}: {reason}") from error

    def rows(self, block: Block, with_fields: bool = True) -> tuple[Array, pa.Array, list[pa.Array]]:
        """The line numbers, ids and fields of lines that are not blank. A field may end in whitespace."""
        numbers, lines = self._filled_lines(block)
        if self.file.format == "json":
            ids, *fields = self._json_columns(numbers, lines)
        else:
            cells, width = self._tsv_cells(numbers, lines), len(LAYOUTS[self.role])
            cells = _unquote(cells) if self.quoted else cells
            columns = range(width if with_fields else 1)
            ids, *fields = (cells.take(to_arrow(np.arange(at, len(cells), width))) for at in columns)
        ids = pc.utf8_trim_whitespace(ids)
        if len(empty := np.flatnonzero(np.diff(text_buffers(ids)[1]) == 0)):
            raise self.fault(numbers[empty[0]], "the id is empty. Give the row an id, or remove it.")
        return numbers, ids, fields

    def _filled_lines(self, block: Block) -> tuple[Array, pa.LargeStringArray]:
        first, lines = block
        try:
            lines.validate(full=True)
        except pa.ArrowInvalid:
            decode(b"".join(lines.view(pa.large_binary()).to_pylist()), self.file, first)
        filled = ~to_numpy(pc.ascii_is_space(lines))
        return np.flatnonzero(filled) + first, lines if filled.all() else lines.filter(to_arrow(filled))

    def _tsv_cells(self, numbers: Array, lines: pa.LargeStringArray) -> pa.LargeStringArray:
        """Each cell keeps the tab or LF after it, so the cells lie back to back in the lines' own buffer."""
        layout = LAYOUTS[self.role]
        data, offsets = text_buffers(lines)
        tabs = np.flatnonzero(data[offsets[0] : offsets[-1]] == 9) + offsets[0]
        counts = np.diff(np.searchsorted(tabs, offsets)) + 1
        if (counts > len(layout)).any():  # a spreadsheet may save empty columns after the last
            spare = rf"^((?:[^\t]*\t){{{len(layout) - 1}}}[^\t]*)\t[\t \r]*\n$"
            if not (trimmed := pc.replace_substring_regex(lines, spare, "\\1\n")).equals(lines):
                return self._tsv_cells(numbers, trimmed)
        if len(wrong := np.flatnonzero(counts != len(layout))):
            line = lines[wrong[0]].as_py().rstrip("\r\n")
            raise self.fault(
                numbers[wrong[0]],
                f"expected {len(layout)} tab-separated fields ({', '.join(layout)}) for {self.role}, found "
                f"{counts[wrong[0]]} in {line!r:.80}. A field holds no tab or LF, even in quotes. {_FORM}",
            )
        starts = np.column_stack([offsets[:-1], tabs.reshape(len(lines), len(layout) - 1) + 1])
        return text_array(data, np.append(starts, offsets[-1]))

    def _json_columns(self, numbers: Array, lines: pa.LargeStringArray) -> list[pa.LargeStringArray]:
        """Arrow reads a regular block. One with numbers as ids, or with a fault, is read line by line."""
        names = ["_id", "text"] if self.role == "queries" else _BEIR.names
        data, offsets = text_buffers(lines)
        with suppress(pa.ArrowInvalid):
            table = read_json(data[offsets[0] : offsets[-1]].data, _BEIR, "ignore")
            table.validate(full=True)
            if len(table) == len(lines) and not table["_id"].null_count + table["text"].null_count:
                return [table[name].combine_chunks().fill_null(as_texts([""])[0]) for name in names]
        rows = [self._json_row(*each) for each in zip(numbers, lines.to_pylist(), strict=True)]
        return [as_texts([row[name] for row in rows]) for name in names]

    def _json_row(self, number: int, line: str) -> dict[str, str]:
        with suppress(ValueError, TypeError, KeyError):
            row = from_json(line.removeprefix("\ufeff"))
            id = str(row["_id"]) if type(row["_id"]) is int else row["_id"]
            row = {"_id": id, "title": "" if row.get("title") is None else row["title"], "text": row["text"]}
            if all(isinstance(each, str) for each in row.values()):
                return row
        raise self.fault(number, f"expected valid JSON with Unicode '_id' and 'text', found {line!r:.80}.")

    def judgements(self) -> Iterator[tuple[int, str, str, int]]:
        """Line, query, passage and relevance. A line has four fields, or those that BEIR's header names."""
        width, places = 4, [0, 2, 3]
        for block in self.blocks():
            numbers, lines = self._filled_lines(block)
            for number, line in zip(numbers.tolist(), lines.to_pylist(), strict=True):
                line = line.replace('"', "") if self.quoted else line
                fields = [field.strip() for field in line.strip().split("\t")]
                if not max(places) < len(fields) <= width:
                    fields = line.split()
                if max(places) < len(fields) <= width and _RELEVANCE.fullmatch(fields[places[2]]):
                    query, passage, relevance = (fields[place] for place in places)
                    yield number, query, passage, int(float(relevance))
                elif set(_BEIR_HEADER) <= set(names := _column_names(line)):
                    width, places = len(names), [names.index(name) for name in _BEIR_HEADER]
                else:
                    raise self.fault(number, f"{line.strip()!r:.80} is not a judgement. {_JUDGEMENT} {_FORM}")


def _unquote(cells: pa.LargeStringArray) -> pa.LargeStringArray:
    inside = pc.replace_substring_regex(cells, r'(?s)^"(.*)"\s*$', r"\1")
    quoted = pc.match_substring_regex(cells, rf"^{_QUOTED}\s*$")
    return pc.if_else(quoted, pc.replace_substring(inside, '""', '"'), cells)


def _column_names(line: str) -> list[str]:
    """In BEIR's spelling, so that "Query ID" and "query_id" are "query-id"."""
    names = line.strip().lower().split("\t" if "\t" in line else None)
    return [] if "\r" in line.strip() else [re.sub("[ _]", "-", name.strip()) for name in names]
