"""A `tokenizer.json` on the bulk kernels: its added tokens, its normalizer, and then its model."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ..base import any_of
from ..formats.json_steps import steps_of
from .driver import Encoder
from .parts import EncodePart

_BY_LETTER = {"BertNormalizer", "Lowercase", "StripAccents", "NFC", "NFD", "NFKC", "NFKD"}  # within ASCII


class JsonEncoder:
    """Encodes as `library` does, with the `encoder` of its normalizer and model."""

    def __init__(self, library: Any, encoder: Encoder, encode_normalized: EncodePart | None = None) -> None:
        inner = _around_tokens(library, encode_normalized or encoder.encode_normalized, normalized=True)
        outer = _around_tokens(library, lambda texts: inner(encoder.normalize(texts)), normalized=False)
        self.parts_of = partial(encoder.parts_of, encode_part=outer)
        self._library, self._encoder, self._plain = library, encoder, encode_normalized is None

    @cached_property
    def encode_one(self) -> Callable[[str], list[int] | None]:
        """A text that may hold an added token is left to the library."""
        library, normalizer = self._library, self._library.normalizer
        normalize = str if normalizer is None else normalizer.normalize_str
        added = library.get_added_tokens_decoder().values()
        sought = [token for token in added if not (token.special and library.encode_special_tokens)]
        names = {(normalize if token.normalized else str)(token.content) for token in sought}
        has_token = re.compile(any_of(list(names))).search if names else None
        steps = steps_of(normalizer and json.loads(normalizer.__getstate__()))
        by_letter = {step["type"] for step in steps} <= _BY_LETTER and [*map(normalize, map(chr, range(128)))]

        def normalize_one(text: str) -> str | None:
            normal = text.translate(by_letter) if by_letter and text.isascii() else normalize(text)
            return None if has_token and (has_token(text) or has_token(normal)) else normal

        encoder = replace(self._encoder, normalize_one=normalize_one if steps or names else str)
        return encoder.encode_one if self._plain else lambda text: None


def _around_tokens(library: Any, encode: EncodePart, normalized: bool) -> EncodePart:
    """`encode`, for the text between the added tokens that are sought before or after normalizing."""
    added, hiding = library.get_added_tokens_decoder(), library.encode_special_tokens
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
