"""The running notebook: its variables, and how it shows progress, warnings and errors."""

import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from IPython import get_ipython as shell
from tqdm import tqdm

from ..console import attended as attended
from ..errors import KitError, KitWarning
from ..storage.progress import show_progress

_format_other_warning = warnings.formatwarning


def begin(before_cell: Callable[[Any], None], after_cell: Callable[[Any], None]) -> bool:
    """Take over the kernel's progress bars, warnings and errors. Returns whether this is the first time."""
    if after_cell in shell().events.callbacks["post_run_cell"]:
        return False
    # IPython shows what this method returns in place of the traceback.
    KitError._render_traceback_ = lambda error: [f"{type(error).__name__}: {error}"]  # type: ignore[attr-defined]
    shell().set_custom_exc((KeyboardInterrupt,), _show_interrupt)
    shell().events.register("pre_run_cell", before_cell)
    shell().events.register("post_run_cell", after_cell)
    warnings.formatwarning = _format_warning
    show_progress(_make_bar)
    return True


def namespace() -> dict[str, Any]:
    """The notebook's variables. A script has none."""
    return getattr(shell(), "user_ns", {})


def is_plain(value: Any) -> bool:
    """Whether `value` is of a kind that a shell or a YAML file can give."""
    return value is None or isinstance(value, str | int | float | list | tuple | dict | os.PathLike)


def _show_interrupt(kernel: Any, kind: type, error: BaseException, *_: Any, **__: Any) -> list[str]:
    line = ["Interrupted. Run the cell again to go on: finished work is kept."]
    kernel._showtraceback(kind, error, line)
    return line


def _format_warning(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> str:
    if issubclass(category, KitWarning):
        return f"Note: {message}\n"
    return _format_other_warning(message, category, *args, **kwargs)


class _BarOutput:
    """Writes to the cell, and also to papermill's terminal, where a cell's output does not appear."""

    encoding = "utf-8"

    def write(self, text: str) -> None:
        print(text, end="", flush=True)
        with suppress(OSError):
            if not attended() and os.isatty(sys.stderr.fileno()):
                os.write(sys.stderr.fileno(), f"{text}\x1b[K".encode())


def _make_bar(unit: str, **bar: Any) -> tqdm:
    """A bar of text, since a widget shows nothing under papermill and stays at 0% in a saved notebook."""
    unit = unit if unit == "B" else f" {unit}"
    return tqdm(**bar, unit=unit, unit_scale=True, file=_BarOutput(), ncols=80, mininterval=0.5)
