"""Where tokens lie in a text, and which of them a range of characters lands on."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, compress, count, starmap
from operator import eq, itemgetter, lt
from typing import Any, Literal, TypeAlias

import regex

from ..errors import InputError
from .document import Range, check_value, extent

Inside: TypeAlias = Literal["widen", "shrink", "refuse"]
CharToToken: TypeAlias = Callable[[int], int | None]
Fit: TypeAlias = tuple[Range, Range]
"""A range of tokens, and the characters that they cover, without whitespace at the edges."""
_MARKS = re.compile("^##(?=.)|^\u0120+|\u2581")
_SPACE = re.compile(r"\s*")
_COMBINING = regex.compile(r"\p{M}+")
_MISSES = 64  # searches through a whole text cost about as much as one pass in Python


def trim_range(text: str, start: int, end: int) -> Range:
    """The range without whitespace at its edges. It is empty if there was nothing else."""
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end


def join_tokens(tokens: Sequence[str], separator: str) -> tuple[str, list[Range]]:
    """A text made of the tokens, and their offsets in it."""
    starts = accumulate((len(token) + len(separator) for token in tokens), initial=0)
    return separator.join(tokens), [(at, at + len(token)) for token, at in zip(tokens, starts, strict=False)]


def characters(text: str, offsets: Sequence[Range]) -> Range | None:
    """The text that tokens stand for, trimmed unless it is all whitespace."""
    real = [(start, end) for start, end in offsets if start < end]
    if not real:
        return None
    start, end = trim_range(text, *(whole := extent(real)))
    return (start, end) if start < end else whole


def mend_offsets(text: str, offsets: list[Range]) -> list[Range]:
    """A tokenizer's offsets, with each word's tokens holding all of the word."""
    # A space that the tokenizer put before a word shares its first character, as in tokenizers' offsets.
    for place in compress(count(), starmap(eq, offsets)):
        start = offsets[place][0]
        if place + 1 < len(offsets) and offsets[place + 1][0] == start < offsets[place + 1][1]:
            offsets[place] = start, start + 1
    # An accent or a vowel sign that the normalizer dropped goes with its letter.
    if offsets and not text.isascii() and _COMBINING.search(text):
        limits = [*map(itemgetter(0), offsets[1:]), len(text)]
        for place in compress(count(), map(lt, map(itemgetter(1), offsets), limits)):
            start, end = offsets[place]
            if text[end] != " " and start < end and (marks := _COMBINING.match(text, end, limits[place])):
                offsets[place] = start, marks.end()
    return offsets


class Ruler:
    """The tokens of a text or of one partition, searchable by character.

    They are `complete` if a tokenizer made them: it dropped what none holds, so no token is missing there.
    """

    def __init__(self, text: str, offsets: list[Range], complete: bool, own: CharToToken | None) -> None:
        self.text, self.offsets, self.complete, self.own = text, offsets, complete, own
        self.places: Sequence[int] = range(len(offsets))
        self.starts = starts = [start for start, _ in offsets]
        self.ends = ends = [end for _, end in offsets]
        if any(map(eq, starts, ends)):
            self.places = [place for place, (start, end) in enumerate(offsets) if start < end]
            self.starts = starts = [starts[place] for place in self.places]
            self.ends = ends = [ends[place] for place in self.places]
        # A normalizer that reorders combining marks leaves offsets out of order.
        if sorted(starts) != starts or sorted(ends) != ends:
            self.starts = list(accumulate(reversed(starts), min))[::-1]
            self.ends = list(accumulate(ends, max))

    def touching(self, start: int, end: int) -> Range:
        """The tokens that share a character with the range."""
        first, stop = bisect_right(self.ends, start), bisect_left(self.starts, end)
        return (self.places[first], self.places[stop - 1] + 1) if first < stop else (0, 0)

    def fit(self, start: int, end: int, core: Range, inside: Inside) -> Fit | str:
        """Where a range lands, or the reason why it cannot. `core` is the range trimmed."""
        if self.own:
            return self._follow(self.own(start), self.own(end - 1), core, inside)
        starts, ends = self.starts, self.ends
        first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
        if first > last:
            return "no_token"
        covered = starts[first], ends[last]
        if covered != core and (covered := trim_range(self.text, *covered)) != core:
            if inside == "shrink":
                return self._shrink(first, last, core)
            missing = not self.complete and (covered[0] > core[0] or covered[1] < core[1])
            apart = max(covered[0], core[0]) >= min(covered[1], core[1])
            if missing or apart or self.touching(*core) == (0, 0):
                return "no_token"  # the tokens hold only part of it, or only the whitespace around it
            if inside == "refuse" and (covered[0] < core[0] or covered[1] > core[1]):
                return "inside_token"
        return (self.places[first], self.places[last] + 1), covered

    def _shrink(self, first: int, last: int, core: Range) -> Fit | str:
        starts, ends = self.starts, self.ends
        # A token that goes takes with it the others that hold bytes of the same character.
        low, high = core
        while first <= last and starts[first] < low and self.text[starts[first] : low].strip():
            low = max(low, ends[first])
            first += 1
        while first <= last and ends[last] > high and self.text[high : ends[last]].strip():
            high = min(high, starts[last])
            last -= 1
        if first <= last:
            covered = trim_range(self.text, starts[first], ends[last])
            if covered[0] < covered[1]:
                return (self.places[first], self.places[last] + 1), covered
        return "inside_token"

    def _follow(self, first: int | None, last: int | None, core: Range, inside: Inside) -> Fit | str:
        """The tokens are those that the caller named, and their offsets only tell whether the span grew."""
        if first is None or last is None or first > last:
            return "no_token"
        if first < 0 or last >= len(self.offsets):
            raise InputError(f"char_to_token gave {first, last}, but there are {len(self.offsets):,} tokens.")
        low, high = trim_range(self.text, self.offsets[first][0], self.offsets[last][1])
        covered = (min(low, core[0]), max(high, core[1])) if low < high else core
        return "inside_token" if inside == "refuse" and covered != core else ((first, last + 1), covered)


def place_tokens(text: str, tokens: Any, offsets: Any) -> tuple[list[str], list[Range]]:
    """Tokens and their offsets, from either or both."""
    if offsets is None:
        tokens = check_value("tokens", tokens)
        return tokens, list(_find_tokens(text, tokens))
    offsets = list(check_value("offsets", offsets))
    tokens = [text[start:end] for start, end in offsets] if tokens is None else check_value("tokens", tokens)
    if len(tokens) != len(offsets):
        raise InputError(f"There are {len(tokens):,} tokens but {len(offsets):,} offsets. Give one for each.")
    starts = [start for start, end in offsets if start < end]
    if starts != sorted(starts) or any(end > len(text) for _, end in offsets):
        raise InputError(
            f"The offsets {offsets!r:.80} do not fit a text that has {len(text):,} characters. Give code "
            "points from left to right, with (0, 0) for tokens that are not part of the text."
        )
    return tokens, offsets


@cache
def _fold(character: str) -> str:
    """What is left of a character without its case, accents and compatibility form."""
    parts = unicodedata.normalize("NFKD", character).casefold()
    return "".join(part for part in parts if unicodedata.category(part) != "Mn")


def _fold_token(token: str) -> str:
    return "".join(map(_fold, _MARKS.sub(" ", token).strip()))


def _find_tokens(text: str, tokens: list[str]) -> Iterator[Range]:
    """Each token's range, from left to right: as written where that fits, else in the folded text."""
    cursor, folded = 0, None
    within = 0  # where a token ended in the folded text, if inside a character that folds to several
    for token in tokens:
        start, form = cursor, token
        if not text.startswith(form, start):
            start = _SPACE.match(text, cursor).end()  # type: ignore[union-attr]
            form = token if text.startswith(token, start) else _MARKS.sub(" ", token).strip()
        if form and not within and text.startswith(form, start):
            yield start, (cursor := start + len(form))
            continue
        folded, form = folded or _Folded(text, tokens), _fold_token(token)
        origins, start = folded.origins, cursor
        if form and (found := folded.find(form, within or bisect_left(origins, cursor))) >= 0:
            stop = found + len(form)
            start, cursor = origins[found], max(origins[stop], origins[stop - 1] + 1)
            within = stop if origins[stop] < cursor else 0
        yield start, cursor


class _Folded:
    """A folded text. `origins` says where each of its characters and its end came from."""

    def __init__(self, text: str, tokens: list[str]) -> None:
        parts = list(map(_fold, text))
        self.text, self.tokens = "".join(parts), tokens
        self.origins = [*(at for at, part in enumerate(parts) for _ in part), len(parts)]
        self.last: dict[str, int] = {}  # where a form occurs last, if that is known, or -1
        self.misses: Counter[int] = Counter()  # searches in vain, by the length of the form

    def find(self, form: str, begin: int) -> int:
        """After many misses, one pass finds all the forms of this length, so that the time stays linear."""
        if self.last.get(form, begin) < begin:
            return -1
        if (found := self.text.find(form, begin)) < 0:
            self.last[form] = -1
            self.misses[size := len(form)] += 1
            if self.misses[size] == _MISSES:
                forms = {each: -1 for each in map(_fold_token, set(self.tokens)) if len(each) == size}
                parts = (self.text[at : at + size] for at in range(len(self.text)))
                self.last |= forms | {part: at for at, part in enumerate(parts) if part in forms}
        return found
