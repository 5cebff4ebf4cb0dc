import re

import pytest
import sentencepiece

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tokenizer_kit.tokenizer.cutting.rule import Rule

SOURCES = {"latin": prose(1), "greek": prose(2, letters="αβγδεζηθ")}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("train"), SOURCES))


def stock(tokenizer):
    return sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model)


def test_stock_sentencepiece_gives_our_ids_and_the_text_back(index):
    tokenizer = tk.train(index, vocab_size=600)
    assert tokenizer.vocab_size == 600
    assert tokenizer.pieces[:4] == ("<unk>", "<bos>", "<eos>", "<pad>")
    assert "\n\t" in tokenizer.pieces
    texts = [*HARD, *SOURCES["greek"]]
    ids = stock(tokenizer).encode(texts)
    assert tokenizer.encode_batch(texts).to_pylist() == ids
    assert stock(tokenizer).decode(ids) == texts
    assert min(map(min, ids)) > 3


def test_every_piece_is_reachable_and_smaller_vocabularies_are_prefixes(index):
    large = tk.train(index, vocab_size=900)
    assert all(large.encode(large.decode([id])) == [id] for id in range(260, 900))
    for size in (261, 270, 500):
        assert tk.train(index, vocab_size=size).pieces == large.pieces[:size]


def test_the_model_is_the_same_whatever_the_folder_shards_or_threads(index, tmp_path):
    corpus = corpus_of(tmp_path, SOURCES, shard_bytes=1500, batch_size=3, threads=1)
    other = tk.train(tk.build_index(corpus, threads=1), vocab_size=600, weights={"greek": 0.3})
    assert other.model == tk.train(index, vocab_size=600, weights={"greek": 0.3}).model


def test_a_weight_equals_repeating_the_text(index, tmp_path):
    repeated = tk.build_index(corpus_of(tmp_path, SOURCES | {"greek": SOURCES["greek"] * 4}))
    weighted = tk.train(index, vocab_size=500, weights={"greek": 4})
    assert (
        weighted.pieces == tk.train(repeated, vocab_size=500).pieces != tk.train(index, vocab_size=500).pieces
    )
    assert "α" not in tk.train(index, vocab_size=500, weights={"greek": 0}).pieces


def test_a_small_text_states_the_size_reached(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": [f"line {n}" for n in range(30)]}))
    with pytest.warns(tk.KitWarning, match="supports 278 pieces, not the 8,000"):
        assert tk.train(index, vocab_size=8000).vocab_size == 260 + 15 + 3


@pytest.mark.parametrize(
    "options", [{}, {"character_coverage": 1}, {"reserved": 9}, {"model_type": "unigram"}]
)
def test_a_size_too_small_is_refused_with_the_smallest_that_works(index, options):
    with pytest.raises(tk.OptionError, match="smallest") as error:
        tk.train(index, vocab_size=200, **options)
    smallest = int(re.search(r"smallest\D*(\d+)", str(error.value))[1])
    assert tk.train(index, vocab_size=smallest, **options).vocab_size == smallest
    with pytest.raises(tk.OptionError):
        tk.train(index, vocab_size=smallest - 1, **options)


@pytest.mark.parametrize("trainer", ["kit", "sentencepiece"])
def test_added_tokens(index, trainer, recwarn):
    symbols = ["<a,b>", "<two words>"]
    options = {"user_symbols": symbols, "special_tokens": ["<sep>"], "reserved": 2, "trainer": trainer}
    tokenizer = tk.train(index, vocab_size=400, **options)
    assert tokenizer.pieces[4:7] == ("<sep>", "<reserved_0>", "<reserved_1>")
    assert stock(tokenizer).encode(symbols) == [[7], [8]]
    assert 4 not in tokenizer.encode("<sep>")
    assert ["counting rule" in str(note.message) for note in recwarn] == [True] * (trainer == "kit")


def test_text_that_spells_pieces_or_holds_nul_gives_a_model_that_loads(tmp_path):
    texts = ["\0\0\0\0 a\0\0b <eos> <0x41> <eos> END END"] * 20
    index = tk.build_index(corpus_of(tmp_path, {"a": texts}), split_digits=False)
    with pytest.warns(tk.KitWarning):
        tokenizer = tk.train(index, vocab_size=400, special_tokens=["END", "<eos"])
    ids = stock(tokenizer).encode(texts[0])
    assert stock(tokenizer).decode(ids) == texts[0]
    assert not tokenizer.special_ids & {*ids}


def test_one_long_line_is_trained_on_in_full(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": ["abcde" * 1_000_000]}))
    tokenizer = tk.train(index, vocab_size=270, max_piece_length=5)
    assert tokenizer.info["bytes_offered"] == tokenizer.info["bytes_used"] == 5_000_000
    assert max(map(len, tokenizer.pieces[260:])) == 5


def test_normalization_lives_in_the_model(index):
    normalized = tk.build_index(index.corpus, normalization="nfkc_cf", dummy_prefix=True)
    processor = stock(tk.train(normalized, vocab_size=400))
    assert processor.encode("\uff25AT") == processor.encode("eat")
    assert processor.encode("eat", return_type=str)[0].startswith("▁")


def test_characters_left_without_a_piece_are_announced(index):
    assert 0 not in tk.train(index, vocab_size=99, byte_fallback=False).encode(SOURCES["greek"][0])
    with pytest.warns(tk.KitWarning, match="will encode as <unk>"):
        tk.train(index, vocab_size=99, byte_fallback=False, character_coverage=0.9)


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_supplemental_characters_become_pieces(tmp_path, model_type):
    (tmp_path / "notes.txt").write_text("Ω", encoding="utf-8")
    index = tk.build_index(corpus_of(tmp_path, SOURCES, supplemental=tmp_path / "notes.txt"))
    sample = {"sample_bytes": 9000} if model_type == "unigram" else {}
    assert "Ω" in tk.train(index, vocab_size=300, model_type=model_type, **sample).pieces


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"greec": 2}}, "Did you mean 'greek'"),
        ({"weights": {"greek": 0, "latin": 0}}, "weight 0"),
        ({"weights": {"greek": -1}}, "weights"),
        ({"special_tokens": ["<eos>"]}, "built-in"),
        ({"special_tokens": ["§"]}, "one character"),
        ({"vocab_sise": 300}, "vocab_size"),
    ],
)
def test_mistakes_name_the_option(index, options, message):
    with pytest.raises(tk.OptionError, match=message):
        tk.train(index, **options)


