"""The card of an export. It holds names, settings and counts, and no text of the corpus."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..corpus.corpus import Corpus
from ..tokenizer.base import Tokenizer
from .markdown import cell, table

CARD = "README.md"

# Laid out as `ruff format` leaves it, since a rewritten card fails `verify`.
_LOADER = """```python
import tokenizer_kit as tk

tk.verify("FOLDER")  # raises if it breaks contract.json
tok = tk.load("FOLDER")
```"""
_ONE_LOADER = "tokenizer_kit treats text that spells a control token as plain text. Other loaders may not."


def card(
    tok: Tokenizer,
    checks: list[dict[str, Any]],
    notes: Iterable[str],
    corpus: Corpus | None,
    loading: list[str],
) -> str:
    sources = tok.info.get("corpus", {}).get("sources")
    settings = tok.info.get("settings")
    parts = [
        f"# Tokenizer: {tok.kind} {tok.model_type}, {tok.vocab_size:,} pieces",
        "## Loading",
        _LOADER,
        *(loading or [_ONE_LOADER]),
        "## Special tokens",
        table(["role", "id", "piece"], _specials(tok)),
        "## Corpus",
        table(["source", "training bytes"], sources.items()) if sources else "Not recorded.",
        "## Settings",
        table(["setting", "value"], settings.items()) if settings else "Not recorded.",
        "## Figures",
        table(checks[0], (row.values() for row in checks)),
        *_measured_on(tok, corpus if len(checks) > 1 else None),
        *notes,
    ]
    return "\n\n".join(parts) + "\n"


def _specials(tok: Tokenizer) -> list[tuple[str, int, str]]:
    """A row for each role, then one for each other special token or user symbol, under its kind."""
    named = {
        role: tok.piece_ids[token] for role, token in tok.settings.roles.items() if token in tok.piece_ids
    }
    roles = tok.role_ids | named
    others = [(tok.piece_kinds[id], id) for id in tok.markers.values() if id not in roles.values()]
    return [(role, id, tok.pieces[id]) for role, id in (*roles.items(), *others)]


def _measured_on(tok: Tokenizer, corpus: Corpus | None) -> Iterator[str]:
    yield "`probes` are the kit's own test strings, and say nothing of compression."
    if corpus is not None:
        own = tok.info.get("corpus", {}).get("fingerprint") == corpus.fingerprint
        which = (
            "the corpus above"
            if own
            else "a corpus given at export, which is not recorded as this tokenizer's"
        )
        yield f"`held_out` is text of {which}, with the sources {', '.join(map(cell, corpus.sources))}."
