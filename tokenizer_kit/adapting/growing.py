"""Grows a vocabulary by merging the tokens that it gives: byte-level or listed BPE, Unigram, WordPiece."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..storage.arrays import Array
from ..tokenizer.bulk.byte_level import SegmentEncoder
from ..tokenizer.formats.json_steps import library_errors, parsed
from ..tokenizer.formats.json_writer import tokenizer_json
from ..tokenizer.vocabulary import Vocabulary
from ..training.budget import Batch
from ..training.merging.loop import Merger
from ..training.merging.tokens import bare, token_cells
from ..training.trainers.bpe import counted

_MAX_LENGTH = 32  # characters of a piece, where the file states no limit


class Grown(NamedTuple):
    model: Vocabulary
    old_ids: list[list[int]]
    floor: float  # the text's segments over its tokens before
    unknown: int  # characters that found no room


def grown(
    old: Vocabulary,
    batches: list[Batch],
    characters: Mapping[str, int],
    starts: set[bytes],
    limit: int,
    threads: int | None,
    workdir: Path,
) -> Grown:
    """With up to `limit` pieces more. Characters that it lacks come first, unless bytes stand in for them."""
    spelling, ids = old.spelling, {name: id for id, name in enumerate(old.names)}

    def wanted(piece: bytes) -> bool:
        return not starts or not starts.isdisjoint(map(bytes, pairwise(piece)))

    lacking = [piece for piece in _alphabet(old, batches, characters) if spelling.write(piece) not in ids]
    lacking = list(filter(wanted, lacking)) if old.byte_fallback else lacking
    model = old.with_pieces(lacking)
    encode, joins = (
        _encoder(model, threads),
        np.isin(model.kinds, ["normal", "byte"][: 1 + spelling.byte_level]),
    )
    cells, counts = token_cells(
        ((encode(segments), weights) for segments, weights in batches),
        np.where(joins, np.arange(1, len(model) + 1), 0),
    )
    # Indexed as the merge loop's symbols are, less one: old pieces, lacking characters, merges.
    pieces, uses, halves = [*old.pieces, *lacking], counts.tolist(), {}
    spelled = {
        id: [ids[f"<0x{byte:02X}>"] for byte in pieces[id]]
        if old.byte_fallback
        else [old.roles.get("unk", -1)]
        for id in range(len(old), len(model))
    }
    longest = old.splitter.max_piece_length if _is_model(old) else _MAX_LENGTH

    def learn() -> Iterator[int]:
        """A character that has bytes waits until a merge needs it, or saves no more than it does."""
        saving = {
            id: uses[id] * (len(parts) - 1) if old.byte_fallback else math.inf
            for id, parts in spelled.items()
        }
        waiting = dict.fromkeys(sorted(saving, key=lambda id: (saving[id], uses[id], -id)))
        # Room for more merges tracks more pairs. Here most of the best exist from the start.
        merger, taken = Merger(cells, len(model) + 1, 4 * limit), set(model.names)
        while True:
            count, left, right = merger.pop() or (0, 0, 0)
            while waiting and saving[next(reversed(waiting))] >= count:
                yield waiting.popitem()[0]
            if not count:
                return
            pair = left - 1, right - 1
            piece = pieces[pair[0]] + pieces[pair[1]]
            name = spelling.write(piece)
            if wanted(piece) and name not in taken and len(piece.decode(errors="replace")) <= longest:
                yield from (half for half in pair if waiting.pop(half, True) is None)
                taken.add(name)
                halves[len(pieces)] = pair
                spelled[len(pieces)] = [id for half in pair for id in spelled.get(half, [half])]
                pieces.append(piece)
                uses.append(merger.merge(left, right))
                yield len(pieces) - 1

    chosen = list(counted(learn(), limit, workdir))
    place = {id: new for new, id in enumerate(chosen, len(old))}
    merges = [(place.get(a, a), place.get(b, b)) for a, b in (halves[id] for id in chosen if id in halves)]
    new = old.with_pieces([pieces[id] for id in chosen], merges)
    if old.model_type == "unigram":
        new = _scored(new, counts[: len(old)] * joins[: len(old)], [uses[id] / counts.sum() for id in chosen])
    tokens = counts.sum() + sum(uses[id] * (len(spelled[id]) - 1) for id in range(len(old), len(model)))
    floor = sum(int(weights.sum()) for _, weights in batches) / max(int(tokens), 1)
    unknown = 0 if old.byte_fallback else max(len(lacking) - limit, 0)
    return Grown(new, [spelled[id] for id in chosen], floor, unknown)


def _is_model(model: Vocabulary) -> bool:
    return bool(model.source and model.source.format == "sentencepiece")


def _alphabet(model: Vocabulary, batches: list[Batch], characters: Mapping[str, int]) -> list[bytes]:
    """The characters of the text as pieces. WordPiece has one for the start of a word and one for inside."""
    if not model.spelling.implied_space:
        return [] if model.spelling.byte_level else [char.encode() for char in characters]
    words = [word for segments, _ in batches for word in segments.to_pylist()]
    found = {" " + word[0] for word in words}.union(*(word[1:] for word in words))
    return sorted(map(str.encode, found))


def _encoder(model: Vocabulary, threads: int | None) -> Callable[[pa.LargeStringArray], pa.LargeListArray]:
    """Encodes segments as they are: nothing is normalized, cut or put before them."""
    if model.spelling.byte_level:
        return SegmentEncoder(model, threads).encode_segments
    if _is_model(model):
        return bare(model).encode_batch
    library = parsed("model", tokenizer_json(model)["model"] | {"dropout": None})
    space = (*model.spelling.spaces, " ")[0]

    def encode(segments: pa.LargeStringArray) -> pa.LargeListArray:
        with library_errors("This tokenizer cannot encode the text ({})."):
            rows = library.encode_batch_fast([text.replace(" ", space) for text in segments.to_pylist()])
        return pa.array([row.ids for row in rows], pa.large_list(pa.int32()))

    return encode


def _scored(model: Vocabulary, counts: Array, shares: list[float]) -> Vocabulary:
    """Unigram scores for the last pieces, from their `shares` of the text, on the scale of the old ones.

    The scale is how far the old pieces' scores lie from their own log shares, by their `counts`. A score is
    then raised, if need be, until the piece beats every split of itself.
    """
    scores, used = list(model.scores), np.flatnonzero(counts)
    gaps = np.take(scores, used) - np.log(counts[used] / max(counts.sum(), 1))
    shift = min(float(gaps @ counts[used] / max(counts.sum(), 1)), 0)
    known = {model.names[id]: scores[id] for id in range(len(counts)) if model.kinds[id] == "normal"}
    lowest = min(known.values())  # the unknown token's score follows it, so it must not fall
    for id, share in sorted(enumerate(shares, len(counts)), key=lambda item: len(model.names[item[0]])):
        name, best = model.names[id], [0.0]
        for end in range(1, len(name) + 1):
            best.append(max(best[at] + known.get(name[at:end], -math.inf) for at in range(end)))
        score = max(math.log(share) + shift if share else lowest, best[-1] + 0.01, lowest)
        scores[id] = known[name] = round(score, 4)
    return replace(model, scores=tuple(scores))
