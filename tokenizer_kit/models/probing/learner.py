"""Trains a probe's small GPTs, Llamas of transformers. Each is a cached stage with figures but no weights."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ...errors import OptionError
from ...lazy import torch
from ...markup import counted
from ...storage.arrays import Array, to_arrow
from ...storage.files import atomic
from ...storage.progress import progress
from ...storage.shards import MemoryLimit, map_shards, stop_if_cancelled, threads_within
from ...storage.stages import Stage, fingerprint, finished_stage, run_stage
from ..loading import choose_device
from ..windows import IGNORED, Window, batches, tensors

KIND = "probe"
BITS = "bits.npy"  # a row for each checkpoint, and a column for each held-out passage
_CHECKPOINTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # shares of the steps
_WARM_UP, _DECAY = 0.05, 0.9  # the shares of the steps in which the learning rate rises, and falls to 0
HEAD_WIDTH = 32
_MLP = 3  # times the width
# Times the layers' learning rate. With one rate and tied embeddings, two seeds ended 8% apart on 600 kB of
# the built-in sample, and both needed over 15% more bits than with these.
_EMBEDDING_RATE, _OUTPUT_RATE = 50, 4
_FIRST_LOGITS = 0.16  # their deviation, small enough that an untrained model guesses evenly
_BATCH_TOKENS = 16_384
# The logits that are held at a time, whatever the vocabulary. A CPU is fastest on those that fit its cache.
_CPU_LOGITS, _GPU_LOGITS, _LEAST_TOKENS = 2**19, 2**27, 64
_seeding = threading.Lock()  # transformers draws its weights from torch's one generator


class Shape(NamedTuple):
    """A model has a row for each piece. A tokenizer with neither BOS nor EOS gets one more, to start with."""

    width: int
    depth: int
    rows: int
    start: int

    @property
    def weights(self) -> int:
        """Those that each token is multiplied by: the layers' and the output's."""
        return self.depth * (4 + 3 * _MLP) * self.width**2 + self.rows * self.width

    def flops(self, lengths: Array) -> Array:
        """Of training on passages of so many tokens: 6 for each weight and token, and causal attention."""
        return 6.0 * lengths * (self.weights + float(self.depth * self.width) * lengths)

    def memory(self, batch_bytes: int) -> int:
        """About the bytes that training takes: the weights with gradients and moments, states, and logits."""
        states = 40 * self.depth * self.width * min(batch_bytes, _BATCH_TOKENS)
        return 4 * (16 * self.weights + states + 4 * max(_CPU_LOGITS, _LEAST_TOKENS * self.rows))


class Learner:
    """Rotary positions have no weights, so only the embeddings and the output depend on the tokenizer."""

    def __init__(self, shape: Shape, seed: int, device: Any) -> None:
        with _seeding, torch.random.fork_rng(devices=[]):
            import transformers

            torch.default_generator.manual_seed(seed)
            config = transformers.LlamaConfig(
                vocab_size=shape.rows,
                hidden_size=shape.width,
                intermediate_size=_MLP * shape.width,
                num_hidden_layers=shape.depth,
                num_attention_heads=shape.width // HEAD_WIDTH,
                initializer_range=_FIRST_LOGITS / math.sqrt(shape.width),
                tie_word_embeddings=False,
                bos_token_id=shape.start,
                eos_token_id=None,
                use_cache=False,
            )
            model = transformers.LlamaForCausalLM(config)
            torch.nn.init.normal_(model.model.embed_tokens.weight)
        self.model = model.to(device)
        self._start, self._loss = shape.start, torch.nn.CrossEntropyLoss(reduction="none")
        logits = _CPU_LOGITS if device.type == "cpu" else _GPU_LOGITS
        self._tokens = max(_LEAST_TOKENS, logits // shape.rows)
        groups = [
            {"params": [*model.model.layers.parameters(), model.model.norm.weight], "factor": 1},
            {"params": [model.model.embed_tokens.weight], "factor": _EMBEDDING_RATE},
            {"params": [model.lm_head.weight], "factor": _OUTPUT_RATE},
        ]
        self._optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=device.type in ("cpu", "cuda"))

    def learn(self, rows: pa.LargeListArray, size: int, rate: float) -> None:
        """One step on about `size` bytes. The loss is per byte, so its scale is alike for all tokenizers."""
        for _, states, labels in self._states(rows):
            loose = states.detach().requires_grad_()
            for nats in self._losses(loose, labels):
                (nats.sum() / size).backward()
            states.backward(loose.grad)
        if not torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0).isfinite():
            raise OptionError("A model's loss is no longer a number. Lower learning_rate.")
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        self._optimizer.step()
        self._optimizer.zero_grad()

    def bits(self, rows: pa.LargeListArray) -> Array:
        """Of each passage, counted as `bits_per_byte` does: every token, after the start token."""
        found = np.zeros(len(rows))
        with torch.no_grad():
            for places, states, labels in self._states(rows):
                nats = torch.cat(list(self._losses(states, labels)))
                found += np.bincount(places, nats.cpu().numpy(), len(rows))
        return found / math.log(2)

    def _states(self, rows: pa.LargeListArray) -> Iterator[tuple[Array, Any, Any]]:
        """For each token of a batch but padding: its passage's place, the state before it, and its id."""
        lengths, lists = np.diff(rows.offsets), rows.to_pylist()
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        for batch in batches((Window([self._start, *lists[place]], 1) for place in order), _BATCH_TOKENS):
            places, order = order[: len(batch)], order[len(batch) :]
            ids, _, labels = tensors(batch, self.model.device)
            states, scored = self.model.model(ids[:, :-1]).last_hidden_state, labels[:, 1:] != IGNORED
            yield np.repeat(places, lengths[places]), states[scored], labels[:, 1:][scored]

    def _losses(self, states: Any, labels: Any) -> Iterator[Any]:
        """The nats of each token, a few at a time: the output layer is most of so small a model's work."""
        for at in range(0, len(labels), self._tokens):
            some = slice(at, at + self._tokens)
            yield self._loss(self.model.lm_head(states[some]), labels[some])


