"""The index: how often each segment occurs in each source's training text.

`build_index` gives runs of chunks to `counting.count_segments`, and adds their parts up into one table.
That has a row per segment and source, sorted by both, so a segment's rows are adjacent.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import StorageError
from ...lazy import pd
from ...options import Positive, checked
from ...storage.arrays import Array, offsets_of, release_memory, text_buffers, text_bytes, to_arrow, to_numpy
from ...storage.files import atomic
from ...storage.progress import progress
from ...storage.shards import MemoryLimit, Scheduler, database, map_shards, stop_if_cancelled, threads_within
from ...storage.stages import Stage, run_stage
from ...tokenizer.batches import cut_by_bytes
from ...tokenizer.cutting.rule import REVISION, ModelType, Normalization, Rule, SplitRule, split_fields
from ...tokenizer.loading.load import TokenizerLike
from ..corpus import Chunk, Corpus, chunks

COUNTS = "counts.parquet"
SCHEMA = pa.schema({"segment": pa.large_string(), "count": pa.int64(), "source": pa.int32()})
ROWS = 1 << 18  # of a batch
RUN = 1 << 15  # rows that are sorted together, within the processor's cache
POINTS = 60  # of a curve
TASK_BYTES = 32_000_000  # text counted into one table: more means less to merge, less keeps cores even
THREAD_BYTES = 200_000_000
SMALL_BYTES = 80_000_000  # of parts that are added up in memory, which takes three times as much
_WRITING = {"use_dictionary": ["count", "source"], "write_statistics": False}


@dataclass(frozen=True, repr=False)
class Index:
    """Segment counts of a corpus's training text, per source, under one counting rule.

    >>> tk.build_index(corpus).summary()["source"].tolist()
    ['code', 'news']
    """

    corpus: Corpus
    rule: Rule
    stage: Stage

    @property
    def fingerprint(self) -> str:
        """The name of these counts in the cache. It changes with the corpus and the counting rule."""
        return self.stage.folder.name

    @property
    def settings(self) -> dict[str, Any]:
        """The counting rule, as options of `build_index`."""
        return self.rule.settings()

    def summary(self) -> pd.DataFrame:
        """A row per source: training `bytes`, `segments` counted and `distinct` segments."""
        rows = [{"source": name, **figures} for name, figures in self.stage.manifest["sources"].items()]
        return pd.DataFrame(rows)

    def most_common(self, n: int = 20) -> pd.DataFrame:
        """The `n` most frequent segments of all sources together: `segment`, `count`."""
        with open_counts(self) as counts:
            added = counts.aggregate("segment, sum(count)::BIGINT AS count", "segment")
            return added.order("count DESC, segment").limit(n).df()

    def rank_frequency(self) -> pd.DataFrame:
        """Points of each source's rank-frequency curve: `source`, `rank`, `count`."""
        rows = [
            (source, rank, counts[np.searchsorted(segments.cumsum(), rank)])
            for source, counts, segments in self._spectra()
            for rank in _log_steps(segments.sum())
        ]
        return pd.DataFrame(rows, columns=["source", "rank", "count"])

    def growth(self) -> pd.DataFrame:
        """The expected number of `distinct` segments among so many `segments` drawn from each `source`."""
        # A segment seen c times is in a random share p of the text with probability 1 - (1 - p)^c.
        rows = [
            (source, drawn, round(segments @ (1 - (1 - drawn / (counts @ segments)) ** counts)))
            for source, counts, segments in self._spectra()
            for drawn in _log_steps(int(counts @ segments))
        ]
        return pd.DataFrame(rows, columns=["source", "segments", "distinct"])

    def characters(self) -> pd.DataFrame:
        """Every `character` with its `script` and `count`, most frequent first."""
        from fontTools.unicodedata import script, script_name

        from .counting import by_frequency, character_counts

        counts = character_counts(weighted_counts(self, np.ones(len(self.corpus.sources))))
        rows = [(chr(code), script_name(script(chr(code))), counts[code]) for code in by_frequency(counts)]
        return pd.DataFrame(rows, columns=["character", "script", "count"])

    def _spectra(self) -> Iterator[tuple[str, Array, Array]]:
        """For each source, the counts that occur, falling, and how many segments have each."""
        with open_counts(self) as counts:
            found = counts.aggregate("source, count, count(*) AS n", "source, count")
            table = found.order("source, count DESC").df()
        for source, rows in table.groupby("source"):
            yield self.corpus.sources[source], rows["count"].to_numpy(), rows["n"].to_numpy()

    def _repr_html_(self) -> str:
        from ...markup import counted, summary_html

        frame = self.summary()
        facts = [counted(len(frame), "source"), counted(frame["segments"].sum(), "segment")]
        rule = ", ".join(f"{name}={value!r:.200}" for name, value in self.settings.items())
        return summary_html("Index", facts, frame, f"Counted with {rule}.")

    def __repr__(self) -> str:
        return f"Index({len(self.corpus.sources)} sources, {self.stage.manifest['rows']:,} counts)"


