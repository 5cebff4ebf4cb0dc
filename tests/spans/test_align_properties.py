"""What alignment promises for every kind of tokenizer."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenizer_kit as tk
from tests.texts import HARD
from tests.tokenizer.test_conformance import LOCAL, LOSSLESS, index, tok  # noqa: F401
from tokenizer_kit import Document, MultiSpan, Relation, Span

# ruff: noqa: F811

QUIET = {"strict": False, "warn": False}
BITS = [
    *HARD,
    "Oslo",
    " Oslo",
    " ",
    "  ",
    "\n",
    ".",
    "the",
    "e\u0301",
    "\u200b",
    "\u6771\u4eac",
    "\u2026",
    "\u2581",
]


@pytest.fixture(scope="module", params=LOCAL)
def name(request):
    return request.param


@st.composite
def documents(draw):
    text = "".join(draw(st.lists(st.sampled_from(BITS), max_size=8)))
    ranges = st.tuples(st.integers(0, len(text)), st.integers(0, 9)).map(
        lambda r: (r[0], min(len(text), sum(r)))
    )
    spans = [Span(*each, f"s{n}") for n, each in enumerate(draw(st.lists(ranges, min_size=1, max_size=5)))]
    spans.append(MultiSpan(draw(st.lists(ranges, max_size=3)), "multi"))
    links = []
    for number in range(3):
        ends = st.sampled_from(spans + links)
        links.append(Relation(draw(ends), draw(ends), f"r{number}"))
    return Document(text, layers={"spans": spans, "links": links})


def visible(text, start, end):
    return [position for position in range(start, end) if not text[position].isspace()]


def slow_tokens(text, offsets, start, end):
    """Tries every token for every character."""
    own = visible(text, start, end)
    hits = [
        n for n, (low, high) in enumerate(offsets) if set(range(low, high)) & set(range(own[0], own[-1] + 1))
    ]
    held = hits and visible(text, max(offsets[hits[0]][0], own[0]), min(offsets[hits[-1]][1], own[-1] + 1))
    if held:
        return hits[0], hits[-1] + 1
    return None


def slow_convert(item, text, offsets, first, stop, shift):
    if isinstance(item, Relation):
        head, tail = (slow_convert(end, text, offsets, first, stop, shift) for end in (item.head, item.tail))
        return head and tail and Relation(head, tail, item.label)
    slices = [slow_tokens(text, offsets, *each) for each in item.slices if visible(text, *each)]
    if not slices or not all(each and first <= each[0] and each[1] <= stop for each in slices):
        return None
    slices = [(start - first + shift, end - first + shift) for start, end in slices]
    return Span(*slices[0], item.label) if isinstance(item, Span) else MultiSpan(slices, item.label)


@settings(max_examples=20)
@given(documents(), st.integers(1, 12), st.integers(0, 11))
def test_windows_agree_with_a_slow_twin(tok, doc, room, stride):
    stride %= room
    before, _, after = tok.frame(False)
    options = {"max_length": room + len(before) + len(after), "stride": stride, "strip": True, **QUIET}
    result = tk.align(doc, tok, **options)
    assert tk.align_batch([doc, doc], tok, **options) == [result] * 2
    ids, offsets = tok.encode(doc.text), tk.align(doc, tok, special_tokens=False, **QUIET).windows[0].offsets
    firsts = [0]
    while firsts[-1] + room < len(ids):
        firsts.append(firsts[-1] + room - stride)
    missing = {item for layer in doc.layers.values() for item in layer}
    for first, window in zip(firsts, result.windows, strict=True):
        assert window.ids == [*before, *ids[first : first + room], *after]
        for layer, items in doc.layers.items():
            found = {
                item: slow_convert(item, doc.text, offsets, first, first + room, len(before))
                for item in items
            }
            assert window.mapping[layer] == {item: new for item, new in found.items() if new}
            assert set(window.layers[layer]) == set(window.mapping[layer].values())
            missing -= set(window.mapping[layer])
    assert {entry.annotation for entry in result.lost} == missing


@settings(max_examples=20)
@given(documents(), st.booleans(), st.sampled_from([None, 12]))
def test_there_and_back_changes_only_the_spans_that_are_listed(tok, doc, strip, max_length):
    result = tk.align(doc, tok, strip=strip, max_length=max_length, stride=3, **QUIET)
    merged = result.merge([window.layers for window in result.windows])
    back = {item.label: item for layer in merged.predictions.values() for item in layer}
    lost = {each.annotation for each in result.lost}
    resized = {each.annotation: each.covered for each in (*result.widened, *result.shrunk)}
    assert (
        sum(map(len, merged.predictions.values()))
        == len(back)
        == sum(map(len, doc.layers.values())) - len(lost)
    )
    for span in set(doc.layers["spans"]) - lost:
        own = [each for start, end in span.slices if (each := visible(doc.text, start, end))]
        cores = [(each[0], each[-1] + 1) for each in own]
        assert (list(back[span.label].slices) != cores) == (span in resized)
        assert back[span.label] == resized.get(span, back[span.label])
    for link in set(doc.layers["links"]) - lost:
        assert back[link.label] == replace(link, head=back[link.head.label], tail=back[link.tail.label])


@settings(max_examples=10)
@given(documents())
def test_shrinking_never_grows_and_lossless_tokenizers_lose_only_blanks(tok, name, doc):
    for each in tk.align(doc, tok, inside="shrink", **QUIET).shrunk:
        if isinstance(each.annotation, Span):
            assert each.annotation.start <= each.covered.start < each.covered.end <= each.annotation.end
    if name in LOSSLESS or name == "character":
        assert {entry.reason for entry in tk.align(doc, tok, strip=True, **QUIET).lost} <= {
            "blank",
            "end_lost",
        }


def random_case(rng):
    text = "".join(rng.choices([*BITS, " patient's", " a b"], k=rng.randint(1, 10)))[:80]

    def some_range():
        start = rng.randint(0, len(text))
        return start, min(len(text), start + rng.randint(0, 12))

    spans = [Span(*some_range(), rng.choice(["A", "B", None])) for _ in range(rng.randint(0, 7))]
    spans.append(MultiSpan([some_range(), some_range()], "A"))
    cut, room = rng.randint(0, len(text)), rng.randint(1, 12)
    layers = {"entities": spans, "parts": [Span(0, cut), Span(cut, len(text))]}
    choices = {"strip": [True, False], "inside": ["widen", "shrink"], "partition": [None, None, "parts"]}
    options = {key: rng.choice(values) for key, values in choices.items()}
    return Document(text, layers=layers), options | {"max_length": room + 2, "stride": rng.randrange(room)}


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
def test_tags_give_back_exactly_the_spans_that_are_not_lost(tok):
    kept = 0
    for seed in range(150):
        rng = random.Random(seed)
        doc, options = random_case(rng)
        result, first = tk.align(doc, tok, **options, **QUIET), rng.random() < 0.5
        scheme, labels = rng.choice(["bio", "bilou"]), ["A", "B", None]
        tags = tk.to_tags(result, labels=labels, scheme=scheme, first_piece_only=first, strict=False)
        changed = {each.annotation: each.covered for each in tags.widened}
        expected = set()
        for span in set(doc.layers["entities"]) - {each.annotation for each in tags.lost}:
            own = visible(doc.text, *changed.get(span, span).slices[0])
            expected.add(Span(own[0], own[-1] + 1, span.label))
        resized = {each.annotation for each in (*result.widened, *result.shrunk)}
        assert all(span in resized for span in changed if isinstance(span, Span)), seed
        for reading in {first, False}:
            back = tk.from_tags(result, tags.ids, tags.names, first_piece_only=reading)
            assert set(back.predictions["entities"]) == expected, seed
        kept += len(expected)
    assert kept > 100
