"""A sentencepiece `.model` on the bulk kernels: which they can match, and how each is set up."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..vocabulary import ESCAPES, SPACE_MARK, Vocabulary
from .bpe import bpe_encoder, build_tables
from .cache import ID_BITS
from .driver import ALWAYS, NO_PREFIX, Encoder


def why_not(vocabulary: Vocabulary) -> str | None:
    """Why the kernel cannot be sure to give sentencepiece's ids for this model, if it cannot."""
    bpe, pieces, charsmap = vocabulary.model_type == "bpe", vocabulary.names, vocabulary.normalizer.charsmap
    written = charsmap[4 + int.from_bytes(charsmap[:4], "little") :]
    texts, scores = vocabulary.named("normal", "user"), np.array(vocabulary.scores)
    problems = {
        "the model is not BPE": not bpe and vocabulary.model_type != "unigram",
        "the model does not spell spaces as U+2581": not vocabulary.normalizer.escape_spaces,
        "the model has no piece for a space": SPACE_MARK
        not in (texts if bpe else vocabulary.named("normal")),
        "its normalizer writes what is not UTF-8": written.decode(errors="ignore").encode() != written,
        "its scores are too large to add up": not bpe and not np.abs(scores).max() < 1e30,
    }
    if bpe:
        scores = scores[np.array(vocabulary.kinds, object) == "normal"]
        problems |= {
            "the model has unused pieces, which are split again after merging": "unused" in vocabulary.kinds,
            "a control token is a single character": 1 in map(len, vocabulary.named("control", "unknown")),
            "two pieces are spelled alike": len({*pieces}) < len(pieces),
            "its scores have no certain order": np.isnan(scores).any()
            or len({*np.signbit(scores[scores == 0])}) > 1,
            "the model has over a million symbols": len(pieces) + len({*"".join(texts)}) >= 1 << ID_BITS,
        }
    return next((reason for reason, found in problems.items() if found), None)


def model_encoder(vocabulary: Vocabulary) -> Encoder:
    """For a model that `why_not` accepts."""
    rules, bpe = vocabulary.normalizer, vocabulary.model_type == "bpe"
    encoder = bpe_encoder(vocabulary, *build_tables(vocabulary)) if bpe else _unigram_encoder(vocabulary)
    if bpe and not vocabulary.byte_fallback:
        encoder.fusing = np.arange(len(vocabulary), dtype=np.int32), vocabulary.kinds.index("unknown")
    # sentencepiece leaves user symbols as they are.
    only_escapes = rules.escapes and not ESCAPES.keys() & {*"".join(vocabulary.named("user"))}
    replaces = rules.charsmap and not only_escapes
    if replaces or rules.remove_extra_whitespace or vocabulary.splitter.space_ends_piece:
        from .normalizers.charsmap import Charsmap

        encoder.steps = [Charsmap(vocabulary).normalize]
    else:
        rare = ESCAPES if rules.escapes else {SPACE_MARK: " "}
        encoder.steps, has_rare = [partial(_replace_rare, rare)], re.compile("|".join(rare)).search
        encoder.normalize_one = lambda text: None if not text.isascii() and has_rare(text) else text
        encoder.prefix = ALWAYS if rules.dummy_prefix else NO_PREFIX
    return encoder


def _unigram_encoder(vocabulary: Vocabulary) -> Encoder:
    from .pieces import unigram_encoder

    normal, user, named_bytes = map(vocabulary.ids_of, ("normal", "user", "byte"))
    scores, unknown = np.array(vocabulary.scores, np.float32), vocabulary.kinds.index("unknown")
    unknown_score = float(scores[list(normal.values())].min() - np.float32(10))
    for symbol, id in user.items():
        scores[id] = 0.1 * (len(symbol.encode()) - 1)
    byte_ids = [named_bytes[f"<0x{byte:02X}>"] for byte in range(256)] if named_bytes else None
    return unigram_encoder(normal | user, scores, (unknown, unknown_score), byte_ids)


def _replace_rare(replacements: dict[str, str], texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """For characters that few texts have. Arrow searches faster for a pattern than for a string."""
    for old, new in replacements.items():
        if pc.match_substring_regex(texts, old).true_count:
            texts = pc.replace_substring_regex(texts, old, new)
    return texts