@checked
def build_index(
    corpus: Corpus,
    *,
    model_type: ModelType | None = None,
    like: TokenizerLike | None = None,
    normalization: Normalization = "identity",
    dummy_prefix: bool = False,
    remove_extra_whitespace: bool = False,
    split_rule: SplitRule = "default",
    split_pattern: str | None = None,
    split_digits: bool = True,
    user_symbols: Sequence[str] = (),
    escape_space_mark: bool = True,
    force_rescan: bool = False,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Index:
    """Count the segments of the training text, and return the counts as an `Index`. The result is cached.

    A segment is a stretch of text, such as a word with its space, that no piece is learned across. The
    options up to `escape_space_mark` are the counting rule, which a tokenizer trained on this index inherits.

    >>> index = tk.build_index(corpus, split_rule="o200k")
    >>> index.most_common(3).columns.tolist()
    ['segment', 'count']

    Args:
        corpus: What `ingest` or `clean` gave.
        model_type: The type that will be trained. "byte_bpe" and "wordpiece" count by other rules, so this
            saves `train` from counting again.
        like: The same for the tokenizer that `train` will be given as `like`.
        normalization: "identity" changes nothing. "nfc" is for byte-level BPE, and the others are
            sentencepiece's forms of NFKC.
        dummy_prefix: Put a space before each text.
        remove_extra_whitespace: Drop leading, trailing and repeated spaces.
        split_rule: Where text is cut into segments: "default", "compact" or "sentencepiece"; for
            byte-level BPE, the pattern "gpt2", "cl100k", "qwen2", "qwen35", "o200k" or "tekken".
        split_pattern: For byte-level BPE, a regular expression in place of `split_rule`. It counts slower.
        split_digits: Make each digit a token. A pattern decides that itself.
        user_symbols: Strings that are always one token.
        escape_space_mark: Keep a literal U+2581, with which a `.model` spells a space, apart from spaces.
        force_rescan: Count again, even if the index is cached.
        threads: How many threads count. None is all cores.
        memory_limit: The memory to stay within, such as "4GB".
        scheduler: A Dask scheduler, whose workers count while this process adds up.
    """
    rule = Rule(
        normalization,
        dummy_prefix,
        remove_extra_whitespace,
        split_digits=split_digits,
        user_symbols=(*user_symbols,),
        escape_space_mark=escape_space_mark,
        **split_fields(split_rule, split_pattern, model_type if like is None else None),
    )
    if like is not None or model_type == "wordpiece":
        from ...tokenizer.cutting.matching import match_like

        given = {name: value for name, value in vars(rule).items() if value != getattr(Rule, name)}
        rule = match_like(like, rule, given | {"model_type": model_type})[1]
    return index_for(
        corpus, rule, force=force_rescan, threads=threads, memory_limit=memory_limit, scheduler=scheduler
    )


def index_for(
    corpus: Corpus,
    rule: Rule,
    *,
    force: bool = False,
    threads: int | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Index:
    threads, workdir = threads_within(memory_limit, threads, THREAD_BYTES), corpus.workdir

    def build(folder: Path) -> dict[str, Any]:
        tasks = list(_tasks(corpus, folder / "parts"))
        totals = np.zeros((3, len(corpus.sources)), np.int64)
        count, total = partial(_count_task, rule), sum(task.bytes for task in tasks)
        results = map_shards(count, tasks, threads=threads, scheduler=scheduler, workdir=corpus.workdir)
        with progress(corpus.workdir, "Counting segments", total) as advance, closing(results):
            for task, size in zip(tasks, results, strict=True):
                totals[0, task.source] += size
                advance(task.bytes)
        release_memory()
        added = _add_up([task.path for task in tasks], threads, memory_limit)
        with (
            progress(corpus.workdir, "Adding up counts", None, "rows") as advance,
            atomic(folder / COUNTS) as path,
            pq.ParquetWriter(path, SCHEMA, compression="lz4", write_page_checksum=True, **_WRITING) as writer,
            closing(added),
        ):
            for batch in added:
                writer.write_batch(batch.cast(SCHEMA))
                np.add.at(totals[1], source := to_numpy(batch["source"]), to_numpy(batch["count"]))
                totals[2] += np.bincount(source, minlength=len(corpus.sources))
                advance(len(batch))
        release_memory()
        figures = [{"bytes": a, "segments": b, "distinct": c} for a, b, c in totals.T.tolist()]
        return {"sources": dict(zip(corpus.sources, figures, strict=True)), "rows": int(totals[2].sum())}

    settings = {"corpus": corpus.fingerprint, "rule": rule.settings()}
    stage = run_stage(workdir, "index", settings, build, revision=REVISION, force=force, scratch="parts")
    return Index(corpus, rule, stage)


@dataclass
class _Task:
    path: Path
    source: int
    chunks: list[Chunk]
    bytes: int


def _tasks(corpus: Corpus, folder: Path) -> Iterator[_Task]:
    for source, name in enumerate(corpus.sources):
        members = chunks(corpus, "train", name)
        ends = offsets_of(np.array([chunk.bytes for chunk in members], np.int64))
        share = -(-ends[-1] // max(1, -(-ends[-1] // TASK_BYTES)))
        for number, run in enumerate(cut_by_bytes(ends, max(share, 1))):
            size = int(ends[run.stop] - ends[run.start])
            yield _Task(folder / f"{source}-{number}.parquet", source, members[run], size)


def _count_task(rule: Rule, task: _Task) -> int:
    """Write one task's counts, unless an interrupted run did. Returns the bytes of text counted."""
    from .counting import count_segments, short_batches

    sizes = []

    def batches() -> Iterator[pa.LargeStringArray]:
        for chunk in task.chunks:
            stop_if_cancelled()
            texts = chunk.read()
            sizes.append(text_bytes(texts))
            yield from short_batches(texts, rule)

    if not task.path.exists():
        options = _WRITING | {"compression": "none", "use_dictionary": ["source"]}
        with atomic(task.path) as path, pq.ParquetWriter(path, SCHEMA, **options) as writer:
            for segments, counts in count_segments(rule, batches()):
                source = to_arrow(np.full(len(counts), task.source, np.int32))
                writer.write_table(pa.Table.from_arrays([segments, to_arrow(counts), source], schema=SCHEMA))
            writer.add_key_value_metadata({"bytes": str(sum(sizes))})
    return int(pq.read_metadata(task.path).metadata[b"bytes"])


def _add_up(parts: list[Path], threads: int | None, memory_limit: MemoryLimit) -> Generator[pa.RecordBatch]:
    """The sorted sums of the parts, by way of the disk if they are large."""
    if sum(part.stat().st_size for part in parts) <= SMALL_BYTES:
        yield from _add_in_memory(parts, threads)
        return
    with database(parts[0].parent / "spill", threads, memory_limit) as engine:
        counts = engine.read_parquet([str(part) for part in parts])
        added = counts.aggregate("segment, sum(count)::BIGINT AS count, source", "segment, source")
        yield from added.order("segment, source").to_arrow_reader(ROWS)


def _add_in_memory(parts: list[Path], threads: int | None) -> Iterator[pa.RecordBatch]:
    """The same rows in less time and memory. Their first bytes put them into runs, which are sorted apart."""
    from .counting import first_bytes

    if not (batches := [batch for part in parts for batch in _read_batches(part, 1 << 16)]):
        return
    rows = pa.concat_batches(batches)
    del batches
    release_memory()
    heads = np.empty(len(rows), np.uint64)
    first_bytes(*text_buffers(rows["segment"]), heads)
    order = np.argsort(heads)
    heads.sort()
    edges = np.unique([*np.searchsorted(heads, heads[::RUN]), len(rows)])

    def add_run(span: slice) -> pa.RecordBatch:
        run = rows.take(to_arrow(order[span])).append_column("head", to_arrow(heads[span]))
        run = run.sort_by([(name, "ascending") for name in ("head", "segment", "source")])
        first = _firsts(run["segment"], run["source"])
        sums = np.add.reduceat(to_numpy(run["count"]), first)
        return run.drop_columns("head").take(to_arrow(first)).set_column(1, "count", to_arrow(sums))

    yield from map_shards(add_run, map(slice, edges, edges[1:]), threads=threads)


def _firsts(*columns: pa.Array) -> Array:
    """Where each stretch of equal rows starts."""
    differs = sum(to_numpy(pc.not_equal(each[1:], each[:-1]).cast(pa.uint8())) for each in columns)
    return np.concatenate([[0], np.flatnonzero(differs) + 1])


@contextmanager
def open_counts(index: Index, threads: int | None = None, memory_limit: MemoryLimit = None) -> Iterator[Any]:
    """The table of counts, as a DuckDB relation."""
    with database(index.stage.folder.with_suffix(".spill"), threads, memory_limit) as engine:
        yield engine.read_parquet(str(index.stage.folder / COUNTS))


def weighted_counts(index: Index, factors: Array) -> Iterator[tuple[pa.LargeStringArray, Array]]:
    """Batches of distinct segments with their counts, each source's scaled by its factor and rounded up."""
    for batch in _read_batches(index.stage.folder / COUNTS):
        segments = batch["segment"]
        counts = np.ceil(to_numpy(batch["count"]) * factors[to_numpy(batch["source"])]).astype(np.int64)
        first = _firsts(segments)
        counts = np.add.reduceat(counts, first)
        if counts.any():
            yield segments.take(to_arrow(first[counts > 0])), counts[counts > 0]


def _read_batches(path: Path, rows: int = ROWS) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            yield from file.iter_batches(rows, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise StorageError(f"{path} is damaged ({error}). Build the index with force_rescan=True.") from error


def _log_steps(last: int) -> Array:
    return np.unique(np.geomspace(1, last, POINTS).round().astype(np.int64))
