"""Finds a corpus's record in a work directory, and follows it back through each cleaning."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError, StorageError
from ..lazy import pd
from ..storage.manifests import MANIFEST, Manifest, read_manifest
from ..storage.stages import Stage, finished_stage

REMOVED_FILE = "removed.parquet"
REMOVED = pa.schema(
    {
        "source": pa.large_string(),
        "file": pa.large_string(),
        "row": pa.int64(),
        "bytes": pa.int64(),
        "reason": pa.large_string(),
        "similarity": pa.float64(),
        "kept_source": pa.large_string(),
        "kept_file": pa.large_string(),
        "kept_row": pa.int64(),
    }
)


def read_removed(folder: Path) -> pd.DataFrame:
    tables = [pq.ParquetFile(path).read().cast(REMOVED) for _, path in find_cleanings(folder)]
    return pa.concat_tables([REMOVED.empty_table(), *tables]).to_pandas().astype({"kept_row": "Int64"})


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
    choices = []
    for path in sorted(records, key=lambda path: -path.stat().st_mtime):
        settings = _read_settings(path.parent)
        cleaned = any(at.startswith("cleaned/") for one in settings["sources"] for at in one["stages"])
        names = ", ".join(one["name"] for one in settings["sources"])
        choices.append(
            f"\n  {path.parent} ({names:.100}; held_out={settings['held_out']}{'; cleaned' * cleaned})"
        )
    raise InputError(
        f"{folder} holds {len(records)} corpora. Give one; the newest is first:{''.join(choices)}"
    )


def _read_settings(folder: Path) -> Manifest:
    return (read_manifest(folder) or open_stage(folder).manifest)["settings"]


def open_stage(folder: Path) -> Stage:
    if not (stage := finished_stage(folder)):
        raise StorageError(f"{folder} is missing or damaged. Run ingest, and clean if you did, again.")
    return stage
