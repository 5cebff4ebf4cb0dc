"""Worked examples of text to tokens, and back."""

import gc
import io
import json
import warnings

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tokenizer_kit import Document, Label, MultiSpan, Relation, Span, Window
from tokenizer_kit.spans.offsets import _Folded

TEXT = "Ann met Bob in Oslo last May"
ANN, BOB, OSLO, MAY = Span(0, 3, "PER"), Span(8, 11, "PER"), Span(15, 19, "LOC"), Span(25, 28, "DATE")
QUIET = {"strict": False, "warn": False}


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """A token a word, between [CLS] and [SEP]."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "Who", *TEXT.split()]
    made = Tokenizer(models.WordLevel({piece: id for id, piece in enumerate(pieces)}, "[UNK]"))
    made.add_special_tokens(pieces[:4])
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tk.load(kinds.written(made, tmp_path_factory.mktemp("words")))


@pytest.fixture(scope="module")
def nfkc(tmp_path_factory):
    """SentencePiece with its default normalization, and byte fallback."""
    model, path = io.BytesIO(), tmp_path_factory.mktemp("nfkc") / "nfkc.model"
    lines = iter([*kinds.TEXTS, *["see fine Oslo now"] * 200])
    options = {"model_type": "bpe", "vocab_size": 350, "byte_fallback": True, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, **options)
    path.write_bytes(model.getvalue())
    return tk.load(path)


def doc_of(*items, text=TEXT, **layers):
    return Document(text, layers={"a": items, **layers})


def placed(result):
    return [window.layers["a"] for window in result.windows]


def reasons(result):
    return {entry.annotation: entry.reason for entry in result.lost}


def test_indices_count_special_tokens_and_layers_come_out_sorted(words):
    doc = Document(TEXT, id="d", metadata={"k": 1}, layers={"a": [OSLO, ANN]}, predictions={"a": [BOB]})
    (window,) = tk.align(doc, words).windows
    assert window.tokens == ["[CLS]", *TEXT.split(), "[SEP]"]
    assert window.ids == [2, *words.encode(TEXT), 3]
    assert window.special_mask == [1, *[0] * 7, 1]
    assert window.sequence_ids == [None, *[0] * 7, None]
    assert window.offsets[:3] == [(0, 0), (0, 3), (4, 7)]
    assert window.layers == {"a": [Span(1, 2, "PER"), Span(5, 6, "LOC")]}
    assert window.predictions == {"a": [Span(3, 4, "PER")]}
    assert window.mapping == {"a": {ANN: Span(1, 2, "PER"), BOB: Span(3, 4, "PER"), OSLO: Span(5, 6, "LOC")}}
    assert (window.id, window.metadata) == ("d", {"k": 1})


def test_special_tokens_can_be_left_out(words):
    assert placed(tk.align(doc_of(ANN), words, special_tokens=False)) == [[Span(0, 1, "PER")]]


def test_given_tokens_or_offsets_or_both():
    doc, tokens, offsets = doc_of(BOB), ["Ann", "met", "Bob"], [(0, 3), (4, 7), (8, 11)]
    for given in ({"tokens": tokens}, {"offsets": offsets}, {"tokens": tokens, "offsets": offsets}):
        (window,) = tk.align(doc, **given).windows
        assert (window.tokens, window.offsets, window.ids) == (tokens, offsets, [])
        assert window.layers["a"] == [Span(2, 3, "PER")]
    assert placed(tk.align(doc, offsets=[(0, 0), *offsets, (0, 0)])) == [[Span(3, 4, "PER")]]


@pytest.mark.parametrize(
    ("text", "tokens", "offsets"),
    [
        ("a b a", ["[CLS]", "a", "[UNK]", "a"], [(0, 0), (0, 1), (1, 1), (4, 5)]),
        ("Oslo oslo", ["os", "##lo", "oslo"], [(0, 2), (2, 4), (5, 9)]),
        ("in Oslo", ["\u2581in", "\u2581", "Os", "lo"], [(0, 2), (2, 2), (3, 5), (5, 7)]),
        ("in Oslo", ["in", "\u0120Oslo"], [(0, 2), (3, 7)]),
        ("\u0130z Cafe\u0301 cafe", ["iz", "caf\u00e9", "cafe"], [(0, 2), (3, 8), (9, 13)]),
        ("## a ##b", ["##", "a", "##b"], [(0, 2), (3, 4), (5, 8)]),
        ("\ufb01 i", ["f", "i", "i"], [(0, 1), (0, 1), (2, 3)]),
    ],
)
def test_offsets_of_bare_tokens(text, tokens, offsets):
    assert tk.align(Document(text), tokens=tokens).windows[0].offsets == offsets


def test_absent_tokens_do_not_each_search_the_whole_text(monkeypatch):
    class Counting(str):
        searches = 0

        def find(self, *arguments):
            Counting.searches += 1
            return super().find(*arguments)

    words = [f"w{number:05}" for number in range(5000)]
    text, tokens = " ".join(words), [word if at % 10 else f"x{at:05}" for at, word in enumerate(words)]
    monkeypatch.setattr(_Folded, "text", property(lambda _: Counting(text), lambda *_: None), raising=False)
    offsets = tk.align(Document(text), tokens=tokens).windows[0].offsets
    assert [text[start:end] for start, end in offsets] == [word * (word[0] == "w") for word in tokens]
    assert Counting.searches < 500 + 100  # one after each absent token, which ends at the next word


def test_a_span_whose_edge_the_normalizer_drops_gets_the_words_tokens(tmp_path):
    made = Tokenizer(models.WordLevel({"?": 0, "in": 1, "पण": 2, "oslo": 3}, "?"))
    made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.WhitespaceSplit()
    tok, doc = tk.load(kinds.written(made, tmp_path)), doc_of(Span(3, 7, "LOC"), text="in पुणे in")
    result = tk.align(doc, tok, inside="refuse")
    assert (placed(result), result.widened, result.shrunk) == ([[Span(1, 2, "LOC")]], [], [])
    tags = tk.to_tags(result, layer="a", labels=["LOC"])
    assert tk.from_tags(result, tags.ids, tags.names, layer="a").predictions == doc.layers
    for dropped in "\u200b\u00ad\ufeff\x07\ufffd":
        doc = doc_of(Span(3, 9), Span(10, 11), text=f"in {dropped}Oslo{dropped} {dropped}")
        result = tk.align(doc, tok, inside="refuse", **QUIET)
        assert (placed(result), reasons(result)) == ([[Span(1, 2)]], {Span(10, 11): "no_token"})
        assert [each.covered for each in result.shrunk] == [Span(4, 8)]


def test_a_callers_char_to_token():
    result = tk.align(doc_of(ANN, BOB), tokens=["x", "y"], char_to_token={0: 1, 2: 1}.get, **QUIET)
    assert (placed(result), reasons(result)) == ([[Span(1, 2, "PER")]], {BOB: "no_token"})
    with pytest.raises(tk.InputError, match="there are 1 tokens"):
        tk.align(doc_of(ANN), tokens=["x"], char_to_token=lambda position: 5)


def test_a_trailing_space_draws_in_no_other_word_unless_strip_is_off():
    doc, offsets = doc_of(Span(0, 4)), [(0, 3), (3, 7)]
    assert placed(tk.align(doc, offsets=offsets, strip=False)) == [[Span(0, 2)]]
    assert placed(tk.align(doc, offsets=offsets)) == [[Span(0, 1)]]


@pytest.mark.parametrize("strip", [False, True])
def test_blank_spans_are_lost_and_never_token_0(words, nfkc, strip):
    doc = doc_of(Span(4, 9), Span(3, 5), Span(5, 5), text="see  Oslo now")
    for tok in (words, nfkc):
        result = tk.align(doc, tok, strip=strip, **QUIET)
        assert reasons(result) == {Span(3, 5): "blank", Span(5, 5): "blank"}
        assert result.windows[0].to_text().layers["a"] == (Span(5, 9),)


def test_multi_spans_drop_empty_slices_and_need_the_others():
    kept, empty, half = (
        MultiSpan([(8, 11), (4, 4), (0, 3)]),
        MultiSpan([(4, 4)]),
        MultiSpan([(0, 3), (15, 19)]),
    )
    spaced = MultiSpan([(0, 3), (3, 4)])
    doc, tokens = doc_of(kept, empty, half, spaced), ["Ann", "met", "Bob"]
    result = tk.align(doc, tokens=tokens, strip=False, **QUIET)
    assert placed(result) == [[MultiSpan([(2, 3), (0, 1)])]]
    assert reasons(result) == {empty: "blank", half: "no_token", spaced: "blank"}
    assert spaced not in reasons(tk.align(doc, tokens=tokens, strip=True, **QUIET))


def test_a_span_inside_a_token_widens_shrinks_or_is_refused(words):
    ragged, inner = Span(1, 7), Span(16, 18)
    doc = doc_of(ragged, inner, BOB)
    wide = tk.align(doc, words)
    assert {each.annotation: each.covered for each in wide.widened} == {
        ragged: Span(0, 7),
        inner: Span(15, 19),
    }
    narrow = tk.align(doc, words, inside="shrink", **QUIET)
    assert [(each.annotation, each.covered) for each in narrow.shrunk] == [(ragged, Span(4, 7))]
    assert (reasons(narrow), narrow.widened) == ({inner: "inside_token"}, [])
    assert reasons(tk.align(doc, words, inside="refuse", **QUIET)) == dict.fromkeys(
        [ragged, inner], "inside_token"
    )


def test_a_character_maps_to_all_its_bytes(nfkc):
    (window,) = tk.align(doc_of(Span(1, 2), text="a\U0001f984"), nfkc).windows
    (span,) = window.layers["a"]
    assert window.offsets[span.start : span.end] == [(1, 2)] * 4


@pytest.mark.hub
def test_gpt2_splits_a_unicorn_in_three():
    doc = doc_of(Span(1, 2), text="a\U0001f984")
    assert placed(tk.align(doc, tk.load("openai-community/gpt2"))) == [[Span(1, 4)]]


@pytest.mark.parametrize("text", ["see Oslo", "\ufb01ne\u2026  Oslo"])
def test_a_tokens_own_space_is_no_widening_even_under_nfkc(nfkc, text):
    doc = doc_of(Span(len(text) - 4, len(text)), text=text)
    result = tk.align(doc, nfkc, inside="refuse")
    (window,) = result.windows
    assert window.tokens[window.layers["a"][0].start] == "\u2581Oslo"
    assert (result.widened, window.to_text().layers) == ([], doc.layers)


def test_windows_overlap_and_never_clip(words):
    cut, long = Span(4, 14), Span(0, 14)
    near, far, broken = Relation(ANN, BOB), Relation(ANN, OSLO), Relation(BOB, cut)
    doc = doc_of(
        ANN, BOB, OSLO, cut, long, links=[near, far, broken, Relation(near, ANN)], topic=[Label("t")]
    )
    result = tk.align(doc, words, max_length=5, stride=1, **QUIET)
    assert [" ".join(w.tokens[1:-1]) for w in result.windows] == [
        "Ann met Bob",
        "Bob in Oslo",
        "Oslo last May",
    ]
    assert [w.mapping["a"].get(BOB) for w in result.windows] == [Span(3, 4, "PER"), Span(1, 2, "PER"), None]
    assert reasons(result) == {cut: "window_edge", long: "too_long", far: "ends_apart", broken: "end_lost"}
    assert [len(w.layers["links"]) for w in result.windows] == [2, 0, 0]
    assert [w.layers["topic"] for w in result.windows] == [[Label("t")]] * 3


def test_a_question_comes_first_in_every_window(words):
    result = tk.align(doc_of(MAY), words, question="Who met", max_length=9)
    last = result.windows[1]
    assert last.tokens == ["[CLS]", "Who", "met", "[SEP]", "Oslo", "last", "May", "[SEP]"]
    assert last.sequence_ids == [None, 0, 0, None, 1, 1, 1, None]
    assert last.special_mask == [1, 0, 0, 1, 0, 0, 0, 1]
    assert last.offsets[:5] == [(0, 0)] * 4 + [(15, 19)]
    assert placed(result) == [[], [Span(6, 7, "DATE")]]


def test_partitions_are_tokenized_alone_and_not_checked(words):
    across = Span(8, 14)
    doc = doc_of(ANN, OSLO, MAY, across, parts=[Span(12, 24), Span(0, 11)])
    for source in ({"tok": words}, {"tokens": TEXT.split()}):
        result = tk.align(doc, **source, partition="parts", special_tokens=False, max_length=2, **QUIET)
        assert [w.tokens for w in result.windows] == [["Ann", "met"], ["Bob"], ["in", "Oslo"], ["last"]]
        assert result.windows[2].offsets == [(12, 14), (15, 19)]
        assert reasons(result) == {MAY: "outside_partition", across: "outside_partition"}


def test_strict_lists_losses_and_lenient_warns_once(words):
    doc = Document(TEXT, id="d", layers={"a": [Span(0, 14, "X")]}, predictions={"b": [Span(3, 4)]})
    with pytest.raises(tk.InputError, match=r"(?s)lost: 2 .*X 'Ann met Bob in' at 0-14.*predicted layer 'b'"):
        tk.align(doc, words, max_length=4)
    with pytest.warns(tk.KitWarning, match="Annotations lost: 4") as caught:
        result, _ = tk.align_batch([doc, doc], words, max_length=4, strict=False)
    assert [warning.filename for warning in caught] == [__file__]
    assert [(e.layer, e.reason, e.predicted) for e in result.lost] == [
        ("a", "too_long", False),
        ("b", "blank", True),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tk.align(doc, words, max_length=4, **QUIET).lost == result.lost


def test_padding(words):
    last = tk.align(doc_of(), words, max_length=7, padding=True).windows[-1]
    assert last.tokens == ["[CLS]", "last", "May", "[SEP]", "[PAD]", "[PAD]", "[PAD]"]
    assert (last.attention_mask, last.special_mask) == ([1, 1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 1, 1, 1])
    assert (last.sequence_ids[3:], last.offsets[3:]) == ([None] * 4, [(0, 0)] * 4)
    empty, _ = tk.align_batch([Document(""), Document("Ann")], words, padding=True, pad_id=1)
    assert empty.windows[0].ids == [2, 3, 1]


def test_a_batch_takes_a_question_for_each_document(words, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.spans.align._BATCH", 1)
    docs, questions = [doc_of(ANN), doc_of(BOB), doc_of()], ["Who", None, ""]
    expected = [tk.align(doc, words, question=each) for doc, each in zip(docs, questions, strict=True)]
    assert tk.align_batch(iter(docs), words, question=questions) == expected
    with pytest.raises(tk.OptionError, match="3 questions for 1 documents"):
        tk.align_batch(docs[:1], words, question=questions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 6, "stride": 4}, "largest stride that fits is 3"),
        ({"max_length": 5, "question": "Who met"}, "no room for text.*at least 6"),
        ({"partition": "aa"}, "Did you mean 'a'"),
        ({"tokens": ["Ann"]}, "not both"),
        ({"max_lenght": 5}, "Did you mean 'max_length'"),
        ({"tok": None}, "give a tokenizer, or tokens, or offsets"),
        ({"tok": None, "tokens": "Ann"}, "valid list"),
        ({"tok": None, "tokens": ["Ann"], "offsets": []}, "1 tokens but 0 offsets"),
        ({"tok": None, "offsets": [(0, 99)]}, "has 28 characters"),
        ({"tok": None, "offsets": [(4, 7), (0, 3)]}, "left to right"),
    ],
)
def test_mistakes_are_named(words, options, message):
    with pytest.raises(tk.KitError, match=message):
        tk.align(doc_of(ANN), **{"tok": words, **options})


def test_the_collector_runs_while_documents_are_made_and_stays_off_if_it_was(words):
    (result,) = tk.align_batch((Document(str(gc.isenabled())) for _ in "a"), words)
    assert result.document.text == "True"
    gc.disable()
    try:
        tk.align(result.document, words)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_bad_text_is_named_and_the_collector_runs_again(words):
    with pytest.raises(tk.InputError, match=r"Document 'bad'.*lone surrogate"):
        tk.align_batch([*[doc_of()] * 300, Document("\ud800", id="bad")], words)
    assert gc.isenabled()


def test_results_as_json(words):
    record = json.loads(tk.align(doc_of(Span(1, 3, "X"), Span(3, 3)), words, **QUIET).to_json())
    (window,) = record["windows"]
    assert window["mapping"]["a"] == [
        [{"start": 1, "end": 3, "label": "X"}, {"start": 1, "end": 2, "label": "X"}]
    ]
    assert (record["format_version"], record["lost"][0]["reason"], window["ids"][0]) == (1, "blank", 2)
    assert record["widened"][0]["covered"] == {"start": 0, "end": 3, "label": "X"}


def test_back_by_joining_or_onto_a_text_and_there_again():
    one, two = Span(0, 1, "PER"), MultiSpan([(2, 3), (0, 1)], "X")
    window = Window(["Ann", "met", "Bob"], layers={"a": [one, two], "links": [Relation(one, two, "r")]}, id=3)
    doc = window.to_text(join=" ")
    both = MultiSpan([(8, 11), (0, 3)], "X")
    assert (doc.text, doc.id) == ("Ann met Bob", 3)
    assert doc.layers == {"a": (ANN, both), "links": (Relation(ANN, both, "r"),)}
    assert tk.align(Document.from_json(doc.to_json())).windows[0].layers == window.layers
    assert window.to_text("  ANN met Bob").layers["a"][0] == Span(2, 5, "PER")
    assert window.to_text("a b c", offsets=[(0, 1), (2, 3), (4, 5)]).layers["a"][0] == Span(0, 1, "PER")
    with pytest.raises(tk.OptionError, match="give the text"):
        window.to_text()


def test_merging_keeps_each_prediction_once_with_its_best_score(words):
    result = tk.align(doc_of(ANN), words, max_length=5, stride=1)
    ann, unsure, sure = Span(1, 2, "PER", 0.9), Span(3, 4, "PER", 0.4), Span(1, 2, "PER", 0.8)
    first = {"a": [unsure, ann], "links": [Relation(ann, unsure, "met")]}
    merged = result.merge([first, {"a": [sure, Span(1, 2, "ORG")]}, {}])
    ann, bob = Span(0, 3, "PER", 0.9), Span(8, 11, "PER", 0.8)
    assert merged.predictions == {"a": (ann, bob, Span(8, 11, "ORG")), "links": (Relation(ann, bob, "met"),)}
    assert merged.layers == result.document.layers


def test_a_relation_predicted_between_gold_spans_returns_to_them(words):
    result = tk.align(doc_of(Span(1, 3), BOB), words)
    merged = result.merge([{"links": [Relation(*result.windows[0].layers["a"], "met")]}])
    assert merged.predictions["links"] == (Relation(Span(1, 3), BOB, "met"),)


def test_predictions_that_are_not_on_the_text(words):
    result = tk.align(doc_of(), words, question="Who")
    with pytest.raises(tk.InputError, match="no part of the text"):
        result.merge([{"a": [Span(0, 2)]}])
    with pytest.warns(tk.KitWarning, match="no_text: 1"):
        assert result.merge([{"a": [Span(0, 2), Span(3, 4)]}], strict=False).predictions["a"] == (Span(0, 3),)
    with pytest.raises(tk.InputError, match="11 tokens"):
        result.merge([{"a": [Span(0, 12)]}])
    with pytest.raises(tk.InputError, match="each of the 1 windows"):
        result.merge([])
