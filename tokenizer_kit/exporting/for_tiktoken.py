"""The writer of `tokenizer.tiktoken`, checked against tiktoken."""

import json
import unicodedata
from functools import cached_property
from itertools import pairwise

import tiktoken

from ..storage.manifests import MANIFEST
from ..tokenizer.cutting.patterns import PATTERNS, cuts_of
from ..tokenizer.formats.json_steps import library_errors
from ..tokenizer.formats.ranks import RULES, TEXT_BYTES, RankTokenizer, rank_file, read_ranks
from ..tokenizer.vocabulary import Json
from .extra import Extra, is_byte_level
from .markdown import table

# Laid out as `ruff format` leaves it, since a rewritten card fails `verify`.
_LOADER = """```python
import base64
import json
import unicodedata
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
_NFC = 'tiktoken does not normalize: give it `unicodedata.normalize("NFC", text)`, or its ids can differ.'
_MOST_SHOWN = 32


class RankFile(Extra):
    name, consumer = RankTokenizer.file_name, "tiktoken"

    takes = staticmethod(is_byte_level)

    @cached_property
    def _ranks(self) -> dict[bytes, int]:
        pairs = enumerate(zip(self._vocabulary.pieces, self._vocabulary.kinds, strict=True))
        return {piece: id for id, (piece, kind) in pairs if kind in ("normal", "byte")}

    def obstacle(self) -> str | None:
        if isinstance(self.tok, RankTokenizer):
            return None
        vocabulary, ids = self._vocabulary, self.tok.piece_ids
        if self._normalizers not in ([], ["NFC"]):
            return "tiktoken has no normalizer"
        if len(cuts_of(vocabulary) or ()) != 1:
            return "tiktoken cuts text by one pattern and does nothing else, and this tokenizer does more"
        if missing := [byte for byte in TEXT_BYTES if byte not in self._ranks]:
            return f"tiktoken needs a piece for every byte, and there is none for 0x{missing[0].hex()}"
        made = (
            ids[vocabulary.names[left] + vocabulary.names[right]] for left, right in vocabulary.merges or ()
        )
        if any(first > second for first, second in pairwise(made)):
            return "tiktoken merges in the order of ids, and this tokenizer in another"
        if 2 in self._unmerged or (self._unmerged and not vocabulary.whole_segments):
            return "tiktoken would use pieces that this tokenizer's merges never lead to"
        return super().obstacle()

    def files(self) -> dict[str, bytes]:
        return {self.name: self.tok.native if isinstance(self.tok, RankTokenizer) else rank_file(self._ranks)}

    def manifest(self) -> Json:
        (cut,), ids = cuts_of(self._vocabulary) or ("",), self.tok.piece_ids
        special = {name: ids[name] for name in self._vocabulary.named("control", "unknown", "user")}
        rules = {"pattern": PATTERNS.get(cut, cut), "special_tokens": special}
        normalization = "NFC" if self._normalizers else None
        return {RULES: rules | {"symbols": self._vocabulary.named("user"), "normalization": normalization}}

    @cached_property
    def _theirs(self) -> tuple[tiktoken.Encoding, Json]:
        rules = json.loads((self.folder / MANIFEST).read_bytes())[RULES]
        ranks, special = read_ranks((self.folder / self.name).read_bytes()), rules["special_tokens"]
        return tiktoken.Encoding(
            "", pat_str=rules["pattern"], mergeable_ranks=ranks, special_tokens=special
        ), rules

    def encode(self, texts: list[str]) -> list[list[int]]:
        with library_errors("{}"):
            encoding, rules = self._theirs
            if rules["normalization"]:
                texts = [unicodedata.normalize("NFC", text) for text in texts]
            symbols = set(rules["symbols"])
            return [encoding.encode(text, allowed_special=symbols, disallowed_special=()) for text in texts]

    def loading(self) -> str:
        rules = self.manifest()[RULES]
        special = list(rules["special_tokens"].items())
        shown = [
            ("pattern", rules["pattern"]),
            *((f"special token {id}", text) for text, id in special[:_MOST_SHOWN]),
        ]
        more = [f"{MANIFEST} lists all {len(special):,} special tokens."] * (len(special) > _MOST_SHOWN)
        return "\n\n".join([_LOADER, table(["for tiktoken", "value"], shown), *more])

    def cautions(self) -> list[str]:
        return [_NFC] if self._normalizers else []
