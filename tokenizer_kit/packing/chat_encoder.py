"""Turns stored chats into ids, of which those without loss are complemented."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from ..storage.arrays import Array, joined, offsets_of, to_numpy
from ..storage.shards import pause_collector
from ..tokenizer.base import Tokenizer
from .building import Encoded, as_rows, count_losses
from .replies import ChatTemplate, Spans, Unfit

_BREAK = "\ud800"  # No stored text has a surrogate. While a chat is rendered, one breaks each mark it spells.
_INNER_BYTES = bytes(range(0x80, 0xC0))  # of a character in UTF-8


class ChatEncoder:
    """The first of `templates` is for chats without tools, and the last for those with."""

    def __init__(
        self, tok: Tokenizer, templates: list[ChatTemplate], allowed: Collection[str], max_length: int | None
    ) -> None:
        self._tok, self._templates, self._max_length = tok, templates, max_length
        special = {tok.pieces[id]: id for id in tok.special_ids if len(tok.pieces[id]) > 1}
        self._barred = {id for token, id in special.items() if token not in allowed}
        marks = {tok.pieces[id] for id in self._barred} | {mark for one in templates for mark in one.marks}
        self._mark = re.compile(f"(?={'|'.join(map(re.escape, marks))}).", re.DOTALL)
        self._stored = "|".join(re.escape(json.dumps(mark, ensure_ascii=False)[1:-1]) for mark in marks)
        spellings = [data or tok.pieces[id].encode() for id, data in enumerate(tok.all_piece_bytes)]
        self._spellings = _as_binary(spellings)
        # For each id, the characters that start in its piece, and whether it begins inside one.
        self._sizes = np.array([len(data.translate(None, _INNER_BYTES)) for data in spellings])
        self._inside = np.array([b"\x80" <= data[:1] < b"\xc0" for data in spellings])

    @pause_collector()
    def __call__(self, stored: pa.LargeStringArray) -> Encoded:
        tally, reasons, chats = Counter[str](), {}, list[tuple[str, Spans]]()
        suspect = pc.match_substring_regex(stored, self._stored).to_pylist()
        for at, chat in enumerate(map(from_json, stored.to_pylist())):
            try:
                chats.append(self._render(chat, suspect[at], tally))
            except Unfit as error:
                reasons[at] = str(error).replace(_BREAK, "")
                chats.append(("", []))
        texts = joined([text.replace(_BREAK, "").encode() for text, _ in chats])
        ids, offsets, exact = self._encode_all(texts, chats)
        rows = np.split(ids, offsets[1:-1]) if not all(exact) else []
        for at, (text, spans) in enumerate(chats):
            if not exact[at]:
                rows[at] = self._encode_one(text, spans, tally)
        if rows:
            ids, offsets = np.concatenate(rows), offsets_of(np.array(list(map(len, rows))))
        lengths, learned = np.diff(offsets), np.diff(offsets_of(ids >= 0)[offsets])
        for at in np.flatnonzero(learned == 0).tolist():
            reasons.setdefault(at, "have no reply")
        for at in np.flatnonzero(lengths > (self._max_length or np.inf)).tolist():
            reasons[at], learned[at] = f"have over {self._max_length:,} tokens", 0
        tally.update(f"{reason} are left out" for reason in reasons.values())
        tally.update(count_losses(self._tok, texts, np.maximum(ids, ~ids)), learned_tokens=int(learned.sum()))
        return Encoded(as_rows(ids, offsets), tally, {at: f"Chats that {why}" for at, why in reasons.items()})

    def _break_marks(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._break_marks(key): self._break_marks(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._break_marks, value))
        spelled = isinstance(value, str) and value not in ("user", "assistant")
        return self._mark.sub(rf"\g<0>{_BREAK}", value) if spelled else value

    def _render(self, chat: dict[str, Any], suspect: bool, tally: Counter[str]) -> tuple[str, Spans]:
        template = self._templates[-1 if "tools" in chat else 0]
        names = {*chat, *(name for turn in chat["messages"] for name in (*turn, turn["role"]))}
        if "tool_calls" in (lost := names & template.unwritten):
            raise Unfit("have tool calls that the template cannot show")
        if "tool_calls" in names:
            suspect = True  # JSON's escapes can hide a mark.
            for call in (one["function"] for turn in chat["messages"] for one in turn.get("tool_calls", ())):
                with suppress(ValueError, TypeError):
                    if not template.takes_json:
                        call["arguments"] = json.loads(call["arguments"])
                    elif not (template.takes_objects or isinstance(call["arguments"], str)):
                        call["arguments"] = json.dumps(call["arguments"], ensure_ascii=False)
        rendered = template.render(**self._break_marks(chat) if suspect else chat)
        for name in lost:
            tally[f"have {name!r}, which the template does not write, lose it"] += 1
        return rendered

    def _encode_all(
        self, texts: pa.LargeStringArray, chats: list[tuple[str, Spans]]
    ) -> tuple[Array, Array, list[bool]]:
        """Where the pieces spell a text exactly, their lengths place them. Also says for which that is so."""
        batch = self._tok.encode_batch(texts, allowed_special="all", threads=1)
        ids, offsets = to_numpy(batch.flatten()), to_numpy(batch.offsets) - batch.offsets[0].as_py()
        pieces = pa.LargeListArray.from_arrays(batch.offsets, self._spellings.take(batch.values))
        same = pc.equal(pc.binary_join(pieces, _as_binary([b""])[0]), texts.cast(pa.large_binary()))
        exact = [equal and _BREAK not in chats[at][0] for at, equal in enumerate(same.to_pylist())]
        edges = offsets_of(self._sizes[ids])
        firsts = edges[offsets].tolist()
        spans = [
            (firsts[at] + a, firsts[at] + b) for at, ok in enumerate(exact) for a, b in chats[at][1] * ok
        ]
        return _mark_losses(ids, edges[:-1] - self._inside[ids], edges[1:], spans), offsets, exact

    def _encode_one(self, broken: str, spans: Spans, tally: Counter[str]) -> Array:
        """Text between the template's tokens is encoded again if a message put a control token there."""
        tok, text = self._tok, broken.replace(_BREAK, "")
        breaks = {found.start() - number for number, found in enumerate(re.finditer(_BREAK, broken))}
        spans = [(a - broken.count(_BREAK, 0, a), b - broken.count(_BREAK, 0, b)) for a, b in spans]
        tokens, spelled = list(zip(*tok.encode_with_offsets(text, allowed_special="all"), strict=True)), False

        def is_own(token: tuple[int, tuple[int, int]]) -> bool:
            id, (start, end) = token
            return breaks.isdisjoint(range(start + 1, end)) if id in self._barred else id in tok.special_ids

        runs = [(own, list(run)) for own, run in groupby(tokens, is_own)] if breaks else [(True, tokens)]
        for own, run in runs:
            if not own and any(id in self._barred for id, _ in run):
                spelled, low, high = True, run[0][1][0], run[-1][1][1]
                # Some tokenizers put a space before a whole text only. A line end takes that space away.
                probe = tok.pieces[next(id for id, _ in run if id in self._barred)] + "a"
                lead = bool(low) and tok.encode(probe, allowed_special="all")[1:] != tok.encode("a")
                again = zip(*tok.encode_with_offsets("\n" * lead + text[low:high]), strict=True)
                shift = low - lead
                run[:] = [(id, (shift + a, shift + b)) for id, (a, b) in again if b > lead or not lead]
        tally["spell a control token keep it as text, unless allowed_special names it"] += spelled
        placed = [(id, *place) for _, run in runs for id, place in run]
        ids, starts, ends = np.array(placed, int).reshape(-1, 3).T
        return _mark_losses(ids.astype(np.int32), starts, np.maximum(ends, starts + 1), spans)


def _as_binary(values: list[bytes]) -> pa.LargeBinaryArray:
    return joined(values).view(pa.large_binary())


def _mark_losses(ids: Array, starts: Array, ends: Array, spans: Spans) -> Array:
    """A token has loss if it overlaps one of `spans`, as in transformers."""
    marked, (lows, highs) = ~ids, np.array(spans, np.int64).reshape(-1, 2).T
    firsts, stops = ends.searchsorted(lows, "right"), starts.searchsorted(highs)
    for low, high in zip(firsts.tolist(), stops.tolist(), strict=True):
        marked[low:high] = ids[low:high]
    return marked
