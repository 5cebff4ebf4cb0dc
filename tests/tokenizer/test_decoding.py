"""`decode` gives the text that tokens stand for, and the kernel of `decode_batch` gives the same."""

import random
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tests.tokenizer.test_pieces import model_of
from tokenizer_kit.tokenizer.building import from_file, from_vocabulary
from tokenizer_kit.tokenizer.formats.json_writer import json_bytes, tokenizer_json
from tokenizer_kit.tokenizer.formats.sentencepiece import compiled
from tokenizer_kit.tokenizer.vocabulary import ESCAPES, ESCAPING


def assert_batch_is_decoded_as_rows(tok, more=()):
    rng = random.Random(0)
    odd = [id for id, piece in enumerate(tok.all_piece_bytes) if not piece.strip() or b"\xc3" in piece]
    whole = [id for id, kind in enumerate(tok.piece_kinds) if kind != "byte"]
    pools = [range(tok.vocab_size), whole, odd + whole[-3:]]
    rows = [*more, *(rng.choices(rng.choice(pools), k=rng.choice([0, 1, 2, 3, 9])) for _ in range(1500))]
    expected = list(map(tok.decode, rows))
    assert tok.decode_batch(rows) == expected
    assert "_speller" in vars(tok)
    assert tok.decode_batch(pa.array(rows)[5:]) == expected[5:]
    assert tok.decode_batch(np.array(row, np.uint16) for row in rows) == expected


def metaspace():
    made = kinds.unigram()
    made.pre_tokenizer, made.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return Tokenizer.from_str(made.to_str().replace('"byte_fallback":true', '"byte_fallback":false'))


FAMILIES = [kinds.byte_level, kinds.wordpiece, kinds.unigram, kinds.merging_bpe, metaspace]


@pytest.mark.parametrize("make", FAMILIES)
def test_a_tokenizer_json_decodes_as_its_library(make):
    made = make()
    tok, rng = tk.load(made), random.Random(0)
    spoken = [id for id, kind in enumerate(tok.piece_kinds) if kind != "control"]
    rows = [rng.choices(spoken, k=4) for _ in range(300)]
    assert list(map(tok.decode, rows)) == made.decode_batch(rows, skip_special_tokens=False)
    assert_batch_is_decoded_as_rows(tok, rows)


def test_a_model_file_and_its_export_decode_a_batch_as_its_rows():
    for flags in product([False, True], repeat=4):
        tok = from_file("sentencepiece", model_of(b"", *flags))
        assert_batch_is_decoded_as_rows(tok)
        if not flags[2]:
            twin = from_file("huggingface", json_bytes(tokenizer_json(tok.definition)))
            assert_batch_is_decoded_as_rows(twin)


@pytest.mark.parametrize(
    ("kind", "file"),
    [("character", b'{"<pad>": 0, "<unk>": 1, " ": 2, "a": 3}'), ("whitespace", b"<unk>\n<pad>\na\nb\n")],
)
def test_a_list_decodes_a_batch_as_its_rows(kind, file):
    tok = from_file(kind, file)
    assert_batch_is_decoded_as_rows(tok)
    assert tok.decode_batch([[3, 99]]) == [tok.decode([3, 99])]


@pytest.mark.parametrize("row", [[-100], [10**6], [2**40], [1.5], ["1"]])
def test_the_kernel_meets_no_wrong_id(row):
    with pytest.raises(tk.InputError):
        tk.load(kinds.byte_level()).decode_batch([[5] * 9999, row])


def test_an_escaped_space_mark_comes_back():
    plain = from_file("sentencepiece", model_of(b"", False, False, False, True)).definition
    escaping = replace(
        plain.with_pieces([b" \xef\xb7\x90"]),
        normalizer=replace(compiled(ESCAPES), name=ESCAPING),
        denormalizer=replace(compiled({new: old for old, new in ESCAPES.items()}), escape_spaces=False),
    )
    tok, texts = from_vocabulary(escaping), ["a \u2581\u2582 b", "\ufdd0\ufdd1 \ufdd0\u2581", "\u2581"] * 200
    assert tok.decode_batch(tok.encode_batch(texts)) == texts
    assert_batch_is_decoded_as_rows(tok)


@pytest.mark.parametrize("make", FAMILIES)
@pytest.mark.parametrize("token", ["niño", "Ġniño", "a\u2581b", "##niño", "<0x4a>"])
def test_an_added_token_decodes_to_its_own_text(make, token):
    made = make()
    made.add_tokens([AddedToken(token, normalized=False)])
    tok = tk.load(made)
    assert tok.decode(tok.encode(token)) == token
    assert set(tok.decode_batch([tok.encode(token * 2)] * 2000)) <= {token * 2, f"{token} {token}"}


def test_an_added_token_that_is_also_a_byte_is_read_by_its_neighbours():
    made = kinds.byte_level()
    made.add_tokens(["é"])
    tok, texts = tk.load(made), ["café", "\u9b5a"] * 500
    assert tok.piece_to_id("é") in tok.encode("\u9b5a")
    assert tok.decode_batch(tok.encode_batch(texts)) == texts


def with_suffix():
    made = Tokenizer(
        models.BPE(
            {c + end: 2 * n + bool(end) for n, c in enumerate("Oslo caf") for end in ("", "</w>")},
            [],
            end_of_word_suffix="</w>",
        )
    )
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return made


@pytest.mark.parametrize("make", [*FAMILIES, with_suffix])
def test_a_file_without_a_decoder_shows_no_marks(make):
    made = make()
    made.decoder = None
    tok = tk.load(made)
    assert tok.decode(tok.encode("Oslo caf")) == "Oslo caf"
    assert_batch_is_decoded_as_rows(tok)


def test_byte_pieces_are_bytes_also_to_a_decoder_that_does_not_know_them():
    made = kinds.unigram()
    made.decoder = decoders.Metaspace()
    tok = tk.load(made)
    assert tok.decode(tok.encode("Oslo \u9b5a")) == "Oslo \u9b5a"


def test_the_spaces_of_a_first_piece_come_back():
    made = Tokenizer(models.Unigram([("?", 0), ("\u2581" * 3, -1), ("a", -1)], 0))
    made.pre_tokenizer, made.decoder = (
        pre_tokenizers.Metaspace("\u2581", "always", False),
        decoders.Metaspace(),
    )
    assert tk.load(made).decode([1, 2]) == "  a"


def test_one_text_waits_for_no_compiler(tmp_path):
    code = (
        "import sys, tokenizer_kit as tk; tok = tk.load(sys.argv[1]);"
        "assert tok.decode_batch([tok.encode('a</s>', allowed_special='all')]) == ['a'];"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, kinds.written(kinds.byte_level(), tmp_path)], check=True)
