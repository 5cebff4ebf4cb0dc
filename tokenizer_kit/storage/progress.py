"""Progress of long steps: lines in the work directory's log, and a bar if a notebook has set one."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import hide_secrets

LOG = "log.txt"
LOG_SECONDS = 2.0

this_thread = threading.local()  # of a task: it has the event that cancels it
_make_bar: Callable[..., Any] | None = None


def show_progress(make_bar: Callable[..., Any] | None) -> None:
    """Draw later steps with `make_bar(desc=, total=, unit=)`, which has tqdm's `update` and `close`."""
    global _make_bar
    _make_bar = make_bar


def log(workdir: Path | None, message: str) -> None:
    """Append a line to the log. A log that cannot be written stops no work."""
    if workdir is not None:
        with suppress(OSError), (workdir / LOG).open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {hide_secrets(message)}\n")


@contextmanager
def progress(
    workdir: Path | None,
    title: str,
    total: int | None,
    unit: str = "B",
    or_else: Callable[..., Any] | None = None,
) -> Iterator[Callable[[int], None]]:
    """Yield `advance(amount)`, which any thread may call. Outside a notebook, `or_else` makes the bar."""
    make_bar = _make_bar or or_else
    bar = make_bar(desc=title, total=total, unit=unit) if make_bar else None
    started = logged = time.monotonic()
    done = 0
    lock = threading.Lock()

    def advance(amount: int) -> None:
        nonlocal done, logged
        with lock:
            done += amount
            if bar is not None:
                bar.update(amount)
            if time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                log(workdir, f"{title}: {done:,}{f' of {total:,}' if total else ''} {unit}")

    log(workdir, f"{title}: started")
    outcome = "stopped"
    try:
        yield advance
        outcome = "done"
    finally:
        log(workdir, f"{title}: {outcome} after {time.monotonic() - started:.1f} s")
        if bar is not None:
            bar.close()
