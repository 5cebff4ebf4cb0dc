"""A text and its annotations, as immutable values that compare by content, and their form as JSON."""

import json
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from numbers import Real
from typing import Any, NoReturn, TypeAlias, TypeVar

from ..errors import InputError, OptionError, suggest

Range: TypeAlias = tuple[int, int]
V = TypeVar("V")
FORMAT_VERSION = 1


def as_range(pair: Any) -> Range:
    try:
        start, end = map(operator.index, pair)
    except (TypeError, ValueError):
        raise InputError(f"A range is two whole numbers, start and end, not {pair!r:.80}.") from None
    if not 0 <= start <= end:
        raise InputError(f"The range {start} to {end} cannot be in a text: give 0 <= start <= end.")
    return start, end


def _check_marks(annotation: "Annotation") -> None:
    label, score = annotation.label, annotation.score
    if label is not None and not isinstance(label, str):
        raise InputError(f"A label is a string or None, not {label!r:.80}. Convert it with str().")
    if score is not None:
        if not isinstance(score, Real) or not math.isfinite(score):
            raise InputError(f"A score is a finite number or None, not {score!r:.80}.")
        object.__setattr__(annotation, "score", float(score))


@dataclass(frozen=True, slots=True)
class Span:
    """A half-open range: of code points in a document, of tokens in a window.

    >>> tk.Span(0, 3, "PER").slices
    ((0, 3),)
    """

    start: int
    end: int
    label: str | None = None
    score: float | None = None

    def __post_init__(self) -> None:
        if not (type(self.start) is type(self.end) is int and 0 <= self.start <= self.end):
            for name, value in zip(("start", "end"), as_range((self.start, self.end)), strict=True):
                object.__setattr__(self, name, value)
        _check_marks(self)

    @property
    def slices(self) -> tuple[Range, ...]:
        """The span's one range, in the form that a `MultiSpan` has."""
        return ((self.start, self.end),)


@dataclass(frozen=True, slots=True)
class MultiSpan:
    """One mention made of several half-open ranges, which keep their order.

    >>> tk.MultiSpan([(0, 3), (13, 17)], "PER").slices
    ((0, 3), (13, 17))
    """

    slices: tuple[Range, ...]
    label: str | None = None
    score: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.slices, Iterable):
            raise InputError(f"Slices are pairs, as in [(0, 4), (9, 12)], not {self.slices!r:.80}.")
        object.__setattr__(self, "slices", tuple(map(as_range, self.slices)))
        _check_marks(self)


@dataclass(frozen=True, slots=True)
class Relation:
    """A directed link between two spans, multi-spans or relations of the same document.

    >>> tk.Relation(tk.Span(0, 3), tk.Span(13, 17), "lives_in").tail.start
    13
    """

    head: "Span | MultiSpan | Relation"
    tail: "Span | MultiSpan | Relation"
    label: str | None = None
    score: float | None = None

    def __post_init__(self) -> None:
        for end in (self.head, self.tail):
            if not isinstance(end, Span | MultiSpan | Relation):
                raise InputError(f"A relation's end is a Span, MultiSpan or Relation, not {end!r:.80}.")
        _check_marks(self)


@dataclass(frozen=True, slots=True)
class Label:
    """A label on the whole document.

    >>> news = tk.Document("Ann left.", layers={"topic": [tk.Label("news")]})
    """

    label: str
    score: float | None = None

    def __post_init__(self) -> None:
        _check_marks(self)


Annotation: TypeAlias = Span | MultiSpan | Relation | Label
Layers: TypeAlias = Mapping[str, Iterable[Annotation]]


