"""Cuts new text as a finished tokenizer does, for `extend`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..corpus.indexing.counting import count_segments
from ..corpus.indexing.index import Index
from ..errors import OptionError
from ..storage.arrays import text_array, text_bytes, to_numpy
from ..storage.progress import progress
from ..tokenizer.base import Tokenizer
from ..tokenizer.batches import as_texts
from ..tokenizer.bulk.byte_level import why_not
from ..tokenizer.cutting.patterns import SCANNED, scan_of, with_marks
from ..tokenizer.cutting.rule import SPACE_MARK, Rule, split_fields
from ..tokenizer.cutting.scanner import Scanner
from ..tokenizer.cutting.splitting import table_splitter
from ..tokenizer.formats.json_steps import parsed, step
from ..tokenizer.formats.json_writer import byte_level_steps
from ..tokenizer.vocabulary import Splitter, Vocabulary
from ..training.budget import Batch
from ..training.mixture import running_text


def matching_rule(tok: Tokenizer, model: Vocabulary, given: Rule) -> Rule | None:
    """The counting rule that normalizes and cuts as the model does, if there is one.

    A `.model` made elsewhere is cut as sentencepiece cuts.
    """
    spec = model.normalizer
    if tok.kind != "sentencepiece":
        if why_not(model) or not (cutting := scan_of(model)):
            return None
        fields = split_fields(None, SCANNED[cutting.pattern])
        return Rule("nfc" if spec.steps else "identity", **fields)
    symbols = [piece for piece, kind in zip(tok.pieces, tok.piece_kinds, strict=True) if kind == "user"]
    rule = Rule(
        normalization="custom" if spec.charsmap else "identity",
        charsmap=spec.charsmap,
        dummy_prefix=spec.dummy_prefix,
        remove_extra_whitespace=spec.remove_extra_whitespace,
        split_rule=tok.info.get("settings", {}).get("split_rule", "sentencepiece"),
        split_digits=model.splitter.split_digits,
        user_symbols=tuple(symbol for symbol in symbols if SPACE_MARK not in symbol and " " not in symbol),
    )
    if given.normalizer().charsmap == rule.charsmap and given.normalization != "nfc":
        return replace(rule, normalization=given.normalization, charsmap=given.charsmap)
    return rule


def cut_again(model: Vocabulary, batches: list[Batch]) -> Iterator[Batch]:
    """An index's segments with each digit alone, if a step before the model's pattern does that."""
    if not (cutting := scan_of(model)) or not cutting.lone_digits:
        yield from batches
        return
    scanner = Scanner(cutting.pattern, lone_digits=True)
    for segments, weights in batches:
        data, starts, edges = scanner.split(segments)
        yield (
            text_array(data, edges.astype(np.int64)),
            np.repeat(weights, np.diff(edges.searchsorted(starts))),
        )


def library_segments(model: Vocabulary, index: Index, weights: Mapping[str, float], size: int) -> list[Batch]:
    """The segments that a tokenizer.json's own steps make of `size` bytes of text.

    Where spaces are part of pieces, those steps may cut nowhere, so sentencepiece's cuts are added.
    """
    normalizer = parsed("normalizer", model.normalizer.steps).normalizer
    splitter, spelling = parsed("pre_tokenizer", model.splitter.steps).pre_tokenizer, model.spelling

    def parts(texts: pa.LargeStringArray) -> Iterator[str]:
        for text in texts.to_pylist():
            text = normalizer.normalize_str(text) if normalizer else text
            yield from (part for part, _ in splitter.pre_tokenize_str(text)) if splitter else [text]

    def read(name: str) -> str:
        return name if spelling.implied_space else spelling.read(name).decode(errors="ignore")

    counts: Counter[str] = Counter()
    with progress(index.corpus.workdir, "Cutting text", None) as advance:
        for texts in running_text(index, weights, size):
            for start in range(0, len(texts), 256):
                counts.update(parts(texts[start : start + 256]))
                advance(text_bytes(texts[start : start + 256]))
    if spelling.spaces and not spelling.byte_level:
        numbers = any(len(name) > 1 and name.isascii() and name.isdecimal() for name in model.names)
        texts = as_texts(text for name, count in counts.items() for text in [read(name)] * count)
        tables = count_segments([texts], table_splitter("sentencepiece", not numbers))
        return [(one["segment"], np.array(to_numpy(one["count"]))) for t in tables for one in t.to_batches()]
    found = {text: count for name, count in counts.items() if (text := read(name))}
    return [(as_texts(list(found)), np.array([*found.values()], np.int64))]


def why_marks_stay(model: Vocabulary) -> str | None:
    """Why `with_marks_joined` has nothing to do, or cannot do it."""
    if not model.spelling.byte_level:
        return "only the split patterns of byte-level BPE cut at marks, and this is no such tokenizer"
    if not (cutting := scan_of(model)):
        return "this tokenizer does not cut text by one of the named patterns"
    if with_marks(SCANNED[cutting.pattern]) == SCANNED[cutting.pattern]:
        return "this tokenizer's pattern keeps marks with their letters already"
    return "this tokenizer's pattern is tied to add_prefix_space=True" if cutting.prefix_space else None


def with_marks_joined(model: Vocabulary) -> Vocabulary:
    if (reason := why_marks_stay(model)) or not (cutting := scan_of(model)):
        raise OptionError(f"join_marks=True cannot take effect: {reason}. Leave it out.")
    steps = byte_level_steps(with_marks(SCANNED[cutting.pattern]))
    steps["pretokenizers"][:0] = [step("Digits", individual_digits=True)] * cutting.lone_digits
    return replace(model, splitter=Splitter(steps=steps))
