"""Encodes prepared text with WordPiece or Unigram, on the kernels of `piece_kernel`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...kernels import empty_table, kernel, signed, u
from ...storage.arrays import Array, text_buffers
from ..batches import as_texts
from ..vocabulary import SPACE_MARK
from .piece_kernel import CACHED_IDS, Lattice, Model, encode_segments, fill_trie

CACHE_ROWS = 1 << 18  # 17 MB for each thread
PADDING = 24  # bytes that the key of a segment reads

# Given bytes and offsets, writes each segment's start and end, and each text's first segment.
Cut: TypeAlias = Callable[[Array, Array, Array, Array, Array], None]


def trie_of(pieces: Mapping[str, int], prefix: str = "") -> tuple[Array, int]:
    """The trie, and the node that `prefix` leads to."""
    data, offsets = text_buffers(as_texts([*pieces, prefix]))
    ids = np.array([*pieces.values(), -1], np.int64)
    trie = np.zeros(2 << len(ids).bit_length(), np.int64)
    while (node := fill_trie(trie, data, offsets, ids)) < 0:
        trie = np.zeros(2 * len(trie), np.int64)
    return trie, node


class PieceEncoder:
    def __init__(self, model: Model, cut: Cut) -> None:
        self._model, self._cut = model, cut
        self._idle_caches: list[Array] = []

    def encode(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        """All ids, and the length of each row."""
        source, offsets = text_buffers(texts)
        data = np.concatenate([source[offsets[0] : offsets[-1]], np.zeros(PADDING, np.uint8)])
        if len(data) >= 2**31:
            raise InputError("A text grows to over 2 GB when it is normalized. Split it.")
        starts, ends, ids = (np.empty(len(data) + CACHED_IDS, np.int32) for _ in range(3))
        firsts, lengths = np.empty(len(offsets), np.int64), np.empty(len(texts), np.int64)
        self._cut(data, offsets - offsets[0], starts, ends, firsts)
        starts, ends = starts[: firsts[-1]], ends[: firsts[-1]]
        room = int((ends - starts).max(initial=0)) + 1 if len(self._model.scores) else 0
        lattice = Lattice(np.empty(room), np.empty(room), np.empty(room, np.int32), np.empty(room, np.int32))
        cache = self._take_cache()
        rows = cache.view(np.int32)
        count = encode_segments(self._model, lattice, data, starts, ends, firsts, cache, rows, ids, lengths)
        self._idle_caches.append(cache)
        return ids[:count].copy(), lengths

    def _take_cache(self) -> Array:
        """One that no other thread uses, with each row in a cache line. Pages cost nothing until written."""
        with suppress(IndexError):
            return self._idle_caches.pop()
        return empty_table(2 * CACHE_ROWS).reshape(-1, 8)


def unigram_encoder(
    pieces: Mapping[str, int],
    scores: Array,
    unknown: int,
    unknown_score: float,
    byte_ids: Sequence[int] | None,
    *,
    by_word: bool = False,
) -> PieceEncoder:
    """For text that has a space for each U+2581, which must be a piece. Sums have the type of `scores`."""
    spelled = {piece.replace(SPACE_MARK, " "): id for piece, id in pieces.items() if " " not in piece}
    # The first byte of an unknown character bears its score.
    all_scores = np.append(scores, np.where(np.arange(256) & 0xC0 == 0x80, 0.0, unknown_score))
    ids = np.append(np.arange(len(scores)), byte_ids or [unknown] * 256).astype(np.int32)
    worst, single = float(np.abs(all_scores).max()), scores.dtype == np.float32
    model = Model(trie_of(spelled)[0], unknown, 0, 0, all_scores, ids, worst, single, by_word)

    # No path crosses between two bytes that no piece has side by side.
    joined = np.frombuffer(b"\xff".join(map(str.encode, spelled)), np.uint8)
    apart = np.ones((256, 256), np.uint8)
    apart[joined[:-1], joined[1:]] = 0
    apart[:, 0x80:0xC0] = 0
    apart[:, ord(" ")] |= by_word
    return PieceEncoder(model, lambda *arrays: _cut_between(apart, *arrays))


@kernel
def _cut_between(
    apart: Array, data: Array, offsets: Array, starts: Array, ends: Array, firsts: Array
) -> None:
    count = firsts[0] = signed(0)
    for text in range(len(offsets) - 1):
        if offsets[text] < offsets[text + 1]:
            starts[count] = offsets[text]
            for at in range(offsets[text] + 1, offsets[text + 1]):
                ends[u(count)] = starts[u(count + 1)] = at
                count += signed(apart[data[u(at - 1)], data[u(at)]])
            ends[count] = offsets[text + 1]
            count += 1
        firsts[text + 1] = count