@pytest.mark.parametrize(
    ("idle", "others"),
    [
        ({"sample_bytes": 500}, {}),
        ({"verbose": True}, {}),
        ({"character_weight": 2.0}, {"byte_fallback": False}),
        ({"split_rule": "compact"}, {"model_type": "char"}),
        ({"max_piece_length": 4}, {"model_type": "char"}),
        ({"trainer": "kit"}, {"model_type": "char"}),
        ({"character_coverage": 0.5}, {"model_type": "word"}),
        ({"split_digits": False}, {"model_type": "whitespace"}),
        ({"trainer": "sentencepiece"}, {"model_type": "character"}),
    ],
)
@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
def test_an_option_that_cannot_take_effect_is_named(index, idle, others):
    plain = tk.train(index, vocab_size=300, **others)
    with pytest.warns(tk.KitWarning, match=f"{next(iter(idle))}=.* had no effect"):
        assert tk.train(index, vocab_size=300, **idle, **others).pieces == plain.pieces
    assert tk.train(index, **plain.info["settings"]).info["notes"] == plain.info["notes"]
    assert not any("no effect" in note for note in plain.info["notes"])


def test_many_user_symbols_cost_no_work_for_each_pair(index, monkeypatch):
    """To hash a rule reads all its symbols."""
    hashed, plain = [], Rule.__hash__
    monkeypatch.setattr(Rule, "__hash__", lambda rule: hashed.append(1) or plain(rule))
    symbols = [f"<{number}>" for number in range(40_000)]
    tok = tk.train(tk.build_index(index.corpus, user_symbols=symbols), vocab_size=40_400)
    assert stock(tok).encode("<7><39999>") == [11, 40_003]
    assert len(hashed) < 100


def test_the_start_of_a_huge_document_stands_for_it_in_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.training.mixture.LONG", 10)
    index = tk.build_index(corpus_of(tmp_path, {"a": ["é" * 5000]}))
    assert tk.train(index, model_type="char", vocab_size=262, sample_bytes=999).info["bytes_used"] == 998


@pytest.mark.filterwarnings("error::tokenizer_kit.KitWarning")
def test_words_are_counted_on_disk_when_they_are_many(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.corpus.indexing.adding.SMALL_BYTES", 0)
    index = tk.build_index(corpus_of(tmp_path, {"a": ["b c B", "a c"], "b": ["a"]}))
    tok = tk.train(index, model_type="whitespace", weights={"b": 2}, memory_limit="1GB")
    assert tok.pieces[4:] == ("a", "b", "c")
