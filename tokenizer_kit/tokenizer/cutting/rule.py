"""The counting rule: how text is normalized and cut into the segments that an index counts."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece

from ...errors import OptionError
from ..formats.sentencepiece import compiled, model_file
from ..vocabulary import SPACE_MARK, Normalizer, Vocabulary
from .patterns import PATTERNS, pattern_name, pattern_splitter

if TYPE_CHECKING:
    from .splitting import Splitter

Normalization = Literal["identity", "nfc", "nfkc", "nmt_nfkc", "nfkc_cf", "nmt_nfkc_cf"]
SplitRule = Literal[
    "default", "compact", "sentencepiece", "gpt2", "cl100k", "qwen2", "qwen35", "o200k", "tekken"
]
DIGITS = "the pattern says where digits are cut, and 'qwen2' and 'tekken' make each a token"


def added(default: Any, *, first: Any = ..., repr: bool = True) -> Any:
    """A field of `Rule` or `Recipe` that older fingerprints lack. `first` is the value that those stand for.

    It is `default` unless given, and must be given as soon as the default changes.
    """
    return field(default=default, repr=repr, metadata={"first": default if first is ... else first})


def field_values(settings: Any, *, stage: bool) -> dict[str, Any]:
    """A dataclass's fields, less the `added` ones at their first default, so that older stages are found.

    Only for a `stage` is such a field left out when its default has changed since.
    """
    values = {}
    for each in fields(settings):
        value = getattr(settings, each.name)
        if value != each.metadata.get("first", ...) or not (stage or value == each.default):
            values[each.name] = list(value) if isinstance(value, tuple) else value
    return values


@dataclass(frozen=True)
class Rule:
    normalization: str = "identity"
    dummy_prefix: bool = False
    remove_extra_whitespace: bool = False
    split_rule: str = "default"
    split_digits: bool = True
    user_symbols: tuple[str, ...] = ()
    charsmap: bytes = added(b"", repr=False)  # the compiled normalization of another's model
    split_pattern: str | None = added(None)  # with it, `split_rule` is "custom"

    def __post_init__(self) -> None:
        check_symbols("user_symbols", self.user_symbols)
        if self.pattern:
            self._check_byte_level()
        for symbol in () if self.pattern or self.normalization == "nfc" else self.user_symbols:
            if as_piece(symbol) not in _normalizer(self).normalize(symbol):
                raise OptionError(
                    f"user_symbols: normalization changes {symbol!r}, so no text would encode to it. "
                    "Spell it without spaces, or in its normalized form."
                )

    def _check_byte_level(self) -> None:
        if not self.split_digits:
            raise OptionError(f"split_digits=False cannot take effect: {DIGITS}. Leave it out.")
        unfit = {
            f"normalization={self.normalization!r}": self.normalization not in ("identity", "nfc"),
            "dummy_prefix=True": self.dummy_prefix,
            "remove_extra_whitespace=True": self.remove_extra_whitespace,
        }
        if any(unfit.values()):
            raise OptionError(
                f"{', '.join(filter(unfit.get, unfit))}: byte-level BPE and its patterns take text as it "
                "is, or with normalization='nfc'. Leave that out, in build_index too, or train a 'bpe'."
            )

    @property
    def pattern(self) -> str | None:
        """The regular expression that cuts text, if the rule is one for byte-level BPE."""
        return self.split_pattern or PATTERNS.get(self.split_rule)

    def settings(self, *, stage: bool = False) -> dict[str, Any]:
        """As options of `build_index`, or as the fingerprint of a `stage` has them."""
        values = field_values(self, stage=stage)
        if self.pattern:
            del values["split_digits"]
        if self.split_pattern:
            del values["split_rule"]
        if self.charsmap:
            values["charsmap"] = hashlib.sha256(self.charsmap).hexdigest()
        return values | ({"split_rule": "default"} if stage and self.split_rule == "compact" else {})

    @property
    def revision(self) -> int:
        """Of the stages that this rule determines. The first revision of `default` is called `compact`."""
        return 2 if self.split_rule == "default" else 1

    def splitter(self) -> "Splitter":
        from .splitting import table_splitter  # loads Numba

        if self.pattern:
            return pattern_splitter(self.pattern)
        return table_splitter(self.split_rule, self.split_digits)

    def normalizer(self) -> Normalizer:
        """SentencePiece's part of it. That library has no NFC."""
        name = "identity" if self.normalization == "nfc" else self.normalization
        table = Normalizer(name, self.charsmap) if self.charsmap else compiled(name)
        return replace(
            table, dummy_prefix=self.dummy_prefix, remove_extra_whitespace=self.remove_extra_whitespace
        )

    def prepare(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        """The texts as a model sees them, but with plain spaces, and NUL in place of each user symbol.

        Under a pattern no character is set aside, so the parts between user symbols become texts.
        """
        if self.pattern and self.user_symbols:
            texts = pc.split_pattern_regex(texts, _any_of(self.user_symbols)).flatten()
        if self.normalization == "nfc":
            texts = pa.array(list(map(_nfc, texts.to_pylist())), pa.large_string())
        if self.pattern:
            return texts
        if self.normalization not in ("identity", "nfc") or self.remove_extra_whitespace:
            normalize = _normalizer(self).normalize
            texts = pa.array([normalize(text) for text in texts.to_pylist()], pa.large_string())
        elif self.dummy_prefix:
            texts = pc.utf8_replace_slice(texts, 0, 0, " ")
        texts = pc.replace_substring_regex(texts, SPACE_MARK, " ")
        if self.user_symbols:
            symbols = [symbol.replace(SPACE_MARK, " ") for symbol in self.user_symbols]
            texts = pc.replace_substring_regex(texts, _any_of(symbols), "\0")
        return texts


def split_fields(split_rule: str | None, split_pattern: str | None) -> dict[str, Any]:
    """The fields of a `Rule` that these two options set. A pattern that has a name goes by that."""
    if split_pattern is None:
        return {"split_rule": split_rule, "split_pattern": None} if split_rule else {}
    if split_rule not in (None, "default"):
        raise OptionError(f"split_rule={split_rule!r} and split_pattern both say where to cut. Give one.")
    if name := pattern_name(split_pattern):
        return split_fields(name, None)
    import regex
    import tokenizers

    try:
        regex.compile(split_pattern)
        tokenizers.Regex(split_pattern)
    except Exception as error:  # tokenizers raises nothing narrower
        raise OptionError(
            f"split_pattern={split_pattern!r:.200} is not a regular expression that both regex and "
            f"tokenizers read ({error}). Correct it, or give a split_rule."
        ) from None
    if not split_pattern or split_pattern in PATTERNS:
        raise OptionError(f"split_pattern={split_pattern!r} is empty or a name. A name goes in split_rule.")
    return {"split_rule": "custom", "split_pattern": split_pattern}


def _any_of(symbols: Sequence[str]) -> str:
    longest_first = sorted(symbols, key=len, reverse=True)
    return "|".join("".join(f"\\x{{{ord(c):x}}}" for c in symbol) for symbol in longest_first)


def _nfc(text: str) -> str:
    """As the finished tokenizer does it, whose Unicode tables are not Python's."""
    from tokenizers.normalizers import NFC

    return text if unicodedata.is_normalized("NFC", text) else NFC().normalize_str(text)


def as_piece(text: str) -> str:
    return text.replace(" ", SPACE_MARK)


def check_symbols(option: str, symbols: Sequence[str]) -> None:
    for symbol, count in Counter(map(as_piece, symbols)).items():
        if not symbol or "\0" in symbol or symbol == SPACE_MARK:
            raise OptionError(f"{option}: {symbol!r} is empty, a lone space or holds NUL. Remove it.")
        if count > 1:
            raise OptionError(f"{option}: {symbol!r} is repeated, or is a built-in token. Give it once.")


@lru_cache(8)
def _normalizer(rule: Rule) -> sentencepiece.SentencePieceProcessor:
    entries = [
        ("\ufffe<unknown>", "unknown", 0),
        *((as_piece(each), "user", 0) for each in rule.user_symbols),
    ]
    vocabulary = Vocabulary("bpe", roles={"unk": 0}, normalizer=rule.normalizer()).with_entries(entries)
    return sentencepiece.SentencePieceProcessor(model_proto=model_file(vocabulary))
