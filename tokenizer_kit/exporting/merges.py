"""What the writers share whose consumer has a BPE of its own."""

import json
from collections.abc import Iterator
from functools import cached_property

import tokenizers

from ..tokenizer.formats.json_steps import steps_of
from ..tokenizer.formats.json_writer import tokenizer_json
from ..tokenizer.vocabulary import Json
from .writer import Writer


class BpeWriter(Writer):
    @property
    def normalizers(self) -> list[str]:
        return [step["type"] for step in steps_of(self.tok.definition.normalizer.steps)]

    @cached_property
    def model(self) -> Json:
        return tokenizer_json(self.tok.definition)["model"]

    @cached_property
    def unmerged(self) -> set[int]:
        """Of the pieces that their own bytes do not merge to, in how many parts they end.

        If there are none, it makes no difference whether a segment is looked up before it is merged.
        """
        model = tokenizers.models.BPE(self.model["vocab"], list(map(tuple, self.model["merges"])))
        return {len(model.tokenize(name)) for name in self.tok.definition.named("normal")} - {1}

    def obstacles(self) -> Iterator[str]:
        """What only the tokenizers library can do."""
        if self.tok.spelling.inside or self.tok.spelling.end:
            yield f"{self.consumer} has no marks for the inside or the end of a word"
        added = json.loads(self.tok.native).get("added_tokens", ()) if self.tok.kind == "huggingface" else ()
        flags = ("lstrip", "rstrip", "single_word")
        if any(one[flag] for one in added if not one["special"] for flag in flags):
            yield f"{self.consumer} has no added tokens that depend on the text beside them"
