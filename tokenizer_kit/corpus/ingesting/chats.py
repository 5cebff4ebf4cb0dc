"""A chat of any known shape as the JSON of what a chat template takes: `messages`, and `tools`."""

import json
from contextlib import suppress
from typing import Any

from ...read.files import BadRow, NoRow
from .values import CALLS, SAID, THOUGHT, is_chat

_COLUMNS = ("messages", "conversations", "conversation")
_ROLES = dict.fromkeys(["gpt", "model", "bot", "function_call"], "assistant")
_ROLES |= {"human": "user", "observation": "tool", "function": "tool", "function_response": "tool"}
_BESIDE = ("tools", "documents", "chat_template_kwargs")
_PLAIN = ("system", "user", "assistant")
_READ = {"from", "parts", "refusal", *SAID, *THOUGHT, *CALLS}
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def spell_chat(row: Any) -> str | BadRow | NoRow:
    """A reply that is only context, as in a `prompt`, gets the `weight` 0."""
    if isinstance(row, BadRow | NoRow):
        return row
    try:
        row = {key.strip().lower(): row[key] for key in row} if isinstance(row, dict) else {"messages": row}
        found = [row[key] for key in _COLUMNS if row.get(key) not in (None, "")]
        if not found and row.get("prompt") is not None and row.get("completion") is not None:
            turns = [turn | {"weight": 0} for turn in _read_turns(row["prompt"], "user")]
            turns += _read_turns(row["completion"], "assistant")
        elif len(found := found or list(filter(is_chat, row.values()))) == 1:
            turns = _read_turns(found[0])
        else:
            raise ValueError(f"it needs messages, or prompt and completion, and has {list(row)!r:.100}")
        if row.get("system") and not (turns and turns[0]["role"] == "system"):
            turns = _read_turns(row["system"], "system") + turns
        more = {key: value for key in _BESIDE if key in row and (value := _parse(row[key]))}
        return _encode({**more.pop("chat_template_kwargs", {}), **more, "messages": turns})
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        return BadRow(
            "not a chat of text", str(error) if type(error) is ValueError else "a turn is malformed"
        )


def _parse(value: Any) -> Any:
    """Tables hold what is nested as JSON."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _read_turns(given: Any, role: str | None = None) -> list[dict[str, Any]]:
    turns = _parse(given)
    if role and isinstance(given, str) and not is_chat(turns):
        return [{"role": role, "content": given}]
    if not isinstance(turns, list):
        raise ValueError(f"{given!r:.60} is no list of turns")
    return list(map(_read_turn, turns))


def _read_turn(turn: dict[str, Any]) -> dict[str, Any]:
    """Content becomes one string. Reasoning and calls among its parts move to their own fields."""
    role = turn.get("role") or turn.get("from")
    if len(turn) == 2 and role in _PLAIN and type(turn.get("content")) is str:  # nearly every turn
        return {"role": role, "content": turn["content"]}  # The order of keys must not decide the split.
    if not isinstance(role, str):
        raise ValueError(f"the turn {turn!r:.60} has no role")
    role = role.strip().lower()
    said = next(
        (turn[key] for key in ("content", "text", "value", "parts", "refusal") if turn.get(key) is not None),
        "",
    )
    found = {"text": [], "reasoning": [turn[key] for key in THOUGHT if turn.get(key)][:1], "calls": []}
    if isinstance(said, dict | int | float) or (role == "tool" and not _are_parts(said)):
        said = _encode(said)
    for part in said if isinstance(said, list) else [said]:
        held = {"text": part} if isinstance(part, str) else part
        kind = held.get("type") or "text"
        text = next((held[key] for key in SAID if held.get(key) is not None), None)
        if kind in ("tool_call", "tool_use", "function_call") or role == "function_call":
            found["calls"].append(text or part)
        elif isinstance(text, str):
            found["reasoning" if kind in THOUGHT else "text"].append(text)
        else:
            raise ValueError(f"it has a part of the type {kind!r:.40}")
    listed = map(_parse, [*found["calls"], *filter(None, map(turn.get, CALLS))])
    calls = [_read_call(call) for some in listed for call in (some if isinstance(some, list) else [some])]
    fields = {"reasoning_content": "".join(found["reasoning"]), "tool_calls": calls}
    own = {key: value for key, value in turn.items() if value is not None and key not in _READ}
    own |= {"role": _ROLES.get(role, role), "content": "".join(found["text"])}
    own |= {key: value for key, value in fields.items() if value}
    return {key: own[key] for key in ("role", "content", *sorted(own))}


def _are_parts(said: Any) -> bool:
    return isinstance(said, str) or all(isinstance(part, dict) and "type" in part for part in said)


def _read_call(call: dict[str, Any]) -> dict[str, Any]:
    body = call.get("function") or call
    arguments: Any = next(filter(None, map(body.get, ("arguments", "input", "args", "parameters"))), {})
    named = {"id": call["id"]} if call.get("id") else {}
    return {**named, "type": "function", "function": {"name": body["name"], "arguments": arguments}}
