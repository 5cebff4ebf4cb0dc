"""What all plots share: their axes, labels that stay text, plain numbers, bars and lines.

All is set on the axes and their texts, never in matplotlib's settings, so it holds at any later saving.
"""

import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from ..errors import OptionError
from .labels import font_families, short_labels, spell_label

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"]
MAX_BARS = 25
_LINES = cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS)
# In inches. Text of 9 points is then 10 pixels high on a phone, and 6.6 points in a paper's column.
WIDTH = 4.5
_SMALL = 7  # points, on axes of a column's width
_FRAME, _SPARE = 1.2, 12  # the part of a plot's height that is not its axes; room for any title and legend


@contextmanager
def canvas(
    ax: Axes | None, *, title: str, xlabel: str, ylabel: str, height: float = 3.8, width: float = WIDTH
) -> Iterator[Axes]:
    """Yield `ax`, or the axes of a new figure. Each text put on them is then drawn as it is spelled.

    A new figure is higher than `height` by what its legend and its wrapped title take.
    """
    if new := ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height + _SPARE)).subplots()
        ax.set(prop_cycle=_LINES, axisbelow=True)
        ax.grid(color="#E4E4E4")
        ax.spines[["right", "top"]].set_visible(False)
    if not isinstance(ax, Axes):
        raise OptionError(f"ax={ax!r:.60} is not one matplotlib Axes. Give one, or leave it out.")
    figure: Any = ax.get_figure(root=True)
    if figure.axes == [ax] and figure.get_layout_engine() is None:
        figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.08)
    theirs = set(ax.texts)
    ax.set_xlabel(xlabel, wrap=True)
    ax.set_ylabel(ylabel, wrap=True)
    ax.set_title(title, fontsize="medium", wrap=True)
    yield ax
    texts = set(ax.findobj(Text)) - theirs
    families = font_families("".join(text.get_text() for text in texts))
    ax.tick_params(labelfontfamily=families)
    if narrow := is_narrow(ax):
        ax.tick_params(labelsize=_SMALL)
    for text in texts:
        text.set_fontsize(_SMALL if narrow else text.get_fontsize())
        spelled = list(map(spell_label, text.get_text().split("\n")))
        # matplotlib wraps at the edge of the figure, not of a panel, and parses dollar signs to do so.
        if text.get_wrap() and (narrow or "$" in text.get_text()):
            text.set_wrap(False)
            spelled = [textwrap.fill(line, 42) for line in spelled]
        text.set(text="\n".join(spelled), fontfamily=families, parse_math=False, usetex=False)
    if new:
        _fit_height(figure, ax, max(height - _FRAME, 0.5))


def is_narrow(ax: Axes) -> bool:
    """Whether the axes and their labels have about a column's width, and so need smaller text."""
    place = ax.get_subplotspec()
    share = len(place.colspan) / place.get_gridspec().ncols if place else ax.get_position().width
    return share * ax.figure.bbox.width / ax.figure.dpi < 4


def _fit_height(figure: Any, ax: Axes, inches: float) -> None:
    """Shrink the figure until its axes are so high. They move too, as the next layout starts from there."""
    figure.get_layout_engine().execute(figure)
    box, before = ax.get_position(), figure.get_figheight()
    figure.set_figheight(after := (1 - box.height) * before + inches)
    ax.set_position((box.x0, box.y0 * before / after, box.width, inches / after))
    ax.set_in_layout(True)


def bars(values: Any, *, title: str, xlabel: str, log: bool = False, ax: Axes | None = None) -> Axes:
    """A bar for each of a Series' `values`, the first at the top. A DataFrame's columns are stacked."""
    title, parts = title + first_of(MAX_BARS, len(values)), pd.DataFrame(values).head(MAX_BARS)
    totals = parts.sum(axis=1) if values.ndim == 2 else values.head(MAX_BARS)
    ylabel, height = str(values.index.name or ""), 1.3 + 0.25 * max(len(parts), 3)
    with canvas(ax, title=title, xlabel=xlabel, ylabel=ylabel, height=height) as ax:
        parts, places = parts.fillna(0).astype(float), range(len(parts))
        starts = parts.cumsum(axis=1) - parts
        drawn = [ax.barh(places, parts[name], left=starts[name], label=name) for name in parts]
        if drawn:
            ax.bar_label(drawn[-1], list(map(number, totals)), padding=3)
        if drawn and values.ndim == 2:
            legend(ax, drawn, values.columns.name)
        name_rows(ax, parts.index)
        ax.margins(x=0.25 if is_narrow(ax) else 0.15)
        scale_axis(ax, "x", totals, log)
    return ax


