"""What models train on: a tag for each token, or the positions of an answer."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import regex
from pydantic import InstanceOf, SkipValidation

from ..errors import InputError, OptionError, suggest, warn
from ..options import checked
from .document import Annotation, Document, MultiSpan, Range, Span, name_of
from .offsets import characters, trimmed
from .results import Alignment, Lost, Resized, Window, position
from .schemes import Scheme, prefixes_of, spans_of, split_tag, tag_name, tag_names

_WORD_EDGE = regex.compile(r"\b", regex.WORD)
IGNORE = -100  # what PyTorch's losses skip


def text_tokens(window: Window) -> list[int]:
    """The positions of the document's own tokens: no special token, padding or question."""
    own = 1 if 1 in window.sequence_ids else 0
    indices = [index for index, sequence in enumerate(window.sequence_ids) if sequence == own]
    return indices if any(window.offsets[index][1] for index in indices) else []


class Words:
    """A reader's own tokens, else Unicode's words, cut wherever a gold span starts or ends."""

    def __init__(self, document: Document) -> None:
        self.text, given = document.text, document.metadata.get("tokens")
        if isinstance(given, list) and " ".join(map(str, given)) == self.text:
            self.starts = set(accumulate((len(str(word)) + 1 for word in given), initial=0))
        else:
            self.starts = {match.start() for match in _WORD_EDGE.finditer(self.text)}

    def first_character(self, start: int, end: int) -> int:
        """`end`, for a token of whitespace alone."""
        return end - len(self.text[start:end].lstrip())

    def later_pieces(self, window: Window, own: list[int]) -> set[int]:
        later, reached = set(), None
        for index in own:
            start, end = window.offsets[index]
            first = self.first_character(start, end)
            if first < end and reached is not None and (first < reached or first not in self.starts):
                later.add(index)
            reached = end
        return later.difference(
            *(pair for layer in window.layers.values() for item in layer for pair in position(item))
        )


@dataclass(frozen=True)
class Settled:
    """Which spans tags can hold. It is settled once for a document, so that its windows agree.

    `placed` has each window's spans, in its tokens. `refused` are in a window, but have no tags.
    """

    placed: list[list[Span]]
    refused: list[Lost]
    widened: list[Resized]


def spans_in(document: Document, layer: str) -> list[Span | MultiSpan]:
    if layer not in document.layers:
        fix = suggest(layer, document.layers) if document.layers else "It has no layers."
        raise OptionError(f"{name_of(document)} has no layer {layer!r}. {fix}")
    spans = [each for each in document.layers[layer] if isinstance(each, Span | MultiSpan)]
    if len(spans) < len(document.layers[layer]):
        raise OptionError(f"{name_of(document)}: the layer {layer!r} holds more than spans. Choose another.")
    return spans


def labels_of(documents: Iterable[Document], layer: str) -> list[str | None]:
    labels = {span.label for document in documents for span in spans_in(document, layer)}
    return sorted(labels, key=lambda label: label or "")


def settle(alignment: Alignment, layer: str) -> Settled:
    """Of spans whose tokens share a character, the one with most tokens stays, and then the first."""
    text, gold = alignment.document.text, spans_in(alignment.document, layer)
    homes, reasons = _homes(alignment, layer, set(gold))
    taken = bytearray(len(text))
    placed: list[list[Span]] = [[] for _ in alignment.windows]
    covered: dict[Annotation, Range | None] = {}

    def rank(item: Annotation) -> tuple[int, Range]:
        _, span, offsets = homes[item][0]
        return span.start - span.end, offsets[0]

    for item in sorted((item for item in homes if item not in reasons), key=rank):
        pairs = [pair for _, _, offsets in homes[item] for pair in offsets if pair[0] < pair[1]]
        start, end = min(pairs, default=(0, 0))[0], max((end for _, end in pairs), default=0)
        if not pairs or any(taken[start:end]):
            reasons[item] = "overlap" if pairs else "no_text"
            continue
        taken[start:end] = b"\1" * (end - start)
        covered[item] = characters(text, pairs)
        for number, span, _ in homes[item]:
            placed[number].append(span)
    widened = [
        Resized(layer, item, Span(*held, item.label, item.score), False)
        for item in gold
        if (held := covered.get(item)) and [held] != [trimmed(text, *pair) for pair in item.slices]
    ]
    return Settled(
        placed, [Lost(layer, item, reasons[item], False) for item in gold if item in reasons], widened
    )


