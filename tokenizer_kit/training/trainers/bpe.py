"""Trains BPE on an index's counts, and writes it as an ordinary SentencePiece model."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ...corpus.indexing.counting import count_characters
from ...corpus.indexing.index import Index
from ...storage.arrays import text_buffers
from ...storage.progress import progress
from ...tokenizer.formats.sentencepiece import model_file
from ...tokenizer.vocabulary import SPACE_MARK, Vocabulary
from ..budget import fitted, left_out_notes, segment_budget
from ..merging.loop import Segments, covering, learn_pieces, load_segments
from ..merging.parity import Parity
from ..merging.tokens import continue_merges
from ..mixture import required_characters, running_text, source_bytes, weighted_segments
from ..recipe import Recipe

Piece = TypeVar("Piece")


def train_from_counts(index: Index, recipe: Recipe) -> tuple[bytes, dict[str, Any]]:
    vocabulary = recipe.vocabulary()
    pieces, info = _subwords(index, recipe, vocabulary)
    vocabulary = vocabulary.with_pieces(map(str.encode, pieces))
    if recipe.superword:
        vocabulary = vocabulary.with_pieces(map(str.encode, _superwords(index, recipe, vocabulary, pieces)))
    return model_file(vocabulary, state_defaults=True), info


def loaded(index: Index, recipe: Recipe, room: int) -> tuple[Segments, Parity | None, dict[str, Any]]:
    """The segments to learn `room` pieces from, what chooses the pairs, and the model's `info` on that."""
    chooser = None
    if recipe.parity:
        chooser = Parity(index, recipe, max(room, 0))
        segments, left_out = chooser.segments, chooser.left_out
    else:
        batches, left_out = fitted(
            lambda: weighted_segments(index, recipe.weights), segment_budget(recipe.memory_limit)
        )
        # Each batch is freed once it is laid out.
        segments = load_segments((batches.pop() for _ in range(len(batches))), recipe.units, room)
    notes = left_out_notes(left_out)
    if recipe.parity and not recipe.superword and any(recipe.weights.values()):
        notes.append("Parity serves all sources alike: weights other than 0 had no effect.")
    used = sum(size for name, size in source_bytes(index).items() if recipe.weights.get(name, 1))
    info = {"bytes_used": round(used * (1 - left_out)), "share_left_out": left_out, "notes": notes}
    if chooser:
        info["content_per_byte"] = chooser.content_per_byte
        notes += chooser.notes
    return segments, chooser, info


def _subwords(index: Index, recipe: Recipe, fixed: Vocabulary) -> tuple[list[str], dict[str, Any]]:
    """The pieces inside segments, and the model's `info`."""
    room = recipe.vocab_size - len(fixed)
    # Byte fallback would decode a space as U+2581, so the space is always a piece.
    wanted = {" ", *required_characters(index, recipe.rule, recipe.weights)}
    segments, chooser, info = loaded(index, recipe, room)
    if chooser:
        wanted.update(chooser.alphabet)
    else:
        wanted.update(() if recipe.open_alphabet else covering(segments, recipe.character_coverage or 1))
    alphabet = [text for text in dict.fromkeys([" ", *segments.symbols]) if text in wanted]
    recipe.check_size(len(fixed), len(alphabet))
    limit = max(room - round(recipe.superword * recipe.vocab_size), len(alphabet))
    learned = learn_pieces(
        segments,
        alphabet,
        open_alphabet=recipe.open_alphabet,
        taken={piece.replace(SPACE_MARK, " ") for piece in fixed.names},
        max_length=recipe.max_piece_length,
        limit=limit,
        character_weight=recipe.character_weight,
        chooser=chooser,
    )
    if not recipe.byte_fallback and (missing := len({*segments.symbols} - {*alphabet})):
        info["notes"].append(
            f"{missing:,} characters of the training text have no piece and will encode as <unk>."
        )
    return list(counted(learned, limit, index.corpus.workdir)), info


def _superwords(index: Index, recipe: Recipe, vocabulary: Vocabulary, pieces: list[str]) -> list[str]:
    """Further merges, of the tokens of whole documents."""
    limit = recipe.vocab_size - len(vocabulary)
    texts = map(recipe.rule.prepare, running_text(index, recipe.weights, recipe.sample_bytes))
    documents = [(batch, np.ones(len(batch), np.int64)) for batch in texts]
    counts = np.zeros(0x110000, np.int64)
    for batch, weights in documents if recipe.open_alphabet else ():
        count_characters(*text_buffers(batch), weights, counts)
    known = {"\0", SPACE_MARK, *pieces, *recipe.rule.user_symbols}
    learned = continue_merges(
        vocabulary,
        documents,
        split_digits=recipe.rule.split_digits,
        max_length=recipe.max_piece_length,
        limit=limit,
        characters=[chr(code) for code in np.flatnonzero(counts) if chr(code) not in known],
    )
    return list(counted(learned, limit, index.corpus.workdir))


def counted(pieces: Iterable[Piece], limit: int, workdir: Path) -> Iterator[Piece]:
    """The first `limit` of `pieces`, with progress shown."""
    with progress(workdir, "Learning pieces", limit, "pieces") as advance:
        rest = islice(pieces, limit)
        while some := list(islice(rest, 64)):
            advance(len(some))
            yield from some
