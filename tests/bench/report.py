"""Medians, targets and Markdown tables."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from .measure import Run

RELATIONS = {"at least": operator.ge, "more than": operator.gt, "at most": operator.le}


@dataclass(frozen=True)
class Summary:
    """A contender's runs: the median time, its range, and the highest peak memory."""

    seconds: float
    fastest: float
    slowest: float
    peak_bytes: int


def summarize(runs: Sequence[Run]) -> Summary:
    times = [run.seconds for run in runs]
    return Summary(median(times), min(times), max(times), max(run.peak_bytes for run in runs))


@dataclass(frozen=True)
class Target:
    """Reads as a sentence: `measure` is `value`, and should be `relation` `bound`."""

    measure: str
    value: float
    relation: str
    bound: float
    format: str = ".2f"

    @property
    def met(self) -> bool:
        return RELATIONS[self.relation](self.value, self.bound)


class Across(dict[str, list]):
    """Measures with a value for each of `Bench.inputs`. A target holds for the first."""

    def __init__(self) -> None:
        self.targets: list[Target] = []

    def add(self, measure: str, value: float, relation: str = "", bound: float = 0) -> None:
        if relation and measure not in self:
            self.targets.append(Target(measure, value, relation, bound))
        self.setdefault(measure, []).append(value)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, padded to read well in a terminal: the first column to the left, the rest to the right."""
    cells = [[cell.replace("|", r"\|") for cell in row] for row in [header, *rows]]
    first, *rest = (max(4, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    padded = ([row[0].ljust(first), *map(str.rjust, row[1:], rest)] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def timing_table(summaries: dict[str, Summary], baseline: str) -> str:
    base = summaries[baseline]
    header = ["contender", "median s", "range s", "peak MB", f"speed / {baseline}", f"memory / {baseline}"]
    rows = [
        [
            name,
            f"{summary.seconds:.2f}",
            f"{summary.fastest:.2f}-{summary.slowest:.2f}",
            f"{summary.peak_bytes / 1e6:,.0f}",
            f"{base.seconds / summary.seconds:.2f}",
            f"{summary.peak_bytes / base.peak_bytes:.2f}",
        ]
        for name, summary in summaries.items()
    ]
    return table(header, rows)


def target_table(targets: Iterable[Target]) -> str:
    rows = [
        [
            target.measure,
            f"{target.value:{target.format}}",
            f"{target.relation} {target.bound:{target.format}}",
            "met" if target.met else "missed",
        ]
        for target in targets
    ]
    return table(["measure", "measured", "target", "result"], rows)
