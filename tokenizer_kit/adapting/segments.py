"""Keeps combining marks with their letters, for `extend`."""

import re
import unicodedata
from dataclasses import replace
from itertools import islice

from ..corpus.indexing.index import Index
from ..errors import OptionError
from ..tokenizer.cutting.patterns import SCANNED, scan_of, with_marks
from ..tokenizer.formats.json_steps import replacing, step
from ..tokenizer.formats.json_writer import byte_level_steps
from ..tokenizer.vocabulary import Json, Splitter, Vocabulary, steps_of

MANY_MARKS = 0.02  # of the characters
_ACCENTS = "[\u0300-\u036f\ufe00-\ufe0f]"  # the marks of Latin, Greek and Cyrillic letters, and of emoji


def _deletes_marks(one: Json) -> bool:
    stated = one.get("strip_accents")
    return one["type"] == "StripAccents" or bool(one.get("lowercase") if stated is None else stated)


def check_marks(model: Vocabulary, index: Index) -> None:
    """Refuse text whose vowel signs the model deletes as if they were accents."""
    if any(map(_deletes_marks, steps_of(model.normalizer.steps))):
        for source in index.corpus.sources:
            text = "".join(text[:2000] for text in islice(index.corpus.texts(source=source), 200))
            text = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", text))
            if (marks := sum(unicodedata.category(char) == "Mn" for char in text)) > MANY_MARKS * len(text):
                raise OptionError(
                    f"This tokenizer deletes combining marks, which are {marks / len(text):.0%} of {source}, "
                    "so different words would become one. Give join_marks=True, which keeps them."
                )


def why_marks_stay(model: Vocabulary) -> str | None:
    """Why `with_marks_joined` has nothing to do, or cannot do it."""
    if not model.spelling.byte_level:
        return "only the split patterns of byte-level BPE cut at marks, and this is no such tokenizer"
    if not (scan := scan_of(model)):
        return "this tokenizer does not cut text by one of the named patterns"
    if with_marks(SCANNED[scan.pattern]) == SCANNED[scan.pattern]:
        return "this tokenizer's pattern keeps marks with their letters already"
    return "this tokenizer's pattern is tied to add_prefix_space=True" if scan.prefix_space else None


def with_marks_joined(model: Vocabulary) -> Vocabulary:
    """With a normalizer that deletes only accents, or else with a pattern that does not cut at marks."""
    if any(map(_deletes_marks, given := steps_of(model.normalizer.steps))):
        changed = []
        for one in given:
            bert = [one | {"strip_accents": False}, step("NFD")] * (one["type"] == "BertNormalizer")
            changed += [*bert, replacing(_ACCENTS, "", "Regex")] if _deletes_marks(one) else [one]
        normalizer = replace(model.normalizer, steps=step("Sequence", normalizers=changed))
        return replace(model, normalizer=normalizer)
    if (reason := why_marks_stay(model)) or not (scan := scan_of(model)):
        raise OptionError(f"join_marks=True cannot take effect: {reason}. Leave it out.")
    steps = byte_level_steps(with_marks(SCANNED[scan.pattern]))
    steps["pretokenizers"][:0] = [step("Digits", individual_digits=True)] * scan.lone_digits
    return replace(model, splitter=Splitter(steps=steps))
