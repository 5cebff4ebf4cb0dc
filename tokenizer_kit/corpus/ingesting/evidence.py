"""Judges which columns hold text, from the whole words of their names and from their values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...errors import InputError
from ...read.delimited import NAME, NUMBER
from ...read.files import MAX_NESTING
from ...read.names import WORD
from .contents import USUAL_NAMES, Column, Kinds, Refusal, is_usual
from .values import pick, text_of


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# What the words of a name say: the text itself; one part of it; a line above it; a fact about it.
TEXT = _set("text content body selftext fulltext plaintext rawtext bodytext maintext reviewtext wikitext")
ASKED = _set("question prompt instruction problem")
TURN = (ASKED - {"problem"}) | _set("answer response reply completion output solution chosen rejected")
PART = (TEXT | ASKED | TURN) | _set(
    "sentence line paragraph passage document doc article story review comment tweet post message abstract "
    "description caption transcript transcription utterance dialog dialogue conversation code query context "
    "input premise hypothesis translation target tgt src choice option ending explanation"
)
HEADING = _set("title headline subject summary")
FACT = _set(
    "id idx index key uid uuid guid hash sha checksum url uri link href path file filename date time "
    "timestamp at created updated version label tag category class type kind topic genre keyword lang "
    "language locale split license author user username name speaker role email domain format encoding "
    "status score rating sentiment count length len size dataset tool"
)
SPEAKER = _set("user speaker role")
SETTING = _set("system tool function document")
ABOUT = _set("meta metadata")
# A number, a date, an address, a file's name, or a run of ASCII with a digit and no space or `(`.
IDENTIFIER = re.compile(
    r"[-+(]?\d[\d\s.,:/+TZ()-]*([AP]M|UTC)?|\w+://\S+|(?=\D*\d)[!-')-~]+|\S+@\S+|\S+\.[a-z]{2,4}", re.ASCII
)
# Two words, or two letters of a script that is written without spaces.
PHRASE = re.compile(r"\S\s+\S|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{2}")
BINARY = re.compile("[\udc80-\udcff].*\0|\0.*[\udc80-\udcff]", re.DOTALL)
# A word of prose, or as much of a script that is written without spaces.
PROSE_WORD = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{1,2}|(?<!\S)[^\w\s]?[^\W\d][^\s\u3040-\u9fff]*"
)
JSON_CHAT = re.compile(r"""\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
SAMPLE_CHARACTERS = 2_000
LISTED = 20


@dataclass(eq=False)
class Candidate:
    """A column that can hold text, with its values in the first rows."""

    path: Column
    kind: str
    rows: Sequence[Any]

    @cached_property
    def whole(self) -> list[str]:
        found = []
        for row in self.rows:
            with suppress(TypeError, RecursionError):
                found.append((text_of(pick(row, self.path)) or "").strip())
        return found

    @cached_property
    def texts(self) -> list[str]:
        return [text[:SAMPLE_CHARACTERS] for text in self.whole if text]

    @cached_property
    def items(self) -> list[str]:
        return self.texts if self.kind == "string" else "\n".join(self.texts).split("\n")

    @property
    def size(self) -> int:
        return sum(map(len, self.texts))

    def says(self, meaning: frozenset[str]) -> bool:
        return any(meaning & _forms(word) for key in self.path for word in _words(key))

    def adds_to(self, other: "Candidate") -> bool:
        said = "\n".join(other.whole)
        return not all(item in said for item in self.items)

    @property
    def opaque(self) -> bool:
        """Whether the values are ids, addresses or bytes."""
        odd = sum(bool(IDENTIFIER.fullmatch(item[:300]) or BINARY.search(item[:300])) for item in self.items)
        return not self.texts or odd > 0.8 * len(self.items)

    @property
    def fact(self) -> bool:
        """Whether the name ends as `text_id` does. But a label may be a sentence, and `id` Indonesian."""
        ends = {form for key in self.path for word in _words(key)[-1:] for form in _forms(word)}
        ends -= {"id"} if self.prose and self.path[-1] == "id" else set()
        ends -= set() if self.short else {"label"}
        return self.says(ABOUT) or bool(FACT & ends)

    @property
    def short(self) -> bool:
        return self.size < 30 * len(self.items)

    @property
    def repeats(self) -> bool:
        return len(self.texts) >= 10 and len(set(self.texts)) <= len(self.texts) / 4

    @cached_property
    def words(self) -> float:
        """In the mean item, counted over its start."""
        return sum(len(PROSE_WORD.findall(item[:100])) for item in self.items) / max(1, len(self.items))

    @property
    def sentences(self) -> bool:
        """Whether the values are varied running text, whatever the name says."""
        plain = self.kind == "string" and len(self.path) == 1 and not (self.opaque or self.repeats)
        return plain and self.words >= (3 if self.says(SPEAKER) else 5)

    @property
    def prose(self) -> bool:
        return sum(bool(PHRASE.search(item)) for item in self.items) >= len(self.items) / 4


