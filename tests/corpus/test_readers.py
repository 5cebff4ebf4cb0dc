"""Each format, as tools and people write it."""

import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tokenizer_kit.corpus.ingesting.contents import ReadOptions
from tokenizer_kit.corpus.ingesting.readers import Reader
from tokenizer_kit.read.files import InputFile

AWKWARD = ["if ok:\n\tgo()\r\n\n", '  say "hi", go  ', "a\x00b", "\ufeffx\u00b2\U0001f984", "null", "NA"]


@pytest.fixture
def load(tmp_path):
    def ingest(name, content, **options):
        path = tmp_path / name
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tk.ingest(path, **options)

    return ingest


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def texts(corpus):
    return list(corpus.texts())


def notes(corpus):
    return corpus.skipped()[["row", "reason", "count"]].values.tolist()


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int32(), pa.string())],
    ids=str,
)
def test_every_string_type_gives_the_same_corpus(load, kind):
    corpus = load("a.parquet", {"text": pa.array(["x", None, "x", "", None, *AWKWARD], kind)}, batch_size=3)
    assert texts(corpus) == ["x", "x", *AWKWARD]
    assert notes(corpus) == [[2, "null", 2], [4, "empty text", 1]]
    assert corpus.summary()[["nulls", "empty"]].values.tolist() == [[2, 1]]


@pytest.mark.parametrize("packing", ["", ".gz", ".ZST"])
@pytest.mark.parametrize("extension", [".jsonl", ".CSV", ".tsv"])
def test_strings_survive_each_format_and_compression(tmp_path, extension, packing):
    plain = tmp_path / "plain"
    with plain.open("w", encoding="utf-8-sig", newline="") as file:
        if extension == ".jsonl":
            file.write(jsonl({"text": text} for text in AWKWARD))
        else:
            writer = csv.writer(file, delimiter="\t" if extension == ".tsv" else ",")
            writer.writerows([("id", "sentence"), *enumerate(AWKWARD)])
    path = tmp_path / f"a{extension}{packing}"
    with pa.output_stream(path, {"": None, ".gz": "gzip", ".ZST": "zstd"}[packing]) as file:
        file.write(plain.read_bytes())
    assert texts(tk.ingest(path)) == AWKWARD


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    ("row", "column", "expected"),
    [
        ({"text": "no", "Raw_Text": "yes"}, None, "yes"),
        ({"n": 1, "line": "yes"}, None, "yes"),
        ({"url": "no", "page_body": "yes"}, None, "yes"),
        ({"text": "no", "title": "yes"}, "title", "yes"),
        ({"text": "no", "a": {"n": 1, "b": {"c": "yes"}}}, "a.b.c", "yes"),
        ({"text": "no", "a.b": "yes"}, "a.b", "yes"),
        ({"id": "no", "m": [{"role": "user", "content": c} for c in "ab"]}, None, "a\nb"),
        ({"m": [{"from": "human", "value": "a"}]}, None, "a"),
        ({"m": [{"role": "u", "content": [{"type": "image"}, {"type": "text"}]}], "text": "t"}, None, "t"),
        ({"m": [{"role": "u", "content": [{"type": "text", "text": "a"}, {"type": "image"}]}]}, None, "a"),
    ],
)
def test_text_column(load, format, row, column, expected):
    content = jsonl([row]) if format == "jsonl" else {key: [value] for key, value in row.items()}
    assert texts(load(f"a.{format}", content, text_column=column)) == [expected]


@pytest.mark.parametrize(
    ("column", "message"),
    [(None, "cannot tell.*'title' .'a'., 'url'"), ("titel", "Did you mean 'title'"), ("n", "holds no text")],
)
def test_a_column_error_lists_the_columns(load, column, message):
    with pytest.raises(tk.InputError, match=rf"a\.parquet.*{message}"):
        load("a.parquet", {"title": ["a"], "url": ["b"], "n": [1]}, text_column=column)


