"""One pass over the text. All that it counts merges by addition."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..corpus.measuring.selection import Part, encode_and_count
from ..storage.arrays import Array, text_buffers, to_numpy
from ..storage.progress import progress
from ..storage.shards import MemoryLimit, Scheduler, map_shards, stop_if_cancelled, threads_within
from ..tokenizer.base import Tokenizer
from ..tokenizer.losses import space_marks
from .scanning import Survey, TokenSurveyor, survey

# Document i counts in group i % GROUPS, and the bootstrap draws groups, so its cost does not grow with
# the text. A prime, so that documents of alternating kinds mix in each group.
GROUPS = 2003
THREAD_BYTES, TOKENIZER_THREAD_BYTES = 100_000_000, 150_000_000
_BY_GROUP = ("documents", "bytes", "words", "tokens")
Surveyed = Sequence[tuple[Tokenizer, TokenSurveyor]]


class Counts(dict[str, Array]):
    """Named numbers and arrays."""

    def total(self, name: str) -> int:
        return int(self[name].sum())


@dataclass
class Tally:
    """The counts of a source's text, and of each tokenizer's cut of it.

    `text` has documents, bytes and words by group, characters by script in `scripts`, `spaces`, `breaks`,
    word `boundaries`, and `marks`, the literal U+2581. A cut has `tokens` by group, `uses` by id, the
    characters that it keeps whole in `scripts`, its `runs` of letters and the `whole` ones, `intact`
    documents, and the `_changes` to the others.
    """

    text: Counts
    cuts: list[Counts]

    def then(self, later: "Tally") -> "Tally":
        """Add the counts of a text that follows this one, and return the sum."""
        documents = self.text.total("documents")
        for mine, theirs in zip([self.text, *self.cuts], [later.text, *later.cuts], strict=True):
            for name, value in theirs.items():
                mine[name] = mine[name] + (np.roll(value, documents) if name in _BY_GROUP else value)
        return self


def tally(
    tokenizers: Sequence[Tokenizer],
    parts: Iterable[Part],
    threads: int | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
    workdir: Path | None = None,
) -> Generator[tuple[tuple[str, str], Tally], None, None]:
    """Each source and split with its counts, as soon as they are whole, so that they need not all be kept."""
    threads = threads_within(memory_limit, threads, THREAD_BYTES + TOKENIZER_THREAD_BYTES * len(tokenizers))
    count = partial(_count_part, [(tok, TokenSurveyor(tok)) for tok in tokenizers], threads)
    results = map_shards(count, parts, threads=threads, scheduler=scheduler, workdir=workdir)
    with progress(workdir, "Evaluating", None) as advance, closing(results):
        for key, counted in groupby(results, lambda result: result[0]):
            whole = None
            for _, part in counted:
                advance(part.text.total("bytes"))
                whole = whole.then(part) if whole else part
            assert whole
            yield key, whole


def _count_part(tokenizers: Surveyed, threads: int, part: Part) -> tuple[tuple[str, str], Tally]:
    counts = (_count(tokenizers, threads, batch) for batch in part.read())
    return (part.source, part.split), reduce(Tally.then, counts)


def _count(tokenizers: Surveyed, threads: int, texts: pa.LargeStringArray) -> Tally:
    groups = np.arange(len(texts)) % GROUPS

    def sum_groups(amounts: Array | None) -> Array:
        return np.bincount(groups, amounts, GROUPS).astype(np.int64)

    given = survey(texts)
    text = {
        "documents": sum_groups(None),
        "bytes": sum_groups(np.diff(text_buffers(texts)[1])),
        "words": sum_groups(given.words),
        "scripts": given.scripts,
        "breaks": given.breaks.sum(),
        "spaces": given.spaces.sum(),
        "boundaries": given.boundaries.sum(),
        "marks": np.int64(space_marks(texts)),
    }
    cuts = []
    for tok, surveyor in tokenizers:
        stop_if_cancelled()
        # tokenizers shares one pool among all callers, and is slow without it.
        pooled = tok.batch_encoder.startswith("tokenizers")
        batch, uses = encode_and_count(tok, texts, threads if pooled else 1)
        kept = surveyor.survey(batch)
        intact = np.fromiter(map(str.__eq__, tok.decode_batch(batch), texts.to_pylist()), bool)
        cut = {
            "tokens": sum_groups(np.diff(to_numpy(batch.offsets))),
            "uses": uses,
            "scripts": kept.scripts,
            "runs": kept.runs.sum(),
            "whole": kept.whole.sum(),
            "intact": intact.sum(),
        }
        cuts.append(Counts(cut | _changes(given, kept, surveyor.adds_space, ~intact)))
    return Tally(Counts(text), cuts)


def _changes(given: Survey, kept: Survey, adds_space: bool, altered: Array) -> dict[str, Array]:
    """What the `altered` documents lose and gain. Each kind counts apart, so that none hides another's loss.

    A space in a new gap is none of the text's: it was `added` inside a word, or it replaces a line break.
    Lost whitespace that nothing replaces is `dropped`. `extra` is all that the pieces spell and the text
    lacks, a dummy prefix included.
    """
    new_gaps = np.maximum(kept.gaps - adds_space - given.gaps, 0)
    own_spaces = np.maximum(kept.spaces - adds_space - new_gaps, 0)
    changes = [given.visible - kept.visible, given.spaces - own_spaces, given.breaks - kept.breaks]
    visible, spaces, breaks, added = np.maximum([*changes, kept.words - given.words], 0) * altered
    return {
        "lost": visible.sum(),
        "lost_spaces": spaces.sum(),
        "lost_breaks": breaks.sum(),
        "added": added.sum(),
        "dropped": (spaces + breaks - np.clip(new_gaps - added, 0, breaks)).sum(),
        "extra": (kept.spaces + kept.breaks - (given.spaces - spaces) - (given.breaks - breaks)).sum(),
    }
