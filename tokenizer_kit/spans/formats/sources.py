"""What the annotation readers share: a call's state, places in errors, and checked offsets."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Literal, TypeAlias

from ...errors import InputError
from ..document import Range, as_range

Unit: TypeAlias = Literal["code_point", "utf16", "utf8"]
_UNITS: dict[Unit, str] = {"code_point": "code points", "utf16": "UTF-16 units", "utf8": "UTF-8 bytes"}


@dataclass
class Reading:
    """The options of one call, and what its readers have to tell the caller."""

    unit: Unit
    tag_names: list[str] | None
    used_tag_names: bool = False
    used_unit: bool = False
    skipped: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    """Rows, for each field that looks like annotations and stays in the metadata."""
    doubt: str = ""
    text_field: str = ""
    """The field that an earlier Label Studio task's spans were on."""

    def offsets(self, text: str) -> "Offsets":
        """For a text whose annotations are given as offsets."""
        self.used_unit = True
        return Offsets(text, self.unit)


@contextmanager
def at(path: Path, place: str, expected: str) -> Iterator[None]:
    """Name the file and the place in an error. `expected` describes a well-formed record."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, {place}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else f"this is malformed ({error})"
        raise InputError(f"{path}, {place}: {cause}. Expected {expected}.") from None


def named_tags(key: str, ids: list[int], names: list[str] | None) -> list[str]:
    if names is None:
        raise InputError(
            f"{key!r} holds numbers, and the file does not say which tags they stand for. "
            'Pass their names in order, as in tag_names=["O", "B-PER", "I-PER"].'
        )
    if wrong := [id for id in ids if not 0 <= id < len(names)]:
        raise InputError(f"{key!r} holds {wrong[0]}, but there are {len(names)} tag_names, counted from 0.")
    return [names[id] for id in ids]


def width(text: str, unit: Unit) -> int:
    if unit == "code_point":
        return len(text)
    codec, size = ("utf-16-le", 2) if unit == "utf16" else ("utf-8", 1)
    return len(text.encode(codec, "surrogatepass")) // size


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


class Offsets:
    """Turns a file's offsets into code points of `text`."""

    def __init__(self, text: str, unit: Unit) -> None:
        if not isinstance(text, str):
            raise InputError(f"The text is a string, not {text!r:.80}.")
        self.text, self.unit = text, unit

    def ranges(self, pairs: Sequence[Sequence[int]], quoted: str | None = None) -> list[Range]:
        """`quoted` is the text that the file gives for the ranges, with a space between them."""
        given = list(map(as_range, pairs))
        found = self._convert(given)
        if found is not None and (quoted is None or self.spells(given, quoted)):
            return found
        where = ";".join(f"{start} {end}" for start, end in given)
        if found is None:
            size = f"{width(self.text, self.unit):,} {_UNITS[self.unit]}"
            problem = f"The offsets {where} lie outside the text ({size}) or inside a character."
        else:
            problem = f"The offsets {where} hold {self._quote(found)!r:.80}, not {quoted!r:.80}."
        raise InputError(f"{problem} {self._cause(given, quoted)}")

    def holds(self, start: int, end: int) -> str | None:
        """The text of a range, if it has one."""
        found = self._convert([as_range((start, end))])
        return None if found is None else self._quote(found)

    def fit_words(self, given: list[Range]) -> bool:
        """Whether each range starts and ends with a word or a mark, and cuts none."""
        found, text = self._convert(given), self.text
        return found is not None and not any(
            text[start:end] != text[start:end].strip()
            or any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in (start, end))
            for start, end in found
        )

    @cached_property
    def _positions(self) -> dict[int, int]:
        edges = accumulate((width(character, self.unit) for character in self.text), initial=0)
        return {edge: position for position, edge in enumerate(edges)}

    def _convert(self, given: list[Range]) -> list[Range] | None:
        if self.unit == "code_point":
            return given if all(end <= len(self.text) for _, end in given) else None
        known = self._positions
        found = [(known[start], known[end]) for start, end in given if start in known and end in known]
        return found if len(found) == len(given) else None

    def _quote(self, found: list[Range]) -> str:
        return " ".join(self.text[start:end] for start, end in found)

    def spells(self, given: list[Range], quoted: str) -> bool:
        """A line of a file cannot quote a line end, and editors strip it: all whitespace is alike."""
        found = self._convert(given)
        return found is not None and _words(self._quote(found)) == _words(quoted)

    def _cause(self, given: list[Range], quoted: str | None) -> str:
        """Try each usual accident, and name the first that explains the offsets."""
        if quoted is None:
            return "If they count in another unit, set offset_unit."
        for unit, name in _UNITS.items():
            if Offsets(self.text, unit).spells(given, quoted):
                return f"They fit as {name}: pass offset_unit={unit!r}."
        bare = self.text.removeprefix("\ufeff")
        unix = bare.replace("\r\n", "\n")
        accidents = {
            "without the text's BOM: save the text without it": bare,
            "with LF line ends, and the text has CRLF: save it with LF": self.text.replace("\r\n", "\n"),
            "without the text's BOM and CRLF line ends: save it with LF and no BOM": unix,
            "with CRLF line ends, and the text has LF: save it with CRLF": unix.replace("\n", "\r\n"),
            "with a BOM, which the text has lost: put it back": "\ufeff" + bare,
        }
        for cause, text in accidents.items():
            if Offsets(text, self.unit).spells(given, quoted):
                return f"They were probably counted {cause}."
        composed = unicodedata.normalize("NFC", self.text)
        if Offsets(composed, self.unit).spells(given, quoted):
            return "They fit the text in Unicode's composed form: normalize it to NFC."
        longer = self._convert([(start, end + 1) for start, end in given])
        if longer and self._quote(longer) == quoted:
            return "The end seems to be inclusive: add 1 to it."
        return "The text may have been edited or normalized after it was annotated."
