"""The plot of a sweep over vocabulary sizes."""

from typing import Any, Literal

from matplotlib.axes import Axes

from ..evaluation.comparing import rows_of
from ..evaluation.sweep import curve_names
from ..options import checked
from .drawing import bars, lines
from .labels import number_repeats

# For each column: the title, and the label of its axis.
_FIGURES = {
    "corpus_flops_per_byte": (
        "Compute per byte of text, at width {width} and depth {depth}\nA ring marks the least",
        "forward FLOPs per byte",
    ),
    "bytes_per_token": ("Compression per source", "bytes per token"),
    "unstable_boundaries": ("Where a prompt's ids are not the start of the text's", "word boundaries (%)"),
    "rare": ("Pieces used fewer than {rare_below} times in the training text read", "learned pieces (%)"),
    "embedding_parameters": ("One embedding matrix at width {width}", "parameters"),
}
Figure = Literal[
    "corpus_flops_per_byte", "bytes_per_token", "unstable_boundaries", "rare", "embedding_parameters"
]


@checked
def sweep(result: Any, ax: Axes | None = None, *, y: Figure = "corpus_flops_per_byte") -> Axes:
    """Draw the column `y` of a sweep against the vocabulary's size, with a line for each setting.

    With one size only, each line is a bar. "bytes_per_token" and "unstable_boundaries" have a line for
    each source too.

    >>> ax = tk.plot.sweep(tk.sweep(index, vocab_sizes=[400, 500]), y="rare")
    """
    settings = ["width", "depth", "rare_below"]
    needed = ["model_type", "weights", *settings, "source", "vocab_size", "pieces", "favoured", y]
    rows = rows_of(result, "tk.sweep", needed)
    names = curve_names(rows)
    if names.nunique() > 1 and rows["model_type"].nunique() == 1:  # labels have little room
        names = names.str.removeprefix(f"{rows['model_type'][0]}, ")
    varied = [name for name in rows if (", " + names).str.contains(f", {name}=", regex=False).all()]
    by = ", ".join(varied) if len(varied) > 1 else "model"
    for name in varied if len(varied) > 1 else ():  # their names go over the values
        names = names.str.replace(f"{name}=", "", regex=False)
    rows["model"] = rows[by] = number_repeats(names, rows["vocab_size"], rows["source"])
    if y not in ("bytes_per_token", "unstable_boundaries"):
        rows = rows.drop_duplicates(["model", "vocab_size"])
    elif rows["model"].nunique() == 1:
        by = "source"
    elif rows["source"].nunique() > 1:
        by = f"source, {by}"
        rows[by] = rows["source"] + ", " + rows["model"]
    if y in ("rare", "unstable_boundaries"):
        rows[y] *= 100
    title, label = _FIGURES[y]
    title = title.format(**{name: " or ".join(map("{:,}".format, rows[name].unique())) for name in settings})
    if rows["vocab_size"].nunique() == 1:
        title = f"{title.splitlines()[0]}\nwith {rows['vocab_size'].iloc[0]:,} pieces"
        return bars(rows.set_index(by)[y], title=title, xlabel=label, ax=ax)
    rows = rows.sort_values("pieces", kind="stable")
    x = "pieces", "vocabulary size (pieces)"
    ax = lines(rows, x=x, y=(y, label), by=by, title=title, log="x", ax=ax)
    if y == "corpus_flops_per_byte":
        best = rows[rows["favoured"]]
        ax.scatter(best["pieces"], best[y], s=220, facecolors="none", edgecolors=ax.xaxis.label.get_color())
    return ax
