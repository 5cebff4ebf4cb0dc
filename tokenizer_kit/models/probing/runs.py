"""Trains the models of a probe side by side. Each is a cached stage, with its figures but no weights."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ...markup import counted
from ...storage.arrays import Array, to_arrow
from ...storage.files import atomic
from ...storage.progress import progress
from ...storage.shards import MemoryLimit, map_shards, stop_if_cancelled, threads_within
from ...storage.stages import Stage, fingerprint, finished_stage, run_stage
from ...tokenizer.base import Tokenizer
from ..loading import choose_device
from .learner import Learner, Shape, lengths_of, rate_at
from .passages import Passages

KIND = "probe"
_BITS = "bits.npy"  # a row for each checkpoint, and a column for each held-out passage
_CHECKPOINTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # shares of the steps


@dataclass(frozen=True)
class Entrant:
    """A tokenizer with the text as its ids."""

    tok: Tokenizer
    shape: Shape
    training: Passages
    held: Passages
    threads: int | None

    @cached_property
    def training_ids(self) -> pa.LargeListArray:
        return self.tok.encode_batch(self.training.texts, threads=self.threads)

    @cached_property
    def held_ids(self) -> pa.LargeListArray:
        return self.tok.encode_batch(self.held.texts, threads=self.threads)

    @cached_property
    def flops(self) -> Array:
        """Of each training passage."""
        return self.shape.flops(lengths_of(self.training_ids))


class Run(NamedTuple):
    """`shared` has the settings that are alike for all runs. Nothing in it depends on a tokenizer."""

    entrant: Entrant
    seed: int
    steps: list[Array]
    shared: Mapping[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        own = {"tokenizer": self.entrant.tok.checksum, "start": self.entrant.shape.start}
        return {**self.shared, **own, "seed": self.seed, "steps": len(self.steps)}

    @property
    def checkpoints(self) -> list[int]:
        """The numbers of steps after which the model is measured."""
        return sorted({int(np.ceil(share * len(self.steps))) for share in _CHECKPOINTS})


class Outcome(NamedTuple):
    facts: Mapping[str, Any]
    bits: Array


def outcomes(runs: Sequence[Run], workdir: Path, threads: int | None, limit: MemoryLimit) -> list[Outcome]:
    """Trains what the work directory lacks."""
    named = {fingerprint(run.settings): run for run in runs}
    missing = [run for name, run in named.items() if not finished_stage(workdir / KIND / name)]

    def stage(run: Run, advance: Callable[[int], None] = lambda _: None) -> Stage:
        return run_stage(workdir, KIND, run.settings, lambda folder: _train(run, folder, advance))

    if missing:
        most = max(run.entrant.shape.memory(run.shared["batch_bytes"]) for run in missing)
        at_once = threads_within(limit, threads, most) if choose_device().type == "cpu" else 1
        title, total = f"Training {counted(len(missing), 'model')}", sum(len(run.steps) for run in missing)
        with _one_thread(), progress(workdir, title, total, "step", or_else=tqdm) as advance:
            list(map_shards(lambda run: stage(run, advance), missing, threads=at_once))
    return [Outcome(each.manifest, np.load(each.folder / _BITS)) for each in map(stage, runs)]


def _train(run: Run, folder: Path, advance: Callable[[int], None]) -> dict[str, Any]:
    entrant, started = run.entrant, time.perf_counter()
    learner, bits, done = Learner(entrant.shape, run.seed, choose_device()), [], 0
    for checkpoint in run.checkpoints:
        for step in range(done, checkpoint):
            stop_if_cancelled()
            rows = entrant.training_ids.take(to_arrow(run.steps[step]))
            rate = run.shared["learning_rate"] * rate_at(step, len(run.steps))
            learner.learn(rows, run.shared["batch_bytes"], rate)
            advance(1)
        bits.append(learner.bits(entrant.held_ids))
        done = checkpoint
    with atomic(folder / _BITS) as path, path.open("wb") as file:
        np.save(file, np.array(bits))
    amounts = {"bytes": entrant.training.sizes, "tokens": lengths_of(entrant.training_ids)}
    spent = {
        name: np.cumsum([0, *(each[places].sum() for places in run.steps)])[run.checkpoints].tolist()
        for name, each in (amounts | {"flops": entrant.flops}).items()
    }
    model, seconds = learner.model, time.perf_counter() - started
    return {
        "spent": spent,
        "parameters": model.num_parameters(),
        "seconds": seconds,
        "device": model.device.type,
    }


@contextmanager
def _one_thread() -> Iterator[None]:
    """With a thread to each model, its figures do not depend on how many cores there are."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
