"""Records against a plain line-by-line twin that uses the libraries directly."""

import csv
import errno
import gzip
import io
import json
import pickle
import random
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import sentencepiece
import tokenizers

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit.retrieval import pack as records_writer
from tokenizer_kit.storage import jobs

STORED = Path(__file__).parents[1] / "formats" / "version-1"  # whose model takes U+2581 for a space
ODD = ["", "İSTANBUL ΟΔΟΣ Oslo  ", '"open', "a\x85b\u2028c\rd\x00", "x <s> </s>[SEP] <eos><sep>", "é" * 70]
TEXTS = [" ".join(text.split())[: 5 + 4 * row] for row, text in enumerate(prose(3, documents=30))] + ODD
DEFAULTS = {"max_seq_length": 40, "max_query_length": 9, "max_doc_character": 10_000}
OPTIONS = [
    {},
    {"lowercase": True},
    {"pad_id": 0},
    {"keep_end_token": False},
    {"with_ids": True},
    {"max_doc_character": 21},
    {"separator": "<sep>"},
    {"separator": " [SEP] ", "lowercase": True},
    {"separator": " </s> ", "max_doc_character": 30, "keep_end_token": False},
    {"separator": "<eos>", "with_ids": True, "max_seq_length": 200},
]


class Twin:
    def __init__(self, tok, marks):
        self.tok, (self.start, self.end, self.pad) = tok, marks
        if tok.kind == "huggingface":
            self.library = tokenizers.Tokenizer.from_str(tok.native.decode())
            self.library.no_padding()
            self.library.no_truncation()
        else:
            self.library = sentencepiece.SentencePieceProcessor(model_proto=tok.model)

    def encode(self, text, parse):
        if self.tok.kind == "huggingface":
            self.library.encode_special_tokens = not parse
            return self.library.encode(text, add_special_tokens=False).ids
        ids = []
        for place, part in enumerate(re.split("(<unk>|<bos>|<eos>|<pad>)", text) if parse else [text]):
            ids += [self.library.piece_to_id(part)] if place % 2 else self.library.encode(part)
        return ids

    def record(self, id, fields, limit, room, options):
        fields = [field.rstrip().lower() if options.get("lowercase") else field.rstrip() for field in fields]
        if "separator" in options:
            ids = self.encode(options["separator"].join(fields)[:room], True)
        else:
            ids = []
            for place, field in enumerate(fields):
                if room >= 0:
                    ids += [self.end] * (place > 0) + self.encode(field[:room], False)
                room -= len(field)
        if options.get("keep_end_token", True):
            ids = ids[: limit - 2]
        ids = [self.start, *ids, self.end][:limit]
        padding = [options.get("pad_id", self.pad)] * (limit - len(ids))
        head = struct.pack(">Q", id) if options.get("with_ids") else b""
        return head + struct.pack(">I", len(ids)) + struct.pack(f"<{limit}i", *ids, *padding)


@pytest.fixture(scope="module")
def tok(tmp_path_factory):
    corpus = corpus_of(tmp_path_factory.mktemp("ours"), {"prose": prose(1)})
    return tk.train(tk.build_index(corpus), vocab_size=400)


@pytest.fixture(
    scope="module",
    params=[
        "ours",
        "byte_level",
        "wordpiece",
        pytest.param("FacebookAI/roberta-base", marks=pytest.mark.hub),
        pytest.param("google-bert/bert-base-uncased", marks=pytest.mark.hub),
    ],
)
def twin(request, tok, tmp_path_factory):
    name = request.param
    if name == "ours":
        return Twin(tok, (1, 2, 3))
    if "/" in name:
        return Twin(tk.load(name), (0, 2, 1) if "roberta" in name else (101, 102, 0))
    made = getattr(kinds, name)()
    made.enable_truncation(4)
    made.enable_padding(length=50, pad_token="<pad>" if name == "byte_level" else "[PAD]")
    loaded = tk.load(kinds.written(made, tmp_path_factory.mktemp(name)))
    return Twin(loaded, (0, 2, 1) if name == "byte_level" else (2, 3, 0))


