"""What all plots share: their axes, labels that stay text, plain numbers, bars and lines.

All is set on the axes and their texts, never in matplotlib's settings, so it holds at any later saving.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pandas as pd
from matplotlib import font_manager, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from noto_cjk_sans_jp_regular import FONT_PATH

from ..errors import OptionError
from ..markup import escaped, visible

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"]
MAX_BARS = 25
_LINES = cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS)
_MAX_LABEL = 36
# The first ships with matplotlib. The second has Chinese and Korean too, despite its name.
_FONTS = ["DejaVu Sans", "Noto Sans CJK JP"]
font_manager.fontManager.addfont(str(FONT_PATH))


@contextmanager
def canvas(ax: Axes | None, *, title: str, xlabel: str, ylabel: str, height: float = 3.8) -> Iterator[Axes]:
    """Yield `ax`, or the axes of a new figure. Each text put on them is then drawn as it is spelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(8, height), layout="constrained").subplots()
        ax.set(prop_cycle=_LINES, axisbelow=True)
        ax.grid(color="#E4E4E4")
        ax.spines[["right", "top"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise OptionError(f"ax={ax!r:.60} is not one matplotlib Axes. Give one, or leave it out.")
    theirs = set(ax.texts)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.set_title(title, fontsize="medium")
    yield ax
    families = list(dict.fromkeys([*rcParams["font.family"], *_FONTS]))
    ax.tick_params(labelfontfamily=families)
    for text in set(ax.findobj(Text)) - theirs:
        spelled = "\n".join(map(_drawable, text.get_text().split("\n")))
        text.set(text=spelled, fontfamily=families, parse_math=False, usetex=False)


def bars(values: pd.Series, *, title: str, xlabel: str, log: bool = False, ax: Axes | None = None) -> Axes:
    """A bar for each of `values`, labelled by its index, the first at the top."""
    title, values = title + first_of(MAX_BARS, len(values)), values.head(MAX_BARS)
    ylabel, height = str(values.index.name or ""), 1.3 + 0.25 * max(len(values), 3)
    with canvas(ax, title=title, xlabel=xlabel, ylabel=ylabel, height=height) as ax:
        drawn = ax.barh(range(len(values)), values.fillna(0).to_numpy(float))
        ax.bar_label(drawn, [number(value) for value in values], padding=3)
        name_rows(ax, values.index)
        ax.margins(x=0.1)
        scale_axis(ax, "x", values, log)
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
    with canvas(
        ax, title=title, xlabel=xlabel, ylabel=ylabel, height=max(3.8, 0.9 + 0.22 * len(groups))
    ) as ax:
        for key, rows in groups:
            ax.plot(rows[across], rows[up], marker="o" * (len(rows) < 20), label=short_label(key))
        if by and groups:
            legend(ax, [line for line in ax.lines if not str(line.get_label()).startswith("_child")], by)
        scale_axis(ax, "x", frame[across], "x" in log)
        scale_axis(ax, "y", frame[up], "y" in log)
    return ax


def legend(ax: Axes, drawn: list[Any], title: str | None = None) -> None:
    """Beside the axes. Labels are passed on by hand, or matplotlib would drop those that start with `_`."""
    labels = [each.get_label() for each in drawn]
    ax.legend(drawn, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def name_rows(ax: Axes, names: Iterable[Any]) -> None:
    """Label the places 0, 1, ... of the y axis, from the top down."""
    labels = [short_label(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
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


def number(value: float, _place: int | None = None) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.4g}{suffix}"
    return "" if pd.isna(value) else f"{value:.3g}"


def first_of(most: int, count: int) -> str:
    return f" (first {most} of {count:,})" if count > most else ""


def short_label(value: Any) -> str:
    text = _drawable(str(value))
    return text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL // 2]}…{text[1 - _MAX_LABEL // 2 :]}"


def number_repeats(names: pd.Series, *within: pd.Series) -> pd.Series:
    """A name that comes again with the same values of `within`, as in joined results, gets " (2)"."""
    copies = names.groupby([names, *within]).cumcount() + 1
    return names.where(copies == 1, names + " (" + copies.astype(str) + ")")


def _drawable(text: str) -> str:
    """A character that the fonts lack is spelled as its escape, never drawn as an empty box."""
    if text.isascii():
        return visible(text)
    return "".join(each if ord(each) in _glyphs() else escaped(each) for each in visible(text))


@cache
def _glyphs() -> frozenset[int]:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _FONTS)
    return frozenset(point for font in fonts for point in font.get_charmap())
