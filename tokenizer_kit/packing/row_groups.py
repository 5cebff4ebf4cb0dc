"""Serves the row groups of packed Parquet to a reader that may jump about."""

import os
import shutil
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from multiprocessing import context, reduction
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ..errors import warn
from ..storage.arrays import Array, offsets_of, to_numpy
from ..storage.opened import Opened

KEPT = 32  # decoded row groups, of about 4 MB each


def _scratch_folder() -> str:
    """Many systems keep /tmp in memory."""
    return os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else "/tmp")


def _decode(files: Opened, name: str, group: int) -> Array:
    with files.reading(name) as path, pq.ParquetFile(path, memory_map=True) as file:
        return to_numpy(file.read_row_group(group, ["input_ids"])["input_ids"].combine_chunks().flatten())


class RowGroups:
    """Gives the ids of each row group of `shards`, which are numbered through all of them.

    The last few are kept in memory. Once one has to be decoded a second time, the reader is not making a
    single pass, and each is copied to a mapped file as it is decoded. That file has no name, so nothing can
    leave it behind. Child processes share it: a group's flag is set after its ids, and all write the same.
    """

    def __init__(self, files: Opened, shards: Sequence[dict[str, Any]], inherited: Any = None) -> None:
        self._arguments, vocab_size = (files, shards), files.manifest["vocab_size"]
        groups = [(shard["name"], group) for shard in shards for group in range(len(shard["tokens"]))]
        sizes = [size for shard in shards for size in shard["tokens"]]
        self._groups, self._starts = groups, offsets_of(np.array(sizes, np.int64)).tolist()
        self._decoded = lru_cache(KEPT)(lambda number: _decode(files, *groups[number]))
        self._seen: set[int] = set()
        self._copying, self._file = False, -1
        self._flags: Array = np.zeros(len(groups), np.uint8)
        if len(groups) > KEPT and hasattr(os, "pwrite"):
            with suppress(OSError):  # the first copy then warns
                self._map(np.dtype(np.uint16 if vocab_size <= 1 << 16 else np.int32), inherited)

    def _map(self, dtype: np.dtype, inherited: Any) -> None:
        """The file takes no room until it is written."""
        self._header = -(-len(self._groups) // 64) * 64
        folder = _scratch_folder()
        with os.fdopen(inherited.detach(), "r+b") if inherited else TemporaryFile(dir=folder) as file:
            if not inherited:
                file.write(bytes(self._header))
                file.truncate(self._header + self._starts[-1] * dtype.itemsize)
            whole = np.asarray(np.memmap(file, np.uint8, "r"))
            self._file = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._file)
        self._flags, self._ids = whole[: self._header], whole[self._header :].view(dtype)

    def __call__(self, number: int) -> Array:
        if self._flags[number]:
            return self._ids[self._starts[number] : self._starts[number + 1]]
        misses = self._decoded.cache_info().misses
        ids = self._decoded(number)
        # Threads may decode one group at the same time, even if all are kept.
        if self._decoded.cache_info().misses > misses and len(self._groups) > KEPT:
            self._copying |= number in self._seen
            self._seen.add(number)
        if self._copying:
            self._copy(number, ids)
        return ids

    def _copy(self, number: int, ids: Array) -> None:
        """The copy takes no more of the disk than it leaves free."""
        with suppress(OSError):
            taken = self._file >= 0 and 512 * os.fstat(self._file).st_blocks
            if self._file >= 0 and taken + 2 * ids.nbytes < shutil.disk_usage(_scratch_folder()).free:
                data = ids.astype(self._ids.dtype)
                place = self._header + self._starts[number] * data.itemsize
                if os.pwrite(self._file, data.data, place) == data.nbytes:
                    os.pwrite(self._file, b"\1", number)
                    return
        warn(
            f"Random reads from this Parquet are slow, since {_scratch_folder()} cannot hold a decoded copy. "
            "Set TMPDIR to a writable folder with room, or pack with format='megatron'."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A process that is being started gets the file. Any other pickle begins its own."""
        starting = self._file >= 0 and context.get_spawning_popen() is not None
        return type(self), (*self._arguments, reduction.DupFd(self._file) if starting else None)
