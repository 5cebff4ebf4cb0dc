import json
import math
import random
import tracemalloc
from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit.corpus.measuring import selection
from tokenizer_kit.evaluation.statistics import efficiency
from tokenizer_kit.evaluation.tally import tally
from tokenizer_kit.tokenizer.formats.lists import CharacterTokenizer, WhitespaceTokenizer
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer
from tokenizer_kit.tokenizer.formats.tokenizer_json import HuggingFaceTokenizer

PIECES = ["a", "b", "▁", "ab", "▁ab", "!", "я", "▁▁", "abab", "abababab", "abababababab"]


def small(pieces=PIECES, fallback=True, **normalizer):
    model = ModelProto(
        trainer_spec={"model_type": "BPE", "byte_fallback": fallback},
        normalizer_spec={"add_dummy_prefix": False, "remove_extra_whitespaces": False, **normalizer},
    )
    model.pieces.add(piece="<unk>", type="UNKNOWN")
    for byte in range(256 * fallback):
        model.pieces.add(piece=f"<0x{byte:02X}>", type="BYTE")
    for rank, piece in enumerate(pieces):
        model.pieces.add(piece=piece, score=-rank)
    return SentencePieceTokenizer(model.SerializeToString())


TOK = small()
CHARACTERS = CharacterTokenizer(CharacterTokenizer.file_of(list("ab !")))
WORDS = WhitespaceTokenizer(WhitespaceTokenizer.file_of(["ab", "a"]))
FAMILIES = {
    "plain": TOK,
    "prefix": small(add_dummy_prefix=True),
    "prefix, no space piece": small(["a", "b"], add_dummy_prefix=True),
    "trimming": small(add_dummy_prefix=True, remove_extra_whitespaces=True),
    "no fallback": small(fallback=False),
    "characters": CHARACTERS,
    "words": WORDS,
    **{
        make.__name__: HuggingFaceTokenizer(make().to_str().encode())
        for make in (kinds.byte_level, kinds.wordpiece, kinds.unigram)
    },
}


def one(tok, texts, **options):
    return tk.evaluate(tok, {"source": texts}, **options).iloc[0]


def test_a_worked_example():
    """The tokens are ab, ▁ab, ! and b, a, ▁, <0xC3>, <0xA9>: eight, all different."""
    table = tk.evaluate({"ours": TOK}, {"text": ["ab ab!", "ba é"]})
    assert list(table)[:6] == ["tokenizer", "source", "bytes", "tokens", "bytes_per_token", "lossy"]
    expected = {
        "bytes": 11,
        "tokens": 8,
        "bytes_per_token": 11 / 8,
        "bytes_per_token_low": 5 / 5,
        "bytes_per_token_high": 6 / 3,
        "characters_per_token": 10 / 8,
        "tokens_per_word": 8 / 4,
        "whole_words": 2 / 4,
        "unknown": 0,
        "byte_fallback": 2 / 8,
        "round_trip": 1,
        "lost_characters": 0,
        "vocabulary_used": 8 / 268,
        "shannon_efficiency": math.log(8, 268),
        "renyi_efficiency": math.log(8, 268),
    }
    assert table.iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert not table["lossy"][0]


def test_efficiency_by_order():
    uses = np.array([2, 1, 1, 0])
    expected = {0: math.log2(3), 1: 1.5, 2: -math.log2(3 / 8), 1e6: 1}
    for order, bits in expected.items():
        assert efficiency(uses, order) == pytest.approx(bits / 2, rel=1e-5)
    assert one(TOK, ["aa!b"], renyi_order=2).renyi_efficiency == pytest.approx(-math.log(3 / 8, 268))


