"""Data in memory as a file of rows, so that it is read, counted and cached as any file is."""

import glob
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import InputError, OptionError
from ..storage.files import scratch, writing
from .files import FORMATS, InputFile

JUDGED_ITEMS = 100
MANY_ITEMS = 20
BATCH_ROWS = 1_000
MAX_PATH_LENGTH = 1_000
# One word with a slash, a wildcard or an extension; a few with the extension of data; or a few with a slash
# that is not of a fraction, a date or "and/or".
PATH = re.compile(
    r"[!-~]*([/\\*][!-~]*|\w\.[a-z]\w{0,7})"
    r"|.{1,200}\.(?i:parquet|pq|arrow|feather|jsonl?|ndjson|[ct]sv|te?xt|md|rst|gz|zst|bz2|xz)"
    r"|(?!.*(\d/\d|and/or| / | \w+://))(\S+ ){0,2}\S*[/\\]\S+( \S+){0,2}(?<![.!?。])"
)
# Two words, the end of a sentence, or a script that is written without spaces.
SENTENCE = re.compile(r"\S\s+\S|\w[.!?]$|[。！？]|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{4}")


def paths_or_rows(given: Any) -> tuple[Sequence[Any], Any]:
    """The paths that `given` names, or else the data that it is. An iterator is read only once."""
    given = [Path(os.fsdecode(given))] if isinstance(given, bytes | os.PathLike) else given
    if _is_typed(given):
        return [], given
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise OptionError(f"ingest: {type(given).__name__} is no source. Give paths, strings or a table.")
    rest = iter(given)
    head = list(islice(rest, JUDGED_ITEMS))
    if _are_paths(head):
        return [_path(item) for item in chain(head, rest)], None
    return [], chain(head, rest)


@contextmanager
def copy_to_file(data: Any, name: str, workdir: Path) -> Iterator[InputFile]:
    with scratch(workdir / "downloads", "memory") as folder:
        with writing(folder):
            format = _write_rows(data, folder / "rows")
        if not (folder / "rows").stat().st_size:
            raise InputError(f"{name} has no rows.")
        yield InputFile(folder / "rows", name, FORMATS[f".{format}"], declared=format, given=True)


def _write_rows(data: Any, path: Path) -> str:
    """Write `data` to `path`, and return the format: Arrow if the data has such types, else JSON Lines."""
    if _is_a(data, "pandas", "Series", "Index"):
        data = data.to_frame(name="text")
    if _is_a(data, "pandas", "DataFrame"):
        names = list(map(str, data.columns))
        try:
            data = pa.table([pa.array(cells, from_pandas=True) for _, cells in data.items()], names)
        except (pa.ArrowException, UnicodeError, OverflowError):  # a column of mixed or invalid values
            rows = data.astype(object).where(data.notna(), None).itertuples(index=False, name=None)
            data = (dict(zip(names, row, strict=True)) for row in rows)
    if _is_a(data, "datasets", "Dataset"):
        view = data.with_format("arrow")
        schema, batches = view[:0].schema, view.iter(BATCH_ROWS)
    elif _is_typed(data):
        values = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
        table = pa.table({"text": values})
        if pa.types.is_struct(values.type):
            table = pa.table(values.flatten(), [field.name for field in values.type])
        schema, batches = table.schema, [table]
    else:
        _write_json(data, path)
        return "jsonl"
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write(batch)
    return "arrow"


def _write_json(items: Iterable[Any], path: Path) -> None:
    encode, row = json.JSONEncoder(default=_plain, skipkeys=True).encode, 0
    with path.open("w", encoding="ascii") as file:
        for row, item in enumerate(items, 1):
            if not isinstance(item, str):
                kind = type(item).__name__
                item = None if kind == "NAType" or (isinstance(item, float) and math.isnan(item)) else item
                if not isinstance(item, bytes | int | float | list | tuple | Mapping | None):
                    raise InputError(f"Item {row} is a {kind}. Give strings, chats or dicts.")
            file.write(f"{encode(item)}\n")
    if row == 1:  # A file of one array would pass for the array of all rows.
        path.write_bytes(b"[%b]" % path.read_bytes().strip())


def _plain(value: Any) -> Any:
    """What JSON cannot hold is no text, as a number is none."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else math.nan


def _are_paths(items: list[Any]) -> bool:
    """Strings are text only on evidence. In doubt they are paths, so that a mistyped one is reported."""
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    strings = [os.fsdecode(item) for item in items if isinstance(item, str | bytes)]
    if not strings:
        return not items
    found = {item for item in strings if _exists(item)}
    paths = [item for item in strings if item in found or PATH.fullmatch(item[:300])]
    if len(items) >= MANY_ITEMS:
        return 2 * len(paths) >= len(items)
    if not paths and (len(strings) < len(items) or "" in strings):
        return False
    others = [item for item in strings if item not in paths]
    sentences = [item for item in others if len(item) > MAX_PATH_LENGTH or SENTENCE.search(item)]
    # A phrase and a path with a space may each be the other, so they weigh half as much as clear cases.
    weight = sum(1 + item.endswith(tuple(".!?。")) for item in sentences)
    return bool(found) or weight <= sum(1 + (" " not in path) for path in paths)


def _exists(item: str) -> bool:
    if len(item) > MAX_PATH_LENGTH or "\n" in item or "\0" in item:
        return False
    path = os.path.expanduser(item)  # noqa: PTH111  (Path raises for an unknown user)
    return os.path.lexists(path) or any(glob.iglob(path))  # noqa: PTH207


def _path(item: Any) -> str | Path:
    if not isinstance(item, str | bytes | os.PathLike):
        raise OptionError(f"ingest: {item!r:.80} is among paths, and is none. Give only paths, or only text.")
    return item if isinstance(item, Path) else os.fsdecode(item)


def _is_typed(data: Any) -> bool:
    """Whether it is a table or a column that Arrow can take."""
    by_name = _is_a(data, "datasets", "Dataset") or _is_a(data, "pandas", "Series", "Index")
    return by_name or hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _is_a(data: Any, module: str, *classes: str) -> bool:
    """Without importing the module: whoever has such an object has done so."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in classes)
