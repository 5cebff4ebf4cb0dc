"""Trains byte-level BPE on an index's counts, and writes it as a tokenizer.json."""

import re
from dataclasses import replace

from ...corpus.indexing.counting import count_segments
from ...corpus.indexing.index import Index
from ...tokenizer.formats.json_steps import replacing, step
from ...tokenizer.formats.json_writer import byte_level_json, byte_level_steps, json_bytes
from ...tokenizer.vocabulary import Normalizer, Splitter, Vocabulary
from ..merging.growing import continue_merges
from ..merging.loop import learn_merges, take_pieces
from ..mixture import running_text
from ..recipe import Recipe, Trained
from .bpe import read_segments

# No piece crosses a cut, so superwords need a pattern that tries a run of words first. It is not tried
# inside a word, which would take quadratic time.
_WORD = r"[\p{L}\p{M}]++(?:'\p{L}++)?"
WORDS = rf"(?: |(?<![\p{{L}}\p{{M}}])){_WORD}(?:,? {_WORD}){{1,31}}"


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    pattern, fixed = str(recipe.rule.pattern), recipe.vocabulary()
    spelling, every_byte = fixed.spelling, [bytes([byte]) for byte in range(256)]
    model = fixed.with_pieces(byte for byte in every_byte if spelling.write(byte) not in fixed.names)
    recipe.check_size(len(model), 0)
    # A file has one id for a name, and a rank file should not let text reach a special token's spelling.
    taken = {piece for name in fixed.names for piece in (name.encode(), spelling.read(name))}
    limit = max(recipe.vocab_size - round(recipe.superword * recipe.vocab_size) - len(model), 0)
    longest, workdir = recipe.max_piece_length, index.corpus.workdir
    segments, chooser, info = read_segments(index, recipe, recipe.vocab_size - len(model), threads)
    learned = learn_merges(segments, taken=taken, max_length=longest, limit=limit, chooser=chooser)
    halves = take_pieces(learned, limit, workdir)
    del learned, segments, chooser  # and with them the merge loop's arrays
    pieces = [left + right for left, right in halves]
    ids = {piece: id for id, piece in enumerate((*map(spelling.read, model.names), *pieces))}
    model = model.with_pieces(pieces, [(ids[left], ids[right]) for left, right in halves])
    if recipe.like:
        return model, info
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
        replacing(rf"\A{re.escape(name)}\z", model.spelling.write(name.encode()))
        for name in model.named("user")
        if model.spelling.read(name) != name.encode()
    ]
    if respelled:
        spec["decoder"] = step("Sequence", decoders=[*respelled, spec["decoder"]])
    return json_bytes(spec)
