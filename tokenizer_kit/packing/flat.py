"""Documents as runs of ids in flat files: the writers for nanoGPT, Megatron and llm.c, and their reader.

`SPLIT.documents` says where each document lies. All of a writer's state is in the job's files.
"""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, OptionError
from ..storage.arrays import Array, offsets_of
from ..storage.jobs import GrowingFile, Job
from ..storage.opened import map_file

SPLITS = ("train", "val")

# Positions count tokens from the start of a split. Only best-fit packing sets `tail`, where the part
# of a document that fills no whole sequence lies.
PLACE = np.dtype([("start", "<i8"), ("tail", "<i8"), ("length", "<u4"), ("source", "<u4")])
MEGATRON_UINT16_PIECES = 65_500
INDEX_ROWS = 1 << 20
LLMC_SHARD_TOKENS = 10**8
LLMC_HEADER_BYTES = 1024
_STAND_IN_TOKENS = 1 << 20
BLOCK_TOKENS = 1 << 24
BLOCK_DOCUMENTS = 1 << 19
_ROUNDS = 8


@dataclass(frozen=True)
class Documents:
    """All ids back to back, and each document's length and the number of its source."""

    ids: Array
    lengths: Array
    sources: Array

    @cached_property
    def offsets(self) -> Array:
        return offsets_of(self.lengths)

    def places(self, starts: Array, tails: Array | int = 0) -> Array:
        places = np.empty(len(self.lengths), PLACE)
        places["start"], places["tail"] = starts, tails
        places["length"], places["source"] = self.lengths, self.sources
        return places


def places_name(split: str) -> str:
    return f"{split}.documents"


def written_places(file: GrowingFile) -> Array:
    file.flush()
    return map_file(file.path, PLACE)


def token_type(format: str, vocab_size: int) -> np.dtype:
    """A type that holds every id, since NumPy would wrap one that does not fit without a word."""
    if format == "megatron":
        return np.dtype("<u2" if vocab_size < MEGATRON_UINT16_PIECES else "<i4")
    if vocab_size <= 1 << 16:
        return np.dtype("<u2")
    if format == "nanogpt":
        raise OptionError(f"nanogpt holds ids up to 65,535, not {vocab_size - 1:,}. Use format='megatron'.")
    return np.dtype("<u4" if format == "llmc" else "<i4")


class FlatWriter:
    """`SPLIT.bin`, all tokens back to back."""

    def __init__(self, job: Job, split: str, dtype: np.dtype, *, scratch: bool = False) -> None:
        self.dtype = dtype
        self.tokens = job.file(f"{split}.bin", scratch=scratch)
        self.places = job.file(places_name(split), scratch=scratch)
        self._job, self._split = job, split

    def add(self, documents: Documents) -> None:
        self.places.write(documents.places(self.tokens.size // self.dtype.itemsize + documents.offsets[:-1]))
        self.tokens.write(documents.ids)

    def finish(self) -> list[dict[str, Any]]:
        """The files of tokens in order, each with the token counts of the parts that are read whole."""
        count = self.tokens.size // self.dtype.itemsize
        return [{"name": f"{self._split}.bin", "tokens": [count]}] if count else []


class NanogptWriter(FlatWriter):
    def finish(self) -> list[dict[str, Any]]:
        """nanoGPT cannot start without tokens in `val.bin`. Those that stand in are no documents."""
        shards, train = super().finish(), self._job.file("train.bin")
        if not shards:
            train.flush()
            self.tokens.write(map_file(train.path, self.dtype)[:_STAND_IN_TOKENS])
        return shards


class MegatronWriter(FlatWriter):
    def finish(self) -> list[dict[str, Any]]:
        if self.tokens.size:
            write_index(self._job.file(f"{self._split}.idx"), written_places(self.places), self.dtype)
        return super().finish()


def write_index(file: GrowingFile, places: Array, dtype: np.dtype) -> None:
    """Megatron's `.idx`, with one sequence for each document."""
    count, code = len(places), 8 if dtype.itemsize == 2 else 4
    parts = [places[start : start + INDEX_ROWS] for start in range(0, count, INDEX_ROWS)]
    file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, count, count + 1))
    for part in parts:
        if (longest := int(part["length"].max())) >= 2**31:
            raise InputError(f"A document has {longest:,} tokens, more than Megatron can index. Split it.")
        file.write(part["length"].astype("<i4"))
    for part in parts:
        file.write((part["start"] * dtype.itemsize).astype("<i8"))
    for start in range(0, count + 1, INDEX_ROWS):
        file.write(np.arange(start, min(start + INDEX_ROWS, count + 1), dtype="<i8"))


