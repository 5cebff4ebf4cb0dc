"""sentencepiece's normalizer as a kernel."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....kernels import Array, character, inlined, kernel, signed, u
from ....storage.arrays import text_array, text_buffers
from ...vocabulary import SPACE_MARK, Vocabulary
from ..trie import ROOT, longest_piece, trie_of

_SPACE, _MARK = ord(" "), ord(SPACE_MARK)
_LABEL = 0x800000FF


class _Rules(NamedTuple):
    units: Array  # the charsmap's double array
    replacements: Array  # each ends in 0
    symbols: Array  # a trie of the user symbols, which are never normalized
    plain: Array  # by byte: it stays as it is, if ASCII follows
    prefix: bool
    suffix: bool
    squeeze: bool


class Charsmap:
    def __init__(self, vocabulary: Vocabulary) -> None:
        spec, symbols = vocabulary.normalizer, vocabulary.named("user")
        # sentencepiece has checked the double array on loading.
        size = int.from_bytes(spec.charsmap[:4], "little")
        units = np.frombuffer(spec.charsmap[4 : 4 + size], "<u4").astype(np.uint32)
        units = units if size else np.full(256, 1 << 31, np.uint32)
        replacements = np.frombuffer(spec.charsmap[4 + size :], np.uint8)
        plain, suffix = _plain_bytes(units), vocabulary.splitter.space_ends_piece
        plain[[symbol.encode()[0] for symbol in symbols]] = False
        flags = spec.dummy_prefix and not suffix, spec.dummy_prefix and suffix, spec.remove_extra_whitespace
        self._rules = _Rules(units, replacements, trie_of(dict.fromkeys(symbols, 0))[0], plain, *flags)

    def normalize(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        """As sentencepiece normalizes them, but with a space for each U+2581."""
        data, offsets = text_buffers(texts)
        ends, room = np.zeros(len(offsets), np.int64), 2 * (offsets[-1] - offsets[0] + len(offsets))
        while not _normalize(self._rules, data, offsets, out := np.empty(room, np.uint8), ends):
            room *= 2
        return text_array(out, ends)


@inlined
def _offset(unit: int) -> int:
    return unit >> 10 << ((unit & 512) >> 6)


def _plain_bytes(units: Array) -> Array:
    """The ASCII bytes that start no rule, alone or with another ASCII byte."""
    units, codes = units.astype(np.int64), np.arange(128)
    places = _offset.py_func(units[0]) ^ codes
    first = units.take(places, mode="clip")
    second = units.take((places ^ _offset.py_func(first))[:, None] ^ codes, mode="clip")
    ruled = (first & _LABEL == codes) & ((first & 256 > 0) | (second & _LABEL == codes).any(axis=1))
    return np.append(~ruled, np.zeros(128, bool))


@inlined
def _longest_rule(units: Array, data: Array, start: int, end: int) -> tuple[int, int]:
    """Where the replacement of the longest rule at `start` lies, or -1, and where the rule ends."""
    found, stop, place = signed(-1), start, _offset(signed(units[0]))
    for at in range(start, end):
        place ^= signed(data[u(at)])
        if place >= len(units) or units[u(place)] & _LABEL != data[u(at)]:
            break
        unit = signed(units[u(place)])
        place ^= _offset(unit)
        if unit & 256 and place < len(units):
            found, stop = signed(units[u(place)]) & 0x7FFFFFFF, at + 1
    return found, stop


@kernel
def _normalize(rules: _Rules, data: Array, offsets: Array, out: Array, ends: Array) -> bool:
    """False if `out` is too small. It always keeps room for the rest as it is, with a space more a text."""
    used = signed(0)
    for text in range(len(offsets) - 1):
        first, at, end = used, offsets[text], offsets[text + 1]
        blank, spaced = at == end or rules.squeeze, rules.squeeze
        out[used] = _SPACE
        used += rules.prefix
        while at < end:
            byte = data[u(at)]
            if rules.plain[byte] and (at + 1 == end or data[u(at + 1)] < 128):
                out[u(used)], space = byte, byte == _SPACE
                used += not (spaced & space)
                at, spaced, blank = at + 1, space & rules.squeeze, blank & space
                continue
            source, low = data, at
            at = high = longest_piece(rules.symbols, signed(ROOT), data, low, end)[1]
            if at == low:
                found, at = _longest_rule(rules.units, data, low, end)
                if 0 <= found < len(rules.replacements):
                    source, low, high = rules.replacements, found, found
                    while source[u(high)]:
                        high += 1
                else:
                    at = high = min(low + 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0), end)
            if used + high - low + offsets[-1] - at + len(offsets) - text >= len(out):
                return False
            blank = blank and high - low == 1 and source[u(low)] == _SPACE
            while spaced and low < high and source[u(low)] == _SPACE:
                low += 1
            while low < high:
                byte = source[u(low)]
                spaced = rules.squeeze and byte == _SPACE
                if byte == 0xE2 and character(source, low)[0] == _MARK:
                    byte, low = np.uint8(_SPACE), low + 2
                out[u(used)] = byte
                used, low = used + 1, low + 1
        while (blank or rules.squeeze) and used > first and out[used - 1] == _SPACE:
            used -= 1
        out[used] = _SPACE
        used += rules.suffix and not blank
        ends[text + 1] = used
    return True
