"""Chooses the columns to read. Their values are judged only where their names do not decide."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from ...errors import InputError, suggest
from .contents import USUAL_NAMES, WHOLE_CHATS, Column, Contents, Kinds, ReadOptions

SPLIT = re.compile(r"(?i)(data(set)?_)?split|partition")
# What a model is given before the turns of a chat.
SETUP = re.compile(
    r"(?i)(available_)?(system|tool|function|document)s?"
    r"(_?(prompt|message|instruction|definition|description|schema)s?)?"
)

Head = Callable[[], Sequence[Any]]  # reads the first rows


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
