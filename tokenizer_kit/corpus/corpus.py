"""A corpus: named sources of documents in shards, split into training and held-out text by hash."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ..errors import InputError, OptionError, suggest
from ..lazy import pd
from ..options import Positive, checked
from ..read.files import SUPPLEMENTAL as SUPPLEMENTAL
from ..storage.arrays import Array, to_arrow, to_numpy
from ..storage.stages import Stage, run_stage
from .shards import SCHEMA, read_group, write_plain_text

Split = Literal["all", "train", "held_out"]
SPLITS = ("all", "train", "held_out")
MAX_LENGTHS = 50_000


@dataclass(frozen=True)
class Chunk:
    """A row group of a shard, seen through a split. `bytes` counts its text in both splits."""

    path: Path
    group: int
    source: str
    bytes: int
    split: str
    threshold: int
    protected: Array = field(repr=False, compare=False)

    @property
    def supplemental(self) -> bool:
        return self.source == SUPPLEMENTAL

    def held_out(self, hashes: Array) -> Array:
        return (hashes < self.threshold) & ~np.isin(hashes, self.protected)

    def table(self, columns: Sequence[str] = SCHEMA.names) -> pa.Table:
        """This split's rows. `hash` is always among the columns."""
        table = read_group(self.path, self.group, list(dict.fromkeys([*columns, "hash"])))
        if self.split == "all":
            return table
        keep = self.held_out(to_numpy(table["hash"])) == (self.split == "held_out")
        return table if keep.all() else table.filter(to_arrow(keep))

    def read(self, rows: Array | None = None) -> pa.LargeStringArray:
        texts = _one_array(self.table(["text"])["text"].chunks)
        return texts if rows is None else texts.take(to_arrow(rows))

    def measure(self) -> tuple[Array, Array]:
        """The hash and the length of each document."""
        table = self.table(["bytes"])
        return to_numpy(table["hash"]), to_numpy(table["bytes"])


