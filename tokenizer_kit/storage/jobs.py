"""Output that takes long to write: files that only grow, and checkpoints from which a rerun goes on."""

import hashlib
import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import call
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import StorageError
from .files import LOCK, PARTIAL, write_bytes, write_json, writing
from .manifests import Manifest, damaged_files, read_manifest
from .opened import unmap_files
from .output import CHECKPOINT, WORK, transaction

PACKED_KINDS = ("pack", "retrieval")
_LARGE_BYTES = 1 << 19  # from here on, data is hashed while it is written


class GrowingFile:
    """An append-only binary file that keeps its own checksum, so that nothing is read back at the end."""

    def __init__(self, path: Path, size: int = 0, *, scratch: bool = False) -> None:
        self.path, self.size, self.scratch = path, size, scratch
        self._handle: BinaryIO | None = None
        self._first_header = path.with_suffix(".header")
        with writing(path.parent):
            with path.open("ab") as file:
                file.truncate(size)
            if size and self._first_header.exists():
                with path.open("r+b") as file:
                    file.write(self._first_header.read_bytes())
        self._rehash()

    def _rehash(self) -> None:
        with self.path.open("rb") as file:
            self._hash = hashlib.file_digest(file, "sha256")

    def write(self, data: Any) -> None:
        """Append bytes or a contiguous array."""
        with writing(self.path.parent.parent), ThreadPoolExecutor(1) as beside:
            (beside.submit if memoryview(data).nbytes > _LARGE_BYTES else call)(self._hash.update, data)
            self._handle = self._handle or self.path.open("ab")
            self.size += self._handle.write(data)

    def flush(self) -> None:
        """Make `path` readable. This frees the descriptor too, since a job may have thousands of files."""
        handle, self._handle = self._handle, None
        if handle:
            with writing(self.path.parent.parent):
                handle.close()

    def replace_header(self, header: bytes) -> None:
        """Only after the last checkpoint: a resumed run puts back the header that the checkpoint knew."""
        self.flush()
        with writing(self.path.parent.parent), self.path.open("r+b") as file:
            write_bytes(self._first_header, file.read(len(header)))
            file.seek(0)
            file.write(header)
        self._rehash()

    def record(self) -> dict[str, Any]:
        self.flush()
        return {"bytes": self.size, "sha256": self._hash.hexdigest()}


class Job:
    """What `build` writes to. `state` is the last checkpoint of an interrupted run, or None."""

    def __init__(self, work: Path, identity: Any) -> None:
        self._work, self._identity = work, identity
        self.files: dict[str, GrowingFile] = {}
        self.state: dict[str, Any] | None = None
        with suppress(OSError, ValueError, KeyError, TypeError):
            self._resume(json.loads((work / CHECKPOINT).read_bytes()))
        kept = {file.path for file in self.files.values()}
        if self.state is not None:
            kept.add(work / CHECKPOINT)
        with writing(work):
            for path in set(filter(Path.is_file, work.iterdir())) - kept:
                path.unlink()

    def _resume(self, saved: Mapping[str, Any]) -> None:
        """Checksums, not fsync, guard against what a power cut leaves: a mismatch means a fresh start."""
        if saved["identity"] != self._identity:
            return
        files = {}
        for name, record in saved["files"].items():
            path = self._work / f"{name}{PARTIAL}"
            files[name] = GrowingFile(path, record["bytes"], scratch=name in saved["scratch"])
            if files[name].record() != record:
                return
        self.files, self.state = files, saved["state"]

    def file(self, name: str, *, scratch: bool = False) -> GrowingFile:
        """The file that will be called `name`. A `scratch` file is resumed like the rest, but not kept."""
        if name not in self.files:
            self.files[name] = GrowingFile(self._work / f"{name}{PARTIAL}", scratch=scratch)
        return self.files[name]

    def checkpoint(self, state: Mapping[str, Any]) -> None:
        """Record the files as they are now, with the JSON `state` from which `build` can go on."""
        files = {name: file.record() for name, file in self.files.items()}
        scratch = [name for name, file in self.files.items() if file.scratch]
        saved = {"identity": self._identity, "files": files, "scratch": scratch, "state": state}
        write_json(self._work / CHECKPOINT, saved)


def run_output(
    folder: str | Path,
    kind: str,
    settings: Mapping[str, Any],
    build: Callable[[Job], Mapping[str, Any]],
    *,
    overwrite: bool = False,
) -> Manifest:
    """Return the manifest of `folder`, calling `build(job)` unless the same output is there and intact.

    `settings` holds all that affects the result, the checksums of tokenizer and inputs included.
    `build` writes through `job` and returns more entries for the manifest.
    """
    folder = Path(folder).expanduser().resolve()
    identity = json.loads(json.dumps({"kind": kind, "settings": settings}))

    def usable(found: Manifest) -> bool:
        return identity.items() <= found.items() and not damaged_files(folder, found)

    with suppress(OSError):  # Another run may be replacing the files.
        idle = not (folder / WORK).exists() and not (folder / LOCK).exists()
        if idle and (found := read_manifest(folder)) and usable(found):
            return found
    with transaction(folder, kind, overwrite=overwrite, replaces=PACKED_KINDS) as output:
        if output.earlier and usable(output.earlier):
            return output.earlier
        output.expect(settings)
        job = Job(folder / WORK, identity)
        try:
            content = {"settings": settings, **build(job)}
            unmap_files(folder)
            grown = {file.path: file.record() for file in job.files.values() if not file.scratch}
            return output.publish(content, grown=grown)
        finally:
            for file in job.files.values():
                with suppress(StorageError):
                    file.flush()
