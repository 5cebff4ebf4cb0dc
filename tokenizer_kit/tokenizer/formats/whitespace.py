"""One token a lower-cased word, from a `vocab.txt` as in MindSpore's GRU model."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...storage.arrays import Array, offsets_of, to_arrow, to_numpy
from ..batches import Texts, as_texts, check_pieces, check_text, decoded
from ..saving import file_text
from .lists import UNKNOWN, ListedTokenizer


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


def split_words(texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, Array]:
    """The words of all the texts back to back, and how many each text has."""
    rows = pc.utf8_split_whitespace(as_texts([_prepared(text).lstrip() for text in texts.to_pylist()]))
    words = rows.flatten()
    # Arrow splits an empty text into one empty word.
    real = to_numpy(pc.binary_length(words)) > 0
    counts = np.diff(offsets_of(real)[to_numpy(rows.offsets)])
    return (words if real.all() else words.filter(to_arrow(real))), counts


class WhitespaceTokenizer(ListedTokenizer):
    """It takes UTF-8 bytes wherever it takes a string."""

    kind = "whitespace"
    file_name = "vocab.txt"
    _fixed = (UNKNOWN, "<pad>", "<sos>", "<eos>")
    _gap = " "
    batch_encoder = "arrow"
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

    @cached_property
    def _lookup(self) -> tuple[pa.LargeStringArray, Array]:
        """The words, and their ids followed by the unknown id."""
        return as_texts(list(self._text_ids)), np.array([*self._text_ids.values(), self.unk_id], np.int32)

    def _encode_part(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        known, ids = self._lookup
        words, counts = split_words(texts)
        places = pc.coalesce(pc.index_in(words, known), to_arrow(np.array([-1], np.int32))[0])
        return ids[to_numpy(places)], counts
