"""Encodes a corpus on threads or workers, and hands its documents to the writers of a format."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus.corpus import Chunk, Corpus, chunks
from ..errors import InputError
from ..storage.arrays import Array, offsets_of, text_array, text_buffers, to_arrow, to_numpy
from ..storage.jobs import Job, run_output
from ..storage.progress import progress
from ..storage.shards import MemoryLimit, Scheduler, map_shards, threads_within
from ..tokenizer.base import Tokenizer
from ..tokenizer.batches import cut_by_bytes
from ..tokenizer.losses import dropped_bytes, losses, space_marks, warn_of_losses
from ..tokenizer.validity import record_tokenizer
from .flat import SPLITS, Documents, FlatWriter, LlmcWriter, MegatronWriter, NanogptWriter, blocks
from .packed import KIND, SKIPPED, Packed
from .parquet import ParquetWriter

THREAD_BYTES = 250_000_000
TASK_BYTES = 6_000_000  # neighbouring chunks share words, which the encoder's cache then holds
_WORKING_BYTES = 12  # for each byte of a chunk, which a long document makes large
_WRITERS: dict[str, Any] = {"megatron": MegatronWriter, "nanogpt": NanogptWriter, "llmc": LlmcWriter}


@dataclass(frozen=True)
class Encoded:
    """The ids of each text of a chunk, what to count, and the reason for each text that is left out."""

    rows: pa.LargeBinaryArray  # As binary values, ids are joined and filtered by plain memory copies.
    tally: Counter[str]
    reasons: dict[int, str] = field(default_factory=dict)


Encoder = Callable[[pa.LargeStringArray], Encoded]
Part = tuple[dict[str, Documents], Counter[str], list[dict[str, Any]]]  # splits, tally, what is left out


def as_rows(ids: Array, offsets: Array) -> pa.LargeBinaryArray:
    return text_array(ids, offsets.astype(np.int64) * ids.itemsize).view(pa.large_binary())


def count_losses(tok: Tokenizer, texts: pa.LargeStringArray, ids: Array) -> Counter[str]:
    unknown = 0 if tok.unk_id is None else int(np.count_nonzero(ids == tok.unk_id))
    return Counter(unknown_tokens=unknown + dropped_bytes(tok, texts), space_marks=space_marks(texts))


def write_packed(
    tok: Tokenizer,
    corpus: Corpus,
    folder: str | Path,
    encode: Encoder,
    dtype: np.dtype,
    settings: dict[str, Any],
    overwrite: bool,
    threads: int | None,
    memory_limit: MemoryLimit,
    scheduler: Scheduler,
) -> Packed:
    """`settings` are those of the format and of `encode`, whose ids have the type `dtype`."""
    settings = {"tokenizer": tok.checksum, "corpus": corpus.fingerprint, "pad_id": None, **settings}
    if settings["sequence_length"]:
        pad_id = next(id for id in (tok.pad_id, tok.eos_id, 0) if id is not None)
        settings |= {"pad_id": pad_id, "labels": True}
    else:
        settings["packing"] = None
    largest = max((chunk.bytes for chunk in chunks(corpus)), default=0)
    threads = threads_within(memory_limit, threads, max(THREAD_BYTES, _WORKING_BYTES * largest))
    work = partial(_encode_task, encode, dtype, corpus.sources)
    mapper = partial(map_shards, work, threads=threads, scheduler=scheduler, workdir=corpus.workdir)
    folder, build = Path(folder).expanduser().resolve(), partial(_build, tok, corpus, dtype, settings, mapper)
    warn_of_losses(manifest := run_output(folder, KIND, settings, build, overwrite=overwrite))
    return Packed(folder, manifest)


def _build(
    tok: Tokenizer, corpus: Corpus, dtype: np.dtype, settings: dict[str, Any], mapper: Any, job: Job
) -> dict[str, Any]:
    """Tokens go straight to their files, or by way of a scratch copy if they are to be rearranged."""
    state = job.state or {
        "chunks": 0,
        "tally": {},
        "counts": {split: {source: [0, 0] for source in corpus.sources} for split in SPLITS},
        "arranged": dict.fromkeys(SPLITS, 0),
        "writers": {split: {} for split in SPLITS},
    }
    format, seed, threads = settings["format"], settings["shuffle_seed"], mapper.keywords["threads"]
    if "chat_template" in settings and not job.state:
        _list_skipped(job, corpus.skipped().to_dict("records"))
    if format == "parquet":
        writers = {split: ParquetWriter(job, split, state["writers"][split], settings) for split in SPLITS}
    else:
        writers = {split: _WRITERS[format](job, split, dtype) for split in SPLITS}
    if seed is None and format != "parquet":
        _encode(corpus, mapper, job, state, writers)
    else:
        spools = {split: FlatWriter(job, f"scratch-{split}", dtype, scratch=True) for split in SPLITS}
        _encode(corpus, mapper, job, state, spools)
        total = sum(count for split in SPLITS for count, _ in state["counts"][split].values())
        if not total:
            raise InputError(f"Nothing is left to pack. Chats that {'; that '.join(state['tally']):.600}.")
        with progress(corpus.workdir, "Arranging", total, "documents") as advance:
            advance(sum(state["arranged"].values()))
            for split in SPLITS:
                waiting = blocks(spools[split], state["arranged"][split], seed)
                while some := list(islice(waiting, threads if format == "parquet" else 1)):
                    for block in some:
                        writers[split].add(block)
                    if format == "parquet":
                        writers[split].flush(threads)
                    state["arranged"][split] += (count := sum(len(block.lengths) for block in some))
                    job.checkpoint(state)
                    advance(count)
    shards, tally = {split: writers[split].finish() for split in SPLITS}, dict(state["tally"])
    record_tokenizer(tok, job.file)
    for file in job.files.values():
        file.scratch |= not file.size  # Trainers cannot map an empty file, and datasets takes it for a split.
    return {
        "vocab_size": tok.vocab_size,
        "dtype": "int32" if format == "parquet" else dtype.name,
        "counts": state["counts"],
        **losses(tok, tally.pop("unknown_tokens", 0), tally.pop("space_marks", 0)),
        **({"learned_tokens": tally.pop("learned_tokens"), "chats_that": tally} if tally else {}),
        "shards": shards,
    }


def _encode(corpus: Corpus, mapper: Any, job: Job, state: dict[str, Any], writers: dict[str, Any]) -> None:
    """Other threads read and encode, while this one writes and checksums what they have finished."""
    every = chunks(corpus)
    waiting = every[state["chunks"] :]
    offsets = offsets_of(np.array([chunk.bytes for chunk in waiting]))
    tasks = [waiting[run] for run in cut_by_bytes(offsets, TASK_BYTES)]
    done, total = (sum(chunk.bytes for chunk in some) for some in (every[: state["chunks"]], every))
    with progress(corpus.workdir, "Packing", total) as advance, closing(mapper(tasks)) as results:
        advance(done)
        for task, result in zip(tasks, results, strict=True):
            for chunk, (splits, tally, skipped) in zip(task, result, strict=True):
                for split, documents in splits.items():
                    writers[split].add(documents)
                    counts = state["counts"][split][chunk.source]
                    counts[0] += len(documents.lengths)
                    counts[1] += len(documents.ids)
                _list_skipped(job, skipped)
                state.update(chunks=state["chunks"] + 1, tally=Counter(state["tally"]) + tally)
                advance(chunk.bytes)
            job.checkpoint(state)


def _list_skipped(job: Job, notes: Sequence[Any]) -> None:
    for note in notes:
        job.file(SKIPPED).write(f"{json.dumps(note)}\n".encode())


def _encode_task(encode: Encoder, dtype: np.dtype, sources: Sequence[str], task: list[Chunk]) -> list[Part]:
    parts = []
    for chunk in task:
        table = chunk.table(["text"]).combine_chunks()
        encoded, splits = encode(table["text"].chunk(0)), {}
        held = chunk.held_out(to_numpy(table["hash"]))
        for split, keep in zip(SPLITS, (~held, held), strict=True):
            keep[list(encoded.reasons)] = False
            if keep.any():
                rows = encoded.rows if keep.all() else encoded.rows.filter(to_arrow(keep))
                data, offsets = text_buffers(rows)
                ids, lengths = data[offsets[0] : offsets[-1]].view(dtype), np.diff(offsets) // dtype.itemsize
                splits[split] = Documents(ids, lengths, np.full(len(lengths), sources.index(chunk.source)))
        places = chunk.table(["file", "row"]).drop_columns("hash").to_pylist() if encoded.reasons else []
        skipped = [
            {"source": chunk.source, **places[at], "reason": reason, "count": 1}
            for at, reason in sorted(encoded.reasons.items())
        ]
        parts.append((splits, encoded.tally, skipped))
    return parts
