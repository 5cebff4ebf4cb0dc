"""A format that only some tokenizers fit. Where its consumer gives other ids, the export leaves it out."""

import json
from abc import abstractmethod
from collections import Counter
from functools import cached_property
from typing import ClassVar

import tokenizers

from ..errors import InputError
from ..tokenizer.base import Tokenizer
from ..tokenizer.formats.json_steps import steps_of
from ..tokenizer.formats.json_writer import tokenizer_json
from ..tokenizer.vocabulary import Json, Vocabulary
from .writer import Comparison, Writer


def is_byte_level(tok: Tokenizer) -> bool:
    return tok.model_type == "bpe" and tok.spelling.byte_level


class Extra(Writer):
    name: ClassVar[str]
    consumer: ClassVar[str]
    failure = ""  # what the consumer said, if it could not run

    @abstractmethod
    def encode(self, texts: list[str]) -> list[list[int]]:
        """The consumer's ids, from the file in `folder`."""

    @property
    def runs(self) -> bool:
        """Whether the consumer is installed."""
        return True

    def obstacle(self) -> str | None:
        """Why the consumer cannot give this tokenizer's ids, whether or not a text would show it."""
        spelling = self._vocabulary.spelling
        if spelling.inside or spelling.end:
            return f"{self.consumer} has no marks for the inside or the end of a word"
        added = json.loads(self.tok.native).get("added_tokens", ()) if self.tok.kind == "huggingface" else ()
        if any(
            token[flag]
            for token in added
            if not token["special"]
            for flag in ("lstrip", "rstrip", "single_word")
        ):
            return f"{self.consumer} has no added tokens that depend on the text beside them"
        return None

    def manifest(self) -> Json:
        """What the consumer needs and the file cannot hold."""
        return {}

    def cautions(self) -> list[str]:
        return []

    def foresees(self, text: str) -> bool:
        """Whether `cautions` warn of such text. Other ids for such a probe do not cost the file its place."""
        return False

    def check(self, texts: list[str], rows: list[list[int]], result: Comparison) -> None:
        try:
            theirs = self.encode(texts)
        except (InputError, ValueError) as error:
            self.failure = (
                " ".join(str(error).split())[:200] if result.origin == "probes" else "on held-out text"
            )
            result.counts["ids"] += len(texts)
        else:
            for text, ours, other in zip(texts, rows, theirs, strict=True):
                result.counts["foreseen" if self.foresees(text) else "ids"] += ours != other
        result.counts["compared"] += len(texts)

    def notes(self, total: Counter[str]) -> list[str]:
        if self.failure:
            verdict = f"{self.consumer} failed with {self.name} ({self.failure})."
        elif differing := total["ids"] + total["foreseen"]:
            verdict = (
                f"{self.consumer} gave other ids from {self.name} on {differing:,} of "
                f"{total['compared']:,} texts."
            )
        else:
            verdict = f"{self.consumer} gave the same ids from {self.name} on {total['compared']:,} texts."
        return [verdict, *self.cautions()]

    @property
    def _vocabulary(self) -> Vocabulary:
        return self.tok.definition

    @cached_property
    def _normalizers(self) -> list[str]:
        steps = steps_of(self._vocabulary.normalizer.steps)
        return [step["type"] for step in steps if step["type"] != "Sequence"]

    @cached_property
    def _model(self) -> Json:
        return tokenizer_json(self._vocabulary)["model"]

    @cached_property
    def _unmerged(self) -> set[int]:
        """Of the pieces that their own bytes do not merge to, in how many parts they end.

        If there are none, it makes no difference whether a segment is looked up before it is merged.
        """
        model = tokenizers.models.BPE(self._model["vocab"], list(map(tuple, self._model["merges"])))
        return {len(model.tokenize(name)) for name in self._vocabulary.named("normal")} - {1}
