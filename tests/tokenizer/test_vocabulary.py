"""Each format reads and writes a `Vocabulary`; its own library judges what is written."""

import json

import pytest
import sentencepiece
import tokenizers

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tests.tokenizer.test_special import stock  # noqa: F401
from tokenizer_kit.tokenizer.formats.json_writer import tokenizer_json
from tokenizer_kit.tokenizer.formats.sentencepiece import model_file

MAKERS = [kinds.byte_level, kinds.wordpiece, kinds.unigram, kinds.merging_bpe]


def library(vocabulary):
    return tokenizers.Tokenizer.from_str(json.dumps(tokenizer_json(vocabulary)))


def test_a_model_file_keeps_the_fields_that_we_do_not_know(stock):  # noqa: F811
    unknown, self_test = b"\xc2\x0c\x04mine", b"\x22\x00"  # fields 200 and 4
    vocabulary = tk.load(sentencepiece.SentencePieceProcessor(model_proto=stock.model + unknown)).definition
    assert model_file(vocabulary) == stock.model + unknown
    larger = model_file(vocabulary.with_pieces([b" Oslo"]))
    assert larger.endswith(unknown)
    assert sentencepiece.SentencePieceProcessor(model_proto=larger).piece_to_id("▁Oslo") == stock.vocab_size
    assert model_file(type(stock)(stock.model + self_test).definition) == stock.model


@pytest.mark.parametrize("make", MAKERS)
def test_a_tokenizer_json_is_written_as_it_was_read(make):
    made = make()
    made.add_tokens(["<m>"])
    vocabulary = tk.load(made).definition
    assert tokenizer_json(vocabulary) == json.loads(made.to_str())
    for piece, name, kind in zip(vocabulary.pieces, vocabulary.names, vocabulary.kinds, strict=True):
        assert kind != "normal" or vocabulary.spelling.write(piece) == name


def test_new_pieces_come_after_added_tokens_and_are_merged():
    made = kinds.byte_level()
    made.add_tokens(["<m>"])
    tok = tk.load(made)
    theirs = library(tok.definition.with_pieces(["ø".encode()], [tuple(tok.encode("ø"))]))
    assert theirs.encode("<m>ø", add_special_tokens=False).ids == [tok.vocab_size - 1, tok.vocab_size]


@pytest.mark.parametrize("make", MAKERS)
def test_roles_merges_and_the_template_follow_ids_that_move(make):
    made = make()
    vocabulary = tk.load(made).definition
    theirs = library(vocabulary.keeping(range(len(vocabulary))[::-1]))
    ids = made.encode("Oslo café 東").ids
    assert theirs.encode("Oslo café 東").ids == [len(vocabulary) - 1 - id for id in ids]
