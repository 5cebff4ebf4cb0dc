"""Which documents go and why, worked out in DuckDB: a table `verdicts` beside the screened `documents`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...storage.arrays import Array, to_numpy
from ...storage.files import atomic, writing
from ...storage.shards import database
from ..shards import read_group
from ..stored import REMOVED_FILE
from .screening import Part, Workers, write_arrays

_BATCH_ROWS = 100_000
# For each edit: the column of `Corpus.summary` that counts it, and its reason in `Corpus.skipped`.
_EDITS = {
    "repair": ("repaired", "double-encoded text was repaired"),
    "mask_emails": ("masked_emails", "e-mail addresses were masked"),
    "mask_keys": ("masked_keys", "key-like strings were masked"),
}
_COLUMNS = ["id", "source", "file", "row", "bytes", "low", "high", "supplemental", "held_out", "reason"]

GONE = "gone"  # the file of the removed documents' sorted ids

_FILTERED = """
    CREATE TABLE verdicts AS
    SELECT id, reason, NULL::BIGINT AS kept, NULL::DOUBLE AS similarity FROM documents WHERE reason != ''
"""
_COPIES = """
    INSERT INTO verdicts
    WITH firsts AS (
        SELECT low, high, min(id) AS kept, arg_min(held_out, id) AS side
        FROM documents WHERE reason = '' GROUP BY low, high HAVING count(*) > 1
    )
    SELECT id, CASE WHEN $all THEN 'exact copy' ELSE 'copy across the split' END, kept, 1
    FROM documents JOIN firsts USING (low, high)
    WHERE reason = '' AND id != kept AND NOT supplemental AND ($all OR held_out != side)
"""
_SHARED_BANDS = """
    WITH live AS (SELECT * FROM bands ANTI JOIN verdicts USING (id)),
    buckets AS (SELECT key, row_number() OVER () - 1 AS bucket FROM live GROUP BY key HAVING count(*) > 1)
    SELECT id, bucket FROM live JOIN buckets USING (key) ORDER BY id
"""
# The exact copies of a near copy have its text, so they are just as similar to the one that stays.
_NEAR_COPIES = """
    UPDATE verdicts SET reason = 'near copy', kept = near.kept, similarity = near.similarity
    FROM near WHERE verdicts.kept = near.id;
    INSERT INTO verdicts SELECT id, 'near copy', kept, similarity FROM near
"""
_RECORD = """
    SELECT gone.source, gone.file, gone.row, gone.bytes, verdicts.reason, similarity,
        stays.source AS kept_source, stays.file AS kept_file, stays.row AS kept_row
    FROM verdicts JOIN documents gone USING (id) LEFT JOIN documents stays ON stays.id = verdicts.kept
    ORDER BY verdicts.id
"""
_EDITED = """
    SELECT source, file, min(row), count(*) FROM documents ANTI JOIN verdicts USING (id)
    WHERE {} GROUP BY source, file ORDER BY min(id)
"""


def decide(
    parts: Sequence[Part], dedup: Any, similarity: float, workers: Workers, memory_limit: Any, folder: Path
) -> dict[str, Any]:
    """Write the record of removed documents, and `GONE`. With no `dedup`, copies go if they would leak."""
    scratch = folder / "scratch"
    with writing(scratch), database(scratch / "spill", workers.threads, memory_limit) as engine:
        _load(engine, "documents", (read_group(part.path, 0, [*_COLUMNS, *_EDITS]) for part in parts))
        engine.execute(_FILTERED)
        engine.execute(_COPIES, {"all": dedup is not None})
        if dedup == "near":
            from .near import confirm_copies, find_bands

            _load(engine, "bands", find_bands(parts, scratch, workers))
            ids, buckets = _write_columns(engine, _SHARED_BANDS, scratch)
            engine.execute("DROP TABLE bands")
            if len(ids):
                _load(engine, "near", confirm_copies(parts, ids, buckets, scratch, similarity, workers))
                engine.execute(_NEAR_COPIES)
        with atomic(folder / REMOVED_FILE) as path:
            engine.sql(_RECORD).write_parquet(str(path))
        _write_columns(engine, f"SELECT id AS {GONE} FROM verdicts ORDER BY id", folder)
        removed = dict(engine.sql("SELECT reason, count(*) FROM verdicts GROUP BY 1 ORDER BY 1").fetchall())
        [(total,)] = engine.sql("SELECT count(*) FROM documents").fetchall()
        notes = [
            {"source": source, "file": file, "row": row, "reason": reason, "count": count, "kind": kind}
            for edit, (kind, reason) in _EDITS.items()
            for source, file, row, count in engine.sql(_EDITED.format(edit)).fetchall()
        ]
    return {"kept": total - sum(removed.values()), "removed": removed, "notes": notes}


def _load(engine: Any, name: str, tables: Iterable[pa.Table]) -> None:
    for number, rows in enumerate(map(engine.from_arrow, tables)):
        (rows.insert_into if number else rows.create)(name)


def _write_columns(engine: Any, query: str, folder: Path) -> list[Array]:
    """The query's int64 columns, each mapped from a file of its name."""
    reader = engine.sql(query).to_arrow_reader(_BATCH_ROWS)
    batches = ([to_numpy(column) for column in batch.columns] for batch in reader)
    return write_arrays([folder / name for name in reader.schema.names], batches)
