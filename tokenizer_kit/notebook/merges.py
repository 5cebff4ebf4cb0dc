"""Replays the merges by which a BPE model builds the tokens of a text."""

import heapq
from dataclasses import dataclass
from itertools import chain

from ..adapting.replay import Replay
from ..tokenizer.base import Tokenizer

Symbol = int | str  # an id, or a character that only occurs inside longer pieces


@dataclass(frozen=True)
class Step:
    """The symbols after a step. It joined `parts` into the symbol at `position`; the first joins nothing."""

    symbols: tuple[Symbol, ...]
    parts: tuple[Symbol, ...] = ()
    position: int | None = None


class Merges:
    """The merge order of a SentencePiece or Hugging Face BPE model."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.prefix, self.suffix = tokenizer.spelling.inside, tokenizer.spelling.end
        self.replay = Replay(tokenizer.definition)

    def steps(self, text: str) -> list[Step]:
        """From single characters to `encode(text)`.

        No merge crossed the edge of a finished token, so each token is taken apart and built again. That
        leaves normalization, splitting and byte fallback to the model itself.
        """
        ids = self.tokenizer.encode(text)
        groups = [self._characters(id) for id in ids]
        steps = [Step(self._symbols(groups))]

        def join(group: int, start: int, stop: int, piece: str) -> None:
            parts = self._symbols([groups[group][start:stop]])
            groups[group][start:stop] = [piece]
            steps.append(Step(self._symbols(groups), parts, sum(map(len, groups[:group])) + start))

        each = [
            [(rank, group, at, left[at]) for rank, at, left in self.replay.merges(parts)]
            for group, parts in enumerate(groups)
        ]
        for _, group, start, piece in heapq.merge(*each):
            join(group, start, start + 2, piece)
        # With `ignore_merges`, a word that is in the vocabulary is taken whole.
        for group, id in enumerate(ids):
            if len(groups[group]) > 1:
                join(group, 0, len(groups[group]), self.tokenizer.pieces[id])
        return steps

    def _characters(self, id: int) -> list[str]:
        piece = self.tokenizer.pieces[id]
        bare = piece.removeprefix(self.prefix).removesuffix(self.suffix)
        if self.tokenizer.piece_kinds[id] != "normal" or not bare:
            return [piece]
        characters = [self.prefix + character for character in bare]
        if not piece.startswith(self.prefix):
            characters[0] = bare[0]
        if piece.endswith(self.suffix):
            characters[-1] += self.suffix
        return characters

    def _symbols(self, groups: list[list[str]]) -> tuple[Symbol, ...]:
        return tuple(self.tokenizer.piece_ids.get(piece, piece) for piece in chain(*groups))
