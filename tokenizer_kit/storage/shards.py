"""Maps a function over shards in order, within the threads and the memory that a run may use."""

import gc
import glob
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, ByteSize, TypeAdapter

from ..errors import StorageError
from .progress import progress, this_thread

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_BYTES = 2_000_000_000  # the same on every machine, since it can decide what a model is trained on
SMALLEST_BYTES = 800_000_000
RESERVED_BYTES = 500_000_000  # Python, the libraries and the compiled kernels
DATABASE_THREAD_BYTES = 250_000_000

Scheduler = Any  # a Dask address, a distributed.Client, or None for threads


def thread_count(threads: int | None = None) -> int:
    """`threads`, or else the number of cores that this process may use."""
    return threads or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)


def stop_if_cancelled() -> None:
    """Long tasks call this between batches, so that an interrupt or another task's error ends them."""
    if (cancelled := getattr(this_thread, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


def map_shards(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    threads: int | None = None,
    scheduler: Scheduler = None,
    workdir: Path | None = None,
) -> Generator[R, None, None]:
    """Yield `function(item)` for each item, in order. At most two items a thread are under way.

    With a `scheduler`, it is four for each thread of its workers, which first check that they see
    `workdir`. The function, items and results must then pickle, and a call must bear being repeated.
    """
    if scheduler is not None:
        from .cluster import map_on_cluster

        yield from map_on_cluster(function, items, scheduler, workdir)
        return
    threads = thread_count(threads)
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(this_thread, "cancelled", cancelled))
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def map_here(function: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> Generator[R]:
    """As `map_shards`, but one thread's work, or one item of a list, is done without starting another."""
    alone = thread_count(threads) == 1 or (isinstance(items, list) and len(items) < 2)
    yield from map(function, items) if alone else map_shards(function, items, threads=threads)


@dataclass(frozen=True)
class Workers:
    """Where the passes over the text run. The decisions between them are made in this process."""

    workdir: Path
    threads: int
    scheduler: Scheduler

    def run(self, title: str, function: Any, items: Iterable[Any], sizes: Sequence[int]) -> Iterator[Any]:
        """`function` of each item, with a progress bar over their `sizes`."""
        results = map_shards(function, items, **vars(self))
        with progress(self.workdir, title, sum(sizes)) as advance, closing(results):
            for size, result in zip(sizes, results, strict=True):
                advance(size)
                yield result


def _as_bytes(limit: int | str | None) -> int | None:
    if limit is None:
        return None
    with suppress(ValueError):
        if (size := int(TypeAdapter(ByteSize).validate_python(limit))) >= SMALLEST_BYTES:
            return size
    raise ValueError(f"give a size such as '4GB', and at least '{SMALLEST_BYTES // 1_000_000}MB'")


MemoryLimit = Annotated[int | str | None, AfterValidator(_as_bytes)]


def spare_bytes(memory_limit: MemoryLimit) -> int:
    """What is left of the limit for a stage's own data."""
    return (_as_bytes(memory_limit) or DEFAULT_BYTES) - RESERVED_BYTES


def threads_within(memory_limit: MemoryLimit, threads: int | None, thread_bytes: int) -> int:
    """The number of threads, lowered so that each has `thread_bytes`. With no limit it stays as it is."""
    if memory_limit is None:
        return thread_count(threads)
    return max(1, min(thread_count(threads), spare_bytes(memory_limit) // thread_bytes))


@contextmanager
def pause_collector() -> Iterator[None]:
    """Python's cycle collector would walk a growing result again and again, and find nothing to free."""
    if collecting := gc.isenabled():  # Else the caller paused it, or a thread that will enable it again.
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def scan_parquet(engine: Any, paths: Iterable[Path]) -> Any:
    """Just these files, as a relation. DuckDB would take a path for a glob, and `a=b` in it for a column."""
    return engine.read_parquet([glob.escape(str(path)) for path in paths], hive_partitioning=False)


@contextmanager
def database(spill: Path, threads: int | None = None, memory_limit: MemoryLimit = None) -> Iterator[Any]:
    """A DuckDB connection that spills to the folder `spill`."""
    import duckdb

    threads = threads_within(memory_limit, threads, DATABASE_THREAD_BYTES)
    config: Any = {
        "threads": threads,
        # DuckDB goes past its limit with what it reads and hands over.
        "memory_limit": f"{max(spare_bytes(memory_limit), threads * DATABASE_THREAD_BYTES) * 3 // 5}B",
        "temp_directory": str(spill),
        "arrow_large_buffer_size": True,
    }
    with duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.OutOfMemoryException as error:
            raise StorageError(
                f"Out of memory, or of room in {spill.parent}. Raise memory_limit or free some disk space, "
                f"and run again. DuckDB says: {str(error).splitlines()[0]}"
            ) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's way to pass on an interrupt
                raise KeyboardInterrupt from None
            raise
