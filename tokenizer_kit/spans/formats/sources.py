"""What the annotation readers share: a call's state, a file's lines, and places in errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ...read import lines
from .units import Offsets


@dataclass
class Reading:
    """The options of one call, and what its readers have to tell the caller."""

    offsets: Offsets
    tag_names: list[str] | None
    used_tag_names: bool = False
    skipped: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)  # rows, for each field that looks like annotations
    text_field: str = ""  # the one that an earlier Label Studio task of this file had its spans on
    class_names: dict[str, list[str]] = field(default_factory=dict)  # what this file says its numbers mean
    tag_fields: set[str] = field(default_factory=set)  # those that hold the tag O somewhere in this file

    def name_tags(self, where: str, ids: list[int], names: Sequence[str] | None) -> list[str]:
        self.used_tag_names |= names is self.tag_names
        if names is None:
            raise InputError(
                f"{where} holds numbers, and the file does not say which tags they stand for. "
                'Pass their names in order, as in tag_names=["O", "B-PER", "I-PER"].'
            )
        if wrong := [id for id in ids if not 0 <= id < len(names)]:
            raise InputError(
                f"{where} holds {wrong[0]}, but there are {len(names)} tag_names, counted from 0."
            )
        return [names[id] for id in ids]


def read_lines(path: Path) -> list[str]:
    """An annotation's text holds no CR, so that ends a line too."""
    return [part for line in lines.read_lines(path) or [""] for part in line.split("\r")]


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
