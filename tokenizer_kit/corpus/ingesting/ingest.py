"""From the user's files to a `Corpus`."""

import codecs
import gc
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ...errors import OptionError, warn
from ...options import Positive, checked
from ...read.discovery import Inputs
from ...read.files import InputFile, NoRoom
from ...read.names import names_tests
from ...storage.arrays import release_memory
from ...storage.files import writing
from ...storage.progress import log, progress
from ...storage.shards import MemoryLimit, Scheduler, map_shards, threads_within
from ...storage.stages import Stage, resolve_workdir
from ..corpus import SUPPLEMENTAL, Corpus, make_corpus
from ..shards import room_for_documents
from .columns import SETUP
from .contents import COLUMNAR, PLAIN, ReadOptions
from .readers import REPLACED
from .tasks import file_size, group_files, store_files

THREAD_BYTES = 150_000_000
KINDS = {"null": "nulls", "empty text": "empty", REPLACED: "replaced"}  # by reason, the column of `summary`

Names = Annotated[list[str], Field(min_length=1)]


@checked
def ingest(
    source: Any = None,
    *,
    workdir: str | Path | None = None,
    text_column: str | Names | None = None,
    format: Literal["parquet", "arrow", "jsonl", "json", "csv", "tsv", "text"] | None = None,
    column_names: Names | None = None,
    supplemental: Any = None,
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.01,
    text_unit: Literal["file", "paragraph", "line"] | None = None,
    encoding: str = "utf-8",
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    repository: str | Path | None = None,
    on_error: Literal["raise", "replace", "skip"] = "raise",
    batch_size: Positive = 65_536,
    shard_bytes: Positive = 16_000_000,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Corpus:
    """Return a `Corpus` of the text in files or in memory. What has not changed is not read again.

    Args:
        source: A file, folder or glob of Parquet, Arrow, JSON, CSV, TSV or text, or a list of those; a
            list of strings, a DataFrame, a Series, an Arrow table or a `datasets.Dataset`; or a dict of
            source names to any of these. A folder's first-level sub-folders are its sources. None is the
            built-in sample, or `repository` alone.
        workdir: Where results are kept; by default `$TOKENIZER_KIT_WORKDIR`, else `./work`.
        text_column: The column that holds the text; dots reach a nested field. The texts of a list of
            columns are joined by line feeds. By default it is found, or the candidates are listed.
        format: What the files of `source` hold, whatever their extensions.
        column_names: Names for the columns of CSV or TSV files that have no header, or of JSON arrays.
        supplemental: Files or strings that always train in full, as the source "supplemental".
        held_out: The share of documents kept from training, chosen by the hash of their text.
        text_unit: What a document is in a text file. By default the file, in pieces if it is over 1 MB.
        encoding: Of all files but Parquet and Arrow.
        include: Globs of the files to read: of `repository` if there is one, else of `source`.
        exclude: Globs of the files or folders to leave out, likewise.
        repository: A folder whose text files, whatever their extensions, are one more source.
        on_error: "replace" puts U+FFFD for invalid Unicode; "skip" leaves out bad rows and files.
            `Corpus.skipped()` lists what either did.
        batch_size: The most rows read at a time.
        shard_bytes: The most text in a shard. An interrupted run resumes at the last recorded one.
        threads: How many read at once, in many files or in a large one; by default, one for each core.
        memory_limit: Such as "4GB". Fewer threads run if all would not fit.
        scheduler: A Dask address or client, whose workers then read the files. See docs/large-corpora.md.

    >>> corpus = tk.ingest({"notes": ["The river rose overnight.", "The ferry stayed in."]})
    >>> corpus.sources, next(corpus.texts())
    (('notes',), 'The river rose overnight.')
    """
    home = resolve_workdir(workdir)
    for option, names in {"text_column": text_column, "column_names": column_names}.items():
        if isinstance(names, list) and len(set(names)) < len(names):
            raise OptionError(f"{option}={names!r:.200} has a name twice. Give each once.")
    wanted = [text_column] if isinstance(text_column, str) else text_column
    globs = [[given] if isinstance(given, str) else list(given or ()) for given in (include, exclude)]
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise OptionError(f"{encoding=} is not a text encoding. Try 'utf-16' or 'cp1252'.") from None
    codec, tests = codecs.lookup(encoding).name, names_tests(globs[0])
    options = ReadOptions(wanted, text_unit, codec, on_error, batch_size, column_names, tests)
    if format and source is None:
        raise OptionError(f"format={format!r} says what the files of source hold. Give source.")
    if source is None and repository is None:
        if any(globs):
            raise OptionError("include and exclude choose among the files of source or repository. Give one.")
        from ..sample import sample_files

        source = sample_files(home)
    with ExitStack() as copies:
        inputs = Inputs(home, format, copies)
        if source is not None:
            inputs.add_source(source, *(globs if repository is None else ((), ())))
        if format and all(file.given for file in chain(*inputs.files.values())):
            raise OptionError(f"format={format!r} is for files, and source is in memory. Leave it out.")
        if repository is not None:
            inputs.add_repository(repository, *globs)
        if supplemental is not None:
            inputs.add(supplemental, SUPPLEMENTAL)
        files = inputs.by_source()
        for pattern in inputs.unused([*globs[0], *globs[1]]):
            warn(f"The pattern {pattern!r} matches no file.")
        _check_options(options, [*chain(*files.values())])
        store = partial(_store, files, home, shard_bytes, threads, memory_limit, scheduler)
        stages = store(options)
        if not any(stage.manifest["shards"] for stage in chain(*stages.values())):  # All may be test rows.
            stages = store(replace(options, test_rows=True))

    def collect(key: str, name: str) -> list[Any]:
        return [item for stage in stages[name] for item in stage.manifest[key]]

    columns = {name: tuple(dict.fromkeys(collect("columns", name))) for name in files}
    notes = inputs.notes + [{"source": name, **note} for name in files for note in collect("notes", name)]
    notes = [note | {"kind": KINDS.get(note["reason"], "skipped")} for note in notes]
    about = {"text_columns": columns, "chat_sources": [name for name in files if collect("chats", name)]}
    corpus = make_corpus(home, stages, held_out, {name: len(files[name]) for name in files}, notes, about)
    if wanted and not any(columns.values()):
        raise OptionError(
            f"text_column={text_column!r} is given, but the files are read as plain text, which has no "
            "columns. Say what they hold, as in format='jsonl' or format='csv', or leave text_column out."
        )
    for name in () if wanted else files:
        if len(found := [one for one in columns[name] if not SETUP.fullmatch(one.split(".")[0])]) > 1:
            warn(f"The text of {name} is in different columns: {', '.join(found)}. Exclude any stray file.")
    return corpus


def _store(
    files: Mapping[str, list[InputFile]],
    home: Path,
    shard_bytes: int,
    threads: int | None,
    memory_limit: MemoryLimit,
    scheduler: Scheduler,
    options: ReadOptions,
) -> dict[str, list[Stage]]:
    """The shard stages of each source. If a document needs more memory than a thread has, one reads alone."""
    threads = threads_within(memory_limit, threads, THREAD_BYTES)
    room = room_for_documents(memory_limit if scheduler is None else None, threads)
    total = sum(map(file_size, chain(*files.values())))

    def with_share(file: InputFile) -> InputFile:
        share = -(-threads * file_size(file) // max(total, 1)) if scheduler is None else 1
        return replace(file, room=room, threads=max(share, 1))

    tasks = [(name, group) for name in files for group in group_files([*map(with_share, files[name])])]
    with writing(home):
        log(home, f"Found {sum(map(len, files.values())):,} files of {total:,} bytes")
    stages: dict[str, list[Stage]] = {name: [] for name in files}
    groups = (group if scheduler is None else _for_workers(group) for _, group in tasks)
    try:
        with progress(home, "Ingesting", total) as advance:
            store = partial(store_files, home, options, shard_bytes, advance if scheduler is None else None)
            results = map_shards(store, groups, threads=threads, scheduler=scheduler, workdir=home)
            with closing(results):
                for (name, group), stage in zip(tasks, results, strict=True):
                    advance(0 if scheduler is None else sum(map(file_size, group)))
                    stages[name].append(stage)
        return stages
    except NoRoom as error:
        if threads == 1:
            raise OptionError(f"{error}, which does not fit. Raise memory_limit, or split it.") from None
    finally:
        release_memory()
    gc.collect()  # The stopped readers hold their documents through the error's frames.
    return _store(files, home, shard_bytes, 1, memory_limit, scheduler, options)


def _check_options(options: ReadOptions, files: list[InputFile]) -> None:
    formats = {file.format for file in files}
    if options.column_names and not formats & {"csv", "tsv", "json"}:
        raise OptionError("column_names is for tables, and no file is one. Pass format='csv' or 'tsv'.")
    if options.text_unit and not formats & PLAIN:
        warn(f"text_unit={options.text_unit!r} has no effect: it cuts text files, and there are none.")
    if options.encoding != "utf-8" and all(file.given or file.format in COLUMNAR for file in files):
        warn(f"encoding={options.encoding!r} has no effect: Parquet, Arrow and data in memory hold Unicode.")


def _for_workers(files: list[InputFile]) -> list[InputFile]:
    """The files by paths that hold in any current folder, with the sizes that they have here."""
    return [replace(file, path=file.path.absolute(), size=file_size(file)) for file in files]
