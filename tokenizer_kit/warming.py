"""Run by `compiling.compile_ahead`: the smallest jobs that make Numba compile what follows counting."""

import sys

from .corpus.indexing.counting import unweighted
from .tokenizer.batches import as_texts
from .tokenizer.building import from_vocabulary
from .tokenizer.vocabulary import Vocabulary
from .training.merging.loop import Merger, load_segments

if sys.argv[1:] == ["merging"]:
    segments = load_segments([unweighted(as_texts(["aaa"]))], merges=1)
    Merger(segments.cells, 2, 1, weights=segments.weights).pop()
elif sys.argv[1:] == ["bulk"]:
    pieces = [("<unk>", "unknown", 0), ("\u2581", "normal", 0)]
    from_vocabulary(Vocabulary("bpe", roles={"unk": 0}).with_entries(pieces)).encode_batch(["a"])
