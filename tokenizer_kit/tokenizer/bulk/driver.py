"""What the encoders of all models share: they copy a part of a batch, cut it, and encode its segments."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...intrinsics import CHUNK, load8
from ...kernels import PADDING, Array, add_places, copy_items, kernel, signed, u
from ...storage.arrays import scratch_array, text_buffers, text_bytes
from ..vocabulary import SPACE_MARK
from .cache import BLOCK, Cache, new_cache
from .parts import BEFORE_SPACE, PART_BYTES, EncodePart, Parts, Step

CACHE_SLOTS = 1 << 20  # at most: 65 MB for each thread
MAX_PART_BYTES = 2**31 - 1  # positions in a part are int32
LOOP_BYTES, LOOP_SLOTS = 1 << 19, 1 << 17  # the longest text of `encode_one`, and the size of its cache
NO_PREFIX, ALWAYS, UNLESS_SPACE = range(3)  # when a space is put before a text


# From (data, starts): fills `cuts` with all edges, and `firsts` with each text's first segment. Their number.
FindCuts: TypeAlias = Callable[[Array, Array, Array, Array], int]
# From (data, cuts, firsts, cache): writes all ids, and gives their number. A cut becomes where its ids start.
EncodeSegments: TypeAlias = Callable[[Array, Array, Array, Cache, Array], int]


@dataclass
class Encoder:
    """The stages through which a model's text goes."""

    find_cuts: FindCuts
    encode_segments: EncodeSegments
    steps: Sequence[Step] = ()  # of its normalizer
    prefix: int = NO_PREFIX
    seams: re.Pattern[str] | None = BEFORE_SPACE  # the kernels take a long run without one in little memory
    fusing: tuple[Array, int] | None = None  # what `_fuse` takes, if the model needs it
    # What `steps` make of one text, or None if it is left to the tokenizer's library.
    normalize_one: Callable[[str], str | None] = lambda text: None
    bytes_seen: int = 0
    _idle_caches: list[Cache] = field(default_factory=list)
    _idle_rooms: list[tuple[Any, ...]] = field(default_factory=list)

    def parts_of(
        self, texts: pa.LargeStringArray, threads: int, encode_part: EncodePart | None = None
    ) -> Parts:
        """`encode_part` takes the place of normalizing and encoding each part of the batch."""
        encode_part = encode_part or (lambda part: self.encode_normalized(self.normalize(part)))
        size = text_bytes(texts)
        self.bytes_seen += size
        # Parts grow with the batch, since neighbouring texts share words.
        step = min(max(size // (8 * threads), PART_BYTES), 2 * PART_BYTES)
        whole = threads == 1 and size <= 4 * PART_BYTES
        return Parts(encode_part, texts, threads, self.seams, size + 1 if whole else step)

    def encode_one(self, text: str) -> list[int] | None:
        """Making arrays would take longer than a sentence does, so each thread fills those of an earlier."""
        if (normal := self.normalize_one(text)) is None:
            return None
        spaced = normal and self.prefix and (self.prefix == ALWAYS or normal[0] != " ")
        if (size := len(raw := (" " + normal if spaced else normal).encode())) > LOOP_BYTES:
            return None
        try:
            room = self._idle_rooms.pop()
        except IndexError:
            data, (cuts, ids) = (
                np.empty(LOOP_BYTES + PADDING, np.uint8),
                np.empty((2, 2 * LOOP_BYTES), np.int32),
            )
            room = data, data.data, *np.zeros((2, 2), np.int64), cuts, ids, ids.data, new_cache(LOOP_SLOTS)
        data, into, starts, firsts, cuts, ids, out, cache = room
        into[:size], starts[1] = raw, size
        cuts = cuts[: self.find_cuts(data, starts, cuts, firsts) + 1]
        count = starts[1] = self.encode_segments(data, cuts, firsts, cache, ids)
        if self.fusing:
            _fuse(ids, starts, *self.fusing)
            count = starts[1]
        found = out[:count].tolist()
        self._idle_rooms.append(room)
        return found

    def normalize(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        for step in self.steps:
            texts = step(texts)
        return texts

    def encode_normalized(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        """All ids, and the number of each text's."""
        source, offsets = text_buffers(texts)
        size = offsets[-1] - offsets[0] + len(texts) + PADDING
        if size > MAX_PART_BYTES:
            raise InputError("A text grows to over 2 GB when it is normalized. Split it.")
        data = scratch_array(size, np.uint8)
        starts, firsts = np.zeros((2, len(offsets)), np.int64)
        _copy_texts(source, offsets, self.prefix, data, starts)
        cuts = scratch_array(len(data), np.int32)
        cuts = cuts[: self.find_cuts(data, starts, cuts, firsts) + 1]
        ids, cache = scratch_array(len(data) + CHUNK, np.int32), self._take_cache()
        cuts[-1] = self.encode_segments(data, cuts, firsts, cache, ids)
        self._idle_caches.append(cache)
        ends = cuts[firsts].astype(np.int64)
        if self.fusing:
            _fuse(ids, ends, *self.fusing)
        return ids[: ends[-1]], ends[1:] - ends[:-1]

    def _take_cache(self) -> Cache:
        """One that no other thread uses. It grows with the text seen, so a small job stays small."""
        slots = min(CACHE_SLOTS, max(1 << max(self.bytes_seen // 64, 0).bit_length(), 2 * BLOCK))
        with suppress(IndexError):
            if len((cache := self._idle_caches.pop()).table) >= slots:
                return cache
        return new_cache(slots)


def spell_spaces(ids: Mapping[str, int]) -> dict[str, int]:
    """The pieces with a space for U+2581, as the kernels get text. One with a plain space never matches."""
    return {piece.replace(SPACE_MARK, " "): id for piece, id in ids.items() if " " not in piece}


def cut_at_gaps(pieces: Iterable[str], at_spaces: bool = False) -> FindCuts:
    """No token crosses between two bytes that no piece has side by side. The table has [second, first]."""
    cuts = np.ones((256, 256), np.uint8)
    data = np.frombuffer(b"\xff".join(map(str.encode, pieces)), np.uint8)
    cuts[data[1:], data[:-1]] = 0
    cuts[0x80:0xC0] = 0  # inside a character
    cuts[ord(" ")] |= at_spaces
    return partial(_cut_between, cuts.ravel())


@kernel
def _copy_texts(data: Array, offsets: Array, prefix: int, copy: Array, starts: Array) -> None:
    """Copy the texts back to back, each after a space if `prefix` says so and it is not empty."""
    for text in range(len(offsets) - 1):
        at, size = starts[text], offsets[text + 1] - offsets[text]
        if size and (prefix == ALWAYS or (prefix == UNLESS_SPACE and data[offsets[text]] != 32)):
            copy[at] = 32
            at += 1
        copy_items(data, offsets[text], copy, at, size)
        starts[text + 1] = at + size


@kernel
def _cut_between(table: Array, data: Array, starts: Array, cuts: Array, firsts: Array) -> int:
    count = signed(0)
    for text in range(len(starts) - 1):
        start, end = starts[text], starts[text + 1]
        firsts[text], cuts[count] = count, start
        count += start < end
        for at in range(start + 1, end, 8):
            mask = signed(0)
            for step in range(8):
                mask |= signed(table[u(load8(data, at + step - 1) & 0xFFFF)]) << step
            count = add_places(cuts, count, at, mask & (1 << min(end - at, 8)) - 1)
    firsts[len(starts) - 1] = count
    cuts[count] = starts[len(starts) - 1]
    return count


@kernel
def _fuse(out: Array, ends: Array, ids: Array, unknown: int) -> None:
    """Replace each entry by its id in `ids`, with one `unknown` for a run of them, across our cuts too."""
    kept = start = signed(0)
    for text in range(1, len(ends)):
        last = signed(-1)
        for at in range(start, ends[text]):
            id = out[u(kept)] = signed(ids[u(out[u(at)])])
            kept += (id != unknown) | (last != id)
            last = id
        start, ends[text] = ends[text], kept
