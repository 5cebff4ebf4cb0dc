"""A SentencePiece `.model` with settings that it has no room for: roles, added tokens and a template."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..base import SpecialParser, Tokenizer
from ..settings import Settings
from ..vocabulary import Json
from .json_steps import metaspace, numbered, step, with_frame
from .json_writer import tokenizer_json
from .sentencepiece import SentencePieceTokenizer

# Where sentencepiece cannot follow the settings, the tokenizers library does all this.
_BY_LIBRARY = (
    *("_encode", "_encode_with_offsets", "parts_of", "_parsing", "encode_in_library"),
    *("_decode", "decode_batch"),
)


class ConfiguredModel(SentencePieceTokenizer):
    def __init__(self, model: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(model, info)
        settings = self.settings
        for role, token in settings.marks().items():
            if role in ("bos", "eos", "pad", "sep"):
                setattr(self, f"{role}_id", None if token is None else self.piece_ids[token])
        special = {token["content"] for token in settings.added if token["special"]}
        self._prefix_once = settings.options.get("legacy") is False and self._normalizer.dummy_prefix
        self._departs = settings.family or self._prefix_once or len(special) < len(settings.added)
        if self._departs:
            kinds = zip(self.pieces, self.piece_kinds, strict=True)
            self.piece_kinds = tuple(
                "control" if kind == "user" and piece in special else kind for piece, kind in kinds
            )
            vars(self).update({name: getattr(self.twin, name) for name in _BY_LIBRARY})
            self.batch_encoder = "tokenizers"

    def _rules_beside(self) -> bytes:
        return self.twin.native if self._departs else b""

    @cached_property
    def spec(self) -> Json:
        """The same tokenizer as a `tokenizer.json`."""
        settings, spec = self.settings, tokenizer_json(replace(self.definition, kinds=self.piece_kinds))
        if settings.family:
            _follow_class(spec, settings)
        elif self._prefix_once:
            steps = spec["normalizer"]["normalizers"]
            steps[:] = [one for one in steps if one["type"] != "Prepend"]
            splitters = [metaspace("first", split=False), *filter(None, [spec["pre_tokenizer"]])]
            spec["pre_tokenizer"] = step("Sequence", pretokenizers=splitters)
        added = spec["added_tokens"] + settings.added
        spec["added_tokens"] = numbered(added, self.piece_ids, self.vocab_size)
        return with_frame(spec, self.frame(True), self.pieces)

    @cached_property
    def twin(self) -> Tokenizer:
        from .tokenizer_json import HuggingFaceTokenizer  # it imports tokenizers

        return HuggingFaceTokenizer(json.dumps(self.spec).encode(), self.info)

    def _parsing(self, tokens: frozenset[str] | None) -> Tokenizer | SpecialParser:
        flagged = any(one["lstrip"] or one["rstrip"] or one["single_word"] for one in self.settings.added)
        return self.twin._parsing(tokens) if flagged else super()._parsing(tokens)


def _follow_class(spec: Json, settings: Settings) -> None:
    """Gives `spec` the rules of the Llama or Gemma class. Only a saved folder has a `.model` with one."""
    # They merge pieces of any kind, by id whatever the scores, shorter left halves first.
    vocab = spec["model"]["vocab"]
    splits = ([piece[:cut], piece[cut:]] for piece in vocab for cut in range(1, len(piece)))
    merges = [pair for pair in splits if pair[0] in vocab and pair[1] in vocab]
    spec["model"] |= {"merges": merges, "ignore_merges": False, "byte_fallback": True}
    spec["pre_tokenizer"] = None
    if settings.family == "Llama":
        scheme = "always" if settings.options.get("legacy") else "first"
        scheme = "never" if settings.options.get("add_prefix_space") is False else scheme
        spec |= {"normalizer": None, "pre_tokenizer": metaspace(scheme, split=False)}
