"""Exact piece counts for the smaller vocabularies of one BPE model, without encoding the text again.

A prefix of the model makes the same merges as the whole, and stops at the first that it lacks. No merge
has crossed the edge of a token of the whole model by then. So the prefix's ids for a text are its ids for
each of those tokens, and it is enough to encode each piece once.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..storage.arrays import Array, to_arrow, to_numpy
from ..tokenizer.base import Tokenizer
from ..tokenizer.batches import as_texts


def is_prefix(tok: Tokenizer, size: int) -> bool:
    """Whether training at `size` is sure to give the first pieces of `tok`: they must hold its alphabet."""
    settings = tok.info["settings"]
    if tok.model_type != "bpe" or settings["trainer"] != "kit" or settings["superword"] or "like" in settings:
        return False
    if tok.spelling.byte_level:
        return size >= tok.vocab_size - len(tok.definition.merges or ())
    first = zip(tok.pieces[: size + 1], tok.piece_kinds, strict=False)
    return tok.batch_encoder == "kernel" and any(kind == "normal" and len(piece) > 1 for piece, kind in first)


def prefix_uses(tok: Tokenizer, uses: Array, sizes: Iterable[int]) -> Iterator[Array]:
    """`uses`, a row of counts by id for each text, as the prefixes of `sizes` give them. Sizes must fall."""
    from ..tokenizer.bulk.model_file import model_encoder

    if (merges := tok.definition.merges) is not None:  # the last pieces are theirs, in order
        by_id, first = uses.T.copy(), tok.vocab_size - len(merges)
        for size in sizes:
            for id in range(len(by_id) - 1, size - 1, -1):
                for half in merges[id - first]:
                    by_id[half] += by_id[id]
            by_id = by_id[:size]
            yield by_id.T.copy()
        return
    # Pieces are normalized already, and are no whole texts that would get a dummy prefix.
    vocabulary = tok.definition.without_normalizer()
    pieces, learned = as_texts(tok.pieces), np.array(tok.piece_kinds) == "normal"
    for size in sizes:
        if size < uses.shape[1]:
            ids = np.flatnonzero(learned[: uses.shape[1]] & uses.any(axis=0))
            encoder = model_encoder(vocabulary.keeping(range(size)))
            cut = encoder.parts_of(pieces.take(to_arrow(ids)), 1).as_batch()
            parts, wholes = to_numpy(cut.flatten()), np.repeat(ids, np.diff(to_numpy(cut.offsets)))
            moved = np.array([np.bincount(parts, row[wholes], size) for row in uses], np.int64)
            uses = np.where(learned[:size], 0, uses[:, :size]) + moved
        yield uses
