"""Cuts encoded texts into batches that fit a model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from ..lazy import torch, transformers
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.auto import quiet

IGNORED = -100  # the label that torch's losses skip


class Window(NamedTuple):
    """`ids` from place `first` on are to be predicted. Those before it are only context."""

    ids: list[int]
    first: int


def start_token(model: Any, tok: Tokenizer) -> int:
    """A model with no start token has seen each text begin after the end of another."""
    for id in (tok.bos_id, tok.eos_id, getattr(model.config.get_text_config(), "bos_token_id", None)):
        if id is not None and id < tok.vocab_size:
            return id
    raise InputError("The tokenizer has no BOS or EOS token, so nothing can stand before a text's first.")


def context_of(model: Any) -> int | None:
    names = ("max_position_embeddings", "max_seq_len", "max_target_positions")
    limit = next(filter(None, (getattr(model.config.get_text_config(), name, None) for name in names)), None)
    if not limit or limit < 0:
        return None
    # RoBERTa's positions start after its pad id.
    pads = (getattr(each, "padding_idx", None) for name, each in model.named_modules() if "position" in name)
    return limit - max((pad + 1 for pad in pads if pad is not None), default=0)


def windows(rows: Iterable[list[int]], start: int, size: int, overlap: int = 0) -> Iterator[Window]:
    """Each has `start` first and `size` ids at most. Every id of `rows` is predicted in exactly one."""
    for ids in rows:
        done = 0
        while done < len(ids):
            begin = max(done - overlap, 0)
            yield Window([start, *ids[begin : begin + size - 1]], 1 + done - begin)
            done = begin + size - 1


def batches(every: Iterable[Window], tokens: int) -> list[list[Window]]:
    """Windows of like length, the longest first, with at most `tokens` in a padded batch of several."""
    found: list[list[Window]] = []
    for window in sorted(every, key=lambda window: -len(window.ids)):
        if not found or (len(found[-1]) + 1) * len(found[-1][0].ids) > tokens:
            found.append([])
        found[-1].append(window)
    return found


def tensors(batch: Sequence[Window], device: Any) -> tuple[Any, Any, Any]:
    """The ids, padded on the right with the start token; the attention mask; and the label of each place."""
    width = len(batch[0].ids)
    ids = torch.tensor([each.ids + each.ids[:1] * (width - len(each.ids)) for each in batch])
    mask = torch.arange(width) < torch.tensor([[len(each.ids)] for each in batch])
    scored = mask & (torch.arange(width) >= torch.tensor([[each.first] for each in batch]))
    return ids.to(device), mask.long().to(device), ids.where(scored, IGNORED).to(device)


def next_token_logits(model: Any, batch: Sequence[Window]) -> tuple[Any, Any]:
    """The logits at each place, in float32, and the label that they are to predict."""
    ids, mask, labels = tensors(batch, model.device)
    output = model(input_ids=ids[:, :-1], attention_mask=mask[:, :-1], use_cache=False)
    return output.logits.float(), labels[:, 1:]


def next_token_loss(model: Any, batch: Sequence[Window], reduction: str) -> Any:
    logits, labels = next_token_logits(model, batch)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction=reduction)


def generate(model: Any, rows: list[list[int]], **settings: Any) -> list[list[int]]:
    """`rows`, continued by `settings`. The model's own may sample, or be such as transformers refuses."""
    ids = torch.tensor(rows, device=model.device)
    with quiet():
        model.generation_config = transformers.GenerationConfig(**settings)
        return model.generate(ids, attention_mask=torch.ones_like(ids)).tolist()
