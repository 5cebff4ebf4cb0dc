import pytest

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tokenizer_kit import notebook as nb


def test_windows_show_their_spans_and_escape_text(tmp_path, shown):
    tok = tk.load(kinds.written(kinds.wordpiece(), tmp_path))
    marked = [tk.Span(0, 4, "<img>"), tk.Span(5, 9, "B")]
    nb.show_windows(tk.align(tk.Document("Oslo Oslo", id="<i>", layers={"entities": marked}), tok), tok)
    assert "[B “Oslo”: Os|##lo]" in shown[0]["text/plain"]
    assert "<img>" not in shown[0]["text/html"]
    assert "<i>" not in shown[0]["text/html"]


def test_an_answer_that_three_annotators_gave_is_not_lost_more_than_wholly(tmp_path):
    tok = tk.load(kinds.written(kinds.wordpiece(), tmp_path))
    documents = [tk.Document("Oslo", layers={"answers": [tk.Span(0, 4)] * 3})]
    assert tk.window_losses(tok, documents, max_lengths=[3], strides=[0])["share"].tolist() == [1]


@pytest.mark.parametrize("layer", ["entities", "nested"])
def test_the_tables_count_the_losses_that_packing_lists(tmp_path, layer):
    tok = tk.load(kinds.written(kinds.wordpiece(), tmp_path))
    documents = [tk.Document("a to Oslo", layers={layer: [tk.Span(0, 9, "ORG"), tk.Span(5, 9, "LOC")]})]
    with pytest.warns(tk.KitWarning, match="lost: 1"):
        lost = tk.pack_annotations(tok, documents, tmp_path / "a.parquet", layer=layer, strict=False)
    assert tk.annotation_fit(tok, documents, layer=layer)["reason"].tolist() == ["", "overlap"]
    losses = tk.window_losses(tok, documents, max_lengths=[16], strides=[0], layer=layer)
    assert losses["lost"].tolist() == [len(lost)] == [1]


def test_the_public_results_give_each_annotation_its_fate(tmp_path):
    where = kinds.written(kinds.wordpiece(), tmp_path)
    marked = [tk.Span(0, 4, "A"), tk.Span(0, 3, "B"), tk.Span(5, 8, "C")]
    layers = {"entities": marked, "links": [tk.Relation(marked[0], marked[2])]}
    documents = [tk.Document("Oslo Oslo", layers=layers)]
    fit = tk.annotation_fit(where, documents, max_length=4)
    assert fit[["kind", "text", "fit", "reason"]].to_numpy().tolist() == [
        ["span", "Oslo", "exact", ""],
        ["span", "Osl", "lost", "overlap"],
        ["span", "Osl", "widened", ""],
        ["relation", "Oslo → Osl", "lost", "ends_apart"],
    ]
    assert (fit.attrs["windows"], fit.attrs["max_length"]) == (2, 4)
    losses = tk.window_losses(where, documents, max_lengths=[2, 4, 6], strides=[0])
    assert tk.plot.window_losses(losses).lines[0].get_xydata().tolist() == [[4, 50], [6, 25]]
    with pytest.raises(tk.OptionError, match="Did you mean 'entities'"):
        tk.window_losses(where, documents, layer="entity")
    with pytest.raises(tk.OptionError, match="not made with this tokenizer"):
        nb.show_windows(tk.align(documents[0], tokens=["Oslo", "Oslo"]), where)
