"""The ids of a collection: checked before any text is encoded, and written as maps from id to row."""

import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from ..errors import InputError, warn
from ..storage.arrays import Array, text_buffers, to_arrow, to_numpy
from ..storage.progress import progress
from ..storage.shards import map_shards
from ..tokenizer.batches import as_texts
from .collections import CollectionFile

_HEADER = re.compile(r"([pq]|doc|document|passage|query|corpus)?[-_ ]?id", re.IGNORECASE)
_PICKLED_ROWS = 1 << 16


class Ids:
    """The ids of a file, which is read whole, and refused if a row is malformed or an id is repeated.

    `names` are spelled as in the file. `numbers` is None unless every one of them is a number.
    """

    kept: Array | None = None  # the rows that get records, in order; None is all
    judged: Array | None = None  # for each judgement: the query's record, the passage's, and the relevance
    absent = 0  # judgements that were left out

    def __init__(self, source: CollectionFile, threads: int | None) -> None:
        digest, parts, self.longest_line = xxhash.xxh3_128(b"quoted" * source.quoted), [], 0
        results = map_shards(lambda one: (one[1], source.rows(one, False)), source.blocks(), threads=threads)
        with progress(None, f"Checking {source.file.name}", None, "rows") as advance, closing(results):
            for text, (lines, ids, _) in results:
                data, offsets = text_buffers(text)
                parts.append((lines, ids))
                digest.update(data[offsets[0] : offsets[-1]].data)
                self.longest_line = max(self.longest_line, int(np.diff(offsets).max()))
                advance(len(ids))
        if not any(len(ids) for _, ids in parts):
            raise InputError(f"{source.file.path} is empty. Give a file that holds the {source.role}.")
        self.source, self.digest = source, digest.hexdigest()
        self.names = pa.concat_arrays([ids for _, ids in parts])
        lines = np.concatenate([lines for lines, _ in parts])
        parts.clear()
        self.numbers = _numbers(self.names, source.role)
        _refuse_repeats(source, self.names, self.numbers, lines)
        if self.numbers is None:
            _check_strays(source, self.names, lines)

    def rows_of(self, names: Sequence[str]) -> Array:
        """The row of each of `names`, or -1. The hash table holds those, not the whole collection."""
        wanted = as_texts(names).dictionary_encode()
        places = pc.index_in(self.names, value_set=wanted.dictionary)
        rows = np.full(len(wanted.dictionary), -1)
        rows[to_numpy(places.drop_null())] = to_numpy(pc.indices_nonzero(places.is_valid()))
        return rows[to_numpy(wanted.indices)]

    def keep_judged(self, qrels: CollectionFile, passages: "Ids", skip_absent: bool) -> None:
        """Keep only the queries that `qrels` names."""
        if not (judgements := list(qrels.judgements())):
            raise InputError(f"{qrels.file.path} holds no judgements. Leave it out to keep every query.")
        lines, *named, relevance = zip(*judgements, strict=True)
        columns = []
        for ids, names in zip((self, passages), named, strict=True):
            columns.append(ids.rows_of(names))
            if not skip_absent and len(absent := np.flatnonzero(columns[-1] < 0)):
                raise qrels.fault(
                    lines[absent[0]],
                    f"the id {names[absent[0]]!r:.80} is not in {ids.source.file.path} ({len(absent):,} such "
                    "judgements). Give the matching file, or pass skip_absent_ids=True to leave those out.",
                )
        self.judged = judged = np.column_stack([*columns, relevance])[np.min(columns, axis=0) >= 0]
        self.absent = len(lines) - len(judged)
        if not len(judged):
            raise InputError(f"No judgement in {qrels.file.path} names ids that exist. Give matching files.")
        if self.absent:
            warn(f"Judgements in {qrels.file.path} that name an absent id are left out: {self.absent:,}.")
        self.kept, judged[:, 0] = np.unique(judged[:, 0], return_inverse=True)

    def record_numbers(self) -> Array:
        """The ids that records and pickles hold: the input's if those are numbers, else the row numbers."""
        if self.numbers is None:
            return np.arange(len(self.names if self.kept is None else self.kept), dtype=np.uint64)
        return self.numbers if self.kept is None else self.numbers[self.kept]

    def parquet_map(self) -> bytes:
        names = self.names if self.kept is None else self.names.take(to_arrow(self.kept))
        columns = [names, to_arrow(self.record_numbers()), to_arrow(np.arange(len(names)))]
        encodings = {"id": "DELTA_BYTE_ARRAY", "number": "DELTA_BINARY_PACKED", "row": "DELTA_BINARY_PACKED"}
        table, sink = pa.Table.from_arrays(columns, list(encodings)), pa.BufferOutputStream()
        pq.write_table(table, sink, use_dictionary=False, column_encoding=encodings)
        return sink.getvalue().to_pybytes()


