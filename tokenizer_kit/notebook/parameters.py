"""A notebook's parameters: its annotated variables, checked and converted to what was meant."""

import ast
import inspect
import os
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from ..errors import OptionError, suggest, warn, without_secrets
from . import session
from .views import show_table

Stage = Callable[..., Any]

_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_OFF = ("false", "no", "none", "null", "off")
_TOKEN_LISTS = ("special_tokens", "user_symbols", "allowed_special")
_PLAIN_LIST = re.compile(r"\[([^][{}'\"]+)\]")
_ADDED_BY_PAPERMILL = ("PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH")


def check_parameters(*stages: Stage) -> None:
    """Check and convert the notebook's parameters in place, show them, and turn on progress bars.

    A parameter is a variable with an annotation, such as `vocab_size: int = 32_000`. Under papermill, any
    other value that is set between the parameters and this call is refused as a misspelt `-p`.

    Args:
        stages: The functions that the notebook will call. A value that the last would refuse then fails
            before the first has run.
    """
    check(stages)


def check(stages: Sequence[Stage], also: Sequence[str] = ()) -> None:
    """The names in `also` count as parameters if they are set, even without an annotation."""
    first = session.begin()
    namespace, types = session.namespace(), declared()
    if not types:
        raise OptionError(
            "No parameters are set. Run the notebook's first code cell, which declares them. From Python "
            "3.14 on, it must start with `from __future__ import annotations`, or their types are not kept."
        )
    if first and not session.attended():
        _refuse_unknown([*types, *also])
    types |= {name: Any for name in also if name in namespace and name not in types}
    hints = _hints(stages)
    for name, kind in types.items():
        try:
            namespace[name] = convert(name, namespace[name], kind, hints.get(name, ()))
        except OptionError as error:
            if name in hints or not session.attended():
                raise
            # It may be a person's own variable, whose annotation Python does not enforce.
            warn(str(error))
    unset = [name for name in types if session.is_plain(namespace[name]) and namespace[name] in (None, [])]
    given = {name: without_secrets(repr(namespace[name])) for name in types if name not in unset}
    settings = pd.DataFrame({"parameter": list(given), "value": list(given.values())})
    session.parameters_checked()
    show_table(settings, note=f"Not set: {', '.join(unset)}." if unset else "")


def declared() -> dict[str, Any]:
    """The type of each annotated variable that has a value. One that names no known type takes anything."""
    namespace, types = session.namespace(), {}
    for name, written in namespace.get("__annotations__", {}).items():
        if name in namespace and not name.startswith("_"):
            types[name] = Any
            holder = type("Parameter", (), {"__annotations__": {name: written}})
            with suppress(NameError, SyntaxError, TypeError, AttributeError):
                types |= typing.get_type_hints(holder, dict(vars(typing)), {})
    return types


def parameter(name: str) -> Any:
    """A parameter of the running notebook. None if it has no such one, or there is no notebook."""
    with suppress(OptionError):
        return session.namespace()[name] if name in declared() else None
    return None


def option_names(stage: Stage) -> list[str]:
    return [
        name for name, each in inspect.signature(stage).parameters.items() if each.default is not each.empty
    ]


def _refuse_unknown(known: Sequence[str]) -> None:
    """papermill only warns. It sets its values after the declared ones, and a namespace keeps that order."""
    namespace, annotated = session.namespace(), declared()
    for name in reversed(list(namespace)):
        if name in annotated:
            return
        ours = name.startswith("_") or name in (*known, *_ADDED_BY_PAPERMILL)
        if not ours and session.is_plain(namespace[name]):
            raise OptionError(
                f"This notebook has no parameter {name!r}. {suggest(name, known)} "
                "A variable of your own needs an annotation, or a place below this cell."
            )


def _hints(stages: Sequence[Stage]) -> dict[str, list[Any]]:
    """For each option, its type in every stage that has it."""
    hints: dict[str, list[Any]] = {}
    for stage in stages:
        for name, kind in typing.get_type_hints(stage, include_extras=True).items():
            # Each stage has formats of its own, and a notebook's is that of its last.
            hints[name] = [kind] if name == "format" else [*hints.get(name, ()), kind]
    return hints


def options_of(stage: Stage, leave_out: Sequence[str] = ()) -> dict[str, Any]:
    """The variables that are named as options of `stage`, converted."""
    namespace, types, hints = session.namespace(), declared(), _hints([stage])
    taken = [name for name in inspect.signature(stage).parameters if name not in leave_out]
    names = [name for name in taken if name in types or (name in namespace and name in option_names(stage))]
    return {name: convert(name, namespace[name], types.get(name, Any), hints.get(name, ())) for name in names}


def convert(name: str, value: Any, kind: Any, stage_kinds: Sequence[Any] = ()) -> Any:
    """`value` as `kind`, if it fits the stages too. An object, such as a DataFrame, stays as it is."""
    if not session.is_plain(value):
        return value
    own, *others = (TypeAdapter(each, config=_CONFIG) for each in (kind, *stage_kinds))
    problems = []
    for reading in _readings(value, tokens=name in _TOKEN_LISTS):
        try:
            converted = own.validate_python(reading)
            taken = [other.validate_python(converted) for other in others]
        except ValidationError as error:
            problems.append(error.errors()[0])
        else:
            # A stage may read "false" as None, and then a cell's `if` must agree with it.
            return None if any(each is None for each in taken) else converted
    problem = problems[0]
    example = {"list_type": """, such as '["a", "b"]'""", "dict_type": """, such as '{"a": 0.5}'"""}
    shown = without_secrets(repr(value))
    raise OptionError(f"Parameter {name}={shown:.80}: {problem['msg']}{example.get(problem['type'], '')}.")


def _readings(value: Any, *, tokens: bool) -> Iterator[Any]:
    """What `value` may stand for, the likeliest first. `-p` gives a list as text, and text as a number."""
    text = str(value).strip()
    bracketed = isinstance(value, str) and text.startswith(("[", "{"))
    if bracketed:
        try:
            yield ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            if "," in text or ":" in text:
                with suppress(yaml.YAMLError):
                    yield yaml.load(text, yaml.BaseLoader)
            # YAML takes no item that starts with "*". Among tokens, "[CLS]" is one and "[<a>]" is a list.
            plain = not os.path.lexists(text) and _PLAIN_LIST.fullmatch(text)
            if plain and (not tokens or re.fullmatch("<.+>", plain[1].strip())):
                yield [item.strip() for item in plain[1].split(",")]
    yield value
    if isinstance(value, list | tuple | dict):
        return
    yield str(value)
    with suppress(ValueError):
        yield float(text)
    if value is None or text.lower() in _OFF:
        yield None
        yield []
    elif not (bracketed and "," in text):
        yield [value]
