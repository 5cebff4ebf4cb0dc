"""What the notebooks share: parameters, progress, tables, token views, figures and the default tokenizer."""

# ruff: noqa: F401
from ..adapting.guard import built_in_text
from ..corpus.sample import parallel_phrases, sample_files
from ..evaluation.report import parity_findings
from ..evaluation.verdict import split_caveats
from .adapted import command_with, hold_out, measure_models, model_verdict, plan_training
from .cleaned import edited_examples, lost_pieces, removed_examples, save_cleaned
from .findings import change_sentence, choices, favoured_sizes, overall, save_sweep, sweep_models, verdict
from .parameters import check_parameters, options, refuse_given
from .probes import probe_entrants, probe_table, probe_verdict, save_probe
from .results import draft_of, in_workdir, may_replace, read_figures, save_evaluation, save_figures
from .samples import sample_collection, sample_to_clean
from .showing.live import playground
from .showing.plots import bar_plot, line_plot, plot, show
from .showing.views import (
    as_text,
    caveats,
    files,
    learned_tokens,
    pieces_holding,
    say,
    show_windows,
    table,
    tokens,
)
from .tokenizers import find_tokenizer, keep_tokenizer, load_tokenizers, with_plain_model

__all__ = sorted(name for name, value in globals().items() if callable(value))
