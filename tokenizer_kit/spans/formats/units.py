"""A file's offsets as code points, checked against its quotes and against the other units."""

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Literal, TypeAlias

from ...errors import InputError
from ..document import Range, check_value

Unit: TypeAlias = Literal["code_point", "utf16", "utf8"]
_UNITS: dict[Unit, str] = {"code_point": "code points", "utf16": "UTF-16 units", "utf8": "UTF-8 bytes"}
_ACCIDENTS = (
    "Set offset_unit if they count in another unit. Else see whether the end is inclusive, or whether the "
    "text's line ends (CRLF), BOM or accents (NFC) changed after it was annotated."
)
_HOPELESS = -20  # a unit that is this many spans behind is not tried any more


class Offsets:
    """Reads a file's offsets in the `given` unit, or else as code points if no other fits as well."""

    def __init__(self, given: Unit | None) -> None:
        self.given, self.used = given, False
        self.unit: Unit = given or "code_point"
        # For each unit that is still possible, by how many spans on whole words it leads code points.
        self._leads: dict[Unit, int] = {} if self.given else {"utf16": 0, "utf8": 0}
        self._examples: dict[Unit, str] = {}

    def ranges(self, text: str, pairs: Sequence[Sequence[int]], quoted: str | None = None) -> list[Range]:
        """`quoted` is the text that the file gives for the ranges, with a space between them."""
        given, self.used = list(check_value("offsets", pairs)), True
        if (found := convert(text, self.unit, given, quoted)) is not None:
            if self._leads and not text.isascii():
                self._weigh(text, given, quoted)
            return found
        problem = f"lie outside the text ({width(text, self.unit):,} {_UNITS[self.unit]}) or cut a letter"
        if (found := convert(text, self.unit, given)) is not None:
            problem = f"hold {_quote(text, found)!r:.80}, not {quoted!r:.80}"
        fitting = [unit for unit in _UNITS if quoted is not None and convert(text, unit, given, quoted)]
        fix = f"They fit as {_UNITS[fitting[0]]}: pass offset_unit={fitting[0]!r}." if fitting else _ACCIDENTS
        raise InputError(f"The offsets {';'.join(f'{start} {end}' for start, end in given)} {problem}. {fix}")

    def _weigh(self, text: str, given: list[Range], quoted: str | None) -> None:
        for unit, lead in list(self._leads.items()):
            if (other := convert(text, unit, given, quoted)) is None or lead <= _HOPELESS:
                del self._leads[unit]
            elif other != given:
                self._leads[unit] += (gain := fit_words(text, other) - fit_words(text, given))
                if gain >= 0 and unit not in self._examples:
                    self._examples[unit] = f"{_quote(text, other)!r:.60} for {_quote(text, given)!r:.60}"

    def check_file(self, path: object) -> None:
        if units := [unit for unit in self._examples if self._leads.get(unit, -1) >= 0]:
            unit = max(units, key=self._leads.__getitem__)
            raise InputError(
                f"{path}: the offsets may count {_UNITS[unit]} and not code points, which would give "
                f"{self._examples[unit]}. Pass offset_unit={unit!r} if so, and else offset_unit='code_point'."
            )


def width(text: str, unit: Unit) -> int:
    if unit == "code_point":
        return len(text)
    codec, size = ("utf-16-le", 2) if unit == "utf16" else ("utf-8", 1)
    return len(text.encode(codec, "surrogatepass")) // size


def convert(text: str, unit: Unit, given: list[Range], quoted: str | None = None) -> list[Range] | None:
    """The ranges in code points, or None if the text has no such ranges or they do not spell `quoted`."""
    known = range(len(text) + 1) if unit == "code_point" else _positions(text, unit)
    found = [(known[start], known[end]) for start, end in given if start in known and end in known]
    if len(found) < len(given):
        return None
    spelled = quoted is None or (held := _quote(text, found)) == quoted or _words(held) == _words(quoted)
    return found if spelled else None


def fit_words(text: str, ranges: list[Range]) -> bool:
    """Whether each range starts and ends with a word or a sign, and cuts none."""
    edges = (edge for pair in ranges for edge in pair if 0 < edge < len(text))
    cuts = any(_script(text[edge - 1]) == _script(text[edge]) != "" for edge in edges)
    return not cuts and all(text[start:end] == text[start:end].strip() for start, end in ranges)


@cache
def _script(character: str) -> str:
    """Such as "LATIN" or "HIRAGANA", and empty for what is no part of a word."""
    return unicodedata.name(character, "").split(" ")[0] * (unicodedata.category(character)[0] in "LMN")


@lru_cache(maxsize=2)
def _positions(text: str, unit: Unit) -> dict[int, int] | range:
    if width(text, unit) == len(text):
        return range(len(text) + 1)
    edges = accumulate((width(character, unit) for character in text), initial=0)
    return {edge: position for position, edge in enumerate(edges)}


def _quote(text: str, ranges: list[Range]) -> str:
    return " ".join(text[start:end] for start, end in ranges)


def _words(text: str) -> list[str]:
    """A line of a file cannot quote a line end, and editors strip it: all whitespace is alike."""
    return unicodedata.normalize("NFC", text).split()
