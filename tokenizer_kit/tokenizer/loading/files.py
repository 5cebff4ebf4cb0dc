"""Finds out what a path or a hub name holds, where it is no saved folder, and opens it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...storage.manifests import MANIFEST
from ..base import Tokenizer
from ..building import from_file
from ..formats.byte_pairs import from_pairs, is_byte_level, pair_of, read_merges
from ..formats.gguf import MAGIC, from_gguf, has_vocabulary
from ..formats.json_writer import json_bytes
from ..formats.ranks import RULES, from_tekken, is_rank_file
from ..saving import EXPECTED, TABLE, json_object, naming, read_file, read_json
from ..settings import TOKENIZER_JSON, Settings
from .auto import load_model
from .beside import Beside
from .given import Given
from .hub import download, open_gguf


class Format(NamedTuple):
    """`in_folder` and `on_hub` are the names to look for. `recognises` takes a file's suffix and content."""

    kind: str
    in_folder: tuple[str, ...]
    on_hub: tuple[str, ...]
    recognises: Callable[[str, bytes], object]


def _is_json(suffix: str, content: bytes) -> object:
    return suffix == ".json" or re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"[^"\n]*"\s*:', content)


def _has_model(suffix: str, content: bytes) -> object:
    return _is_json(suffix, content) and isinstance(json_object(content).get("model"), dict)


def _has_ranks(suffix: str, content: bytes) -> object:
    if _is_json(suffix, content):
        return b'"token_bytes"' in content and isinstance(json_object(content).get("vocab"), list)
    return is_rank_file(suffix, content)


def _is_word_list(suffix: str, content: bytes) -> object:
    # MindSpore names its files by language: vocab.en, vocab.de.
    return suffix == ".txt" or re.search(rb"(?m)^(\xef\xbb\xbf)?(<unk>|\[UNK\])\r?$", content)


# In order of preference. A protobuf has no signature, so a file that none recognises is read as a .model.
FORMATS = (
    Format("huggingface", (TOKENIZER_JSON,), (TOKENIZER_JSON,), _has_model),
    Format(
        "sentencepiece",
        ("tokenizer.model", "*.model"),
        ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model"),
        lambda suffix, content: False,
    ),
    Format("tiktoken", (), (), _has_ranks),
    Format("character", ("vocab.json",), (), _is_json),
    Format("whitespace", ("vocab.txt",), ("vocab.txt",), _is_word_list),
)
# Looked for where there is none of the names above.
_ALSO_IN_FOLDER = ("tekken*.json", "*.tiktoken", "*-vocab.json", "encoder.json", "*.gguf")
_ALSO_ON_HUB = ("tekken.json", "vocab.json", "tokenizer.tiktoken", "tiktoken.model")
_HUB_NAME = re.compile(
    r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)(?<!\.txt)(?<!\.model)(?<!\.gguf)(?<!\.tiktoken)",
    re.ASCII | re.IGNORECASE,
)


def load_path(path: Path, name: str, given: Given) -> Tokenizer:
    """`name` is the path as it was typed, if it was a string, which may name a model on the hub."""
    if path.is_dir():
        return _load_file(_find_vocabulary(path), given)
    # A name under a folder that is here is a mistyped path, and is not sent to the hub.
    if not _HUB_NAME.fullmatch(name) or Path(path.parts[0]).exists():
        return _load_file(path, given, own_rules=True)
    found = download(name, [*(file for format in FORMATS for file in format.on_hub), *_ALSO_ON_HUB])
    if isinstance(found, Path):
        return _load_file(found, given, hub_name=name)
    with open_gguf(name, found) as file, naming(name):
        return from_gguf(file, name, given)


def _find_vocabulary(folder: Path) -> Path:
    for pattern in (*(pattern for format in FORMATS for pattern in format.in_folder), *_ALSO_IN_FOLDER):
        if found := sorted(path for path in folder.glob(pattern) if has_vocabulary(path.name)):
            break
    else:
        raise InputError(f"{folder} has no {MANIFEST} and no tokenizer file. {EXPECTED}")
    if (folder / TABLE).exists():
        raise InputError(
            f"{folder} has no {MANIFEST}, so it was not saved or copied to the end. "
            f"To load the tokenizer in it unchecked, give {found[0]}."
        )
    if len(found) > 1:
        raise InputError(f"{folder} holds several models: {', '.join(p.name for p in found)}. Give one.")
    return found[0]


def _load_file(path: Path, given: Given, *, own_rules: bool = False, hub_name: str = "") -> Tokenizer:
    """With `own_rules`, the files beside it give roles and added tokens, but not the rules for text."""
    with path.open("rb") as file, naming(path):
        if file.peek(8)[:4] == MAGIC and b"\0" in file.peek(8)[:8]:
            return from_gguf(file, str(path), given)
    if pair := pair_of(path):
        path, own_rules = pair[0], False  # the two files have no rules of their own
    native = read_file(path)
    with naming(path):
        kinds = (format.kind for format in FORMATS if format.recognises(path.suffix.lower(), native))
        kind = next(kinds, "sentencepiece")
    if kind == "tiktoken":
        return _load_ranks(path, native, given)
    alone = own_rules and kind != "huggingface" and path.name != "tokenizer.model"
    beside = None if alone else Beside.read(path)
    if beside and not own_rules and (beside.names_class or (kind == "huggingface" and beside.has_tokens)):
        return load_model(beside, hub_name)
    if pair and kind == "character" and is_byte_level(read_json(path)):
        return _load_pairs(*pair, given)
    with naming(path):
        tok = from_file(kind, native)
    return beside.apply(tok, own_rules=own_rules) if beside else tok


def _load_ranks(path: Path, native: bytes, given: Given) -> Tokenizer:
    if _is_json(path.suffix.lower(), native):
        with naming(path):
            native, rules = from_tekken(json_object(native))
            return from_file("tiktoken", native, {RULES: rules})
    pattern = given.needed_pattern(f"{path} is a tiktoken rank file, which holds only pieces")
    special, settings = _read_special_tokens(path, given)
    rules = {"pattern": pattern, "special_tokens": special}
    with naming(path):
        return from_file("tiktoken", native, settings.put_in({RULES: rules}))


def _load_pairs(path: Path, merges: Path, given: Given) -> Tokenizer:
    pattern = given.needed_pattern(f"{path} and {merges.name} hold only pieces and merges")
    (special, settings), vocab, content = (
        _read_special_tokens(path, given),
        read_json(path),
        read_file(merges),
    )
    with naming(merges):
        pairs = read_merges(content)
    with naming(path):
        spec = from_pairs(vocab, pairs, pattern, special)
        return from_file("huggingface", json_bytes(spec), settings.as_info())


def _read_special_tokens(path: Path, given: Given) -> tuple[dict[str, int], Settings]:
    """The special tokens and settings that the caller and the files beside it give a file of only pieces."""
    beside, taken = Beside.read(path), set(given.special_tokens.values())
    with beside.checking():
        special = {text: id for text, id in beside.stated_ids().items() if id not in taken}
        special |= given.special_tokens
        roles = {role: text for role, text in beside.roles().items() if text in special}
    return Given.of(None, None, special).special_tokens, Settings(roles, beside.chat_template)
