"""The text columns of a Parquet or Arrow file."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ...read.columnar import BATCH_BYTES, Batches, Columnar, python_rows
from ...read.files import HEAD_ROWS, Records
from .columns import choose_columns, refuse_twins
from .contents import EVIDENCE, Column, Contents, Kinds, ReadOptions, is_turn, is_usual, name_kind


def read_columnar(
    file: Columnar, options: ReadOptions, after: int, advance: Callable[[int], None]
) -> Contents:
    kinds = _find_kinds(file.schema)
    textual = [path for path in kinds if kinds[path] != "other"]

    def batches(paths: Sequence[Column], *args: Any) -> Batches:
        # Parquet names a field inside a list in its own way, so the whole of that column is read.
        names = dict.fromkeys(path[0] if kinds[path] == "inner" else ".".join(path) for path in paths)
        tops = {path[0] for path in paths}
        for first, batch in file.batches(list(names), *args):
            yield first, batch.select([at for at, name in enumerate(batch.schema.names) if name in tops])

    def head(paths: Sequence[Column] = textual) -> list[Any]:
        rows, size = [], 0
        for _, batch in batches(paths, HEAD_ROWS):
            rows += python_rows(batch)
            size += batch.nbytes
            if len(rows) >= HEAD_ROWS or size > 4 * BATCH_BYTES:
                break
        return rows[:HEAD_ROWS]

    def check_choice(chosen: Column) -> list[str]:
        from .evidence import may_rival, refuse_rivals
        from .values import pick

        others, sample = [path for path in textual if path != chosen and may_rival(path, chosen)], []
        with suppress(InputError):  # A column that expands past the limit is no text.
            sample = head([chosen, *others]) if others or not is_usual(chosen) else []
            for path in [path for path in others if not any(pick(row, path) for row in sample)]:
                # One row stands for a batch of equal ones, so an empty column takes no time.
                parts = (b[:1] if b[1:].equals(b[:-1]) else b for _, b in batches([path], options.batch_size))
                sample += islice((row for b in parts for row in python_rows(b) if pick(row, path)), EVIDENCE)
        return refuse_rivals(chosen, kinds, sample)

    def records() -> Records:
        from .values import pick_columns

        for first, batch in found:
            yield from enumerate((pick_columns(row, columns) for row in python_rows(batch)), first)

    if not (columns := choose_columns(kinds, options.wanted, head)):
        return Contents()
    refuse_twins(columns, file.schema.names)
    (top, *inside), *more = columns
    sure = options.wanted or (len(textual) == 1 and is_usual(columns[0]))
    unread = [] if sure else check_choice(columns[0])
    found = batches(columns, options.batch_size, after, advance)
    if more or kinds[columns[0]] != "string":
        return Contents(records(), columns, chats="chat" in map(kinds.get, columns), unread=unread)
    return Contents(columns=columns, arrays=((at, reduce(_field, inside, b.column(top))) for at, b in found))


def _field(values: pa.StructArray, key: str) -> pa.Array:
    return values.flatten()[values.type.get_field_index(key)]


def _find_kinds(fields: Iterable[pa.Field], above: Column = (), inner: bool = False) -> Kinds:
    kinds = {}
    for field in fields:
        path, item, depth = (*above, field.name), field.type, 0
        while not (_is_string(item) or pa.types.is_map(item)) and hasattr(item, "value_type"):
            item, depth = item.value_type, depth + 1
        chat = depth > 0 and pa.types.is_struct(item) and is_turn(part.name for part in item)
        kinds[path] = name_kind(depth, chat, inner) if chat or _is_string(item) else "other"
        if pa.types.is_struct(item) and not chat:
            kinds |= _find_kinds(item, path, inner or depth > 0)
    return kinds


def _is_string(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    name = str(kind).removeprefix("large_").removesuffix("_view")
    return pa.types.is_null(kind) or name in ("string", "binary")
