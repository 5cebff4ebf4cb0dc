"""The encoding kernel, with sentencepiece as the referee."""

import os
import random
import subprocess
import sys
import tracemalloc
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer.kinds import empty_model
from tokenizer_kit.tokenizer.bulk import bpe, cache, driver, merging
from tokenizer_kit.tokenizer.cutting.rule import Rule
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer

CHECKING_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
PARTS = [*"aab  \n<>é東🙂▁\0\ufb01\u3000", "e\u0301", "<m>", "<s>", "<0x41>", "ab" * 60]
TEXT = st.lists(st.sampled_from(PARTS) | st.characters(codec="utf-8"), max_size=25).map("".join)
PIECE = st.text("aab▁▁\n<>é東🙂fi ", min_size=1, max_size=4)


def model_of(scores, *, symbols=(), byte_fallback=True, suffix=False, **rule):
    model = empty_model(Rule(**rule))
    model.trainer_spec.byte_fallback = byte_fallback
    model.trainer_spec.treat_whitespace_as_suffix = suffix
    model.pieces.add(piece="<unk>", type="UNKNOWN")
    model.pieces.add(piece="<s>", type="CONTROL")
    for byte in range(256 if byte_fallback else 0):
        model.pieces.add(piece=f"<0x{byte:02X}>", type="BYTE")
    for symbol in symbols:
        model.pieces.add(piece=symbol, type="USER_DEFINED")
    for piece, score in ({"▁": -9} | scores).items():
        if piece not in symbols:
            model.pieces.add(piece=piece, score=score)
    return model


MODELS = st.builds(
    model_of,
    st.dictionaries(PIECE, st.integers(-6, 1), max_size=50),  # with ties, and pieces that lack their halves
    symbols=st.sets(st.sampled_from(["<m>", "<m>a", "a▁b", "\n", "東東", "\ufb01", "a b"])).map(sorted),
    byte_fallback=st.booleans(),
    suffix=st.sampled_from([False, False, False, True]),
    normalization=st.sampled_from(["identity", "identity", "nfkc", "nmt_nfkc"]),
    dummy_prefix=st.booleans(),
    remove_extra_whitespace=st.booleans(),
)


def compare(model, texts, path="kernel", **options):
    tokenizer = SentencePieceTokenizer(model)
    assert path in tokenizer.batch_encoder
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode(texts)
    for _ in range(2):  # the second time from the cache
        assert tokenizer.encode_batch(texts, **options).to_pylist() == expected


@pytest.fixture(scope="module", autouse=True)
def small_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "CACHE_SLOTS", 2 * cache.BLOCK)
        patch.setattr(bpe, "WINDOW", cache.LONGEST_CACHED)
        patch.setattr(bpe, "SEGMENTS_A_CALL", 3000)
        patch.setattr(driver, "PART_BYTES", 2000)
        yield


@settings(max_examples=250)
@given(MODELS, st.lists(TEXT, min_size=1, max_size=8))
def test_generated_models_and_texts(model, texts):
    pieces = "".join(piece.piece for piece in model.pieces if piece.type != piece.BYTE)
    compare(model.SerializeToString(), [*texts, pieces, pieces.replace("▁", " ")], threads=1)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_parts_and_a_cache_that_overflows(tmp_path, threads):
    model = tmp_path / "stock"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(prose(0)), model_prefix=model, model_type="bpe", vocab_size=300, minloglevel=2
    )
    texts = [*HARD, "", *prose(0), *prose(1, letters="eta東é"), "eta" * 30_000, ""]
    compare(model.with_suffix(".model").read_bytes(), texts, threads=threads)


@pytest.mark.parametrize("seed", range(30))
def test_an_unbroken_run_is_merged_in_windows(seed):
    rng = random.Random(seed)
    letters = rng.choice(["a", "ab", "abé東", "ab🙂<m>"])
    pieces = ["".join(rng.choices(letters, k=rng.choice([1, 2, 2, 3, 4, 7]))) for _ in range(80)]
    scores = {piece: -rng.randrange(rng.choice([3, 99])) for piece in pieces if piece != "東"}
    model = model_of(scores, symbols=["<m>", "abab"][: seed % 3], byte_fallback=seed % 2 == 0)
    compare(model.SerializeToString(), ["x " + "".join(rng.choices([*letters, *pieces], k=2000)) + " y", "a"])


