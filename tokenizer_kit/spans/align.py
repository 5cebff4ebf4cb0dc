"""From annotations on characters to annotations on tokens: encode, cut into windows, and place each one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, chain, islice
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, TypeAlias

from pydantic import InstanceOf, SkipValidation

from ..errors import InputError, OptionError
from ..options import Count, Positive, checked
from ..storage.shards import map_shards, pause_collector
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .document import Document, Label, Range, Relation, extent, name_of, position, spans_in
from .offsets import CharToToken, Inside, Ruler, mend_offsets, place_tokens, trim_range
from .results import Alignment, Misfit, Window, move_span, report_losses

_BATCH = 256
_NOWHERE = (0, 0)
Part: TypeAlias = tuple[Range, list[int], list[str], list[Range]]
"""Text that was tokenized alone: its range, its ids or else its tokens, and their offsets."""
Place: TypeAlias = tuple[dict[int, Any], str, list[Range] | None]
"""An annotation's form in each window that holds it, why none may, and what its tokens hold if not it."""


class NoRoom(OptionError):
    """`max_length` and `stride` leave a window no room for text."""


@checked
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
    options = SimpleNamespace(**locals())
    if tok is not None and not (tokens is None and offsets is None and char_to_token is None):
        raise OptionError("align: give either a tokenizer, or tokens, offsets and char_to_token, not both.")
    if tok is None and question is not None:
        raise OptionError("align: a question needs a tokenizer.")
    if char_to_token and (partition is not None or inside == "shrink"):
        raise OptionError("align: char_to_token cannot be combined with partition or inside='shrink'.")
    if tok is None:
        return _align_all([doc], [_cut_given(doc, tokens, offsets, partition)], [None], None, options)[0]
    tok = load(tok)
    asked = None if question is None else tuple(tok.encode(question))
    return _align_all([doc], _encode_parts(tok, partition, [doc]), [asked], tok, options)[0]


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
    options = SimpleNamespace(**locals(), char_to_token=None)
    tok = load(tok)
    questions = question if isinstance(question, list) else [question] * len(docs)
    if len(questions) != len(docs):
        raise OptionError(f"align_batch: {len(questions):,} questions for {len(docs):,} documents.")
    asked = list({each for each in questions if each is not None})
    ids: Any = dict(zip(asked, map(tuple, tok.encode_batch(asked).to_pylist() if asked else []), strict=True))
    batches = (docs[start : start + _BATCH] for start in range(0, len(docs), _BATCH))
    # Another thread tokenizes the next batch while this one aligns.
    ahead: Any = partial(map_shards, threads=1) if len(docs) > _BATCH else map
    parts = chain.from_iterable(ahead(partial(_encode_parts, tok, partition), batches))
    return _align_all(docs, parts, list(map(ids.get, questions)), tok, options)


def _align_all(
    docs: list[Document], parts: Iterable[list[Part]], questions: list[Any], tok: Any, options: Any
) -> list[Alignment]:
    """`questions` has the ids of each document's question, or None. `options` are the call's arguments."""
    frames = {question: Frame(tok, question, options) for question in dict.fromkeys(questions)}
    with pause_collector():
        each = zip(docs, parts, map(frames.__getitem__, questions), strict=True)
        results = [Placer(*own, options).place_all() for own in each]
    if options.padding:
        _pad([window for each in results for window in each.windows], options.max_length, tok, options.pad_id)
    report_losses(((each.document, each.lost) for each in results), options.strict, options.warn)
    return results


def _bounds(doc: Document, partition: str | None) -> list[Range]:
    """The ranges that are tokenized alone, from left to right."""
    if partition is None:
        return [(0, len(doc.text))]
    return sorted({pair for span in spans_in(doc, partition, predicted=True) for pair in span.slices})


def _encode_parts(tok: Tokenizer, partition: str | None, docs: list[Document]) -> list[list[Part]]:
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
    ruler = Ruler(doc.text, offsets, False, None)
    cuts = [(bounds, slice(*ruler.touching(*bounds))) for bounds in _bounds(doc, partition)]
    return [(bounds, [], tokens[cut], offsets[cut]) for bounds, cut in cuts]


