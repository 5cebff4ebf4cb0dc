"""What a work directory holds, and the removal of the stages that are stale."""

import json
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from filelock import Timeout
from pydantic import Field

from ..errors import InputError, StorageError
from ..lazy import pd
from ..options import checked
from .files import JOURNAL, holding, is_held, writing
from .manifests import MANIFEST, fingerprint, read_manifest
from .progress import log
from .stages import is_claimed, living_runs, lock_path, resolve_workdir

DAYS = 7
Days = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_FINGERPRINT = re.compile(r"\b[0-9a-f]{20}\b")
_COLUMNS = {"path": str, "kind": str, "bytes": "int64", "idle_days": float, "state": str}


@checked
def list_workdir(workdir: str | Path | None = None, *, days: Days = DAYS) -> pd.DataFrame:
    """A row for each stage and for all else in the work directory: path, kind, bytes, idle_days, state.

    A stage's state is "stale" if no run has used it for `days`, no living process has used it, and no stage
    that stays was made from it. Nothing is changed.

    >>> set(tk.list_workdir(corpus.workdir).query("kind == 'index'")["state"])
    {'in use'}
    """
    return _survey(resolve_workdir(workdir), days)


@checked
def remove_stale(workdir: str | Path | None = None, *, days: Days = DAYS) -> pd.DataFrame:
    """Delete the stages that `list_workdir` calls stale, and return their rows. It is safe while jobs run.

    >>> int(tk.remove_stale(corpus.workdir, days=30)["bytes"].sum())
    0
    """
    root = resolve_workdir(workdir)
    stale = _survey(root, days).query("state == 'stale'")
    removed = stale.loc[[_remove(root / path, root) for path in stale["path"]]]
    return removed.assign(state="removed").reset_index(drop=True)


def _survey(root: Path, days: float) -> pd.DataFrame:
    """A folder that holds stages has a row for each of its entries, and any other has one as a whole."""
    if not root.is_dir():
        raise InputError(f"There is no work directory at {root}. Give the workdir of your runs.")
    runs, rows = living_runs(root), list[dict[str, Any]]()
    for top in sorted(root.iterdir()):
        stages = {path: _stage(path, runs, days) for path in sorted(top.glob("*")) if not top.is_symlink()}
        for path in stages if any(stages.values()) else [top]:
            row = {"path": path.relative_to(root).as_posix(), "bytes": sum(_sizes(path).values())}
            rows.append(row | (stages.get(path) or {"kind": "other", "state": "kept"}))
    stale = {Path(row["path"]).name: row for row in rows if row["state"] == "stale"}
    staying = [row for row in rows if row["state"] != "stale"]
    while staying:
        for name in stale.keys() & staying.pop().get("inputs", ()):
            stale[name]["state"] = "needed"
            staying.append(stale.pop(name))
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _stage(folder: Path, runs: list[Path], days: float) -> dict[str, Any] | None:
    """None unless the kit made this folder: its name alone does not prove that."""
    if not _FINGERPRINT.fullmatch(folder.name) or folder.is_symlink() or not folder.is_dir():
        return None
    kind, lock = folder.parent.name, lock_path(folder)
    try:
        idle = max(0.0, time.time() - folder.stat().st_mtime) / 86_400
        manifest = read_manifest(folder) or {}
    except (OSError, StorageError):
        return {"kind": kind, "state": "unreadable"}
    settings, unfinished = manifest.get("settings"), (folder / JOURNAL).exists()
    named = (manifest.get("kind"), fingerprint(settings)) == (kind, folder.name)
    if not (named if manifest else unfinished or lock.exists()):
        return None
    state = "recent" if idle < days else "stale"
    if is_claimed(folder, runs) or (not manifest and lock.exists() and is_held(lock)):
        state = "in use"
    # With a journal, the run was killed before it had deleted its scratch files.
    elif manifest and not unfinished and _sizes(folder).keys() - {MANIFEST, *manifest["files"]}:
        state = "kept"
    inputs = _FINGERPRINT.findall(json.dumps(settings))
    return {"kind": kind, "state": state, "idle_days": round(idle, 2), "inputs": inputs}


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


def _sizes(path: Path) -> dict[str, int]:
    """The bytes of each file at or below `path`, by its path from there. Links are not followed."""
    sizes = {}
    for file in [path] if path.is_symlink() or not path.is_dir() else path.rglob("*"):
        with suppress(OSError):  # A running job renames its files.
            if file.is_symlink() or not file.is_dir():
                sizes[file.relative_to(path).as_posix()] = file.lstat().st_size
    return sizes