def _numbers(names: pa.LargeStringArray, role: str) -> Array | None:
    """Only the plain spelling counts, so that "007" and "7" stay two ids."""
    if role == "documents" and pc.all(pc.starts_with(names, "D")).as_py():
        names = pc.utf8_slice_codeunits(names, 1)
    with suppress(pa.ArrowInvalid):
        numbers = names.cast(pa.uint64())
        if numbers.cast(pa.large_string()).equals(names):
            return to_numpy(numbers)
    return None


def _refuse_repeats(source: CollectionFile, names: pa.Array, numbers: Array | None, lines: Array) -> None:
    if numbers is not None and (numbers[1:] > numbers[:-1]).all():
        return
    keys = names if numbers is None else to_arrow(numbers)
    if to_numpy(pc.rank(keys, tiebreaker="dense")).max() < len(keys):
        firsts = to_numpy(pc.index_in(keys, value_set=keys))
        later = int(np.argmax(firsts != np.arange(len(keys))))
        problem = f"the id {names[later].as_py()!r:.80} is also on line {lines[firsts[later]]}"
        raise source.fault(lines[later], f"{problem}. Remove one of the rows, or give it another id.")


def _check_strays(source: CollectionFile, names: pa.LargeStringArray, lines: Array) -> None:
    """A title, a header or one mistyped id would otherwise renumber a whole file unnoticed."""
    strays = to_numpy(pc.indices_nonzero(pc.invert(pc.match_substring_regex(names, "^D?(0|[1-9][0-9]*)$"))))
    few, first = 0 < len(strays) < len(names) / 2, names[0].as_py()
    if source.file.format != "json" and (_HEADER.fullmatch(first) or (few and strays[-1] < len(strays))):
        raise source.fault(lines[0], f"{first!r:.80} starts a header. Remove that line.")
    if few:
        row = int(strays[0])
        problem = f"the id {names[row].as_py()!r:.80} is not a plain number, so all rows get row numbers."
        warn(str(source.fault(lines[row], problem)))


def pickled_map(numbers: Array) -> Iterator[bytes]:
    """The pickle of `{number: row}`, in parts. The dict itself would take about 100 bytes a row."""
    # A LONG1 is signed, so its ninth byte stays 0.
    entry = np.dtype([("long", "S2"), ("key", "<u8"), ("sign", "u1"), ("int", "S1"), ("row", "<i4")])
    yield pickle.PROTO + b"\x04" + pickle.EMPTY_DICT
    for start in range(0, len(numbers), _PICKLED_ROWS):
        keys = numbers[start : start + _PICKLED_ROWS]
        entries = np.zeros(len(keys), entry)
        entries["long"], entries["key"] = pickle.LONG1 + b"\x09", keys
        entries["int"], entries["row"] = pickle.BININT, np.arange(start, start + len(keys))
        yield pickle.MARK + entries.tobytes() + pickle.SETITEMS
    yield pickle.STOP
