"""The character and whitespace tokenizers: a list of tokens, and no model."""

import json
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...storage.arrays import Array, text_buffers, to_numpy
from ...storage.output import new_file
from ..base import Tokenizer
from ..batches import Texts, as_texts, check_pieces, check_text, decoded
from ..saving import file_text, json_object
from ..vocabulary import Spelling

UNKNOWN = "<unk>"


class ListedTokenizer(Tokenizer):
    """An id outside the vocabulary stands for `<unk>`, where other kinds refuse it."""

    unk_id: int
    _fixed: ClassVar[tuple[str, ...]]
    _gap: ClassVar[str]

    def _set_pieces(self, pieces: Sequence[str]) -> None:
        kinds = dict.fromkeys(self._fixed, "control") | {UNKNOWN: "unknown", "": "unused"}
        self.model_type = self.kind
        self.spelling = Spelling(spaces=(), implied_space=bool(self._gap))
        self.pieces = tuple(pieces)
        self.piece_kinds = tuple(kinds.get(piece, "normal") for piece in pieces)
        self._text_ids = {piece: id for id, piece in enumerate(pieces) if piece not in kinds}
        self._decoded = {id: one for id, one in enumerate(pieces) if one == UNKNOWN or one not in kinds}
        self.unk_id, self.pad_id = self.piece_ids[UNKNOWN], self.piece_ids.get("<pad>")
        self.bos_id, self.eos_id = self.piece_ids.get("<sos>"), self.piece_ids.get("<eos>")

    def id_to_piece(self, id: int) -> str:
        outside = isinstance(id, int | np.integer) and not 0 <= id < self.vocab_size
        return UNKNOWN if outside else super().id_to_piece(id)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write a folder, or only the native file if the name ends as that does (`vocab.json`, `en.txt`)."""
        path = Path(folder).expanduser()
        if path.suffix.lower() != Path(self.file_name).suffix or path.is_dir():
            return super().save(path, overwrite=overwrite)
        with new_file(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(self.native)
        return path

    def _decode(self, ids: Sequence[int]) -> str:
        if isinstance(ids, np.ndarray):
            ids = ids.tolist()
        shown, size = self._decoded, self.vocab_size
        return self._gap.join([shown.get(id, UNKNOWN) for id in ids if id in shown or not 0 <= id < size])


class CharacterTokenizer(ListedTokenizer):
    kind = "character"
    file_name = "vocab.json"
    _fixed = ("<pad>", UNKNOWN)
    _gap = ""
    batch_encoder = "numpy"

    def __init__(self, native: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(native, info)
        ids = json_object(native)
        for token, id in ids.items():
            if type(id) is not int or (len(token) != 1 and token not in self._fixed):
                raise InputError(
                    f"neither a tokenizer.json nor a character vocabulary, since it has {token!r:.40}: "
                    f"{id!r:.40}. The vocab.json of a BPE such as GPT-2 needs its merges.txt beside it"
                )
        pieces = sorted(ids, key=ids.__getitem__)
        for id, piece in enumerate(pieces):
            if ids[piece] != id or "\ud800" <= piece <= "\udfff":
                raise InputError(f"damaged ({piece!r} has id {ids[piece]} and not {id}, or is a surrogate)")
        if tuple(pieces[:2]) != self._fixed:
            raise InputError("not a character vocabulary, which starts with <pad> = 0 and <unk> = 1")
        self._set_pieces(pieces)

    @classmethod
    def file_of(cls, tokens: Sequence[str]) -> bytes:
        ids = {token: id for id, token in enumerate([*cls._fixed, *tokens])}
        return (json.dumps(ids, ensure_ascii=False, indent=2) + "\n").encode()

    def _encode(self, text: str) -> list[int]:
        return [self._text_ids.get(character, self.unk_id) for character in text]

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        return self._encode(text), [(start, start + 1) for start in range(len(text))]

    @cached_property
    def _table(self) -> Array:
        table = np.full(sys.maxunicode + 1, self.unk_id, np.int32)
        table[list(map(ord, self._text_ids))] = list(self._text_ids.values())
        return table

    def _encode_part(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        data, offsets = text_buffers(texts)
        codes = np.frombuffer(str(data[offsets[0] : offsets[-1]].data, "utf-8").encode("utf-32-le"), "<u4")
        return self._table.take(codes), to_numpy(pc.utf8_length(texts))


@cache
def _deleted() -> re.Pattern[str]:
    # Only planes 0, 1 and 14 have control or format characters.
    characters = map(chr, chain(range(0x20000), range(0xE0000, 0xE1000)))
    found = [c for c in characters if unicodedata.category(c) in ("Cc", "Cf") and c not in "\t\n\r"]
    basic, astral = ("".join(c for c in found if (c > "\uffff") == high) for high in (False, True))
    # `re` tries the astral members of a set one by one, so it meets them only at an astral character.
    return re.compile(f"[{basic}\ufffd\U00010000-\U0010ffff](?<=[{basic}\ufffd{astral}])")


def _prepared(text: str) -> str:
    """The text that is split. Tabs, line ends and category Zs stay, since they split as spaces do."""
    text = _deleted().sub("", text).strip().lower()
    return text.replace(".", " .") if text.endswith(".") else text


def split_words(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """The words of all the texts back to back, with an empty one for a text that has none."""
    prepared = as_texts([_prepared(text).lstrip() for text in texts.to_pylist()])
    return pc.utf8_split_whitespace(prepared).flatten()


class WhitespaceTokenizer(ListedTokenizer):
    """It takes UTF-8 bytes wherever it takes a string."""

    kind = "whitespace"
    file_name = "vocab.txt"
    _fixed = (UNKNOWN, "<pad>", "<sos>", "<eos>")
    _gap = " "
    batch_encoder = "python"
    _seams = None  # a period at the end changes how all others are cut

    def __init__(self, native: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(native, info)
        check_pieces(max(map(native.count, b"\r\n")))
        pieces = [line.strip() for line in re.split(r"\r\n?|\n", file_text(native).rstrip())]
        if "[UNK]" in pieces and (UNKNOWN not in pieces or any(piece[:2] == "##" for piece in pieces)):
            raise InputError("a WordPiece list, which does not state its casing: load the model's folder")
        for line, piece in enumerate(pieces, 1):
            if len(piece.split()) > 1:
                raise InputError(f"not a vocabulary of one token a line (line {line:,} is {piece!r:.60})")
        if UNKNOWN not in pieces:
            raise InputError("not a whitespace tokenizer's vocabulary, which has the line <unk>")
        self._set_pieces(pieces)

    @classmethod
    def file_of(cls, tokens: Sequence[str]) -> bytes:
        return "".join(f"{token}\n" for token in (*cls._fixed, *tokens)).encode()

    def tokenize(self, text: str | bytes) -> list[str]:
        """The words of `text`, known or not."""
        return _prepared(self.check_text(text)).split()

    def check_text(self, text: str | bytes) -> str:
        return check_text(decoded(text))

    def _texts(self, texts: Texts, threads: int) -> pa.LargeStringArray:
        return as_texts(texts, threads=threads, binary=True)

    def _encode(self, text: str) -> list[int]:
        return [self._text_ids.get(word, self.unk_id) for word in _prepared(text).split()]

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        gone = {match.start() for match in _deleted().finditer(text)}
        origins = [position for position in range(len(text)) if position not in gone]
        kept = _deleted().sub("", text)
        word = r"\.[^\s.]*|[^\s.]+" if kept.rstrip().endswith(".") else r"\S+"
        spans = [(origins[match.start()], origins[match.end() - 1] + 1) for match in re.finditer(word, kept)]
        return self._encode(text), spans
