"""`encode` in a loop goes over to the kernels, and still gives the ids of each library."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

import tokenizer_kit as tk
from tests.tokenizer import kinds, test_bulk, test_byte_level, test_pieces
from tokenizer_kit.tokenizer import base
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer
from tokenizer_kit.tokenizer.formats.tokenizer_json import HuggingFaceTokenizer


@pytest.fixture(autouse=True)
def at_once(_encode_stays_a_referee, monkeypatch):
    monkeypatch.setattr(base, "_MANY_CALLS", 0)


def assert_loop_equals(library, texts):
    """Returns how many texts the kernel took."""
    tok = HuggingFaceTokenizer(library.to_str().encode())
    assert list(map(tok.encode, texts)) == tok.encode_in_library(texts)
    assert [tok.encode(text, allowed_special="all") for text in texts] == test_pieces.ids_of(library, texts)
    return sum(tok._encode_in_loop(text) is not None for text in texts)


@pytest.mark.parametrize("seed", range(2 * len(test_byte_level.SPLITTERS)))
def test_byte_level_models(seed):
    texts = test_byte_level.random_texts(seed, 300, test_byte_level.WORDS)
    splitter = test_byte_level.SPLITTERS[seed % len(test_byte_level.SPLITTERS)]
    file = json.dumps(test_byte_level.random_file(random.Random(seed), texts, splitter))
    assert assert_loop_equals(tokenizers.Tokenizer.from_str(file), ["", *texts]) > 10


@pytest.mark.parametrize("name", test_pieces.MODELS)
@pytest.mark.parametrize("added", [[], ["<m>", "AB", tokenizers.AddedToken("a-", normalized=False)]])
def test_wordpiece_and_unigram(name, added):
    library = test_pieces.library_of(*test_pieces.MODELS[name])
    library.add_tokens(added)
    taken = assert_loop_equals(library, [*test_pieces.hostile(500), *(f"a{chr(n)}B" for n in range(128))])
    assert taken > 100 or type(library.model).__name__ == "Unigram"


@settings(max_examples=60)
@given(test_bulk.MODELS, st.lists(test_bulk.TEXT, max_size=12), st.sampled_from(["BPE", "UNIGRAM"]))
def test_model_files(model, texts, model_type):
    model.trainer_spec.model_type = model.trainer_spec.ModelType.Value(model_type)
    file = model.SerializeToString()
    expected = SentencePieceProcessor(model_proto=file).encode(["", *texts])
    assert list(map(SentencePieceTokenizer(file).encode, ["", *texts])) == expected


def test_threads_share_one_tokenizer():
    tok, texts = tk.load(kinds.byte_level()), [*test_pieces.hostile(5000), "\U0001f984" * 99_999]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tok.encode, texts)) == tok.encode_in_library(texts)


def test_only_a_loop_waits_for_a_kernel(tmp_path):
    kinds.byte_level().save(str(tmp_path / "tokenizer.json"))
    code = """
import sys, tokenizer_kit as tk
tok = tk.load("tokenizer.json")
first = [tok.encode("one sentence") for _ in range(100)]
assert "numba" not in sys.modules
assert [tok.encode("one sentence") for _ in range(2000)] == first * 20 and "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
