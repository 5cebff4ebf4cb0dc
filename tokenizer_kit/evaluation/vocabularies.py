"""What a vocabulary is made of, and how much two have in common."""

import unicodedata
from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np
from fontTools.unicodedata import script, script_name

from ..lazy import pd
from ..options import checked
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_bytes
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.vocabulary import readable

_EXAMPLES = 8


@checked
def vocabulary_composition(tok: TokenizerLike) -> pd.DataFrame:
    """A row per script and kind of piece, largest first: script, kind, pieces, share, examples.

    >>> int(tk.vocabulary_composition(tok)["pieces"].sum())
    500
    """
    tok, groups = load(tok), defaultdict(list)
    for id, group in enumerate(map(_classify, tok.all_piece_bytes, tok.piece_kinds)):
        groups[group].append(id)
    rows = [
        (*group, len(ids), len(ids) / tok.vocab_size, [tok.show_piece(id) for id in ids[:5]])
        for group, ids in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
    return pd.DataFrame(rows, columns=["script", "kind", "pieces", "share", "examples"])


@lru_cache(1 << 18)  # A report asks about each piece several times.
def _classify(data: bytes, kind: str) -> tuple[str, str]:
    """A piece's script (that of most of its letters, else Common) and its kind."""
    text = data.decode(errors="ignore")
    if kind != "normal" or text.encode() != data:
        return "Common", "byte" if kind in ("byte", "normal") else "special"
    classes = [unicodedata.category(character)[0] for character in text]
    if letters := [character for character, name in zip(text, classes, strict=True) if name in "LM"]:
        codes = {"Latn": 1} if text.isascii() else Counter(map(script, letters))
        code = max(codes, key=lambda code: (code not in ("Zinh", "Zyyy"), codes[code]))
        if sum(any(map(str.isalnum, part)) for part in text.split()) > 1:
            return script_name(code), "several words"
        return script_name(code), "word part" if classes[0] in "LM" else "word start"
    if "N" in classes:
        return "Common", "digit"
    if text.isspace():
        return "Common", "whitespace"
    return "Common", "punctuation" if {"P", "S"} & set(classes) else "other"


def piece_lengths(tok: Tokenizer) -> pd.DataFrame:
    """How many learned `pieces` stand for each number of `bytes`, from 1 to the longest."""
    lengths = [len(tok.all_piece_bytes[id]) for id, kind in enumerate(tok.piece_kinds) if kind == "normal"]
    counts = np.bincount(np.array(lengths, np.int64))[1:]
    return pd.DataFrame({"bytes": np.arange(1, len(counts) + 1), "pieces": counts})


@checked
def vocabulary_overlap(a: TokenizerLike, b: TokenizerLike) -> pd.DataFrame:
    """One row that compares pieces by the bytes that they stand for, so that `Ġthe` equals `▁the`.

    Control tokens and the unknown token are left out. Pieces with the same bytes count once.

    >>> tk.vocabulary_overlap(tok, "my-tokenizer/")["jaccard"].tolist()
    [1.0]
    """
    first, second = ids_by_bytes(load(a)), ids_by_bytes(load(b))
    shared = len(first.keys() & second.keys())
    row = {
        "pieces_a": len(first),
        "pieces_b": len(second),
        "shared": shared,
        "share_of_a": shared / max(len(first), 1),
        "share_of_b": shared / max(len(second), 1),
        "jaccard": shared / max(len(first) + len(second) - shared, 1),
        "only_a": _only(first, second),
        "only_b": _only(second, first),
    }
    return pd.DataFrame([row])


def _only(own: dict[bytes, int], other: dict[bytes, int]) -> list[str]:
    """Early pieces are usually frequent ones. Single bytes say little, so they come last."""
    missing = sorted(own.keys() - other.keys(), key=lambda data: (len(data) == 1, own[data]))
    return [readable(data) for data in missing[:_EXAMPLES]]
