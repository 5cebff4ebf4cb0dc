"""The character and whitespace tokenizers: count the training text, and list its tokens by falling count."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from ...corpus.corpus import SUPPLEMENTAL, Chunk, Corpus, chunks
from ...corpus.indexing.counting import character_counts, unweighted
from ...corpus.indexing.index import SCHEMA, Index, index_for, open_counts
from ...errors import InputError
from ...storage.shards import database, map_shards
from ...tokenizer.cutting.rule import Rule
from ...tokenizer.formats.lists import CharacterTokenizer, WhitespaceTokenizer
from ..mixture import weighted_bytes
from ..recipe import Recipe, Trained


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    kind = CharacterTokenizer if recipe.model_type == "character" else WhitespaceTokenizer
    fixed, sources = kind(kind.file_of([])).pieces, index.corpus.sources
    recipe.check_size(len(fixed), 1)
    room = recipe.vocab_size - len(fixed)
    weight = f"('{[recipe.weights.get(name, 1.0) for name in sources]}'::DOUBLE[])[source + 1]"
    wanted = f"source = {sources.index(SUPPLEMENTAL) if SUPPLEMENTAL in sources else -1}"
    with _open_token_counts(index.corpus, recipe, threads) as counts:
        totals = counts.filter(f"{weight} > 0 AND segment NOT IN {fixed}").aggregate(
            f"segment, sum(count * {weight}) AS weight, bool_or({wanted}) AS wanted", "segment"
        )
        distinct = len(totals)
        # Tokens of the supplemental text are the last to be cut.
        kept = totals.order("wanted DESC, weight DESC, segment").limit(room)
        tokens = [token for token, *_ in kept.order("weight DESC, segment").fetchall()]
    if not tokens:
        raise InputError("The training text has no words, only whitespace and control tokens. Add text.")
    note = f"{distinct - room:,} tokens encode to <unk>. vocab_size={distinct + len(fixed)} keeps them all."
    used = weighted_bytes(index, recipe.weights)
    return kind.file_of(tokens), {"bytes_used": used, "notes": [note] * (distinct > room)}


@contextmanager
def _open_token_counts(corpus: Corpus, recipe: Recipe, threads: int | None) -> Iterator[Any]:
    """A relation with the columns of an index. One thread reads it, so that its sums have one order."""
    if recipe.model_type == "whitespace":
        rule = Rule(split_rule="whitespace")
        words = index_for(corpus, rule, threads=threads, memory_limit=recipe.memory_limit)
        with open_counts(words, 1, recipe.memory_limit) as counts:
            yield counts
        return

    def count_source(source: str) -> Any:
        return character_counts(map(unweighted, map(Chunk.read, chunks(corpus, "train", source))))

    rows = [
        {"segment": chr(code), "count": counts[code], "source": source}
        for source, counts in enumerate(map_shards(count_source, corpus.sources, threads=threads))
        for code in np.flatnonzero(counts)
    ]
    with database(corpus.workdir / "spill", 1) as engine:
        yield engine.from_arrow(pa.Table.from_pylist(rows, SCHEMA))
