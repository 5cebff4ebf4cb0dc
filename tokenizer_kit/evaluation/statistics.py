"""The formulas behind the figures. What has no value, such as a ratio to zero, is NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..storage.arrays import Array

_LAYER = 12.0  # a layer's weights, over width²: 4 in attention and 8 in its MLP


def ratio(top: Any, bottom: Any) -> Any:
    return np.divide(top, np.where(np.equal(bottom, 0), np.nan, bottom))


def efficiency(uses: Array, order: float) -> float:
    """The Rényi entropy of the ids, over that of an evenly used vocabulary. Order 1 is Shannon's."""
    shares = uses[uses > 0] / max(uses.sum(), 1)
    if not len(shares):
        return np.nan
    if order == 1:
        entropy = -(shares * np.log(shares)).sum()
    else:
        # Powers of the shares themselves underflow at a high order.
        top = shares.max()
        entropy = (order * np.log(top) + np.log(((shares / top) ** order).sum())) / (1 - order)
    return float(ratio(abs(entropy), np.log(len(uses))))


def gini(costs: Array) -> Array:
    """Along the first axis: half the mean absolute difference of all pairs, over the mean."""
    size = len(costs)
    return ratio((2 * np.arange(size) - size + 1) @ np.sort(costs, axis=0), size * costs.sum(axis=0))


def coverage_sizes(used: int) -> Array:
    """The numbers of pieces at which a result keeps its coverage curve: 20 a decade, up to `used`."""
    return np.unique(np.minimum(np.round(10 ** (np.arange(161 * bool(used)) / 20)), used)).astype(int)


def bootstrap(groups: int, resamples: int, seed: int) -> Callable[[Array], Array]:
    """A function that gives the sum of amounts by group, followed by their sum in each resample.

    It draws groups of documents with replacement. All sums get the same draws, so comparisons are paired.
    """
    picks = np.random.default_rng(seed).integers(max(groups, 1), size=(resamples * (groups > 1), groups))
    weights = np.ones((1 + len(picks), groups))
    for row, picked in zip(weights[1:], picks, strict=True):
        row[:] = np.bincount(picked, minlength=groups)
    # BLAS would leave its threads spinning, at the cost of the work that follows.
    return lambda amounts: np.einsum("ij,j->i", weights, amounts[:groups].astype(float))


def covariance(a: Array, b: Array) -> float:
    """Of two sums from `bootstrap`, around the sums of the text itself."""
    return float(((a[1:] - a[0]) * (b[1:] - b[0])).sum() / max(len(a) - 1, 1))


def telling_digits(low: Any, high: Any, least: int = 2) -> int:
    """The decimals at which the narrowest of these intervals is three units of the last one wide."""
    widths = np.asarray(high, float) - np.asarray(low, float)
    return int(np.clip(np.ceil(np.log10(3 / widths[widths > 1e-12].min(initial=1e6))), least, least + 3))


def with_interval(name: str, values: Array) -> dict[str, float]:
    """The first of `values`, and the range of the middle 95% of the others."""
    drawn = values[1:][~np.isnan(values[1:])]
    low, high = np.quantile(drawn, [0.025, 0.975]) if len(drawn) else (np.nan, np.nan)
    return {name: values[0], f"{name}_low": low, f"{name}_high": high}


def size_costs(pieces: Any, tokens: Any, size: Any, width: int, depth: int) -> dict[str, Any]:
    """One embedding matrix of a dense transformer, and its forward pass for a byte of `size` bytes."""
    # Each weight costs a multiply and an add.
    per_token = 2.0 * width * (_LAYER * depth * width + pieces)
    return {"embedding_parameters": pieces * width, "flops_per_byte": ratio(per_token * tokens, size)}


def even_width(pieces: tuple[float, float], tokens: tuple[float, float], depth: int) -> float:
    """The width at which two tokenizers need the same compute. Above it, the fewer tokens are cheaper."""
    return (pieces[0] * tokens[0] - pieces[1] * tokens[1]) / (_LAYER * depth * (tokens[1] - tokens[0]))
