"""Ranks the tokenizers in rows of `evaluate`, for all sources together and for each."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..corpus.measuring.parallel import PARALLEL
from ..errors import OptionError
from ..lazy import pd
from .figures import MAX_LOST

MIN_DOCUMENTS = 10  # with fewer, a bootstrap's interval is far too narrow
CLEAR, SAME, UNCLEAR, UNTESTED = "clear", "no real difference", "not clear", "untested"
_COLUMNS = ["tokenizer", "source", "split", "tokens", "changed_whitespace", "unsuited", "details"]


@dataclass
class Entry:
    """A tokenizer's rows, of one source or several. Each has its `details` among its keys."""

    name: str
    rows: list[dict[str, Any]]

    def __getitem__(self, setting: str) -> Any:
        return self.rows[0][setting]

    def total(self, column: str) -> Any:
        return sum(row[column] for row in self.rows)

    def mean(self, column: str, weight: str) -> float:
        whole = self.total(weight)
        return (
            sum(row[column] * row[weight] for row in self.rows if row[weight]) / whole if whole else math.nan
        )

    @cached_property
    def tokens(self) -> float:
        """For a byte. One that drops all the text ranks last."""
        return self.total("tokens") / self.total("bytes") or math.inf

    @cached_property
    def flops(self) -> float:
        return self.mean("flops_per_byte", "bytes")

    @cached_property
    def unsuited(self) -> list[str]:
        return [row["source"] for row in self.rows if row["unsuited"]]

    @property
    def loses(self) -> bool:
        return any(row["lost_characters"] > MAX_LOST for row in self.rows)

    @property
    def lossy(self) -> bool:
        return any(row["lossy"] for row in self.rows)


@dataclass(frozen=True)
class Lead:
    """The share of another's tokens that a tokenizer `saves`, with its 95% interval."""

    saves: float
    low: float
    high: float
    margin: float

    @property
    def difference(self) -> str:
        if abs(self.saves) < self.margin or not self.saves:
            return SAME
        if math.isnan(self.low):
            return UNTESTED
        return CLEAR if self.low > 0 or self.high < 0 else UNCLEAR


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
    return Lead(1 - ratio, 1 - ratio * math.exp(reach), 1 - ratio * math.exp(-reach), one["margin"])


@dataclass
class Contest:
    """The `entries` that were measured on one text, the fewest tokens first."""

    source: str
    entries: list[Entry]

    def __post_init__(self) -> None:
        self.entries.sort(key=lambda entry: entry.tokens)

    @cached_property
    def suited(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.unsuited]

    @cached_property
    def keeping(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.loses]

    @property
    def first(self) -> Entry:
        """The fewest tokens among those that suit the text, or else among those that keep it."""
        return (self.suited or self.keeping or self.entries)[0]

    @property
    def cheapest(self) -> Entry:
        """The suited one of least compute. That of the fewest tokens stands unless the margin is passed."""
        first, least = self.suited[0], min(self.suited, key=lambda entry: entry.flops)
        return least if least.flops < first.flops * (1 - first["margin"]) else first

    @property
    def level(self) -> list[Entry]:
        """The suited one of the fewest tokens, and those within the margin of it."""
        return [entry for entry in self.suited if lead(self.suited[0], entry).difference == SAME]


def by_source(table: pd.DataFrame) -> list[Contest]:
    found: dict[str, list[Entry]] = {}
    for row in _rows(table):
        found.setdefault(row["source"], []).extend([Entry(row["tokenizer"], [row])] * bool(row["bytes"]))
    return [Contest(source, entries) for source, entries in found.items()]


def together(table: pd.DataFrame) -> Contest:
    """Of the sources that every tokenizer has a row for."""
    found: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in _rows(table):
        if row["bytes"]:
            found[row["tokenizer"]][row["source"]] = row
    sources = [name for name in next(iter(found.values()), {}) if all(name in own for own in found.values())]
    entries = [Entry(name, [own[source] for source in sources]) for name, own in found.items() if sources]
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
