"""The files of a tokenizer, and the folder of a saved one."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..storage.output import transaction
from .batches import MAX_JSON_VALUES
from .settings import COMPANIONS, Json

KIND = "tokenizer"
MODEL_KIND = "model"  # of a transplant, whose folder is read as any other model's
TABLE = "vocab.tsv"
SAME_AS = "same_as"  # in `info`: the checksum of a file saved without its private fields, and that with them
EXPECTED = (
    "Give a saved or exported folder, a SentencePiece .model, a Hugging Face tokenizer.json, folder or "
    "hub name, a tiktoken rank file, a tekken.json, a .gguf, a vocab.json with merges.txt, "
    "a character vocab.json or a whitespace vocab.txt."
)

# Vocabularies of a million pieces stay far below this; a model's weights, given by mistake, do not.
_MAX_BYTES = 256_000_000
_BREAKS_A_ROW = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029]")
_STARTS_A_FORMULA_OR_QUOTE = tuple("=+-@\"'")


@contextmanager
def naming(path: Path | str, fix: str = EXPECTED) -> Iterator[None]:
    """Completes a reader's "not a ..." with the file and the fix."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} is {error}. {fix}") from None


def read_file(path: Path) -> bytes:
    if (size := path.stat().st_size) > _MAX_BYTES:
        raise InputError(f"{path} is too large for a tokenizer ({size:,} bytes). {EXPECTED}")
    if not size:
        raise InputError(f"{path} is empty. {EXPECTED}")
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`.")
    return content


def read_json(path: Path) -> dict[str, Any]:
    content = read_file(path)
    with naming(path, "Restore it, or remove it."):
        return json_object(content)


def read_text(path: Path) -> str:
    content = read_file(path) if path.stat().st_size else b""
    with naming(path, "Restore it, or remove it."):
        return file_text(content).replace("\r\n", "\n")


def files_beside(folder: Path) -> list[Path]:
    """The files in `folder` that transformers reads beside a vocabulary."""
    paths = [folder / name for name in COMPANIONS] + sorted(folder.glob("additional_chat_templates/*.jinja"))
    # A link that leads nowhere is a file that failed to arrive, and not an absent one.
    return list(filter(os.path.lexists, paths))


def file_text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"not UTF-8 text (line {line:,}): save it as UTF-8") from None


def json_object(content: bytes) -> dict[str, Any]:
    if sum(map(content.count, b",[{")) > MAX_JSON_VALUES:
        raise InputError(f"too large for a tokenizer (over {MAX_JSON_VALUES:,} JSON values)")
    text = file_text(content)
    try:
        value = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"not JSON, or is cut short ({error})") from None
    if not isinstance(value, dict):
        raise InputError("JSON, but not an object")
    return value


def vocabulary_tsv(pieces: Sequence[str], kinds: Sequence[str]) -> bytes:
    r"""One piece a line. Backslashes and control characters are escaped as in Python (`\\`, `\t`, `\x1b`),
    and a backslash goes before a first character that a spreadsheet would act on (`\=1+1`)."""
    lines = ["id\tpiece\tkind\n"]
    for id, (piece, kind) in enumerate(zip(pieces, kinds, strict=True)):
        cell = _BREAKS_A_ROW.sub(lambda match: match[0].encode("unicode_escape").decode(), piece)
        guard = "\\" if cell.startswith(_STARTS_A_FORMULA_OR_QUOTE) else ""
        lines.append(f"{id}\t{guard}{cell}\t{kind}\n")
    return "".join(lines).encode()


def save_folder(folder: Path, files: Mapping[str, bytes], content: Json, *, overwrite: bool) -> Path:
    with transaction(folder, KIND, overwrite=overwrite) as output:
        for name, data in files.items():
            (output.draft / name).write_bytes(data)
        output.publish(content)
    return folder
