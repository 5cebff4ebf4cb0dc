"""Probes with tiny budgets. The models are real, and take a fraction of a second each."""

import json
import math

import pandas as pd
import pytest
import tokenizers

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tokenizer_kit.models.probing.learner import Learner, Shape
from tokenizer_kit.models.probing.passages import held_out_text

REASON = "needs the extra tokenizer-kit[models]"
torch = pytest.importorskip("torch", reason=REASON)
pytest.importorskip("transformers", reason=REASON)
pytestmark = pytest.mark.filterwarnings("ignore:The (counting rule|text has):tokenizer_kit.KitWarning")

TINY = {"width": 32, "depth": 1, "context_bytes": 128, "batch_bytes": 512, "max_bytes": 4000, "threads": 1}
TEXTS = {"news": prose(1, 150), "greek": prose(2, 50, letters="αβγδεζηθικ")}


def probe(entered, corpus, **options):
    return tk.probe(entered, corpus, **{**TINY, "train_bytes": 3000, "seeds": 1, **options})


def trained(corpus, size=400, **options):
    return tk.train(tk.build_index(corpus), vocab_size=size, **options)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("probe"), TEXTS, held_out=0.15)


@pytest.fixture(scope="module")
def pair(corpus):
    return {"large": trained(corpus, 600), "small": trained(corpus, 300)}


@pytest.fixture
def steps(monkeypatch):
    """The ids of every step that a model takes, but for those that only time it."""
    seen, learn = [], Learner.learn
    monkeypatch.setattr(
        Learner, "learn", lambda self, rows, *rest: (seen.append(rows.to_pylist()), learn(self, rows, *rest))
    )
    return seen


def test_a_tokenizer_of_the_text_beats_one_of_other_text(corpus, tmp_path):
    foreign = trained(
        corpus_of(tmp_path, {"other": prose(9, letters="bcfgjkmpqvwxyz")}, workdir=corpus.workdir)
    )
    result = probe({"foreign": foreign, "own": trained(corpus)}, corpus, train_bytes=12_000, seeds=2)
    assert sorted(map(tuple, result[["tokenizer", "source", "seed"]].to_numpy())) == [
        (name, source, seed) for name in ("foreign", "own") for source in ("greek", "news") for seed in (0, 1)
    ]
    assert (result["bits_per_byte"] < 0.9 * result["uniform_bits_per_byte"]).all()
    assert result["bits_per_byte"].nunique() == 8
    assert tk.probe_ranking(result).head(2)[["tokenizer", "rank"]].to_numpy().tolist() == [
        ["own", 1],
        ["foreign", 2],
    ]


def test_a_seed_gives_the_same_figures_in_any_work_directory_and_on_any_threads(corpus, pair, tmp_path):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    one = probe({"a": pair["small"], "b": pair["small"]}, corpus, seeds=2)
    other = probe(pair["small"], corpus_of(tmp_path, TEXTS, held_out=0.15), seeds=2, threads=2)
    assert one["bits_per_byte"].tolist() == other["bits_per_byte"].tolist() * 2
    assert set(tk.probe_ranking(one)["rank"]) == {1}
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("width", [32, 256])
def test_an_untrained_model_guesses_evenly(corpus, pair, width):
    result = probe(pair["large"], corpus, train_bytes=0, width=width)
    uniform = result["tokens"] * math.log2(600) / result["bytes"]
    assert result["uniform_bits_per_byte"].tolist() == pytest.approx(uniform.tolist())
    assert result["bits_per_byte"].tolist() == pytest.approx(uniform.tolist(), rel=0.02)
    assert set(result["flops"]) == {0}


