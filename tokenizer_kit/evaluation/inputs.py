"""Names the tokenizers of an evaluation."""

import os
from collections.abc import Mapping
from typing import Any

from ..corpus.measuring.selection import by_name
from ..errors import OptionError
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import load


def named_tokenizers(tokenizers: Any) -> dict[str, Tokenizer]:
    """From a dict of names to what `load` takes, a list of such, or one."""
    if isinstance(tokenizers, Mapping):
        named = {name: load(where) for name, where in by_name(tokenizers).items()}
    else:
        named = {}
        for where in tokenizers if isinstance(tokenizers, list | tuple) else [tokenizers]:
            tok = load(where)
            is_path = isinstance(where, str | os.PathLike)
            name = first = os.fspath(where) if is_path else f"{tok.model_type} {tok.vocab_size}"
            copies = 1
            while name in named:
                copies += 1
                name = f"{first} ({copies})"
            named[name] = tok
    if not named:
        raise OptionError("There is no tokenizer to evaluate. Give one, a list, or a dict of names to them.")
    return named
