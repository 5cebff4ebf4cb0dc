"""Plots of how long texts are in tokens, and of what a limit on their length costs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..errors import OptionError, suggest
from ..evaluation.comparing import rows_of
from ..options import checked
from ..packing.flat import SPLITS
from ..packing.packed import Packed
from ..retrieval.records import PASSAGES, Records
from .drawing import canvas, legend, lines

_BINS = 48


@checked
def packed_lengths(packed: Packed, ax: Axes | None = None) -> Axes:
    """Draw the share of documents up to each length in tokens, for both splits together.

    >>> ax = tk.plot.packed_lengths(tk.pack(tok, corpus, "packed"))
    """
    lengths, shares = np.concatenate([packed.lengths(split) for split in SPLITS]), np.linspace(0, 1, 201)
    curve = pd.DataFrame({"tokens": np.quantile(lengths, shares, method="inverted_cdf"), "up": 100 * shares})
    x, y = ("tokens", "document length (tokens)"), ("up", "documents no longer than this (%)")
    return lines(curve, x=x, y=y, title="Document lengths", log="x", ax=ax)


@checked
def context_costs(result: Any, ax: Axes | None = None) -> Axes:
    """Draw what each context length would cut, lose or pad.

    >>> ax = tk.plot.context_costs(tk.pack(tok, corpus, "packed").context_costs())
    """
    rows = rows_of(result, "Packed.context_costs", ["context", "longer"]).set_index("context")
    shares = (100 * rows).reset_index().melt("context", var_name="measure")
    x, y = ("context", "context length (tokens)"), ("value", "share (%)")
    return lines(shares, x=x, y=y, by="measure", title="What each context length costs", log="x", ax=ax)


@checked
def record_lengths(records: Records, ax: Axes | None = None, *, file: str = PASSAGES) -> Axes:
    """Draw the lengths before truncation, and the limit, of a `file` that `records.files` names.

    >>> records = tk.pack_retrieval(tok, "records", passages="collection.tsv")
    >>> ax = tk.plot.record_lengths(records)
    """
    if file not in records.files:
        raise OptionError(f"file={file!r}: the records have no such file. {suggest(file, records.files)}")
    rows, facts = records.files[file], records.summary().set_index("file").loc[file]
    lengths, cuts, limit = rows.full_lengths, rows.cuts, rows.max_length
    # A limit falls on the edge of a bin, so that no bar mixes whole and truncated rows.
    longest = max(int(lengths.max()), limit)
    step = -(-longest // _BINS)
    edges = np.arange(limit % step - step, longest + step + 1, step) + 0.5
    share = "at least " * int(len(cuts) < facts["cut"]) + f"{facts['shortened'] / len(rows):.1%}"
    title = f"{file}: {share} of rows are truncated"
    with canvas(ax, title=title, xlabel="length before truncation (tokens)", ylabel="rows", height=2.6) as ax:
        ax.stairs(np.histogram(lengths, edges)[0], edges, fill=True)
        drawn: list[Any] = [ax.axvline(limit + 0.5, color="black", linestyle="--", label=f"limit, {limit:,}")]
        if len(cuts):
            counts = np.histogram(lengths[cuts[:, 0]], edges)[0]
            drawn.append(ax.stairs(counts, edges, fill=True, label="cut by characters first"))
        ax.set_xlim(left=0)
        ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        legend(ax, drawn)
    return ax


def window_losses(result: Any, ax: Axes | None = None) -> Axes:
    """Draw the share of annotations lost against `max_length`, a line for each stride.

    >>> ax = tk.plot.window_losses(tk.window_losses(tok, [doc]))
    """
    rows = rows_of(result, "tk.window_losses", ["max_length", "stride", "share"])
    return lines(
        rows.assign(percent=100 * rows["share"]).sort_values(["stride", "max_length"]),
        x=("max_length", "max_length (tokens)"),
        y=("percent", "annotations lost (%)"),
        by="stride",
        title="What each window size and stride would lose",
        log="x",
        ax=ax,
    )