class Run(NamedTuple):
    """One model. Each of its `steps` has places in `training`, and `settings` name its stage."""

    shape: Shape
    training: pa.LargeListArray
    held: pa.LargeListArray
    steps: list[Array]
    settings: dict[str, Any]

    @property
    def checkpoints(self) -> list[int]:
        """The numbers of steps after which the model is measured."""
        return sorted({int(np.ceil(share * len(self.steps))) for share in _CHECKPOINTS})


def train_all(runs: Sequence[Run], workdir: Path, threads: int | None, limit: MemoryLimit) -> list[Stage]:
    """The stage of each run. Only those that the work directory lacks are trained."""
    named = {fingerprint(run.settings): run for run in runs}
    missing = [run for name, run in named.items() if not finished_stage(workdir / KIND / name)]

    def stage(run: Run, advance: Callable[[int], None] = lambda _: None) -> Stage:
        return run_stage(workdir, KIND, run.settings, partial(_train, run, advance))

    if missing:
        most = max(run.shape.memory(run.settings["batch_bytes"]) for run in missing)
        at_once = threads_within(limit, threads, most) if choose_device().type == "cpu" else 1
        title, total = f"Training {counted(len(missing), 'model')}", sum(len(run.steps) for run in missing)
        with ExitStack() as after, progress(workdir, title, total, "step", or_else=tqdm) as advance:
            after.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)  # so that a model's figures do not depend on how many cores there are
            list(map_shards(partial(stage, advance=advance), missing, threads=at_once))
    return list(map(stage, runs))


def _train(run: Run, advance: Callable[[int], None], folder: Path) -> dict[str, Any]:
    started, total, settings = time.perf_counter(), len(run.steps), run.settings
    learner = Learner(run.shape, settings["seed"], choose_device())
    bits = [] if total else [learner.bits(run.held)]
    for step, places in enumerate(run.steps):
        stop_if_cancelled()
        rate = min(1, (step + 1) / (_WARM_UP * total), (total - step) / (_DECAY * total))
        rows = run.training.take(to_arrow(places))
        learner.learn(rows, settings["batch_bytes"], settings["learning_rate"] * rate)
        advance(1)
        if step + 1 in run.checkpoints:
            bits.append(learner.bits(run.held))
    with atomic(folder / BITS) as path, path.open("wb") as file:
        np.save(file, np.array(bits))
    model, seconds = learner.model, time.perf_counter() - started
    return {"parameters": model.num_parameters(), "seconds": seconds, "device": model.device.type}
