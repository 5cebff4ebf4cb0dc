"""`allowed_special`, judged by the tokenizers library."""

import io
import random
import re

import pytest
import sentencepiece
import tokenizers

import tokenizer_kit as tk
from tests.texts import prose
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.building import from_vocabulary

TEXTS = ["", "<s>", "</s></s>", "Oslo <s> café</s>a", " [SEP]  Oslo[CLS]", "<s", "no mark"]


def assert_parses_as(tok, theirs):
    expected = [theirs.encode(text, add_special_tokens=False).ids for text in TEXTS]
    assert tok.encode_batch(TEXTS, allowed_special="all").to_pylist() == expected
    assert [tok.encode(text, allowed_special="all") for text in TEXTS] == expected
    assert tok.encode_batch([], allowed_special="all").to_pylist() == []
    for text, row in zip(TEXTS, expected, strict=True):
        ids, spans = tok.encode_with_offsets(text, allowed_special="all")
        assert ids == row
        for id, (start, end) in zip(ids, spans, strict=True):
            assert tok.piece_kinds[id] != "control" or text[start:end].strip() == tok.pieces[id]


@pytest.fixture(scope="module")
def stock():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(prose(0)),
        model_writer=model,
        model_type="bpe",
        vocab_size=400,
        byte_fallback=True,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    return tk.load(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()))


@pytest.mark.parametrize("make", [kinds.byte_level, kinds.wordpiece, kinds.unigram, kinds.merging_bpe])
def test_all_gives_the_ids_of_the_library(make):
    made = make()
    made.add_special_tokens([tokenizers.AddedToken("<s>", lstrip=True, special=True)])
    assert_parses_as(tk.load(made), made)


def test_a_model_file_parses_as_its_export_does(stock, tmp_path):
    tk.export(stock, tmp_path)
    assert_parses_as(stock, tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")))


@pytest.mark.parametrize("make", [None, kinds.byte_level, kinds.unigram, kinds.merging_bpe])
def test_only_the_tokens_named_are_parsed(stock, make):
    tok = tk.load(make()) if make else stock
    expected = [*tok.encode("a<s>b"), tok.eos_id]
    assert tok.encode("a<s>b</s>", allowed_special={"</s>"}) == expected
    assert tok.encode_batch(["a<s>b</s>"], allowed_special=["</s>"]).to_pylist() == [expected]
    assert not {tok.bos_id, tok.eos_id} & set(tok.encode("a<s>b</s>"))


@pytest.mark.parametrize(
    ("allowed", "message"),
    [("</s>", "a set of"), (True, "a set of"), ([2], "not a special token"), ({"</S>"}, "'</s>'")],
)
def test_a_wrong_choice_is_refused(stock, allowed, message):
    with pytest.raises(tk.OptionError, match=message):
        stock.encode("a", allowed_special=allowed)


def test_of_many_special_tokens_the_leftmost_and_longest_is_found(stock):
    names = ["<", "<<a", "<a>", "<a>>", "a><", *(f"<{number}>" for number in range(3000))]
    tok = from_vocabulary(stock.definition.with_entries((name, "control", 0.0) for name in names))
    rng = random.Random(0)
    texts = ["".join(rng.choices([*"<<>>a1 ", "<2999>"], k=30)) for _ in range(300)]
    pattern = "|".join(sorted(names, key=len, reverse=True))
    batch = tok.encode_batch(texts, allowed_special="all").to_pylist()
    assert batch == [tok.encode(text, allowed_special="all") for text in texts]
    found = [[tok.pieces[id] for id in row if id in tok.special_ids] for row in batch]
    assert found == [re.findall(pattern, text) for text in texts]
