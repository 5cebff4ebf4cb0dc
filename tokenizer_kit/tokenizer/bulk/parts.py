"""Encodes a batch in parts of about equal size, so that no batch and no text needs much memory.

A long text is cut where the encoder itself shows that no token crosses. The part after such a seam starts
with some context, whose ids are dropped, so that a prefix space and the like fall outside it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ...storage.arrays import Array, offsets_of, text_array, text_buffers, text_bytes
from ...storage.shards import map_here
from ..batches import as_texts, cut_by_bytes, id_lists

Step: TypeAlias = Callable[[pa.LargeStringArray], pa.LargeStringArray]
EncodePart: TypeAlias = Callable[[pa.LargeStringArray], tuple[Array, Array]]  # all ids; how many a text has

PART_BYTES = 1 << 20
PART_ROWS = 1 << 16
# Where a seam is sought. What becomes of whitespace can depend on the end of its run, however far that is.
ANYWHERE, BEFORE_SPACE = re.compile(r"(?<=\S)"), re.compile(r"(?<=\S)(?= )")
_WINDOW = 1 << 13  # bytes that are encoded to try the seams in their middle
_TRIES = 24  # in a window


class _FalseSeam(Exception):
    """The text was cut where tokens only seemed not to cross."""


@dataclass
class Parts:
    """`texts`, which `encode` is to get in parts of about `size` bytes. Without `seams`, each stays whole."""

    encode: EncodePart
    texts: pa.LargeStringArray
    threads: int
    seams: re.Pattern[str] | None = None
    size: int = 0

    def as_batch(self, before: Sequence[int] = (), after: Sequence[int] = ()) -> pa.LargeListArray:
        """The ids of each text, between those `before` and `after` it."""
        size, marks = text_bytes(self.texts), len(before) + len(after)
        if 0 < len(self.texts) <= PART_ROWS and size <= (self.size or PART_BYTES) and not marks:
            ids, lengths = self.encode(self.texts)
            return id_lists(ids, offsets_of(lengths))
        # This thread only says where each part's ids go. The others copy them there between their parts.
        copies: SimpleQueue[Callable[[], None]] = SimpleQueue()

        def copy_waiting() -> None:
            with suppress(Empty):
                while True:
                    copies.get_nowait()()

        def copy_and_encode(part: pa.LargeStringArray) -> tuple[Array, Array]:
            copy_waiting()
            return self.encode(part)

        room = max(size // 2, min(size, 1 << 28)) + marks * len(self.texts)  # pages are free until written
        blocks, offsets = [np.empty(room, np.int32)], np.zeros(len(self.texts) + 1, np.int64)
        free, used, row = blocks[0], 0, 0
        try:
            for ids, lengths, begun, unfinished in self._run(copy_and_encode):
                finished = offsets[row + 1 :][: len(lengths) - unfinished]
                count = len(ids) + len(before) * (len(lengths) - begun) + len(after) * len(finished)
                if count > len(free):
                    blocks[-1:] = blocks[-1][: -len(free) or None], np.empty(used + count, np.int32)
                    free = blocks[-1]
                copies.put(partial(_place, ids, lengths, begun, before, after, free[:count], finished, used))
                free, used, row = free[count:], used + count, row + len(finished)
        except _FalseSeam:
            return replace(self, seams=None).as_batch(before, after)
        copy_waiting()
        blocks[-1] = blocks[-1][: -len(free) or None]
        return id_lists(blocks[0] if len(blocks) == 1 else np.concatenate(blocks), offsets)

    def _run(self, encode: EncodePart) -> Iterator[tuple[Array, Array, bool, bool]]:
        """Each part's ids and lengths, whether its first text began earlier, and whether its last goes on."""
        parts = list(_cut_parts(self.encode, self.texts, self.seams, self.size or PART_BYTES))
        contexts: list[Any] = [*(context for _, context in parts), None]
        for number, (ids, lengths) in enumerate(map_here(encode, [part for part, _ in parts], self.threads)):
            first, last = contexts[number : number + 2]
            # The window's ids are the text's only if both parts agree with them around the seam.
            tail = ids[:0] if last is None else last[len(last) // 2 :]
            if not np.array_equal(ids[len(ids) - len(tail) :], tail):
                raise _FalseSeam
            if first is not None:
                if not np.array_equal(ids[: len(first)], first):
                    raise _FalseSeam
                ids, lengths = ids[len(first) :], lengths - len(first)
            yield ids, lengths, first is not None, last is not None


def _place(
    ids: Array, lengths: Array, begun: bool, before: Any, after: Any, out: Array, ends: Array, at: int
) -> None:
    """Write a part's ids with their marks to `out`, which lies `at` in the batch, and its texts' `ends`."""
    edges = offsets_of(lengths + (len(before) + len(after))) - len(before) * begun
    ends[:] = edges[1 : len(ends) + 1] + at
    is_text: Any = np.ones(len(out), bool) if len(out) > len(ids) else slice(None)
    for starts, marks in ((edges[begun:-1], before), (ends - at - len(after), after)):
        for step, mark in enumerate(marks if len(starts) else ()):
            out[starts + step], is_text[starts + step] = mark, False
    out[is_text] = ids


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
