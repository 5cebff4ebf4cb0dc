"""Cuts text by a named pattern with a state machine, which reads each character once."""

from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import regex

from ...compiling import pin_types
from ...kernels import add_places, character, kernel, padded, signed, u
from ...storage.arrays import Array, offsets_of, text_buffers
from .patterns import scanner_name
from .splitting import Cuts, Splitter

# A regex engine: those characters of a text that match a pattern for one character.
Engine: TypeAlias = Callable[[str, str], str]
NUMERIC = "numeric"  # in place of a pattern: what the `Digits` step of tokenizers takes for a digit

# One character stands for each class. The letters of contractions have classes of their own.
_SIGNS, _SPACES, _MARK, _CASELESS = "!/'", " \t\n", "\u0301", "\u4e2d"
_UPPER, _LOWER = "ASREL", "asrel\u017f"
_ALPHABET = _SIGNS + _SPACES + "0" + _MARK + _CASELESS + _UPPER + _LOWER
_PROPERTIES = {
    r"\s": "\t",
    r"\p{N}": "0",
    r"\p{M}": _MARK,
    r"[\p{Lm}\p{Lo}]": _CASELESS,
    r"[\p{Lu}\p{Lt}]": "A",
    r"\p{Ll}": "a",
}
_ASCII = dict(zip("/' \r\nstmdrvelSTMDRVEL", "/' \n\nssssrrelSSSSRREL", strict=True))
_ALONE = 32  # added to the class of a character that is a segment of its own
_ROW = 64  # entries for each state
_STATES = 32  # at most
_PLAIN = "!/ \t\n0Aa"  # the classes of ASCII, away from an apostrophe
_BLOCK_BITS = 10  # past U+FFFF, an engine is asked about a block of code points when one of them is met
# What a character does: cut before it, cut before the one before it, or take the last cut back.
_CUT, _CUT_EARLIER, _UNDO = 1, 2, 4


class _Rule(NamedTuple):
    digits: int  # the longest run. 0 is GPT-2's way: any, and only a space leads a word, number or signs
    cased: bool  # a capital starts a word, marks are letters, and a contraction belongs to its word
    contractions: bool = True
    marks_are_letters: bool = False


_RULES = {
    "gpt2": _Rule(0, False),
    "cl100k": _Rule(3, False),
    "qwen2": _Rule(1, False),
    "gpt2+marks": _Rule(0, False, marks_are_letters=True),
    "cl100k+marks": _Rule(3, False, marks_are_letters=True),
    "qwen35": _Rule(1, False, marks_are_letters=True),
    "o200k": _Rule(3, True),
    "tekken": _Rule(1, True, False),
}


def _by_regex(pattern: str, text: str) -> str:
    return "".join(regex.findall(f"(?:{pattern})+", text))


class Scanner:
    """Engines differ in their version of Unicode, so each character's class is asked of `engine` itself.

    With `lone_digits`, text is first cut around each digit.
    """

    def __init__(self, name: str, engine: Engine = _by_regex, lone_digits: bool = False) -> None:
        rule = _RULES[name]
        self._machine, self._source = _machine(rule), (engine, lone_digits, rule.marks_are_letters)
        self._classes, self._known = np.zeros(0x110000, np.uint8), np.zeros(0x110000 >> _BLOCK_BITS, bool)
        self._classes[:0x10000] = _classes(0, 0x10000, *self._source)
        self._fours, self._scan = _four_at_once(rule, self._classes[:128].tobytes()), pin_types(_scan)

    def find_cuts(self, data: Array, starts: Array, cuts: Array, firsts: Array) -> int:
        """Fill `cuts` with the edges of all segments, and `firsts` with each text's first segment."""
        tables = self._classes, self._known, self._machine, self._fours
        while (count := self._scan(data, starts, *tables, cuts, firsts)) < 0:
            start, stop = ~count << _BLOCK_BITS, ~count + 1 << _BLOCK_BITS
            self._classes[start:stop] = _classes(start, stop, *self._source)
            self._known[~count] = True
        return count

    def split(self, texts: pa.LargeStringArray) -> Cuts:
        data, starts = padded(*text_buffers(texts))
        edges = np.empty(len(data), np.int32)
        return data, edges[: self.find_cuts(data, starts, edges, np.empty_like(starts)) + 1]


