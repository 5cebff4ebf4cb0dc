"""The writer of `tokenizer.json` and its configuration, checked against the tokenizers library."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import tokenizers

from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import first_difference
from ..tokenizer.formats.json_writer import gaps, json_bytes, tokenizer_json
from ..tokenizer.settings import TOKENIZER_JSON
from .writer import Difference, Writer

# sentencepiece adds Unigram scores in 32 bits, so it cannot tell totals closer than this apart.
_TIE = 2.0**-22
_EXAMPLES = 20  # kept of each kind of difference
_LOADERS = """```python
{imports}import tokenizers
import transformers
{native}
fast = tokenizers.Tokenizer.from_file("FOLDER/tokenizer.json")
fast.encode_special_tokens = True

auto = transformers.AutoTokenizer.from_pretrained("FOLDER")
```

| loader | text that spells a control token |
|---|---|
| tokenizer_kit, sentencepiece | is plain text |
| tokenizers | becomes the control id, unless `encode_special_tokens` is set: the file cannot store it |
| transformers | {control} |

{frame} tokenizers applies any truncation, padding or dropout that the file stores; `contract.json` has its
ids with these off. Beside the `config.json` of some models, such as Qwen2, `AutoTokenizer` applies that
model's own rules and gives other ids: use `PreTrainedTokenizerFast.from_pretrained` there."""
_SENTENCEPIECE = '\nsp = sentencepiece.SentencePieceProcessor(model_file="FOLDER/tokenizer.model")\n'
_FRAMED = "tokenizers and transformers add BOS or EOS unless `add_special_tokens=False`."
_UNFRAMED = "No loader adds BOS or EOS by itself."
_PLAIN = {"clean_up_tokenization_spaces": False, "split_special_tokens": True}
_SPLIT = "is plain text, since `split_special_tokens` is on; pass `split_special_tokens=False` to parse it"
_PARSED = (
    "becomes the control id, as a chat template needs, inside messages too; "
    "pass `split_special_tokens=True` for plain text"
)


def open_json(folder: Path) -> tokenizers.Tokenizer:
    """The library's own reading of the file, set to encode whole texts and the same way each time."""
    theirs = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER_JSON))
    theirs.no_truncation()
    theirs.no_padding()
    if isinstance(theirs.model, tokenizers.models.BPE):
        theirs.model.dropout = None
    theirs.encode_special_tokens = True
    return theirs


class JsonFile(Writer):
    name, consumer, optional = TOKENIZER_JSON, "tokenizers", False

    @cached_property
    def _converts(self) -> bool:
        """Whether another library is the reference. If not, the file gives the ids, and cannot be wrong."""
        return self.tok.kind != "huggingface" and self.tok.batch_encoder != "tokenizers"

    def files(self) -> dict[str, bytes]:
        plain = _PLAIN | {"split_special_tokens": self._splits}
        stated = self._is_bare and (self._converts or self._splits)
        files = self.tok.config_files(
            replace(self.settings, options=(plain if stated else {}) | self.settings.options)
        )
        if self._converts and TOKENIZER_JSON not in files:
            files[TOKENIZER_JSON] = json_bytes(tokenizer_json(self.tok.definition))
        return files

    def obstacles(self) -> Iterable[str]:
        return gaps(self.tok.definition) if self._converts else ()

    @property
    def _is_bare(self) -> bool:
        """Whether the export, and no model's folder, says how transformers treats the tokenizer."""
        trained = self.tok.kind == "huggingface" and "settings" in self.tok.info
        return trained or (self._converts and not self.settings.roles)

    @property
    def _splits(self) -> bool:
        """Whether transformers takes the spelling of a control token as plain text."""
        usual = self._is_bare and self.settings.chat_template is None
        return bool(self.settings.options.get("split_special_tokens", usual))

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
                + " The library can take text for the byte or token that it spells."
                * (not self._converts)
            ]
        if self.tok.kind == "sentencepiece" and not self._converts:
            notes.append("Use tokenizer.json: sentencepiece cannot follow this model's settings.")
        if total["control_texts"]:
            notes.append(
                f"Counted apart: {total['control_texts']:,} texts spell a control token, and with "
                f"encode_special_tokens on, tokenizers found a control id in {total['control']:,} of them."
            )
        return notes

    def loading(self) -> str:
        native = self.tok.kind == "sentencepiece" and self._converts
        framed = (self.settings.roles or self.tok.kind == "huggingface") and any(self.tok.frame(False))
        return _LOADERS.format(
            imports="import sentencepiece\n" * native,
            native=_SENTENCEPIECE * native,
            control=_SPLIT if self._splits else _PARSED,
            frame=_FRAMED if framed else _UNFRAMED,
        )


def _kind(tok: Tokenizer, ids: list[int], other: list[int], spells: bool) -> str:
    if spells and any(other.count(id) > ids.count(id) for id in tok.special_ids.intersection(other)):
        return "control"
    if tok.model_type == "unigram" and tok.decode(ids) == tok.decode(other):
        scores = [math.fsum(map(tok.definition.scores.__getitem__, row)) for row in (ids, other)]
        if math.isclose(*scores, rel_tol=_TIE):
            return "tie"
    return "ids"
