"""`probe`: how well a small language model learns a corpus with each tokenizer."""

import json
import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ...corpus.corpus import Corpus
from ...errors import OptionError, warn
from ...evaluation.evaluate import facts, named_tokenizers
from ...lazy import pd
from ...markup import counted
from ...options import Count, Positive, checked
from ...storage.arrays import Array
from ...storage.shards import MemoryLimit
from ..loading import require_extra
from .learner import HEAD_WIDTH, Shape, lengths_of
from .passages import TRAIN_BYTES, Passages, find_comparable, held_out_text, steps_of, training_text
from .runs import Entrant, Outcome, Run, outcomes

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
    if absent := sorted(set(corpus.sources) - set(held.sources[keep])):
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
    entrants = {
        name: Entrant(tok, Shape.of(tok, width, depth), training, held, threads)
        for name, tok in named.items()
    }
    budget = min(each.flops.sum() for each in entrants.values()) if equal == "compute" else None
    plans = [steps_of(training.sizes, batch_bytes, seed) for seed in range(seeds)]
    runs = [
        (name, Run(each, seed, _within(budget, steps, each), settings | {"corpus": corpus.fingerprint}))
        for name, each in entrants.items()
        for seed, steps in enumerate(plans)
    ]
    found = outcomes([run for _, run in runs], corpus.workdir, threads, memory_limit)
    summary = corpus.summary().set_index("source")
    shares = summary["bytes"] / summary["bytes"].sum()
    table = pd.DataFrame(
        {"tokenizer": name, **row}
        for (name, run), outcome in zip(runs, found, strict=True)
        for row in _rows(run, outcome, keep, split, shares)
    )
    used = {"train_bytes": int(training.sizes.sum()), "seeds": seeds, "equal": equal}
    table.attrs = facts(settings | used, corpus, named)
    return table


def _within(budget: float | None, steps: list[Array], entrant: Entrant) -> list[Array]:
    """The first steps, as many as come nearest to `budget` FLOPs."""
    if budget is None:
        return steps
    spent = np.cumsum([0, *(entrant.flops[places].sum() for places in steps)])
    return steps[: np.abs(spent - budget).argmin()]


def _rows(run: Run, outcome: Outcome, keep: Array, split: str, shares: Any) -> Iterator[dict[str, Any]]:
    entrant, held, spent = run.entrant, run.entrant.held, outcome.facts["spent"]
    for source in dict.fromkeys(held.sources[keep]):
        own = keep & (held.sources == source)
        size, tokens = int(held.sizes[own].sum()), int(lengths_of(entrant.held_ids)[own].sum())
        curve, blocks = outcome.bits[:, own].sum(axis=1) / size, _blocks(held, own)
        details = {
            "curve": {"bytes": spent["bytes"], "flops": spent["flops"], "bits_per_byte": curve.tolist()},
            "block_bits": np.bincount(blocks, outcome.bits[-1, own]).tolist(),
            "block_bytes": np.bincount(blocks, held.sizes[own]).tolist(),
        }
        yield {
            "source": source,
            "seed": run.seed,
            "bits_per_byte": curve[-1],
            "uniform_bits_per_byte": tokens * math.log2(entrant.tok.vocab_size) / size,
            "split": split,
            "bytes": size,
            "tokens": tokens,
            "left_out_bytes": int(held.sizes[held.sources == source].sum()) - size,
            "share": shares[source],
            "pieces": entrant.tok.vocab_size,
            "parameters": outcome.facts["parameters"],
            "train_bytes": spent["bytes"][-1],
            "train_tokens": spent["tokens"][-1],
            "flops": float(spent["flops"][-1]),
            "seconds": outcome.facts["seconds"],
            "device": outcome.facts["device"],
            "details": json.dumps(details),
        }


def _blocks(held: Passages, own: Array) -> Array:
    """Numbers runs of passages whose figures vary independently: whole documents, if there are enough."""
    hashes = held.hashes[own]
    units = np.cumsum(np.append(0, hashes[1:] != hashes[:-1]))
    if units[-1] + 1 < _LEAST_DOCUMENTS:
        units = np.arange(len(hashes))
    return units * min(_BLOCKS, units[-1] + 1) // (units[-1] + 1)
