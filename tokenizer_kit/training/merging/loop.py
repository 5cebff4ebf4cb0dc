"""Learns BPE pieces, in order, from weighted segments. `Merger` owns the arrays that the kernels work on."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...corpus.indexing.counting import CODE_POINTS, Batch, by_frequency, count_characters
from ...kernels import empty_table
from ...storage.arrays import Array, offsets_of, release_memory, text_buffers
from ...storage.progress import progress
from . import pairs
from .pairs import COUNT, DENSE, KEY, SIZE, START, lay_out

Piece = TypeVar("Piece")


@dataclass
class Segments:
    """Weighted segments as cells for the merge loop. Symbol `i` spells `symbols[i - 1]`."""

    cells: Array
    symbols: list[str]
    counts: list[int]
    weights: Array | None = None  # the distinct ones, which narrow cells refer to


def load_segments(batches: Iterable[Batch], units: int = CODE_POINTS, merges: int = pairs.SYMBOL) -> Segments:
    """The symbols are characters, by falling count. With 256 `units` they are bytes, as Latin-1 letters.

    A low bound on the `merges` to come can halve the memory.
    """
    held = deque((*text_buffers(segments), weights) for segments, weights in batches)
    counts = np.zeros(units, np.int64)
    sizes = [count_characters(*batch, counts) + len(batch[2]) for batch in held]
    codes = by_frequency(counts)
    symbols = np.zeros(len(counts), np.int32)
    symbols[codes] = np.arange(1, len(codes) + 1)
    distinct = np.unique(np.concatenate([np.zeros(1, np.int64), *(np.unique(batch[2]) for batch in held)]))
    narrow = len(codes) + merges + 1 < pairs.NARROW_SYMBOLS and len(distinct) <= pairs.NARROW_WEIGHTS
    cells = np.zeros(sum(sizes) + 2, np.uint32 if narrow else np.int64)
    at = 0
    for size in sizes:
        data, offsets, weights = held.popleft()
        lay_out(data, offsets, np.searchsorted(distinct, weights) if narrow else weights, symbols, cells[at:])
        at += size
        release_memory()
    return Segments(cells, [chr(code) for code in codes], counts[codes].tolist(), distinct)


def mark_starts(segments: Segments) -> list[str]:
    """Give each segment's first character a symbol with a space before it. Returns those that occur later."""
    cells, symbols = segments.cells, segments.symbols
    assert cells.itemsize == 8, "narrow cells may have no room for these symbols"
    cells[1:][(cells[:-1] == 0) & (cells[1:] != 0)] += len(symbols)
    segments.symbols = [*symbols, *(f" {text}" for text in symbols)]
    return list(compress(symbols, np.bincount(cells & pairs.SYMBOL)[1:]))


def covering(characters: list[str], counts: list[int], coverage: float) -> list[str]:
    """The fewest of `characters`, whose `counts` fall, that make up `coverage` of the text."""
    covered = np.cumsum(counts, dtype=np.float64)
    return characters if coverage == 1 else characters[: covered.searchsorted(coverage * sum(counts)) + 1]


