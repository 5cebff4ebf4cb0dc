"""Reads one input file as batches of valid, non-empty documents, and counts all the rest."""

import re
import reprlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...read import files
from ...read.columnar import BATCH_BYTES, Columnar
from ...read.files import MAX_DOCUMENT_BYTES, BadRow, InputFile, NoRow, Records, Strings
from ...read.names import TEST_SPLIT, is_test_mark
from ...storage.arrays import Array, joined, text_buffers, to_arrow, to_numpy
from ...storage.shards import stop_if_cancelled
from ..shards import documents
from .contents import COLUMNAR, PLAIN, WHOLE_CHATS, Contents, ReadOptions, Refusal

LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:")
REPLACED = "invalid Unicode replaced by U+FFFD"
SURROGATE = re.compile("[\ud800-\udfff]")


class UnreadableFile(InputError):
    """A fault of a whole file, which `on_error="skip"` has noted. None of its rows may stay."""


@dataclass
class Reader:
    """`notes` has, by reason, the first and last row and the count of those left out or altered."""

    file: InputFile
    options: ReadOptions
    notes: dict[str, dict[str, Any]] = field(default_factory=dict)
    reach: Callable[[int], None] = lambda position: None
    contents: Contents = field(default_factory=Contents)

    def tables(self, after: int = 0) -> Iterator[pa.Table]:
        """The documents in rows past `after`. `reach` hears how far into the stored file they go."""
        try:
            with open_contents(self.file, self.options, after) as self.contents:
                for table in self._batches(self.contents.records, after):
                    self.reach(self.contents.reached())
                    yield table
        except Refusal as error:
            raise InputError(f"{self.file}{', ' if str(error).startswith('row ') else ': '}{error}") from None
        except MemoryError:  # Arrow's want of memory is no fault of the file
            raise
        except (InputError, UnicodeError, *files.DAMAGE) as error:
            reason = str(error) if isinstance(error, InputError) else files.damaged(self.file, error)
            if isinstance(error, UnicodeError):
                reason = f"not valid {self.options.encoding}. Set encoding to the one it was saved in."
            if self.options.on_error != "skip":
                raise InputError(f"{self.file}: {reason} To leave it out, pass on_error='skip'.") from error
            self.notes = {reason: {"row": None, "count": 1}}
            raise UnreadableFile from error

    def _note(self, reason: str, rows: Array | list[int]) -> Any:
        """A row counts once, though a resumed run meets it again."""
        if len(rows):
            note = self.notes.setdefault(reason, {"row": int(rows[0]), "last": 0, "count": 0})
            note["count"] += len(rows) - int(np.searchsorted(rows, note["last"], "right"))
            note["last"] = max(note["last"], int(rows[-1]))

    def _batches(self, records: Records, after: int = 0) -> Iterator[pa.Table]:
        from . import values

        texts: list[bytes] = []
        rows: list[int] = []
        size, columns = 0, self.contents.columns
        key = columns[0][0] if len(columns) == 1 == len(columns[0]) and not self.contents.chats else None
        for row, record in records:
            if not rows or not len(rows) % 256:
                stop_if_cancelled()
            if type(record) is Strings:
                yield from [documents(joined(texts), self.file.name, np.array(rows, np.int64))] * bool(rows)
                yield from self._strings(record, after)
                texts, rows, size = [], [], 0
            elif row > after and (text := self._encode(row, record, key, values)):
                texts.append(text)
                rows.append(row)
                size += len(text)
            if size >= BATCH_BYTES or len(rows) >= self.options.batch_size:
                self.file.check_room(size)
                yield documents(joined(texts), self.file.name, np.array(rows, np.int64))
                texts, rows, size = [], [], 0
        if rows:
            yield documents(joined(texts), self.file.name, np.array(rows, np.int64))

    def _encode(self, row: int, record: Any, key: str | None, values: Any) -> bytes | None:
        """The text of a record. `key` is a short way to its only column."""
        value, columns = record, self.contents.columns
        if columns and type(record) is dict:
            value = record.get(key) if key else values.pick_columns(record, columns)
        if type(value) is str and 0 < len(value) <= MAX_DOCUMENT_BYTES // 4:  # nearly every row
            try:
                return value.encode()
            except UnicodeEncodeError:
                pass
        lacking = value is not record and not (columns[-1][0] in record or self.options.text_column)
        if lacking and {*values.record_kinds([record]).values()} & {"string", "chat"}:
            value = BadRow("no text field", f"it has no {columns[-1][0]!r}, only {list(record)!r:.100}")
        if isinstance(value, NoRow):
            return self._note(value.reason, [row])
        if isinstance(value, BadRow):
            return self._refuse(row, value.reason, f" ({value.detail}). Correct it")
        try:
            text = values.text_of(value)
        except RecursionError:
            return self._refuse(row, "nested too deeply", f", over {files.MAX_NESTING} levels. Flatten it")
        except TypeError:
            return self._refuse(row, "not text", f" but {reprlib.repr(value):.60}. Check text_column")
        if not text:
            return self._note("null" if text is None else "empty text", [row])
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            if self.options.on_error != "replace":
                if self.file.format in PLAIN and not columns:
                    row += text.count("\n", 0, error.start)
                near = text[max(0, error.start - 20) : error.end + 10]
                fix = "Set encoding if the file has another, or pass on_error='replace' to put U+FFFD there"
                return self._refuse(row, "invalid Unicode", f" near {near!r:.100}. {fix}")
            self._note(REPLACED, [row])
            data = SURROGATE.sub("\ufffd", text).encode()
        if len(data) > MAX_DOCUMENT_BYTES:
            return self._refuse(row, "a document of over 200 MB", ". Split it")
        return data

    def _refuse(self, row: int, reason: str, advice: str) -> bytes | None:
        if self.options.on_error != "skip" and self.file.format != "repository":
            raise Refusal(f"row {row}: {reason}{advice}. To drop such rows, pass on_error='skip'.")
        return self._note(reason, [row])

    def _strings(self, some: Strings, after: int) -> Iterator[pa.Table]:
        done = some.rows.searchsorted(after, "right")
        rows, texts = some.rows[done:], some.texts[done:]
        if len(marks := some.marks[done:]):
            marks = marks.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
            tests = np.array([*map(is_test_mark, marks.dictionary.to_pylist())])[to_numpy(marks.indices)]
            self._note(TEST_SPLIT, rows[tests])
            texts, rows = texts.filter(to_arrow(~tests)), rows[~tests]
        sizes, valid = np.diff(text_buffers(texts)[1]), None
        self.file.check_room(longest := sizes.max(initial=0))
        with suppress(pa.ArrowInvalid):
            valid = texts.cast(pa.large_string()) if longest <= MAX_DOCUMENT_BYTES else None
        if valid is None:  # Row by row, those at fault are named.
            yield from self._batches(zip(rows.tolist(), texts.to_pylist(), strict=True))
            return
        if valid.null_count or not sizes.all():
            null = to_numpy(valid.is_null())
            self._note("null", rows[null])
            self._note("empty text", rows[(sizes == 0) & ~null])
            keep = (sizes > 0) & ~null
            valid, rows = valid.filter(to_arrow(keep)), rows[keep]
        if len(valid):
            yield documents(valid, self.file.name, rows)


