"""What the readers of all formats share: their options, the kinds of columns, and what they give."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ...read.files import Records

COLUMNAR = {"parquet", "arrow"}
PLAIN = {"text", "unknown", "repository"}
USUAL_NAMES = ("raw_text", "text", "content", "body_text", "normalized_text")
TURN_KEYS = ({"role", "content"}, {"from", "value"})
EVIDENCE = 50  # values of each column that decide whether it holds text too

Column = tuple[str, ...]
# By path: "string", "chat", "list" (of strings), "inner" (any of those inside a list) or "other".
Kinds = dict[Column, str]


class Refusal(InputError):
    """A fault that `on_error="skip"` must not answer by leaving out the whole file."""


@dataclass(frozen=True)
class ReadOptions:
    text_column: str | list[str] | None
    text_unit: str | None
    encoding: str
    on_error: str
    batch_size: int
    column_names: list[str] | None = None

    @property
    def wanted(self) -> list[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column or []

    @property
    def names(self) -> set[str]:
        """The names, in lower case, that a text column is expected to have."""
        return {name.lower() for name in self.wanted or USUAL_NAMES}

    def settings(self) -> dict[str, Any]:
        """Those that affect the result."""
        return {name: value for name, value in asdict(self).items() if name != "batch_size"}


@dataclass
class Contents:
    """The values of the text `columns`: numbered `records`, or for a column of Arrow strings, `arrays`.

    A value is as the file has it, so a chat is its list of turns; `chats` says that there are such.
    `unread` has the columns beside a chat that hold text too, and is complete once `records` has ended.
    """

    records: Records = field(default_factory=lambda: iter(()))
    columns: list[Column] = field(default_factory=list)
    arrays: Iterator[tuple[int, pa.Array]] | None = None
    structured: bool = True
    chats: bool = False
    unread: list[str] = field(default_factory=list)


def is_usual(path: Column) -> bool:
    return path[0].strip().lower() in USUAL_NAMES


def is_turn(keys: Iterable[str]) -> bool:
    return any(map(set(keys).issuperset, TURN_KEYS))


def name_kind(depth: int, chat: bool, inner: bool) -> str:
    """The kind of strings or turns that lie `depth` lists deep in a field, which is `inner` in a list."""
    return "inner" if inner or depth > 1 else "chat" if chat else "list" if depth else "string"
