"""A `tokenizer.json` on the bulk kernels: its added tokens, its normalizer, and then its model."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from ...kernels import Array
from .driver import Encoder
from .parts import EncodePart


class JsonEncoder:
    """Encodes as `library` does. `build` makes the encoder of its model when that is first needed."""

    def __init__(self, library: Any, build: Callable[[], Encoder]) -> None:
        self._library, self._build = library, build

    def encode(self, texts: pa.LargeStringArray, threads: int) -> pa.LargeListArray:
        encoder, encode_part = self._encoders
        return encoder.encode(texts, threads, encode_part)

    @cached_property
    def _encoders(self) -> tuple[Encoder, EncodePart]:
        encoder = self._build()
        encode_normalized = self._around_tokens(encoder.encode_normalized, normalized=True)

        def encode_raw(texts: pa.LargeStringArray) -> tuple[Array, Array]:
            return encode_normalized(encoder.normalize(texts))

        return encoder, self._around_tokens(encode_raw, normalized=False)

    def _around_tokens(self, encode: EncodePart, normalized: bool) -> EncodePart:
        """`encode`, for the text between the added tokens that are sought before or after normalizing."""
        library, hiding = self._library, self._library.encode_special_tokens
        added = library.get_added_tokens_decoder()
        tokens = {id: token for id, token in added.items() if token.normalized == normalized}
        if all(token.special and hiding for token in tokens.values()):
            return encode
        from .finding import IGNORED, LSTRIP, RSTRIP, SINGLE_WORD, Finder

        spell = library.normalizer.normalize_str if normalized and library.normalizer is not None else str
        ids: dict[str, int] = {}
        flags = {}
        for id, token in tokens.items():
            text, ignored = spell(token.content), token.special and hiding
            # Of the tokens that are normalized alike, the library knows which it finds.
            if text in ids:
                found = library.encode(token.content, add_special_tokens=False).ids
                if ids[text] in found or not (ignored or id in found):
                    continue
            if text:
                strips = LSTRIP * token.lstrip | RSTRIP * token.rstrip
                ids[text], flags[text] = id, IGNORED if ignored else strips | SINGLE_WORD * token.single_word
        return partial(Finder(ids, flags).encode, encode) if ids else encode
