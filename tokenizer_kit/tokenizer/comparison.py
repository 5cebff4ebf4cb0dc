"""Compares two tokenizers by what their pieces stand for, however their files spell them."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from .base import Tokenizer

_NAMED = ("control", "unknown", "user")


def ids_by_bytes(tok: Tokenizer, limit: int | None = None) -> dict[bytes, int]:
    """An id below `limit` for each text that a piece stands for. Control and unknown tokens stand for none.

    A normal piece is preferred to a byte piece, which a model has hardly seen, and then a lower id.
    """
    ids = sorted(range(tok.vocab_size)[:limit], key=lambda id: (tok.piece_kinds[id] == "normal", -id))
    return {text: id for id in ids if (text := tok.all_piece_bytes[id])}


def ids_by_role(tok: Tokenizer) -> dict[str, int]:
    """The id of each role, such as "eos" or "mask", that the tokenizer's file or its settings name."""
    named = {role: tok.piece_ids[name] for role, name in tok.settings.roles.items() if name in tok.piece_ids}
    return named | tok.role_ids


def match_pieces(old: Tokenizer, new: Tokenizer, limit: int | None = None) -> dict[int, int]:
    """The old id for each new one that has the same bytes or, for a special token, name or else role.

    Only old ids below `limit` count.
    """
    end = len(old.pieces[:limit])
    by_bytes, theirs = ids_by_bytes(old, end), ids_by_role(old)
    by_role = {id: theirs[role] for role, id in ids_by_role(new).items() if theirs.get(role, end) < end}
    shared = {}
    for id, text in enumerate(new.all_piece_bytes):
        name, kind = new.pieces[id], new.piece_kinds[id]
        # Bytes alone cannot tell the byte <0x41> from the letter A.
        same = id if old.pieces[id : id + 1] == (name,) else old.piece_ids.get(name, end)
        if same < end and (
            old.piece_bytes(same) == text or kind in _NAMED or old.piece_kinds[same] in _NAMED
        ):
            shared[id] = same
        elif (found := by_role.get(id, by_bytes.get(text))) is not None:
            shared[id] = found
    return shared


def first_difference(one: Sequence[Any], other: Sequence[Any]) -> int:
    """The first place at which two texts or rows of ids differ, or else the length of the shorter."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (left, right) in pairs if left != right), min(len(one), len(other)))


def find_unequal(one: pa.LargeListArray, other: pa.LargeListArray) -> list[int]:
    """The rows in which two batches of ids differ."""
    return [] if one.equals(other) else [row for row in range(len(one)) if not one[row].equals(other[row])]
