"""What the readers of all formats share: their options, the choice of columns, and what they give."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import InputError, suggest
from ...read.files import Records

COLUMNAR = {"parquet", "arrow"}
PLAIN = {"text", "unknown", "repository"}
USUAL_NAMES = ("raw_text", "text", "content", "body_text", "normalized_text")
WHOLE_CHATS = "(whole chats)"  # As `text_column`, it makes each document the JSON of its chat.
EVIDENCE = 50  # values of each column that decide whether it holds text too

Column = tuple[str, ...]
# By path: "string", "chat", "list" (of strings), "inner" (any of those inside a list) or "other".
Kinds = dict[Column, str]
SPLIT = re.compile(r"(?i)(data(set)?_)?split|partition")
# What a model is given before the turns of a chat.
SETUP = re.compile(
    r"(?i)(available_)?(system|tool|function|document)s?"
    r"(_?(prompt|message|instruction|definition|description|schema)s?)?"
)

Head = Callable[[], Sequence[Any]]  # reads the first rows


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


def choose_columns(kinds: Kinds, options: ReadOptions, head: Head, names: Sequence[str] = ()) -> Contents:
    """The named columns, or one with a usual name, or the one that its values show to be the text.

    `names` are all those of the file's header or schema, where one may stand twice.
    """
    splits = [path for path in kinds if kinds[path] == "string" and SPLIT.fullmatch(path[-1])]
    split = splits[0] if splits and not options.test_rows else ()
    if options.text_column == [WHOLE_CHATS]:
        return Contents(columns=[path for path in kinds if len(path) == 1], split=split)
    tops: list[Column] = [path for path in kinds if len(path) == 1 and kinds[path] != "other"]
    usual = ([path for path in tops if path[0].strip().lower() == name] for name in USUAL_NAMES)
    columns = [_find_named(kinds, name, head) for name in options.text_column or ()]
    if not (columns := columns or next((same for same in usual if len(same) == 1), [])):
        from .evidence import guess_column

        columns = [guess_column(kinds, rows)] if (rows := head()) else []
    if twins := [name for name, *_ in columns if names.count(name) > 1]:
        raise InputError(f"several columns are named {twins[0]!r}. Rename all but one.")
    chats = "chat" in map(kinds.get, columns)
    setup = find_setup(kinds, columns[0]) if chats and not options.text_column else []
    return Contents(columns=setup + columns, split=split, chats=chats)


def find_setup(kinds: Kinds, chat: Column) -> list[Column]:
    """The columns that belong to a chat's document: its system prompt, documents, and tools as a whole."""
    paths = [path for path in kinds if kinds[path] != "other" and path != chat and SETUP.fullmatch(path[0])]
    paths = [path if "document" in path[0].lower() else path[:1] for path in paths]
    return [path for path in dict.fromkeys(paths) if not path[-1].lower().endswith(("id", "url"))]


def _find_named(kinds: Kinds, wanted: str, head: Head) -> Column:
    names = {".".join(path): path for path in sorted(kinds, key=len, reverse=True)}
    alike = [wanted] if wanted in names else [n for n in names if n.strip().lower() == wanted.lower()]
    if len(alike) == 1 and (kinds[names[alike[0]]] != "other" or names[alike[0]] in find_setup(kinds, ())):
        return names[alike[0]]
    from .evidence import offer

    hint = suggest(wanted, names)
    fault = "holds no text." if len(alike) == 1 else f"is not there. {hint * hint.startswith('Did')}"
    raise InputError(f"column {wanted!r} {fault.strip()} {offer(kinds, head())}")
