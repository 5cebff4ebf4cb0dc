import csv
import random

import numpy as np
import pandas as pd
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import tokenizer_kit as tk
from tests.evaluation.test_evaluate import PIECES, TOK, WORDS, small
from tokenizer_kit import notebook as nb
from tokenizer_kit.evaluation.verdict import choices, overall, verdict

LONGER = small([*PIECES, "ab!"])  # saves a token for each "ab!"
LARGE = small([*PIECES, "ab!", *map(chr, range(0x4E00, 0x5E00))])


def said(*arguments, **options):
    return " ".join(verdict(tk.evaluate(*arguments, **options)))


def test_a_winner_that_alters_text_comes_with_one_that_does_not():
    text = said({"words": WORDS, "ours": TOK}, {"news": ["ab ab ab ab AB"] * 30})
    assert "Choose words. Mind that with words, 30 of 30 texts come back altered." in text
    assert text.endswith("choose ours. words loses the difference between upper and lower case.")


def test_a_tokenizer_that_loses_text_is_never_chosen():
    found = tk.evaluate({"words": WORDS, "ours": TOK}, {"many": ["abab abab!"] * 9, "none": []})
    assert found.query("source == 'many'")["tokens"].tolist() == [18, 36]
    assert choices(found)[["fewest_tokens", "caution"]].values.tolist() == [["ours", ""], ["", "no text"]]
    assert overall(found)[["tokenizer", "difference"]].values.tolist() == [
        ["ours", ""],
        ["words", "loses text"],
    ]
    assert list(verdict(found))[-1].startswith("Do not use words for many: it loses 90% of the characters")


def test_changed_whitespace_is_a_loss_of_its_own():
    text = said({"ours": TOK, "words": WORDS}, {"news": ["ab ab ab\nab ab ab\nab"] * 30})
    assert "Do not use" not in text
    assert "Choose words. Mind that with words, 30 of 30 texts come back altered (whitespace changes)" in text
    assert text.endswith("words changes whitespace: it loses 100% of the line breaks and tabs.")


def test_a_tokenizer_that_drops_indentation_does_not_suit_code():
    found = tk.evaluate({"words": WORDS, "ours": TOK}, {"code": ["ab ab\n    ab ab ab"] * 30})
    assert found["unsuited"].tolist() == ["it drops whitespace that is 22% of the characters", ""]


@pytest.mark.hub
def test_xlm_r_suits_korean_with_line_breaks():
    named = {"GPT-2": "openai-community/gpt2", "XLM-R": "FacebookAI/xlm-roberta-base"}
    text = said(named, {"kor": ["오늘은 날씨가 좋다.\n우리는 공원에 간다.\n내일은 비가 온다."] * 20})
    assert text.startswith("XLM-R suits kor")
    assert text.endswith("XLM-R changes whitespace: it loses 100% of the line breaks and tabs.")


def test_a_tokenizer_that_gives_no_token_ranks_last():
    found = tk.evaluate({"words": WORDS, "ours": TOK}, {"blank": ["  "]})
    assert overall(found)["tokenizer"].tolist() == ["ours", "words"]
    assert overall(found[:1])["unsuited"][0].startswith("it drops whitespace")


def test_a_sure_but_tiny_lead_is_no_real_difference():
    named, texts = {"a": TOK, "b": LONGER}, {"news": ["ab!" + " ab" * 198] * 20}
    found = tk.evaluate(named, texts)
    assert found["relative_tokens_high"][1] == 199 / 200
    assert choices(found)["difference"].tolist() == ["no real difference"]
    assert "0.50% fewer tokens than a (95% interval 0.50% to 0.50%), which is under the margin of 1%" in said(
        named, texts
    )
    assert "Choose b." not in said(named, texts)
    assert "Choose b." in said(named, texts, margin=0.001)


@pytest.mark.parametrize(
    ("texts", "difference"),
    [(["ab!" * 9, *["abab ab"] * 19], "not clear"), (["ab!"] * 9, "untested"), (["ab!"] * 10, "clear")],
)
def test_a_lead_needs_evidence(texts, difference):
    found = tk.evaluate({"a": small(PIECES), "b": LONGER}, {"news": texts})
    assert choices(found)["difference"].tolist() == [difference]
    assert ("Choose b." in " ".join(verdict(found))) == (difference == "clear")


