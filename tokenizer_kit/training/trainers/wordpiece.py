"""Trains WordPiece: BPE in which a character that starts a word is a symbol of its own."""

import json
from itertools import islice

import numpy as np

from ...corpus.indexing.index import Index
from ...tokenizer.batches import as_texts
from ..merging.loop import covering, learn_pieces, mark_starts, take_pieces
from ..merging.pairs import SYMBOL
from ..mixture import required_characters
from ..recipe import Recipe, Trained
from .bpe import read_segments, unknown_notes


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    fixed = recipe.vocabulary()
    assert fixed.source, "WordPiece is always trained like a tokenizer.json"
    spelling, room, taken = fixed.spelling, recipe.vocab_size - len(fixed), set(fixed.names)
    segments, _, info = read_segments(index, recipe, SYMBOL, threads)
    wanted = required_characters(index, recipe.rule, recipe.weights)
    wanted.update(covering(segments.symbols, segments.counts, recipe.character_coverage or 1))
    characters = [text for text in segments.symbols if text in wanted]
    info["notes"] += unknown_notes(len(segments.symbols) - len(characters))
    longest = json.loads(fixed.source.content)["model"]["max_input_chars_per_word"]
    if long := np.count_nonzero(np.diff(np.flatnonzero(segments.cells == 0)) > longest + 1):
        info["notes"].append(f"{long:,} words of the text have over {longest:,} characters, and are unknown.")

    def is_free(piece: str) -> bool:
        """Whether the piece has a name of its own, which a word that starts with "##" has not."""
        return spelling.write(piece.encode()) not in taken and not piece.startswith(f" {spelling.inside}")

    # One missing character makes a whole word unknown, so each gets a piece for every place that it can take.
    doubled = recipe.rule.prepare(as_texts(2 * text for text in characters)).to_pylist()
    inside = {*mark_starts(segments), *(word[1] for word in doubled if len(word) > 1)}
    alphabet = [*(f" {text}" for text in characters), *filter(inside.__contains__, characters)]
    recipe.check_size(len(fixed), sum(map(is_free, alphabet)))
    limit = 2 * room  # pieces that are not free are merged too, and then left out
    learned = learn_pieces(
        segments, alphabet, open_alphabet=False, taken=(), max_length=recipe.max_piece_length, limit=limit
    )
    pieces = take_pieces(filter(is_free, islice(learned, limit)), room, index.corpus.workdir)
    return fixed.with_pieces(map(str.encode, pieces)), info
