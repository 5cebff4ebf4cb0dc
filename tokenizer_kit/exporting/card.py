"""The card of an export. It holds names, settings and counts, and no text of the corpus."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ..corpus.corpus import Corpus
from ..markup import rows_markdown, visible
from ..tokenizer.base import Tokenizer

CARD = "README.md"

# Laid out as `ruff format` leaves it, since a rewritten card fails `verify`.
_LOADER = """```python
import tokenizer_kit as tk

tk.verify("FOLDER")  # raises if it breaks contract.json
tok = tk.load("FOLDER")
```"""
_MARKUP = re.compile(r"[\\`*\[<&$~]|\b_")


def card_text(
    tok: Tokenizer, checks: list[dict[str, Any]], notes: list[str], corpus: Corpus | None, loading: list[str]
) -> str:
    sources = tok.info.get("corpus", {}).get("sources")
    settings = tok.info.get("settings")
    parts = [
        f"# Tokenizer: {tok.kind} {tok.model_type}, {tok.vocab_size:,} pieces",
        "## Loading",
        _LOADER,
        *loading,
        "## Special tokens",
        _table(["role", "id", "piece"], _specials(tok)),
        "## Corpus",
        _table(["source", "training bytes"], sources.items()) if sources else "Not recorded.",
        "## Settings",
        _table(["setting", "value"], settings.items()) if settings else "Not recorded.",
        "## Figures",
        _table(checks[0], (row.values() for row in checks)),
        "`probes` are the kit's own test strings, and say nothing of compression.",
        *([_measured_on(tok, corpus)] if corpus and len(checks) > 1 else []),
        *map(_as_text, notes),
    ]
    return "\n\n".join(parts) + "\n"


def _table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    return rows_markdown(cells, ["left"] * len(cells[0]))


def _cell(value: Any) -> str:
    if type(value) in (int, float):
        return f"{value:,}"
    return visible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _as_text(sentence: str) -> str:
    """A note can quote a template or a source's name, which must not become Markdown or HTML."""
    return _MARKUP.sub(r"\\\g<0>", visible(sentence))


def _specials(tok: Tokenizer) -> list[tuple[str, str, str]]:
    """A row for each role, then one for each other special token or user symbol, under its kind."""
    roles = {role: tok.piece_ids[token] for role, token in tok.role_tokens.items() if token in tok.piece_ids}
    others = [(tok.piece_kinds[id], id) for id in tok.markers.values() if id not in roles.values()]
    return [(role, str(id), tok.pieces[id]) for role, id in (*roles.items(), *others)]


def _measured_on(tok: Tokenizer, corpus: Corpus) -> str:
    own = tok.info.get("corpus", {}).get("fingerprint") == corpus.fingerprint
    which = "the corpus above" if own else "a corpus that is not recorded as this tokenizer's"
    return f"`held_out` is text of {which}, with the sources {_as_text(', '.join(corpus.sources))}."
