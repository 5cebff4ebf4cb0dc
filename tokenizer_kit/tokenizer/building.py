"""Builds a `Tokenizer` of any kind: from the content of its own file, or from a `Vocabulary`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .base import Tokenizer
from .settings import Settings
from .vocabulary import Vocabulary

# The module under formats/ and the class of each kind. A module is imported when its kind is chosen.
KINDS = {
    "sentencepiece": ("sentencepiece", "SentencePieceTokenizer"),
    "huggingface": ("tokenizer_json", "HuggingFaceTokenizer"),
    "tiktoken": ("ranks", "RankTokenizer"),
    "character": ("lists", "CharacterTokenizer"),
    "whitespace": ("lists", "WhitespaceTokenizer"),
}


def class_of(kind: str) -> type[Tokenizer]:
    module, name = KINDS[kind]
    return getattr(import_module(f".formats.{module}", __package__), name)


def from_file(kind: str, native: bytes, info: Mapping[str, Any] | None = None) -> Tokenizer:
    """The tokenizer whose own file holds `native`, as the settings in `info` have it."""
    if kind == "sentencepiece" and Settings.of(info or {}).roles:
        from .formats.configured import ConfiguredModel

        return ConfiguredModel(native, info)
    return class_of(kind)(native, info)


def from_vocabulary(
    vocabulary: Vocabulary, settings: Settings | None = None, info: Mapping[str, Any] | None = None
) -> Tokenizer:
    """The tokenizer of a vocabulary, in the format that it was read from.

    One that was read from no file becomes a `tokenizer.json` if it is byte-level, and else a `.model`.
    `settings` take the place of any in `info`.
    """
    kind = "huggingface" if vocabulary.spelling.byte_level else "sentencepiece"
    kind = vocabulary.source.format if vocabulary.source else kind
    native, rules = class_of(kind).write_native(vocabulary)
    info = {**(info or {}), **rules}
    return from_file(kind, native, info if settings is None else settings.put_in(info))
