"""Counts characters and words in a text, and in the text that its tokens spell."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex
from fontTools.unicodedata import Scripts, script_name

from ..intrinsics import load8
from ..kernels import character, kernel, padded, signed, u
from ..storage.arrays import Array, text_buffers, to_numpy
from ..tokenizer.base import Tokenizer
from ..tokenizer.bulk.decoding import Speller

_CODES = sorted(set(Scripts.VALUES))
SCRIPTS = [script_name(code) for code in _CODES]
UNSPACED = np.isin(
    _CODES,
    re.findall(r"\w+", "Bali Bopo Hani Hira Java Kana Khmr Lana Laoo Mymr Tale Talu Tavt Thai Tibt Yiii"),
)
SYLLABIC = np.isin(_CODES, ["Cans", "Cher", "Ethi", "Hang", "Hani", "Hira", "Kana", "Vaii", "Yiii"])
COMMON = _CODES.index("Zyyy")
WRITTEN = ~np.isin(_CODES, ["Zinh", "Zyyy", "Zzzz"])

_LETTER, _SPACE, _BREAK, _UNKNOWN = 1, 2, 4, 8
# An unknown token spells the code point after Unicode's last, which no text holds.
_BEYOND, _BEYOND_BYTES = 0x110000, b"\xf4\x90\x80\x80"
_WORD_MODELS = ("whitespace", "word", "wordlevel", "wordpiece")


class Survey(NamedTuple):
    """Counts for each document, but for `scripts`: the characters of each script that no cut falls in.

    `breaks` are line ends, tabs and the like. `words` lie between whitespace, and `boundaries` are the
    ends of those that whitespace follows. `runs` are runs of letters and marks, and `whole` those that hold
    no cut and no unknown token. `gaps` are the runs of whitespace that hold a space.
    """

    visible: Array
    spaces: Array
    breaks: Array
    words: Array
    runs: Array
    whole: Array
    boundaries: Array
    gaps: Array
    scripts: Array


@cache
def _properties() -> Array:
    """For all that four bytes of UTF-8 can spell: its script's number, shifted above four flags."""
    scripts = np.searchsorted(_CODES, Scripts.VALUES).astype(np.uint16)
    scripts = np.repeat(scripts, np.diff([*Scripts.RANGES, 1 << 21]))
    table = scripts << 4
    every = np.arange(0x40000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    flags = {_LETTER: r"[\p{L}\p{M}]+", _SPACE: r"\p{Zs}+", _BREAK: r"[\t-\r\x1c-\x1f\x85\u2028\u2029]+"}
    for flag, pattern in flags.items():
        for match in regex.finditer(pattern, every):
            table[match.start() : match.end()] |= flag
    table[: len(every)][UNSPACED[scripts[: len(every)]]] &= 0xFFFF ^ _LETTER
    table[_BEYOND] |= _LETTER | _UNKNOWN
    return table


@kernel
def _scan(data: Array, offsets: Array, cuts: Array, table: Array, counts: Array, scripts: Array) -> None:
    """Free of branches on the kind of character, which prose makes unpredictable."""
    for row in range(len(offsets) - 1):
        visible = spaces = breaks = words = runs = broken = gaps = in_gap = in_word = in_run = is_broken = (
            signed(0)
        )
        at, end = offsets[row], offsets[row + 1]
        while at < end:
            point, width = character(data, at)
            flags, marks = signed(table[u(point)]), load8(cuts, at)
            letter, space, line_end, unknown = flags & 1, flags >> 1 & 1, flags >> 2 & 1, flags >> 3 & 1
            spoiled = signed(marks & (1 << 8 * width) - 256 != 0) | unknown
            scripts[u(flags >> 4)] += 1 - spoiled
            ink = 1 - space - line_end
            visible += ink - unknown
            spaces += space
            breaks += line_end
            words += ink & ~in_word
            gaps += space & ~in_gap
            runs += letter & ~in_run
            now_broken = letter & (is_broken | spoiled | in_run & marks)
            broken += now_broken & ~is_broken
            in_word, in_run, is_broken, in_gap = ink, letter, now_broken, (in_gap | space) & ~ink
            at += width
        counts[0, row], counts[1, row], counts[2, row] = visible, spaces, breaks
        counts[3, row], counts[4, row], counts[5, row] = words, runs, runs - broken
        counts[6, row], counts[7, row] = words - in_word, gaps


def _survey(data: Array, offsets: Array, cuts: Array) -> Survey:
    counts, scripts = np.empty((8, len(offsets) - 1), np.int64), np.zeros(len(SCRIPTS), np.int64)
    _scan(data, offsets, cuts, _properties(), counts, scripts)
    return Survey._make([*counts, scripts])


def survey(texts: pa.LargeStringArray) -> Survey:
    data, offsets = padded(*text_buffers(texts))
    return _survey(data, offsets, np.zeros(len(data), np.uint8))


class TokenSurveyor:
    """Joins the text that each token stands for, and counts in it."""

    def __init__(self, tok: Tokenizer) -> None:
        pieces = list(tok.all_piece_bytes)
        if tok.unk_id is not None:
            pieces[tok.unk_id] = b" " * (tok.model_type in _WORD_MODELS) + _BEYOND_BYTES
        # A dummy prefix, or the space that marks a word's start or end, is none of the text's.
        self.adds_space = b" " in b"".join(pieces[id] for id in tok.encode("a"))
        self._speller = Speller(pieces)

    def survey(self, batch: pa.LargeListArray) -> Survey:
        return _survey(*self._speller.spell(to_numpy(batch.values), to_numpy(batch.offsets), cuts=True))
