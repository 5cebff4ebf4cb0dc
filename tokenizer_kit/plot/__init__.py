"""Plots of the kit's results. Each draws on `ax`, or else on a new figure, and returns the Axes."""

from .annotations import window_losses
from .corpora import characters, document_lengths, growth, rank_frequency, removals, sources
from .evaluations import compression, cost, coverage, premium, scripts, sizes
from .packed import context_costs, packed_lengths, record_lengths
from .probes import probe_curves, probe_ranking
from .sweeps import sweep
from .vocabularies import composition, piece_lengths

__all__ = [
    "characters",
    "composition",
    "compression",
    "context_costs",
    "cost",
    "coverage",
    "document_lengths",
    "growth",
    "packed_lengths",
    "piece_lengths",
    "premium",
    "probe_curves",
    "probe_ranking",
    "rank_frequency",
    "record_lengths",
    "removals",
    "scripts",
    "sizes",
    "sources",
    "sweep",
    "window_losses",
]


def __dir__() -> list[str]:
    return __all__
