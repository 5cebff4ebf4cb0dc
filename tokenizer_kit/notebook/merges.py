"""Replays the merges by which a BPE model builds the tokens of a text."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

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
        vocabulary = tokenizer.definition
        names, self.prefix, self.suffix = (
            vocabulary.names,
            vocabulary.spelling.inside,
            vocabulary.spelling.end,
        )
        if vocabulary.merges is None:
            pieces = zip(names, vocabulary.scores, tokenizer.piece_kinds, strict=True)
            # sentencepiece joins any neighbours that spell a piece, the highest score first.
            scores = {name: -score for name, score, kind in pieces if kind in ("normal", "unused")}
            self.rank = lambda pair: scores.get("".join(pair))
        else:
            ranks = {
                (names[left], names[right]): rank for rank, (left, right) in enumerate(vocabulary.merges)
            }
            self.rank = lambda pair: ranks.get(pair)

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

        while best := min(self._candidates(groups), default=None):
            _, group, start = best
            left, right = groups[group][start : start + 2]
            join(group, start, start + 2, left + right.removeprefix(self.prefix))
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

    def _candidates(self, groups: list[list[str]]) -> Iterator[tuple[float, int, int]]:
        for group, pieces in enumerate(groups):
            for start, pair in enumerate(pairwise(pieces)):
                if (rank := self.rank(pair)) is not None:
                    yield rank, group, start

    def _symbols(self, groups: list[list[str]]) -> tuple[Symbol, ...]:
        return tuple(self.tokenizer.piece_ids.get(piece, piece) for piece in chain(*groups))