@pytest.fixture
def pack(tok, tmp_path):
    """Takes the content of files in place of their paths. Queries and qrels are the dev split."""

    def pack(into="out", tokenizer=tok, suffix=".tsv", **options):
        for role in {"passages", "documents", "queries", "qrels"} & options.keys():
            path, content = tmp_path / (role + (".tsv" if role == "qrels" else suffix)), options[role]
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            options[role] = {"dev": path} if role.startswith("q") else path
        return tk.pack_retrieval(tokenizer, tmp_path / into, **options)

    return pack


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("tokenizer_kit.read.lines.BLOCK_BYTES", 300)
    monkeypatch.setattr(records_writer, "CHECKPOINT_BYTES", 1)


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def decoded(tok, file):
    return [tok.decode(ids) for ids in file]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("role", ["passages", "documents"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_records_equal_the_twins(twin, pack, role, options):
    options, generator = DEFAULTS | options, random.Random(1)
    heads = [generator.choices(["", "http://U ", "A Title of 21 letters", *ODD], k=2) for _ in TEXTS]
    rows = {900 - 7 * n: [*heads[n] * (role == "documents"), text] for n, text in enumerate(TEXTS)}
    prefix = "D" * (role == "documents")
    files = {role: tsv([f"{prefix}{id}", *row] for id, row in rows.items()), "queries": tsv(enumerate(TEXTS))}
    written = contents(pack(tokenizer=twin.tok, **files, **options).folder)
    limit, room = options["max_seq_length"], options["max_doc_character"]
    assert written["passages"] == b"".join(twin.record(*row, limit, room, options) for row in rows.items())
    queries = [twin.record(id, [text], 9, sys.maxsize, options) for id, text in enumerate(TEXTS)]
    assert written["dev-query"] == b"".join(queries)
    assert pickle.loads(written["pid2offset.pickle"]) == {id: row for row, id in enumerate(rows)}


def test_the_worked_record(pack, tmp_path):
    vocab = {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "world": 232, "Hello": 31414}
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocab, "<unk>"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    made.add_special_tokens(list(vocab)[:4])
    roberta = tk.load(kinds.written(made, tmp_path))
    written = contents(
        pack(tokenizer=roberta, passages="7\tHello world\n", max_seq_length=6, with_ids=True).folder
    )
    expected = "0000000000000007 00000004 00000000 b67a0000 e8000000 02000000 01000000 01000000"
    assert written["passages"] == bytes.fromhex(expected)
    assert written["passages_meta"] == b'{"type": "int32", "total_number": 1, "embedding_size": 6}'


def test_ids_past_16_bits_do_not_wrap(pack, tmp_path):
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<unk>": 0, "far": 70_000}, "<unk>"))
    bare = tk.load(kinds.written(made, tmp_path))
    with pytest.raises(tk.OptionError, match="Pass pad_id"):
        pack(tokenizer=bare, passages="1\tfar\n")
    with pytest.raises(tk.OptionError, match="no separator or end token"):
        pack(tokenizer=bare, documents="D1\ta\tb\tc\n", pad_id=0)
    records = pack(tokenizer=bare, passages=f"{2**64 - 1}\tfar\n2\t\n", pad_id=0, max_seq_length=2)
    assert records.passages.tokens.tolist() == [[70_000, 0], [0, 0]]
    assert records.passages.lengths.tolist() == [1, 0]
    assert pickle.loads((records.folder / "pid2offset.pickle").read_bytes()) == {2**64 - 1: 0, 2: 1}


def test_quotes_are_text_and_a_body_may_be_empty(tok, pack):
    records = pack(passages='0\t"open\n1\tmiddle\n2\tclosed" x\n')
    assert decoded(tok, records.passages) == ['"open', "middle", 'closed" x']
    documents = pack("documents", documents="D7\thttp://u\ttitle\t\n").passages
    expected = [1, *tok.encode("http://u"), 2, *tok.encode("title"), 2, 2]
    assert documents.by_id("D7").tolist() == documents.by_id(7).tolist() == expected


def test_arrow_strips_what_python_strips():
    every = [chr(code) for code in range(0x3100)]
    assert pc.utf8_rtrim_whitespace(pa.array(every)).to_pylist() == [each.rstrip() for each in every]


def test_double_encoding_is_repaired_only_on_request_and_before_stripping(tok, pack):
    text = "1\td\xc3\xa9j\xc3\xa0 vu\n2\td\xc3\xa9j\xc3\xa0\r\n3\tdéjà “vu”\n"
    assert decoded(tok, pack(passages=text).passages)[0] == "d\xc3\xa9j\xc3\xa0 vu"
    repaired = pack("repaired", passages=text, repair_encoding=True)
    assert decoded(tok, repaired.passages) == ["déjà vu", "déjà", "déjà “vu”"]


@pytest.mark.usefixtures("small_blocks")
def test_qrels_are_remapped_and_unjudged_queries_dropped(tok, pack):
    queries = tsv((100 + row, text) for row, text in enumerate(TEXTS))
    qrels = "125 0 D5 1\n101\tQ0\tD9\t0\n125 0 D9 -1\n"
    records = pack(documents="D9\tu\tt\tb\nD5\tu\tt\tb\n", queries=queries, qrels=qrels, with_ids=True)
    written = contents(records.folder)
    assert written["dev-qrel.tsv"] == b"1\t1\t1\n0\t0\t0\n1\t0\t-1\n"
    assert records.qrels("dev").to_numpy().tolist() == [[1, 1, 1], [0, 0, 0], [1, 0, -1]]
    assert pickle.loads(written["qid2offset.pickle"]) == {101: 0, 125: 1}
    assert struct.unpack_from(">Q", written["dev-query"], 12 + 4 * 64) == (125,)
    assert tok.decode(records.queries["dev"].by_id(101)) == TEXTS[1].rstrip()
    assert records.summary().dropped.tolist() == [0, len(TEXTS) - 2]


def test_the_query_pickle_is_of_dev_wherever_it_stands(tok, tmp_path):
    for id, name in enumerate(["dev", "train"]):
        (tmp_path / name).write_text(f"{id}\ttext\n")
    queries = {name: tmp_path / name for name in ["dev", "train"]}
    records = tk.pack_retrieval(tok, tmp_path / "out", passages=tmp_path / "dev", queries=queries)
    assert pickle.loads((records.folder / "qid2offset.pickle").read_bytes()) == {0: 0}


@pytest.mark.parametrize("query_id", ["2", 2])
def test_beir(tok, pack, query_id):
    corpus = [
        {"_id": "b-1", "title": "Tides", "text": "rise\nand fall", "metadata": {"year": 1}},
        {"_id": "007", "title": "", "text": "é"},
        {"_id": "7", "text": "no title"},
    ]
    queries = jsonl([{"_id": "1", "text": "unjudged"}, {"_id": query_id, "text": "why"}])
    qrels = "query-id\tcorpus-id\tscore\n2\t7\t1\n2\tb-1\t2\n"
    records = pack(suffix=".jsonl", passages=jsonl(corpus), queries=queries, qrels=qrels)
    assert decoded(tok, records.passages) == ["Tides rise\nand fall", "é", "no title"]
    assert records.qrels("dev").to_numpy().tolist() == [[0, 2, 1], [0, 0, 2]]
    assert [records.passages.row_of(id) for id in ["b-1", "007", 7]] == [0, 1, 2]
    id_map = pq.read_table(records.folder / "passages_ids.parquet").to_pydict()
    assert id_map == {"id": ["b-1", "007", "7"], "number": [0, 1, 2], "row": [0, 1, 2]}
    documents = pack("documents", suffix=".jsonl", documents=jsonl(corpus)).passages
    assert documents[0].tolist() == [1, *tok.encode("Tides"), 2, *tok.encode("rise\nand fall"), 2]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_table_that_was_saved_as_csv_is_read_as_meant(tok, pack, quoting, end):
    def saved(rows):
        csv.writer(file := io.StringIO(), delimiter="\t", quoting=quoting, lineterminator=end).writerows(rows)
        return file.getvalue()

    rows = [[7, '"a" or "b"'], [8, "plain"], [9, ""]]
    records = pack(passages=saved(rows), queries=saved([[1, "q"]]), qrels=saved([[1, 0, 8, 2]]))
    assert [[id, tok.decode(records.passages.by_id(id))] for id, _ in rows] == rows
    assert records.qrels("dev").to_numpy().tolist() == [[0, 1, 2]]


def test_doubled_quotes_are_text_in_a_file_that_has_bare_ones(tok, pack):
    texts = ['"a" or "b"', '"say ""hi"" now"']
    assert decoded(tok, pack(passages=tsv(enumerate(texts))).passages) == texts


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"passages": '1,"a b"\n'}, "not CSV"),
        ({"qrels": "1;0;1;1\n"}, "not CSV"),
        ({"qrels": "1 0 1 1\r1 0 1 0\n1 0 1 2\n"}, "one kind of line end"),
    ],
)
def test_a_file_saved_in_another_form_gets_its_cause(pack, given, message):
    with pytest.raises(tk.InputError, match=f"line 1: .*{message}"):
        pack(**{"passages": "1\ta\n", "queries": "1\tq\n", **given})