class ReadOnly(dict[str, V]):
    """A dict that cannot change. Unlike a mapping proxy, it can be pickled and written as JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Document cannot change. Make another: dataclasses.replace(doc, layers=...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


@dataclass(frozen=True)
class Document:
    """A text with named layers of gold annotations, and of predicted ones. Offsets count code points.

    >>> doc = tk.Document("Ann left.", layers={"entities": [tk.Span(0, 3, "PER")]})
    """

    text: str
    _: KW_ONLY
    id: str | int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    layers: Mapping[str, Sequence[Annotation]] = field(default_factory=dict)
    predictions: Mapping[str, Sequence[Annotation]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"A document's text is a string, not {self.text!r:.80}.")
        if not isinstance(self.id, str | int | None):
            raise InputError(f"A document's id is a string, an int or None, not {self.id!r:.80}.")
        vars(self).update(metadata=_as_metadata(self.metadata))
        vars(self).update(layers=as_layers(self.layers), predictions=as_layers(self.predictions))
        check_layers(self.layers, self.predictions, len(self.text), "characters", name_of(self))

    def __hash__(self) -> int:
        return hash((self.text, self.id, frozenset(self.layers.items()), frozenset(self.predictions.items())))

    def to_json(self) -> str:
        """One line of JSON, which `from_json` turns into an equal document."""
        return dumps({"format_version": FORMAT_VERSION, **as_record(self)})

    @staticmethod
    def from_json(text: str | bytes) -> "Document":
        """The document that `to_json` wrote."""
        try:
            record = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
            if (version := record["format_version"]) != FORMAT_VERSION:
                raise InputError(f"This document has format version {version!r:.20}. Upgrade tokenizer_kit.")
            del record["format_version"]
            for key in ("layers", "predictions"):
                record[key] = {
                    name: list(map(_annotation, layer)) for name, layer in record.get(key, {}).items()
                }
            return Document(**record)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"This is not a document as Document.to_json writes it: {cause}") from None


def name_of(document: Document) -> str:
    """How a message refers to a document."""
    return f"Document {document.text[:30]!r}" if document.id is None else f"Document {document.id!r}"


def _as_metadata(metadata: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """A copy in the form that JSON gives back, so that a stored document equals its original."""
    try:
        return ReadOnly(json.loads(json.dumps(dict(metadata), allow_nan=False)) if metadata else {})
    except (TypeError, ValueError) as error:
        raise InputError(f"Metadata is a dict of values that JSON can hold ({error}).") from None


def as_layers(layers: Layers | None) -> Mapping[str, tuple[Annotation, ...]]:
    if layers is None:
        return ReadOnly()
    if not isinstance(layers, Mapping) or not all(
        isinstance(name, str) and isinstance(layer, Iterable) for name, layer in layers.items()
    ):
        raise InputError(f'Layers are named lists, as in {{"entities": [Span(0, 4)]}}, not {layers!r:.80}.')
    return ReadOnly({name: tuple(layer) for name, layer in layers.items()})


def check_layers(gold: Layers, predicted: Layers, length: int, unit: str, owner: str) -> None:
    """Spans lie inside `length`, and the ends of relations exist. A prediction may refer to a gold span."""
    relations = []
    for is_gold, layers in ((True, gold), (False, predicted)):
        for name, layer in layers.items():
            for item in layer:
                if isinstance(item, Span | MultiSpan):
                    if any(end > length for _, end in item.slices):
                        raise InputError(
                            f"{owner}, layer {name!r}: {item} lies outside the text, which has {length:,} "
                            f"{unit}. Offsets count {unit} from 0, and the end is exclusive."
                        )
                elif isinstance(item, Relation):
                    relations.append((is_gold, name, item))
                elif not isinstance(item, Label):
                    kinds = "a Span, MultiSpan, Relation or Label"
                    raise InputError(f"{owner}, layer {name!r}: {item!r:.80} is not {kinds}.")
    if relations:
        known, guessed = set(chain(*gold.values())), set(chain(*predicted.values()))
        for is_gold, name, relation in relations:
            for end in (relation.head, relation.tail):
                if end not in known and (is_gold or end not in guessed):
                    raise InputError(
                        f"{owner}, layer {name!r}: a relation refers to {end}, which is in no "
                        f"{'gold ' * is_gold}layer. Add it to one, with the same label and score."
                    )


def position(item: Annotation) -> tuple[Range, ...]:
    """A span's slices. As a sort key, it lets relations and labels keep their order."""
    return getattr(item, "slices", ())


def quote_annotation(item: Annotation, text: str) -> str:
    if isinstance(item, Relation):
        return f"{quote_annotation(item.head, text)} → {quote_annotation(item.tail, text)}"
    return " ".join(text[start:end] for start, end in position(item))


def spans_in(document: Document, layer: str, predicted: bool = False) -> list[Span | MultiSpan]:
    """The gold spans of a layer. With `predicted`, the predicted ones serve where there are none."""
    guessed = document.predictions if predicted else {}
    if layer not in document.layers and layer not in guessed:
        fix = suggest(layer, names) if (names := [*document.layers, *guessed]) else "It has no layers."
        raise OptionError(f"{name_of(document)} has no layer {layer!r}. {fix}")
    items = document.layers.get(layer) or guessed.get(layer, ())
    spans = [each for each in items if isinstance(each, Span | MultiSpan)]
    if len(spans) < len(items):
        raise OptionError(f"{name_of(document)}: the layer {layer!r} holds more than spans. Choose another.")
    return spans


def as_record(item: Any) -> dict[str, Any]:
    """The fields of an annotation, a document or a result, as JSON holds them."""
    fields = ((name, getattr(item, name)) for name in item.__dataclass_fields__)
    return {name: value for name, value in fields if value is not None or name in ("id", "label")}


# ASCII, so that the line survives any file encoding and holds no Unicode line separator.
dumps = json.JSONEncoder(default=as_record).encode


def _annotation(record: dict[str, Any]) -> Any:
    if "head" in record:
        return Relation(**record | {end: _annotation(record[end]) for end in ("head", "tail")})
    return (MultiSpan if "slices" in record else Span if "start" in record else Label)(**record)
