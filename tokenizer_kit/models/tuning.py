"""Trains the rows of new pieces, and nothing else of a model."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..storage.progress import progress
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_role
from .head import WINDOW, Head
from .loading import objective
from .tables import Table
from .windows import IGNORED, Window, batches, context_of, next_token_loss, start_token, tensors, windows

_MASKED = 0.15
_OWN_WEIGHT = 2.0


def tune(
    model: Any,
    tok: Tokenizer,
    tables: Sequence[Table],
    new: list[int],
    texts: list[str],
    own: list[str],
    *,
    steps: int,
    learning_rate: float,
    batch_tokens: int,
    workdir: Path | None,
) -> list[float]:
    """Change the `new` rows of `tables` in place, and return the bits per token of each step's batch.

    A step is plain gradient descent of a set length. Adam does worse on so few steps, since it moves the
    rows of pieces that a batch lacks as far as those of the pieces that it has.
    """
    if not (rows := [ids for ids in tok.encode_batch(texts).to_pylist() if ids]):
        raise InputError("The corpus gives no tokens to train on. Give one with text in it.")
    size = min(WINDOW, batch_tokens, (context_of(model) or WINDOW) - 1)
    work = batches(windows(rows, start_token(model, tok), size), batch_tokens)
    model.requires_grad_(False)
    if head := Head(model, tok, new, rows, own) if objective(model) == "causal" else None:
        head.match_frequencies()
    if not steps:
        return []
    # Steps add up in these, since a small one would be rounded away in half precision.
    copies = [table.rows[new].float() for table in tables]
    lengths = [learning_rate * each.norm() / math.sqrt(len(new)) for each in copies]
    for table in tables:
        table.tensor.requires_grad_(True)
    losses: list[float] = []
    with progress(workdir, "Training new rows", steps, "step", or_else=tqdm) as advance:
        for step, batch in zip(range(steps), _epochs(work), strict=False):
            if head:
                loss = next_token_loss(model, batch) / sum(len(each.ids) - 1 for each in batch)
            else:
                loss = _masked_loss(model, tok, batch)
            if not loss.isfinite():
                raise InputError(f"The loss is not a number at step {step + 1}. Lower learning_rate.")
            (loss + _OWN_WEIGHT * head.own_loss() if head else loss).backward()
            for table, copy, length in zip(tables, copies, lengths, strict=True):
                if table.tensor.grad is not None:
                    slope, table.tensor.grad = table.tensor.grad.movedim(table.axis, 0)[new].float(), None
                    if head and table.tensor is model.get_output_embeddings().weight:
                        slope = slope @ head.whitening
                    copy.sub_(slope * length * (1 - step / steps) / slope.norm().clamp(min=1e-20))
                    table.rows[new] = copy.to(table.tensor.dtype)
            losses.append(loss.item() / math.log(2))
            advance(1)
    return losses


def _epochs(work: list[list[Window]]) -> Iterator[list[Window]]:
    chance = random.Random(0)
    while True:
        yield from chance.sample(work, len(work))


def _masked_loss(model: Any, tok: Tokenizer, batch: list[Window]) -> Any:
    """The mean over hidden tokens, of which there is one at least."""
    import torch

    end = [] if tok.eos_id is None else [tok.eos_id]
    ids, mask, labels = tensors([Window(each.ids + end, each.first) for each in batch], model.device)
    draws = torch.rand(ids.shape, device=model.device).masked_fill(labels == IGNORED, 2)
    hidden = draws <= draws.min().clamp(min=_MASKED)
    logits = model(input_ids=ids.masked_fill(hidden, ids_by_role(tok)["mask"]), attention_mask=mask).logits
    return torch.nn.functional.cross_entropy(logits[hidden].float(), ids[hidden])