def learn_pieces(
    segments: Segments,
    alphabet: Sequence[str],
    *,
    open_alphabet: bool,
    taken: Collection[str],
    max_length: int,
    limit: int,
    character_weight: float = 1,
    chooser: Any = None,
    length: Callable[[str], int] = len,
) -> Iterator[tuple[str, ...]]:
    """Yield `alphabet`, then further pieces in rank order, each in its parts; the caller takes up to `limit`.

    With `open_alphabet`, other characters compete with merges: one becomes a piece when a merge needs it,
    or when `character_weight` times the byte tokens that it saves reach what the next merge saves. So a
    smaller vocabulary is a prefix of a larger. A merge that is too long, or is in `taken`, is skipped.
    The most frequent pair is chosen, unless a `chooser` takes the place of `Merger.pop` and `merge`.
    """
    yield from zip(alphabet)
    known = {*alphabet, *taken}
    texts, symbols = ["", *segments.symbols], {*segments.symbols}
    waiting = []
    if open_alphabet:
        counted = zip(segments.symbols, segments.counts, strict=True)
        waiting = [(count * max(len(text.encode()) - 1, 1), text) for text, count in counted if count]
        waiting.sort(key=lambda item: (item[0], -ord(item[1])))
    barred = symbols - {*alphabet, *(text for _, text in waiting)} | symbols & {*taken}
    merger = chooser or Merger(segments.cells, len(texts), limit, weights=segments.weights)
    if isinstance(merger, Merger):  # its kernel makes the short merges that hold nothing doubtful
        doubtful = barred | {text[:2] if text[:2] in symbols else text[:1] for text in taken}
        merger.sizes[: len(texts)] = [pairs.SYMBOL if text in doubtful else len(text) for text in texts]

    def merges() -> Iterator[tuple[int, str, str]]:
        """The count and the halves of each best pair, which are empty if it is skipped, down to count 0."""
        count = 1
        while count:
            made, best = merger.merge_sure(max_length) if isinstance(merger, Merger) else ([], None)
            for count, left, right, _ in made:
                texts.append(texts[left] + texts[right])
                yield count, texts[left], texts[right]
            count, left, right = best or merger.pop() or (0, 0, 0)
            halves, piece = (texts[left], texts[right]), texts[left] + texts[right]
            if count and length(piece) <= max_length and piece not in known and barred.isdisjoint(halves):
                yield count, *halves
                merger.merge(left, right)
                texts.append(piece)
            else:
                yield count, "", ""

    for count, left, right in merges():
        found = [] if left in known and right in known else [left, right]
        if waiting and waiting[-1][0] * character_weight >= count:
            first = bisect_left(waiting, float(count), key=lambda item: item[0] * character_weight)
            found[:0] = [text for _, text in reversed(waiting[first:])]
            del waiting[first:]
        for text in (*found, piece := left + right):
            if text and text not in known:
                known.add(text)
                yield (left, right) if text == piece else (text,)


def take_pieces(pieces: Iterable[Piece], limit: int, workdir: Path) -> list[Piece]:
    """The first `limit` of `pieces`, with progress shown."""
    taken, rest = list[Piece](), islice(pieces, limit)
    with progress(workdir, "Learning pieces", limit, "pieces") as advance:
        while some := list(islice(rest, 64)):
            advance(len(some))
            taken += some
    return taken


class _Arrays(NamedTuple):
    """What `pairs.merge_best` works on."""

    cells: Array
    weights: Array
    lengths: Array
    sizes: Array
    table: Array
    pool: Array
    heap: Array
    state: Array
    near: Array
    cursors: Array
    touched: Array
    found: Array


