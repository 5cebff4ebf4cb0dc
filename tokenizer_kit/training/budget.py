"""Chooses the segments to train on when they do not all fit in memory.

The frequent ones stay as they are. Dropping all others would starve scripts without spaces, whose segments
seldom repeat, so an even sample of them stays too, weighted to stand for the rest.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from ..corpus.indexing.counting import Batch, character_counts, unweighted
from ..storage.arrays import Array, text_buffers, to_arrow
from ..storage.shards import MemoryLimit, spare_bytes
from ..tokenizer.batches import as_texts

# The merge loop's peak for each byte of a distinct segment. By bytes, since large alphabets have more pairs.
COST = 28
TEXT_COST = 25  # the same for each byte of running text, in Unigram's trainer and for superwords
STEPS = 16  # thresholds tried for each doubling of weight


def segment_budget(memory_limit: MemoryLimit) -> int:
    """How many bytes of distinct segments the merge loop can take."""
    return spare_bytes(memory_limit) // COST


def fit_segments(read: Callable[[], Iterable[Batch]], budget: int) -> tuple[list[Batch], float]:
    """Weighted segments that take about `budget` bytes at most, and the share of the text left out."""
    kept, room = [], budget
    for batch in read():
        kept.append(batch)
        room -= int(_sizes(batch[0]).sum())
        if room < 0:
            kept.clear()
            return _sample(read, _threshold(read(), budget))
    return kept, 0.0


def left_out_notes(share: float) -> list[str]:
    note = f"To fit memory_limit, rare segments that make {100 * share:.2g}% of the text were left out."
    return [note] if share else []


def _sizes(segments: pa.LargeStringArray) -> Array:
    return np.diff(text_buffers(segments)[1]) + 1


def _threshold(batches: Iterable[Batch], budget: int) -> int:
    """The lowest T that fits, if a segment of weight w below T is kept with a chance of w / T."""
    bounds = 2.0 ** (np.arange(41 * STEPS) / STEPS)
    sizes, masses = np.zeros(len(bounds)), np.zeros(len(bounds))
    for segments, weights in batches:
        steps, lengths = np.searchsorted(bounds, weights, "right"), _sizes(segments)
        sizes += np.bincount(steps, lengths, len(bounds))
        masses += np.bincount(steps, lengths * weights, len(bounds))
    expected = sizes.sum() - sizes.cumsum() + masses.cumsum() / bounds
    return int(np.ceil(bounds[np.argmax(expected <= budget)]))


def _sample(read: Callable[[], Iterable[Batch]], threshold: int) -> tuple[list[Batch], float]:
    """A rare segment is kept whenever the running sum of rare weights passes a multiple of `threshold`."""
    kept, running, total, dropped = [], 0, 0.0, 0.0
    for segments, weights in read():
        sums = running + np.cumsum(np.where(weights < threshold, weights, 0))
        keep = (weights >= threshold) | (np.diff(sums // threshold, prepend=running // threshold) > 0)
        running = int(sums[-1])
        kept.append((segments.filter(to_arrow(keep)), np.maximum(weights[keep], threshold)))
        text = (_sizes(segments) - 1) * weights.astype(np.float64)
        total, dropped = total + text.sum(), dropped + text[~keep].sum()
    # Each character alone, at the least weight, so that the alphabet stays whole.
    alphabet = as_texts(list(map(chr, np.flatnonzero(character_counts(read())))))
    return [*kept, unweighted(alphabet)], round(dropped / total, 9)
