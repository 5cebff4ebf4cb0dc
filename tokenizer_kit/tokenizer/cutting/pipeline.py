"""Normalizes and cuts text as a tokenizer.json does, on the kernels wherever they know the step."""

import json
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...storage.arrays import text_array, text_buffers
from ..batches import as_texts
from ..bulk.normalizing import Step, step_for
from ..formats.json_steps import Spec, parsed, replacing, step, steps_of
from ..vocabulary import Vocabulary
from .patterns import PATTERNS, pattern_splitter, scanner_name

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
        case {"type": "Metaspace"}:
            leads = spec.get("add_prefix_space", True) and spec.get("prepend_scheme") != "never"
            return [lead] * leads + [_cut_before_spaces] * spec.get("split", True)
        case {"type": "ByteLevel", "add_prefix_space": leads}:
            return [lead] * leads + [_pattern_cutter(PATTERNS["gpt2"])] * spec.get("use_regex", True)
        case {"type": "Split", "pattern": {"Regex": text}, "behavior": "Isolated"} if scanner_name(text):
            return [_pattern_cutter(text)]
    split = parsed("pre_tokenizer", dict(spec)).pre_tokenizer.pre_tokenize_str
    return [lambda texts: as_texts(part for text in texts.to_pylist() for part, _ in split(text))]


def _pattern_cutter(pattern: str) -> Step:
    split = pattern_splitter(pattern)

    def cut(texts: pa.LargeStringArray) -> pa.LargeStringArray:
        data, _, edges = split(texts)
        return text_array(data, edges.astype(np.int64))

    return cut


def _cut_before_spaces(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    data, offsets = text_buffers(texts)
    edges = np.append(data[: offsets[-1]] == ord(" "), True)
    edges[: offsets[0]], edges[offsets] = False, True
    return text_array(data, np.flatnonzero(edges))
