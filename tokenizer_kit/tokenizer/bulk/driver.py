"""Encodes batches with the BPE kernel, on several threads."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...kernels import PADDING, empty_table
from ...storage.arrays import Array, offsets_of, text_buffers
from ...storage.shards import map_shards, stop_if_cancelled
from ..batches import as_texts, id_lists
from ..vocabulary import Vocabulary
from . import bpe_kernel, merging
from .bpe_tables import Tables, build_tables

CACHE_SLOTS = 1 << 20  # at most: 65 MB for each thread
WINDOW = 1 << 12  # bytes of a long segment that are merged at a time
SEGMENTS_A_CALL = 1 << 16  # an interrupt is seen between calls
MAX_PART_BYTES = 2**31 - 1  # positions in a part are int32
PART_BYTES = 1 << 20  # at least; parts grow with the batch, since neighbouring texts share words

EncodePart: TypeAlias = Callable[[pa.LargeStringArray], tuple[Array, Array]]


class Cache(NamedTuple):
    """Segments and their ids. It is emptied when it is full. `recent` has the short ones last seen."""

    table: Array
    recent: Array
    arena: Array
    ids: Array
    used: Array
    # The rest is scratch: for a block of segments, for the lanes, and for one segment.
    values: Array
    absent: Array
    keys: Array
    new: Array
    lanes: Array  # ends in -1s, which clear a lane
    kept: Array
    merged: Array
    tokens: Array
    tree: Array


def _new_cache(slots: int, longest: int) -> Cache:
    block, size = bpe_kernel.BLOCK, 6 * slots + bpe_kernel.BLOCK * bpe_kernel.LONGEST_CACHED
    return Cache(
        empty_table(slots),
        empty_table(1 << bpe_kernel.RECENT_BITS).ravel(),
        np.empty(size, np.uint8),
        np.empty(size, np.int32),
        np.zeros(3, np.int64),
        np.empty(block, np.int64),
        np.empty(block, np.int64),
        np.empty(4 * block, np.int64),
        np.empty(block, np.int64),
        np.full(2 * merging.LANE * merging.LANES + merging.CHUNK, -1, np.int32),
        np.empty(8 * merging.LANES, np.int64),
        np.empty(bpe_kernel.LONGEST_CACHED + merging.CHUNK, np.int32),
        *_scratch(longest),
    )


def _scratch(size: int) -> tuple[Array, Array]:
    """The `tokens` and `tree` with which `merging.merge` takes a segment of this many bytes."""
    return np.empty((size + 1, 5), np.int32), np.empty(4 * size + 2 * merging.LEAVES, np.int64)


def _merge_long(data: Array, start: int, end: int, tables: Tables, longest: int, out: Array, at: int) -> int:
    """As `merging.merge`, a window at a time, in little memory. No piece has over `longest` bytes.

    Tokens are a text's encoding if each two neighbours are the encoding of their own text. So a window starts
    at a token near the end of the last, and must give that token again. If not, wider windows start anew.
    """
    size = WINDOW + 8 * longest
    while True:
        scratch, begin, done, second = _scratch(size), start, at, None
        while True:
            stop_if_cancelled()
            stop = min(begin + size, end)
            while stop < end and data[stop] & 0xC0 == 0x80 and not tables.byte_level:
                stop -= 1
            last = merging.merge_window(data, begin, stop, tables, scratch, out, done)
            places = scratch[1][: last - done]
            if second is not None and places[places.searchsorted(begin, "right") :][:1].tolist() != [second]:
                break
            if stop == end:
                return last
            # The last token that the window's end cannot have cut short.
            sure = places.searchsorted(stop - size // 8) - 1
            if sure < 0 or (again := places.searchsorted(places[sure]) - 1) < 0 or places[again] == places[0]:
                break
            begin, second = int(places[again]), int(places[sure])
            done += int(places.searchsorted(begin))
        size = min(8 * size, end - start)


class BulkEncoder:
    """For a model that `bpe_tables.why_not` accepts. `normalize` is sentencepiece's own normalizer."""

    def __init__(self, vocabulary: Vocabulary, normalize: Callable[[str], str] = str) -> None:
        tables, self._cut_table = build_tables(vocabulary)
        rules, suffix = vocabulary.normalizer, vocabulary.splitter.space_ends_piece
        plain = not (rules.charsmap or rules.remove_extra_whitespace or suffix)
        self._normalize = None if plain else normalize
        self._start(
            vocabulary, tables, bpe_kernel.ALWAYS if plain and rules.dummy_prefix else bpe_kernel.NO_PREFIX
        )

    def _start(self, vocabulary: Vocabulary, tables: Tables, prefix: int) -> None:
        self._tables, self._prefix = tables, prefix
        self._longest = max(map(len, vocabulary.names)) * (1 if tables.byte_level else 4)
        self._idle_caches: list[Cache] = []
        self._bytes_seen = 0

    def encode(
        self, texts: pa.LargeStringArray, threads: int, encode_part: EncodePart | None = None
    ) -> pa.LargeListArray:
        """`encode_part` takes the place of normalizing and encoding each part of the batch."""
        encode_part = encode_part or (lambda part: self.encode_normalized(self.normalized(part)))
        offsets = text_buffers(texts)[1]
        size = int(offsets[-1] - offsets[0])
        self._bytes_seen += size
        if size <= (4 if threads == 1 else 1) * PART_BYTES:
            return id_lists(*encode_part(texts))
        step = min(max(size // (8 * threads), PART_BYTES), 2 * PART_BYTES)
        marks = np.searchsorted(offsets, np.arange(offsets[0] + step, offsets[-1], step))
        edges = [0, *np.unique(marks).tolist(), len(texts)]
        parts = [texts[start:stop] for start, stop in pairwise(edges)]
        joined, used, lengths = np.empty(size // 2, np.int32), 0, []  # pages cost nothing until written
        for ids, ends in map_shards(encode_part, parts, threads=threads):
            if used + len(ids) > len(joined):
                joined, earlier = np.empty(2 * (used + len(ids)), np.int32), joined
                joined[:used] = earlier[:used]
            joined[used : used + len(ids)] = ids
            used += len(ids)
            lengths.append(np.diff(ends))
        return id_lists(joined[:used], offsets_of(np.concatenate(lengths)))

    def normalized(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        return as_texts(map(self._normalize, texts.to_pylist())) if self._normalize else texts

    def _find_cuts(self, data: Array, starts: Array, cuts: Array, firsts: Array) -> int:
        return bpe_kernel.find_cuts(data, starts, self._cut_table, cuts, firsts)

    def encode_normalized(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        """All ids, and the offsets of each text's ids."""
        source, offsets = text_buffers(texts)
        size = offsets[-1] - offsets[0] + len(texts) + PADDING
        if size > MAX_PART_BYTES:
            raise InputError("A text grows to over 2 GB when it is normalized. Split it.")
        data = np.empty(size, np.uint8)
        starts, firsts = np.zeros((2, len(offsets)), np.int64)
        bpe_kernel.copy_texts(source, offsets, self._prefix, data, starts)
        cuts = np.empty(len(data), np.int32)
        cuts = cuts[: self._find_cuts(data, starts, cuts, firsts) + 1]
        ids, cache = np.empty(len(data) + merging.CHUNK, np.int32), self._take_cache()
        done = at = 0
        while len(some := cuts[done : done + SEGMENTS_A_CALL + 1]) > 1:
            stop_if_cancelled()
            count, at = bpe_kernel.encode_segments(data, some, self._tables, cache, ids, at)
            if count < len(some) - 1:
                start, some[count] = int(some[count]), at
                at = _merge_long(data, start, int(some[count + 1]), self._tables, self._longest, ids, at)
                count += 1
            done += count
        self._idle_caches.append(cache)
        cuts[-1] = at
        ends = cuts[firsts].astype(np.int64)
        if len(self._tables.unknown) == 1:
            bpe_kernel.fuse(ids, ends, int(self._tables.unknown[0]))
        return ids[: ends[-1]], ends

    def _take_cache(self) -> Cache:
        """One that no other thread uses. It grows with the text seen, so a small job stays small."""
        slots = min(CACHE_SLOTS, max(1 << (self._bytes_seen // 8).bit_length(), 2 * bpe_kernel.BLOCK))
        with suppress(IndexError):
            if len((cache := self._idle_caches.pop()).table) >= slots:
                return cache
        return _new_cache(slots, WINDOW + self._longest)
