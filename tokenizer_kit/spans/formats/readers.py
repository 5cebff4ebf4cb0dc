"""Annotated files in, documents out. A file's name tells its format, and a record's shape its tool."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError, OptionError, warn
from ...options import checked
from ..document import Document
from ..sample import sample_documents
from .brat import read_brat
from .conll import read_conll
from .files import read_table, read_values
from .label_studio import is_task, task_documents
from .rows import row_document
from .sources import Reading, Unit, at
from .squad import flat_question, is_squad, squad_documents

_FORMATS = {
    ".ann": "brat",
    ".json": "squad",
    ".parquet": "parquet",
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio", ".bmes", ".annotated", ".tsv"), "conll"),
}
_ROW = 'objects such as {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "LOC"}]}'
_LEFT_OUT = {"reject": "rejected rows", "ignore": "ignored rows"}


@checked
def read_annotations(
    path: Path | None = None,
    *,
    format: Literal["brat", "conll", "squad", "jsonl", "parquet"] | None = None,
    offset_unit: Unit = "code_point",
    tag_names: list[str] | None = None,
) -> list[Document]:
    """The documents in a file, or in a folder and its sub-folders, with offsets in code points.

    Args:
        path: The file or folder. None gives a few built-in documents, whose labels are model-labelled.
        format: "brat", "conll", "squad", "jsonl" or "parquet". With None, each file's extension decides.
        offset_unit: What the files' offsets count: "code_point", "utf16" or "utf8".
        tag_names: The tags that the numbers in a list such as `ner_tags` stand for.
    """
    if path is None:
        if format or tag_names or offset_unit != "code_point":
            raise OptionError("format, offset_unit and tag_names describe a file. Name one, or omit them.")
        return sample_documents()
    path = path.expanduser()
    root = path if path.is_dir() else path.parent
    documents: list[Document] = []
    reading = Reading(offset_unit, tag_names or None)
    for file, kind in _files(path, format):
        reading.text_field = ""
        documents += _READERS[kind](file, file.relative_to(root).with_suffix("").as_posix(), reading)
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in sorted(reading.skipped.items()) if count)
    if not documents:
        raise InputError(f"{path} holds no documents." + f" Left out: {counts}." * bool(counts))
    if tag_names and not reading.used_tag_names:
        raise OptionError(f"tag_names is set, but {path} has no tags that are numbers. Leave it out.")
    for message in _notes(path, documents, reading, counts):
        warn(message)
    return documents


def _notes(path: Path, documents: list[Document], reading: Reading, counts: str) -> Iterator[str]:
    if not any(layer for each in documents for layer in (*each.layers.values(), *each.predictions.values())):
        fields = ", ".join(key for key in documents[0].metadata if key != "unread") or "none"
        yield f"{path} holds no annotations that the kit can read. Other fields: {fields}."
    elif reading.unread:
        fields = ", ".join(f"{key!r} (rows: {count:,})" for key, count in reading.unread.items())
        yield f"{path}: {fields} may hold annotations, but stays in the metadata. Name spans 'spans'."
    if counts:
        yield f"Only accepted spans, relations and labels are read. Left out of {path}: {counts}."
    if reading.unit != "code_point" and not reading.used_unit:
        yield f"offset_unit={reading.unit!r} had no effect: {path} holds no offsets."
    if reading.doubt:
        yield f"{path}: {reading.doubt}"


def _files(path: Path, format: str | None) -> list[tuple[Path, str]]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        if path.suffix == ".txt" and format in (None, "brat") and path.with_suffix(".ann").is_file():
            return [(path.with_suffix(".ann"), "brat")]
        if kind := format or _FORMATS.get(path.suffix.lower()):
            return [(path, kind)]
        raise InputError(f"The name of {path} does not tell its format. Set format: {', '.join(_READERS)}.")
    formats = {suffix: kind for suffix, kind in _FORMATS.items() if format in (None, kind)}
    formats |= {"conll": {".txt": "conll"}, "jsonl": {".json": "jsonl"}}.get(format or "", {})
    files = [
        (file, formats[file.suffix.lower()])
        for file in sorted(path.rglob("*"), key=Path.as_posix)
        if file.suffix.lower() in formats and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if format is None:  # Parquet beside other annotations is a copy of them, or what was made from them.
        files = [(file, kind) for file, kind in files if kind != "parquet"] or files
    if not files:
        raise InputError(
            f"{path} holds no file that ends in {', '.join(formats)}. Name a file, or set format."
        )
    return files


def read_json(path: Path, name: str, reading: Reading) -> list[Document]:
    documents: list[Document] = []
    count = 0
    for line, value in read_values(path):
        if is_squad(value):
            documents += squad_documents(path, value, name, reading)
        elif (rows := _listed(value)) is None:
            with at(path, f"line {line}", _ROW):
                documents += _documents(value, f"{name}:{line}", reading)
        else:
            documents += _each(path, rows, name, reading, count)
            count += len(rows)
    return documents


def read_parquet(path: Path, name: str, reading: Reading) -> list[Document]:
    rows, names = read_table(path)
    return list(_each(path, rows, name, reading, 0, names))


def _each(
    path: Path, rows: list[Any], name: str, reading: Reading, before: int, names: Any = None
) -> Iterator[Document]:
    for number, row in enumerate(rows, before + 1):
        with at(path, f"row {number}", _ROW):
            yield from _documents(row, f"{name}:{number}", reading, names)


def _is_pair(value: Any) -> bool:
    """spaCy's `(text, {"entities": ...})`."""
    return isinstance(value, list) and list(map(type, value)) == [str, dict]


def _listed(value: Any) -> list[Any] | None:
    """The records of an array, bare or in an object that is no record itself."""
    if isinstance(value, list):
        return None if _is_pair(value) else value
    if not isinstance(value, dict) or is_task(value) or {"text", "tokens", "words", "context"} & value.keys():
        return None
    lists = [
        rows
        for rows in value.values()
        if isinstance(rows, list) and rows
        if all(
            _is_pair(row) or (isinstance(row, dict) and not {"start", "start_offset"} & row.keys())
            for row in rows
        )
    ]
    return lists[0] if len(lists) == 1 else None


def _documents(row: Any, place: str, reading: Reading, names: Any = None) -> list[Document]:
    if _is_pair(row):
        row = {"text": row[0], **row[1]}
    if not isinstance(row, dict):
        raise InputError(f"This is not an object. Expected {_ROW}.")
    if "format_version" in row and "layers" in row:
        return [Document.from_json(json.dumps(row))]
    if is_task(row):
        return task_documents(row, place, reading)
    if "context" in row and "answers" in row:
        return flat_question(row, place, reading)
    if isinstance(answer := row.get("answer"), str) and answer in _LEFT_OUT:  # Prodigy
        reading.skipped[_LEFT_OUT[answer]] += 1
        return []
    return [row_document(row, place, reading, names or {})]


_READERS = {
    "brat": read_brat,
    "conll": read_conll,
    "squad": read_json,
    "jsonl": read_json,
    "parquet": read_parquet,
}
