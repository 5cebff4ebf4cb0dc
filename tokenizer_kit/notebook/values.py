"""Reads the value of a parameter as it was meant, though a shell gives only text and numbers."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from ..errors import OptionError, is_url, without_secrets
from ..read.discovery import as_paths
from . import session

_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_OFF = ("false", "no", "none", "null", "off")
_TOKEN_LISTS = ("special_tokens", "user_symbols", "allowed_special")
_PLAIN_LIST = re.compile(r"\[([^][{}'\"]+)\]")
_TEXTS = ("text", "word", "search", *_TOKEN_LISTS)
_SWITCH = re.compile(r"[?&]\w+=(true|false|0|1)(?=&|$)")  # as in ?download=true, which is no secret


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
