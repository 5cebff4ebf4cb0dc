"""Judges which columns hold text, from the whole words of their names and from their values.

The likeliest column is chosen. Then each other one must be shown to hold no text that would be lost.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...errors import InputError
from ...read.delimited import NUMBER, is_name, names_numbers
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
SAMPLE_CHARACTERS, HEADING_CHARACTERS = 2_000, 150
LISTED = 20


class Candidate:
    """A column that can hold text, and what its values in the first rows show."""

    def __init__(self, path: Column, kind: str, rows: Sequence[Any]) -> None:
        self.path, self.name, self.kind, self.whole = path, ".".join(path), kind, list[str]()
        for row in rows:
            with suppress(TypeError, RecursionError):
                self.whole.append((text_of(pick(row, path)) or "").strip())
        self.texts = texts = [text[:SAMPLE_CHARACTERS] for text in self.whole if text]
        self.items = items = texts if kind == "string" else "\n".join(texts).split("\n")
        self.size = sum(map(len, texts))
        self.short = self.size < 30 * len(items)
        self.repeats = len(texts) >= 10 and len(set(texts)) <= len(texts) / 4
        self.labels = self.short and self.repeats
        self.prose = sum(bool(PHRASE.search(item)) for item in items) >= len(items) / 4
        odd = sum(bool(IDENTIFIER.fullmatch(item[:300]) or BINARY.search(item[:300])) for item in items[:500])
        self.opaque = not texts or odd > 0.8 * len(items[:500])  # ids, addresses or bytes
        # Its name ends as `text_id` does. But a label may be a sentence, and `id` Indonesian.
        ends = {form for key in path for word in _split(key)[-1:] for form in word}
        ends -= {"id"} if self.prose and path[-1] == "id" else set()
        self.fact = self.says(ABOUT) or bool(FACT & ends - (set() if self.short else {"label"}))
        # A few words under a name such as `label_text` spell out a fact.
        plain = kind == "string" and len(path) == 1 and not (self.short and self.says(FACT - SPEAKER))
        self.named = plain and self.says(TEXT) and not self.says(HEADING)
        likely = kind == "chat", self.named, not self.labels, self.prose, self.says(PART), not self.repeats
        self.rank = *likely, self.size

    def __str__(self) -> str:
        sample = repr(self.texts[0][:40] + "…" * (len(self.texts[0]) > 40)) if self.texts else "empty"
        return f"{self.name!r:.80} ({sample})"

    def says(self, meaning: frozenset[str]) -> bool:
        return any(meaning & word for key in self.path for word in _split(key))

    def adds_to(self, other: "Candidate") -> bool:
        said = "\n".join(other.whole)
        return not all(item in said for item in self.items)


def guess_column(kinds: Kinds, rows: Sequence[Any]) -> Column:
    """The likeliest column in the first `rows`, where none has a usual name to itself."""
    every = _list_candidates(kinds, rows)
    if len(kinds) == len(every) == 1 and every[0].texts and not BINARY.search(every[0].texts[0][:300]):
        return every[0].path
    alone = len(every) == 1 and not every[0].short
    able = [one for one in every if one.kind == "chat" or not (one.opaque or (one.fact and not alone))]
    able = [one for one in able if one.kind == "chat" or one.says(PART) or not one.labels]
    able = able or [one for one in every if one.says(TEXT) and not (one.texts or one.fact)]  # a blank shard
    if able and not any(is_usual(one.path) for one in every):
        first = max(able, key=lambda one: one.rank)
        others = [one for one in every if one is not first]
        # A heading is the text only if nothing beside it could be, or could have been, its body.
        heads = first.says(HEADING) and (first.short or not all(one.texts and one.opaque for one in others))
        shown = first.says(PART) or not others or (first.prose and not heads)
        if first.kind == "chat" or (shown and (first.prose or first.kind == "string" or not first.texts)):
            return first.path
    raise InputError(f"cannot tell which column holds the text. {offer(kinds, rows)}")


def find_others(kinds: Kinds, columns: list[Column]) -> list[Column]:
    """The columns that could rival `columns`. Beside a usual name, those that are named as facts cannot."""
    read = {*columns, *(path for path in kinds if path[:1] in columns[:-1])}
    others = [path for path in kinds if kinds[path] != "other" and path not in read]
    if is_usual(columns[-1]):
        return [path for path in others if path != ("id",) and not Candidate(path, "string", []).fact]
    return others


def refuse_rivals(columns: list[Column], kinds: Kinds, rows: Sequence[Any]) -> None:
    """Ask for `text_column` if reading only the `columns` that were found would drop other text."""
    chosen = Candidate(path := columns[-1], kinds.get(path, "string"), rows)
    if not is_usual(path) and chosen.texts and all(map(JSON_CHAT.match, chosen.texts)):
        raise Refusal(
            f"column {chosen.name!r} holds chats as JSON strings. Parse them first, or pass "
            f"text_column={chosen.name!r} to read them with their keys and quotes."
        )
    is_rival = _rivals_usual if is_usual(path) else _rivals_guess
    others = (Candidate(other, kinds[other], rows) for other in find_others(kinds, columns))
    if rivals := [one for one in others if one.texts and is_rival(one, chosen)][:LISTED]:
        every = [".".join(one) for one in kinds if one in (*columns, *(rival.path for rival in rivals))]
        raise Refusal(
            f"beside {chosen} there is other text in {', '.join(map(str, rivals))}. "
            f"Set text_column={every} to read all, or text_column={chosen.name!r}."
        )


def _rivals_usual(other: Candidate, chosen: Candidate) -> bool:
    """Beside a usual name it takes the other half of an exchange, or running text of about its length."""
    labels = chosen.texts and (chosen.opaque or chosen.labels)
    heading = other.says(HEADING) and other.size < HEADING_CHARACTERS * len(other.texts) and not labels
    if other.fact or other.opaque or other.labels or heading or not (other.prose and other.adds_to(chosen)):
        return False
    if other.says(TURN | ASKED):
        return True
    if other.short or (other.repeats and not (labels or other.says(PART))):
        return False
    # Two usual names mostly hold one text in two forms.
    times = 2 if is_usual(other.path) else 0.5 if other.says(PART) else 1
    share = min(1, len(other.texts) / max(1, len(chosen.texts)))  # of the rows, if it starts late
    return sum(map(len, other.whole)) > times * share * sum(map(len, chosen.whole))


def _rivals_guess(other: Candidate, chosen: Candidate) -> bool:
    """Beside a guess, any column does but facts, labels, headings, short notes and the guess's own tokens."""
    chat, part = chosen.kind == "chat", chosen.says(PART)
    words = sum(len(PROSE_WORD.findall(item[:100])) for item in other.items) / len(other.items)
    if other.kind == "chat":
        return True
    if other.fact:  # A name such as `user` or `status` does not make a fact of sentences.
        plain = other.kind == "string" and len(other.path) == 1 and not (other.opaque or other.repeats)
        minor = chat or chosen.named or (part and other.size < chosen.size) or other.says(ABOUT)
        return plain and (words >= 3 and not chat if other.says(SPEAKER) else words >= 5 and not minor)
    heading, note = other.says(HEADING), other.short and not (chosen.short or other.says(TURN))
    if other.labels or (heading and (chat or chosen.named)):
        return False
    if (chat or not (other.prose or other.says(PART))) and not other.adds_to(chosen):  # a turn or tokens
        return False
    if chat:
        return other.says(TURN) or (other.prose and not (other.opaque or other.short or other.repeats))
    # Beside what may be one half of a pair, even a single word or a sum may be the other half.
    if (chosen.says(TURN) or not part) and not heading:
        return other.says(PART) or any(map(WORD.search, other.texts))
    if other.opaque or (note and (chosen.named or (other.says(FACT) and other.says(TEXT)))):
        return False
    if other.says(PART) or not (chosen.prose or chosen.named):
        return True
    return other.prose and not (other.repeats or (note and words <= 3 and 3 * other.size < chosen.size))


