"""Shows a plot in a notebook, and saves it if `plot_dir` is set."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import pyplot, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from ...markup import visible
from ...plot.drawing import bars, canvas, lines
from ...storage.files import write_bytes
from ...storage.manifests import matches
from ...storage.output import files_of, running, transaction
from ..parameters import parameter
from ..provenance import Inputs, cell_inputs, changed, refuse_outdated
from .views import show_output

_drawn: dict[str, Inputs] = {}


def show(ax: Axes, name: str) -> None:
    """Show the figure of `ax` here and close it. With `plot_dir`, it is saved as NAME.png and NAME.svg.

    >>> nb.show(tk.plot.piece_lengths(tok), "lengths")
    Plot: ...
    """
    figure: Any = ax.get_figure(root=True)
    pyplot.close(figure)
    refuse_outdated()
    png = _png(figure)
    if folder := parameter("plot_dir"):
        _save(figure, png, Path(folder).expanduser(), name)
    title = ax.get_title().replace("\n", ". ")
    size = {"image/png": {"width": round(100 * figure.get_figwidth())}}
    show_output(f"Plot: {visible(title)}", {"image/png": png}, metadata=size)


@contextmanager
def plot(name: str, *, title: str, xlabel: str, ylabel: str, height: float = 3.8) -> Iterator[Axes]:
    """Yield axes to draw on, then show them.

    >>> with nb.plot("mine", title="Mine", xlabel="size", ylabel="cost") as ax:
    ...     lines = ax.plot([1, 2], [3, 4])
    Plot: Mine
    """
    with canvas(None, title=title, xlabel=xlabel, ylabel=ylabel, height=height) as ax:
        yield ax
    show(ax, name)


def bar_plot(name: str, values: pd.Series, *, title: str, xlabel: str, log: bool = False) -> None:
    """Show a bar for each of `values`, labelled by its index, the first at the top.

    >>> nb.bar_plot("sizes", corpus.summary().set_index("source")["bytes"], title="Sizes", xlabel="bytes")
    Plot: Sizes
    """
    show(bars(values, title=title, xlabel=xlabel, log=log), name)


def line_plot(name: str, frame: pd.DataFrame, **options: Any) -> None:
    """Show a line under `title`, or one for each value of the column `by`.

    `x` and `y` are each a column and its label, and `log` is "x", "y" or "xy".

    >>> nb.line_plot("sizes", tok.vocabulary(), x=("id", "id"), y=("bytes", "bytes"), title="Sizes")
    Plot: Sizes
    """
    show(lines(frame, **options), name)


def _save(figure: Figure, png: bytes, folder: Path, name: str) -> None:
    """The notebook's other plots go, unless this kernel drew them from inputs that still hold."""
    _drawn[name], owner = cell_inputs(), f"{running.notebook} plots"
    current = {each for each, inputs in _drawn.items() if not changed(inputs)}
    with transaction(folder, None, overwrite=bool(parameter("overwrite")), notebook=owner) as output:
        write_bytes(output.draft / f"{name}.png", png)
        with rc_context({"svg.hashsalt": "tokenizer_kit"}):
            figure.savefig(output.draft / f"{name}.svg", metadata={"Date": None, "Creator": None})
        earlier = {
            file: record for file, record in files_of(owner, folder).items() if file[:-4] not in current
        }
        output.publish(stale=[file for file, record in earlier.items() if matches(folder / file, record)])


def _png(figure: Figure) -> bytes:
    """Opaque, so dark themes do no harm. A palette makes the file about a third of the size."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=150, pil_kwargs={"compress_level": 0})
    palette = Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    palette.save(small, format="png")
    return small.getvalue()
