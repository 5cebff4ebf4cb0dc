"""What the notebooks of 0.1 call: thin calls on public names, kept for copies of those notebooks.

Each class stands for a module that they import.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import tokenizer_kit as tk

from ..corpus.corpus import Corpus
from ..corpus.indexing.index import Index
from ..corpus.measuring.selection import choose_text, piece_uses
from ..corpus.sample import parallel_phrases, sample_files
from ..evaluation.evaluate import named_tokenizers
from ..evaluation.report import MEASURED_BYTES, SOURCE_COLUMNS, samples, write_report
from ..evaluation.verdict import split_caveats
from ..evaluation.verdict import verdict as sentences
from ..evaluation.vocabularies import piece_lengths
from ..markup import counted
from ..plot.evaluations import coverage_curves
from ..spans.fit import as_packed, fit_of
from ..storage.stages import resolve_workdir
from ..tokenizer.base import Tokenizer
from ..tokenizer.vocabulary import readable
from .cleaned import edited_examples, examples_of, lost_pieces, sample_to_clean, save_cleaned
from .defaults import in_workdir, sample_collection
from .findings import (
    change_sentence,
    choices,
    favoured_sizes,
    save_evaluation,
    save_sweep,
    sweep_models,
    verdict,
)
from .parameters import Stage, check, declared, option_names, options_of
from .plots import bar_plot, show
from .session import namespace
from .views import say, table, tokens
from .windows import show_windows

# The parameters that are no stage's option, by type.
_OWN_PARAMETERS = {
    "Optional[str]": "tokenizer output_dir plot_dir annotations chat_template",
    "Union[str, list, dict, None]": "old_source",
    "Optional[int]": "prune_to save_row",
    "Any": "compare",
    "list[int]": "max_lengths strides context_lengths",
    "int": "show",
    "Union[dict[str, str], list[str], None]": "tokenizers",
    "str": "text word search",
    "bool": "allow_differences overwrite byte_fallback",
    "list[str]": "special_tokens",
}
_EXAMPLES = 10
_CUTS = {
    "numbers": ["2024", "1234567", "3.14159", "1,000,000"],
    "indentation": ["if a:\n    b", "if a:\n        b", "if a:\n\t\tb"],
    "combining marks": ["caf\u00e9", "cafe\u0301", "हिन्दी", "น้ำ"],
}
_BASELINES: dict[str, dict[str, Any]] = {
    "small BPE": {"vocab_size": 8000},
    "characters": {"model_type": "character"},
    "words": {"model_type": "whitespace"},
}
_PHRASES = (
    "These are the built-in phrases: names of countries, languages and currencies. The built-in sample holds "
    "many of them, which flatters a tokenizer trained on it. Set `parallel` to judge on your own text."
)


def _with_layer(given: dict[str, Any]) -> dict[str, Any]:
    """That notebook does not pass its `layer` on, which still decides what gets tags."""
    with suppress(tk.OptionError):
        return {"layer": options(tk.pack_annotations).get("layer")} | given
    return given


_stages: list[Stage] = []


def start(*stages: Stage) -> None:
    """As `check_parameters`, but any option of `stages` may be set, since `options` passes it on."""
    _stages[:] = stages
    names = [name for stage in stages for name in option_names(stage)]
    if not declared():  # From Python 3.14 on, a cell's annotations are not kept.
        types = {name: kind for kind, listed in _OWN_PARAMETERS.items() for name in listed.split()}
        namespace()["__annotations__"] = dict.fromkeys(names, "Any") | types
    check(stages, names)


def options(stage: Stage) -> dict[str, Any]:
    """The notebook's variables that `stage` takes, with the values that they have now."""
    formatted = [each for each in _stages if "format" in option_names(each)]
    return options_of(stage, leave_out=["format"] if stage in formatted[:-1] else [])


