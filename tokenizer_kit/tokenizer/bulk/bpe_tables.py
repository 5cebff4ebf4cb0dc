"""A BPE vocabulary as the arrays that the encoding kernel reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...kernels import PADDING, empty_table
from ...storage.arrays import Array, offsets_of, text_array, text_buffers, to_arrow, to_numpy
from ..vocabulary import BYTE_OF, Vocabulary
from .cache import ID_BITS
from .driver import FindCuts, cut_at_gaps, spell_spaces
from .merging import LANE, fill_pairs, fill_wholes
from .trie import trie_of

_NONE, _NO_PAIRS = np.empty(0, np.int32), np.zeros(1, np.int64)


class Tables(NamedTuple):
    """A symbol is a piece's id or, from the vocabulary's size on, a character that is only part of pieces."""

    symbols: Array  # by code point or byte; -1 for one in no piece
    pieces: int  # the vocabulary's size
    merges: Array  # (left symbol, right symbol) -> rank; equal scores have equal ranks
    results: Array  # by rank: the id that the merge makes, or -1 if pieces share the rank
    tied: Array = _NO_PAIRS  # (left symbol, right symbol) -> id, for those
    trie: Array = _NO_PAIRS  # of user symbols
    unknown: Array = _NONE  # the ids of the 256 bytes or, without byte fallback, of <unk> alone
    byte_level: bool = False
    byte_pairs: Array = _NONE  # by `left byte << 8 | right byte`: `merges` times LANE, with -1 for byte 256
    wholes: Array = empty_table(1)  # the segments that are taken whole, with their ids
    spellings: Array = np.empty(0, np.uint8)  # the bytes of those


def build_tables(vocabulary: Vocabulary) -> tuple[Tables, FindCuts]:
    """The tables, and what cuts text into segments."""
    normal, user = spell_spaces(vocabulary.ids_of("normal")), spell_spaces(vocabulary.ids_of("user"))
    ids = dict(normal)
    symbols = np.full(0x110000, -1, np.int32)
    for extra, character in enumerate(sorted({*"".join(normal)}), len(vocabulary)):
        symbols[ord(character)] = ids.setdefault(character, extra)

    named = vocabulary.ids_of("byte" if vocabulary.byte_fallback else "unknown")
    unknown = np.array([named[name] for name in sorted(named)], np.int32)  # bytes sort by their names
    rows, results, tied = _ranked(ids, vocabulary.ranks)
    trie = trie_of(user)[0] if user else _NO_PAIRS
    tables = Tables(symbols, len(vocabulary), _pair_table(rows), results, tied, trie, unknown)
    return tables, cut_at_gaps([*normal, *user])


def byte_tables(vocabulary: Vocabulary) -> Tables:
    """One table of pairs serves a list of merges, and ranks by which any two pieces that spell one merge."""
    entries = enumerate(zip(vocabulary.names, vocabulary.kinds, strict=True))
    spelled = set(BYTE_OF).issuperset
    ids = {name: id for id, (name, kind) in entries if kind in ("normal", "byte") and spelled(name)}
    symbols = np.array([ids.get(letter, -1) for letter in sorted(BYTE_OF, key=BYTE_OF.__getitem__)], np.int32)
    if vocabulary.merges is None:
        rows, results, _ = _ranked(ids, vocabulary.ranks)
    else:
        names, pairs = vocabulary.names, np.array(vocabulary.merges, np.int64).reshape(-1, 2)
        results = np.array(
            [ids.get(names[left] + names[right], -1) for left, right in vocabulary.merges], np.int32
        )
        # Of a pair that is listed twice, the last counts.
        last = len(pairs) - 1 - np.unique(pairs[::-1, 0] << ID_BITS | pairs[::-1, 1], return_index=True)[1]
        rows = np.column_stack([pairs[last], last])
    byte_of, byte_pairs = np.full(len(vocabulary) + 1, -1), np.full(257 << 8, -1, np.int32)
    byte_of[symbols] = np.arange(256)
    lefts, rights = byte_of[rows[:, :2]].T
    both = (lefts | rights) >= 0
    byte_pairs[lefts[both] << 8 | rights[both]] = rows[both, 2] * LANE
    tables = Tables(
        symbols, len(vocabulary), _pair_table(rows), results, byte_level=True, byte_pairs=byte_pairs
    )
    if not vocabulary.whole_segments:
        return tables
    spellings = "".join(ids).translate(str.maketrans(BYTE_OF)).encode("latin-1") + bytes(PADDING)
    wholes, data = empty_table(1 << (2 * len(ids)).bit_length()), np.frombuffer(spellings, np.uint8).copy()
    offsets = offsets_of(np.fromiter(map(len, ids), np.int64, len(ids)))
    fill_wholes(wholes, data, offsets, np.array([*ids.values()], np.int64))
    return tables._replace(wholes=wholes, spellings=data)


def _ranked(symbols: Mapping[str, int], ranks: Array) -> tuple[Array, Array, Array]:
    """Without a list of merges: rows (left, right, rank), and the `results` and `tied` of `Tables`."""
    rows, results = _merges(symbols), np.zeros(len(ranks), np.int32)
    ids, ranked = rows[:, 2], ranks[rows[:, 2]]
    results[ranked] = ids
    results[ranked[results[ranked] != ids]] = -1
    return np.column_stack([rows[:, :2], ranked]), results, _pair_table(rows[results[ranked] < 0])


def _merges(symbols: Mapping[str, int]) -> Array:
    """A row (left, right, whole) for each way to cut a symbol into two symbols."""
    encoded, ids = list(map(str.encode, symbols)), np.array([*symbols.values(), -1])
    data = np.frombuffer(b"".join(encoded), np.uint8)
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    texts = text_array(data, offsets)
    inside = data & 0xC0 != 0x80
    inside[offsets[:-1]] = False
    cuts = np.flatnonzero(inside)
    wholes = np.repeat(np.arange(len(texts)), np.diff(offsets))[cuts]
    # A copy of the symbol for each cut, read as two strings, lets Arrow look up all halves at once.
    copies, starts = text_buffers(pc.take(texts, to_arrow(wholes)))
    edges = np.repeat(starts, 2)[:-1]
    edges[1::2] += cuts - offsets[wholes]
    places = pc.index_in(text_array(copies, edges), texts)
    halves = ids[to_numpy(pc.coalesce(places, to_arrow(np.array([-1], np.int32))[0]))]
    left, right = halves[::2], halves[1::2]
    found = np.flatnonzero((left | right) >= 0)
    return np.stack([left[found], right[found], ids[wholes[found]]], axis=1)


def _pair_table(rows: Sequence[tuple[int, int, int]] | Array) -> Array:
    entries = np.array(rows, np.int64).reshape(-1, 3)
    table = np.zeros(1 << (2 * len(rows)).bit_length(), np.int64)
    while not fill_pairs(table, entries):
        table = np.zeros(2 * len(table), np.int64)
    return table
