"""Renders a chat and finds its replies, by what the template writes around placeholders."""

import re
from typing import Any

from ..errors import OptionError, warn
from ..tokenizer.base import Tokenizer
from ..tokenizer.chat import render_chats, template_tokens
from ..tokenizer.comparison import first_difference

Turns = list[dict[str, Any]]
Spans = list[tuple[int, int]]

# Digits pass through any filter of a template, and Mistral's wants nine characters as the id of a call.
_ASKED, _SAID, _NAME, _OTHER, _NEXT = (f"73190482{digit}" for digit in range(5))
_USER, _REPLY = {"role": "user", "content": _ASKED}, {"role": "assistant", "content": _SAID}
_RESULT = {"role": "tool", "content": _ASKED, "name": _NAME, "tool_call_id": _NAME}
_TOOL = {"name": _OTHER, "description": "", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": _TOOL}]


class Unfit(Exception):
    """A chat cannot be packed. The message goes on from "Chats that"."""


def _call(arguments: Any) -> dict[str, Any]:
    call = {"id": _NAME, "type": "function", "function": {"name": _NAME, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


class ChatTemplate:
    """A reply is what `{% generation %}` marks, or else it runs from a header through the next end.

    No message may spell one of `marks`, which are those headers and ends.
    `unwritten` has the roles and fields that the template passes over.
    """

    def __init__(self, tok: Tokenizer, source: str, tools: Turns | None = None) -> None:
        self._source, self._takes_parts = source, False
        self._variables: dict[str, Any] = {**template_tokens(tok), "tools": tools}
        self._special = {tok.pieces[id] for id in tok.special_ids}
        self._markers = sorted(filter(str.strip, tok.markers), key=len, reverse=True)
        self._takes_parts = _ASKED not in self._try([_USER, _REPLY])
        text = f'{{"a":"{_SAID}"}}'
        self.takes_json = text in self._try([_USER, _call(text)])  # as a call's arguments
        self.takes_objects = bool(self._try([_USER, _call({})]))
        call = _call(text if self.takes_json else {"a": _SAID})
        trials = {
            "system": self._try([{"role": "system", "content": _OTHER}, _USER, _REPLY]),
            "reasoning_content": self._try([_USER, _REPLY | {"reasoning_content": _OTHER}]),
            "tools": self._try([_USER, _REPLY], tools=TOOLS),
            "documents": self._try([_USER, _REPLY], documents=[{"title": _OTHER, "text": _OTHER}]),
            "tool_calls": self._try([_USER, call]).replace(_NAME, _OTHER),
            "tool": self._try([_USER, call, _RESULT | {"content": _OTHER}, _REPLY]),
        }
        self.unwritten = {name for name, text in trials.items() if text and _OTHER not in text}
        headers = list(filter(str.strip, map(self._find_header, ([_USER], [_USER, call, _RESULT]))))
        ends, self._stop = self._find_ends(call)
        after_reasoning = trials["reasoning_content"].partition(_OTHER)[2].partition(_SAID)[0]
        thought, apart, _ = after_reasoning.partition(headers[0] if headers else _SAID)
        ends += [unit for unit in self._split_tail(thought) if apart and unit in self._special][:1]
        self.marks = [mark.strip() for mark in (*headers, *ends, self._stop) if mark.strip()]
        spelled = (f"{re.escape(one.rstrip())}(?:{one[len(one.rstrip()) :]})?" for one in headers)
        self._header = re.compile("|".join(spelled) or "(?!)")
        stops = [rf"(?={re.escape(self._stop)})", r"(?=\s*\Z)"] if self._stop else []
        self._end = re.compile("|".join([*map(re.escape, ends), *stops]) or "(?!)")

        self._tagged = bool(re.search(r"\{%[-+]?\s*generation", source))
        self._tagged = self._tagged and not self._find_fault([_USER, _REPLY])
        if fault := self._find_fault([_USER, _REPLY] * (1 if self._tagged else 2)):
            raise OptionError(
                f"The replies of this chat template cannot be found for certain: sample chats {fault:.300}. "
                "Put {% generation %} and {% endgeneration %} around each, or give chat_template='chatml'."
            )
        if self._find_fault([_USER, call, _RESULT, _REPLY]) and trials["tool"] and not self._tagged:
            self.unwritten.add("tool_calls")
        if not any(marker in end for end in ends for marker in self._markers):
            warn("The chat template ends a reply with no special token, so a model may not learn to stop.")

    def render(self, /, messages: Turns, **variables: Any) -> tuple[str, Spans]:
        """The text of a chat, and the range of each reply that is to be learned."""
        try:
            [text], tagged = self._run(messages, return_assistant_tokens_mask=self._tagged, **variables)
        except Exception as error:  # a template's expressions can raise anything
            raise Unfit(f"make the template fail ({error!s:.200})") from None
        replies = [turn for turn in messages if turn["role"] == "assistant"]
        spans = tagged[0] if self._tagged else self._find_replies(text, messages, replies)
        if not all(weights := [turn.get("weight", 1) for turn in replies]):
            if len(spans) != len(replies):
                raise Unfit("have replies that cannot be told apart")
            spans = [span for span, weight in zip(spans, weights, strict=True) if weight]
        if not spans:
            raise Unfit("have no reply")
        return text, spans

    def _find_replies(self, text: str, turns: Turns, replies: Turns) -> Spans:
        headers, spans = list(self._header.finditer(text)), Spans()
        for header, limit in zip(headers, [*map(re.Match.end, headers[1:]), len(text)], strict=False):
            if (end := self._end.search(text, header.end(), limit)) and end.end() > header.end():
                # Reasoning may be a turn of its own, after which the model writes the next header.
                goes_on = spans and spans[-1][1] == header.start() and len(headers) > len(replies)
                spans.append((spans.pop()[0] if goes_on else header.end(), end.end()))
        # A reply with no end token is bounded only by the user's turn.
        unbounded = self._stop and any(turn["role"] not in ("user", "assistant") for turn in turns[1:])
        if unbounded or len(spans) != len(replies):
            raise Unfit("have replies that cannot be told apart")
        return spans

    def _find_fault(self, turns: Turns) -> str | None:
        try:
            text, spans = self.render(turns)
        except Unfit as error:
            return str(error)
        learned = "".join(text[start:end] for start, end in spans)
        right = _ASKED in text and _ASKED not in learned and 0 < learned.count(_SAID) == text.count(_SAID)
        return None if right else "lose a message, or mix it with another"

    def _run(self, turns: Turns, **variables: Any) -> tuple[list[str], list[Spans]]:
        if self._takes_parts:
            turns = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        return render_chats(self._source, [turns], **self._variables | variables)

    def _try(self, turns: Turns, **variables: Any) -> str:
        try:
            return self._run(turns, **variables)[0][0]
        except OptionError:
            raise
        except Exception:
            return ""

    def _split_tail(self, text: str) -> list[str]:
        """What follows the last placeholder, as tokens, words and other characters."""
        tail = re.split("|".join([_ASKED, _SAID, _NAME]), text)[-1]
        markers = [re.escape(marker) for marker in self._markers if marker in tail]
        return re.findall("|".join([*markers, r"\w+|\W"]), tail)

    def _find_header(self, turns: Turns) -> str:
        """What a generation prompt after `turns` shares with the start of a reply there."""
        answered = self._try([*turns, _REPLY | {"content": _NEXT}, _USER, _REPLY]).partition(_NEXT)
        unanswered = self._try(turns), self._try(turns, add_generation_prompt=True)
        header, plain, prompt = map(self._split_tail, (answered[0] * bool(answered[1]), *unanswered))
        if plain != prompt:
            header = header[: first_difference(header, prompt)]
            header = header[first_difference(plain, prompt) :] or header
        return "".join(header)

    def _find_ends(self, call: dict[str, Any]) -> tuple[list[str], str]:
        """What ends a reply; and if nothing ends an earlier one, what starts the user's next turn."""
        texts = [self._try(turns) for turns in ([_USER, _REPLY], [_USER], [_USER, call])]
        between = self._try([_USER, _REPLY, _USER | {"content": _NEXT}, _REPLY]).partition(_NEXT)[0]
        last, asked, called, earlier = map(self._split_tail, [*texts, between])
        shared = last[: first_difference(last, earlier)]
        eos = [unit for unit in shared if unit == self._variables.get("eos_token")]
        ends = (eos or [unit for unit in last if unit in self._special] or ["".join(last).strip()])[:1]
        if not any(end in "".join(earlier) for end in ends if end):
            ends += [unit for unit in earlier if unit in self._special and unit in asked][:1]
        if set(ends).isdisjoint(called):
            ends += [unit for unit in called if unit in self._special][-1:]
        ends = list(filter(None, ends))
        return ends, "" if any(end in "".join(earlier) for end in ends) else "".join(earlier)
