import sys
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenizer_kit as tk
from tests.texts import corpus_of
from tokenizer_kit.tokenizer.batches import as_texts
from tokenizer_kit.tokenizer.formats.lists import WhitespaceTokenizer, split_words

TOK = WhitespaceTokenizer(b"<unk>\n<pad>\n<sos>\n<eos>\na\n.\n.a\na.\n")
AWKWARD = "aA..  \t\r\n\0\x0b\x1c\x85\xa0\xad\u2028\u3000\ufffd\u0130\u03a3\U000e0001\U0001f984"


def twin(text):
    kept = ""
    for character in text:
        category = unicodedata.category(character)
        if character in "\t\n\r" or category == "Zs":
            kept += " "
        elif character != "\ufffd" and category not in ("Cc", "Cf"):
            kept += character
    kept = kept.strip().lower()
    return (kept.replace(".", " .") if kept.endswith(".") else kept).split()


def test_the_period_rule():
    assert TOK.tokenize("Pi is 3.14.") == ["pi", "is", "3", ".14", "."]
    assert TOK.tokenize(b"Hi. Bye!") == ["hi.", "bye!"]


@given(st.lists(st.text(AWKWARD, max_size=12), max_size=4))
def test_every_path_equals_the_twin(texts):
    words = list(map(twin, texts))
    ids = [list(map(TOK.piece_to_id, row)) for row in words]
    assert list(map(TOK.tokenize, texts)) == words
    assert TOK.encode_batch(texts).to_pylist() == list(map(TOK.encode, texts)) == ids
    for text, row in zip(texts, words, strict=True):
        found = ["".join(twin(text[start:end])) for start, end in TOK.encode_with_offsets(text)[1]]
        assert list(map(str.casefold, found)) == list(map(str.casefold, row))


def test_every_character_is_treated_as_by_the_twin():
    characters = (chr(code) for code in range(sys.maxunicode + 1))
    text = "a".join(c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs"))
    assert [*filter(None, split_words(as_texts([text])).to_pylist())] == TOK.tokenize(text) == twin(text)


def test_bytes_and_unknowns():
    assert TOK.encode(b"A b <eos>") == [4, 0, 0]
    for texts in ([b"a b", "a"], pa.array([b"a b", b"a"])):
        assert TOK.encode_batch(texts).to_pylist() == [[4, 0], [4]]
    assert TOK.decode([2, 4, 0, 99, 3]) == "a <unk> <unk>"
    assert TOK.frame(True) == ((), (), ())


def test_a_built_vocabulary_lists_words_by_falling_count(tmp_path):
    sources = {"one": ["The cat <eos> the DOG."], "two": ["the dog"], "blank": [" \n"]}
    index = tk.build_index(corpus_of(tmp_path, sources))
    path = tk.train(index, model_type="whitespace").save(tmp_path / "vocab.txt")
    assert path.read_bytes() == b"<unk>\n<pad>\n<sos>\n<eos>\nthe\ndog\n.\ncat\n"
    with pytest.raises(tk.InputError, match="no words"):
        tk.train(index, model_type="whitespace", weights={"one": 0, "two": 0})
