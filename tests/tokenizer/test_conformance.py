"""What every kind of tokenizer promises."""

import io
import pickle

import pyarrow as pa
import pytest
import sentencepiece

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.bulk import parts

HUB = ["openai-community/gpt2", "google-bert/bert-base-cased", "FacebookAI/xlm-roberta-base"]
LOSSLESS = {"bpe", "stock", "byte_level", "unigram", "merging_bpe", HUB[0]}
LOCAL = ["bpe", "stock", "character", "whitespace", "byte_level", "wordpiece", "unigram", "merging_bpe"]
TEXTS = ["", *HARD, " ", "see  Oslo now.", "p\u2581q", "\ufb01ne\u2026 a\U0001f984", *kinds.TEXTS[-3:], ""]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("corpus"), {"prose": kinds.TEXTS}))


@pytest.fixture(scope="module", params=[*LOCAL, *(pytest.param(name, marks=pytest.mark.hub) for name in HUB)])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def tok(name, index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    if name in ("bpe", "character", "whitespace"):
        return tk.train(index, model_type=name, vocab_size=400)
    if name == "stock":
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(kinds.TEXTS),
            model_writer=model,
            vocab_size=350,
            byte_fallback=True,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
        (folder / "stock.model").write_bytes(model.getvalue())
        return tk.load(folder / "stock.model")
    return tk.load(name if name in HUB else kinds.written(getattr(kinds, name)(), folder))


def test_batches_equal_single_texts(tok, monkeypatch):
    expected = [tok.encode(text) for text in TEXTS]
    batch = tok.encode_batch(TEXTS)
    assert batch.type == pa.large_list(pa.int32())
    assert batch.to_pylist() == expected
    assert tok.decode_batch(batch) == [tok.decode(ids) for ids in expected]
    monkeypatch.setattr(parts, "PART_ROWS", 3)
    for threads in (1, 2):
        assert tok.encode_batch(pa.array(TEXTS)[2:], threads=threads).to_pylist() == expected[2:]
    assert tok.encode_batch([]).to_pylist() == []
    assert tok.encode_batch(["", ""]).to_pylist() == [[], []]
    assert tok.batch_encoder.split(":")[0] in ("kernel", "sentencepiece", "tokenizers", "numpy", "python")


def test_text_comes_back(tok, name):
    assert tok.decode(tok.encode("price café")) == "price café"
    assert b"".join(map(tok.piece_bytes, tok.encode("price café"))).decode().lstrip() == "price café"
    for text in HARD if name in LOSSLESS else ():
        assert tok.decode(tok.encode(text)) == text
        assert b"".join(map(tok.piece_bytes, tok.encode(text))) == text.encode()


def test_spelled_control_tokens_are_plain_text(tok):
    controls = tok.special_ids - {tok.unk_id}
    assert controls
    for piece in map(tok.id_to_piece, controls):
        texts = [piece, f"a {piece} b", f"a{piece}{piece}"]
        assert controls.isdisjoint(tok.encode_batch(texts).flatten().to_pylist())
        assert controls.isdisjoint(id for text in texts for id in tok.encode(text))
    assert tok.decode(controls) == ""
    assert {tok.piece_bytes(id) for id in tok.special_ids} == {b""}


def test_offsets_are_code_points_of_the_original(tok):
    for text in TEXTS:
        ids, spans = tok.encode_with_offsets(text)
        assert ids == tok.encode(text)
        assert len(spans) == len(ids)
        assert spans == sorted(spans)
        assert all(0 <= start <= end <= len(text) for start, end in spans)
    text = "\U0001f984 \ufb01  Oslo"
    table = tok.inspect(text)
    assert list(table.columns) == ["id", "piece", "start", "end"]
    last = table[table["end"] > 5]
    assert (last["start"].min(), last["end"].max()) in ((4, 9), (5, 9))


def test_start_and_end_tokens_come_only_on_request(tok):
    if tok.eos_id is None:
        with pytest.raises(tk.OptionError, match="no EOS"):
            tok.encode("a", eos=True)
        return
    expected = [tok.bos_id, *tok.encode("Oslo"), tok.eos_id]
    assert tok.encode("Oslo", bos=True, eos=True) == expected
    assert tok.encode_batch(["Oslo"], bos=True, eos=True).to_pylist() == [expected]
    assert {id for part in tok.frame(True) for id in part} <= tok.special_ids


def test_pieces_and_ids_correspond(tok):
    ids = [*range(min(tok.vocab_size, 500)), tok.vocab_size - 1]
    assert [tok.piece_to_id(tok.id_to_piece(id)) for id in ids] == ids
    assert list(map(tok.piece_to_id, tok.tokenize("price café"))) == tok.encode("price café")
    for id in (-100, tok.vocab_size, 2**70):
        if tok.kind in ("character", "whitespace"):
            assert tok.decode([id]) == tok.id_to_piece(id) == "<unk>"
        else:
            with pytest.raises(tk.InputError, match="outside"):
                tok.decode([id])


def test_it_survives_saving_and_pickling(tok, tmp_path):
    names = ("kind", "checksum", "info", "piece_kinds", "unk_id", "bos_id", "eos_id", "pad_id", "sep_id")
    for copy in (tk.load(tok.save(tmp_path)), pickle.loads(pickle.dumps(tok))):
        assert [getattr(copy, name) for name in names] == [getattr(tok, name) for name in names]
        assert list(map(copy.encode, TEXTS)) == list(map(tok.encode, TEXTS))


def test_bad_text_is_refused(tok):
    for bad in (None, "cut \ud83d", b"caf\xe9"):
        with pytest.raises(tk.InputError):
            tok.encode(bad)
        with pytest.raises(tk.InputError, match=r"texts\[1\]"):
            tok.encode_batch(["a", bad])


def test_the_report_measures_it(tok, index):
    tokens = sum(len(tok.encode(text)) for text in kinds.TEXTS)
    assert tk.evaluate(tok, index.corpus)["tokens"].tolist() == [tokens]
