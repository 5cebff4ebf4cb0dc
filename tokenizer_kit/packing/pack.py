"""Packs a corpus into the token files of a language-model trainer."""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence, Set
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from ..corpus.corpus import Chunk, Corpus, chunks
from ..errors import OptionError, suggest, warn
from ..options import Count, Positive, checked
from ..storage.arrays import offsets_of, text_buffers, to_arrow, to_numpy
from ..storage.jobs import Job, run_output
from ..storage.progress import progress
from ..storage.shards import MemoryLimit, Scheduler, map_shards, stop_if_cancelled, threads_within
from ..tokenizer.base import AllowedSpecial, Tokenizer
from ..tokenizer.batches import cut_by_bytes
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.losses import dropped_bytes, losses, space_marks, warn_of_losses
from ..tokenizer.validity import record_tokenizer
from .flat import SPLITS, Documents, FlatWriter, LlmcWriter, MegatronWriter, token_type
from .order import blocks
from .packed import KIND, Packed
from .parquet import ParquetWriter

MAX_SEQUENCE_LENGTH = 1 << 24
THREAD_BYTES = 250_000_000
_WORKING_BYTES = 12  # for each byte of a chunk, which a long document makes large
_SAMPLED_CHUNKS, _SAMPLED_CHARACTERS = 4, 100_000  # of each source, and of each such chunk
_MANY_MARKERS, _CHARACTERS_A_MARKER = 5, 10_000

# A command line gives "false" and "none" as text, and they name no token.
Eos = Annotated[
    bool | str | None,
    Field(union_mode="left_to_right"),
    BeforeValidator(lambda value: None if str(value).lower() in ("none", "null") else value),
]
Writer = FlatWriter | LlmcWriter | ParquetWriter
Mapper = Callable[..., Generator[list["Encoded"], None, None]]
TASK_BYTES = 6_000_000  # neighbouring chunks share words, which the encoder's cache then holds


@dataclass(frozen=True)
class Encoding:
    """The ids that go around each document, and the type that all are stored as."""

    tokenizer: Tokenizer
    before: Sequence[int]
    after: Sequence[int]
    dtype: np.dtype
    sources: Sequence[str]
    allowed_special: AllowedSpecial


@dataclass(frozen=True)
class Encoded:
    """One chunk. `unknown` counts unknown tokens and dropped bytes, and `space_marks` the text's U+2581."""

    splits: dict[str, Documents]
    unknown: int
    space_marks: int


