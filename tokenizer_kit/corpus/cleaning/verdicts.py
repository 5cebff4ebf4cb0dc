"""Which documents go and why, worked out in DuckDB, and the record that names them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...storage.arrays import Array, joined, offsets_of, to_arrow, to_numpy
from ...storage.files import atomic, writing
from ...storage.shards import Workers, database, map_shards, scan_parquet
from ..shards import GROUP_ROWS, WRITING, read_group
from ..stored import REMOVED, REMOVED_FILE
from .filters import REASONS
from .screening import ROW_BITS, Part, write_arrays

_BATCH_ROWS = 100_000
# For each edit: the column of `Corpus.summary` that counts it, and its reason in `Corpus.skipped`.
_EDITS = {
    "repair": ("repaired", "double-encoded text was repaired"),
    "mask_emails": ("masked_emails", "e-mail addresses were masked"),
    "mask_keys": ("masked_keys", "key-like strings were masked"),
}
_REASONS = (*REASONS, "exact copy", "copy across the split", "near copy")
_EXACT, _ACROSS, _NEAR = range(len(REASONS), len(_REASONS))

GONE = "gone"  # the file of the removed documents' sorted ids

_FILTERED = """
    CREATE TABLE verdicts AS
    SELECT id, reason::BIGINT AS reason, -1::BIGINT AS kept, 1::DOUBLE AS similarity
    FROM documents WHERE reason != 0
"""
_COPIES = """
    INSERT INTO verdicts
    WITH firsts AS (
        SELECT low, high, min(id) AS kept, arg_min(held_out, id) AS side
        FROM documents WHERE reason = 0 GROUP BY low, high HAVING count(*) > 1
    )
    SELECT id, {reason}, kept, 1
    FROM documents JOIN firsts USING (low, high)
    WHERE reason = 0 AND id != kept AND NOT supplemental AND ({every} OR held_out != side)
"""
_SHARED_BANDS = """
    WITH live AS (SELECT * FROM bands ANTI JOIN verdicts USING (id)),
    buckets AS (SELECT key, row_number() OVER () - 1 AS bucket FROM live GROUP BY key HAVING count(*) > 1)
    SELECT id, bucket FROM live JOIN buckets USING (key) ORDER BY id
"""
# The exact copies of a near copy have its text, so they are just as similar to the one that stays.
_NEAR_COPIES = f"""
    UPDATE verdicts SET reason = {_NEAR}, kept = near.kept, similarity = near.similarity
    FROM near WHERE verdicts.kept = near.id;
    INSERT INTO verdicts SELECT id, {_NEAR}, kept, similarity FROM near
"""
_SORTED = f"SELECT id AS {GONE}, reason, kept, similarity FROM verdicts ORDER BY id"
_EDITED = "SELECT id AS {0} FROM documents ANTI JOIN verdicts USING (id) WHERE documents.{0} ORDER BY id"


def decide(
    parts: Sequence[Part], dedup: Any, similarity: float, workers: Workers, memory_limit: Any, folder: Path
) -> dict[str, Any]:
    """Write the record of removed documents, and `GONE`. With no `dedup`, copies go if they would leak."""
    scratch = folder / "scratch"
    with writing(scratch), database(scratch / "spill", workers.threads, memory_limit) as engine:
        scan_parquet(engine, (part.path for part in parts)).create_view("documents")
        engine.execute(_FILTERED)
        engine.execute(_COPIES.format(every=bool(dedup), reason=_EXACT if dedup else _ACROSS))
        if dedup == "near":
            from .near import confirm_copies, find_bands

            _load(engine, "bands", find_bands(parts, scratch, workers))
            ids, buckets = _write_columns(engine, _SHARED_BANDS, scratch)
            engine.execute("DROP TABLE bands")
            if len(ids):
                _load(engine, "near", confirm_copies(parts, ids, buckets, scratch, similarity, workers))
                engine.execute(_NEAR_COPIES)
        places, verdicts = Places(parts, scratch, workers.threads), _write_columns(engine, _SORTED, scratch)
        notes = [
            note | dict(zip(("kind", "reason"), _EDITS[edit], strict=True))
            for edit in parts[0].edits
            for note in places.count_by_file(*_write_columns(engine, _EDITED.format(edit), scratch))
        ]
        places.write_removed(folder / REMOVED_FILE, _REASONS, verdicts)
        write_arrays([folder / GONE], [verdicts[:1]])
    counts = sorted(zip(_REASONS, np.bincount(verdicts[1]).tolist(), strict=False))
    removed = {reason: count for reason, count in counts if count}
    return {"kept": places.total - len(verdicts[0]), "removed": removed, "notes": notes}


def _load(engine: Any, name: str, tables: Iterable[pa.Table]) -> None:
    for number, rows in enumerate(map(engine.from_arrow, tables)):
        (rows.insert_into if number else rows.create)(name)


def _write_columns(engine: Any, query: str, folder: Path) -> list[Array]:
    """The query's columns, each mapped as int64 from a file of its name."""
    reader = engine.sql(query).to_arrow_reader(_BATCH_ROWS)
    batches = ([to_numpy(column) for column in batch.columns] for batch in reader)
    return write_arrays([folder / name for name in reader.schema.names], batches)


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
    read_group(part.path)  # DuckDB has read it without checking its sums
    table = read_group(part.chunk.path, part.chunk.group, ["file", "row", "bytes"])
    files = table["file"].combine_chunks().dictionary_encode()
    return part.chunk.source, files, to_numpy(table["row"]), to_numpy(table["bytes"])
