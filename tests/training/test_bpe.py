from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import twins
from tokenizer_kit.training.merging.loop import learn_pieces, load_segments

WORDS = st.dictionaries(
    st.text("aab東c", min_size=1, max_size=14), st.integers(1, 9), min_size=1, max_size=40
)


def learned(counts, limit=1000, max_length=32, open_alphabet=False, taken=()):
    segments = load_segments([(pa.array(counts, pa.large_string()), np.array([*counts.values()]))])
    alphabet = [] if open_alphabet else segments.symbols
    options = {"open_alphabet": open_alphabet, "taken": taken, "max_length": max_length, "limit": limit}
    return list(
        islice(
            map("".join, learn_pieces(segments, alphabet, **options)), len(alphabet), len(alphabet) + limit
        )
    )


def test_a_worked_example():
    assert learned({"low": 5, "lower": 2, "slow": 1}) == ["lo", "low", "er", "lower", "slow"]


@given(WORDS, st.sampled_from([1, 3, 10, 1000]), st.sampled_from([2, 4, 32]))
def test_the_merge_loop_equals_plain_bpe(counts, limit, max_length):
    assert learned(counts, limit, max_length) == twins.bpe(counts, max_length)[:limit]


def test_it_stays_equal_when_its_tables_fill_up():
    random = np.random.default_rng(0)
    counts = {"".join(random.choice([*"abc"], 60)): int(random.integers(1, 50)) for _ in range(20)}
    assert learned(counts) == twins.bpe(counts)


@pytest.mark.parametrize("seed", range(30))
def test_it_ends_and_stays_equal_for_any_alphabet_and_skew(seed):
    """One frequent pair that many letters follow makes a merge add as many pairs as it can."""
    random = np.random.default_rng(seed)
    letters = [chr(0x400 + n) for n in range(random.choice([3, 30, 60, 125, 250]))]
    shares = 1 / np.arange(1, len(letters) + 1) ** random.choice([0, 0, 1, 2])
    drawn = random.choice(letters, (int(len(letters) * random.uniform(0.5, 3)), 2), p=shares / shares.sum())
    counts = {"".join(word): int(random.integers(1, 9)) for word in drawn}
    counts |= {f"ab{letter}": 9 for letter in letters} | {f"{letter}ab": 1 for letter in letters[: seed % 3]}
    assert learned(counts, 40) == twins.bpe(counts, limit=40)


def test_a_merge_finds_room_when_the_table_is_as_full_as_it_gets():
    letters = [chr(0x400 + n) for n in range(123)]
    counts = {f"ab{letter}": 5 for letter in letters}
    counts |= {letters[n % 123] + letters[n // 123]: 1 for n in range(280)}
    assert learned(counts, 5) == twins.bpe(counts, limit=5)


@given(WORDS)
def test_characters_come_before_the_merges_that_need_them(counts):
    pieces = learned(counts, open_alphabet=True)
    assert [piece for piece in pieces if len(piece) > 1] == twins.bpe(counts)
    assert all({*piece} <= {*pieces[: rank + 1]} for rank, piece in enumerate(pieces))
    assert {piece for piece in pieces if len(piece) == 1} == {*"".join(counts)}


def test_a_merge_that_spells_a_taken_piece_is_skipped():
    assert learned({"abc": 3}, taken={"ab"}) == ["bc", "abc"]
