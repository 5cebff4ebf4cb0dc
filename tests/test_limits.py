"""The stated limits. Those of hundreds of megabytes are lowered, to keep the tests quick."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tests.texts import prose
from tokenizer_kit.corpus import shards
from tokenizer_kit.corpus.ingesting import readers
from tokenizer_kit.read import columnar, delimited, lines, records
from tokenizer_kit.read import files as limits
from tokenizer_kit.tokenizer import batches
from tokenizer_kit.tokenizer.bulk import driver as bulk

MOST = 50_000


@pytest.fixture
def lowered(monkeypatch):
    for module in (delimited, lines, readers, records):
        monkeypatch.setattr(module, "MAX_DOCUMENT_BYTES", MOST)
    for module in (columnar, limits, lines):
        monkeypatch.setattr(module, "FREE_EXPANSION_BYTES", MOST)


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("name", "content", "unit", "told"),
    [
        ("a.txt", "a" * 2 * MOST, None, "a line of over"),
        ("a.jsonl.gz", gzip.compress(json.dumps({"text": "a" * 2 * MOST}).encode()), None, "a line of over"),
        ("a.txt", "a\n" * MOST, "file", "row 1: a document of over"),
        ("a.txt", "b\n\n" + "a\n" * MOST, "paragraph", "row 3: a document of over"),
        ("a.txt", "é\n" * (MOST // 2), "file", "row 1: a document of over"),
        ("a.csv", 'text\n"' + "a\n" * MOST + '"', None, "row 2 has a field of over"),
        ("a.json", "[\n" + '"a",\n' * MOST + '"a"]', None, "Save it as JSON Lines"),
    ],
    ids=range(7),
)
def test_what_is_too_long_is_refused(lowered, monkeypatch, tmp_path, name, content, unit, told):
    monkeypatch.setattr(limits, "MAX_EXPANSION", 10**6)
    monkeypatch.setattr(lines, "LOOK_AHEAD_BYTES", -1)  # its blocks exceed this limit
    with pytest.raises(tk.InputError, match=told):
        tk.ingest(written(tmp_path / name, content), text_unit=unit)


@pytest.mark.parametrize("name", ["a.txt", "a.parquet"])
def test_a_document_at_the_limit_stays_whole_and_a_longer_one_is_counted(lowered, tmp_path, name):
    fits = "a\n" * (MOST // 2 - 1) + "ab"
    texts = [fits, fits + "\nc", "last"]
    if name == "a.txt":
        written(tmp_path / name, "\n\n".join(texts))
    else:
        pq.write_table(pa.table({"text": [None, *texts]}), tmp_path / name)
    corpus = tk.ingest(tmp_path / name, text_unit="paragraph", on_error="skip")
    assert list(corpus.texts()) == [fits, "last"]
    assert "a document of over 200 MB" in set(corpus.skipped()["reason"])


@pytest.mark.parametrize("name", ["a.txt", "a.parquet"])
def test_a_long_document_is_read_alone_or_refused_within_memory_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(shards, "COPIES", 5000)  # so 1 GB has room for 100 KB, and 800 MB for 60 KB
    text = "a " * 40_000
    pq.write_table(pa.table({"text": [text]}), tmp_path / "a.parquet")
    written(tmp_path / "a.txt", text)
    with pytest.raises(tk.OptionError, match="Raise memory_limit"):
        tk.ingest(tmp_path / name, memory_limit="800MB", on_error="skip")
    corpus = tk.ingest(tmp_path / name, memory_limit="1GB", threads=2)
    assert list(tk.clean(corpus, memory_limit="1GB").texts()) == [text]
    with pytest.raises(tk.OptionError, match="Raise memory_limit"):
        tk.clean(corpus, memory_limit="800MB")


def test_a_small_file_that_expands_past_the_real_limit_is_refused(tmp_path):
    with pa.CompressedOutputStream(str(tmp_path / "a.txt.zst"), "zstd") as file:
        for _ in range(110):
            file.write(b"a\n" * 500_000)
    with pytest.raises(tk.InputError, match="expands to over 500 times"):
        tk.ingest(tmp_path / "a.txt.zst", text_unit="line")


def test_only_text_that_expands_too_much_is_refused(lowered, tmp_path):
    text = "\n".join(prose(1, documents=300))
    assert len(text) > MOST
    path = written(tmp_path / "a.txt.gz", gzip.compress(text.encode()))
    assert "".join(tk.ingest(path, text_unit="line").texts()) == text.replace("\n", "")
    table = pa.table({"text": ["a"], "padding": ["a" * 20 * MOST]})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd", write_statistics=False)
    assert list(tk.ingest(tmp_path / "a.parquet").texts()) == ["a"]
    with pytest.raises(tk.InputError, match="expands"):
        tk.ingest(tmp_path / "a.parquet", text_column="padding")


@pytest.mark.parametrize("depth", [101, 900, 100_000])
def test_deep_json_is_a_bad_row(tmp_path, depth):
    rows = ['{"text": ' + "[" * n + '"a"' + "]" * n + "}" for n in (100, depth)]
    path = written(tmp_path / "a.jsonl", "\n".join(['{"text": "b"}', *rows]))
    with pytest.raises(tk.InputError, match=r"row 3: .*too deep"):
        tk.ingest(path)
    assert list(tk.ingest(path, on_error="skip").texts()) == ["b", "a"]


@pytest.mark.parametrize("field", ["text", "body"])
@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a": ', "}")])
def test_text_that_is_nested_too_deeply_names_the_limit(tmp_path, field, brackets):
    row = f'{{"{field}": {brackets[0] * 150}"Some text."{brackets[1] * 150}}}'
    with pytest.raises(tk.InputError, match="over 100 levels"):
        tk.ingest(written(tmp_path / "a.jsonl", row))


@pytest.mark.parametrize(
    ("name", "unit", "times", "told"),
    [
        ("vocab.txt", b"a\n", 5_000_001, "over 5,000,000 pieces"),
        ("a.model", b"\x0a\x03\x0a\x01a", 5_000_001, "over 5,000,000 pieces"),
        ("a.json", b"[],", 10_000_001, "over 20,000,000 JSON values"),
        ("a.json", b'{"a":', 100_000, "recursion"),
        ("manifest.json", b'{"format_version":', 100_000, "deep|damaged"),
    ],
)
def test_load_refuses_huge_and_deep_files(tmp_path, name, unit, times, told):
    path = written(tmp_path / name, unit * times)
    with pytest.raises(tk.KitError, match=told):
        tk.load(tmp_path if name == "manifest.json" else path)


def test_one_text_has_a_limit_and_a_batch_has_none(tmp_path, monkeypatch):
    index = tk.build_index(
        tk.ingest(written(tmp_path / "a.txt", "\n".join(prose(1, documents=20))), held_out=0),
        normalization="nfkc",
    )
    with pytest.raises(tk.OptionError, match="2000000"):
        tk.train(index, vocab_size=2_000_001)
    tok = tk.train(index, vocab_size=400)
    monkeypatch.setattr(batches, "MAX_TEXT_BYTES", 100)
    monkeypatch.setattr(bulk, "MAX_PART_BYTES", 1000)
    assert tok.encode_batch(["a" * 100] * 3).to_pylist() == [tok.encode("a" * 100)] * 3
    with pytest.raises(tk.InputError, match=r"texts\[1\] is over"):
        tok.encode_batch(["a", "é" * 51])
    with pytest.raises(tk.InputError, match="The text is over"):
        tok.encode("é" * 51)
    with pytest.raises(tk.InputError, match="when it is normalized"):
        tok.encode_batch(["\ufdfa" * 33])
