"""`extend`: more pieces for a finished tokenizer, by going on with merges on new text."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..corpus.indexing.index import Index, index_for, rule_of
from ..options import Positive, checked
from ..storage.shards import MemoryLimit
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.vocabulary import Vocabulary
from ..training.budget import Batch, fitted, left_out_notes, segment_budget, text_budget
from ..training.merging.tokens import bare, continue_merges
from ..training.mixture import Temperature, Weight, source_bytes, source_weights, weighted_segments
from ..training.recipe import MAX_VOCAB_SIZE
from ..training.train import warned
from ..training.trainers.bpe import counted
from .growing import Grown, grown
from .lineage import adaptable, adapted, is_bpe_model
from .scripts import character_counts, new_script
from .segments import cut_again, library_segments, matching_rule, why_marks_stay, with_marks_joined

_SAMPLE_BYTES = 50_000_000  # of text that the tokenizers library cuts, at a few megabytes a second
_MANY_MARKS = 0.02  # of the characters
_JOINED = (
    "join_marks changed the split pattern. Old text that has combining marks, as some emoji do, can get "
    "other ids, and llama.cpp, which knows patterns only by name, cannot run the result."
)


@checked
def extend(
    tok: TokenizerLike,
    index: Index,
    *,
    new_pieces: Annotated[int, Field(gt=0, le=MAX_VOCAB_SIZE)] = 4000,
    join_marks: bool = False,
    weights: Mapping[str, Weight] | Temperature | None = None,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
) -> Tokenizer:
    """A BPE, Unigram or WordPiece tokenizer with `new_pieces` more, learned from the corpus. Old ids stay.

    The result's `info["id_map"]` gives each `new_id` and the `old_ids` that spell it, and `info["floor"]`
    the share of the text's tokens that no number of pieces can remove. `info["notes"]` says what was done.

    Args:
        tok: Anything that `load` takes.
        index: The counts of the new text. If the model counts by another rule, a matching index is built.
        new_pieces: How many to add. Text that supports fewer gives a `KitWarning`.
        join_marks: Make a byte-level split pattern keep combining marks with their letters, as Tamil, Hindi
            and Thai need. Old text with marks can get other ids, and llama.cpp cannot run the result.
        weights: The weight of each source, or a temperature, as in `train`.
        threads: How many to use; None is all cores.
        memory_limit: Such as "4GB". The rarest segments are left out to stay under it.
    """
    tok, mixture, workdir = adaptable(tok), source_weights(index, weights), index.corpus.workdir
    old = with_marks_joined(tok.definition) if join_marks else tok.definition
    settings = {"new_pieces": new_pieces, "weights": mixture, **({"join_marks": True} if join_marks else {})}
    notes, remarks = [_JOINED] * join_marks, []
    if rule := matching_rule(tok, old, rule_of(index)):
        if rule != rule_of(index):
            if tok.kind == "sentencepiece":
                notes.append("The model's counting rule differs from the index's: a matching index was used.")
            index = index_for(index.corpus, rule, threads=threads, memory_limit=memory_limit)
        batches, left_out = fitted(lambda: weighted_segments(index, mixture), segment_budget(memory_limit))
        batches, settings["split_rule"] = list(cut_again(old, batches)), rule.split_rule
        notes += left_out_notes(left_out)
    else:
        batches = library_segments(old, index, mixture, size := text_budget(memory_limit, _SAMPLE_BYTES))
        if sum(source_bytes(index).values()) > size:
            remarks.append(f"The pieces were learned from a sample of {size / 1e6:,.0f} MB of the text.")

    characters = character_counts(batches)
    if is_bpe_model(tok):
        new = _ranked(old, batches, characters, new_pieces, workdir)
    else:
        starts, remark = new_script(old, characters, index, mixture)
        new = grown(old, batches, characters, starts, new_pieces, threads, workdir)
        floor = (
            f"No piece crosses a cut between segments, so {new.floor:.0%} of this text's tokens is the floor."
        )
        remarks.append(remark)
        marks = sum(count for char, count in characters.items() if unicodedata.category(char)[0] == "M")
        if marks > _MANY_MARKS * sum(characters.values()) and not why_marks_stay(old):
            notes.append(f"{floor} The pattern cuts at every combining mark; join_marks=True lifts that.")
        else:
            remarks.append(floor)
    if any(old.roles.get("unk") in ids for ids in new.old_ids) and not is_bpe_model(tok):
        remarks.append(
            "Characters that were unknown got pieces: any text with those has other ids, and often more."
        )
    if (added := len(new.model) - len(old)) < new_pieces:
        notes.append(f"The text supports {added:,} new pieces, not the {new_pieces:,} asked for.")
    if new.unknown:
        notes.append(f"{new.unknown:,} characters found no room, and still encode as unknown.")
    id_map = {"new_id": list(range(len(old), len(new.model))), "old_ids": new.old_ids}
    result = warned(adapted(tok, new.model, index, settings, id_map, notes))
    result.info.update(notes=notes + remarks, floor=new.floor)
    return result


def _ranked(
    old: Vocabulary, batches: list[Batch], characters: Mapping[str, int], new_pieces: int, workdir: Path
) -> Grown:
    """For a BPE `.model`, which lists no merges, and joins any neighbours that spell a piece."""
    present = {" ", *old.names}
    lacking = sorted((char for char in characters if char not in present), key=lambda char: -characters[char])
    # Where bytes can stand in, a long tail of rare characters must not take all the room.
    first = [] if old.byte_fallback and len(lacking) > new_pieces // 2 else lacking[:new_pieces]
    barred: set[str] = set()
    while True:
        learned = continue_merges(
            old.with_pieces(map(str.encode, first)),
            batches,
            split_digits=old.splitter.split_digits,
            max_length=old.splitter.max_piece_length,
            limit=new_pieces - len(first),
            characters=lacking[len(first) :],
            barred=barred,
        )
        pieces = [*first, *counted(learned, new_pieces - len(first), workdir)]
        model = old.with_pieces(map(str.encode, pieces))
        # A new piece can complete an old one that was out of reach, and so put a later one out of reach.
        encoded = bare(model).encode_batch(pieces).to_pylist()
        unreachable = {pieces[n] for n, ids in enumerate(encoded) if ids != [len(old) + n]}
        if unreachable <= barred:
            break
        barred |= unreachable

    encode = bare(old).encode_batch
    tokens = sum(int(encode(texts).value_lengths().to_numpy() @ weights) for texts, weights in batches)
    floor = sum(int(weights.sum()) for _, weights in batches) / max(tokens, 1)
    return Grown(
        model, encode(pieces).to_pylist(), floor, 0 if old.byte_fallback else len(lacking) - len(first)
    )
