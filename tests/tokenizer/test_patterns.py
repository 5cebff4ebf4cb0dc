"""The scanner cuts where the `regex` module does."""

import random
from itertools import pairwise

import pyarrow as pa
import pytest
import regex

from tokenizer_kit.tokenizer.cutting import patterns
from tokenizer_kit.tokenizer.cutting.scanner import pattern_splitter

PARTS = [
    *"''''   \n\n\r\t\xa0\x85\x1c/!.0123²stmdrvelSTREL\u017faAǅʰ中\u0301\0😀𠀀\U000e0100",
    "'ll",
    "'re",
    "'VE",
]


def random_texts(seed, count, parts=PARTS):
    rng = random.Random(seed)
    return ["".join(rng.choices(rng.sample(parts, 7), k=rng.randrange(14))) for _ in range(count)]


def segments(pattern, texts):
    data, edges = pattern_splitter(pattern)(pa.array(["", *texts], pa.large_string())[1:])
    return [data[start:end].tobytes().decode() for start, end in pairwise(edges.tolist())]


@pytest.mark.parametrize("pattern", patterns._NAMES, ids=patterns._NAMES.values())
def test_every_spelling_of_a_named_pattern_is_cut_as_by_regex(pattern):
    plain = random_texts(1, 9000, "  \n\r\t/!01aAsS'\xa0")  # which is read four characters at a time
    texts = [*random_texts(0, 20_000), *plain, *map(str.__add__, plain, plain[1:]), "".join(plain)]
    assert segments(pattern, texts) == [part for text in texts for part in regex.findall(pattern, text)]


def test_another_pattern_keeps_the_text_between_its_matches():
    assert segments(r"(\d)\d?|x*", ["é123", "", "中"]) == ["é", "12", "3", "中"]
    assert segments(r"\d+", ["ab 12é", "cd"]) == ["ab ", "12", "é", "cd"]
    assert segments(r"\d+", []) == []
