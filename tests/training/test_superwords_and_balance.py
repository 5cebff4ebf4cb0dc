import pytest
import sentencepiece

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.training.test_adapt import tokens, unreachable
from tokenizer_kit.evaluation.report import parity_findings, report_text

SOURCES = {"large": prose(1, documents=320), "small": prose(2, documents=20, letters="bcfgjkmpqvwx")}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("mixed"), SOURCES))


def test_superwords_cross_words_and_stay_exact(index, tmp_path):
    tok, plain = (tk.train(index, vocab_size=1000, superword=share) for share in (0.2, 0))
    assert tok.pieces[:800] == plain.pieces[:800]
    assert tok.vocab_size == 1000
    assert sum("▁" in piece.strip("▁") for piece in tok.pieces[800:]) > 50
    assert not any(len(piece) > 1 and "4" in piece for piece in tok.pieces[260:])
    assert tokens(tok, SOURCES["large"]) < 0.9 * tokens(plain, SOURCES["large"])
    assert unreachable(tok) == []
    texts = [*HARD, *SOURCES["large"]]
    stock = sentencepiece.SentencePieceProcessor(model_proto=tok.model)
    assert tok.encode_batch(texts).to_pylist() == stock.encode(texts)
    assert stock.decode(stock.encode(texts)) == texts
    tk.export(tok, tmp_path, corpus=index.corpus)


def test_superwords_add_the_characters_that_the_first_part_had_no_room_for(index):
    tok = tk.train(index, vocab_size=600, superword=0.99)
    assert (tok.vocab_size, unreachable(tok)) == (600, [])


def test_superwords_never_hold_nul_or_spell_a_piece(tmp_path):
    text = "\0\0\0 a\0b<eos><0x41><eos><m> c"
    corpus = corpus_of(tmp_path, {"a": [text, "<eos>", "<0x41>"] * 9})
    index = tk.build_index(corpus, split_digits=False, user_symbols=["<m>"])
    with pytest.warns(tk.KitWarning, match="supports"):
        tok = tk.train(index, vocab_size=400, superword=0.2)
    assert tok.decode(tok.encode(text)) == text
    assert not tok.special_ids & {*tok.encode(text), *tok.encode("<eos>")}


def test_a_sweep_with_superwords_counts_each_size_as_trained(index):
    table = tk.sweep(index, vocab_sizes=[500, 900], superword=0.2).query("source == 'small'")
    expected = [
        tokens(tk.train(index, vocab_size=size, superword=0.2), SOURCES["small"]) for size in (500, 900)
    ]
    assert table["tokens"].tolist() == expected


