"""The plots of a probe: its learning curves, and where each tokenizer ends."""

from itertools import repeat
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from ..models.probing import ranking
from ..options import checked
from .drawing import COLOURS, MAX_BARS, canvas, first_of, lines, name_rows
from .labels import count_sources

_ACROSS = {"bytes": ("bytes", "training text read (bytes)"), "compute": ("flops", "training compute (FLOPs)")}
_BITS = "held-out bits per byte (lower is better)"


@checked
def probe_curves(result: Any, ax: Axes | None = None, *, x: Literal["bytes", "compute"] = "bytes") -> Axes:
    """Draw each tokenizer's bits per byte against the "bytes" read or the "compute" spent in a probe.

    A band is the range of the seeds. Sources weigh as in the corpus.

    >>> result = tk.probe(tok, corpus, train_bytes=4000, max_bytes=2000, seeds=2, width=32, depth=1)
    >>> ax = tk.plot.probe_curves(result, x="compute")
    """
    rows, (across, xlabel) = ranking.probe_rows(result), _ACROSS[x]
    points: list[Any] = []
    for name, own in rows.groupby("tokenizer", sort=False):
        # Seeds that took only a few steps may differ in their number of checkpoints.
        curves = [each["curve"] for each in own["details"]]
        last = -min(len(curve[across]) for curve in curves)
        spent, bits = (
            ranking.by_seed(own, (c[key][last:] for c in curves)) for key in (across, "bits_per_byte")
        )
        points += zip(repeat(name), spent.mean(0), bits.mean(0), bits.min(0), bits.max(0))
    frame = pd.DataFrame(points, columns=["tokenizer", "spent", "bits", "low", "high"])
    title = f"Learning against {x}, on {count_sources(rows)}\nThe seeds' mean, with their range as a band"
    earlier = len(getattr(ax, "lines", ()))
    ax = lines(frame, x=("spent", xlabel), y=("bits", _BITS), by="tokenizer", title=title, log="x", ax=ax)
    for line, (_, own) in zip(ax.lines[earlier:], frame.groupby("tokenizer", sort=False), strict=False):
        ax.fill_between(own["spent"], own["low"], own["high"], color=line.get_color(), alpha=0.25, lw=0)
    return ax


@checked
def probe_ranking(result: Any, ax: Axes | None = None) -> Axes:
    """Draw each seed's last figure, and the rank that `tk.probe_ranking` gives.

    >>> result = tk.probe(tok, corpus, train_bytes=4000, max_bytes=2000, seeds=2, width=32, depth=1)
    >>> ax = tk.plot.probe_ranking(result)
    """
    rows, table = ranking.probe_rows(result), ranking.probe_ranking(result)
    count = rows["tokenizer"].nunique()
    table = table.head(min(count, MAX_BARS))
    ranked = table["rank"].notna().all()
    rule = "Those that cannot be told apart share a rank" if ranked else "Too few seeds or passages to rank"
    title = f"Each seed after training, on {count_sources(rows)}{first_of(MAX_BARS, count)}\n{rule}"
    with canvas(ax, title=title, xlabel=_BITS, ylabel="tokenizer", height=1.9 + 0.3 * len(table)) as ax:
        for place, row in enumerate(table.itertuples()):
            own = rows[rows["tokenizer"] == row.tokenizer]
            seeds = ranking.by_seed(own, own["bits_per_byte"])
            ax.plot(np.sort(seeds), [place] * len(seeds), marker="o", ls="-", color=COLOURS[0], alpha=0.7)
            label = f"{row.bits_per_byte:.3f}" + (f", rank {row.rank}" if ranked else "")
            ax.annotate(label, (row.high, place), (8, 0), textcoords="offset points", va="center")
        name_rows(ax, table["tokenizer"])
        low, high = table["low"].min(), table["high"].max()
        room = max(high - low, 0.01 * low)
        ax.set_xlim(low - 0.1 * room, high + 0.35 * room)
        ax.xaxis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
    return ax
