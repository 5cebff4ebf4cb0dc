"""Which pieces of one tokenizer spell each new piece of another."""

from collections.abc import Mapping

from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_bytes


def old_splits(old: Tokenizer, new: Tokenizer, ids: list[int], rows: int) -> dict[int, list[int]]:
    """The old ids that spell each of the new `ids`. There are none for a control token."""
    recorded = {}
    if new.info.get("settings", {}).get("base") == old.checksum and "old_ids" in new.info.get("id_map", {}):
        recorded = dict(zip(new.info["id_map"]["new_id"], new.info["id_map"]["old_ids"], strict=True))
    by_bytes = ids_by_bytes(old, rows)
    splits = {id: recorded.get(id) or _split(old, new.piece_bytes(id), by_bytes) for id in ids}
    return {id: [part for part in split if part < rows] for id, split in splits.items()}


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
