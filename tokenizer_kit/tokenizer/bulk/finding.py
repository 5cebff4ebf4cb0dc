"""Finds special and added tokens in text, as tokenizers does: the leftmost first, and then the longest."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...intrinsics import load8, trailing_zeros
from ...kernels import Array, character, copy_items, inlined, kernel, signed, u
from ...storage.arrays import text_array, text_buffers
from .parts import EncodePart
from .trie import ROOT, longest_piece, trie_of

# A token's flags. An ignored one stays plain text, but hides the tokens that it overlaps.
SINGLE_WORD, LSTRIP, RSTRIP, IGNORED = 1, 2, 4, 8
_OTHER, _SPACE, _WORD = 1, 2, 3
# By width: a factor for each of two words, such that their products depend on only that many bytes.
_FACTORS = np.zeros((17, 2), np.uint64)
_FACTORS[1:, 0] = [(0x9E3779B97F4A7C15 << 8 * max(8 - width, 0)) % 2**64 for width in range(1, 17)]
_FACTORS[9:, 1] = [(0x2545F4914F6CDD1D << 8 * (16 - width)) % 2**64 for width in range(9, 17)]


class Finder:
    def __init__(self, ids: Mapping[str, int], flags: Mapping[str, int] | None = None) -> None:
        self._tokens = np.array([(id, flags[text] if flags else 0) for text, id in ids.items()], np.int64)
        self._trie = trie_of({text: row for row, text in enumerate(ids)})[0]
        # The trie is only asked at places that pass three sieves. Each takes a hash of the next few bytes,
        # and says how many the next takes: the length of the shortest token that starts so, or 0 for none.
        spelled, bits = list(map(str.encode, ids)), max(len(ids).bit_length() + 4, 13)
        sizes = np.minimum(np.fromiter(map(len, spelled), np.int64), 16).astype(np.uint8)
        starts = np.array(spelled, "S16").view("<u8").reshape(-1, 2)
        self._sieves = np.zeros((3, 1 << bits), np.uint8)
        self._width = width = min(int(sizes.min()), 8)
        for sieve in self._sieves:
            slots = (starts * _FACTORS[width]).sum(axis=1) >> u(64 - bits)
            sieve[slots] = 16
            np.minimum.at(sieve, slots, sizes)
            width = sieve[slots]

    def split(self, texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, Array]:
        """The parts between tokens, and for each the id of the token after it, or -1 at the end of a text."""
        data, offsets = text_buffers(texts)
        found = np.empty((offsets[-1] - offsets[0], 3), np.int32)  # pages cost nothing until written
        data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
        found = found[: _match(data, offsets, self._sieves, self._width, self._trie, found)]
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

    from .normalizers.json_steps import CharacterTable

    probe = Tokenizer(models.WordLevel({"?": 0}, "?"))
    probe.add_tokens([AddedToken("<a>", single_word=True, rstrip=True)])
    kinds = {(1, 0): _OTHER, (1,): _SPACE, (0,): _WORD}
    return CharacterTable(lambda char: kinds[tuple(probe.encode("<a>" + char).ids)])


@kernel
def _match(data: Array, offsets: Array, sieves: Array, width: int, trie: Array, found: Array) -> int:
    """Write each token's start, end and row to `found`, and return their number."""
    count = text = free = signed(0)
    shift, factor, coarse = u(64 - trailing_zeros(sieves.shape[1])), _FACTORS[width, 0], sieves[0]
    for first in range(0, len(data), 64):
        places = signed(-1)  # at the end, all are tried
        if first + 80 <= len(data):
            places = signed(0)
            for at in range(first + 63, first - 1, -1):
                places = (places << 1) + signed(coarse[u(load8(data, at)) * factor >> shift] != 0)
            left = places
            while left:
                step, left = trailing_zeros(left), left & left - 1
                low, high, size = u(load8(data, first + step)), u(load8(data, first + step + 8)), u(width)
                for sieve in range(3):
                    size = u(sieves[sieve, low * _FACTORS[size, 0] + high * _FACTORS[size, 1] >> shift])
                places ^= signed(size == 0) << step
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
