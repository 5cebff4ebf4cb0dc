"""The writers of `tokenizer.json` and its configuration, checked against the tokenizers library."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import tokenizers

from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import first_difference
from ..tokenizer.formats.json_writer import gaps, tokenizer_json
from ..tokenizer.settings import TOKENIZER_JSON
from .writer import Difference, Writer

# sentencepiece adds Unigram scores in 32 bits, so it cannot tell totals closer than this apart.
_TIE = 2.0**-22
_EXAMPLES = 20  # kept of each kind of difference
_LOADERS = """```python
{}import tokenizers
import transformers
{}
fast = tokenizers.Tokenizer.from_file("FOLDER/tokenizer.json")
fast.encode_special_tokens = True

auto = transformers.AutoTokenizer.from_pretrained("FOLDER")
```"""
_JSON_LOADERS = _LOADERS.format("", "")
_SENTENCEPIECE = '\nsp = sentencepiece.SentencePieceProcessor(model_file="FOLDER/tokenizer.model")\n'
_OTHER_LOADERS = _LOADERS.format("import sentencepiece\n", _SENTENCEPIECE)
_CONTROL_TEXT = """
| loader | text that spells a control token |
|---|---|
| tokenizer_kit{} | is plain text |
| tokenizers | becomes the control id, unless `encode_special_tokens` is set: the file cannot store it |
| transformers | {} |

{} Beside the `config.json` of some models, such as Qwen2, `AutoTokenizer`
applies that model's own rules and gives other ids: use `PreTrainedTokenizerFast.from_pretrained` there.
"""
_HUGGING_FACE = """
| loader | text that spells a control token |
|---|---|
| tokenizer_kit | is plain text |
| tokenizers, transformers | becomes the control id; see Figures for what `encode_special_tokens` changes |

Unlike tokenizer_kit, those two add the file's start and end tokens unless `add_special_tokens=False`,
and can apply any truncation, padding or dropout that it stores. `contract.json` has the ids of tokenizer_kit
and, where they differ, those of tokenizers with these off and `encode_special_tokens` on.
"""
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


class OwnJson(Writer):
    """For a tokenizer whose ids a `tokenizer.json` gives already."""

    name, consumer, optional = TOKENIZER_JSON, "tokenizers", False

    def files(self) -> dict[str, bytes]:
        settings = self.settings
        if self._splits:
            settings = replace(settings, options=_PLAIN | settings.options)
        return self.tok.config_files(settings)

    @property
    def _splits(self) -> bool:
        """What the kit trained takes the spelling of a control token as plain text in transformers too."""
        trained = self.tok.kind == "huggingface" and "settings" in self.tok.info
        stated = self.settings.options.get("split_special_tokens", True)
        return trained and stated and self.settings.chat_template is None

    @cached_property
    def _theirs(self) -> tokenizers.Tokenizer:
        return open_json(self.folder)

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [one.ids for one in self._theirs.encode_batch_fast(texts, add_special_tokens=False)]

    def foresees(self, text: str) -> bool:
        return True

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.total["foreseen"]:
            notes[0] += (
                " This model has control tokens or bytes among its own pieces, and the library matches "
                "text that spells them, even with encode_special_tokens on."
            )
        if self.tok.kind == "sentencepiece":
            notes.append(
                "Use tokenizer.json: sentencepiece cannot follow this model's settings, "
                "and can give other ids."
            )
        return notes

    def loading(self) -> str:
        if self._splits:
            return f"{_JSON_LOADERS}\n{_CONTROL_TEXT.format('', _SPLIT, _UNFRAMED)}".strip()
        return f"{_JSON_LOADERS}\n{_HUGGING_FACE}".strip()


class ConvertedJson(OwnJson):
    """For a SentencePiece BPE or Unigram model or a rank file, whose own library is the reference."""

    def files(self) -> dict[str, bytes]:
        if self.settings.roles:
            return self.tok.config_files(self.settings)
        options = _PLAIN | {"split_special_tokens": self._splits}
        files = self.tok.config_files(replace(self.settings, options=options))
        if TOKENIZER_JSON in files:
            return files
        twin = json.dumps(tokenizer_json(self.tok.definition), ensure_ascii=False).encode()
        return {TOKENIZER_JSON: twin, **files}

    def obstacles(self) -> Iterable[str]:
        return gaps(self.tok.definition)

    @property
    def _splits(self) -> bool:
        """Whether transformers takes the spelling of a control token as plain text."""
        usual = not self.settings.roles and self.settings.chat_template is None
        return bool(self.settings.options.get("split_special_tokens", usual))

    def check(self, origin: str, texts: list[str], rows: list[list[int]]) -> None:
        tok, counts = self.tok, self.counts[origin]
        controls = [tok.pieces[id] for id in tok.special_ids]

        def record(kind: str, text: str, ours: Sequence[str], theirs: Sequence[str], size: int) -> None:
            counts[kind] += 1
            if counts[kind] <= _EXAMPLES:
                at = first_difference(ours, theirs)
                shown = ascii(ours[at : at + size]), ascii(theirs[at : at + size])
                self.differences.append(Difference(kind, origin, text, *shown, tok.kind))

        counts["texts"] += len(texts)
        for text, ids, other in zip(texts, rows, self.encode(texts), strict=True):
            spells = any(control in text for control in controls)
            counts["control_texts"] += spells
            if ids != other:
                pieces = [tok.pieces[id] for id in ids], [tok.pieces[id] for id in other]
                record(_kind(tok, ids, other, spells), text, *pieces, 6)
                continue
            # Each library has its own way to print the unknown token.
            known = [id for id in ids if id != tok.unk_id]
            if (ours := tok.decode(known)) != (theirs := self._theirs.decode(known)):
                record("decoded", text, ours, theirs, 30)

    def columns(self, origin: str) -> dict[str, int]:
        counts = self.counts[origin]
        differences = counts["ids"] + counts["decoded"]
        return {"differences": differences, "ties": counts["tie"], "control_texts": counts["control_texts"]}

    def notes(self) -> list[str]:
        notes, total = [f"{self.tok.kind} and tokenizers gave the same ids and decoded text."], self.total
        if self.differs:
            notes = [
                f"{self.tok.kind} and tokenizers disagree on some of {total['texts']:,} texts: "
                f"{total['ids']:,} in ids, {total['decoded']:,} in decoded text, and {total['tie']:,} in "
                "equal-score ties."
            ]
        if total["control_texts"]:
            notes.append(
                f"Counted apart: {total['control_texts']:,} texts spell a control token, and with "
                f"encode_special_tokens on, tokenizers found a control id in {total['control']:,} of them."
            )
        return notes

    def loading(self) -> str:
        framed = self.settings.roles and any(self.tok.frame(False))
        marks = _FRAMED if framed else _UNFRAMED
        loaders = _OTHER_LOADERS if self.tok.kind == "sentencepiece" else _JSON_LOADERS
        control = _CONTROL_TEXT.format(f", {self.tok.kind}", _SPLIT if self._splits else _PARSED, marks)
        return f"{loaders}\n{control}".strip()


def _kind(tok: Tokenizer, ids: list[int], other: list[int], spells: bool) -> str:
    if spells and sum(id in tok.special_ids for id in other) > sum(id in tok.special_ids for id in ids):
        return "control"
    if tok.model_type == "unigram" and tok.decode(ids) == tok.decode(other):
        scores = [math.fsum(map(tok.definition.scores.__getitem__, row)) for row in (ids, other)]
        if math.isclose(*scores, rel_tol=_TIE):
            return "tie"
    return "ids"