def offer(kinds: Kinds, rows: Sequence[Any]) -> str:
    """The columns, with a sample of each that can hold text, and how to choose."""
    if any(len(path) >= MAX_NESTING for path in kinds):
        return f"Its rows are nested too deeply, over {MAX_NESTING} levels. Flatten them."
    every = _list_candidates(dict(list(kinds.items())[: 10 * LISTED]), rows)
    shown = [str(one) for one in sorted(every, key=lambda one: (one.opaque or one.fact, -one.size))]
    shown = shown or [f"{'.'.join(path)!r:.80} (no text)" for path in kinds]
    more = " and more" * (len(shown) > LISTED)
    return f"Set text_column to one of these, or to a list of them: {', '.join(shown[:LISTED])}{more}."


def is_header(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table's first row is shown to name its columns."""
    stripped = ([cell.strip() for cell in cells] for cells in zip(header, *rows, strict=True))
    columns = [(name, list(filter(None, below))) for name, *below in stripped]
    if any(name.lower() in USUAL_NAMES for name, _ in columns):
        return True
    if any(NUMBER.fullmatch(name) or name in below for name, below in columns):
        return False
    if names_numbers(header, rows):
        return True
    if not all(is_name(name) and not re.match(r"\w+\d\d", name) for name, _ in columns):
        return False
    for name, _ in columns:
        known = [bool((PART | HEADING | FACT) & word) for word in _split(name)]
        if known and known[-1] and (all(known) or " " not in name or name.istitle()):  # not "Good story"
            return True
    above_phrases = [name for name, below in columns if below and all(map(PHRASE.search, below))]
    return bool(above_phrases) and all(re.fullmatch(r"[a-z_]\w*", name) for name in above_phrases)


def _list_candidates(kinds: Kinds, rows: Sequence[Any]) -> list[Candidate]:
    return [Candidate(path, kinds[path], rows) for path in kinds if kinds[path] != "other"]


def _split(name: str) -> list[set[str]]:
    """Each word of a name, with its singular if it may be a plural."""
    words = map(str.lower, WORD.findall(name))
    return [{word, word.removesuffix("s"), re.sub("ies$", "y", word)} for word in words]
