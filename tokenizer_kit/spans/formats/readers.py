"""Annotated files in, documents out. A file's name tells its format."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError, OptionError, warn
from ...options import checked
from ..document import Document
from .brat import read_brat
from .conll import read_conll
from .records import read_json, read_parquet
from .sources import Reading
from .units import Unit

_CONLL = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bmes", ".annotated", ".tsv")
_FORMATS = {".ann": "brat", ".json": "squad", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FORMATS |= dict.fromkeys(_CONLL, "conll")
_READERS: dict[str, Any] = {"brat": read_brat, "conll": read_conll, "parquet": read_parquet}  # else JSON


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
    documents, readings = list[Document](), []
    for file, kind in _files(path, format):
        readings.append(reading := Reading(offset_unit, tag_names or None))
        name = file.relative_to(root).with_suffix("").as_posix()
        documents += _READERS.get(kind, read_json)(file, name, reading)
        reading.offsets.check_file(file)
    skipped = sum((each.skipped for each in readings), Counter[str]())
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in sorted(skipped.items()))
    if not documents:
        raise InputError(f"{path} holds no documents." + f" Left out: {counts}." * bool(counts))
    if tag_names and not any(each.used_tag_names for each in readings):
        raise OptionError(f"tag_names is set, but {path} has no tags that are numbers. Leave it out.")
    if not any(layer for each in documents for layer in (*each.layers.values(), *each.predictions.values())):
        warn(f"{path} holds no annotations that the kit can read. Other fields: {[*documents[0].metadata]}.")
    elif unread := {key for each in readings for key in each.unread}:
        warn(f"{path}: {sorted(unread)} may hold annotations, but stay in the metadata. Name spans 'spans'.")
    if counts:
        warn(f"Only accepted spans, relations and labels are read. Left out of {path}: {counts}.")
    if offset_unit not in (None, "code_point") and not any(each.offsets.used for each in readings):
        warn(f"offset_unit={offset_unit!r} had no effect: {path} holds no offsets.")
    return documents


def _files(path: Path, format: str | None) -> list[tuple[Path, str]]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        if path.suffix == ".txt" and format in (None, "brat") and path.with_suffix(".ann").is_file():
            return [(path.with_suffix(".ann"), "brat")]
        if kind := format or _FORMATS.get(path.suffix.lower()):
            return [(path, kind)]
        raise InputError(f"The name of {path} does not tell its format. Set format, such as 'conll'.")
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
        raise InputError(f"No file in {path} ends in {', '.join(formats)}. Name a file, or set format.")
    return files
