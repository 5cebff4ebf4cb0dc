"""What rows hold: their fields, nested ones included, and the text of a string, a list or a chat."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ...read.files import MAX_NESTING
from ...read.records import HEAD_ROWS

USUAL_NAMES = ("raw_text", "text", "content", "body_text", "normalized_text")
TURN_KEYS = ({"role", "content"}, {"from", "value"})

Column = tuple[str, ...]
# By path: "string", "chat", "list" (of strings), "inner" (any of those inside a list) or "other".
Kinds = dict[Column, str]
SAID = ("content", "text", "value", "thinking")
THOUGHT = ("reasoning_content", "reasoning", "thinking")
CALLS = ("tool_calls", "function_call")
MORE = frozenset([*THOUGHT, *CALLS, "parts", "refusal"])


def arrow_kinds(fields: Iterable[pa.Field], above: Column = (), inner: bool = False) -> Kinds:
    kinds = {}
    for field in fields:
        path, item, depth = (*above, field.name), field.type, 0
        while not (is_string(item) or pa.types.is_map(item)) and hasattr(item, "value_type"):
            item, depth = item.value_type, depth + 1
        chat = depth > 0 and pa.types.is_struct(item) and _is_turn(part.name for part in item)
        kinds[path] = _kind(depth, chat, inner) if chat or is_string(item) else "other"
        if pa.types.is_struct(item) and not chat:
            kinds |= arrow_kinds(item, path, inner or depth > 0)
    return kinds


def record_kinds(records: Iterable[Any], above: Column = (), inner: bool = False) -> Kinds:
    """As `arrow_kinds`, for JSON objects. A field is text if it is so in any of them."""
    kinds: Kinds = {}
    for record in records:
        for key, value in record.items() if isinstance(record, dict) else ():
            path, items, depth = (*above, key), [value], 0
            while depth < MAX_NESTING and (lists := [item for item in items if isinstance(item, list)]):
                items, depth = [item for some in lists for item in some[:HEAD_ROWS]][:HEAD_ROWS], depth + 1
            chat = depth > 0 and any(isinstance(item, dict) and _is_turn(item) for item in items)
            text = any(isinstance(item, str) for item in items) or (
                value is None and key.lower() in USUAL_NAMES
            )
            found = {path: _kind(depth, chat, inner) if chat or text else "other"}
            if not chat and len(path) < MAX_NESTING:
                found |= record_kinds(items, path, inner or depth > 0)
            for column, kind in found.items():
                if kinds.get(column, "other") == "other":
                    kinds[column] = kind
    return kinds


def is_string(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    name = str(kind).removeprefix("large_").removesuffix("_view")
    return pa.types.is_null(kind) or name in ("string", "binary")


def _kind(depth: int, chat: bool, inner: bool) -> str:
    return "inner" if inner or depth > 1 else "chat" if chat else "list" if depth else "string"


def _is_turn(keys: Iterable[str]) -> bool:
    return any(map(set(keys).issuperset, TURN_KEYS))


def pick(value: Any, path: tuple[str, ...]) -> Any:
    """The field at `path`. Through a list, it is the list of that field of each item."""
    for place, key in enumerate(path):
        if isinstance(value, list):
            return [pick(item, path[place:]) for item in value]
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_of(value: Any, *, said_only: bool = False) -> str | None:
    """A string as it is; of a chat or a list, the texts of its parts with a line feed between them."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        raise TypeError("dict")
    return "\n".join(filter(None, _texts(value, 0, said_only)))


def plain_turn(turn: Any) -> str | None:
    """The string of a turn that holds nothing else, as nearly all do."""
    if isinstance(turn, dict) and MORE.isdisjoint(turn):
        said = turn.get("content") if "content" in turn or "text" in turn else turn.get("value")
        return said if isinstance(said, str) else None
    return None


def _texts(part: Any, depth: int, said_only: bool) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(part, str):
        yield part
    elif isinstance(part, bytes):
        yield part.decode(errors="surrogateescape")
    elif isinstance(part, list):
        for item in part:
            if (said := plain_turn(item)) is None:
                yield from _texts(item, depth + 1, said_only)
            else:
                yield said
    elif isinstance(part, dict):
        said = next((part[key] for key in SAID if part.get(key) is not None), None)
        for item in [said] if said_only else _turn(part, said):
            yield from _texts(item, depth + 1, said_only)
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
