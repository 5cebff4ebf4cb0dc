"""`extend`: more pieces for a finished tokenizer, by going on with merges on new text."""

import math
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from ..corpus.corpus import Corpus
from ..corpus.indexing.counting import Batch, character_counts
from ..corpus.indexing.index import Index, index_for
from ..errors import warn
from ..options import Positive, checked
from ..storage.arrays import text_buffers
from ..storage.shards import MemoryLimit
from ..storage.stages import fingerprint
from ..tokenizer.base import Tokenizer
from ..tokenizer.batches import as_texts
from ..tokenizer.cutting.matching import matching_rule
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.vocabulary import Vocabulary
from ..training.budget import fit_segments, left_out_notes, segment_budget
from ..training.merging.growing import Growth, continue_merges, segment_encoder
from ..training.mixture import Temperature, Weight, source_weights, weighted_bytes, weighted_segments
from ..training.recipe import MAX_VOCAB_SIZE
from .guard import KEPT_BYTES, Guard, built_in_text, has_latin_source, read_texts
from .lineage import build_adapted, is_bpe_model, load_adaptable
from .segments import MANY_MARKS, check_marks, why_marks_stay, with_marks_joined

_MAX_LENGTH = 32  # characters of a piece, where the file states no limit
# A model learns a piece from its uses: one in so many of the text's tokens, held between these two counts.
_TEACHING_TOKENS, _TEACHING_USES = 9000, (5, 50)
_MUCH_REFUSED = 0.1  # of the new text's tokens
_JOINED = (
    "join_marks changed the tokenizer's rules. Old text that has combining marks, as some emoji do, can get "
    "other ids, and llama.cpp, which knows rules only by name, runs the result only if they were 'qwen2'."
)


@checked
def extend(
    tok: TokenizerLike,
    index: Index,
    *,
    new_pieces: Annotated[int, Field(gt=0, le=MAX_VOCAB_SIZE)] | None = 4000,
    keep: Corpus | list[str] | None = None,
    join_marks: bool = False,
    weights: Mapping[str, Weight] | Temperature | None = None,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
) -> Tokenizer:
    """A BPE, Unigram or WordPiece tokenizer with `new_pieces` more, learned from the corpus. Old ids stay.

    The result's `info["id_map"]` gives each `new_id` and the `old_ids` that spell it, and `info["floor"]`
    the share of the text's tokens that no number of pieces can remove. `info["notes"]` says what was done.

    >>> tk.extend(tok, index, new_pieces=50).pieces[: tok.vocab_size] == tok.pieces
    True

    Args:
        tok: Anything that `load` takes.
        index: The counts of the new text. If the model counts by another rule, a matching index is built.
        new_pieces: How many to add. Text that supports fewer gives a `KitWarning`. None adds those that are
            frequent enough for a model to learn in a short training.
        keep: Text that keeps its ids, as a corpus or a list: a piece must be ten times as frequent in the
            new text. None is the built-in English and code, and [] protects nothing.
        join_marks: Keep combining marks with their letters, as Tamil, Hindi and Thai need, where the split
            pattern cuts at them or the normalizer deletes them. Old text with marks can get other ids.
        weights: The weight of each source, or a temperature, as in `train`.
        threads: How many to use; None is all cores.
        memory_limit: Such as "4GB". The rarest segments are left out to stay under it.
    """
    tok, mixture, workdir = load_adaptable(tok), source_weights(index, weights), index.corpus.workdir
    old = with_marks_joined(tok.definition) if join_marks else tok.definition
    check_marks(old, index)
    kept = read_texts(built_in_text(workdir) if keep is None else keep, KEPT_BYTES)
    settings = {"new_pieces": new_pieces, "weights": mixture, "keep": fingerprint(kept)}
    settings |= {"join_marks": True} if join_marks else {}
    notes, remarks = [_JOINED] * join_marks, []
    if (rule := matching_rule(tok, old, index.rule)).settings() != index.settings:
        if tok.kind == "sentencepiece":
            notes.append("The model's counting rule differs from the index's: a matching index was used.")
        index = index_for(index.corpus, rule, threads=threads, memory_limit=memory_limit)
    settings |= {} if rule.steps else {"split_rule": rule.split_rule}
    batches, left_out = fit_segments(lambda: weighted_segments(index, mixture), segment_budget(memory_limit))
    notes += left_out_notes(left_out)

    counts = character_counts(batches)
    characters = {chr(code): int(counts[code]) for code in np.flatnonzero(counts)}
    size = sum(np.diff(text_buffers(segments)[1]) @ weights.astype(float) for segments, weights in batches)
    cuts = [] if join_marks else tok.info.get("dropped_cuts", [])
    guard = Guard(old, rule, kept, cuts, has_latin_source(index, mixture))
    known, limit = set(old.names), new_pieces or 4000
    lacking = [one for one in _alphabet(old, batches, characters) if old.spelling.write(one) not in known]
    if old.byte_fallback:
        lacking = [one for one in lacking if guard.admit(one, characters[one.decode()] / size)]
    first = not old.byte_fallback
    if is_bpe_model(tok):
        lacking.sort(key=lambda piece: -characters[piece.decode()])
        # Where bytes can stand in, a long tail of rare characters must not take all the room.
        first |= len(lacking) <= (new_pieces or 0) // 2
    once = size / weighted_bytes(index, mixture)  # the weight of one use

    def min_count(tokens: int) -> float:
        return 1 if new_pieces else np.clip(tokens / _TEACHING_TOKENS, *np.multiply(_TEACHING_USES, once))

    def grow(barred: set[bytes]) -> Growth:
        guard.restart()
        return continue_merges(
            old,
            batches,
            limit,
            workdir,
            max_length=old.splitter.max_piece_length if tok.kind == "sentencepiece" else _MAX_LENGTH,
            characters=lacking,
            characters_first=first,
            wanted=lambda piece, count: piece not in barred and guard.admit(piece, count / size),
            min_count=min_count,
            threads=threads,
        )

    new = _grow_within_reach(grow, len(old)) if is_bpe_model(tok) else grow(set())
    floor = sum(int(weights.sum()) for _, weights in batches) / max(new.tokens, 1)
    bound = f"No piece crosses a cut between segments, so {floor:.0%} of this text's tokens is the floor."
    marks = sum(count for char, count in characters.items() if unicodedata.category(char)[0] == "M")
    if marks > MANY_MARKS * sum(characters.values()) and not why_marks_stay(old):
        notes.append(f"{bound} The pattern cuts at every combining mark; join_marks=True lifts that.")
    elif not is_bpe_model(tok):
        remarks.append(bound)
    if any(old.roles.get("unk") in ids for ids in new.old_ids) and not is_bpe_model(tok):
        remarks.append(
            "Characters that were unknown got pieces: any text with those has other ids, and often more."
        )
    if sum(guard.refused.values()) * size > _MUCH_REFUSED * new.tokens:
        notes.append(
            f"{len(guard.refused):,} pieces were refused, so that `keep` (by default English and code) keeps "
            "its ids. If the new text is of that kind and may change them, give keep=[]."
        )
    if (added := len(new.model) - len(old)) < (new_pieces or 0):
        notes.append(f"The text supports {added:,} new pieces, not the {new_pieces:,} asked for.")
    elif not added:
        notes.append("No new piece is frequent enough to be learned. Give more text, or set new_pieces.")
    if len(lacking) > limit and not old.byte_fallback:
        notes.append(f"{len(lacking) - limit:,} characters found no room, and still encode as unknown.")
    for note in notes:
        warn(note)
    model = _score_new_pieces(new, len(old)) if old.model_type == "unigram" else new.model
    id_map = {"new_id": list(range(len(old), len(model))), "old_ids": new.old_ids}
    result = build_adapted(tok, model, index, settings, id_map, notes + remarks)
    result.info["floor"] = floor
    return result


