import json
from collections import Counter

import pandas as pd
import pytest
from matplotlib.figure import Figure
from sentencepiece import SentencePieceProcessor

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose

pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")

SOURCES = {
    "latin": [*prose(1), *HARD, "zzzzzzz p\u2581q <m> red<m>blue"],
    "other": prose(2, documents=20, letters="абвгд東京都府県市区町村éü🦉"),
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("sweep"), SOURCES, held_out=0.2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": [{}, {"other": 0.05}]},
        {"byte_fallback": False, "character_coverage": 0.98},
        {"normalization": "nfkc", "dummy_prefix": True, "remove_extra_whitespace": True},
        {"user_symbols": ["<m>", "ta"], "special_tokens": ["<x>"], "reserved": 2},
    ],
)
def test_rows_equal_sentencepiece_on_models_trained_at_their_size(index, options):
    table = tk.sweep(index, vocab_sizes=[700, 266, 280, 400], **options)
    for row in table.itertuples():
        tok = tk.train(index, **json.loads(row.settings))
        stock = SentencePieceProcessor(model_proto=tok.model)
        texts = list(index.corpus.texts("held_out", source=row.source))
        ids = [id for text in texts for id in stock.encode(text)]
        assert (row.pieces, row.bytes, row.tokens) == (row.vocab_size, len("".join(texts).encode()), len(ids))
        assert row.unknown == ids.count(0) / len(ids)
        uses = Counter(id for text in index.corpus.texts("train") for id in stock.encode(text))
        learned = [id for id, kind in enumerate(tok.piece_kinds) if kind == "normal"]
        assert row.rare == sum(uses[id] < 10 for id in learned) / len(learned)


def test_a_row_from_a_csv_file_gives_the_model_of_train(index, tmp_path):
    table = tk.sweep(
        index, vocab_sizes=[300, 400], model_types=["bpe", "unigram", "character"], weights={"other": 2}
    )
    table.to_csv(tmp_path / "sweep.csv")
    for row in pd.read_csv(tmp_path / "sweep.csv").query("source == 'latin'").itertuples():
        tok = tk.train(index, vocab_size=row.vocab_size, model_type=row.model_type, weights={"other": 2})
        assert tk.train(index, **json.loads(row.settings)).checksum == tok.checksum
        assert row.tokens == sum(len(tok.encode(t)) for t in index.corpus.texts("held_out", source="latin"))


def test_any_option_varies(index):
    table = tk.sweep(
        index,
        vocab_sizes=[400, 500],
        superword=["0", 0.2, 0.2],
        split_rule=["default", "compact"],
        reserved=1,
    )
    assert len(table) == 2 * 2 * 2 * len(SOURCES)
    assert table.groupby("varied")["favoured"].sum().tolist() == [len(SOURCES)] * 4
    for row in table.query("source == 'latin'").itertuples():
        options = {"vocab_size": row.vocab_size, "superword": row.superword, "split_rule": row.split_rule}
        tok = tk.train(index, reserved=1, **options)
        assert tk.train(index, **json.loads(row.settings)).checksum == tok.checksum
        found = tk.evaluate(tok, index.corpus, resamples=0).query("source == 'latin'").iloc[0]
        for column in ("tokens", "unstable_boundaries", "flops_per_byte"):
            assert getattr(row, column) == found[column]
    assert len(tk.plot.sweep(table, Figure().subplots()).lines) == 4
    assert len(tk.plot.sweep(table.query("vocab_size == 400"), Figure().subplots()).patches) == 4


def test_options_whose_value_is_a_list(index):
    parallel = {name: texts[:2] for name, texts in SOURCES.items()}
    lists = {"special_tokens": [[], ["<a>", "<b>"]], "user_symbols": ["<m>", "ta"], "parallel": parallel}
    table = tk.sweep(index, vocab_sizes=[400], parity=True, **lists).query("source == 'latin'")
    assert table["varied"].tolist() == ["special_tokens=[]", 'special_tokens=["<a>", "<b>"]']
    again = tk.train(index, **json.loads(table["settings"].iloc[0]))
    assert again.model == tk.train(index, vocab_size=400, parity=True, **lists | {"special_tokens": []}).model


def test_costs_worked_by_hand(tmp_path):
    # The pieces after the 260 fixed ones are ▁, a, b, ab and abab. At width 2, a layer has 48 weights.
    index = tk.build_index(corpus_of(tmp_path, {"only": ["abab"]}))
    with pytest.warns(tk.KitWarning, match="supports 265 pieces"):
        table = tk.sweep(index, vocab_sizes=[263, 264, 265, 999], width=2, depth=1)
    assert table["pieces"].tolist() == [263, 264, 265, 265]
    assert table["tokens"].tolist() == [4, 2, 1, 1]
    assert table["embedding_parameters"].tolist() == [526, 528, 530, 530]
    assert table["corpus_flops_per_byte"].tolist() == [2 * 574, 2 * 576 / 2, 2 * 578 / 4, 2 * 578 / 4]
    assert table["favoured"].tolist() == [False, False, True, False]
    assert set(table["split"]) == {"train"}
    assert len(list((tmp_path / "work" / "model").iterdir())) <= 2
    assert not (tmp_path / "work" / "default-tokenizer").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab_sizes": [200, 400]}, "that works is 261"),
        ({"vocab_sizes": []}, "vocab_sizes"),
        ({"vocab_size": 400}, "Did you mean 'vocab_sizes'"),
        ({"weights": [{"latn": 2}]}, "Did you mean 'latin'"),
        ({"superword": [0, 2]}, "superword lists 2"),
        ({"superword": []}, "no value to try"),
        ({"width": 0}, "width=0"),
    ],
)
def test_mistakes(index, options, message):
    with pytest.raises(tk.OptionError, match=message):
        tk.sweep(index, **options)


@pytest.mark.parametrize("types", [["byte_bpe", "bpe"], ["bpe", "byte_bpe"], ["whitespace", "char", "bpe"]])
def test_the_best_row_is_the_cheapest_of_all_that_keep_the_text(index, types):
    table = tk.sweep(index, vocab_sizes=[300, 500], model_types=types)
    costs = table.query("model_type != 'whitespace'")["corpus_flops_per_byte"]
    assert table.index[table["best"]].tolist() == costs.index[costs == costs.min()].tolist()


def test_a_favoured_size_that_the_text_cannot_teach_is_named(index):
    with pytest.warns(tk.KitWarning, match="too little text .* choose 300"):
        assert len(tk.sweep(index, vocab_sizes=[300, 2000]).attrs["notes"]) == 1
    assert tk.sweep(index, vocab_sizes=[300]).attrs["notes"] == []
    assert tk.sweep(index, vocab_sizes=[2000], max_bytes=2000).attrs["notes"] == []