def test_each_step_has_the_same_training_text_for_every_tokenizer(corpus, pair, steps):
    result = probe(pair, corpus, train_bytes=2900)
    large, small = (
        [tok.decode_batch(rows) for rows in own]
        for tok, own in zip(pair.values(), (steps[: len(steps) // 2], steps[len(steps) // 2 :]), strict=True)
    )
    assert large == small
    read, training = [text for step in large for text in step], "".join(corpus.texts("train"))
    assert all(text in training and len(text.encode()) <= 128 for text in read)
    assert 2900 - 128 < len("".join(read).encode()) == result["train_bytes"].min() <= 2900
    tokens = result.groupby("tokenizer")["train_tokens"].first()
    assert dict(tokens) == {name: sum(len(tok.encode(text)) for text in read) for name, tok in pair.items()}


def test_a_rerun_another_tokenizer_and_another_seed_repeat_nothing(corpus, pair, steps):
    first = probe({"small": pair["small"]}, corpus, train_bytes=2000)
    each = len(steps)
    assert each == 4
    pd.testing.assert_frame_equal(probe({"small": pair["small"]}, corpus, train_bytes=2000), first)
    assert len(steps) == each
    probe(pair, corpus, train_bytes=2000, seeds=2)
    assert len(steps) == 4 * each
    probe(pair["small"], corpus, train_bytes=2000, learning_rate=0.001)
    assert len(steps) == 5 * each


def test_equal_compute_stops_the_dearer_tokenizer_early(corpus, pair):
    by_bytes, by_compute = (
        probe(pair, corpus, train_bytes=6000, equal=equal).groupby("tokenizer").first()
        for equal in ("bytes", "compute")
    )
    cheap, dear = by_bytes["flops"].sort_values().index
    assert by_bytes["flops"][dear] > 1.15 * by_bytes["flops"][cheap]
    assert by_compute["flops"][dear] == pytest.approx(by_bytes["flops"][cheap], rel=0.06)
    assert by_compute["train_bytes"][dear] < by_bytes["train_bytes"][dear]
    assert by_compute.loc[cheap].equals(by_bytes.loc[cheap])


def test_bits_and_gradients_are_those_of_the_whole_model(corpus, pair):
    """The learner passes its states to the output layer in parts."""
    tok, texts = pair["large"], held_out_text(corpus, 1500, 128)["text"].tolist()
    learner, rows = Learner(Shape(32, 1, 600, tok.bos_id), 0, torch.device("cpu")), tok.encode_batch(texts)
    learner._tokens, model, size = 7, learner.model, len("".join(texts).encode())
    learner.learn(rows, size, 0.003)
    expected = tk.bits_per_byte(model, texts, tokenizer=tok)
    assert learner.bits(rows).sum() / size == pytest.approx(expected, rel=1e-5)
    for ids in (torch.tensor([[tok.bos_id, *ids]]) for ids in rows.to_pylist()):
        (model(ids, labels=ids).loss * (ids.shape[1] - 1) / 1e5).backward()
    whole, found = [each.grad for each in model.parameters()], []
    model.zero_grad()
    learner._optimizer.register_step_pre_hook(lambda *_: found.extend(p.grad for p in model.parameters()))
    learner.learn(rows, 100_000, 0.003)
    torch.testing.assert_close(found, whole, rtol=1e-3, atol=1e-7)


def test_compute_is_what_torch_counts(pair):
    from torch.utils.flop_counter import FlopCounterMode

    tok, shape = pair["large"], Shape(64, 2, 600, 1)
    learner, rows = Learner(shape, 0, torch.device("cpu")), tok.encode_batch([TEXTS["news"][0][:30]])
    with FlopCounterMode(display=False) as counter:
        learner.learn(rows, 30, 0.001)
    assert shape.flops(len(rows[0])) == pytest.approx(counter.get_total_flops(), rel=0.03)


def test_a_tokenizer_without_bos_or_eos_starts_from_a_row_of_its_own(corpus):
    own = tokenizers.ByteLevelBPETokenizer()
    own.train_from_iterator(prose(5), 300, show_progress=False)
    tok = tk.load(tokenizers.Tokenizer.from_str(own.to_str()))
    assert (tok.bos_id, tok.eos_id) == (None, None)
    row = probe(tok, corpus).iloc[0]
    assert row["parameters"] == 2 * 301 * 32 + 13 * 32**2 + 3 * 32
    assert row["bits_per_byte"] < row["uniform_bits_per_byte"]


def test_a_tokenizer_that_loses_text_is_refused_before_any_training(corpus, pair, steps):
    with pytest.raises(tk.InputError, match=r"'words' changes or loses text in \d+%.*comes back as"):
        probe({**pair, "words": trained(corpus, model_type="whitespace")}, corpus)
    assert not steps


def test_a_rare_loss_is_left_out_for_all(tmp_path):
    texts = prose(1, 200)
    held = next(corpus_of(tmp_path / "first", {"news": texts}, held_out=0.5).texts("held_out"))
    corpus = corpus_of(
        tmp_path, {"news": [*texts, *(f"{n} \u2581 {held[:9]}" for n in range(8))]}, held_out=0.5
    )
    lost = sum(len(text.encode()) for text in corpus.texts("held_out") if "\u2581" in text)
    entered = [trained(corpus, escape_space_mark=False), trained(corpus, model_type="byte_bpe")]
    result = probe(entered, corpus, train_bytes=0, max_bytes=10**6)
    assert lost - 8 <= result["left_out_bytes"].min() == result["left_out_bytes"].max() <= lost > 0
    assert probe(entered[1], corpus, train_bytes=0, max_bytes=10**6)["left_out_bytes"].tolist() == [0]


def test_text_that_one_tokenizer_saw_is_left_out_for_all_and_repeats_nothing(corpus, pair, steps):
    folder, options = corpus.workdir.parent / "input", {"train_bytes": 1000, "max_bytes": 10**6}
    alone, taken = probe(pair["small"], corpus, **options), len(steps)
    fewer = tk.ingest(folder, held_out=0.1, workdir=corpus.workdir)
    both = probe({"small": pair["small"], "saw": trained(fewer)}, corpus, **options)
    assert len(steps) == 2 * taken
    new = held_out_text(fewer, 10**6, 128)["bytes"].sum()
    assert both.groupby("tokenizer")["bytes"].sum().tolist() == [new, new]
    assert (both["bytes"] + both["left_out_bytes"]).tolist() == alone["bytes"].tolist() * 2
    with pytest.raises(tk.InputError, match="trained on all of the held-out text"):
        probe(trained(tk.ingest(folder, held_out=0, workdir=corpus.workdir)), corpus)


def test_too_little_text(corpus, pair, tmp_path):
    with pytest.raises(tk.OptionError, match=r"train_bytes=1,000,000 is more than the corpus's [\d,]+ bytes"):
        probe(pair, corpus, train_bytes=10**6)
    with pytest.raises(tk.InputError, match=r"no held-out text.*held_out"):
        probe(pair, corpus_of(tmp_path / "none", TEXTS))
    small = corpus_of(tmp_path, {"news": prose(7, 12), "note": ["a"]}, held_out=0.3)
    with pytest.warns(tk.KitWarning, match=r"Not measured.*\(note\)"):
        result = probe(pair["small"], small, train_bytes=None)
    assert result["train_bytes"][0] == pytest.approx(len("".join(small.texts("train"))), rel=0.03)


@pytest.mark.parametrize(
    "options", [{"width": 48}, {"seeds": 0}, {"batch_bytes": 64}, {"equal": "tokens"}, {"learning_rate": 0}]
)
def test_a_bad_option_is_named(corpus, pair, options):
    with pytest.raises(tk.OptionError, match=next(iter(options))):
        probe(pair, corpus, **options)


def test_it_says_how_long_it_will_take_and_its_curve_ends_at_its_figure(corpus, pair, capsys):
    row = probe(pair["small"], corpus, train_bytes=4096).iloc[0]
    assert "Training 1 model" in capsys.readouterr().err
    details = json.loads(row["details"])
    assert [values[-1] for values in details["curve"].values()] == [
        row["train_bytes"],
        row["flops"],
        row["bits_per_byte"],
    ]
    assert sum(details["block_bits"]) / sum(details["block_bytes"]) == pytest.approx(row["bits_per_byte"])
