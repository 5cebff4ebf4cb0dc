"""What models train on: a tag for each token, or the positions of an answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import regex
from pydantic import InstanceOf, SkipValidation

from ..errors import InputError, OptionError
from ..options import checked
from .document import Annotation, Document, MultiSpan, Span, check_value, extent, name_of, position, spans_in
from .offsets import characters, trim_range
from .results import Alignment, Misfit, Window, report_losses
from .schemes import Scheme, prefix_labels, prefixes_of, spans_of, tag_name, tag_names, tag_of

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


def labels_of(documents: Iterable[Document], layer: str) -> list[str | None]:
    labels = {span.label for document in documents for span in spans_in(document, layer)}
    return sorted(labels, key=lambda label: label or "")


def settle_tags(alignment: Alignment, layer: str) -> tuple[list[Misfit], list[Misfit]]:
    """The spans that tags cannot hold, and those that they give back with another range.

    Of spans whose tokens share a character, the one with most tokens stays, and then the first. That is
    settled once for a document, so that its windows agree.
    """
    text, gold = alignment.document.text, spans_in(alignment.document, layer)
    homes: dict[Annotation, list[list[tuple[int, int]]]] = {item: [] for item in gold}  # offsets by window
    reasons: dict[Annotation, str] = {}
    for window in alignment.windows:
        for item, converted in window.mapping.get(layer, {}).items():
            if item in homes:
                homes[item].append(window.offsets[slice(*extent(position(converted)))])
                neighbours = pairwise(sorted(position(converted)))
                gaps = (window.offsets[end:start] for (_, end), (start, _) in neighbours)
                if any(text[start:end].strip() for gap in gaps for start, end in gap):
                    reasons[item] = "discontinuous"
    taken, widened = bytearray(len(text)), {}
    rivals = (item for item in homes if homes[item] and item not in reasons)
    for item in sorted(rivals, key=lambda item: (-len(homes[item][0]), homes[item][0][0])):
        pairs = [pair for offsets in homes[item] for pair in offsets if pair[0] < pair[1]]
        start, end = extent(pairs or [(0, 0)])
        if not (held := characters(text, pairs)) or any(taken[start:end]):
            reasons[item] = "overlap" if held else "no_text"
            continue
        taken[start:end] = b"\1" * (end - start)
        if [held] != [trim_range(text, *pair) for pair in position(item)]:
            widened[item] = Misfit(layer, item, False, covered=Span(*held, item.label, item.score))
    refused = [Misfit(layer, item, False, reasons[item]) for item in gold if item in reasons]
    return refused, [widened[item] for item in gold if item in widened]


@dataclass(frozen=True)
class Tags:
    """`ids` has a row for each window, of indices into `names`, or -100.

    `from_tags` gives back each span that `lost` does not list: as it was, or as `widened` says.

    >>> tk.to_tags(tk.align(doc, tok), labels=["PER"]).names
    ('O', 'B-PER', 'I-PER')
    """

    names: tuple[str, ...]
    ids: tuple[tuple[int, ...], ...]
    lost: tuple[Misfit, ...]
    widened: tuple[Misfit, ...]


@checked
def to_tags(
    alignment: InstanceOf[Alignment],
    *,
    layer: str = "entities",
    labels: list[str | None] | None = None,
    scheme: Scheme = "bio",
    first_piece_only: bool = False,
    strict: bool = True,
) -> Tags:
    """A tag for each token of each window, as `Tags`.

    Args:
        alignment: What `align` gave.
        layer: The layer of spans to tag.
        labels: All the labels of the data set, in the order that fixes the ids. Labelled spans need them.
        scheme: "bio" or "bilou".
        first_piece_only: Give a word's later pieces -100.
        strict: A span that tags cannot hold is an error. With False, it is an entry in `lost`.

    >>> tk.to_tags(tk.align(doc, tokens=["Ann", "lives", "in", "Oslo"]), labels=["LOC", "PER"]).ids
    ((3, 0, 0, 0),)
    """
    if labels is None and any(labels := labels_of([alignment.document], layer)):
        raise OptionError(
            "to_tags needs `labels`, so that an id means the same in every document. Give all those of the "
            f"data set, as in labels={labels!r:.200}."
        )
    names, (refused, widened) = tag_names(labels or (), scheme), settle_tags(alignment, layer)
    rows = tag_rows(alignment, layer, refused, names, scheme, first_piece_only)
    report_losses([(alignment.document, refused)], strict, True)
    unplaced = (each for each in alignment.lost if each.layer == layer and not each.predicted)
    return Tags(names, rows, (*unplaced, *refused), tuple(widened))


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

    >>> result = tk.align(doc, tokens=["Ann", "lives", "in", "Oslo"])
    >>> tk.from_tags(result, [[0, 0, 0, 1]], ["O", "B-LOC"]).predictions["entities"]
    (Span(start=13, end=17, label='LOC', score=None),)
    """
    document, rows = alignment.document, check_value("ids", ids)
    tags = dict(enumerate(map(tag_of, prefix_labels(names) if "O" in names else names)))
    tags[IGNORE] = ("O", None)
    if len(rows) != len(alignment.windows):
        raise InputError(f"There are {len(rows):,} rows of tags for {len(alignment.windows):,} windows.")
    words, found = Words(document), []
    for number, (window, row) in enumerate(zip(alignment.windows, rows, strict=True)):
        if len(row) < len(window.offsets):
            raise InputError(f"Window {number} has {len(window.offsets):,} tokens, and {len(row):,} tags.")
        if wrong := set(row) - tags.keys():
            raise InputError(f"Tag {min(wrong)} is not among the {len(names)} names. Give the model's own.")
        own = text_tokens(window)
        later = words.later_pieces(window, own)
        heads = [i for i in own if not (i in later and (first_piece_only or row[i] == IGNORE))]
        for span in spans_of(tags[row[index]] for index in heads):
            stop = heads[span.end] if span.end < len(heads) else own[-1] + 1
            pair = characters(document.text, window.offsets[heads[span.start] : stop])
            if pair and document.text[slice(*pair)].strip():
                found.append((number, min(span.start, len(heads) - span.end), Span(*pair, span.label)))
    spans = _drop_overlaps(found, len(document.text))
    return replace(document, predictions={**document.predictions, layer: spans})


