"""The character and whitespace tokenizers: count the training text, and list its tokens by falling count."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...corpus.corpus import SUPPLEMENTAL, Chunk, Corpus, chunks
from ...corpus.indexing.index import Index
from ...errors import InputError, OptionError
from ...storage.arrays import to_arrow, to_numpy
from ...storage.files import write_bytes
from ...storage.shards import map_shards
from ...storage.stages import run_stage
from ...tokenizer.base import Tokenizer
from ...tokenizer.batches import as_texts
from ...tokenizer.formats.character import CharacterTokenizer, code_points
from ...tokenizer.formats.whitespace import WhitespaceTokenizer, split_words
from ..mixture import corpus_info, source_bytes
from ..recipe import Recipe

KINDS: dict[str, type[CharacterTokenizer | WhitespaceTokenizer]] = {
    "character": CharacterTokenizer,
    "whitespace": WhitespaceTokenizer,
}
_ROWS_BEFORE_MERGING = 2_000_000


def listed(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Tokenizer:
    """A vocabulary of at most `vocab_size` tokens, from the work directory if it is there."""
    model_type, vocab_size, weights = recipe.model_type, recipe.vocab_size, recipe.weights
    kind, corpus, sizes = KINDS[model_type], index.corpus, source_bytes(index)
    room = vocab_size - len(kind._fixed)
    if room < 1:
        raise OptionError(
            f"vocab_size={vocab_size} leaves no room beside {', '.join(kind._fixed)}. "
            f"The smallest size that works is {len(kind._fixed) + 1}."
        )

    def build(folder: Path) -> dict[str, Any]:
        ranked = _ranked(corpus, model_type, weights, threads)
        if not len(ranked):
            raise InputError("The training text has no words, only whitespace and control tokens. Add text.")
        # Tokens of the supplemental text are the last to be cut.
        kept = np.sort(np.argsort(to_numpy(ranked["wanted_sum"]) == 0, kind="stable")[:room])
        write_bytes(folder / kind.file_name, kind.file_of(ranked["token"].take(to_arrow(kept)).to_pylist()))
        return {"distinct": len(ranked)}

    settings = {"vocab_size": vocab_size, "model_type": model_type, "weights": dict(weights)}
    stage = run_stage(corpus.workdir, "model", {"corpus": corpus.fingerprint, **settings}, build)
    notes = []
    if (distinct := stage.manifest["distinct"]) > room:
        notes.append(
            f"The text has {distinct:,} distinct tokens, and {distinct - room:,} of them encode to <unk>. "
            f"vocab_size={distinct + len(kind._fixed)} would keep them all."
        )
    info = {
        "settings": settings,
        **corpus_info(index),
        "bytes_used": sum(size for name, size in sizes.items() if weights.get(name, 1)),
        "notes": notes,
    }
    return kind((stage.folder / kind.file_name).read_bytes(), info)


def _ranked(corpus: Corpus, model_type: str, weights: Mapping[str, float], threads: int | None) -> pa.Table:
    """Tokens by falling weighted count, ties by code point. Whole counts are summed before any weight."""
    tables = []
    for source in corpus.sources:
        if not (weight := weights.get(source, 1.0)):
            continue
        counted: list[pa.Table] = []
        for table in map_shards(
            partial(_count, model_type), chunks(corpus, "train", source), threads=threads
        ):
            counted.append(table)
            if sum(map(len, counted[1:])) > max(_ROWS_BEFORE_MERGING, len(counted[0])):
                counted = [_merged(counted)]
        if counted:
            table = _merged(counted)
            counts = to_numpy(table["count"])
            columns = {
                "weight": to_arrow(counts * weight),
                "wanted": to_arrow(counts * (source == SUPPLEMENTAL)),
            }
            tables.append(pa.table({"token": table["token"], **columns}))
    groups = pa.concat_tables(tables).group_by("token", use_threads=False)
    totals = groups.aggregate([("weight", "sum"), ("wanted", "sum")])
    totals = totals.filter(pc.invert(pc.is_in(totals["token"], as_texts(KINDS[model_type]._fixed))))
    return totals.sort_by([("weight_sum", "descending"), ("token", "ascending")])


def _count(model_type: str, chunk: Chunk) -> pa.Table:
    if model_type == "whitespace":
        return pa.table(pc.value_counts(split_words(chunk.read())[0]).flatten(), names=["token", "count"])
    counts = np.bincount(code_points(chunk.read()))
    found = np.flatnonzero(counts)
    return pa.table({"token": as_texts(list(map(chr, found))), "count": to_arrow(counts[found])})


def _merged(tables: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(tables).group_by("token", use_threads=False).aggregate([("count", "sum")])
    return sums.rename_columns({"count_sum": "count"})
