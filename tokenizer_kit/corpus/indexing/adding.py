"""Adds the counts of the tasks up into sorted files. A segment's rows are adjacent, and in one file."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...storage.arrays import Array, release_memory, text_buffers, to_arrow, to_numpy
from ...storage.files import atomic
from ...storage.manifests import file_record
from ...storage.shards import MemoryLimit, database, map_shards, scan_parquet
from ..shards import WRITING, read_group

SCHEMA = pa.schema({"segment": pa.large_string(), "count": pa.int64(), "source": pa.int32()})
ROWS = 1 << 17  # of a file, about
RUN = 1 << 15  # rows that are sorted together, within the processor's cache
SMALL_BYTES = 40_000_000  # of parts, for each thread, that are added up in memory, in three times as much
Written = tuple[dict[str, Any], Array]  # a file's record under its name; by source, its segments and rows


def add_up(
    parts: list[Path], folder: Path, sources: int, threads: int, memory_limit: MemoryLimit
) -> Generator[Written]:
    """Large parts go by way of the disk."""
    small = sum(part.stat().st_size for part in parts) <= SMALL_BYTES * max(threads, 2)

    def write(task: tuple[int, Any]) -> Written:
        rows = pa.Table.from_batches(list(map(_add_run, task[1]))) if small else task[1]
        with atomic(target := folder / f"counts-{task[0]:05}.parquet") as path:
            pq.write_table(rows, path, use_dictionary=["count", "source"], **WRITING)
        totals, source = np.zeros(sources, np.int64), to_numpy(rows["source"])
        np.add.at(totals, source, to_numpy(rows["count"]))
        return {target.name: file_record(target)}, np.stack([totals, np.bincount(source, minlength=sources)])

    with closing(_cut_runs(parts, threads) if small else _add_on_disk(parts, threads, memory_limit)) as tasks:
        yield from map_shards(write, enumerate(tasks), threads=threads)


def _add_on_disk(parts: list[Path], threads: int, memory_limit: MemoryLimit) -> Generator[pa.Table]:
    with database(parts[0].parent / "spill", threads, memory_limit) as engine:
        counts = scan_parquet(engine, parts)
        added = counts.aggregate("segment, sum(count)::BIGINT AS count, source", "segment, source")
        rest: list[pa.RecordBatch] = []
        for batch in added.order("segment, source").to_arrow_reader(ROWS):
            batch = pa.concat_batches([*rest, batch.cast(SCHEMA)])
            last = find_firsts(batch["segment"])[-1]
            rest = [batch[last:]]
            yield from [pa.table(batch[:last])] * bool(last)
        yield from map(pa.table, rest)


def _cut_runs(parts: list[Path], threads: int) -> Generator[list[list[pa.RecordBatch]]]:
    """For each file, its runs of rows. The segments' first bytes decide the run, so each is sorted apart."""
    if not (ordered := [rows for rows in map_shards(_read_by_heads, parts, threads=threads) if rows]):
        return
    release_memory()
    heads = [to_numpy(rows["head"]) for rows in ordered]
    step = max(RUN // 64, 1)
    bounds = np.unique(np.sort(np.concatenate([some[::step] for some in heads]))[:: RUN // step])
    edges = [[*some.searchsorted(bounds).tolist(), len(some)] for some in heads]
    for first in range(0, len(bounds), count := -(-ROWS // RUN)):
        runs = range(first, min(first + count, len(bounds)))
        yield [[rows[at[n] : at[n + 1]] for rows, at in zip(ordered, edges, strict=True)] for n in runs]


def _read_by_heads(part: Path) -> pa.RecordBatch | None:
    if not len(table := read_group(part)):
        return None
    rows = table.combine_chunks().to_batches()[0]
    # A segment's first eight bytes, as a number that sorts as they do.
    starts = pc.binary_slice(pc.ascii_rpad(rows["segment"], 8, "\0").view(pa.large_binary()), 0, 8)
    heads = text_buffers(starts)[0][: 8 * len(rows)].view(">u8").astype(np.uint64)
    return rows.append_column("head", to_arrow(heads)).take(to_arrow(np.argsort(heads)))


def _add_run(slices: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    run = pa.concat_batches(slices).sort_by([(name, "ascending") for name in ("head", "segment", "source")])
    first = find_firsts(run["segment"], run["source"])
    sums = np.add.reduceat(to_numpy(run["count"]), first)
    return run.drop_columns("head").take(to_arrow(first)).set_column(1, "count", to_arrow(sums))


def find_firsts(*columns: pa.Array) -> Array:
    """Where each stretch of equal rows starts."""
    differs = sum(to_numpy(pc.not_equal(each[1:], each[:-1])) for each in columns)
    return np.concatenate([[0], np.flatnonzero(differs) + 1])