def test_a_run_whose_end_decides_its_first_token():
    """Each pair ranks before the one to its left, so the run is paired off from the right."""
    letters = [chr(0x4E00 + number) for number in range(1501)]
    scores = dict.fromkeys(letters, -9999) | {a + b: n - 2000 for n, (a, b) in enumerate(pairwise(letters))}
    compare(model_of(scores).SerializeToString(), ["".join(letters), "".join(letters[:-1])])


def test_a_long_run_takes_little_memory_and_can_be_cancelled(monkeypatch):
    tok, run = SentencePieceTokenizer(model_of({"a": -2, "aa": -1}).SerializeToString()), "a" * 1_000_000
    tok.encode_batch([run[:9999]])
    tracemalloc.start()
    assert len(tok.encode_batch([run])[0]) == len(run) // 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * len(run)
    monkeypatch.setattr(bpe, "stop_if_cancelled", Mock(side_effect=[None] * 9 + [KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        tok.encode_batch([run])


@pytest.mark.skipif(CHECKING_BOUNDS, reason="would compile the training kernels again")
def test_our_own_model_on_a_sliced_array(tmp_path):
    tokenizer = tk.train(tk.build_index(corpus_of(tmp_path, {"a": prose(0)})), vocab_size=600)
    texts = [*HARD, "p\u2581q", *prose(2)]
    compare(tokenizer.model, texts)
    assert tokenizer.encode_batch(pa.array(texts)[3:9]).to_pylist() == [*map(tokenizer.encode, texts[3:9])]
    assert tokenizer.encode_batch([]).to_pylist() == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda model: setattr(model.trainer_spec, "model_type", "WORD"), "not BPE"),
        (lambda model: setattr(model.pieces[-1], "type", "UNUSED"), "unused pieces"),
        (lambda model: setattr(model.normalizer_spec, "escape_whitespaces", False), "spell spaces"),
        (lambda model: model.pieces.add(piece="c", type="CONTROL"), "single character"),
        (lambda model: model.pieces.add(piece="ba", score=-0.0), "no certain order"),
    ],
)
def test_an_uncertain_model_goes_to_sentencepiece(change, reason):
    model = model_of({"a": -1, "b": -2, "ab": 0})
    change(model)
    compare(model.SerializeToString(), ["abab a b"], path=reason)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model.pieces.pop(0),
        lambda model: model.pieces.pop(100),
        lambda model: model.pieces.add(piece=""),
        lambda model: model.pieces.add(piece="a"),
        lambda model: setattr(model.pieces[9], "piece", "<0xZZ>"),
    ],
)
def test_a_malformed_model_never_reaches_the_kernel(damage):
    model = model_of({"a": -1})
    damage(model)
    with pytest.raises(tk.InputError, match="damaged"):
        SentencePieceTokenizer(model.SerializeToString())


@pytest.mark.skipif(not CHECKING_BOUNDS, reason="runs in the process that the next test starts")
def test_bounds_checking_is_on():
    tokenizer = SentencePieceTokenizer(model_of({"a": -1}).SerializeToString())
    one, edges, out = np.ones(1, np.uint8), np.array([0, 1], np.int32), np.empty(99, np.int32)
    with pytest.raises(IndexError):  # an eight-byte read of a text without padding
        tokenizer._bulk.encode_segments(one, edges, None, tokenizer._bulk._take_cache(), out)
    with pytest.raises(IndexError):  # plain indexing
        merging.fill_pairs(np.zeros(4, np.int64), np.zeros((1, 2), np.int64))


@pytest.mark.skipif(CHECKING_BOUNDS, reason="this is that process")
def test_all_of_this_again_with_bounds_checking(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", __file__]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:]
    assert "test_bounds_checking_is_on PASSED" in result.stdout
