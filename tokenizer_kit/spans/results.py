"""What alignment returns, what it lost, and the way back from tokens to text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal

from .. import errors
from ..errors import InputError, OptionError
from .document import (
    Annotation,
    Document,
    Label,
    Layers,
    MultiSpan,
    Range,
    Relation,
    Span,
    annotation_record,
    as_layers,
    check_layers,
    document_record,
    dumps,
    layers_record,
    name_of,
)
from .offsets import as_tokens, characters, joined, placed_tokens

REASONS = {
    "blank": "it is empty or only whitespace",
    "no_token": "no token holds its first or last character",
    "inside_token": "it starts or ends inside a token; try inside='widen'",
    "outside_partition": "no partition holds it whole",
    "too_long": "it is longer than a window; raise max_length",
    "window_edge": "every window cuts it; raise stride",
    "end_lost": "one of its ends is lost",
    "ends_apart": "no window holds both its ends; raise stride or max_length, or widen the partitions",
    "no_text": "its tokens stand for no part of the text",
}
_LISTED = 20


@dataclass(frozen=True, slots=True)
class Lost:
    """`reason` is a short code, such as "window_edge"."""

    layer: str
    annotation: Annotation
    reason: str
    predicted: bool


def report(
    losses: Iterable[tuple[Document, list[Lost]]], strict: bool, warn: bool, in_tokens: bool = False
) -> None:
    """One error or one warning for all the documents of a call."""
    if not (strict or warn) or not (every := [(doc, entry) for doc, lost in losses for entry in lost]):
        return
    counts = Counter(entry.reason for _, entry in every).most_common()
    summary = (
        f"{len(every):,} annotation{' is' if len(every) == 1 else 's are'} lost "
        f"({', '.join(f'{reason}: {count:,}' for reason, count in counts)})."
    )
    if strict or in_tokens:
        lines = [_line(doc, entry, in_tokens) for doc, entry in every[:_LISTED]]
        lines += [f"  and {len(every) - _LISTED:,} more"] * (len(every) > _LISTED)
        summary = "\n".join([summary, *lines])
    if strict:
        where = "" if in_tokens else ", and find them all in the result's `lost`"
        raise InputError(f"{summary}\nPass strict=False to go on without them{where}.")
    hint = "" if in_tokens else " The result's `lost` lists each with its reason."
    errors.warn(summary + hint)


def _line(document: Document, entry: Lost, in_tokens: bool) -> str:
    item = entry.annotation
    what = str(item) if in_tokens else _described(item, document.text)
    layer = f"{'predicted ' * entry.predicted}layer {entry.layer!r}"
    return f"  {name_of(document)}, {layer}: {what}: {REASONS[entry.reason]}"


def _described(item: Annotation, text: str) -> str:
    if isinstance(item, Label):
        return item.label
    if isinstance(item, Relation):
        head, tail = _described(item.head, text), _described(item.tail, text)
        return f"{item.label or 'relation'} from ({head}) to ({tail})"
    slices = " + ".join(f"{text[start:end][:40]!r} at {start}-{end}" for start, end in item.slices)
    return f"{item.label or 'span'} {slices}"


@dataclass(frozen=True, slots=True)
class Resized:
    """A span whose tokens hold more or less text than it does. `covered` is what they hold."""

    layer: str
    annotation: Span | MultiSpan
    covered: Span | MultiSpan
    predicted: bool


@dataclass(slots=True)
class Window:
    """One input for a model, with annotations that count its tokens, the special ones included.

    `tokens`, `ids`, `offsets`, `attention_mask`, `special_mask` and `sequence_ids` have an entry for each
    token. `layers` and `predictions` hold the annotations.
    `offsets` count code points of `text`, the whole document's. `ids` is empty without a tokenizer.
    For annotations on tokens of your own, make one as `Window(tokens, layers=...)`.
    """

    tokens: list[str]
    ids: list[int] = field(default_factory=list, kw_only=True)
    offsets: list[Range] = field(default_factory=list, kw_only=True)
    special_mask: list[int] = field(default_factory=list, kw_only=True)
    sequence_ids: list[Literal[0, 1] | None] = field(default_factory=list, kw_only=True)
    attention_mask: list[int] = field(default_factory=list, kw_only=True)
    layers: dict[str, list[Annotation]] = field(default_factory=dict, kw_only=True)
    predictions: dict[str, list[Annotation]] = field(default_factory=dict, kw_only=True)
    mapping: dict[str, dict[Annotation, Annotation]] = field(default_factory=dict, kw_only=True, repr=False)
    id: str | int | None = field(default=None, kw_only=True)
    metadata: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    text: str | None = field(default=None, kw_only=True, repr=False)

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
        tokens = as_tokens(self.tokens)
        if join is not None:
            if text is not None or offsets is not None or not isinstance(join, str):
                raise OptionError("to_text: join is a string such as ' ', given without text or offsets.")
            text, offsets = joined(tokens, join)
        elif text is None or text == self.text:
            text, offsets = self.text, (self.offsets or None) if offsets is None else offsets
        if not isinstance(text, str):
            raise OptionError("to_text: give the text as a string, or join=' ' to make one from the tokens.")
        if offsets is None and self.text is None:
            offsets = self.offsets or None
        tokens, places = placed_tokens(text, tokens, offsets)
        gold, predicted = as_layers(self.layers), as_layers(self.predictions)
        check_layers(gold, predicted, len(tokens), "tokens", "The window")
        lost: list[Lost] = []
        document = Document(
            text,
            id=self.id,
            metadata={**self.metadata, "tokens": tokens, "offsets": places},
            layers=_text_layers(gold, text, places, False, lost),
            predictions=_text_layers(predicted, text, places, True, lost),
        )
        report([(document, lost)], strict, warn, in_tokens=True)
        return document


@dataclass(slots=True)
class Alignment:
    """What `align` gives: the `document`, its `windows`, and the annotations that did not fit as they were.

    `lost` lists those that are in no window, each with its `layer`, `annotation` and `reason`. `widened` and
    `shrunk` list the spans that changed size, each with what its tokens hold as `covered`.
    """

    document: Document
    windows: list[Window]
    lost: list[Lost]
    widened: list[Resized]
    shrunk: list[Resized]

    def merge(
        self, predictions: Sequence[Layers] | None = None, *, strict: bool = True, warn: bool = True
    ) -> Document:
        """The document, with the predictions of all windows in place of its own.

        `predictions` has layers for each window, in its token indices; the default is each window's own.
        Of predictions that differ only in score, the highest stays.
        """
        given = [window.predictions for window in self.windows] if predictions is None else predictions
        if isinstance(given, Mapping) or not isinstance(given, Sequence) or len(given) != len(self.windows):
            raise InputError(
                f"Give a list with a dict of layers for each of the {len(self.windows):,} windows, "
                f"not {given!r:.80}."
            )
        lost: list[Lost] = []
        found = list(zip(self.windows, map(as_layers, given), strict=True))
        for number, (window, layers) in enumerate(found):
            owner = f"{name_of(self.document)}, window {number}"
            check_layers(window.layers, layers, len(window.tokens), "tokens", owner)
        document = replace(self.document, predictions=as_layers(_merged(self.document, found, lost)))
        report([(document, lost)], strict, warn, in_tokens=True)
        return document

    def to_json(self) -> str:
        """One line of JSON with the document, its windows, and what was lost or resized."""
        notes = {"lost": self.lost, "widened": self.widened, "shrunk": self.shrunk}
        return dumps(
            {"document": document_record(self.document), "windows": list(map(_window_record, self.windows))}
            | {name: list(map(_note_record, entries)) for name, entries in notes.items()}  # type: ignore[call-overload]
        )


def _window_record(window: Window) -> dict[str, Any]:
    plain = ("ids", "tokens", "offsets", "special_mask", "sequence_ids", "attention_mask")
    return {name: getattr(window, name) for name in plain} | {
        "layers": layers_record(window.layers),
        "predictions": layers_record(window.predictions),
        "mapping": {
            name: [list(map(annotation_record, pair)) for pair in pairs.items()]
            for name, pairs in window.mapping.items()
        },
    }


def _note_record(note: Lost | Resized) -> dict[str, Any]:
    detail = (
        {"reason": note.reason} if isinstance(note, Lost) else {"covered": annotation_record(note.covered)}
    )
    annotation = annotation_record(note.annotation)
    return {"layer": note.layer, "annotation": annotation, "predicted": note.predicted, **detail}


def moved(item: Span | MultiSpan, slices: Sequence[Range]) -> Span | MultiSpan:
    """The same kind of span, with the same label and score, somewhere else."""
    if isinstance(item, Span):
        return Span(*slices[0], item.label, item.score)
    return MultiSpan(tuple(slices), item.label, item.score)


def position(item: Annotation) -> tuple[Range, ...]:
    """A sort key for spans, under which relations and labels keep their order."""
    return getattr(item, "slices", ())


def _on_text(item: Any, text: str, offsets: Sequence[Range], known: Mapping[Any, Any]) -> Any:
    """The annotation on the text, or None. Ends of relations that are in `known` are taken from there."""
    if isinstance(item, Label):
        return item
    if isinstance(item, Relation):
        head, tail = (known.get(end) or _on_text(end, text, offsets, known) for end in (item.head, item.tail))
        return head and tail and Relation(head, tail, item.label, item.score)
    found = [characters(text, offsets[start:end]) for start, end in item.slices if start < end]
    slices = [each for each in found if each]
    return moved(item, slices) if slices and len(slices) == len(found) else None


def _text_layers(
    layers: Layers,
    text: str,
    offsets: Sequence[Range],
    predicted: bool,
    lost: list[Lost],
    known: Mapping[Annotation, Annotation] | None = None,
) -> dict[str, list[Annotation]]:
    """Adds to `lost` what has no place in the text."""
    result: dict[str, list[Annotation]] = {}
    for name, layer in layers.items():
        kept = result[name] = []
        for item in layer:
            if found := _on_text(item, text, offsets, known or {}):
                kept.append(found)
            else:
                lost.append(
                    Lost(name, item, "end_lost" if isinstance(item, Relation) else "no_text", predicted)
                )
        kept.sort(key=position)
    return result


def _unscored(item: Any) -> Any:
    if isinstance(item, Relation):
        return Relation(_unscored(item.head), _unscored(item.tail), item.label)
    return item if item.score is None else replace(item, score=None)


def _rank(item: Annotation) -> float:
    return float("-inf") if item.score is None else item.score


def _merged(
    document: Document, windows: Iterable[tuple[Window, Layers]], lost: list[Lost]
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
                key = _unscored(item)
                if key not in kept or _rank(item) > _rank(kept[key]):
                    kept[key] = item
    winners = {key: item for kept in best.values() for key, item in kept.items()}
    present = gold.union(*(kept.values() for kept in best.values()))

    def relinked(item: Any) -> Any:
        """An end that lost to a duplicate gives way to it."""
        if not isinstance(item, Relation):
            return item
        head, tail = (
            end if end in gold else relinked(end if end in present else winners[_unscored(end)])
            for end in (item.head, item.tail)
        )
        return Relation(head, tail, item.label, item.score)

    return {name: sorted(map(relinked, kept.values()), key=position) for name, kept in best.items()}
