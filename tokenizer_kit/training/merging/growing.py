"""Goes on merging from the tokens that a finished model gives: for superwords, and to extend a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...corpus.indexing.counting import Batch
from ...storage.arrays import Array, to_numpy
from ...tokenizer.bulk.byte_level import uncut_encoder
from ...tokenizer.formats.json_steps import library_errors, parsed
from ...tokenizer.formats.json_writer import tokenizer_json
from ...tokenizer.formats.sentencepiece import SentencePieceTokenizer, model_file
from ...tokenizer.vocabulary import Vocabulary
from .loop import Merger, take_pieces
from .pairs import WEIGHT_SHIFT

Encode = Callable[[pa.LargeStringArray], pa.LargeListArray]


class Growth(NamedTuple):
    model: Vocabulary
    old_ids: list[list[int]]  # those that spell each new piece
    shares: Array  # of the tokens, by id: of an old piece before any merge, and of a new one when it was made
    tokens: int  # of the text, under the old model


def continue_merges(
    old: Vocabulary,
    batches: Iterable[Batch],
    limit: int,
    workdir: Path,
    *,
    max_length: int,
    characters: Sequence[bytes] = (),
    characters_first: bool = False,
    wanted: Callable[[bytes, int], bool] = lambda piece, count: True,
    min_count: Callable[[int], float] = lambda tokens: 1,
    threads: int | None = None,
) -> Growth:
    """`old` with up to `limit` pieces more, from weighted texts that are normalized and cut already.

    `characters` are not pieces yet. Unless they come first, one waits until a merge needs it, or saves no
    more than it does. A merge is made only if it is `wanted`, and none below the `min_count` for the
    text's tokens.
    """
    model = old.with_pieces(characters)
    cells, counts = _token_cells(model, batches, threads)
    # Indexed as the merge loop's symbols are, less one: old pieces, new characters, merges.
    pieces, uses, halves = [*old.pieces, *characters], counts.tolist(), {}
    ids, unknown = {name: id for id, name in enumerate(old.names)}, [old.roles.get("unk", -1)]
    spelled = {
        id: [ids[f"<0x{byte:02X}>"] for byte in pieces[id]] if old.byte_fallback else unknown
        for id in range(len(old), len(model))
    }
    tokens = int(counts.sum()) + sum(uses[id] * (len(parts) - 1) for id, parts in spelled.items())

    def learn() -> Iterator[int]:
        saving = {id: uses[id] * (1 if characters_first else max(len(spelled[id]) - 1, 1)) for id in spelled}
        waiting = dict.fromkeys(sorted(saving, key=lambda id: (saving[id], -id)))
        # Room for more merges tracks more pairs. Here most of the best exist from the start.
        merger, taken = Merger(cells, len(model) + 1, 4 * limit), set(model.names)
        floor = min_count(tokens)
        while True:
            count, left, right = merger.pop() or (0, 0, 0)
            least = max(count, floor)
            while waiting and (characters_first or saving[next(reversed(waiting))] >= least):
                yield waiting.popitem()[0]
            if count < floor:
                return
            pair = left - 1, right - 1
            piece = pieces[pair[0]] + pieces[pair[1]]
            name = old.spelling.write(piece)
            fits = name not in taken and len(piece.decode(errors="replace")) <= max_length
            if fits and wanted(piece, count):
                yield from (half for half in pair if waiting.pop(half, True) is None)
                taken.add(name)
                halves[len(pieces)] = pair
                spelled[len(pieces)] = [id for half in pair for id in spelled.get(half, [half])]
                pieces.append(piece)
                uses.append(merger.merge(left, right))
                yield len(pieces) - 1

    chosen = take_pieces(learn(), limit, workdir)
    place = {id: new for new, id in enumerate(chosen, len(old))}
    merges = [(place.get(a, a), place.get(b, b)) for a, b in (halves[id] for id in chosen if id in halves)]
    new = old.with_pieces([pieces[id] for id in chosen], merges)
    shares = np.take(uses, [*range(len(old)), *chosen]) / max(counts.sum(), 1)
    return Growth(new, [spelled[id] for id in chosen], shares, tokens)


def _token_cells(model: Vocabulary, batches: Iterable[Batch], threads: int | None) -> tuple[Array, Array]:
    """The model's tokens as cells for the merge loop, and the count of each. Those that never join cut."""
    joins = np.isin(model.kinds, ["normal", "byte"][: 1 + model.spelling.byte_level])
    if model.splitter.split_digits:
        joins &= [not any(map(str.isdecimal, name)) for name in model.names]
    symbols, encode = np.where(joins, np.arange(1, len(model) + 1), 0), segment_encoder(model, threads)
    counts, parts = np.zeros(len(model), np.int64), [np.zeros(1, np.int64)]
    for texts, weights in batches:
        encoded = encode(texts)
        ids, offsets = to_numpy(encoded.flatten()), to_numpy(encoded.offsets)
        weights = np.repeat(weights, np.diff(offsets))
        np.add.at(counts, ids, weights)
        parts.append(np.insert(weights << WEIGHT_SHIFT | symbols[ids], offsets[1:], 0))
    return np.concatenate([*parts, parts[0]]), counts


def segment_encoder(model: Vocabulary, threads: int | None = None) -> Encode:
    """Encodes segments as they are: nothing is normalized, cut or put before them."""
    if model.spelling.byte_level:
        return uncut_encoder(model, threads)
    if not model.source or model.source.format == SentencePieceTokenizer.kind:
        return SentencePieceTokenizer(model_file(model.without_normalizer())).encode_batch
    library = parsed("model", tokenizer_json(model)["model"] | {"dropout": None})
    space = (*model.spelling.spaces, " ")[0]

    def encode(segments: pa.LargeStringArray) -> pa.LargeListArray:
        with library_errors("This tokenizer cannot encode the text ({})."):
            rows = library.encode_batch_fast([text.replace(" ", space) for text in segments.to_pylist()])
        return pa.array([row.ids for row in rows], pa.large_list(pa.int32()))

    return encode
