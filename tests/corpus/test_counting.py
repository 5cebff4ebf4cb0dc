import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import normalizers, pre_tokenizers

from tests import twins
from tests.texts import prose
from tokenizer_kit.corpus.indexing import counting
from tokenizer_kit.corpus.indexing.counting import count_segments
from tokenizer_kit.tokenizer.batches import as_texts
from tokenizer_kit.tokenizer.cutting.pipeline import steps_json
from tokenizer_kit.tokenizer.cutting.rule import Rule
from tokenizer_kit.tokenizer.cutting.splitting import MAX_SEGMENT
from tokenizer_kit.tokenizer.formats.json_steps import spelling_of
from tokenizer_kit.tokenizer.vocabulary import Normalizer, Splitter, Vocabulary

TEXT = st.text(
    st.sampled_from("ab  \t\n\r.(12\0é\u0301東。٣🙂\u00a0") | st.characters(codec="utf-8"), max_size=30
)


def counted(texts, slots=256, **options):
    return segments_of(Rule(**options), [as_texts(texts)], slots)


@given(st.lists(TEXT, max_size=30), st.booleans())
def test_the_counter_equals_a_plain_splitter(texts, split_digits):
    expected = Counter(s for text in texts for s in twins.split(text.replace("▁", " "), split_digits))
    assert counted(texts, split_digits=split_digits, escape_space_mark=False) == expected
    assert sum(len(s) * n for s, n in expected.items()) == len("".join(texts).replace("\0", ""))


def test_a_full_table_is_emptied_and_nothing_is_lost():
    words = [" " + "x" * (n % 40) + chr(0x4E00 + n) for n in range(3000)]
    assert counted(["".join(words * 2)]) == Counter(words * 2)


@pytest.mark.parametrize(
    ("text", "options", "segments"),
    [
        ("if a.b:\n    go(12)", {}, ["if", " a", ".b", ":\n   ", " go", "(", "1", "2", ")"]),
        ("a, (b); 1", {}, ["a", ",", " (b", ");", " ", "1"]),
        ("a, (b); 1", {"split_rule": "compact"}, ["a", ", (b", "); ", "1"]),
        ("東京。大阪 हिन्दी", {}, ["東京", "。大阪", " हिन्दी"]),
        ("a.b   cд東か\n", {"split_rule": "sentencepiece"}, ["a", ".", "b", "  ", " c", "д", "東か", "\n"]),
        ("a<m>b<m>c d", {"user_symbols": ("<m>", "<m>c d")}, ["a", "b"]),
        ("\ufb01  x ", {"normalization": "nfkc", "remove_extra_whitespace": True}, ["fi", " x"]),
        ("a\u2581b <\u2581>", {"user_symbols": ("<\u2581>",)}, ["a", "\ufdd0\ufdd1b", " "]),
        ("a b", {"dummy_prefix": True}, [" a", " b"]),
    ],
)
def test_worked_examples(text, options, segments):
    assert counted([text], **options) == Counter(segments)


def test_a_segment_may_be_longer_than_the_arena():
    texts = ["a", "b" * 50_000, "a", "c" * 9_000] * 40
    assert counted(texts, split_rule="none") == Counter(texts)


def test_a_long_run_is_cut_at_the_cap():
    assert counted(["x" * (3 * MAX_SEGMENT + 1)]) == {"x" * MAX_SEGMENT: 3, "x": 1}


@pytest.mark.parametrize("end", ["", "."])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dummy_prefix": True},
        {"normalization": "nfkc"},
        {"split_rule": "o200k"},
        {"split_rule": "whitespace"},
    ],
)
def test_a_long_document_is_counted_in_short_parts_with_the_same_result(options, end, monkeypatch):
    monkeypatch.setattr(counting, "LONG", 100)
    rule, texts = Rule(**options), as_texts(["short", " a.b 東京. ".join(prose(1, documents=5)) + end, "too"])
    parts = list(counting.short_batches(texts, rule))
    assert max(len(text.encode()) for part in parts for text in part.to_pylist()) <= 210
    assert segments_of(rule, parts) == segments_of(rule, [texts])


def segments_of(rule, batches, slots=256):
    found = Counter()
    for texts, counts in count_segments(rule, batches, slots):
        found.update(dict(zip(texts.to_pylist(), counts, strict=True)))
    return found


@pytest.mark.parametrize(
    "splitter",
    [
        pre_tokenizers.BertPreTokenizer(),
        pre_tokenizers.Metaspace(),
        pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]),
        pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(True)]),
        pre_tokenizers.Punctuation(),
    ],
    ids=repr,
)
@given(st.lists(TEXT, max_size=5))
def test_a_rule_with_a_pipeline_counts_what_tokenizers_cuts(splitter, texts):
    normalizer = normalizers.BertNormalizer()
    steps = {
        name: json.loads(part.__getstate__())
        for name, part in [("normalizer", normalizer), ("pre_tokenizer", splitter)]
    }
    spelling = spelling_of(steps | {"model": {}}, "bpe")
    model = Vocabulary(
        "bpe",
        spelling=spelling,
        normalizer=Normalizer(steps=steps["normalizer"]),
        splitter=Splitter(steps=steps["pre_tokenizer"]),
    )
    parts = (part for text in texts for part, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text)))
    expected = Counter(spelling.read(part).decode() for part in parts)
    assert segments_of(Rule(split_rule="none", steps=steps_json(model)), [as_texts(texts)]) == expected
