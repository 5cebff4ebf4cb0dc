"""The text of `report.md` for a trained tokenizer, from what `evaluate` returns."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from ..corpus.corpus import Corpus
from ..corpus.measuring.selection import choose_text
from ..lazy import pd
from ..markup import markdown_block, table_markdown, visible
from ..tokenizer.base import Tokenizer
from .comparing import name_sources
from .evaluate import evaluate
from .figures import MARGIN
from .statistics import coverage_sizes
from .verdict import split_caveats
from .vocabularies import piece_lengths, vocabulary_composition

MEASURED_BYTES = 20_000_000
_SHARES = ["byte_fallback", "unknown", "round_trip", "unstable_boundaries"]
_SAMPLE_BYTES, _SAMPLE_CHARACTERS = 20_000, 160


def report_text(
    tok: Tokenizer, corpus: Corpus, *, result: Any = None, usage: Any = None, plain: Tokenizer | None = None
) -> str:
    """The report, as Markdown that can be read in a terminal too.

    `plain` is the same model without weights or parity, to show what each source gained and paid. `result`
    evaluates "plain", if there is one, and "ours". `usage` evaluates `tok` on all text, since held-out text
    is too little to hold the rare pieces. Either is measured here if it is not given.
    """
    if result is None:
        named = ({} if plain is None else {"plain": plain}) | {"ours": tok}
        result = evaluate(named, corpus, max_bytes=MEASURED_BYTES, resamples=0)
    if usage is None:
        usage = evaluate(tok, corpus, split="all", max_bytes=MEASURED_BYTES, resamples=0)
    of_type = "" if tok.model_type == tok.kind else f" of type {tok.model_type}"
    parts = [
        "# Training report",
        f"A {tok.kind} tokenizer{of_type} with {tok.vocab_size:,} pieces.",
        f"SHA-256: {tok.checksum}",
        *_training(tok.info, corpus),
        *_compression(result[(result["tokenizer"] == "ours") & (result["documents"] > 0)]),
        *(_balance(tok, result) if (result["tokenizer"] == "plain").any() else []),
        *_vocabulary(tok, usage),
        "## Samples",
    ]
    chosen = choose_text(corpus, new_to=[tok], max_bytes=_SAMPLE_BYTES * len(corpus.sources))
    for source, (texts, _) in chosen.read().items():
        text = next(filter(str.strip, texts.to_pylist()), texts[0].as_py())[:_SAMPLE_CHARACTERS]
        pieces = " ".join(map(tok.show_piece, tok.encode(text)))
        parts.append(markdown_block([f"source  {source}", f"text    {text!r}", f"pieces  {pieces}"]))
    return "\n\n".join(parts) + "\n"


def _training(info: Mapping[str, Any], corpus: Corpus) -> list[str]:
    settings = {name: json.dumps(each, ensure_ascii=False) for name, each in info.get("settings", {}).items()}
    parts = _wrap_section("Notes", info.get("notes", ()))
    parts += _table("Settings", ["option", "value"], settings.items())
    parts += _table("Corpus", ["source", "training bytes"], info.get("corpus", {}).get("sources", {}).items())
    if "bytes_used" in info:
        parts.append(f"The trainer used {info['bytes_used']:,} of {info['bytes_offered']:,} bytes offered.")
    read = [(source, ", ".join(columns)) for source, columns in corpus.text_columns.items() if columns]
    return parts + _table("Columns read", ["source", "text column"], read)


def _compression(rows: pd.DataFrame) -> list[str]:
    columns = ["source", "split", "documents", "bytes", "tokens", "bytes_per_token", *_SHARES]
    said = split_caveats(rows)
    if marks := rows["literal_u2581"].sum():
        said.append(f"Literal U+2581 in this text: {marks:,}. This tokenizer decodes each as a space.")
    return [
        "## Compression",
        table_markdown(rows[columns], _SHARES),
        "Byte fallback and unknown are shares of tokens. Round trip is the share of documents that\n"
        "decode to themselves. At an unstable word boundary, a prompt that stops there has other ids than\n"
        "the whole text.",
        *_wrap_section("Cautions", said),
    ]


def _balance(tok: Tokenizer, result: pd.DataFrame) -> list[str]:
    plain, ours = (result[result["tokenizer"] == name] for name in ("plain", "ours"))
    counts = list(zip(ours["source"], plain["tokens"], ours["tokens"], strict=True))
    counts.append(("all sources", plain["tokens"].sum(), ours["tokens"].sum()))
    rows = [(name, old, new, f"{new / max(old, 1) - 1:+.2%}") for name, old, new in counts]
    header = ["source", "tokens, plain model", "tokens, this model", "change"]
    return [
        *_table("What each source gained and paid", header, rows),
        "The plain model has the same settings, without weights or parity. Fewer tokens are a gain.",
        *_wrap_section("Did parity help?", parity_findings(tok, result)),
    ]


def parity_findings(tok: Tokenizer, result: pd.DataFrame) -> list[str]:
    """Whether parity made the dearest source cheaper. `result` is of the plain model, and then of `tok`.

    >>> fair = tk.train(index, vocab_size=500, parity=True)
    >>> nb.parity_findings(fair, tk.evaluate([tok, fair], corpus))[0]
    'Parity ... the cost of the dearest source, as estimated: ...'
    """
    content = pd.Series(tok.info.get("content_per_byte", {}), dtype=float)
    rows = result[result["source"].isin(content.index) & (result["bytes"] > 0)]
    if rows.empty:
        return []
    if rows["source"].nunique() < 2:
        return ["Parity had nothing to balance: it needs two sources or more."]
    rows = rows.assign(cost=rows["tokens"] / rows["bytes"] / rows["source"].map(content))
    first, *_, last = (own.set_index("source")["cost"] for _, own in rows.groupby("tokenizer", sort=False))
    change, changes = last.max() / first.max() - 1, last / first - 1
    steered = "parallel" in tok.info["settings"]
    did = "lowered" if change <= -MARGIN else "hardly lowered" if change < 0 else "did not lower"
    said = [
        f"Parity {did} the cost of the dearest source{'' if steered else ', as estimated'}: "
        f"its tokens for the same content changed by {change:+.1%}. "
        f"That source is {first.idxmax()} under the plain model, and {last.idxmax()} under this one.",
        f"The changes in tokens run from {changes.min():+.1%} ({changes.idxmin()}) "
        f"to {changes.max():+.1%} ({changes.idxmax()}).",
    ]
    if not steered:
        said.append(
            "Content was estimated from compressed sizes, so another source may be the dearest in truth. "
            "Give translations as `parallel` to steer and to judge by them."
        )
    return said + split_caveats(rows)


def _vocabulary(tok: Tokenizer, measured: pd.DataFrame) -> list[str]:
    curve = json.loads(measured["details"].iloc[0])["pooled_coverage"]
    tokens = dict(zip(coverage_sizes(curve["used"]).tolist(), curve["tokens"], strict=True))
    tops = [top for top in tokens if top in (10, 100, 1_000, 10_000, 100_000, curve["used"])]
    covered = [(top, tokens[top] / curve["tokens"][-1]) for top in tops]
    return [
        "## Vocabulary",
        table_markdown(vocabulary_composition(tok), ["share"]),
        *_table("Piece lengths", ["bytes", "pieces"], piece_lengths(tok).query("pieces > 0").values),
        *_table("Coverage", ["most used pieces", "share of tokens"], covered),
        f"Counted in {measured['bytes'].sum():,} bytes of training and held-out text.",
    ]


def table_latex(result: pd.DataFrame) -> str:
    """Bytes per token as a booktabs table, with a row for each source and a column for each tokenizer."""
    rows = name_sources(result)
    cells = rows["bytes_per_token"].map("{:.2f}".format, na_action="ignore").fillna("")
    cells += rows["lossy"].map({True: "*", False: ""})
    table = rows.assign(cells=cells).pivot_table("cells", "source", "tokenizer", "first", "", sort=False)
    # After the end of a row, LaTeX takes "[" and "*" for options.
    table = table.rename(index=visible, columns=visible).rename_axis(index=None, columns=None)
    style = table.style.format_index("{{}}{}", escape="latex").format_index(escape="latex", axis=1)
    note = "% Bytes per token; * alters or loses text. Needs \\usepackage{booktabs}.\n"
    return note + style.to_latex(hrules=True, column_format="l" + "r" * table.shape[1])


def _wrap_section(title: str, sentences: Iterable[str]) -> list[str]:
    lines = [line for sentence in sentences for line in textwrap.wrap(sentence, 100)]
    return [f"## {title}", markdown_block(lines)] if lines else []


def _table(title: str, header: list[str], rows: Iterable[Iterable[Any]]) -> list[str]:
    frame = pd.DataFrame(list(rows), columns=header)
    return [f"## {title}", table_markdown(frame, ["share of tokens"])] if len(frame) else []
