"""Decides which pieces `extend` may add, so that the text which a model knows keeps its ids.

Turkish text holds English names, digits and quotes too, and a piece learned from those would reach the model
in its English as a token that it has never seen.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..corpus.corpus import Corpus
from ..corpus.indexing.counting import character_counts, count_segments
from ..corpus.indexing.index import Index, weighted_counts
from ..corpus.ingesting.ingest import ingest
from ..corpus.measuring.selection import choose_text
from ..corpus.sample import sample_files
from ..storage.arrays import offsets_of, to_numpy
from ..storage.stages import resolve_workdir
from ..tokenizer.batches import as_texts
from ..tokenizer.cutting.rule import Rule
from ..tokenizer.formats.json_steps import parsed
from ..tokenizer.vocabulary import Json, Vocabulary
from ..training.merging.growing import segment_encoder

KEPT_BYTES = 8_000_000
_RATIO = 10
_ALLOWANCE = 0.001  # of the kept text's tokens, for all new pieces together
_GAP = b"\xff"  # between segments; no UTF-8 has it
_NOT_LATIN = re.compile(rb"[\xcc-\xe1\xe3-\xf4]|\xe2[\xb0-\xb7]|\xe2\x80[\x8b-\x8d]")  # a script, or a joiner


def built_in_text(workdir: str | Path | None) -> Corpus:
    """The sample's English and code, which stand in for what a model was trained on.

    >>> nb.built_in_text(corpus.workdir).sources
    ('code', 'english')
    """
    files = sample_files(resolve_workdir(workdir))
    return ingest({name: files[name] for name in ("code", "english")}, workdir=workdir)


def read_texts(text: Any, size: int | None, split: str | None = "train", equal: bool = True) -> list[str]:
    """About `size` bytes of a corpus, a dict of lists or a list, without empty texts."""
    sources = text if isinstance(text, Corpus | dict) else {"texts": text}
    chosen = choose_text(sources, split=split, max_bytes=size, equal=equal)
    return [text for batch in chosen.batches() for text in batch.to_pylist() if text]


def has_latin_source(index: Index, weights: dict[str, float]) -> bool:
    """Whether a source is written in Latin letters. Others only quote them, in names that `keep` may lack."""
    factors = np.diag([weights.get(source, 1) > 0 for source in index.corpus.sources])
    counts = (character_counts(weighted_counts(index, row), 256) for row in factors)
    return any(3 * one[ord("A") : ord("z") + 1].sum() > one[128:].sum() for one in counts)


class Guard:
    """`cuts` are pre-tokenizers that `model` was trained with, and no longer applies."""

    def __init__(self, model: Vocabulary, rule: Rule, kept: list[str], cuts: list[Json], latin: bool) -> None:
        self._latin = latin or not kept  # whether a piece may hold no other script
        self.refused: dict[bytes, float] = {}  # for the kept text's sake, with their uses per byte
        self._cuts = [parsed("pre_tokenizer", dict(step)).pre_tokenizer.pre_tokenize_str for step in cuts]
        self._shapes = {"0"} if kept else {"0", *map(_shape, model.pieces)}
        pieces, encode, ids, counts = [*model.pieces, _GAP], segment_encoder(model), [], []
        for segments, weights in count_segments(rule, [as_texts(kept)]):
            rows = encode(segments)
            offsets = to_numpy(rows.offsets)
            ids += np.insert(to_numpy(rows.flatten()), offsets[1:], -1).tolist()
            counts += np.repeat(weights, np.diff(offsets) + 1).tolist()
        parts = [pieces[id] for id in ids]
        edges = offsets_of(np.array([*map(len, parts)], np.int64))
        self._data = np.frombuffer(b"".join(parts), np.uint8)
        self._counts = np.repeat(np.array(counts, np.int64), np.diff(edges))
        self._bytes = sum(len(text.encode()) for text in kept)
        self._left = self._allowance = _ALLOWANCE * sum(np.compress(np.array(ids) >= 0, counts))
        # BPE joins whole tokens. WordPiece goes on from the end of one, and Unigram starts anywhere.
        on_edge, anywhere = np.isin(np.arange(len(self._data) + 1), edges), np.ones(len(self._data) + 1, bool)
        starts = (anywhere if model.model_type == "unigram" else on_edge)[:-1]
        self._ends = on_edge if model.model_type == "bpe" else anywhere
        self._places = [np.flatnonzero(starts & (self._data == byte)) for byte in range(256)]

    def restart(self) -> None:
        self._left = self._allowance

    def admit(self, piece: bytes, rate: float) -> bool:
        """Whether to add a piece that the new text uses `rate` times per byte."""
        text = piece.decode(errors="ignore")
        if _shape(piece) not in (None, *self._shapes) or any(len(cut(text)) > 1 for cut in self._cuts):
            return False
        places = self._places[piece[0]]
        for step, byte in enumerate(piece[1:], 1):
            places = places[self._data[places + step] == byte]
        uses = self._counts[places[self._ends[places + len(piece)]]].sum()
        too_common = _RATIO * uses > rate * self._bytes or uses > self._left
        if too_common or not (self._latin or _NOT_LATIN.search(piece)):
            self.refused.setdefault(piece, rate)
            return False
        self._left -= uses
        return True


def _shape(piece: bytes) -> str | None:
    """How a piece joins digits, such as " 0000" or "x0". It is None without any."""
    text = piece.decode(errors="replace")
    return re.sub(r"\d", "0", re.sub(r"[^\d ]+", "x", text)) if re.search(r"\d", text) else None
