"""The text that was lost while token files were packed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import warn
from ..storage.arrays import text_buffers
from .base import Tokenizer


def space_marks(texts: pa.LargeStringArray) -> int:
    """U+2581 is E2 96 81 in UTF-8. This is several times as fast as Arrow's substring search."""
    data, offsets = text_buffers(texts)
    leads = np.flatnonzero(data[offsets[0] : offsets[-1]] == 0xE2) + offsets[0]
    return int(np.count_nonzero((data[leads + 1] == 0x96) & (data[leads + 2] == 0x81)))


def dropped_bytes(tok: Tokenizer, texts: pa.LargeStringArray) -> int:
    """How much of `texts` gets no token at all. It is counted with the unknown tokens."""
    return tok.count_dropped(texts) if hasattr(tok, "count_dropped") else 0


def losses(tok: Tokenizer, unknown: int, marks: int) -> dict[str, int]:
    """Entries for a manifest. U+2581 counts only if the tokenizer takes it for a space."""
    loses_marks = marks and tok.encode("a\u2581b") == tok.encode("a b")
    return {"unknown_tokens": unknown, "space_marks": marks if loses_marks else 0}


def warn_of_losses(manifest: Mapping[str, Any]) -> None:
    messages = {
        "unknown_tokens": "Unknown tokens in the packed data: {:,}, with any bytes that got no token. "
        "The text that they stand for is lost.",
        "space_marks": "The character U+2581 decodes as a space with this tokenizer, and the text has {:,}.",
    }
    for key, message in messages.items():
        if count := manifest.get(key):
            warn(message.format(count))
