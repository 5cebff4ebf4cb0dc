"""Trains byte-level BPE on an index's counts, and writes it as a tokenizer.json."""

import re
from dataclasses import replace

from ...corpus.indexing.counting import count_segments
from ...corpus.indexing.index import Index
from ...tokenizer.formats.json_steps import replacing, step
from ...tokenizer.formats.json_writer import byte_level_json, byte_level_steps, json_bytes
from ...tokenizer.vocabulary import BUILT_IN, Normalizer, Spelling, Splitter, Vocabulary
from ..merging.growing import continue_merges
from ..merging.loop import learn_merges, take_pieces
from ..mixture import running_text
from ..recipe import Recipe, Trained
from .bpe import read_segments

SPELLING = Spelling((), byte_level=True, plain_symbols=True)
# No piece crosses a cut, so superwords need a pattern that tries a run of words first. It is not tried
# inside a word, which would take quadratic time.
_WORD = r"[\p{L}\p{M}]++(?:'\p{L}++)?"
WORDS = rf"(?: |(?<![\p{{L}}\p{{M}}])){_WORD}(?:,? {_WORD}){{1,31}}"


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    pattern = str(recipe.rule.pattern)
    controls = [(name, "control", 0.0) for name in (*BUILT_IN[1:], *recipe.control_tokens)]
    symbols = [(name, "user", 0.0) for name in recipe.rule.user_symbols]
    model = Vocabulary("bpe", merges=(), spelling=SPELLING).with_entries([*controls, *symbols])
    model = model.with_pieces(bytes([byte]) for byte in range(256))
    recipe.check_size(len(model), 0)
    # A file has one id for a name, and a rank file should not let text reach a special token's spelling.
    taken = {piece for name, *_ in (*controls, *symbols) for piece in (name.encode(), SPELLING.read(name))}
    limit = max(recipe.vocab_size - round(recipe.superword * recipe.vocab_size) - len(model), 0)
    longest, workdir = recipe.max_piece_length, index.corpus.workdir
    segments, chooser, info = read_segments(index, recipe, recipe.vocab_size - len(model), threads)
    learned = learn_merges(segments, taken=taken, max_length=longest, limit=limit, chooser=chooser)
    halves = take_pieces(learned, limit, workdir)
    del learned, segments, chooser  # and with them the merge loop's arrays
    pieces = [left + right for left, right in halves]
    ids = {piece: id for id, piece in enumerate((*model.pieces, *pieces))}
    model = model.with_pieces(pieces, [(ids[left], ids[right]) for left, right in halves])
    if recipe.superword:
        pattern = f"{WORDS}|(?:{pattern})"
        texts = running_text(index, recipe.weights, recipe.sample_bytes)
        runs = count_segments(replace(recipe.rule, split_pattern=pattern), texts)
        limit = recipe.vocab_size - len(model)
        model = continue_merges(
            model, runs, limit, workdir, max_length=longest, wanted=lambda piece: piece not in taken
        ).model
    normalizer = Normalizer(steps=step("NFC") if recipe.rule.normalization == "nfc" else None)
    return _file(replace(model, normalizer=normalizer), pattern), info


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
    return json_bytes(spec)
