"""A record as a document: offsets as doccano, Prodigy, spaCy and JSON-MIN write them."""

import re
from itertools import chain, product
from typing import Any, TypeAlias

from ...errors import InputError
from ..document import Annotation, Document, Label, MultiSpan, Relation, Span, check_value
from ..schemes import holds_tags
from .label_studio import quote, text_field
from .sources import Reading
from .tagged import take_tags, words_of
from .units import fit_words

Marks: TypeAlias = list[Span | MultiSpan]
_LISTS = ("spans", "entities", "ents", "labels", "label")
_LABELS = ("label", "labels", "type", "tag", "entity_group")
_NO_LABELS = {"start", "end", "slices", "text", "id", "score", "answer", "token_start", "token_end"}
_NO_LABELS |= {"head", "tail", "child", "from_id", "to_id", "color"}
_LAYOUT = {"tokens", "offsets", "offset_mapping", "sents", "sentences"}
_OFFSET_KEY = re.compile(r"(^|_)(start|begin|offsets?)(_|$|[A-Z])")
_OFFSETS_AS_TEXT = re.compile(r"""\s*[\[{].*?([\[(]\d+, *\d+|["']start\w*["']:|["'][BI]-\w)""")


def row_document(row: dict[str, Any], place: str, reading: Reading) -> Document:
    id = row.pop("id", place)
    tagged = take_tags(row, reading)
    regions = [key for key, value in row.items() if _are_regions(value)]
    key = "data" if "text" not in row and isinstance(row.get("data"), str) else "text"  # doccano 1.5
    if key not in row and (regions or "annotation_id" in row):
        own = {name: value for name, value in row.items() if not name.endswith(("ated_at", "annotator"))}
        key = text_field(own, [each for name in regions for each in row[name]], reading)
    if key not in row:
        raise InputError(f"'text' is missing. Rename the field that holds it: {', '.join(row)}.")
    text = check_value("text", row.pop(key))
    for name in _LISTS:
        match row.get(name, ()):
            case {"start": [*_], "end": [*_]} as lists:  # as Hugging Face `datasets` stores objects
                row[name] = [dict(zip(lists, one, strict=True)) for one in zip(*lists.values(), strict=True)]
    groups = row.pop("spans") if _are_groups(row.get("spans")) else {}
    for key in ("spans", "entities"):
        if row.get(key) and not isinstance(row[key], list):
            raise InputError(f"{key!r} is a list of spans, not {row[key]!r:.80}.")
    keys = [key for key in dict.fromkeys((*_LISTS, *regions)) if isinstance(row.get(key), list)]
    items = [item for key in keys for item in row.pop(key)]
    records = [_record(item) for item in items if not isinstance(item, str)]
    marks = [_spans(text, record, reading) for record in records]
    spans: Marks = list(chain(*marks))
    if records and not reading.offsets.given and not any("text" in record for record in records):
        _refuse_token_numbers(text, spans, words_of(row) or [])
    entities = tagged.pop(next(iter(tagged))) if tagged and not spans else spans
    layers: dict[str, list[Any]] = {"entities": entities, **tagged}
    for name, group in groups.items():
        layers.setdefault(name, []).extend(chain(*(_spans(text, _record(item), reading) for item in group)))
    if labels := [*(item for item in items if isinstance(item, str)), *_classes(row)]:
        layers["labels"] = [Label(label) for label in labels]
    if links := row.pop("relations", None):
        named = {record.get("id", index): marks[index] for index, record in enumerate(records)}
        if len(named) < len(marks):
            raise InputError("Two spans have the same id. Give each its own.")
        layers |= _relations(text, links, named, row, reading)
    unread = [key for key, value in row.items() if key not in _LAYOUT and _looks_annotated(value)]
    reading.unread.update(unread)
    if unread and not (layers["entities"] or {"spans", "entities", "ents"}.intersection(keys)):
        row["unread"] = unread
    return Document(text, id=id, metadata=row, layers=layers)


def _are_regions(value: Any) -> bool:
    """Label Studio's spans, under whatever name the project gave them."""
    return isinstance(value, list) and any(
        isinstance(each, dict) and {"start", "end", "labels"} <= each.keys() for each in value
    )


def _are_groups(value: Any) -> bool:
    """spaCy's named groups of spans."""
    return isinstance(value, dict) and all(
        isinstance(group, list) and all(isinstance(each, dict | list) for each in group)
        for group in value.values()
    )