class Merger:
    """Merges symbols in `cells`, in place. Symbols below `symbols` exist; up to `merges` more are made.

    Only pairs whose count reaches a floor are tracked, since most pairs are too rare to be chosen. The
    result is still exact: counts only fall, and when no tracked pair is left, all are counted again.
    Only with `track_all` may a pair be merged that `pop` did not give.
    """

    def __init__(
        self, cells: Array, symbols: int, merges: int, track_all: bool = False, weights: Array | None = None
    ) -> None:
        room, none = symbols + merges + 1, np.empty(0, np.int32)
        self.sizes = np.ones(room, np.int64)
        self._state, self._one = np.zeros(5, np.int64), np.zeros((1, 4), np.int64)
        self._state[pairs.NEXT] = self._first = symbols
        self._bare = self._arrays = _Arrays(
            cells,
            np.empty(0, np.int64) if weights is None else weights,
            np.ones(room, np.int32),
            self.sizes,
            none,
            none,
            none,
            self._state,
            np.zeros(4 * room, np.int64),
            np.empty(2 * room, np.int64),
            np.empty(2 * room + 1, np.int32),
            none,
        )
        self._tracked = merges // 2 + 1  # with the pairs that merges make, mostly enough to the end
        self._recount(1 if track_all else np.iinfo(np.int64).max)

    def pop(self) -> tuple[int, int, int] | None:
        """The count, left symbol and right symbol of the best pair. One left unmerged may come again."""
        while True:
            self._one[0, pairs.WEIGHT] = 0
            pairs.merge_best(self._arrays, 0, self._one)
            count, left, right, _ = self._one[0].tolist()
            if count:
                return count, left, right
            if self._state[pairs.FLOOR] == 1:
                return None
            self._recount(self._state[pairs.FLOOR] // 2)

    def merge(self, left: int, right: int) -> int:
        """Make the next symbol out of two. Returns the weight of the tokens saved."""
        self._one[0] = 1, left, right, 0
        if not pairs.merge_best(self._arrays, 0, self._one):
            self._recount(self._state[pairs.FLOOR])
            made = pairs.merge_best(self._arrays, 0, self._one)
            assert made, "a recount leaves room for any merge"
        return int(self._one[0, pairs.SAVED])

    def merge_sure(self, longest: int) -> tuple[list[list[int]], tuple[int, int, int] | None]:
        """Make some of the best merges, while their symbols' `sizes` add up to `longest` at most.

        Returns their rows of count, left, right and weight saved, and the pair that was popped next, if any.
        """
        new = self._state[pairs.NEXT]
        # The first merges take longest, and an interrupt waits for the call.
        listed = np.zeros((min(new - self._first, 256, len(self.sizes) - 1 - new), 4), np.int64)
        made = pairs.merge_best(self._arrays, longest, listed)
        if len(listed) < 256:  # free the pages of `found` that only those first merges need
            self._arrays = self._arrays._replace(found=np.empty_like(self._arrays.found))
        count, left, right, _ = listed[made].tolist() if made < len(listed) else (0, 0, 0, 0)
        return listed[:made].tolist(), (count, left, right) if count else None

    def _recount(self, highest_floor: int) -> None:
        """Count all pairs anew, into arrays that have room for the next merge, whichever it is.

        A merge adds at most two pairs for each of its places, and two for each symbol: one on either side.
        The tracked pairs and those fill half of the table at most, and the heap holds five eighths.
        """
        self._arrays = bare = self._bare  # frees the others first
        cells, symbols = bare.cells, int(self._state[pairs.NEXT])
        rows = _all_pairs(bare, min(len(cells) // 32, symbols**2))
        if (rank := len(rows) - 1 - self._tracked) >= 0:
            floor = min(highest_floor, np.partition(rows[:, COUNT], rank)[rank])
        else:  # few symbols, such as bytes: guess, well below what the last merge usually counts
            floor = min(highest_floor, max(rows[:, COUNT].sum() // (256 * self._tracked), 1))
        rows = rows[rows[:, COUNT] >= floor]
        rows = rows[np.lexsort((rows[:, KEY], -rows[:, COUNT]))]  # sorted rows are a heap
        release_memory()  # the peak is near
        starts, largest = offsets_of(rows[:, SIZE]), rows[:, SIZE].max(initial=0)
        expected = min(len(cells) // 16, 16 * self._tracked)
        slots = 1 << (5 * len(rows) // 2 + max(expected, 4 * min(symbols, len(cells))) + 8).bit_length()
        table, heap = empty_table(slots), np.empty((slots * 5 // 8, 2), np.int64)
        pool = np.empty(starts[-1] + max(2 * largest, len(cells) * 5 // 4) + 1, np.int32)
        left, right = np.divmod(rows[:, KEY], 1 << 32)
        frequent, dense = left | right < DENSE, np.full(2 * DENSE**2, len(pool) - 1)
        dense[2 * (left * DENSE + right)[frequent]] = starts[:-1][frequent]
        rows[:, START], rows[~frequent, SIZE] = starts[:-1], 0
        pairs.enter_rows(rows, table)
        pairs.scan_pairs(cells, bare.weights, bare.lengths, dense, table, pool)
        heap[: len(rows)] = rows[:, [COUNT, KEY]]
        self._state[: pairs.NEXT] = len(rows), starts[-1], len(rows), floor
        self._arrays = bare._replace(table=table, pool=pool, heap=heap, found=np.empty(3 * largest, np.int32))


def _all_pairs(arrays: _Arrays, expected: int) -> Array:
    """A row of the table for each pair in the cells."""
    slots = 1 << (expected + 8).bit_length()
    while True:
        table, dense = empty_table(slots), np.zeros((DENSE, DENSE, 2), np.int64)
        if pairs.scan_pairs(*arrays[:3], dense.ravel(), table, arrays.pool) >= 0:
            break
        slots *= 4
    dense[0] = dense[:, 0] = 0  # 0 is no symbol
    left, right = np.nonzero(dense[..., 1])
    counts, sizes = dense[left, right].T
    frequent = np.column_stack([left << 32 | right, counts, sizes, sizes])
    return np.concatenate([table[table[:, KEY] != 0], frequent])
