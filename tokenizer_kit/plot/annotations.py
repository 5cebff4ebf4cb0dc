"""The plot of what each window size would lose."""

from typing import Any

from matplotlib.axes import Axes

from ..evaluation.comparing import rows_of
from .drawing import lines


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
