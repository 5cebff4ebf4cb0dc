"""`Vocabulary`: a tokenizer as one plain value, which each format reads and writes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..storage.arrays import Array

Json = dict[str, Any]
Template = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]  # ids before, between and after texts

SPACE_MARK = "\u2581"  # how a SentencePiece model spells a space
# What keeps a literal U+2581 apart from a space, in the order to apply. Unicode sets these three aside.
ESCAPES = {"\ufdd0": "\ufdd0\ufdd2", SPACE_MARK: "\ufdd0\ufdd1"}
ESCAPING = "escape_space_mark"  # the name of the normalizer that does only that
BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")
TEXT_BYTES = [bytes([byte]) for byte in range(0xF5) if byte not in (0xC0, 0xC1)]  # those that UTF-8 uses
BUILT_IN = ("<unk>", "<bos>", "<eos>", "<pad>")  # the first pieces of all that the kit trains
ROLES = ("unk", "bos", "eos", "pad", "sep")

# A byte-level model writes a printable Latin-1 byte as itself, and the others as U+0100 onwards.
_PRINTABLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != 0x20]
_OTHERS = sorted(set(range(256)) - set(_PRINTABLE))
BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + n): byte for n, byte in enumerate(_OTHERS)}
_LETTER_OF = {byte: letter for letter, byte in BYTE_OF.items()}
_SHOWN = {0x20: SPACE_MARK} | {0xDC00 + byte: f"<0x{byte:02X}>" for byte in range(128, 256)}


def undo_escapes(text: str) -> str:
    for plain, escaped in reversed(ESCAPES.items()) if "\ufdd0" in text else ():
        text = text.replace(escaped, plain)
    return text


def readable(data: bytes) -> str:
    """A piece's bytes as text, with ▁ for a space and `<0xE4>` for a part of a character."""
    return data.decode(errors="surrogateescape").translate(_SHOWN)


def steps_of(part: Any) -> list[Json]:
    """The steps of a normalizer, pre-tokenizer or decoder, each sequence replaced by its members."""
    for name in ("normalizers", "pretokenizers", "decoders"):
        if part and name in part:
            return [one for inner in part[name] for one in steps_of(inner)]
    return [part] if part else []


@dataclass(frozen=True)
class Spelling:
    """How a file names the bytes of a piece. The default is SentencePiece's way."""

    spaces: tuple[str, ...] = (SPACE_MARK,)  # the marks that stand for a space
    byte_level: bool = False  # a letter for each byte, as GPT-2 has
    inside: str = ""  # before a piece that continues a word: WordPiece's "##"
    end: str = ""  # after a piece that ends a word: "</w>"
    implied_space: bool = False  # any piece that does not continue a word has a space before it
    plain_symbols: bool = False  # pieces of kind "user" are named by their text

    def read(self, name: str, kind: str = "normal") -> bytes:
        """The text that a piece stands for. Control tokens and the unknown token stand for none."""
        if kind != "normal":
            if kind in ("control", "unknown") or not name:
                return b""
            if kind == "byte" and len(name) > 1:
                return bytes.fromhex(name[3:5])
            if kind == "user" and self.plain_symbols:
                return name.encode()
        before = after = b""
        if self.inside and name.startswith(self.inside) and name != self.inside:
            name = name.removeprefix(self.inside)
        elif self.implied_space:
            before = b" "
        if self.end and name.endswith(self.end):
            name, after = name.removesuffix(self.end), b" "
        if self.byte_level and all(letter in BYTE_OF for letter in name):
            return bytes(map(BYTE_OF.__getitem__, name)) + after
        for mark in self.spaces:
            name = name.replace(mark, " ")
        return before + name.encode() + after

    def write(self, piece: bytes) -> str:
        """The name of a normal piece."""
        before = after = ""
        if self.end and piece.endswith(b" "):
            piece, after = piece[:-1], self.end
        if self.implied_space:
            piece, before = piece.removeprefix(b" "), "" if piece.startswith(b" ") else self.inside
        if self.byte_level:
            return piece.decode("latin-1").translate(_LETTER_OF) + after
        return before + piece.decode().replace(" ", self.spaces[0] if self.spaces else " ") + after


@dataclass(frozen=True)
class Normalizer:
    """What is done to text before it is cut: SentencePiece's settings, or a tokenizer.json's `steps`."""

    name: str = "identity"
    charsmap: bytes = field(default=b"", repr=False)  # sentencepiece's compiled replacements
    dummy_prefix: bool = False
    remove_extra_whitespace: bool = False
    escape_spaces: bool = True
    steps: Json | None = None

    @property
    def escapes(self) -> bool:
        """Whether `charsmap` holds `ESCAPES` and nothing else. The model's denormalizer then undoes them."""
        return self.name == ESCAPING


