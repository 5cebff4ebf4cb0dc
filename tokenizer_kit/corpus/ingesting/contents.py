"""What the readers of all formats share: their options, the kinds of columns, and what they give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...errors import InputError
from ...read.files import Records

COLUMNAR = {"parquet", "arrow"}
PLAIN = {"text", "unknown", "repository"}
USUAL_NAMES = ("raw_text", "text", "content", "body_text", "normalized_text")
WHOLE_CHATS = "(whole chats)"  # As `text_column`, it makes each document the JSON of its chat.
EVIDENCE = 50  # values of each column that decide whether it holds text too

Column = tuple[str, ...]
# By path: "string", "chat", "list" (of strings), "inner" (any of those inside a list) or "other".
Kinds = dict[Column, str]


class Refusal(InputError):
    """A fault that `on_error="skip"` must not answer by leaving out the whole file."""


@dataclass(frozen=True)
class ReadOptions:
    """Those of `ingest`. With `test_rows`, rows that are marked as a test split are read too."""

    text_column: list[str] | None
    text_unit: str | None
    encoding: str
    on_error: str
    batch_size: int
    column_names: list[str] | None = None
    test_rows: bool = False

    @property
    def names(self) -> set[str]:
        """The names, in lower case, that a text column is expected to have."""
        return {name.lower() for name in self.text_column or USUAL_NAMES}

    def is_plain(self, columns: list[Column], kinds: Kinds) -> bool:
        """Whether a row's text is one string, so that many rows can come as `Strings`."""
        return [*map(kinds.get, columns)] == ["string"] and self.text_column != [WHOLE_CHATS]


@dataclass
class Contents:
    """A file's numbered `records`, each as the file has it, and the `columns` in which those have their text.

    A record may be `Strings`, which is faster. `reached` tells how much of the stored file has been read.
    """

    records: Records = field(default_factory=lambda: iter(()))
    columns: list[Column] = field(default_factory=list)
    split: Column = ()
    chats: bool = False
    reached: Callable[[], int] = int


def is_usual(path: Column) -> bool:
    return path[0].strip().lower() in USUAL_NAMES


def is_turn(keys: Iterable[str]) -> bool:
    return any(map(set(keys).issuperset, (("role", "content"), ("from", "value"))))


def name_kind(depth: int, chat: bool, inner: bool) -> str:
    """The kind of strings or turns that lie `depth` lists deep in a field, which is `inner` in a list."""
    return "inner" if inner or depth > 1 else "chat" if chat else "list" if depth else "string"
