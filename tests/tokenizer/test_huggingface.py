import pickle

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import tokenizer_kit as tk
from tests.tokenizer import kinds


@pytest.mark.parametrize("make", [kinds.byte_level, kinds.wordpiece, kinds.unigram, kinds.merging_bpe])
def test_ids_are_the_librarys_without_truncation_or_padding(make, tmp_path):
    made = make()
    made.add_tokens(["<m>"])
    texts = [*kinds.TEXTS[:5], "red<m>blue \U0001f984"]
    expected = [made.encode(text, add_special_tokens=False).ids for text in texts]
    made.enable_truncation(4)
    made.enable_padding(length=900)
    tok = tk.load(kinds.written(made, tmp_path))
    assert tok.encode_batch(texts).to_pylist() == expected
    assert (tok.piece_kinds[-1], tok.piece_bytes(tok.vocab_size - 1)) == ("user", b"<m>")


@pytest.mark.parametrize(
    ("make", "ids", "pair"),
    [
        (kinds.byte_level, (None, 0, 2, 1, 2), ((0,), (2, 2), (2,))),
        (kinds.wordpiece, (1, 2, 3, 0, 3), ((2,), (3,), (3,))),
        (kinds.unigram, (0, 1, 2, None, None), ((), (), ())),
    ],
)
def test_special_tokens_and_templates(make, ids, pair, tmp_path):
    tok = tk.load(kinds.written(make(), tmp_path))
    assert (tok.unk_id, tok.bos_id, tok.eos_id, tok.pad_id, tok.sep_id) == ids
    assert (tok.frame(True), tok.frame(False)) == (pair, (pair[0], (), pair[2]))


def test_the_configuration_names_tokens_for_good(tmp_path):
    made = kinds.unigram()
    made.add_special_tokens(["<stop>"])
    tok = tk.load(
        kinds.written(
            made, tmp_path, eos_token={"content": "<stop>", "__type": "AddedToken"}, pad_token="</s>"
        ).parent
    )
    for copy in (tok, tk.load(tok.save(tmp_path / "saved")), pickle.loads(pickle.dumps(tok))):
        assert (copy.eos_id, copy.pad_id) == (made.token_to_id("<stop>"), 2)


def test_word_ends_gaps_in_ids_and_dropout(tmp_path):
    vocab = {"a": 0, "b</w>": 1, "ab</w>": 3}
    made = Tokenizer(models.BPE(vocab, [("a", "b</w>")], end_of_word_suffix="</w>", dropout=1.0))
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tok = tk.load(kinds.written(made, tmp_path))
    assert (tok.encode("ab"), tok.piece_bytes(3), tok.piece_kinds[2]) == ([3], b"ab ", "unused")


def test_a_missing_unknown_token_is_named(tmp_path):
    tok = tk.load(kinds.written(Tokenizer(models.WordLevel({"a": 0}, "[UNK]")), tmp_path))
    with pytest.raises(tk.InputError, match="cannot encode"):
        tok.encode("b")


@pytest.mark.hub
def test_gpt2():
    tok = tk.load("openai-community/gpt2")
    assert (tok.encode("Hello world"), tok.bos_id, tok.eos_id) == ([15496, 995], 50256, 50256)
    assert tok.encode_with_offsets("a\U0001f984")[1] == [(0, 1), (1, 2), (1, 2), (1, 2)]
    assert tok.frame(True) == ((), (), ())