@dataclass(frozen=True)
class Splitter:
    """Where pieces end. A tokenizer.json cuts text by its `steps`; a `.model` only limited its trainer."""

    split_digits: bool = False
    max_piece_length: int = 16
    space_ends_piece: bool = False  # and the dummy prefix is a suffix
    steps: Json | None = None


class Source(NamedTuple):
    """The file that a vocabulary was read from. The writer of that format keeps its other fields."""

    format: str
    content: bytes


@dataclass(frozen=True, repr=False)
class Vocabulary:
    """`names`, `pieces`, `kinds`, `scores` and `ranks` are indexed by id.

    `pieces` are bytes, which mean the same in every format. `names` are what the file calls them, which
    bytes alone cannot tell for control tokens, or for the byte `<0x41>` beside the letter `A`.

    BPE joins the listed `merges`, pairs of ids, in their order. Without a list it joins any neighbours that
    spell a piece, the highest score first. With `whole_segments`, a segment that is a piece is not merged.
    A Unigram score is a log probability. `roles` maps those of `ROLES` that the file has to their ids.
    """

    model_type: str
    names: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    scores: tuple[float, ...] = ()
    merges: tuple[tuple[int, int], ...] | None = None
    roles: Mapping[str, int] = field(default_factory=dict)
    byte_fallback: bool = False
    whole_segments: bool = False
    spelling: Spelling = Spelling()
    normalizer: Normalizer = Normalizer()
    splitter: Splitter = Splitter()
    denormalizer: Normalizer | None = None  # applied to decoded text
    source: Source | None = None

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def pieces(self) -> tuple[bytes, ...]:
        return tuple(map(self.spelling.read, self.names, self.kinds))

    @cached_property
    def ranks(self) -> Array:
        """From 0 for the highest score. Equal scores have equal ranks."""
        return np.unique(-np.array(self.scores), return_inverse=True)[1].astype(np.int32)

    def named(self, *kinds: str) -> list[str]:
        """The names of the pieces of these kinds."""
        return [name for name, kind in zip(self.names, self.kinds, strict=True) if kind in kinds]

    def ids_of(self, kind: str) -> dict[str, int]:
        return {self.names[id]: id for id, its_kind in enumerate(self.kinds) if its_kind == kind}

    def with_entries(self, entries: Iterable[tuple[str, str, float]]) -> "Vocabulary":
        """With a piece at the end for each (name, kind, score)."""
        names, kinds, scores = list(zip(*entries, strict=True)) or ((), (), ())
        return replace(self, names=self.names + names, kinds=self.kinds + kinds, scores=self.scores + scores)

    def with_pieces(self, pieces: Iterable[bytes], merges: Iterable[tuple[int, int]] = ()) -> "Vocabulary":
        """With normal pieces at the end, ranked after all others, and with their `merges` if it lists any."""
        names = tuple(map(self.spelling.write, pieces))
        lowest = min(0, min(self.scores, default=0))
        step = max(1, 4 * abs(float(np.spacing(np.float32(lowest)))))  # stored scores have 24 bits
        scores = (lowest - np.arange(1, len(names) + 1) * step).astype(np.float32).tolist()
        grown = self.with_entries(zip(names, ["normal"] * len(names), scores, strict=True))
        return grown if self.merges is None else replace(grown, merges=(*self.merges, *merges))

    def keeping(self, ids: Sequence[int]) -> "Vocabulary":
        """Only these pieces, numbered in this order, with the roles and merges that lose none."""
        new, merges = {old: id for id, old in enumerate(ids)}, self.merges
        names = tuple(map(self.names.__getitem__, ids))
        if merges is not None:
            kept, skip = set(names), len(self.spelling.inside)
            merges = tuple(
                (new[left], new[right])
                for left, right in merges
                if left in new and right in new and self.names[left] + self.names[right][skip:] in kept
            )
        return replace(
            self,
            names=names,
            kinds=tuple(map(self.kinds.__getitem__, ids)),
            scores=tuple(map(self.scores.__getitem__, ids)),
            merges=merges,
            roles={role: new[id] for role, id in self.roles.items() if id in new},
        )

    def without_normalizer(self) -> "Vocabulary":
        """For text that is normalized already, or is no whole text."""
        return replace(self, normalizer=Normalizer(escape_spaces=self.normalizer.escape_spaces))
