"""How well a data set's annotations fit a tokenizer, and what each window size would lose."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from pydantic import InstanceOf

from ..lazy import pd
from ..options import Count, Positive, checked
from ..tokenizer.loading.load import TokenizerLike, load
from .align import NoRoom
from .dataset import align_targets
from .document import Document, Label, Relation, quote_annotation

_KINDS: dict[type, str] = {Relation: "relation", Label: "label"}


@checked
def annotation_fit(
    tok: TokenizerLike,
    documents: list[InstanceOf[Document]],
    *,
    layer: str | None = None,
    max_length: Positive | None = None,
    stride: Count = 0,
    strip: bool = True,
) -> pd.DataFrame:
    """A row for each gold annotation, with what `pack_annotations` would make of it.

    The columns are the document's `id`, `layer`, `kind` ("span", "relation" or "label"), `label`, `text`,
    `fit` ("exact", "widened" or "lost") and the `reason` for a loss, which `why` puts into words. `attrs`
    holds the options, the tokenizer's checksum, and the numbers of `documents` and `windows`.
    The arguments are those of `pack_annotations`.

    >>> tk.annotation_fit(tok, [doc])["text"].tolist()
    ['Ann', 'Oslo']
    """
    options: dict[str, Any] = {"layer": layer, "max_length": max_length, "stride": stride, "strip": strip}
    tok, rows, windows = load(tok), [], 0
    for alignment in align_targets(documents, tok, **options):
        document, windows = alignment.document, windows + len(alignment.windows)
        misfits = (*alignment.widened, *alignment.lost)
        fates = {(each.layer, each.annotation): each for each in misfits if not each.predicted}
        for name, items in document.layers.items():
            for item in items:
                fate, fit = fates.get((name, item)), ("exact", "", "")
                if fate:
                    fit = ("lost", fate.reason, fate.why) if fate.reason else ("widened", "", "")
                kind, text = _KINDS.get(type(item), "span"), quote_annotation(item, document.text)
                rows.append((document.id, name, kind, item.label, text, *fit))
    table = pd.DataFrame(rows, columns=["id", "layer", "kind", "label", "text", "fit", "reason", "why"])
    table.attrs = {"documents": len(documents), "windows": windows, "tokenizer": tok.checksum, **options}
    return table


@checked
def window_losses(
    tok: TokenizerLike,
    documents: list[InstanceOf[Document]],
    *,
    max_lengths: Sequence[Positive] = (16, 32, 64, 128, 512),
    strides: Sequence[Count] = (0, 8, 32),
    layer: str | None = None,
    strip: bool = True,
) -> pd.DataFrame:
    """A row for each `max_length` and `stride`: its `windows`, and the annotations `lost` with their `share`.

    Each of `max_lengths` is tried with each of `strides`, and a pair that leaves no room for some document's
    text has no row. The other arguments are those of `pack_annotations`.

    >>> tk.window_losses(tok, [doc], max_lengths=[64], strides=[0, 8])["lost"].tolist()
    [0, 0]
    """
    layers = [items for each in documents for items in (*each.layers.values(), *each.predictions.values())]
    tok, total, rows = load(tok), max(sum(map(len, layers)), 1), []
    for stride, length in product(sorted(set(strides)), sorted(set(max_lengths))):
        windows = lost = 0
        with suppress(NoRoom):
            for each in align_targets(documents, tok, layer, max_length=length, stride=stride, strip=strip):
                windows, lost = windows + len(each.windows), lost + len(each.lost)
            rows.append((length, stride, windows, lost, lost / total))
    table = pd.DataFrame(rows, columns=["max_length", "stride", "windows", "lost", "share"])
    table.attrs = {"tokenizer": tok.checksum, "layer": layer, "strip": strip, "annotations": total}
    return table
