"""Files that are read in blocks give what they give row by row: the same documents, notes and errors."""

import csv
import io
import json
import random
import re
from unittest.mock import Mock

import pytest
import xxhash

import tokenizer_kit as tk
from tokenizer_kit.corpus.corpus import chunks
from tokenizer_kit.corpus.ingesting import from_lines
from tokenizer_kit.corpus.shards import hash_texts
from tokenizer_kit.read import blocks, lines, records
from tokenizer_kit.storage.arrays import joined

WORDS = [
    *["the", "ferry", "to", "Köln", "東京", "leaves", "🦉", "at", "7"],
    '"hi"',
    "a,b",
    "x\ny",
    "\r\n",
    "\t",
    "\\",
    "\0",
]
PROSE = "Some other text that runs on for a long while, and that nobody would want to lose. " * 3
ODD_JSON = [
    *(b"", b"\r", b"  ", b"null", b"[1]", b'"a string"', b"{", b"{}", b'{"id": 1}', b'{"text": null}'),
    *(b'{"text": ""}', b'{"text": 5}', b'{"text": ["a", "b"]}', b'{"text": "a", "text": "b"}'),
    *(b'{"text": "a"}{"text": "b"}', b'{"text": "a"}{"text": "b"}\n', b'{"text":\n"a"}', b' {"text": "a"} '),
    *(b'{"text": "\\ud800"}', b'{"text": "\\udc00 a"}', b'{"text": "\xff"}', b'{"text": "a\tb"}'),
    *(b'\xef\xbb\xbf{"text": "a"}', b'{"text": "a",}', b'{"id": NaN, "text": "a"}', b'{"te\\u0078t": "a"}'),
    *(b'{"id": "one", "text": "a"}', b'{"id": 01, "text": "a"}', b'{"id": tru, "text": "a"}'),
    *(b'{"id": 1e999, "text": "a"}', b'{"note": "\xff", "text": "a"}', b'{"note": "\\x", "text": "a"}'),
    *(b'{"text": "a", "x": [1,]}', b'{"text": "a"\r}', b'{"text": "a"}\r{"text": "b"}', b'{"text": "a"}}'),
    *(b'{"split": "test", "text": "a"}', b'{"split": 1, "text": "a"}', b'{"text": "a" "id": 1}'),
    b'{"text": "a", "x": ' + b"[" * 99_999 + b"]" * 99_999 + b"}",
    *(json.dumps(row).encode() for row in ({"body": PROSE}, {"note": PROSE}, {"text": "a", "answer": PROSE})),
    b"\n".join([json.dumps({"text": "a", "note": PROSE + str(n)}).encode() for n in range(60)]),
]
ODD_CSV = [
    *(b"", b"\r", b"  ", b",,,", b"1,a", b"1,a,,train,x", b"1,a,,train,", b'1,5" disk,,train', b"1,,,train"),
    *(b'1,"a"b,,train', b'1,"a,,train', b"1,a\rb,,train", b'1,"a\rb",,train', b"1,\xff,,train", b"1,a,,test"),
    *(b"id,text,note,split", b"\xef\xbb\xbf1,a,,train", b'1, "a",,train', b'1,"",,train', b"1,NA,,train"),
    *(b'1,"\n\n",,train', b"1,a,,train\r\r", b"1,text,,train"),
    b"\n".join(f'1,a,"{PROSE}{n}",train'.encode() for n in range(60)),
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 700)


def sentences(seed, count=330):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(2, 9))) for _ in range(count)]


def outcome(path, workdir, **options):
    try:
        corpus = tk.ingest(path, workdir=workdir, **options)
    except tk.InputError as error:
        return re.sub(r" \(.*?\)", "", str(error))  # A parser's own words depend on the line's end.
    return [chunk.table().to_pydict() for chunk in chunks(corpus)], corpus.skipped().to_dict()


def assert_blocks_equal_rows(path, monkeypatch, **options):
    monkeypatch.setattr(blocks, "_as_strings", taken := Mock(wraps=blocks._as_strings))
    fast = outcome(path, path.with_name("fast"), threads=2, **options)
    with monkeypatch.context() as patch:
        patch.setattr(from_lines, "in_blocks", lambda rows, *_: rows)
        assert fast == outcome(path, path.with_name("slow"), threads=1, **options)
    assert taken.called


