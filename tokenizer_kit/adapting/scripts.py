"""Keeps the ids of a model's own script when it is extended for another.

Korean text holds Latin names, digits and quotes too, and a piece learned from those would change English.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from fontTools.unicodedata import script, script_extension, script_name

from ..corpus.indexing.counting import Batch, character_counts
from ..corpus.indexing.index import Index, weighted_counts
from ..tokenizer.vocabulary import Vocabulary

_OWN_SHARE = 0.25  # of the bytes of a text's letters; with less, a script is only quoted in it


def count_by_character(batches: Iterable[Batch]) -> dict[str, int]:
    counts = character_counts(batches)
    return {chr(code): int(counts[code]) for code in np.flatnonzero(counts)}


def _shares(counts: Mapping[str, int]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for char, count in counts.items():
        if unicodedata.category(char)[0] in "LM":
            sizes[script(char)] += count * len(char.encode())
    return sizes


def new_script(
    model: Vocabulary, counts: Mapping[str, int], index: Index, weights: Mapping[str, float]
) -> tuple[set[bytes], str]:
    """The pairs of bytes of which each new piece must hold one, if any, and a note that says so.

    Those are the first two bytes of the other scripts' characters, since a piece may end inside one.
    """
    sample = slice(None, None, len(model) // 4000 + 1)
    pieces = b" ".join(map(model.spelling.read, model.names[sample], model.kinds[sample]))
    home = max(
        known := _shares(Counter(pieces.decode(errors="ignore"))), key=known.__getitem__, default="Latn"
    )

    def written_in_it(counts: Mapping[str, int]) -> bool:
        sizes = _shares(counts)
        return bool(sizes) and sizes[home] >= _OWN_SHARE * sizes.total()

    sources, name = np.array(index.corpus.sources), script_name(home)
    each = (weighted_counts(index, sources == one) for one in sources if weights.get(one, 1))
    starts = {
        char.encode()[:2]
        for char in counts
        if not script_extension(char) & {home, "Zyyy", "Zinh"} or unicodedata.east_asian_width(char) == "F"
    }
    if not starts or written_in_it(counts) or any(map(written_in_it, map(count_by_character, each))):
        return set(), f"The new text shares the model's main script, {name}: old text can get new ids too."
    return starts, (
        f"The new text is not in the model's main script, {name}, so each new piece holds some of another. "
        f"{name} text keeps its ids, with its digits and punctuation."
    )
