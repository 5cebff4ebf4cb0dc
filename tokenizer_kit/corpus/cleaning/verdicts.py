"""Which documents go and why, worked out in DuckDB: a table `verdicts` beside the screened `documents`."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...storage.arrays import Array, to_numpy
from ...storage.files import atomic
from ..shards import read_group
from .screening import Part

_BATCH_ROWS = 100_000
# For each edit: the column of `Corpus.summary` that counts it, and its reason in `Corpus.skipped`.
_EDITS = {
    "repair": ("repaired", "double-encoded text was repaired"),
    "mask_emails": ("masked_emails", "e-mail addresses were masked"),
    "mask_keys": ("masked_keys", "key-like strings were masked"),
}
_COLUMNS = ["id", "source", "file", "row", "bytes", "low", "high", "supplemental", "held_out", "reason"]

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


def load(database: Any, name: str, tables: Iterable[pa.Table]) -> bool:
    """Make a table of `tables`, one at a time, and say whether there were any."""
    created = False
    for table in tables:
        rows = database.from_arrow(table)
        (rows.insert_into if created else rows.create)(name)
        created = True
    return created


def judge(database: Any, parts: Sequence[Part], *, all_copies: bool) -> None:
    """Filtered documents and exact copies go; unless `all_copies`, only those that would leak."""
    load(database, "documents", (read_group(part.path, 0, [*_COLUMNS, *_EDITS]) for part in parts))
    database.execute(_FILTERED)
    database.execute(_COPIES, {"all": all_copies})


def add_near_copies(database: Any, tables: Iterable[pa.Table]) -> None:
    if load(database, "near", tables):
        database.execute(_NEAR_COPIES)


def write_record(database: Any, path: Path) -> None:
    reader = database.sql(_RECORD).to_arrow_reader(_BATCH_ROWS)
    with atomic(path) as temporary, pq.ParquetWriter(temporary, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)


def edit_notes(database: Any) -> list[dict[str, Any]]:
    """How many of the documents that stay each edit changed, by file."""
    return [
        {"source": source, "file": file, "row": row, "reason": reason, "count": count, "kind": kind}
        for edit, (kind, reason) in _EDITS.items()
        for source, file, row, count in database.sql(
            f"""SELECT source, file, min(row), count(*) FROM documents ANTI JOIN verdicts USING (id)
            WHERE {edit} GROUP BY source, file ORDER BY min(id)"""
        ).fetchall()
    ]


def write_columns(database: Any, query: str, folder: Path) -> list[Array]:
    """The query's int64 columns, each mapped from a file of its name."""
    reader = database.sql(query).to_arrow_reader(_BATCH_ROWS)
    paths = [folder / name for name in reader.schema.names]
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for batch in reader:
            for file, column in zip(files, batch.columns, strict=True):
                file.write(to_numpy(column).tobytes())
    return [mapped(path) for path in paths]


def mapped(path: Path, dtype: Any = np.int64) -> Array:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)
