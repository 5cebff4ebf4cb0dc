"""Files and folders that a killed run does not spoil: atomic writes, their journal, locks and scratch."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import OptionError, StorageError
from ..lazy import pd

PARTIAL = ".partial"
_FORMULA = re.compile(r"\s*[-=+@]")
JOURNAL = ".journal"  # the files that an unfinished stage has completed
_SCHEME = re.compile(r"\s*[a-z][a-z0-9+.-]+:", re.IGNORECASE)  # as a `Path` keeps it: s3:/bucket
_DEPTH = 3  # of a file below its stage's folder
LOCK = ".unfinished.lock"
_ID = "[0-9a-f]" * 12


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Create `folder`, and turn a failure to write there into a `StorageError`."""
    try:
        if any(map(_SCHEME.fullmatch, folder.parts)) and _SCHEME.match(url := os.path.relpath(folder)):
            raise OptionError(f"{url} is a URL, and the kit writes only local files. Give a path.")
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write to {folder}: {error.strerror or error}. Free some space if the disk is full. Else "
            "choose a folder that you can write to, on a file system that has locks."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends without an error."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    with writing(path.parent):
        try:
            yield temporary
            record(temporary, path)
            temporary.replace(path)
        finally:
            with suppress(OSError):
                temporary.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode())


def checksum(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """An apostrophe goes before text that a spreadsheet would take for a formula, such as =1+1."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    guarded = table.astype(object).map(as_text).rename(columns=as_text)
    write_bytes(path, guarded.to_csv(index=False, lineterminator="\r\n").encode())


def record(written: Path, path: Path) -> None:
    """Note that the file `written` is about to become `path`, if that is in an unfinished stage."""
    for folder in path.parents[:_DEPTH]:
        if (folder / JOURNAL).is_file():
            with (folder / JOURNAL).open("ab") as journal:
                journal.write(b"\n" + _entry(path.relative_to(folder), written))
            return


def resume(folder: Path) -> None:
    """Delete each file that was not completed, or was cut or altered since, and go on recording."""
    journal, entries = folder / JOURNAL, set()
    with suppress(FileNotFoundError):
        entries = set(journal.read_bytes().splitlines())
    for path in list(folder.rglob("*")):
        if path != journal and path.is_file() and _entry(path.relative_to(folder), path) not in entries:
            path.unlink()
    journal.touch()


def _entry(name: Path, file: Path) -> bytes:
    status = file.stat()
    return json.dumps([name.as_posix(), status.st_size, status.st_mtime_ns]).encode()


@contextmanager
def holding(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock file, and delete it at the end. Unless `wait`, raise `Timeout` if another run has it."""
    lock = FileLock(path, thread_local=False)
    with writing(path.parent), suppress(Timeout):
        lock.acquire(blocking=wait)
    if not lock.is_locked:
        raise Timeout(str(path))
    try:
        yield
    finally:
        # Deleted while held: filelock makes a waiter that wins a deleted file try again.
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def scratch(home: Path, purpose: str) -> Iterator[Path]:
    """A hidden folder in `home`, deleted at the end. If the run is killed, the next one deletes it."""
    folder = home / f".{purpose}-{uuid.uuid4().hex[:12]}"
    with writing(home):
        for left in scratch_folders(home, purpose):
            with suppress(Timeout, StorageError), holding(left.with_suffix(".lock"), wait=False):
                shutil.rmtree(left, ignore_errors=True)
    with holding(folder.with_suffix(".lock")):
        try:
            with writing(home):
                folder.mkdir()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def scratch_folders(home: Path, purpose: str) -> list[Path]:
    return [lock.with_suffix("") for lock in home.glob(f".{purpose}-{_ID}.lock")]


def is_held(path: Path) -> bool:
    """Whether a living run has this lock file. One that cannot be tried counts as held."""
    try:
        with FileLock(path, blocking=False):
            return False
    except OSError:
        return True
