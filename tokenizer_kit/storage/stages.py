"""A stage's output is a folder in the work directory, named by a fingerprint of what determines it.

A process claims the stages that it uses, so that no other removes them: it keeps a scratch folder under
`locks/`, with an empty file for each. The system frees its lock when the process ends in any way.
"""

import atexit
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import StorageError
from .files import JOURNAL, PARTIAL, holding, is_held, resume, scratch, scratch_folders, writing
from .manifests import MANIFEST, Manifest, damaged_files, read_manifest, write_manifest
from .manifests import fingerprint as fingerprint
from .progress import log

LOCKS = "locks"
MAX_WORKDIRS = 64  # of one process: each takes a file descriptor

_held: dict[Path, tuple[Path, ExitStack]] = {}
_guard = threading.Lock()


@dataclass(frozen=True)
class Stage:
    folder: Path
    manifest: Manifest


def resolve_workdir(workdir: str | Path | None) -> Path:
    return Path(workdir or os.environ.get("TOKENIZER_KIT_WORKDIR") or "work").expanduser().resolve()


def locked(folder: Path, workdir: Path) -> AbstractContextManager[None]:
    """Wait until no other run writes `folder`. The system frees the lock of a killed run."""
    return holding(workdir / LOCKS / lock_path(folder).name)


def finished_stage(folder: Path) -> Stage | None:
    manifest = read_manifest(folder)
    return Stage(folder, manifest) if manifest and not damaged_files(folder, manifest) else None


def run_stage(
    workdir: Path,
    kind: str,
    settings: Mapping[str, Any],
    build: Callable[[Path], Mapping[str, Any]],
    *,
    revision: int = 1,
    force: bool = False,
    scratch: str | None = None,
) -> Stage:
    """Return the stage for `settings`, calling `build(folder)` unless it is already there and intact.

    `settings` holds all that affects the result, the inputs' fingerprints included. `build` writes its
    files with `atomic` and returns more entries for the manifest, with any `file_record`s that it has
    under "files". Files that it finds in the folder are finished work of an interrupted run, from which it
    may resume. The file or folder called `scratch` is no part of the result, and is deleted at the end.

    Raise `revision` when the same settings come to give another result, so that the old one is not served.
    """
    if revision > 1:
        settings = {**settings, "revision": revision}
    folder = workdir / kind / fingerprint(settings)
    claim(folder)
    with suppress(OSError):  # Another run may be replacing the files.
        if not force and (stage := finished_stage(folder)) and not (folder / JOURNAL).exists():
            return stage
    with locked(folder, workdir):
        if force or not (stage := finished_stage(folder)):
            with writing(folder):
                if force or read_manifest(folder):
                    log(workdir, f"Rebuilding {kind}/{folder.name}: {'as asked' if force else 'damaged'}")
                    # The journal goes first: without it, no file passes for an interrupted run's work.
                    _delete([folder / JOURNAL, folder / MANIFEST, *folder.iterdir()])
                resume(folder)
            content = build(folder)
            with writing(folder):
                _delete(folder.rglob(f".*{PARTIAL}"))  # what a killed worker was writing
                paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
                names = [path.as_posix() for path in paths if path.parts[0] not in (scratch, JOURNAL)]
                files = {name: content.get("files", {}).get(name) for name in names}
                stage = Stage(folder, write_manifest(folder, kind, files, {"settings": settings, **content}))
        with writing(folder):
            _delete(folder / name for name in (scratch, JOURNAL) if name)
        return stage


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def lock_path(stage: Path) -> Path:
    return stage.parent.parent / LOCKS / f"{stage.parent.name}-{stage.name}"


def claim(stage: Path) -> None:
    """Mark a stage as used now, and until this process ends. A read-only folder stops nothing."""
    lock = lock_path(stage)
    with _guard, suppress(OSError, StorageError):
        folder, stack = _held.pop(lock.parent, (None, ExitStack()))
        if folder is None or not folder.is_dir():
            stack.close()
            folder = stack.enter_context(scratch(lock.parent, "run"))
        _held[lock.parent] = folder, stack
        release(keep=MAX_WORKDIRS)
        (folder / lock.name).touch()
    with suppress(OSError):
        os.utime(stage)


def is_claimed(stage: Path, runs: list[Path]) -> bool:
    return any((run / lock_path(stage).name).exists() for run in runs)


def living_runs(workdir: Path) -> list[Path]:
    return [run for run in scratch_folders(workdir / LOCKS, "run") if is_held(run.with_suffix(".lock"))]


@atexit.register
def release(keep: int = 0) -> None:
    """Give up this process's claims, but for those in the `keep` work directories that it used last."""
    while len(_held) > keep:
        _held.pop(next(iter(_held)))[1].close()
