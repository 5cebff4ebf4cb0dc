"""Plots of the kit's results. Each draws on `ax`, or else on a new figure, and returns the Axes.

`__init__.pyi` lists them. Each is imported on first use, and only they are offered for completion.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
