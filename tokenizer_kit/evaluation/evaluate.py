"""Compares tokenizers on the same text."""

import os
from collections.abc import Mapping
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..corpus.corpus import Corpus, Split
from ..corpus.measuring.parallel import PARALLEL, find_reference, note_seen, read_parallel
from ..corpus.measuring.selection import Choice, by_name, choose_text, read_sources
from ..corpus.measuring.unseen import note_training_text
from ..errors import OptionError, without_secrets
from ..lazy import pd
from ..options import Count, Positive, checked
from ..storage.shards import MemoryLimit, Scheduler
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import load
from .figures import MARGIN, figures
from .tally import tally

MAX_RESAMPLES = 10_000


@checked
def evaluate(
    tokenizers: Any,
    texts: Any = None,
    *,
    parallel: Any = None,
    reference: str | None = None,
    split: Split | None = None,
    max_bytes: Positive | None = None,
    margin: Annotated[float, Field(ge=0, lt=1)] = MARGIN,
    width: Positive = 768,
    depth: Positive = 12,
    renyi_order: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2.5,
    resamples: Annotated[Count, Field(le=MAX_RESAMPLES)] = 1000,
    seed: Count = 0,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
    workdir: str | Path | None = None,
) -> pd.DataFrame:
    """A row per tokenizer and source: tokenizer, source, bytes, tokens, bytes_per_token, lossy, and more.

    docs/evaluation.md defines each column. `attrs` holds the "settings", "corpus" and "tokenizers".

    >>> tk.evaluate({"ours": tok}, corpus)[["source", "split", "lossy"]].values.tolist()
    [['code', 'held_out', False], ['news', 'held_out', False]]

    Args:
        tokenizers: A dict of names to anything that `load` takes, a list of such, or one.
        texts: A corpus, or a dict of source names to lists of texts.
        parallel: The same rows in several languages: a folder with a text file per language, a list of
            files, or a dict of languages to files or to lists of rows. It adds `premium` and `gini`.
        reference: The language whose premium is 1. By default English, else the first.
        split: The part of a corpus to read. By default all of a source that none of `tokenizers` was trained
            on. Of any other, the held-out documents that are new to all, or else its training text.
        max_bytes: The most of `texts` to read, shared equally among the sources. By default all.
        margin: A share of the tokens or of the compute. The verdict calls less than that no real difference.
        width: The hidden size of the transformer whose cost is estimated.
        depth: Its layers.
        renyi_order: The order of `renyi_efficiency`.
        resamples: Bootstrap draws for the 95% intervals. 0 leaves them empty.
        seed: Of the draws.
        threads: By default all cores.
        memory_limit: Such as "4GB". Fewer threads run if all would not fit.
        scheduler: A Dask address or client, whose workers then count. See docs/large-corpora.md.
        workdir: Where the tokenizers were trained, to tell if a dict or `parallel` was training text.
    """
    if texts is None and parallel is None:
        raise OptionError('evaluate: give texts (a corpus, or {"source": [texts]}), parallel, or both.')
    if reference is not None and parallel is None:
        raise OptionError(f"evaluate: reference={reference!r} needs parallel text. Give that as parallel.")
    if split is not None and not isinstance(texts, Corpus):
        raise OptionError(f"evaluate: split={split!r} needs a corpus from tk.ingest. Leave it out.")
    named = named_tokenizers(tokenizers)
    chosen = translated = Choice(iter(()))
    home = texts.workdir if isinstance(texts, Corpus) else None
    if texts is not None:
        texts = read_sources(texts)
        chosen = choose_text(texts, new_to=named.values(), split=split, max_bytes=max_bytes, widen=True)
    notes = {False: chosen.notes}  # by whether the text is parallel, and then by source
    if isinstance(texts, dict):
        notes[False] = note_training_text(texts, named.values(), workdir or home, quoted=False)
    if parallel is not None:
        languages = read_parallel(parallel)
        reference = find_reference(list(languages), reference)
        translated = choose_text(languages, split=PARALLEL)
        notes[True] = note_seen(languages, named.values(), workdir or home)
    settings = {
        "split": split,
        "max_bytes": max_bytes,
        "reference": reference,
        "margin": margin,
        "width": width,
        "depth": depth,
        "renyi_order": renyi_order,
        "resamples": resamples,
        "seed": seed,
    }
    parts = chain(chosen.parts, translated.parts)
    with closing(tally(list(named.values()), parts, threads, memory_limit, scheduler, home)) as tallies:
        table = pd.DataFrame(list(figures(named, tallies, notes, settings)))
    table.attrs = facts(settings, texts, named)
    return table


def named_tokenizers(tokenizers: Any) -> dict[str, Tokenizer]:
    """From a dict of names to what `load` takes, a list of such, or one."""
    if isinstance(tokenizers, Mapping):
        named = {name: load(where) for name, where in by_name(tokenizers).items()}
    else:
        named = {}
        for where in tokenizers if isinstance(tokenizers, list | tuple) else [tokenizers]:
            tok = load(where)
            is_path = isinstance(where, str | os.PathLike)
            name = without_secrets(os.fspath(where)) if is_path else f"{tok.model_type} {tok.vocab_size}"
            copies = chain([name], (f"{name} ({copy})" for copy in count(2)))
            named[next(each for each in copies if each not in named)] = tok
    if not named:
        raise OptionError("There is no tokenizer to evaluate. Give one, a list, or a dict of names to them.")
    return named


def facts(settings: dict[str, Any], texts: Any, tokenizers: dict[str, Tokenizer]) -> dict[str, Any]:
    """The `attrs` of a result. They are JSON, so that Parquet keeps them."""
    corpus = None
    if isinstance(texts, Corpus):
        columns = sorted({column for some in texts.text_columns.values() for column in some})
        corpus = {"fingerprint": texts.fingerprint, "folder": str(texts.folder), "text_columns": columns}
    about = {
        name: {"model_type": tok.model_type, "vocab_size": tok.vocab_size, "checksum": tok.checksum}
        for name, tok in tokenizers.items()
    }
    return {"settings": settings, "corpus": corpus, "tokenizers": about}
