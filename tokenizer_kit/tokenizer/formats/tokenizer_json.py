"""A Hugging Face `tokenizer.json` behind the `Tokenizer` interface."""

import codecs
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, dropwhile
from typing import Any

import pyarrow as pa
import tokenizers

from ...errors import InputError
from ...storage.arrays import Array, text_buffers
from .. import vocabulary
from ..base import Decoding, Template, Tokenizer
from ..batches import check_pieces, flat_rows
from ..bulk.parts import BEFORE_SPACE, Parts
from ..saving import file_text, json_object
from ..settings import USUAL_NAMES
from ..vocabulary import BYTE_OF, BYTE_PIECE, Normalizer, Spelling, Splitter, Vocabulary, steps_of
from . import json_steps
from .json_steps import Spec, for_whole_texts, library_errors, merges_of, replacing, step
from .json_writer import json_bytes, tokenizer_json

_LANGUAGE = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]+|__[a-z]{2,3}__")
_MAX_UNUSED_IDS = 1_000_000
_STAND_IN = "\ufdef\uffff"  # two noncharacters, which no decoder changes
# The decoders under which a token's text does not depend on its neighbours, once the text has begun.
_BY_TOKEN = re.compile(r"(Replace |WordPiece |Metaspace )*(ByteFallback )?(Fuse .*)?")
_UNESCAPING = [replacing(escaped, plain, "String") for plain, escaped in vocabulary.ESCAPES.items()]
_STRIPPING = [step("Strip", content=" ", start=1, stop=0), replacing(r"\A +", "")]
_AFTER_FUSING = [step("Fuse"), *_STRIPPING, *_UNESCAPING]
_CANNOT_ENCODE = "This tokenizer.json cannot encode the text ({}). Repair the file, or use another."

if hasattr(os, "register_at_fork"):
    # A forked child lacks the library's threads, and would wait for them for ever if this were "true".
    os.register_at_fork(after_in_child=lambda: os.environ.update(TOKENIZERS_PARALLELISM="false"))


