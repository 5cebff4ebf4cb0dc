"""Finds a corpus's record in a work directory, and follows it back through each cleaning."""

import os
from pathlib import Path

import pyarrow.parquet as pq

from ..errors import InputError, StorageError
from ..lazy import pd
from ..storage.manifests import MANIFEST, Manifest, read_manifest
from ..storage.stages import Stage, finished_stage

REMOVED_FILE = "removed.parquet"
REMOVED = ["source", "file", "row", "bytes", "reason", "similarity", "kept_source", "kept_file", "kept_row"]


def read_removed(folder: Path) -> pd.DataFrame:
    tables = [pq.ParquetFile(path).read().to_pandas() for _, path in find_cleanings(folder)]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=REMOVED, dtype=str)
    return table.astype({"row": "int64", "bytes": "int64", "similarity": "float64", "kept_row": "Int64"})


def find_cleanings(folder: Path) -> list[tuple[Path, Path]]:
    """For each cleaning that led to the corpus in `folder`: the corpus before it, and what it removed."""
    workdir, sources = folder.parent.parent, _read_settings(folder)["sources"]
    first = next(at for one in sources for at in one["stages"])
    if not first.startswith("cleaned/"):
        return []
    verdicts = workdir / "verdicts" / _read_settings(workdir / first)["verdicts"]
    screened = workdir / "screened" / _read_settings(verdicts)["screened"]
    before = workdir / "corpus" / _read_settings(screened)["corpus"]
    return [*find_cleanings(before), (before, verdicts / REMOVED_FILE)]


def find_record(folder: Path) -> Path:
    if (manifest := read_manifest(folder)) and manifest["kind"] == "corpus":
        return folder
    records = sorted((folder if folder.name == "corpus" else folder / "corpus").glob(f"*/{MANIFEST}"))
    if not records:
        raise InputError(f"There is no corpus at {folder}. Give a corpus's folder, or its work directory.")
    if len(records) == 1:
        return records[0].parent
    choices = "".join(f"\n  {path.parent}" for path in sorted(records, key=os.path.getmtime, reverse=True))
    raise InputError(f"{folder} holds {len(records)} corpora. Give one; the newest is first:{choices}")


def _read_settings(folder: Path) -> Manifest:
    return (read_manifest(folder) or open_stage(folder).manifest)["settings"]


def open_stage(folder: Path) -> Stage:
    if not (stage := finished_stage(folder)):
        raise StorageError(f"{folder} is missing or damaged. Run ingest, and clean if you did, again.")
    return stage
