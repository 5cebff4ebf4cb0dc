"""A byte-level `vocab.json` with its `merges.txt`, where no tokenizer class completes them."""

import re

from ...errors import InputError
from ..batches import check_pieces
from ..loading.given import placed
from ..vocabulary import BYTE_OF, Json, Spelling, Splitter, Vocabulary
from .json_writer import byte_level_steps


def merge_ids(pairs: list[list[str]], ids: Json) -> tuple[tuple[int, int], ...]:
    for number, pair in enumerate(pairs, 1):
        if len(pair) != 2 or not (pair[0] in ids and pair[1] in ids and pair[0] + pair[1] in ids):
            raise InputError(f"damaged, or not the vocabulary of merge {number:,} ({' '.join(pair)!r:.60})")
    return tuple((ids[left], ids[right]) for left, right in pairs)


def is_byte_level(vocab: Json) -> bool:
    letters = all(name in BYTE_OF for name in vocab if len(name) == 1)
    return letters and "\u0120" in vocab and "a</w>" not in vocab


def from_pairs(vocab: Json, merges_txt: str, pattern: str, special: dict[str, int]) -> Vocabulary:
    """A piece in brackets that no merge leads to is a special token."""
    pairs = [line.split(" ") for line in merges_txt.split("\n") if line and line[:8] != "#version"]
    ids = list(vocab.values())
    if not all(type(id) is int and id >= 0 for id in ids) or len(set(ids)) < len(ids):
        raise InputError("a damaged vocabulary (each piece needs a whole number of its own as id)")
    check_pieces(max(ids))
    merges, made = merge_ids(pairs, vocab), set(map("".join, pairs))
    names = placed({id: name for name, id in vocab.items()}, special)
    kinds = tuple(
        "control" if name in special or (name not in made and re.fullmatch(r"<.+>|\[.+]", name)) else "normal"
        for name in names
    )
    spelling, splitter = Spelling(byte_level=True), Splitter(steps=byte_level_steps(pattern))
    return Vocabulary("bpe", names, kinds, merges=merges, spelling=spelling, splitter=splitter)