def pattern_splitter(pattern: str) -> Splitter:
    """Cuts before and after each match, as the `regex` module finds them. Segments have any length."""
    if name := scanner_name(pattern):
        return Scanner(name).split
    find = regex.compile(pattern).finditer

    def split(texts: pa.LargeStringArray) -> Cuts:
        data, starts = padded(*text_buffers(texts))
        strings = texts.to_pylist()
        firsts = offsets_of(np.fromiter(map(len, strings), np.int64, len(strings)))
        is_edge = np.zeros(firsts[-1] + 1, bool)
        is_edge[firsts] = True
        for first, text in zip(firsts, strings, strict=False):
            is_edge[first:][np.fromiter(chain.from_iterable(m.span() for m in find(text)), np.int64)] = True
        places = np.flatnonzero(data[: starts[-1] + 1] & 0xC0 != 0x80)
        return data, places[is_edge].astype(np.int32)

    return split


@cache
def _classes(start: int, stop: int, engine: Engine, lone_digits: bool, marks_are_letters: bool) -> Array:
    codes = np.arange(start, stop, dtype="<u4")
    text, classes = codes.tobytes().decode("utf-32-le", "ignore"), np.zeros(len(codes), np.uint8)

    def matching(pattern: str) -> Array:
        return np.frombuffer(engine(pattern, text).encode("utf-32-le"), "<u4") - codes[0]

    for pattern, example in _PROPERTIES.items():
        classes[matching(pattern)] = _ALPHABET.index(example)
    if marks_are_letters:
        classes[classes == _ALPHABET.index(_MARK)] = _ALPHABET.index(_CASELESS)
    if start == 0:
        classes[matching("(?i:s)")] = _ALPHABET.index("\u017f")  # the long s, if the engine folds it
        classes[list(map(ord, _ASCII))] = list(map(_ALPHABET.index, _ASCII.values()))
    if lone_digits:
        classes[matching(NUMERIC)] = _ALONE
    return classes


def _word(rule: _Rule, char: str) -> str | None:
    """The state after the first letter of a word. None if `char` is no letter."""
    if not rule.cased:
        return "lower" if char in _UPPER + _LOWER + _CASELESS else None
    kinds = {"upper": _UPPER, "lower": _LOWER, "caseless": _CASELESS + _MARK}
    return next((state for state, members in kinds.items() if char in members), None)


def _step(rule: _Rule, state: tuple[Any, ...], char: str) -> tuple[tuple[Any, ...], int]:
    """The next state and the action. Where a pattern looks ahead, a cut is made on trial and taken back."""
    word, modern = _word(rule, char), rule.digits > 0
    sign = not word and char in _SIGNS + _MARK
    newline = modern and char == "\n"
    folded = char.casefold() if modern else char
    fresh: tuple[Any, ...]
    if word or newline:
        fresh = (word or "newline",)
    elif sign:
        fresh = ("quote", 0) if char == "'" and not rule.cased else ("sign",)
    else:
        fresh = ("digits", 1) if char == "0" else ("spaces", char, 0, 0)

    match state:
        case ("quote", undo):
            if folded == "s":
                return ("start",), undo
            after, action = _step(rule, ("sign",), char)
            if last := {"r": "e", "l": "l"}.get(folded):
                return ("contraction", last, _UNDO if action else undo, after), action
            return after, action
        case ("contraction", last, undo, otherwise):
            return (("start",), undo) if folded == last else _step(rule, otherwise, char)
        case ("sign",) if word and modern:
            return fresh, 0
        case ("sign" | "signs",) if sign or char == _MARK:
            return ("signs",), 0
        case ("sign" | "signs" | "trail",) if newline or (rule.cased and char == "/"):
            return ("trail",), 0
        case ("digits", count) if char == "0" and count != rule.digits:
            return ("digits", count + modern), 0
        case ("upper" | "lower" | "caseless" | "capitals" as kind,):
            if char == "'" and rule.cased and rule.contractions:
                return ("quote", _UNDO), _CUT
            if word == "upper" and kind in ("caseless", "capitals"):  # a word of their own, if they end it
                return ("capitals",), _CUT if kind == "caseless" else 0
            if word and kind != "lower":
                return fresh, _UNDO if kind == "capitals" else 0
            if word and word != "upper":
                return state, 0
        case ("newline",) if char in _SPACES:
            return (fresh, 0) if newline else (("spaces", char, 0, _UNDO), _CUT)
        case ("spaces", last, earlier, undo):
            if char in _SPACES:
                return (fresh, undo) if newline else (("spaces", char, _CUT_EARLIER, undo), 0)
            if last == " " and sign:
                return ("signs",), earlier
            return fresh, earlier if (word if modern else last == " ") else earlier | _CUT
    return fresh, _CUT


