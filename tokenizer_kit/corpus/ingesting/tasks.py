"""Stores input files as shard stages: one a file, or one for a group of small files."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from ...errors import InputError, StorageError
from ...read.fetching import ensure_copy, remote_hash, with_room
from ...read.files import InputFile
from ...storage.files import checksum, write_bytes, write_json
from ...storage.progress import log
from ...storage.shards import stop_if_cancelled
from ...storage.stages import Stage, fingerprint, run_stage
from ..shards import write_shards
from .contents import Contents, ReadOptions
from .readers import Reader, UnreadableFile
from .revisions import REVISION, Revised, survey

SMALL_BYTES = 256_000
MANY_FILES = 100
FILES_PER_GROUP = 128
SETTLED_NS = 2_000_000_000  # the coarsest clock of common file systems
CHECKPOINT = "checkpoint.json"


class Outcome(NamedTuple):
    """What reading some files showed. It is remembered under their content, so a rerun opens none."""

    revision: int
    columns: list[str]
    doubts: list[str]

    @classmethod
    def of(cls, revision: int, contents: Sequence[Contents]) -> "Outcome":
        columns = {".".join(path): None for one in contents for path in one.columns}
        return cls(revision, list(columns), sorted({doubt for one in contents for doubt in one.doubts}))


Stored = tuple[Stage, Outcome]


def group_files(files: Sequence[InputFile]) -> list[list[InputFile]]:
    """A stage for each of thousands of small files would be slow, so neighbours share one.

    Names decide where a group ends, so a new file changes only the group that it joins.
    """
    small = [not file.compression and file_size(file) < SMALL_BYTES for file in files]
    many, joinable = sum(small) > MANY_FILES, False
    groups: list[list[InputFile]] = []
    for file, is_small in zip(files, small, strict=True):
        if not (joinable and is_small):
            groups.append([])
        groups[-1].append(file)
        joinable = many and is_small and xxhash.xxh3_64_intdigest(file.name.encode()) % FILES_PER_GROUP > 0
    return groups


def file_size(file: InputFile) -> int:
    return _state(file)[0]


def store_files(
    files: Sequence[InputFile],
    *,
    workdir: Path,
    options: ReadOptions,
    shard_bytes: int,
    advance: Callable[[int], None] | None = None,
) -> Stored:
    """The stage that holds the documents of `files`, built unless it is there."""
    if files[0].given:
        options = replace(options, encoding="utf-8")
    with with_room(files, workdir) as placed:
        return _store(placed, workdir, options, shard_bytes, advance)


def _store(
    files: Sequence[InputFile],
    workdir: Path,
    options: ReadOptions,
    shard_bytes: int,
    advance: Callable[[int], None] | None,
) -> Stored:
    states = [_state(file) for file in files]
    left = sum(state[0] for state in states)

    def step(amount: int) -> None:
        nonlocal left
        amount = min(amount, left)
        left -= amount
        if advance:
            advance(amount)

    def check_unchanged() -> None:
        for file, state in zip(files, states, strict=True):
            if _state(file) != state:
                raise InputError(f"{file} changed while it was read. Run again once it is complete.")

    settings = options.settings() | {"shard_bytes": shard_bytes}
    hashed = [(file, _content_hash(file, state, workdir)) for file, state in zip(files, states, strict=True)]
    settings["inputs"] = [[file.name, file.format, file.compression, digest] for file, digest in hashed]
    if any(file.declared for file in files):
        settings["format"] = [file.declared for file in files]
    readers: list[Reader] = []

    def fetch() -> None:
        for file, digest in hashed:
            ensure_copy(file, digest, workdir)

    def surveyed() -> Outcome:
        fetch()
        revisions, contents = zip(*(survey(file, options) for file in files), strict=True)
        check_unchanged()
        return Outcome.of(max(revisions), contents)

    def stage_at(revision: int, watch: bool = False) -> Stage:
        def build(folder: Path) -> dict[str, Any]:
            fetch()
            readers[:] = [Reader(file, options, advance=step, watch=watch) for file in files]
            try:
                write = _build_one if len(files) == 1 else _build_group
                return write(readers, shard_bytes, check_unchanged, folder)
            except Revised:
                readers.clear()
                shutil.rmtree(folder)
                raise

        return run_stage(workdir, "shards", settings, build, revision=revision, scratch=CHECKPOINT)

    memo, known = workdir / "hashes" / fingerprint([REVISION, settings]), None
    with suppress(OSError, ValueError, TypeError):
        known = Outcome(*json.loads(memo.read_bytes()))
    if known or (workdir / "shards" / fingerprint(settings)).exists():
        outcome = known or surveyed()  # Shards of the first revision are judged before they are served.
        stage = stage_at(outcome.revision)
    else:  # New files are judged as they are stored, which for most takes no second pass.
        try:
            stage, revision = stage_at(1, watch=True), 1
        except Revised:
            stage, revision = stage_at(REVISION), REVISION
        outcome = Outcome.of(revision, [reader.contents for reader in readers]) if readers else surveyed()
        if outcome.revision > revision:  # Another run stored them in the meantime.
            stage = stage_at(outcome.revision)
    if not known:
        with suppress(StorageError):  # A work directory that is read-only still serves its stages.
            write_bytes(memo, json.dumps(outcome).encode())
    step(left)
    return stage, outcome


def _build_one(
    readers: list[Reader], shard_bytes: int, check_unchanged: Callable[[], None], folder: Path
) -> dict[str, Any]:
    [reader], workdir = readers, folder.parent.parent
    shards, checksums, reader.notes = _checkpoint(folder)
    after = shards[-1]["last_row"] if shards else 0
    log(workdir, f"Reading {reader.file.name}{f' again after row {after:,}' if after else ''}")
    try:
        for shard in write_shards(folder, reader.tables(after), shard_bytes, first=len(shards)):
            check_unchanged()
            shards.append(shard)
            checksums.append(checksum(folder / shard["name"]))
            write_json(folder / CHECKPOINT, {"shards": shards, "sha256": checksums, "notes": reader.notes})
    except UnreadableFile as error:
        _skip_file(reader, error)
        shards = []
    check_unchanged()
    return _finish(folder, shards, readers)


def _build_group(
    readers: list[Reader], shard_bytes: int, check_unchanged: Callable[[], None], folder: Path
) -> dict[str, Any]:
    def tables() -> Iterator[pa.Table]:
        for reader in readers:
            try:
                yield from list(reader.tables())
            except UnreadableFile as error:
                _skip_file(reader, error)

    log(folder.parent.parent, f"Reading {len(readers)} files from {readers[0].file.name} on")
    shards = list(write_shards(folder, tables(), shard_bytes))
    check_unchanged()
    return _finish(folder, shards, readers)


def _skip_file(reader: Reader, error: UnreadableFile) -> None:
    if reader.options.on_error != "skip":
        raise error
    if reader.watch and survey(reader.file, reader.options)[0] > 1:
        raise Revised
    reader.notes = {error.reason: {"kind": "skipped", "row": None, "count": 1}}


def _finish(folder: Path, shards: list[dict[str, Any]], readers: list[Reader]) -> dict[str, Any]:
    for name in {path.name for path in folder.glob("*.parquet")} - {shard["name"] for shard in shards}:
        (folder / name).unlink()
    notes = [
        {"file": reader.file.name, "reason": reason} | {key: note[key] for key in ("row", "count", "kind")}
        for reader in readers
        for reason, note in sorted(reader.notes.items(), key=lambda item: item[1]["row"])
    ]
    return {"shards": shards, "notes": notes}


def _checkpoint(folder: Path) -> tuple[list[dict[str, Any]], list[str], dict[str, dict[str, Any]]]:
    """The shards, checksums and notes that an interrupted run left, if they are intact."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads((folder / CHECKPOINT).read_bytes())
        if saved["sha256"] == [checksum(folder / shard["name"]) for shard in saved["shards"]]:
            return saved["shards"], saved["sha256"], saved["notes"]
    return [], [], {}


def _state(file: InputFile) -> tuple[int, ...]:
    """Zeros for a file that cannot be reached: reading it says why."""
    if file.remote:
        return (file.remote.size,)
    try:
        status = file.path.stat()
    except OSError:
        return 0, 0, 0, 0
    return status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_ino


def _content_hash(file: InputFile, state: tuple[int, ...], workdir: Path) -> str | None:
    """A large file's hash is remembered under its change time, which no edit can keep.

    Windows reports no such time, so there every file is hashed on every call.
    """
    if file.remote:
        return remote_hash(file, workdir)
    size, changed, *_ = state
    memo = None
    if size >= SMALL_BYTES and os.name != "nt" and time.time_ns() - changed > SETTLED_NS:
        memo = workdir / "hashes" / fingerprint([str(file.path.resolve()), state])
        with suppress(OSError, ValueError):
            if len(known := memo.read_text("ascii")) == 32:
                return known
    digest = xxhash.xxh3_128()
    try:
        with file.open(decompress=False) as stream:
            while block := stream.read(min(size + 1, 1 << 20)):
                stop_if_cancelled()
                digest.update(block)
    except OSError:
        return None
    if memo:
        write_bytes(memo, digest.hexdigest().encode())
    return digest.hexdigest()
