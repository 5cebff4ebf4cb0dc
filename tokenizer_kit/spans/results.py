"""What alignment returns, what it lost, and the way back from tokens to text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from typing import Any, Literal

from .. import errors
from ..errors import InputError, OptionError
from .document import (
    FORMAT_VERSION,
    Annotation,
    Document,
    Layers,
    MultiSpan,
    Range,
    Relation,
    Span,
    as_record,
    check_layers,
    check_value,
    dumps,
    name_of,
    position,
    quote_annotation,
)
from .offsets import characters, join_tokens, place_tokens

REASONS = {
    "blank": "it is empty or only whitespace",
    "no_token": "no token holds it, or one of its ends",
    "inside_token": "it starts or ends inside a token; try inside='widen'",
    "outside_partition": "no partition holds it whole",
    "too_long": "it is longer than a window; raise max_length",
    "window_edge": "every window cuts it; raise stride",
    "end_lost": "one of its ends is lost",
    "ends_apart": "no window holds both its ends; raise stride or max_length, or widen the partitions",
    "no_text": "its tokens stand for no part of the text",
    "overlap": "it shares a token with another span, and a token has one tag",
    "discontinuous": "it has a gap, which tags cannot hold",
}
_LISTED = 20


@dataclass(frozen=True, slots=True)
class Misfit:
    """An annotation that was lost for a `reason`, or a span whose tokens hold another range: `covered`."""

    layer: str
    annotation: Annotation
    predicted: bool
    reason: str | None = None
    covered: Span | MultiSpan | None = None

    @property
    def why(self) -> str:
        """The reason in words."""
        return REASONS.get(self.reason or "", "")


def report_losses(
    losses: Iterable[tuple[Document, list[Misfit]]], strict: bool, warn: bool, in_tokens: bool = False
) -> None:
    """One error or one warning for all the documents of a call. No result lists the losses `in_tokens`."""
    if not (strict or warn) or not (every := [(doc, entry) for doc, lost in losses for entry in lost]):
        return
    counts = Counter(entry.reason for _, entry in every).most_common()
    lines = [f"Annotations lost: {len(every):,} ({', '.join(f'{why}: {count:,}' for why, count in counts)})."]
    for doc, entry in every[:_LISTED] if strict or in_tokens else ():
        item, layer = entry.annotation, f"{'predicted ' * entry.predicted}layer {entry.layer!r}"
        what = item.label or "annotation"
        what += "" if in_tokens else f" {quote_annotation(item, doc.text)!r:.80}"
        what += "".join(f" at {start}-{end}" for start, end in position(item))
        lines.append(f"  {name_of(doc)}, {layer}: {what}: {entry.why}")
    if strict:
        raise InputError("\n".join([*lines, "Pass strict=False to go on without them."]))
    errors.warn("\n".join(lines) + " The result lists each with its reason." * (not in_tokens))


@dataclass(slots=True)
class Window:
    """One input for a model, with annotations that count its tokens, the special ones included.

    `tokens`, `ids`, `offsets`, `attention_mask`, `special_mask` and `sequence_ids` have an entry for each
    token. `layers` and `predictions` hold the annotations.
    `offsets` count code points of `text`, the whole document's. `ids` is empty without a tokenizer.

    >>> tk.Window(["Ann", "left"], layers={"entities": [tk.Span(0, 1, "PER")]}).to_text(join=" ").text
    'Ann left'
    """

    tokens: list[str]
    _: KW_ONLY
    ids: list[int] = field(default_factory=list)
    offsets: list[Range] = field(default_factory=list)
    special_mask: list[int] = field(default_factory=list)
    sequence_ids: list[Literal[0, 1] | None] = field(default_factory=list)
    attention_mask: list[int] = field(default_factory=list)
    layers: dict[str, list[Annotation]] = field(default_factory=dict)
    predictions: dict[str, list[Annotation]] = field(default_factory=dict)
    mapping: dict[str, dict[Annotation, Annotation]] = field(default_factory=dict, repr=False)
    id: str | int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    text: str | None = field(default=None, repr=False)

    def to_text(
        self,
        text: str | None = None,
        *,
        offsets: Iterable[Range] | None = None,
        join: str | None = None,
        strict: bool = True,
        warn: bool = True,
    ) -> Document:
        """The window's annotations on `text`, on its tokens joined with `join`, or else on its own text.

        The tokens and their offsets stay in the metadata, where `align` finds them again.
        """
        if join is not None and (text is not None or offsets is not None):
            raise OptionError("to_text: give join without text or offsets.")
        if join is not None:
            text, offsets = join_tokens(check_value("tokens", self.tokens), check_value("text", join))
        if (text := self.text if text is None else text) is None:
            raise OptionError("to_text: give the text, or join=' ' to make one from the tokens.")
        if offsets is None and self.text in (None, text):
            offsets = self.offsets or None
        tokens, places = place_tokens(check_value("text", text), self.tokens, offsets)
        gold, predicted = check_value("layers", self.layers), check_value("predictions", self.predictions)
        check_layers(gold, predicted, len(tokens), "tokens", "The window")
        lost: list[Misfit] = []
        document = Document(
            text,
            id=self.id,
            metadata={**self.metadata, "tokens": tokens, "offsets": places},
            layers=_text_layers(gold, text, places, False, lost),
            predictions=_text_layers(predicted, text, places, True, lost),
        )
        report_losses([(document, lost)], strict, warn, in_tokens=True)
        return document


@dataclass(slots=True)
class Alignment:
    """What `align` gives: the `document`, its `windows`, and the annotations that did not fit as they were.

    `lost` lists those that are in no window, each with its `layer`, `annotation` and `reason`. `widened` and
    `shrunk` list the spans that changed size, each with what its tokens hold as `covered`.

    >>> tk.align(doc, tok).lost
    []
    """

    document: Document
    windows: list[Window]
    lost: list[Misfit]
    widened: list[Misfit]
    shrunk: list[Misfit]

    def merge(
        self, predictions: Sequence[Layers] | None = None, *, strict: bool = True, warn: bool = True
    ) -> Document:
        """The document, with the predictions of all windows in place of its own.

        `predictions` has layers for each window, in its token indices; the default is each window's own.
        Of predictions that differ only in score, the highest stays.
        """
        given = [window.predictions for window in self.windows] if predictions is None else predictions
        if not isinstance(given, Sequence) or len(given) != len(self.windows):
            raise InputError(f"List a dict of layers for each of the {len(self.windows):,} windows.")
        lost: list[Misfit] = []
        found = list(zip(self.windows, (check_value("layers", each) for each in given), strict=True))
        for number, (window, layers) in enumerate(found):
            owner = f"{name_of(self.document)}, window {number}"
            check_layers(window.layers, layers, len(window.tokens), "tokens", owner)
        document = replace(self.document, predictions=_merge_windows(self.document, found, lost))
        report_losses([(document, lost)], strict, warn, in_tokens=True)
        return document

    def to_json(self) -> str:
        """One line of JSON with the document, its windows, and what was lost or resized."""
        windows = [as_record(window) for window in self.windows]
        for record in windows:
            del record["id"], record["metadata"], record["text"]  # the document has them
            record["mapping"] = {name: list(pairs.items()) for name, pairs in record["mapping"].items()}
        return dumps({"format_version": FORMAT_VERSION, **as_record(self), "windows": windows})


def move_span(item: Any, slices: Sequence[Range]) -> Span | MultiSpan:
    """The same kind of span, with the same label and score, somewhere else."""
    if isinstance(item, Span):
        return Span(*slices[0], item.label, item.score)
    return MultiSpan(tuple(slices), item.label, item.score)


def _on_text(item: Any, text: str, offsets: Sequence[Range], known: Mapping[Any, Any]) -> Any:
    """The annotation on the text, or None. Ends of relations that are in `known` are taken from there."""
    if isinstance(item, Relation):
        head, tail = (known.get(end) or _on_text(end, text, offsets, known) for end in (item.head, item.tail))
        return head and tail and Relation(head, tail, item.label, item.score)
    if not isinstance(item, Span | MultiSpan):
        return item
    found = [characters(text, offsets[start:end]) for start, end in item.slices if start < end]
    slices = [each for each in found if each]
    return move_span(item, slices) if slices and len(slices) == len(found) else None


def _text_layers(
    layers: Layers, text: str, offsets: list[Range], predicted: bool, lost: list[Misfit], known: Any = None
) -> dict[str, list[Annotation]]:
    """Adds to `lost` what has no place in the text."""
    result = {}
    for name, layer in layers.items():
        found = [(item, _on_text(item, text, offsets, known or {})) for item in layer]
        result[name] = sorted((new for _, new in found if new), key=position)
        for item in (item for item, new in found if not new):
            reason = "end_lost" if isinstance(item, Relation) else "no_text"
            lost.append(Misfit(name, item, predicted, reason))
    return result


def _drop_scores(item: Any) -> Any:
    if isinstance(item, Relation):
        return Relation(_drop_scores(item.head), _drop_scores(item.tail), item.label)
    return item if item.score is None else replace(item, score=None)


def _merge_windows(
    document: Document, windows: Iterable[tuple[Window, Layers]], lost: list[Misfit]
) -> dict[str, list[Annotation]]:
    """Every window's predictions on the text, each once, with its highest score."""
    gold = set(chain(*document.layers.values()))
    best: dict[str, dict[Annotation, Annotation]] = {}
    for window, layers in windows:
        # A predicted relation between gold spans returns to those spans, even if they were widened.
        own = set(chain(*layers.values()))
        pairs = chain.from_iterable(pairs.items() for pairs in window.mapping.values())
        known = {new: old for old, new in pairs if old in gold and new not in own}
        for name, layer in _text_layers(layers, document.text, window.offsets, True, lost, known).items():
            kept = best.setdefault(name, {})
            for item in layer:
                key = _drop_scores(item)
                kept[key] = max(kept.get(key, item), item, key=lambda one: (one.score is not None, one.score))
    winners = {key: item for kept in best.values() for key, item in kept.items()}
    present = gold.union(*(kept.values() for kept in best.values()))

    def relink(item: Any) -> Any:
        """An end that lost to a duplicate gives way to it."""
        if not isinstance(item, Relation):
            return item
        head, tail = (
            end if end in gold else relink(end if end in present else winners[_drop_scores(end)])
            for end in (item.head, item.tail)
        )
        return Relation(head, tail, item.label, item.score)

    return {name: sorted(map(relink, kept.values()), key=position) for name, kept in best.items()}
