"""A text and its annotations, as immutable values that compare by content, and their form as JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from math import isfinite
from types import NoneType
from typing import Annotated, Any, NoReturn, TypeAlias

from pydantic import AfterValidator, FiniteFloat, InstanceOf, StrictInt, StrictStr, TypeAdapter

from ..errors import InputError, OptionError, suggest
from ..options import Count

Range: TypeAlias = tuple[int, int]
FORMAT_VERSION = 1


def check_value(name: str, value: Any) -> Any:
    """`value`, converted to the type that `_TYPES` has for `name`."""
    try:
        return _VALIDATORS[name].validate_python(value)
    except (ValueError, TypeError) as error:
        cause = error.errors()[0]["msg"] if hasattr(error, "errors") else error
        raise InputError(f"{name}={value!r:.80}: {cause}.") from None


class _Checked:
    __slots__ = ()

    def __post_init__(self: Any) -> None:
        for name in self.__dataclass_fields__:
            object.__setattr__(self, name, check_value(name, getattr(self, name)))


@dataclass(frozen=True, slots=True)
class Span(_Checked):
    """A half-open range: of code points in a document, of tokens in a window.

    >>> tk.Span(0, 3, "PER").slices
    ((0, 3),)
    """

    start: int
    end: int
    label: str | None = None
    score: float | None = None

    def __post_init__(self) -> None:
        plain = type(self.start) is type(self.end) is int and type(self.label) in (str, NoneType)
        plain = plain and (self.score is None or (type(self.score) is float and isfinite(self.score)))
        if not (plain and 0 <= self.start <= self.end):  # Alignment makes millions.
            _Checked.__post_init__(self)
            check_value("slices", self.slices)

    @property
    def slices(self) -> tuple[Range, ...]:
        """The span's one range, in the form that a `MultiSpan` has."""
        return ((self.start, self.end),)


@dataclass(frozen=True, slots=True)
class MultiSpan(_Checked):
    """One mention made of several half-open ranges, which keep their order.

    >>> tk.MultiSpan([(0, 3), (13, 17)], "PER").slices
    ((0, 3), (13, 17))
    """

    slices: tuple[Range, ...]
    label: str | None = None
    score: float | None = None


@dataclass(frozen=True, slots=True)
class Relation(_Checked):
    """A directed link between two spans, multi-spans or relations of the same document.

    >>> tk.Relation(tk.Span(0, 3), tk.Span(13, 17), "lives_in").tail.start
    13
    """

    head: "Span | MultiSpan | Relation"
    tail: "Span | MultiSpan | Relation"
    label: str | None = None
    score: float | None = None


@dataclass(frozen=True, slots=True)
class Label(_Checked):
    """A label on the whole document.

    >>> news = tk.Document("Ann left.", layers={"topic": [tk.Label("news")]})
    """

    label: str
    score: float | None = None


Annotation: TypeAlias = Span | MultiSpan | Relation | Label
Layers: TypeAlias = Mapping[str, Iterable[Annotation]]


class ReadOnly(dict[str, Any]):
    """A dict that cannot change. Unlike a mapping proxy, it can be pickled and written as JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Document cannot change. Make another: dataclasses.replace(doc, layers=...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def _check_order(pair: Range) -> Range:
    if pair[0] > pair[1]:
        raise ValueError("a range needs start <= end")
    return pair


def _copy_as_json(metadata: Mapping[str, Any] | None) -> ReadOnly:
    """A copy in the form that JSON gives back, so that a stored document equals its original."""
    return ReadOnly(json.loads(json.dumps(metadata, allow_nan=False)) if metadata else {})


_Range = Annotated[tuple[Count, Count], AfterValidator(_check_order)]
_Layers = dict[StrictStr, tuple[InstanceOf[_Checked], ...]] | None
_TYPES: dict[str, Any] = {
    "start end": Count,
    "slices offsets": tuple[_Range, ...],
    "label": StrictStr | None,
    "score": FiniteFloat | None,
    "head tail": InstanceOf[Span] | InstanceOf[MultiSpan] | InstanceOf[Relation],
    "text question": StrictStr,
    "id": StrictStr | StrictInt | None,
    "metadata": Annotated[dict | None, AfterValidator(_copy_as_json)],
    "layers predictions": Annotated[_Layers, AfterValidator(lambda layers: ReadOnly(layers or {}))],
    "tokens": list[StrictStr],
    "ids": list[list[int]],
}
_VALIDATORS = {name: TypeAdapter(kind).validator for names, kind in _TYPES.items() for name in names.split()}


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
        _Checked.__post_init__(self)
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
            if (version := record.pop("format_version")) != FORMAT_VERSION:
                raise InputError(f"This document has format version {version!r:.20}. Upgrade tokenizer_kit.")
            for key in ("layers", "predictions"):
                for layer in record.get(key, {}).values():
                    layer[:] = map(_annotation, layer)
            return Document(**record)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise InputError(f"This is not a document as Document.to_json writes it: {error!r}") from None


def name_of(document: Document) -> str:
    """How a message refers to a document."""
    return f"Document {document.text[:30]!r}" if document.id is None else f"Document {document.id!r}"


def check_layers(gold: Layers, predicted: Layers, length: int, unit: str, owner: str) -> None:
    """Spans lie inside `length`, and the ends of relations exist. A prediction may refer to a gold span."""
    for layers, usable in ((gold, [gold]), (predicted, [gold, predicted])):
        known: set[Annotation] = set()
        for name, layer in layers.items():
            for item in layer:
                if isinstance(item, Relation):
                    known = known or {each for group in usable for each in chain(*group.values())}
                    if item.head not in known or item.tail not in known:
                        raise InputError(
                            f"{owner}, layer {name!r}: an end of {item} is in no "
                            f"{'gold ' * (layers is gold)}layer. Add it, with the same label and score."
                        )
                elif any(end > length for _, end in position(item)):
                    raise InputError(
                        f"{owner}, layer {name!r}: {item} lies outside the text, which has {length:,} "
                        f"{unit}. Offsets count {unit} from 0, and the end is exclusive."
                    )


def position(item: Annotation) -> tuple[Range, ...]:
    """A span's slices. As a sort key, it lets relations and labels keep their order."""
    return getattr(item, "slices", ())


def extent(ranges: Sequence[Range]) -> Range:
    """The least range that holds all of `ranges`."""
    return ranges[0] if len(ranges) == 1 else (min(ranges)[0], max(end for _, end in ranges))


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
