"""The text columns of a Parquet or Arrow file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...read.columnar import BATCH_BYTES, Batches, Columnar, python_rows
from ...read.files import HEAD_ROWS, Strings
from .columns import choose_columns
from .contents import EVIDENCE, Column, Contents, Kinds, ReadOptions, is_turn, is_usual, name_kind


def read_columnar(file: Columnar, options: ReadOptions, after: int) -> Contents:
    kinds = _find_kinds(file.schema)
    textual = [path for path in kinds if kinds[path] != "other"]

    def batches(paths: Sequence[Column], *args: Any) -> Batches:
        # Parquet names a field inside a list in its own way, so the whole of that column is read.
        return file.batches([path[:1] if kinds[path] == "inner" else path for path in paths], *args)

    def head(paths: Sequence[Column] = textual) -> list[Any]:
        rows, size = [], 0
        for _, batch in batches(paths, HEAD_ROWS):
            rows += python_rows(batch)
            size += batch.nbytes
            if len(rows) >= HEAD_ROWS or size > 4 * BATCH_BYTES:
                break
        return rows[:HEAD_ROWS]

    contents = choose_columns(kinds, options, head, file.schema.names)
    if not (columns := contents.columns):
        return contents
    chosen, split = columns[-1], contents.split
    if not options.text_column and (len(textual) > 1 or not is_usual(chosen)):
        from .evidence import find_others, refuse_rivals
        from .values import pick

        others, sample = find_others(kinds, columns), []
        with suppress(InputError):  # A column that expands past the limit is no text.
            sample = head([chosen, *others]) if others or not is_usual(chosen) else []
            for path in [path for path in others if not any(pick(row, path) for row in sample)]:
                # One row stands for a batch of equal ones, so an empty column takes no time.
                parts = (b[:1] if b[1:].equals(b[:-1]) else b for _, b in batches([path], options.batch_size))
                sample += islice((row for b in parts for row in python_rows(b) if pick(row, path)), EVIDENCE)
        refuse_rivals(columns, kinds, sample)
    found = batches([*columns, split] if split else columns, options.batch_size, after)
    contents.records = (record for first, batch in found for record in enumerate(python_rows(batch), first))
    if options.is_plain(columns, kinds):
        contents.records = ((first, _as_strings(first, batch, chosen, split)) for first, batch in found)
    return contents


def _as_strings(first: int, batch: pa.RecordBatch, column: Column, split: Column) -> Strings:
    """They come as bytes, since nothing has checked them."""
    texts = _take(batch, column).cast(pa.large_binary())
    return Strings(first + np.arange(len(batch)), texts, split and _take(batch, split))


def _take(batch: pa.RecordBatch, path: Column) -> pa.Array:
    values = batch.column(path[0])
    for key in path[1:]:
        values = values.flatten()[values.type.get_field_index(key)]
    return values


def _find_kinds(fields: Iterable[pa.Field], above: Column = (), inner: bool = False) -> Kinds:
    kinds = {}
    for field in fields:
        path, item, depth = (*above, field.name), field.type, 0
        while not pa.types.is_map(item) and hasattr(item, "value_type"):
            item, depth = item.value_type, depth + (not pa.types.is_dictionary(item))
        chat = depth > 0 and pa.types.is_struct(item) and is_turn(part.name for part in item)
        text = str(item).removeprefix("large_").removesuffix("_view") in ("string", "binary", "null")
        kinds[path] = name_kind(depth, chat, inner) if chat or text else "other"
        if pa.types.is_struct(item) and not chat:
            kinds |= _find_kinds(item, path, inner or depth > 0)
    return kinds
