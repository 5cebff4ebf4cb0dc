"""Turns the fields of a block of rows into fixed-length records."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels import kernel, signed, u
from ..storage.arrays import Array, text_buffers, to_arrow, to_numpy
from ..tokenizer.base import AllowedSpecial, Tokenizer
from ..tokenizer.batches import as_texts, check_sizes
from ..tokenizer.losses import dropped_bytes, space_marks
from .records import record_type

_ALL = 1 << 62
_SETTLED_TOKENS = 64  # A cut changes the last tokens before it, and not this many.


@dataclass(frozen=True)
class RecordEncoder:
    """`separator` is an id to put between fields, or a literal text to join them with.

    With `fills_records`, a row is not cut by characters if that would change its record.
    """

    tokenizer: Tokenizer
    max_seq_length: int
    max_query_length: int
    start_ids: tuple[int, ...]
    end_ids: tuple[int, ...]
    pad_id: int
    separator: int | str | None
    max_doc_character: int
    lowercase: bool
    keep_end_token: bool
    with_ids: bool
    repair_encoding: bool
    fills_records: bool = False

    def limit_of(self, role: str) -> int:
        return self.max_query_length if role == "queries" else self.max_seq_length

    def encode(self, fields: list[pa.LargeStringArray], role: str) -> tuple[Any, ...]:
        """By row: the record, the length before truncation, the unknown tokens and the characters cut.

        Then the bytes that got no token, and the U+2581 in the text. The caller fills in any ids.
        """
        limit = self.limit_of(role)
        fields = [self._prepared(field) for field in fields]
        if role == "passages" and len(fields) == 2:
            fields = [_titled(*fields)]
        if isinstance(self.separator, str) and len(fields) > 1:
            fields = [pc.binary_join_element_wise(*fields, as_texts([self.separator])[0])]
        whole, width = fields[0], len(fields)
        if width > 1:  # each row's fields side by side
            order = np.arange(width * len(whole)).reshape(width, -1).T.ravel()
            whole = pa.concat_arrays(fields).take(to_arrow(order))
        most = np.full(len(fields[0]), _ALL if role == "queries" else self.max_doc_character)
        while True:
            texts, reached, cut = _cut(whole, width, most)
            ids, starts, full_lengths = self._encode_rows(texts, width, reached)
            short = (cut > 0) & (full_lengths < limit + _SETTLED_TOKENS)
            if not (self.fills_records and short.any()):
                break
            most[short] = _ALL
        records, unknown = self._records(ids, starts, full_lengths, limit)
        lost = dropped_bytes(self.tokenizer, texts), space_marks(texts)
        return records, full_lengths.astype("<u4"), unknown, cut, *lost

    def _encode_rows(self, texts: pa.LargeStringArray, width: int, reached: Array) -> tuple[Array, ...]:
        """All ids, where each row's start, and each row's length with its start and end tokens."""
        allowed: AllowedSpecial = "all" if isinstance(self.separator, str) else ()
        after = [self.separator] if width > 1 and isinstance(self.separator, int) else []
        batch = self.tokenizer.parser(allowed).parts_of(check_sizes(texts), 1).as_batch((), after)
        ids, offsets = to_numpy(batch.values), to_numpy(batch.offsets)
        starts = offsets[:-1:width]
        # The separator after a row's last field is not part of the row.
        sizes = offsets[np.arange(len(starts)) * width + reached] - starts - (width > 1)
        return ids, starts, sizes + len(self.start_ids) + len(self.end_ids)

    def _prepared(self, field: pa.LargeStringArray) -> pa.LargeStringArray:
        # The repair comes first: the second half of a double-encoded "à" is a no-break space.
        if self.repair_encoding:
            import ftfy

            field = as_texts(map(ftfy.fix_encoding, pc.ascii_rtrim(field, "\t\r\n").to_pylist()))
        field = pc.utf8_rtrim_whitespace(field)
        # Arrow lower-cases "İ" and a final "Σ" differently from Python, which made the old caches.
        return as_texts(map(str.lower, field.to_pylist())) if self.lowercase else field

    def _records(self, ids: Array, starts: Array, full_lengths: Array, limit: int) -> tuple[Array, Array]:
        records = np.empty(len(starts), record_type(limit, self.with_ids))
        records["length"] = lengths = np.minimum(full_lengths, limit)
        ends = lengths if self.keep_end_token else full_lengths
        skip, unk = len(self.start_ids), -1 if self.tokenizer.unk_id is None else self.tokenizer.unk_id
        sizes, unknown = np.minimum(ends - len(self.end_ids), limit) - skip, np.empty(len(starts), np.int64)
        # Whole records are contiguous, which the kernel needs to copy several ids at a time.
        words = records.view(np.int32).reshape(len(starts), records.itemsize // 4)
        _fill_rows(words, words.shape[1] - limit + skip, ids, starts.copy(), sizes, self.pad_id, unk, unknown)
        tokens = records["tokens"]
        tokens[:, :skip] = self.start_ids
        for step, mark in enumerate(self.end_ids, -len(self.end_ids)):
            rows = np.flatnonzero(ends + step < limit)
            tokens[rows, ends[rows] + step] = mark
        return records, unknown


@kernel
def _fill_rows(
    tokens: Array, skip: int, ids: Array, starts: Array, sizes: Array, pad: int, unk: int, unknown: Array
) -> None:
    """Copy each row's ids to its columns from `skip` on, pad the rest, and count the unknown ones."""
    for row in range(len(starts)):
        start, size, count = signed(starts[row]), signed(sizes[row]), signed(0)
        for step in range(size):
            id = ids[u(start + step)]
            tokens[row, u(skip + step)] = id
            count += id == unk
        for column in range(skip + size, tokens.shape[1]):
            tokens[row, u(column)] = pad
        unknown[row] = count


def _titled(titles: pa.LargeStringArray, texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """BEIR's title and text as one passage, with a space between them if it has both."""
    both = np.all([np.diff(text_buffers(field)[1]) > 0 for field in (titles, texts)], axis=0)
    return pc.binary_join_element_wise(titles, texts, as_texts(["", " "]).take(to_arrow(both.astype(int))))


def _cut(texts: pa.LargeStringArray, width: int, most: Array) -> tuple[pa.LargeStringArray, Array, Array]:
    """Keep `most` characters of each `width` texts. Also, by row: the texts reached and characters lost."""
    if (np.diff(text_buffers(texts)[1][::width]) <= most).all():
        return texts, np.full(len(texts) // width, width), np.zeros(len(texts) // width, np.int64)
    sizes = to_numpy(pc.utf8_length(texts)).reshape(-1, width)
    room = most[:, None] - (sizes.cumsum(axis=1) - sizes)
    over = sizes > room
    mask = to_arrow(over.ravel())
    long = zip(texts.filter(mask).to_pylist(), np.maximum(room[over], 0).tolist(), strict=True)
    texts = pc.replace_with_mask(texts, mask, as_texts([text[:size] for text, size in long]))
    return texts, (room >= 0).sum(axis=1), np.maximum(sizes.sum(axis=1) - most, 0)
