"""`diff`: the changes between two tokenizers as a table, what they do to texts, and what follows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from ..errors import InputError
from ..lazy import pd
from ..options import checked
from ..storage.shards import pause_collector
from .base import Tokenizer
from .changes import ESCAPE, Change, list_changes
from .comparison import find_unequal, first_difference
from .loading.load import TokenizerLike, load

_BATCH, _TOKENS = 2048, 6


@checked
def diff(a: TokenizerLike, b: TokenizerLike, texts: Any = None) -> pd.DataFrame:
    """Return a row for each change in meaning from `a` to `b`: what, item, a, b, changes_ids.

    `attrs["verdict"]` says whether a model and data made with `a` can be used with `b`. With `texts`,
    `attrs` also has the "share" of "documents" whose ids differ, and the shortest "example".

    >>> tk.diff(tok, "my-tokenizer/")
    A model and data made with a can be used with b: they are the same tokenizer.

    Args:
        a: Anything that `load` takes.
        b: The same.
        texts: A list of texts, a dict of such lists, or a corpus.
    """
    from .difference_table import Differences  # It imports pandas.

    a, b = load(a), load(b)
    with pause_collector():
        changes = list_changes(a, b)
    found = {} if texts is None else _compare_texts(a, b, texts)
    if found.get("share") and not any(change.changes_ids for change in changes):
        changes.append(
            Change("text", found["example"]["text"], found["example"]["a"], found["example"]["b"], True)
        )
    table = Differences(changes, columns=Change._fields, dtype=object)
    table["changes_ids"] = table["changes_ids"].astype(bool)
    table.attrs = {"verdict": judge_changes(a, b, changes), **found}
    return table


def judge_changes(a: Tokenizer, b: Tokenizer, changes: Sequence[Change]) -> str:
    """A sentence on whether a model and data made with `a` can be used with `b`."""
    counts = Counter(change.what for change in changes)
    listed = ", ".join(f"{what} ({count:,})" for what, count in counts.items())
    serious = [change for change in changes if change.changes_ids]
    if not changes:
        return "A model and data made with a can be used with b: they are the same tokenizer."
    if not all(what in ("piece", "added_token") and old is None for what, _, old, *_ in serious):
        return (
            f"A model and data made with a cannot be used with b, since ids change. What differs: {listed}."
        )
    if serious or b.vocab_size > a.vocab_size:
        return (
            "Data made with a keeps its meaning with b, but a model cannot use the new tokens of b until "
            f"tk.transplant gives it rows for them. What differs: {listed}."
        )
    but = f", unless it holds {ESCAPE}" * any(change.item == ESCAPE for change in changes)
    return (
        f"A model and data made with a can be used with b, since plain text gets the same ids{but}. "
        f"Check what else differs: {listed}."
    )


def _compare_texts(a: Tokenizer, b: Tokenizer, texts: Any) -> dict[str, Any]:
    sources: Iterable[Any] = texts.values() if isinstance(texts, Mapping) else [texts]
    sources = [texts.texts("all")] if hasattr(texts, "fingerprint") else sources
    if any(
        isinstance(own, str | bytes) or hasattr(own, "columns") or not np.iterable(own) for own in sources
    ):
        raise InputError(f"texts={texts!r:.80}: give a list of texts, or a corpus from tk.ingest.")
    rest = chain.from_iterable(own.to_pylist() if hasattr(own, "to_pylist") else own for own in sources)
    total, count, shortest = 0, 0, list[str]()
    while batch := list(islice(rest, _BATCH)):
        rows = find_unequal(a.encode_batch(batch), b.encode_batch(batch))
        total, count = total + len(batch), count + len(rows)
        shortest = sorted([*shortest, *map(batch.__getitem__, rows)], key=len)[:1]
    if not total:
        raise InputError("texts is empty. Give some, or leave it out.")
    found: dict[str, Any] = {"documents": total, "share": count / total, "example": None}
    for text in shortest:
        at = first_difference(a.encode(text), b.encode(text))
        found["example"] = {"text": text} | {
            side: [f"{id} {tok.show_piece(id)}" for id in tok.encode(text)[at : at + _TOKENS]]
            for side, tok in (("a", a), ("b", b))
        }
    return found
