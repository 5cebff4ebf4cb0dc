"""Chooses the columns that hold the text. Their values are judged only where their names do not decide."""

from collections.abc import Callable, Sequence
from typing import Any

from ...errors import InputError, suggest
from .contents import USUAL_NAMES, Column, Kinds

Head = Callable[[], Sequence[Any]]  # reads the first rows


def choose_columns(kinds: Kinds, wanted: Sequence[str], head: Head) -> list[Column]:
    """The `wanted` columns, or one with a usual name, or the one that its values show to be the text."""
    if wanted:
        return [_find_named(kinds, name, head) for name in wanted]
    tops: list[Column] = [path for path in kinds if len(path) == 1 and kinds[path] != "other"]
    for name in USUAL_NAMES:
        if len(same := [path for path in tops if path[0].strip().lower() == name]) == 1:
            return same
    from .evidence import guess_column

    return [guess_column(kinds, rows)] if (rows := head()) else []


def refuse_twins(columns: Sequence[Column], names: Sequence[str]) -> None:
    for name, *_ in columns:
        if names.count(name) > 1:
            raise InputError(f"several columns are named {name!r}. Rename all but one.")


def _find_named(kinds: Kinds, wanted: str, head: Head) -> Column:
    names = {".".join(path): path for path in sorted(kinds, key=len, reverse=True)}
    alike = [wanted] if wanted in names else [n for n in names if n.strip().lower() == wanted.lower()]
    if len(alike) == 1 and kinds[names[alike[0]]] != "other":
        return names[alike[0]]
    from .evidence import offer

    if len(alike) == 1:
        raise InputError(f"column {wanted!r} holds no text. {offer(kinds, head())}")
    hint = suggest(wanted, names)
    raise InputError(
        f"there is no column {wanted!r}. {f'{hint} ' * hint.startswith('Did')}{offer(kinds, head())}"
    )
