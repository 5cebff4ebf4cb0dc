"""Byte-level BPE on the bulk kernel: which tokenizers it can match, and how their text is prepared."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...storage.arrays import Array
from ...storage.shards import thread_count
from ..cutting.patterns import scan_of
from ..cutting.scanner import NUMERIC, Engine, Scanner
from ..formats.json_steps import merges_of, spelling_of, steps_of, without_spellings
from ..saving import json_object
from ..vocabulary import BYTE_OF, Normalizer, Splitter, Vocabulary
from .bpe import bpe_encoder, byte_tables
from .cache import ID_BITS
from .driver import NO_PREFIX, UNLESS_SPACE, Encoder
from .normalizers.json_steps import step_for
from .parts import Step


def tokenizers_engine(pattern: str, text: str) -> str:
    from tokenizers import Regex, pre_tokenizers

    if pattern == NUMERIC:
        runs = pre_tokenizers.Digits().pre_tokenize_str("a" + text)[1::2]
    else:
        runs = pre_tokenizers.Split(Regex(f"(?:{pattern})+"), "removed", invert=True).pre_tokenize_str(text)
    return "".join(run for run, _ in runs)


def tiktoken_engine(pattern: str, text: str) -> str:
    """tiktoken drops the text that its pattern does not match."""
    import tiktoken

    ranks = {bytes([byte]): byte for byte in range(256)}
    probe = tiktoken.Encoding(
        "probe", pat_str=f"(?:{pattern}){{1,16}}", mergeable_ranks=ranks, special_tokens={}
    )
    return bytes(probe.encode_ordinary(text)).decode()


def why_not(vocabulary: Vocabulary) -> str | None:
    """Why the kernel cannot be sure to give the library's ids for this byte-level model, if it cannot."""
    spelling, merges = vocabulary.spelling, vocabulary.merges
    scores = [s for s, kind in zip(vocabulary.scores, vocabulary.kinds, strict=True) if kind == "normal"]
    problems = {
        "the model is not BPE": vocabulary.model_type != "bpe",
        "its pieces mark the inside or the end of a word": spelling.inside or spelling.end,
        "it normalizes text by more than NFC": any(
            step["type"] != "NFC" for step in steps_of(vocabulary.normalizer.steps)
        ),
        "it does not cut text by one of the named patterns alone": not scan_of(vocabulary),
        "two pieces have one rank": merges is None and len({*scores}) < len(scores),
        "it has over a million pieces or merges": max(len(vocabulary), len(merges or ())) >= 1 << ID_BITS,
    }
    return next((reason for reason, found in problems.items() if found), None)


def byte_encoder(vocabulary: Vocabulary, engine: Engine) -> Encoder:
    """For a model that `why_not` accepts. `engine` is that of the library whose ids it must give."""
    cutting, nfc = scan_of(vocabulary), map(step_for, steps_of(vocabulary.normalizer.steps))
    assert cutting
    scanner = Scanner(cutting.pattern, engine, cutting.lone_digits)
    steps = [partial(_unless_ascii, step) for step in nfc if step]
    prefix = UNLESS_SPACE if cutting.prefix_space else NO_PREFIX
    return bpe_encoder(vocabulary, byte_tables(vocabulary), scanner.find_cuts, steps=steps, prefix=prefix)


def uncut_encoder(vocabulary: Vocabulary, threads: int | None) -> Callable[..., pa.LargeListArray]:
    """What merges each text as one segment, under any byte-level model."""
    merged = "normal" if vocabulary.merges else "unused"  # a listed merge may lead to an added token
    kinds = tuple(kind if kind in ("normal", "byte") else merged for kind in vocabulary.kinds)
    encoder = bpe_encoder(vocabulary, byte_tables(replace(vocabulary, kinds=kinds)), _cut_nowhere, seams=None)
    encoder.bytes_seen = -(2**63)  # distinct segments gain nothing from a large cache
    return lambda texts: encoder.parts_of(texts, thread_count(threads)).as_batch()


def _cut_nowhere(data: Array, starts: Array, cuts: Array, firsts: Array) -> int:
    cuts[: len(starts)], firsts[:] = starts, np.arange(len(starts))
    return len(starts) - 1


def json_model_encoder(native: bytes, hidden: frozenset[str]) -> Encoder | str:
    """The encoder for a `tokenizer.json`'s model without the `hidden` pieces, or why there is none."""
    spec = json_object(native)
    if "merges" not in spec["model"]:
        return "the model is not BPE"
    model = without_spellings(spec["model"], hidden)
    ids = model["vocab"]
    named = {id: name for name, id in ids.items()}
    if len(named) < len(ids):
        return "two pieces have one id"
    if (model.get("unk_token") is not None or model.get("byte_fallback")) and BYTE_OF.keys() - ids.keys():
        return "it lacks some bytes, and has other tokens for them"
    names = tuple(named.get(id, "") for id in range(max(named, default=0) + 1))
    vocabulary = Vocabulary(
        "bpe",
        names,
        tuple("normal" if name else "unused" for name in names),
        (0.0,) * len(names),
        tuple((ids[left], ids[right]) for left, right in merges_of(model)),
        whole_segments=bool(model.get("ignore_merges")),
        spelling=spelling_of(spec, "bpe"),
        normalizer=Normalizer(steps=spec.get("normalizer")),
        splitter=Splitter(steps=spec.get("pre_tokenizer")),
    )
    return why_not(vocabulary) or byte_encoder(vocabulary, tokenizers_engine)


def _unless_ascii(step: Step, texts: pa.LargeStringArray) -> pa.LargeStringArray:
    others = pc.invert(pc.string_is_ascii(texts))
    return pc.replace_with_mask(texts, others, step(texts.filter(others))) if others.true_count else texts