class Frame:
    """What surrounds the text in every window, and how much room that leaves."""

    def __init__(self, tok: Tokenizer | None, question: tuple[int, ...] | None, options: Any) -> None:
        self.sequence: Any = int(question is not None)
        before, between, after = tok.frame(self.sequence == 1) if tok and options.special_tokens else [()] * 3
        self.pieces = tok.pieces if tok else ()
        self.head, self.tail = [*before, *(question or ()), *between], list(after)
        self.head_sequences: Any = [None] * len(before) + [0] * len(question or ()) + [None] * len(between)
        self.head_special = [int(sequence is None) for sequence in self.head_sequences]
        taken, length, stride = len(self.head) + len(self.tail), options.max_length, options.stride
        self.room = (length or 1 << 62) - taken
        self.step = self.room - stride
        if self.step < 1:
            fix = f"The largest stride that fits is {self.room - 1}."
            raise NoRoom(
                f"max_length={length} with stride={stride} leaves no room for text, since "
                f"{'the question and ' * self.sequence}special tokens take {taken}. "
                + (fix if self.room > 0 else f"Give at least {taken + stride + 1}.")
            )

    def cut(self, doc: Document, ids: list[int], tokens: list[str], offsets: list[Range]) -> list[Window]:
        """There is a window even for no tokens. Either `ids` or `tokens` is empty."""
        if len(offsets) <= self.room:
            return [self._window(doc, ids, tokens, offsets)]
        starts = range(0, len(offsets) - self.room + self.step, self.step)
        parts = (slice(start, start + self.room) for start in starts)
        return [self._window(doc, ids[part], tokens[part], offsets[part]) for part in parts]

    def _window(self, doc: Document, ids: list[int], tokens: list[str], offsets: list[Range]) -> Window:
        count, after, pieces = len(offsets), len(self.tail), self.pieces
        ids = self.head + ids + self.tail
        return Window(
            tokens or [pieces[id] for id in ids],
            ids=ids,
            offsets=[_NOWHERE] * len(self.head) + offsets + [_NOWHERE] * after,
            special_mask=self.head_special + [0] * count + [1] * after,
            sequence_ids=self.head_sequences + [self.sequence] * count + [None] * after,
            attention_mask=[1] * (len(self.head) + count + after),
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


class Placer:
    """Puts a document's annotations into the windows that hold them, which it computes and never searches."""

    def __init__(self, doc: Document, parts: list[Part], frame: Frame, options: Any) -> None:
        self.doc, self.parts, self.frame, self.options = doc, parts, frame, options
        self.windows: list[Window] = []
        self.firsts = [0]  # the number of each part's first window
        for _, ids, tokens, offsets in parts:
            self.windows += frame.cut(doc, ids, tokens, offsets)
            self.firsts.append(len(self.windows))
        self.rulers: dict[int, Ruler] = {}
        self.ends: dict[Any, dict[int, Any]] = {}  # of relations
        if options.partition is not None:
            self.reach = list(accumulate((part[0][1] for part in parts), max))  # Partitions may overlap.

    def place_all(self) -> Alignment:
        result, windows = Alignment(self.doc, self.windows, [], [], []), self.windows
        for predicted, layers in ((False, self.doc.layers), (True, self.doc.predictions)):
            for name, layer in filter(itemgetter(1), layers.items()):
                targets = [(window.predictions if predicted else window.layers)[name] for window in windows]
                for item in layer:
                    forms, reason, covered = self._place(item)
                    for number, form in forms.items():
                        targets[number].append(form)
                        windows[number].mapping[name][item] = form
                    if name == self.options.partition:
                        continue
                    if not forms:
                        result.lost.append(Misfit(name, item, predicted, reason))
                    elif covered:
                        misfit = Misfit(name, item, predicted, covered=move_span(item, covered))
                        pairs = zip(covered, self._cores(item), strict=True)
                        grew = any(start < core[0] or end > core[1] for (start, end), core in pairs)
                        (result.widened if grew else result.shrunk).append(misfit)
                for target in targets:
                    if len(target) > 1:
                        target.sort(key=position)
        return result

    def _place(self, item: Any) -> Place:
        """A label goes into every window, and a relation into those that hold both its ends."""
        if isinstance(item, Label):
            return dict.fromkeys(range(len(self.windows)), item), "blank", None
        if not isinstance(item, Relation):
            return self._place_span(item)
        head, tail = (
            self.ends.get(end) or self.ends.setdefault(end, self._place(end)[0])
            for end in (item.head, item.tail)
        )
        shared = sorted(head.keys() & tail.keys())
        forms = {number: Relation(head[number], tail[number], item.label, item.score) for number in shared}
        return forms, "ends_apart" if head and tail else "end_lost", None

    def _place_span(self, item: Any) -> Place:
        options, frame, cores = self.options, self.frame, self._cores(item)
        wholes = cores if options.strip else [(start, end) for start, end in item.slices if start < end]
        if not cores or len(cores) < len(wholes):
            return {}, "blank", None
        forms, reason, resized = {}, "outside_partition", None
        for part in (0,) if options.partition is None else self._parts_around(*extent(cores)):
            ((low, high), ids, _, offsets), slices, covered = self.parts[part], [], []
            if not (ruler := self.rulers.get(part)):
                ruler = self.rulers[part] = Ruler(self.doc.text, offsets, bool(ids), options.char_to_token)
            for at, (start, end) in enumerate(wholes):
                if start < low or end > high:
                    start, end = max(start, low), min(end, high)
                if isinstance(fit := ruler.fit(start, end, cores[at], options.inside), str):
                    reason = fit
                    break
                slices.append(fit[0])
                covered.append(fit[1])
            else:
                (first, stop), base = extent(slices), self.firsts[part]
                count = self.firsts[part + 1] - base
                reason = "too_long" if stop - first > frame.room else "window_edge"
                earliest = max(0, -((frame.room - stop) // frame.step))  # of the windows that reach `stop`
                for number in range(earliest, min(count, first // frame.step + 1)) if count > 1 else (0,):
                    shift = len(frame.head) - number * frame.step
                    shifted = [(start + shift, end + shift) for start, end in slices] if shift else slices
                    forms[base + number] = move_span(item, shifted)
                    resized = resized if covered == cores else covered
        return forms, reason, resized

    def _cores(self, item: Any) -> list[Range]:
        """A span's slices, trimmed, and without those that are blank."""
        return [core for pair in item.slices if (core := trim_range(self.doc.text, *pair))[0] < core[1]]

    def _parts_around(self, start: int, end: int) -> list[int]:
        stop = bisect_right(self.parts, start, key=lambda part: part[0][0])
        return [part for part in range(bisect_left(self.reach, end), stop) if self.parts[part][0][1] >= end]
