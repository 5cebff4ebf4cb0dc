"""The interface that every kind of tokenizer shares."""

import hashlib
import json
import operator
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from ..errors import InputError, OptionError, suggest
from ..lazy import pd
from ..storage.arrays import Array, text_bytes, to_numpy
from ..storage.shards import thread_count
from .batches import Texts, as_ids, as_texts, check_sizes, check_text, flat_ids, flat_rows
from .bulk.parts import ANYWHERE, PART_BYTES, Parts
from .saving import SAME_AS, TABLE, save_folder, vocabulary_tsv
from .settings import CONFIG, Settings
from .vocabulary import ROLES, Source, Spelling, Template, Vocabulary, readable

if TYPE_CHECKING:
    from .bulk.decoding import Speller
    from .bulk.finding import Finder

AllowedSpecial: TypeAlias = Literal["all"] | Collection[str]
# Decoding joins `_spellings`, or the text of single tokens as a library gives it, or else needs a whole row.
Decoding: TypeAlias = Literal["bytes", "tokens"] | None

_IDS_A_PIECE = 4  # once batches have had this many ids for each piece, a table of all pieces is worth making
_MANY_CALLS = 1000  # of `encode`, after which it is in a loop, and a kernel is worth its wait
_PARSERS = 4  # kept at most, since one can hold a copy of the model
_LONG_TEXT = 100_000  # characters; from here on, a text is encoded as a batch: on the kernel, and in parts