def test_a_temperature_flattens_the_sources(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": ["ab" * 80], "b": ["cd" * 5]}))
    assert tk.train(index, vocab_size=265, weights=2).info["settings"]["weights"] == {"b": 4}
    assert tk.train(index, vocab_size=265, weights=1).info["settings"]["weights"] == {}


def test_a_sweep_takes_temperatures(index):
    table = tk.sweep(index, vocab_sizes=[400], weights=[{}, 3]).query("source == 'small'")
    assert table["weights"].tolist() == ["unweighted", "temperature 3"]
    assert table["tokens"].tolist() == [
        tokens(tk.train(index, vocab_size=400, weights=each), SOURCES["small"]) for each in (None, 3)
    ]


def test_parity_serves_the_small_source(index):
    fair, plain = (tk.train(index, vocab_size=600, parity=parity) for parity in (True, False))
    assert tokens(fair, SOURCES["small"]) < 0.9 * tokens(plain, SOURCES["small"])
    assert tokens(fair, SOURCES["large"]) > tokens(plain, SOURCES["large"])
    assert unreachable(fair) == []


def test_parity_over_equal_sources_is_plain_bpe(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": prose(3), "b": prose(3), "c": prose(3)}))
    fair, plain = (tk.train(index, vocab_size=900, parity=on, character_coverage=1) for on in (True, False))
    assert fair.pieces == plain.pieces


@pytest.mark.parametrize("model_type", ["unigram", "whitespace"])
@pytest.mark.parametrize("option", [{"superword": 0.2}, {"parity": True}])
def test_other_model_types_refuse_these_options(index, model_type, option):
    with pytest.raises(tk.OptionError, match=next(iter(option))):
        tk.train(index, model_type=model_type, **option)


def test_parity_is_not_misled_by_copies_in_a_source_that_it_samples(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.training.merging.parity.SAMPLE_BYTES", 100_000)
    once, other = prose(1), prose(2, letters="bcfgjkmpqvwx")
    counts = []
    for copies in (1, 10):
        index = tk.build_index(corpus_of(tmp_path / str(copies), {"a": once * copies, "b": other}))
        counts.append(tokens(tk.train(index, vocab_size=600, parity=True), other))
    assert counts[1] < 1.05 * counts[0]


def test_parity_says_that_it_ignores_weights(index):
    with pytest.warns(tk.KitWarning, match="no effect"):
        tok = tk.train(index, vocab_size=600, parity=True, weights={"large": 50})
    assert tok.pieces == tk.train(index, vocab_size=600, parity=True).pieces


# The second language takes half as many words again to say the same, which no compressor can know.
LETTERS = {"brief": "adehilnorstu", "wordy": "bcfgjkmpqvwx"}
WRITTEN = {name: prose(1, documents=110, letters=letters) for name, letters in LETTERS.items()}


def translations(start, stop):
    wordy = WRITTEN["wordy"][start:stop]
    return {"brief": [text[: len(text) * 2 // 3] for text in WRITTEN["brief"][start:stop]], "wordy": wordy}


@pytest.fixture(scope="module")
def languages(tmp_path_factory):
    texts = {name: texts[:70] for name, texts in WRITTEN.items()}
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("languages"), texts))


@pytest.mark.parametrize("model_type", ["bpe", "byte_bpe"])
@pytest.mark.filterwarnings("ignore:The counting rule")
def test_parallel_text_evens_out_the_tokens_of_new_text(languages, model_type):
    options = {"vocab_size": 700, "model_type": model_type, "parity": True}
    estimated, steered = (
        [
            tokens_of(tk.train(languages, parallel=each, **options), texts)
            for texts in translations(90, 110).values()
        ]
        for each in (None, translations(70, 90))
    )
    assert max(steered) < 0.95 * max(estimated)
    assert max(steered) < 1.05 * min(steered)


def tokens_of(tok, texts):
    return len(tok.encode_batch(texts).flatten())


def test_parallel_text_is_part_of_the_fingerprint_and_gives_no_piece(languages, tmp_path):
    for name, text in {"brief": "zzzz " * 99, "wordy": "b"}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    first = tk.train(languages, vocab_size=400, parity=True, parallel=tmp_path)
    (tmp_path / "wordy.txt").write_text("b " * 999)
    second = tk.train(languages, vocab_size=400, parity=True, parallel=tmp_path)
    assert "z" not in "".join(first.pieces)
    assert tokens(first, WRITTEN["brief"]) < tokens(second, WRITTEN["brief"])


def test_parallel_text_that_cannot_steer(languages):
    with pytest.raises(tk.OptionError, match=r"its languages \(a, brief\) must include two"):
        tk.train(languages, vocab_size=400, parity=True, parallel={"a": ["a"], "brief": ["a"]})
    with pytest.warns(tk.KitWarning, match="only steers parity=True"):
        tok = tk.train(languages, vocab_size=400, parallel=translations(70, 90))
    assert tok.info["settings"] == tk.train(languages, vocab_size=400).info["settings"]


def test_the_report_says_whether_parity_helped(languages, tmp_path):
    plain = tk.train(languages, vocab_size=700)
    steered = tk.train(languages, vocab_size=700, parity=True, parallel=translations(70, 90))
    text = " ".join(report_text(steered, languages.corpus, plain=plain).split())
    assert "Parity lowered the cost of the dearest source: " in text
    assert "That source is wordy under the plain model" in text
    [said, *_] = parity_findings(steered, tk.evaluate([steered, steered], languages.corpus, resamples=0))
    assert said.startswith("Parity did not lower")
