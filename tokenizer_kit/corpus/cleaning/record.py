"""Names the documents that cleaning removed or edited, by their source, file and row."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...storage.arrays import Array, joined, offsets_of, to_arrow, to_numpy
from ...storage.files import atomic
from ...storage.shards import map_shards
from ..shards import GROUP_ROWS, WRITING, read_group
from ..stored import REMOVED
from .screening import ROW_BITS, Part, write_arrays


class Places:
    """Where each document came from. A join to millions of verdicts would take longer than all else."""

    def __init__(self, parts: Sequence[Part], scratch: Path, threads: int) -> None:
        numbers, counts = dict[tuple[str, str], int](), []

        def columns() -> Iterator[list[Array]]:
            for source, files, *rest in map_shards(_read_places, parts, threads=threads):
                names = ((source, name) for name in files.dictionary.to_pylist())
                own = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)
                counts.append(len(files))
                yield [own[to_numpy(files.indices)], *rest]

        self._columns = write_arrays([scratch / name for name in ("files", "rows", "bytes")], columns())
        self._names, self._starts, self.total = list(numbers), offsets_of(np.array(counts)), sum(counts)

    def _find(self, ids: Array) -> list[Array]:
        """The number of each one's source and file, its row and its bytes."""
        at = self._starts[ids >> ROW_BITS] + (ids & (1 << ROW_BITS) - 1)
        return [column[at] for column in self._columns]

    def count_by_file(self, ids: Array) -> Iterator[dict[str, Any]]:
        files, rows, _ = self._find(ids)
        for file, first, count in np.transpose(np.unique(files, True, return_counts=True)).tolist():
            source, name = self._names[file]
            yield {"source": source, "file": name, "row": int(rows[first]), "count": count}

    def write_removed(self, target: Path, reasons: Sequence[str], verdicts: Sequence[Array]) -> None:
        """`verdicts` are ids, places in `reasons`, the ids that stayed or else -1, and their similarities."""
        columns = (*zip(*self._names, strict=True), reasons)
        *names, why = (joined([*map(str.encode, some)]).dictionary_encode() for some in columns)

        def table(start: int) -> pa.Table:
            ids, codes, kept, similarity = (column[start : start + GROUP_ROWS] for column in verdicts)
            file, row, size, code = map(to_arrow, (*self._find(ids), codes))
            stays = map(to_arrow, (similarity.view(np.float64), *self._find(np.maximum(kept, 0))[:2]))
            near, other, at = (pc.if_else(to_arrow(kept < 0), pa.nulls(len(ids)), one) for one in stays)
            gone = [*(some.take(file) for some in names), row, size, why.take(code), near]
            return pa.Table.from_arrays([*gone, *(some.take(other) for some in names), at], REMOVED)

        options = WRITING | {"store_schema": False, "use_dictionary": [*REMOVED[:2], *REMOVED[4:8]]}
        with atomic(target) as path, pq.ParquetWriter(path, table(0).schema, **options) as writer:
            for start in range(0, len(verdicts[0]), GROUP_ROWS):
                writer.write_table(table(start))


def _read_places(part: Part) -> tuple[Any, ...]:
    read_group(part.path, 0, None)  # DuckDB has read it without checking its sums
    table = read_group(part.chunk.path, part.chunk.group, ["file", "row", "bytes"])
    files = table["file"].combine_chunks().dictionary_encode()
    return part.chunk.source, files, to_numpy(table["row"]), to_numpy(table["bytes"])
