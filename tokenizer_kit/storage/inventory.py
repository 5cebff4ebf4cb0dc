"""What a work directory holds, and the removal of the stages that are stale."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from filelock import Timeout
from pydantic import Field

from ..errors import InputError, StorageError
from ..lazy import pd
from ..options import checked
from .files import JOURNAL, holding, is_held, writing
from .manifests import MANIFEST, Manifest, fingerprint, read_manifest
from .progress import log
from .stages import is_claimed, living_runs, lock_path, resolve_workdir

DAYS = 7
Days = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_FINGERPRINT = re.compile(r"\b[0-9a-f]{20}\b")
_COLUMNS = {"path": str, "kind": str, "bytes": "int64", "idle_days": float, "state": str}


@dataclass
class _Entry:
    path: Path
    kind: str
    state: str
    idle_days: float | None = None
    inputs: frozenset[str] = frozenset()


@checked
def list_workdir(workdir: str | Path | None = None, *, days: Days = DAYS) -> pd.DataFrame:
    """A row for each stage and for all else in the work directory: path, kind, bytes, idle_days, state.

    A stage's state is "stale" if no run has used it for `days`, no living process has used it, and no stage
    that stays was made from it. Nothing is changed.

    >>> set(tk.list_workdir(corpus.workdir).query("kind == 'index'")["state"])
    {'in use'}
    """
    root = resolve_workdir(workdir)
    return _table([_row(root, entry) for entry in _survey(root, days)])


@checked
def remove_stale(workdir: str | Path | None = None, *, days: Days = DAYS) -> pd.DataFrame:
    """Delete the stages that `list_workdir` calls stale, and return their rows. It is safe while jobs run.

    >>> int(tk.remove_stale(corpus.workdir, days=30)["bytes"].sum())
    0
    """
    root = resolve_workdir(workdir)
    rows = [_row(root, entry) for entry in _survey(root, days) if entry.state == "stale"]
    return _table([row | {"state": "removed"} for row in rows if _remove(root / row["path"], root)])


def _survey(root: Path, days: float) -> list[_Entry]:
    if not root.is_dir():
        raise InputError(f"There is no work directory at {root}. Give the workdir of your runs.")
    runs = living_runs(root)
    entries = [entry for top in sorted(root.iterdir()) for entry in _entries(top, runs, days)]
    stale = {entry.path.name: entry for entry in entries if entry.state == "stale"}
    staying = [entry for entry in entries if entry.state != "stale"]
    while staying:
        for name in staying.pop().inputs & stale.keys():
            stale[name].state = "needed"
            staying.append(stale.pop(name))
    return entries


def _entries(top: Path, runs: list[Path], days: float) -> Iterator[_Entry]:
    """The stages in `top` and what lies beside them, or else `top` as a whole."""
    inside = []
    with suppress(OSError):
        inside = [] if top.is_symlink() else sorted(top.iterdir())
    stages = {path: _stage(path, runs, days) for path in inside}
    if any(stages.values()):
        yield from (stage or _Entry(path, "other", "kept") for path, stage in stages.items())
    else:
        yield _Entry(top, "other", "kept")


def _stage(folder: Path, runs: list[Path], days: float) -> _Entry | None:
    """None unless the kit made this folder: its name alone does not prove that."""
    if not _FINGERPRINT.fullmatch(folder.name) or folder.is_symlink() or not folder.is_dir():
        return None
    kind, lock = folder.parent.name, lock_path(folder)
    try:
        idle = max(0.0, time.time() - folder.stat().st_mtime) / 86_400
        manifest = read_manifest(folder)
    except (OSError, StorageError):
        return _Entry(folder, kind, "unreadable")
    if manifest is None and not ((folder / JOURNAL).exists() or lock.exists()):
        return None
    settings = manifest.get("settings") if manifest else None
    if manifest and (manifest["kind"], fingerprint(settings)) != (kind, folder.name):
        return None
    if is_claimed(folder, runs) or (not manifest and lock.exists() and is_held(lock)):
        state = "in use"
    elif manifest and _has_other_files(folder, manifest):
        state = "kept"
    else:
        state = "recent" if idle < days else "stale"
    return _Entry(folder, kind, state, round(idle, 2), frozenset(_FINGERPRINT.findall(json.dumps(settings))))


def _has_other_files(folder: Path, manifest: Manifest) -> bool:
    names = {path.relative_to(folder).as_posix() for path in _files(folder)}
    # With a journal, the run was killed before it had deleted its scratch files.
    return JOURNAL not in names and not names <= {MANIFEST, *manifest["files"]}


def _remove(folder: Path, root: Path) -> bool:
    """A run claims a stage and then reads its manifest, so this hides the manifest and then reads the claims.

    Either the claim is seen here, or the run finds no manifest, waits for the lock and builds the stage anew.
    """
    manifest, hidden = folder / MANIFEST, folder / f".{MANIFEST}"
    with suppress(Timeout), holding(lock_path(folder), wait=False):
        if not folder.is_dir():
            return False
        with writing(folder):
            with suppress(FileNotFoundError):
                manifest.replace(hidden)
            if is_claimed(folder, living_runs(root)):
                with suppress(FileNotFoundError):
                    hidden.replace(manifest)
                return False
            shutil.rmtree(folder)
        log(root, f"Removed {folder.parent.name}/{folder.name}")
        return True
    return False


def _files(path: Path) -> list[Path]:
    """Links are not followed."""
    found = [path] if path.is_symlink() or not path.is_dir() else path.rglob("*")
    return [each for each in found if each.is_symlink() or not each.is_dir()]


def _row(root: Path, entry: _Entry) -> dict[str, Any]:
    size = 0
    for file in _files(entry.path):
        with suppress(OSError):  # A running job renames its files.
            size += file.lstat().st_size
    values = entry.path.relative_to(root).as_posix(), entry.kind, size, entry.idle_days, entry.state
    return dict(zip(_COLUMNS, values, strict=True))


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
