"""What rows hold: their fields, nested ones included, and the text of a string, a list or a chat."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...read.files import HEAD_ROWS, MAX_NESTING
from .contents import USUAL_NAMES, Column, Kinds, is_turn, name_kind

CLIPPED_CHARACTERS = 50_000
ROLES = ("system", "user", "assistant", "human", "gpt", "model", "bot")
SAID = ("content", "text", "value", "thinking")
THOUGHT = ("reasoning_content", "reasoning", "thinking")
CALLS = ("tool_calls", "function_call")


def record_kinds(records: Iterable[Any], above: Column = (), inner: bool = False) -> Kinds:
    """The kind of each field of JSON objects. A field is text if it is so in any of them."""
    kinds: Kinds = {}
    for record in records:
        for key, value in record.items() if isinstance(record, dict) else ():
            path, items, depth = (*above, key), [value], 0
            while depth < MAX_NESTING and (lists := [item for item in items if isinstance(item, list)]):
                items, depth = [item for some in lists for item in some[:HEAD_ROWS]][:HEAD_ROWS], depth + 1
            chat = depth > 0 and any(isinstance(item, dict) and is_turn(item) for item in items)
            # Lists that are nested past the limit count as text, so that their row is refused for that.
            text = any(isinstance(item, str | list) for item in items) or (
                value is None and key.lower() in USUAL_NAMES
            )
            found = {path: name_kind(depth, chat, inner) if chat or text else "other"}
            if not chat and len(path) < MAX_NESTING:
                found |= record_kinds(items, path, inner or depth > 0)
            for column, kind in found.items():
                if kinds.get(column, "other") == "other":
                    kinds[column] = kind
    return kinds


def is_chat(row: Any) -> bool:
    """Whether a row is a list of turns. Rows with a `role` of another sort, such as jobs, are none."""
    if not (
        isinstance(row, list)
        and all(isinstance(item, dict) and ("role" in item or "from" in item) for item in row)
    ):
        return False
    return any(is_turn(turn) and str(turn.get("role", turn.get("from"))).lower() in ROLES for turn in row)


def clip_strings(value: Any, depth: int = 0) -> Any:
    """A copy of a row that is small enough to keep as evidence."""
    if isinstance(value, dict) and depth < MAX_NESTING:
        return {key: clip_strings(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth < MAX_NESTING:
        return [clip_strings(item, depth + 1) for item in value[:HEAD_ROWS]]
    return value[:CLIPPED_CHARACTERS] if isinstance(value, str) else value


def pick_columns(row: dict[str, Any], columns: Sequence[Column]) -> Any:
    """The value of one column, or the list of those of several."""
    if len(columns) == 1:
        return pick(row, columns[0])
    values = [pick(row, column) for column in columns]
    values = [_json(value) if _are_tools(value) else value for value in values]
    return values if any(value is not None for value in values) else None


def _are_tools(value: Any) -> bool:
    """Whether it defines functions, which a model is shown as JSON."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and not is_turn(first) and ("function" in first or "name" in first)


def pick(value: Any, path: tuple[str, ...]) -> Any:
    """The field at `path`. Through a list, it is the list of that field of each item."""
    for place, key in enumerate(path):
        if isinstance(value, list):
            return [pick(item, path[place:]) for item in value]
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_of(value: Any) -> str | None:
    """A string as it is; of a chat or a list, the texts of its parts with a line feed between them."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        raise TypeError("dict")
    return "\n".join(filter(None, _texts(value, 0)))


def _texts(part: Any, depth: int) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(part, str):
        yield part
    elif isinstance(part, bytes):
        yield part.decode(errors="surrogateescape")
    elif isinstance(part, list):
        for item in part:
            yield from _texts(item, depth + 1)
    elif isinstance(part, dict):
        said = next((part[key] for key in SAID if part.get(key) is not None), None)
        for item in _turn(part, said):
            yield from _texts(item, depth + 1)
    elif part is not None:
        raise TypeError(type(part).__name__)


def _turn(turn: dict[str, Any], said: Any) -> Iterator[Any]:
    """What a turn or a typed part holds, in the order in which a model writes it. An image holds nothing."""
    yield next((turn[key] for key in THOUGHT if isinstance(turn.get(key), str) and turn[key] != said), None)
    result = isinstance(said, dict) and not any(key in said for key in (*SAID, "type", "parts"))
    yield _json(said) if result else said
    yield turn.get("parts")
    yield turn["refusal"] if isinstance(turn.get("refusal"), str) else None
    calls = [turn] if turn.get("type") in ("tool_use", "tool_call", "function_call") and said is None else []
    for key in CALLS:
        if given := turn.get(key):
            calls += given if isinstance(given, list) else [given]
    for call in calls:
        call = call.get("function") or call if isinstance(call, dict) else call
        if isinstance(call, dict) and "name" in call:
            yield from (_json(call.get(key)) for key in ("name", "arguments", "input", "args", "parameters"))
        else:
            yield _json(call)


def _json(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
