"""The SentencePiece `.model` format: its tokenizer, and the only code that reads or writes its protobuf."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from sentencepiece import SentencePieceNormalizer, SentencePieceProcessor, __version__, set_min_log_level
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from ...errors import InputError
from ...storage.arrays import Array, to_numpy
from ..base import Tokenizer
from ..batches import as_texts, check_pieces
from ..saving import SAME_AS
from ..settings import TOKENIZER_JSON, USUAL_NAMES, Settings
from ..vocabulary import SPACE_MARK as SPACE_MARK
from ..vocabulary import Json, Normalizer, Source, Splitter, Vocabulary, undo_escapes

_MODEL_TYPES = {1: "unigram", 2: "bpe", 3: "word", 4: "char"}
_PIECE_KINDS = {1: "normal", 2: "unknown", 3: "control", 4: "user", 5: "unused", 6: "byte"}
_PIECE_TYPES = {kind: number for number, kind in _PIECE_KINDS.items()}
_ROLES = ("unk", "bos", "eos", "pad")
_SELF_TEST = 4  # the field in which older releases keep sample texts with their pieces
_PATHS = {
    "trainer_spec": ("input", "model_prefix", "seed_sentencepieces_file"),
    "normalizer_spec": ("normalization_rule_tsv",),
    "denormalizer_spec": ("normalization_rule_tsv",),
}
_LONG_TEXT = 10_000  # characters; sentencepiece's time grows faster than the text, and the kernel's does not
_FOLLOWED = "0.2.3"  # the release whose Unigram sums the kernel is known to follow


class SentencePieceTokenizer(Tokenizer):
    """`model` is the content of the `.model` file, and `proto` the same, parsed."""

    kind = "sentencepiece"
    file_name = "tokenizer.model"

    def __init__(self, model: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(model, info)
        check_pieces(model.count(b"\x0a") // 2)  # a piece has two such tags; parsing could take gigabytes
        self.model = model
        self._processor = processor = SentencePieceProcessor()
        try:
            self.proto = ModelProto.FromString(model)
            processor.LoadFromSerializedProto(model)
        except (DecodeError, RuntimeError, ValueError, OSError) as error:
            raise InputError(f"not a SentencePiece model, or a damaged one ({error})") from None
        # Every trainer writes this last, so a file without it was cut between two fields.
        if not self.proto.HasField("normalizer_spec"):
            raise InputError("a SentencePiece model that is cut short (it has no normalizer)")
        self.model_type = _MODEL_TYPES[self.proto.trainer_spec.model_type]
        self.pieces = tuple(piece.piece for piece in self.proto.pieces)
        if not all(isinstance(piece, str) for piece in self.pieces):
            raise InputError("a damaged SentencePiece model (a piece is not UTF-8)")
        self.piece_kinds = tuple(_PIECE_KINDS[piece.type] for piece in self.proto.pieces)
        if self.piece_kinds.count("unknown") != 1:
            raise InputError("a damaged SentencePiece model (it must have exactly one unknown piece)")
        special = processor.unk_id(), processor.bos_id(), processor.eos_id(), processor.pad_id()
        self.unk_id, self.bos_id, self.eos_id, self.pad_id = (id if id >= 0 else None for id in special)
        separators = map(processor.PieceToId, USUAL_NAMES["sep"])
        self.sep_id = next((id for id in separators if self.piece_kinds[id] in ("control", "user")), None)
        self._normalizer = _read_normalizer(self.proto.normalizer_spec)
        only_unescapes = self._normalizer.escapes and self.model_type != "word"
        if self.proto.denormalizer_spec.precompiled_charsmap and not only_unescapes:
            self._decoding = None
        if self.model_type == "unigram":
            self._seams = None  # its sums run on through a whole text, and their rounding decides ties

    @staticmethod
    def write_native(vocabulary: Vocabulary) -> tuple[bytes, dict[str, Any]]:
        return model_file(vocabulary), {}

    def saved_files(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        if (public := _without_private_fields(self.native)) is None:
            return super().saved_files()
        twin = type(self)(public, self.info)
        twin.info[SAME_AS] = {twin.checksum: self.checksum}
        return twin.saved_files()

    @cached_property
    def spec(self) -> Json:
        """The same tokenizer as a `tokenizer.json`."""
        from .json_writer import tokenizer_json

        return tokenizer_json(self.definition)

    def config_files(self, settings: Settings) -> dict[str, bytes]:
        """They also say what llama.cpp's converter would guess, in ways that `save_pretrained` keeps."""
        from .json_writer import json_bytes

        spec, roles = self.spec, set(self.role_tokens.values())
        others = [self.pieces[id] for id in sorted(self.special_ids) if self.pieces[id] not in roles]
        options = {"add_prefix_space": self._normalizer.dummy_prefix, "additional_special_tokens": others}
        if not self.frame(False)[0]:
            # The one post-processor that the converter reads as "no BOS". With these flags it does nothing.
            idle = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
            processors = [idle, *filter(None, [spec["post_processor"]])]
            spec = spec | {"post_processor": {"type": "Sequence", "processors": processors}}
        # A class's rules are in the file, and a class would rank its merges anew.
        settings = replace(settings, family=None, options=options | settings.options)
        return super().config_files(settings) | {TOKENIZER_JSON: json_bytes(spec)}

    @cached_property
    def definition(self) -> Vocabulary:
        model, spec = self.proto, self.proto.trainer_spec
        entries, denormalizer = list(model.pieces), _read_normalizer(model.denormalizer_spec)
        splitter = Splitter(spec.split_digits, spec.max_sentencepiece_length, spec.treat_whitespace_as_suffix)
        return Vocabulary(
            self.model_type,
            self.pieces,
            tuple([_PIECE_KINDS[entry.type] for entry in entries]),
            tuple([entry.score for entry in entries]),
            roles={role: id for role in _ROLES if (id := getattr(self._processor, f"{role}_id")()) >= 0},
            byte_fallback=spec.byte_fallback,
            normalizer=self._normalizer,
            splitter=splitter,
            denormalizer=denormalizer if denormalizer.charsmap else None,
            source=Source(self.kind, self.model),
        )

    def _encode(self, text: str) -> list[int]:
        return self._processor.Encode(text)

    def encode_in_library(self, texts: list[str]) -> list[list[int]]:
        return self._processor.Encode(texts)

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        # sentencepiece's own offsets leave a token empty when it ends inside an original character
        # (a byte, or the "f" of a ligature), so tokens are placed in the normalized text and mapped back.
        if len(text) >= _LONG_TEXT and self.batch_encoder == "kernel":
            ids = to_numpy(self.encode_batch([text], threads=1).flatten()).tolist()
        else:
            ids = self._encode(text)
        if not ids:
            return [], []
        widths = self._widths[ids]
        if self.unk_id is not None and self.unk_id in ids:
            surfaces = self._processor.Encode(text, return_type=str)
            for position in np.flatnonzero(np.equal(ids, self.unk_id)):
                widths[position] = len(surfaces[position])
        stops = np.cumsum(widths)
        origins = np.array(self._processor.Normalize(text, with_offsets=True)[1])
        starts = origins[stops - np.maximum(widths, 1)]
        following = np.searchsorted(origins, origins[stops - 1], side="right")
        ends = origins[np.minimum(following, len(origins) - 1)]
        if self._normalizer.dummy_prefix and not self.proto.trainer_spec.treat_whitespace_as_suffix:
            ends[stops == 1] = starts[0]
        return ids, list(zip(starts.tolist(), ends.tolist(), strict=True))

    @cached_property
    def _widths(self) -> Array:
        """How many characters of normalized text begin in each piece."""
        widths = np.array([len(piece) for piece in self.pieces])
        for id, kind in enumerate(self.piece_kinds):
            if kind == "byte":
                widths[id] = not 0x80 <= self.piece_bytes(id)[0] < 0xC0
        return widths

    @cached_property
    def batch_encoder(self) -> str:
        from ..bulk.model_file import why_not

        reason, untried = why_not(self.definition), self.model_type == "unigram" and __version__ != _FOLLOWED
        if not reason and untried and not self._sums_alike():
            reason = "this release of sentencepiece breaks ties in another way"
        return f"sentencepiece: {reason}" if reason else "kernel"

    def _sums_alike(self) -> bool:
        """Tries the kernel on runs of one piece, whose ties the rounding of a long text's sums decides."""
        short = [piece for piece in self.definition.named("normal", "user") if len(set(piece)) == 1][:500]
        text = " ".join(piece * count for count in range(1, 40) for piece in short)
        return bool(self._bulk.parts_of(as_texts([text]), 1).as_batch()[0].as_py() == self._encode(text))

    @cached_property
    def _bulk(self) -> Any:
        from ..bulk.model_file import model_encoder

        return model_encoder(self.definition)

    def _encode_part(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        strings = texts.view(pa.large_binary()).to_pylist()
        rows: list[Any] = self._processor.Encode(strings, return_type="numpy", num_threads=1)
        return np.concatenate(rows), np.fromiter(map(len, rows), np.int64, len(rows))

    def _finish_text(self, text: str) -> str:
        return undo_escapes(text) if self._normalizer.escapes else text

    def _decode(self, ids: Sequence[int]) -> str:
        if isinstance(ids, np.ndarray):
            ids = ids.tolist()
        try:
            text = self._processor.Decode(ids)
        except (IndexError, TypeError, ValueError, RuntimeError, OverflowError):
            for id in ids:
                self.check_id(id)
            raise
        if "\ufffd" in text:  # to sentencepiece, a control token between its bytes breaks a character
            return self._processor.Decode([id for id in ids if self.piece_kinds[id] != "control"])
        return text


def _read_normalizer(spec: Any) -> Normalizer:
    flags = spec.add_dummy_prefix, spec.remove_extra_whitespaces, spec.escape_whitespaces
    return Normalizer(spec.name, spec.precompiled_charsmap, *flags)


def compiled(rule: str | Mapping[str, str]) -> Normalizer:
    """One of sentencepiece's normalizations by its name, or a table of replacements."""
    if rule == "identity":
        return Normalizer()
    if isinstance(rule, str):
        made = SentencePieceNormalizer(rule_name=rule)
    else:
        set_min_log_level(1)  # or compiling the table logs to the notebook
        made = SentencePieceNormalizer(norm_map=list(rule.items()))
    spec = ModelProto().normalizer_spec
    spec.ParseFromString(made.serialized_normalizer_spec())
    return Normalizer(rule if isinstance(rule, str) else spec.name, spec.precompiled_charsmap)


def model_file(vocabulary: Vocabulary, *, state_defaults: bool = False) -> bytes:
    """The `.model` of a vocabulary. One that was read from a `.model` changes only the fields that differ.

    With `state_defaults`, the roles are written even at sentencepiece's defaults.
    """
    format, content = vocabulary.source or ("", b"")
    fresh = format != SentencePieceTokenizer.kind
    model = ModelProto() if fresh else _without_self_test(content)  # other pieces would fail it
    spec, splitter, size = model.trainer_spec, vocabulary.splitter, len(model.pieces)
    _write_pieces(model, vocabulary)
    _set(spec, fresh, model_type=spec.ModelType.Value(vocabulary.model_type.upper()))
    _set(spec, fresh, byte_fallback=vocabulary.byte_fallback, split_digits=splitter.split_digits)
    _set(spec, fresh, max_sentencepiece_length=splitter.max_piece_length)
    _set(spec, False, treat_whitespace_as_suffix=splitter.space_ends_piece)
    if len(vocabulary) != size:
        spec.vocab_size = len(vocabulary)
    for role in _ROLES:
        if (id := vocabulary.roles.get(role)) is not None:
            pruned = len(vocabulary) < size
            if fresh or pruned or getattr(spec, f"{role}_piece") != vocabulary.names[id]:
                _set(spec, state_defaults or pruned, **{f"{role}_id": id})
                _set(spec, state_defaults, **{f"{role}_piece": vocabulary.names[id]})
        elif fresh:
            _set(spec, state_defaults, **{f"{role}_id": -1})
    if fresh:
        roles = {vocabulary.names[id] for role, id in vocabulary.roles.items() if role in _ROLES}
        spec.control_symbols.extend(name for name in vocabulary.named("control") if name not in roles)
        spec.user_defined_symbols.extend(vocabulary.named("user"))
    _write_normalizer(model.normalizer_spec, vocabulary.normalizer, fresh)
    if vocabulary.denormalizer:
        _write_normalizer(model.denormalizer_spec, vocabulary.denormalizer, fresh)
    return model.SerializeToString()


def _without_self_test(content: bytes) -> Any:
    model = ModelProto.FromString(content)
    if _SELF_TEST in {field.field_number for field in UnknownFieldSet(model)}:
        return ModelProto(**{field.name: value for field, value in model.ListFields()})
    return model


def _without_private_fields(content: bytes) -> bytes | None:
    """The `.model` without its trainer's paths and samples of text. None if it has none."""
    model = _without_self_test(content)
    for part, names in _PATHS.items():
        for name in names:
            if getattr(getattr(model, part), name):
                getattr(model, part).ClearField(name)
    return model.SerializeToString() if model.ByteSize() < ModelProto.FromString(content).ByteSize() else None


def _set(message: Any, always: bool, **fields: Any) -> None:
    """A field that is set is stored, even at its default, and so changes the model's checksum."""
    for name, value in fields.items():
        if always or getattr(message, name) != value:
            setattr(message, name, value)


def _write_normalizer(spec: Any, normalizer: Normalizer, fresh: bool) -> None:
    _set(spec, fresh and bool(normalizer.name), name=normalizer.name)
    _set(spec, False, precompiled_charsmap=normalizer.charsmap)
    _set(spec, fresh, add_dummy_prefix=normalizer.dummy_prefix, escape_whitespaces=normalizer.escape_spaces)
    _set(spec, fresh, remove_extra_whitespaces=normalizer.remove_extra_whitespace)


def _write_pieces(model: Any, vocabulary: Vocabulary) -> None:
    """Only the new ones are written where the others are as stored, which saves time on a large model."""
    stored = [(entry.piece, _PIECE_KINDS[entry.type], entry.score) for entry in model.pieces]
    wanted = list(zip(vocabulary.names, vocabulary.kinds, vocabulary.scores, strict=True))
    kept = len(stored) if wanted[: len(stored)] == stored else 0
    del model.pieces[kept:]
    for name, kind, score in wanted[kept:]:
        model.pieces.add(piece=name, score=score, type=None if kind == "normal" else _PIECE_TYPES[kind])
