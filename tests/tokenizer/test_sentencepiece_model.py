import io
import json
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

import tokenizer_kit as tk
from tokenizer_kit.storage.manifests import write_manifest
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer
from tokenizer_kit.tokenizer.saving import vocabulary_tsv

LOSSLESS = {
    "normalization_rule_name": "identity",
    "add_dummy_prefix": False,
    "remove_extra_whitespaces": False,
}
TEXTS = ["see Oslo", "", "a\x00b \U0001f984\r\n", "<s>p\u2581q</s>"]


@cache
def stock_model(**options):
    model = io.BytesIO()
    SentencePieceTrainer.Train(
        sentence_iterator=iter(["fine Oslo xf now see"] * 5),
        model_writer=model,
        **{"model_type": "bpe", "byte_fallback": True} | options,
        vocab_size=400,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    return SentencePieceTokenizer(model.getvalue())


@pytest.fixture
def tok():
    return SentencePieceTokenizer(stock_model(**LOSSLESS).model, {"notes": ["ours"]})


@pytest.mark.parametrize("model_type", ["bpe", "unigram", "char", "word"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(texts=st.lists(st.text("sefi O\n\0é\ufb01\u2581…\U0001f984\u1112\u1161\x01")), fallback=st.booleans())
def test_ids_are_sentencepieces_and_offsets_stay_in_order(model_type, texts, fallback):
    tok = stock_model(model_type=model_type, byte_fallback=fallback)
    stock = SentencePieceProcessor(model_proto=tok.model)
    expected = [stock.encode(text) for text in texts]
    batch = tok.encode_batch(texts)
    assert batch.to_pylist() == [tok.encode(text) for text in texts] == expected
    assert tok.decode_batch(batch) == [stock.decode(ids) for ids in expected]
    for text, ids in zip(texts, expected, strict=True):
        again, offsets = tok.encode_with_offsets(text)
        assert again == ids
        assert offsets == sorted(offsets)
        theirs = stock.encode(text, return_type="offset_mapping")["offsets"]
        for position, ((start, end), (_, their_end)) in enumerate(zip(offsets, theirs, strict=True)):
            assert 0 <= start <= end <= len(text)
            if position > 2:  # the dummy prefix, up to three byte tokens, is empty
                assert start < end >= their_end


def test_each_byte_of_a_character_carries_its_range(tok):
    assert tok.encode_with_offsets("é\U0001f984 Oslo")[1] == [(0, 1)] * 2 + [(1, 2)] * 4 + [(2, 7)]


def test_offsets_are_in_the_original_text_under_nfkc():
    tok = stock_model()
    assert tok.inspect("\ufb01ne…  Oslo")[["piece", "start", "end"]].values.tolist() == [
        ["▁fine", 0, 3],
        *[["<0x2E>", 3, 4]] * 3,
        ["▁Oslo", 4, 10],
    ]
    assert tok.encode_with_offsets("é")[1] == [(0, 0), (0, 1), (0, 1)]
    assert list(tok.inspect("").columns) == ["id", "piece", "start", "end"]


@pytest.mark.parametrize(
    "texts",
    [
        tuple(TEXTS),
        np.array(TEXTS, object),
        pa.array(["cut", *TEXTS])[1:],
        pa.array(["cut", *TEXTS], pa.large_string())[1:],
        pa.array(TEXTS, pa.string_view()),
        pa.array(TEXTS).dictionary_encode(),
        pa.chunked_array([TEXTS[:1], [], TEXTS[1:]], pa.string()),
    ],
)
def test_a_batch_is_any_column_of_strings(tok, texts):
    batch = tok.encode_batch(texts, bos=True, eos=True, threads=1)
    assert batch.type == pa.large_list(pa.int32())
    assert batch.to_pylist() == [[1, *tok.encode(text), 2] for text in TEXTS]
    assert tok.encode_batch(texts[:0], eos=True).to_pylist() == []


@pytest.mark.parametrize(
    ("method", "value", "message"),
    [
        ("encode", "cut \ud83d", "lone surrogate.*position 4"),
        ("encode", b"x", "not a string"),
        ("encode", ["x"], "encode_batch"),
        ("inspect", None, "not a string"),
        ("encode_batch", "one text", "use encode"),
        ("encode_batch", pa.table({"text": ["a"]}), "not Table"),
        ("encode_batch", ["a", "\ud83d"], r"texts\[1\]"),
        ("encode_batch", pa.array(["a", None]), r"texts\[1\] is null"),
        ("encode_batch", pa.array([1]), "int64"),
        ("encode_batch", pa.array([b"caf\xe9"]).view(pa.string()), "UTF-8"),
        ("decode", [5, 9999], "9999 is outside"),
        ("decode", [-100], "-100 is outside"),
        ("decode", np.array([2**32 + 5]), "outside"),
        ("decode", [[5]], "decode_batch"),
        ("decode", [5.5], "whole numbers"),
        ("decode_batch", pa.array([[5], [2**32 + 5]]), "outside"),
        ("decode_batch", pa.array([[5, -100]]), "-100 is outside"),
        ("decode_batch", pa.array([[5], None]), "None"),
        ("decode_batch", pa.array([[5, None]]), "None"),
        ("id_to_piece", -1, "outside"),
    ],
)
def test_bad_input_is_named(tok, method, value, message):
    with pytest.raises(tk.InputError, match=message):
        getattr(tok, method)(value)


@pytest.mark.parametrize("ids_a_piece", [0, 1000])
def test_any_arrow_batch_decodes_as_its_rows_do(tok, monkeypatch, ids_a_piece):
    monkeypatch.setattr("tokenizer_kit.tokenizer.base._IDS_A_PIECE", ids_a_piece)
    batch = tok.encode_batch(["", *TEXTS, "", ""])
    narrow = batch.cast(pa.list_(pa.uint16()))
    for each in (batch, batch[2:], batch[:0], batch[:1], narrow[3:], pa.chunked_array([batch[3:], batch])):
        assert tok.decode_batch(each) == [tok.decode(ids) for ids in each.to_pylist()]


def test_pieces_and_special_tokens(tok):
    assert (tok.unk_id, tok.bos_id, tok.eos_id, tok.pad_id, tok.sep_id) == (0, 1, 2, None, None)
    assert tok.special_ids == {0, 1, 2}
    assert tok.tokenize("fine Oslo") == ["fine", "▁Oslo"]
    assert tok.id_to_piece(tok.piece_to_id("▁Oslo")) == "▁Oslo"
    assert tok.piece_to_id("absent") == tok.unk_id
    assert b"".join(map(tok.piece_bytes, tok.encode(TEXTS[2], bos=True))) == TEXTS[2].encode()
    assert tok.vocabulary().loc[3].tolist() == [3, "<0x00>", "byte", 1]
    assert stock_model(control_symbols="<sep>").sep_id == 3
    with pytest.raises(tk.OptionError, match="no BOS"):
        stock_model(bos_id=-1).encode("a", bos=True)


def test_it_survives_saving_and_pickling(tok, tmp_path):
    stock_model().save(tmp_path)
    for copy in (tk.load(str(tok.save(tmp_path, overwrite=True))), pickle.loads(pickle.dumps(tok))):
        assert (copy.model, copy.info) == (tok.model, tok.info)
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    assert manifest["files"]["tokenizer.model"]["sha256"] == tok.checksum
    assert tk.load(tmp_path / "tokenizer.model").info == {}
    assert tk.load(tok) is tok


def test_the_vocabulary_table_keeps_a_piece_in_its_cell():
    pieces = ["a\tb\r\n", "\\n", "=1+1", '"x', "\u2028", "é="]
    rows = vocabulary_tsv(pieces, ["normal"] * 6).decode().splitlines()[1:]
    assert [row.split("\t")[1] for row in rows] == [r"a\tb\r\n", r"\\n", r"\=1+1", r"\"x", r"\u2028", "é="]


def test_a_failed_save_keeps_the_earlier_one(tok, tmp_path):
    table = (tok.save(tmp_path) / "vocab.tsv").read_bytes()
    (tmp_path / "vocab.tsv").unlink()
    (tmp_path / "vocab.tsv").mkdir()
    with pytest.raises(tk.StorageError):
        stock_model().save(tmp_path)
    (tmp_path / "vocab.tsv").rmdir()
    (tmp_path / "vocab.tsv").write_bytes(table)
    assert tk.load(tmp_path).checksum == tok.checksum


def test_the_folder_of_another_step_is_left_alone(tok, tmp_path):
    write_manifest(tmp_path, "corpus", [], {})
    with pytest.raises(tk.StorageError, match="corpus"):
        tok.save(tmp_path)
    with pytest.raises(tk.InputError, match="corpus"):
        tk.load(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


def test_a_changed_model_is_noticed(tok, tmp_path):
    (tok.save(tmp_path) / "tokenizer.model").write_bytes(tok.model.replace(b"Oslo", b"Olso"))
    with pytest.raises(tk.StorageError, match=r"changed.*tokenizer\.model"):
        tk.load(tmp_path)


def test_a_file_that_is_no_model_is_named(tok, tmp_path):
    path = tmp_path / "bad.model"
    with pytest.raises(tk.InputError, match=r"bad\.model"):
        tk.load(path)
    cuts = [tok.model[:size] for size in range(0, len(tok.model), 37)]
    for data in [*cuts, b"{}", b"version https://git-lfs.github.com/spec/v1"]:
        path.write_bytes(data)
        with pytest.raises(tk.InputError, match=r"bad\.model"):
            tk.load(path)


def test_encoding_one_text_needs_no_heavy_import(tok, tmp_path):
    code = "import sys, tokenizer_kit as tk; tk.load(sys.argv[1]).encode('a'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tok.save(tmp_path)], text=True).split()
    assert not {"numba", "pandas", "matplotlib"} & set(modules)
