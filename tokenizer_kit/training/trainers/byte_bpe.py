"""Trains byte-level BPE on an index's counts, and writes it as a tokenizer.json."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ...corpus.indexing.counting import count_segments
from ...corpus.indexing.index import Index
from ...storage.arrays import to_numpy
from ...tokenizer.cutting.patterns import pattern_splitter
from ...tokenizer.formats.json_steps import replacing, step
from ...tokenizer.formats.json_writer import byte_level_json, byte_level_steps
from ...tokenizer.formats.tokenizer_json import HuggingFaceTokenizer
from ...tokenizer.vocabulary import BUILT_IN, Normalizer, Spelling, Splitter, Vocabulary
from ..merging.loop import Segments, learn_merges
from ..merging.tokens import token_cells
from ..mixture import running_text
from ..recipe import Recipe
from .bpe import counted, loaded

SPELLING = Spelling((), byte_level=True, plain_symbols=True)
# No piece crosses a cut, so superwords need a pattern that tries a run of words first. It is not tried
# inside a word, which would take quadratic time.
_WORD = r"[\p{L}\p{M}]++(?:'\p{L}++)?"
WORDS = rf"(?: |(?<![\p{{L}}\p{{M}}])){_WORD}(?:,? {_WORD}){{1,31}}"


def train_byte_level(index: Index, recipe: Recipe) -> tuple[bytes, dict[str, Any]]:
    pattern = str(recipe.rule.pattern)
    controls = [(name, "control", 0.0) for name in (*BUILT_IN[1:], *recipe.control_tokens)]
    symbols = [(name, "user", 0.0) for name in recipe.rule.user_symbols]
    model = _bytes_after([*controls, *symbols])
    recipe.check_size(len(model), 0)
    # A file has one id for a name, and a rank file should not let text reach a special token's spelling.
    taken = {piece for name, *_ in (*controls, *symbols) for piece in (name.encode(), SPELLING.read(name))}

    def grown(model: Vocabulary, segments: Segments, size: int, chooser: Any = None) -> Vocabulary:
        limit = max(size - len(model), 0)
        learned = learn_merges(
            segments, taken=taken, max_length=recipe.max_piece_length, limit=limit, chooser=chooser
        )
        halves = list(counted(learned, limit, index.corpus.workdir))
        del learned  # and with it the merge loop's arrays
        pieces = [left + right for left, right in halves]
        ids = {piece: id for id, piece in enumerate((*model.pieces, *pieces))}
        return model.with_pieces(pieces, [(ids[left], ids[right]) for left, right in halves])

    segments, chooser, info = loaded(index, recipe, recipe.vocab_size - len(model))
    model = grown(model, segments, recipe.vocab_size - round(recipe.superword * recipe.vocab_size), chooser)
    del segments, chooser
    if recipe.superword:
        pattern = f"{WORDS}|(?:{pattern})"
        model = grown(model, _tokens(index, recipe, model, pattern), recipe.vocab_size)
    normalizer = Normalizer(steps=step("NFC") if recipe.rule.normalization == "nfc" else None)
    return _file(replace(model, normalizer=normalizer), pattern), info


def _bytes_after(entries: Iterable[tuple[str, str, float]]) -> Vocabulary:
    fixed = Vocabulary("bpe", merges=(), spelling=SPELLING).with_entries(entries)
    return fixed.with_pieces(bytes([byte]) for byte in range(256))


def _tokens(index: Index, recipe: Recipe, model: Vocabulary, pattern: str) -> Segments:
    """The segments of running text under `pattern`, in the model's tokens."""
    whole = HuggingFaceTokenizer(_file(model, r"[\s\S]+"))
    texts = map(recipe.rule.prepare, running_text(index, recipe.weights, recipe.sample_bytes))
    batches = (
        (whole.encode_batch(batch["segment"]), to_numpy(batch["count"]))
        for table in count_segments(texts, pattern_splitter(pattern), nul=True)
        for batch in table.to_batches()
    )
    cells, counts = token_cells(batches, np.arange(1, len(model) + 1))
    return Segments(cells, [piece.decode("latin-1") for piece in model.pieces], counts.tolist())


def _file(model: Vocabulary, pattern: str) -> bytes:
    spec = byte_level_json(replace(model, splitter=Splitter(steps=byte_level_steps(pattern))))
    # The decoder would take the "é" of a user symbol for the name of a byte.
    respelled = [
        replacing(rf"\A{re.escape(name)}\z", SPELLING.write(name.encode()))
        for name in model.named("user")
        if SPELLING.read(name) != name.encode()
    ]
    if respelled:
        spec["decoder"] = step("Sequence", decoders=[*respelled, spec["decoder"]])
    return json.dumps(spec, ensure_ascii=False).encode()
