"""The regular expressions by which byte-level BPE cuts text, and their names."""

import re
from typing import NamedTuple

from ...errors import OptionError
from ..vocabulary import Vocabulary, steps_of

# Among the cuts of a model: each digit is cut off, and a space is put before the text.
DIGIT, ADD_SPACE = r"\p{N}", "add_prefix_space"
_ENDINGS = r"'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s+(?!\S)|\s+"


def _uncased(digits: str) -> str:
    return rf"(?i:{_ENDINGS})|{_LEAD}\p{{L}}+|{digits}|{_SIGNS}[\r\n]*|\s*[\r\n]+|{_SPACES}"


def _cased(ending: str, digits: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n/]*|\s*[\r\n]+|{_SPACES}"


def with_marks(pattern: str) -> str:
    """The pattern with combining marks as letters. One that keeps them in its words already is unchanged."""
    if r"\p{M}" in pattern:
        return pattern
    return pattern.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")


PATTERNS = {
    "gpt2": rf"{_ENDINGS}| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|{_SPACES}",
    "cl100k": _uncased(r"\p{N}{1,3}"),
    "qwen2": _uncased(r"\p{N}"),
    "qwen35": with_marks(_uncased(r"\p{N}")),
    "o200k": _cased(f"(?i:{_ENDINGS})?", r"\p{N}{1,3}"),
    "tekken": _cased("", r"\p{N}"),
}
# The scanner also knows the patterns that `extend(join_marks=True)` makes.
SCANNED = PATTERNS | {f"{name}+marks": with_marks(PATTERNS[name]) for name in ("gpt2", "cl100k")}

_SHORT_ENDINGS = "[sdmt]|ll|ve|re"
# Not among the names below: it keeps "\n " whole at the end of a text, and in a tokenizer.json, its `{1,3}+`
# means any number of digits.
TIKTOKEN_CL100K = (
    rf"'(?i:{_SHORT_ENDINGS})|{_LEAD}+\p{{L}}++|\p{{N}}{{1,3}}+|{_SIGNS}+[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_PART = re.compile(r"(?s)\\[pPx]\{.*?}|\\(?:[pP].|x..|u....|.)|\[\^?\]?(?:\\.|[^\]])*\]|\{[\d,]+}[+?]?|.")
_AMBIGUOUS = re.compile(r"(?<!\\)(?:\\\\)*(?:\\[hHZ<>]|\[:\^?[a-z]+:\]|\(\?[-i]*[a-hj-zU][-a-z]*[:)])")
_NAMES = {text: name for name, text in PATTERNS.items()} | {
    PATTERNS["gpt2"].replace(_ENDINGS, f"'(?:{_SHORT_ENDINGS})"): "gpt2",
    rf"'(?:{_SHORT_ENDINGS})| ?\p{{L}}++| ?\p{{N}}++|{_SIGNS}+|\s++$|\s+(?!\S)|\s": "gpt2",
    rf"'(?i:{_SHORT_ENDINGS})|{_LEAD}+\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}+[\r\n]*|\s*[\r\n]|{_SPACES}": "cl100k",
}


def pattern_name(text: str) -> str | None:
    """The name of the pattern that `text` spells, if it has one."""
    return _NAMES.get(text)


def portable_pattern(text: str) -> str | None:
    """What tiktoken means by a pattern, spelled so that tokenizers and `regex` mean the same. Or None."""
    parts, groups = list[str](), []
    for part in _PART.findall(text):
        if part == "(":
            groups.append(len(parts))
        elif part == ")" and groups:
            start = groups.pop()
            parts[start:], part = [], "".join([*parts[start:], part])
        elif parts and re.fullmatch(r"\{[\d,]+}\+", part):  # tokenizers repeats the whole, without limit
            part = f"(?>{parts.pop()}{part[:-1]})"
        elif re.fullmatch(r"\{\d+}\?", part):  # it makes the whole optional
            part = part[:-1]
        parts.append({"^": r"\A", "$": r"(?![\s\S])"}.get(part, part))  # it matches these at every line
    return None if _AMBIGUOUS.search(text) else text if pattern_name(text) else "".join(parts)


def read_pattern(text: str) -> str:
    """A user's `split_pattern`, as it goes into a tokenizer.json."""
    if (pattern := PATTERNS["cl100k"] if text == TIKTOKEN_CL100K else portable_pattern(text)) is None:
        odd = _AMBIGUOUS.findall(text)[0]
        raise OptionError(f"split_pattern: {odd!r} is read differently by each library. Spell it out.")
    return pattern


def scanner_name(text: str) -> str | None:
    return pattern_name(text) or next((name for name, one in SCANNED.items() if one == text), None)


def cuts_of(vocabulary: Vocabulary) -> tuple[str, ...] | None:
    """The patterns that cut a byte-level model's text in turn, by name if they have one.

    None if its pre-tokenizer does anything else.
    """
    cuts, parts = [], steps_of(vocabulary.splitter.steps)
    if not parts or (last := parts.pop())["type"] != "ByteLevel":
        return None
    for part in parts:
        pattern, how = part.get("pattern", {}).get("Regex"), (part.get("behavior"), part.get("invert"))
        if part["type"] == "Digits" and part["individual_digits"]:
            cuts.append(DIGIT)
        # A named pattern matches every character, so to remove the rest removes nothing.
        elif pattern and (how[0] == "Isolated" or (how == ("Removed", True) and scanner_name(pattern))):
            cuts.append(pattern_name(pattern) or pattern)
        else:
            return None
    cuts += [ADD_SPACE] * bool(last.get("add_prefix_space"))
    return (*cuts, "gpt2") if last.get("use_regex", True) else tuple(cuts)


class Scan(NamedTuple):
    pattern: str  # a name in `SCANNED`
    lone_digits: bool
    prefix_space: bool


def scan_of(vocabulary: Vocabulary) -> Scan | None:
    """The one pass of the scanner that makes all of `cuts_of`, if there is one."""
    *before, last = cuts_of(vocabulary) or ("",)
    name = last if last in PATTERNS else scanner_name(last)
    # The scanner's digits are those of this step, whose Unicode may not be that of a pattern.
    digits = any(part["type"] == "Digits" for part in steps_of(vocabulary.splitter.steps))
    if not name or (before and not (name.startswith("gpt2") and before == [DIGIT if digits else ADD_SPACE])):
        return None
    return Scan(name, digits, ADD_SPACE in before)
