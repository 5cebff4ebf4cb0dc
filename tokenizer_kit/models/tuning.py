"""Trains the rows of new pieces and low-rank updates on new text, while old text holds the model in place."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..lazy import torch, transformers
from ..storage.progress import progress
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_role
from . import windows
from .checkpoint import Checkpoint
from .loading import objective, open_on
from .tables import Tables
from .windows import IGNORED, Window, context_of, generate, next_token_logits, start_token, tensors

WINDOW = 256
_MASKED = 0.15
_PASSES = 3  # over the new text at most, under a budget of time: after more, the model learns it by heart
_OLD_EVERY = 3  # steps
_OLD_WEIGHT = 3.0
_WARM_UP = 8  # steps
_ROW_RATE, _UPDATE_RATE = 0.06, 0.002  # Adam's, for each unit of `learning_rate`
_OWN_TEXTS, _OWN_TOKENS = 40, 48
_FITTED_TOKENS, _FITTING_ROUNDS = 1000, 2


@dataclass(frozen=True)
class Plan:
    """How long and how fast to train. Either `steps` or `minutes` is 0."""

    steps: int
    minutes: float
    rank: int
    learning_rate: float
    batch_tokens: int


class Tuner:
    """The live model of a checkpoint whose `new` rows are untrained. `save` writes back what has changed."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        tables: Tables,
        tok: Tokenizer,
        new: list[int],
        texts: list[str],
        device: Any,
    ) -> None:
        self._rows = [ids for ids in tok.encode_batch(texts).to_pylist() if ids]
        if not self._rows:
            raise InputError("The corpus gives no tokens to train on. Give one with text in it.")
        self._checkpoint, self._tok, self._new = checkpoint, tok, new
        self._model = model = open_on(device, checkpoint, training=True).requires_grad_(False)
        self._causal = objective(type(model), model.config) == "causal"
        self._start, self._size = start_token(model, tok), min(WINDOW, (context_of(model) or WINDOW) - 1)
        live = model.state_dict(keep_vars=True)
        self._homes = {}  # the live tensor of each stored one that transformers loaded as it is
        for name in checkpoint.shapes:
            stored, others = checkpoint.read(name).to(device), checkpoint.counterparts(name, live)
            if found := next((one for one in others if live[one].equal(stored.to(live[one].dtype))), None):
                self._homes[name] = live[found]
        self._stored = set(self._homes.values())
        floats = {live[name]: axis for name, axis in tables.live.items() if live[name].is_floating_point()}
        self._tables = {table: axis for table, axis in floats.items() if new and table in self._stored}
        self._adapted: Any = None  # the model as peft wraps it
        self._changed = set(self._tables)
        self._own = self._write_own_texts() if self._causal else []
        self._new_ids = torch.tensor(new, dtype=torch.long, device=device)

    def _batches(self, rows: list[list[int]], tokens: int) -> list[list[Window]]:
        return windows.batches(windows.windows(rows, self._start, min(self._size, tokens)), tokens)

    def _write_own_texts(self) -> list[list[int]]:
        """Text that the model writes with its old pieces, which stands in for what it was trained on.

        Each begins with a random piece, since a chat model would begin them all alike.
        """
        model, kinds = self._model, self._tok.piece_kinds
        banned = {*self._new, *range(len(kinds), model.config.get_text_config().vocab_size)}
        normal = [id for id, kind in enumerate(kinds) if kind in ("normal", "byte") and id not in banned]
        firsts = [[self._start, id] for id in random.Random(0).choices(normal, k=_OWN_TEXTS)]
        settings = {"max_length": min(_OWN_TOKENS, self._size), "suppress_tokens": [*banned] or None}
        return [ids[1:] for ids in generate(model, firsts, do_sample=True, top_k=50, **settings)]

    def match_frequencies(self) -> None:
        """Make each new piece as likely, on average, as it is frequent in the new text.

        Few heads have a bias, so rows move along a direction that is near 1 in the new text's states and
        near 0 in the model's own. Some families scale or cap their logits, so the final ones are what counts.
        """
        used = torch.tensor([id for ids in self._rows for id in ids], device=self._model.device)
        shares = (used.bincount(minlength=self._tok.vocab_size)[self._new] + 2) / (
            len(used) + 2 * len(self._new)
        )
        sample = [
            ids[:64] for ids in random.Random(0).sample(self._rows, min(len(self._rows), _FITTED_TOKENS))
        ]
        sample = sample[: math.ceil(_FITTED_TOKENS * len(sample) / sum(map(len, sample)))]
        own, weight = self._predict(self._own[:16])[0], self._model.get_output_embeddings().weight.data
        for _ in range(_FITTING_ROUNDS):
            states, raw, final, rest = self._predict(sample)
            # States share a few very large directions. Dividing by their moments weighs all directions alike.
            moments = (torch.cat([states, own]).T @ torch.cat([states, own])).cpu()
            ridge = moments.diagonal().mean() * torch.eye(len(moments))
            direction = torch.linalg.solve(moments + ridge, states.mean(0).cpu()).to(states.device)
            direction /= (states @ direction).mean()
            effect = (states @ direction)[:, None] * (final * raw).sum() / (raw * raw).sum().clamp(min=1e-20)
            shifts = torch.zeros_like(shares)
            for _ in range(6):
                expected = torch.cat([final + effect * shifts, rest], 1).softmax(1).mean(0).clamp(min=1e-30)
                shifts += (shares / expected[:-1] * expected[-1] / (1 - shares.sum())).log() / effect.mean()
            weight[self._new] += (shifts[:, None] * direction).to(weight.dtype)

    def _predict(self, rows: list[list[int]]) -> list[Any]:
        """For each token: the state before it, new pieces' raw and final logits, and the rest's together."""
        seen, parts, head = [], [], self._model.get_output_embeddings()
        with head.register_forward_hook(lambda _, given, raw: seen.append((given[0], raw[..., self._new]))):
            for batch in self._batches(rows, WINDOW):
                logits, labels = next_token_logits(self._model, batch)
                rest = logits.index_fill(-1, self._new_ids, -math.inf).logsumexp(-1, keepdim=True)
                parts.append(
                    [each[labels != IGNORED].float() for each in (*seen.pop(), logits[..., self._new], rest)]
                )
        return [*map(torch.cat, zip(*parts, strict=True))]

    def train(self, plan: Plan, old_texts: list[str], workdir: Path | None) -> list[float]:
        """Train, and return the bits per token of each step's new text.

        The rate is level for half of the steps and then falls to 0. With `minutes`, the first half ends when
        half of the time has gone, so the number of steps alone repeats the run.
        """
        model, began = self._model, time.monotonic()
        new_work = self._batches(self._rows, plan.batch_tokens)
        old_work = [
            self._batches(rows, plan.batch_tokens)
            for rows in (self._tok.encode_batch(old_texts).to_pylist(), self._own)
            if rows
        ]
        new_batches, old_batches = _repeat(new_work), [*map(_repeat, old_work)]
        self._adapted = self._add_updates(plan.rank) if plan.rank else None
        groups: list[Any] = [
            {"params": [each for each in model.parameters() if each.requires_grad], "lr": _UPDATE_RATE}
        ]
        # Steps add up in these, since a small one would be rounded away in half precision.
        copies = {
            table: table.data.movedim(axis, 0)[self._new].float() for table, axis in self._tables.items()
        }
        for table, copy in copies.items():
            groups.append({"params": [copy], "lr": _ROW_RATE * copy.square().mean().sqrt().item()})
            table.requires_grad_(True)
        adam = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=model.device.type in ("cpu", "cuda"))
        rates = [group["lr"] * plan.learning_rate for group in adam.param_groups]
        scaler = torch.amp.GradScaler(model.device.type, 1024.0, enabled=model.dtype == torch.float16)
        steps = plan.steps or 2 * math.ceil(_PASSES * len(new_work) / 2)
        losses: list[float] = []
        with progress(workdir, "Training", 100, "%", or_else=tqdm) as advance:
            shown = 0
            while (step := len(losses)) < steps:
                spent = (time.monotonic() - began) / (60 * plan.minutes) if plan.minutes else 0
                if step and spent >= 0.5:
                    steps = min(steps, 2 * step)
                loss = self._loss(next(new_batches))
                scaler.scale(loss).backward()
                if step % _OLD_EVERY == _OLD_EVERY - 1:
                    batch = next(old_batches[step // _OLD_EVERY % len(old_batches)])
                    scaler.scale(
                        _OLD_WEIGHT * (self._drift if self._causal else self._loss)(batch)
                    ).backward()
                if not loss.isfinite():
                    raise InputError(f"The loss is not a number at step {step + 1}. Lower learning_rate.")
                for table, copy in copies.items():
                    if table.grad is not None:
                        copy.grad = table.grad.movedim(self._tables[table], 0)[self._new].float()
                        table.grad = None
                for group, rate in zip(adam.param_groups, rates, strict=True):
                    group["lr"] = rate * min((step + 1) / _WARM_UP, 1) * min(2 * (steps - step) / steps, 1)
                scaler.unscale_(adam)
                torch.nn.utils.clip_grad_norm_([each for group in groups for each in group["params"]], 1.0)
                scaler.step(adam)
                scaler.update()
                adam.zero_grad()
                for table, copy in copies.items():
                    table.data.movedim(self._tables[table], 0)[self._new] = copy.to(table.dtype)
                losses.append(loss.item() / math.log(2))
                done = max(shown, int(100 * max(len(losses) / steps, min(spent, 0.5))))
                advance(done - shown)
                shown = done
        return losses

    def _add_updates(self, rank: int) -> Any:
        """Give low-rank updates to the linear layers whose weights the checkpoint stores as they are."""
        import peft

        kinds, head = (torch.nn.Linear, transformers.Conv1D), self._model.get_output_embeddings()
        layers = {
            name: layer
            for name, layer in self._model.named_modules()
            if type(layer) in kinds
            and layer is not head
            and layer.weight in self._stored
            # peft refuses these two in state-space models, whose code reads their weights directly.
            and not name.endswith(("mixer.out_proj", "mamba.out_proj"))
        }
        if not layers:
            raise InputError(
                f"A {type(self._model).__name__} has no layer for low-rank updates. Give rank=0."
            )
        self._changed.update(layer.weight for layer in layers.values())
        flipped = any(isinstance(layer, transformers.Conv1D) for layer in layers.values())
        config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=[*layers], fan_in_fan_out=flipped)
        return peft.get_peft_model(self._model, config)

    def _loss(self, batch: list[Window]) -> Any:
        """The mean over the next tokens, or over hidden tokens, of which there is one at least."""
        if self._causal:
            return windows.next_token_loss(self._model, batch, "mean")
        end = [] if self._tok.eos_id is None else [self._tok.eos_id]
        ids, mask, labels = tensors(
            [Window(each.ids + end, each.first) for each in batch], self._model.device
        )
        draws = torch.rand(ids.shape, device=ids.device).masked_fill(labels == IGNORED, 2)
        hidden = draws <= draws.min().clamp(min=_MASKED)
        logits = self._model(
            input_ids=ids.masked_fill(hidden, ids_by_role(self._tok)["mask"]), attention_mask=mask
        ).logits
        return torch.nn.functional.cross_entropy(logits[hidden].float(), ids[hidden])

    def _drift(self, batch: list[Window]) -> Any:
        """The loss against what the original predicts for old text, or a new piece that comes next."""
        logits, labels = next_token_logits(self._model, batch)
        with torch.no_grad(), self._adapted.disable_adapter() if self._adapted else nullcontext():
            original = next_token_logits(self._model, batch)[0] if self._adapted else logits
            wanted = original.index_fill(-1, self._new_ids, -math.inf).softmax(-1)
            is_new = torch.isin(labels, self._new_ids)
            wanted[is_new] = torch.nn.functional.one_hot(labels[is_new], wanted.shape[-1]).float()
        return -(wanted * logits.log_softmax(-1)).sum(-1)[labels != IGNORED].mean()

    def save(self) -> None:
        """Write the new rows and the merged updates into the checkpoint, and change nothing else."""
        if self._adapted:
            self._adapted.merge_adapter()

        def make(name: str) -> Any:
            if (axis := self._tables.get(live := self._homes[name])) is None:
                return live
            stored = self._checkpoint.read(name).clone()
            stored.movedim(axis, 0)[self._new] = live.data.movedim(axis, 0)[self._new].to("cpu", stored.dtype)
            return stored

        shapes = {
            name: self._checkpoint.shapes[name] for name, live in self._homes.items() if live in self._changed
        }
        self._checkpoint.write(self._checkpoint.folder, shapes, make)


def _repeat(work: list[list[Window]]) -> Iterator[list[Window]]:
    chance = random.Random(0)
    while True:
        yield from chance.sample(work, len(work))