class HuggingFaceTokenizer(Tokenizer):
    """A role that the settings leave open is read from the post-processor, else from the usual names."""

    kind = "huggingface"
    file_name = "tokenizer.json"

    def __init__(self, native: bytes, info: Mapping[str, Any] | None = None) -> None:
        # What is saved or exported must open in the library, which refuses a BOM.
        super().__init__(native.removeprefix(codecs.BOM_UTF8), info)
        spec = json_object(native)
        if isinstance(model := spec.get("model"), dict) and isinstance(model.get("vocab"), dict | list):
            check_pieces(len(model["vocab"]))
        with library_errors("a damaged tokenizer.json, or one for a newer tokenizers library ({})"):
            self._library = library = tokenizers.Tokenizer.from_str(file_text(native))
            self._templates = [json_steps.frame(spec.get("post_processor"), pair) for pair in (False, True)]
            self.model_type = type(library.model).__name__.lower()
            self.spelling = json_steps.spelling_of(spec, self.model_type)
            self._read_vocabulary(spec["model"])
            self._hide_special_tokens(spec["model"])
        for_whole_texts(library).encode_special_tokens = True
        self._decoders = steps_of(library.decoder and json.loads(library.decoder.__getstate__()))
        self._decoding = self._choose_decoding()
        self._encoders: dict[frozenset[str], Any] = {}  # by `_hidden`, and shared with its parsers

    @staticmethod
    def write_native(vocabulary: Vocabulary) -> tuple[bytes, dict[str, Any]]:
        return json_bytes(tokenizer_json(vocabulary)), {}

    @cached_property
    def definition(self) -> Vocabulary:
        spec = json_object(self.native)
        model, plain = spec["model"], super().definition
        scores = tuple(score for _, score in model["vocab"]) if isinstance(model["vocab"], list) else ()
        pairs = merges_of(model) if "merges" in model else None
        return replace(
            plain,
            scores=scores + plain.scores[len(scores) :],
            merges=None if pairs is None else tuple((model["vocab"][a], model["vocab"][b]) for a, b in pairs),
            byte_fallback=bool(model.get("byte_fallback")),
            whole_segments=bool(model.get("ignore_merges")),
            normalizer=Normalizer(steps=spec.get("normalizer")),
            splitter=Splitter(steps=spec.get("pre_tokenizer")),
        )

    def _parsing(self, tokens: frozenset[str] | None) -> "HuggingFaceTokenizer":
        """The library's own search, whose flags say which spaces a special token takes along."""
        if tokens is None:
            library = tokenizers.Tokenizer.from_str(file_text(self.native))
            if self.settings.exact_scores:
                library.model = self._build_model(json_object(self.native)["model"])
        else:
            spec = json_object(self.native)
            added = {token["content"]: token for token in spec.get("added_tokens", ())}
            for text in tokens:
                token = added.get(text, {"id": self.piece_ids[text], "content": text, **json_steps.NO_FLAGS})
                added[text] = token | {"special": False}
            library = tokenizers.Tokenizer.from_str(json.dumps(spec | {"added_tokens": list(added.values())}))
            library.model, library.encode_special_tokens = self._library.model, True
        parser = object.__new__(type(self))
        vars(parser).update(vars(self), _library=for_whole_texts(library), _parsers={})
        parser._hidden = frozenset() if tokens is None else self._hidden
        for name in ("_bulk", "_encode_in_loop", "_calls"):
            vars(parser).pop(name, None)
        return parser

    def _read_vocabulary(self, model: Spec) -> None:
        vocab, added = model["vocab"], self._library.get_added_tokens_decoder()
        if isinstance(vocab, list):
            pieces = {id: piece for id, (piece, _) in enumerate(vocab)}
        else:
            pieces = {id: piece for piece, id in vocab.items()}
        pieces |= {id: token.content for id, token in added.items()}
        if not pieces or max(pieces) > len(pieces) + _MAX_UNUSED_IDS:
            raise InputError("a tokenizer.json that is untrained or damaged (its ids have no pieces)")
        self.pieces = tuple(pieces.get(id, "") for id in range(max(pieces) + 1))
        if any(id >= self.vocab_size for id in chain(*chain(*self._templates))):
            raise InputError("a damaged tokenizer.json (its post-processor adds an id that has no piece)")
        marked = {id for id, token in added.items() if token.special}
        self._assign_roles(model, marked)
        controls = marked | ({self.bos_id, self.eos_id, self.pad_id, self.sep_id} - set(added))

        def kind(id: int, piece: str) -> str:
            if id == self.unk_id:
                return "unknown"
            if model.get("byte_fallback") and BYTE_PIECE.fullmatch(piece):
                return "byte"
            # Text has no other spelling for such a byte, as for CLIP's padding token "!".
            if self.spelling.byte_level and piece in BYTE_OF and piece.isascii() and piece in model["vocab"]:
                return "user" if id in added and id not in controls else "normal"
            if id in controls or id in added:
                return "control" if id in controls else "user"
            if piece in BYTE_OF and len(data := self.spelling.read(piece)) == 1 and not data.isascii():
                return "byte"
            return "normal" if piece else "unused"

        self.piece_kinds = tuple(kind(id, piece) for id, piece in enumerate(self.pieces))
        self._silent = {id for id, name in enumerate(self.piece_kinds) if name in ("control", "unused")}

    def _assign_roles(self, model: Spec, marked: set[int]) -> None:
        (before, _, after), (_, between, _) = self._templates
        named = self.settings.marks()

        def first(role: str, stated: Sequence[int | None] = ()) -> int | None:
            if role in named and (named[role] is None or named[role] in self.piece_ids):
                return self.piece_ids[token] if (token := named[role]) else None
            usual = [id for id in map(self.piece_ids.get, USUAL_NAMES[role]) if id in marked]
            return next((id for id in (*stated, *usual) if id is not None), None)

        # NLLB's template starts with a language code, and Llama's starts each text of a pair with BOS.
        starts = [id for id in before if not _LANGUAGE.fullmatch(self.pieces[id])]
        self.bos_id, self.eos_id = first("bos", starts), first("eos", after)
        self.sep_id = first("sep", [id for id in between if id in after or id not in before])
        padding = self._library.padding
        self.pad_id = first("pad", [self.piece_ids.get(padding["pad_token"])] if padding else [])
        self.unk_id = self.piece_ids.get(name) if (name := model.get("unk_token")) else model.get("unk_id")
        # GPT-2's configuration calls its end token unknown as well, though no text is unknown to it.
        if self.unk_id is None and first("unk") not in (self.bos_id, self.eos_id, self.pad_id):
            self.unk_id = first("unk")

    def _build_model(self, model: Spec) -> Any:
        if not self.settings.exact_scores:
            return tokenizers.Tokenizer.from_str(json.dumps({"model": model})).model
        vocab = list(map(tuple, model["vocab"]))
        return tokenizers.models.Unigram(vocab, model.get("unk_id"), bool(model.get("byte_fallback")))

    def _hide_special_tokens(self, model: Spec) -> None:
        own = self._library.model
        spelled = {self.pieces[id] for id in self.special_ids if len(self.pieces[id]) > 1}
        spelled = {piece for piece in spelled if own.token_to_id(piece) is not None}
        self._hidden = frozenset(spelled)
        if spelled and self.spelling == Spelling((), True, plain_symbols=True) and "merges" in model:
            # Only a merge or `ignore_merges` leads to such a token, and building the model twice is slow.
            spelled = spelled if model.get("ignore_merges") else spelled & set(map("".join, merges_of(model)))
        names_bytes = self.model_type == "unigram" and "byte" in self.piece_kinds
        if spelled or names_bytes or self.settings.exact_scores:
            # The model is swapped after loading, since added tokens take their ids from the original.
            self._library.model = self._build_model(json_steps.without_spellings(model, spelled))

    @cached_property
    def _bulk(self) -> Any:
        """The kernel's encoder, or else what `batch_encoder` says."""
        by_pieces = self.model_type in ("wordpiece", "unigram")
        if not (by_pieces or self.spelling.byte_level):
            return "tokenizers"
        from ..bulk.byte_level import json_model_encoder
        from ..bulk.json_encoder import JsonEncoder
        from ..bulk.json_pieces import pieces_encoder

        if not by_pieces and self._hidden not in self._encoders:
            self._encoders[self._hidden] = json_model_encoder(self.native, self._hidden)
        model = pieces_encoder(self._library) if by_pieces else self._encoders[self._hidden]
        if isinstance(model, str):
            return f"tokenizers: {model}"
        return model if isinstance(model, JsonEncoder) else JsonEncoder(self._library, model)

    @property
    def batch_encoder(self) -> str:
        return self._bulk if isinstance(self._bulk, str) else "kernel"

    def count_dropped(self, texts: pa.LargeStringArray) -> int:
        """How many bytes or characters BPE leaves out, since it has neither them nor an unknown token."""
        if self.model_type != "bpe" or self._library.model.unk_token:
            return 0
        if self.spelling.byte_level:
            data, offsets = text_buffers(texts)
            raw = data[offsets[0] : offsets[-1]].tobytes() if self._missing_bytes else b""
            return sum(raw.count(byte) for byte in self._missing_bytes if byte in raw)
        if self.piece_kinds.count("byte") == 256:
            return 0
        rows = self._with_unknown.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)
        return sum(row.ids.count(self.vocab_size) for row in rows)

    @cached_property
    def _missing_bytes(self) -> list[bytes]:
        spell = Spelling(byte_level=True).write
        return [byte for byte in vocabulary.TEXT_BYTES if spell(byte) not in self.piece_ids]

    @cached_property
    def _with_unknown(self) -> Any:
        """The library with an unknown token after all others. Added tokens are pieces, and keep their ids."""
        spec = json_object(self.native)
        vocab = json_steps.ids_of(spec) | {"": self.vocab_size}
        spec["model"] |= {"vocab": vocab, "unk_token": "", "fuse_unk": False}
        return for_whole_texts(tokenizers.Tokenizer.from_str(json.dumps(spec)))

    def frame(self, pair: bool) -> Template:
        return self._templates[pair]

    def _encode(self, text: str) -> list[int]:
        return self.encode_in_library([text])[0]

    def encode_in_library(self, texts: list[str]) -> list[list[int]]:
        with library_errors(_CANNOT_ENCODE):
            return [row.ids for row in self._library.encode_batch_fast(texts, add_special_tokens=False)]

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        with library_errors(_CANNOT_ENCODE):
            return self._placed(text, self._library.encode(text, add_special_tokens=False))

    def encode_batch_with_offsets(self, texts: list[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        with library_errors(_CANNOT_ENCODE):
            return list(map(self._placed, texts, self._library.encode_batch(texts, add_special_tokens=False)))

    @cached_property
    def _spaces(self) -> frozenset[int]:
        """The tokens that are one space: a mark such as U+2581, or a byte."""
        short = (id for id, piece in enumerate(self.pieces) if len(piece) == 1 or piece == "<0x20>")
        return frozenset(id for id in short if self.piece_bytes(id) == b" ")

    def _placed(self, text: str, encoding: Any) -> tuple[list[int], list[tuple[int, int]]]:
        ids, spans = encoding.ids, encoding.offsets
        # The library gives a space that it put before a word the range of that word's first character.
        for position in compress(range(len(ids) - 1), map(self._spaces.__contains__, ids)):
            start, end = spans[position]
            if start == spans[position + 1][0] and text[start:end].strip():
                spans[position] = start, start
        return ids, spans

    def parts_of(self, texts: pa.LargeStringArray, threads: int) -> Parts:
        if self.batch_encoder == "kernel":
            return super().parts_of(texts, threads)
        seams = self._seams
        # Unigram's sums run on to the end of a word, and their rounding decides ties.
        if self.model_type == "unigram":
            seams = BEFORE_SPACE if len(self._split_words("a b. c1 \u4e2d")) >= 4 else None
        # The library spreads a call over a pool of its own, whose size is fixed for the process.
        encode = self._encode_part if threads > 1 else self._encode_alone
        return Parts(encode, texts, min(threads, 2), seams)

    def _encode_alone(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        return flat_rows(list(map(self._encode, texts.to_pylist())))

    def _split_words(self, text: str) -> list[str]:
        """What the model is given for `text`."""
        normalizer, splitter = self._library.normalizer, self._library.pre_tokenizer
        text = text if normalizer is None else normalizer.normalize_str(text)
        return [text] if splitter is None else [word for word, _ in splitter.pre_tokenize_str(text)]

    def _choose_decoding(self) -> Decoding:
        """The library's way, but where it reads added tokens as bytes, shows marks, or drops spaces."""
        types, spelling = "".join(f"{step['type']} " for step in self._decoders), self.spelling
        if spelling.byte_level:
            return "bytes" if types in ("", "ByteLevel ") else None
        marked = spelling.spaces or spelling.inside or spelling.end
        shows_bytes = "byte" in self.piece_kinds and "ByteFallback" not in types
        if shows_bytes or (marked and types in ("", "Metaspace ")):
            return "bytes"
        fused = dropwhile(lambda step: step["type"] != "Fuse", self._decoders)
        by_token = _BY_TOKEN.fullmatch(types) and all(step in _AFTER_FUSING for step in fused)
        return "tokens" if by_token else None

    @cached_property
    def _spellings(self) -> Sequence[bytes]:
        """An added token that is also the model's own is read as that, where this gives whole characters."""
        pieces = list(self.all_piece_bytes)
        for name, id in self.markers.items():
            if id == self.unk_id:
                pieces[id] = b" " * self.spelling.implied_space + name.encode()
            elif id not in self._silent and self._library.model.token_to_id(name) == id:
                own = self.spelling.read(name)
                pieces[id] = pieces[id] if "\ufffd" in own.decode(errors="replace") else own
        return pieces

    @cached_property
    def _own_spaces(self) -> tuple[str, str]:
        """The spaces that encoding puts before and after a text, where no decoder takes them off."""
        spelling = self.spelling
        before = spelling.implied_space or "".join(self._split_words("a")).startswith(spelling.spaces)
        return " " * before, " " * bool(spelling.end)

    def _finish_text(self, text: str) -> str:
        if self._decoding == "bytes":
            return text.removeprefix(self._own_spaces[0]).removesuffix(self._own_spaces[1])
        escaped = "\ufdd0" in text and _UNESCAPING[0] in self._decoders
        return vocabulary.undo_escapes(text) if escaped else text

    @cached_property
    def _misread(self) -> frozenset[int]:
        """The added tokens that a decoder would change, since it takes them for the model's own pieces."""
        library, users = self._library, (id for id in self.markers.values() if self.piece_kinds[id] == "user")
        twice = {id: library.decode([id, id]) for id in users if library.model.id_to_token(id) is None}
        names = {id: (self.pieces[id], str(library.id_to_token(id))) for id in twice}
        return frozenset(id for id, text in twice.items() if max(map(text.count, names[id])) < 2)

    def _decode(self, ids: Sequence[int]) -> str:
        text = super()._decode(ids) if self._decoding == "bytes" else None
        if text is not None and ("\ufffd" not in text or not (self._decoders and self.spelling.byte_level)):
            return text
        ids = [id for id in self._check_ids(ids) if id not in self._silent]
        if text is not None or self._misread.isdisjoint(ids):
            # One id can be both an added "é" and that byte. The reading that breaks no character is meant.
            theirs = self._library.decode(ids, skip_special_tokens=False)
            return text if text and text.count("\ufffd") <= theirs.count("\ufffd") else theirs
        names = [_STAND_IN if id in self._misread else self._library.id_to_token(id) for id in ids]
        own = (self.pieces[id] for id in ids if id in self._misread)
        return re.sub(_STAND_IN, lambda _: next(own), self._library.decoder.decode(names))
