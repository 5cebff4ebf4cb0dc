"""Word boundaries at which a prompt's ids are not the start of the whole text's ids.

A word ends where whitespace follows. If a token ends there too, no merge has crossed that place, and the text
before it is cut the same way alone. So the unstable boundaries are those inside tokens, and the counts of the
pieces give them without encoding the text again.
"""

import re

import numpy as np
import regex

from ..storage.arrays import Array
from ..tokenizer.base import Tokenizer
from .statistics import ratio

MAX_UNSTABLE = 0.1
LONE_LETTER = "\U00010450"  # Shavian, which hardly any vocabulary merges with anything
_WORD_END, _TWO_WORDS = re.compile(r"\S\s"), re.compile(r"\w \w")
_THEN_COMMA = regex.compile(r"[\p{L}\p{M}\ufffd],\Z")


def word_ends(tok: Tokenizer) -> Array:
    """By id, how many unstable boundaries each use of the piece makes."""
    # Where a space marks the end of each word, a prompt's last word gets one too.
    mark = b" " * b"".join(map(tok.piece_bytes, tok.encode("a"))).endswith(b" ")
    texts = [piece.removesuffix(mark).decode(errors="replace") for piece in tok.all_piece_bytes]
    ends = np.fromiter((len(_WORD_END.findall(text)) for text in texts), np.int64, len(texts))
    if tok.spelling.byte_level and any(_TWO_WORDS.search(texts[id]) for id in np.flatnonzero(ends)):
        # Under a pattern for superwords, some pieces hold a word's comma only if another word follows.
        ids = [id for id, text in enumerate(texts) if _THEN_COMMA.search(text)]
        prompts = tok.encode_batch([f"{LONE_LETTER} {LONE_LETTER}{texts[id]}" for id in ids]).to_pylist()
        ends[[id for id, prompt in zip(ids, prompts, strict=True) if id not in prompt]] += 1
    return ends


def unstable(uses: Array, ends: Array, boundaries: int) -> float:
    """The share of a text's `boundaries`. Normalization may add some, hence the bound."""
    return float(np.minimum(ratio(uses @ ends[: len(uses)], boundaries), 1))