def test_json_lines_with_a_long_row_mixed_types_blank_lines_and_a_bom(load):
    rows = [{"text": "x" * 5_000_000, "m": 1}, {"text": "2024-01-01", "m": [{}]}, {"m": None}]
    corpus = load("a.jsonl", "\ufeff" + jsonl(rows).replace("\n", "\r\n\r\n"))
    assert texts(corpus) == ["x" * 5_000_000, "2024-01-01"]
    assert notes(corpus) == [[5, "null", 1]]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(load, indent):
    assert texts(load("a.jsonl", json.dumps([{"text": "a"}, {"text": "b"}], indent=indent))) == ["a", "b"]


INVALID = {
    "a.parquet": {"text": pa.array([b"ok", b"caf\xe9"]).view(pa.string())},
    "a.jsonl": '{"text": "ok"}\n{"text": "caf\\ud83d"}\n',
    "b.jsonl": b'{"text": "ok"}\n{"text": "caf\xe9"}\n',
    "a.txt": b"ok\ncaf\xe9\n",
}


@pytest.mark.parametrize("name", INVALID)
def test_invalid_unicode_is_refused_replaced_or_skipped(load, name):
    with pytest.raises(tk.InputError, match=f"{name}, row 2: invalid Unicode.*on_error"):
        load(name, INVALID[name])
    unit = "line" if name == "a.txt" else None
    replaced = load(name, INVALID[name], on_error="replace", text_unit=unit)
    assert texts(replaced) == ["ok", "caf\ufffd"]
    assert replaced.summary()["replaced"].tolist() == [1]
    skipped = load(name, INVALID[name], on_error="skip", text_unit=unit)
    assert (texts(skipped), notes(skipped)) == (["ok"], [[2, "invalid Unicode", 1]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "ok"}\n{"text": "cut', "row 2: not valid JSON"),
        ("a.jsonl", '{"text": "ok"}\n{"text": 5}', "row 2: not text"),
        ("a.jsonl", '{"text": "ok"}\n{"body": "lost"}', "row 2: no text field"),
        ("a.csv", "id,text\n1,ok\n2,b,c\n", "row 3: wrong number of fields"),
    ],
)
def test_a_bad_row_is_named_or_skipped(load, name, content, message):
    with pytest.raises(tk.InputError, match=message):
        load(name, content)
    assert texts(load(name, content, on_error="skip")) == ["ok"]


@pytest.mark.parametrize("name", ["cut.parquet", "cut.jsonl.gz", "cut.jsonl.zst", "empty.txt", "empty.csv"])
def test_a_damaged_file_is_named_and_when_skipped_leaves_no_row(tmp_path, name):
    data, work = tmp_path / "data", tmp_path / "work"
    data.mkdir()
    (data / "good.txt").write_text("good")
    rows = jsonl({"text": f"row {n} " * 50} for n in range(3000)).encode()
    pq.write_table(pa.table({"text": ["a"]}), tmp_path / "whole")
    whole = {
        "cut.parquet": (tmp_path / "whole").read_bytes(),
        "cut.jsonl.gz": gzip.compress(rows),
        "cut.jsonl.zst": pa.compress(rows, "zstd", asbytes=True),
    }
    (data / name).write_bytes(whole.get(name, b"")[:-8])
    options = {"workdir": work, "shard_bytes": 100_000, "batch_size": 100}
    with pytest.raises(tk.InputError, match=name):
        tk.ingest(data, **options)
    assert not (work / "corpus").exists()
    corpus = tk.ingest(data, on_error="skip", **options)
    assert texts(corpus) == ["good"]
    assert corpus.skipped()["file"].tolist() == [name]
    assert str(tmp_path) not in corpus.skipped()["reason"][0]


def test_only_line_feeds_end_a_line(load):
    text = "a\u2028b\x85c\x0cd\re"
    assert texts(load("a.txt", text + "\n", text_unit="line")) == [text]
    assert texts(load("a.tsv", f"text\n{text}\n")) == [text]
    assert texts(load("a.jsonl", '{"text": "a\u2028b\x85c"}\n')) == ["a\u2028b\x85c"]


