"""The regular expressions by which byte-level BPE cuts text, and their names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .splitting import Splitter

_ENDINGS = r"'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s+(?!\S)|\s+"


def _uncased(digits: str) -> str:
    return rf"(?i:{_ENDINGS})|{_LEAD}\p{{L}}+|{digits}|{_SIGNS}[\r\n]*|\s*[\r\n]+|{_SPACES}"


def _cased(ending: str, digits: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n/]*|\s*[\r\n]+|{_SPACES}"


PATTERNS = {
    "gpt2": rf"{_ENDINGS}| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|{_SPACES}",
    "cl100k": _uncased(r"\p{N}{1,3}"),
    "qwen2": _uncased(r"\p{N}"),
    "o200k": _cased(f"(?i:{_ENDINGS})?", r"\p{N}{1,3}"),
    "tekken": _cased("", r"\p{N}"),
}
# The patterns that cut at combining marks, with those as letters. Only the scanner knows them by name.
WITH_MARKS = {
    f"{name}+marks": PATTERNS[name].replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
    for name in ("gpt2", "cl100k", "qwen2")
}

# tiktoken's latest cl100k is left out, since it is another pattern: it keeps "\n " whole at the end of a
# text, and tokenizers reads its `{1,3}+` as any number of digits.
_SHORT_ENDINGS = "[sdmt]|ll|ve|re"
_NAMES = {text: name for name, text in PATTERNS.items()} | {
    PATTERNS["gpt2"].replace(_ENDINGS, f"'(?:{_SHORT_ENDINGS})"): "gpt2",
    rf"'(?:{_SHORT_ENDINGS})| ?\p{{L}}++| ?\p{{N}}++|{_SIGNS}+|\s++$|\s+(?!\S)|\s": "gpt2",
    rf"'(?i:{_SHORT_ENDINGS})|{_LEAD}+\p{{L}}+|\p{{N}}{{1,3}}|{_SIGNS}+[\r\n]*|\s*[\r\n]|{_SPACES}": "cl100k",
}


def pattern_name(text: str) -> str | None:
    """The name of the pattern that `text` spells, if it has one."""
    return _NAMES.get(text)


def scanner_name(text: str) -> str | None:
    return pattern_name(text) or next((name for name, one in WITH_MARKS.items() if one == text), None)


def pattern_splitter(pattern: str) -> "Splitter":
    """Cuts before and after each match, as the `regex` module finds them. Segments have any length."""
    from .scanner import Scanner, regex_splitter

    name = scanner_name(pattern)
    return Scanner(name).split if name else regex_splitter(pattern)
