"""The kernel gives the ids of tokenizers and tiktoken for byte-level BPE."""

import json
import random
from itertools import pairwise

import pyarrow as pa
import pytest
import tiktoken
import tokenizers

import tokenizer_kit as tk
from tokenizer_kit.tokenizer.bulk.byte_level import byte_encoder, tiktoken_engine, tokenizers_engine
from tokenizer_kit.tokenizer.cutting.patterns import PATTERNS
from tokenizer_kit.tokenizer.cutting.scanner import Scanner
from tokenizer_kit.tokenizer.formats.json_steps import splitting, step
from tokenizer_kit.tokenizer.formats.tokenizer_json import HuggingFaceTokenizer
from tokenizer_kit.tokenizer.vocabulary import Spelling, Splitter, Vocabulary

from .test_patterns import PARTS, random_texts

SPELLING = Spelling(byte_level=True)
ADDED = ["  ", "   ", "<s>", "<s>a", "st", "é", "e\u0301!", "\n"]
WORDS = [*PARTS, *ADDED, "e\u0301", "\u212b", "a" * 70, "中" * 70]


def byte_level(prefix=False, regex=True):
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def sequence(*steps):
    return step("Sequence", pretokenizers=list(steps))


def by_pattern(pattern, behavior="Isolated", invert=False):
    return sequence(splitting(pattern, behavior) | {"invert": invert}, byte_level(regex=False))


SPLITTERS = [
    byte_level(),
    byte_level(prefix=True),
    sequence(step("Digits", individual_digits=True), byte_level()),
    by_pattern(PATTERNS["o200k"], "Removed", invert=True),
    *map(by_pattern, PATTERNS.values()),
]


def random_pieces(rng, texts):
    """All bytes, and stretches of the texts in any order, so that merging does not reach them all."""
    data = "".join(texts).encode()
    stretches = [
        data[at : at + rng.choice([2, 2, 2, 3, 3, 4, 6, 20])] for at in rng.choices(range(len(data)), k=3000)
    ]
    pieces = sorted({*stretches, *(bytes([byte]) for byte in range(256)), b"a" * 70})
    return rng.sample(pieces, len(pieces))


def random_file(rng, texts, splitter):
    lacking = rng.choice([(), (b"\0", b"t", b"\xb8")])
    names = [SPELLING.write(piece) for piece in random_pieces(rng, texts) if piece not in lacking]
    vocab = {name: id for id, name in enumerate(names)}
    merges = [
        [n[:cut], n[cut:]] for n in names for cut in range(len(n)) if n[:cut] in vocab and n[cut:] in vocab
    ]
    flags = ["single_word", "lstrip", "normalized"]
    added = [
        {
            "id": 0,
            "content": text,
            "special": text == "<s>",
            "rstrip": bool(text.strip()) and rng.random() < 0.4,
        }
        | {flag: rng.random() < 0.4 and (flag != "lstrip" or bool(text.strip())) for flag in flags}
        for text in ["<s>", *rng.sample([t for t in ADDED if t != "<s>"], rng.choice([0, 3, 7]))]
    ]
    merges = rng.choices(merges, k=2 * len(merges))
    model = step("BPE", vocab=vocab, merges=merges, ignore_merges=rng.random() < 0.5)
    normalizer = rng.choice([None, step("NFC")])
    return {"model": model, "added_tokens": added, "normalizer": normalizer, "pre_tokenizer": splitter}


@pytest.mark.parametrize("seed", range(4 * len(SPLITTERS)))
def test_a_random_tokenizer_json_gives_the_ids_of_tokenizers(seed):
    texts = random_texts(seed, 400, WORDS)
    file = json.dumps(random_file(random.Random(seed), texts, SPLITTERS[seed % len(SPLITTERS)]))
    tok, library = HuggingFaceTokenizer(file.encode()), tokenizers.Tokenizer.from_str(file)
    assert tok.batch_encoder == "kernel"
    expected = [row.ids for row in library.encode_batch(texts)]
    assert tok.encode_batch(texts, allowed_special="all").to_pylist() == expected
    for allowed in ((), {"<s>"}):
        expected = [tok.encode(text, allowed_special=allowed) for text in texts]
        assert tok.encode_batch(texts, allowed_special=allowed).to_pylist() == expected


