"""What each variable of a notebook was made from, so that a result older than its input is refused.

An input is a parameter, a corpus, an index or a tokenizer. A result also has the inputs of the results that
it was made from. The order of the cells plays no part: only values are compared.
"""

import ast
import dis
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType
from typing import Any

from ..corpus.corpus import Corpus
from ..corpus.indexing.index import Index
from ..errors import KitError
from ..tokenizer.base import Tokenizer
from . import session

Inputs = frozenset[tuple[str, Any]]  # names, each with the stamp of the value that was used

_CHANGE_NO_RESULT = ("threads", "scheduler", "verbose", "force_rescan", "overwrite")
_made_from: dict[str, tuple[int, Inputs]] = {}  # with the id of the value that this is true of
names_read: set[str] = set()  # by the running cell, in its code or through `nb.options`
_assigned: dict[str, int] = {}  # by the running cell, with the id of the value before it


def begin_cell(cell: Any) -> None:
    names_read.clear()
    _assigned.clear()
    source = session.shell().transform_cell(re.sub(r"\A\s*%%time\b.*", "", cell.raw_cell))
    with suppress(SyntaxError, ValueError):
        steps = _steps(compile(source, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
        for last, step in pairwise(steps):
            if step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in _assigned:
                names_read.add(step.argval)
            # `earlier = tok` makes nothing: it keeps a result on purpose, to compare it with the next.
            elif step.opname in ("STORE_NAME", "STORE_GLOBAL") and last.opname != "LOAD_NAME":
                _assigned[step.argval] = id(session.namespace().get(step.argval))


def end_cell(result: Any) -> None:
    variables = session.namespace()
    inputs = frozenset(each for each in cell_inputs() if each[0] not in _assigned)
    for name, before in _assigned.items():
        value = variables.get(name)
        if name in variables and (result.success or id(value) != before):
            _made_from[name] = id(value), inputs


def cell_inputs() -> Inputs:
    """The inputs of whatever the running cell makes."""
    own = ((name, stamp) for name in names_read if (stamp := _stamp(name)) is not None)
    return frozenset(own).union(*map(_inputs_of, names_read))


def changed(inputs: Inputs) -> list[tuple[str, Any]]:
    return [each for each in inputs if each[0] in session.namespace() and each[1] != _stamp(each[0])]


def refuse_outdated() -> None:
    """Refuse to show, save or build on a result of the running cell's whose input has changed since."""
    for name in sorted(names_read):
        if stale := changed(_inputs_of(name)):
            results = [made for made in _made_from if not session.is_plain(session.namespace().get(made))]
            first = next((made for made in results if _inputs_of(made).intersection(stale)), name)
            cause = min(cause for cause, _ in _inputs_of(first).intersection(stale))
            raise KitError(
                f"`{name}` is left from an earlier run: `{cause}` has changed since. "
                f"Run the cells again, from the one that makes `{first}`."
            )


def _inputs_of(name: str) -> Inputs:
    known = name in _made_from and _made_from[name][0] == id(session.namespace().get(name))
    return _made_from[name][1] if known else frozenset()


def _stamp(name: str) -> Any:
    """What tells one value of an input from another. A variable that is no input has None."""
    value = session.namespace().get(name)
    if isinstance(value, Corpus | Index | Tokenizer):
        return value.checksum if isinstance(value, Tokenizer) else value.fingerprint
    if name in session.namespace().get("__annotations__", ()) and name not in _CHANGE_NO_RESULT:
        return repr(value) if session.is_plain(value) else id(value)
    return None


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """A cell's instructions in order, with those of its functions and comprehensions."""
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]
