"""Learns BPE on an index's counts: of characters, of bytes, or of WordPiece's first and later characters."""

from typing import Any

import numpy as np

from ...corpus.indexing.counting import character_counts, unweighted
from ...corpus.indexing.index import Index, index_for
from ...tokenizer.batches import as_texts
from ...tokenizer.formats.sentencepiece import model_file
from ...tokenizer.saving import json_object
from ...tokenizer.vocabulary import Json, Vocabulary
from ..budget import fit_segments, left_out_notes, segment_budget
from ..merging.loop import Segments, covering, learn_pieces, load_segments, mark_starts, take_pieces
from ..merging.pairs import SYMBOL
from ..mixture import required_characters, running_text, weighted_bytes, weighted_segments
from ..recipe import Recipe, Trained


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    model, info = learn_vocabulary(index, recipe, threads)
    if recipe.superword:
        model = _add_superwords(model, index, recipe)
    return model if recipe.like else model_file(model, state_defaults=True), info


def learn_vocabulary(index: Index, recipe: Recipe, threads: int | None) -> tuple[Vocabulary, dict[str, Any]]:
    """The model but for its superwords, and its `info`. A byte is held as the Latin-1 letter of its value."""
    fixed, encoding = recipe.vocabulary(), "latin-1" if recipe.byte_level else "utf-8"
    room, spelling, names = recipe.vocab_size - len(fixed), fixed.spelling, set(fixed.names)
    segments, chooser, info = _read_counts(index, recipe, max(room, 0), threads)
    held = [spelling.read(name).decode(encoding) for name in fixed.names]
    # A file has one id for a name, and a rank file should not let text reach a special token's spelling.
    taken = {*held, *(name.encode().decode(encoding) for name in names if recipe.byte_level)}
    alphabet = [*map(chr, range(256))]
    if not recipe.byte_level:
        # Byte fallback would decode a space as U+2581, so the space is always a piece.
        wanted = required_characters(index, recipe.rule, recipe.weights) | {" " for _ in spelling.spaces}
        if not recipe.open_alphabet:
            covered = covering(segments.symbols, segments.counts, recipe.character_coverage or 1)
            wanted.update(chooser.alphabet if chooser else covered)
        alphabet = [text for text in dict.fromkeys([" ", *segments.symbols]) if text in wanted]
        info["notes"] += recipe.note_unknown([text for text in segments.symbols if text not in wanted])
    if spelling.implied_space:
        alphabet = _place_characters(alphabet, segments, recipe, info["notes"])
        taken.add(f" {spelling.inside[0]}")  # or a word's start could be named as its inside is
    alphabet = [text for text in alphabet if spelling.write(text.encode(encoding)) not in names]
    recipe.check_size(len(fixed), len(alphabet))
    limit = max(room - round(recipe.superword * recipe.vocab_size), len(alphabet))
    learned = learn_pieces(
        segments,
        alphabet,
        open_alphabet=recipe.open_alphabet,
        taken=taken,
        max_length=recipe.max_piece_length,
        limit=limit,
        character_weight=recipe.character_weight,
        chooser=chooser,
        length=lambda piece: len(piece.encode(encoding).decode(errors="replace")),
    )
    halves = take_pieces(learned, limit, index.corpus.workdir)
    del learned, segments, chooser  # and with them the merge loop's arrays
    pieces = [*map("".join, halves)]
    ids = {piece: id for id, piece in enumerate([*held, *pieces])}
    merges = ((ids[two[0]], ids[two[1]]) for two in halves if len(two) > 1)
    return fixed.with_pieces((piece.encode(encoding) for piece in pieces), merges), info


def _place_characters(alphabet: list[str], segments: Segments, recipe: Recipe, notes: list[str]) -> list[str]:
    """WordPiece's alphabet. One missing piece makes a word unknown, so each takes all places that it can."""
    assert recipe.like
    longest = json_object(recipe.like.native)["model"]["max_input_chars_per_word"]
    if long := np.count_nonzero(np.diff(np.flatnonzero(segments.cells == 0)) > longest + 1):
        notes.append(f"{long:,} words of the text have over {longest:,} characters, and encode as unknown.")
    # A Hindi syllable shows whether the normalizer takes the vowel signs from Hindi to Burmese for accents.
    words = recipe.rule.prepare(as_texts(["\u0915\u0941", *(2 * text for text in alphabet)])).to_pylist()
    if words[0] == "\u0915" and any("\u0900" <= text <= "\u109f" for text in segments.symbols):
        notes.append("The normalizer deletes marks, and so vowels of this text. A cased model's keeps them.")
    later = {*mark_starts(segments), *(word[1] for word in words if len(word) > 1)}
    return [*(f" {text}" for text in alphabet), *filter(later.__contains__, alphabet)]


def _read_counts(index: Index, recipe: Recipe, room: int, threads: int | None) -> tuple[Segments, Any, Json]:
    """The segments to learn `room` pieces from, what chooses the pairs, and the model's `info` on that."""
    index = index_for(index.corpus, recipe.rule, threads=threads, memory_limit=recipe.memory_limit)
    chooser, info = None, dict[str, Any](notes=[])
    if recipe.parity:
        from ..merging.parity import Parity

        chooser = Parity(index, recipe, room)
        segments, left_out = chooser.segments, chooser.left_out
        info = {"content_per_byte": chooser.content_per_byte, "notes": chooser.notes}
        if not recipe.superword and any(recipe.weights.values()):
            chooser.notes.append("Parity serves all sources alike: weights other than 0 had no effect.")
    else:
        batches, left_out = fit_segments(
            lambda: weighted_segments(index, recipe.weights), segment_budget(recipe.memory_limit)
        )
        room = SYMBOL if recipe.model_type == "wordpiece" else room  # for the symbols of `mark_starts`
        # Each batch is freed once it is laid out.
        segments = load_segments((batches.pop() for _ in range(len(batches))), recipe.units, room)
    info["notes"] += left_out_notes(left_out)
    used = round(weighted_bytes(index, recipe.weights) * (1 - left_out))
    return segments, chooser, info | {"bytes_used": used, "share_left_out": left_out}


def _add_superwords(model: Vocabulary, index: Index, recipe: Recipe) -> Vocabulary:
    """With further merges, of the tokens of whole documents."""
    from ..merging.growing import continue_merges

    texts = map(recipe.rule.prepare, running_text(index, recipe.weights, recipe.sample_bytes))
    documents, known = list(map(unweighted, texts)), {"\0", " ", *model.names}
    found = map(chr, np.flatnonzero(character_counts(documents if recipe.open_alphabet else ())))
    return continue_merges(
        model,
        documents,
        recipe.vocab_size - len(model),
        index.corpus.workdir,
        max_length=recipe.max_piece_length,
        characters=[char.encode() for char in found if char not in known],
    ).model
