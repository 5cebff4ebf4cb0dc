"""A `tokenizer.json` on the bulk kernels: its added tokens, its normalizer, and then its model."""

from functools import partial
from typing import Any

from .driver import Encoder
from .parts import EncodePart


class JsonEncoder:
    """Encodes as `library` does, with the `encoder` of its normalizer and model."""

    def __init__(self, library: Any, encoder: Encoder, encode_normalized: EncodePart | None = None) -> None:
        inner = _around_tokens(library, encode_normalized or encoder.encode_normalized, normalized=True)
        outer = _around_tokens(library, lambda texts: inner(encoder.normalize(texts)), normalized=False)
        self.encode = partial(encoder.encode, encode_part=outer)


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
