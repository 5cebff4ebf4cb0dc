"""What a new vocabulary keeps of the tokenizer that it is trained like, and where those tokens go."""

from dataclasses import replace
from itertools import chain
from typing import Any

from ..tokenizer.base import Tokenizer
from ..tokenizer.vocabulary import Source, Vocabulary


def kept_ids(like: Tokenizer) -> list[int]:
    """Special and added tokens, those that a role or the frame names, and the bytes of byte fallback."""
    kinds = ("control", "unknown", "user", *["byte"] * like.definition.byte_fallback)
    ids = {id for id, kind in enumerate(like.piece_kinds) if kind in kinds}
    ids.update(like.piece_ids[token] for token in like.settings.roles.values() if token in like.piece_ids)
    return sorted(ids.union(*chain(like.frame(False), like.frame(True))))


def kept_vocabulary(like: Tokenizer) -> Vocabulary:
    """All of `like` but its learned pieces."""
    kept = like.definition.keeping(kept_ids(like))
    if like.kind != "huggingface":
        return kept
    # The file forgets its pieces too, or a new special token that spells one would not be added to it.
    merges = kept.merges if kept.spelling.byte_level else None  # else they follow from the pieces' order
    return replace(kept, merges=merges, source=Source(like.kind, like.write_native(kept)[0]))


def write_like(like: Tokenizer, model: Vocabulary) -> tuple[bytes, dict[str, Any]]:
    """The file of `model`, which starts with the kept tokens, and the entries of `info` that go with it.

    Those that followed all old pieces follow the new ones, as T5 counts its sentinels from the end. The
    others keep their ids, as RoBERTa numbers positions from its pad id.
    """
    kept = kept_ids(like)
    last = max({id for id, piece in enumerate(like.pieces) if piece} - {*kept}, default=like.vocab_size)
    order = list(range(len(kept), len(model)))
    for place, id in enumerate(kept):
        order.insert(id if id < last else len(order), place)
    return like.write_native(model.keeping(order))
