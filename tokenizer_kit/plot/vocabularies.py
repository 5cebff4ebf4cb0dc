"""Plots of what a vocabulary is made of, and of what a model learned of it."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from ..errors import OptionError
from ..evaluation import vocabularies
from ..options import checked
from ..tokenizer.loading.load import TokenizerLike, load
from .drawing import COLOURS, bars, canvas, legend, lines, number


@checked
def composition(
    tok: TokenizerLike, ax: Axes | None = None, *, by: Literal["script", "kind"] = "script"
) -> Axes:
    """Draw the number of a tokenizer's pieces `by` "script" or "kind".

    >>> ax = tk.plot.composition(tok, by="kind")
    """
    pieces = vocabularies.vocabulary_composition(tok).groupby(by)["pieces"].sum()
    title = f"The {pieces.sum():,} pieces, by {by}"
    return bars(pieces.sort_values(ascending=False, kind="stable"), title=title, xlabel="pieces", ax=ax)


@checked
def piece_lengths(tok: TokenizerLike, ax: Axes | None = None) -> Axes:
    """Draw how many learned pieces stand for each number of bytes.

    >>> ax = tk.plot.piece_lengths(tok)
    """
    lengths = vocabularies.piece_lengths(load(tok))
    title = f"Length of the {lengths['pieces'].sum():,} learned pieces"
    return lines(lengths, x=("bytes", "length (bytes)"), y=("pieces", "pieces"), title=title, ax=ax)


def row_distances(health: Any, ax: Axes | None = None) -> Axes:
    """Draw how far each token's output row lies from those of tokens that never occur.

    >>> health = tk.vocabulary_health("distilbert/distilgpt2", model="distilbert/distilgpt2")
    >>> ax = tk.plot.row_distances(health)
    """
    if not (found := getattr(health, "attrs", {}).get("distances")):
        raise OptionError("This takes the DataFrame that tk.vocabulary_health returns when given a `model`.")
    title, xlabel = "Which tokens did the model learn?", "cosine distance from the rows of unseen tokens"
    with canvas(ax, title=title, xlabel=xlabel, ylabel="tokens") as ax:
        ax.stairs(found["counts"], np.linspace(0, 2, len(found["counts"]) + 1), fill=True)
        legend(ax, [ax.axvline(found["limit"], color=COLOURS[1], label="under-trained to the left")])
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(number)
    return ax
