"""The first pass of cleaning: each document's edits, the filters' verdict, and a digest of its text."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...storage.arrays import Array, to_arrow, to_numpy
from ...storage.files import atomic
from ...storage.opened import map_file
from ...storage.shards import Workers
from ...storage.stages import Stage, run_stage
from ..corpus import Chunk, Corpus, chunks
from ..shards import WRITING, hash_texts, read_group
from .filters import Filters

ROW_BITS = 20  # a chunk has fewer than 2**20 rows


@dataclass(frozen=True)
class Part:
    """A chunk, and the file that holds what screening found in it.

    Documents have ids that rise in order of precedence: supplemental text, then the rest in input order.
    """

    chunk: Chunk
    number: int
    path: Path
    edits: tuple[str, ...]  # the options that may have changed its texts

    @property
    def first_id(self) -> int:
        return self.number << ROW_BITS

    def rows_among(self, ids: Array) -> tuple[slice, Array]:
        """Where this part's documents are in sorted `ids`, and their rows in the chunk."""
        where = slice(*np.searchsorted(ids, [self.first_id, self.first_id + (1 << ROW_BITS)]))
        return where, np.asarray(ids[where]) - self.first_id

    def edited(self, texts: pa.Array | None = None) -> pa.LargeStringArray:
        """The chunk's `texts` after repair and masking."""
        texts = self.chunk.read() if texts is None else texts
        edits = self.edits and read_group(self.path, 0, ["edited"])["edited"].combine_chunks()
        return pc.coalesce(edits, texts) if edits else texts


def screen(corpus: Corpus, filters: Filters, workers: Workers) -> tuple[Stage, list[Part]]:
    ordered = sorted(chunks(corpus), key=lambda chunk: not chunk.supplemental)

    def parts(folder: Path) -> list[Part]:
        return [Part(chunk, n, folder / f"{n:06}.parquet", filters.edits) for n, chunk in enumerate(ordered)]

    def build(folder: Path) -> dict[str, Any]:
        sizes = [chunk.bytes for chunk in ordered]
        list(workers.run("Screening", partial(_screen_part, filters), parts(folder), sizes))
        return {}

    settings = {"corpus": corpus.fingerprint, **asdict(filters)}
    stage = run_stage(corpus.workdir, "screened", settings, build, revision=3)
    return stage, parts(stage.folder)


def _screen_part(filters: Filters, part: Part) -> None:
    """Supplemental text is edited here too, so that its edited copies match it. It is stored as it was."""
    if part.path.exists():
        return
    table = part.chunk.table(["text"]).combine_chunks()
    texts, reasons, changed = filters.apply(table["text"].chunk(0))
    # Surrounding space makes no other document.
    trimmed, count = pc.utf8_trim_whitespace(texts), len(texts)
    low, high = (hash_texts(trimmed, seed).view(np.int64) for seed in (0, 1))
    supplemental = np.full(count, part.chunk.supplemental)
    reasons[supplemental] = 0
    columns = {
        "id": to_arrow(part.first_id + np.arange(count)),
        "low": to_arrow(low),
        "high": to_arrow(high),
        "supplemental": to_arrow(supplemental),
        "held_out": to_arrow(part.chunk.held_out(to_numpy(table["hash"]))),
        "reason": to_arrow(reasons.astype(np.int8)),
        **{name: to_arrow(flags & ~supplemental) for name, flags in changed.items()},
    }
    if changed:
        edited = to_arrow(np.logical_or.reduce(list(changed.values())))
        columns["edited"] = pc.if_else(edited, texts, pa.nulls(count, texts.type))
    with atomic(part.path) as path:
        pq.write_table(pa.table(columns), path, use_dictionary=False, **WRITING)


def write_arrays(paths: Sequence[Path], batches: Iterable[Sequence[Array]]) -> list[Array]:
    """Append each batch's arrays to `paths`, one to each, and return the files mapped into memory."""
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for batch in batches:
            for file, array in zip(files, batch, strict=True):
                file.write(np.ascontiguousarray(array).data)
    return [map_file(path, np.dtype(np.int64)) for path in paths]
