"""The index: how often each segment occurs in each source's training text.

`build_index` gives runs of chunks to `counting.count_segments`, and their parts to `adding.add_up`.
The table has a row per segment and source, sorted by both.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...lazy import pd
from ...options import Positive, checked
from ...storage import shards
from ...storage.arrays import Array, offsets_of, release_memory, text_bytes, to_arrow, to_numpy
from ...storage.files import atomic
from ...storage.progress import progress
from ...storage.shards import MemoryLimit, Scheduler, Workers, map_shards, threads_within
from ...storage.stages import Stage, run_stage
from ...tokenizer.batches import cut_by_bytes
from ...tokenizer.cutting.rule import REVISION, ModelType, Normalization, Rule, SplitRule, split_fields
from ...tokenizer.loading.load import TokenizerLike
from ..corpus import Chunk, Corpus, chunks
from ..shards import WRITING, read_group
from .adding import SCHEMA, add_up, find_firsts

POINTS = 60  # of a curve
TASK_BYTES = 32_000_000  # the most text counted into one table, since more means less to add up
THREAD_BYTES = 200_000_000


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
        tasks = list(_tasks(corpus, folder / "parts", threads if scheduler is None else 1))
        totals, files = np.zeros((3, len(corpus.sources)), np.int64), dict[str, Any]()
        count, sizes = partial(_count_task, rule), [task.bytes for task in tasks]
        counted = Workers(workdir, threads, scheduler).run("Counting segments", count, tasks, sizes)
        np.add.at(totals[0], [task.source for task in tasks], list(counted))
        release_memory()
        added = add_up([task.path for task in tasks], folder, len(corpus.sources), threads, memory_limit)
        with progress(corpus.workdir, "Adding up counts", None, "rows") as advance, closing(added):
            for record, sums in added:
                files |= record
                totals[1:] += sums
                advance(int(sums[1].sum()))
        release_memory()
        figures = [{"bytes": a, "segments": b, "distinct": c} for a, b, c in totals.T.tolist()]
        sources = dict(zip(corpus.sources, figures, strict=True))
        return {"sources": sources, "rows": int(totals[2].sum()), "files": files}

    settings = {"corpus": corpus.fingerprint, "rule": rule.settings(), "layout": 2}
    stage = run_stage(workdir, "index", settings, build, revision=REVISION, force=force, scratch="parts")
    return Index(corpus, rule, stage)


@dataclass
class _Task:
    path: Path
    source: int
    chunks: list[Chunk]
    bytes: int


def _tasks(corpus: Corpus, folder: Path, threads: int) -> Iterator[_Task]:
    """Two or more for each thread, unless they would be very small."""
    total = sum(chunk.bytes for chunk in chunks(corpus))
    most = max(min(TASK_BYTES, total // (2 * threads)), TASK_BYTES // 8)
    for source, name in enumerate(corpus.sources):
        members = chunks(corpus, "train", name)
        ends = offsets_of(np.array([chunk.bytes for chunk in members], np.int64))
        share = -(-ends[-1] // max(1, -(-ends[-1] // most)))
        for run in cut_by_bytes(ends, max(share, 1)):
            size = int(ends[run.stop] - ends[run.start])
            yield _Task(folder / f"{source}-{run.start}-{run.stop}.parquet", source, members[run], size)


def _count_task(rule: Rule, task: _Task) -> int:
    """Write one task's counts, unless an interrupted run did. Returns the bytes of text counted."""
    from .counting import count_segments, short_batches

    sizes = []

    def batches() -> Iterator[pa.LargeStringArray]:
        for chunk in task.chunks:
            texts = chunk.read()
            sizes.append(text_bytes(texts))
            yield from short_batches(texts, rule)

    if not task.path.exists():
        options = WRITING | {"compression": "none", "use_dictionary": ["source"]}
        with atomic(task.path) as path, pq.ParquetWriter(path, SCHEMA, **options) as writer:
            for segments, counts in count_segments(rule, batches()):
                source = to_arrow(np.full(len(counts), task.source, np.int32))
                writer.write_table(pa.Table.from_arrays([segments, to_arrow(counts), source], schema=SCHEMA))
            writer.add_key_value_metadata({"bytes": str(sum(sizes))})
    return int(pq.read_metadata(task.path).metadata[b"bytes"])


def _count_files(index: Index) -> list[Path]:
    return [index.stage.folder / name for name in index.stage.manifest["files"]]


@contextmanager
def open_counts(index: Index, threads: int | None = None, memory_limit: MemoryLimit = None) -> Iterator[Any]:
    """The table of counts, as a DuckDB relation."""
    with shards.database(index.stage.folder.with_suffix(".spill"), threads, memory_limit) as engine:
        yield shards.scan_parquet(engine, _count_files(index))


def weighted_counts(index: Index, factors: Array) -> Iterator[tuple[pa.LargeStringArray, Array]]:
    """Batches of distinct segments with their counts, each source's scaled by its factor and rounded up."""

    def read(path: Path) -> tuple[pa.LargeStringArray, Array]:
        rows = read_group(path).combine_chunks().to_batches()[0]
        counts = np.ceil(to_numpy(rows["count"]) * factors[to_numpy(rows["source"])]).astype(np.int64)
        counts = np.add.reduceat(counts, first := find_firsts(rows["segment"]))
        return rows["segment"].take(to_arrow(first[counts > 0])), counts[counts > 0]

    # More than two threads would only wait for the caller.
    return (batch for batch in map_shards(read, _count_files(index), threads=2) if len(batch[1]))


def _log_steps(last: int) -> Array:
    return np.unique(np.geomspace(1, last, POINTS).round().astype(np.int64))