class LlmcWriter:
    """`SPLIT_000000.bin` and so on. A document may run on into the next shard."""

    def __init__(self, job: Job, split: str, dtype: np.dtype) -> None:
        self._job, self._split, self._dtype = job, split, dtype
        self._places = job.file(places_name(split))
        self._count = sum(shard["tokens"][0] for shard in self._shards())

    def add(self, documents: Documents) -> None:
        self._places.write(documents.places(self._count + documents.offsets[:-1]))
        ids = documents.ids
        while len(ids):
            number, used = divmod(self._count, LLMC_SHARD_TOKENS)
            file = self._job.file(f"{self._split}_{number:06}.bin")
            if not used:
                file.write(self._header(LLMC_SHARD_TOKENS))
            part, ids = ids[: LLMC_SHARD_TOKENS - used], ids[LLMC_SHARD_TOKENS - used :]
            file.write(part)
            file.flush()
            self._count += len(part)

    def finish(self) -> list[dict[str, Any]]:
        # llm.c's loader stops at a shard that is less than one batch. A tenth of a shard is more than that.
        if len(shards := self._shards()) > 1 and shards[-1]["tokens"][0] < LLMC_SHARD_TOKENS // 10:
            before, last = (self._job.file(shard["name"]) for shard in shards[-2:])
            before.write(map_file(last.path, self._dtype, LLMC_HEADER_BYTES))
            last.scratch = True
            shards = self._shards()
        if self._count % LLMC_SHARD_TOKENS:
            self._job.file(shards[-1]["name"]).replace_header(self._header(shards[-1]["tokens"][0]))
        return shards

    def _shards(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "tokens": [(file.size - LLMC_HEADER_BYTES) // self._dtype.itemsize]}
            for name, file in self._job.files.items()
            if name.startswith(f"{self._split}_") and not file.scratch
        ]

    def _header(self, tokens: int) -> bytes:
        magic, version = (20240520, 1) if self._dtype.itemsize == 2 else (20240801, 7)
        return struct.pack("<3i", magic, version, tokens).ljust(LLMC_HEADER_BYTES, b"\0")


def shuffled(positions: Array, count: int, seed: int) -> Array:
    """Which of `count` documents lies at each of `positions`.

    A Feistel network permutes the numbers below a power of four, and a number that lands past `count`
    goes through again. No random generator is involved, so a seed means the same in every release.
    """
    half = np.uint64(max(4, -(-count.bit_length() // 2)))
    mask = (np.uint64(1) << half) - np.uint64(1)
    keys = np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(8 * _ROUNDS), "<u8")
    numbers, waiting = positions.astype(np.uint64), np.arange(len(positions))
    while len(waiting):
        left, right = numbers[waiting] >> half, numbers[waiting] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        numbers[waiting] = (left << half) | right
        waiting = waiting[numbers[waiting] >= count]
    return numbers.astype(np.int64)


def blocks(spool: FlatWriter, first: int, seed: int | None) -> Iterator[Documents]:
    """The documents from position `first` on. Where a block ends depends only on where it starts."""
    every = written_places(spool.places)
    spool.tokens.flush()
    while first < len(every):
        numbers = np.arange(first, min(first + BLOCK_DOCUMENTS, len(every)))
        places = every[numbers if seed is None else shuffled(numbers, len(every), seed)]
        fitting = np.searchsorted(offsets_of(places["length"]), BLOCK_TOKENS, "right") - 1
        places = places[: max(1, int(fitting))]
        yield Documents(_read(spool, places), places["length"].astype(np.int64), places["source"])
        first += len(places)


def _read(spool: FlatWriter, places: Array) -> Array:
    """One read for each run of neighbours. Mapping the file would make all of it resident."""
    starts, offsets = places["start"], offsets_of(places["length"])
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1] + places["length"][:-1]))
    edges = offsets[np.append(firsts, len(places))].tolist()
    ids = np.empty(offsets[-1], spool.dtype)
    with spool.tokens.path.open("rb") as file:
        for start, low, high in zip(starts[firsts].tolist(), edges, edges[1:], strict=False):
            file.seek(start * ids.itemsize)
            file.readinto(ids[low:high].data)
    return ids