@pytest.mark.parametrize("name", PATTERNS)
def test_random_ranks_give_the_ids_of_tiktoken(name):
    texts = random_texts(name, 2000, WORDS)
    pieces = random_pieces(random.Random(name), texts)
    vocabulary = Vocabulary(
        "bpe", whole_segments=True, spelling=SPELLING, splitter=Splitter(steps=by_pattern(PATTERNS[name]))
    ).with_pieces(pieces)
    ranks = {piece: rank for rank, piece in enumerate(pieces)}
    library = tiktoken.Encoding(name, pat_str=PATTERNS[name], mergeable_ranks=ranks, special_tokens={})
    batch = (
        byte_encoder(vocabulary, tiktoken_engine).parts_of(pa.array(texts, pa.large_string()), 1).as_batch()
    )
    assert batch.to_pylist() == list(map(library.encode_ordinary, texts))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pre_tokenizer": by_pattern(r"\w+|\s")}, "named patterns"),
        ({"pre_tokenizer": by_pattern(PATTERNS["gpt2"], "Contiguous")}, "named patterns"),
        (
            {"pre_tokenizer": sequence(byte_level(), step("Digits", individual_digits=False))},
            "named patterns",
        ),
        (
            {"pre_tokenizer": sequence(step("Digits", individual_digits=True), byte_level(True))},
            "named patterns",
        ),
        ({"normalizer": step("Lowercase")}, "more than NFC"),
        ({"model": step("BPE", vocab={"?": 0, "a": 1}, merges=[], unk_token="?")}, "lacks some bytes"),
    ],
)
def test_the_library_encodes_what_the_kernel_is_not_sure_of(change, reason):
    texts = random_texts(0, 50, WORDS)
    tok = HuggingFaceTokenizer(
        json.dumps(random_file(random.Random(0), texts, byte_level()) | change).encode()
    )
    assert tok.batch_encoder.startswith("tokenizers: ") and reason in tok.batch_encoder
    assert tok.encode_batch(texts).to_pylist() == list(map(tok.encode, texts))


def test_a_long_text_and_a_batch_of_many_parts():
    texts = random_texts(1, 5000, WORDS)
    file = json.dumps(random_file(random.Random(3), texts, byte_level()))
    tok, text = HuggingFaceTokenizer(file.encode()), "".join(texts)[:100_000]
    expected = tokenizers.Tokenizer.from_str(file).encode(text).ids
    assert len(text) == 100_000 and tok.encode(text, allowed_special="all") == expected
    assert tok.encode_batch([text] * 8, allowed_special="all", threads=2)[7].as_py() == expected


@pytest.mark.parametrize("seed", range(8))
def test_an_unbroken_run_is_merged_in_windows(seed):
    rng = random.Random(seed)
    text = "".join(rng.choices(rng.choice(["at", "ate中é"]), k=20_000))
    file = json.dumps(random_file(rng, [text], byte_level()) | {"added_tokens": []})
    expected = tokenizers.Tokenizer.from_str(file).encode(text).ids
    assert HuggingFaceTokenizer(file.encode()).encode_batch([text])[0].as_py() == expected


def test_an_engine_is_asked_about_rare_code_points_when_they_turn_up():
    text = "a\U00020000b\U000e0100c\U0010ffff\U000323af\U0003347a\u088f'\u017f"
    data, edges = Scanner("o200k", tokenizers_engine).split(pa.array([text], pa.large_string()))
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(PATTERNS["o200k"]), "isolated")
    found = [data[start:end].tobytes().decode() for start, end in pairwise(edges.tolist())]
    assert found == [part for part, _ in split.pre_tokenize_str(text)]


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "FacebookAI/roberta-base",
        "openai/whisper-tiny",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_real_vocabularies(name):
    tok = tk.load(name)
    added = [tok.pieces[id] for id, kind in enumerate(tok.piece_kinds) if kind in ("control", "user")]
    texts = random_texts(name, 2000, WORDS + added[:5] + added[-5:])
    assert tok.batch_encoder == "kernel"
    for allowed in ((), "all"):
        expected = [tok.encode(text, allowed_special=allowed) for text in texts]
        assert tok.encode_batch(texts, allowed_special=allowed).to_pylist() == expected
