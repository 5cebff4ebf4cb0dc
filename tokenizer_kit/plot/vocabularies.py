"""Plots of what a vocabulary is made of."""

from typing import Literal

from matplotlib.axes import Axes

from ..evaluation import vocabularies
from ..options import checked
from ..tokenizer.loading.load import TokenizerLike, load
from .drawing import bars, lines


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
