"""The stored form of a corpus: Parquet shards of `text`, its `hash` and `bytes`, and its `file` and `row`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from ..errors import StorageError
from ..storage.arrays import Array, offsets_of, text_array, text_buffers, to_arrow, to_numpy
from ..storage.files import atomic
from ..storage.shards import MemoryLimit, spare_bytes

GROUP_BYTES = 2_000_000
GROUP_ROWS = 100_000
COPIES = 10  # of a long document, that are in memory while it is read or cleaned
TEXT, NUMBER = pa.large_string(), pa.int64()
SCHEMA = pa.schema({"text": TEXT, "hash": pa.uint64(), "bytes": NUMBER, "file": TEXT, "row": NUMBER})
_open_writer = partial(pq.ParquetWriter, compression="lz4", use_dictionary=["file"], write_statistics=False)


def room_for_documents(memory_limit: MemoryLimit, threads: int) -> int:
    """The length of the longest document that each thread can hold. With no limit, any."""
    return sys.maxsize if memory_limit is None else spare_bytes(memory_limit) // threads // COPIES


def joined(texts: Sequence[bytes]) -> pa.LargeStringArray:
    return text_array(b"".join(texts), offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))


def digest_texts(texts: pa.LargeStringArray, digest: Any = xxh3_64_intdigest) -> Iterator[Any]:
    data, offsets = text_buffers(texts)
    view, edges = data.data, offsets.tolist()
    return map(digest, map(view.__getitem__, map(slice, edges, edges[1:])))


def documents(texts: pa.LargeStringArray, file: str, rows: Array) -> pa.Table:
    """The rows that a shard stores for `texts`, which come from `rows` of `file`."""
    hashes, offsets = np.fromiter(digest_texts(texts), np.uint64, len(texts)), text_buffers(texts)[1]
    files = pa.repeat(joined([file.encode()])[0], len(texts))
    columns = [texts, to_arrow(hashes), to_arrow(np.diff(offsets)), files, to_arrow(rows)]
    return pa.Table.from_arrays(columns, schema=SCHEMA)


def write_shards(
    folder: Path, tables: Iterable[pa.Table], shard_bytes: int, *, first: int = 0
) -> Iterator[dict[str, Any]]:
    """Write tables of `documents` as shards numbered from `first`, and yield each finished one's entry.

    A stage lists these entries under "shards" in its manifest. No document is ever cut, so one that is
    larger than `shard_bytes` gets a shard to itself.
    """
    groups = _row_groups(tables, min(GROUP_BYTES, shard_bytes))
    size, group = next(groups, (0, None))
    while group is not None:
        name, sizes, count = f"{first:05}.parquet", list[int](), 0
        with atomic(folder / name) as path, _open_writer(path, SCHEMA, write_page_checksum=True) as writer:
            while group is not None and (not sizes or sum(sizes) + size <= shard_bytes):
                writer.write_table(group)
                sizes.append(int(size))
                count, last_row = count + len(group), group["row"][-1].as_py()
                size, group = next(groups, (0, None))
        yield {"name": name, "documents": count, "group_bytes": sizes, "last_row": last_row}
        first += 1


def read_group(path: Path, group: int, columns: list[str]) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            return file.read_row_group(group, columns, use_threads=False)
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
                yield size, pa.concat_tables(parts).combine_chunks()
                parts, size, count = [], 0, 0
    if parts:
        yield size, pa.concat_tables(parts).combine_chunks()
