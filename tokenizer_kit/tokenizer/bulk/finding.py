"""Finds special and added tokens in text, as tokenizers does: the leftmost first, and then the longest."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...kernels import Array, character, copy_items, inlined, kernel, load8, signed, trailing_zeros, u
from ...storage.arrays import text_array, text_buffers
from ..batches import EncodePart
from .trie import ROOT, longest_piece, trie_of

# A token's flags. An ignored one stays plain text, but hides the tokens that it overlaps.
SINGLE_WORD, LSTRIP, RSTRIP, IGNORED = 1, 2, 4, 8
_OTHER, _SPACE, _WORD = 1, 2, 3
_FACTOR = 0x9E3779B97F4A7C15


class Finder:
    def __init__(self, ids: Mapping[str, int], flags: Mapping[str, int] | None = None) -> None:
        self._tokens = np.array([(id, flags[text] if flags else 0) for text, id in ids.items()], np.int64)
        self._trie = trie_of({text: row for row, text in enumerate(ids)})[0]
        # The trie is only asked where a sieve knows the next bytes. Each width of those costs a pass over the
        # text, so only many tokens get several, lest the shortest let too much through for all.
        spelled = list(map(str.encode, ids))
        sizes = np.minimum(np.fromiter(map(len, spelled), np.int64), 8)
        widths = np.unique(np.maximum([1, 4, 6] if len(ids) > 100 else [1], sizes.min()))
        shifts = (64 - 8 * widths[widths.searchsorted(sizes, "right") - 1]).astype(np.uint64)
        starts = np.array(spelled, "S8").view("<u8")
        self._sieve = np.zeros(min(64 << len(ids).bit_length(), 1 << 19) * 2, np.uint8)
        self._sieve[_slot.py_func(starts, shifts, len(self._sieve))] = 1
        self._shifts = np.unique(shifts)

    def split(self, texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, Array]:
        """The parts between tokens, and for each the id of the token after it, or -1 at the end of a text."""
        data, offsets = text_buffers(texts)
        found = np.empty((offsets[-1] - offsets[0], 3), np.int32)  # pages cost nothing until written
        data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
        found = found[: _match(data, offsets, self._sieve, self._shifts, self._trie, found)]
        if not len(found):
            return texts, np.full(len(texts), -1, np.int32)
        flagged = (self._tokens[found[:, 2], 1] & ~IGNORED).any()
        classes = _classes().covering(data) if flagged else np.empty(0, np.int64)
        out, marks = np.empty(len(data), np.uint8), np.empty(len(found) + len(texts), np.int32)
        ends = np.zeros(len(marks) + 1, np.int64)
        count = _cut(data, offsets, found, self._tokens, classes, out, ends, marks)
        return text_array(out, ends[: count + 1]), marks[:count]

    def encode(self, encode_parts: EncodePart, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        """All ids and the number of each text's, where each part between tokens is a whole text."""
        parts, marks = self.split(texts)
        ids, lengths = encode_parts(parts)
        if parts is texts:
            return ids, lengths
        out, sizes = np.empty(len(ids) + len(marks), np.int32), np.zeros(len(texts), np.int64)
        return out[: _join(ids, lengths, marks, out, sizes)], sizes


@cache
def _classes() -> Any:
    """What is a space or part of a word to tokenizers, whose Unicode is not Python's."""
    from tokenizers import AddedToken, Tokenizer, models

    from .normalizing import CharacterTable

    probe = Tokenizer(models.WordLevel({"?": 0}, "?"))
    probe.add_tokens([AddedToken("<a>", single_word=True, rstrip=True)])
    kinds = {(1, 0): _OTHER, (1,): _SPACE, (0,): _WORD}
    return CharacterTable(lambda char: kinds[tuple(probe.encode("<a>" + char).ids)])


@inlined
def _slot(start: Any, shift: Any, slots: int) -> Any:
    return (start << shift) * u(_FACTOR) >> u(44) & u(slots - 1)


@kernel
def _match(data: Array, offsets: Array, sieve: Array, shifts: Array, trie: Array, found: Array) -> int:
    """Write each token's start, end and row to `found`, and return their number."""
    count = text = free = signed(0)
    for first in range(0, len(data), 64):
        places = signed(0 if first + 72 <= len(data) else -1)  # at the end, all are tried
        for shift in shifts[: 0 if places else len(shifts)]:
            for step in range(64):
                places |= signed(sieve[_slot(u(load8(data, first + step)), shift, len(sieve))]) << step
        while places:
            at, places = first + trailing_zeros(places), places & places - 1
            if free <= at < len(data):
                while offsets[u(text)] <= at:
                    text += 1
                row, end = longest_piece(trie, signed(ROOT), data, at, offsets[u(text)])
                if row >= 0:
                    found[u(count), 0], found[u(count), 1], found[u(count), 2] = at, end, row
                    count, free = count + 1, end
    return count


@inlined
def _before(data: Array, at: int, classes: Array) -> tuple[int, int]:
    """The class of the character that ends at `at`, and its start."""
    at -= 1
    while data[u(at)] & 0xC0 == 0x80:
        at -= 1
    return classes[u(character(data, at)[0])], at


@kernel
def _cut(
    data: Array,
    offsets: Array,
    found: Array,
    tokens: Array,
    classes: Array,
    out: Array,
    ends: Array,
    marks: Array,
) -> int:
    """Copy the parts between the tokens whose flags let them count. Returns the number of parts."""
    count = match = signed(0)
    for text in range(len(offsets) - 1):
        first = done = offsets[text]
        last = offsets[text + 1]
        while match < len(found) and found[match, 0] < last:
            start, end, row = signed(found[match, 0]), signed(found[match, 1]), found[match, 2]
            flags, match = tokens[row, 1], match + 1
            if flags & SINGLE_WORD and (
                (start > first and _before(data, start, classes)[0] == _WORD)
                or (end < last and classes[u(character(data, end)[0])] == _WORD)
            ):
                continue
            while flags & LSTRIP and start > done and _before(data, start, classes)[0] == _SPACE:
                start = _before(data, start, classes)[1]
            end = max(end, done) if flags & RSTRIP else end
            while flags & RSTRIP and end < last and classes[u(character(data, end)[0])] == _SPACE:
                end += character(data, end)[1]
            if not (flags & IGNORED or (flags & LSTRIP and end <= done)):
                copy_items(data, done, out, ends[count], start - done)
                ends[count + 1], marks[count] = ends[count] + max(start - done, 0), tokens[row, 0]
                count, done = count + 1, end
        copy_items(data, done, out, ends[count], last - done)
        ends[count + 1], marks[count] = ends[count] + last - done, -1
        count += 1
    return count


@kernel
def _join(ids: Array, lengths: Array, marks: Array, out: Array, sizes: Array) -> int:
    """Put each part's mark after its ids, and add up the `sizes` of the texts. Returns the total."""
    used = done = text = signed(0)
    for number in range(len(marks)):
        copy_items(ids, done, out, used, lengths[number])
        out[used + lengths[number]] = marks[number]
        size = lengths[number] + (marks[number] >= 0)
        sizes[text] += size
        used, done, text = used + size, done + lengths[number], text + (marks[number] < 0)
    return used
