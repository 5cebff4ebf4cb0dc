"""The tokenizers of probe.ipynb, and what `tk.probe` found. All facts are read from the result itself."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import tokenizer_kit as tk

from ..corpus.corpus import Corpus
from ..corpus.measuring.unseen import UNVERIFIED, UNVERIFIED_MEANS
from ..errors import OptionError
from ..evaluation.verdict import UNEQUAL
from ..markup import counted
from ..models.loading import require_extra
from ..models.probing.passages import TRAIN_BYTES
from ..models.probing.ranking import by_seed, probe_ranking
from ..storage.files import write_csv
from ..tokenizer.base import Tokenizer
from .results import draft_of, write_result
from .showing.views import say, table
from .tokenizers import load_tokenizers

_LEARNED = 0.1  # the share of a uniform guess's bits that a model must save, to have learned much


def probe_entrants(
    corpus: Corpus, tokenizers: Any, recipes: Mapping[str, Mapping[str, Any]] | None, **shared: Any
) -> dict[str, Tokenizer]:
    """`tokenizers` by name, and one that is trained on `corpus` for each of `recipes`.

    A recipe holds options of `tk.train`, and `shared` those that it leaves out.

    >>> list(nb.probe_entrants(corpus, {"ours": tok}, {"small": {"vocab_size": 300}}))
    ['ours', 'small']
    """
    require_extra()
    entered = load_tokenizers(tokenizers)
    machine: dict[str, Any] = {name: shared.get(name) for name in ("threads", "memory_limit")}
    for name, options in (recipes or {}).items():
        if name in entered:
            raise OptionError(f"{name!r} is in both tokenizers and recipes. Rename one.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The counting rule differs")  # The index is not the user's.
            entered[name] = tk.train(tk.build_index(corpus, **machine), **{**shared, **options})
    return entered


def probe_table(result: pd.DataFrame) -> None:
    """Show `tk.probe_ranking(result)`, with the digits that tell its figures apart.

    >>> nb.probe_table(tk.probe(tok, corpus, train_bytes=2000, seeds=1, width=32))
    source...
    """
    ranking = probe_ranking(result)
    figures = {name: ranking[name].map("{:.4f}".format) for name in ("bits_per_byte", "low", "high")}
    note = (
        "Low and high: the best and the worst seed. Behind: the gap to the lowest mean. Margin: the gap that "
        "the seeds and the choice of held-out text could explain."
    )
    table(ranking.assign(**figures), rows=250, percent=["behind", "margin"], note=note)


def probe_verdict(result: pd.DataFrame) -> None:
    """Say which tokenizer of `tk.probe`'s result did best, if that can be told, and what to beware of.

    >>> nb.probe_verdict(tk.probe(tok, corpus, train_bytes=2000, seeds=1, width=32))
    On...
    """
    ranking, count = probe_ranking(result), result["tokenizer"].nunique()
    whole, *sources = (ranking.iloc[at : at + count] for at in range(0, len(ranking), count))
    name, exceptions = whole["tokenizer"].iloc[0], []
    for rows in sources:
        best, own = rows.iloc[0], rows[rows["tokenizer"] == name].iloc[0]
        if own["behind"] > own["margin"]:
            better = f"On {best['source']} alone, {best['tokenizer']} is clearly better"
            exceptions.append(f"{better}: {name} needs {own['behind']:.2%} more.")
    say(*_standing(whole), *exceptions, *_cautions(result))


def save_probe(result: pd.DataFrame, folder: str | Path) -> Path:
    """Write probe.parquet, probe.csv and ranking.csv. Returns the folder.

    >>> folder = nb.save_probe(tk.probe(tok, corpus, train_bytes=2000, seeds=1, width=32), "probe")
    """
    with draft_of(folder, "probe") as draft:
        write_result(result, draft / "probe")
        write_csv(draft / "ranking.csv", probe_ranking(result))
    return Path(folder).expanduser()


def _standing(rows: pd.DataFrame) -> Iterator[str]:
    best, *others = rows.itertuples()
    figure = f"On {best.source}, {best.tokenizer} needs {best.bits_per_byte:.3f} bits per byte"
    if not others:
        yield f"{figure}. There is no other tokenizer to compare it with."
    elif pd.isna(best.rank):
        yield f"{figure}, the fewest. That may be chance: a ranking needs two `seeds` and two passages."
    else:
        tied = [row.tokenizer for row in others if row.rank == 1]
        if tied:
            yield f"There is no clear winner: {best.tokenizer} cannot be told apart from {', '.join(tied)}."
        else:
            yield f"At this size, {best.tokenizer} gave the best model."
        yield f"{figure}."
        for row in others:
            side = "beyond" if row.behind > row.margin else "within"
            yield f"{row.tokenizer} needs {row.behind:.2%} more, {side} the margin of {row.margin:.2%}."


def _cautions(result: pd.DataFrame) -> Iterator[str]:
    models, texts = result.groupby("tokenizer", sort=False), result.drop_duplicates("source")
    read, costs = result["train_bytes"].max(), models["flops"].mean()
    yield (
        f"The models have up to {result['parameters'].max():,} parameters, read up to {read:,} bytes, and "
        f"were measured on {texts['bytes'].sum():,} bytes. At a larger scale the order may differ."
    )
    if costs.max() > 1.05 * costs.min():
        yield (
            f"The compute was not equal: {costs.idxmax()} took {costs.max() / costs.min():.2f} times that of "
            f'{costs.idxmin()}. `equal="compute"` evens it out.'
        )
    if result["pieces"].max() > UNEQUAL * result["pieces"].min():
        yield (
            f"The vocabularies have from {result['pieces'].min():,} to {result['pieces'].max():,} pieces. A "
            "short run seldom meets the pieces of a large one, so this does not say which size to choose."
        )
    saved = max(
        1 - by_seed(own, own["bits_per_byte"] / own["uniform_bits_per_byte"]).mean() for _, own in models
    )
    if read < TRAIN_BYTES / 4 or saved < _LEARNED:
        yield (
            f"The models have learned little: the best saves {saved:z.0%} of a uniform guess's bits, so the "
            "figures mostly reflect the number of tokens. Raise `train_bytes`, or give more text."
        )
    if left_out := int(texts["left_out_bytes"].sum()):
        yield (
            f"Left out for all: {counted(left_out, 'byte')} of held-out text, which a tokenizer was "
            "trained on or does not give back."
        )
    if (result["split"] == UNVERIFIED).any():
        yield f"The held-out text is {UNVERIFIED}: {UNVERIFIED_MEANS}."
