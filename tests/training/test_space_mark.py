"""A literal U+2581 comes back from every model that the kit trains, and options give the released models."""

import random

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

import tokenizer_kit as tk
from tests.texts import corpus_of, prose

pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")

PARTS = [*"\u2581\u2581\ufdd0\ufdd1\ufdd2\u2582\u0301  \n\0a", "load", "ta"]
TEXTS = ["load \u2581\u2582 ok", *("".join(random.Random(n).choices(PARTS, k=n % 9)) for n in range(500))]
BARS = [f"{text} \u2581\u2581\u2582 a\u2581b" for text in prose(2, letters="αβγδε")]


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    sources = {"plain": prose(1), "bars": BARS}
    return {
        name: tk.build_index(corpus_of(tmp_path_factory.mktemp(name), {name: texts}))
        for name, texts in sources.items()
    }


def check_round_trip(tok, folder):
    stock, ids = SentencePieceProcessor(model_proto=tok.model), tok.encode_batch(TEXTS).to_pylist()
    assert ids == stock.encode(TEXTS)
    assert tok.decode_batch(ids) == list(map(tok.decode, ids)) == stock.decode(ids) == TEXTS
    if tok.model_type in ("bpe", "unigram"):  # the others have no tokenizer.json
        tk.export(tok, folder)
        library = Tokenizer.from_file(str(folder / "tokenizer.json"))
        assert [row.ids for row in library.encode_batch(TEXTS, add_special_tokens=False)] == ids
        assert library.decode_batch(ids) == TEXTS


@pytest.mark.parametrize("source", ["plain", "bars"])
@pytest.mark.parametrize(
    "options",
    [
        *({"model_type": name} for name in ("bpe", "unigram", "char", "word")),
        {"trainer": "sentencepiece"},
        {"superword": 0.1, "user_symbols": ["load"]},
        {"dummy_prefix": True},
    ],
    ids=str,
)
def test_all_text_comes_back(indexes, source, options, tmp_path):
    check_round_trip(tk.train(indexes[source], vocab_size=400, **options), tmp_path)


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_all_text_comes_back_after_extending_and_pruning(indexes, model_type, tmp_path):
    base = tk.train(indexes["plain"], vocab_size=400, model_type=model_type)
    tok = tk.extend(base, indexes["bars"], new_pieces=50)
    assert len(tok.encode("\u2581")) == 1
    check_round_trip(tok, tmp_path / "extended")
    check_round_trip(tk.prune(tok, indexes["plain"], vocab_size=300), tmp_path / "pruned")


@pytest.mark.parametrize(
    ("options", "checksum"),
    [
        ({"escape_space_mark": False}, "d088e79fe3348f51"),
        ({"escape_space_mark": False, "superword": 0.1, "dummy_prefix": True}, "e2039e0f6a95434b"),
        ({"escape_space_mark": False, "model_type": "word"}, "56f79494c77649c7"),
        ({"normalization": "nfkc"}, "480169f21cec524f"),
        ({"model_type": "byte_bpe", "split_rule": "cl100k"}, "8c78b926d262b090"),
    ],
)
def test_options_give_the_released_models(indexes, options, checksum):
    assert tk.train(indexes["bars"], vocab_size=400, **options).checksum.startswith(checksum)
