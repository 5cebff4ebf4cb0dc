"""`probe`: how well a small language model learns a corpus with each tokenizer."""

import json
import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...corpus.corpus import Corpus
from ...errors import OptionError, warn
from ...evaluation.evaluate import facts, named_tokenizers
from ...lazy import pd
from ...markup import counted
from ...options import Count, Positive, checked
from ...storage.arrays import Array
from ...storage.shards import MemoryLimit
from ...storage.stages import Stage
from ..loading import require_extra
from .learner import BITS, HEAD_WIDTH, Run, Shape, train_all
from .passages import TRAIN_BYTES, find_comparable, held_out_text, steps_of, training_text

_BLOCKS, _LEAST_DOCUMENTS = 16, 4


@checked
def probe(
    tokenizers: Any,
    corpus: Corpus,
    *,
    train_bytes: Count | None = None,
    seeds: Positive = 3,
    equal: Literal["bytes", "compute"] = "bytes",
    width: Annotated[int, Field(gt=0, multiple_of=HEAD_WIDTH)] = 64,
    depth: Positive = 2,
    context_bytes: Annotated[int, Field(ge=16)] = 256,
    batch_bytes: Positive = 2048,
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.004,
    max_bytes: Positive = 200_000,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
) -> pd.DataFrame:
    """Train a small GPT for each tokenizer and seed, and measure it. A row per tokenizer, source and seed.

    Lower `bits_per_byte` is better, and `probe_ranking` says which differences count. docs/evaluation.md
    describes the columns. `attrs` holds the "settings", "corpus" and "tokenizers". Each model's figures are
    cached. A tokenizer that loses text is refused. Needs the extra `tokenizer-kit[models]`, and uses a GPU
    if there is one.

    >>> result = tk.probe(tok, corpus, train_bytes=4000, max_bytes=2000, seeds=2, width=32, depth=1)
    >>> len(result)  # two sources and two seeds
    4

    Args:
        tokenizers: A dict of names to anything that `load` takes, a list of such, or one.
        corpus: The models learn its training text, and are measured on the part of its held-out text
            that none of `tokenizers` was trained on.
        train_bytes: How much text each model reads, once. None is 2,000,000, or all if there is less.
            With 0, the models are measured untrained.
        seeds: The number of models for each tokenizer. A seed sets the first weights and the text's order.
        equal: "bytes" gives every model the same text in each step. "compute" also stops each at the FLOPs
            that the cheapest tokenizer needs for `train_bytes`.
        width: The hidden size, a multiple of 32.
        depth: The number of layers.
        context_bytes: The most text in a passage. A model sees nothing before a passage's start.
        batch_bytes: The text in a step.
        learning_rate: Adam's highest for the layers. Lower it for a wider model.
        max_bytes: The most held-out text to measure, shared equally among the sources.
        threads: How many models a CPU trains at a time. By default one on each core.
        memory_limit: Such as "4GB". Fewer models train at a time if all would not fit.
    """
    require_extra()
    if batch_bytes < context_bytes:
        raise OptionError(
            f"batch_bytes={batch_bytes} holds no passage of context_bytes={context_bytes}. Raise batch_bytes."
        )
    named = named_tokenizers(tokenizers)
    held = held_out_text(corpus, max_bytes, context_bytes)
    keep, split = find_comparable(held, corpus, named)
    training = training_text(corpus, train_bytes, context_bytes)
    if absent := sorted(set(corpus.sources) - set(held["source"][keep])):
        warn(
            f"Not measured, for want of held-out text that is new to all tokenizers: "
            f"{counted(len(absent), 'source')} ({', '.join(absent):.200}). Raise held_out."
        )
    settings = {
        "train_bytes": TRAIN_BYTES if train_bytes is None else train_bytes,
        "width": width,
        "depth": depth,
        "context_bytes": context_bytes,
        "batch_bytes": batch_bytes,
        "learning_rate": learning_rate,
        "max_bytes": max_bytes,
    }
    ids = {name: tok.encode_batch(pa.array(training["text"]), threads=threads) for name, tok in named.items()}
    shapes, flops = {}, {}
    for name, tok in named.items():
        start = next(id for id in (tok.bos_id, tok.eos_id, tok.vocab_size) if id is not None)
        shapes[name] = Shape(width, depth, max(tok.vocab_size, start + 1), start)
        flops[name] = shapes[name].flops(np.diff(ids[name].offsets))
    sizes, budget, runs = training["bytes"].to_numpy(), min(each.sum() for each in flops.values()), {}
    for name, tok in named.items():
        held_ids = tok.encode_batch(held["text"], threads=threads)
        key = settings | {"corpus": corpus.fingerprint, "tokenizer": tok.checksum}
        for seed in range(seeds):
            steps = steps_of(sizes, batch_bytes, seed)
            if equal == "compute":
                steps = steps[: np.abs(_add_up(flops[name], steps) - budget).argmin()]
            own = key | {"start": shapes[name].start, "seed": seed, "steps": len(steps)}
            runs[name, seed] = Run(shapes[name], ids[name], held_ids, steps, own)
    stages = train_all(list(runs.values()), corpus.workdir, threads, memory_limit)
    source_bytes = corpus.summary().set_index("source")["bytes"]
    held = held.assign(keep=keep, split=split, share=held["source"].map(source_bytes / source_bytes.sum()))
    table = pd.DataFrame(
        {"tokenizer": name, **row}
        for ((name, _), run), stage in zip(runs.items(), stages, strict=True)
        for row in _rows(run, stage, sizes, held, named[name].vocab_size)
    )
    used = {"train_bytes": int(sizes.sum()), "seeds": seeds, "equal": equal}
    table.attrs = facts(settings | used, corpus, named)
    return table


