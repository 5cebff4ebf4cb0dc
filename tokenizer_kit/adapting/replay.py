"""Replays the merges by which a BPE model builds one piece."""

from collections.abc import Iterator
from itertools import pairwise

from ..tokenizer.vocabulary import Vocabulary


class Replay:
    def __init__(self, model: Vocabulary) -> None:
        self._inside, self._listed = model.spelling.inside, model.merges is not None
        pairs = ((model.names[left], model.names[right]) for left, right in model.merges or ())
        self._ranks = {pair: rank for rank, pair in enumerate(pairs)}
        # Without a list, any neighbours that spell a piece are joined, the highest score first.
        entries = zip(model.names, model.scores, model.kinds, strict=True)
        self._scores = {name: -score for name, score, kind in entries if kind in ("normal", "unused")}

    def merges(self, parts: list[str]) -> Iterator[tuple[float, int, list[str]]]:
        """The rank and the position of each merge of `parts` in turn, with the parts that it leaves."""
        while True:
            ranks = [
                self._ranks.get(pair) if self._listed else self._scores.get("".join(pair))
                for pair in pairwise(parts)
            ]
            if not (found := [(rank, at) for at, rank in enumerate(ranks) if rank is not None]):
                return
            rank, at = min(found)
            parts = [*parts[:at], parts[at] + parts[at + 1].removeprefix(self._inside), *parts[at + 2 :]]
            yield rank, at, parts
