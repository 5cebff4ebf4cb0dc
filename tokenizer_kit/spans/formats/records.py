"""JSON and Parquet files as records. A record's shape tells which tool wrote it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from ...read.records import json_values
from ..document import Document
from .label_studio import is_task, task_documents
from .rows import row_document
from .sources import Reading, at, read_lines
from .squad import SQUAD, flatten_squad, question_documents
from .tagged import find_tag_fields

_ROW = 'objects such as {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "LOC"}]}'
_LEFT_OUT = {"reject": "rejected rows", "ignore": "ignored rows"}
# pandas writes NaN for a missing value, and 3.0 for a whole number in the same column.
_JSON = json.JSONDecoder(
    parse_constant=lambda name: None,
    parse_float=lambda text: int(text[:-2]) if text.endswith(".0") else float(text),
)


def read_json(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    records: list[tuple[str, int, Any]] = []
    for line, value in json_values("\n".join(read_lines(path)), _JSON, f"{path}, "):
        with at(path, f"line {line}", SQUAD):
            questions = flatten_squad(value)
        if questions:
            records += [("question", row.get("id", number), row) for number, row in enumerate(questions, 1)]
        elif (rows := _list_records(value)) is None:
            records.append(("line", line, value))
        else:
            records += [("row", number, row) for number, row in enumerate(rows, len(records) + 1)]
    yield from _read_records(path, records, name, reading)


def read_parquet(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """Hugging Face `datasets` stores the names of its class ids with the schema."""
    try:
        table = pq.ParquetFile(path).read()
        about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    for column, kind in about.get("info", {}).get("features", {}).items():
        inner = kind[0] if isinstance(kind, list) else kind.get("feature")
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            reading.class_names[column] = inner["names"]
    rows = enumerate(_JSON.decode(json.dumps(table.to_pylist(), default=str)), 1)
    return _read_records(path, [("row", *each) for each in rows], name, reading)


def _read_records(
    path: Path, records: list[tuple[str, int, Any]], name: str, reading: Reading
) -> Iterator[Document]:
    reading.tag_fields = find_tag_fields(row for _, _, row in records)
    records.reverse()
    while records:  # a record is let go once it is a document
        unit, number, row = records.pop()
        with at(path, f"{unit} {number!r}", SQUAD if unit == "question" else _ROW):
            yield from _documents(row, f"{name}:{number}", reading)


def _is_pair(value: Any) -> bool:
    """spaCy's `(text, {"entities": ...})`."""
    return isinstance(value, list) and list(map(type, value)) == [str, dict]


def _is_record(row: Any) -> bool:
    return _is_pair(row) or (isinstance(row, dict) and not {"start", "start_offset"} & row.keys())


def _list_records(value: Any) -> list[Any] | None:
    """The records of an array, bare or in an object that is no record itself."""
    if isinstance(value, list):
        return None if _is_pair(value) else value
    if not isinstance(value, dict) or is_task(value) or {"text", "tokens", "words", "context"} & value.keys():
        return None
    lists = [rows for rows in value.values() if type(rows) is list and rows and all(map(_is_record, rows))]
    return lists[0] if len(lists) == 1 else None


def _documents(row: Any, place: str, reading: Reading) -> list[Document]:
    if _is_pair(row):
        row = {"text": row[0], **row[1]}
    if not isinstance(row, dict):
        raise InputError(f"This is not an object. Expected {_ROW}.")
    if "format_version" in row and "layers" in row:
        return [Document.from_json(json.dumps(row))]
    if is_task(row):
        return task_documents(row, place, reading)
    if "context" in row and ("answers" in row or ("question" in row and "text" not in row)):
        return question_documents(row, place, reading)
    if isinstance(answer := row.get("answer"), str) and answer in _LEFT_OUT:  # Prodigy
        reading.skipped[_LEFT_OUT[answer]] += 1
        return []
    return [row_document(row, place, reading)]