def test_single_bytes_suit_no_text():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({piece: id for id, piece in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    found = tk.evaluate({"bytes": bytewise, "ours": TOK}, {"amh": ["ሰላም ab"], "eng": ["abab ab"]})
    assert found["unsuited"].tolist() == [
        "75% of its tokens are single bytes",
        "it spells the text out, at 1.00 characters a token",
        "90% of its tokens are single bytes",
        "",
    ]
    assert list(verdict(found)) == [
        "None of these suits both sources together. The nearest is ours, which fails on amh. "
        "Train a tokenizer on such text, or extend one.",
        "None of these suits amh.",
        "Only ours suits eng.",
    ]


def test_the_best_of_poor_ones_comes_with_a_caution():
    found = tk.evaluate(TOK, {"short": ["ab!"], "bytes": ["abababab é"], "good": ["abab"]})
    cautions = ["a token holds only 1.50 characters", "50% of the tokens are single bytes", ""]
    assert choices(found)["caution"].tolist() == cautions
    assert list(verdict(found))[-1].endswith("many single bytes, for short and bytes.")


def test_a_character_of_chinese_may_take_a_token():
    assert tk.evaluate(LARGE, {"zho": ["一丁七"]})["unsuited"].tolist() == [""]


def test_a_larger_vocabulary_pays_for_its_size():
    named, texts = {"small": TOK, "large": LARGE}, {"news": ["ab!" + " ab" * 8] * 20}
    found = tk.evaluate(named, texts, width=10, depth=2)
    assert found["embedding_parameters"].tolist() == [2680, 43650]
    assert found["flops_per_byte"].tolist() == pytest.approx([2 * 5080 * 10 / 27, 2 * 46050 * 9 / 27])
    assert choices(found)[["fewest_tokens", "least_compute"]].values.tolist() == [["large", "small"]]
    assert "Choose small for a model of that size" in " ".join(verdict(found))
    assert "a width above about 1,500." in " ".join(verdict(found))
    narrow, wide = (
        tk.evaluate(named, texts, width=width, depth=2)["flops_per_byte"] for width in (1500, 1550)
    )
    assert (narrow.idxmin(), wide.idxmin()) == (0, 1)


def test_the_interval_of_all_sources_is_that_of_a_plain_bootstrap(tmp_path):
    generator = random.Random(0)
    texts = {
        name: [
            "".join(generator.choices(["ab!", " ab"], [1, odds], k=generator.randint(1, 30)))
            for _ in range(200)
        ]
        for name, odds in {"a": 1, "b": 9, "dropped": 3}.items()
    }
    tk.evaluate({"short": TOK, "long": LONGER}, texts).to_parquet(tmp_path / "table.parquet")
    row = overall(pd.read_parquet(tmp_path / "table.parquet").query("source != 'dropped'")).iloc[1]
    counts = np.array(
        [[[len(tok.encode(text)) for tok in (TOK, LONGER)] for text in texts[name]] for name in "ab"]
    )
    sums = sum(
        own[np.random.default_rng(at).integers(200, size=(2000, 200))].sum(1) for at, own in enumerate(counts)
    )
    low, high = np.quantile(sums[:, 0] / sums[:, 1] - 1, [0.025, 0.975])
    assert row.more_tokens == pytest.approx(counts[..., 0].sum() / counts[..., 1].sum() - 1)
    assert (row.more_tokens_low, row.more_tokens_high) == pytest.approx((low, high), abs=(high - low) / 10)


def test_results_of_separate_calls_have_no_interval():
    joined = pd.concat(
        tk.evaluate({name: tok}, {"a": ["ab!"] * 30}) for name, tok in {"a": TOK, "b": LONGER}.items()
    )
    assert choices(joined)[["saves", "difference"]].values.tolist() == [[0.5, "untested"]]
    with pytest.raises(tk.OptionError, match="two rows"):
        choices(pd.concat([joined, joined]))


def test_an_interval_has_the_digits_that_tell_its_ends_apart(capsys):
    nb.table(pd.DataFrame({"gini": [0.4612, 1], "gini_low": [0.4604, 1], "gini_high": [0.4623, 1]}))
    assert capsys.readouterr().out == "gini\n0.4612 (0.4604 to 0.4623)\n1.0000\n"


def test_a_baseline_that_cannot_be_had_is_skipped_with_a_word(tmp_path, capsys):
    baselines = {"gone": tmp_path / "gone", "there": LONGER.save(tmp_path / "there"), "again": TOK}
    assert list(nb.load_tokenizers({"ours": TOK}, baselines=baselines)) == ["ours", "there"]
    assert [text.partition(".")[0] for text in capsys.readouterr().out.splitlines()] == [
        "Skipped the baseline gone"
    ]
    with pytest.raises(tk.InputError):
        nb.load_tokenizers([tmp_path / "gone"])


def test_names_stay_text_in_the_csv(tmp_path):
    table = tk.evaluate({"=1+1": TOK}, {"@a": ["ab"], "-b": ["ab"], "c\r=d": ["ab"]})
    nb.save_evaluation(table, tmp_path)
    with (tmp_path / "evaluation.csv").open(encoding="utf-8", newline="") as file:
        rows = [row[:2] for row in csv.reader(file)]
    assert rows[1:] == [["'=1+1", "'@a"], ["'=1+1", "'-b"], ["'=1+1", "c\r=d"]]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "evaluation.parquet"), table)
