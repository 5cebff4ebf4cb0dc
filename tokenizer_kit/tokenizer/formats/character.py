"""One token a character, from a `vocab.json`."""

import json
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...storage.arrays import Array, text_buffers, to_numpy
from ..saving import json_object
from .lists import UNKNOWN, ListedTokenizer


def code_points(texts: pa.LargeStringArray) -> Array:
    """The characters of all the texts, back to back."""
    data, offsets = text_buffers(texts)
    return np.frombuffer(str(data[offsets[0] : offsets[-1]].data, "utf-8").encode("utf-32-le"), "<u4")


class CharacterTokenizer(ListedTokenizer):
    kind = "character"
    file_name = "vocab.json"
    _fixed = ("<pad>", UNKNOWN)
    _gap = ""

    def __init__(self, native: bytes, info: Mapping[str, Any] | None = None) -> None:
        super().__init__(native, info)
        ids = json_object(native)
        if odd := [token for token, id in ids.items() if type(id) is not int]:
            raise InputError(
                "JSON, but neither a tokenizer.json nor a character vocabulary "
                f"({odd[0]!r:.40} has {ids[odd[0]]!r:.40}, not an integer id)"
            )
        if longer := [token for token in ids if len(token) != 1 and token not in self._fixed]:
            raise InputError(
                f"not a character vocabulary, since it has the token {longer[0]!r:.40}. A BPE model such as "
                "GPT-2 has a vocab.json too, which is useless without its merges: load its tokenizer.json"
            )
        pieces = sorted(ids, key=ids.__getitem__)
        if tuple(pieces[:2]) != self._fixed:
            raise InputError("not a character vocabulary, which starts with <pad> = 0 and <unk> = 1")
        for id, piece in enumerate(pieces):
            if ids[piece] != id:
                raise InputError(f"a damaged character vocabulary ({piece!r} has id {ids[piece]}, not {id})")
            if "\ud800" <= piece <= "\udfff":
                raise InputError(f"a damaged character vocabulary ({piece!r} is a lone surrogate)")
        self._set_pieces(pieces)

    @classmethod
    def file_of(cls, tokens: Sequence[str]) -> bytes:
        ids = {token: id for id, token in enumerate([*cls._fixed, *tokens])}
        return (json.dumps(ids, ensure_ascii=False, indent=2) + "\n").encode()

    @property
    def batch_encoder(self) -> str:
        return "numpy"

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
        return self._table.take(code_points(texts)), to_numpy(pc.utf8_length(texts))
