"""A notebook's parameters: its annotated variables, which are checked, shown and passed on to the stages."""

import ast
import dis
import inspect
import os
import re
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from types import FrameType
from typing import Any

import pandas as pd
import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from ..corpus.indexing.index import build_index
from ..errors import OptionError, is_url, suggest, warn, without_secrets
from ..markup import paragraph, table_html
from ..read.discovery import as_paths
from ..storage.output import running
from . import provenance, session
from .showing.views import show_html

Stage = Callable[..., Any]

_UNSET: tuple[Any, ...] = (None, "", [], {})
_usual: dict[str, Any] = {}  # each option's default in the first stage that has one
_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_OFF = ("false", "no", "none", "null", "off")
_TOKEN_LISTS = ("special_tokens", "user_symbols", "allowed_special")
_PLAIN_LIST = re.compile(r"\[([^][{}'\"]+)\]")
_TEXTS = ("text", "word", "search", *_TOKEN_LISTS)
_SWITCH = re.compile(r"[?&]\w+=(true|false|0|1)(?=&|$)")  # as in ?download=true, which is no secret


def check_parameters(*stages: Stage, notebook: str | None = None) -> None:
    """Check and convert the notebook's parameters in place, show them, and turn on progress bars.

    A parameter is a variable with an annotation, such as `vocab_size: int = 32_000`. Under papermill, any
    other value that is set between the parameters and this call is refused as a misspelt `-p`.

    >>> nb.check_parameters(tk.ingest, tk.train)  # outside a notebook
    Traceback (most recent call last):
    tokenizer_kit.errors.OptionError: No parameters are set...

    Args:
        stages: The functions that the notebook will call. A value that the last would refuse then fails
            before the first has run.
        notebook: The name under which it owns the files that it writes. By default, the stages' names.
    """
    first = session.shell() and session.begin(provenance.begin_cell, provenance.end_cell)
    namespace, types = session.namespace(), declared()
    if not types:
        raise OptionError(
            "No parameters are set. Run the notebook's first code cell, which declares them. From Python "
            "3.14 on, it must start with `from __future__ import annotations`, or their types are not kept."
        )
    if first and not session.attended():
        # papermill only warns. It sets its values after the declared ones, and a namespace keeps that order.
        for name in takewhile(lambda name: name not in types, reversed(list(namespace))):
            if not name.startswith(("_", "PAPERMILL_")) and session.is_plain(namespace[name]):
                raise OptionError(
                    f"This notebook has no parameter {name!r}. {suggest(name, list(types))} "
                    "A variable of your own needs an annotation, or a place below this cell."
                )
    running.notebook = notebook or " ".join(stage.__name__ for stage in stages)
    _usual.clear()
    hints: dict[str, list[Any]] = {}  # each option's type in every stage that has it
    for stage in stages:
        kinds = typing.get_type_hints(stage, include_extras=True)
        for name, default in _defaults(stage).items():
            _usual[name] = default if _usual.get(name) is None else _usual[name]
            # Each stage has formats of its own, and a notebook's is that of its last.
            hints[name] = [*([] if name == "format" else hints.get(name, ())), kinds.get(name, Any)]
    for name, kind in types.items():
        try:
            namespace[name] = convert(name, namespace[name], kind, hints.get(name, ()))
        except OptionError as error:
            if name in hints or not session.attended():
                raise
            # It may be a person's own variable, whose annotation Python does not enforce.
            warn(str(error))
        namespace[name] = resolve_places(name, namespace[name])
    values = {name: without_secrets(repr(namespace[name])) for name in types}
    given = ", ".join(f"{name}={values[name]:.200}" for name in _changed())
    line = f"Parameters: {given}. The rest have their defaults." if given else "All parameters are defaults."
    table = table_html(pd.DataFrame(values.items(), columns=["parameter", "value"]))
    show_html(f"{paragraph(line)}<details><summary>All parameters</summary>{table}</details>", line)


