"""Documents and annotations as values."""

import dataclasses
import json
import pickle

import numpy as np
import pytest

import tokenizer_kit as tk
from tokenizer_kit import Document, Label, MultiSpan, Relation, Span


def full():
    city, parts = Span(0, 4, "LOC"), MultiSpan([[9, 10], [5, 7]], "X")
    link = Relation(city, parts, "near")
    return Document(
        "Oslo is\r\n\U0001f984\u2028",
        id="d1",
        metadata={"pages": (1, 2)},
        layers={"spans": [city, parts], "links": [link, Relation(link, city)], "topic": [Label("travel")]},
        predictions={"links": [Relation(parts, city, "far", 0.25)]},
    )


def test_documents_compare_by_content_and_survive_json_and_pickle():
    doc = full()
    copies = {full(), Document.from_json(doc.to_json()), pickle.loads(pickle.dumps(doc))}
    assert copies == {doc}
    assert doc != dataclasses.replace(doc, metadata={"pages": 3})
    assert Document.from_json(f"\ufeff{doc.to_json()}\r\n") == doc
    assert json.loads(doc.to_json())["format_version"] == 1


def test_nothing_changes_after_the_fact():
    spans = [Span(0, 1)]
    doc = Document("ab", layers={"a": spans})
    spans.clear()
    assert doc.layers["a"] == (Span(0, 1),)
    with pytest.raises(dataclasses.FrozenInstanceError):
        doc.text = ""
    with pytest.raises(dataclasses.FrozenInstanceError):
        doc.layers["a"][0].start = 1
    with pytest.raises(TypeError, match="cannot change"):
        doc.layers["b"] = []


def test_numpy_numbers_become_plain():
    doc = Document("ab", predictions={"a": [Span(np.int64(0), np.int32(1), "X", np.float32(0.5))]})
    assert Document.from_json(doc.to_json()).predictions["a"] == (Span(0, 1, "X", 0.5),)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Span(3, 2), "start <= end"),
        (lambda: Span(-1, 2), "start=-1"),
        (lambda: Span(0.5, 2), "start=0.5"),
        (lambda: Span(0, 2, 7), "label=7"),
        (lambda: Label("a", float("nan")), "finite"),
        (lambda: MultiSpan([0, 2]), "slices="),
        (lambda: Relation(Span(0, 1), "T2"), "tail='T2'"),
        (lambda: Document(b"ab"), "text=b'ab'"),
        (lambda: Document("ab", metadata={"a": {1}}), "JSON"),
        (lambda: Document("ab", layers=[Span(0, 1)]), "layers=.*dictionary"),
        (lambda: Document("ab", layers={"a": [(0, 1)]}), "layers=.*instance"),
        (lambda: Document("ab", id=7, layers={"a": [Span(0, 3)]}), "Document 7, layer 'a'.*outside the text"),
        (lambda: Document("ab", predictions={"a": [MultiSpan([(0, 1), (2, 3)])]}), "outside the text"),
        (lambda: Document("ab", layers={"a": [Relation(Span(0, 1), Span(1, 2))]}), "in no gold layer"),
        (lambda: Document.from_json("[1"), "not a document"),
        (lambda: Document.from_json('{"text": "a"}'), "'format_version'"),
        (lambda: Document.from_json('{"format_version": 2}'), "Upgrade"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(tk.InputError, match=message):
        make()
