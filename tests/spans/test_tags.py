import json
from dataclasses import replace
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import pre_tokenizers

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tests.tokenizer.kinds import written
from tokenizer_kit import MultiSpan, Span

# [CLS] Os ##lo t ##o Os ##lo a [SEP]
DOC = tk.Document("Oslo to Oslo a", id="d", layers={"entities": [Span(0, 4, "X"), Span(8, 14, "Y")]})
ASKED = replace(DOC, metadata={"question": "a"}, layers={"answers": [Span(8, 12)]})


@pytest.fixture(scope="module")
def tok(tmp_path_factory):
    return tk.load(kinds.written(kinds.wordpiece(), tmp_path_factory.mktemp("wordpiece")))


def to_tags(result, **options):
    labels = sorted({span.label for span in result.document.layers["entities"]})
    return tk.to_tags(result, **{"labels": labels, **options})


def spelled(tags):
    return [" ".join("_" if id == -100 else tags.names[id] for id in row) for row in tags.ids]


@pytest.mark.parametrize(
    ("scheme", "first", "expected"),
    [
        ("bio", False, "_ B-X I-X O O B-Y I-Y I-Y _"),
        ("bio", True, "_ B-X _ O _ B-Y _ I-Y _"),
        ("bilou", False, "_ B-X L-X O O B-Y I-Y L-Y _"),
        ("bilou", True, "_ U-X _ O _ B-Y _ L-Y _"),
    ],
)
def test_a_worked_example(tok, scheme, first, expected):
    result = tk.align(DOC, tok)
    tags = to_tags(result, scheme=scheme, first_piece_only=first)
    assert spelled(tags) == [expected]
    guessed = [[1 if id == -100 else id for id in row] for row in tags.ids]
    assert tk.from_tags(result, guessed, tags.names, first_piece_only=first).predictions == DOC.layers


def test_a_span_that_a_window_cuts_is_not_called_outside_nor_found_twice(tok):
    result = tk.align(DOC, tok, max_length=7, stride=3)
    tags = to_tags(result)
    assert spelled(tags) == ["_ B-X I-X O O _ _", "_ O O B-Y I-Y I-Y _"]
    guessed = [[0, 1, 2, 0, 0, 3, 0], tags.ids[1]]
    assert tk.from_tags(result, guessed, tags.names).predictions == DOC.layers


@given(st.lists(st.integers(0, 24), unique=True), st.sampled_from(["bio", "bilou"]), st.booleans())
def test_there_and_back(edges, scheme, first):
    edges = sorted(edges)
    spans = [Span(start, end, "AB"[start % 2]) for start, end in pairwise(edges) if end % 3]
    doc = tk.Document("abc,de東京fghi-jk.lmnopqrs", layers={"entities": spans})
    result = tk.align(doc, offsets=[(at, at + 1) for at in range(24)])
    tags = to_tags(result, scheme=scheme, first_piece_only=first)
    assert tk.from_tags(result, tags.ids, tags.names).predictions == doc.layers


def test_what_tags_cannot_hold_is_reported(tok):
    inner, split = Span(0, 4, "X"), MultiSpan([(0, 4), (13, 14)], "X")
    spans = [inner, split, MultiSpan([(0, 4), (5, 7)], "Y")]
    result = tk.align(replace(DOC, layers={"entities": spans}), tok)
    with pytest.raises(tk.InputError, match="Annotations lost: 2"):
        to_tags(result)
    with pytest.warns(tk.KitWarning):
        tags = to_tags(result, strict=False)
    assert {each.annotation: each.reason for each in tags.lost} == {inner: "overlap", split: "discontinuous"}
    assert spelled(tags) == ["_ B-Y I-Y I-Y I-Y O O _ _"]


def test_mistakes(tok):
    result = tk.align(DOC, tok)
    for call, message in [
        (lambda: tk.to_tags(result), r"same in every document.*labels=\['X', 'Y'\]"),
        (lambda: to_tags(result, labels="X"), "valid list"),
        (lambda: to_tags(result, layer="entity"), "Did you mean 'entities'"),
        (lambda: to_tags(result, labels=["X"]), "'Y' is not in `labels`"),
        (lambda: to_tags(result, scheme="io"), "'bio' or 'bilou'"),
        (lambda: tk.from_tags(result, [], ["O"]), "0 rows"),
        (lambda: tk.from_tags(result, [[0]], ["O"]), "9 tokens"),
        (lambda: tk.from_tags(result, [[-1] * 9], ["O"]), "not among"),
        (lambda: tk.from_tags(result, [["O"] * 9], ["O"]), "valid integer"),
    ]:
        with pytest.raises(tk.KitError, match=message):
            call()


def test_tags_in_parquet(tok, tmp_path):
    other = tk.Document("a", layers={"entities": [Span(0, 1, "A")]})
    assert tk.pack_annotations(tok, [DOC, other], tmp_path / "a.parquet").empty
    table = pq.read_table(tmp_path / "a.parquet")
    names = json.loads(table.schema.metadata[b"tokenizer_kit"])["tag_names"]
    assert names == ["O", "B-A", "I-A", "B-X", "I-X", "B-Y", "I-Y"]
    assert table["labels"].to_pylist() == [[-100, 3, 4, 0, 0, 5, 6, 6, -100], [-100, 1, -100]]
    assert table["input_ids"][0].as_py() == tok.encode(DOC.text, bos=True, eos=True)


def test_the_splits_of_a_data_set_never_give_an_id_two_meanings(tok, tmp_path):
    small = replace(DOC, layers={"entities": [Span(0, 4, "Y")]})
    tk.pack_annotations(tok, [DOC], tmp_path / "train.parquet")
    with pytest.raises(tk.OptionError, match=r"train\.parquet beside it.*labels=\['X', 'Y'\]"):
        tk.pack_annotations(tok, [small], tmp_path / "test.parquet")
    tk.pack_annotations(tok, [small], tmp_path / "test.parquet", labels=["X", "Y"])
    assert pq.read_table(tmp_path / "test.parquet")["labels"][0].as_py()[1] == 3


