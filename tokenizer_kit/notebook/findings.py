"""Says and saves what `tk.evaluate` and `tk.sweep` found. All facts are read from the result itself."""

import json
from pathlib import Path

import pandas as pd

import tokenizer_kit as tk

from ..corpus.measuring.parallel import PARALLEL
from ..errors import OptionError
from ..evaluation import verdict as judging
from ..evaluation.boundaries import MAX_UNSTABLE
from ..evaluation.comparing import together
from ..evaluation.figures import MARGIN
from ..evaluation.sweep import curve_names
from ..storage.files import write_csv
from .results import draft_of
from .showing.views import say, table


def verdict(result: pd.DataFrame) -> None:
    """Say which tokenizer of `tk.evaluate`'s result to choose, for all sources and for each.

    >>> nb.verdict(tk.evaluate({"ours": tok, "small": tk.train(index, vocab_size=300)}, corpus))
    On...
    """
    say(*judging.verdict(result), *judging.split_caveats(result))
    if result["note"].str.contains("left out").any():
        say("Held-out documents that a tokenizer was trained on count as training text: see `note`.")


def overall(result: pd.DataFrame) -> None:
    """Show each tokenizer of `tk.evaluate`'s result on all sources together, with what its size costs.

    >>> nb.overall(tk.evaluate({"ours": tok}, corpus))
    tokenizer...
    """
    if not (contest := together(result)):
        return say("There is no text that all of these tokenizers were measured on.")
    first = contest.first
    weights = "; each source counts by its bytes" * (len(first.rows) > 1 and first["split"] != PARALLEL)
    note = (
        f"On {first.total('bytes'):,} bytes{weights}. More tokens: than {first.name}, with the 95% interval. "
        f"Under {100 * first['margin']:g}% is no real difference. "
        f"Costs are at width {first['width']:,} and depth {first['depth']:,}."
    )
    table(judging.overall(result), rows=100, percent=["more_tokens", "unstable_boundaries"], note=note)


def choices(result: pd.DataFrame) -> None:
    """Show the choice for each source of `tk.evaluate`'s result, among the tokenizers that suit it.

    >>> nb.choices(tk.evaluate({"ours": tok}, corpus))
    source...
    """
    note = "Saves: the share of the runner-up's tokens, with its 95% interval."
    table(judging.choices(result), rows=250, percent=["saves"], note=note)


def change_sentence(result: pd.DataFrame, what: str) -> str:
    """How the last tokenizer in these rows of `tk.evaluate` compares with the first, on the text `what`.

    >>> nb.change_sentence(tk.evaluate({"before": "base.model", "after": tok}, corpus), "my text")
    'On my text, bytes per token went from ...
    """
    sums = result.groupby("tokenizer", sort=False)[["bytes", "tokens"]].sum()
    size, before, after = sums["bytes"].iloc[0], sums["tokens"].iloc[0], sums["tokens"].iloc[-1]
    sentence = (
        f"On {what}, bytes per token went from {size / before:.2f} to {size / after:.2f}, "
        f"and the number of tokens changed by {after / before - 1:+.2%}."
    )
    return " ".join([sentence, *judging.split_caveats(result)])


def sweep_models(sweep: pd.DataFrame) -> pd.DataFrame:
    """A row per tokenizer of `tk.sweep`'s result. `model` names its curve; a share is its highest.

    >>> nb.sweep_models(tk.sweep(index, vocab_sizes=[300, 400]))["pieces"].tolist()
    [300, 400]
    """
    named, keys = sweep.assign(model=curve_names(sweep)), ["model", "vocab_size"]
    shares = named.columns.intersection(["unknown", "unstable_boundaries"])
    named[shares] = named.groupby(keys)[shares].transform("max")
    return named.drop_duplicates(keys)


def favoured_sizes(sweep: pd.DataFrame) -> None:
    """Say which size of each curve of `tk.sweep`'s result needs the least compute, and compare the curves.

    >>> nb.favoured_sizes(tk.sweep(index, vocab_sizes=[300, 400]))
    bpe: compute per byte is least at ...
    """
    curves = sweep_models(sweep).groupby("model", sort=False)
    least = curves["corpus_flops_per_byte"].min()
    for name, rows in curves:
        costs = rows["corpus_flops_per_byte"]
        best = rows.iloc[costs.argmin()]
        several = rows["vocab_size"].nunique() > 1
        how = "is least at" if several else f"is {costs.min() / 1e6:,.1f} MFLOPs at"
        sentences = [f"{name}: compute per byte {how} {best['pieces']:,} pieces."]
        near = rows["pieces"][costs <= 1.02 * costs.min()]
        if near.nunique() > 1:
            sentences.append(f"From {near.min():,} to {near.max():,} it is within 2% of that.")
        if several and best["pieces"] in (rows["pieces"].min(), rows["pieces"].max()):
            sentences.append("That is an end of the range tried, so the least may lie beyond it.")
        if name != least.idxmin():
            more = costs.min() / least.min() - 1
            same = ", which is no real difference" * bool(more < MARGIN)
            sentences.append(f"It needs {more:.1%} more than {least.idxmin()}{same}.")
        if best.get("unstable_boundaries", 0) > MAX_UNSTABLE:
            sentences.append(
                f"Up to {best['unstable_boundaries']:.0%} of a source's word boundaries are unstable."
            )
        if best["unknown"]:
            sentences.append(
                f"Up to {best['unknown']:.2%} of a source's tokens are <unk>: lost text makes it look cheap."
            )
        say(" ".join(sentences))
    say(*sweep.attrs.get("notes", ()))


def save_sweep(sweep: pd.DataFrame, index: tk.Index, folder: str | Path, *, row: int | None = None) -> Path:
    """Write `sweep.csv`, and the tokenizer of `row`, or else of the best row, to `tokenizer/`.

    >>> folder = nb.save_sweep(tk.sweep(index, vocab_sizes=[300, 400]), index, "sweep", row=0)
    Saved row 0: bpe, 300 pieces...
    """
    if sweep.attrs.get("index", index.fingerprint) != index.fingerprint:
        raise OptionError("This sweep was made from another index. Run tk.sweep again.")
    row = int(sweep["best"].idxmax()) if row is None else row
    if row not in sweep.index:
        raise OptionError(f"save_row={row}: the sweep has rows 0 to {len(sweep) - 1}.")
    tok = tk.train(index, **json.loads(sweep["settings"][row]))
    with draft_of(folder, "sweep") as draft:
        tok.save(draft / "tokenizer")
        write_csv(draft / "sweep.csv", sweep.reset_index(names="row"))
    say(f"Saved row {row}: {curve_names(sweep)[row]}, {tok.vocab_size:,} pieces. sweep.csv has all rows.")
    return Path(folder).expanduser()
