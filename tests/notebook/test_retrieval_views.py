import pytest
from matplotlib.figure import Figure

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tokenizer_kit import notebook as nb


@pytest.fixture
def tok(tmp_path):
    return tk.load(kinds.written(kinds.byte_level(), tmp_path))


def test_the_example_is_a_judged_pair(tok, tmp_path):
    query, passage, *_ = tk.pack_retrieval(tok, tmp_path / "out", **nb.sample_collection()).examples(tok)[
        "text"
    ]
    assert "what causes tides" in query and "Tides rise and fall" in passage


def test_views_of_passages_alone(tok, tmp_path):
    (tmp_path / "in.tsv").write_text("a\t##\nb\t##########\n")
    records = tk.pack_retrieval(tok, tmp_path / "out", passages=tmp_path / "in.tsv", max_seq_length=8)
    assert records.limit_costs().iloc[1].tolist() == ["passages", 8, 0.5, 0.25, 0.25]
    assert records.examples(tok).drop(columns="lost_characters").values.tolist() == [
        ["first", "passages", "a", 0, 4, 0, "##"],
        ["shortened", "passages", "b", 1, 8, 4, "###### [cut here: 4 tokens lost]"],
    ]


def test_every_cut_counts_and_one_is_shown(tok, tmp_path):
    sizes = [4, 12, 20, 20, 30, 40]
    (tmp_path / "in.tsv").write_text("".join(f"p{row}\t{'#' * size}\n" for row, size in enumerate(sizes)))
    options = {"passages": tmp_path / "in.tsv", "max_seq_length": 4096, "max_doc_character": 10}
    records = tk.pack_retrieval(tok, tmp_path / "out", **options)
    assert records.summary()[["truncated", "cut", "shortened"]].values.tolist() == [[0, 5, 5]]
    assert records.limit_costs().iloc[1, 2:4].tolist() == [5 / 6, 72 / (sum(sizes) + 12)]
    assert "83.3% of rows are truncated" in tk.plot.record_lengths(records, Figure().subplots()).get_title()
    assert records.examples(tok)[["id", "row", "lost_characters"]].values.tolist()[-1] == ["p1", 1, 2]