OPTIONS = pytest.mark.parametrize(
    "options", [{}, {"on_error": "skip"}, {"on_error": "replace", "text_column": "text"}], ids=str
)


@OPTIONS
@pytest.mark.parametrize("number", range(len(ODD_JSON)))
def test_json_lines_with_an_odd_row(number, options, tmp_path, monkeypatch):
    rows = [{"id": n, "text": text, "note": "", "split": "train"} for n, text in enumerate(sentences(number))]
    content = [json.dumps(row, ensure_ascii=number % 2).encode() for row in rows]
    content.insert(290, ODD_JSON[number])
    (path := tmp_path / "a.jsonl").write_bytes([b"\n", b"\r\n"][number % 3 == 0].join(content))
    assert_blocks_equal_rows(path, monkeypatch, **options)


def written(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue().encode()


@OPTIONS
@pytest.mark.parametrize("number", range(len(ODD_CSV)))
def test_a_table_with_an_odd_row(number, options, tmp_path, monkeypatch):
    rows = [["id", "text", "note", "split"], *([n, text, "", "train"] for n, text in enumerate(sentences(0)))]
    content = (
        b"\xef\xbb\xbf" * (number % 2) + written(rows[:290]) + ODD_CSV[number] + b"\n" + written(rows[290:])
    )
    (path := tmp_path / "a.csv").write_bytes(content)
    assert_blocks_equal_rows(path, monkeypatch, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("width", [1, 2])
def test_tables_give_what_was_written(delimiter, width, encoding, tmp_path, monkeypatch):
    texts = [text.replace("\t", " ") for text in sentences(1, 900)]
    texts[400:] = [f"\ufeff{text}" if n == 450 else text for n, text in enumerate(texts[400:])]
    rows = [[text, "x"][:width] for text in ["text", *texts]]
    path = tmp_path / ("a.tsv" if delimiter == "\t" else "a.csv")
    path.write_bytes(written(rows, delimiter=delimiter if width > 1 else ",").decode().encode(encoding))
    assert_blocks_equal_rows(path, monkeypatch, encoding=encoding)
    if width > 1 or delimiter == ",":
        assert list(tk.ingest(path, encoding=encoding).texts()) == texts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_long_text_file_is_cut_after_whole_lines(encoding, end, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "WHOLE_FILE_BYTES", 2000)
    monkeypatch.setattr(records, "PIECE_BYTES", 300)
    text = "\n".join(sentences(2)).replace("\r", "").replace("\0", "") + "\n" + "x" * 3000
    (path := tmp_path / "a.txt").write_bytes(text.replace("\n", end).encode(encoding))
    pieces = {1: ""}
    for row, line in enumerate(io.StringIO(text), 1):
        last = max(pieces)
        pieces |= {row: line} if len(pieces[last].encode()) >= 300 else {last: pieces[last] + line}
    by_line = {row: line for row, line in enumerate(text.split("\n"), 1) if line}
    for unit, expected in [(None, pieces), ("line", by_line), ("file", {1: text})]:
        corpus = tk.ingest(path, text_unit=unit, encoding=encoding.removesuffix("-sig"))
        found = chunks(corpus)[0].table().to_pydict()
        assert dict(zip(found["row"], found["text"], strict=True)) == expected


def test_the_shards_of_a_large_file_do_not_depend_on_the_threads(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in sentences(3, 4000)))
    stored = []
    for threads in (1, 4):
        corpus = tk.ingest(path, workdir=tmp_path / str(threads), threads=threads, shard_bytes=9000)
        stored.append({file.name: file.read_bytes() for file in corpus.workdir.glob("shards/*/*")})
    assert stored[0] == stored[1] and len(stored[0]) > 9


@pytest.mark.parametrize("seed", [0, 1])
def test_short_texts_get_the_hashes_of_xxhash(seed):
    rng = random.Random(seed)
    texts = [rng.randbytes(size) for _ in range(20) for size in [*range(260), 5]]
    expected = [xxhash.xxh3_64_intdigest(text, seed) for text in texts]
    assert hash_texts(joined(texts)[3:], seed).tolist() == expected[3:]


def test_the_name_of_another_column_need_not_be_utf8(tmp_path):
    (path := tmp_path / "latin.csv").write_bytes(b"text,caf\xe9\n" + b"the ferry,1\n" * 400)
    assert list(tk.ingest(path, workdir=tmp_path / "work").texts()) == ["the ferry"] * 400
