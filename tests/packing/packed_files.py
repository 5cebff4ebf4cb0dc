"""A small corpus and tokenizer, and plain readers of what `pack` writes."""

import struct

import numpy as np
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tokenizer_kit.packing import building, flat, parquet

SOURCES = {"one": prose(1, 40) + HARD, "two": [text[:n] for n, text in enumerate(prose(2, 90), 1)]}
SPLITS = {"train": "train", "val": "held_out"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("corpus"), SOURCES, held_out=0.2, shard_bytes=3000)


@pytest.fixture(scope="module")
def tok(corpus):
    return tk.train(tk.build_index(corpus), vocab_size=400)


@pytest.fixture
def small_parts(monkeypatch):
    """Makes the small corpus span several tasks, blocks, shards and row groups."""
    monkeypatch.setattr(building, "TASK_BYTES", 5000)
    monkeypatch.setattr(flat, "BLOCK_TOKENS", 2000)
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", 1500)
    monkeypatch.setattr(flat, "INDEX_ROWS", 7)
    monkeypatch.setattr(parquet, "GROUP_TOKENS", 500)


def expected(tok, corpus, split, before=(), after=(2,)):
    return [[*before, *tok.encode(text), *after] for text in corpus.texts(SPLITS[split])]


def documents(packed, split):
    return [packed.document(split, number).tolist() for number in range(len(packed.lengths(split)))]


def contents(folder):
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


def parquet_rows(folder, split):
    return [row for path in sorted(folder.glob(f"{split}-*")) for row in pq.read_table(path).to_pylist()]


def llmc_shards(folder, split, dtype):
    files = [path.read_bytes() for path in sorted(folder.glob(f"{split}_*.bin"))]
    return [
        (struct.unpack("<256i", data[:1024]), np.frombuffer(data[1024:], dtype).tolist()) for data in files
    ]
