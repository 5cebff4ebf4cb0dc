from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import twins
from tokenizer_kit.corpus.indexing.counting import count_segments
from tokenizer_kit.kernels import padded
from tokenizer_kit.storage.arrays import text_buffers
from tokenizer_kit.tokenizer.cutting.rule import Rule
from tokenizer_kit.tokenizer.cutting.splitting import MAX_SEGMENT, Cuts

TEXT = st.text(
    st.sampled_from("ab  \t\n\r.(12\0é\u0301東。٣🙂\u00a0") | st.characters(codec="utf-8"), max_size=30
)


def counted(texts, slots=256, **options):
    rule, counts = Rule(**options), Counter()
    for table in count_segments([rule.prepare(pa.array(texts, pa.large_string()))], rule.splitter(), slots):
        for row in table.to_pylist():
            counts[row["segment"]] += row["count"]
    return counts


@given(st.lists(TEXT, max_size=30), st.booleans())
def test_the_counter_equals_a_plain_splitter(texts, split_digits):
    expected = Counter(s for text in texts for s in twins.split(text.replace("▁", " "), split_digits))
    assert counted(texts, split_digits=split_digits) == expected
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
        ("a b", {"dummy_prefix": True}, [" a", " b"]),
    ],
)
def test_worked_examples(text, options, segments):
    assert counted([text], **options) == Counter(segments)


def test_any_splitter_serves_however_long_its_segments():
    def whole(texts):
        data, starts = padded(*text_buffers(texts))
        return Cuts(data, starts, starts.astype("int32"))

    texts, counts = ["a", "b" * 50_000, "a", "c" * 9_000] * 40, Counter()
    for table in count_segments([pa.array(texts, pa.large_string())], whole, 256):
        counts.update(dict(zip(*table.to_pydict().values(), strict=True)))
    assert counts == Counter(texts)


def test_a_long_run_is_cut_at_the_cap():
    assert counted(["x" * (3 * MAX_SEGMENT + 1)]) == {"x" * MAX_SEGMENT: 3, "x": 1}
