"""Trains the models of a probe side by side. Each is a cached stage, with its figures but no weights."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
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
from ..loading import choose_device
from .learner import Learner, Shape

KIND = "probe"
BITS = "bits.npy"  # a row for each checkpoint, and a column for each held-out passage
_CHECKPOINTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # shares of the steps
_WARM_UP, _DECAY = 0.05, 0.9  # the shares of the steps in which the learning rate rises, and falls to 0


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
        import torch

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
