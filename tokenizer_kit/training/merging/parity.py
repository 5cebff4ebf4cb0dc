"""Parity-aware BPE: each merge is the best one for the source that is worst served so far.

As in Foroutan et al. (2025), merges are learned from the training text, and a parallel development set says
which language needs the next. Without one, the training text stands in, and its content is estimated.
"""

import bz2
from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from ...corpus.corpus import SUPPLEMENTAL
from ...corpus.indexing.counting import by_frequency, count_characters, count_segments
from ...corpus.indexing.index import Index, weighted_counts
from ...errors import OptionError
from ...storage.arrays import text_buffers, text_bytes
from ..budget import fit_segments, segment_budget
from ..mixture import sample_source, source_bytes
from ..recipe import Recipe
from .loop import Merger, covering, load_segments

COVERAGE = 0.9995  # of each source's characters, unless the recipe says otherwise
BLOCK = 100_000  # characters compressed at a time, lest a large source look more redundant than a small one
TRACKING = 2  # times the memory, since every pair is tracked
BLOCKS, SAMPLE_BYTES = 10, 10_000_000


class Parity:
    """A `Merger` for each source, over shared symbols. A source's need is its tokens per unit of content."""

    def __init__(self, index: Index, recipe: Recipe, merges: int) -> None:
        sizes = source_bytes(index)
        names = [name for name, size in sizes.items() if size and recipe.weights.get(name, 1)]
        languages, self.notes = _languages(recipe, names)
        share = segment_budget(recipe.memory_limit) // (TRACKING * len(names))
        sources, self.left_out = [], 0.0
        for name in names:
            batches, left_out = fit_segments(
                partial(weighted_counts, index, np.array([name == other for other in sizes])), share
            )
            sources.append(batches)
            self.left_out += left_out * sizes[name] / sum(map(sizes.__getitem__, names))
        self.segments = load_segments((batch for batches in sources for batch in batches), recipe.units)
        self.alphabet: set[str] = set()
        coverage = recipe.character_coverage or (COVERAGE if recipe.byte_fallback else 1)
        self._mergers, tokens, start = [], [], 0
        for batches in sources:
            counts = np.zeros(recipe.units, np.int64)
            cells = sum(count_characters(*text_buffers(texts), n, counts) + len(n) for texts, n in batches)
            codes = by_frequency(counts)
            self.alphabet.update(covering([*map(chr, codes)], counts[codes].tolist(), coverage))
            own = self.segments.cells[start : start + cells + 1]
            self._mergers.append(Merger(own, len(self.segments.symbols) + 1, merges, track_all=True))
            tokens.append(counts.sum())
            start += cells
        densities = [_density(index, name) for name in names]
        content = [sizes[name] * density for name, density in zip(names, densities, strict=True)]
        translated = {at: languages[name] for at, name in enumerate(names) if name in languages}
        shared = sum(text_bytes(texts) * densities[at] for at, texts in translated.items())
        self._developed: dict[int, _Development] = {}
        for at, texts in translated.items():
            self._developed[at] = _Development(texts, recipe, self.segments.symbols, merges)
            tokens[at], content[at] = self._developed[at].tokens(self.alphabet), shared / len(translated)
            densities[at] = content[at] / text_bytes(texts)
        self.content_per_byte = dict(zip(names, densities, strict=True))
        self._tokens, self._content = np.array(tokens), np.array(content)

    def pop(self) -> tuple[int, int, int] | None:
        for source in np.argsort(-self._tokens / self._content, kind="stable"):
            if best := self._mergers[source].pop():
                return best
        return None

    def merge(self, left: int, right: int) -> None:
        saved = [merger.merge(left, right) for merger in self._mergers]
        for source, text in self._developed.items():
            saved[source] = text.merge(left, right)
        self._tokens -= saved


class _Development:
    """A text that undergoes the merges and has no part in them. Its symbols have numbers of their own."""

    def __init__(self, texts: pa.LargeStringArray, recipe: Recipe, symbols: list[str], merges: int) -> None:
        own = load_segments(count_segments(recipe.rule, [texts]), recipe.units)
        self._counts = dict(zip(own.symbols, own.counts, strict=True))
        self._spelled = recipe.byte_fallback and not recipe.byte_level
        numbers = {text: number for number, text in enumerate(own.symbols, 1)}
        self._numbers = [0, *(numbers.get(text, 0) for text in symbols)]  # by shared symbol; 0 if absent
        self._last = len(own.symbols)
        self._merger = Merger(own.cells, self._last + 1, merges, track_all=True, weights=own.weights)

    def tokens(self, alphabet: set[str]) -> int:
        """Before any merge."""
        return sum(
            count * (len(text.encode()) if self._spelled and text not in alphabet else 1)
            for text, count in self._counts.items()
        )

    def merge(self, left: int, right: int) -> int:
        """Returns the tokens saved."""
        left, right = self._numbers[left], self._numbers[right]
        self._last += bool(left and right)
        self._numbers.append(self._last if left and right else 0)
        return self._merger.merge(left, right) if left and right else 0


def _languages(recipe: Recipe, sources: list[str]) -> tuple[Mapping[str, pa.LargeStringArray], list[str]]:
    """The parallel text, and notes on the names that only it or only the corpus has."""
    if recipe.parallel is None:
        return {}, []
    languages = recipe.parallel.languages
    if sum(name in languages for name in sources) < 2:
        found = f"its languages ({', '.join(languages):.200})"
        raise OptionError(f"parallel: {found} must include two of the sources ({', '.join(sources):.200}).")
    odd = sorted({*sources} - {*languages, SUPPLEMENTAL} | {*languages} - {*sources})
    note = f"parallel had no effect on {', '.join(odd):.200}, which only it or only the training text has."
    return languages, [note] * bool(odd)


def _density(index: Index, source: str) -> float:
    """Content per byte, by bzip2. Translations differ threefold in bytes, but little once compressed."""
    sample = sample_source(index, source, SAMPLE_BYTES)
    # Copies share a hash, so a sample holds all or none of them, and would look far too redundant.
    text = "".join(dict.fromkeys(sample.to_pylist()))
    blocks = [text[start : start + BLOCK] for start in range(0, len(text), max(BLOCK, len(text) // BLOCKS))]
    return sum(map(_compressed_size, blocks)) / sum(len(block.encode()) for block in blocks)


def _compressed_size(text: str) -> int:
    """Characters are numbered by frequency first, or scripts that are long in UTF-8 would count for more."""
    ranks = {ord(character): rank for rank, (character, _) in enumerate(Counter(text).most_common())}
    return len(bz2.compress(text.translate(ranks).encode(errors="surrogatepass")))
