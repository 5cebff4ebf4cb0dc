"""How much each source counts in training."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from ..corpus.corpus import SUPPLEMENTAL, chunks, sample_texts
from ..corpus.indexing.counting import LONG, Batch
from ..corpus.indexing.index import Index, weighted_counts
from ..errors import InputError, OptionError, suggest
from ..storage.arrays import Array, text_buffers, text_bytes
from ..tokenizer.batches import as_texts
from ..tokenizer.cutting.rule import Rule

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Temperature = Annotated[float, Field(ge=0.1, allow_inf_nan=False)]
MAX_REPEATED_BYTES = 1_000_000_000


def source_bytes(index: Index) -> dict[str, int]:
    return {name: figures["bytes"] for name, figures in index.stage.manifest["sources"].items()}


def weighted_bytes(index: Index, weights: Mapping[str, float]) -> int:
    """The bytes of the sources whose weight is not 0."""
    return sum(size for name, size in source_bytes(index).items() if weights.get(name, 1))


def corpus_info(index: Index) -> dict[str, Any]:
    """What a trained tokenizer's `info` says of its corpus."""
    sizes = source_bytes(index)
    corpus = {"fingerprint": index.corpus.fingerprint, "sources": sizes}
    return {"corpus": corpus, "bytes_offered": sum(sizes.values())}


def source_weights(index: Index, weights: Mapping[str, float] | float | None) -> dict[str, float]:
    """The weights that are not 1. At temperature T, a source's share goes with its size to the power 1/T."""
    sizes, weights = source_bytes(index), weights or {}
    if not isinstance(weights, Mapping):
        mixed = {name: size for name, size in sizes.items() if size and name != SUPPLEMENTAL}
        powers = {name: (size / max(mixed.values())) ** (1 / weights - 1) for name, size in mixed.items()}
        weights = {name: float(f"{power:.6g}") for name, power in powers.items()}  # the same on any machine
    for name in weights:
        if name not in sizes:
            raise OptionError(f"weights: the corpus has no source {name!r}. {suggest(name, sizes)}")
    if not any(sizes.values()):
        raise InputError("The corpus has no training text. Add text, or lower held_out.")
    if not any(size * weights.get(name, 1) for name, size in sizes.items()):
        raise OptionError("weights: every source that has text has weight 0. Raise one.")
    return {name: float(weights[name]) for name in sizes if weights.get(name, 1) != 1}


def weighted_segments(index: Index, weights: Mapping[str, float]) -> Iterator[Batch]:
    """The index's segments with whole-number weights, so that sums are exact in any order."""
    factors = np.array([weights.get(name, 1.0) for name in index.corpus.sources])
    # A cell of the merge loop has 40 bits for a weight. A power of two scales counts without rounding.
    segments = sum(figures["segments"] for figures in index.stage.manifest["sources"].values())
    scale = 2.0 ** (39 - segments.bit_length())
    for texts, counts in weighted_counts(index, factors / factors.max() * scale):
        yield texts, -(-counts >> _punctuated(texts)) if index.rule.split_rule == "default" else counts


def _punctuated(segments: pa.LargeStringArray) -> Array:
    """Which segments are ASCII punctuation before a word, as `.append` is. They count half.

    At full weight such pieces take a fifth of the vocabulary, to spell the same words again.
    """
    data, offsets = text_buffers(segments)
    first, last = offsets[:-1], offsets[1:] - 1
    lead = data[np.minimum(first + (data[first] == ord(" ")), last)]
    letter = np.array([bytes([byte]).isalpha() for byte in range(256)])
    return (lead < 0x80) & ~letter[lead] & letter[data[last]]


def running_text(index: Index, weights: Mapping[str, float], budget: int) -> Iterator[pa.LargeStringArray]:
    """Training documents, lowest hashes first, up to `budget` bytes mixed in proportion to the weights.

    No document is repeated for its weight, except supplemental text, which is outside the budget.
    """
    sizes = source_bytes(index)
    shares = {name: weights.get(name, 1.0) for name in sizes if name != SUPPLEMENTAL and sizes[name]}
    wanted = {name: sizes[name] * (share / max(shares.values())) for name, share in shares.items() if share}
    for name, size in wanted.items():
        size *= min(budget / sum(wanted.values()), 1)
        yield sample_source(index, name, round(size))
    if SUPPLEMENTAL in sizes:
        batches = [chunk.read() for chunk in chunks(index.corpus, "train", SUPPLEMENTAL)]
        for _ in range(math.ceil(weights.get(SUPPLEMENTAL, 1))):
            yield from batches


def sample_source(index: Index, source: str, size: int) -> pa.LargeStringArray:
    """About `size` bytes of a source's training text: one document at least, or the start of a huge one."""
    texts, most = sample_texts(index.corpus, "train", size, source=source)[source], max(size, 2 * LONG)
    huge = len(texts) == 1 and text_bytes(texts) > most
    return as_texts([str(texts[0].as_buffer()[:most], "utf-8", "ignore")]) if huge else texts


def repeated_bytes(index: Index, weights: Mapping[str, float]) -> int:
    """The bytes of `running_text` that are further copies of supplemental text."""
    size = source_bytes(index).get(SUPPLEMENTAL, 0)
    repeated = size * max(math.ceil(weights.get(SUPPLEMENTAL, 1)) - 1, 0)
    if repeated > MAX_REPEATED_BYTES:
        most = MAX_REPEATED_BYTES // size + 1
        raise OptionError(f"weights: copies of the supplemental text pass 1 GB. Give it {most:,} at most.")
    return repeated


def required_characters(index: Index, rule: Rule, weights: Mapping[str, float]) -> set[str]:
    """The characters of the supplemental text, which always become pieces."""
    if SUPPLEMENTAL not in index.corpus.sources or not weights.get(SUPPLEMENTAL, 1):
        return set()
    batches = (rule.prepare(chunk.read()) for chunk in chunks(index.corpus, "train", SUPPLEMENTAL))
    return {character for texts in batches for text in texts.to_pylist() for character in text} - {"\0"}
