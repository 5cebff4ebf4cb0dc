"""A long text is encoded in parts, with the ids that its library gives the whole."""

import multiprocessing
import random
import tracemalloc
from functools import partial

import numpy as np
import pytest
from tokenizers import AddedToken, normalizers

import tokenizer_kit as tk
from tests.tokenizer import kinds, test_bulk, test_pieces
from tests.tokenizer.test_pieces import MODELS, hostile, library_of
from tokenizer_kit.tokenizer.batches import as_texts
from tokenizer_kit.tokenizer.building import from_file
from tokenizer_kit.tokenizer.bulk import driver, parts
from tokenizer_kit.tokenizer.formats.json_steps import metaspace, splitting


@pytest.fixture
def sizes(monkeypatch):
    """Makes parts small, and lists the size of the longest text in each."""
    seen, cut = [], parts._cut_parts

    def cut_parts(encode, texts, seams, size):
        found = list(cut(encode, texts, seams, size))
        seen.extend(max(map(len, part.to_pylist())) for part, _ in found if seams)
        return found

    monkeypatch.setattr(parts, "PART_BYTES", 9000)
    monkeypatch.setattr(driver, "PART_BYTES", 5000)
    monkeypatch.setattr(parts, "_cut_parts", cut_parts)
    return seen


def lowercasing():
    made = kinds.byte_level()
    made.normalizer = normalizers.Sequence([normalizers.Strip(), normalizers.Lowercase()])
    return made


def with_prefix():
    made = kinds.merging_bpe()
    made.normalizer = normalizers.Sequence([normalizers.Prepend("\u2581"), made.normalizer])
    return made


@pytest.mark.parametrize(
    "make",
    [
        *(partial(library_of, *MODELS[name]) for name in ("uncased", "t5", "flan")),
        partial(library_of, test_pieces.unigram(), [], [metaspace("first")]),
        partial(library_of, test_pieces.wordpiece(), [], [splitting(" ", "Removed")]),
        kinds.byte_level,
        lowercasing,
        with_prefix,
    ],
)
def test_a_tokenizer_json_is_given_a_long_text_in_parts(make, sizes):
    made, text = make(), " ".join(hostile(8000)) + " " * 9000 + "<m>"
    made.add_special_tokens([AddedToken("<m>", lstrip=True, special=True)])
    texts = ["a", text, "", text[999:], "b"]
    batch = tk.load(made).encode_batch(texts, allowed_special="all", threads=2)
    assert batch.to_pylist() == test_pieces.ids_of(made, texts)
    assert len(sizes) > 20 and max(sizes) < len(text) // 2


@pytest.mark.parametrize("unused", [False, True], ids=["kernel", "sentencepiece"])
def test_a_model_file_is_given_a_long_text_in_parts(unused, sizes):
    model = test_bulk.model_of({"a": -1, "b": -2, "ab": -3, "▁a": -4, "b▁a": 0}, dummy_prefix=True)
    if unused:
        model.pieces.add(piece="ba", type="UNUSED")
    tok, text = from_file("sentencepiece", model.SerializeToString()), " ".join(hostile(8000))
    assert tok.encode(text) == tok.encode_in_library([text])[0]
    assert len(sizes) > 10 and max(sizes) < len(text) // 2


@pytest.mark.parametrize("size", range(9000, 9003))
def test_a_seam_that_only_seems_one_from_nearby_is_not_used(size):
    def in_threes(texts):
        rows = [[int(text[at : at + 3]) for at in range(0, len(text), 3)] for text in texts.to_pylist()]
        return np.concatenate(rows), np.array(list(map(len, rows)))

    texts = as_texts(["".join(random.Random(0).choices("123", k=50_000))])
    batch = parts.Parts(in_threes, texts, 1, parts.ANYWHERE, size).as_batch()
    assert batch.to_pylist() == [in_threes(texts)[0].tolist()]


def test_a_long_text_with_a_special_token_takes_little_more_memory_than_its_ids(monkeypatch):
    monkeypatch.setattr(driver, "PART_BYTES", 20_000)
    monkeypatch.setattr(driver, "CACHE_SLOTS", 4096)
    made = library_of(*MODELS["t5"])
    made.add_special_tokens(["<s>"])
    tok, texts = tk.load(made), as_texts(["aab aab " * 500_000 + "<s>"])
    tok.encode_batch(["aab<s>"], allowed_special="all")
    tracemalloc.start()
    ids = tok.encode_batch(texts, allowed_special="all", threads=1).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ids[-1].as_py() == 1 and peak < 6 * texts.nbytes


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("make", [kinds.byte_level, lowercasing])
def test_a_forked_child_encodes_after_its_parent_did(make, monkeypatch):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    tok, texts = tk.load(make()), kinds.TEXTS * 20

    def round_trip():
        tok.encode_batch_with_offsets(texts)
        assert tok.decode_batch(tok.encode_batch(texts, threads=2)) == [
            tok.decode(tok.encode(t)) for t in texts
        ]

    round_trip()
    child = multiprocessing.get_context("fork").Process(target=round_trip, daemon=True)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("before, after", [([], []), ([7], []), ([], [8]), ([7, 6], [8, 9])])
def test_marks_go_around_whole_texts_when_the_ids_outgrow_their_room(before, after, threads):
    def thrice(texts):
        rows = [list(text.encode()) for text in texts.to_pylist()]
        ids = np.repeat(np.array([id for row in rows for id in row], np.int32), 3)
        return ids, 3 * np.array(list(map(len, rows)))

    long = "".join(random.Random(0).choices("ab ", k=60_000))
    texts = ["", long, "a", "", long[::-1], long[5:], *["b c"] * 5000, ""]
    batch = parts.Parts(thrice, as_texts(texts), threads, parts.ANYWHERE, 9000).as_batch(before, after)
    assert batch.to_pylist() == [[*before, *thrice(as_texts([text]))[0].tolist(), *after] for text in texts]
