"""Plots of a corpus, of what cleaning removed from it, and of its index."""

from typing import Any

from matplotlib.axes import Axes

from ..corpus.corpus import Corpus
from ..corpus.indexing.index import Index
from ..options import checked
from .drawing import bars, lines


@checked
def sources(corpus: Corpus, ax: Axes | None = None) -> Axes:
    """Draw the bytes of text in each source of a corpus, the largest first.

    >>> ax = tk.plot.sources(corpus)
    """
    sizes = corpus.summary().set_index("source")["bytes"].sort_values(ascending=False, kind="stable")
    return bars(sizes, title="Text per source", xlabel="bytes", ax=ax)


@checked
def document_lengths(corpus: Corpus, ax: Axes | None = None) -> Axes:
    """Draw the share of each source's documents that are no longer than each length.

    >>> ax = tk.plot.document_lengths(corpus)
    """
    lengths = corpus.lengths().groupby("source", sort=False)["bytes"]
    levels: Any = [percent / 100 for percent in range(101)]
    curves = lengths.quantile(levels, interpolation="nearest").rename_axis(["source", "share"]).reset_index()
    return lines(
        curves.assign(share=100 * curves["share"]),
        x=("bytes", "length (bytes)"),
        y=("share", "documents this long or shorter (%)"),
        by="source",
        title="Document lengths",
        log="x",
        ax=ax,
    )


@checked
def removals(cleaned: Corpus, ax: Axes | None = None) -> Axes:
    """Draw the share of each source's bytes that `tk.clean` removed, by reason.

    >>> ax = tk.plot.removals(tk.clean(corpus, max_bytes=500))
    """
    kept = cleaned.summary().set_index("source")["bytes"]
    removed = cleaned.removed().pivot_table("bytes", "source", "reason", "sum").reindex(kept.index).fillna(0)
    shares = 100 * removed.div(kept + removed.sum(axis=1), axis=0).fillna(0)
    shares = shares.loc[shares.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    ax = bars(shares, title="Text removed per source", xlabel="share of the source's bytes (%)", ax=ax)
    ax.set_xlim(0, 1.25 * shares.sum(axis=1).max() or 1)  # A part of no width would hold the margin back.
    return ax


@checked
def rank_frequency(index: Index, ax: Axes | None = None) -> Axes:
    """Draw how often each source's segments occur against their rank.

    >>> ax = tk.plot.rank_frequency(index)
    """
    x, y = ("rank", "rank of the segment (1 is the most frequent)"), ("count", "occurrences")
    title = "Frequency against rank"
    return lines(index.rank_frequency(), x=x, y=y, by="source", title=title, log="xy", ax=ax)


@checked
def growth(index: Index, ax: Axes | None = None) -> Axes:
    """Draw how many distinct segments so much of each source holds.

    >>> ax = tk.plot.growth(index)
    """
    x, y = ("segments", "segments read"), ("distinct", "distinct segments")
    return lines(index.growth(), x=x, y=y, by="source", title="Growth of distinct words", log="xy", ax=ax)


@checked
def characters(index: Index, ax: Axes | None = None) -> Axes:
    """Draw how many characters of each script the training text holds.

    >>> ax = tk.plot.characters(index)
    """
    counts = index.characters().groupby("script")["count"].sum().sort_values(ascending=False, kind="stable")
    return bars(counts, title="Characters by script", xlabel="occurrences", log=True, ax=ax)
