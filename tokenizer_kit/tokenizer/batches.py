"""Checks what callers hand to a tokenizer, and shapes batches of texts and ids."""

import io
import operator
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..storage.arrays import Array, joined, offsets_of, text_array, text_buffers, to_arrow, to_numpy
from ..storage.shards import map_here

Texts: TypeAlias = Iterable[str] | pa.Array | pa.ChunkedArray

MAX_TEXT_BYTES = 200_000_000
MAX_PIECES = 5_000_000
MAX_JSON_VALUES = 20_000_000
_CHECKED_BYTES = 16_000_000  # of text, by one thread at a time
_TOO_LONG = "is over 200 MB, the most for one text. Split it, at line ends for example."
_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def check_text(text: str) -> str:
    if len(text if isinstance(text, str) and text.isascii() else _utf8(text)) > MAX_TEXT_BYTES:
        raise InputError(f"The text {_TOO_LONG}")
    return text


def check_sizes(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    offsets = text_buffers(texts)[1]
    if offsets[-1] > MAX_TEXT_BYTES and np.diff(offsets).max(initial=0) > MAX_TEXT_BYTES:
        raise InputError(f"texts[{np.diff(offsets).argmax()}] {_TOO_LONG}")
    return texts


def check_pieces(count: int) -> None:
    if count > MAX_PIECES:
        raise InputError(f"too large for a tokenizer (over {MAX_PIECES:,} pieces)")


def _utf8(text: str, row: int | None = None) -> bytes:
    try:
        return str.encode(text)
    except TypeError:
        fix = "Decode it first" if isinstance(text, bytes) else "Use encode for one, encode_batch for many"
        problem = f"is {text!r:.80}, not a string. {fix}."
    except UnicodeEncodeError as error:
        problem = (
            f"has the lone surrogate {text[error.start]!r} at position {error.start:,}, which is not "
            "Unicode text. Remove it, or replace it with text.encode(errors='replace').decode()."
        )
    raise InputError(f"{'The text' if row is None else f'texts[{row}]'} {problem}")


def decoded(text: Any, row: int | None = None) -> Any:
    """UTF-8 bytes as a string, and anything else as it is."""
    try:
        return text.decode() if isinstance(text, bytes) else text
    except UnicodeDecodeError as error:
        name = "The text" if row is None else f"texts[{row}]"
        raise InputError(f"{name} is not UTF-8 at byte {error.start:,}. Decode it first.") from None


def as_texts(texts: Texts, *, threads: int = 1, binary: bool = False) -> pa.LargeStringArray:
    """Valid UTF-8 without nulls, in one array. With `binary`, the texts may be bytes."""
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        if not (binary and texts.type in _BINARY_TYPES):
            return _arrow_texts(texts, threads)
        texts = texts.to_pylist()
    # A table or a dict would be read as its column names.
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns") or not np.iterable(texts):
        raise InputError(
            f"encode_batch takes a list or a column of strings, not {type(texts).__name__}. "
            "For one text, use encode."
        )
    texts, data = texts if isinstance(texts, list) else list(texts), io.BytesIO()
    with suppress(TypeError, UnicodeEncodeError):
        if len(texts) == 1:  # which needs no second copy
            return joined([str.encode(texts[0])])
        lengths = np.fromiter(map(data.write, map(str.encode, texts)), np.int64, len(texts))
        return text_array(data.getvalue(), offsets_of(lengths))
    texts = [decoded(text, row) for row, text in enumerate(texts)] if binary else texts
    return as_texts([_utf8(text, row).decode() for row, text in enumerate(texts)])  # which names the fault


def _arrow_texts(texts: pa.Array | pa.ChunkedArray, threads: int) -> pa.LargeStringArray:
    chunks = list(map(_large_strings, getattr(texts, "chunks", [texts]))) or [as_texts([])]
    texts = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    if texts.null_count:
        row = texts.is_null().to_pylist().index(True)
        raise InputError(f"texts[{row}] is null. Use texts.drop_null() or texts.fill_null('').")
    try:
        step = len(texts) * _CHECKED_BYTES // (texts.get_total_buffer_size() + 1) + 1
        parts = [texts.slice(row, step) for row in range(0, len(texts), step)]
        with suppress(pa.ArrowInvalid):  # The whole array then tells the row.
            list(map_here(operator.methodcaller("validate", full=True), parts, threads))
            return texts
        texts.validate(full=True)
    except pa.ArrowInvalid as error:
        raise InputError(f"The texts are not valid UTF-8 ({error}). Repair or drop that row.") from None
    return texts


def _large_strings(texts: pa.Array) -> pa.LargeStringArray:
    if pa.types.is_dictionary(texts.type):
        return _large_strings(texts.dictionary).take(texts.indices)
    if texts.type not in _STRING_TYPES:
        raise InputError(f"The array holds {texts.type}, not strings. Pass the text column, or cast it.")
    return texts if texts.type == pa.large_string() else texts.cast(pa.large_string())


def as_ids(ids: Any) -> Any:
    """A list of ints, or a flat NumPy array of integers."""
    if isinstance(ids, pa.ListScalar):
        ids = ids.values
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        ids = to_numpy(ids) if pa.types.is_integer(ids.type) and not ids.null_count else ids.to_pylist()
    if isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu":
        return ids
    try:
        return list(map(operator.index, ids))
    except TypeError:
        raise InputError(
            f"decode takes a list of whole numbers, not {ids!r:.80}. For several lists, use decode_batch."
        ) from None


def flat_ids(batch: Any) -> tuple[Array, Array] | None:
    """The inverse of `id_lists`, if `batch` is a list or an Arrow column of rows of integers."""
    if isinstance(batch, list):
        flat, ends = array("i"), [0]
        try:
            for row in batch:
                flat.fromlist(row if isinstance(row, list) else row.tolist())
                ends.append(len(flat))
        except (AttributeError, TypeError, OverflowError):
            return None
        return np.frombuffer(flat, np.int32), np.array(ends, np.int64)
    if not (isinstance(batch.type, pa.ListType | pa.LargeListType) and len(batch)) or batch.null_count:
        return None
    import pyarrow.compute as pc  # slow to import

    ids, lengths = pc.list_flatten(batch), to_numpy(pc.list_value_length(batch))
    whole_numbers = pa.types.is_integer(ids.type) and not ids.null_count
    return (to_numpy(ids), offsets_of(lengths)) if whole_numbers else None


def id_lists(ids: Array, offsets: Array) -> pa.LargeListArray:
    """The batch whose row `i` is `ids[offsets[i]:offsets[i + 1]]`."""
    return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(ids.astype(np.int32, copy=False)))


def flat_rows(rows: Sequence[list[int]]) -> tuple[Array, Array]:
    """All ids, and the length of each row."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return np.fromiter(chain.from_iterable(rows), np.int32, lengths.sum()), lengths


def cut_by_bytes(offsets: Array, size: int, rows: int = sys.maxsize) -> Iterator[slice]:
    """Cut the items between `offsets` into runs. A run ends when it has `size` bytes, or `rows` items."""
    start, count = 0, len(offsets) - 1
    while start < count:
        stop = min(int(np.searchsorted(offsets, offsets[start] + size)), start + rows, count)
        yield slice(start, stop)
        start = stop
