"""tiktoken's rank file behind the `Tokenizer` interface, and Mistral's `tekken.json` as such a file."""

import codecs
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from tiktoken import Encoding

from ...errors import InputError, OptionError
from ..base import Tokenizer
from ..batches import MAX_PIECES, check_pieces
from ..cutting.patterns import PATTERNS, TIKTOKEN_CL100K, pattern_name, portable_pattern
from ..loading.given import placed
from ..settings import TOKENIZER_JSON, USUAL_NAMES, Settings
from ..vocabulary import TEXT_BYTES, Json, Spelling, Splitter, Vocabulary, steps_of
from .json_steps import library_errors, with_frame
from .json_writer import byte_level_json, byte_level_steps, json_bytes

RULES = "tiktoken"  # the key of the pattern and the special tokens, in `info` and in an export's manifest

# A tekken.json up to version 7 may list no special tokens, and then has these.
_TEKKEN_SPECIAL = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] "
    "[TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] "
    "[/SYSTEM_PROMPT] [TOOL_CONTENT]"
)
_SPACE_AFTER_NEWLINE = re.compile(rb"[\r\n][^\r\n!-~]+\Z")  # only such a piece tells the two cl100k apart
# Whisper's last piece is empty, and is spelled "=".
_LINE = re.compile(rb"\s*((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?|=)[ \t]+(\d{1,9})\s*")


def read_ranks(content: bytes) -> dict[bytes, int]:
    check_pieces(content.count(b"\n"))
    ranks: dict[bytes, int] = {}
    taken = set()
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InputError(f"a damaged rank file (line {number:,} is not base64 and a rank: {line!r:.60})")
        piece, rank = b64decode(match[1]), int(match[2])
        if piece in ranks or rank in taken:
            raise InputError(f"a damaged rank file (line {number:,} repeats a piece or a rank)")
        ranks[piece] = rank
        taken.add(rank)
    if missing := [byte for byte in TEXT_BYTES if byte not in ranks]:
        raise InputError(f"a rank file that is cut short or damaged (it lacks the byte 0x{missing[0].hex()})")
    check_pieces(max(taken))
    return ranks


def rank_file(ranks: Mapping[bytes, int]) -> bytes:
    return b"".join(b"%s %d\n" % (b64encode(piece) or b"=", rank) for piece, rank in ranks.items())


def from_tekken(spec: Json) -> tuple[bytes, Json]:
    """The rank file and its rules. Special tokens come first, and the model uses only the first ranks."""
    try:
        config, listed = spec["config"], spec.get("special_tokens")
        first, size = config["default_num_special_tokens"], config["default_vocab_size"]
        if listed is None and int(config["version"].removeprefix("v")) > 7:
            raise ValueError("no special_tokens")
        if not 0 <= first < size <= min(first + len(spec["vocab"]), MAX_PIECES):
            raise ValueError("fewer pieces than default_vocab_size")
        names = dict(enumerate(_TEKKEN_SPECIAL.split()))
        if listed is not None:
            names = {token["rank"]: token["token_str"] for token in listed}
        special = {names.get(id, f"<SPECIAL_{id}>"): id for id in range(first)}
        ranks = {b64decode(one["token_bytes"]): first + one["rank"] for one in spec["vocab"][: size - first]}
        return rank_file(ranks), {"pattern": config["pattern"], "special_tokens": special}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"a damaged tekken.json ({error!r:.200})") from None


