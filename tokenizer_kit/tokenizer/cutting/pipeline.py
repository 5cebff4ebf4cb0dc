"""Normalizes and cuts text as a tokenizer.json does, on the kernels wherever they know the step."""

import json
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...kernels import padded
from ...storage.arrays import text_array, text_buffers
from ..batches import as_texts
from ..bulk.byte_level import tokenizers_engine
from ..bulk.json_pieces import DROPPED, WORD_SPLITTERS, cut_words, word_classes
from ..bulk.normalizers.json_steps import CharacterTable, step_for
from ..bulk.parts import Step
from ..formats.json_steps import Spec, parsed, replacing, step, steps_of
from ..vocabulary import Vocabulary
from .patterns import scanner_name
from .scanner import Scanner

NFC = json.dumps([[step("NFC")], []])


def steps_json(model: Vocabulary) -> str:
    """The model's single steps, less those that spell spaces and bytes: segments are plain text."""
    normalizers = [one for one in steps_of(model.normalizer.steps) if one["type"] != "ByteLevel"]
    normalizers += [replacing(mark, " ", "String") for mark in model.spelling.spaces]
    return json.dumps([normalizers, steps_of(model.splitter.steps)])


def run_steps(steps: str, texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """The parts into which the steps cut `texts`."""
    for each in _build_steps(steps):
        texts = each(texts)
    return texts


@lru_cache(8)
def _build_steps(steps: str) -> list[Step]:
    normalizers, splitters = json.loads(steps)
    return [*map(_normalizer, normalizers), *(each for spec in splitters for each in _cutters(spec))]


def _normalizer(spec: Spec) -> Step:
    normalize = parsed("normalizer", dict(spec)).normalizer.normalize_str
    return step_for(spec) or (lambda texts: as_texts(map(normalize, texts.to_pylist())))


def _cutters(spec: Spec) -> list[Step]:
    lead = partial(pc.replace_substring_regex, pattern=r"\A([^ ])", replacement=r" \1")
    match spec:
        case {"type": kind} if kind in WORD_SPLITTERS or spec.get("individual_digits"):
            return [partial(_cut_into_words, word_classes(spec))]
        case {"type": "Metaspace"}:
            leads = spec.get("add_prefix_space", True) and spec.get("prepend_scheme") != "never"
            return [lead] * leads + [_cut_before_spaces] * spec.get("split", True)
        case {"type": "ByteLevel", "add_prefix_space": leads}:
            return [lead] * leads + [_pattern_cutter("gpt2")] * spec.get("use_regex", True)
        case {"type": "Split", "pattern": {"Regex": text}, "behavior": "Isolated"} if scanner_name(text):
            return [_pattern_cutter(str(scanner_name(text)))]
    split = parsed("pre_tokenizer", dict(spec)).pre_tokenizer.pre_tokenize_str
    return [lambda texts: as_texts(part for text in texts.to_pylist() for part, _ in split(text))]


def _pattern_cutter(name: str) -> Step:
    split = Scanner(name, tokenizers_engine).split
    return lambda texts: text_array(*split(texts))


def _cut_into_words(table: CharacterTable, texts: pa.LargeStringArray) -> pa.LargeStringArray:
    data, starts = padded(*text_buffers(texts))
    classes, edges = table.covering(data), np.empty(len(data), np.int32)
    edges = edges[: cut_words(classes, data, starts, edges, np.empty_like(starts)) + 1]
    dropped = "".join(map(chr, np.flatnonzero(classes == DROPPED)))
    return pc.utf8_ltrim(text_array(data, edges.astype(np.int64)), dropped)


def _cut_before_spaces(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    data, offsets = text_buffers(texts)
    edges = np.append(data[: offsets[-1]] == ord(" "), True)
    edges[: offsets[0]], edges[offsets] = False, True
    return text_array(data, np.flatnonzero(edges))
