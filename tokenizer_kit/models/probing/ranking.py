"""`probe_ranking`: which of a probe's differences are more than chance."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import OptionError
from ...evaluation.comparing import rows_of
from ...lazy import pd
from ...options import checked
from ...storage.arrays import Array

ALL = "all sources"
_KEYS = ["tokenizer", "source", "seed"]


@checked
def probe_ranking(result: Any) -> pd.DataFrame:
    """A row per source and tokenizer, the best first. With several sources, "all sources" comes first.

    `bits_per_byte` is the mean of the seeds, which lie from `low` to `high`. `behind` is the gap to the
    lowest mean, and `margin` the gap that chance could explain; both are shares of that mean. `rank` is 1
    plus the number of tokenizers that lead this one by more than their margin, so those that cannot be
    told apart share a rank. One seed, or one passage of text, gives no margin and no rank.

    >>> result = tk.probe(tok, corpus, train_bytes=4000, max_bytes=2000, seeds=2, width=32, depth=1)
    >>> tk.probe_ranking(result)["source"].tolist()
    ['all sources', 'code', 'news']
    """
    rows = probe_rows(result)
    parts = [(ALL, rows)] * (rows["source"].nunique() > 1) + list(rows.groupby("source", sort=False))
    table = pd.DataFrame({"source": source, **row} for source, own in parts for row in _rank_tokenizers(own))
    return table.astype({"rank": "Int64"})


def probe_rows(result: Any) -> pd.DataFrame:
    """`result`, if its tokenizers can be compared, with `details` as dicts."""
    result = rows_of(result, "tk.probe", [*_KEYS, "bits_per_byte", "bytes", "share", "details"])
    sources = result.groupby(["tokenizer", "seed"])["source"].size()
    sizes = result.groupby("source")["bytes"].nunique()
    if result.duplicated(_KEYS).any() or sources.min() < len(sizes) or sizes.max() > 1:
        raise OptionError(
            "The table has a model twice, or not all were measured on the same text. Give their tokenizers "
            "to one call of tk.probe, which trains no model again, and keep the same sources for each."
        )
    return result.assign(details=result["details"].map(json.loads))


def by_seed(rows: pd.DataFrame, values: Any) -> Array:
    """Of one tokenizer: for each seed, the mean of `values` over the sources, as they weigh in the corpus."""
    values, seeds, shares = np.array(list(values)), rows["seed"].to_numpy(), rows["share"].to_numpy()
    return np.array([np.average(values[seeds == n], 0, shares[seeds == n]) for n in np.unique(seeds)])


def student(freedom: float) -> float:
    """The bound that Student's t stays within 95% of the time.

    With t = sqrt(freedom) tan(a), the density of the angle is cos(a) ** (freedom - 1).
    """
    edges = np.linspace(0, np.pi / 2, 4001)
    mass = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * mass[-1], mass, edges)))


def _rank_tokenizers(rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    own = dict(list(rows.groupby("tokenizer", sort=False)))
    figures = {name: by_seed(each, each["bits_per_byte"]) for name, each in own.items()}
    means = {name: each.mean() for name, each in figures.items()}
    order = sorted(own, key=means.__getitem__)
    blocks = {name: _block_errors(each) for name, each in own.items()}
    ranked = min(map(len, figures.values())) > 1 and max(map(len, blocks[order[0]].values())) > 1

    def margin(one: str, other: str) -> float:
        """Welch's 95% interval, over the seeds and the choice of held-out text; or the seeds' range."""
        errors = [(each - each.mean()) / len(each) for each in (figures[one], figures[other])]
        errors += [mine - blocks[other][source] for source, mine in blocks[one].items() if len(mine) > 1]
        freedoms = np.array([len(each) - 1 for each in errors])
        variances = np.array([each @ each for each in errors]) * (freedoms + 1) / freedoms
        if not (variance := variances.sum()):
            return 0.0
        bound = student(variance**2 / (variances**2 / freedoms).sum()) * np.sqrt(variance)
        return max(bound, np.ptp(figures[one]), np.ptp(figures[other]))

    for place, name in enumerate(order):
        margins = {other: margin(name, other) for other in order[:place] if ranked}
        leaders = sum(means[name] - means[other] > margins[other] for other in margins)
        yield {
            "tokenizer": name,
            "rank": 1 + leaders if ranked else None,
            "bits_per_byte": means[name],
            "low": figures[name].min(),
            "high": figures[name].max(),
            "behind": means[name] / means[order[0]] - 1,
            "margin": margins.get(order[0], np.nan) / means[order[0]],
            "seeds": len(figures[name]),
        }


def _block_errors(rows: pd.DataFrame) -> dict[str, Array]:
    """For each source: how far each block of its text pulls one tokenizer's figure up or down."""
    errors, total = {}, rows.drop_duplicates("source")["share"].sum()
    for source, own in rows.groupby("source", sort=False):
        bits = np.mean([each["block_bits"] for each in own["details"]], axis=0)
        sizes = np.array(own["details"].iloc[0]["block_bytes"])
        errors[source] = (
            own["share"].iloc[0] / total * (bits - sizes * bits.sum() / sizes.sum()) / sizes.sum()
        )
    return errors
