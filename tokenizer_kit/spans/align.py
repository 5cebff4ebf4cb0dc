"""From annotations on characters to annotations on tokens: encode, cut into windows, and place each one."""

import gc
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, TypeAlias

from pydantic import InstanceOf, SkipValidation

from ..errors import InputError, OptionError
from ..options import Count, Positive, checked
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .document import (
    Annotation,
    Document,
    Label,
    MultiSpan,
    Range,
    Relation,
    Span,
    name_of,
    position,
    spans_in,
)
from .offsets import CharToToken, Inside, OwnRuler, Ruler, mend_offsets, place_tokens, trim_range
from .results import Alignment, Misfit, Window, move_span, report_losses

_BATCH = 256
_NOWHERE = (0, 0)
Part: TypeAlias = tuple[Range, list[int], list[str], list[Range]]
"""Text that was tokenized alone: its range, its ids or else its tokens, and their offsets."""


class NoRoom(OptionError):
    """`max_length` and `stride` leave a window no room for text."""


@contextmanager
def _pause_collector() -> Iterator[None]:
    """Python's cycle collector would walk the growing result again and again, and find nothing to free."""
    if not gc.isenabled():  # by the caller, or by another thread that will enable it again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@checked
@_pause_collector()
def align(
    doc: InstanceOf[Document],
    tok: TokenizerLike | None = None,
    *,
    tokens: SkipValidation[Sequence[str] | None] = None,
    offsets: SkipValidation[Sequence[Range] | None] = None,
    char_to_token: CharToToken | None = None,
    max_length: Positive | None = None,
    stride: Count = 0,
    question: str | None = None,
    partition: str | None = None,
    strip: bool = True,
    inside: Inside = "widen",
    special_tokens: bool = True,
    padding: bool = False,
    pad_id: Count | None = None,
    strict: bool = True,
    warn: bool = True,
) -> Alignment:
    """Tokenize a document into windows, and carry its annotations onto their tokens. Returns an `Alignment`.

    Give `tok`, or `tokens`, `offsets` or both; with none, those in the document's metadata are used.

    Args:
        doc: The text and its annotations.
        tok: Anything that `load` takes.
        tokens: Tokens of your own, which are looked for in the text unless `offsets` are given.
        offsets: The start and end of each token, in code points.
        char_to_token: A function from a character's position to its token's index, or None.
        max_length: Tokens in a window, special ones included. None is no limit.
        stride: Tokens that neighbouring windows share.
        question: Text that comes first in each window.
        partition: A layer whose spans are tokenized one by one.
        strip: Trim whitespace from spans first, since it can belong to a neighbouring word's token.
        inside: What happens to a span that starts or ends inside a token: "widen", "shrink" or "refuse".
        special_tokens: Put the tokenizer's special tokens around each window.
        padding: Fill each window on the right, to `max_length` or else to the longest.
        pad_id: The id to fill with, in place of the tokenizer's own.
        strict: An annotation that is in no window is an error. With False, it is an entry in `lost`.
        warn: With `strict=False`, warn of what is lost.

    >>> tk.align(doc, tokens=["Ann", "lives", "in", "Oslo"]).windows[0].layers["entities"]
    [Span(start=0, end=1, label='PER', score=None)]
    """
    if tok is not None and not (tokens is None and offsets is None and char_to_token is None):
        raise OptionError("align: give either a tokenizer, or tokens, offsets and char_to_token, not both.")
    if tok is None and question is not None:
        raise OptionError("align: a question needs a tokenizer.")
    if char_to_token and (partition is not None or inside == "shrink"):
        raise OptionError("align: char_to_token cannot be combined with partition or inside='shrink'.")
    tok = None if tok is None else load(tok)
    asked = tok.encode(question) if tok and question is not None else None
    frame = Frame(tok, asked, special_tokens, max_length, stride)
    parts = _encode_parts(tok, [doc], partition)[0] if tok else _cut_given(doc, tokens, offsets, partition)
    result = Placer(strip, inside, partition, char_to_token).align(doc, parts, frame)
    if padding:
        _pad(result.windows, max_length, tok, pad_id)
    report_losses([(doc, result.lost)], strict, warn)
    return result


