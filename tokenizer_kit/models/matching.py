"""Which pieces of one tokenizer stand for each piece of another."""

from collections.abc import Mapping

from ..tokenizer.base import Tokenizer

_NAMED = ("control", "unknown", "user")


def roles(tok: Tokenizer) -> dict[str, int]:
    named = {role: tok.piece_ids[name] for role, name in tok.settings.roles.items() if name in tok.piece_ids}
    return named | tok.role_ids


def shared_pieces(old: Tokenizer, new: Tokenizer, rows: int) -> dict[int, int]:
    """The old id for each new one that has the same bytes or, for a special token, name or else role.

    Only the first `rows` old ids have an embedding.
    """
    by_bytes, theirs = _by_bytes(old, rows), roles(old)
    by_role = {id: theirs[role] for role, id in roles(new).items() if theirs.get(role, rows) < rows}
    shared = {}
    for id, (name, kind) in enumerate(zip(new.pieces, new.piece_kinds, strict=True)):
        text = new.piece_bytes(id)
        # Bytes alone cannot tell the byte <0x41> from the letter A.
        same = id if old.pieces[id : id + 1] == (name,) else old.piece_ids.get(name, rows)
        if same < min(rows, old.vocab_size) and (
            old.piece_bytes(same) == text or kind in _NAMED or old.piece_kinds[same] in _NAMED
        ):
            shared[id] = same
        elif (found := by_role.get(id, by_bytes.get(text))) is not None:
            shared[id] = found
    return shared


def old_splits(old: Tokenizer, new: Tokenizer, ids: list[int], rows: int) -> list[list[int]]:
    """The old ids that spell each of the new `ids`. There are none for a control token."""
    recorded = {}
    if new.info.get("settings", {}).get("base") == old.checksum and "old_ids" in new.info.get("id_map", {}):
        recorded = dict(zip(new.info["id_map"]["new_id"], new.info["id_map"]["old_ids"], strict=True))
    by_bytes = _by_bytes(old, rows)
    splits = (recorded.get(id) or _split(old, new.piece_bytes(id), by_bytes) for id in ids)
    return [[id for id in split if id < rows] for split in splits]


def _by_bytes(tok: Tokenizer, rows: int) -> dict[bytes, int]:
    """A normal piece is preferred to a byte piece, which the model has hardly seen, and then a lower id."""
    ids = sorted(range(min(rows, tok.vocab_size)), key=lambda id: (tok.piece_kinds[id] == "normal", -id))
    return {text: id for id in ids if (text := tok.piece_bytes(id))}


def _split(old: Tokenizer, piece: bytes, by_bytes: Mapping[bytes, int]) -> list[int]:
    """`encode` takes whole characters, and may put a space first. Where that shows, take longest matches."""
    text = piece.decode(errors="ignore")
    encoded = old.encode(text)
    for ids in (encoded, old.encode(text.removeprefix(" "))):
        if b"".join(map(old.piece_bytes, ids)) == piece:
            return ids
    ids = []
    while piece:
        size = next((size for size in range(len(piece), 0, -1) if piece[:size] in by_bytes), 0)
        if not size:
            return encoded
        ids.append(by_bytes[piece[:size]])
        piece = piece[size:]
    return ids
