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
    mark = b" " * spell_text(tok, "a").endswith(b" ")
    texts = [piece.removesuffix(mark).decode(errors="replace") for piece in tok.all_piece_bytes]
    ends = np.fromiter((len(_WORD_END.findall(text)) for text in texts), np.int64, len(texts))
    if tok.spelling.byte_level and any(_TWO_WORDS.search(texts[id]) for id in np.flatnonzero(ends)):
        ends[_never_last(tok, texts)] += 1
    return ends


def _never_last(tok: Tokenizer, texts: list[str]) -> list[int]:
    """The pieces that hold a word's comma only if another word follows, as under a pattern for superwords."""
    ids = [id for id, text in enumerate(texts) if _THEN_COMMA.search(text)]
    prompts = tok.encode_batch([f"{LONE_LETTER} {LONE_LETTER}{texts[id]}" for id in ids]).to_pylist()
    return [id for id, prompt in zip(ids, prompts, strict=True) if id not in prompt]


def unstable(uses: Array, ends: Array, boundaries: int) -> float:
    """The share of a text's `boundaries`. Normalization may add some, hence the bound."""
    return float(np.minimum(ratio(uses @ ends[: len(uses)], boundaries), 1))


def spell_text(tok: Tokenizer, text: str) -> bytes:
    return b"".join(map(tok.piece_bytes, tok.encode(text)))


def instability(share: float, between_words: bool) -> str:
    """What the health of a vocabulary says of the pieces that have `word_ends`."""
    meaning = "Runs past a word's end, so a prompt that stops there has other ids than the whole text."
    if np.isnan(share):
        return meaning
    meaning += f" That is {share:.1%} of the word boundaries here"
    if share <= MAX_UNSTABLE:
        return meaning + "."
    cause = "between words, which is the price of superwords" if between_words else "at the ends of lines"
    advice = "end prompts with a whole line, or let the server take back the last token (token healing)"
    return f"{meaning}, mostly {cause}. Warning: {advice}."
