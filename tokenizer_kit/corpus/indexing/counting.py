"""Counts the segments of texts in a hash table of fixed size."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...intrinsics import prefetch
from ...kernels import SHORT, copy_items, empty_table, find_segment, home_slot, kernel, segment_key, u, unit
from ...storage.arrays import Array, text_array, text_buffers, to_arrow
from ...tokenizer.cutting.rule import Rule

Batch = tuple[pa.LargeStringArray, Array]  # texts and their weights
CODE_POINTS = 0x110000
SLOTS = 1 << 19  # 16 MB; half of them hold the distinct segments of about 20 MB of text
LONG = 4_000_000  # bytes of a document that are normalized and cut at a time
# Where a long one is parted, the best first. No named rule joins a word to the space after it.
_PARTINGS = [re.compile(each) for each in (rb"[a-z](?= [a-z])", rb"[^\s.](?=\s)", rb"(?s).(?![\x80-\xbf])")]
BLOCK = 64  # segments whose rows are fetched from memory together


@kernel
def _count(data: Array, cuts: Array, table: Array, arena: Array, used: Array, keys: Array) -> int:
    """Count segments until the table or the arena is full. Returns how many were counted."""
    total = len(cuts) - 1
    for first in range(0, total, BLOCK):
        size = min(BLOCK, total - first)
        if used[0] > len(table) // 2 or used[1] + cuts[u(first + size)] - cuts[u(first)] > len(arena):
            return first
        for step in range(size):
            start = cuts[u(first + step)]
            low, high = segment_key(data, start, cuts[u(first + step + 1)] - start)
            slot = home_slot(table, low, high)
            keys[step, 0], keys[step, 1], keys[step, 2] = low, high, slot
            prefetch(table, 32 * slot)
        for step in range(size):
            start, low, high = cuts[u(first + step)], keys[step, 0], keys[step, 1]
            slot = u(find_segment(table, arena, data, start, low, high, keys[step, 2]))
            if table[slot, 1] == 0:
                table[slot, 0], table[slot, 1], table[slot, 2] = low, high, used[1]
                used[0] += 1
                if high < 0:
                    copy_items(data, start, arena, used[1], -high)
                    used[1] -= high
            table[slot, 3] += 1
    return total


@kernel
def _drain(table: Array, arena: Array, data: Array, offsets: Array, counts: Array, nul: bool) -> int:
    """Move all segments out of the table. Those that start with NUL are dropped, unless `nul` is text."""
    row = 0
    for slot in range(len(table)):
        high, at = table[slot, 1], offsets[row]
        if high == 0:
            continue
        length = high >> 56 if high > 0 else -high
        if high > 0:
            for step in range(length):
                data[at + step] = table[slot, step >> 3] >> 8 * (step & 7) & 255
        else:
            copy_items(arena, table[slot, 2], data, at, length)
        if nul or data[at]:
            offsets[row + 1], counts[row] = at + length, table[slot, 3]
            row += 1
        table[slot, 1] = table[slot, 3] = 0
    return row


@kernel
def count_characters(data: Array, offsets: Array, weights: Array, counts: Array) -> int:
    """Add the weighted count of each `unit`, a code point or a byte, to `counts`. Returns their number."""
    total = 0
    for segment in range(len(weights)):
        at = offsets[segment]
        while at < offsets[segment + 1]:
            code, size = unit(data, at, counts)
            counts[u(code)] += weights[segment]
            at += size
            total += 1
    return total


def character_counts(batches: Iterable[Batch], units: int = CODE_POINTS) -> Array:
    """The weighted count of each code point or, with 256 `units`, of each byte."""
    counts = np.zeros(units, np.int64)
    for texts, weights in batches:
        count_characters(*text_buffers(texts), weights, counts)
    return counts


def unweighted(texts: pa.LargeStringArray) -> Batch:
    return texts, np.ones(len(texts), np.int64)


def by_frequency(counts: Array) -> Array:
    """The positions that have a count, by falling count and then by position."""
    present = np.flatnonzero(counts)
    return present[np.argsort(-counts[present], kind="stable")]


def count_segments(rule: Rule, batches: Iterable[pa.LargeStringArray], slots: int = SLOTS) -> Iterator[Batch]:
    """Batches of segments whose counts add up to those of all the texts."""
    split = rule.splitter()
    table, arena = empty_table(slots), np.empty(16 * slots, np.uint8)
    used, keys = np.zeros(2, np.int64), np.empty((BLOCK, 3), np.int64)

    def drain() -> Batch:
        data = np.empty(used[0] * SHORT + used[1], np.uint8)
        offsets, counts = np.zeros(used[0] + 1, np.int64), np.empty(used[0], np.int64)
        rows = _drain(table, arena, data, offsets, counts, rule.keeps_nul)
        used[:] = 0
        return text_array(data[: offsets[rows]], offsets[: rows + 1]), counts[:rows]

    for texts in batches:
        data, cuts = split(rule.prepare(texts))
        while len(cuts := cuts[_count(data, cuts, table, arena, used, keys) :]) > 1:
            if used[0]:
                yield drain()
            else:  # one block of segments is longer than the whole arena
                arena = np.empty(2 * len(arena), np.uint8)
    yield drain()


def short_batches(texts: pa.LargeStringArray, rule: Rule) -> Iterator[pa.LargeStringArray]:
    """The texts, with each long one in parts that have the same segments, so that memory stays small."""
    data, offsets = text_buffers(texts)
    long = np.diff(offsets) > 2 * LONG
    yield texts.filter(to_arrow(~long)) if long.any() else texts
    for start, end in zip(offsets[:-1][long].tolist(), offsets[1:][long].tolist(), strict=True):
        # The whitespace type parts words at full stops only in a text that ends in one.
        dotted = rule.split_rule == "whitespace" and data[end - 999 : end].tobytes().rstrip().endswith(b".")
        while start < end:
            found = (each.search(data.data, start + LONG, min(start + 2 * LONG, end)) for each in _PARTINGS)
            stop = next((match.end() for match in found if match), end)
            part = text_array(data, np.array([start, stop]))
            yield pc.replace_substring(part, ".", " .") if dotted else part
            start = stop + bool(rule.dummy_prefix and stop < end and data[stop] == ord(" "))
