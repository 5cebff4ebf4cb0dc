"""What a probe needs no torch for: its passages, and the ranking, verdict and plots of tables made here."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import tokenizer_kit as tk
from tokenizer_kit import notebook as nb
from tokenizer_kit.models.probing.passages import cut
from tokenizer_kit.models.probing.ranking import student
from tokenizer_kit.notebook import probes


def rows(name, figures, source="news", share=1.0, tilt=0.0, **columns):
    """A seed for each of `figures`. The four blocks of text lie `tilt` above and below it in turn."""
    found = []
    for seed, bits in enumerate(figures):
        details = {
            "curve": {"bytes": [1e6, 2e6], "flops": [3e9, 6e9], "bits_per_byte": [bits + 1, bits]},
            "block_bits": [100 * (bits + sign * tilt) for sign in (1, -1, 1, -1)],
            "block_bytes": [100] * 4,
        }
        own = {"tokenizer": name, "source": source, "seed": seed, "bits_per_byte": bits, "share": share}
        fixed = {"bytes": 400, "uniform_bits_per_byte": 4.0, "split": "held_out", "left_out_bytes": 0}
        model = {"pieces": 8000, "parameters": 10**6, "train_bytes": 2_000_000, "flops": 6e9}
        found.append(own | fixed | model | {"details": json.dumps(details)} | columns)
    return pd.DataFrame(found)


def ranks(*parts):
    return tk.probe_ranking(pd.concat(parts))[["tokenizer", "rank"]].to_numpy().tolist()


A, B = rows("a", [2.00, 2.01, 2.02]), rows("b", [2.10, 2.11, 2.12])


@given(st.text(st.sampled_from("ab é\n東🦉"), max_size=200), st.integers(16, 40))
def test_passages_fit_and_lose_only_white_space_at_their_ends(text, size):
    rest = text
    for part in cut(text, size):
        assert 0 < len(part.encode()) <= size
        assert rest.lstrip().startswith(part)
        rest = rest.lstrip()[len(part) :]
    assert not rest.strip()


def test_a_passage_ends_at_a_line_end_before_a_space():
    assert list(cut("one two three\nand four five six seven", 20)) == [
        "one two three",
        "and four five six",
        "seven",
    ]


@pytest.mark.parametrize(
    ("freedom", "bound"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (1000, 1.962)]
)
def test_student_gives_the_values_of_the_tables(freedom, bound):
    assert student(freedom) == pytest.approx(bound, abs=0.002)


def test_the_margin_of_a_worked_example():
    """Both deviate by 0.01, so the gap's standard error is 0.01 sqrt(2/3), with 4 degrees of freedom."""
    second = tk.probe_ranking(pd.concat([B, A])).iloc[1]
    assert second[["tokenizer", "rank", "low", "high"]].tolist() == ["b", 2, 2.10, 2.12]
    assert second["behind"] == pytest.approx(0.1 / 2.01)
    assert second["margin"] == pytest.approx(2.776 * 0.01 * (2 / 3) ** 0.5 / 2.01, rel=1e-3)


def test_it_ranks_only_where_the_seeds_and_the_text_allow():
    assert ranks(A, rows("near", [2.015, 2.025, 2.035]), B) == [["a", 1], ["near", 1], ["b", 3]]
    assert ranks(A, rows("b", [2.10, 2.11, 2.12], tilt=0.2)) == [["a", 1], ["b", 1]]
    # Text that is harder for both alike says nothing about their gap.
    assert ranks(rows("a", [2.0, 2.01], tilt=0.5), rows("b", [2.1, 2.11], tilt=0.5)) == [["a", 1], ["b", 2]]
    assert tk.probe_ranking(pd.concat([A[:1], B[:1]]))["rank"].isna().all()
    lone = json.dumps({"block_bits": [800], "block_bytes": [400]})
    assert tk.probe_ranking(pd.concat([A, B]).assign(details=lone))["rank"].isna().all()


def test_equal_tokenizers_are_seldom_ranked():
    chance = np.random.default_rng(0)
    tables = ([rows(name, chance.normal(2, 0.01, 3)) for name in "ab"] for _ in range(60))
    assert sum(ranks(*parts)[1][1] == 2 for parts in tables) <= 5


@pytest.fixture
def mixed():
    """a leads on news, which is nine tenths of the corpus, and b on code."""
    code = [rows("a", [3.5, 3.51, 3.52], "code", 0.1), rows("b", [3.0, 3.01, 3.02], "code", 0.1)]
    return pd.concat([A.assign(share=0.9), B.assign(share=0.9), *code])


def test_sources_weigh_as_in_the_corpus(mixed):
    ranking = tk.probe_ranking(mixed)
    assert ranking["source"].unique().tolist() == ["all sources", "news", "code"]
    assert ranking["bits_per_byte"][:2].tolist() == pytest.approx([2.16, 2.2])


def test_tables_that_cannot_be_compared_are_refused(mixed):
    for table, problem in [
        (pd.concat([A, A]), "twice"),
        (pd.concat([A, B.assign(bytes=300)]), "same text"),
        (mixed[:-1], "same text"),
        (A.drop(columns="details"), "tk.probe returns"),
        ("a", "tk.probe returns"),
    ]:
        with pytest.raises(tk.OptionError, match=problem):
            tk.probe_ranking(table)


def test_the_verdict(mixed, monkeypatch):
    def verdict(*parts):
        said = []
        monkeypatch.setattr(probes, "say", lambda *sentences: said.extend(sentences))
        nb.probe_verdict(pd.concat(parts))
        return " ".join(said)

    text = verdict(mixed)
    assert text.startswith("At this size, a gave the best model")
    assert "On code alone, b is clearly better: a needs 16.61% more." in text
    assert not any(word in text for word in ("compute", "vocabularies", "little", "unverified", "Left out"))
    assert "no clear winner: a cannot be told apart from c" in verdict(A, A.assign(tokenizer="c"))
    assert "may be chance" in verdict(A[:1], B[:1])
    assert "no other tokenizer" in verdict(A)
    text = verdict(A, B.assign(flops=9e9, pieces=32000, split="unverified"))
    assert all(words in text for words in ("b took 1.50 times", "8,000 to 32,000 pieces", "is unverified"))
    assert "learned little" in verdict(A.assign(train_bytes=50_000))


def test_a_saved_result_is_drawn_with_the_range_of_its_seeds(mixed, tmp_path):
    result = pd.read_parquet(nb.save_probe(mixed, tmp_path) / "probe.parquet")
    for x, places in {"bytes": [1e6, 2e6], "compute": [3e9, 6e9]}.items():
        ax = tk.plot.probe_curves(result, Figure().subplots(), x=x)
        assert ax.lines[0].get_xydata() == pytest.approx(np.transpose([places, [3.16, 2.16]]))
        band = ax.collections[0].get_paths()[0].vertices[:, 1]
        assert (band.min(), band.max()) == pytest.approx((2.15, 3.17))
    ax = tk.plot.probe_ranking(result[result["source"] == "code"], Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]
    assert [text.get_text() for text in ax.texts] == ["3.010, rank 1", "3.510, rank 2"]
    assert ax.lines[1].get_xdata() == pytest.approx([3.5, 3.51, 3.52])