def options(stage: Stage) -> dict[str, Any]:
    """The notebook's parameters that `stage` takes, less those that the surrounding call passes itself.

    >>> tk.train(index, vocab_size=300, **nb.options(tk.train)).vocab_size
    300
    """
    provenance.refuse_outdated()
    namespace, taken = session.namespace(), inspect.signature(stage).parameters
    names = (taken.keys() & declared()) - _passed_by_call(sys._getframe(1), stage)
    provenance.names_read.update(names)
    # `tk.train` takes these from its index, and would count their defaults as choices.
    counting = _defaults(build_index) if "index" in taken else {}
    chosen = (name for name in sorted(names) if name not in counting or namespace[name] != counting[name])
    return {name: namespace[name] for name in chosen}


def refuse_given(*names: str, because: str) -> None:
    """Refuse any of the parameters `names` that is not at its default, since it could have no effect.

    >>> nb.refuse_given("steps", because="there is no model")
    """
    if given := [name for name in _changed(surely=True) if name in names]:
        raise OptionError(f"{', '.join(given)} would have no effect, because {because}.")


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
    return session.namespace().get(name) if name in session.namespace().get("__annotations__", ()) else None


def _defaults(stage: Stage) -> dict[str, Any]:
    known = (each for each in inspect.signature(stage).parameters.values() if each.default is not each.empty)
    return {one.name: list(one.default) if isinstance(one.default, tuple) else one.default for one in known}


def _passed_by_call(frame: FrameType, stage: Stage) -> set[Any]:
    """The arguments of the call around `**nb.options(stage)`. Under `%%time` only its bytecode is there."""
    steps = list(dis.get_instructions(frame.f_code))
    later = (step for step in steps if step.offset > frame.f_lasti and step.opname == "DICT_MERGE")
    call = next((step.positions for step in later), None)
    # What collects the arguments has the position of the whole call: first the positional ones, then names.
    own = [step for step in steps if step.positions == call and step.opname in ("BUILD_TUPLE", "LOAD_CONST")]
    if not own or own[0].offset > frame.f_lasti:
        return set()
    positional, *keywords = (step.argval for step in own)
    passed = {name for each in keywords for name in (each if isinstance(each, tuple) else [each])}
    called = (step.argval for step in steps if step.positions and call and step.positions[::2] == call[::2])
    if stage.__name__ in called:
        count = positional if isinstance(positional, int) else len(positional)
        passed.update(list(inspect.signature(stage).parameters)[:count])
    return passed


def _changed(*, surely: bool = False) -> list[str]:
    """The parameters that differ from what their cell declares or, if it was edited, from their stage's.

    One that no stage takes may have been edited too. Unless `surely`, it counts if it has any value.
    """
    namespace, written, changed = session.namespace(), {}, []
    for source in namespace.get("In", ()):
        with suppress(SyntaxError, ValueError):
            for node in ast.parse(source).body:
                if isinstance(node, ast.AnnAssign) and node.value:
                    written[ast.unparse(node.target)] = ast.literal_eval(node.value)
    for name in declared():
        value = namespace[name]
        given = not session.is_plain(value) or value != written.get(name, value)
        if given or (value not in _UNSET and value != _usual.get(name, value if surely else False)):
            changed.append(name)
    return changed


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


def resolve_places(name: str, value: Any) -> Any:
    """`value` with each `env:NAME` replaced by that variable. A URL that holds a secret is refused."""
    if isinstance(value, dict):
        return {key: resolve_places(name, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        items = [resolve_places(name, each) for each in value]
        return as_paths(items) if name.endswith("source") else items  # `ingest` could take them for text
    if not isinstance(value, str) or name in _TEXTS:
        return value
    if variable := re.fullmatch(r"env:(\w+)", value):
        if not (value := os.environ.get(variable[1])):
            raise OptionError(f"Parameter {name}: the environment variable {variable[1]} is not set.")
    elif is_url(value) and without_secrets(bare := _SWITCH.sub("", value)) != bare:
        if session.attended() and value in os.environ.values():  # as when the check is run a second time
            return value
        raise OptionError(
            f"Parameter {name}: {without_secrets(value)} has a login or a query, which a notebook stores "
            "with its parameters. Delete it from this notebook, put the URL in an environment variable "
            "such as MY_URL, and give env:MY_URL in its place."
        )
    return value