def _drop_overlaps(found: list[tuple[int, int, Span]], length: int) -> tuple[Span, ...]:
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

    >>> tk.answer_positions(tk.align(doc, tokens=["Ann", "lives", "in", "Oslo"]))
    [(3, 3)]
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
    alignment: Alignment, layer: str, lost: list[Misfit], names: Sequence[str], scheme: Scheme, first: bool
) -> tuple[tuple[int, ...], ...]:
    """A row of tag ids for each window. With `first`, only the first piece of a word gets one."""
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
    kept = {*gold} - {each.annotation for each in lost if each.layer == layer and not each.predicted}
    rows = []
    for window in alignment.windows:
        own = text_tokens(window)
        row = [IGNORE] * len(window.offsets)
        masked = words.later_pieces(window, own) if first else set()
        for index in own:
            # O would be false on a span that is cut by the window's edge, or that tags cannot hold.
            start, end = window.offsets[index]
            visible = min(words.first_character(start, end), end - 1)
            if index not in masked and not (start < end and 1 in annotated[visible:end]):
                row[index] = 0
        for item, converted in window.mapping.get(layer, {}).items():
            if item in kept:
                indices = [index for index in range(*extent(position(converted))) if index not in masked]
                for index, prefix in zip(indices, prefixes_of(len(indices), scheme), strict=True):
                    row[index] = numbers[tag_name(prefix, item.label)]
        rows.append(tuple(row))
    return tuple(rows)
