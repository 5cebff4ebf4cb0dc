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
