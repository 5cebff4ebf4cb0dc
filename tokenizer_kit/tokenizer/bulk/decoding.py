"""Turns batches of ids into text, by a table of the bytes that each token stands for."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ...intrinsics import CHUNK, copy_chunk
from ...kernels import PADDING, Array, kernel, signed, u
from ...storage.arrays import offsets_of
from ...storage.shards import map_here
from ..batches import cut_by_bytes
from ..vocabulary import ESCAPES
from .parts import PART_BYTES

Decode = Callable[[Sequence[int]], str]


class Speller:
    """Joins `pieces`. A row is spelled by `firsts` up to and with its first token that is not in `blanks`."""

    def __init__(self, pieces: Sequence[bytes], firsts: Sequence[bytes] = (), blanks: Sequence[int] = ()):
        both = [*pieces, *(firsts or pieces)]
        lengths = np.fromiter(map(len, both), np.int64, len(both))
        self._pieces = np.frombuffer(b"".join(both) + bytes(PADDING), np.uint8)
        self._starts = offsets_of(lengths)
        self._room = lengths.reshape(2, -1).max(axis=0).astype(np.min_scalar_type(lengths.max()))
        self._blank = np.isin(np.arange(len(pieces)), blanks)

    def spell(self, ids: Array, rows: Array, cuts: bool = False) -> tuple[Array, Array, Array]:
        """The bytes of the rows with `PADDING` after them, their offsets, and with `cuts` a 1 at each token.

        `ids` must be in the vocabulary.
        """
        ids = ids[rows[0] : rows[-1]].astype(np.int32, copy=False).view()
        ids.flags.writeable = False  # or the kernels are compiled for each kind of array
        size = int(self._room[ids].sum()) + PADDING
        data, marks = np.empty(size, np.uint8), np.zeros(size * cuts, np.uint8)
        ends = np.zeros(len(rows), np.int64)
        _spell(ids, rows - rows[0], self._pieces, self._starts, self._blank, data, ends, marks)
        return data, ends, marks

    def decode(
        self, ids: Array, offsets: Array, finish: Callable[[str], str], decode_row: Decode
    ) -> list[str]:
        """The text of each row. `decode_row` gets those that are no UTF-8: each library mends its way."""
        parts = [offsets[rows.start : rows.stop + 1] for rows in cut_by_bytes(offsets, PART_BYTES // 4)]
        texts: list[str] = []
        for data, ends, _ in map_here(partial(self.spell, ids), parts):
            view = data.data
            for start, end in pairwise(ends.tolist()):
                try:
                    texts.append(finish(str(view[start:end], "utf-8")))
                except UnicodeDecodeError:
                    texts.append(decode_row(ids[offsets[len(texts)] : offsets[len(texts) + 1]].tolist()))
        return texts


def probe_speller(decode: Decode, pieces: Sequence[bytes]) -> Speller:
    """The table of a library's decoder, which is asked about each token: alone, and after another."""
    anchor = next((id for id, piece in enumerate(pieces) if piece.strip().isalnum()), 0)
    skip, escape = len(decode([anchor])), next(iter(ESCAPES))
    alone = [decode([id]) for id in range(len(pieces))]
    after = [decode([anchor, id])[skip:] for id in range(len(pieces))]
    laters, firsts = list(map(str.encode, after)), list(map(str.encode, alone))
    for id, piece in enumerate(pieces):
        # A part of a character or of an escape is only read with its neighbours.
        if not piece.isascii() and {"\ufffd", escape} & {*piece.decode(errors="replace")}:
            laters[id], firsts[id] = piece, piece[len(after[id]) - len(alone[id]) :]
    stripped = next((id for id, text in enumerate(alone) if text and text != after[id]), anchor)
    blanks = [id for id, text in enumerate(alone) if not text and decode([id, stripped]) == alone[stripped]]
    return Speller(laters, firsts, blanks)


@kernel
def _spell(
    ids: Array, rows: Array, pieces: Array, starts: Array, blank: Array, data: Array, ends: Array, cuts: Array
) -> None:
    at = signed(0)
    for row in range(len(rows) - 1):
        shift = len(blank)
        for position in range(rows[row], rows[row + 1]):
            id = signed(ids[u(position)])
            start, length = starts[u(id + shift)], starts[u(id + shift + 1)] - starts[u(id + shift)]
            if shift and not blank[u(id)]:
                shift = 0
            if len(cuts):
                cuts[u(at)] = 1
            # A fixed width is one move, and the next piece overwrites the excess.
            copy_chunk(pieces, start, data, at)
            for step in range(CHUNK, length, CHUNK):
                copy_chunk(pieces, start + step, data, at + step)
            at += length
        ends[row + 1] = at
