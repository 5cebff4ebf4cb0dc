"""`load`: opens a saved folder itself, and imports what reads anything else only when that is given."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic_core import PydanticCustomError, core_schema

from ...errors import InputError, OptionError, StorageError, is_url
from ...storage.manifests import DAMAGED, MANIFEST, damaged_files, read_manifest
from ...storage.shards import pause_collector
from ..base import Tokenizer
from ..building import class_of, from_file
from ..saving import EXPECTED, KIND, MODEL_KIND, TABLE, files_beside, naming, read_file, read_json
from ..settings import CONFIG, MODEL_CONFIG, Settings

_LIKE = (
    "Input should be a Tokenizer, a path, a hub name, or a tokenizer of transformers, tokenizers or "
    "sentencepiece"
)
_LIVE = {
    "transformers": ("PreTrainedTokenizerBase",),
    "tokenizers": ("Tokenizer", "BaseTokenizer"),
    "sentencepiece": ("SentencePieceProcessor",),
}


def _library_of(value: object) -> str | None:
    """The library that a live tokenizer is from, by the names of its classes, so that none is imported."""
    classes = {(one.__module__.partition(".")[0], one.__name__) for one in type(value).__mro__}
    return next((library for library, name in classes if name in _LIVE.get(library, ())), None)


class AnyTokenizer:
    """What `@checked` lets pass as a tokenizer. As a class, it has a short name in a function's help."""

    @staticmethod
    def __get_pydantic_core_schema__(*_: Any) -> Any:
        def check(value: Any) -> Any:
            if isinstance(value, Tokenizer | str | os.PathLike) or _library_of(value):
                return value
            raise PydanticCustomError("tokenizer_type", _LIKE)

        return core_schema.no_info_plain_validator_function(check)


if TYPE_CHECKING:
    TokenizerLike: TypeAlias = Any  # all that `load` takes
else:
    TokenizerLike = AnyTokenizer


@pause_collector()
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
            (also Llama 3's), "qwen2", "qwen35", "o200k" or "tekken". It is refused if the files state
            another.
        split_pattern: The same as a regular expression.
        special_tokens: Text and id of each special token, for a rank file or a `vocab.json` with
            `merges.txt`. Any other file must have these tokens already.

    >>> tk.load(tok.save("saved")).encode("Oslo") == tok.encode("Oslo")
    True
    """
    options = split_rule, split_pattern, special_tokens
    library = _library_of(where)
    try:
        tok = where if library or isinstance(where, Tokenizer) else _load_saved(_check_path(where))
        if isinstance(tok, Tokenizer) and all(option is None for option in options):
            return tok
        from .given import Given

        given = Given.of(*options)
        if library:
            from .auto import load_live

            with naming(f"This {type(where).__name__}"):
                tok = load_live(where, library)
        elif tok is None:
            from .files import load_path

            tok = load_path(where, given)
        return given.check(tok)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or where}: {error.strerror}. {EXPECTED}") from None


def _check_path(where: Any) -> Path:
    if not isinstance(where, str | os.PathLike):
        raise OptionError(f"Cannot load a tokenizer from {where!r:.80}. {_LIKE}.")
    if where == "" or is_url(where):
        raise InputError(f"Cannot load a tokenizer from '{where}', which is empty or a URL. {EXPECTED}")
    return Path(where).expanduser()


def _load_saved(folder: Path) -> Tokenizer | None:
    """The tokenizer that the kit saved or exported in `folder`, or None if it holds no such output."""
    if not (folder / MANIFEST).is_file():
        return None
    if b'"format_version"' not in read_file(folder / MANIFEST) and not (folder / TABLE).exists():
        return None  # the manifest is another program's
    if (manifest := read_manifest(folder) or {})["kind"] == MODEL_KIND:
        return None
    if manifest["kind"] not in (KIND, "export"):
        raise InputError(f"{folder} holds the output of another step ({manifest['kind']}). {EXPECTED}")
    try:
        kind, info = manifest["tokenizer"]["kind"], dict(manifest["info"])
        path, settings = folder / class_of(kind).file_name, Settings.of(info)
        manifest["files"][path.name]
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(DAMAGED.format(folder / MANIFEST, error)) from None
    if damaged := damaged_files(folder, manifest, thorough=True):
        raise StorageError(f"{folder}: missing, or changed since saved: {', '.join(damaged)}. Copy it again.")
    if CONFIG in manifest["files"] and settings.chat_template is None:
        info |= replace(settings, chat_template=read_json(folder / CONFIG).get("chat_template")).as_info()
    native = read_file(path)
    with naming(path):
        tok = from_file(kind, native, info)
    if all(file.name in (MODEL_CONFIG, *manifest["files"]) for file in files_beside(folder)):
        return tok
    from .beside import Beside  # Files were put beside it, and transformers would read them.

    return Beside.read(path).apply(tok)
