"""Encodes a batch in parts of about equal size, so that no batch and no text needs much memory.

A long text is cut where the encoder itself shows that no token crosses. The part after such a seam starts
with some context, whose ids are dropped, so that a prefix space and the like fall outside it.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ...storage.arrays import Array, offsets_of, text_array, text_buffers, text_bytes
from ...storage.shards import map_shards
from ..batches import as_texts, cut_by_bytes, id_lists

Step: TypeAlias = Callable[[pa.LargeStringArray], pa.LargeStringArray]
EncodePart: TypeAlias = Callable[[pa.LargeStringArray], tuple[Array, Array]]  # all ids; how many a text has

PART_BYTES = 1 << 20
PART_ROWS = 1 << 16
# Where a seam is sought. What becomes of whitespace can depend on the end of its run, however far that is.
ANYWHERE, BEFORE_SPACE = re.compile(r"(?<=\S)"), re.compile(r"(?<=\S)(?= )")
_WINDOW = 1 << 13  # bytes that are encoded to try the seams in their middle
_TRIES = 24  # in a window


def in_parts(
    encode: EncodePart,
    texts: pa.LargeStringArray,
    threads: int,
    seams: re.Pattern[str] | None = None,
    size: int | None = None,
) -> pa.LargeListArray:
    """The batch of `texts`, which `encode` gets in parts of about `size` bytes. Without `seams`, whole."""
    size = size or PART_BYTES
    small = 0 < len(texts) <= PART_ROWS and text_bytes(texts) <= size
    if small or len(parts := list(_cut_parts(encode, texts, seams, size))) == 1:
        ids, lengths = encode(texts)
        return id_lists(ids, offsets_of(lengths))
    joined = np.empty(text_bytes(texts) // 2, np.int32)  # pages cost nothing until written
    used, rows, work = 0, [np.empty(0, np.int64)], [part for part, _ in parts]
    results = map(encode, work) if threads == 1 else map_shards(encode, work, threads=threads)
    for (_, context), (ids, lengths) in zip(parts, results, strict=True):
        if context is not None:
            # The window's ids are the text's only if both parts agree with them around the seam.
            tail = context[len(context) // 2 :]
            before, after = joined[used - len(tail) : used], ids[: len(context)]
            if not (np.array_equal(before, tail) and np.array_equal(after, context)):
                return in_parts(encode, texts, threads, size=size)
            ids = ids[len(context) :]
            rows[-1][-1] += len(ids)
        else:
            rows.append(lengths.astype(np.int64))
        if used + len(ids) > len(joined):
            joined, earlier = np.empty(2 * (used + len(ids)), np.int32), joined
            joined[:used] = earlier[:used]
        joined[used : used + len(ids)] = ids
        used += len(ids)
    return id_lists(joined[:used], offsets_of(np.concatenate(rows)))


def _cut_parts(
    encode: EncodePart, texts: pa.LargeStringArray, seams: re.Pattern[str] | None, size: int
) -> Iterator[tuple[pa.LargeStringArray, Array | None]]:
    """Each part, with the ids of its context if it goes on with the text of the last part."""
    data, offsets = text_buffers(texts)
    for rows in cut_by_bytes(offsets, size, PART_ROWS):
        edges, context = offsets[rows.start : rows.stop + 1], None
        at, end = edges[-2] + size, edges[-1]  # only the last text of a run can be long
        while seams and at + max(size, _WINDOW) < end:
            start = at + int(np.argmax(data[at : at + 4] & 0xC0 != 0x80))
            window = data[start : at + _WINDOW].tobytes().decode(errors="ignore")
            if seam := _find_seam(encode, window, seams):
                yield text_array(data, np.append(edges[:-1], start + seam[0])), context
                edges, context = np.array([start, end]), seam[1]
            at += max(size, _WINDOW) if seam else 8 * _WINDOW
        yield text_array(data, edges), context


def _find_seam(encode: EncodePart, window: str, seams: re.Pattern[str]) -> tuple[int, Array] | None:
    """The size in bytes and the ids of a start of `window` whose ids do not change when the rest follows."""
    places = islice(seams.finditer(window, len(window) // 3, 2 * len(window) // 3), _TRIES)
    for head in (window[: place.start()] for place in places):
        ids, (count, _) = encode(as_texts([head, window]))
        if np.array_equal(ids[:count], ids[count : 2 * count]):
            return len(head.encode()), ids[:count].copy()
    return None