def _homes(
    alignment: Alignment, layer: str, gold: set[Annotation]
) -> tuple[dict[Annotation, list[tuple[int, Span, list[Range]]]], dict[Annotation, str]]:
    """For each span, the windows that hold it, with its tokens and their offsets; and those with a gap."""
    text = alignment.document.text
    homes: dict[Annotation, list[tuple[int, Span, list[Range]]]] = {}
    reasons: dict[Annotation, str] = {}
    for number, window in enumerate(alignment.windows):
        for item, converted in window.mapping.get(layer, {}).items():
            if isinstance(converted, Span | MultiSpan) and item in gold:
                slices = sorted(converted.slices)
                gaps = (window.offsets[end:start] for (_, end), (start, _) in pairwise(slices))
                if any(text[start:end].strip() for gap in gaps for start, end in gap):
                    reasons[item] = "discontinuous"
                span = Span(slices[0][0], max(end for _, end in slices), converted.label)
                homes.setdefault(item, []).append((number, span, window.offsets[span.start : span.end]))
    return homes, reasons


@dataclass(frozen=True)
class Tags:
    """`ids` has a row for each window, of indices into `names`, or -100.

    `from_tags` gives back each span that `lost` does not list: as it was, or as `widened` says.
    """

    names: tuple[str, ...]
    ids: tuple[tuple[int, ...], ...]
    lost: tuple[Lost, ...]
    widened: tuple[Resized, ...] = ()


@checked
def to_tags(
    alignment: InstanceOf[Alignment],
    *,
    layer: str = "entities",
    labels: SkipValidation[Sequence[str | None] | None] = None,
    scheme: Scheme = "bio",
    first_piece_only: bool = False,
    strict: bool = True,
) -> Tags:
    """A tag for each token of each window, as `Tags`.

    Args:
        alignment: What `align` gave.
        layer: The layer of spans to tag.
        labels: The labels in order, which fix the ids. Give all documents of a data set the same.
        scheme: "bio" or "bilou".
        first_piece_only: Give a word's later pieces -100.
        strict: A span that tags cannot hold is an error. With False, it is an entry in `lost`.
    """
    if isinstance(labels, str):
        raise OptionError(f"labels={labels!r:.40}: give a list, as in [{labels!r:.40}].")
    document = alignment.document
    known = labels_of([document], layer) if labels is None else labels
    names, settled = tag_names(known, scheme), settle(alignment, layer)
    rows = tag_rows(alignment, layer, settled, names, scheme, first_piece_only)
    if refused := settled.refused:
        listed = "; ".join(f"{each.annotation}: {each.reason}" for each in refused[:5])
        message = f"{name_of(document)}: tags cannot hold {len(refused):,} of its spans ({listed})."
        if strict:
            raise InputError(f"{message} Pass strict=False to leave them out and list them in `lost`.")
        warn(f"{message} See `lost`.")
    unplaced = (each for each in alignment.lost if each.layer == layer and not each.predicted)
    return Tags(names, rows, (*unplaced, *refused), tuple(settled.widened))


