"""A Unigram `.model` on the bulk kernel."""

import numpy as np

from ..vocabulary import SPACE_MARK, Vocabulary
from .charsmap import Charsmap
from .driver import writes_text
from .pieces import UnigramEncoder


def why_not(vocabulary: Vocabulary) -> str | None:
    """Why the kernel cannot be sure to give sentencepiece's ids for this Unigram model, if it cannot."""
    problems = {
        "the model does not spell spaces as U+2581": not vocabulary.normalizer.escape_spaces,
        "the model has no piece for a space": SPACE_MARK not in vocabulary.named("normal"),
        "its normalizer writes what is not UTF-8": not writes_text(vocabulary.normalizer.charsmap),
        "its scores are too large to add up": not np.abs(vocabulary.scores).max() < 1e30,
    }
    return next((reason for reason, found in problems.items() if found), None)


class ModelEncoder(UnigramEncoder):
    """For a `.model` that `why_not` accepts."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        normal, user, named_bytes = map(vocabulary.ids_of, ("normal", "user", "byte"))
        scores, unknown = np.array(vocabulary.scores, np.float32), vocabulary.kinds.index("unknown")
        unknown_score = float(scores[list(normal.values())].min() - np.float32(10))
        for symbol, id in user.items():
            scores[id] = 0.1 * (len(symbol.encode()) - 1)
        byte_ids = [named_bytes[f"<0x{byte:02X}>"] for byte in range(256)] if named_bytes else None
        super().__init__(normal | user, scores, (unknown, unknown_score), byte_ids)
        self.steps = [Charsmap(vocabulary).normalize]
