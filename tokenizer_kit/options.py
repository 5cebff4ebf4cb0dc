"""Checks the arguments of public functions against their annotations."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import ConfigDict, Field, ValidationError, validate_call

from .errors import InputError, KitError, OptionError, suggest, tells_secrets, without_secrets

P = ParamSpec("P")
R = TypeVar("R")

Positive = Annotated[int, Field(gt=0)]
Count = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Convert arguments to their annotated types, and raise `OptionError` for those that do not fit."""
    parameters = inspect.signature(function).parameters
    names = list(parameters)

    @cache
    def validated() -> Callable[..., R]:
        return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)

    def explain(problem: Any) -> str:
        where, given = problem["loc"][0], without_secrets(repr(problem["input"]))[:80]
        if problem["type"] == "unexpected_keyword_argument":
            return f"there is no option {where!r}. {suggest(where, names)}"
        if problem["type"] == "unexpected_positional_argument":
            return f"{given} needs a name: options are keyword-only."
        if problem["type"].startswith("missing"):
            return f"{where} is required."
        name = names[where] if isinstance(where, int) else where
        return f"{name}={given}: {problem['msg'].replace('a dictionary or ', '')}."

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return validated()(*args, **kwargs)
        except Exception as error:
            name = function.__name__
            if isinstance(error, ValidationError) and error.title in (name, function.__qualname__):
                problem: KitError = OptionError(f"{name}: {explain(error.errors()[0])}")
            elif not tells_secrets(error):
                raise
            elif isinstance(error, KitError):
                error.__cause__ = error.__context__ = None
                raise
            else:
                problem = InputError(f"{name} met a {type(error).__name__} at a URL. Give a local path.")
        raise problem  # Outside the handler, so that it has no context that could tell a secret.

    # Help and Shift-Tab show names and defaults. The types are for pydantic, and would fill the screen.
    plain = [each.replace(annotation=each.empty) for each in parameters.values()]
    call.__signature__ = inspect.Signature(plain)  # type: ignore[attr-defined]
    return call