class changes:
    """What the first train.ipynb and adapt.ipynb call."""

    verdict = staticmethod(change_sentence)

    @staticmethod
    def plain_model(tok: Tokenizer, index: Index, options: Mapping[str, Any]) -> Tokenizer | None:
        """What `tk.train` gives with these options less weights and parity, if `tok` used either."""
        if not (tok.info["settings"]["weights"] or tok.info["settings"].get("parity")):
            return None
        plain: dict[str, Any] = {**options, "weights": None, "parity": False, "verbose": False}
        plain.pop("parallel", None)
        with warnings.catch_warnings(action="ignore", category=tk.KitWarning):
            try:
                return tk.train(index, **plain)
            except tk.OptionError as error:  # a source with weight 0 may have too many characters to fit
                say(f"There is no plain model to compare with. {error}")
                return None

    @staticmethod
    def balance(plain: Tokenizer | None, tok: Tokenizer, corpus: Corpus) -> None:
        if plain is None:
            return say("There is nothing to compare: this takes `weights` or `parity`.")
        result = tk.evaluate({"plain model": plain, "this model": tok}, corpus, max_bytes=MEASURED_BYTES)
        changes.before_and_after("train-balance", result)
        say(change_sentence(result, "all sources"))

    @staticmethod
    def corpora(old_source: Any, *, source: Any, workdir: str | None, **ingest: Any) -> dict[str, Corpus]:
        """The new text and the old. The built-in sample stands in for either."""
        new, old = source, old_source
        if source is None:
            files = sample_files(resolve_workdir(workdir))
            new = {"multilingual": files.pop("multilingual")}
            old = old_source or files
        general = {
            name: value for name, value in ingest.items() if name in ("held_out", "threads", "memory_limit")
        }
        return {
            "new": tk.ingest(new, workdir=workdir, **(ingest if source else general)),
            "old": tk.ingest(old, workdir=workdir, **(ingest if old_source else general)),
        }

    @staticmethod
    def example(base: Tokenizer, tok: Tokenizer, corpus: Corpus) -> None:
        text = max(
            samples(tok, corpus)["text"], key=lambda text: abs(len(base.encode(text)) - len(tok.encode(text)))
        )
        tokens(base, text, title="before")
        tokens(tok, text, title="after")

    @staticmethod
    def measured(base: Tokenizer, tok: Tokenizer, texts: Mapping[str, Corpus]) -> pd.DataFrame:
        pair = {"before": base, "after": tok}
        results = (
            tk.evaluate(pair, texts[name], max_bytes=MEASURED_BYTES).assign(text=name) for name in texts
        )
        return pd.concat(results, ignore_index=True)

    @staticmethod
    def before_and_after(name: str, result: pd.DataFrame) -> None:
        result = result.assign(token_change=result["relative_tokens"] - 1)
        if "text" in result:
            result["source"] = result["text"] + ": " + result["source"]
        show(tk.plot.compression(result), name)
        shown = [
            "source",
            "split",
            "tokenizer",
            "bytes",
            "tokens",
            "bytes_per_token",
            "unknown",
            "token_change",
        ]
        table(result[shown], rows=200, percent=shown[-2:])

    @staticmethod
    def id_map(base: Tokenizer, tok: Tokenizer) -> None:
        """Evenly spaced rows of the map, with their pieces."""
        frame = pd.DataFrame(tok.info["id_map"])
        shown = frame.iloc[:: max(len(frame) // _EXAMPLES, 1)].head(_EXAMPLES)
        shown = shown.assign(piece=[tok.pieces[id] for id in shown["new_id"]])
        if "old_ids" in shown:
            shown = shown.assign(old_pieces=[[base.pieces[id] for id in ids] for ids in shown["old_ids"]])
        table(shown, note=f"{len(shown):,} of the {len(frame):,} rows of id_map.json.")


class cleaning:
    """What the first clean.ipynb calls."""

    lost_pieces = staticmethod(lost_pieces)

    @staticmethod
    def read(*, source: Any, workdir: str | None, **ingest: Any) -> tk.Corpus:
        if source is None and not any(ingest[name] for name in ("repository", "include", "exclude")):
            source = sample_to_clean(workdir)
        return tk.ingest(source, workdir=workdir, **ingest)

    @staticmethod
    def removals(corpus: tk.Corpus, cleaned: tk.Corpus, record: pd.DataFrame) -> None:
        before, after = (each.summary().set_index("source") for each in (corpus, cleaned))
        if not record.empty:
            show(tk.plot.removals(cleaned), "clean-removed")
            steps = (
                record.groupby(["source", "reason"])["bytes"].agg(documents="size", bytes="sum").reset_index()
            )
            steps["share"] = steps["bytes"] / steps["source"].map(before["bytes"])
            table(steps, rows=100, note="The share is of the source's bytes.")
        sizes = ["documents", "bytes", "held_out_documents"]
        table(before[sizes].join(after[sizes], lsuffix="_before", rsuffix="_after").reset_index(), rows=100)

    @staticmethod
    def examples(corpus: tk.Corpus, record: pd.DataFrame) -> None:
        table(examples_of(corpus, record), note="Nothing was removed." * record.empty)

    @staticmethod
    def edits(corpus: tk.Corpus, cleaned: tk.Corpus) -> None:
        changed = edited_examples(cleaned)
        table(changed, note="No text was changed." * changed.empty)

    @staticmethod
    def save(cleaned: tk.Corpus, record: pd.DataFrame, output_dir: str | Path | None) -> None:
        if output_dir:
            save_cleaned(cleaned, output_dir)


class comparison:
    """What the first evaluate.ipynb calls."""

    save_table = staticmethod(save_evaluation)

    @staticmethod
    def contenders(
        ours: Tokenizer, name: str, tokenizers: Any, corpus: Corpus, *, scheduler: Any = None, **machine: Any
    ) -> dict[str, Tokenizer]:
        """`ours`, unless it is among them, then `tokenizers` or else baselines trained on `corpus`.

        `machine` holds `threads` and `memory_limit`.
        """
        if not tokenizers:
            index = tk.build_index(corpus, scheduler=scheduler, **machine)
            with warnings.catch_warnings(
                action="ignore", category=tk.KitWarning
            ):  # advice on options not offered
                baselines = {key: tk.train(index, **machine, **how) for key, how in _BASELINES.items()}
            tokenizers = {key: tok for key, tok in baselines.items() if tok.checksum != ours.checksum}
            say("No `tokenizers` are given, so it is compared with baselines trained on the corpus.")
        others = named_tokenizers(tokenizers)
        if any(tok.checksum == ours.checksum for tok in others.values()):
            return dict(sorted(others.items(), key=lambda item: item[1].checksum != ours.checksum))
        return {f"{name} (tokenizer)" if name in others else name: ours, **others}

    @staticmethod
    def measure(
        tokenizers: dict[str, Tokenizer], corpus: Corpus, options: dict[str, Any]
    ) -> list[SimpleNamespace]:
        """On the parallel text, or else the built-in phrases, and on the corpus."""
        languages: dict[str, Any] = {"parallel": options["parallel"] or parallel_phrases(), "split": None}
        sources: dict[str, Any] = {"texts": corpus, "parallel": None, "reference": None}
        options = options | {"tokenizers": tokenizers}
        results = (tk.evaluate(**options | text) for text in (languages, sources))
        return [SimpleNamespace(table=result, curves=partial(coverage_curves, result)) for result in results]

    @staticmethod
    def verdict(found: SimpleNamespace) -> Iterator[str]:
        return sentences(found.table)

    @staticmethod
    def fairness(found: SimpleNamespace) -> pd.DataFrame:
        """A row per tokenizer: its Gini coefficient, and its dearest language."""
        ranked = found.table.sort_values("premium", ascending=False, kind="stable")
        rows = ranked.drop_duplicates("tokenizer").sort_index().rename(columns={"source": "dearest"})
        rows["lossy"] = rows["tokenizer"].map(ranked.groupby("tokenizer")["lossy"].any())
        gini, premium = ([name, f"{name}_low", f"{name}_high"] for name in ("gini", "premium"))
        return rows[["tokenizer", "vocab_size", "lossy", *gini, "dearest", *premium]]

    @staticmethod
    def cut_examples(tokenizers: Mapping[str, Tokenizer]) -> pd.DataFrame:
        """How numbers, indentation and combining marks are cut."""
        rows = []
        for topic, texts in _CUTS.items():
            for text, (name, tok) in product(texts, tokenizers.items()):
                ids = tok.encode(text)
                cut = "|".join(readable(tok.piece_bytes(id)) or tok.pieces[id] for id in ids)
                rows.append((topic, text, name, len(ids), cut, tok.decode(ids) == text))
        return pd.DataFrame(rows, columns=["topic", "text", "tokenizer", "tokens", "cut", "intact"])


class comparison_plots:
    """The plots of the first evaluate.ipynb. Each takes what `comparison.measure` returns."""

    @staticmethod
    def show_choice(found: SimpleNamespace, *, built_in: bool) -> None:
        parallel = "premium" in found.table
        verdict(found.table)
        if parallel and built_in:
            say(_PHRASES)
        show(tk.plot.cost(found.table), "evaluate-languages" if parallel else "evaluate-sources")
        choices(found.table)

    @staticmethod
    def show_premiums(name: str, found: SimpleNamespace) -> None:
        show(tk.plot.premium(found.table), name)

    @staticmethod
    def show_scripts(name: str, *found: SimpleNamespace) -> None:
        show(tk.plot.scripts(pd.concat(each.table for each in found)), name)

    @staticmethod
    def show_intervals(name: str, found: SimpleNamespace) -> None:
        show(tk.plot.compression(found.table), name)


class packed_views:
    """What the first release's pack.ipynb calls."""

    @staticmethod
    def show_sources(packed: tk.Packed) -> None:
        frame = packed.summary()
        totals = frame.groupby("split")["tokens"].transform("sum").clip(lower=1)
        table(frame.assign(share=frame["tokens"] / totals), note="The share is of the split's tokens.")
        tokens = frame.groupby("source")["tokens"].sum().sort_values(ascending=False)
        bar_plot("pack-sources", tokens, title="Tokens per source, both splits", xlabel="tokens")

    @staticmethod
    def show_lengths(packed: tk.Packed) -> None:
        lengths = np.append(packed.lengths("train"), packed.lengths("val"))
        marks = {"shortest": 0, "10%": 0.1, "median": 0.5, "90%": 0.9, "99%": 0.99, "longest": 1}
        sizes = np.quantile(lengths, list(marks.values()), method="inverted_cdf")
        table(pd.DataFrame([sizes], columns=list(marks)), note="In tokens.")
        show(tk.plot.packed_lengths(packed), "pack-lengths")

    @staticmethod
    def show_contexts(packed: tk.Packed, context_lengths: Sequence[int]) -> None:
        costs = packed.context_costs(context_lengths)
        note = f"From a sample of {costs.attrs['sampled']:,} documents." if costs.attrs["sampled"] else ""
        table(costs, percent=list(costs.columns[1:]), note=note)
        show(tk.plot.context_costs(costs), "pack-contexts")

    @staticmethod
    def show_documents(packed: tk.Packed, tokenizer: tk.Tokenizer) -> None:
        table(packed.examples(tokenizer))

    @staticmethod
    def conclude(packed: tk.Packed) -> None:
        for split, row in packed.summary().groupby("split").sum().iterrows():
            say(f"{split}: {counted(row['documents'], 'document')} and {counted(row['tokens'], 'token')}.")
        say(f"The format is {packed.manifest['settings']['format']}, with {packed.manifest['dtype']} ids.")


class report:
    """What the first train.ipynb calls."""

    write_report = staticmethod(write_report)

    split_caveats = staticmethod(split_caveats)

    piece_lengths = staticmethod(piece_lengths)

    composition = staticmethod(tk.vocabulary_composition)

    @staticmethod
    def measure(tok: tk.Tokenizer, corpus: tk.Corpus, max_bytes: int = MEASURED_BYTES) -> SimpleNamespace:
        """The tables `sources`, `coverage` and `samples`. Coverage is of held-out text, if there is any."""
        sources = tk.evaluate(tok, corpus, max_bytes=max_bytes, resamples=0).query("documents > 0")
        split = None if (sources["split"] == "train").all() else "held_out"
        uses = piece_uses(tok, choose_text(corpus, new_to=[tok], split=split, max_bytes=max_bytes).batches())
        shares = np.sort(uses)[::-1].cumsum() / max(uses.sum(), 1)
        return SimpleNamespace(
            sources=sources[[*SOURCE_COLUMNS, "literal_u2581"]],
            coverage=pd.DataFrame({"pieces": np.arange(1, len(shares) + 1), "share": shares}),
            samples=samples(tok, corpus),
        )


class retrieval:
    """What the first release's retrieval.ipynb calls."""

    @staticmethod
    def arguments(
        options: dict[str, Any], output_dir: str | None, workdir: str | None
    ) -> tuple[Path, dict[str, Any]]:
        if all(options[name] is None for name in ("passages", "documents", "queries", "qrels")):
            options = options | sample_collection()
        if output_dir:
            return Path(output_dir), options
        return in_workdir("retrieval", workdir), options | {"overwrite": True}

    @staticmethod
    def example(records: tk.Records, tokenizer: tk.Tokenizer) -> None:
        rows = records.examples(tokenizer)
        table(rows.drop(columns="text"))
        say(*(f"{row.file} {row.id}: {row.text}" for row in rows.itertuples()))

    @staticmethod
    def length_plots(records: tk.Records) -> None:
        for name in records.files:
            show(tk.plot.record_lengths(records, file=name), f"retrieval-{name}")

    @staticmethod
    def length_table(records: tk.Records) -> pd.DataFrame:
        frame = records.summary()
        frame = frame[["file", "rows", "limit"]].assign(truncated=frame["shortened"])
        sizes = [
            np.percentile(file.full_lengths, [50, 95, 100], method="higher")
            for file in records.files.values()
        ]
        lengths = pd.DataFrame(sizes, columns=["median", "95th percentile", "longest"])
        return frame.assign(share=frame.truncated / frame.rows).join(lengths)

    @staticmethod
    def limit_table(records: tk.Records) -> pd.DataFrame:
        return records.limit_costs()

    @staticmethod
    def findings(records: tk.Records) -> list[str]:
        return [
            f"{row.file} has {counted(row.rows, 'row')}, with "
            + "at least " * (len(records.files[row.file].cuts) < row.cut)
            + f"{row.shortened:,} ({row.shortened / row.rows:.1%}) truncated."
            + f" Judgements left out for naming an absent id: {row.skipped_judgements:,}."
            * bool(row.skipped_judgements)
            + f" Dropped for want of a judgement: {row.dropped:,}." * bool(row.dropped)
            for row in records.summary().itertuples()
        ]


class spans:
    """What the first align.ipynb calls."""

    show_windows = staticmethod(show_windows)

    @staticmethod
    def sample_documents() -> list[tk.Document]:
        return tk.read_annotations()

    @staticmethod
    def align_all(
        documents: Sequence[tk.Document], tokenizers: Mapping[str, tk.Tokenizer], **options: Any
    ) -> dict[str, list[tk.Alignment]]:
        return {
            name: list(as_packed(documents, tok, **_with_layer(options))) for name, tok in tokenizers.items()
        }

    @staticmethod
    def fit_table(results: Mapping[str, Sequence[tk.Alignment]]) -> pd.DataFrame:
        rows = []
        for name, alignments in results.items():
            spans = fit_of(alignments).query("kind == 'span'")
            for label, own in [("(all)", spans), *spans.groupby(spans["label"].fillna(spans["layer"]))]:
                shares = [
                    (own["fit"] == fit).sum() / max(len(own), 1) for fit in ("exact", "widened", "lost")
                ]
                reasons = own["reason"][own["fit"] == "lost"].value_counts().items()
                rows.append(
                    (name, label, len(own), *shares, ", ".join(f"{why}: {n:,}" for why, n in reasons))
                )
        return pd.DataFrame(rows, columns=["tokenizer", "label", "spans", "exact", "widened", "lost", "why"])

    @staticmethod
    def show_lost(alignments: Sequence[tk.Alignment]) -> None:
        lost = fit_of(alignments).query("fit == 'lost'")
        table(lost.drop(columns=["kind", "fit"]), note="" if len(lost) else "Nothing is lost.")

    @staticmethod
    def window_losses(
        documents: list[tk.Document],
        tok: tk.Tokenizer,
        lengths: list[int],
        strides: list[int],
        **options: Any,
    ) -> pd.DataFrame:
        return tk.window_losses(tok, documents, max_lengths=lengths, strides=strides, **_with_layer(options))

    @staticmethod
    def plot_losses(losses: pd.DataFrame) -> None:
        if losses.empty:
            return say(
                "No pair of `max_lengths` and `strides` leaves room for the text. Give longer lengths."
            )
        show(tk.plot.window_losses(losses), "align-losses")
        table(losses, note="A pair that leaves no room for the text is left out.")


class sweeps:
    """What the first sweep.ipynb calls. The table itself says its width, depth and `rare_below`."""

    findings = staticmethod(favoured_sizes)

    @staticmethod
    def cost_plot(sweep: pd.DataFrame, *, width: int, depth: int) -> None:
        show(tk.plot.sweep(sweep), "sweep-compute")

    @staticmethod
    def models_table(sweep: pd.DataFrame) -> None:
        models = sweep_models(sweep).reset_index(names="row")
        models["MFLOPs_per_byte"] = models["corpus_flops_per_byte"] / 1e6
        shown = ["row", "model", "pieces", "embedding_parameters", "MFLOPs_per_byte", "rare", "unknown"]
        table(models[[*shown, "favoured"]], rows=200, percent=["rare", "unknown"])

    @staticmethod
    def compression(sweep: pd.DataFrame) -> None:
        for number, (_, rows) in enumerate(sweep.groupby(["model_type", "weights"], sort=False), 1):
            show(tk.plot.sweep(rows, y="bytes_per_token"), f"sweep-compression-{number}")
            wide = rows.pivot(
                index=["source", "split", "bytes"], columns="vocab_size", values="bytes_per_token"
            )
            table(
                wide.rename(columns="{:,}".format).reset_index(), rows=100, note="Bytes per token, by size."
            )
        say(*split_caveats(sweep))

    @staticmethod
    def rare_plot(sweep: pd.DataFrame, *, rare_below: int) -> None:
        show(tk.plot.sweep(sweep, y="rare"), "sweep-rare")

    @staticmethod
    def embedding_plot(sweep: pd.DataFrame, *, width: int) -> None:
        show(tk.plot.sweep(sweep, y="embedding_parameters"), "sweep-embedding")

    @staticmethod
    def save(sweep: pd.DataFrame, index: tk.Index, *, row: int | None, output_dir: str | Path | None) -> Path:
        return save_sweep(sweep, index, output_dir or index.corpus.workdir / "sweep", row=row)
