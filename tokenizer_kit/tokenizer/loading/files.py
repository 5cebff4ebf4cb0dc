"""Finds out what a path or a hub name holds, where it is no saved folder, and opens it."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

from ...errors import InputError
from ...storage.manifests import MANIFEST
from ..base import Tokenizer
from ..building import from_file, from_vocabulary
from ..cutting.patterns import read_pattern
from ..saving import EXPECTED, TABLE, json_object, naming, read_file, read_json, read_text
from ..settings import TOKENIZER_JSON, Settings
from .beside import Beside
from .given import Given
from .hub import download, has_vocabulary, open_gguf

# The vocabulary files to look for, in order of preference.
_IN_FOLDER = (
    *(TOKENIZER_JSON, "tokenizer.model", "*.model", "vocab.json", "vocab.txt"),
    *("tekken*.json", "*.tiktoken", "*-vocab.json", "encoder.json", "*.gguf"),
)
_ON_HUB = (
    *(TOKENIZER_JSON, "tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model"),
    *("vocab.txt", "tekken.json", "vocab.json", "tokenizer.tiktoken", "tiktoken.model"),
)
# How the names of a vocabulary and its merges end: in tokenizers, and in GPT-2's first release.
_PAIRS = (("vocab.json", "merges.txt"), ("encoder.json", "vocab.bpe"))
_HUB_NAME = re.compile(
    r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)(?<!\.txt)(?<!\.model)(?<!\.gguf)(?<!\.tiktoken)",
    re.ASCII | re.IGNORECASE,
)


def load_path(where: str | Path, given: Given) -> Tokenizer:
    if (path := Path(where).expanduser()).is_dir():
        return _load_file(_find_vocabulary(path), given)
    # A name under a folder that is here is a mistyped path, and is not sent to the hub.
    if not isinstance(where, str) or not _HUB_NAME.fullmatch(where) or Path(path.parts[0]).exists():
        return _load_file(path, given, own_rules=True)
    if isinstance(found := download(where, _ON_HUB), Path):
        return _load_file(found, given, hub_name=where)
    with open_gguf(where, found) as file:
        return _load_gguf(file, where, given)


def _find_vocabulary(folder: Path) -> Path:
    for pattern in _IN_FOLDER:
        if found := sorted(path for path in folder.glob(pattern) if has_vocabulary(path.name)):
            break
    else:
        raise InputError(f"{folder} has no {MANIFEST} and no tokenizer file. {EXPECTED}")
    if (folder / TABLE).exists():
        raise InputError(f"{folder} has no {MANIFEST}, so it is unfinished. {found[0]} loads it unchecked.")
    if len(found) > 1:
        raise InputError(f"{folder} holds several models: {', '.join(p.name for p in found)}. Give one.")
    return found[0]


def _is_json(suffix: str, content: bytes) -> object:
    return suffix == ".json" or re.match(rb'\s*\{\s*"[^"\n]*"\s*:', content.removeprefix(codecs.BOM_UTF8))


def _kind_of(suffix: str, content: bytes) -> str:
    """A protobuf has no signature, so a file that is nothing else is read as a `.model`."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if _is_json(suffix, content):
        spec = json_object(content)
        # A vocab.json may have the pieces "model" and "version".
        if not isinstance(spec.get("model"), dict):
            is_tekken = b'"token_bytes"' in content and isinstance(spec.get("vocab"), list)
            return "tiktoken" if is_tekken else "character"
        if spec.get("version", "1.0") != "1.0":
            raise InputError(
                f"a tokenizer.json of format {spec['version']!r:.20}, as tokenizers 1.0 and later save it. "
                "transformers and the kit run on tokenizers 0.23, and need the file as it was before that"
            )
        return "huggingface"
    # A rank file starts with base64 and a rank, and has a single byte, which no list of word counts has.
    starts = re.match(rb"\s*[A-Za-z0-9+/]*=*[ \t]+\d", content)
    if suffix == ".tiktoken" or (starts and re.search(rb"(?m)^[A-Za-z0-9+/]{2}==[ \t]+\d", content)):
        return "tiktoken"
    # MindSpore names its files by language: vocab.en, vocab.de.
    lists_words = suffix == ".txt" or re.search(rb"(?m)^(<unk>|\[UNK\])\r?$", content)
    return "whitespace" if lists_words else "sentencepiece"


