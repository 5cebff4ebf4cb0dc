"""Proves a transplant: on the tokens that both have, the new model gives the old one's outputs."""

import inspect
import logging
import random
import tempfile
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..lazy import torch
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.auto import quiet
from .checkpoint import Checkpoint
from .loading import model_class, open_model
from .windows import context_of

_TEXTS, _LENGTH = 4, 16
_RESIDENT_BYTES = 200_000_000  # of weights; the others are read from their files a layer at a time


def prove(before: Checkpoint, after: Checkpoint, tok: Tokenizer, shared: Mapping[int, int]) -> None:
    """Raise unless both give the same outputs for `shared` ids, and `after` gives numbers for all others."""
    chance, count = random.Random(0), _TEXTS * _LENGTH
    # A control token can stand for an image or for padding, which would need inputs of its own.
    pieces = [id for id in range(tok.vocab_size) if tok.piece_kinds[id] in ("normal", "byte")]
    common, new = [id for id in pieces if id in shared], [id for id in pieces if id not in shared]
    name = model_class(before).__name__
    if not common:
        raise InputError(f"tok has no piece in common with the tokenizer of {before.name}. Extend that one.")
    ids = [common[0], common[-1], *chance.choices(common, k=count - 2)]
    columns = sorted({*chance.choices(list(shared), k=1000), *ids})
    fresh = [[new[0], new[-1], *chance.choices(new, k=count - 2)]] if new else []
    try:
        [(states, logits)] = _run(before, [[shared[id] for id in ids]], [shared[id] for id in columns])
        (new_states, new_logits), *others = _run(after, [ids, *fresh], columns)
    except Exception as error:  # Any family's code may fail in its own way.
        raise InputError(
            f"The result cannot be proved, so nothing was written: a {name} does not run on these token ids "
            f"alone ({type(error).__name__}: {' '.join(str(error).split()):.300})."
        ) from error
    # A head of another width may add in another order. All before it is the very same computation.
    slack = max(8 * torch.finfo(logits.dtype).eps, 1e-4) * logits.abs().max().item()
    if not (
        states.shape == new_states.shape
        and torch.allclose(states, new_states, rtol=1e-4, atol=1e-6 * states.abs().max().item())
        and torch.allclose(logits, new_logits, rtol=0, atol=slack)
        and all(each.isfinite().all() for each, _ in others)
    ):
        raise InputError(
            f"With this tokenizer a {name} gives other outputs for the same tokens, so nothing was written. "
            "It computes with the ids themselves, as RoBERTa numbers positions from its pad id. "
            "Give a tokenizer that keeps those ids, as tk.extend of its own does."
        )


def _run(checkpoint: Checkpoint, batches: list[list[int]], columns: list[int]) -> list[tuple[Any, Any]]:
    """For each batch, the states that reach the model's head, and its logits in these columns.

    A model with no head gives its first output as both.
    """
    logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)  # It warns of weights left on disk.
    large = checkpoint.nbytes > _RESIDENT_BYTES
    with tempfile.TemporaryDirectory() as spill, torch.random.fork_rng([]), torch.no_grad(), quiet():
        torch.manual_seed(0)  # for weights that the checkpoint lacks
        options = {"device_map": {"": "disk"}, "offload_folder": spill} if large else {}
        model, seen, results = open_model(checkpoint, **options), [], []
        if (head := model.get_output_embeddings()) is not None:
            head.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
        for batch in batches:
            ids = torch.tensor(batch).reshape(_TEXTS, -1)[:, : context_of(model)]
            inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
            if "use_cache" in inspect.signature(model.forward).parameters:
                inputs["use_cache"] = False
            torch.manual_seed(0)  # for families whose attention is random
            if model.config.is_encoder_decoder:
                if model.main_input_name != "input_ids":  # It hears or sees. Any states serve the decoder.
                    width = getattr(model.config, "encoder", model.config).hidden_size
                    inputs = {"encoder_outputs": (torch.randn(_TEXTS, 4, width).to(model.dtype),)}
                inputs["decoder_input_ids"] = ids
            output = model(**inputs)
            logits = output[0] if head is None else output.logits[..., columns]
            results.append((seen.pop() if seen else logits, logits))
    return results
