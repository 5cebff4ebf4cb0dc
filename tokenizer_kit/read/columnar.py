"""Parquet and Arrow files as numbered batches of rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .files import FREE_EXPANSION_BYTES, BadRow, check_expansion

BATCH_BYTES = 4_000_000

Column = tuple[str, ...]
Batches = Iterator[tuple[int, pa.RecordBatch]]


class Columnar:
    def __init__(self, stored: pa.NativeFile, format: str) -> None:
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        self._stored = stored
        self._parquet: Any = pq.ParquetFile(stored, **options) if format == "parquet" else None
        self.schema: pa.Schema = self._parquet.schema_arrow if self._parquet else self._open_arrow().schema

    def batches(self, paths: Sequence[Column], most: int, after: int = 0) -> Batches:
        """The rows past `after`, `most` at a time, with the number of each batch's first.

        A batch has the columns in which `paths` lie.
        """
        columns, tops = list(dict.fromkeys(map(".".join, paths))), {path[0] for path in paths}
        found = self._parquet_batches(columns, most, after) if self._parquet else self._arrow_batches(most)
        for done, batch in found:
            if done + len(batch) > after:
                batch = batch.select([at for at, name in enumerate(batch.schema.names) if name in tops])
                yield max(done, after) + 1, batch.slice(max(0, after - done))

    def _open_arrow(self) -> Any:
        """`datasets` writes Arrow's stream format, and Feather is its file format."""
        self._stored.seek(0)
        seekable = self._stored.read(6) == b"ARROW1"
        self._stored.seek(0)
        return (pa.ipc.open_file if seekable else pa.ipc.open_stream)(self._stored)

    def _arrow_batches(self, most: int) -> Batches:
        stream, done = self._open_arrow(), 0
        if isinstance(stream, pa.ipc.RecordBatchFileReader):
            stream = map(stream.get_batch, range(stream.num_record_batches))
        for batch in stream:
            batch.validate()
            step = max(1, min(most, BATCH_BYTES * len(batch) // max(1, batch.nbytes)))
            yield from ((done + start, batch.slice(start, step)) for start in range(0, len(batch), step))
            done += len(batch)

    def _parquet_batches(self, columns: Sequence[str], batch_size: int, after: int) -> Batches:
        file, done, size = self._parquet, 0, 16
        prefixes = tuple(f"{column}." for column in columns)
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            if done + group.num_rows <= after:
                done += group.num_rows
                continue
            if group.total_byte_size > FREE_EXPANSION_BYTES:
                for chunk in map(group.column, range(group.num_columns)):
                    if f"{chunk.path_in_schema}.".startswith(prefixes):
                        check_expansion(chunk.total_compressed_size, chunk.total_uncompressed_size)
            most = max(1, min(BATCH_BYTES * group.num_rows // max(1, group.total_byte_size), batch_size))
            for batch in file.iter_batches(min(size, most), [number], list(columns), False):
                yield done, batch
                done += len(batch)
                # Repeated values take no room in the file, so its sizes alone cannot bound a batch.
                size = max(1, min(4 * size, most, BATCH_BYTES * len(batch) // max(1, batch.nbytes)))
                file.reader.set_batch_size(size)


def python_rows(batch: pa.RecordBatch) -> list[Any]:
    """Each row as a dict, with a `BadRow` for each that holds invalid UTF-8."""
    try:
        return list(batch.to_pylist())
    except UnicodeDecodeError:
        if len(batch) == 1:
            return [BadRow("invalid Unicode", "in a nested value")]
        return [row for place in range(len(batch)) for row in python_rows(batch.slice(place, 1))]