def _pair_of(path: Path) -> tuple[Path, Path] | None:
    """The vocabulary and the merges, if `path` is the merges, or a vocabulary that has them beside it."""
    for names in _PAIRS:
        for name in filter(path.name.endswith, names):
            vocab, merges = (path.with_name(path.name.removesuffix(name) + end) for end in names)
            return (vocab, merges) if merges.is_file() else None
    return None


def _load_file(path: Path, given: Given, *, own_rules: bool = False, hub_name: str = "") -> Tokenizer:
    """With `own_rules`, the files beside it give roles and added tokens, but not the rules for text."""
    with path.open("rb") as file:
        if file.peek(8)[:4] == b"GGUF" and b"\0" in file.peek(8)[:8]:
            return _load_gguf(file, str(path), given)
    if pair := _pair_of(path):
        path, own_rules = pair[0], False  # the two files have no rules of their own
    native = read_file(path)
    with naming(path):
        kind = _kind_of(path.suffix.lower(), native)
    if kind == "tiktoken":
        return _load_ranks(path, native, given)
    alone = own_rules and kind != "huggingface" and path.name != "tokenizer.model"
    beside = None if alone else Beside.read(path)
    if beside and not own_rules and (beside.names_class or (kind == "huggingface" and beside.has_tokens)):
        from .auto import load_model

        return load_model(beside, hub_name)
    if pair and kind == "character" and (tok := _load_pairs(*pair, given)):
        return tok
    with naming(path):
        tok = from_file(kind, native)
    return beside.apply(tok, own_rules=own_rules) if beside else tok


def _load_gguf(file: BinaryIO, name: str, given: Given) -> Tokenizer:
    from ..formats.gguf import from_gguf

    with naming(name):
        return from_gguf(file, name, given)


def _load_ranks(path: Path, native: bytes, given: Given) -> Tokenizer:
    from ..formats.ranks import RULES, from_tekken

    if _is_json(path.suffix.lower(), native):
        with naming(path):
            native, rules = from_tekken(json_object(native))
            return from_file("tiktoken", native, {RULES: rules})
    pattern = given.needed_pattern(f"{path} is a tiktoken rank file, which holds only pieces")
    special, settings = _read_special_tokens(path, given)
    rules = {"pattern": pattern, "special_tokens": special}
    with naming(path):
        return from_file("tiktoken", native, settings.put_in({RULES: rules}))


def _load_pairs(path: Path, merges: Path, given: Given) -> Tokenizer | None:
    """None if the pieces are not byte-level."""
    from ..formats.byte_pairs import from_pairs, is_byte_level

    if not is_byte_level(vocab := read_json(path)):
        return None
    pattern = read_pattern(given.needed_pattern(f"{path} and {merges.name} hold only pieces and merges"))
    (special, settings), text = _read_special_tokens(path, given), read_text(merges)
    with naming(path):
        return from_vocabulary(from_pairs(vocab, text, pattern, special), settings)


def _read_special_tokens(path: Path, given: Given) -> tuple[dict[str, int], Settings]:
    """The special tokens and settings that the caller and the files beside it give a file of only pieces."""
    beside, taken = Beside.read(path), set(given.special_tokens.values())
    with beside.checking():
        special = {text: id for text, id in beside.stated_ids().items() if id not in taken}
        special |= given.special_tokens
        roles = {role: text for role, text in beside.roles().items() if text and text in special}
    return Given.of(None, None, special).special_tokens, Settings({**roles}, beside.chat_template)
