"""Which files the readers of the first revision gave another result, so that their shards are not reused.

Any other file stays at that revision, and so keeps its fingerprint and all that was cached from it.
"""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ...read.files import MAX_DOCUMENT_BYTES, InputFile
from ...read.lines import TextFile
from ...read.records import EMPTY, Records
from ...storage.shards import stop_if_cancelled
from .columns import is_guess
from .contents import Contents, ReadOptions, open_contents
from .values import USUAL_NAMES, Column, Kinds, plain_turn, text_of

REVISION = 2


class Revised(Exception):
    """The file has something that the first revision read differently."""


def watched(file: InputFile, options: ReadOptions, contents: Contents) -> Records:
    """The records of `contents`, which end in `Revised` at the first evidence."""
    kinds = [contents.kinds[column] for column in contents.columns]
    if (
        file.format == "arrow"
        or file.compression in ("bz2", "xz")
        or not contents.regular()
        or "inner" in kinds
        or (kinds and file.format in ("text", "unknown"))
        or (kinds and not options.wanted and [_first_choice(contents.kinds)] != contents.columns)
        or (options.on_error == "skip" and _was_skipped(file, contents.text))
    ):
        raise Revised
    if kinds == ["string"] and file.format not in ("csv", "tsv"):
        return contents.records
    return _watch_rows(contents, cells=kinds == ["string"])


def survey(file: InputFile, options: ReadOptions) -> tuple[int, Contents]:
    """A file's revision and columns, without storing it. A fault is left for the reader to report."""
    contents = Contents()
    try:
        with open_contents(file, options) as contents:
            try:
                if (records := watched(file, options, contents)) is not contents.records:
                    for _ in records:
                        stop_if_cancelled()
            finally:  # The doubts about a guess take every row.
                for _ in contents.records if is_guess(contents.columns, options.wanted) else ():
                    stop_if_cancelled()
        return 1, contents
    except MemoryError:
        raise
    except (Revised, InputError) as error:
        return 1 if str(error) == EMPTY else REVISION, contents
    except (OSError, UnicodeError, pa.ArrowException):
        return 1 if options.on_error == "skip" else REVISION, contents


def _watch_rows(contents: Contents, cells: bool) -> Records:
    """The first revision ended a line of text at every CR, and read only what is said in a chat."""
    plain = not contents.structured
    if cells:
        yield from contents.records
    for record in contents.records:
        value = record[1]
        if (plain and "\r" in value) if type(value) is str else _says_more(value):
            raise Revised
        yield record
    if not contents.regular():
        raise Revised


def _says_more(value: Any) -> bool:
    if isinstance(value, list) and not all(map(plain_turn, value)):
        with suppress(TypeError, RecursionError):
            return text_of(value) != text_of(value, said_only=True)
    return False


def _first_choice(kinds: Kinds) -> Column | None:
    """The column that the first revision took."""
    top = {path: path[0].strip().lower() for path in kinds if len(path) == 1 and kinds[path] != "other"}
    strings = [path for path in top if kinds[path] == "string"]
    steps = (
        *([path for path in top if top[path] == name] for name in USUAL_NAMES),
        [path for path in top if kinds[path] == "chat"],
        strings,
        [path for path in strings if any(word in top[path] for word in ("text", "content", "body"))],
    )
    return next((found[0] for found in steps if len(found) == 1), None)


def _was_skipped(file: InputFile, text: TextFile | None) -> bool:
    """The first revision read no zstd with a long window, and no JSON values that follow an indented one."""
    try:
        if file.compression == "zstd":
            with pa.CompressedInputStream(file.open(decompress=False), "zstd") as content:
                content.read(1)
        if text and file.format == "json":
            with text.open() as stream:
                first = next(line for line in stream if line.strip())
                whole = first.lstrip().startswith("[") or first.strip() == "{"
                json.loads(first + stream.read(MAX_DOCUMENT_BYTES) if whole else first)
    except (OSError, ValueError, RecursionError):
        return True
    return False