def _add_up(amounts: Array, steps: list[Array]) -> Array:
    """The sum of the passages' `amounts` after each number of steps, from 0 on."""
    return np.cumsum([0, *(amounts[places].sum() for places in steps)])


def _rows(run: Run, stage: Stage, sizes: Array, held: Any, pieces: int) -> Iterator[dict[str, Any]]:
    bits, lengths = np.load(stage.folder / BITS), np.diff(run.training.offsets)
    read, taken, flops = (
        _add_up(each, run.steps)[run.checkpoints].tolist()
        for each in (sizes, lengths, run.shape.flops(lengths))
    )
    for source, own in held[held["keep"]].groupby("source", sort=False):
        size, tokens = own["bytes"].sum(), np.diff(run.held.offsets)[own.index].sum()
        curve, blocks = bits[:, own.index].sum(axis=1) / size, _blocks(own["hash"].to_numpy())
        details = {
            "curve": {"bytes": read, "flops": flops, "bits_per_byte": curve.tolist()},
            "block_bits": np.bincount(blocks, bits[-1, own.index]).tolist(),
            "block_bytes": np.bincount(blocks, own["bytes"]).tolist(),
        }
        yield {
            "source": source,
            "seed": run.settings["seed"],
            "bits_per_byte": curve[-1],
            "uniform_bits_per_byte": tokens * math.log2(pieces) / size,
            "split": own["split"].iloc[0],
            "bytes": size,
            "tokens": tokens,
            "left_out_bytes": held["bytes"][held["source"] == source].sum() - size,
            "share": own["share"].iloc[0],
            "pieces": pieces,
            "parameters": stage.manifest["parameters"],
            "train_bytes": read[-1],
            "train_tokens": taken[-1],
            "flops": float(flops[-1]),
            "seconds": stage.manifest["seconds"],
            "device": stage.manifest["device"],
            "details": json.dumps(details),
        }


def _blocks(hashes: Array) -> Array:
    """Numbers runs of passages whose figures vary independently: whole documents, if there are enough."""
    units = np.cumsum(np.append(0, hashes[1:] != hashes[:-1]))
    if units[-1] + 1 < _LEAST_DOCUMENTS:
        units = np.arange(len(hashes))
    return units * min(_BLOCKS, units[-1] + 1) // (units[-1] + 1)
