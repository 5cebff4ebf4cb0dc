"""The default tokenizer is fit to train a model on."""

import json

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import tokenizer_kit as tk

WORDS = st.sampled_from(["the", "self", "Hello", "yes", "return", "x", "7", "é", "東京", "мир"])
SIGNS = st.text(",.:;!?)(\"'=-#}»。", max_size=3)


@pytest.fixture(scope="module")
def index():
    return tk.build_index(tk.ingest())


@pytest.fixture(scope="module")
def tok(index):
    return tk.train(index, vocab_size=8000)


def test_words_after_punctuation_keep_their_space(tok):
    pieces = [tok.decode([id]) for id in tok.encode("name: the end. If not, return")]
    assert pieces == ["name", ":", " the", " end", ".", " If", " not", ",", " return"]
    assert not [piece for piece in tok.pieces if regex.search("[^▁\t\r\n]▁", piece)]


@given(st.lists(st.tuples(SIGNS, WORDS, SIGNS).map("".join), min_size=2, max_size=8))
def test_the_ids_of_a_prompt_start_those_of_the_whole_text(tok, words):
    whole = tok.encode(" ".join(words))
    for count in range(1, len(words)):
        prompt = tok.encode(" ".join(words[:count]))
        assert whole[: len(prompt)] == prompt


def test_characters_count_for_more_than_the_tokens_that_they_save(index, tok):
    def alphabet(tok):
        return {piece for piece in tok.pieces if len(piece) == 1}

    assert alphabet(tk.train(index, vocab_size=8000, character_weight=1)) < alphabet(tok)
    assert tk.train(index, vocab_size=1000).pieces == tok.pieces[:1000]


def test_parity_ends_on_many_small_sources(index, tmp_path):
    text = "".join(index.corpus.texts("train", source=index.corpus.sources[0]))
    sources = {f"s{number}": tmp_path / f"{number}.jsonl" for number in range(200)}
    for number, path in enumerate(sources.values()):
        path.write_text(json.dumps({"text": text[4000 * number :][:4000]}))
    small = tk.build_index(tk.ingest(sources, held_out=0))
    assert tk.train(small, vocab_size=2000, parity=True).vocab_size == 2000


def test_a_trainer_that_cannot_serve_is_named(index):
    with pytest.warns(tk.KitWarning, match="the sentencepiece trainer made this unigram model"):
        tok = tk.train(index, vocab_size=600, model_type="unigram", trainer="kit", sample_bytes=20_000)
    assert tok.info["settings"]["trainer"] == "sentencepiece"