class Tokenizer(ABC):
    """Turns text into ids and back. Get one from `train` or `load`.

    `pieces` and `piece_kinds` are indexed by id. A kind is "normal", "byte", "control", "unknown", "user"
    or "unused". The id of a special token is None if the tokenizer has no such token. `info` says how
    the kit trained it; for one made elsewhere it holds at most the settings of its folder.

    >>> ids = tok.encode("one text", eos=True)
    >>> tok.decode(ids), ids[-1] == tok.eos_id
    ('one text', True)
    """

    kind: ClassVar[str]
    file_name: ClassVar[str]

    model_type: str
    pieces: tuple[str, ...]
    piece_kinds: tuple[str, ...]
    unk_id: int | None = None
    bos_id: int | None = None
    eos_id: int | None = None
    pad_id: int | None = None
    sep_id: int | None = None
    spelling = Spelling()
    workdir: Path | None = None  # where this process trained it; it is not saved
    _bulk: Any  # the kernel's encoder, if `batch_encoder` is "kernel"
    _seams: re.Pattern[str] | None = ANYWHERE  # where a long text may be cut, if not
    _decoding: Decoding = "tokens"
    _ids_decoded = _calls = 0

    def __init__(self, native: bytes, info: Mapping[str, Any] | None = None) -> None:
        """`native` is the content of the kind's own file. Subclasses take the same two arguments."""
        self.native = native
        self.info: dict[str, Any] = dict(info or {})
        self.settings = Settings.of(self.info)
        self._parsers: dict[frozenset[str] | None, Tokenizer | SpecialParser] = {}

    @abstractmethod
    def _encode(self, text: str) -> list[int]: ...

    @abstractmethod
    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]: ...

    def parts_of(self, texts: pa.LargeStringArray, threads: int) -> Parts:
        if self.batch_encoder == "kernel":
            return self._bulk.parts_of(texts, threads)
        return Parts(self._encode_part, texts, threads, self._seams)

    def _encode_short(self, text: str) -> list[int]:
        self._calls += 1
        ids = self._encode_in_loop(text) if self._calls > _MANY_CALLS else None
        return self._encode(text) if ids is None else ids

    @cached_property
    def _encode_in_loop(self) -> Callable[[str], list[int] | None]:
        """The kernel's way with one text. It gives None for one that it leaves to the library."""
        return self._bulk.encode_one if self.batch_encoder == "kernel" else lambda text: None

    @cached_property
    def _numbers(self) -> Array:
        """The ids as objects, since Python would make a new int for each token."""
        return np.arange(self.vocab_size).astype(object)

    def _encode_part(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        return flat_rows(self.encode_in_library(texts.to_pylist()))

    def _decode(self, ids: Sequence[int]) -> str:
        """`ids` is a list or a NumPy array of integers, which may lie outside the vocabulary."""
        data = b"".join(map(self._spellings.__getitem__, self._check_ids(ids)))
        return self._finish_text(data.decode(errors="replace"))

    def piece_bytes(self, id: int) -> bytes:
        """The text that a piece stands for, in UTF-8. Empty for control tokens and the unknown token.

        A piece that starts a word has a space before it, also where the vocabulary only implies one.
        """
        id = self.check_id(id)
        return self.spelling.read(self.pieces[id], self.piece_kinds[id])

    @cached_property
    def all_piece_bytes(self) -> tuple[bytes, ...]:
        return tuple(map(self.spelling.read, self.pieces, self.piece_kinds))

    @property
    @abstractmethod
    def batch_encoder(self) -> str:
        """The path that `encode_batch` takes, such as "kernel", "tokenizers" or "sentencepiece: <reason>"."""

    @property
    def vocab_size(self) -> int:
        """The number of pieces, special and byte pieces included."""
        return len(self.pieces)

    @cached_property
    def special_ids(self) -> frozenset[int]:
        """The control tokens and the unknown token."""
        return frozenset(id for id, kind in enumerate(self.piece_kinds) if kind in ("control", "unknown"))

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the tokenizer's native file, and of any settings that give text other ids."""
        own = hashlib.sha256(self.native + self._rules_beside()).hexdigest()
        return self.info.get(SAME_AS, {}).get(own, own)

    def _rules_beside(self) -> bytes:
        """What decides the ids, beside the native file."""
        return b""

    def encode(
        self, text: str, *, bos: bool = False, eos: bool = False, allowed_special: AllowedSpecial = ()
    ) -> list[int]:
        """The ids of `text`.

        Args:
            bos: Put the start token first.
            eos: Put the end token last.
            allowed_special: The special tokens, or "all", whose spelling in the text stands for that token.
                Any other is plain text. Allow none in text from strangers.
        """
        parser, text = self if allowed_special == () else self.parser(allowed_special), self.check_text(text)
        if len(text) >= _LONG_TEXT:
            batch = parser.parts_of(as_texts([text]), thread_count()).as_batch()
            ids = self._numbers.take(to_numpy(batch.values)).tolist()
        else:
            ids = parser._encode_short(text)
        if bos or eos:
            before, after = self.mark_ids(bos, eos)
            return [*before, *ids, *after]
        return ids

    def encode_with_offsets(
        self, text: str, *, allowed_special: AllowedSpecial = ()
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and the half-open range of code points in `text` that each came from.

        Tokens that share a character, such as its bytes, each carry the character's whole range.

        Args:
            allowed_special: As in `encode`.
        """
        return self.parser(allowed_special)._encode_with_offsets(self.check_text(text))

    def encode_batch(
        self,
        texts: Texts,
        *,
        bos: bool = False,
        eos: bool = False,
        allowed_special: AllowedSpecial = (),
        threads: int | None = None,
    ) -> pa.LargeListArray:
        """A list of int32 ids for each of `texts`, which are strings or an Arrow array of them.

        Args:
            bos: Put the start token first in each list.
            eos: Put the end token last in each list.
            allowed_special: As in `encode`.
            threads: How many to use; None is all cores.
        """
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise OptionError(f"threads={threads!r}: give a whole number from 1, or None for all cores.")
        parser, (before, after) = self.parser(allowed_special), self.mark_ids(bos, eos)
        threads = thread_count(threads)
        return parser.parts_of(check_sizes(self._texts(texts, threads)), threads).as_batch(before, after)

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, without control tokens."""
        return self._decode(as_ids(ids))

    def decode_batch(self, batch: Iterable[Iterable[int]]) -> list[str]:
        """The text of each row of `batch`, which may be what `encode_batch` returned."""
        batch = batch if isinstance(batch, pa.Array | pa.ChunkedArray) else list(batch)
        if self._decoding and (flat := flat_ids(batch)):
            ids, offsets = flat
            self._ids_decoded += len(ids)
            worth = len(ids) and self._ids_decoded > _IDS_A_PIECE * self.vocab_size
            if worth and ids.min() >= 0 and ids.max() < self.vocab_size:
                return self._speller.decode(ids, offsets, self._finish_text, self._decode)
        return [self.decode(ids) for ids in batch]

    @property
    def _spellings(self) -> Sequence[bytes]:
        return self.all_piece_bytes

    def _finish_text(self, text: str) -> str:
        """What decoding does to the joined text of the tokens."""
        return text

    @cached_property
    def _speller(self) -> "Speller":
        from .bulk.decoding import Speller, probe_speller

        joined = self._decoding == "bytes"
        return Speller(self._spellings) if joined else probe_speller(self._decode, self.all_piece_bytes)

    def tokenize(self, text: str) -> list[str]:
        """The pieces of `text`."""
        return [self.pieces[id] for id in self.encode(text)]

    def piece_to_id(self, piece: str) -> int:
        """The id of `piece`, or of the unknown token if it is not in the vocabulary."""
        id = self.piece_ids.get(check_text(piece), self.unk_id)
        if id is None:
            raise InputError(f"{piece!r:.80} is not in the vocabulary, which has no unknown token.")
        return id

    def id_to_piece(self, id: int) -> str:
        """The piece as the vocabulary spells it. `piece_bytes` gives the text that it stands for."""
        return self.pieces[self.check_id(id)]

    def inspect(self, text: str) -> pd.DataFrame:
        """A row for each token of `text`: id, piece, start, end."""
        ids, offsets = self.encode_with_offsets(text)
        rows = [(id, self.pieces[id], *span) for id, span in zip(ids, offsets, strict=True)]
        types = {"id": "int64", "piece": "str", "start": "int64", "end": "int64"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    def vocabulary(self) -> pd.DataFrame:
        """A row for each piece: id, piece, kind, and the number of bytes of text that it stands for."""
        ids, sizes = range(self.vocab_size), list(map(len, self.all_piece_bytes))
        return pd.DataFrame({"id": ids, "piece": self.pieces, "kind": self.piece_kinds, "bytes": sizes})

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the native file, `vocab.tsv` and `manifest.json`.

        A tokenizer that came with a folder's settings also gets the files that `AutoTokenizer` reads.

        Args:
            overwrite: Replace another tokenizer, or files of the same names, in `folder`.
        """
        return save_folder(Path(folder).expanduser(), *self.saved_files(), overwrite=overwrite)

    @staticmethod
    def write_native(vocabulary: Vocabulary) -> tuple[bytes, dict[str, Any]]:
        """The kind's own file for a vocabulary, and the entries of `info` that the file has no room for."""
        raise OptionError(f"A {vocabulary.model_type} tokenizer is a plain list, and cannot be changed.")

    def saved_files(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        """The files of a saved folder, and what its manifest says."""
        files = {self.file_name: self.native, TABLE: vocabulary_tsv(self.pieces, self.piece_kinds)}
        if self.settings.roles:
            files |= self.config_files(self.settings)
        if "id_map" in self.info:
            files["id_map.json"] = json.dumps(self.info["id_map"]).encode()
        summary = {"kind": self.kind, "model_type": self.model_type, "vocab_size": self.vocab_size}
        return files, {"tokenizer": summary, "info": self.info}

    def config_files(self, settings: Settings) -> dict[str, bytes]:
        """What transformers needs beside the native file."""
        return {CONFIG: replace(settings, roles={**self.role_tokens}).config(self.frame(True), self.pieces)}

    @property
    def role_tokens(self) -> dict[str, str]:
        """The text of each role's token, CLS and MASK too: that of the settings, else the file's own."""
        own = {role: self.pieces[id] for role, id in self.role_ids.items() if id in self.special_ids}
        return {role: token for role, token in (own | self.settings.roles).items() if token}

    def show_piece(self, id: int) -> str:
        """A piece for people to read. A byte-level file's names, such as "ĠÃ©", are only for storing."""
        return (self.spelling.byte_level and readable(self.piece_bytes(id))) or self.pieces[id]

    @property
    def role_ids(self) -> dict[str, int]:
        return {role: id for role in ROLES if (id := getattr(self, f"{role}_id")) is not None}

    @cached_property
    def definition(self) -> Vocabulary:
        """What the native file holds. A format that has more than a list of pieces adds the rest."""
        return Vocabulary(
            self.model_type,
            self.pieces,
            self.piece_kinds,
            (0.0,) * self.vocab_size,
            roles=self.role_ids,
            spelling=self.spelling,
            source=Source(self.kind, self.native),
        )

    @cached_property
    def piece_ids(self) -> dict[str, int]:
        return {piece: id for id, piece in enumerate(self.pieces)}

    @cached_property
    def markers(self) -> dict[str, int]:
        """The special tokens and user symbols, with their ids."""
        kinds = enumerate(self.piece_kinds)
        return {self.pieces[id]: id for id, kind in kinds if kind in ("control", "unknown", "user")}

    def parser(self, allowed: AllowedSpecial) -> "Tokenizer | SpecialParser":
        """What encodes text in which the `allowed` special tokens count."""
        if isinstance(allowed, str) and allowed == "all":
            tokens = None
        elif isinstance(allowed, str) or not isinstance(allowed, Collection):
            raise OptionError(f'allowed_special={allowed!r:.80}: give "all" or a set of tokens.')
        elif not (tokens := frozenset(map(str, allowed))):
            return self
        if (parser := self._parsers.get(tokens)) is None:
            known = self.markers
            if others := sorted((tokens or frozenset()) - set(known)):
                raise OptionError(
                    f"allowed_special: {others[0]!r:.80} is not a special token of this tokenizer. "
                    + (f"{suggest(others[0], known):.300}" if known else "It has none.")
                )
            parser = self._parsing(tokens)
            self._parsers = dict([*self._parsers.items(), (tokens, parser)][-_PARSERS:])
        return parser

    def _parsing(self, tokens: frozenset[str] | None) -> "Tokenizer | SpecialParser":
        """None is all special tokens."""
        ids = {self.pieces[id]: id for id in self.special_ids if tokens is None or self.pieces[id] in tokens}
        return SpecialParser(self, ids) if ids else self

    def encode_in_library(self, texts: list[str]) -> list[list[int]]:
        """The ids of the tokenizer's own library, which no kernel of the kit has touched."""
        return list(map(self._encode, texts))

    def check_text(self, text: str) -> str:
        """`text` as the string that `encode` reads, or an error that says why it cannot."""
        return check_text(text)

    def _texts(self, texts: Texts, threads: int) -> pa.LargeStringArray:
        return as_texts(texts, threads=threads)

    def encode_batch_with_offsets(self, texts: list[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        return list(map(self._encode_with_offsets, texts))

    def frame(self, pair: bool) -> Template:
        """The special ids before, between and after one text or a pair, as every exported file adds them."""
        before, after = self.settings.frame_tokens(self.role_tokens)
        start, end = (tuple(map(self.piece_ids.__getitem__, tokens)) for tokens in (before, after))
        return start, (end + start * (not self.settings.has_cls_frame)) * pair, end

    def _check_ids(self, ids: Any) -> list[int]:
        ids = ids if isinstance(ids, list) else ids.tolist()
        for id in (min(ids), max(ids)) if ids else ():
            self.check_id(id)
        return ids

    def check_id(self, id: int) -> int:
        try:
            if 0 <= operator.index(id) < self.vocab_size:
                return int(id)
        except TypeError:
            raise InputError(f"An id is a whole number, not {id!r:.80}.") from None
        raise InputError(
            f"Id {id} is outside this vocabulary (0 to {self.vocab_size - 1:,}). "
            "Use the tokenizer that made the ids, and leave out padding such as -100."
        )

    def mark_ids(self, bos: bool, eos: bool) -> tuple[list[int], list[int]]:
        """The ids that go before and after a text."""
        marks: dict[str, list[Any]] = {"bos": [self.bos_id] * bool(bos), "eos": [self.eos_id] * bool(eos)}
        for name, ids in marks.items():
            if None in ids:
                raise OptionError(f"This tokenizer has no {name.upper()} token. Pass {name}=False.")
        return marks["bos"], marks["eos"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.native, self.info)

    def _repr_html_(self) -> str:
        from ..markup import counted, summary_html

        kinds: dict[str, list[str]] = {}
        for id, kind in enumerate(self.piece_kinds):
            kinds.setdefault(kind, []).append(self.show_piece(id))
        rows = [(kind, len(pieces), pieces[:: -(-len(pieces) // 8)]) for kind, pieces in kinds.items()]
        special = ", ".join(f"{role} {id}" for role, id in self.role_ids.items()) or "none"
        facts = [f"{self.kind} {self.model_type}", counted(self.vocab_size, "piece")]
        frame = pd.DataFrame(rows, columns=["kind", "pieces", "examples"])
        return summary_html("Tokenizer", facts, frame, f"Special ids: {special}.")

    def __repr__(self) -> str:
        return f"<Tokenizer: {self.kind} {self.model_type}, {self.vocab_size:,} pieces>"


class SpecialParser:
    """Cuts text at special tokens, the longest first, and encodes each part between them as a whole text."""

    def __init__(self, tok: Tokenizer, ids: Mapping[str, int]) -> None:
        self._tok, self._ids = tok, ids

    @cached_property
    def _split(self) -> Callable[[str], list[str]]:
        """Gives text and tokens in turn."""
        return re.compile(f"({any_of(list(self._ids))})").split

    def _encode_short(self, text: str) -> list[int]:
        ids = []
        for place, part in enumerate(self._split(text)):
            ids += [self._ids[part]] if place % 2 else self._tok._encode_short(part)
        return ids

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        ids, spans, at = [], [], 0
        for place, part in enumerate(self._split(text)):
            own = ([self._ids[part]], [(0, len(part))]) if place % 2 else self._tok._encode_with_offsets(part)
            ids += own[0]
            spans += [(at + start, at + end) for start, end in own[1]]
            at += len(part)
        return ids, spans

    def parts_of(self, texts: pa.LargeStringArray, threads: int) -> Parts:
        def encode_between(parts: pa.LargeStringArray) -> tuple[Array, Array]:
            batch = self._tok.parts_of(parts, threads if text_bytes(parts) > 4 * PART_BYTES else 1).as_batch()
            return to_numpy(batch.values), np.diff(to_numpy(batch.offsets))

        return Parts(partial(self._finder.encode, encode_between), texts, threads)

    @cached_property
    def _finder(self) -> "Finder":
        from .bulk.finding import Finder  # a single text waits for no kernel

        return Finder(self._ids)


def any_of(tokens: list[str]) -> str:
    """A pattern for the longest of `tokens`. It branches as a trie does, or each would be tried in turn."""
    start = os.path.commonprefix(tokens)  # noqa: RUF071 (texts, not paths)
    groups = groupby(sorted((token[len(start) :] for token in tokens), reverse=True), lambda rest: rest[:1])
    return re.escape(start) + f"(?:{'|'.join(any_of([*each]) if key else '' for key, each in groups)})"