def guess_column(kinds: Kinds, rows: Sequence[Any]) -> Column:
    """The column that the first `rows` show to be the text, where none has a usual name to itself."""
    candidates = _candidates(kinds, rows)
    if not any(is_usual(one.path) for one in candidates) and (found := _evident(candidates, len(kinds) == 1)):
        return found.path
    raise InputError(f"cannot tell which column holds the text. {offer(kinds, rows)}")


def may_rival(path: Column, chosen: Column) -> bool:
    """Whether `refuse_rivals` needs the values of a column, or its name shows that it is a fact."""
    return not (is_usual(chosen) and (path == ("id",) or Candidate(path, "string", []).fact))


def refuse_rivals(path: Column, kinds: Kinds, rows: Sequence[Any]) -> list[str]:
    """Ask for `text_column` if reading only the column that was found would drop other text.

    What only sets up a chat, such as its tools, is no reason to stop. Those columns are returned.
    """
    name, chosen = ".".join(path), Candidate(path, kinds.get(path, "string"), rows)
    if not is_usual(path) and chosen.texts and all(map(JSON_CHAT.match, chosen.texts)):
        raise Refusal(
            f"column {name!r} holds chats as JSON strings. Parse them first, or pass text_column={name!r} "
            "to read them with their keys and quotes."
        )
    is_rival = _rivals_usual if is_usual(path) else _rivals_guess
    others = [one for one in _candidates(kinds, rows) if one.path != path and may_rival(one.path, path)]
    rivals = [one for one in others if not one.fact and is_rival(one, chosen) and one.adds_to(chosen)]
    if apart := [one for one in rivals if not (chosen.kind == "chat" and one.says(SETTING))]:
        shown = ", ".join(f"{'.'.join(one.path)!r} ({_sample(one)})" for one in apart[:LISTED])
        every = [".".join(one) for one in kinds if one in (path, *(rival.path for rival in apart[:LISTED]))]
        raise Refusal(
            f"beside {name!r} ({_sample(chosen)}) there is other text in {shown}. "
            f"Set text_column={every} to read all, or text_column={name!r}."
        )
    return [".".join(one.path) for one in rivals]


def _rivals_usual(other: Candidate, chosen: Candidate) -> bool:
    """Beside a usual name it takes the other half of an exchange, or running text of about its length."""
    labels = chosen.texts and (chosen.opaque or (chosen.repeats and chosen.short))
    if (other.says(HEADING) and not labels) or other.opaque or not other.prose:
        return False
    if other.says(TURN | ASKED):
        return not (other.repeats and other.short)
    if other.short or (other.repeats and not (labels or other.says(PART))):
        return False
    # Two usual names mostly hold one text in two forms.
    times = 2 if is_usual(other.path) else 0.5 if other.says(PART) else 1
    share = min(1, len(other.texts) / max(1, len(chosen.texts)))  # of the rows, if it starts late
    return sum(map(len, other.whole)) > times * share * sum(map(len, chosen.whole))


def _rivals_guess(other: Candidate, chosen: Candidate) -> bool:
    # Beside what may be one half of a pair, even a single word may be the other half.
    half = chosen.kind != "chat" and (chosen.says(TURN) or not chosen.says(PART))
    if other.says(HEADING) or (other.repeats and (other.short or other.opaque or not half)):
        return False
    return (other.prose and not (other.opaque or other.short)) or (
        half and any(map(WORD.search, other.texts))
    )


def offer(kinds: Kinds, rows: Sequence[Any]) -> str:
    """The columns, with a sample of each that can hold text, and how to choose."""
    if any(len(path) >= MAX_NESTING for path in kinds):
        return f"Its rows are nested too deeply, over {MAX_NESTING} levels. Flatten them."
    every = _candidates(kinds, rows)[: 10 * LISTED]
    best = sorted(every, key=lambda one: (one.opaque or one.fact, -one.size))[:LISTED]
    shown = [f"{'.'.join(one.path)!r:.80} ({_sample(one)})" for one in best]
    more = " and more" * (len(every) > LISTED)
    if not shown:
        names = ", ".join(f"{'.'.join(path)!r:.80}" for path in list(kinds)[:LISTED])
        return f"Set text_column to a column of text; there is none among: {names}."
    return f"Set text_column to one of these, or to a list of them: {', '.join(shown)}{more}."


