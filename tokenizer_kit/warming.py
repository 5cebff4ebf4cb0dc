"""Run by `compiling.compile_ahead`: the smallest jobs that make Numba compile what follows counting."""

import os
import sys

from .corpus.indexing.counting import unweighted
from .tokenizer.batches import as_texts
from .tokenizer.building import from_vocabulary
from .tokenizer.vocabulary import Vocabulary
from .training.merging.loop import Merger, load_segments

if __name__ == "__main__" and sys.argv[1] == "merging":
    segments = load_segments([unweighted(as_texts(["aaa"]))], merges=1)
    Merger(segments.cells, 2, 1, weights=segments.weights).pop()
elif __name__ == "__main__":
    getattr(os, "nice", int)(10)  # It is needed last, and perhaps not at all.
    pieces = [("<unk>", "unknown", 0), ("\u2581", "normal", 0)]
    from_vocabulary(Vocabulary("bpe", roles={"unk": 0}).with_entries(pieces)).encode_batch(["a"])
