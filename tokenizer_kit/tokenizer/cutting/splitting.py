"""Where text is cut into segments. No piece is learned across a cut.

A splitter is anything that gives the cuts of an Arrow array. Under the named split rules, a cut depends on
the classes of the three characters around it, so such a splitter is a small table.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import regex

from ...intrinsics import leading_zeros, load8
from ...kernels import add_places, character, kernel, padded, signed, u
from ...storage.arrays import Array, text_buffers

EDGE, LETTER, MARK, DIGIT, SPACE, BREAK, SIGN = range(7)  # EDGE is NUL, and both ends of a text
MAX_SEGMENT = 128  # bytes after which a segment is cut whatever follows, so that time stays linear

_CLASSES = {
    LETTER: r"\p{L}+",
    MARK: r"[\p{M}\u200c\u200d]+",
    DIGIT: r"\p{Nd}+",
    SPACE: " ",
    BREAK: r"[\t\r\n]",
    EDGE: r"\x00",
}


# UTF-8 `data`, padded for the kernels, and int32 `edges`. Segment `i` is `data[edges[i]:edges[i + 1]]`, and
# none is empty.
Cuts: TypeAlias = tuple[Array, Array]
Splitter: TypeAlias = Callable[[pa.LargeStringArray], Cuts]


def keep_whole(texts: pa.LargeStringArray) -> Cuts:
    """Each text that is not empty is one segment."""
    data, starts = padded(*text_buffers(texts))
    return data, starts[np.append(np.diff(starts) > 0, True)].astype(np.int32)


def table_splitter(split_rule: str, split_digits: bool) -> Splitter:
    by_script = split_rule == "sentencepiece"
    classes, table = character_classes(by_script), _cut_table(split_rule, split_digits)

    def split(texts: pa.LargeStringArray) -> Cuts:
        data, starts = padded(*text_buffers(texts))
        edges = np.empty(len(data), np.int32)
        return data, edges[: _find_cuts(data, starts, classes, table, by_script, edges) + 1]

    return split


@cache
def character_classes(by_script: bool) -> Array:
    """Each code point's class in the low three bits and, for letters, a script number above them."""
    classes = np.full(0x110000, SIGN, np.uint16)
    # regex's own Unicode tables, unlike unicodedata's, do not change with the version of Python.
    for first, stop in ((0, 0x40000), (0xE0000, 0xE1000)):  # the rest is unassigned or private
        characters = np.arange(first, stop, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
        for value, pattern in _CLASSES.items():
            for match in regex.finditer(pattern, characters):
                classes[first + match.start() : first + match.end()] = value
    if by_script:
        from fontTools.unicodedata import Scripts

        japanese = {"Hira": "Hani", "Kana": "Hani"}
        numbers = {"Zyyy": 0, "Zinh": 0}
        for start, end, name in zip(Scripts.RANGES, [*Scripts.RANGES[1:], None], Scripts.VALUES, strict=True):
            block = classes[start:end]
            block[block == LETTER] |= numbers.setdefault(japanese.get(name, name), len(numbers)) << 3
    return classes


def _joined(split_rule: str, split_digits: bool, left: int, right: int, later: int) -> bool:
    """Whether `left` and `right` are in one segment."""
    word = (LETTER, MARK)
    if EDGE in (left, right):
        return False
    if DIGIT in (left, right):
        return not split_digits and right == DIGIT and left in (DIGIT, SPACE)
    if left in word:
        return right in word
    leads = later in word or (later == DIGIT and not split_digits)
    if split_rule == "sentencepiece":
        if right == SPACE:
            return left == SPACE and not leads and later != SIGN
        return left == SPACE or right != LETTER
    if right in word:
        return left != BREAK
    if left == SIGN and right == SPACE:
        # A .model holds no split rule, so a piece such as ", " would take the space of every next word.
        return split_rule == "compact" and not leads
    return not (right == SPACE and leads)


@cache
def _cut_table(split_rule: str, split_digits: bool) -> Array:
    windows = product(range(8), repeat=3)
    return np.array([not _joined(split_rule, split_digits, *window) for window in windows], np.uint8)


@kernel
def _find_cuts(
    data: Array, offsets: Array, classes: Array, table: Array, by_script: bool, cuts: Array
) -> int:
    """Fill `cuts` with each segment's start, then the end of the last. Returns the number of segments."""
    count = signed(0)
    for text in range(len(offsets) - 1):
        pending, end = offsets[text], offsets[text + 1]
        code, size = character(data, pending)
        start, at = pending, pending + size  # the cut before `pending` is decided by the character at `at`
        script = signed(classes[u(code)])
        window, forced = script & 7, 0
        while pending < end:
            code, size = character(data, at) if at < end else (0, 0)
            value = signed(classes[u(code)])
            window = (window << 3 | value & 7) & 0x1FF
            cut = signed(table[u(window)]) | forced | (pending - start >= MAX_SEGMENT)
            cuts[u(count)] = pending
            count += cut
            start = pending if cut else start
            if value | script > 7:
                forced = signed(value > 7 and script > 7 and value != script)
                script = script if value in (LETTER, MARK) else value
            pending = at
            at += size
            # Eight characters of ASCII at once.
            while size == 1 and at + 8 <= min(end, start + MAX_SEGMENT) and not by_script:
                if load8(data, at) & ~0x7F7F7F7F7F7F7F7F:
                    break
                mask = signed(0)
                for step in range(8):
                    window = window << 3 | signed(classes[u(data[u(at + step)])])
                    mask |= signed(table[u(window & 0x1FF)]) << step
                count = add_places(cuts, count, pending, mask)
                start = pending + 63 - leading_zeros(mask) if mask else start
                pending, at, window = pending + 8, at + 8, window & 0x1FF
    cuts[u(count)] = offsets[len(offsets) - 1]
    return count
