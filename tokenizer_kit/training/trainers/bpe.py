"""Trains BPE on an index's counts, and writes it as an ordinary SentencePiece model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...corpus.indexing.counting import character_counts, unweighted
from ...corpus.indexing.index import Index, index_for
from ...tokenizer.formats.sentencepiece import model_file
from ...tokenizer.vocabulary import SPACE_MARK, Vocabulary
from ..budget import fit_segments, left_out_notes, segment_budget
from ..merging.loop import Segments, covering, learn_pieces, load_segments, take_pieces
from ..mixture import required_characters, running_text, weighted_bytes, weighted_segments
from ..recipe import Recipe, Trained

if TYPE_CHECKING:
    from ..merging.parity import Parity


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    fixed = recipe.vocabulary()
    room = recipe.vocab_size - len(fixed)
    # Byte fallback would decode a space as U+2581, so the space is always a piece.
    wanted = required_characters(index, recipe.rule, recipe.weights) | {" " for _ in fixed.spelling.spaces}
    segments, chooser, info = read_segments(index, recipe, room, threads)
    if not recipe.open_alphabet:
        coverage = recipe.character_coverage or 1
        wanted.update(chooser.alphabet if chooser else covering(segments.symbols, segments.counts, coverage))
    taken = {piece.replace(SPACE_MARK, " ") for piece in fixed.names}
    wanted -= taken
    alphabet = [text for text in dict.fromkeys([" ", *segments.symbols]) if text in wanted]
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
    )
    if not recipe.byte_fallback:
        info["notes"] += unknown_notes(len({*segments.symbols} - {*alphabet} - taken))
    model = fixed.with_pieces(map(str.encode, take_pieces(learned, limit, index.corpus.workdir)))
    del learned, segments, chooser  # and with them the merge loop's arrays
    if recipe.superword:
        model = _add_superwords(model, index, recipe)
    return model if recipe.like else model_file(model, state_defaults=True), info


def unknown_notes(missing: int) -> list[str]:
    return [f"{missing:,} characters of the training text have no piece and will encode as <unk>."] * (
        missing > 0
    )


def read_segments(
    index: Index, recipe: Recipe, room: int, threads: int | None
) -> tuple[Segments, "Parity | None", dict[str, Any]]:
    """The segments to learn `room` pieces from, what chooses the pairs, and the model's `info` on that."""
    index = index_for(index.corpus, recipe.rule, threads=threads, memory_limit=recipe.memory_limit)
    chooser = None
    if recipe.parity:
        from ..merging.parity import Parity

        chooser = Parity(index, recipe, max(room, 0))
        segments, left_out = chooser.segments, chooser.left_out
    else:
        batches, left_out = fit_segments(
            lambda: weighted_segments(index, recipe.weights), segment_budget(recipe.memory_limit)
        )
        # Each batch is freed once it is laid out.
        segments = load_segments((batches.pop() for _ in range(len(batches))), recipe.units, room)
    notes = left_out_notes(left_out)
    if recipe.parity and not recipe.superword and any(recipe.weights.values()):
        notes.append("Parity serves all sources alike: weights other than 0 had no effect.")
    used = weighted_bytes(index, recipe.weights)
    info = {"bytes_used": round(used * (1 - left_out)), "share_left_out": left_out, "notes": notes}
    if chooser:
        info["content_per_byte"] = chooser.content_per_byte
        notes += chooser.notes
    return segments, chooser, info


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