class RankTokenizer(Tokenizer):
    """`info["tiktoken"]` holds the `pattern` and the `special_tokens`, which the file lacks."""

    kind = "tiktoken"
    model_type = "bpe"
    file_name = "tokenizer.tiktoken"
    spelling = Spelling((), byte_level=True, plain_symbols=True)
    _decoding = "bytes"

    def __init__(self, native: bytes, info: Mapping[str, Any] | None = None) -> None:
        ranks = read_ranks(native)
        super().__init__(rank_file(ranks), info)
        self._rules = self.info[RULES]
        self._pattern, special = self._rules["pattern"], self._rules["special_tokens"]
        self._named = pattern_name(self._pattern) is not None or self._pattern == TIKTOKEN_CL100K
        try:
            self._library = Encoding("", pat_str=self._pattern, mergeable_ranks=ranks, special_tokens={})
        except ValueError as error:
            raise OptionError(f"tiktoken cannot read split_pattern={self._pattern!r:.80}: {error}.") from None
        self.pieces = placed({id: self.spelling.write(piece) for piece, id in ranks.items()}, special)
        kinds = {id: "normal" if len(one) != 1 or one.isascii() else "byte" for one, id in ranks.items()}
        if taken := [text for text, id in special.items() if id in kinds]:
            raise OptionError(f"special_tokens: {taken[0]!r:.80} is an ordinary piece. Leave it out.")
        self.piece_kinds = tuple(
            kinds.get(id, "control") if piece else "unused" for id, piece in enumerate(self.pieces)
        )
        for role in ("bos", "eos", "pad", "sep"):
            names = [self.settings.roles.get(role), *USUAL_NAMES[role]]
            setattr(self, f"{role}_id", next((special[name] for name in names if name in special), None))

    @staticmethod
    def write_native(vocabulary: Vocabulary) -> tuple[bytes, dict[str, Any]]:
        kinds = list(enumerate(vocabulary.kinds))
        ranks = {vocabulary.pieces[id]: id for id, kind in kinds if kind in ("normal", "byte")}
        special = {vocabulary.names[id]: id for id, kind in kinds if kind == "control"}
        split = next(one for one in steps_of(vocabulary.splitter.steps) if "pattern" in one)
        return rank_file(ranks), {RULES: {"pattern": split["pattern"]["Regex"], "special_tokens": special}}

    def _rules_beside(self) -> bytes:
        return json.dumps(self._rules, sort_keys=True).encode()

    @cached_property
    def definition(self) -> Vocabulary:
        plain, pattern = super().definition, portable_pattern(self._pattern) or self._pattern
        if self._pattern == TIKTOKEN_CL100K and not any(map(_SPACE_AFTER_NEWLINE.search, plain.pieces)):
            pattern = PATTERNS["cl100k"]
        return replace(
            plain,
            scores=tuple(map(float, range(0, -self.vocab_size, -1))),
            whole_segments=True,
            splitter=Splitter(steps=byte_level_steps(pattern)),
        )

    def config_files(self, settings: Settings) -> dict[str, bytes]:
        twin = json_bytes(with_frame(byte_level_json(self.definition), self.frame(True), self.pieces))
        return super().config_files(settings) | {TOKENIZER_JSON: twin}

    def _encode(self, text: str) -> list[int]:
        with library_errors("tiktoken cannot encode the text ({}). Split it, at line ends for example."):
            ids = self._library.encode_ordinary(text)
        if not self._named and self._library.decode_bytes(ids) != text.encode():
            raise InputError(f"The split pattern does not match all of {text!r:.80}. Give one that does.")
        return ids

    def _encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        ids = self._encode(text)
        sizes = np.fromiter(map(len, map(self.definition.pieces.__getitem__, ids)), np.int64, len(ids))
        # How many characters have begun, up to and with each byte.
        begun, stops = np.cumsum(np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80), np.cumsum(sizes)
        return ids, list(zip((begun[stops - sizes] - 1).tolist(), begun[stops - 1].tolist(), strict=True))

    @cached_property
    def batch_encoder(self) -> str:
        from ..bulk.byte_level import why_not

        reason = why_not(self.definition)
        return f"tiktoken: {reason}" if reason else "kernel"

    @cached_property
    def _bulk(self) -> Any:
        from ..bulk.byte_level import byte_encoder, tiktoken_engine

        return byte_encoder(self.definition, tiktoken_engine)
