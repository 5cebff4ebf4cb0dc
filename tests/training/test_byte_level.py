"""Byte-level BPE, judged by a plain twin, tokenizers and tiktoken."""

import json
import random
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import regex
import tokenizers

import tokenizer_kit as tk
from tests.texts import corpus_of
from tokenizer_kit.tokenizer.cutting.patterns import PATTERNS

pytestmark = pytest.mark.filterwarnings("ignore:The counting rule differs")

WORDS = [
    "the",
    "of",
    "and",
    "don't",
    "camelCase",
    "2048",
    "naïve",
    "café",
    "東京",
    "🦉",
    "a▁b",
    "\x00\x00x",
    "aaaaa",
    "...",
    "<eos>",
    "мир",
]
ODD = ["", "\0", "\0a\0", "\u2581", " \u2581 x", "  \r\n\t ", "<eos><unk>", "Ġthe", "\U0010ffff", "café au"]


def written(seed, count, words=WORDS):
    rng = random.Random(seed)
    return [
        "".join(rng.choice(words) + rng.choice([" ", " ", " ", ", ", "\n", ""]) for _ in range(30))
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bytes")
    sources = {"mixed": written(0, 150), "greek": written(1, 20, ["και", "το", "θάλασσα", "ουρανός"])}
    for name, texts in sources.items():
        (folder / f"{name}.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    return tk.ingest({name: folder / f"{name}.jsonl" for name in sources}, workdir=folder / "w", held_out=0)


@pytest.fixture(scope="module")
def index(corpus):
    return tk.build_index(corpus, split_rule="cl100k")


def trained(index, **options):
    return tk.train(index, **{"model_type": "byte_bpe", "vocab_size": 380} | options)


def file_of(tok, folder):
    return (tok.save(folder) / "tokenizer.json").read_text("utf-8")


@pytest.mark.parametrize("name", PATTERNS)
def test_the_index_counts_the_matches_of_the_pattern(corpus, name):
    expected = Counter(
        match for text in corpus.texts("train") for match in regex.findall(PATTERNS[name], text)
    )
    assert dict(tk.build_index(corpus, split_rule=name).most_common(10**6).values) == expected


def test_each_merge_is_a_most_frequent_pair(index, tmp_path):
    tok = trained(index)
    rows = [([bytes([b]) for b in text.encode()], n) for text, n in index.most_common(10**6).values]
    for merge in json.loads(file_of(tok, tmp_path))["model"]["merges"]:
        left, right = (tok.piece_bytes(tok.piece_to_id(name)) for name in merge)
        counts = Counter()
        for row, count in rows:
            for pair in pairwise(row):
                counts[pair] += count
        assert counts[left, right] == max(counts.values())
        for row, _ in rows:
            for at in range(len(row)):
                if row[at : at + 2] == [left, right]:
                    row[at : at + 2] = [left + right]


@pytest.mark.parametrize(
    "options",
    [
        *({"split_rule": name} for name in PATTERNS),
        {"split_pattern": r"\s*\S+|\s+"},
        {"superword": 0.15},
        {"parity": True},
        {"weights": {"greek": 30}, "special_tokens": ["<|user|>", "the"], "reserved": 2},
        {"max_piece_length": 2, "vocab_size": 320},
    ],
    ids=str,
)
def test_both_merge_rules_agree_and_all_text_round_trips(index, options, tmp_path):
    tiktoken = pytest.importorskip("tiktoken")
    tok = trained(index, **options)
    file = file_of(tok, tmp_path)
    steps = json.loads(file)["pre_tokenizer"]
    pattern = steps["pretokenizers"][0]["pattern"]["Regex"] if "pretokenizers" in steps else PATTERNS["gpt2"]
    ranks = {tok.piece_bytes(id): id for id in range(tok.vocab_size) if id not in tok.special_ids}
    by_rank = tiktoken.Encoding("ours", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    by_list = tokenizers.Tokenizer.from_str(file)
    by_list.encode_special_tokens = True
    texts = [*ODD, *written(2, 30), *written(3, 30, ["the", "of", "aa", "a", "and"])]
    for text, ids in zip(texts, tok.encode_batch(texts).to_pylist(), strict=True):
        assert ids == by_rank.encode_ordinary(text) == by_list.encode(text).ids
        assert tok.decode(ids) == text
    assert (tok.unk_id, tok.bos_id, tok.eos_id, tok.pad_id) == (None, 0, 1, 2)
    assert tk.train(index, **tok.info["settings"]).checksum == tok.checksum


def test_the_pattern_is_the_index_s_or_else_qwen35(corpus, index):
    named = tk.build_index(corpus, split_rule="qwen35")
    assert trained(tk.build_index(corpus)).checksum == trained(named).checksum
    assert tk.build_index(corpus, model_type="byte_bpe").fingerprint == named.fingerprint
    assert trained(tk.build_index(corpus, split_rule="o200k")).info["settings"]["split_rule"] == "o200k"
    assert tk.build_index(corpus, split_pattern=PATTERNS["cl100k"]).fingerprint == index.fingerprint
    assert (
        tk.train(index, vocab_size=350).checksum == tk.train(tk.build_index(corpus), vocab_size=350).checksum
    )


def test_superwords_and_weights_take_effect(index):
    plain, wide = trained(index), trained(index, superword=0.15)
    assert any(len(wide.piece_bytes(id).split()) > 1 for id in range(wide.vocab_size))
    greek = "θάλασσα και ουρανός"
    assert len(trained(index, weights={"greek": 0.001}).encode(greek)) > len(plain.encode(greek))


def test_nfc_and_user_symbols(index):
    tok = trained(index, normalization="nfc", user_symbols=["naïve", "a\u2581b", "of and"])
    assert tok.encode("cafe\u0301") == tok.encode("café")
    for symbol in ("naïve", "a\u2581b", "of and"):
        ids = tok.encode_batch([f"x{symbol}y"]).to_pylist()[0]
        assert ids[1:-1] == [tok.piece_to_id(symbol)]
        assert tok.decode(ids) == f"x{symbol}y"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dummy_prefix": True}, "dummy_prefix"),
        ({"normalization": "nfkc"}, "nfkc"),
        ({"split_rule": "sentencepiece"}, "needs a pattern"),
        ({"split_rule": "gpt2", "split_pattern": "a"}, "Give one"),
        ({"split_pattern": "("}, "not a regular expression"),
        ({"user_symbols": ["|"]}, "names a byte"),
        ({"vocab_size": 258}, "259"),
        ({"model_type": "bpe", "split_rule": "o200k"}, "Only 'byte_bpe'"),
        ({"model_type": "unigram", "normalization": "nfc"}, "Only 'byte_bpe'"),
    ],
)
def test_options_that_do_not_fit_are_refused(index, options, message):
    with pytest.raises(tk.OptionError, match=message):
        trained(index, **options)


@pytest.mark.parametrize(
    "option",
    [
        ("character_coverage", 0.9),
        ("byte_fallback", False),
        ("split_digits", True),
        ("trainer", "sentencepiece"),
    ],
)
def test_options_without_effect_are_named(index, option):
    with pytest.warns(tk.KitWarning, match=f"{option[0]}=.* had no effect"):
        assert trained(index, **dict([option])).checksum == trained(index).checksum


def test_a_sweep_trains_once_and_counts_as_each_model_does(corpus):
    index = tk.build_index(corpus, split_rule="qwen2")
    before = set(corpus.workdir.rglob("tokenizer.json"))
    table = tk.sweep(index, vocab_sizes=[259, 300, 370], model_types=["byte_bpe"])
    assert len(set(corpus.workdir.rglob("tokenizer.json")) - before) == 1
    for row in table.itertuples():
        tok = tk.train(index, **json.loads(row.settings))
        assert row.tokens == len(tok.encode_batch(list(corpus.texts("train", source=row.source))).flatten())


def test_a_very_long_segment(tmp_path):
    text = "".join(random.Random(0).choices("ab", k=300_000)) + " " * 100_000
    (tmp_path / "long.jsonl").write_text(json.dumps({"text": text}))
    corpus = tk.ingest(tmp_path / "long.jsonl", workdir=tmp_path / "w", held_out=0)
    tok = trained(tk.build_index(corpus, split_rule="o200k"))
    assert tok.decode(tok.encode(text)) == text


def test_counts_add_up_alike_in_memory_and_on_disk(corpus, monkeypatch):
    def rows():
        index = tk.build_index(corpus, split_pattern=r"\S+\s*|\s+", force_rescan=True)
        return list(map(pq.read_table, sorted(corpus.workdir.rglob(f"{index.fingerprint}/counts-*.parquet"))))

    monkeypatch.setattr("tokenizer_kit.corpus.indexing.adding.RUN", 50)
    monkeypatch.setattr("tokenizer_kit.corpus.indexing.adding.ROWS", 101)
    in_memory = rows()
    monkeypatch.setattr("tokenizer_kit.corpus.indexing.adding.SMALL_BYTES", 0)
    on_disk = rows()
    assert pa.concat_tables(in_memory).equals(pa.concat_tables(on_disk))
    for files in (in_memory, on_disk):
        assert len(files) > 2 and all(a["segment"][-1] != b["segment"][0] for a, b in pairwise(files))


def test_pieces_are_shown_as_text(index):
    tok = trained(index, vocab_size=320)
    shown = tk.vocabulary_composition(tok)["examples"].sum()
    assert "<0x80>" in shown
    assert not [text for text in shown if "Ġ" in text]
    findings = tk.vocabulary_health(tok, index.corpus).set_index("finding")
    assert findings.loc["unreachable", "pieces"] == 0
    assert {"<0x" in text for text in findings.loc["partial UTF-8", "examples"]} == {True}
    assert tk.evaluate(tok, index.corpus, split="train")["round_trip"].eq(1).all()


def test_the_default_pattern_keeps_marks_with_their_letters(tmp_path):
    texts = written(4, 50, ["किताबें", "हिन्दी", "में", "लिखी", "हुई", "हैं"])
    index = tk.build_index(corpus_of(tmp_path, {"hindi": texts}))
    ours, o200k = (
        trained(index, vocab_size=290, split_rule=rule).encode_batch(texts) for rule in (None, "o200k")
    )
    assert len(ours.flatten()) <= 1.03 * len(o200k.flatten())
