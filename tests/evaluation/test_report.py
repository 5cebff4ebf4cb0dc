import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tokenizer_kit as tk
from tokenizer_kit.evaluation import report, vocabularies
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer

PIECES = ["a", "b", "▁", "ab", "▁ab", "7", "\n", "!", "я"]


@pytest.fixture
def tok():
    model = ModelProto(
        trainer_spec={"model_type": "BPE", "byte_fallback": True},
        normalizer_spec={"add_dummy_prefix": False, "remove_extra_whitespaces": False},
    )
    model.pieces.add(piece="<unk>", type="UNKNOWN")
    for byte in range(256):
        model.pieces.add(piece=f"<0x{byte:02X}>", type="BYTE")
    for rank, piece in enumerate(PIECES):
        model.pieces.add(piece=piece, score=-rank)
    return SentencePieceTokenizer(model.SerializeToString())


def test_the_vocabulary_by_script_kind_and_length(tok):
    assert tk.vocabulary_composition(tok).set_index(["script", "kind"])["pieces"].to_dict() == {
        ("Common", "byte"): 256,
        ("Common", "special"): 1,
        ("Common", "whitespace"): 2,
        ("Common", "digit"): 1,
        ("Common", "punctuation"): 1,
        ("Latin", "word part"): 3,
        ("Latin", "word start"): 1,
        ("Cyrillic", "word part"): 1,
    }
    assert vocabularies.piece_lengths(tok).values.tolist() == [[1, 6], [2, 2], [3, 1]]


def test_the_figures_of_a_worked_example(tok, tmp_path):
    corpus = tk.ingest(["ab ab ab", "é\u2581"], held_out=0)
    rows = [line.split() for line in report.report_text(tok, corpus).splitlines()]
    assert [*corpus.sources, "all", "2", "13", "6", "2.17", "33.33%", "0.00%", "50.00%", "0.00%"] in rows
    assert ["5", "100.00%"] in rows
    assert ["pieces", "ab", "▁ab", "▁ab"] in rows


def test_users_text_stays_text_in_the_report(tok, tmp_path):
    hostile = "<img onerror=x>\n# ```\x1b[2J\u2581"
    (tmp_path / "a.txt").write_text(hostile, encoding="utf-8")
    corpus = tk.ingest(tmp_path / "a.txt", workdir=tmp_path / "work", held_out=0)
    tok.info = {
        "settings": {"user_symbols": [hostile]},
        "corpus": {"sources": {hostile: 1234}},
        "bytes_offered": 1234,
        "bytes_used": 1000,
        "notes": [hostile],
    }
    text = report.report_text(tok, corpus)
    assert "used 1,000 of 1,234 bytes" in text
    assert "U+2581 in this text: 1." in text
    assert "\x1b" not in text
    quoting = [line for line in text.splitlines() if "<img" in line or "```" in line]
    assert len(quoting) >= 4
    assert all(line.startswith("    ") for line in quoting)


def test_punctuation_before_a_word_is_not_a_second_word():
    assert vocabularies._classify(b'.\n"The', "normal") == ("Latin", "word start")
    assert vocabularies._classify(b" of the", "normal") == ("Latin", "several words")


def test_the_report_names_the_column_that_was_read(tok, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "review": "ab ab"}\n', encoding="utf-8")
    corpus = tk.clean(tk.ingest({"shop": tmp_path / "a.jsonl"}, text_column="review"))
    lines = report.report_text(tok, corpus).splitlines()
    assert ["shop", "review"] in map(str.split, lines)


def test_the_table_for_a_paper_keeps_names_as_text():
    from tests.evaluation.test_evaluate import TOK, WORDS
    from tokenizer_kit.evaluation.report import table_latex

    result = tk.evaluate({r"a_b\input{x}": TOK, "words": WORDS}, {"[50%] & $": ["ab ab!"], "none": []})
    lines = table_latex(result).splitlines()
    assert r" & a\_b\textbackslash input\{x\} & words \\" in lines
    assert r"{}[50\%] \& \$ & 2.00 & 3.00* \\" in lines
