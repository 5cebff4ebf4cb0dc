"""The tensors of a checkpoint that have a row for each token: embeddings, the output head and its bias."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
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
    import torch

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


def padded_size(rows: int, old_pieces: int, pieces: int) -> int:
    """A table that was padded keeps its size if the new pieces fit, and else the multiple that it had."""
    if rows <= old_pieces:
        return pieces
    multiple = math.gcd(rows, _MAX_MULTIPLE)
    return rows if old_pieces <= pieces <= rows else -(-pieces // multiple) * multiple


def refill(old: Any, copied: list[int], splits: Mapping[int, list[int]], old_pieces: int) -> Any:
    """Row n becomes old row `copied[n]`, or the mean of its split. An empty split stands for all pieces."""
    import torch

    new = old[copied]
    if not old.is_floating_point():  # Whole numbers, such as a token's experts, have no mean.
        new[list(splits)] = old[[split[-1] if split else 0 for split in splits.values()]]
        return new
    if not all(splits.values()):
        average = sum(part.sum(0, dtype=torch.float32) for part in old[:old_pieces].split(4096)) / old_pieces
    for id, split in splits.items():
        new[id] = old[split].float().mean(0) if split else average
    return new


def write_tables(
    checkpoint: Checkpoint,
    tables: Tables,
    folder: Any,
    copied: list[int],
    splits: Mapping[int, list[int]],
    old_pieces: int,
) -> None:
    """Write all the weights, with the tables refilled. Rows past the config's vocabulary stay at the end."""

    def make(name: str, read: Any = checkpoint.read) -> Any:
        old = read(name).movedim(tables.axes[name], 0)
        new = refill(old, [*copied, *range(tables.rows, len(old))], {} if old.is_meta else splits, old_pieces)
        return new.movedim(0, tables.axes[name])

    checkpoint.write(folder, {name: make(name, checkpoint.shapes.get) for name in tables.axes}, make)
