"""Annotated files in, documents out. A file's name tells its format."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Literal

from ...errors import InputError, OptionError, warn
from ...options import checked
from ..document import Document
from .sources import Reading
from .units import Offsets, Unit

_CONLL = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bmes", ".annotated", ".tsv")
# The module and the function that read each format, and its extensions.
_READERS = {
    "brat": ("brat", "read_brat", (".ann",)),
    "conll": ("conll", "read_conll", _CONLL),
    "squad": ("records", "read_json", (".json",)),
    "jsonl": ("records", "read_json", (".jsonl", ".ndjson")),
    "parquet": ("records", "read_parquet", (".parquet",)),
}
_FORMATS = {suffix: format for format, (_, _, suffixes) in _READERS.items() for suffix in suffixes}


@checked
def read_annotations(
    path: Path | None = None,
    *,
    format: Literal["brat", "conll", "squad", "jsonl", "parquet"] | None = None,
    offset_unit: Unit | None = None,
    tag_names: list[str] | None = None,
) -> list[Document]:
    """The documents in a file, or in a folder and its sub-folders, with offsets in code points.

    Args:
        path: The file or folder. None gives a few built-in documents, whose labels are model-labelled.
        format: "brat", "conll", "squad", "jsonl" or "parquet". With None, each file's extension decides.
        offset_unit: What the files' offsets count: "code_point", "utf16" or "utf8". None is code points,
            and refuses a file that another unit fits as well.
        tag_names: The tags that the numbers in a list such as `ner_tags` stand for.

    >>> tk.read_annotations("train.conll")[0].text
    'Ann left Oslo'
    """
    if path is None:
        if format or tag_names or offset_unit not in (None, "code_point"):
            raise OptionError("format, offset_unit and tag_names describe a file. Name one, or omit them.")
        path = Path(__file__).with_name("sample.jsonl")
    path = path.expanduser()
    root = path if path.is_dir() else path.parent
    documents: list[Document] = []
    reading = Reading(Offsets(offset_unit), tag_names or None)
    for file, kind in _files(path, format):
        module, function, _ = _READERS[kind]
        read = getattr(import_module(f".{module}", __package__), function)
        reading.offsets.start_file()
        reading.text_field, reading.class_names = "", {}
        documents += read(file, file.relative_to(root).with_suffix("").as_posix(), reading)
        reading.offsets.check_file(file)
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
    if (unit := reading.offsets.unit) != "code_point" and not reading.offsets.used:
        yield f"offset_unit={unit!r} had no effect: {path} holds no offsets."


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
