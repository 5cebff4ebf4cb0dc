"""`map_shards` on Dask distributed. Only this module imports it, and only once a scheduler is given."""

import asyncio
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import KitError, OptionError, StorageError, warn
from .files import scratch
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
_LOST = CommClosedError, CancelledError, KilledWorker, ImportError


def map_on_cluster(
    function: Callable[[Any], Any], items: Iterable[Any], given: str | Client, workdir: Path | None
) -> Generator[Any, None, None]:
    """Dask repeats the tasks of a worker that dies. The items under way follow the number of workers."""
    pending: deque[Future] = deque()
    with ExitStack() as stack:
        client = given if isinstance(given, Client) else stack.enter_context(closing(_connect(given)))
        probe = workdir  # A new folder is better: none on a worker's own disk can have its path.
        with suppress(StorageError):  # Evaluating and packing need only read the work directory.
            probe = workdir and stack.enter_context(scratch(workdir / LOCKS, "cluster"))
        run = f"tokenizer-kit-{uuid.uuid4().hex}"  # Every worker, a later one too, holds it under this name.
        try:
            client.register_plugin(_Run(function, workdir, probe), name=run)
            threads, counted = sum(client.nthreads().values()), time.monotonic()
            if not threads:
                warn("The cluster has no workers yet. Waiting for one.")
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
        except Exception as error:
            if client.status == "running" and not isinstance(error, _LOST):
                raise
            raise KitError(
                f"The cluster stopped ({error!r:.200}). See that it runs, and that its workers have the kit "
                "and enough memory. Then run again: finished shards are kept."
            ) from error
        finally:
            for future in pending:
                future.release()
            if client.status == "running":
                with suppress(OSError, KeyError, ValueError):
                    client.unregister_worker_plugin(run)


def _connect(address: str) -> Client:
    async def greet() -> None:
        """A client would wait for ever at a port that is open for something else, such as the dashboard's."""
        security = Security().get_connection_args("client")
        async with asyncio.timeout(CONNECT_SECONDS), rpc(address, connection_args=security) as server:
            if (kind := (await server.identity())["type"]) != "Scheduler":
                raise ValueError(f"a {kind} does")

    try:
        if not (address and isinstance(address, str)):
            raise ValueError("it is no address and no client")
        with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
            thread.submit(asyncio.run, greet()).result()
        return Client(address, set_as_default=False)
    except Exception as error:  # Dask reads whatever answers as its own protocol.
        raise OptionError(
            f"No Dask scheduler answers at {address!r} ({str(error) or 'no reply'}). "
            "Give the address that `dask scheduler` prints, such as 'tcp://10.0.0.1:8786'."
        ) from None


def _result(future: Future) -> Any:
    try:
        outcome = future.client.gather(future, direct=True)  # The scheduler would copy every array.
    finally:
        future.release()
    if isinstance(outcome, KitError):
        raise outcome
    if isinstance(outcome, Stage):
        claim(outcome.folder)  # This process goes on using it after the worker has ended.
    return outcome


class _Run(WorkerPlugin):
    """One `map_shards` on one worker. The function is loaded once, so its tables serve all its tasks."""

    def __init__(self, function: Callable[[Any], Any], workdir: Path | None, probe: Path | None) -> None:
        self.pickled, self.versions = cloudpickle.dumps(function), library_versions()
        self.workdir, self.probe = workdir, probe

    def setup(self, worker: Any) -> None:
        self.address, self.cancelled = worker.address, threading.Event()
        self.busy: set[int] = set()

    async def teardown(self, worker: Any) -> None:
        """As on threads, nothing is still being written when the caller goes on."""
        self.cancelled.set()
        while self.busy:
            await asyncio.sleep(0.01)

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        for name, version in library_versions().items():
            if version != self.versions.get(name):
                raise OptionError(
                    f"The worker at {self.address} has {name} {version}, and this process has "
                    f"{self.versions.get(name)}. Install the same on both, or their outputs may differ."
                )
        if self.probe and not self.probe.is_dir():
            raise StorageError(
                f"The worker at {self.address} cannot see the work directory {self.workdir}. "
                "Choose a workdir on storage that every worker mounts under the same path."
            )
        return pickle.loads(self.pickled)


def _work(name: str, item: bytes) -> Any:
    """A `KitError` is returned, since Dask would log a raised one as a crash."""
    if not isinstance(run := get_worker().plugins.get(name), _Run):
        raise Reschedule
    this_thread.cancelled = run.cancelled
    run.busy.add(threading.get_ident())
    try:
        return run.function(pickle.loads(item))
    except KitError as error:
        return error
    except CancelledError:
        # Only a worker that shuts down cancels a task that is still wanted.
        raise Reschedule from None
    finally:
        run.busy.discard(threading.get_ident())
        this_thread.cancelled = None
