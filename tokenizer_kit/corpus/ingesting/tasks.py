"""Stores input files as shard stages: one a file, or one for a group of small files."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from ...errors import InputError, StorageError
from ...read.files import InputFile
from ...storage.files import scratch, write_bytes, write_json, writing
from ...storage.progress import log
from ...storage.shards import map_here, stop_if_cancelled
from ...storage.stages import Stage, fingerprint, run_stage
from ..shards import list_shards, write_shards
from .contents import ReadOptions
from .readers import Reader, UnreadableFile

REVISION = 5
FINISHED = "finished"  # the folder with a checkpoint for each shard
HASHED_BYTES = 4_000_000  # at a time
SMALL_BYTES = 256_000
MANY_FILES = 100
FILES_PER_GROUP = 128
SETTLED_NS = 2_000_000_000  # the coarsest clock of common file systems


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
    workdir: Path, options: ReadOptions, shard_bytes: int, advance: Any, files: Sequence[InputFile]
) -> Stage:
    """The stage that holds the documents of `files`, built unless it is there. `advance` may be None."""
    options = replace(options, encoding="utf-8") if files[0].given else options
    states = [_state(file) for file in files]
    done = 0
    for file, state in zip(files, states, strict=True):
        if file.size not in (None, state[0]):  # `on_error="skip"` would leave out a sound file.
            raise StorageError(
                f"A worker cannot see {file}, or sees it with another size. "
                "Keep the input on storage that every worker mounts under the same path."
            )

    def reach(position: int) -> None:
        nonlocal done
        if advance and position > done:
            advance(position - done)
            done = position

    def check_unchanged() -> None:
        for file, state, digest in zip(files, states, digests, strict=True):
            absent = file.remote and not file.path.exists()
            if _state(file) != state or (absent and _hash_content(file, None, workdir) != digest):
                raise InputError(f"{file} changed while it was read. Run again once it is complete.")

    def build(folder: Path) -> dict[str, Any]:
        check_unchanged()  # which also downloads a file whose hash was remembered
        readers = [Reader(file, options, reach=reach) for file in files]
        return _write_stage(folder, readers, shard_bytes, check_unchanged)

    with ExitStack() as stack:
        if any(file.remote for file in files):
            copies = stack.enter_context(scratch(workdir / "downloads", "remote"))
            files = [replace(f, path=copies / str(n)) if f.remote else f for n, f in enumerate(files)]
        digests = [_hash_content(file, _version(file), workdir) for file in files]
        inputs = [[file.name, file.format, file.compression, file.declared] for file in files]
        settings = asdict(options) | {"shard_bytes": shard_bytes, "inputs": inputs, "hashes": digests}
        del settings["batch_size"]  # which does not affect the result
        stage = run_stage(workdir, "shards", settings, build, revision=REVISION, scratch=FINISHED)
    reach(sum(state[0] for state in states))
    return stage


def _write_stage(
    folder: Path, readers: list[Reader], shard_bytes: int, check_unchanged: Callable[[], None]
) -> dict[str, Any]:
    """A file by itself resumes after its last recorded shard. A group of small ones is read anew."""
    first, alone = readers[0], len(readers) == 1
    shards: list[Any] = []
    while alone and (checkpoint := folder / FINISHED / str(len(shards))).exists():
        shard, notes = json.loads(checkpoint.read_bytes())
        if not (folder / shard[0]["name"]).exists():  # The stage's journal has removed what is not intact.
            break
        shards.append(shard)
        first.notes = notes
    after = shards[-1][0]["last_row"] if shards else 0
    what = first.file.name if alone else f"{len(readers)} files from {first.file.name} on"
    log(folder.parent.parent, f"Reading {what}{f' again after row {after:,}' if after else ''}")

    def whole_files() -> Iterator[pa.Table]:
        for reader in readers:
            with suppress(UnreadableFile):
                yield from list(reader.tables())

    tables = first.tables(after) if alone else whole_files()
    written = write_shards(folder, tables, shard_bytes, first=len(shards), threads=first.file.threads)
    try:
        with closing(written):
            for shard in written:
                check_unchanged()
                write_json(folder / FINISHED / str(len(shards)), [shard, first.notes])
                shards.append(shard)
    except UnreadableFile:
        shards = []
    check_unchanged()
    for name in {path.name for path in folder.glob("*.parquet")} - {entry["name"] for entry, _ in shards}:
        (folder / name).unlink()
    notes = [
        {"file": reader.file.name, "reason": reason, "row": note["row"], "count": note["count"]}
        for reader in readers
        for reason, note in sorted(reader.notes.items(), key=lambda item: item[1]["row"])
    ]
    columns = list({".".join(path): None for reader in readers for path in reader.contents.columns})
    chats = [reader.file.name for reader in readers if reader.contents.chats]
    return list_shards(shards) | {"notes": notes, "columns": columns, "chats": chats}


def _state(file: InputFile) -> tuple[int, ...]:
    """Zeros for a file that cannot be reached: reading it says why."""
    if file.remote:
        return (file.remote.measure(),)
    try:
        status = file.path.stat()
    except OSError:
        return 0, 0, 0, 0
    return status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_ino


def _version(file: InputFile) -> Any:
    """What stands for the content, if anything: the server's mark, or a change time, which no edit keeps.

    Windows reports no such time, so there every file is hashed on every call.
    """
    if file.remote:
        return file.remote.identify()
    state = _state(file)
    settled = state[0] >= SMALL_BYTES and os.name != "nt" and time.time_ns() - state[1] > SETTLED_NS
    return settled and [str(file.path.resolve()), state]


def _hash_content(file: InputFile, version: Any, workdir: Path) -> str | None:
    """The hash that is remembered for `version`, or else that of the file, which is downloaded if remote."""
    with suppress(OSError, ValueError):
        if version and len(known := (workdir / "hashes" / fingerprint([version])).read_text("ascii")) == 32:
            return known
    if file.remote:
        log(workdir, f"Downloading {file}")
        with writing(file.path.parent), file.path.open("w+b") as copy:
            version = file.remote.fetch(copy)
    digest = xxhash.xxh3_128()
    try:
        with file.open_stored() as stream:
            size = stream.size()

            def hash_block(at: int) -> bytes:
                return xxhash.xxh3_128_digest(stream.read_at(min(HASHED_BYTES, size - at), at))

            for block in map_here(hash_block, [*range(0, size, HASHED_BYTES)], file.threads):
                stop_if_cancelled()
                digest.update(block)
    except OSError:
        return None
    if version:
        write_bytes(workdir / "hashes" / fingerprint([version]), digest.hexdigest().encode())
    return digest.hexdigest()
