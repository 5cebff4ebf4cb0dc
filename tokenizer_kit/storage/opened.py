"""Finished output that is open for reading. It never mixes its files with those of a later run."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet, proxy

import numpy as np

from ..errors import InputError, NoSuchItem, StorageError
from .arrays import Array
from .manifests import DAMAGED, MANIFEST, Manifest, damaged_files, read_manifest

OPEN_FILES = 32

_open: WeakSet["Opened"] = WeakSet()


class NoOutput(InputError, StorageError):
    """The path may be wrong, or the run that wrote there unfinished."""


class Opened:
    """The files that `manifest` lists. `array(name, dtype, offset)` maps one, and a pickle holds none."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest, self._seen = folder, manifest, (0, 0)
        # A proxy, since a cycle would keep files open.
        self.array = lru_cache(OPEN_FILES)(partial(Opened._map, proxy(self)))
        _open.add(self)

    @classmethod
    def at(cls, folder: str | Path, kind: str, step: str) -> Self:
        """Open the finished, intact output of the function called `step`."""
        folder = Path(folder).expanduser().resolve()
        manifest = read_manifest(folder)
        if not manifest or manifest["kind"] != kind:
            cause = f"the output of another step ({manifest['kind']})" if manifest else f"no {MANIFEST}"
            raise NoOutput(
                f"{folder} holds no finished output of {step}: it has {cause}. "
                "Check the path; if a run was interrupted, run it again to finish it."
            )
        if damaged := damaged_files(folder, manifest):
            raise StorageError(
                f"{folder / damaged[0]} is missing or altered. Run {step} again with overwrite=True."
            )
        try:
            return cls(folder, manifest)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise StorageError(DAMAGED.format(folder / MANIFEST, error)) from None

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yield a file's path, and check afterwards: a rewrite takes the manifest away before any file."""
        try:
            yield self.folder / name
        finally:
            if not self._is_current():
                raise StorageError(f"{self.folder} has changed since it was opened. Open it again.") from None

    def _is_current(self) -> bool:
        with suppress(OSError):
            now = operator.attrgetter("st_ino", "st_ctime_ns")((self.folder / MANIFEST).stat())
            if now == self._seen or (read_manifest(self.folder) or {}).get("files") == self.manifest["files"]:
                self._seen = now
                return True
        return False

    def _map(self, name: str, dtype: np.dtype, offset: int = 0) -> Array:
        with self.reading(name) as path:
            return map_file(path, dtype, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.manifest)


def unmap_files(folder: Path) -> None:
    """Make this process let go of the files in `folder`, since Windows cannot replace one that is mapped."""
    for opened in list(_open):
        if opened.folder == folder:
            opened.array.cache_clear()


def pick(items: Any, number: int, noun: str, where: object, hint: str = "") -> Any:
    """`items[number]`, or else an error that names the `noun` and `where` it was looked for."""
    try:
        return items[operator.index(number)]
    except (IndexError, TypeError, OverflowError):
        problem = f"There is no {noun} {number!r:.80} in {where}, which has {len(items):,}, numbered from 0."
        raise NoSuchItem(problem + hint) from None


def map_file(path: Path, dtype: np.dtype, offset: int = 0) -> Array:
    """A file as a read-only array. An empty one cannot be mapped."""
    if path.stat().st_size == offset:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, "r", offset))
