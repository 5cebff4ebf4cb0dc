"""WordPiece and Unigram on the bulk kernel, judged by tokenizers and by sentencepiece."""

import base64
import json
import random
import tracemalloc
from itertools import product

import pyarrow as pa
import pytest
import tokenizers
from sentencepiece import SentencePieceProcessor

from tokenizer_kit.tokenizer.bulk import cache, driver, pieces
from tokenizer_kit.tokenizer.bulk.normalizers.json_steps import step_for
from tokenizer_kit.tokenizer.formats import sentencepiece as sentencepiece_model
from tokenizer_kit.tokenizer.formats.json_steps import metaspace, parsed, replacing, splitting, step
from tokenizer_kit.tokenizer.formats.json_writer import tokenizer_json
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer, compiled, model_file
from tokenizer_kit.tokenizer.formats.tokenizer_json import HuggingFaceTokenizer
from tokenizer_kit.tokenizer.vocabulary import Normalizer, Splitter, Vocabulary

COMMON = [*"aabb--  \u00e9\u4e2d", "ab", "----", "    "]
# Marks, jamo, joiners and their like act on their neighbours. Some change places, and some vanish.
HOSTILE = [
    *"AZe.#<\t\n\r\x00\x1e\x7f\x85\xa0\xa8\xa9\xad\xb2\u0130\u03a3\u0301\u0308\u0323\u0345\u0600\u0915\u094d",
    *"\u0958\u0e33\u0f73\u1100\u1161\u11a8\uac00\u314f\u200b\u200d\u2028\u2122\u2581\u3000\u302e\u304b\u3099",
    *"\ufb01\ufdfa\ufe0f\uff76\uff9e\ufffd\U0001d165\U0001d16d\U0001f1e9\U0001f984\U000e0100\U0010ffff",
    *[
        "\r\n",
        "##",
        "<unk>",
        "[UNK]",
        "<s>",
        "<0x41>",
        "<m>",
        "\uff1cunk\uff1e",
        "``",
        "a" * 30,
        "\u00e9" * 11,
    ],
]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = ["".join(letters) for size in (1, 2, 3) for letters in product("ab-\u00e9", repeat=size)]
BERT = step("BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=None, lowercase=True)
NFKC = compiled("nmt_nfkc")
CHARSMAP = step("Precompiled", precompiled_charsmap=base64.b64encode(NFKC.charsmap).decode())
SPACED = [step("WhitespaceSplit"), metaspace("always")]


def hostile(count, seed=0, parts=None):
    rng, parts = random.Random(seed), parts or COMMON * 4 + HOSTILE
    return ["", " ", *("".join(rng.choices(parts, k=rng.choice([1, 2, 4, 9, 40]))) for _ in range(count))]


def scored(more=()):
    """Few scores, none of them exact in binary, so that rounding decides many ties."""
    rng = random.Random(1)
    pieces = ["\u2581", *WORDS, *("\u2581" + word for word in WORDS[::3]), "\u4e2da", "<", "e", *more]
    return {piece: -rng.choice([2.1, 3.3]) * len(piece) ** rng.choice([1, 0.5]) for piece in pieces}


def unigram(more=(), **fields):
    vocab = [["<unk>", 0.0], ["<s>", 0.0], *map(list, scored(more).items())]
    return step("Unigram", vocab=vocab, unk_id=0) | fields


def wordpiece(prefix="##", longest=10):
    pieces = ["[UNK]", "<s>", *WORDS[::2], *".#e\u4e2d", *(prefix + word for word in [*WORDS[:30], "e", "#"])]
    vocab = {piece: id for id, piece in enumerate(dict.fromkeys(pieces))}
    fields = {"continuing_subword_prefix": prefix, "max_input_chars_per_word": longest}
    return step("WordPiece", vocab=vocab, unk_token="[UNK]", **fields)


def library_of(model, normalizers, splitters):
    spec = {
        "model": model,
        "normalizer": step("Sequence", normalizers=normalizers),
        "pre_tokenizer": step("Sequence", pretokenizers=splitters),
    }
    return tokenizers.Tokenizer.from_str(json.dumps(spec))


def ids_of(library, texts):
    return [row.ids for row in library.encode_batch(texts, add_special_tokens=False)]


@pytest.mark.parametrize(
    "spec",
    [
        BERT,
        BERT | {"lowercase": False},
        BERT | {"lowercase": False, "strip_accents": True, "clean_text": False},
        CHARSMAP,
        *map(step, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt"]),
        step("Strip", strip_left=True, strip_right=True),
        step("Strip", strip_left=False, strip_right=True),
        replacing("``", '"', "String"),
        replacing(" {2,}", "\\1$1"),
        replacing(r" +\z", ""),
        replacing(r"\A ", ""),
        replacing("[ \u2581]+\\z", ""),
        step("Prepend", prepend="\u2581"),
    ],
    ids=lambda spec: spec["type"],
)
def test_a_normalizer_gives_the_librarys_text(spec):
    texts = hostile(3000, parts=COMMON + HOSTILE)
    expected = list(map(parsed("normalizer", spec).normalizer.normalize_str, texts))
    assert step_for(spec)(pa.array(["x", *texts], pa.large_string())[1:]).to_pylist() == expected


MODELS = {
    "uncased": (wordpiece(), [BERT], [step("BertPreTokenizer")]),
    "cased": (wordpiece(longest=100), [BERT | {"lowercase": False}], [step("BertPreTokenizer")]),
    "no prefix": (wordpiece(""), [step("NFD"), step("StripAccents")], [step("Whitespace")]),
    "whole words": (wordpiece(), [], [step("WhitespaceSplit")]),
    "t5": (unigram(), [CHARSMAP], SPACED),
    "flan": (unigram(), [CHARSMAP, replacing(" {2,}", " ")], [metaspace("always")]),
    "unsplit": (unigram(["\u2581\u2581", "a\u2581b", "a b"]), [], [metaspace("never", split=False)]),
    "split": (unigram(["\u2581\u2581", "a\u2581b"]), [step("NFKC")], [metaspace("never")]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_tokenizer_json_gives_the_librarys_ids(name, monkeypatch):
    monkeypatch.setattr(driver, "CACHE_SLOTS", 2 * cache.BLOCK)
    library, texts = library_of(*MODELS[name]), hostile(2000)
    tok = HuggingFaceTokenizer(library.to_str().encode())
    plain = [text for text in texts if "unk" not in text.lower()]
    assert tok.batch_encoder == "kernel"
    assert tok.encode_batch(plain).to_pylist() == ids_of(
        tokenizers.Tokenizer.from_str(library.to_str()), plain
    )
    assert tok.encode_batch(texts).to_pylist() == tok.encode_in_library(texts)
    assert tok.encode_batch(texts, allowed_special="all").to_pylist() == ids_of(library, texts)
    assert tok.encode_batch([]).to_pylist() == []


def test_a_tokenizer_json_falls_back_on_bytes():
    library = library_of(unigram(BYTES, byte_fallback=True), [CHARSMAP], SPACED)
    tok, texts = HuggingFaceTokenizer(library.to_str().encode()), hostile(1000)
    assert tok.batch_encoder == "kernel"
    assert tok.encode_batch(texts).to_pylist() == tok.encode_in_library(texts)
    assert tok.encode_batch(texts, allowed_special="all").to_pylist() == ids_of(library, texts)


@pytest.mark.parametrize("name", ["uncased", "t5", "flan"])
def test_added_tokens_are_found_before_and_after_normalizing(name):
    library, added = library_of(*MODELS[name]), tokenizers.AddedToken
    library.add_tokens(
        [added("<m>", normalized=False, lstrip=True), added("fi"), added("Z", single_word=True)]
    )
    library.add_special_tokens(["<s>"])
    tok, texts = HuggingFaceTokenizer(library.to_str().encode()), hostile(1000)
    assert tok.batch_encoder == "kernel"
    assert tok.encode_batch(texts).to_pylist() == tok.encode_in_library(texts)
    assert tok.encode_batch(texts, allowed_special="all").to_pylist() == ids_of(library, texts)
    assert tok.encode_batch(["<m>"]).to_pylist() == [[library.token_to_id("<m>")]]


@pytest.mark.parametrize("seed", range(12))
def test_random_added_tokens_are_found_as_the_library_finds_them(seed):
    """Some overlap, some are normalized alike, and some have more bytes than the sieves read."""
    rng, library = random.Random(seed), library_of(*MODELS[["uncased", "t5", "split"][seed % 3]])
    names = [text for text in hostile([6, 300][seed % 2], seed) if text.strip() == text != ""]
    names = [
        text for text in dict.fromkeys([*names, "Zb", "zb"]) if library.normalizer.normalize_str(text).strip()
    ]
    flags = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    library.add_tokens(
        [tokenizers.AddedToken(name, **{f: rng.random() < 0.3 for f in flags}) for name in names]
    )
    tok = HuggingFaceTokenizer(library.to_str().encode())
    texts = hostile(500, seed, COMMON * 9 + HOSTILE + names)
    for allowed in ((), "all"):
        expected = [tok.encode(text, allowed_special=allowed) for text in texts]
        assert tok.encode_batch(texts, allowed_special=allowed).to_pylist() == expected


def test_a_long_segment_is_searched_in_little_memory(monkeypatch):
    monkeypatch.setattr(driver, "CACHE_SLOTS", 2 * cache.BLOCK)
    tok, text = SentencePieceTokenizer(model_of(fallback=True)), "ab\u4e2dab" * 100_000
    expected = tok.encode_in_library([text])
    tok.encode_batch([text])
    tracemalloc.start()
    batch = tok.encode_batch([text.replace("\u4e2d", "")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 400_000 and len(batch[0]) > 100_000
    assert tok.encode_batch([text]).to_pylist() == expected


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ((wordpiece(), [replacing("a+", "b")], [step("Whitespace")]), "Replace normalizer"),
        ((wordpiece(), [], [splitting("-+", "Isolated")]), "into words"),
        ((unigram(), [], [splitting("|".join(map(str, range(20_000))), "Isolated"), *SPACED]), "at spaces"),
        ((unigram(), [], [metaspace("first")]), "only the first word"),
        ((unigram(BYTES[:9], byte_fallback=True), [], SPACED), "lacks some"),
        ((unigram(), [], [metaspace("always") | {"replacement": "-"}]), "for a space"),
    ],
)
def test_the_library_encodes_what_the_kernel_cannot_be_sure_of(parts, reason):
    tok, texts = HuggingFaceTokenizer(library_of(*parts).to_str().encode()), hostile(50)
    assert tok.batch_encoder.startswith("tokenizers: ") and reason in tok.batch_encoder
    assert tok.encode_batch(texts).to_pylist() == tok.encode_in_library(texts)


def model_of(charsmap=b"", prefix=True, squeeze=True, suffix=False, fallback=False, escape=True):
    pieces = {
        "<unk>": "unknown",
        "<s>": "control",
        "<m>": "user",
        "\ufb01": "user",
        "Z ": "user",
        "A": "unused",
    }
    scores = scored(["\u2581\u2581", "\u2581\u2581\u2581", "a\u2581b"])
    pieces |= dict.fromkeys(scores, "normal") | dict.fromkeys(BYTES if fallback else [], "byte")
    vocabulary = Vocabulary(
        "unigram",
        tuple(pieces),
        tuple(pieces.values()),
        tuple(scores.get(piece, 0.0) for piece in pieces),
        roles={"unk": 0},
        byte_fallback=fallback,
        normalizer=Normalizer("test", charsmap, prefix, squeeze, escape),
        splitter=Splitter(space_ends_piece=suffix),
    )
    return model_file(vocabulary)


RULES = compiled({"ab": " b  a ", "e": "\u2581", "\t": " ", ".": "--" * 20}).charsmap


@pytest.mark.parametrize("charsmap", [b"", NFKC.charsmap, RULES], ids=["identity", "nfkc", "rules"])
def test_a_model_file_gives_sentencepieces_ids(charsmap):
    texts = hostile(600)
    for flags in product([False, True], repeat=4):
        model = model_of(charsmap, *flags)
        tok = SentencePieceTokenizer(model)
        assert tok.batch_encoder == "kernel"
        assert tok.encode_batch(texts).to_pylist() == SentencePieceProcessor(model_proto=model).encode(texts)


@pytest.mark.parametrize("charsmap", [b"", NFKC.charsmap], ids=["identity", "nfkc"])
def test_the_export_of_a_model_file_takes_the_kernel_too(charsmap):
    texts = hostile(600)
    for prefix, squeeze, fallback in product([False, True], repeat=3):
        vocabulary = SentencePieceTokenizer(model_of(charsmap, prefix, squeeze, False, fallback)).definition
        tok = HuggingFaceTokenizer(json.dumps(tokenizer_json(vocabulary)).encode())
        assert tok.batch_encoder == "kernel"
        assert tok.encode_batch(texts).to_pylist() == tok.encode_in_library(texts)


def test_ties_in_a_long_text_follow_sentencepieces_running_sum():
    model = model_of()
    tok, processor = SentencePieceTokenizer(model), SentencePieceProcessor(model_proto=model)
    words = [word for word in hostile(40_000, parts=[*"bb---\u00e9"]) if word.strip()]
    text = " ".join(words)
    expected = processor.encode(text)
    assert expected != [id for ids in processor.encode(words) for id in ids]  # so words cannot be gathered
    assert sum(map(processor.get_score, expected)) < -300_000  # and the sum starts again from 0
    unbroken = text.replace(" ", "")
    assert tok.encode(text) == expected
    assert (
        tok.encode_batch([text, unbroken] * 2, threads=2).to_pylist()
        == [expected, processor.encode(unbroken)] * 2
    )


def test_another_release_of_sentencepiece_is_tried_first(monkeypatch):
    monkeypatch.setattr(sentencepiece_model, "__version__", "9")
    assert SentencePieceTokenizer(model_of()).batch_encoder == "kernel"

    def in_float64(ids, scores, *rest, start=pieces.unigram_encoder):
        return start(ids, scores.astype(float), *rest)

    monkeypatch.setattr(pieces, "unigram_encoder", in_float64)
    assert "breaks ties in another way" in SentencePieceTokenizer(model_of()).batch_encoder


def test_sentencepiece_encodes_a_model_that_keeps_plain_spaces():
    tok = SentencePieceTokenizer(model_of(escape=False))
    assert tok.batch_encoder == "sentencepiece: the model does not spell spaces as U+2581"
    assert tok.encode_batch(["a b"]).to_pylist() == [tok.encode("a b")]