def test_one_stray_id_is_pointed_out(pack):
    with pytest.warns(tk.KitWarning, match="line 3: the id '3x'"):
        pack(passages="1\ta\n2\tb\n3x\tc\n")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("suffix", "change"),
    [
        (".tsv", lambda data: b"\xef\xbb\xbf" + data),
        (".tsv", lambda data: data.replace(b"\n", b"\r\n")),
        (".tsv", lambda data: data[:-1]),
        (".tsv", lambda data: b"\n" * 700 + data.replace(b"\n", b"\n \n")),
        (".tsv.gz", lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])),
    ],
)
@pytest.mark.parametrize("options", [{}, {"separator": "<eos>"}])
def test_files_as_users_save_them(pack, suffix, change, options):
    data = tsv(enumerate(TEXTS)).encode()
    clean = pack("clean", passages=data, **options)
    assert np.array_equal(
        pack(suffix=suffix, passages=change(data), **options).passages.tokens, clean.passages.tokens
    )


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"passages": tsv(enumerate(TEXTS)) + "\n4\tx\n"},
            "passages.tsv, line 38: the id '4' is also on line 5",
        ),
        ({"passages": "b\tx\na\tx\nb\tx\na\tx\n"}, "line 3: the id 'b' is also on line 1"),
        ({"passages": "1\ta\n2\ta\tb\n"}, "line 2: expected 2 .* found 3"),
        ({"passages": "D1\tu\tt\tb\n"}, "for passages, found 4"),
        ({"passages": b"1\ta\n2\tcaf\xe9\n"}, "line 2: not UTF-8"),
        ({"passages": "1\ta\n\tb\n"}, "line 2: the id is empty"),
        ({"passages": "pid\ttext\n1\ta\n"}, "line 1: 'pid' starts a header"),
        ({"passages": "My passages\t\n1\ta\n2\tb\n"}, "line 1: 'My passages' starts a header"),
        ({"passages": "\n"}, "is empty"),
        ({"passages": gzip.compress(b"1\ta\n")[:-9], "suffix": ".gz"}, "cut short"),
        (
            {"passages": '{"_id": "1", "text": "a"}\n{"_id"\n', "suffix": ".jsonl"},
            "line 2: expected valid JSON",
        ),
        ({"passages": '{"id": "1", "text": "a"}\n', "suffix": ".jsonl"}, "line 1: expected valid JSON"),
        (
            {"passages": '{"_id": "1", "text": "\\udc00"}\n', "suffix": ".jsonl"},
            "line 1: expected .*Unicode",
        ),
        (
            {"queries": "1\tq\n", "qrels": "1 0 1 1\n1 0 8 1\n"},
            "qrels.tsv, line 2: the id '8' is not in .*passages",
        ),
        ({"queries": "1\tq\n", "qrels": "5 0 1 1\n"}, "line 1: the id '5' is not in .*queries"),
        ({"queries": "1\tq\n", "qrels": "1\t1\t1\n"}, "line 1: .* is not a judgement"),
        ({"queries": "1\tq\n", "qrels": ""}, "no judgements"),
        ({"qrels": "1 0 1 1\n"}, "queries does not"),
        ({"documents": "D1\tu\tt\tb\n"}, "either passages"),
        ({"max_query_length": 2}, "max_query_length=2 leaves no room"),
        ({"pad_id": 400}, "outside the vocabulary"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(pack, tmp_path, given, message):
    with pytest.raises(tk.KitError, match=message):
        pack(**{"passages": "1\ta\n"} | given)
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("writes", [5, 17, 26, 37])
def test_an_interrupted_run_is_not_finished_and_resumes_to_the_same_bytes(
    pack, tmp_path, monkeypatch, writes
):
    text = tsv(enumerate(TEXTS))
    given = {"passages": text, "queries": text, "qrels": "3 0 1 1\n20 0 2 1\n33 0 4 1\n", "with_ids": True}
    write, seen, stop = jobs.GrowingFile.write, [], None

    def counted(file, data):
        seen.append(write(file, data))
        if len(seen) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(jobs.GrowingFile, "write", counted)
    expected, whole = contents(pack("whole", **given).folder), len(seen)
    stop = whole + writes
    with pytest.raises(KeyboardInterrupt):
        pack(**given)
    with pytest.raises(tk.StorageError, match="no finished output of pack_retrieval"):
        tk.open_records(tmp_path / "out")
    assert contents(pack(**given).folder) == expected
    assert len(seen) - stop < whole


def test_other_output_is_replaced_only_on_request(tok, pack):
    pack(passages="1\tone\n", queries="1\tq\n")
    with pytest.raises(tk.StorageError, match="overwrite=True"):
        pack(passages="1\ttwo\n", queries="1\tq\n")
    records = pack(passages="1\ttwo\n", overwrite=True)
    assert decoded(tok, records.passages) == ["two"]
    assert not (records.folder / "dev-query").exists()


def test_the_reader(tok, pack):
    rows = [(50 - row, text) for row, text in enumerate(TEXTS)]
    folder = pack(passages=tsv(rows), max_seq_length=20, max_doc_character=60).folder
    records = pickle.loads(pickle.dumps(tk.open_records(folder)))
    file, full = records.passages, [len(tok.encode(text.rstrip()[:60])) + 2 for text in TEXTS]
    assert file.full_lengths.tolist() == full
    assert file.lengths.tolist() == [len(ids) for ids in file] == [min(size, 20) for size in full]
    assert [file.row_of(id) for id, _ in rows] == list(range(len(rows)))
    assert file.id_of(-1) == "15"
    [facts] = records.summary().to_dict("records")
    assert facts["truncated"] == sum(size > 20 for size in full)
    assert facts["cut"] == sum(len(text.rstrip()) > 60 for text in TEXTS)
    for mistake in (
        lambda: file.by_id(51),
        lambda: file[36],
        lambda: file["50"],
        lambda: records.qrels("dev"),
    ):
        with pytest.raises(tk.KitError):
            mistake()
    meta = folder / "passages_meta"
    meta.write_bytes(meta.read_bytes().replace(b"int32", b"int64"))
    with pytest.raises(tk.StorageError, match="passages_meta is missing or altered"):
        tk.open_records(folder)


def test_lost_text_is_counted_in_what_is_kept(pack, tmp_path):
    letters = tk.train(tk.build_index(corpus_of(tmp_path, {"a": ["ab"]})), model_type="character")
    given = {"passages": "1\ta?b\n2\taaaaaaaaa?\n", "queries": "1\t?a\n2\t?\n", "qrels": "1 0 1 1\n"}
    for _ in ("written", "found finished"):
        with pytest.warns(tk.KitWarning, match="Unknown tokens in the packed data: 2"):
            pack(tokenizer=letters, max_seq_length=6, pad_id=letters.unk_id, **given)
    with pytest.warns(tk.KitWarning, match="U.2581 .* has 1"):
        pack("marks", tokenizer=tk.load(STORED / "tokenizer"), passages="1\tp\u2581q\n")


def test_an_input_is_never_replaced(tok, tmp_path):
    files = {"passages.tsv": b"7\ta\n", "dev-qrel.tsv": b"7 0 7 1\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    text, qrels = (tmp_path / name for name in files)
    with pytest.raises(tk.OptionError, match="would replace the input"):
        tk.pack_retrieval(
            tok, tmp_path, passages=text, queries={"dev": text}, qrels={"dev": qrels}, overwrite=True
        )
    assert contents(tmp_path) == files


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", ["passages.", "dev-query.", "pid2offset", ".moves.json", ".manifest.json"])
def test_a_full_disk_leaves_nothing_that_looks_finished(pack, tmp_path, monkeypatch, name):
    given, real = {"passages": tsv(enumerate(TEXTS)), "queries": "1\tq\n"}, Path.open

    def full(path, mode="r", *args, **kwargs):
        if ".unfinished" in path.parts and path.name.startswith(name) and "r" not in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(tk.StorageError, match="Free some space"):
        patch.setattr(Path, "open", full)
        pack(**given)
    assert {path.name for path in tmp_path.glob("out/*")} <= {".unfinished"}
    assert contents(pack(**given).folder) == contents(pack("clean", **given).folder)


@pytest.mark.usefixtures("small_blocks")
def test_a_disk_that_fills_inside_a_record_resumes_to_the_same_bytes(pack, tmp_path, monkeypatch):
    given, real = {"passages": tsv(enumerate(TEXTS))}, Path.open

    class Filling(io.FileIO):
        def write(self, data):
            if self.tell() + len(data) <= 9001:
                return super().write(data)
            super().write(data[: 9001 - self.tell()])
            raise OSError(errno.ENOSPC, "No space left on device")

    def opened(path, mode="r", *args, **kwargs):
        filling = (path.name, mode) == ("passages.partial", "ab")
        return Filling(path, mode) if filling else real(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(tk.StorageError, match="Free some space"):
        patch.setattr(Path, "open", opened)
        pack(**given)
    assert (tmp_path / "out" / ".unfinished" / "passages.partial").stat().st_size == 9001
    assert contents(pack(**given).folder) == contents(pack("clean", **given).folder)


def test_judgements_of_absent_ids_are_skipped_and_counted_on_request(pack):
    given = {"passages": "1\ta\n2\tb\n", "queries": "1\tq\n2\tr\n", "qrels": "1 0 9 1\n2 0 2 3\n7 0 1 1\n"}
    with pytest.raises(tk.InputError, match="skip_absent_ids=True"):
        pack(**given)
    for _ in ("written", "found finished"):
        with pytest.warns(tk.KitWarning, match="absent id are left out: 2"):
            records = pack(**given, skip_absent_ids=True)
    assert records.qrels("dev").to_numpy().tolist() == [[0, 1, 3]]
    assert records.summary()[["dropped", "skipped_judgements"]].values.tolist() == [[0, 0], [1, 2]]
    with pytest.raises(tk.InputError, match="No judgement"):
        pack("none", **given | {"qrels": "1 0 9 1\n"}, skip_absent_ids=True)


@pytest.mark.parametrize(
    "qrels",
    [
        "score\tcorpus-id\tquery-id\n3\t2\t1\n",
        "Query ID\tcorpus_id\tScore\tnote\t\r\n1\t2\t3.0\tsure of it\t\r\n",
        "query-id\tcorpus-id\tscore\tnote\n1\t2\t3\t\n",
    ],
)
def test_tables_as_a_spreadsheet_saves_them(tok, pack, qrels):
    records = pack(passages="1\ta\t\t\r\n2\tb\t\t\r\n3\t\t\t\r\n", queries="1\tq\t\n", qrels=qrels)
    assert decoded(tok, records.passages) == ["a", "b", ""]
    assert records.qrels("dev").to_numpy().tolist() == [[0, 1, 3]]


@pytest.mark.usefixtures("small_blocks")
def test_a_row_that_is_cut_and_truncated_counts_once(tok, pack):
    records = pack(passages=tsv(enumerate(TEXTS)), max_seq_length=40, max_doc_character=60)
    texts = [text.rstrip() for text in TEXTS]
    short = sum(len(text) > 60 or len(tok.encode(text)) > 38 for text in texts)
    assert records.summary()["shortened"].tolist() == [short]
    cuts = [[row, len(text) - 60] for row, text in enumerate(texts) if len(text) > 60]
    assert np.fromfile(records.folder / "passages_cuts", "<u4").reshape(-1, 2).tolist() == cuts


def test_by_default_no_cut_by_characters_changes_a_record(tok, pack, tmp_path):
    text = " ".join(" ".join(prose(1)).split())[:14_000].rstrip()
    assert len(text) > 13_990
    assert decoded(tok, pack(passages=f"1\t{text}\n", max_seq_length=16_384).passages) == [text]
    usual = [pack(str(most), passages=f"1\t{text}\n", max_doc_character=most) for most in (None, 10_000)]
    assert usual[0].manifest["files"] == usual[1].manifest["files"]
    drops_spaces = tk.load(kinds.written(kinds.wordpiece(), tmp_path))
    sparse = pack("sparse", tokenizer=drops_spaces, passages=f"1\t{' ' * 20_000}{TEXTS[9]}\n")
    assert sparse.passages[0].tolist()[1:-1] == drops_spaces.encode(TEXTS[9])


def test_each_row_that_lost_text_is_listed_and_an_example_shows_its_cut(tok, pack):
    texts = {"a": "so", "b": TEXTS[9], "c": TEXTS[29]}
    records = pack(passages=tsv(texts.items()), max_seq_length=8, max_doc_character=60)
    lost = [len(tok.encode(texts[id].rstrip()[:60])) - 6 for id in "bc"]
    cut = len(TEXTS[29].rstrip()) - 60
    assert records.shortened().values.tolist() == [
        ["passages", "b", 1, lost[0], 0],
        ["passages", "c", 2, lost[1], cut],
    ]
    examples = records.examples(tok)
    assert examples["text"].iloc[-1].endswith(f" [cut here: {lost[0]} tokens lost]")
    assert examples["lost_characters"].isna().tolist() == [False, True]
