"""How Numba compiles the kernels, and when it reuses what it compiled."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit, typeof, types
from numba.core import caching

from .console import tell_once

# Kernels allocate nothing, so reference counting (an atomic operation per array per call) is off.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. Numba caches that beside the source, or else in the user's cache folder."""
    compiled: Any = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither can be written, as in some containers
        compiled._cache = _Cache(function)
    return compiled


def part(function: Callable[..., Any], inline: bool = False) -> Any:
    """For a function that only kernels call."""
    options: Any = {"forceinline": inline, "no_cpython_wrapper": True}
    compiled: Any = njit(**_OPTIONS | options)(function)
    template = compiled.get_call_template
    # Numba would compile it once more for each constant that it is given.
    compiled.get_call_template = lambda args, named: template([*map(types.unliteral, args)], named)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    return part(function, inline=True)


def pin_types(compiled: Any) -> Callable[..., Any]:
    """A kernel for arguments that always have the same types: finding those takes longer than a sentence."""
    entry: Any = None

    def call(*args: Any) -> Any:
        nonlocal entry
        entry = entry or compiled.compile(tuple(map(typeof, args)))
        return entry(*args)

    return call


class _Cache(caching.FunctionCache):
    """Numba watches only a kernel's own file, though its machine code holds all that it calls and reads."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        parts = repr([_OPTIONS, *_ingredients(self._py_func, set())])
        return *super()._index_key(sig, codegen), hashlib.sha256(parts.encode()).hexdigest()

    def load_overload(self, sig: Any, context: Any) -> Any:
        """Numba would first set up its whole compiler, which machine code that is ready has no use for."""
        try:
            if ready := self._load_overload(sig, context):
                return ready
        except Exception:  # It is damaged, or another release's and names classes that have moved.
            with suppress(OSError):
                self.flush()
        tell_once("tokenizer_kit is compiling its kernels for this machine. Later runs skip this wait.")
        return None


def _ingredients(value: Any, seen: set[Any], scope: dict[str, Any] | None = None) -> Iterator[Any]:
    """The code and the constants that `value` reaches by name, as they are loaded."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # a kernel; an intrinsic
    if isinstance(value, FunctionType):
        if value not in seen and value.__module__.partition(".")[0] not in ("numba", "numpy", "llvmlite"):
            seen.add(value)
            own = value.__code__, value.__defaults__, getattr(value, "__wrapped__", None)
            yield from _ingredients(own, seen, value.__globals__)
    elif isinstance(value, CodeType) and scope:
        yield value.co_code, value.co_names
        named = [scope[name] for name in value.co_names if name in scope]
        modules = [vars(module) for module in named if isinstance(module, ModuleType)]
        named += [module[name] for module in modules for name in value.co_names if name in module]
        yield from _ingredients((*value.co_consts, *named), seen, scope)
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, seen, scope)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, int | float | str | bytes | np.generic | type):
        yield value