def is_header(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table's first row is shown to name its columns."""
    names = [name.strip() for name in header]
    if any(name.lower() in USUAL_NAMES for name in names):
        return True
    cells = [[row[place].strip() for row in rows if row[place].strip()] for place in range(len(names))]
    if any(NUMBER.fullmatch(name) or name in below for name, below in zip(names, cells, strict=True)):
        return False
    if any(
        name and below and all(map(NUMBER.fullmatch, below)) for name, below in zip(names, cells, strict=True)
    ):
        return True
    if not all(
        NAME.fullmatch(name) and len(name.split()) <= 3 and not re.match(r"\w+\d\d", name) for name in names
    ):
        return False
    known = PART | HEADING | FACT
    for name in names:
        found = [bool(known & _forms(word)) for word in _words(name)]
        if found and found[-1] and (all(found) or " " not in name or name.istitle()):  # not "Good story"
            return True
    phrases = [
        name for name, below in zip(names, cells, strict=True) if below and all(map(PHRASE.search, below))
    ]
    return bool(phrases) and all(re.fullmatch(r"[a-z_]\w*", name) for name in phrases)


def _candidates(kinds: Kinds, rows: Sequence[Any]) -> list[Candidate]:
    return [Candidate(path, kinds[path], rows) for path in kinds if kinds[path] != "other"]


def _evident(candidates: list[Candidate], alone: bool) -> Candidate | None:
    """The candidate that no other rivals. A column that is `alone` in its file needs only to hold text."""
    if alone and candidates and candidates[0].texts and not BINARY.search(candidates[0].texts[0][:300]):
        return candidates[0]
    alone = alone or (len(candidates) == 1 and not candidates[0].short)
    able = [one for one in candidates if one.kind == "chat" or not (one.opaque or (one.fact and not alone))]
    varied = [one for one in able if alone or one.kind == "chat" or one.says(PART) or not one.repeats]
    able = varied or [one for one in able if not one.short]
    if chats := [one for one in able if one.kind == "chat"]:
        # A prompt beside a chat is often its first turn again.
        rivals = [one for one in able if one.says(TURN) and not one.says(_set("system"))]
        return chats[0] if len(chats) == 1 and not any(one.adds_to(chats[0]) for one in rivals) else None
    # Beside running text, a few words under a name such as `label_text` spell out a fact.
    if any(one.prose and not one.short for one in able):
        able = [
            one for one in able if not (one.short and one.says(FACT - SPEAKER) and one.says(_set("text")))
        ]
    named = [one for one in able if one.kind == "string" and len(one.path) == 1 and one.says(TEXT)]
    named = [one for one in named if not one.says(HEADING)]
    prose = [one for one in able if one.prose]
    best = named or prose or [one for one in able if one.kind == "string"]
    best = [one for one in best if one.says(PART)] or best
    if not best:
        blank = [one for one in candidates if one.says(TEXT) and not (one.texts or one.fact)]
        return blank[0] if len(blank) == 1 and not able else None
    first = max(best, key=lambda one: one.size)
    others = [one for one in candidates if one is not first]
    # A heading is the text only if nothing beside it could be, or could have been, its body.
    heads_more = first.says(HEADING) and (first.short or not all(one.texts and one.opaque for one in others))
    if others and not first.says(PART) and (heads_more or not first.prose):
        return None
    if first.says(TURN) and any(o.says(ASKED) and o.texts and o.opaque and not o.fact for o in others):
        return None  # such as a sum and its answer
    # A name such as `user` or `status` does not make a fact of sentences.
    for one in (one for one in others if one.fact and not one.says(ABOUT) and one.sentences):
        if one.says(SPEAKER) or not (named or (first.says(PART) and one.size < first.size)):
            return None

    def rivals_it(other: Candidate) -> bool:
        if named and other.says(HEADING):
            return False
        # A note beside the only column that is named as the text, or one about its writer.
        note = 3 * other.size < first.size or (other.says(SPEAKER) and other.says(_set("description")))
        if note and named == [first] and not (other.says(TURN) or first.says(TURN) or first.short):
            return False
        if other.says(PART) and not (other.repeats and other.short):
            return True
        if not other.prose:
            # Words beside a sentence are its tokens or tags, unless they are much more than it.
            times = 2 if first.kind == "string" else 1
            return not named and (
                not first.prose or (other.size > times * first.size and not first.says(PART))
            )
        if other.words <= 3 and other.short and not first.short and 3 * other.size < first.size:
            return False  # such as a place or a maker
        aside = bool(named) or other.kind != "string" or len(other.path) > 1
        return not (aside and other.short and (first.says(PART) or 2 * other.size < first.size))

    return None if any(rivals_it(other) for other in able if other is not first) else first


def _sample(one: Candidate) -> str:
    return repr(one.texts[0][:40] + "…" * (len(one.texts[0]) > 40)) if one.texts else "empty"


def _words(name: str) -> list[str]:
    return [word.lower() for word in WORD.findall(name)]


def _forms(word: str) -> set[str]:
    """The word, and its singular if it may be a plural."""
    return {word, word.removesuffix("s"), re.sub("ies$", "y", word)}
