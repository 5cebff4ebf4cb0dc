"""Finds out what a path or a hub name holds, and opens it as a `Tokenizer`."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

from ...errors import InputError, OptionError, StorageError, is_url, without_secrets
from ...storage.manifests import MANIFEST, Manifest, damaged_files, read_manifest
from ..base import Tokenizer
from ..building import from_file
from ..formats.byte_pairs import from_pairs, is_byte_level, pair_of, read_merges
from ..formats.character import CharacterTokenizer
from ..formats.gguf import MAGIC, from_gguf, has_vocabulary
from ..formats.json_steps import library_errors
from ..formats.ranks import RULES, RankTokenizer, from_tekken, is_rank_file
from ..formats.sentencepiece import SentencePieceTokenizer
from ..formats.tokenizer_json import HuggingFaceTokenizer
from ..formats.whitespace import WhitespaceTokenizer
from ..saving import KIND, MODEL_KIND, TABLE, file_text, json_object
from ..settings import CONFIG, ROLES, TOKENIZER_JSON, Json, Settings
from .families import FAMILIES
from .folder import COMPANIONS, KEEPING, MODEL_CONFIG, REBUILDING, TEMPLATE, Folder
from .given import Given
from .hub import download


class Format(NamedTuple):
    """`in_folder` and `on_hub` are the names to look for. `recognises` takes a file's suffix and content."""

    kind: type[Tokenizer]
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
    Format(HuggingFaceTokenizer, (TOKENIZER_JSON,), (TOKENIZER_JSON,), _has_model),
    Format(
        SentencePieceTokenizer,
        ("tokenizer.model", "*.model"),
        ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model"),
        lambda suffix, content: False,
    ),
    Format(RankTokenizer, (), (), _has_ranks),
    Format(CharacterTokenizer, ("vocab.json",), (), _is_json),
    Format(WhitespaceTokenizer, ("vocab.txt",), ("vocab.txt",), _is_word_list),
)
_KINDS = {format.kind.kind: format.kind for format in FORMATS}
# Looked for where there is none of the names above.
_ALSO_IN_FOLDER = ("tekken*.json", "*.tiktoken", "*-vocab.json", "encoder.json", "*.gguf")
_ALSO_ON_HUB = ("tekken.json", "vocab.json", "tokenizer.tiktoken", "tiktoken.model")
_EXPECTED = (
    "Give a saved or exported folder, a SentencePiece .model, a Hugging Face tokenizer.json, folder or "
    "hub name, a tiktoken rank file, a tekken.json, a .gguf, a vocab.json with merges.txt, "
    "a character vocab.json or a whitespace vocab.txt."
)
_LIKE = (
    "Input should be a Tokenizer, a path, a hub name, or a tokenizer of transformers, tokenizers or "
    "sentencepiece"
)
_LIVE = {
    "transformers": ("PreTrainedTokenizerBase",),
    "tokenizers": ("Tokenizer", "BaseTokenizer"),
    "sentencepiece": ("SentencePieceProcessor",),
}
_LIVE_OPTIONS = (
    *("model_max_length", "model_input_names", "padding_side", "truncation_side"),
    *("split_special_tokens", "clean_up_tokenization_spaces"),
)
_HUB_NAME = re.compile(
    r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)(?<!\.txt)(?<!\.model)(?<!\.gguf)(?<!\.tiktoken)",
    re.ASCII | re.IGNORECASE,
)
# Vocabularies of a million pieces stay far below this; a model's weights, given by mistake, do not.
_MAX_BYTES = 256_000_000


def _library_of(value: object) -> str | None:
    """The library that a live tokenizer is from, by the names of its classes, so that none is imported."""
    classes = {(one.__module__.partition(".")[0], one.__name__) for one in type(value).__mro__}
    return next((library for library, name in classes if name in _LIVE.get(library, ())), None)


class _IsTokenizerLike:
    """The check that `@checked` makes. Written so, loading a tokenizer does not import pydantic."""

    @staticmethod
    def __get_pydantic_core_schema__(*_: Any) -> Any:
        from pydantic_core import PydanticCustomError, core_schema

        def check(value: Any) -> Any:
            if isinstance(value, Tokenizer | str | os.PathLike) or _library_of(value):
                return value
            raise PydanticCustomError("tokenizer_type", _LIKE)

        return core_schema.no_info_plain_validator_function(check)


TokenizerLike: TypeAlias = Annotated[Any, _IsTokenizerLike]
"""All that `load` takes."""