@contextmanager
def open_contents(file: InputFile, options: ReadOptions, after: int = 0) -> Iterator[Contents]:
    """Parquet and Arrow start past row `after`, others at the top. A format's module is imported on need."""
    options = replace(options, test_rows=options.test_rows or is_test_mark(file.name.rpartition("/")[2]))
    with file.open_stored() as raw, ExitStack() as stack:
        pointer = LFS_POINTER.match(raw.read(min(raw.size(), 1024)))
        if file.format != "repository" and (pointer or not raw.size()):
            raise InputError("it is a Git LFS pointer. Run `git lfs pull`." if pointer else files.EMPTY)
        if pointer:
            contents = Contents(iter([(1, NoRow("Git LFS pointer"))]))
        elif file.format not in COLUMNAR:
            from .from_lines import open_lines

            contents = stack.enter_context(open_lines(file, options))
        elif file.compression:
            raise InputError(f"{file.format.title()} cannot be read compressed. Decompress it.")
        else:
            from .from_columnar import read_columnar

            contents = replace(read_columnar(Columnar(raw, file.format), options, after), reached=raw.tell)
        if split := contents.split:
            from .values import pick

            rows, test = contents.records, NoRow(TEST_SPLIT)
            contents.records = ((row, test if is_test_mark(pick(one, split)) else one) for row, one in rows)
        if options.text_column == [WHOLE_CHATS]:
            from .chats import spell_chat

            spelled = ((row, spell_chat(one)) for row, one in contents.records)
            contents = Contents(spelled, [(WHOLE_CHATS,)], reached=contents.reached)
        yield contents