def test_what_loses_text_is_flagged():
    row = one(WORDS, ["ab unheard", "ab"])
    assert (row.lossy, row.unknown, row.round_trip, row.whole_words) == (True, 1 / 3, 0.5, 2 / 3)
    assert row.lost_characters == 7 / 12
    assert row.note == "unknown tokens: 1; documents changed: 1 of 2"
    dropped = one(WORDS, ["ab\n\nab"])
    assert (dropped.lossy, dropped.unknown, dropped.lost_characters) == (True, 0, 0)
    assert dropped.changed_whitespace == 2 / 6


@pytest.mark.parametrize(("text", "script"), [("東京は晴れ 東京", "Han"), ("ภาษาไทย ab", "Thai")])
def test_no_word_figures_without_spaces(text, script):
    row = one(TOK, [text, text])
    assert row[["tokens_per_word", "tokens_per_word_low", "whole_words"]].isna().all()
    assert f"{script} is written without spaces" in row.note


def test_a_result_carries_its_facts(tmp_path):
    corpus = corpus_of(tmp_path, {"a": ["ab"]})
    tk.evaluate({"ours": TOK}, corpus, split="all", seed=3).to_parquet(tmp_path / "table.parquet")
    facts = pd.read_parquet(tmp_path / "table.parquet").attrs
    assert (facts["settings"]["split"], facts["settings"]["seed"]) == ("all", 3)
    assert facts["tokenizers"] == {"ours": {"model_type": "bpe", "vocab_size": 268, "checksum": TOK.checksum}}
    assert tk.open_corpus(facts["corpus"]["folder"]) == corpus


def test_memory_does_not_grow_with_pieces_times_sources():
    tok = small([*PIECES, *map(chr, range(0x4E00, 0x9E00))])
    one(tok, ["ab"])
    tracemalloc.start()
    tk.evaluate(tok, {str(number): ["ab"] for number in range(150)}, resamples=0, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * tok.vocab_size * 150 / 3


def test_one_long_text_is_measured_in_bounded_memory():
    texts = ["ab abab ab!\n" * 700_000]
    one(FAMILIES["trimming"], [texts[0][:200_000]])
    tracemalloc.start()
    one(FAMILIES["trimming"], texts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 18 * len(texts[0])


PARTS = [
    *HARD,
    "a",
    "b",
    "ab",
    "abababababab",
    " ",
    "  ",
    "\n",
    "\u2581",
    "é",
    "\u0301",
    "\xa0",
    "\ufffd",
    "\x1c",
]


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=6).map("".join), min_size=1, max_size=5))
def test_counts_equal_those_of_plain_python(texts):
    [(_, found)] = tally(list(FAMILIES.values()), selection.choose_text({"source": texts}).parts)
    assert found.text.total("words") == sum(len(text.split()) for text in texts)
    assert found.text.total("scripts") == sum(map(len, texts))
    for (name, tok), cut in zip(FAMILIES.items(), found.cuts, strict=True):
        assert cut.total("tokens") == sum(len(tok.encode(text)) for text in texts), name
        assert cut.total("intact") == sum(tok.decode(tok.encode(text)) == text for text in texts), name
    whole = []
    for text in texts:
        cuts = set(accumulate(len(TOK.piece_bytes(id)) for id in TOK.encode(text)))
        text = text.replace("\u2581", " ")
        for word in regex.finditer(r"[\p{L}\p{M}]+", text):
            start, end = (len(text[:at].encode()) for at in word.span())
            whole.append(cuts.isdisjoint(range(start + 1, end)))
    assert (found.cuts[0].total("whole"), found.cuts[0].total("runs")) == (sum(whole), len(whole))