def load(
    where: TokenizerLike,
    *,
    split_rule: str | None = None,
    split_pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Tokenizer:
    """Open a tokenizer, and return it as a `Tokenizer`.

    Args:
        where: A folder; a `.model`, `tokenizer.json`, `vocab.json`, `merges.txt`, `vocab.txt`, `tekken.json`
            or `.gguf`, or a tiktoken rank file under any name; a Hugging Face hub name;
            or a live tokenizer of transformers, tokenizers or sentencepiece, which is copied as it is at
            this moment. A model's folder or hub name gives the ids of transformers' `AutoTokenizer`, or is
            refused. The checksums of a saved or exported folder are checked. A `Tokenizer` is returned as
            it is.
        split_rule: The split pattern of a byte-level BPE whose files do not state one: "gpt2", "cl100k"
            (also Llama 3's), "qwen2", "o200k" or "tekken". It is refused if the files state another.
        split_pattern: The same as a regular expression.
        special_tokens: Text and id of each special token, for a rank file or a `vocab.json` with
            `merges.txt`. Any other file must have these tokens already.
    """
    given = Given.of(split_rule, split_pattern, special_tokens)
    return given.check(_load(where, given))


def _load(where: TokenizerLike, given: Given) -> Tokenizer:
    if isinstance(where, Tokenizer):
        return where
    if library := _library_of(where):
        with _named(f"This {type(where).__name__}"):
            return _load_live(where, library)
    if not isinstance(where, str | os.PathLike):
        raise OptionError(f"Cannot load a tokenizer from {where!r:.80}. {_LIKE}.")
    if where == "":
        raise InputError(f"Cannot load a tokenizer from ''. {_EXPECTED}")
    if is_url(where):
        raise InputError(f"{without_secrets(where)} is a URL. Download the tokenizer first. {_EXPECTED}")
    path = Path(where).expanduser()
    try:
        if path.is_dir():
            return _load_folder(path, given)
        # A name under a folder that is here is a mistyped path, and is not sent to the hub.
        if isinstance(where, str) and _HUB_NAME.fullmatch(where) and not Path(path.parts[0]).exists():
            names = [name for format in FORMATS for name in format.on_hub]
            if isinstance(found := download(where, [*names, *_ALSO_ON_HUB]), Path):
                return _load_file(found, given, hub_name=where)
            with found, _named(where):
                return from_gguf(found, where, given)
        return _load_file(path, given, own_rules=True)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. {_EXPECTED}") from None


def _load_live(live: Any, library: str) -> Tokenizer:
    if library == "sentencepiece":
        return SentencePieceTokenizer(live.serialized_model_proto())
    if library == "tokenizers":
        with library_errors("a tokenizer with parts written in Python ({})"):
            return HuggingFaceTokenizer(live.to_str().encode())
    if not hasattr(live, "backend_tokenizer"):
        raise InputError("a tokenizer whose rules are Python code, which the kit cannot follow")
    with library_errors("a tokenizer with parts written in Python ({})"):
        # transformers leaves the truncation and padding of its last call there.
        spec = json.loads(live.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    named = {key: str(token) for key, token in live.special_tokens_map.items() if token}
    roles = {role: named.pop(f"{role}_token", None) for role in ROLES}
    options: Json = named | {name: getattr(live, name) for name in _LIVE_OPTIONS}
    options["extra_special_tokens"] = list(map(str, getattr(live, "extra_special_tokens", ())))
    if isinstance(chat := live.chat_template, dict):
        chat = [{"name": name, "template": source} for name, source in chat.items()]
    settings = Settings(roles, chat, options=options)
    return HuggingFaceTokenizer(json.dumps(spec, ensure_ascii=False).encode(), settings.as_info())


def _load_folder(folder: Path, given: Given) -> Tokenizer:
    is_ours = (folder / TABLE).exists()
    if (folder / MANIFEST).is_file() and (is_ours or b'"format_version"' in _read(folder / MANIFEST)):
        _check_size(folder / MANIFEST)
        try:
            if (manifest := read_manifest(folder) or {})["kind"] != MODEL_KIND:
                return _load_saved(folder, manifest)
        except RecursionError:
            raise StorageError(
                f"{folder / MANIFEST} is damaged: it is nested too deeply. Restore it."
            ) from None
    for pattern in (*(pattern for format in FORMATS for pattern in format.in_folder), *_ALSO_IN_FOLDER):
        if found := sorted(path for path in folder.glob(pattern) if has_vocabulary(path.name)):
            break
    else:
        raise InputError(f"{folder} has no {MANIFEST} and no tokenizer file. {_EXPECTED}")
    if is_ours:
        raise InputError(
            f"{folder} has no {MANIFEST}, so it was not saved or copied to the end. "
            f"To load the tokenizer in it unchecked, give {found[0]}."
        )
    if len(found) > 1:
        raise InputError(f"{folder} holds several models: {', '.join(p.name for p in found)}. Give one.")
    return _load_file(found[0], given)


def _load_saved(folder: Path, manifest: Manifest) -> Tokenizer:
    if manifest["kind"] not in (KIND, "export"):
        raise InputError(f"{folder} holds the output of another step ({manifest['kind']}). {_EXPECTED}")
    try:
        kind, info = _KINDS[manifest["tokenizer"]["kind"]], dict(manifest["info"])
        manifest["files"][kind.file_name]
        Settings.of(info)
        if kind is RankTokenizer:
            Given.of(None, info[RULES]["pattern"], info[RULES]["special_tokens"])
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(
            f"{folder / MANIFEST} is damaged, or describes a tokenizer that this release does not know "
            f"({error!r}). Restore it, or upgrade tokenizer_kit."
        ) from None
    path = folder / kind.file_name
    if damaged := damaged_files(folder, manifest, thorough=True):
        raise StorageError(
            f"{folder}: missing, or changed since it was saved: {', '.join(damaged)}. "
            f"Copy the folder again, or give {path} to load that file unchecked."
        )
    if kind is not RankTokenizer and _companions(folder, but=[MODEL_CONFIG, *manifest["files"]]):
        # Files were put beside it, and transformers would read them.
        tok = _load_file(path, Given(None, {}))
        tok.info = info | tok.info
        return tok
    if CONFIG in manifest["files"] and (settings := Settings.of(info)).chat_template is None:
        info |= replace(settings, chat_template=_json(folder / CONFIG).get("chat_template")).as_info()
    native = _read(path)
    with _named(path):
        return from_file(kind.kind, native, info)


def _load_file(path: Path, given: Given, *, own_rules: bool = False, hub_name: str = "") -> Tokenizer:
    """With `own_rules`, the files beside it give roles and added tokens, but not the rules for text."""
    with path.open("rb") as file, _named(path):
        if file.peek(8)[:4] == MAGIC and b"\0" in file.peek(8)[:8]:
            return from_gguf(file, str(path), given)
    if pair := pair_of(path):
        path, own_rules = pair[0], False  # the two files have no rules of their own
    native = _read(path)
    with _named(path):
        kinds = (format.kind for format in FORMATS if format.recognises(path.suffix.lower(), native))
        kind = next(kinds, SentencePieceTokenizer)
    if kind is RankTokenizer:
        return _load_ranks(path, native, given)
    if pair and kind is CharacterTokenizer and (tok := _load_pairs(*pair, given, hub_name)):
        return tok
    info: Json = {}
    alone = own_rules and kind is not HuggingFaceTokenizer and path.name != SentencePieceTokenizer.file_name
    if not alone and (beside := _companions(path.parent)):
        kind, native, info = _configured(path, kind, native, beside, own_rules, hub_name)
    with _named(path):
        return from_file(kind.kind, native, info)


def _load_ranks(path: Path, native: bytes, given: Given) -> Tokenizer:
    with _named(path):
        if _is_json("", native) or path.suffix.lower() == ".json":
            native, rules = from_tekken(json_object(native))
            return RankTokenizer(native, {RULES: rules})
    pattern = given.needed_pattern(f"{path} is a tiktoken rank file, which holds only pieces")
    _, special, settings = _beside_bare(path, given, "")
    with _named(path):
        return RankTokenizer(
            native, {RULES: {"pattern": pattern, "special_tokens": special}} | settings.as_info()
        )


def _load_pairs(path: Path, merges: Path, given: Given, hub_name: str) -> Tokenizer | None:
    """None if the folder names a class, which has the pattern, or if the pieces are not byte-level."""
    (family, special, settings), vocab = _beside_bare(path, given, hub_name), _json(path)
    if family in FAMILIES or not is_byte_level(vocab):
        return None
    pattern = given.needed_pattern(f"{path} and {merges.name} hold only pieces and merges")
    content = _read(merges)
    with _named(merges):
        pairs = read_merges(content)
    with _named(path):
        spec = from_pairs(vocab, pairs, pattern, special)
        return HuggingFaceTokenizer(json.dumps(spec, ensure_ascii=False).encode(), settings.as_info())


def _beside_bare(path: Path, given: Given, hub_name: str) -> tuple[str | None, dict[str, int], Settings]:
    """The class, special tokens and settings that the caller and the files beside `path` give it."""
    files, templates = _contents(_companions(path.parent))
    try:
        folder = Folder.of(files, templates, hub_name)
        special, settings = folder.for_bare(given.special_tokens)
        return folder.family, Given.of(None, None, special).special_tokens, settings
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"A value is missing or wrong in {', '.join(files)} beside {path} ({error!r:.200}). Restore it."
        ) from None


def _contents(beside: list[Path]) -> tuple[dict[str, Json], dict[str, str]]:
    """The JSON files and the chat templates, by name."""
    files = {file.name: _json(file) for file in beside if file.suffix == ".json"}
    return files, {
        "default" if file.name == TEMPLATE else file.stem: _template(file)
        for file in beside
        if file.suffix == ".jinja"
    }


def _companions(folder: Path, but: Collection[str] = ()) -> list[Path]:
    paths = [
        *(folder / name for name in COMPANIONS),
        *sorted(folder.glob("additional_chat_templates/*.jinja")),
    ]
    # A link that leads nowhere is a file that failed to arrive, and not an absent one.
    return [path for path in paths if os.path.lexists(path) and path.name not in but]


def _configured(
    path: Path, kind: type[Tokenizer], native: bytes, beside: list[Path], own_rules: bool, hub_name: str
) -> tuple[type[Tokenizer], bytes, Json]:
    files, templates = _contents(beside)
    if len(beside) == 1 and not {"model_type", "tokenizer_class"} & set(
        files.get(MODEL_CONFIG, ["model_type"])
    ):
        return kind, native, {}
    with _named(path):
        spec = json_object(native) if kind is HuggingFaceTokenizer else None
        model = SentencePieceTokenizer(native) if kind is SentencePieceTokenizer else None
    twin = _json(other) if model and (other := path.with_name(TOKENIZER_JSON)).is_file() else {}
    try:
        folder, source = Folder.of(files, templates, hub_name), spec
        if model and own_rules and folder.family not in (None, *KEEPING):
            return kind, native, {}
        if model and folder.family not in REBUILDING:
            native, settings = folder.for_model(model, own_rules, twin)
            return kind, native, settings.as_info()
        if model:
            source = folder.rebuilt(model)
        elif kind is CharacterTokenizer and folder.family and (pair := pair_of(path)):
            source = folder.byte_pairs(json_object(native), _read(pair[1]))
        elif source is None:
            if folder.family is None and CONFIG not in files:
                return kind, native, {}
            if kind is not WhitespaceTokenizer or folder.family is None:
                raise InputError("the kit cannot build that tokenizer without its tokenizer.json")
            source = folder.word_pieces(native)
        if not files or (folder.family is None and set(files) == {MODEL_CONFIG}):
            return kind, native, Settings(chat_template=folder.chat_template).as_info()
        built, settings = folder.for_json(source, own_rules)
    except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
        cause = (
            str(error) if isinstance(error, InputError) else f"a value is missing or wrong ({error!r:.200})"
        )
        way = f"copy {path} to a folder of its own" if own_rules else f"give {path}"
        if not (spec or model):
            way = f"give {path}, if it is a plain list of words or characters"
        names = ", ".join(file.name for file in beside)
        raise InputError(
            f"Cannot be sure of the ids that {path.name} has with {names} in "
            f"{hub_name or path.parent}: {cause}. For the ids of that file by its own rules, {way}. "
            "For those of transformers, give tk.load the object that AutoTokenizer.from_pretrained returns."
        ) from None
    # A file that the settings do not change keeps its bytes, and so its checksum.
    native = native if built == spec else json.dumps(built, ensure_ascii=False).encode()
    return HuggingFaceTokenizer, native, settings.as_info()


def _json(path: Path) -> Json:
    content = _read(path)
    with _named(path, "Restore it, or remove it."):
        return json_object(content)


def _template(path: Path) -> str:
    content = _read(path) if path.stat().st_size else b""
    with _named(path, "Restore it, or remove it."):
        return file_text(content).replace("\r\n", "\n")


def _check_size(path: Path) -> int:
    if (size := path.stat().st_size) > _MAX_BYTES:
        raise InputError(f"{path} is too large for a tokenizer ({size:,} bytes). {_EXPECTED}")
    return size


def _read(path: Path) -> bytes:
    if not _check_size(path):
        raise InputError(f"{path} is empty. {_EXPECTED}")
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.")
    return content


@contextmanager
def _named(path: Path | str, fix: str = _EXPECTED) -> Iterator[None]:
    """Completes a reader's "not a ..." with the file and the fix."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} is {error}. {fix}") from None
