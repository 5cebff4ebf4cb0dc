"""`manifest.json`: written last, it marks a folder as finished and says what it holds."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..errors import InputError, StorageError
from .files import checksum, write_json

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
ALWAYS_READ_BYTES = 8_000_000
_SAME_MOMENT_NS = 2_000_000_000
DAMAGED = "{} is damaged or is not a tokenizer_kit manifest ({}). Restore it, or remove the folder."

Manifest = dict[str, Any]


class _MissingKey(StorageError, KeyError):
    __str__ = StorageError.__str__


class _Stored(dict[str, Any]):
    """An object in a manifest. A key that was damaged shows when it is missed."""

    def __missing__(self, key: str) -> Any:
        raise _MissingKey(DAMAGED.format(MANIFEST, f"it lacks {key!r}"))


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("tokenizer-kit", "sentencepiece", "pyarrow", "numba")}


def file_record(path: Path) -> dict[str, Any]:
    return {"bytes": path.stat().st_size, "sha256": checksum(path)}


def matches(path: Path, *records: Mapping[str, Any] | None) -> bool:
    """Whether `path` is a file with the content that one of `records` describes."""
    size = path.stat().st_size if path.is_file() else None
    sums = [record["sha256"] for record in records if record and record["bytes"] == size]
    return bool(sums) and checksum(path) in sums


def write_manifest(
    folder: Path, kind: str, names: Iterable[str], content: Mapping[str, Any], file_name: str = MANIFEST
) -> Manifest:
    """Mark `folder` as finished. It holds no time, so equal runs write equal bytes.

    `names` may map each name to its `file_record`, and then no file is read.
    """
    pairs = names.items() if isinstance(names, Mapping) else ()
    known = {name: record for name, record in pairs if isinstance(record, dict)}
    files = {name: known.get(name) or file_record(folder / name) for name in sorted(names)}
    whole = {"format_version": FORMAT_VERSION, "kind": kind, **content, "files": files}
    try:
        manifest = json.loads(json.dumps(whole | {"versions": library_versions()}))
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. A tokenizer's info must hold only JSON values.") from None
    write_json(folder / file_name, manifest)
    return manifest


def read_manifest(folder: Path, file_name: str = MANIFEST) -> Manifest | None:
    """The manifest of a finished folder, or None if there is none."""
    path = folder / file_name
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_bytes(), object_hook=_Stored)
        if (stored := manifest["format_version"]) > FORMAT_VERSION:
            raise StorageError(
                f"{path} has format version {stored}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade tokenizer_kit; nothing was changed."
            )
        if not isinstance(manifest["kind"], str):
            raise ValueError("it has no kind")
        for name, record in manifest["files"].items():
            # A writer removes the files that are listed, so none may lie outside the folder.
            if Path(name).anchor or ".." in Path(name).parts or record["bytes"] < 0 or not record["sha256"]:
                raise ValueError(f"it lists {name!r:.80}")
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise StorageError(DAMAGED.format(path, error)) from error
    return manifest


def damaged_files(folder: Path, manifest: Manifest, *, thorough: bool = False) -> list[str]:
    """The listed files that are missing or altered.

    Unless `thorough`, a large or Parquet file is not read if it has its size and is older than the manifest.
    """
    finished = (folder / MANIFEST).stat()
    # Change times betray an older file moved into place, but in a copy they only tell the order of copying.
    copied = finished.st_ctime_ns - finished.st_mtime_ns > _SAME_MOMENT_NS

    def intact(path: Path, expected: Mapping[str, Any]) -> bool:
        if not path.is_file() or (status := path.stat()).st_size != expected["bytes"]:
            return False
        small = status.st_size <= ALWAYS_READ_BYTES and path.suffix != ".parquet"
        newer = status.st_mtime_ns > finished.st_mtime_ns
        moved_in = not copied and status.st_ctime_ns > finished.st_ctime_ns
        return not (thorough or small or newer or moved_in) or checksum(path) == expected["sha256"]

    return [name for name, expected in manifest["files"].items() if not intact(folder / name, expected)]