def _looks_annotated(value: Any) -> bool:
    """Whether a field holds offsets or tags, at any depth."""
    if isinstance(value, str):
        tags = "B-" in value and " " in value and holds_tags(value.split())
        return tags or bool(_OFFSETS_AS_TEXT.match(value))
    if isinstance(value, dict):
        placed = any(_OFFSET_KEY.search(key) and isinstance(each, int | list) for key, each in value.items())
        return placed or any(map(_looks_annotated, value.values()))
    return isinstance(value, list) and any(
        (isinstance(each, list) and sum(type(part) is int for part in each) > 1)
        or (isinstance(each, str) and each[:2] in ("B-", "I-"))
        or _looks_annotated(each)
        for each in value
    )


def _classes(row: dict[str, Any]) -> list[str]:
    """A label of the whole text, Prodigy's chosen options and doccano's categories."""
    lists = [row[key] for key in ("accept", "cats") if isinstance(row.get(key), list)]
    label = row.get("label")
    single = [label] if label and isinstance(label, str) and not _looks_annotated(label) else []
    return [str(each) for each in chain(single, *lists) if isinstance(each, str | int)]


def _refuse_token_numbers(text: str, spans: Marks, words: list[str]) -> None:
    pairs = [pair for span in spans for pair in span.slices]
    if all(end <= len(words) < len(text) for _, end in pairs) and words and not fit_words(text, pairs):
        raise InputError(
            "The spans cut words, and may count tokens. Give the offsets of characters, or pass "
            "offset_unit='code_point' if that is what they are."
        )


def _record(item: Any) -> dict[str, Any]:
    """A span as an object, from doccano's `[start, end, label]` or its names for the offsets."""
    if isinstance(item, list):
        return dict(zip(("start", "end", "label", "text"), item, strict=False))
    return {key.removesuffix("_offset"): value for key, value in item.items()}


def _labels(record: dict[str, Any]) -> list[Any]:
    for key in _LABELS:
        if key in record:
            return record[key] or [None] if isinstance(record[key], list) else [record[key]]
    for key, value in record.items():
        if key not in _NO_LABELS and type(value) in (str, list, int):
            raise InputError(f"An annotation has {key!r:.40} but no 'label'. Rename it, or add a null label.")
    return [None]


def _spans(text: str, record: dict[str, Any], reading: Reading) -> Marks:
    """One for each of the record's labels, unless Prodigy's user did not accept it."""
    if record.get("answer") in ("reject", "ignore"):
        reading.skipped["rejected or ignored spans"] += 1
        return []
    for key in _LABELS:
        if type(record.get(key)) is int and reading.tag_names:
            (record[key],) = reading.name_tags(repr(key), [record[key]], reading.tag_names)
    labels, score, quoted = _labels(record), record.get("score"), quote(record, text)
    if "slices" in record:
        slices = tuple(reading.offsets.ranges(text, record["slices"], quoted))
        return [MultiSpan(slices, label, score) for label in labels]
    given = [(record["start"], record["end"])]
    (pair,) = reading.offsets.ranges(text, given, quoted)
    # Whatever its name, a field that spells one character more is a quote, and shows an inclusive end.
    others = [value for key, value in record.items() if key not in (*_LABELS, "id")]
    longer = text[pair[0] : pair[1] + 1]
    if quoted is None and longer in others and text[slice(*pair)] not in others:
        reading.offsets.ranges(text, given, longer)
    return [Span(*pair, label, score) for label in labels]


def _relations(
    text: str, links: list[dict[str, Any]], named: dict[Any, Marks], row: Any, reading: Reading
) -> dict[str, list[Annotation]]:
    """Prodigy also links words that are no entities. Those get a layer of their own, so as to get no tags."""
    entities, relations = list(chain(*named.values())), list[Annotation]()
    others: dict[Annotation, None] = {}

    def find_ends(record: dict[str, Any]) -> Marks:
        (span,) = _spans(text, {key: record.get(key) for key in ("start", "end", "label")}, reading)
        same = [each for each in entities if each.slices == span.slices and span.label in (None, each.label)]
        if not same:
            others[span] = None
        return same or [span]

    for link in links:
        if "head_span" in link:
            ends = [find_ends(link["head_span"]), find_ends(link["child_span"])]
        elif "child" in link:
            ends = [find_ends(row["tokens"][link[end]]) for end in ("head", "child")]
        else:
            ids = (link["from_id"], link["to_id"]) if "from_id" in link else (link["head"], link["tail"])
            if unknown := [end for end in ids if not named.get(end)]:
                raise InputError(f"A relation's end {unknown[0]!r:.40} is the id or position of no span.")
            ends = [named[end] for end in ids]
        for head, tail, label in product(ends[0], ends[1], _labels(link)):
            relations.append(Relation(head, tail, label, link.get("score")))
    return {"relations": relations} | ({"relation_ends": list(others)} if others else {})
