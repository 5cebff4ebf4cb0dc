"""`map_shards` on Dask distributed. Only this module imports it, and only once a scheduler is given."""

import asyncio
import ctypes
import os
import pickle
import platform
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import KitError, KitWarning, OptionError, StorageError, warn
from .files import scratch, writing
from .manifests import library_versions
from .progress import this_thread
from .stages import LOCKS, Stage, claim

try:
    import cloudpickle
    from distributed import Client, Future, KilledWorker, Reschedule, Security, WorkerPlugin, get_worker, rpc
    from distributed.comm import CommClosedError
except ImportError as error:
    raise OptionError(
        f"scheduler needs Dask ({error}). Install the extra: pip install 'tokenizer-kit[dask]'."
    ) from None

CONNECT_SECONDS = 5
RECOUNT_SECONDS = 1.0
ITEMS_A_THREAD = 4  # under way, so that no worker idles during a round trip

FILE_BYTES = 500_000  # from this size on, a result's arrays go by file: the scheduler would copy them all

Outcome = tuple["Parcel | KitError", list[Warning]]


def map_on_cluster(
    function: Callable[[Any], Any], items: Iterable[Any], scheduler: str | Client, workdir: Path | None
) -> Generator[Any, None, None]:
    """Dask repeats the tasks of a worker that dies. The items under way follow the number of workers."""
    pending: deque[Future] = deque()
    with _connected(scheduler) as client, _explaining_loss(client), ExitStack() as stack:
        exchange = None  # for large results; it is new, so no folder on a worker's own disk has its path
        with suppress(StorageError):  # Evaluating and packing need only read the work directory.
            exchange = stack.enter_context(scratch(workdir / LOCKS, "cluster")) if workdir else None
        run = stack.enter_context(_installed(client, _Run(function, workdir, exchange)))
        threads, counted = sum(client.nthreads().values()), time.monotonic()
        if not threads:
            warn("The cluster has no workers yet. Waiting for one.")
        try:
            for number, item in enumerate(items):
                # As bytes, or Dask would search the item for tasks of its own.
                task = run, cloudpickle.dumps(item)
                pending.append(client.submit(_work, *task, key=(run, number), priority=-number))
                if time.monotonic() - counted > RECOUNT_SECONDS:
                    threads, counted = sum(client.nthreads().values()), time.monotonic()
                while len(pending) >= ITEMS_A_THREAD * max(threads, 1):
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            for future in pending:
                future.release()


@contextmanager
def _connected(scheduler: str | Client) -> Iterator[Client]:
    if isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise OptionError(f"The client given as scheduler is {scheduler.status}. Connect a new one.")
        yield scheduler
        return
    try:
        with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
            thread.submit(asyncio.run, _greet(scheduler)).result()
        client = Client(scheduler, set_as_default=False)
    except Exception as error:  # Dask reads whatever answers as its own protocol.
        raise OptionError(
            f"No Dask scheduler answers at {scheduler!r} ({str(error) or 'no reply'}). "
            "Give the address that `dask scheduler` prints, such as 'tcp://10.0.0.1:8786'."
        ) from None
    try:
        yield client
    finally:
        client.close()


async def _greet(address: str) -> None:
    """A client would wait for ever at a port that is open for something else, such as the dashboard's."""
    security = Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS), rpc(address, connection_args=security) as server:
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise ValueError(f"a {kind} does")


@contextmanager
def _explaining_loss(client: Client) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
            raise
        raise KitError(
            f"The cluster stopped or restarted ({type(error).__name__}). Run again once it is back: "
            "finished shards are kept."
        ) from error


@contextmanager
def _installed(client: Client, run: "_Run") -> Iterator[str]:
    """Yield the name under which every worker, a later one too, holds `run`."""
    name = f"tokenizer-kit-{uuid.uuid4().hex}"
    try:
        client.register_plugin(run, name=name)
    except ImportError as error:
        raise OptionError(
            f"A worker cannot import the kit ({error}). Start workers in an environment like this one."
        ) from None
    else:
        yield name
    finally:
        if client.status == "running":
            with suppress(OSError, KeyError, ValueError):
                client.unregister_worker_plugin(name)


def _result(future: Future) -> Any:
    try:
        outcome, warned = future.result()
    except KilledWorker as killed:
        raise KitError(
            f"{killed.allowed_failures + 1} workers died on one task, most likely for lack of memory. "
            "Give each more memory or fewer threads, and run again."
        ) from None
    finally:
        future.release()
    for warning in warned:
        warnings.warn(warning, stacklevel=2)
    if isinstance(outcome, KitError):
        raise outcome
    if isinstance(value := unwrap(outcome), Stage):
        claim(value.folder)  # This process goes on using it after the worker has ended.
    return value