@pytest.mark.parametrize(
    ("unit", "expected"),
    [(None, ["é\nb\n\n\nc\n"]), ("paragraph", ["é\nb", "c"]), ("line", ["é", "b", "c"])],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_units_and_encodings(load, unit, expected, encoding):
    content = "é\r\nb\r\n\r\n\nc\n".encode(encoding)
    assert texts(load("a.txt", content, text_unit=unit, encoding=encoding.removesuffix("-sig"))) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_not_taken_for_utf_8(load, encoding):
    with pytest.raises(tk.InputError, match="UTF-16"):
        load("a.txt", "hello".encode(encoding))


def test_a_large_text_file_is_cut_at_line_ends_and_loses_nothing(load):
    text = "".join(f"строка {n}\n" for n in range(80_000)) + "end"
    pieces = texts(load("a.txt", text))
    assert "".join(pieces) == text
    assert all(piece.endswith("\n") and 64_000 <= len(piece.encode()) < 64_100 for piece in pieces[:-1])
    assert texts(load("a.txt", text, text_unit="file")) == [text]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", 'id\ttext\n0\t"open\n1\tmiddle\n2\tclosed" x\n', ['"open', "middle", 'closed" x']),
        ("a.tsv", 'id;text\n0;"say ""hi"""\n', ['say "hi"']),
        ("a.tsv", 'id\ttext\n0\t"Hello"\n1\tsay "hi"\n', ['"Hello"', 'say "hi"']),
        ("a.tsv", 'id\ttext\n0\t"open\n1\tmiddle\n2\tclosed"\n', ['"open', "middle", 'closed"']),
        ("a.csv", "id,text\n1,a\n  \n2,b\n", ["a", "b"]),
        ("a.csv", "id;text\n1;a, b\n", ["a, b"]),
        ("a.csv", "sep=;\nid;text\n1;007\n", ["007"]),
    ],
)
def test_table_dialects(load, name, content, expected):
    assert texts(load(name, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"), [('text\nok\n"open\nmore\n', "row 3.*quote"), ("1,a\n2,b\n", "Add a header")]
)
def test_a_table_that_would_lose_rows_is_refused(load, content, message):
    with pytest.raises(tk.InputError, match=message):
        load("a.csv", content)


def test_batches_stay_small_when_a_small_file_holds_over_2_gb(tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 25_000), pa.array(["x" * 100_000]))
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", store_schema=False)
    file = InputFile(tmp_path / "a.parquet", "a.parquet", "parquet")
    before = pa.total_allocated_bytes()
    tables = Reader(file, ReadOptions(None, None, "utf-8", "raise", 65_536)).tables()
    for _ in range(10):
        assert next(tables).nbytes < 5_000_000
        assert pa.total_allocated_bytes() - before < 50_000_000