def test_another_file_is_replaced_only_if_asked(tok, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "a.parquet"
    path.write_bytes(b"mine")
    with pytest.raises(tk.StorageError, match="overwrite=True"):
        tk.pack_annotations(tok, [DOC], path)
    assert path.read_bytes() == b"mine"
    tk.pack_annotations(tok, [DOC], path, overwrite=True)
    tk.pack_annotations(tok, [DOC], path)
    with pytest.raises(tk.KitError, match="URL"):
        tk.pack_annotations(tok, [DOC], "s3://bucket/a.parquet")
    assert list(tmp_path.iterdir()) == [path]


def test_a_models_io_labels_are_read(tok):
    found = tk.from_tags(tk.align(DOC, tok), [[0, 1, 1, 0, 0, 0, 0, 0, 0]], ["O", "LOC"])
    assert found.predictions["entities"] == (Span(0, 4, "LOC"),)


def test_answers_in_parquet(tok, tmp_path):
    tk.pack_annotations(tok, [ASKED], tmp_path / "a.parquet", max_length=8)
    rows = pq.read_table(tmp_path / "a.parquet").to_pylist()
    assert [(row["start_positions"], row["end_positions"]) for row in rows] == [(0, 0), (3, 4)]
    assert tok.decode(rows[1]["input_ids"][3:5]) == "Oslo"
    bare = tk.align(ASKED, tok, max_length=4, special_tokens=False)
    assert tk.answer_positions(bare) == [(-100, -100), (0, 1)]


def test_a_loss_leaves_no_file_unless_it_is_accepted(tok, tmp_path):
    with pytest.raises(tk.InputError, match="strict=False"):
        tk.pack_annotations(tok, [DOC], tmp_path / "a.parquet", max_length=4)
    assert not list(tmp_path.iterdir())
    with pytest.warns(tk.KitWarning):
        lost = tk.pack_annotations(tok, [DOC], tmp_path / "a.parquet", max_length=4, strict=False)
    assert lost[["id", "text", "reason"]].to_numpy().tolist() == [["d", "Oslo a", "too_long"]]
    fit = tk.annotation_fit(tok, [DOC], max_length=4)
    assert fit["why"].tolist() == ["", "it is longer than a window; raise max_length"] == ["", *lost["why"]]


def test_a_lone_space_mark_before_a_word_starts_its_span(tmp_path):
    """As XLM-RoBERTa cuts. Models trained with tokenizers' word ids put the word's tag on that mark."""
    made = tokenizers.Tokenizer(
        tokenizers.models.Unigram([(p, -1.0) for p in ("?", "▁", "▁in", "Os", "lo")], 0)
    )
    made.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    made.decoder = tokenizers.decoders.Metaspace()
    doc = tk.Document("in Oslo", layers={"entities": [tk.Span(3, 7, "LOC")]})
    result = tk.align(doc, tk.load(written(made, tmp_path)))
    assert result.windows[0].offsets == made.encode(doc.text).offsets
    assert (result.windows[0].layers["entities"], result.widened) == ([tk.Span(1, 4, "LOC")], [])
    tags = to_tags(result, first_piece_only=True)
    assert tags.ids == ((0, 1, -100, -100),)
    assert tk.from_tags(result, [[0, 1, 0, 0]], tags.names, first_piece_only=True).predictions == doc.layers


def test_an_overlap_is_settled_once_for_all_windows():
    outer, inner = Span(0, 7, "OUT"), Span(6, 7, "IN")
    doc = tk.Document("a b c d e f g h", layers={"entities": [outer, inner]})
    result = tk.align(doc, tokens=doc.text.split(), max_length=4, stride=2)
    with pytest.warns(tk.KitWarning, match="overlap"):
        tags = to_tags(result, strict=False)
    assert spelled(tags) == ["B-OUT I-OUT I-OUT I-OUT", "_ _ O O", "O O O O"]
    assert [each.annotation for each in tags.lost] == [inner]
    assert tk.from_tags(result, tags.ids, tags.names).predictions["entities"] == (outer,)


@pytest.mark.parametrize("ending", [["'", "s"], ["'s"]])
def test_a_span_that_ends_inside_a_word_comes_back_exactly(ending):
    doc = tk.Document("the patient's rash", layers={"entities": [Span(0, 11, "X")]})
    result = tk.align(doc, tokens=["the", "patient", *ending, "rash"])
    tags = to_tags(result, first_piece_only=True)
    assert tk.from_tags(result, tags.ids, tags.names, first_piece_only=True).predictions == doc.layers


def test_packing_says_what_it_widens_and_which_layer_it_tags(tok, tmp_path):
    doc = replace(DOC, layers={"entities": [Span(0, 3, "X")], "inner": [Span(0, 2, "Y")]})
    with pytest.warns(tk.KitWarning, match="'inner', set layer.*widened.*: 1"):
        tk.pack_annotations(tok, [doc], tmp_path / "a.parquet")


def test_a_labelled_data_set_is_never_all_o(tok, tmp_path):
    path, doc = tmp_path / "a.parquet", replace(DOC, layers={"entities": [], "labels": [tk.Label("news")]})
    for labels in (None, ["X"]):
        with pytest.raises(tk.InputError, match=r"Every tag would be O.*Other layers: labels"):
            tk.pack_annotations(tok, [doc], path, labels=labels)
    assert tk.pack_annotations(tok, [doc], path, layer="entities", labels=["X"]).empty
