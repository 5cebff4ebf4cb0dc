"""Trains byte-level BPE on an index's counts, and writes it as a tokenizer.json.

A piece's own bytes always merge to it, so tiktoken, which knows only the pieces, gives the merges' ids.
"""

import re
from dataclasses import replace

from ...corpus.indexing.counting import count_segments
from ...corpus.indexing.index import Index
from ...tokenizer.formats.json_steps import replacing, step
from ...tokenizer.formats.json_writer import byte_level_json, byte_level_steps, json_bytes
from ...tokenizer.vocabulary import Normalizer, Splitter
from ..merging.growing import continue_merges
from ..mixture import running_text
from ..recipe import Recipe, Trained
from .bpe import learn_vocabulary

# No piece crosses a cut, so superwords need a pattern that tries a run of words first. It is not tried
# inside a word, which would take quadratic time.
_WORD = r"[\p{L}\p{M}]++(?:'\p{L}++)?"
WORDS = rf"(?: |(?<![\p{{L}}\p{{M}}])){_WORD}(?:,? {_WORD}){{1,31}}"


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    model, info = learn_vocabulary(index, recipe, threads)
    if recipe.like:
        return model, info
    pattern, workdir = str(recipe.rule.pattern), index.corpus.workdir
    if recipe.superword:
        pattern = f"{WORDS}|(?:{pattern})"
        texts = running_text(index, recipe.weights, recipe.sample_bytes)
        runs = count_segments(replace(recipe.rule, split_pattern=pattern), texts)
        taken = {name.encode() for name in model.named("control", "user")}
        limit, longest = recipe.vocab_size - len(model), recipe.max_piece_length
        model = continue_merges(
            model, runs, limit, workdir, max_length=longest, wanted=lambda piece, _: piece not in taken
        ).model
    normalizer = Normalizer(steps=step("NFC") if recipe.rule.normalization == "nfc" else None)
    splitter = Splitter(steps=byte_level_steps(pattern))
    spec = byte_level_json(replace(model, normalizer=normalizer, splitter=splitter))
    # The decoder would take the "é" of a user symbol for the name of a byte.
    respelled = [
        replacing(rf"\A{re.escape(name)}\z", model.spelling.write(name.encode()))
        for name in model.named("user")
        if model.spelling.read(name) != name.encode()
    ]
    if respelled:
        spec["decoder"] = step("Sequence", decoders=[*respelled, spec["decoder"]])
    return json_bytes(spec), info
