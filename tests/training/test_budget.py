from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tests.training.test_adapt import tokens
from tokenizer_kit.storage import shards
from tokenizer_kit.training import budget

TEXTS = prose(1, documents=400)


def reader(counts, rows):
    texts, weights = list(counts), np.array(list(counts.values()))
    return lambda: [
        (pa.array(texts[start : start + rows], pa.large_string()), weights[start : start + rows])
        for start in range(0, len(texts), rows)
    ]


def as_counts(batches):
    return {
        text: int(n) for texts, weights in batches for text, n in zip(texts.to_pylist(), weights, strict=True)
    }


def test_segments_that_fit_stay_as_they_are():
    counts = {"ab": 3, "cde": 1}
    batches, left_out = budget.fit_segments(reader(counts, 1), 7)
    assert (as_counts(batches), left_out) == (counts, 0)


def test_frequent_segments_stay_and_a_sample_stands_for_the_rest():
    counts = dict(sorted((f"w{rank}é", 1 + 5000 // rank) for rank in range(1, 5001)))
    batches, left_out = budget.fit_segments(reader(counts, 700), 6000)
    kept, alphabet = as_counts(batches[:-1]), as_counts(batches[-1:])
    assert 5400 < sum(len(text.encode()) + 1 for text in kept) < 6100
    assert all(kept[text] == count for text, count in Counter(counts).most_common(100))
    assert sum(kept.values()) == pytest.approx(sum(counts.values()), rel=0.001)
    assert alphabet.keys() == set("".join(counts))
    sizes = {text: len(text.encode()) * count for text, count in counts.items()}
    assert left_out == pytest.approx(sum(sizes[text] for text in counts.keys() - kept) / sum(sizes.values()))
    assert as_counts(budget.fit_segments(reader(counts, 33), 6000)[0]) == kept | alphabet


@pytest.fixture
def tight(tmp_path, monkeypatch):
    """An index of which "1GB" holds half."""
    index = tk.build_index(corpus_of(tmp_path, {"a": [*TEXTS, "ʘ"]}), memory_limit="1GB")
    size = sum(len(segment.encode()) + 1 for segment in index.most_common(10**6)["segment"])
    monkeypatch.setattr(budget, "COST", shards.spare_bytes("1GB") // (size // 2))
    return index


@pytest.mark.parametrize("options", [{}, {"byte_fallback": False}, {"parity": True, "character_coverage": 1}])
def test_training_past_the_limit_says_what_it_left_out(tight, options):
    whole = tk.train(tight, vocab_size=400, memory_limit="1TB", **options)
    with pytest.warns(tk.KitWarning, match=r"rare segments that make [\d.]+% of the text were left out"):
        tok = tk.train(tight, vocab_size=400, memory_limit="1GB", **options)
    assert whole.info["share_left_out"] == 0 < tok.info["share_left_out"] < 0.5
    assert tok.info["bytes_used"] < whole.info["bytes_used"]
    assert tokens(tok, TEXTS) < 1.02 * tokens(whole, TEXTS)
    assert ("ʘ" in tok.pieces) == ("ʘ" in whole.pieces)
    stock = sentencepiece.SentencePieceProcessor(model_proto=tok.model)
    assert stock.decode(stock.encode([*TEXTS, "ʘ"])) == [*TEXTS, "ʘ"]


def test_extending_past_the_limit_says_so(tight):
    with pytest.warns(tk.KitWarning, match="left out"):
        assert (
            tk.extend(tk.train(tight, vocab_size=300), tight, new_pieces=50, memory_limit="1GB").vocab_size
            == 350
        )


@pytest.mark.parametrize(("limit", "message"), [("lots", "such as '4GB'"), (2, "at least '800MB'")])
def test_a_limit_that_cannot_work_is_refused(tight, limit, message):
    with pytest.raises(tk.OptionError, match=f"memory_limit.*{message}"):
        tk.train(tight, memory_limit=limit)


def test_a_limit_lowers_the_threads_but_leaves_one():
    assert [shards.threads_within(limit, 8, 400_000_000) for limit in (None, "2GB", "800MB")] == [8, 3, 1]


def test_a_limit_lowers_the_sample_of_running_text(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": TEXTS}))
    tok = tk.train(index, vocab_size=400, superword=0.2, sample_bytes=10**9, memory_limit="1GB")
    assert tok.info["settings"]["sample_bytes"] == 20_000_000
