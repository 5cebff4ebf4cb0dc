"""How well a data set's annotations fit a tokenizer, and what each window size would lose."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from pydantic import InstanceOf

from ..lazy import pd
from ..options import Count, Positive, checked
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .align import NoRoom
from .dataset import aligned, quoted
from .document import Document, Label, Relation
from .results import Alignment
from .tags import settle


@checked
def annotation_fit(
    tok: TokenizerLike,
    documents: list[InstanceOf[Document]],
    *,
    layer: str | None = None,
    max_length: Positive | None = None,
    stride: Count = 0,
    strip: bool = False,
) -> pd.DataFrame:
    """A row for each gold annotation, with what `pack_annotations` would make of it.

    The columns are the document's `id`, `layer`, `kind` ("span", "relation" or "label"), `label`, `text`,
    `fit` ("exact", "widened" or "lost") and the `reason` for a loss. `attrs` holds the options, the
    tokenizer's checksum, and the numbers of `documents` and `windows`.

    Args:
        tok: Anything that `load` takes.
        documents: As `read_annotations` gives them.
        layer: The layer that gets tags, which hold no overlap and no gap. None is "entities".
        max_length: Tokens in a window, special ones included. None is no limit.
        stride: Tokens that neighbouring windows share.
        strip: Trim whitespace from spans first.
    """
    tok = load(tok)
    options: dict[str, Any] = {"layer": layer, "max_length": max_length, "stride": stride, "strip": strip}
    table = fit_of(as_packed(documents, tok, **options))
    table.attrs |= {"tokenizer": tok.checksum, **options}
    return table


@checked
def window_losses(
    tok: TokenizerLike,
    documents: list[InstanceOf[Document]],
    *,
    max_lengths: Sequence[Positive] = (16, 32, 64, 128, 512),
    strides: Sequence[Count] = (0, 8, 32),
    layer: str | None = None,
    strip: bool = False,
) -> pd.DataFrame:
    """A row for each `max_length` and `stride`: its `windows`, and the annotations `lost` with their `share`.

    A pair that leaves no room for some document's text has no row.

    Args:
        tok: Anything that `load` takes.
        documents: As `read_annotations` gives them.
        max_lengths: The window lengths to try, special tokens included.
        strides: The overlaps to try with each.
        layer: The layer that gets tags, which hold no overlap and no gap. None is "entities".
        strip: Trim whitespace from spans first.
    """
    layers = [items for each in documents for items in (*each.layers.values(), *each.predictions.values())]
    tok, total, rows = load(tok), max(sum(map(len, layers)), 1), []
    for stride, length in product(sorted(set(strides)), sorted(set(max_lengths))):
        windows = lost = 0
        with suppress(NoRoom):
            for each in as_packed(documents, tok, layer, max_length=length, stride=stride, strip=strip):
                windows, lost = windows + len(each.windows), lost + len(each.lost)
            rows.append((length, stride, windows, lost, lost / total))
    table = pd.DataFrame(rows, columns=["max_length", "stride", "windows", "lost", "share"])
    table.attrs = {"tokenizer": tok.checksum, "layer": layer, "strip": strip, "annotations": total}
    return table


def as_packed(
    documents: Sequence[Document], tok: Tokenizer, layer: str | None = None, **options: Any
) -> Iterator[Alignment]:
    """Each alignment's `lost` has all that `pack_annotations` would lose, with what tags cannot hold."""
    for alignment in aligned(documents, tok, **options):
        document = alignment.document
        if "question" not in document.metadata and (layer or "entities" in document.layers):
            alignment.lost += settle(alignment, layer or "entities").refused
        yield alignment


def fit_of(alignments: Iterable[Alignment]) -> pd.DataFrame:
    rows, documents, windows = [], 0, 0
    for alignment in alignments:
        document, documents, windows = alignment.document, documents + 1, windows + len(alignment.windows)
        fates: dict[Any, tuple[str, str]] = {
            (each.layer, each.annotation, each.predicted): ("widened", "") for each in alignment.widened
        }
        fates |= {
            (each.layer, each.annotation, each.predicted): ("lost", each.reason) for each in alignment.lost
        }
        for layer, items in document.layers.items():
            for item in items:
                kind = (
                    "relation"
                    if isinstance(item, Relation)
                    else "label"
                    if isinstance(item, Label)
                    else "span"
                )
                fate = fates.get((layer, item, False), ("exact", ""))
                rows.append((document.id, layer, kind, item.label, quoted(item, document.text), *fate))
    table = pd.DataFrame(rows, columns=["id", "layer", "kind", "label", "text", "fit", "reason"])
    table.attrs = {"documents": documents, "windows": windows}
    return table
