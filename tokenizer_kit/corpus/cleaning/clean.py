"""From a `Corpus` to one without copies and junk."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field

from ...errors import InputError, OptionError
from ...options import Count, Positive, Share, checked
from ...storage.arrays import text_buffers, to_arrow
from ...storage.opened import map_file
from ...storage.shards import MemoryLimit, Scheduler, Workers, threads_within
from ...storage.stages import Stage, run_stage
from ..corpus import Corpus, chunks, make_corpus
from ..shards import COPIES, list_shards, room_for_documents, write_shards
from .filters import Filters
from .screening import Part, screen
from .verdicts import GONE, decide

_THREAD_BYTES = 200_000_000  # a chunk's shingles, or the signatures of its 100,000 rows, twice over


def _switch(value: Any) -> Any:
    """On and off as a shell or a YAML file spells them."""
    return {"true": "exact", "false": None, "none": None}.get(str(value).lower(), value)


@checked
def clean(
    corpus: Corpus,
    *,
    dedup: Annotated[Literal["exact", "near"] | None, BeforeValidator(_switch)] = "exact",
    similarity: Annotated[float, Field(ge=0.7, le=1)] = 0.8,
    min_bytes: Count | None = None,
    max_bytes: Positive | None = None,
    max_control_share: Share | None = None,
    max_repeated_share: Share | None = None,
    max_blob_share: Share | None = None,
    repair: bool = False,
    mask_emails: bool = False,
    mask_keys: bool = False,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Corpus:
    """A new corpus without copies, and without what the chosen filters reject. `corpus` stays as it is.

    `Corpus.removed()` lists what went, and `Corpus.skipped()` what was repaired or masked. Supplemental
    text is never touched, and no document changes its side of the split.

    Args:
        corpus: From `ingest`.
        dedup: "exact" removes texts that are equal but for surrounding space, "near" similar ones too,
            and None neither. The first stays.
        similarity: The Jaccard similarity from which a document is a near copy.
        min_bytes: Remove shorter documents.
        max_bytes: Remove longer documents.
        max_control_share: Remove documents with a larger share of control characters and U+FFFD.
        max_repeated_share: Likewise, of characters in lines that repeat an earlier line.
        max_blob_share: Likewise, of characters in long runs of base64 or hexadecimal.
        repair: Decode double-encoded text.
        mask_emails: Put `<EMAIL>` for each e-mail address.
        mask_keys: Put `<KEY>` for access tokens, private keys, digests and other long random strings.
        threads: By default, one for each core. The result does not depend on it.
        memory_limit: Such as "4GB". Fewer threads run if need be, and tables spill to disk.
        scheduler: A Dask address or client, whose workers then make the passes over the text.

    >>> cleaned = tk.clean(tk.ingest(["Yes, it is.", "No, it is not.", "Yes, it is."]))
    >>> cleaned.removed()[["row", "reason"]].values.tolist()
    [[3, 'exact copy']]
    """
    if min_bytes and max_bytes and min_bytes > max_bytes:
        raise OptionError(f"min_bytes={min_bytes} is above max_bytes={max_bytes}, so nothing could stay.")
    shares = max_control_share, max_repeated_share, max_blob_share
    filters = Filters(min_bytes, max_bytes, *shares, repair, mask_emails, mask_keys)
    if dedup is None and filters == Filters():
        return corpus
    longest = max(chunk.bytes for chunk in chunks(corpus))
    if scheduler is None and longest > room_for_documents(memory_limit, 1):
        raise OptionError(f"A document of {longest // 10**6:,} MB does not fit. Raise memory_limit.")
    threads = threads_within(memory_limit, threads, max(_THREAD_BYTES, COPIES * longest))
    workers = Workers(corpus.workdir, threads, scheduler)
    screened, parts = screen(corpus, filters, workers)
    near = similarity if dedup == "near" else None
    settings = {"screened": screened.folder.name, "dedup": dedup, "similarity": near}
    build = partial(decide, parts, dedup, similarity, workers, memory_limit)
    decided = run_stage(corpus.workdir, "verdicts", settings, build, scratch="scratch")
    if not decided.manifest["kept"]:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in decided.manifest["removed"].items())
        raise InputError(f"Cleaning would remove every document ({counts}). Loosen the filters.")

    shards = [list(group) for _, group in groupby(parts, lambda part: (part.chunk.source, part.chunk.path))]
    sizes = [sum(part.chunk.bytes for part in shard) for shard in shards]
    rewrite = partial(_rewrite, corpus.workdir, decided.folder)
    stages: dict[str, list[Stage]] = {name: [] for name in corpus.sources}
    for stage, shard in zip(workers.run("Writing what stays", rewrite, shards, sizes), shards, strict=True):
        stages[shard[0].chunk.source].append(stage)
    held_out, notes = chunks(corpus)[0].threshold / 2**64, [*corpus._notes, *decided.manifest["notes"]]
    about = {"text_columns": corpus.text_columns, "chat_sources": corpus.chat_sources}
    return make_corpus(corpus.workdir, stages, held_out, corpus._files, notes, about)


def _rewrite(workdir: Path, decided: Path, shard: Sequence[Part]) -> Stage:
    """What stays of one shard. An edited text keeps its hash, and with that its side of the split."""

    def tables() -> Iterator[pa.Table]:
        gone = map_file(decided / GONE, np.dtype(np.int64))
        for part in shard:
            table = part.chunk.table()
            if part.edits and not part.chunk.supplemental:
                texts = part.edited(table["text"].combine_chunks())
                sizes = to_arrow(np.diff(text_buffers(texts)[1]))
                table = table.set_column(0, "text", texts).set_column(2, "bytes", sizes)
            stays = np.ones(len(table), bool)
            stays[part.rows_among(gone)[1]] = False
            yield table if stays.all() else table.filter(to_arrow(stays))

    def build(folder: Path) -> dict[str, Any]:
        return list_shards(list(write_shards(folder, tables(), sys.maxsize)))

    return run_stage(workdir, "cleaned", {"verdicts": decided.name, "part": shard[0].number}, build)
