"""The writer of `tokenizer.tiktoken`, checked against tiktoken."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import tiktoken

from ..tokenizer.cutting.patterns import PATTERNS, cuts_of, portable_pattern
from ..tokenizer.formats.json_steps import library_errors
from ..tokenizer.formats.ranks import RULES, TEXT_BYTES, RankTokenizer, rank_file, read_ranks
from ..tokenizer.vocabulary import Json
from .writer import BpeWriter

# Laid out as `ruff format` leaves it, since a rewritten card fails `verify`.
_LOADER = """```python
import base64
import json
import pathlib

import tiktoken

folder = pathlib.Path("FOLDER")
rules = json.loads((folder / "manifest.json").read_bytes())["tiktoken"]
lines = map(bytes.split, (folder / "tokenizer.tiktoken").read_bytes().splitlines())
encoding = tiktoken.Encoding(
    "tokenizer",
    pat_str=rules["pattern"],
    mergeable_ranks={base64.b64decode(piece): int(rank) for piece, rank in lines},
    special_tokens=rules["special_tokens"],
)
ids = encoding.encode("Some text", allowed_special=set(rules["symbols"]), disallowed_special=())
```"""
_NFC = 'tiktoken does not normalize: give it unicodedata.normalize("NFC", text), or its ids can differ.'


class RankFile(BpeWriter):
    name, consumer, loading = RankTokenizer.file_name, "tiktoken", _LOADER

    @cached_property
    def _ranks(self) -> dict[bytes, int]:
        pairs = enumerate(zip(self.tok.definition.pieces, self.tok.piece_kinds, strict=True))
        return {piece: id for id, (piece, kind) in pairs if kind in ("normal", "byte")}

    def obstacles(self) -> Iterator[str]:
        if isinstance(self.tok, RankTokenizer):
            return
        vocabulary, ids = self.tok.definition, self.tok.piece_ids
        if self.normalizers not in ([], ["NFC"]):
            yield "tiktoken has no normalizer"
        if any(portable_pattern(cut) != cut for cut in cuts_of(vocabulary) or ()):
            yield "tiktoken reads the split pattern otherwise than tokenizers"
        if len(cuts_of(vocabulary) or ()) != 1:
            yield "tiktoken cuts text by one pattern and does nothing else, and this tokenizer does more"
        if missing := [byte for byte in TEXT_BYTES if byte not in self._ranks]:
            yield f"tiktoken needs a piece for every byte, and there is none for 0x{missing[0].hex()}"
        made = (ids[vocabulary.names[a] + vocabulary.names[b]] for a, b in vocabulary.merges or ())
        if any(first > second for first, second in pairwise(made)):
            yield "tiktoken merges in the order of ids, and this tokenizer in another"
        if 2 in self.unmerged or (self.unmerged and not vocabulary.whole_segments):
            yield "tiktoken would use pieces that this tokenizer's merges never lead to"
        yield from super().obstacles()

    def files(self) -> dict[str, bytes]:
        return {self.name: self.tok.native if isinstance(self.tok, RankTokenizer) else rank_file(self._ranks)}

    def manifest(self) -> Json:
        (cut,), ids = cuts_of(self.tok.definition) or ("",), self.tok.piece_ids
        special = {name: ids[name] for name in self.tok.definition.named("control", "unknown", "user")}
        rules = {"pattern": PATTERNS.get(cut, cut), "special_tokens": special}
        normalization = "NFC" if self.normalizers else None
        return {RULES: rules | {"symbols": self.tok.definition.named("user"), "normalization": normalization}}

    @cached_property
    def _theirs(self) -> tiktoken.Encoding:
        rules, ranks = self.manifest()[RULES], read_ranks((self.folder / self.name).read_bytes())
        pattern, special = rules["pattern"], rules["special_tokens"]
        return tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)

    def encode(self, texts: list[str]) -> list[list[int]]:
        if self.normalizers:
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        symbols = set(self.tok.definition.named("user"))
        with library_errors("{}"):
            return [self._theirs.encode(one, allowed_special=symbols, disallowed_special=()) for one in texts]

    def notes(self) -> list[str]:
        return super().notes() + [_NFC] * bool(self.normalizers)
