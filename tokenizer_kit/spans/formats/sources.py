"""What the annotation readers share: a call's state, a file's lines, and places in errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError
from ...read import lines
from .units import Offsets, Unit


class Reading:
    """The options of a call, and what the readers of one file have learned and have to tell."""

    def __init__(self, unit: Unit | None, tag_names: list[str] | None) -> None:
        self.offsets, self.tag_names, self.used_tag_names = Offsets(unit), tag_names, False
        self.skipped: Counter[str] = Counter()
        self.unread: set[str] = set()  # fields that look like annotations
        self.text_field = ""  # the one that an earlier Label Studio task had its spans on
        self.class_names: dict[str, list[str]] = {}  # what the file says its numbers mean
        self.tag_fields: set[str] = set()  # those that hold the tag O somewhere in the file

    def name_tags(self, where: str, ids: list[int], names: Sequence[str] | None) -> list[str]:
        self.used_tag_names |= names is self.tag_names
        if names is None:
            raise InputError(
                f"{where} holds numbers, and the file does not say which tags they stand for. "
                'Pass their names in order, as in tag_names=["O", "B-PER", "I-PER"].'
            )
        if wrong := [id for id in ids if not 0 <= id < len(names)]:
            raise InputError(f"{where} holds {wrong[0]}, but there are {len(names)} tag_names, from 0 on.")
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
