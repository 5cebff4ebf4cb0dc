"""Chooses the text that tokenizers are measured on, and counts their pieces in it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError, OptionError
from ...storage.arrays import Array, text_buffers, text_bytes, to_numpy
from ...tokenizer.base import Tokenizer
from ...tokenizer.batches import as_texts, cut_by_bytes
from ..corpus import Chunk, Corpus, chunks, pick_rows, sample_texts
from .unseen import TRAINING_TEXT, Unseen, unseen

GIVEN = "given"
BATCH_BYTES = 2_000_000
MAX_CHUNKS = 32  # of a part, so that reading a thin split is shared out too
_LEFT_OUT = "left out, since a tokenizer was trained on them: {:,} of the documents"

Pick = tuple[Chunk, Array | None]  # a chunk with the rows to take, or None for all of its split


@dataclass(frozen=True)
class Part:
    """About 2 MB of a source: `texts`, or else `picks`, which any thread or worker reads for itself."""

    source: str
    split: str
    picks: list[Pick] = field(default_factory=list)
    texts: pa.LargeStringArray | None = None

    def read(self) -> list[pa.LargeStringArray]:
        """In batches of even size, and one at least."""
        if self.texts is not None:
            return [self.texts]
        return list(_even_batches(chunk.read(rows) for chunk, rows in self.picks)) or [as_texts([])]

    def __reduce__(self) -> tuple[Any, ...]:
        """A slice of an array would be pickled with all of its parent."""
        texts = None if self.texts is None else pa.concat_arrays([self.texts])
        return Part, (self.source, self.split, self.picks, texts)


@dataclass(frozen=True)
class Choice:
    """The `parts` come source by source, and can be gone through once. `notes` are by source too."""

    parts: Iterator[Part]
    notes: Mapping[str, str] = field(default_factory=dict)

    def batches(self) -> Iterator[pa.LargeStringArray]:
        return (batch for part in self.parts for batch in part.read())

    def read(self) -> dict[str, tuple[pa.LargeStringArray, str]]:
        """For each source that has any text: all of it, and the name of its split."""
        found = {}
        for (source, split), parts in groupby(self.parts, lambda part: (part.source, part.split)):
            if len(texts := pa.concat_arrays([batch for part in parts for batch in part.read()])):
                found[source] = texts, split
        return found


def choose_text(
    texts: Any,
    *,
    new_to: Iterable[Tokenizer | Corpus] = (),
    split: str | None = None,
    max_bytes: int | None = None,
    equal: bool = True,
    widen: bool = False,
) -> Choice:
    """From a corpus, or a dict of source names to texts. A source with no text gives one empty part.

    Of a corpus it takes `split`, or else each source's held-out text, or its training text if it has none.
    Held-out text is new to all of `new_to`. Sources share `max_bytes` equally and keep one document at least:
    a dict's first, or a corpus's of the lowest hashes. Without `equal`, those of a corpus's `split` keep
    their proportions. Supplemental training text is whole, and with `widen` so is a source that is all new.
    """
    if isinstance(texts, Corpus) and split and max_bytes and not equal:
        return Choice(_given_parts(sample_texts(texts, split, max_bytes), split, None))
    if isinstance(texts, Corpus):
        new = unseen(texts, () if split == "train" else new_to, widen=widen and split in (None, "all"))
        notes = {source: _LEFT_OUT.format(count) for source, count in new.seen.items()}
        if split == "all":
            notes = dict.fromkeys(set(texts.sources) - set(new.whole), TRAINING_TEXT)
        return Choice(_corpus_parts(new, split, max_bytes), notes)
    return Choice(_given_parts(read_sources(texts), split or GIVEN, max_bytes))


def encode_and_count(tok: Tokenizer, texts: pa.Array, threads: int | None) -> tuple[pa.Array, Array]:
    """The ids of each text, and how often each id occurs."""
    batch = tok.encode_batch(texts, threads=threads)
    ids = to_numpy(batch.flatten())
    parts = np.array_split(ids, len(ids) // BATCH_BYTES + 1)  # since counting widens them to 64 bits
    return batch, np.sum([np.bincount(part, minlength=tok.vocab_size) for part in parts], axis=0)


def piece_uses(tok: Tokenizer, batches: Iterable[pa.Array], *, threads: int | None = None) -> Array:
    """How often each id occurs in all the texts."""
    counts = (encode_and_count(tok, texts, threads)[1] for texts in batches)
    return sum(counts, np.zeros(tok.vocab_size, np.int64))


def _corpus_parts(new: Unseen, split: str | None, max_bytes: int | None) -> Iterator[Part]:
    sources: dict[str, list[Chunk]] = {source: [] for source in new.corpus.sources}
    for chunk in chunks(new.corpus):
        sources[chunk.source].append(chunk)
    share = None if max_bytes is None else max_bytes // len(sources)
    for source, own in sources.items():
        for side in [split] if split else ["held_out", "train"]:
            every = [replace(chunk, split=side) for chunk in own]
            if any(len(chunk.table([])) for chunk in every):
                groups = _group_picks(every, None if every[0].supplemental and side == "train" else share)
                break
        else:
            side, groups = split or "held_out", [[]]
        name = side if side != "held_out" else "all" if source in new.whole else new.name
        yield from (Part(source, name, picks) for picks in groups)


def _group_picks(every: list[Chunk], budget: int | None) -> list[list[Pick]]:
    total, held_out = sum(chunk.bytes for chunk in every), every[0].threshold / 2**64
    share = {"held_out": held_out, "train": 1 - held_out, "all": 1}[every[0].split]
    picks, share = pick_rows(every, budget), share if budget is None else min(share, budget / max(total, 1))
    offsets = np.cumsum([0, *(share * chunk.bytes for chunk, _ in picks)])
    return [picks[some] for some in cut_by_bytes(offsets, BATCH_BYTES // 2, MAX_CHUNKS)]


def by_name(given: Mapping[Any, Any]) -> dict[str, Any]:
    named = {str(name): value for name, value in given.items()}
    if len(named) < len(given):
        raise InputError(f"Two of the names {list(given)!r:.80} are spelled alike. Rename one.")
    return named


def read_sources(texts: Any) -> Any:
    """A corpus as it is, or else a dict with each source's texts as one array."""
    if isinstance(texts, Corpus):
        return texts
    if not isinstance(texts, Mapping) or not texts:
        raise OptionError('As texts, give a corpus from tk.ingest, or a dict such as {"news": ["A text"]}.')
    sources = {}
    for name, own in by_name(texts).items():
        if isinstance(own, str | bytes | Path | Mapping) or hasattr(own, "columns") or not np.iterable(own):
            raise InputError(f"The source {name!r} is not a list of texts. Files are read by tk.ingest.")
        try:
            sources[name] = as_texts(own)
        except InputError as error:
            raise InputError(f"In the source {name!r}: {error}") from None
    return sources


def _given_parts(sources: Mapping[str, Any], split: str, max_bytes: int | None) -> Iterator[Part]:
    for source, texts in sources.items():
        if max_bytes is not None:
            offsets, share = text_buffers(texts)[1], max_bytes // len(sources)
            texts = texts[: max(1, int(np.searchsorted(offsets, offsets[0] + share, "right")) - 1)]
        for part in list(_even_batches([texts])) or [texts]:
            yield Part(source, split, texts=part)


def _even_batches(parts: Iterable[pa.LargeStringArray]) -> Iterator[pa.LargeStringArray]:
    """The same documents, with large arrays cut and small ones joined."""
    waiting = []
    for texts in parts:
        for rows in cut_by_bytes(text_buffers(texts)[1], BATCH_BYTES):
            waiting.append(texts[rows])
            if 2 * sum(map(text_bytes, waiting)) >= BATCH_BYTES:
                yield waiting[0] if len(waiting) == 1 else pa.concat_arrays(waiting)
                waiting = []
    if waiting:
        yield pa.concat_arrays(waiting)
