"""The writer of `tokenizer.gguf`, checked against llama.cpp's `llama-tokenize` if that is installed."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import regex

from ..errors import InputError
from ..tokenizer.cutting.patterns import cuts_of
from ..tokenizer.formats.gguf import KINDS, PRE_NAMES
from ..tokenizer.formats.json_writer import gaps
from ..tokenizer.vocabulary import ESCAPES, SPACE_MARK, Json
from .converter_hook import add_fields
from .writer import BpeWriter

_PROGRAM = "llama-tokenize"
_FLAGS = ("--stdin", "--ids", "--no-bos", "--no-escape")
_SECONDS = 300
_MOST_CHARACTERS = 2_000_000  # of held-out text, since some patterns run at well under 1 MB a second
_TYPES = {kind: number for number, kind in KINDS.items()}
_LOADER = """```sh
llama-tokenize -m FOLDER/tokenizer.gguf --no-parse-special --no-escape --ids -p "Some text"
```"""
_ROUGH = "llama.cpp only approximates the {} pattern: it tells case in ASCII alone."
_ROUGH_TEXT = regex.compile(r"(?V1)[\p{M}\p{Lu}\p{Ll}\p{Lt}--\p{ASCII}]")
_NO_ESCAPE = "llama.cpp has no step that escapes U+2581 and U+FDD0, so texts with them get other ids there."
# Under these names for a pattern, and no others are known for theirs, llama.cpp decodes "x != y" as "x!= y".
_CLEANING = ("llama-bpe", "dbrx", "falcon")
# llama.cpp takes pieces of these names for control tokens, and those of `_AS_SYMBOL` for user symbols.
_AS_CONTROL = (
    "<|eot_id|> <|eot|> <|eom_id|> <|im_end|> <|ifm|im_end|> <|end|> <|endoftext|> <|end_of_text|> </s> "
    "<eos> <end_of_turn> <end_of_utterance> <EOT> _<EOT> [EOT] [EOS] <turn|> <|tool_response> [e~[ "
    "<|return|> <|call|> <|calls|> <|flush|> <PAD> [PAD] <REPO> <reponame> <|repo_name|> <|file_sep|> "
    "<｜end▁of▁sentence｜> <｜fim▁begin｜> <｜fim▁hole｜> <｜fim▁end｜>"
)
_FILLING = regex.compile(
    r"▁?<(PRE|SUF|MID)>|<\|?(fim[-_]|code_|plamo:fim_|(?<=\|))(prefix|suffix|middle|pad|repo)\|?>"
)
_AS_SYMBOL = ("<|channel|>", "<|message|>", "<|start|>", "<|constrain|>")


class Gguf(BpeWriter):
    name, consumer, loading = "tokenizer.gguf", "llama.cpp", _LOADER

    @cached_property
    def _pre(self) -> str | None:
        cuts, own = cuts_of(self.tok.definition), self.tok.definition.whole_segments
        for its, whole, names in PRE_NAMES:
            if its == cuts and (whole == own or not self.unmerged):
                return names.split()[0]
        return None

    def obstacles(self) -> Iterator[str]:
        vocabulary, normalizer = self.tok.definition, self.tok.definition.normalizer
        rewrites = (self.normalizers or normalizer.charsmap) and not normalizer.escapes
        if rewrites or normalizer.remove_extra_whitespace:
            yield "llama.cpp does not normalize text for BPE, and this tokenizer does"
        if self.tok.eos_id is None:
            yield "llama.cpp would take an ordinary piece for the end token, so give one as eos_token"
        if self.tok.kind == "sentencepiece":
            if not vocabulary.byte_fallback:
                yield "llama.cpp needs byte fallback"
            unusual = not normalizer.escape_spaces or vocabulary.splitter.space_ends_piece
            if unusual or self.tok.batch_encoder == "tokenizers" or any(gaps(vocabulary)):
                yield "llama.cpp cannot follow this model's settings"
            if normalizer.dummy_prefix and vocabulary.named("user"):
                yield "llama.cpp repeats the dummy prefix after each user symbol"
            return
        if self._pre is None:
            yield "llama.cpp runs only patterns that it knows, such as cl100k, each with its own merge rule"
        if not self.model["merges"]:
            yield "llama.cpp needs at least one merge"
        yield from super().obstacles()

    def flaws(self) -> Iterator[str]:
        tok, (before, _, after) = self.tok, self.tok.frame(False)
        if before not in ((), (tok.bos_id,)) or after not in ((), (tok.eos_id,)):
            yield "llama.cpp frames a text with BOS and EOS alone"
        controls = set(_AS_CONTROL.split())
        for name, kind in zip(tok.pieces, tok.piece_kinds, strict=True):
            if kind in ("normal", "user") and (name in controls or _FILLING.fullmatch(name)):
                yield f"llama.cpp takes {name!r} for a control token"
            elif kind == "control" and name in _AS_SYMBOL:
                yield f"llama.cpp finds {name!r} in plain text"
            elif kind == "user" and SPACE_MARK in name and tok.kind == "sentencepiece":
                yield f"llama.cpp does not find the user symbol {name!r:.80}, which has a space"
        if self._pre in _CLEANING:
            yield "some versions of llama.cpp drop spaces before punctuation when they decode this pattern"
        spelled = b" ".join(tok.all_piece_bytes).decode(errors="replace") if self._rough else ""
        if regex.search(r"\p{L}\p{M}", spelled):
            yield "some versions of llama.cpp cut this pattern at combining marks, as in Hindi and Thai"

    def fields(self) -> Json:
        """The metadata, by the names that the methods of `gguf.GGUFWriter` have after `add_`."""
        tok, vocabulary, kinds = self.tok, self.tok.definition, self.tok.piece_kinds
        scores = vocabulary.scores
        fields: Json = {"tokenizer_model": "llama", "tokenizer_pre": "default", "token_scores": scores}
        if tok.kind != "sentencepiece":
            merges = [" ".join(pair) for pair in self.model["merges"]]
            fields = {"tokenizer_model": "gpt2", "tokenizer_pre": self._pre, "token_merges": merges}
            kinds = tuple("normal" if kind == "byte" else kind for kind in kinds)  # or it reads "<0x41>"
        before, _, after = tok.frame(False)
        return fields | {
            "token_list": [name or f"[PAD{id}]" for id, name in enumerate(tok.pieces)],
            "token_types": [_TYPES[kind] for kind in kinds],
            **{f"{role}_token_id": id for role, id in tok.role_ids.items()},
            "add_bos_token": before == (tok.bos_id,),
            "add_eos_token": after == (tok.eos_id,),
            "add_space_prefix": vocabulary.normalizer.dummy_prefix,
            **({"chat_template": self.settings.chat_template} if self.settings.chat_template else {}),
        }

    def files(self) -> dict[str, bytes]:
        import gguf

        with tempfile.TemporaryDirectory() as scratch:
            writer = gguf.GGUFWriter(path := Path(scratch, self.name), "llama")
            writer.add_vocab_size(self.tok.vocab_size)
            add_fields(writer, self.fields())
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.close()
            content = path.read_bytes()
        return {self.name: content + bytes(-len(content) % gguf.GGUF_DEFAULT_ALIGNMENT)}

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Each run loads the file anew, so all texts go into one, with a control token between them."""
        control = min(self.tok.special_ids)
        command = [_PROGRAM, "-m", str(self.folder / self.name), *_FLAGS]
        text = self.tok.pieces[control].join(texts).encode()
        try:
            done = subprocess.run(command, input=text, capture_output=True, timeout=_SECONDS, check=True)
        except (OSError, subprocess.SubprocessError) as error:  # its own words hold a path
            raise InputError(f"{_PROGRAM} gave no answer: {type(error).__name__}") from None
        ids = json.loads(done.stdout)
        edges = [-1, *(at for at, id in enumerate(ids) if id == control), len(ids)]
        return [ids[start + 1 : end] for start, end in pairwise(edges)]

    def check(self, origin: str, texts: list[str], rows: list[list[int]]) -> None:
        """Texts that spell a control token are left to `flaws`."""
        kept, counts = {}, self.counts[origin]
        for text, ids in zip(texts, rows, strict=True):
            escaped = self.tok.definition.normalizer.escapes and any(mark in text for mark in ESCAPES)
            rough = origin == "probes" and self._rough and _ROUGH_TEXT.search(text)
            left_out = escaped or rough or self.controls.search(text)
            if counts["characters"] < _MOST_CHARACTERS and not left_out:
                counts["characters"] += len(text)
                kept[text] = ids
        if kept and shutil.which(_PROGRAM) and not self.failure:
            super().check(origin, list(kept), list(kept.values()))

    def notes(self) -> list[str]:
        absent = f"{self.name} was not compared with llama.cpp: {_PROGRAM} is not on PATH."
        cautions = [*map(_ROUGH.format, self._rough), *[_NO_ESCAPE] * self.tok.definition.normalizer.escapes]
        return (super().notes() if self.total["texts"] else [absent]) + cautions

    @cached_property
    def _rough(self) -> list[str]:
        return [cut for cut in cuts_of(self.tok.definition) or () if cut in ("o200k", "tekken")]
