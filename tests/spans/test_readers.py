import json

import pytest

import tokenizer_kit as tk
from tokenizer_kit import Label, MultiSpan, Relation, Span

TEXT = "Ada left\nOslo and Bergen harbour"
ANN = (
    "R1\tfrom Arg1:T1 Arg2:T2\nT1\tPER 0 3\tAda\nT2\tLOC 9 13;25 32\tOslo harbour\nR2\twhy Arg1:R1 Arg2:T1\n"
)
SAVED = [str, lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n"), str.rstrip]


def write(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


def brat(folder, text=TEXT, ann=ANN):
    write(folder, "a.txt", text)
    return write(folder, "a.ann", ann)


@pytest.mark.parametrize("saved", SAVED)
def test_brat(tmp_path, saved):
    ada, port = Span(0, 3, "PER"), MultiSpan([(9, 13), (25, 32)], "LOC")
    link = Relation(ada, port, "from")
    layers = {"entities": [ada, port], "relations": [link, Relation(link, ada, "why")]}
    for path in (brat(tmp_path, ann=saved(ANN)), tmp_path, tmp_path / "a.txt"):
        assert tk.read_annotations(path) == [tk.Document(TEXT, id="a", layers=layers)]


def test_brat_counts_other_lines(tmp_path):
    others = "A1\tNeg T1\nE1\tGo:T1\n*\tsame T1 T2\n*\tsame T2 T1\nR3\tx Arg1:E1 Arg2:T1\n"
    with pytest.warns(tk.KitWarning, match="equivalences: 2"):
        (doc,) = tk.read_annotations(brat(tmp_path, ann=ANN + others))
    assert doc.metadata["skipped"] == {
        "attributes": 1,
        "events": 1,
        "equivalences": 2,
        "relations to events": 1,
    }


def test_brat_offsets_count_the_files_own_characters(tmp_path):
    (doc,) = tk.read_annotations(brat(tmp_path, "\ufeffa\r\nOslo", "T1\tLOC 4 8\tOslo"))
    assert (doc.text, doc.layers["entities"]) == ("\ufeffa\r\nOslo", (Span(4, 8, "LOC"),))


@pytest.mark.parametrize(
    ("text", "ann", "message"),
    [
        (TEXT.replace("\n", "\r\n"), ANN, "line 3.*CRLF"),
        ("\ufeff" + TEXT, ANN, "line 2.*BOM"),
        ("a\nOslo!", "T1\tLOC 3 7\tOslo", "line 1.*CRLF"),
        ("🙂 Oslo", "T1\tLOC 3 7\tOslo", "line 1.*offset_unit='utf16'"),
        ("🙂 Oslo", "T1\tLOC 5 9\tOslo", "line 1.*offset_unit='utf8'"),
        ("Oslo", "T1\tLOC 0 3\tOslo", "line 1.*inclusive"),
        ("Zoe\u0308", "T1\tPER 0 3\tZo\xeb", "line 1.*NFC"),
        ("Oslo", "T1\tLOC 0 30", "line 1.*outside the text"),
        ("Oslo", "T1 LOC 0 4 Oslo", "line 1.*malformed"),
        (TEXT, ANN + "T1\tPER 0 3\tAda", "line 5.*used twice"),
        (TEXT, ANN + "R3\tx Arg1:T1 Arg2:T9", "line 5.*T9.*no line defines"),
        (TEXT, ANN + "R3\tx Arg1:T1 Arg2:R3", "line 5.*circle"),
    ],
)
def test_brat_errors_name_the_line_and_the_cause(tmp_path, text, ann, message):
    with pytest.raises(tk.InputError, match=rf"a\.ann, {message}"):
        tk.read_annotations(brat(tmp_path, text, ann))


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "columns",
    [
        "#\tO\nNew\tB-LOC\nYork\tI-LOC\nAda\tB-PER\n\t\nhi\tO\n",
        "-DOCSTART- -X- O O\n\n# X O O\nNew N I-NP I-LOC\nYork N I-NP I-LOC\nAda N I-NP I-PER\n\nhi X O O\n",
        "# text = # New\n1\t#\tO\t-\n2\tNew\tB-LOC\t-\n3\tYork\tE-LOC\t-\n4\tAda\tS-PER\t-\n\n1\thi\tO\t-\n",
    ],
)
def test_conll(tmp_path, columns, saved):
    first, second = tk.read_annotations(write(tmp_path, "a.conll", saved(columns)))
    assert (first.text, second.text, second.id) == ("# New York Ada", "hi", "a:2")
    assert first.layers["entities"] == (Span(2, 10, "LOC"), Span(11, 14, "PER"))
    assert tk.align(first).windows[0].layers["entities"] == [Span(1, 3, "LOC"), Span(3, 4, "PER")]


def test_a_sentence_that_is_the_word_1_is_no_numbered_row(tmp_path):
    documents = tk.read_annotations(write(tmp_path, "a.conll", "Lap NN B-NP B-X\n\n1 CD B-NP O\n"))
    assert [doc.text for doc in documents] == ["Lap", "1"]


def test_a_quote_may_have_decomposed_accents(tmp_path):
    (doc,) = tk.read_annotations(brat(tmp_path, "Zo\xeb left", "T1\tPER 0 3\tZoe\u0308"))
    assert doc.layers["entities"] == (Span(0, 3, "PER"),)


def test_squad(tmp_path):
    def squad(start):
        asked = [{"id": "q", "question": "Where?", "answers": [{"answer_start": start, "text": "Oslo"}]}]
        asked.insert(
            0, {"id": "p", "question": "Who?", "answers": [], "plausible_answers": [{"answer_start": 0}]}
        )
        data = {"data": [{"paragraphs": [{"context": "🙂 Oslo", "qas": asked}]}]}
        return write(tmp_path, "a.json", "\ufeff" + json.dumps(data, indent=1))

    none, one = tk.read_annotations(squad(2))
    assert (none.layers["answers"], one.layers["answers"]) == ((), (Span(2, 6),))
    assert one.metadata == {"question": "Where?"}
    assert tk.read_annotations(squad(3), offset_unit="utf16") == [none, one]
    with pytest.raises(tk.InputError, match=r"question 'q'.*utf16"):
        tk.read_annotations(squad(3))


ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 4, "end": 8, "label": "LOC"}


