"""What an export asks of each format, and the table of formats."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import tokenizers

from ..errors import InputError
from ..tokenizer.base import Tokenizer
from ..tokenizer.formats.json_steps import steps_of
from ..tokenizer.formats.json_writer import tokenizer_json
from ..tokenizer.settings import Settings
from ..tokenizer.vocabulary import Json

FAILURES = ("ids", "decoded", "tie")  # the kinds of difference that count against a file


@dataclass(frozen=True)
class Difference:
    """`kind` is "ids", "tie" (other ids with the same Unigram score), "decoded", or "control" (no error).

    `sentencepiece` and `tokenizers` show each library's result from the place where they part. For a
    rank file, the first is tiktoken's.
    """

    kind: str
    origin: str
    text: str
    sentencepiece: str
    tokenizers: str
    _reference: str = field(default="sentencepiece", repr=False)

    def __str__(self) -> str:
        results = f"{self._reference} gives {self.sentencepiece}, tokenizers gives {self.tokenizers}"
        return f"{self.kind} ({self.origin}) {self.text!a:.200}: {results}"


class Writer(ABC):
    """Writes a tokenizer for one consumer, and compares that consumer's ids with the tokenizer's."""

    name: ClassVar[str]
    consumer: ClassVar[str]
    loading: ClassVar[str]  # for the card: how the consumer loads the files
    optional = True  # other ids cost the file its place, and do not stop the export
    failure = ""  # what the consumer said, if it could not run

    def __init__(self, tok: Tokenizer, settings: Settings, folder: Path) -> None:
        self.tok, self.settings, self.folder = tok, settings, folder
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)  # for "probes" and "held_out"
        self.differences: list[Difference] = []
        self.controls = re.compile("|".join(re.escape(tok.pieces[id]) for id in tok.special_ids) or "(?!)")

    @abstractmethod
    def files(self) -> dict[str, bytes]: ...

    @abstractmethod
    def encode(self, texts: list[str]) -> list[list[int]]:
        """The consumer's ids, from the files in `folder`."""

    def obstacles(self) -> Iterable[str]:
        """What the format cannot hold of this tokenizer, whether or not a text would show it."""
        return ()

    def flaws(self) -> Iterable[str]:
        """How the consumer is known to depart from a file that it runs, whether or not it is installed."""
        return ()

    def manifest(self) -> Json:
        """What the consumer needs and the file cannot hold."""
        return {}

    def check(self, origin: str, texts: list[str], rows: list[list[int]]) -> None:
        """Count where the consumer does not give the ids in `rows`. An absent consumer counts nothing."""
        counts = self.counts[origin]
        counts["texts"] += len(texts)
        try:
            theirs = self.encode(texts)
        except (InputError, ValueError) as error:
            self.failure = " ".join(str(error).split())[:200] if origin == "probes" else "on held-out text"
            counts["ids"] += len(texts)
        else:
            counts["ids"] += sum(ours != other for ours, other in zip(rows, theirs, strict=True))

    @property
    def total(self) -> Counter[str]:
        return sum(self.counts.values(), Counter())

    @property
    def differs(self) -> bool:
        return any(self.total[kind] for kind in FAILURES)

    def notes(self) -> list[str]:
        """What the checks found, the verdict first."""
        if self.failure:
            return [f"{self.consumer} failed with {self.name} ({self.failure})."]
        ids, part = ("other ids", f"{self.total['ids']:,} of ") if self.differs else ("the same ids", "")
        return [f"{self.consumer} gave {ids} from {self.name} on {part}{self.total['texts']:,} texts."]

    def columns(self, origin: str) -> dict[str, int]:
        """The check's figures for the summary."""
        return {}


def choose_writers(
    tok: Tokenizer, settings: Settings, folder: Path, consumers: Collection[str] | None = None
) -> Iterator[Writer]:
    """The writers that take `tok`, for all consumers or only those named."""
    converts = tok.kind in ("sentencepiece", "tiktoken") and tok.model_type in ("bpe", "unigram")
    fits_json = converts or tok.kind == "huggingface" or tok.batch_encoder == "tokenizers"
    byte_level = tok.model_type == "bpe" and tok.spelling.byte_level
    fits_gguf = byte_level or (tok.kind, tok.model_type) == ("sentencepiece", "bpe")
    for consumer, fits, module, name in (
        ("tokenizers", fits_json, "for_tokenizers", "JsonFile"),
        ("tiktoken", byte_level, "for_tiktoken", "RankFile"),
        ("llama.cpp", fits_gguf, "for_llama_cpp", "Gguf"),
    ):
        if fits and (consumers is None or consumer in consumers):
            yield getattr(import_module(f".{module}", __package__), name)(tok, settings, folder)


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
