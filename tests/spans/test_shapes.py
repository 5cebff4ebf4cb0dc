"""Files in the shapes that public data sets and annotation tools have. Their content is the project's own."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tests.spans.test_readers import SAVED, write
from tokenizer_kit import Label, Relation, Span

pytestmark = pytest.mark.filterwarnings("error")
TEXT, WORDS = "Ada lobt Hafen Kiel", ["Ada", "lobt", "Hafen", "Kiel"]
TAGS, NAMES = ["B-PER", "O", "B-ORG", "I-ORG"], ["O", "B-PER", "B-ORG", "I-ORG"]
ADA, PORT, KIEL = Span(0, 3, "PER"), Span(9, 19, "ORG"), Span(15, 19, "LOC")
OBJECTS = [{"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 19, "label": "ORG"}]
REGIONS = [
    {"start": 0, "end": 3, "text": "Ada", "labels": ["PER"]},
    {"start": 9, "end": 19, "text": "Hafen Kiel", "labels": ["ORG"]},
]
RESULT = [{"id": f"r{n}", "type": "labels", "to_name": "t", "value": each} for n, each in enumerate(REGIONS)]
NESTED = "1\tAda\tB-PER\tO\n2\tlobt\tO\tO\n3\tHafen\tB-ORG\tO\n4\tKiel\tI-ORG\tB-LOC\n"


def read(folder, *rows, **options):
    return tk.read_annotations(write(folder, "a.jsonl", "\n".join(map(json.dumps, rows))), **options)


def conllu(number, word, notes):
    return f"{number}\t{word}\t_\tX\tS\t_\t0\tdep\t_\t{notes}\n"


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("content", "more"),
    [
        ("#\tsource\t[2031-03-14]\n" + NESTED, {"entities_2": (KIEL,)}),
        ("Ada B-PER O\nlobt O O\nHafen B-ORG O\nKiel I-ORG B-LOC\n", {"entities_2": (KIEL,)}),
        ("Ada O B-PER\nlobt O O\nHafen O B-ORG\nKiel B-LOC I-ORG\n", {"entities_2": (KIEL,)}),
        (
            "-DOCSTART- -X- -X- O\n\nAda N I-NP I-PER\nlobt V O O\nHafen N I-NP I-ORG\nKiel N I-NP I-ORG\n",
            {"chunks": (Span(0, 3, "NP"), Span(9, 19, "NP"))},
        ),
        ("0\tAda\tB-PER\tQ1\n1\tlobt\tO\n2\tHafen\tB-ORG\tQ2\n3\tKiel\tI-ORG\n", {}),
        ("word\ttag\nAda\tS-PER\nlobt\t_\nHafen\tB-ORG\nKiel\tE-ORG\n", {}),
        ("".join(f"{n + 1}.0\t{WORDS[n]}\t{TAGS[n]}\n" for n in range(4)), {}),
        ("".join(f'"{WORDS[n]}"\t"{TAGS[n]}"\n' for n in range(4)), {}),
        ("B-PER\tAda\nO\tlobt\nB-ORG\tHafen\nI-ORG\tKiel\n", {}),
        ("Ada\t\tB-PER\nlobt\tV\tO\nHafen\tN\tB-ORG\nKiel\tN\tI-ORG\n", {}),
        (
            "# text = Ada\n"
            + conllu("1-2", "Adalobt", "_")
            + "".join(conllu(n + 1, WORDS[n], f"SpaceAfter=No|NER={TAGS[n]}") for n in range(4)),
            {},
        ),
    ],
)
def test_every_column_of_tags_is_a_layer(tmp_path, content, more, saved):
    (doc,) = tk.read_annotations(write(tmp_path, "a.conll", saved(content)))
    assert (doc.text, doc.layers) == (TEXT, {"entities": (ADA, PORT), **more})


def test_other_columns_are_kept(tmp_path):
    (doc,) = tk.read_annotations(write(tmp_path, "a.conll", "Ada NNP B-PER\nlobt VBZ O\n"))
    assert doc.metadata["columns"] == {"2": ["NNP", "VBZ"]}


@pytest.mark.parametrize(
    "row",
    [
        {"tokens": WORDS, "pos_tags": [7, 1, 7, 7], "ner_tags": TAGS},
        {"words": WORDS, "bio": TAGS},
        {"text": WORDS, "labels": TAGS},
        {"text": TEXT, "labels": TAGS},
        {"text": TEXT, "tokens": WORDS, "ner_tags": TAGS},
        {"id": 1.0, "data": TEXT, "label": [[0.0, 3.0, "PER"], [9, 19, "ORG"]]},
        [TEXT, {"entities": [[0, 3, "PER"], [9, 19, "ORG"]]}],
        {"text": TEXT, "ents": OBJECTS, "sents": [{"start": 0, "end": 19}], "spans": {}},
        {"text": TEXT, "spans": OBJECTS, "answer": "accept"},
        {"body": TEXT, "title": "Hafen", "ner": REGIONS, "annotation_id": 1},
        {"data": {"url": "x", "body": TEXT}, "annotations": [{"result": RESULT}], "predictions": []},
    ],
)
def test_records_in_lines_or_in_an_array(tmp_path, row):
    lines = f"{json.dumps(row)}\n" * 2
    for content in (lines, json.dumps([row] * 2, indent=1), json.dumps({"v": 1, "annotations": [row] * 2})):
        documents = tk.read_annotations(write(tmp_path, "a.json", content))
        assert [(doc.text, doc.layers) for doc in documents] == [(TEXT, {"entities": (ADA, PORT)})] * 2


def test_tags_that_are_numbers(tmp_path):
    row = {"tokens": WORDS, "chunk_tags": [3, 3, 3, 3], "ner_tags": [1, 0, 2, 3]}
    (doc,) = read(tmp_path, row, tag_names=NAMES)
    assert (doc.layers, doc.metadata["chunk_tags"]) == ({"entities": (ADA, PORT)}, [3, 3, 3, 3])
    with pytest.raises(tk.InputError, match="holds 3, but there are 3"):
        read(tmp_path, row, tag_names=NAMES[:3])
    with pytest.raises(tk.OptionError, match="tag_names is set"):
        read(tmp_path, row | {"ner_tags": TAGS}, tag_names=NAMES)
    features = {"ner_tags": {"_type": "List", "feature": {"_type": "ClassLabel", "names": NAMES}}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist([row], metadata=about), tmp_path / "a.parquet")
    assert tk.read_annotations(tmp_path / "a.parquet") == [doc]


def test_prodigy(tmp_path):
    link = {
        "head": 1,
        "child": 0,
        "head_span": {"start": 4, "end": 8},
        "child_span": OBJECTS[0],
        "label": "by",
    }
    spans = [OBJECTS[0], OBJECTS[1] | {"answer": "reject"}]
    row = {"text": TEXT, "spans": spans, "relations": [link], "accept": ["praise"]}
    with pytest.warns(tk.KitWarning, match="ignored rows: 1, rejected or ignored spans: 1, rejected rows: 2"):
        (doc,) = read(
            tmp_path, *(row | {"answer": each} for each in ("reject", "accept", "ignore", "reject"))
        )
    assert doc.layers == {
        "entities": (ADA,),
        "labels": (Label("praise"),),
        "relations": (Relation(Span(4, 8), ADA, "by"),),
        "relation_ends": (Span(4, 8),),
    }


def test_label_studio(tmp_path):
    more = [
        {"type": "relation", "from_id": "r1", "to_id": "r0", "direction": "left", "labels": ["likes"]},
        {"type": "choices", "value": {"choices": ["praise"]}},
        {"type": "rating", "value": {"rating": 3}},
    ]
    done = [{"result": RESULT + more}, {"result": [], "was_cancelled": True}, {"result": RESULT[:1]}]
    tasks = [{"id": 7, "data": {"text": TEXT}, "annotations": each} for each in (done, [])]
    with pytest.warns(
        tk.KitWarning, match="cancelled annotations: 1, .*rating: 1, tasks with no annotation: 1"
    ):
        one, two = read(tmp_path, tasks)
    assert (one.id, two.id, two.layers) == ("7:1", "7:2", {"entities": (ADA,)})
    assert (one.layers["labels"], one.layers["relations"]) == (
        (Label("praise"),),
        (Relation(ADA, PORT, "likes"),),
    )


@pytest.mark.parametrize(
    "answers", [{"text": ["Ada"], "answer_start": [0]}, [{"text": "Ada", "answer_start": 0}]]
)
def test_flat_squad(tmp_path, answers):
    row = {"context": TEXT, "question": "Wer?", "answers": answers}
    for value in (row, [row], {"version": "1", "data": [row]}):
        assert [doc.layers for doc in read(tmp_path, value)] == [{"answers": (Span(0, 3),)}]
    with pytest.raises(tk.InputError, match="is_impossible"):
        read(tmp_path, row | {"is_impossible": True})


@pytest.mark.parametrize(
    "field",
    [
        {"mentions": OBJECTS},
        {"label": {"PER": {"Ada": [[0, 2]]}}},
        {"label": "[[0, 3, 'PER']]"},
        {"tags": " ".join(TAGS)},
        {"annotations": [{"label": 1, "start_offset": 0, "end_offset": 3}]},
    ],
)
def test_a_labelled_row_is_never_all_o(tmp_path, field):
    with pytest.warns(tk.KitWarning, match="may hold annotations"):
        _, doc = read(tmp_path, {"text": TEXT, "spans": OBJECTS}, {"text": TEXT} | field)
    with pytest.raises(tk.InputError, match=f"all O, but '{next(iter(field))}'"):
        tk.to_tags(tk.align(doc, tokens=WORDS))


@pytest.mark.parametrize(("unit", "codec", "size"), [("utf16", "utf-16-le", 2), ("utf8", "utf-8", 1)])
@pytest.mark.parametrize(
    ("before", "name"),
    [("🙂🙂 ", "Ann"), ("🙂🙂 a ", "b"), ("🙂我在", "北京"), ("𠮷田さんは", "東京"), ("🙂 पुणे में ", "राम")],
)
def test_offsets_in_another_unit_are_never_misread(tmp_path, before, name, unit, codec, size):
    text = before + name + (" c left Oslo at noon today" if before[-1] == " " else "住。" + "很好" * 9)
    start, end = (len(part.encode(codec)) // size for part in (before, before + name))
    row = {"text": text, "label": [[start, end, "X"]]}
    with pytest.raises(tk.InputError, match="offset_unit"):
        read(tmp_path, {"text": TEXT, "spans": OBJECTS}, row)
    (doc,) = read(tmp_path, row, offset_unit=unit)
    assert doc.layers["entities"] == (Span(len(before), len(before + name), "X"),)
    assert read(tmp_path, row, offset_unit="code_point")[0].layers["entities"] == (Span(start, end, "X"),)


def test_code_points_that_fit_best_are_read_without_a_question(tmp_path):
    rows = (
        [("🙂🙂 Ann left Oslo", 3, 6), ("🙂🙂 a b c d", 5, 6)],
        [("林美和は京都にいます", 0, 3)],
        [("Köln ist", 0, 4)],
    )
    for file in rows:
        documents = read(tmp_path, *({"text": text, "spans": [pair]} for text, *pair in file))
        assert [doc.layers["entities"] for doc in documents] == [(Span(*pair),) for _, *pair in file]


def test_offsets_that_may_count_tokens_are_refused(tmp_path):
    with pytest.raises(tk.InputError, match="may count tokens"):
        read(tmp_path, {"text": TEXT, "tokens": WORDS, "entities": [[2, 4, "ORG"]]})


@pytest.mark.parametrize("gap", [" ", "\t", " NN "])
def test_io_labels(tmp_path, gap):
    labels = ["PER", "O", "ORG", "ORG"]
    lines = "".join(f"{word}{gap}{label}\n" for word, label in zip(WORDS, labels, strict=True))
    columns = tk.read_annotations(write(tmp_path, "a.conll", f"#Kiel{gap}LOC\n\n{lines}"))
    rows = {"tokens": ["#Kiel"], "tags": ["LOC"]}, {"tokens": WORDS, "tags": labels}
    numbers = {"tokens": ["#Kiel"], "tags": [3]}, {"tokens": WORDS, "tags": [1, 0, 2, 2]}
    names = ["O", "PER", "ORG", "LOC"]
    for documents in (columns, read(tmp_path, *rows), read(tmp_path, *numbers, tag_names=names)):
        assert [doc.layers["entities"] for doc in documents] == [(Span(0, 5, "LOC"),), (ADA, PORT)]


def test_a_task_whose_spans_are_of_another_type_is_never_all_o(tmp_path):
    result = [{"type": "taxonomy", "value": {"start": 0, "end": 3, "taxonomy": [["PER"]]}}]
    with pytest.warns(tk.KitWarning):
        (doc,) = read(tmp_path, {"data": {"text": TEXT}, "annotations": [{"result": result}]})
    with pytest.raises(tk.InputError, match="all O, but 'taxonomy'"):
        tk.to_tags(tk.align(doc, tokens=WORDS))


@pytest.mark.parametrize("key", ["entity", "value"])
def test_a_quote_under_any_name_shows_an_inclusive_end(tmp_path, key):
    span = {"start": 0, "end": 3, "label": "PER", key: "Ada"}
    assert read(tmp_path, {"text": TEXT, "spans": [span]})[0].layers["entities"] == (ADA,)
    with pytest.raises(tk.InputError, match="inclusive"):
        read(tmp_path, {"text": TEXT, "spans": [span | {"end": 2}]})


@pytest.mark.parametrize("key", ["entities", "spans"])
def test_spans_as_a_list_for_each_field_and_with_numbers_for_labels(tmp_path, key):
    columns = {"start": [0, 9], "end": [3, 19], "label": [1, 0]}
    rows = {"text": TEXT, key: columns}, {"text": TEXT, key: {name: [] for name in columns}}
    documents = read(tmp_path, *rows, tag_names=["ORG", "PER"])
    assert [each.layers for each in documents] == [{"entities": (ADA, PORT)}, {"entities": ()}]
    with pytest.raises(tk.InputError, match="line 1: this is malformed"):
        read(tmp_path, {"text": TEXT, key: columns | {"end": [3]}})


def test_columns_with_numbers_for_tags_or_under_a_hipe_header(tmp_path):
    numbered = write(tmp_path, "a.conll", "Ada 1\nlobt 0\nHafen 2\nKiel 3\n")
    assert tk.read_annotations(numbered, tag_names=NAMES)[0].layers["entities"] == (ADA, PORT)
    with pytest.raises(tk.InputError, match=r"line 4.*holds 3"):
        tk.read_annotations(numbered, tag_names=NAMES[:3])
    rows = "".join(f"{word}\t{tag}\tO\t_\n" for word, tag in zip(WORDS, TAGS, strict=True))
    hipe = write(tmp_path, "a.tsv", "TOKEN\tNE-COARSE-LIT\tNE-COARSE-METO\tMISC\n" + rows)
    assert tk.read_annotations(hipe)[0].layers["entities"] == (ADA, PORT)


@pytest.mark.parametrize(
    ("content", "options", "message", "text"),
    [
        ("en:Ada\tB-PER\nen:left\tO\n", {}, "language codes before words: 2", "Ada left"),
        ("林0\tB-PER\n美1\tI-PER\n", {}, "positions after words: 2", "林 美"),
        ("Ada\tB-PER\n", {"offset_unit": "utf16"}, "had no effect", "Ada"),
    ],
)
def test_what_is_left_out_of_columns_is_said(tmp_path, content, options, message, text):
    with pytest.warns(tk.KitWarning, match=message):
        assert tk.read_annotations(write(tmp_path, "a.conll", content), **options)[0].text == text


def test_a_possible_question_with_no_answer_is_not_taken_as_unanswerable(tmp_path):
    row = {"context": TEXT, "question": "Wer?", "answers": []}
    answered = row | {"answers": [{"answer_start": 0, "text": "Ada"}]}
    with pytest.warns(tk.KitWarning, match="no answer: 1"):
        assert len(read(tmp_path, row | {"is_impossible": False}, answered)) == 1
    with pytest.raises(tk.InputError, match="line 1: this is malformed"):
        read(tmp_path, row | {"answers": {"text": ["Ada"], "answer_start": []}})