def _alphabet(model: Vocabulary, batches: list[Batch], characters: Mapping[str, int]) -> list[bytes]:
    """The characters of the text as pieces. WordPiece has one for the start of a word and one for inside."""
    if not model.spelling.implied_space:
        return [] if model.spelling.byte_level else [char.encode() for char in characters]
    words = [word for segments, _ in batches for word in segments.to_pylist()]
    found = {" " + word[0] for word in words}.union(*(word[1:] for word in words))
    return sorted(map(str.encode, found))


def _grow_within_reach(grow: Callable[[set[bytes]], Growth], old_size: int) -> Growth:
    """For a BPE `.model`, which lists no merges, and joins any neighbours that spell a piece.

    There a new piece can complete an old one that was out of reach, and so put a later one out of reach.
    """
    barred: set[bytes] = set()
    while True:
        new = grow(barred)
        pieces = new.model.pieces[old_size:]
        encoded = segment_encoder(new.model)(as_texts(map(bytes.decode, pieces))).to_pylist()
        unreachable = {pieces[n] for n, ids in enumerate(encoded) if ids != [old_size + n]}
        if unreachable <= barred:
            return new
        barred.update(unreachable)


def _score_new_pieces(new: Growth, old_size: int) -> Vocabulary:
    """With Unigram scores for the new pieces, from their shares of the text, on the scale of the old ones.

    The scale is how far the old pieces' scores lie from their own log shares. A score is then raised, if
    need be, until the piece beats every split of itself.
    """
    model, normal = new.model, np.array(new.model.kinds[:old_size]) == "normal"
    scores, used = list(model.scores), np.flatnonzero(new.shares[:old_size] * normal)
    shares = new.shares[used] / new.shares[used].sum()
    shift = min(float((np.take(scores, used) - np.log(shares)) @ shares), 0)
    known = {model.names[id]: scores[id] for id in np.flatnonzero(normal)}
    lowest = min(known.values())  # the unknown token's score follows it, so it must not fall
    for id in sorted(range(old_size, len(model)), key=lambda id: len(model.names[id])):
        name, share, best = model.names[id], new.shares[id], [0.0]
        for end in range(1, len(name) + 1):
            best.append(max(best[at] + known.get(name[at:end], -math.inf) for at in range(end)))
        score = max(math.log(share) + shift if share else lowest, best[-1] + 0.01, lowest)
        scores[id] = known[name] = round(score, 4)
    return replace(model, scores=tuple(scores))