@cache
def _machine(rule: _Rule) -> tuple[Array, Array, Array, Array]:
    """At `state + class`: the next state, and the cuts gained before the last character and before this.

    The fourth table says whether that state is away from an apostrophe.
    """
    states: list[tuple[Any, ...]] = [("start",)]
    moves, actions = np.zeros((_STATES, _ROW), np.uint16), np.full((_STATES, _ROW), _CUT, np.int64)
    for row, state in enumerate(states):
        for column, char in enumerate(_ALPHABET):
            after, actions[row, column] = _step(rule, state, char)
            if after not in states:
                states.append(after)
            moves[row, column] = states.index(after) * _ROW
    plain = np.array([state[0] not in ("quote", "contraction") for state in states])[moves // _ROW]
    earlier = (actions >> 1 & 1) - (actions >> 2)
    return moves.ravel(), earlier.ravel(), (actions & _CUT).ravel(), plain.ravel()


@cache
def _four_at_once(rule: _Rule, ascii_classes: bytes) -> tuple[Array, Array]:
    """The machine's steps over four characters of `_PLAIN`, which most text is made of.

    The sum of `keys[place, byte]` and the state's number is an index into `steps`, or else past its end.
    A step holds the next state's number, then a bit for a cut before each of the last five characters, then
    the number of earlier cuts that it takes back.
    """
    moves, earlier, here, _ = _machine(rule)
    classes = [ascii_classes[ord(char)] for char in _PLAIN]
    keys = np.full((4, 256), 8**4 * _STATES, np.uint32)
    for byte in {*range(128)} - {ord("'")}:
        like = ord("A" if chr(byte).isupper() else "a") if chr(byte).isalpha() else byte
        keys[:, byte] = classes.index(ascii_classes[like]) * _STATES * 8 ** np.arange(3, -1, -1)
    state, mask, undone = np.arange(_STATES) * _ROW, np.zeros(_STATES, np.int64), np.zeros(_STATES, np.int64)
    highest = np.array([1 << number.bit_length() >> 1 for number in range(32)])
    for place in range(4):
        at = state[..., None, :] + np.array(classes)[:, None]
        mask, undone = mask[..., None, :], undone[..., None, :]
        undo = earlier[at] < 0
        undone = undone + (undo & (mask == 0))
        mask = mask - undo * highest[mask] | (earlier[at] > 0) << place | here[at] << place + 1
        state = moves[at]
    return keys.ravel(), (state // _ROW | mask << 5 | undone << 10).astype(np.uint16).ravel()


@kernel
def _scan(
    data: Array,
    starts: Array,
    classes: Array,
    known: Array,
    machine: Any,
    fours: Any,
    cuts: Array,
    firsts: Array,
) -> int:
    """Returns the number of segments, or the complement of a block past U+FFFF that is not `known`."""
    (moves, cuts_earlier, cuts_here, plain), (keys, steps) = machine, fours
    count = signed(0)
    for text in range(len(starts) - 1):
        firsts[text] = count
        at, end, state = starts[text], starts[text + 1], u(0)
        earlier = at
        while at < end:
            code, size = character(data, at)
            if size == 4 and not known[u(code >> _BLOCK_BITS)]:
                return ~(code >> _BLOCK_BITS)
            place = state + u(classes[u(code)])
            state = u(moves[place])
            cuts[u(count)] = earlier
            count += cuts_earlier[place]
            cuts[u(count)] = at
            count += cuts_here[place]
            earlier = at
            at += size
            if size == 1 and plain[place]:
                number = state // u(_ROW)
                while at + 4 <= end:
                    key = u(0)
                    for offset in range(4):
                        key += u(keys[u(256 * offset + data[u(at + offset)])])
                    if key >= u(8**4 * _STATES):
                        break
                    step = signed(steps[key + number])
                    count = add_places(cuts, count - (step >> 10), at - 1, step >> 5 & 31)
                    number, at = u(step & 31), at + 4
                state, earlier = number * u(_ROW), at - 1
    firsts[len(starts) - 1] = count
    cuts[count] = starts[len(starts) - 1]
    return count
