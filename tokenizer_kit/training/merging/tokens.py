"""Goes on merging from the tokens that a finished BPE model gives: for superwords, and to extend a model."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from ...storage.arrays import Array, to_numpy
from ...tokenizer.formats.sentencepiece import SentencePieceTokenizer, model_file
from ...tokenizer.vocabulary import SPACE_MARK, Vocabulary
from .loop import Segments, learn_pieces
from .pairs import WEIGHT_SHIFT


def bare(vocabulary: Vocabulary) -> SentencePieceTokenizer:
    """For text that is normalized already, or is no whole text."""
    return SentencePieceTokenizer(model_file(vocabulary.without_normalizer()))


def token_cells(batches: Iterable[tuple[pa.LargeListArray, Array]], symbols: Array) -> tuple[Array, Array]:
    """Weighted rows of ids as cells for the merge loop, and the count of each id. A symbol of 0 is a cut."""
    counts, parts = np.zeros(len(symbols), np.int64), [np.zeros(1, np.int64)]
    for encoded, weights in batches:
        ids, offsets = to_numpy(encoded.flatten()), to_numpy(encoded.offsets)
        weights = np.repeat(weights, np.diff(offsets))
        np.add.at(counts, ids, weights)
        parts.append(np.insert(weights << WEIGHT_SHIFT | symbols[ids], offsets[1:], 0))
    return np.concatenate([*parts, parts[0]]), counts


def continue_merges(
    vocabulary: Vocabulary,
    batches: Iterable[tuple[pa.LargeStringArray, Array]],
    *,
    split_digits: bool,
    max_length: int,
    limit: int,
    characters: Sequence[str] = (),
    barred: Collection[str] = (),
) -> Iterator[str]:
    """New pieces in rank order, from weighted, normalized texts. The caller takes up to `limit`.

    `characters` are not pieces yet, and compete with merges for room.
    """
    tok = bare(vocabulary.with_pieces(map(str.encode, characters)))
    texts = [piece.replace(SPACE_MARK, " ") for piece in tok.pieces]
    normal = [kind == "normal" for kind in tok.piece_kinds]
    joins = np.array(normal) & [not (split_digits and any(map(str.isdecimal, text))) for text in texts]
    symbols = np.where(joins, np.arange(1, len(texts) + 1), 0)

    cells, counts = token_cells(((tok.encode_batch(batch), weights) for batch, weights in batches), symbols)
    old = len(vocabulary)
    counts[:old] = 0  # only the new characters wait for room
    segments = Segments(cells, texts, counts.tolist())
    return learn_pieces(
        segments,
        [],
        open_alphabet=True,
        taken={*barred, *(text for text, is_normal in zip(texts, normal, strict=True) if not is_normal)},
        max_length=max_length,
        limit=limit,
        existing=texts[:old],
    )
