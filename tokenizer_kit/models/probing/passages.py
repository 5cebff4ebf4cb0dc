"""The text of a probe. It is cut by bytes before any tokenizer sees it, so all models get the same.

Passages are the rows of a DataFrame: `text` and `bytes`, and the `source` and `hash` of their document.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from ...corpus.corpus import Chunk, Corpus, choose_rows, chunks
from ...corpus.measuring.unseen import unseen
from ...errors import InputError, OptionError
from ...lazy import pd
from ...storage.arrays import Array, to_arrow
from ...tokenizer.base import Tokenizer
from ...tokenizer.comparison import first_difference

TRAIN_BYTES = 2_000_000
MAX_LOST = 0.02  # of the measured bytes; up to this, the passages are left out for all tokenizers
_ROUNDS = 32
# Passages are drawn from this much more text than is needed, so that a few long documents are not all of it.
_SPARE_TRAINING, _SPARE_HELD_OUT = 32_000_000, 4_000_000


def cut(text: str, size: int) -> Iterator[str]:
    """Parts of at most `size` bytes. Each ends at a line end or else a space, if its second half has one.

    White space at their ends is dropped, since tokenizers that imply a first space cannot tell it apart.
    """
    data, start = text.encode(), 0
    while start < len(data):
        stop = start + size
        if stop < len(data):
            gaps = (data.rfind(gap, start + size // 2, stop + 1) for gap in (b"\n", b" "))
            stop = next((at for at in gaps if at > 0), stop)
            while data[stop] & 0xC0 == 0x80:
                stop -= 1
        if part := data[start:stop].decode().strip():
            yield part
        start = stop


def training_text(corpus: Corpus, train_bytes: int | None, context_bytes: int) -> pd.DataFrame:
    """An even sample of the corpus's training text. None is `TRAIN_BYTES`, or all if there is less."""
    wanted = TRAIN_BYTES if train_bytes is None else train_bytes
    pool = _pool(chunks(corpus, "train"), wanted, _SPARE_TRAINING, context_bytes)
    if (found := pool["bytes"].sum()) < (train_bytes or 1):
        raise OptionError(
            f"train_bytes={wanted:,} is more than the corpus's {found:,} bytes of training text, and no "
            "model reads a text twice. Give that at most, a larger corpus, or a lower held_out."
        )
    return _sample(pool, wanted)


def held_out_text(corpus: Corpus, max_bytes: int, context_bytes: int) -> pd.DataFrame:
    """In the corpus's order. Sources share `max_bytes` equally, and keep one passage at least."""
    new = unseen(corpus, [corpus]).corpus
    share, spare = (max(1, size // len(corpus.sources)) for size in (max_bytes, _SPARE_HELD_OUT))
    pools = (_pool(chunks(new, "held_out", name), share, spare, context_bytes) for name in corpus.sources)
    parts = [_sample(pool, share) for pool in pools if len(pool)]
    if not parts:
        raise InputError(
            "The corpus has no held-out text to measure on. Ingest it with a higher held_out, or cut "
            "text files into documents with text_unit."
        )
    return pd.concat(parts, ignore_index=True)


def find_comparable(held: pd.DataFrame, corpus: Corpus, named: Mapping[str, Tokenizer]) -> tuple[Array, str]:
    """Which passages no tokenizer was trained on and all give back, and what to call their split."""
    new = unseen(corpus, [corpus, *named.values()])
    keep = chunks(new.corpus)[0].held_out(held["hash"].to_numpy(np.uint64))
    if not keep.any():
        raise InputError(
            "One of the tokenizers was trained on all of the held-out text. Train it on this corpus, "
            "which leaves that text out, or give a corpus that is new to it."
        )
    texts, sizes = held["text"].tolist(), held["bytes"].to_numpy()
    for name, tok in named.items():
        back = tok.decode_batch(tok.encode_batch(texts, threads=1))
        lost = np.array([one != other for one, other in zip(texts, back, strict=True)])
        if (share := sizes[lost].sum() / sizes.sum()) > MAX_LOST or not (keep := keep & ~lost).any():
            pair = texts[lost.argmax()], back[lost.argmax()]
            at = first_difference(*pair)
            was, now = (text[max(0, at - 15) : at + 15] for text in pair)
            raise InputError(
                f"The tokenizer {name!r} changes or loses text in {share:.0%} of the held-out passages: "
                f"{was!r} comes back as {now!r}. What is lost costs no bits, so its figures would not be "
                "comparable. Leave it out, or train it with byte_fallback and without normalization."
            )
    return keep, new.name


def steps_of(sizes: Array, batch_bytes: int, seed: int) -> list[Array]:
    """The places of each step's passages. A seed shuffles them alike for every tokenizer.

    A small model favours what it read last, so each round takes one of every few neighbouring passages, and
    has the mixture of the whole.
    """
    chance = np.random.default_rng(seed)
    rounds = chance.random((len(sizes) // _ROUNDS + 1, _ROUNDS)).argsort().ravel()[: len(sizes)]
    order = np.lexsort((chance.random(len(sizes)), rounds))
    step = (np.cumsum(sizes[order]) - sizes[order]) // batch_bytes
    return np.split(order, np.flatnonzero(np.diff(step)) + 1) if len(sizes) else []


def _pool(every: list[Chunk], wanted: int, spare: int, size: int) -> pd.DataFrame:
    """The passages of the documents with the lowest hashes: `wanted` bytes at least, if there are so many."""
    budget = wanted + wanted // 8 + spare
    while True:
        rows = (
            (part, len(part.encode()), chunk.source, document["hash"])
            for chunk, places in choose_rows(every, budget)
            for document in chunk.table(["text"]).take(to_arrow(places)).to_pylist()
            for part in cut(document["text"], size)
        )
        pool = pd.DataFrame(rows, columns=["text", "bytes", "source", "hash"])
        if pool["bytes"].sum() >= wanted or budget >= sum(chunk.bytes for chunk in every):
            return pool
        budget *= 4


def _sample(pool: pd.DataFrame, wanted: int) -> pd.DataFrame:
    """Random passages that fit in `wanted` bytes, in their order: one at least, unless that is 0."""
    shuffled = pool.iloc[np.random.default_rng(0).permutation(len(pool))]
    return shuffled.head(max(int(wanted > 0), (shuffled["bytes"].cumsum() <= wanted).sum())).sort_index()
