"""Reads parallel text: the same rows in each language, none dropped."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import InputError, OptionError, is_url, suggest
from ...read.lines import read_lines
from ...storage.arrays import text_bytes
from ...tokenizer.base import Tokenizer
from .selection import by_name, read_sources
from .unseen import TRAINING_TEXT, note_training_text

PARALLEL = "parallel"

_OTHER = re.compile(r"(?i)\..*|(readme|licen[cs]e|notice)\b.*|.*\.(md|csv|tsv|json|ya?ml)")  # not a language
_ENGLISH = re.compile(r"(en|eng|english)([-_].*)?", re.IGNORECASE)
_FORMS = "Give a folder with a text file per language, or a dict of languages to files or to lists of rows."


def read_parallel(parallel: Any) -> dict[str, pa.LargeStringArray]:
    """From a folder, a list of files, or a dict of languages to files or to rows."""
    given = parallel.values() if isinstance(parallel, Mapping) else parallel
    if url := next(filter(is_url, given if isinstance(parallel, Mapping | list | tuple) else [given]), None):
        raise InputError(f"parallel: {url} is a URL. Download it, and give the local files.")
    if isinstance(parallel, str | os.PathLike):
        if not (folder := Path(parallel).expanduser()).is_dir():
            fault = "is one file" if folder.exists() else "does not exist"
            raise InputError(f"parallel: {folder} {fault}. {_FORMS}")
        parallel = sorted(p for p in folder.iterdir() if p.is_file() and not _OTHER.fullmatch(p.name))
    if isinstance(parallel, list | tuple) and all(isinstance(path, str | os.PathLike) for path in parallel):
        parallel = _name_languages([Path(path) for path in parallel])
    if not isinstance(parallel, Mapping):
        raise InputError(f"parallel cannot be a {type(parallel).__name__} of these values. {_FORMS}")
    if len(parallel) < 2:
        raise InputError(f"Parallel text needs two languages or more, and has {len(parallel)}. {_FORMS}")
    given = by_name(parallel)
    files = {name: Path(path) for name, path in given.items() if isinstance(path, str | os.PathLike)}
    languages = read_sources(given | {name: _lines(path) for name, path in files.items()})
    sizes = [len(rows) for rows in languages.values()]
    usual = max(sizes, key=sizes.count)
    for name, rows in languages.items():
        if len(rows) != usual:
            other = list(languages)[sizes.index(usual)]
            raise InputError(
                f"Parallel text needs as many rows in each language, but {files.get(name, name)} has "
                f"{len(rows):,} and {files.get(other, other)} has {usual:,}. A blank line is a row. "
                "Align the rows, or leave that language out."
            )
        if not text_bytes(rows):
            raise InputError(f"The parallel text of {files.get(name, name)} is empty. Leave it out.")
    return languages


@dataclass(frozen=True)
class Translations:
    """Parallel text as a setting of a stage."""

    languages: Mapping[str, pa.LargeStringArray]

    @property
    def checksum(self) -> str:
        rows = {name: texts.to_pylist() for name, texts in self.languages.items()}
        return f"sha256:{hashlib.sha256(json.dumps(rows, sort_keys=True).encode()).hexdigest()}"


def note_seen(
    languages: Mapping[str, pa.LargeStringArray], tokenizers: Collection[Tokenizer], workdir: Any
) -> dict[str, str]:
    """A note for each language that was in a tokenizer's corpus, or that steered its parity."""
    steering = {tok.info.get("settings", {}).get("parallel") for tok in tokenizers} - {None}
    if steering and Translations(languages).checksum in steering:
        return dict.fromkeys(languages, f"{TRAINING_TEXT}: it steered parity")
    return note_training_text(languages, tokenizers, workdir, quoted=True)


def find_reference(languages: Sequence[str], reference: str | None) -> str:
    """`reference`, else English, else the first language."""
    if reference is None:
        return next(filter(_ENGLISH.fullmatch, languages), languages[0])
    if reference not in languages:
        raise OptionError(f"reference={reference!r} is not a language here. {suggest(reference, languages)}")
    return reference


def _name_languages(paths: Sequence[Path]) -> dict[str, Path]:
    """A language's name is the last part of its path, between dots or slashes, in which all files differ."""
    parts = [re.split(r"[./]", re.sub(r"(?i)\.txt$", "", path.as_posix()))[::-1] for path in paths]
    for names in (*zip(*parts, strict=False), [path.name for path in paths]):
        if len(set(names)) == len(paths):
            return dict(zip(names, paths, strict=True))
    raise InputError(f"parallel: the files' names do not tell the languages apart. {_FORMS}")


def _lines(path: Path) -> list[str]:
    rows = read_lines(path)
    if len(rows) == 1 and "\r" in rows[0]:
        raise InputError(f"{path} has lines that end in CR alone. Save it with LF or CRLF line ends.")
    return rows
