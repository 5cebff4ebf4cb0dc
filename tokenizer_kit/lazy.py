"""`pd`, `torch` and `transformers`, imported on first use, since that takes longer than many stages.

`pd.DataFrame` and `pd.Series` import nothing in an annotation or in `isinstance`. They stand in for the
classes, so they can be called but not subclassed.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any


class _StandIn(type):
    def __instancecheck__(cls, value: object) -> bool:
        """Whoever has a frame has imported pandas already."""
        return isinstance(value, getattr(sys.modules.get("pandas"), cls.__name__, ()))

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return getattr(import_module("pandas"), cls.__name__)(*args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        if not name.startswith("from_"):
            raise AttributeError(name)
        return getattr(getattr(import_module("pandas"), cls.__name__), name)


class _Library:
    def __init__(self, name: str, *classes: str) -> None:
        self._name = name
        vars(self).update({each: _StandIn(each, (), {"__module__": name}) for each in classes})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools look for such names on all that a module holds.
            raise AttributeError(name)
        return getattr(import_module(self._name), name)


torch, transformers = _Library("torch"), _Library("transformers")
if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _Library("pandas", "DataFrame", "Series")

__all__ = ["pd", "torch", "transformers"]
