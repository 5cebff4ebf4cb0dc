"""Which notebook wrote which file. A hidden ledger in each folder says so, in the form of a manifest."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from ..errors import StorageError
from .manifests import MANIFEST, Manifest, file_record, read_manifest

LEDGER = ".written.json"
FIGURES = "figures.json"
REPORTS = ("report.md", FIGURES)  # They describe the result beside them.
# Where a notebook with no `output_dir` saves, in the work directory.
_HOMES = {"tokenizer": "train", "evaluation": "evaluate", "probe-results": "probe", "sweep": "sweep"}
_HOMES |= {"adapted": "adapt", "adapted-model": "adapt"}

running = SimpleNamespace(notebook=None)  # The name of the notebook that this process runs.


def read_ledger(folder: Path) -> Manifest:
    """The size, checksum and notebook of each file that a notebook wrote in `folder`."""
    return (read_manifest(folder, LEDGER) or {}).get("files", {})


def own_files(folder: Path) -> set[str]:
    """The paths from `folder` of all that the kit has written there."""
    names = set()
    for name in (MANIFEST, LEDGER):
        with suppress(StorageError, OSError):
            if manifest := read_manifest(folder, name):
                names |= {name, *manifest["files"], *REPORTS}
    return names


def files_of(
    notebook: str, folder: Path, names: Iterable[str] = (), listed: Manifest | None = None
) -> Manifest:
    """The records of the files that `notebook` wrote in `folder`, as they were then.

    A folder of format 1 may have no ledger. A run wrote its figures last, so the reports and tables among
    `names` that are no newer are that run's. So are such files of a manifest, whose records `listed` has.
    """
    ledger, listed = read_ledger(folder), listed or {}
    own = {name: record for name, record in ledger.items() if record.get("notebook") == notebook}
    figures = [] if FIGURES in ledger else [folder / FIGURES]
    if not own and _HOMES.get(folder.name) == notebook:
        figures += folder.parent.glob(f"figures/{notebook}-*.json")
    known = [name for name in names if name in listed or name.endswith((*REPORTS, ".csv", ".parquet"))]
    there = [name for name in known if name not in ledger and (folder / name).is_file()]
    for path in figures if there else ():
        with suppress(OSError, ValueError, LookupError, TypeError):
            if json.loads(path.read_bytes())["notebook"] == notebook:
                older = [name for name in there if (folder / name).stat().st_mtime <= path.stat().st_mtime]
                own |= {name: listed.get(name) or file_record(folder / name) for name in older}
    return own