@checked
def pack(
    tok: TokenizerLike,
    corpus: Corpus,
    folder: str | Path,
    *,
    format: Literal["megatron", "nanogpt", "llmc", "parquet"] = "megatron",
    bos: bool = False,
    eos: Eos = None,
    allowed_special: Literal["all"] | Sequence[str] | Set[str] = (),
    shuffle_seed: Count | None = None,
    sequence_length: Annotated[int, Field(gt=0, le=MAX_SEQUENCE_LENGTH)] | None = None,
    packing: Literal["concatenate", "best_fit"] = "concatenate",
    overwrite: bool = False,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Packed:
    """Write the training text as the split "train" and the held-out text as "val", and return a `Packed`.

    An interrupted run resumes, and a finished one returns at once. Nothing is truncated.

    >>> packed = tk.pack(tok, corpus, "packed", format="megatron")
    >>> tok.decode(packed[0]) == next(corpus.texts("train"))
    True

    Args:
        tok: Anything that `load` takes.
        corpus: The text, from `ingest` or `clean`.
        folder: Where the files go.
        format: The trainer's: "megatron", "nanogpt", "llmc", or "parquet" for Hugging Face datasets.
        bos: Put BOS before each document.
        eos: Put EOS after each document, or in "llmc" before it. None does so if the tokenizer has one.
            A token, such as "<|endoftext|>", is put there in place of EOS.
        allowed_special: The special tokens, or "all", whose spelling in the text stands for that token, as in
            rendered chats. Any other is plain text, with a warning if the text is full of them.
        shuffle_seed: Shuffle each split's documents. None keeps their order.
        sequence_length: For "parquet", the tokens in each row. None gives a row for each document.
        packing: How such rows are filled. "concatenate" cuts wherever a row ends; "best_fit" cuts only
            the documents that are longer than a row, and pads.
        overwrite: Write to a folder that holds other files or other packed output.
        threads: By default, all cores.
        memory_limit: Such as "4GB". Fewer threads run if all would not fit.
        scheduler: A Dask address or client. Its workers read and encode, and this process writes.
    """
    if sequence_length and format != "parquet":
        raise OptionError(
            f"sequence_length is for format='parquet': trainers cut {format} files into sequences themselves."
        )
    if packing == "best_fit" and not sequence_length:
        raise OptionError("packing='best_fit' needs format='parquet' and a sequence_length, such as 2048.")
    tok, folder = load(tok), Path(folder).expanduser().resolve()
    dtype = token_type(format, tok.vocab_size)
    before, after = _marks(tok, bos, eos)
    pad_id = next(id for id in (tok.pad_id, tok.eos_id, 0) if id is not None)
    if format == "llmc":
        before, after = after + before, []
    settings = {
        "tokenizer": tok.checksum,
        "corpus": corpus.fingerprint,
        "format": format,
        "ids_before": before,
        "ids_after": after,
        "shuffle_seed": shuffle_seed,
        "sequence_length": sequence_length,
        "packing": packing if sequence_length else None,
        "pad_id": pad_id if sequence_length else None,
    }
    allowed: AllowedSpecial = "all" if isinstance(allowed_special, str) else sorted(set(allowed_special))
    tok.parser(allowed)  # refuses an unknown token before anything is written
    if allowed:
        settings["allowed_special"] = allowed
    if allowed != "all":
        _warn_of_markers(tok, corpus, allowed)
    largest = max((chunk.bytes for chunk in chunks(corpus)), default=0)
    threads = threads_within(memory_limit, threads, max(THREAD_BYTES, _WORKING_BYTES * largest))
    mapper = partial(map_shards, threads=threads, scheduler=scheduler, workdir=corpus.workdir)
    encoding = Encoding(tok, before, after, dtype, corpus.sources, allowed)
    build = partial(_build, corpus, encoding, settings, mapper)
    warn_of_losses(manifest := run_output(folder, KIND, settings, build, overwrite=overwrite))
    return Packed(folder, manifest)


def _warn_of_markers(tok: Tokenizer, corpus: Corpus, allowed: Iterable[str]) -> None:
    """Reads a sample of each source, so that the warning comes before a long run."""
    tokens = {tok.pieces[id] for id in tok.special_ids if len(tok.pieces[id]) > 1} - set(allowed)
    if not tokens:
        return
    find = re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))).findall
    for source, group in groupby(chunks(corpus), lambda chunk: chunk.source):
        own, size, found = list(group), 0, Counter[str]()
        for chunk in own[:: -(-len(own) // _SAMPLED_CHUNKS)]:
            texts = chunk.table(["text"])["text"]
            step = -(-chunk.bytes // _SAMPLED_CHARACTERS) or 1
            text = "\n".join(texts[row].as_py()[:_SAMPLED_CHARACTERS] for row in range(0, len(texts), step))
            size += len(text)
            found.update(find(text))
        if found.total() >= max(_MANY_MARKERS, size / _CHARACTERS_A_MARKER):
            common = [token for token, _ in found.most_common(4)]
            warn(
                f"A sample of {source!r} spells special tokens {found.total():,} times, and they are packed "
                f"as plain text. If they are meant as tokens, as in rendered chats, pass "
                f'allowed_special={[*allowed, *common]!r} or "all".'
            )
            return


def _marks(tok: Tokenizer, bos: bool, eos: bool | str | None) -> tuple[list[int], list[int]]:
    if isinstance(eos, str):
        if not eos or eos not in tok.piece_ids:
            hint = f"{suggest(eos, tok.markers):.300}" if tok.markers else "Give one of its pieces."
            raise OptionError(f"eos={eos!r:.80} is not a token of this tokenizer. {hint}")
        return tok.mark_ids(bos, False)[0], [tok.piece_ids[eos]]
    if eos is None and tok.eos_id is None:
        problem = "This tokenizer has no EOS token, so none marks the end of a document."
        warn(f"{problem} eos=False accepts that.")
    return tok.mark_ids(bos, tok.eos_id is not None if eos is None else eos)


def _build(
    corpus: Corpus, encoding: Encoding, settings: dict[str, Any], mapper: Mapper, job: Job
) -> dict[str, Any]:
    """Tokens go straight to their files, or by way of a scratch copy if they are to be rearranged."""
    state = job.state or {
        "chunks": 0,
        "unknown_tokens": 0,
        "space_marks": 0,
        "counts": {split: {source: [0, 0] for source in corpus.sources} for split in SPLITS},
        "arranged": dict.fromkeys(SPLITS, 0),
        "writers": {split: {} for split in SPLITS},
    }
    tok, dtype, seed = encoding.tokenizer, encoding.dtype, settings["shuffle_seed"]
    writers = {split: _writer(job, split, dtype, settings, state["writers"][split]) for split in SPLITS}
    if seed is None and settings["format"] != "parquet":
        _encode(corpus, encoding, mapper, job, state, writers)
    else:
        spools = {split: FlatWriter(job, f"scratch-{split}", dtype, scratch=True) for split in SPLITS}
        _encode(corpus, encoding, mapper, job, state, {**spools})
        total = sum(count for split in SPLITS for count, _ in state["counts"][split].values())
        with progress(corpus.workdir, "Arranging", total, "documents") as advance:
            advance(sum(state["arranged"].values()))
            for split in SPLITS:
                for block in blocks(spools[split], state["arranged"][split], seed):
                    writers[split].add(block)
                    state["arranged"][split] += len(block.lengths)
                    job.checkpoint(state)
                    advance(len(block.lengths))
    record_tokenizer(tok, job.file)
    return {
        "vocab_size": tok.vocab_size,
        "dtype": "int32" if settings["format"] == "parquet" else dtype.name,
        "counts": state["counts"],
        **losses(tok, state["unknown_tokens"], state["space_marks"]),
        "shards": {split: writers[split].finish() for split in SPLITS},
    }


def _writer(job: Job, split: str, dtype: np.dtype, settings: dict[str, Any], state: dict[str, Any]) -> Writer:
    if settings["format"] == "parquet":
        size, packing, pad_id = settings["sequence_length"], settings["packing"], settings["pad_id"]
        return ParquetWriter(job, split, state, size=size, packing=packing, pad_id=pad_id)
    kinds: dict[str, Any] = {"megatron": MegatronWriter, "nanogpt": FlatWriter, "llmc": LlmcWriter}
    return kinds[settings["format"]](job, split, dtype)


def _encode(
    corpus: Corpus,
    encoding: Encoding,
    mapper: Mapper,
    job: Job,
    state: dict[str, Any],
    writers: dict[str, Writer],
) -> None:
    """Other threads read and encode, while this one writes and checksums what they have finished."""
    every = chunks(corpus)
    waiting = every[state["chunks"] :]
    offsets = offsets_of(np.array([chunk.bytes for chunk in waiting]))
    tasks = [waiting[run] for run in cut_by_bytes(offsets, TASK_BYTES)]
    results = mapper(partial(_encode_task, encoding), tasks)
    with (
        progress(corpus.workdir, "Packing", sum(chunk.bytes for chunk in every)) as advance,
        closing(results),
    ):
        advance(sum(chunk.bytes for chunk in every[: state["chunks"]]))
        for task, result in zip(tasks, results, strict=True):
            for chunk, encoded in zip(task, result, strict=True):
                for split, documents in encoded.splits.items():
                    writers[split].add(documents)
                    counts = state["counts"][split][chunk.source]
                    counts[0] += len(documents.lengths)
                    counts[1] += len(documents.ids)
                state["chunks"] += 1
                state["unknown_tokens"] += encoded.unknown
                state["space_marks"] += encoded.space_marks
                advance(chunk.bytes)
            job.checkpoint(state)


def _encode_task(encoding: Encoding, task: Sequence[Chunk]) -> list[Encoded]:
    return [_encode_chunk(encoding, chunk) for chunk in task]


def _encode_chunk(encoding: Encoding, chunk: Chunk) -> Encoded:
    stop_if_cancelled()
    tokenizer, dtype = encoding.tokenizer, encoding.dtype
    table = chunk.table(["text"]).combine_chunks()
    texts = table["text"].chunk(0)
    batch = tokenizer.encode_batch(texts, allowed_special=encoding.allowed_special, threads=1)
    ids, offsets = to_numpy(batch.flatten()).astype(dtype), to_numpy(batch.offsets)
    unknown = 0 if tokenizer.unk_id is None else int(np.count_nonzero(ids == tokenizer.unk_id))
    unknown += dropped_bytes(tokenizer, texts)

    # As Arrow binary values, documents are joined to their marks and filtered by plain memory copies.
    rows = _binary(ids, offsets - offsets[0])
    before, after, nothing = (
        _binary(np.array(marks, dtype), np.array([0, len(marks)]))[0]
        for marks in (encoding.before, encoding.after, ())
    )
    rows = pc.binary_join_element_wise(before, rows, after, nothing)
    held, source = chunk.held_out(to_numpy(table["hash"])), encoding.sources.index(chunk.source)
    splits = {
        split: _documents(rows if keep.all() else rows.filter(to_arrow(keep)), dtype, source)
        for split, keep in zip(SPLITS, (~held, held), strict=True)
        if keep.any()
    }
    return Encoded(splits, unknown, space_marks(texts))


def _binary(ids: np.ndarray, offsets: np.ndarray) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(offsets.astype(np.int64) * ids.itemsize), pa.py_buffer(ids)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _documents(rows: pa.LargeBinaryArray, dtype: np.dtype, source: int) -> Documents:
    data, offsets = text_buffers(rows)
    ids = data[offsets[0] : offsets[-1]].view(dtype)
    return Documents(ids, np.diff(offsets) // dtype.itemsize, np.full(len(rows), source))
