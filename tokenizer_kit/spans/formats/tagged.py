"""A record's words with their lists of tags, as Hugging Face's data sets have them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...errors import InputError
from ..document import Range, Span
from ..offsets import join_tokens, place_tokens
from ..schemes import chunk_columns, holds_tags, prefix_labels, tag_of, word_spans
from .sources import Reading

_NAMES = ("ner_tags", "ner", "tags", "labels", "label")
_TAG_FIELD = re.compile("tag|label|ner")


def find_tag_fields(rows: Iterable[Any]) -> set[str]:
    """A row of IO labels alone cannot be told from parts of speech, but the file's other rows hold an O."""
    fields = (field for row in rows if isinstance(row, dict) for field in row.items())
    return {key for key, cells in fields if type(cells) is list and _TAG_FIELD.search(key) and "O" in cells}


def words_of(row: dict[str, Any]) -> list[str] | None:
    return next((row[key] for key in ("tokens", "words", "text") if _all(row.get(key), str)), None)


def _all(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(type(each) is kind for each in value)


def take_tags(row: dict[str, Any], reading: Reading) -> dict[str, list[Span]]:
    """The spans of each list of tags, entities first. They leave `row`, which gets a text if it lacks one."""
    words = words_of(row)
    columns = _columns(row, words, reading)
    if not columns and (
        words is None or isinstance(row.get("text"), str) or "entities" in row or "spans" in row
    ):
        return {}
    offsets = _offsets(row, words, len(next(iter(columns.values()), words or ())))
    chunks = chunk_columns({**columns, "": []})
    layers = {}
    for key in sorted(columns, key=chunks.__contains__):
        if len(columns[key]) != len(offsets):
            raise InputError(f"There are {len(offsets):,} words, but {key!r} has {len(columns[key]):,} tags.")
        layers[key] = word_spans(map(tag_of, columns[key]), offsets)
        del row[key]
    return layers


def _columns(row: dict[str, Any], words: list[str] | None, reading: Reading) -> dict[str, Sequence[str]]:
    columns: dict[str, Sequence[str]] = {}
    for key in dict.fromkeys([*(name for name in _NAMES if name in row), *row]):
        cells = row[key]
        if cells is words or not cells:
            continue
        expected = key in _NAMES and words is not None and not columns
        known = reading.tag_names if expected or key == "ner_tags" else None
        known = known or reading.class_names.get(key)
        if _all(cells, int) and (known or expected or key == "ner_tags"):
            cells = reading.name_tags(repr(key), cells, known)
        if not _all(cells, str):
            continue
        if key == "ner_tags" or key in reading.tag_fields or "O" in (known or ()):
            cells = prefix_labels(cells)
        # A document's classes may be called "B" or "E-commerce".
        plain = any(cell == "O" or cell[:2] in ("B-", "I-") for cell in cells)
        beside = words is not None and len(cells) == len(words)
        spelled = plain or (beside and all(cell[1:2] == "-" for cell in cells))
        if key == "ner_tags" or (expected and beside and plain) or (spelled and holds_tags(cells)):
            columns[key] = cells
    return columns


def _offsets(row: dict[str, Any], words: list[str] | None, count: int) -> list[Range]:
    if words is not None and not isinstance(row.get("text"), str):
        row["text"], offsets = join_tokens(words, " ")
        row.setdefault("tokens", words)
        return offsets
    text = row["text"]
    if words is None:
        words = list(text) if count == len(text) else text.split()
    offsets = place_tokens(text, words, None)[1]
    for word, (start, end) in zip(words, offsets, strict=True):
        if start == end and word.strip():
            raise InputError(f"The word {word!r:.40} is not in the text. Remove 'text' to join the words.")
    return offsets
