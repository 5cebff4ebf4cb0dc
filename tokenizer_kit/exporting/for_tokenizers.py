"""The writer of `tokenizer.json` and its configuration, checked against the tokenizers library."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import tokenizers

from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import first_difference
from ..tokenizer.cutting.patterns import portable_pattern
from ..tokenizer.formats.json_steps import for_whole_texts
from ..tokenizer.formats.json_writer import gaps
from ..tokenizer.settings import TOKENIZER_JSON
from .writer import Difference, Writer

# sentencepiece adds Unigram scores in 32 bits, so it cannot tell totals closer than this apart.
_TIE = 2.0**-22
_EXAMPLES = 20  # kept of each kind of difference
_LOADERS = """```python
import tokenizers

fast = tokenizers.Tokenizer.from_file("FOLDER/tokenizer.json")
if hasattr(fast, "compile"):  # tokenizers 1.0
    ids = fast.compile().encode("Some text", encode_special_tokens=True).ids
else:
    fast.encode_special_tokens = True
    ids = fast.encode("Some text").ids
```

```python
import transformers

auto = transformers.AutoTokenizer.from_pretrained("FOLDER")
ids = auto("Some text", split_special_tokens=True)["input_ids"]
```

These options keep text that spells a control token as text. Leave them out for rendered chats. Beside the
`config.json` of some models, such as Qwen2, load with `PreTrainedTokenizerFast`, or the ids differ."""


def open_json(folder: Path) -> tokenizers.Tokenizer:
    """The library's own reading of the file, set to encode whole texts and the same way each time."""
    theirs = for_whole_texts(tokenizers.Tokenizer.from_file(str(folder / TOKENIZER_JSON)))
    theirs.encode_special_tokens = True
    return theirs


class JsonFile(Writer):
    name, consumer, loading, optional = TOKENIZER_JSON, "tokenizers", _LOADERS, False

    @cached_property
    def _converts(self) -> bool:
        """Whether another library is the reference. If not, the file gives the ids, and cannot be wrong."""
        return self.tok.kind != "huggingface" and self.tok.batch_encoder != "tokenizers"

    def files(self) -> dict[str, bytes]:
        return self.tok.config_files(self.settings)

    def obstacles(self) -> Iterable[str]:
        if self.tok.kind == "tiktoken" and not portable_pattern(self.tok.info["tiktoken"]["pattern"]):
            return ["tokenizers reads the split pattern otherwise than tiktoken, so ids can differ."]
        return gaps(self.tok.definition) if self._converts else ()

    @cached_property
    def _theirs(self) -> tokenizers.Tokenizer:
        return open_json(self.folder)

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [one.ids for one in self._theirs.encode_batch_fast(texts, add_special_tokens=False)]

    def check(self, origin: str, texts: list[str], rows: list[list[int]]) -> None:
        tok, counts = self.tok, self.counts[origin]

        def record(kind: str, text: str, ours: Sequence[str], theirs: Sequence[str], size: int) -> None:
            counts[kind] += 1
            if counts[kind] <= _EXAMPLES:
                at = first_difference(ours, theirs)
                shown = ascii(ours[at : at + size]), ascii(theirs[at : at + size])
                self.differences.append(Difference(kind, origin, text, *shown, tok.kind))

        counts["texts"] += len(texts)
        for text, ids, other in zip(texts, rows, self.encode(texts), strict=True):
            spells = bool(self.controls.search(text))
            counts["control_texts"] += spells
            if ids != other:
                pieces = [tok.pieces[id] for id in ids], [tok.pieces[id] for id in other]
                record(_kind(tok, ids, other, spells), text, *pieces, 6)
            elif self._converts:
                # Each library has its own way to print the unknown token.
                known = [id for id in ids if id != tok.unk_id]
                if (ours := tok.decode(known)) != (theirs := self._theirs.decode(known)):
                    record("decoded", text, ours, theirs, 30)

    @property
    def differs(self) -> bool:
        return self._converts and super().differs

    def columns(self, origin: str) -> dict[str, int]:
        counts = self.counts[origin]
        differences = counts["ids"] + counts["decoded"]
        return {"differences": differences, "ties": counts["tie"], "control_texts": counts["control_texts"]}

    def notes(self) -> list[str]:
        total, both = self.total, f"{self.tok.kind if self._converts else 'tokenizer_kit'} and tokenizers"
        notes = [f"{both} gave the same ids{' and decoded text' * self._converts}."]
        if super().differs:
            notes = [
                f"{both} disagree on some of {total['texts']:,} texts: {total['ids']:,} in ids, "
                f"{total['decoded']:,} in decoded text, and {total['tie']:,} in equal-score ties."
            ]
        if self.tok.kind == "sentencepiece" and not self._converts:
            notes.append("Use tokenizer.json: sentencepiece cannot follow this model's settings.")
        if total["control_texts"]:
            notes.append(
                f"Counted apart: {total['control_texts']:,} texts spell a control token, and with "
                f"encode_special_tokens on, tokenizers found a control id in {total['control']:,} of them."
            )
        return notes


def _kind(tok: Tokenizer, ids: list[int], other: list[int], spells: bool) -> str:
    if spells and any(other.count(id) > ids.count(id) for id in tok.special_ids.intersection(other)):
        return "control"
    if tok.model_type == "unigram" and tok.decode(ids) == tok.decode(other):
        scores = [math.fsum(map(tok.definition.scores.__getitem__, row)) for row in (ids, other)]
        if math.isclose(*scores, rel_tol=_TIE):
            return "tie"
    return "ids"