@pytest.mark.parametrize(
    "fields",
    [
        {"spans": [ADA | {"text": "Ada"}, OSLO], "relations": [{"head": 0, "tail": 1, "label": "in"}]},
        {
            "spans": [{"start": 0, "end": 3, "tag": "PER"}, {"start": 4, "end": 8, "entity_group": "LOC"}],
            "relations": [{"head": 0, "tail": 1, "label": "in"}],
        },
        {"label": [[0, 3, "PER"], [4, 8, "LOC"]], "relations": [{"head": 0, "tail": 1, "label": "in"}]},
        {
            "spans": [ADA, OSLO],
            "relations": [{"head": 7, "head_span": ADA, "child_span": OSLO, "label": "in"}],
        },
        {
            "entities": [{"id": 8, "start_offset": 0, "end_offset": 3, "label": "PER"}, OSLO | {"id": 9}],
            "relations": [{"from_id": 8, "to_id": 9, "type": "in"}],
        },
    ],
)
def test_json_lines(tmp_path, fields):
    ada, oslo = Span(**ADA), Span(**OSLO)
    layers = {"entities": [ada, oslo], "labels": [Label("news")], "relations": [Relation(ada, oslo, "in")]}
    doc = tk.Document("Ada\u2028Oslo", id=5, metadata={"year": 1}, layers=layers)
    row = json.dumps({"id": 5, "text": doc.text, "year": 1, "labels": ["news"]} | fields, ensure_ascii=False)
    assert tk.read_annotations(write(tmp_path, "a.jsonl", f"\ufeff{row}\r\n\n{doc.to_json()}")) == [doc, doc]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a O\nb\n", "line 2.*Expected a word"),
        ("a.conll", "a O\nb B_PER\n", "line 2.*not a tag"),
        ("a.conll", "a NN\n", "line 1.*Expected a word"),
        ("a.conll", "", "no documents"),
        ("a.conll", "a\tO\n\tB-PER\n", "line 2.*Expected a word"),
        ("a.conll", "1 a O\n2 b O\nc O\n", "line 3.*Other lines have a number"),
        ("a.jsonl", '{"text": "a", "spans": [{"start": 0, "end": 1, "class": 3}]}', "has 'class'"),
        ("a.jsonl", '{"text": "a", "label": ["x"], "spans": "[[0, 1]]"}', "line 1.*a list of spans"),
        (
            "a.jsonl",
            '{"context": "a", "question": "", "answers": [{"answer_start": "x", "text": "a"}]}',
            "valid integer",
        ),
        ("a.jsonl", '\n{"text": "a"', "line 2.*malformed"),
        ("a.jsonl", '{"body": "a"}', "line 1: 'text' is missing"),
        ("a.jsonl", '{"text": "a", "spans": [[0, 2]]}', "line 1.*outside"),
        ("a.jsonl", '{"text": "a", "relations": [{"head": 0, "tail": 1}]}', "line 1.*no span"),
        ("a.conll", "a\tB-X\n#b\tPER\n", "line 2.*not a tag"),
        ("a.conll", "a O\nNew York B-LOC\nb O\n", "line 2"),
        ("a.conll", "a\tB-X\tO\nb\tPER\tO\nc\tO\tO\n", "line 2.*not a tag"),
        ("a.conll", "a\tB-X|B-Y\n", "line 1.*several tags"),
        ("a.conll", "d1 a O\nd1 b O\nd1 c B-X\n", "d1 a O.*first column repeats"),
        ("a.conllu", "1\tAda\tAda\tPROPN\tS\t_\t0\troot\t_\t_\n", "CoNLL-U with no entity tags"),
        ("a.tsv", "#FORMAT=WebAnno TSV 3.3\n", "WebAnno"),
        ("a.jsonl", '{"tokens": ["a"], "ner_tags": [1]}', "line 1.*tag_names"),
        ("a.jsonl", '{"tokens": ["a", "b"], "ner_tags": ["B-X"]}', "2 words.*1 tags"),
        ("a.jsonl", '{"tokens": ["a", "b"], "tags": ["PER", "B-X"]}', "'PER' is not a tag"),
        ("a.jsonl", '{"text": "a", "tokens": ["b"], "tags": ["O"]}', "'b' is not in the text"),
        ("a.jsonl", '{"text": "a", "answer": "reject"}', "no documents.*rejected rows: 1"),
        ("a.json", '[{"text": "a"}, {"text": "a", "spans": [[0, 2]]}]', "row 2.*outside"),
        ("a.parquet", "a", "as Parquet"),
        ("a.ANN", "", r"Cannot read .*a\.txt"),
        ("a.dat", "a O", "Set format"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    with pytest.raises(tk.InputError, match=message):
        tk.read_annotations(write(tmp_path, name, content))


def test_spans_under_an_unknown_name_are_not_dropped_silently(tmp_path):
    with pytest.warns(tk.KitWarning, match="no annotations.*marks"):
        tk.read_annotations(write(tmp_path, "a.jsonl", '{"text": "a", "marks": [[0, 1]]}'))