class _Run(WorkerPlugin):
    """One `map_shards` on one worker. The function is loaded once, so its tables serve all its tasks."""

    def __init__(self, function: Callable[[Any], Any], workdir: Path | None, exchange: Path | None) -> None:
        self.pickled, self.versions = cloudpickle.dumps(function), library_versions()
        self.workdir, self.exchange = workdir, exchange

    def setup(self, worker: Any) -> None:
        self.address, self.lock, self.cancelled = worker.address, threading.Lock(), threading.Event()
        self.function: Callable[[Any], Any] | None = None
        self.busy: set[int] = set()
        _reuse_memory(True)
        # `catch_warnings` would mix up those of a worker's threads.
        warnings.simplefilter("always", KitWarning)
        if getattr(warnings.showwarning, "func", None) is not _keep_or_show:
            warnings.showwarning = partial(_keep_or_show, warnings.showwarning)

    async def teardown(self, worker: Any) -> None:
        """As on threads, nothing is still being written when the caller goes on."""
        self.cancelled.set()
        while self.busy:
            await asyncio.sleep(0.01)
        _reuse_memory(False)

    def load(self) -> Callable[[Any], Any]:
        with self.lock:
            if self.function is None:
                self._check()
                self.function = pickle.loads(self.pickled)
            return self.function

    def _check(self) -> None:
        for name, version in library_versions().items():
            if version != self.versions.get(name):
                raise OptionError(
                    f"The worker at {self.address} has {name} {version}, and this process has "
                    f"{self.versions.get(name)}. Install the same on both, or their outputs may differ."
                )
        if self.workdir and not (self.exchange or self.workdir).is_dir():
            raise StorageError(
                f"The worker at {self.address} cannot see the work directory {self.workdir}. "
                "Choose a workdir on storage that every worker mounts under the same path."
            )


def _reuse_memory(reuse: bool) -> None:
    """Dask has glibc give back each freed array at once, so a task would fault in all its pages anew."""
    given = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if given.isdecimal() and platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 64 << 20 if reuse else int(given))
        mallopt(mmap_threshold, 32 << 20 if reuse else 128 << 10)


def _keep_or_show(show: Callable[..., None], message: Any, *details: Any) -> None:
    warned = getattr(this_thread, "warned", None)
    if warned is not None and isinstance(message, KitWarning):
        warned.append(message)
    else:
        show(message, *details)


def _work(name: str, item: bytes) -> Outcome:
    """A `KitError` is returned, since Dask would log a raised one as a crash."""
    run, warned = get_worker().plugins.get(name), list[Warning]()
    if not isinstance(run, _Run):
        raise Reschedule
    this_thread.cancelled, this_thread.warned = run.cancelled, warned
    run.busy.add(threading.get_ident())
    try:
        return wrap(run.load()(pickle.loads(item)), run.exchange), warned
    except KitError as error:
        return error, warned
    except CancelledError:
        # Only a worker that shuts down cancels a task that is still wanted.
        raise Reschedule from None
    finally:
        run.busy.discard(threading.get_ident())
        this_thread.cancelled = this_thread.warned = None


class Parcel(NamedTuple):
    """A worker's result. `path` holds only the content of arrays, so nothing in it can run as code."""

    pickled: bytes
    path: Path | None = None
    sizes: tuple[int, ...] = ()


def wrap(value: Any, folder: Path | None) -> Parcel:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    sizes = tuple(buffer.raw().nbytes for buffer in buffers)
    if folder is None or sum(sizes) < FILE_BYTES:
        return Parcel(pickle.dumps(value, 5))
    path = folder / uuid.uuid4().hex
    with writing(folder.parent), path.open("wb") as file:
        file.writelines(buffer.raw() for buffer in buffers)
    return Parcel(pickled, path, sizes)


def unwrap(parcel: Parcel) -> Any:
    buffers = [np.empty(size, np.uint8).data for size in parcel.sizes]
    if parcel.path:
        with writing(parcel.path.parent):
            with parcel.path.open("rb") as file:
                if tuple(map(file.readinto, buffers)) != parcel.sizes:
                    raise StorageError(f"{parcel.path}, a worker's result, is cut short. Run again.")
            parcel.path.unlink()
    return pickle.loads(parcel.pickled, buffers=buffers)
