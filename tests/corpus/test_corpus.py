"""Splits, samples and tables, against plain Python."""

import json
import os
import pickle
import random

import pytest
from xxhash import xxh3_64_intdigest

import tokenizer_kit as tk
from tokenizer_kit.corpus.corpus import chunks, sample_texts
from tokenizer_kit.corpus.measuring.selection import choose_text

RANDOM = random.Random(0)
TEXTS = [f"é{RANDOM.randrange(200)}" * RANDOM.choice([1, 2, 30]) for _ in range(400)]


def hashed(text):
    return xxh3_64_intdigest(text.encode())


def size(texts):
    return len("".join(texts).encode())


@pytest.fixture
def make(tmp_path):
    def ingest(sources, **options):
        for name, texts in sources.items():
            (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
        return tk.ingest({name: tmp_path / f"{name}.jsonl" for name in sources}, **options)

    return ingest


def test_the_split_follows_the_hash_and_spares_supplemental_text(make):
    corpus = make({"a": TEXTS, "supplemental": TEXTS[:40]}, held_out=0.25)
    held = [text for text in TEXTS if hashed(text) < 2**62 and text not in TEXTS[:40]]
    assert list(corpus.texts("held_out")) == held
    assert list(corpus.texts("train")) == [text for text in TEXTS + TEXTS[:40] if text not in held]
    assert corpus.summary().values.tolist() == [
        ["a", 1, 400, size(TEXTS), len(held), size(held), 0, 0, 0, 0, "text"],
        ["supplemental", 1, 40, size(TEXTS[:40]), 0, 0, 0, 0, 0, 0, "text"],
    ]
    assert corpus.lengths()["bytes"].tolist() == [len(text.encode()) for text in TEXTS + TEXTS[:40]]
    assert list(pickle.loads(pickle.dumps(corpus)).texts("held_out")) == held


@pytest.mark.parametrize("shard_bytes", [900, 10**6])
@pytest.mark.parametrize("budget", [200, 3000, 10**6])
def test_a_sample_is_the_lowest_hashes_in_input_order(make, shard_bytes, budget):
    corpus = make({"a": TEXTS, "supplemental": ["s" * 5000]}, held_out=0, shard_bytes=shard_bytes)
    order = sorted(range(len(TEXTS)), key=lambda n: hashed(TEXTS[n]))
    while size(TEXTS[n] for n in order) > budget:
        order.pop()
    found = {name: texts.to_pylist() for name, texts in sample_texts(corpus, "train", budget).items()}
    assert found == {"a": [TEXTS[n] for n in sorted(order)], "supplemental": ["s" * 5000]}


def test_reports_fall_back_on_training_text_and_say_so(make):
    kept = max(TEXTS, key=hashed)
    found = choose_text(make({"a": TEXTS, "b": [kept]}, held_out=0.25), max_bytes=1).read()
    assert {name: (texts.to_pylist(), label) for name, (texts, label) in found.items()} == {
        "a": ([min(TEXTS, key=hashed)], "held_out"),
        "b": ([kept], "train"),
    }


def test_a_chunk_knows_where_its_rows_came_from(make):
    [chunk] = chunks(make({"a": ["x", None, "é"]}))
    assert chunk.table().to_pylist()[1] == {
        "text": "é",
        "hash": hashed("é"),
        "bytes": 2,
        "file": "a.jsonl",
        "row": 3,
    }


def test_unknown_names_are_refused_at_once(make):
    corpus = make({"english": ["x"]})
    with pytest.raises(tk.OptionError, match="'held_out'"):
        corpus.texts("heldout")
    with pytest.raises(tk.OptionError, match="'english'"):
        corpus.texts(source="englsh")


def test_a_damaged_shard_is_never_read_as_text(make):
    corpus = make({"a": ["quick brown fox"]})
    path = chunks(corpus)[0].path
    path.write_bytes(path.read_bytes().replace(b"brown", b"green"))
    os.utime(path, (2**31 - 1, 2**31 - 1))
    with pytest.raises(tk.StorageError, match="damaged"):
        list(corpus.texts())
    assert list(make({"a": ["quick brown fox"]}).texts()) == ["quick brown fox"]


def test_plain_text_shards(make, tmp_path):
    corpus = make({"a": ["a\r\nb\\n", "cc", "dd"]}, held_out=0)

    def written(**options):
        paths = corpus.write_text(tmp_path / "out", overwrite=True, **options)
        assert paths == sorted((tmp_path / "out").glob("*.txt"))
        return [path.read_bytes() for path in paths]

    assert written(shard_bytes=6) == [b"a\r\nb\\n\n", b"cc\ndd\n"]
    assert written(line_ends="space") == [b"a b\\n\ncc\ndd\n"]
    assert written(line_ends="escape") == [b"a\\r\\nb\\\\n\ncc\ndd\n"]


def test_one_source_can_have_the_whole_budget(make):
    both = sample_texts(make({"a": TEXTS[:200], "b": TEXTS[200:]}), "train", 500, source="b")
    assert both == sample_texts(make({"b": TEXTS[200:]}), "train", 500)


def test_earlier_plain_text_outlives_a_write_that_fails(make, tmp_path):
    out = tmp_path / "out"
    make({"a": ["aa", "bb"]}, held_out=0).write_text(out, shard_bytes=3)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    corpus = make({"a": ["cc", "dd"], "b": ["ee"]}, held_out=0)
    chunks(corpus)[-1].path.unlink()
    with pytest.raises(tk.StorageError):
        corpus.write_text(out, shard_bytes=3, overwrite=True)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_plain_text_spares_the_users_files(make, tmp_path):
    name = "text-00000.txt"
    corpus, own = make({"a": ["aa"]}, held_out=0), tmp_path / ".download.partial"
    own.write_text("mine")
    corpus.write_text(tmp_path)[0].unlink()
    (tmp_path / "manifest.json").unlink()
    (tmp_path / name).write_text("mine")
    with pytest.raises(tk.StorageError, match=name):
        corpus.write_text(tmp_path)
    assert own.read_text() == (tmp_path / name).read_text() == "mine"