def test_intervals_match_the_delta_method_and_depend_only_on_the_seed(monkeypatch):
    generator = random.Random(0)
    texts = [
        "".join(generator.choices(["ab", " ", "!", "é"], k=generator.randint(1, 30))) for _ in range(5000)
    ]
    table = tk.evaluate([TOK, CHARACTERS], {"source": texts})
    sizes, tokens = np.array([(len(text.encode()), len(TOK.encode(text))) for text in texts]).T
    row = table.iloc[0]
    error = np.std(sizes - row.bytes_per_token * tokens) / tokens.mean() / math.sqrt(len(texts))
    assert row.bytes_per_token_high - row.bytes_per_token_low == pytest.approx(2 * 1.96 * error, rel=0.15)
    assert table["relative_tokens"].tolist() == [1, sum(map(len, texts)) / tokens.sum()]
    monkeypatch.setattr(selection, "BATCH_BYTES", 7000)
    pd.testing.assert_frame_equal(tk.evaluate([TOK, CHARACTERS], {"source": texts}, threads=1), table)
    assert one(TOK, texts, seed=1).bytes_per_token_low != row.bytes_per_token_low


def test_empty_sources_and_a_single_document(tmp_path):
    table = tk.evaluate(FAMILIES, {"none": [], "blank": [""], "one": ["ab"]})
    assert table["note"][:3].tolist() == ["no text", "no text", "no intervals: one document"]
    assert table["bytes_per_token"][:3].fillna(-1).tolist() == [-1, -1, 2]
    assert table["bytes_per_token_low"].isna().all()
    table.to_parquet(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet"), table)


def test_a_training_corpus_is_measured_on_held_out_text(tmp_path):
    corpus = corpus_of(tmp_path, {"large": prose(1), "small": ["ab"]}, held_out=0.1)
    table = tk.evaluate(tk.train(tk.build_index(corpus), vocab_size=330), corpus)
    assert table["split"].tolist() == ["held_out", "train"]
    assert table["bytes"].tolist() == [corpus.summary()["held_out_bytes"][0], 2]
    assert tk.evaluate(TOK, corpus, split="all")["documents"].tolist() == [60, 1]
    assert tk.evaluate(TOK, corpus, split="held_out")["documents"][1] == 0
    assert 0 < tk.evaluate(TOK, corpus, split="all", max_bytes=4000)["bytes"][0] <= 2000


@pytest.mark.parametrize("name", ["prefix", "trimming", "wordpiece", "unigram"])
def test_coverage_by_script_counts_only_the_texts_own_characters(name):
    def common(texts):
        return json.loads(one(FAMILIES[name], texts).details)["scripts"]["Common"]

    assert common(["a", "b", "a b"] * 5) == [5, 5]
    tok = FAMILIES[name]
    assert common(["a\nb a", "b"]) == [2, 1 + tok.decode(tok.encode("a\nb a")).count("\n")]


def test_only_a_tokenizer_that_takes_the_space_mark_for_a_space_loses_it():
    ours = tk.train(tk.build_index(tk.ingest(prose(1))), vocab_size=330, escape_space_mark=True)
    table = tk.evaluate([ours, TOK], {"a": ["ab \u2581 ab", "\ufdd0"]})
    assert table[["literal_u2581", "round_trip"]].values.tolist() == [[0, 1], [1, 0.5]]
    assert (table["lost_characters"] > 0).tolist() == [False, True]


def test_names_of_a_list(tmp_path):
    table = tk.evaluate([TOK, TOK, TOK.save(tmp_path / "saved")], {"a": ["ab"]})
    assert table["tokenizer"].tolist() == ["bpe 268", "bpe 268 (2)", str(tmp_path / "saved")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give texts"),
        ({"texts": ["ab"]}, "a dict such as"),
        ({"texts": {"a": "ab"}}, "not a list of texts"),
        ({"texts": {"a": ["ab", None]}}, r"'a': texts\[1\]"),
        ({"texts": {"a": []}, "tokenizers": []}, "no tokenizer"),
        ({"texts": {"a": []}, "split": "all"}, "needs a corpus"),
        ({"texts": {"a": []}, "reference": "a"}, "needs parallel"),
        ({"texts": {"a": []}, "resamples": 10**9}, "resamples"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(tk.KitError, match=message):
        tk.evaluate(**{"tokenizers": TOK, **arguments})