@dataclass(frozen=True)
class Corpus:
    """Documents in named sources, as `ingest` stored them in the work directory.

    `text_columns` has the columns that were read for each source; plain text has none. `chat_sources`
    names the sources whose documents were chats, and so have lost their roles.

    >>> corpus.summary()["source"].tolist()
    ['code', 'news']
    """

    workdir: Path = field(repr=False)
    fingerprint: str = field(repr=False)
    sources: tuple[str, ...]
    _files: Mapping[str, int] = field(repr=False, compare=False)
    _notes: Sequence[Mapping[str, Any]] = field(repr=False, compare=False)
    _chunks: Sequence[Chunk] = field(repr=False, compare=False)
    text_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False, compare=False)
    chat_sources: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def folder(self) -> Path:
        """Where the corpus is recorded in the work directory. `open_corpus` takes it."""
        return self.workdir / "corpus" / self.fingerprint

    def texts(self, split: Split = "all", *, source: str | None = None) -> Iterator[str]:
        """The documents of "all", "train" or "held_out", in input order."""
        return (text for chunk in chunks(self, split, source) for text in chunk.read().to_pylist())

    def summary(self) -> pd.DataFrame:
        """A row per source. Bytes are those of the text in UTF-8."""
        sizes = ["documents", "bytes", "held_out_documents", "held_out_bytes"]
        kinds = ["nulls", "empty", "skipped", "replaced", *(note["kind"] for note in self._notes)]
        rows = {name: dict.fromkeys(sizes + kinds, 0) for name in self.sources}
        for chunk in self._chunks:
            hashes, lengths = chunk.measure()
            held = lengths[chunk.held_out(hashes)]
            for column, amount in zip(sizes, (len(lengths), chunk.bytes, len(held), held.sum()), strict=True):
                rows[chunk.source][column] += int(amount)
        for note in self._notes:
            if note["source"] in rows:
                rows[note["source"]][note["kind"]] += note["count"]
        frame = pd.DataFrame([{"source": name, "files": self._files[name], **rows[name]} for name in rows])
        read = [", ".join(self.text_columns.get(name, ())) for name in rows]
        frame.insert(list(frame).index("replaced") + 1, "text_column", read)
        return frame

    def skipped(self) -> pd.DataFrame:
        """What was left out or altered: `count` rows, the first being `row`; with no `row`, a whole file."""
        table = pd.DataFrame(list(self._notes), columns=["source", "file", "row", "reason", "count"])
        return table.astype({"row": "Int64", "count": "int64"})

    def removed(self) -> pd.DataFrame:
        """A row for each document that `clean` removed: where it was, why, and which copy stayed."""
        from .stored import read_removed

        return read_removed(self.folder)

    def lengths(self) -> pd.DataFrame:
        """The bytes of each document; of a source with over 50,000, those of an even sample."""
        tables = []
        for source in self.sources:
            pairs = np.empty((2, 0), np.uint64)
            for chunk in chunks(self, source=source):
                pairs = np.hstack([pairs, np.array(chunk.measure(), np.uint64)])
                pairs = pairs[:, np.sort(np.argsort(pairs[0], kind="stable")[:MAX_LENGTHS])]
            tables.append(pd.DataFrame({"source": source, "bytes": pairs[1].astype(np.int64)}))
        return pd.concat(tables, ignore_index=True)

    @checked
    def write_text(
        self,
        folder: str | Path,
        *,
        split: Split = "train",
        line_ends: Literal["keep", "space", "escape"] = "keep",
        shard_bytes: Positive = 256_000_000,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write UTF-8 text files for other trainers, with a line feed after each document.

        Line ends inside a document are kept, turned into spaces, or written as `\\n` and `\\r` with
        backslashes doubled. Files that differ from the new ones are replaced only with `overwrite`.
        """
        about = {"corpus": self.fingerprint, "split": split, "line_ends": line_ends}
        return write_plain_text(Path(folder).expanduser(), self.texts(split), about, shard_bytes, overwrite)

    def _repr_html_(self) -> str:
        from ..markup import counted, summary_html

        frame = self.summary()
        sizes = {"source": len(frame), "document": frame["documents"].sum(), "byte": frame["bytes"].sum()}
        return summary_html("Corpus", [counted(size, noun) for noun, size in sizes.items()], frame)


def make_corpus(
    workdir: Path,
    stages: Mapping[str, Sequence[Stage]],
    held_out: float,
    files: Mapping[str, int],
    notes: Sequence[Mapping[str, Any]],
    about: Mapping[str, Any],
) -> Corpus:
    """Record finished shard stages, listed by source, as a corpus.

    `files` counts each source's input files. A note has a source, file, row, reason and count, and as
    its kind the column of `Corpus.summary` that counts it. `about` has `text_columns` and `chat_sources`.
    """
    plain = _chunks(stages, held_out, [])
    if not plain:
        reasons = "; ".join(f"{note['file']}: {note['reason']}" for note in notes[:5]) or "it has no rows"
        raise InputError(f"The input holds no text ({reasons}). Check source and text_column.")

    def build(_: Path) -> dict[str, Any]:
        hashes = (chunk.measure()[0] for chunk in plain if chunk.supplemental)
        protected = {low for some in hashes for low in some[some < plain[0].threshold].tolist()}
        return {"protected": sorted(protected), **about}

    places = {name: [one.folder.relative_to(workdir).as_posix() for one in stages[name]] for name in stages}
    sources = [{"name": name, "files": files[name], "stages": places[name]} for name in stages]
    record = run_stage(workdir, "corpus", {"sources": sources, "held_out": held_out, "notes": notes}, build)
    return _open_record(record, stages)


@checked
def open_corpus(folder: str | Path) -> Corpus:
    """Return the `Corpus` that `ingest` or `clean` stored. Its input files are not needed.

    Args:
        folder: A corpus's `folder`, or a work directory that holds only one corpus.

    >>> tk.open_corpus(corpus.folder) == corpus
    True
    """
    from .stored import find_record, open_stage

    record = open_stage(find_record(Path(folder).expanduser()).resolve())
    workdir, sources = record.folder.parent.parent, record.manifest["settings"]["sources"]
    stages = {one["name"]: [open_stage(workdir / at) for at in one["stages"]] for one in sources}
    return _open_record(record, stages)


def open_uncleaned(corpus: Corpus) -> Corpus:
    """The corpus that `ingest` gave, before any cleaning."""
    from .stored import find_cleanings

    cleanings = find_cleanings(corpus.folder)
    return open_corpus(cleanings[0][0]) if cleanings else corpus


def _open_record(record: Stage, stages: Mapping[str, Sequence[Stage]]) -> Corpus:
    """The corpus of a record and its shard stages."""
    workdir, manifest, settings = record.folder.parent.parent, record.manifest, record.manifest["settings"]
    return Corpus(
        workdir,
        record.folder.name,
        tuple(stages),
        {one["name"]: one["files"] for one in settings["sources"]},
        settings["notes"],
        _chunks(stages, settings["held_out"], manifest["protected"]),
        {name: tuple(found) for name, found in manifest.get("text_columns", {}).items()},
        tuple(manifest.get("chat_sources", ())),
    )


def _chunks(stages: Mapping[str, Sequence[Stage]], held_out: float, protected: list[int]) -> list[Chunk]:
    threshold, hashes = int(held_out * 2**64), np.array(protected, np.uint64)
    return [
        Chunk(stage.folder / shard["name"], group, source, size, "all", threshold, hashes)
        for source in stages
        for stage in stages[source]
        for shard in stage.manifest["shards"]
        for group, size in enumerate(shard["group_bytes"])
    ]


def chunks(corpus: Corpus, split: str = "all", source: str | None = None) -> list[Chunk]:
    """Units of work of about 2 MB, in input order. Nothing is read yet."""
    if split not in SPLITS:
        raise OptionError(f"There is no split {split!r}. {suggest(str(split), SPLITS)}")
    if source is not None and source not in corpus.sources:
        raise OptionError(f"There is no source {source!r}. {suggest(str(source), corpus.sources)}")
    return [replace(chunk, split=split) for chunk in corpus._chunks if source in (None, chunk.source)]


def sample_texts(
    corpus: Corpus, split: str, max_bytes: int | None, *, source: str | None = None
) -> dict[str, pa.LargeStringArray]:
    """The documents with the lowest hashes that fit `max_bytes`, in input order, for sources that have any.

    For "train", supplemental text comes whole, on top of the budget.
    """
    every = chunks(corpus, split, source)
    whole = [chunk for chunk in every if chunk.supplemental and split == "train"]
    picks = pick_rows(whole, None) + pick_rows([chunk for chunk in every if chunk not in whole], max_bytes)
    parts = {name: [one.read(rows) for one, rows in picks if one.source == name] for name in corpus.sources}
    return {name: _one_array(parts[name]) for name in parts if any(map(len, parts[name]))}


def pick_rows(every: list[Chunk], max_bytes: int | None) -> list[tuple[Chunk, Array | None]]:
    """As `choose_rows`, but with None for the rows if all fit."""
    fits = max_bytes is None or sum(chunk.bytes for chunk in every) <= max_bytes
    return [(chunk, None) for chunk in every] if fits else list(choose_rows(every, max_bytes or 0))


def choose_rows(every: list[Chunk], max_bytes: int) -> Iterator[tuple[Chunk, Array]]:
    """The rows to take from each chunk, found without reading text. One at least, however large."""

    def prune(parts: list[Array]) -> Array:
        """Keeps the first row that does not fit too, since it bars all higher hashes that come later."""
        rows = np.concatenate(parts)
        rows = rows[np.lexsort((rows[:, 0], rows[:, 1] > max_bytes))]
        return rows[: np.count_nonzero(np.cumsum(rows[:, 1]) <= max_bytes) + 1]

    parts, waiting = [np.empty((0, 4), np.uint64)], 0
    for number, chunk in enumerate(every):
        hashes, lengths = chunk.measure()
        columns = [hashes, lengths, np.full(len(hashes), number), np.arange(len(hashes))]
        parts.append(np.stack(columns, axis=1, dtype=np.uint64, casting="unsafe"))
        waiting += len(hashes)
        if waiting > len(parts[0]):
            parts, waiting = [prune(parts)], 0
    rows = prune(parts)
    places = rows[: max(1, np.count_nonzero(np.cumsum(rows[:, 1]) <= max_bytes)), 2:].astype(np.int64)
    places = places[np.lexsort((places[:, 1], places[:, 0]))]
    for some in np.split(places, np.flatnonzero(np.diff(places[:, 0])) + 1):
        if len(some):
            yield every[some[0, 0]], some[:, 1]


def _one_array(parts: list[pa.Array]) -> pa.LargeStringArray:
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts or [pa.nulls(0, pa.large_string())])
