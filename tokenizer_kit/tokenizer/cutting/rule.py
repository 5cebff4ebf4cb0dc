"""The counting rule: how text is normalized and cut into the segments that an index counts."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import OptionError
from ..batches import as_texts
from ..formats.sentencepiece import compiled
from ..vocabulary import ESCAPES, ESCAPING, SPACE_MARK, Normalizer, Vocabulary
from .patterns import PATTERNS, pattern_name, read_pattern

if TYPE_CHECKING:
    from ..bulk.finding import Finder
    from ..bulk.normalizers.charsmap import Charsmap
    from .splitting import Splitter

ModelType = Literal["bpe", "byte_bpe", "unigram", "wordpiece", "char", "word", "character", "whitespace"]
Normalization = Literal["identity", "nfc", "nfkc", "nmt_nfkc", "nfkc_cf", "nmt_nfkc_cf"]
SplitRule = Literal[
    "default", "compact", "sentencepiece", "gpt2", "cl100k", "qwen2", "qwen35", "o200k", "tekken"
]
REVISION = 2  # of the stages that a rule determines


@dataclass(frozen=True)
class Rule:
    """Besides those of `SplitRule`, `split_rule` can be "none", and "whitespace" for that model type."""

    normalization: str = "identity"
    dummy_prefix: bool = False
    remove_extra_whitespace: bool = False
    split_rule: str = "default"
    split_digits: bool = True
    user_symbols: tuple[str, ...] = ()
    escape_space_mark: bool = True
    split_pattern: str | None = None  # with it, `split_rule` is "custom"
    charsmap: bytes = field(default=b"", repr=False)  # the compiled normalization of another's model
    steps: str = ""  # a tokenizer.json's normalizer and pre-tokenizer, as `pipeline.steps_json` gives them

    def __post_init__(self) -> None:
        check_symbols("user_symbols", self.user_symbols)
        if self.pattern:
            self._check_byte_level()
        elif self.user_symbols and self.normalization != "nfc" and not self.steps:
            normal = _charsmap(self).normalize(as_texts(self.user_symbols)).to_pylist()
            pairs = zip(self.user_symbols, normal, strict=True)
            if changed := [symbol for symbol, text in pairs if as_piece(symbol) not in as_piece(text)]:
                raise OptionError(f"user_symbols: normalization changes {changed[0]!r}. Give it normalized.")

    def _check_byte_level(self) -> None:
        unfit = {
            "split_digits=False": not self.split_digits,
            f"normalization={self.normalization!r}": self.normalization not in ("identity", "nfc"),
            "dummy_prefix=True": self.dummy_prefix,
            "remove_extra_whitespace=True": self.remove_extra_whitespace,
        }
        if any(unfit.values()):
            raise OptionError(
                f"{', '.join(filter(unfit.get, unfit))}: byte-level BPE takes text as it is or in 'nfc', and "
                "cuts it by its pattern alone. Leave that out, in build_index too, or train a 'bpe'."
            )

    @property
    def pattern(self) -> str | None:
        """The regular expression that cuts text, if the rule is one for byte-level BPE."""
        return self.split_pattern or PATTERNS.get(self.split_rule)

    @property
    def keeps_nul(self) -> bool:
        """Whether NUL is text. No piece of a `.model` holds it, so there it stands for a cut."""
        return bool(self.pattern) or self.split_rule in ("none", "whitespace")

    @property
    def can_escape(self) -> bool:
        """Only a `.model` spells a space as U+2581, and it has room for one table of replacements."""
        return self.normalization == "identity" and not (self.keeps_nul or self.steps)

    def settings(self) -> dict[str, Any]:
        """As options of `build_index`. Fields that are unset, or that another overrules, are left out."""
        values = vars(self) | {"user_symbols": list(self.user_symbols)}
        for name, data in (("charsmap", self.charsmap), ("steps", self.steps.encode())):
            values[name] = data and hashlib.sha256(data).hexdigest()
        counts = {name: values[name] for name in ("split_pattern", "charsmap", "steps")}
        counts |= {
            "split_digits": not self.pattern,
            "split_rule": not self.split_pattern,
            "escape_space_mark": self.can_escape,
        }
        return {name: value for name, value in values.items() if counts.get(name, True)}

    def splitter(self) -> "Splitter":
        from .splitting import keep_whole, table_splitter  # loads Numba

        if self.pattern:
            from .scanner import pattern_splitter

            return pattern_splitter(self.pattern)
        return keep_whole if self.keeps_nul else table_splitter(self.split_rule, self.split_digits)

    def normalizer(self) -> Normalizer:
        """SentencePiece's part of it. That library has no NFC."""
        name = "identity" if self.normalization == "nfc" else self.normalization
        table = Normalizer(name, self.charsmap) if self.charsmap else compiled(name)
        if self.escape_space_mark and self.can_escape:
            table = replace(compiled(ESCAPES), name=ESCAPING)
        return replace(
            table, dummy_prefix=self.dummy_prefix, remove_extra_whitespace=self.remove_extra_whitespace
        )

    def prepare(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        """The parts between user symbols, as a model sees them but with plain spaces."""
        if self.split_rule == "whitespace":
            from ..formats.lists import split_words

            return split_words(texts)
        if by_library := self.pattern or self.steps:  # which finds its added tokens first
            texts = self._without_symbols(texts)
        if self.steps or self.normalization == "nfc":
            from .pipeline import NFC, run_steps

            texts = run_steps(self.steps or NFC, texts)
        if by_library:
            return texts
        respaces = self.dummy_prefix or self.remove_extra_whitespace
        plain = self.normalization in ("identity", "nfc") and not respaces
        # Arrow searches faster for a pattern than for a string.
        if not plain or any(pc.match_substring_regex(texts, character).true_count for character in ESCAPES):
            texts = _charsmap(self).normalize(texts)
        return self._without_symbols(texts)

    def _without_symbols(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        return _finder(self).split(texts)[0] if self.user_symbols else texts


def split_fields(
    split_rule: str | None, split_pattern: str | None, model_type: str | None = None
) -> dict[str, Any]:
    """The fields of a `Rule` that these options set. A pattern that has a name goes by that."""
    if split_pattern is None:
        name = "qwen35" if (split_rule, model_type) == ("default", "byte_bpe") else split_rule
        return {"split_rule": name, "split_pattern": None} if name else {}
    if split_rule not in (None, "default"):
        raise OptionError(f"split_rule={split_rule!r} and split_pattern both say where to cut. Give one.")
    split_pattern = read_pattern(split_pattern)
    if name := pattern_name(split_pattern):
        return split_fields(name, None)
    import regex
    import tokenizers

    try:
        regex.compile(split_pattern)
        tokenizers.Regex(split_pattern)
    except Exception as error:  # tokenizers raises nothing narrower
        raise OptionError(f"split_pattern={split_pattern!r:.80}: not a regular expression: {error}") from None
    if not split_pattern or split_pattern in PATTERNS:
        raise OptionError(f"split_pattern={split_pattern!r} is empty or a name. A name goes in split_rule.")
    return {"split_rule": "custom", "split_pattern": split_pattern}


def as_piece(text: str) -> str:
    return text.replace(" ", SPACE_MARK)


def check_symbols(option: str, symbols: Sequence[str]) -> None:
    for symbol, count in Counter(map(as_piece, symbols)).items():
        if not symbol or "\0" in symbol or symbol == SPACE_MARK:
            raise OptionError(f"{option}: {symbol!r} is empty, a lone space or holds NUL. Remove it.")
        if count > 1:
            raise OptionError(f"{option}: {symbol!r} is repeated, or is a built-in token. Give it once.")


@lru_cache(8)
def _charsmap(rule: Rule) -> "Charsmap":
    from ..bulk.normalizers.charsmap import Charsmap

    entries = ((as_piece(symbol), "user", 0) for symbol in rule.user_symbols)
    return Charsmap(Vocabulary("bpe", normalizer=rule.normalizer()).with_entries(entries))


@lru_cache(8)
def _finder(rule: Rule) -> "Finder":
    from ..bulk.finding import Finder

    symbols = (each if rule.pattern else each.replace(SPACE_MARK, " ") for each in rule.user_symbols)
    return Finder(dict.fromkeys(symbols, 0))