def lines(
    frame: pd.DataFrame,
    *,
    x: tuple[str, str],
    y: tuple[str, str],
    by: str | None = None,
    title: str,
    log: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A line for each value of `by`. `x` and `y` are a column and its label; `log` is "x", "y" or "xy"."""
    (across, xlabel), (up, ylabel) = x, y
    groups = list(frame.groupby(by, sort=False)) if by else [("", frame)]
    title, groups = title + first_of(len(_LINES), len(groups)), groups[: len(_LINES)]
    with canvas(ax, title=title, xlabel=xlabel, ylabel=ylabel) as ax:
        for key, rows in groups:
            ax.plot(rows[across], rows[up], marker="o" * (len(rows) < 20), label=str(key))
        if by and groups:
            legend(ax, [line for line in ax.lines if not str(line.get_label()).startswith("_child")], by)
        scale_axis(ax, "x", frame[across], "x" in log)
        scale_axis(ax, "y", frame[up], "y" in log)
    return ax


class _LegendBelow(Legend):
    """Hangs under the label of the x axis, wherever the layout puts that."""

    def get_bbox_to_anchor(self) -> Bbox:
        ax: Any = self.axes
        boxes = [axis.get_tightbbox(for_layout_only=True) for axis in (ax.xaxis, ax.yaxis)]
        whole = Bbox.union([ax.bbox, *filter(None, boxes)])
        return Bbox.from_bounds(whole.x0, whole.y0, 0, 0)

    def remove(self) -> None:
        self.axes.legend_ = None


def legend(ax: Axes, drawn: list[Any], title: str | None = None) -> None:
    """Put a legend below the axes, in as many columns as fit."""
    labels = short_labels((each.get_label() for each in drawn), 44)
    size = _SMALL if is_narrow(ax) else 9
    letters = 140 / size * ax.bbox.width / ax.figure.dpi  # that fit in a line under the axes and their labels
    widths = [len(label) + 7 for label in labels]
    columns = len(labels) if sum(widths) <= letters else max(1, int(letters // max(widths)))
    style: dict[str, Any] = {"frameon": False, "fontsize": size, "title_fontsize": size, "alignment": "left"}
    ax.legend_ = _LegendBelow(
        ax, drawn, labels, title=title, loc="upper left", ncols=columns, borderaxespad=0, **style
    )


def name_rows(ax: Axes, names: Iterable[Any]) -> None:
    """Label the places 0, 1, ... of the y axis, from the top down."""
    labels = short_labels(names, 16 if is_narrow(ax) else 20)
    ax.set_yticks(range(len(labels)), labels, size=9)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.grid(False, axis="y")


def scale_axis(ax: Axes, side: str, values: pd.Series, log: bool) -> None:
    """Give the "x" or "y" axis plain numbers. A narrow range stays linear even with `log`."""
    axis = ax.xaxis if side == "x" else ax.yaxis
    positive = values[values > 0]
    if log and positive.max() > 10 * positive.min():
        ax.set(**{f"{side}scale": "log"})
        if positive.max() < 100 * positive.min():
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    elif pd.api.types.is_integer_dtype(values) and axis.get_scale() == "linear":
        axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.FuncFormatter(number))
    axis.set_minor_formatter(ticker.NullFormatter())


def number(value: float, _place: float | None = None) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.4g}{suffix}"
    return "" if pd.isna(value) else f"{value:.3g}"


def first_of(most: int, count: int) -> str:
    return f" (first {most} of {count:,})" if count > most else ""
