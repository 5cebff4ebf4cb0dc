"""The stored form of a corpus: Parquet shards of `text`, its `hash` and `bytes`, and its `file` and `row`."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from ..errors import StorageError
from ..storage.arrays import Array, joined, offsets_of, text_buffers, to_arrow, to_numpy
from ..storage.files import atomic
from ..storage.manifests import file_record
from ..storage.output import transaction
from ..storage.shards import MemoryLimit, map_here, spare_bytes, stop_if_cancelled

GROUP_BYTES = 2_000_000
GROUP_ROWS = 100_000
ROW_BYTES = 32  # that a row takes in memory beside its text
HELD_BYTES = 32_000_000  # of the largest shards that wait in memory, to be written side by side
MANY_TEXTS = 2000  # from here on, they are worth hashing on a kernel
COPIES = 10  # of a long document, that are in memory while it is read or cleaned
TEXT, NUMBER = pa.large_string(), pa.int64()
SCHEMA = pa.schema({"text": TEXT, "hash": pa.uint64(), "bytes": NUMBER, "file": TEXT, "row": NUMBER})
WRITING = {"compression": "lz4", "write_statistics": False, "write_page_checksum": True}
LINE_ENDS: dict[str, Callable[[str], str]] = {
    "keep": str,
    "space": lambda text: text.replace("\r\n", " ").replace("\r", " ").replace("\n", " "),
    "escape": lambda text: text.replace("\\", "\\\\").replace("\r", "\\r").replace("\n", "\\n"),
}


def room_for_documents(memory_limit: MemoryLimit, threads: int) -> int:
    """The length of the longest document that each thread can hold. With no limit, any."""
    return sys.maxsize if memory_limit is None else spare_bytes(memory_limit) // threads // COPIES


def hash_texts(texts: pa.LargeStringArray, seed: int = 0) -> Array:
    """The XXH3 of each, in 64 bits."""
    data, offsets = text_buffers(texts)
    if len(texts) >= MANY_TEXTS:
        from .hashing import XXH3, hash_each

        if XXH3:
            hash_each(XXH3, data.ctypes.data, offsets, seed, hashes := np.empty(len(texts), np.uint64))
            return hashes
    views = map(data.data.__getitem__, map(slice, edges := offsets.tolist(), edges[1:]))
    return np.fromiter(map(xxh3_64_intdigest, views, repeat(seed)), np.uint64, len(texts))


def documents(texts: pa.LargeStringArray, file: str, rows: Array) -> pa.Table:
    """The rows that a shard stores for `texts`, which come from `rows` of `file`. Its writer adds `hash`."""
    sizes, files = np.diff(text_buffers(texts)[1]), pa.repeat(joined([file.encode()])[0], len(texts))
    return pa.Table.from_arrays([texts, to_arrow(sizes), files, to_arrow(rows)], schema=SCHEMA.remove(1))


def write_shards(
    folder: Path, tables: Iterable[pa.Table], shard_bytes: int, *, first: int = 0, threads: int = 1
) -> Generator[tuple[dict[str, Any], dict[str, Any]]]:
    """Write tables of `documents` as shards numbered from `first`. Yields each one's entry and `file_record`.

    No document is ever cut, so one that is larger than `shard_bytes` gets a shard to itself.
    """

    def numbered() -> Iterator[tuple[int, int, pa.Table]]:
        number, used = first, 0
        for size, group in _row_groups(tables, min(GROUP_BYTES, shard_bytes)):
            weight = max(size, ROW_BYTES * len(group))
            if used and used + weight > shard_bytes:
                number, used = number + 1, 0
            used += weight
            yield number, int(size), group

    threads = threads if shard_bytes <= HELD_BYTES else 1
    shards = ((n, list(some) if threads > 1 else some) for n, some in groupby(numbered(), itemgetter(0)))
    return map_here(lambda shard: _write_shard(folder / f"{shard[0]:05}.parquet", shard[1]), shards, threads)


def list_shards(written: Sequence[Any]) -> dict[str, Any]:
    """The entries of a stage's manifest for what `write_shards` gave."""
    return {"shards": [entry for entry, _ in written], "files": {one["name"]: file for one, file in written}}


def _write_shard(target: Path, groups: Iterable[tuple[int, int, pa.Table]]) -> tuple[Any, Any]:
    sizes, count = [], 0
    with atomic(target) as path, pq.ParquetWriter(path, SCHEMA, use_dictionary=["file"], **WRITING) as writer:
        for _, size, group in groups:
            group = group.combine_chunks()
            if "hash" not in group.column_names:
                group = group.add_column(1, "hash", to_arrow(hash_texts(group["text"].chunk(0))))
            writer.write_table(group)
            sizes.append(size)
            count, last_row = count + len(group), group["row"][-1].as_py()
    entry = {"name": target.name, "documents": count, "group_bytes": sizes, "last_row": last_row}
    return entry, file_record(target)


def read_group(path: Path, group: int | None = None, columns: list[str] | None = None) -> pa.Table:
    """A row group of a Parquet file, or all of them, with the checksums checked."""
    stop_if_cancelled()
    try:
        with pa.OSFile(os.fsencode(path)) as stored:
            file = pq.ParquetFile(stored, page_checksum_verification=True, pre_buffer=False)
            groups = range(file.num_row_groups) if group is None else [group]
            return file.read_row_groups(groups, columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise StorageError(f"{path} is missing or damaged ({error}). Remove its folder and rerun.") from None


def _row_groups(tables: Iterable[pa.Table], limit: int) -> Iterator[tuple[int, pa.Table]]:
    """Regroup rows by their sizes alone, so that the batches in which they came leave no trace."""
    parts: list[pa.Table] = []
    size = count = 0
    for table in tables:
        ends, start = offsets_of(to_numpy(table["bytes"])), 0
        while start < len(table):
            stop = int(np.searchsorted(ends, ends[start] + limit - size, "right")) - 1
            stop = min(max(stop, start if parts else start + 1), start + GROUP_ROWS - count)
            if stop > start:
                parts.append(table.slice(start, stop - start))
                size, count, start = size + ends[stop] - ends[start], count + stop - start, stop
            if start < len(table):
                yield size, pa.concat_tables(parts)
                parts, size, count = [], 0, 0
    if parts:
        yield size, pa.concat_tables(parts)


def write_plain_text(
    folder: Path, texts: Iterable[str], about: Mapping[str, str], shard_bytes: int, overwrite: bool
) -> list[Path]:
    """Shards of plain text, for trainers that read nothing else."""
    lines = (f"{LINE_ENDS[about['line_ends']](text)}\n".encode() for text in texts)
    with transaction(folder, "text", overwrite=overwrite) as output:
        names: list[str] = []
        line = next(lines, None)
        while line is not None:
            names.append(f"text-{len(names):05}.txt")
            with (output.draft / names[-1]).open("wb") as file:
                size = 0
                while line is not None and (not size or size + len(line) <= shard_bytes):
                    size += file.write(line)
                    line = next(lines, None)
        output.publish(about)
    return [folder / name for name in names]