@checked
def align_batch(
    docs: list[InstanceOf[Document]],
    tok: TokenizerLike,
    *,
    max_length: Positive | None = None,
    stride: Count = 0,
    question: str | list[str | None] | None = None,
    partition: str | None = None,
    strip: bool = True,
    inside: Inside = "widen",
    special_tokens: bool = True,
    padding: bool = False,
    pad_id: Count | None = None,
    strict: bool = True,
    warn: bool = True,
) -> list[Alignment]:
    """`align` for many documents, much faster, with one error or warning for them all.

    Returns an `Alignment` for each. The options are those of `align`, but `question` is one for all
    documents, or a list with one for each.

    >>> results = tk.align_batch([doc, doc], tok, max_length=64, stride=16)
    """
    tok = load(tok)
    questions = question if isinstance(question, list) else [question] * len(docs)
    if len(questions) != len(docs):
        raise OptionError(f"align_batch: {len(questions):,} questions for {len(docs):,} documents.")
    asked = list({each for each in questions if each is not None})
    encoded = tok.encode_batch(asked).to_pylist() if asked else []
    ids: dict[str | None, list[int]] = dict(zip(asked, encoded, strict=True))
    frames: dict[str | None, Frame] = {}
    placer, results = Placer(strip, inside, partition), []
    with _pause_collector():
        for doc, own, parts in zip(docs, questions, _in_batches(tok, docs, partition), strict=True):
            if own not in frames:
                try:
                    frames[own] = Frame(tok, ids.get(own), special_tokens, max_length, stride)
                except NoRoom as error:
                    raise error if own is None else NoRoom(f"{name_of(doc)}: {error}") from None
            results.append(placer.align(doc, parts, frames[own]))
    if padding:
        _pad([window for result in results for window in result.windows], max_length, tok, pad_id)
    report_losses(((result.document, result.lost) for result in results), strict, warn)
    return results


def _bounds(doc: Document, partition: str | None) -> list[Range]:
    """The ranges that are tokenized alone, from left to right."""
    if partition is None:
        return [(0, len(doc.text))]
    return sorted({pair for span in spans_in(doc, partition, predicted=True) for pair in span.slices})


def _in_batches(tok: Tokenizer, docs: list[Document], partition: str | None) -> Iterator[list[Part]]:
    """The parts of each document. The next batch is tokenized while the caller aligns this one."""
    ready = _encode_parts(tok, docs[:_BATCH], partition)
    with ThreadPoolExecutor(1) as pool:
        for start in range(_BATCH, len(docs), _BATCH):
            coming = pool.submit(_encode_parts, tok, docs[start : start + _BATCH], partition)
            yield from ready
            ready = coming.result()
    yield from ready


def _encode_parts(tok: Tokenizer, docs: list[Document], partition: str | None) -> list[list[Part]]:
    bounds = [_bounds(doc, partition) for doc in docs]
    texts = []
    for doc, own in zip(docs, bounds, strict=True):
        try:
            text = tok.check_text(doc.text)
        except InputError as error:
            raise InputError(f"{name_of(doc)}: {error}") from None
        texts += [text[start:end] for start, end in own]
    encoded = zip(texts, tok.encode_batch_with_offsets(texts), strict=True)
    rows = ((ids, mend_offsets(text, offsets)) for text, (ids, offsets) in encoded)
    return [
        [
            ((at, end), ids, [], [(start + at, stop + at) for start, stop in offsets] if at else offsets)
            for (at, end), (ids, offsets) in zip(own, islice(rows, len(own)), strict=True)
        ]
        for own in bounds
    ]


def _cut_given(doc: Document, tokens: Any, offsets: Any, partition: str | None) -> list[Part]:
    if tokens is None and offsets is None:
        tokens, offsets = doc.metadata.get("tokens"), doc.metadata.get("offsets")
    if tokens is None and offsets is None:
        raise OptionError("align: give a tokenizer, or tokens, or offsets, here or in the metadata.")
    tokens, offsets = place_tokens(doc.text, tokens, offsets)
    if partition is None:
        return [((0, len(doc.text)), [], tokens, offsets)]
    ruler = Ruler(doc.text, offsets)
    cuts = [(bounds, slice(*ruler.touching(*bounds))) for bounds in _bounds(doc, partition)]
    return [(bounds, [], tokens[cut], offsets[cut]) for bounds, cut in cuts]


