"""Writes `input_ids` as Parquet: a row for each document, or sequences of one length.

A token that has no loss comes as the complement of its id, so it needs no second array on its way here.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..storage.arrays import Array, offsets_of, to_arrow
from ..storage.jobs import Job
from ..storage.shards import map_here, stop_if_cancelled
from .flat import Documents, places_name

GROUP_TOKENS = 1 << 20
NO_LOSS = -100


class ParquetWriter:
    """Each block of documents becomes a file, at the next `flush`. `state` goes into the checkpoints."""

    def __init__(self, job: Job, split: str, state: dict[str, Any], settings: dict[str, Any]) -> None:
        self._job, self._split, self._state, self._chats = job, split, state, "chat_template" in settings
        self._size, self._packing, self._pad_id = map(settings.get, ("sequence_length", "packing", "pad_id"))
        self._places = job.file(places_name(split))
        self._waiting: list[tuple[str, Callable[[], pa.Buffer]]] = []
        for key in ("shards", "rest", "rest_lengths"):
            state.setdefault(key, [])

    def add(self, documents: Documents) -> None:
        written = sum(sum(shard["tokens"]) for shard in self._state["shards"])
        if self._size and self._packing == "best_fit":
            return self._add_best_fit(documents, written, self._size)
        self._places.write(documents.places(written + len(self._state["rest"]) + documents.offsets[:-1]))
        if self._size:
            return self._add_concatenated(documents, self._size)
        ids, offsets = documents.ids, documents.offsets
        self._write(offsets, lambda low, high: self._columns(ids, offsets[low : high + 1]))

    def finish(self) -> list[dict[str, Any]]:
        """What concatenation left over is padded to a last sequence, never dropped."""
        if self._size and (rest := self._state["rest"]):
            ids, lengths = np.full(self._size, self._pad_id), np.array(self._state["rest_lengths"])
            ids[: len(rest)] = rest
            self._write_sequences(ids, offsets_of(lengths)[:-1], lengths, self._size)
        self.flush(1)
        return self._state["shards"]

    def flush(self, threads: int) -> None:
        waiting, self._waiting = self._waiting, []
        for name, data in map_here(lambda file: (file[0], file[1]()), waiting, threads):
            self._job.file(name).write(data)

    def _add_concatenated(self, documents: Documents, size: int) -> None:
        ids = np.concatenate([np.array(self._state["rest"], documents.ids.dtype), documents.ids])
        lengths = np.concatenate([np.array(self._state["rest_lengths"], np.int64), documents.lengths])
        cuts = np.union1d(offsets_of(lengths), np.arange(0, len(ids), size))
        end = len(ids) - len(ids) % size
        count = np.searchsorted(cuts, end)
        self._write_sequences(ids[:end], cuts[:count], np.diff(cuts)[:count], size)
        self._state.update(rest=ids[end:].tolist(), rest_lengths=np.diff(cuts)[count:].tolist())

    def _add_best_fit(self, documents: Documents, written: int, size: int) -> None:
        starts, tails, rows = best_fit(documents.lengths, size)
        self._places.write(documents.places(written + starts, written + tails))
        ids = np.full(rows * size, self._pad_id, documents.ids.dtype)
        rests = documents.lengths % size
        ends = documents.offsets[1:]
        moves = np.stack([documents.offsets[:-1], ends - rests, ends, starts, tails], axis=1)
        for low, middle, high, start, tail in moves.tolist():
            ids[start : start + middle - low] = documents.ids[low:middle]
            ids[tail : tail + high - middle] = documents.ids[middle:high]
        whole = np.setdiff1d(np.arange(rows), tails[rests > 0] // size) * size
        firsts = np.append(whole, tails[rests > 0])
        lengths = np.append(np.full(len(whole), size), rests[rests > 0])
        order = np.argsort(firsts)
        self._write_sequences(ids, firsts[order], lengths[order], size)

    def _write_sequences(self, ids: Array, starts: Array, lengths: Array, size: int) -> None:
        """`starts` and `lengths` are those of the pieces of documents in `ids`, in order."""
        offsets = np.arange(0, len(ids) + 1, size)
        filled = np.diff(offsets_of(lengths)[np.searchsorted(starts, offsets)])
        # Padding is a piece too: trainers build position ids from the lengths, and need one for each token.
        edges = np.sort(np.append(starts, (offsets[:-1] + filled)[filled < size]))
        pieces, lengths = np.searchsorted(edges, offsets), np.diff(edges, append=len(ids))

        def columns(low: int, high: int) -> dict[str, pa.Array]:
            mask = (np.arange(size) < filled[low:high, None]).ravel()
            return {
                **self._columns(ids, offsets[low : high + 1], mask),
                "attention_mask": _lists(mask, offsets[: high - low + 1], np.int8),
                "seq_lengths": _lists(lengths, pieces[low : high + 1]),
            }

        if len(ids):
            self._write(offsets, columns)

    def _columns(self, ids: Array, offsets: Array, mask: Array | bool = True) -> dict[str, pa.Array]:
        if not (self._chats or self._size):
            return {"input_ids": _lists(ids, offsets)}
        ids, offsets = ids[offsets[0] : offsets[-1]].astype(np.int32), offsets - offsets[0]
        labels = np.where(mask & (ids >= 0), ids, NO_LOSS)
        return {"input_ids": _lists(np.maximum(ids, ~ids), offsets), "labels": _lists(labels, offsets)}

    def _write(self, offsets: Array, columns: Callable[[int, int], dict[str, pa.Array]]) -> None:
        """One file, whose rows start at `offsets`. `columns` gives a range of them."""
        name = f"{self._split}-{len(self._state['shards']):05}.parquet"
        marks = np.searchsorted(offsets, np.arange(0, offsets[-1], GROUP_TOKENS))
        edges = np.union1d(marks, [0, len(offsets) - 1])

        def compress() -> pa.Buffer:
            buffer = pa.BufferOutputStream()
            with pq.ParquetWriter(buffer, pa.table(columns(0, 1)).schema, compression="zstd") as writer:
                for low, high in pairwise(edges.tolist()):
                    stop_if_cancelled()
                    writer.write_table(pa.table(columns(low, high)), row_group_size=high - low)
            return buffer.getvalue()

        self._waiting.append((name, compress))
        self._state["shards"].append({"name": name, "tokens": np.diff(offsets[edges]).tolist()})


def _lists(values: Array, offsets: Array, dtype: type = np.int32) -> pa.ListArray:
    inside = to_arrow(values[offsets[0] : offsets[-1]].astype(dtype))
    return pa.ListArray.from_arrays(to_arrow((offsets - offsets[0]).astype(np.int32)), inside)


def best_fit(lengths: Array, size: int) -> tuple[Array, Array, int]:
    """Where each document's whole sequences start, where its rest starts, and the number of sequences.

    Only a document longer than `size` is cut. The rests go in longest first, each into the sequence
    with the least room that holds it. Sequences stay in the order of the first document in each, so that
    a reader who goes through them in turn does not meet them sorted by length.
    """
    wholes, rests = np.divmod(lengths.astype(np.int64), size)
    order = np.argsort(-rests, kind="stable")[: np.count_nonzero(rests)]
    bins, used = np.zeros((2, len(lengths)), np.int64)
    bins[order], used[order] = _fit(rests[order].tolist(), size)

    with_rest = np.flatnonzero(rests)
    openers = with_rest[np.unique(bins[with_rest], return_index=True)[1]]
    rows = wholes.copy()
    rows[openers] += 1
    firsts = offsets_of(rows)
    tails = np.zeros(len(lengths), np.int64)
    tails[with_rest] = (firsts[openers] + wholes[openers])[bins[with_rest]] * size + used[with_rest]
    return firsts[:-1] * size, tails, int(firsts[-1])


def _fit(lengths: list[int], size: int) -> tuple[list[int], list[int]]:
    """The bin of each item, and how much of that bin was taken before it."""
    rooms: list[int] = []
    with_room: defaultdict[int, list[int]] = defaultdict(list)
    bins, used, opened = [], [], 0
    for length in lengths:
        at = bisect_left(rooms, length)
        if at == len(rooms):
            room, bin, opened = size, opened, opened + 1
        else:
            room = rooms[at]
            bin = with_room[room].pop()
            if not with_room[room]:
                del rooms[at]
        bins.append(bin)
        used.append(size - room)
        if not with_room[room - length]:
            insort(rooms, room - length)
        with_room[room - length].append(bin)
    return bins, used
