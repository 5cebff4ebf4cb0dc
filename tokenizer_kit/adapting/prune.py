"""`prune`: a smaller tokenizer, without the pieces that a corpus needs least."""

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import chain

import numpy as np

from ..corpus.indexing.index import Index
from ..corpus.measuring.selection import piece_uses
from ..errors import OptionError
from ..options import Positive, checked
from ..storage.arrays import text_bytes
from ..storage.progress import progress
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.vocabulary import SPACE_MARK, Vocabulary
from ..training.mixture import Temperature, Weight, running_text, source_weights
from .lineage import build_adapted, load_adaptable
from .replay import Replay


@checked
def prune(
    tok: TokenizerLike,
    index: Index,
    *,
    vocab_size: Positive,
    weights: Mapping[str, Weight] | Temperature | None = None,
    sample_bytes: Positive = 200_000_000,
    threads: Positive | None = None,
) -> Tokenizer:
    """A BPE, Unigram or WordPiece tokenizer cut to `vocab_size`, by use in the corpus's training text.

    The result's `info["id_map"]` gives each `old_id` that stays and its `new_id`.

    >>> tk.prune(tok, index, vocab_size=400).vocab_size
    400

    Args:
        tok: Anything that `load` takes.
        index: Its corpus shows which pieces are used.
        vocab_size: The pieces to keep, special and byte pieces included.
        weights: The weight of each source, or a temperature, as in `train`.
        sample_bytes: The most text to encode.
        threads: How many to use; None is all cores.
    """
    tok, mixture = load_adaptable(tok), source_weights(index, weights)
    if vocab_size > tok.vocab_size:
        raise OptionError(f"vocab_size={vocab_size} is above the model's {tok.vocab_size}. Use tk.extend.")
    uses = np.zeros(tok.vocab_size, np.int64)
    with progress(index.corpus.workdir, "Counting the use of pieces", None) as advance:
        for texts in running_text(index, mixture, sample_bytes):
            uses += piece_uses(tok, [texts], threads=threads)
            advance(text_bytes(texts))
    order = _leaves_first if tok.model_type == "bpe" else _least_used_first
    holes = [id for id, piece in enumerate(tok.pieces) if not piece]
    removed = holes + order(tok.definition, uses.tolist(), _named_ids(tok))
    if vocab_size < (smallest := tok.vocab_size - len(removed)):
        raise OptionError(
            f"vocab_size={vocab_size} is too small: the smallest that works is {smallest}, "
            "since special and byte pieces stay, and so do characters that bytes cannot stand in for."
        )
    kept = sorted({*range(tok.vocab_size)} - {*removed[: tok.vocab_size - vocab_size]})
    model = tok.definition.keeping(kept)
    settings = {"vocab_size": vocab_size, "weights": mixture, "sample_bytes": sample_bytes}
    if rule := tok.info.get("settings", {}).get("split_rule"):
        settings["split_rule"] = rule
    return build_adapted(tok, model, index, settings, {"old_id": kept, "new_id": list(range(vocab_size))}, [])


def _named_ids(tok: Tokenizer) -> set[int]:
    """The pieces that stay whatever their use: special and byte pieces, and those that settings refer to."""
    named = [*tok.settings.roles.values(), *(token["content"] for token in tok.settings.added)]
    ids = {id for id, kind in enumerate(tok.piece_kinds) if kind not in ("normal", "unused")}
    ids.update(tok.piece_ids[name] for name in named if name in tok.piece_ids)
    if tok.settings.family in ("Roberta", "XLMRoberta"):  # they number positions from the pad id
        ids.update(range(tok.pad_id or 0))
    return ids.union(*chain(tok.frame(False), tok.frame(True)))


def _least_used_first(model: Vocabulary, uses: list[int], staying: set[int]) -> list[int]:
    """All pieces of Unigram or WordPiece that may go: those that single characters or bytes can spell.

    Of unused pieces, those with a character that the text lacks go first, and then the least likely.
    """
    inside, names = model.spelling.inside, model.names
    texts = [name.removeprefix(inside) or name for name in names]
    seen = {char for text, count in zip(texts, uses, strict=True) if count for char in text}
    single = {name for name, text in zip(names, texts, strict=True) if len(text) == 1}
    later = {name[-1] for name in single if name[:-1] == inside}

    def spare(name: str, text: str) -> bool:
        if model.byte_fallback:
            return name != SPACE_MARK
        return len(text) > 1 and name.removesuffix(text[1:]) in single and later.issuperset(text[1:])

    ids = [id for id, name in enumerate(names) if name and id not in staying and spare(name, texts[id])]
    return sorted(ids, key=lambda id: (uses[id], seen.issuperset(texts[id]), model.scores[id], -id))


def _leaves_first(model: Vocabulary, uses: list[int], staying: set[int]) -> list[int]:
    """All pieces of BPE that may go. The least used of those that no other is made from comes first.

    A piece that goes passes its uses to its halves. Pieces that were out of reach go before all others.
    """
    names, merged = model.names, ("normal", "user") if model.merges else ("normal", "unused")
    ids = {piece: id for id, piece in enumerate(names) if piece and model.kinds[id] in merged}
    replay, parts = Replay(model), {}
    for piece, id in ids.items():
        # Its two halves; itself if it is a character; more parts if BPE stops short of it.
        parts[id] = [*piece]
        for _, _, left in replay.merges(parts[id]):
            parts[id] = left if len(left) > 1 else parts[id]
    reached = {id: two for id, two in parts.items() if len(two) <= 2 or model.whole_segments}
    halves = {id: [ids[half] for half in two if half in ids] for id, two in reached.items() if len(two) > 1}
    needed = Counter(chain(staying, *halves.values()))
    needed.update(
        id
        for piece, id in ids.items()
        if piece == SPACE_MARK or (len(piece) == 1 and not model.byte_fallback)
    )
    leaves = sorted((uses[id] if id in reached else -1, -id) for id in parts if not needed[id])
    order = []
    while leaves:
        order.append(id := -heapq.heappop(leaves)[1])
        for half in halves.get(id, ()):
            uses[half] += uses[id]
            needed[half] -= 1
            if not needed[half]:
                heapq.heappush(leaves, (uses[half], -half))
    return order
