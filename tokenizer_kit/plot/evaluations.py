"""Plots of what `tk.evaluate` returns. Each reads only the rows, so they may be filtered or joined."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ..corpus.measuring.unseen import TRAINING_TEXT
from ..errors import OptionError
from ..evaluation.comparing import name_sources, rows_of, together
from ..evaluation.figures import LONGEST, MAX_LOST, lost_share
from ..evaluation.statistics import coverage_sizes, size_costs, telling_digits
from .drawing import COLOURS, WIDTH, canvas, first_of, is_narrow, legend, lines, name_rows, number, scale_axis
from .labels import count_sources, number_repeats, short_label, short_labels

_MAX_ROWS = 40
_TEXTS = {"held_out": "held-out", "train": "training", "all": "the corpus's"}
_MARKS = f"* alters some text; grey: loses over {MAX_LOST:.0%} of the characters"


def compression(result: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw bytes per token, with its 95% interval, for each source and tokenizer.

    For a single row it draws what that figure is the mean of: the tokens by their length.

    >>> result = tk.evaluate(tok, corpus)
    >>> ax = tk.plot.compression(result)
    """
    rows = _rows(result, "bytes", "bytes_per_token", "bytes_per_token_low", "bytes_per_token_high", "lossy")
    if len(rows) == 1 and "details" in rows and rows["bytes_per_token"].notna().all():
        return _token_lengths(rows, ax)
    # One unknown token can stand for a whole paragraph, so what loses text does not set the scale.
    losses = rows.get("lost_characters", pd.Series(0, rows.index))
    keeping = rows[~(losses > MAX_LOST)]
    limit = 1.3 * keeping[["bytes_per_token", "bytes_per_token_high"]].max(axis=None)
    digits = min(telling_digits(keeping["bytes_per_token_low"], keeping["bytes_per_token_high"]), 3)
    sources, names = list(rows["source"].unique()), list(rows["tokenizer"].unique())
    title = f"Compression{first_of(_MAX_ROWS, len(sources))}, with 95% intervals\n{_text(rows)}"
    xlabel = "bytes per token (more is better)" + "\nhatched: alters or loses text" * any(rows["lossy"])
    sources, thickness = sources[:_MAX_ROWS], 0.8 / len(names)
    height = max(2.6, 1.4 + len(sources) * (0.1 + 0.18 * len(names)))
    with canvas(ax, title=title, xlabel=xlabel, ylabel="source", height=height) as ax:
        keys = []
        for at, name in enumerate(names):
            own = rows[(rows["tokenizer"] == name) & rows["source"].isin(sources)]
            places = np.array([sources.index(each) for each in own["source"]]) + (at + 0.5) * thickness - 0.4
            values, low, high = (own[f"bytes_per_token{end}"] for end in ("", "_low", "_high"))
            colour = (COLOURS[at % len(COLOURS)], 0.85 / (1 + at // len(COLOURS)))
            drawn = ax.barh(
                places, values.fillna(0).clip(upper=limit), thickness, color=colour, hatchcolor="white"
            )
            keys.append(Rectangle((0, 0), 1, 1, facecolor=colour, label=name))
            low, high = low.mask(values > limit), high.clip(upper=limit).mask(values > limit)
            ax.hlines(places, low, high, color="#333333", lw=1)
            for bar, place, at_row in zip(drawn, places, own.index, strict=True):
                bar.set_hatch("///" * bool(own["lossy"][at_row]))
                if not np.isnan(value := values[at_row]):
                    text = f" → {value:,.1f}" if value > limit else f" {value:.{digits}f}"
                    text += f", loses {lost_share(losses[at_row])}" * bool(losses[at_row] > MAX_LOST)
                    ax.text(np.fmax(bar.get_width(), high[at_row]), place, text, va="center", size=9)
        legend(ax, keys, "tokenizer")
        name_rows(ax, sources)
        ax.margins(x=0.9 if (losses > MAX_LOST).any() else 0.3)  # room for the figures
        scale_axis(ax, "x", rows["bytes_per_token"], False)
    return ax


def _token_lengths(rows: pd.DataFrame, ax: Axes | None) -> Axes:
    row = rows.iloc[0]
    counts = np.trim_zeros(np.array(json.loads(row["details"])["lengths"]), "b")
    mean, low, high = (row[f"bytes_per_token{end}"] for end in ("", "_low", "_high"))
    digits = telling_digits([low], [high])
    title = f"{short_label(row['tokenizer'])}: {mean:.{digits}f} bytes per token"
    title += f" (95% interval {low:.{digits}f} to {high:.{digits}f})" * bool(high > low)
    title += ", with some text altered or lost" * bool(row["lossy"])
    xlabel = "bytes in a token" + f" ({LONGEST} stands for longer ones too)" * (len(counts) > LONGEST)
    xlabel += "; 0 is an unknown token" * bool(counts[0])
    with canvas(ax, title=f"{title}\n{_text(rows)}", xlabel=xlabel, ylabel="share of tokens (%)") as ax:
        used = np.flatnonzero(counts)
        ax.bar(used, 100 * counts[used] / counts.sum())
        if mean <= LONGEST:
            legend(ax, [ax.axvline(mean, color=COLOURS[1], label="mean")])
        scale_axis(ax, "x", pd.Series(used), False)
    return ax


def sizes(result: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each tokenizer's bytes per token on all sources against its size.

    A line joins the points that need as much compute as the cheapest. Those that lose text are left out.

    >>> result = tk.evaluate(tok, corpus)
    >>> ax = tk.plot.sizes(result)
    """
    rows = _rows(result, "bytes", "vocab_size")
    contest = together(rows)
    entries = contest and (contest.keeping or [entry for entry in contest.entries if entry.total("tokens")])
    if not contest or not entries:
        raise OptionError("These tokenizers have no common text to draw. Evaluate them on the same text.")
    least = min(contest.suited or entries, key=lambda entry: entry.flops)
    pieces = pd.Series([entry["vocab_size"] for entry in entries])
    lost = len(contest.entries) - len(entries)
    xlabel = "vocabulary size (pieces)" + f"; {lost:,} not shown, for losing text" * bool(lost)
    model = f"width {least['width']:,} and depth {least['depth']:,}"
    title = f"What a larger vocabulary buys, at {model}\n{_text(rows)}"
    with canvas(ax, title=title, xlabel=xlabel, ylabel="bytes per token (more is better)") as ax:
        drawn, order = [], list(rows["tokenizer"].unique())  # which gives the colours of `compression`
        for at, entry in sorted((order.index(entry.name), entry) for entry in entries):
            style: dict[str, Any] = {"ms": 9, "c": COLOURS[at % len(COLOURS)], "label": entry.name}
            if entry.unsuited:
                style |= {"mfc": "none", "label": f"{entry.name} (unsuited)"}
            drawn += ax.plot(entry["vocab_size"], 1 / entry.tokens, "osD^vP"[at % 6], **style)
        across = np.geomspace(pieces.min() / 1.5, pieces.max() * 1.5)
        even = size_costs(across, 1, 1, least["width"], least["depth"])["flops_per_byte"] / least.flops
        label = "the least compute; below is dearer"
        legend(ax, [*drawn, *ax.plot(across, even, color="#888888", ls="--", lw=1, label=label, zorder=1)])
        ax.set_ylim(0, 1.25 / entries[0].tokens)
        scale_axis(ax, "x", pd.Series(across), True)
    return ax


def coverage(result: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the share of tokens that the N most used pieces cover.

    A tokenizer has one line for all its sources, or one for each if some were filtered out. A line ends at
    the last piece that the text uses. Rare pieces need much text: give `tk.evaluate` `split="all"`.

    >>> result = tk.evaluate(tok, corpus)
    >>> ax = tk.plot.coverage(result)
    """
    rows = _rows(result, "bytes", "tokens", "vocab_size", "details")
    curves = list(_curves(rows_of(rows[rows["tokens"] > 0], "tk.evaluate on some text", [])))
    names = number_repeats(pd.Series([name for name, _ in curves]))
    points = [
        (name, pieces, 100 * tokens / curve["tokens"][-1])
        for name, (_, curve) in zip(names, curves, strict=True)
        for pieces, tokens in zip(coverage_sizes(curve["used"]), curve["tokens"], strict=True)
    ]
    return lines(
        pd.DataFrame(points, columns=["tokenizer", "pieces", "share"]),
        x=("pieces", "most used pieces (N); a line ends at the last piece used"),
        y=("share", "share of tokens (%)"),
        by="tokenizer",
        title=f"Tokens that the top N pieces cover\n{_text(rows)}",
        log="x",
        ax=ax,
    )


def _curves(rows: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
    details = rows["details"].map(json.loads)
    pools = details.map(lambda each: str(each["pooled_coverage"]))
    for (name, _), own in rows.groupby([rows["tokenizer"], pools], sort=False):
        pooled = details[own.index[0]]["pooled_coverage"]
        if own["tokens"].sum() == pooled["tokens"][-1]:
            yield str(name), pooled
        else:
            for at, source in own["source"].items():
                yield f"{name}, {source}", details[at]["coverage"]


def cost(result: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a grid of the tokens that each tokenizer needs for each source.

    Parallel text is counted by line, and other text by bytes. Of the tokenizers that suit a source, the
    one of the fewest tokens is boxed, with any that are within the margin.

    >>> result = tk.evaluate(tok, corpus)
    >>> ax = tk.plot.cost(result)
    """
    rows = _rows(result, "bytes", "tokens", "documents", "lossy", "lost_characters", "unsuited", "details")
    parallel = (rows["split"] == "parallel").all()
    costs = rows["tokens"] / (rows["documents"] if parallel else rows["bytes"] / 1000)
    unsuited = rows["unsuited"].fillna("") != ""
    kept, margins = costs.mask(unsuited), rows["details"].map(lambda each: json.loads(each)["margin"])
    least = kept.groupby(rows["source"]).transform("min")
    text = costs.map(lambda cost: f"{cost:.{int(cost < 100)}f}", na_action="ignore")
    title = f"Tokens per {'line' if parallel else '1,000 bytes'}: fewer is better, and the best is boxed"
    cells = rows.assign(text=text, shade=np.log2((costs / least).clip(lower=1)) / 3, grey=unsuited)
    cells["best"] = (kept == least) | (kept * (1 - margins) < least)
    key = "darker: further from the best; * alters some text; grey: does not suit the text"
    return _grid(cells, ax, f"{title}\n{_text(rows)}", "language" if parallel else "source", key)


def premium(result: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a grid of each language's tokens over those of the reference language.

    >>> result = tk.evaluate(tok, parallel="translations/")
    >>> ax = tk.plot.premium(result)
    """
    rows = _rows(result, "bytes", "lossy", "lost_characters", "details")
    rows = rows_of(rows[rows["split"] == "parallel"], "tk.evaluate(..., parallel=...)", ["premium"])
    references = dict.fromkeys(short_label(json.loads(each)["reference"]) for each in rows["details"])
    text = rows["premium"].map("{:.2f}".format, na_action="ignore")
    cells = rows.assign(text=text, shade=np.log2(rows["premium"].clip(lower=1)) / 3, best=False)
    title = f"Token premium: tokens for the same content, where {' or '.join(references)} is 1\n{_text(rows)}"
    return _grid(cells, ax, title, "language", f"darker: dearer; {_MARKS}")


def scripts(result: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a grid of each script's characters that are neither cut into bytes nor lost.

    Scripts of under 100 characters are left out, unless all are.

    >>> result = tk.evaluate(tok, corpus)
    >>> ax = tk.plot.scripts(result)
    """
    rows = _rows(result, "details")
    counts = [
        (name, script, *amounts)
        for name, details in zip(rows["tokenizer"], rows["details"], strict=True)
        for script, amounts in json.loads(details)["scripts"].items()
    ]
    parts = rows_of(pd.DataFrame(counts, columns=["tokenizer", "source", "given", "kept"]), "tk.evaluate", [])
    sums = parts.groupby(["tokenizer", "source"], sort=False).sum().reset_index()
    sums = sums[sums["given"] >= min(100, sums["given"].max())]
    sums = sums.sort_values("given", ascending=False, kind="stable")
    share = sums["kept"] / sums["given"]
    cells = sums.assign(text=share.map("{:.1%}".format), shade=1 - share, best=False, lossy=False)
    title = "Coverage by script: characters that are neither cut into bytes nor lost"
    key = "darker: less covered; Common is digits, punctuation and whitespace"
    return _grid(cells.assign(lost_characters=0), ax, title, "script", key)


def _rows(result: Any, *columns: str) -> pd.DataFrame:
    """With one row for each tokenizer and source. Joined results may repeat a pair."""
    rows = name_sources(rows_of(result, "tk.evaluate", ["tokenizer", "source", "split", *columns]))
    return rows.assign(tokenizer=number_repeats(rows["tokenizer"], rows["source"]))


def _text(rows: pd.DataFrame) -> str:
    """How much of which text the rows are about."""
    texts = rows.drop_duplicates(["source", "bytes"])
    kinds = ", ".join(_TEXTS.get(split, split) for split in texts["split"].unique())
    seen = "training" not in kinds and any(TRAINING_TEXT in str(note) for note in rows.get("note", ()))
    size = number(float(f"{texts['bytes'].sum():.3g}"))
    return f"{size} bytes of {kinds} text, from {count_sources(rows)}" + "; it includes training text" * seen


def _grid(cells: pd.DataFrame, ax: Axes | None, title: str, ylabel: str, key: str) -> Axes:
    """A cell for each source and tokenizer, with its `text`, a `shade` from 0 to 1, and a box if `best`."""
    sources, names = list(cells["source"].unique()), list(cells["tokenizer"].unique())
    ylabel, sources = ylabel + first_of(_MAX_ROWS, len(sources)), sources[:_MAX_ROWS]
    height, width = 1.3 + 0.23 * len(sources), max(WIDTH, 1.3 + 0.48 * len(names))
    with canvas(ax, title=title, xlabel=key, ylabel=ylabel, height=height, width=width) as ax:
        for cell in cells[cells["source"].isin(sources)].itertuples():
            x, y = names.index(cell.tokenizer), sources.index(cell.source)
            loses = cell.lost_characters > MAX_LOST
            grey, shade = loses or getattr(cell, "grey", False), np.nan_to_num(cell.shade).clip(0, 1)
            colour = "#DDDDDD" if grey else (COLOURS[1], shade)
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
            if cell.best:
                ax.add_patch(Rectangle((x - 0.48, y - 0.44), 0.96, 0.88, fill=False, ec=COLOURS[0], lw=1.5))
            text = "" if pd.isna(cell.text) else cell.text + "*" * cell.lossy
            if loses and len(names) <= 2:
                text += f" (loses {lost_share(cell.lost_characters)})"
            ax.text(x, y, text, ha="center", va="center_baseline", size=9, color="#555555" if grey else None)
        labels = short_labels(names, 12 if is_narrow(ax) else 18)
        crowded = max(map(len, labels)) * len(labels) > 36
        ax.tick_params(length=0, labeltop=True, labelbottom=False)
        ax.set_xticks(range(len(names)), labels, size=9, rotation=90 * crowded)
        ax.set_xlim(-0.5, len(names) - 0.5)
        name_rows(ax, sources)
        ax.xaxis.label.set_fontsize(9)
        ax.spines[:].set_visible(False)
        ax.grid(False)
    return ax