class Frame:
    """What surrounds the text in every window, and how much room that leaves."""

    def __init__(
        self,
        tok: Tokenizer | None,
        question: list[int] | None,
        special_tokens: bool,
        max_length: int | None,
        stride: int,
    ) -> None:
        before, between, after = tok.frame(question is not None) if tok and special_tokens else ((), (), ())
        self.pieces = tok.pieces if tok else ()
        self.head, self.tail = [*before, *(question or ()), *between], list(after)
        self.head_sequences: list[Literal[0, 1] | None] = [None] * len(self.head)
        self.head_sequences[len(before) : len(self.head) - len(between)] = [0] * len(question or ())
        self.head_special = [int(sequence is None) for sequence in self.head_sequences]
        self.sequence: Literal[0, 1] = 0 if question is None else 1
        self.room = self.step = 1 << 62
        if max_length is not None:
            self.room = max_length - len(self.head) - len(self.tail)
            self.step = self.room - stride
            if self.step < 1:
                fix = f"The largest stride that fits is {self.room - 1}."
                raise NoRoom(
                    f"max_length={max_length} with stride={stride} leaves no room for text, since "
                    f"{'the question and ' * self.sequence}special tokens take {max_length - self.room}. "
                    + (fix if self.room > 0 else f"Give at least {max_length - self.step + 1}.")
                )

    def holding(self, first: int, stop: int, count: int) -> range:
        """Those of `count` windows that hold the tokens from `first` up to `stop` whole."""
        return range(max(0, -((self.room - stop) // self.step)), min(count, first // self.step + 1))

    def cut(self, doc: Document, ids: list[int], tokens: list[str], offsets: list[Range]) -> list[Window]:
        """There is a window even for no tokens. Either `ids` or `tokens` is empty."""
        if len(offsets) <= self.room:
            return [self._window(doc, ids, tokens, offsets)]
        starts = range(0, len(offsets) - self.room + self.step, self.step)
        parts = (slice(start, start + self.room) for start in starts)
        return [self._window(doc, ids[part], tokens[part], offsets[part]) for part in parts]

    def _window(self, doc: Document, ids: list[int], tokens: list[str], offsets: list[Range]) -> Window:
        special, sequences = [0] * len(offsets), [self.sequence] * len(offsets)
        if self.head or self.tail:
            after = len(self.tail)
            ids = self.head + ids + self.tail
            offsets = [_NOWHERE] * len(self.head) + offsets + [_NOWHERE] * after
            special = self.head_special + special + [1] * after
            sequences = self.head_sequences + sequences + [None] * after  # type: ignore[assignment]
        pieces = self.pieces
        return Window(
            tokens or [pieces[id] for id in ids],
            ids=ids,
            offsets=offsets,
            special_mask=special,
            sequence_ids=sequences,  # type: ignore[arg-type]
            attention_mask=[1] * len(offsets),
            layers={name: [] for name in doc.layers},
            predictions={name: [] for name in doc.predictions} if doc.predictions else {},
            mapping={name: {} for name in (*doc.layers, *doc.predictions)},
            id=doc.id,
            metadata=doc.metadata,
            text=doc.text,
        )


def _pad(windows: Sequence[Window], length: int | None, tok: Tokenizer | None, pad_id: int | None) -> None:
    """Fill windows on the right, to `length` or else to the longest."""
    if tok is None or (id := tok.pad_id if pad_id is None else pad_id) is None:
        raise OptionError("padding=True needs a tokenizer with a padding token, or one and pad_id.")
    length = length or max((len(window.ids) for window in windows), default=0)
    for window in windows:
        missing = length - len(window.ids)
        window.ids += [id] * missing
        window.tokens += [tok.id_to_piece(id)] * missing
        window.offsets += [_NOWHERE] * missing
        window.special_mask += [1] * missing
        window.sequence_ids += [None] * missing
        window.attention_mask += [0] * missing


@dataclass(slots=True)
class Place:
    """Where one annotation went."""

    item: Any
    converted: dict[int, Any] = field(default_factory=dict)  # its form in each window, by the window's number
    reason: str = "blank"  # why it is lost, if it gets no further
    slices: list[tuple[Range, Range]] = field(default_factory=list)  # each as it is to be mapped, and trimmed
    covered: list[Range] | None = None  # what the tokens hold, if that is not the span's own text


@dataclass
class Placer:
    """Puts annotations into the windows that hold them, which it computes and never searches."""

    strip: bool
    inside: Inside
    partition: str | None
    char_to_token: CharToToken | None = None

    def align(self, doc: Document, parts: list[Part], frame: Frame) -> Alignment:
        layers = [
            (name, predicted, list(map(Place, layer)))
            for predicted, group in ((False, doc.layers), (True, doc.predictions))
            for name, layer in group.items()
            if layer
        ]
        places = [place for _, _, layer in layers for place in layer]
        spans = [p for p in places if isinstance(p.item, (Span, MultiSpan)) and self._prepare(p, doc.text)]
        result = Alignment(doc, [], [], [], [])
        held = [spans] if self.partition is None else _by_part(spans, parts)
        for (bounds, ids, tokens, offsets), own in zip(parts, held, strict=True):
            windows = frame.cut(doc, ids, tokens, offsets)
            if own:
                mine = self.char_to_token
                ruler = OwnRuler(doc.text, offsets, mine) if mine else Ruler(doc.text, offsets, bool(ids))
                for place in own:
                    self._place(place, ruler, bounds, frame, len(result.windows), len(windows))
            result.windows += windows
        if len(spans) < len(places):
            _place_others(places, len(result.windows))
        for name, predicted, layer in layers:
            self._fill(result, name, predicted, layer)
        return result

    def _prepare(self, place: Place, text: str) -> bool:
        """Whether the span has text to map."""
        for whole in place.item.slices:
            core = trim_range(text, *whole)
            if core[0] < core[1]:
                place.slices.append((core if self.strip else whole, core))
            elif whole[0] < whole[1] and not self.strip:
                return False
        if place.slices:
            place.reason = "outside_partition"
        return bool(place.slices)

    def _place(
        self, place: Place, ruler: Ruler | OwnRuler, bounds: Range, frame: Frame, base: int, count: int
    ) -> None:
        slices, covered, exact = [], [], True
        for (start, end), core in place.slices:
            if self.partition is not None:
                start, end = max(start, bounds[0]), min(end, bounds[1])
            fit = ruler.fit(start, end, core, self.inside)
            if isinstance(fit, str):
                place.reason = fit
                return
            slices.append(fit[0])
            covered.append(fit[1])
            exact = exact and fit[1] == core
        first, stop = slices[0] if len(slices) == 1 else (min(slices)[0], max(end for _, end in slices))
        numbers = frame.holding(first, stop, count) if count > 1 else (0,)
        if not numbers:
            place.reason = "too_long" if stop - first > frame.room else "window_edge"
        elif not exact:
            place.covered = covered
        for number in numbers:
            shift = len(frame.head) - number * frame.step
            shifted = [(start + shift, end + shift) for start, end in slices] if shift else slices
            place.converted[base + number] = move_span(place.item, shifted)

    def _fill(self, result: Alignment, name: str, predicted: bool, layer: list[Place]) -> None:
        windows = result.windows
        targets = [(window.predictions if predicted else window.layers)[name] for window in windows]
        for place in layer:
            for number, converted in place.converted.items():
                targets[number].append(converted)
                windows[number].mapping[name][place.item] = converted
            if name == self.partition:
                continue
            if not place.converted:
                result.lost.append(Misfit(name, place.item, predicted, place.reason))
            elif place.covered:
                pairs = zip(place.covered, place.slices, strict=True)
                grew = any(start < core[0] or end > core[1] for (start, end), (_, core) in pairs)
                misfit = Misfit(name, place.item, predicted, covered=move_span(place.item, place.covered))
                (result.widened if grew else result.shrunk).append(misfit)
        for target in targets:
            if len(target) > 1:
                target.sort(key=position)


def _by_part(spans: list[Place], parts: list[Part]) -> Iterator[list[Place]]:
    """For each part, the spans whose text lies inside it."""
    extents = sorted(
        (min(core[0] for _, core in place.slices), max(core[1] for _, core in place.slices), number)
        for number, place in enumerate(spans)
    )
    for (start, end), *_ in parts:
        starting = extents[bisect_left(extents, (start,)) : bisect_left(extents, (end,))]
        yield [spans[number] for _, stop, number in starting if stop <= end]


def _place_others(places: list[Place], windows: int) -> None:
    """A label goes into every window, and a relation into those that hold both its ends."""
    done: dict[Annotation, Place] = {p.item: p for p in places if not isinstance(p.item, Relation)}

    def relate(place: Place) -> Place:
        item = place.item
        head, tail = (done.get(end) or relate(Place(end)) for end in (item.head, item.tail))
        for number in min(head.converted, tail.converted, key=len):
            if number in head.converted and number in tail.converted:
                ends = head.converted[number], tail.converted[number]
                place.converted[number] = Relation(*ends, item.label, item.score)
        place.reason = "ends_apart" if head.converted and tail.converted else "end_lost"
        done[item] = place
        return place

    for place in places:
        if isinstance(place.item, Label):
            place.converted = dict.fromkeys(range(windows), place.item)
        elif isinstance(place.item, Relation):
            relate(place)