@checked
def from_tags(
    alignment: InstanceOf[Alignment],
    ids: SkipValidation[Iterable[Iterable[int]]],
    names: SkipValidation[Sequence[str]],
    *,
    layer: str = "entities",
    first_piece_only: bool = False,
) -> Document:
    """The document, with the spans that the tags stand for as its predictions in `layer`.

    Where spans from two windows overlap, the one further from its window's edge stays, so a span that
    another window cuts is not found twice.

    Args:
        alignment: What `align` gave.
        ids: A row of tag ids for each window.
        names: The tag that each id stands for.
        layer: The name of the predicted layer.
        first_piece_only: Read only the tag of each word's first piece.
    """
    document, tags, rows = alignment.document, list(map(split_tag, names)), list(ids)
    if len(rows) != len(alignment.windows):
        raise InputError(f"There are {len(rows):,} rows of tags for {len(alignment.windows):,} windows.")
    words, found = Words(document), []
    for number, (window, given) in enumerate(zip(alignment.windows, rows, strict=True)):
        try:
            row = list(map(operator.index, given))
        except TypeError:
            raise InputError(f"Give a list of tag ids for each window, not {given!r:.80}.") from None
        if len(row) < len(window.offsets):
            raise InputError(f"Window {number} has {len(window.offsets):,} tokens, and {len(row):,} tags.")
        if wrong := [id for id in row if id != IGNORE and not 0 <= id < len(tags)]:
            raise InputError(
                f"Tag {wrong[0]} is not among the {len(tags)} names. Give the model's own names."
            )
        own = text_tokens(window)
        later = words.later_pieces(window, own)
        heads = [i for i in own if not (i in later and (first_piece_only or row[i] == IGNORE))]
        for span in spans_of(("O", None) if row[index] == IGNORE else tags[row[index]] for index in heads):
            stop = heads[span.end] if span.end < len(heads) else own[-1] + 1
            pair = characters(document.text, window.offsets[heads[span.start] : stop])
            if pair and document.text[slice(*pair)].strip():
                found.append((number, min(span.start, len(heads) - span.end), Span(*pair, span.label)))
    return replace(document, predictions={**document.predictions, layer: _merged(found, len(document.text))})


def _merged(found: list[tuple[int, int, Span]], length: int) -> tuple[Span, ...]:
    """Of overlapping spans from different windows, keep the one with most context, then the longest."""
    owners, kept = [-1] * length, {}
    for window, _, span in sorted(found, key=lambda each: (-each[1], each[2].start - each[2].end)):
        if set(owners[span.start : span.end]) <= {-1, window}:
            owners[span.start : span.end] = [window] * (span.end - span.start)
            kept[span] = span.start, span.end
    return tuple(sorted(kept, key=kept.__getitem__))


@checked
def answer_positions(alignment: InstanceOf[Alignment], *, layer: str = "answers") -> list[tuple[int, int]]:
    """For each window, the first and the last token of the first answer that it holds whole.

    A window with no answer has (0, 0), its start token, or (-100, -100) if it starts with no special token.
    """
    gold = spans_in(alignment.document, layer)
    if split := [each for each in gold if isinstance(each, MultiSpan)]:
        raise InputError(f"{name_of(alignment.document)}: an answer is one Span, not {split[0]}.")
    positions = []
    for window in alignment.windows:
        held = window.mapping.get(layer, {})
        answer = next((held[each] for each in gold if each in held), None)
        absent = 0 if window.special_mask and window.special_mask[0] else IGNORE
        positions.append((answer.start, answer.end - 1) if isinstance(answer, Span) else (absent, absent))
    return positions


def tag_rows(
    alignment: Alignment,
    layer: str,
    settled: Settled,
    names: tuple[str, ...],
    scheme: Scheme,
    first_piece_only: bool,
) -> tuple[tuple[int, ...], ...]:
    document, numbers = alignment.document, {name: id for id, name in enumerate(names)}
    gold, words = spans_in(document, layer), Words(document)
    if not gold and (unread := document.metadata.get("unread")) and isinstance(unread, list):
        raise InputError(
            f"{name_of(document)} would be all O, but {unread[0]!r} looks like annotations that "
            "were not read. Give them as 'spans', each with start, end and label, or remove the field."
        )
    annotated = bytearray(len(document.text) + 1)
    for span in gold:
        if tag_name("B", span.label) not in numbers:
            raise InputError(f"{name_of(document)}: the label {span.label!r:.80} is not in `labels`. Add it.")
        for start, end in span.slices:
            annotated[start:end] = b"\1" * (end - start)
    rows = []
    for window, placed in zip(alignment.windows, settled.placed, strict=True):
        own = text_tokens(window)
        row = [IGNORE] * len(window.offsets)
        masked = words.later_pieces(window, own) if first_piece_only else set()
        for index in own:
            # O would be false on a span that is cut by the window's edge, or that tags cannot hold.
            start, end = window.offsets[index]
            first = min(words.first_character(start, end), end - 1)
            if index not in masked and not (start < end and 1 in annotated[first:end]):
                row[index] = 0
        for span in placed:
            indices = [index for index in range(span.start, span.end) if index not in masked]
            for index, prefix in zip(indices, prefixes_of(len(indices), scheme), strict=True):
                row[index] = numbers[tag_name(prefix, span.label)]
        rows.append(tuple(row))
    return tuple(rows)
