"""A SentencePiece `.model` with settings that it has no room for: roles, added tokens and a template."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from ..base import SpecialParser, Template, Tokenizer
from ..settings import TOKENIZER_JSON, Settings
from ..vocabulary import SPACE_MARK, Json
from .json_steps import around, metaspace, numbered, replacing, step, with_template
from .json_writer import json_bytes, tokenizer_json
from .sentencepiece import SentencePieceTokenizer
from .tokenizer_json import HuggingFaceTokenizer


def configure_model(native: bytes, info: Mapping[str, Any]) -> Tokenizer:
    tok = ConfiguredModel(native, info)
    return ModelByLibrary(native, info) if tok.departs else tok


class ConfiguredModel(SentencePieceTokenizer):
    """Has the folder's roles and template, and sentencepiece's ids."""

    def __init__(self, model: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(model, info)
        for role, token in self.settings.marks().items():
            if role in ("bos", "eos", "pad", "sep"):
                setattr(self, f"{role}_id", None if token is None else self.piece_ids[token])

    @property
    def departs(self) -> bool:
        """Whether the settings give some text other ids than sentencepiece does."""
        matched = any(not token["special"] for token in self.settings.added)
        return bool(self.settings.family) or matched or self._prefix_once

    @property
    def _prefix_once(self) -> bool:
        return self.settings.options.get("legacy") is False and self.definition.normalizer.dummy_prefix

    def frame(self, pair: bool) -> Template:
        before, after = (
            (id,) if id is not None and self.settings.options.get(f"add_{role}_token") else ()
            for role, id in (("bos", self.bos_id), ("eos", self.eos_id))
        )
        return before, after + before if pair else (), after

    @cached_property
    def spec(self) -> Json:
        """The same tokenizer as a `tokenizer.json`."""
        settings, spec = self.settings, tokenizer_json(replace(self.definition, kinds=self.piece_kinds))
        if settings.family:
            # These classes merge pieces of any kind, by id whatever the scores, shorter left halves first.
            spec["model"]["merges"] = [
                [piece[:cut], piece[cut:]]
                for piece in self.pieces
                for cut in range(1, len(piece))
                if piece[:cut] in self.piece_ids and piece[cut:] in self.piece_ids
            ]
            spec = _with_class_steps(spec, settings)
        elif self._prefix_once:
            steps = spec["normalizer"]["normalizers"]
            steps[:] = [one for one in steps if one["type"] != "Prepend"]
            splitters = [metaspace("first", split=False), *filter(None, [spec["pre_tokenizer"]])]
            spec["pre_tokenizer"] = step("Sequence", pretokenizers=splitters)
        spec["added_tokens"] = numbered(
            spec["added_tokens"] + settings.added, self.piece_ids, self.vocab_size
        )
        before, _, after = ([self.pieces[id] for id in ids] for ids in self.frame(False))
        return with_template(spec, *around(before, after))

    @cached_property
    def twin(self) -> HuggingFaceTokenizer:
        return HuggingFaceTokenizer(json.dumps(self.spec).encode(), self.info)

    def _parsing(self, tokens: frozenset[str] | None) -> Tokenizer | SpecialParser:
        flagged = any(
            token[flag] for token in self.settings.added for flag in ("lstrip", "rstrip", "single_word")
        )
        return self.twin._parsing(tokens) if self.departs or flagged else super()._parsing(tokens)

    def config_files(self, settings: Settings) -> dict[str, bytes]:
        # The class's rules are in the file, and a class would rank its merges anew.
        twin = json_bytes(self.spec)
        return super().config_files(replace(settings, family=None)) | {TOKENIZER_JSON: twin}


class ModelByLibrary(ConfiguredModel):
    """Encodes with the tokenizers library, where sentencepiece cannot follow the settings."""

    def __init__(self, model: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(model, info)
        special = {token["content"] for token in self.settings.added if token["special"]}
        kinds = zip(self.pieces, self.piece_kinds, strict=True)
        self.piece_kinds = tuple(
            "control" if kind == "user" and piece in special else kind for piece, kind in kinds
        )

    def _rules_beside(self) -> bytes:
        return self.twin.native

    @cached_property
    def batch_encoder(self) -> str:
        return "tokenizers"

    def _encode(self, text: str) -> list[int]:
        return self.twin.encode(text)

    def encode_in_library(self, texts: list[str]) -> list[list[int]]:
        return self.twin.encode_in_library(texts)

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        return self.twin._encode_with_offsets(text)

    def _encode_batch(self, texts: pa.LargeStringArray, threads: int) -> pa.LargeListArray:
        return self.twin._encode_batch(texts, threads)

    def _decode(self, ids: Sequence[int]) -> str:
        return self.twin._decode(ids)

    def decode_batch(self, batch: Iterable[Iterable[int]]) -> list[str]:
        return self.twin.decode_batch(batch)


def _with_class_steps(spec: Json, settings: Settings) -> Json:
    """How the Llama and Gemma classes cut text. Only saved folders have a `.model` with such a class."""
    off = {"continuing_subword_prefix": None, "end_of_word_suffix": None, "ignore_merges": False}
    spec["model"] |= off | {"byte_fallback": True}
    if settings.family != "Llama":
        return spec | {"pre_tokenizer": None}
    options = settings.options
    scheme = (
        "never"
        if options.get("add_prefix_space") is False
        else "always"
        if options.get("legacy")
        else "first"
    )
    decoders = [replacing(SPACE_MARK, " ", "String"), step("ByteFallback"), step("Fuse")]
    decoders += [] if scheme == "never" else [step("Strip", content=" ", start=1, stop=0)]
    decoder = step("Sequence", decoders=decoders)
    return spec | {"normalizer": None, "pre_tokenizer": metaspace(scheme, split=False), "decoder": decoder}