def test_row_groups_are_not_read_ahead(tmp_path):
    table = pa.table({"text": [f"{n:200000}" for n in range(100)]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=1, compression="none")
    file = InputFile(tmp_path / "a.parquet", "a.parquet", "parquet")
    before = pa.total_allocated_bytes()
    tables = Reader(file, ReadOptions(None, None, "utf-8", "raise", 65_536)).tables()
    held = [pa.total_allocated_bytes() - before for _ in tables]
    assert len(held) == 100
    assert max(held) < 5_000_000


@pytest.mark.shared
def test_parquet_from_other_writers(shared):
    folder = shared / "parquet-testing"
    with (folder / "delta_byte_array_expect.csv").open(newline="") as file:
        emails = [row["c_email_address"] for row in csv.DictReader(file) if row["c_email_address"]]
    for name in ["delta_byte_array.parquet", "delta_byte_array_expect.csv"]:
        assert texts(tk.ingest(folder / name, text_column="c_email_address")) == emails
    assert texts(tk.ingest(folder / "binary.parquet")) == [chr(n) for n in range(12)]
    assert texts(tk.ingest(folder / "lz4_raw_compressed.parquet")) == ["abc", "def"] * 2
    assert texts(tk.ingest(folder / "alltypes_dictionary.parquet", text_column="string_col")) == ["0", "1"]
    lists = tk.ingest(folder / "list_columns.parquet", text_column="utf8_list")
    assert texts(lists) == ["abc\nefg\nhij", "efg\nhij\nxyz"]
    for name in ["nulls.snappy.parquet", "nested_lists.snappy.parquet"]:
        with pytest.raises(tk.InputError, match="Set text_column"):
            tk.ingest(folder / name)


@pytest.mark.shared
def test_real_chats(shared):
    for path in (shared / "chat-jsonl").glob("*.jsonl"):
        chats = [json.loads(line)["messages"] for line in path.read_bytes().splitlines()]
        for text, chat in zip(texts(tk.ingest(path)), chats, strict=True):
            for content in (turn["content"] for turn in chat):
                parts = [content] if isinstance(content, str) else [part["value"] for part in content]
                assert all(part in text for part in parts)


@pytest.mark.shared
def test_news_in_many_scripts(shared):
    paths = sorted((shared / "ntrex").glob("*.txt"))
    lines = [line.decode() for path in paths for line in path.read_bytes().splitlines() if line]
    assert texts(tk.ingest(shared / "ntrex" / "*.txt", text_unit="line")) == lines


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize(("name", "content"), [("a.txt", "caf\xe9"), ("a.csv", '"text",n\ncaf\xe9,1\n')])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_a_bom_is_dropped_when_the_byte_order_is_named(load, name, content, encoding, bom):
    assert texts(load(name, (bom + content).encode(encoding), encoding=encoding)) == ["caf\xe9"]


def test_an_id_is_not_taken_for_nested_text(load):
    with pytest.raises(tk.InputError, match=r"'text\.en'"):
        load("a.parquet", {"id": ["1"], "text": [{"en": "real"}]})


def test_a_version_is_not_taken_for_the_rows_beside_it(load):
    content = json.dumps({"version": "1.0", "data": [{"text": "real"}]})
    with pytest.raises(tk.InputError, match="rows seem to be in 'data'"):
        load("a.json", content)
    assert texts(load("a.json", content, text_column="version")) == ["1.0"]


def test_a_late_chat_under_another_name_is_no_null(load):
    rows = [{"messages": [{"role": "user", "content": "a"}]}] * 200
    with pytest.raises(tk.InputError, match="row 201: no text field"):
        load("a.jsonl", jsonl([*rows, {"conversations": [{"from": "human", "value": "b"}]}]))


def test_parquet_columns_of_one_name_are_refused(tmp_path):
    pq.write_table(pa.table([["a"], ["b"]], names=["text", "text"]), tmp_path / "a.parquet")
    with pytest.raises(tk.InputError, match="several columns are named 'text'"):
        tk.ingest(tmp_path / "a.parquet")


def test_want_of_memory_does_not_skip_a_file_for_good(load, monkeypatch):
    def fail(*_):
        raise pa.ArrowMemoryError

    with monkeypatch.context() as patch:
        patch.setattr("tokenizer_kit.corpus.ingesting.readers.documents", fail)
        with pytest.raises(MemoryError):
            load("a.txt", "x", on_error="skip")
    assert texts(load("a.txt", "x", on_error="skip")) == ["x"]


def test_the_way_to_a_resumed_row_can_be_interrupted(tmp_path, monkeypatch):
    def cancelled():
        raise InterruptedRun

    class InterruptedRun(Exception):
        pass

    (tmp_path / "a.txt").write_text("a\nb\n")
    monkeypatch.setattr("tokenizer_kit.corpus.ingesting.readers.stop_if_cancelled", cancelled)
    reader = Reader(
        InputFile(tmp_path / "a.txt", "a.txt", "text"), ReadOptions(None, "line", "utf-8", "raise", 9)
    )
    with pytest.raises(InterruptedRun):
        list(reader.tables(after=2))


def test_a_quoted_tsv_field_that_is_too_long_or_cut_is_refused(load, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.read.delimited.MAX_DOCUMENT_BYTES", 50)
    limit = csv.field_size_limit()
    try:
        with pytest.raises(tk.InputError, match="row 2 has a field of over"):
            load("long.tsv", 'text\n"' + "line\n" * 20 + '"\n')
        with pytest.raises(tk.InputError, match="row 3 has a stray or unclosed quote"):
            load("cut.tsv", 'id\ttext\n0\t"say ""hi"""\n1\t"say ""b')
        assert texts(load("open.tsv", 'id\ttext\n0\t"open\n\n' + "1\trow\n" * 20)) == ['"open', *["row"] * 20]
    finally:
        csv.field_size_limit(limit)
