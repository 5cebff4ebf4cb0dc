"""The tensors of a checkpoint that have a row for each token: embeddings, the output head and its bias."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..lazy import torch
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_bytes
from ..tokenizer.loading.auto import quiet
from .checkpoint import Checkpoint, opening
from .loading import model_class, read_config
from .token_ids import resize

_MAX_MULTIPLE = 128


@dataclass(frozen=True)
class Tables:
    """`axes` has the axis of the tokens in each stored table, and `live` in each table of the live model."""

    rows: int
    axes: dict[str, int]
    live: dict[str, int]


def find_tables(checkpoint: Checkpoint) -> Tables:
    """Those whose shape follows the size of the vocabulary, whatever the family calls them."""
    kind, config = model_class(checkpoint), read_config(checkpoint)
    rows = getattr(config.get_text_config(), "vocab_size", None) or 0
    with opening(checkpoint.name), quiet(), torch.device("meta"):
        larger = kind(type(config).from_dict(resize(config.to_dict(), {rows: rows + _MAX_MULTIPLE})))
        model = kind(config)
    now, then = model.state_dict(keep_vars=True), larger.state_dict()
    live = {
        name: axis
        for name, tensor in now.items()
        for axis, size in enumerate(tensor.shape)
        if then.get(name, tensor).shape[axis] != size
    }
    widths = {size for name, tensor in now.items() if name not in live for size in tensor.shape}
    axes: dict[str, int] = {}
    for name, tensor in checkpoint.shapes.items():
        if known := checkpoint.counterparts(name, now):
            axes |= {name: live[known[0]]} if known[0] in live else {}
        elif rows in tensor.shape and rows not in widths:  # of another class, such as a masked head
            axes[name] = tensor.shape.index(rows)
    head = getattr(model.get_output_embeddings(), "weight", None)
    if not axes or (head is not None and not any(head is now[name] for name in live)):
        raise InputError(f"A {kind.__name__} has no single vocabulary, so it cannot take another.")
    return Tables(rows, axes, live)


def padded_size(rows: int, old: Tokenizer, tok: Tokenizer) -> int:
    """A table that was padded keeps its size if the new pieces fit, and else the multiple that it had."""
    multiple = math.gcd(rows, _MAX_MULTIPLE) if rows > old.vocab_size else 1
    return rows if old.vocab_size <= tok.vocab_size <= rows else -(-tok.vocab_size // multiple) * multiple


def write_tables(
    stored: Checkpoint, tables: Tables, old: Tokenizer, tok: Tokenizer, shared: dict[int, int], folder: Path
) -> None:
    """Write all the weights, with tables for `tok`."""
    rows, size = tables.rows, padded_size(tables.rows, old, tok)
    # The padding is filled from the old padding. Rows past the config's vocabulary stay at the end.
    copied = [shared.get(id, id if old.vocab_size <= id < rows else rows - 1) for id in range(size)]
    splits = _old_splits(old, tok, [id for id in range(tok.vocab_size) if id not in shared], rows)

    def make(name: str, read: Any = stored.read) -> Any:
        table = read(name).movedim(tables.axes[name], 0)
        new = table[[*copied, *range(rows, len(table))]]
        if not table.is_meta:
            _fill_rows(new, table[: min(old.vocab_size, rows)], splits)
        return new.movedim(0, tables.axes[name])

    stored.write(folder, {name: make(name, stored.shapes.get) for name in tables.axes}, make)


def _old_splits(old: Tokenizer, new: Tokenizer, ids: list[int], rows: int) -> dict[int, list[int]]:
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


def _fill_rows(new: Any, old: Any, splits: Mapping[int, list[int]]) -> None:
    """Each new piece's row becomes the mean of its split. An empty split stands for all pieces."""
    if not old.is_floating_point():  # Whole numbers, such as a token's experts, have no mean.
        new[list(splits)] = old[[split[-1] if split else 0 for split in splits.values()]]
        return
    if not all(splits.values()):
        average = sum(part.sum(0, dtype=torch.float32) for part in old.split(4096)) / len(old)
    for id, split in splits.items():
        new[id] = old[split].float().mean(0) if split else average
