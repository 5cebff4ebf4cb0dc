"""Ranks the tokenizers in rows of `evaluate`, for all sources together and for each."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..corpus.measuring.parallel import PARALLEL
from ..errors import OptionError
from ..lazy import pd
from .figures import MAX_LOST

MIN_DOCUMENTS = 10  # with fewer, a bootstrap's interval is far too narrow
CLEAR, SAME, UNCLEAR, UNTESTED = "clear", "no real difference", "not clear", "untested"
_COLUMNS = ["tokenizer", "source", "split", "tokens", "changed_whitespace", "unsuited", "details"]


class Entry:
    """A tokenizer's rows, of one source or several. Each has its `details` among its keys."""

    def __init__(self, name: str, rows: list[dict[str, Any]]) -> None:
        self.name, self.rows = name, rows
        # Both are for a byte. One that drops all the text ranks last.
        self.tokens = self.total("tokens") / self.total("bytes") or math.inf
        self.flops = self.mean("flops_per_byte", "bytes")
        self.unsuited = [row["source"] for row in rows if row["unsuited"]]
        self.loses = {row["source"]: share for row in rows if (share := row["lost_characters"]) > MAX_LOST}
        self.lossy = any(row["lossy"] for row in rows)

    def __getitem__(self, setting: str) -> Any:
        return self.rows[0][setting]

    def total(self, column: str) -> Any:
        return sum(row[column] for row in self.rows)

    def mean(self, column: str, weight: str) -> float:
        weighted = sum(row[column] * row[weight] for row in self.rows if row[weight])
        return weighted / (self.total(weight) or math.nan)


class Lead(NamedTuple):
    """The share of another's tokens that a tokenizer `saves`, with its 95% interval."""

    saves: float
    low: float
    high: float
    difference: str


def lead(one: Entry, other: Entry) -> Lead:
    """The error of the ratio's logarithm, by the delta method, from each source's bootstrap covariances."""
    ratio, errors = one.tokens / other.tokens, defaultdict(list)
    for mine, theirs in zip(one.rows, other.rows, strict=True):
        own, both = (mine["covariance"].get(name, math.nan) for name in (one.name, other.name))
        variance = own - 2 * ratio * both + ratio**2 * theirs["covariance"].get(other.name, math.nan)
        errors[mine["split"] == PARALLEL].append(math.sqrt(abs(variance)))
    # Sources vary apart. Translations vary together, and are taken to do so fully.
    reach = 1.96 * math.hypot(*errors[False], sum(errors[True])) / (one.total("tokens") or math.nan)
    # A source of one document shows no variance, so such sources may hold little of the text.
    few = sum(row["bytes"] for row in one.rows if row["documents"] < 2)
    if one.total("documents") < MIN_DOCUMENTS or few > 0.1 * one.total("bytes"):
        reach = math.nan
    saves, low, high = (1 - ratio * math.exp(side) for side in (0, reach, -reach))
    if abs(saves) < one["margin"] or not saves:
        return Lead(saves, low, high, SAME)
    return Lead(saves, low, high, UNTESTED if math.isnan(low) else CLEAR if low > 0 or high < 0 else UNCLEAR)


class Contest:
    """The `entries` that were measured on one text, the fewest tokens first. There is one at least."""

    def __init__(self, source: str, entries: list[Entry]) -> None:
        self.source, self.entries = source, sorted(entries, key=lambda entry: entry.tokens)
        self.suited = [entry for entry in self.entries if not entry.unsuited]
        self.keeping = [entry for entry in self.entries if not entry.loses]
        self.first = first = (self.suited or self.keeping or self.entries)[0]
        # The one of the fewest tokens stands as the cheapest too, unless another passes the margin.
        least = min(self.suited or [first], key=lambda entry: entry.flops)
        self.cheapest = least if least.flops < first.flops * (1 - first["margin"]) else first
        self.level = [entry.name for entry in self.suited if lead(first, entry).difference == SAME]


def by_source(table: pd.DataFrame) -> dict[str, Contest | None]:
    """A source without text has None."""
    found: dict[str, list[Entry]] = defaultdict(list)
    for row in _rows(table):
        found[row["source"]] += [Entry(row["tokenizer"], [row])] if row["bytes"] else []
    return {source: Contest(source, entries) if entries else None for source, entries in found.items()}


def together(table: pd.DataFrame) -> Contest | None:
    """Of the sources that every tokenizer has a row for, if there are any."""
    found: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in _rows(table):
        if row["bytes"]:
            found[row["tokenizer"]][row["source"]] = row
    sources = [name for name in next(iter(found.values()), {}) if all(name in own for own in found.values())]
    if not sources:
        return None
    entries = [Entry(name, [own[source] for source in sources]) for name, own in found.items()]
    noun = "languages" if (table["split"] == PARALLEL).all() else "sources"
    every = "both" if len(sources) == 2 else f"all {len(sources):,}"
    return Contest(sources[0] if len(sources) == 1 else f"{every} {noun} together", entries)


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows = name_sources(rows_of(table, "tk.evaluate", _COLUMNS))
    if rows.duplicated(["tokenizer", "source"]).any():
        raise OptionError("The table has two rows for one tokenizer and source. Rename one, or drop it.")
    return [json.loads(row["details"]) | row for row in rows.fillna({"unsuited": ""}).to_dict("records")]


def rows_of(result: Any, maker: str, columns: Iterable[str]) -> pd.DataFrame:
    """`result` with a fresh index, if it is a table with rows and `columns`. `maker` names its function."""
    if not isinstance(result, pd.DataFrame):
        raise OptionError(f"This takes the DataFrame that {maker} returns, not a {type(result).__name__}.")
    if missing := [name for name in columns if name not in result]:
        raise OptionError(f"The table has no column {missing[0]!r}. Give all that {maker} returns.")
    if result.empty:
        raise OptionError(f"The table has no rows. Keep at least one row of the result of {maker}.")
    return result.reset_index(drop=True)


def name_sources(rows: pd.DataFrame) -> pd.DataFrame:
    """`rows`, in which a source that comes with several splits is named with its split."""
    rows = rows.astype({"tokenizer": str, "source": str, "split": str})
    ambiguous = rows.groupby("source")["split"].transform("nunique") > 1
    return rows.assign(source=rows["source"].mask(ambiguous, rows["source"] + " (" + rows["split"] + ")"))
