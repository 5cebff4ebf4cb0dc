"""Files shaped like public data sets give the text that was meant, or a refusal that says what to set."""

import bz2
import json
import lzma
import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tokenizer_kit.read.files import zstd

A, B, C = "The river rose overnight, and the ferry stayed in.", "Der Fluss stieg.", "Is the ferry running?"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
BOTH = pytest.mark.parametrize("extension", ["jsonl", "parquet"])


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list) and name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(content), path)
        elif isinstance(content, list):
            path.write_text("".join(json.dumps(row) + "\n" for row in content))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def read(path, **options):
    return list(tk.ingest(path, **options).texts())


def chat(*texts):
    return [{"role": "user", "content": text} for text in texts]


@BOTH
@pytest.mark.parametrize(
    ("row", "column"),
    [
        (
            {"review_id": "r1", "review_text": A, "review_title": "A long wait", "place": "New York"},
            "review_text",
        ),
        ({"reviewerName": "A. B", "asin": "B00X", "reviewText": A, "summary": A + A}, "reviewText"),
        ({"text_id": "first", "sentence": A, "label": 1}, "sentence"),
        ({"sentence": A, "tags": ["river levels", "ferry"]}, "sentence"),
        ({"sentence": A, "tokens": A.split(), "ner": ["O", "B-LOC"]}, "sentence"),
        ({"id": "0", "sentences": [A], "tags": ["x"]}, "sentences"),
        ({"id": "a1f3", "page": {"words": A}}, "page.words"),
        ({"url": "https://example.org/a", "content_type": "text/html", "article": A}, "article"),
        ({"code": A, "repo_name": "a/b", "path": "a b.py", "license": "mit"}, "code"),
        ({"hexsha": "9f", "content": A, "max_stars_repo_licenses": ["MIT"]}, "content"),
        ({"prompt": A, "prompt_id": "f0e3", "messages": chat(A)}, "messages"),
        ({"utt": A, "meta": {"set": "Open web pages"}}, "utt"),
        ({"id": "7", "turns": [{"speaker": "Ann", "text": A}]}, "turns.text"),
        ({"id_str": "9", "full_text": A, "user": {"description": A}}, "full_text"),
        ({"title": C, "selftext": A}, "selftext"),
        ({"body": A, "author_flair_text": "Ferry fan"}, "body"),
        ({"sentence": A, "label_text": "very positive"}, "sentence"),
        ({"article_link": "https://example.org/a", "headline": A}, "headline"),
        ({"description": A, "winery": "Old Mill"}, "description"),
        ({"smiles": A}, "smiles"),
        ({"caption": A, "image": {"path": "a.jpg"}}, "caption"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_is_chosen_on_evidence(save, extension, row, column):
    corpus = tk.ingest(save(f"a.{extension}", [row, row]))
    assert (list(corpus.texts()), corpus.text_columns) == ([A, A], {"a": (column,)})


@BOTH
@pytest.mark.parametrize(
    ("row", "offered"),
    [
        ({"id": "0", "translation": {"de": B, "en": A}}, "translation.de translation.en"),
        ({"instruction": C, "context": "", "response": "No.", "category": "qa"}, "instruction response"),
        ({"instruction": C, "input": "", "output": A}, "instruction output"),
        ({"id": "5a", "context": A, "question": C, "answers": {"text": ["no"]}}, "context answers.text"),
        ({"sentence1": A, "sentence2": C, "idx": 0}, "sentence1 sentence2"),
        ({"question_text": A, "answer": "Yes"}, "question_text answer"),
        ({"title_text": "A flood", "story": A, "moral": A}, "story moral"),
        ({"text_en": A, "de": B + B}, "text_en de"),
        ({"id": "0", "tokens": A.split(), "ner_tags": [0, 1]}, "tokens"),
        ({"prompt": C, "chosen": chat(C, A), "rejected": chat(C, B)}, "chosen rejected"),
        ({"prompt": chat(C), "chosen": A, "rejected": B}, "prompt chosen"),
        ({"question": C, "choices": ["yes", "no"], "answer": 1}, "question choices"),
        ({"category": "news", "input_ids": [1, 2]}, "category"),
        ({"translation": {"en": A, "id": "Sungai naik."}}, "translation.en translation.id"),
        ({"text": "doc_17", "story": A}, "text story"),
        ({"tokens": A.split(), "spans": ["LOC: The river"]}, "tokens spans"),
        ({"user": C, "assistant": A}, "user assistant"),
        ({"status": A, "location": "New York"}, "status location"),
        ({"question": "3+4", "answer": "It is seven."}, "question answer"),
        ({"ref": "9f86d081", "n": 1}, "ref"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_otherwise_the_candidates_are_offered(save, extension, row, offered):
    with pytest.raises(tk.InputError, match="Set text_column") as refusal:
        tk.ingest(save(f"a.{extension}", [row, row]))
    assert all(f"'{name}' ('" in str(refusal.value) for name in offered.split())


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
def test_a_list_of_columns_gives_a_document_a_row(save, name):
    rows = [{"q": "a", "c": "", "r": "b"}, {"q": "", "c": "", "r": ""}, {"q": "c", "c": "d", "r": "e"}]
    path = save(name, pd.DataFrame(rows).to_csv(index=False) if name == "a.csv" else rows)
    corpus = tk.ingest(path, text_column=["r", "q", "c"])
    assert list(corpus.texts()) == ["b\na", "e\nc\nd"]
    assert tk.clean(corpus).summary()[["empty", "text_column"]].values.tolist() == [[1, "r, q, c"]]
    assert "r, q, c" in corpus._repr_html_()


def test_reasoning_and_tool_calls_are_read(save):
    call = {"id": "c1", "type": "function", "function": {"name": "level", "arguments": '{"at": "mill"}'}}
    turns = [
        *chat(C),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": {"metres": 3}},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "wind", "input": {"at": "ø"}}]},
        {"role": "assistant", "reasoning_content": "It is high.", "content": "No."},
    ]
    said = [C, "level", '{"at": "mill"}', '{"metres": 3}', "wind", '{"at": "ø"}', "It is high.", "No."]
    assert read(save("a.jsonl", [{"messages": turns}])) == ["\n".join(said)]
    assert read(save("b.jsonl", [chat(A, B), chat(C, B)])) == [f"{A}\n{B}", f"{C}\n{B}"]


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "list"])
@pytest.mark.parametrize("index", [[0, 1], ["x", "y"]])
@pytest.mark.parametrize("column", [None, "text"])
def test_each_way_to_save_a_frame_as_json(save, orient, index, column):
    frame = pd.DataFrame({"text": [A, B], "label": [0, 1]}, index)
    content = json.dumps(frame.to_dict("list")) if orient == "list" else frame.to_json(orient=orient)
    assert read(save("a.json", content), text_column=column) == [A, B]


def test_rows_in_other_shapes_of_json(save):
    assert read(save("one.jsonl", [{"text": [A, B], "label": [0, 1]}])) == [f"{A}\n{B}"]
    assert read(save("jq.json", "\n".join(json.dumps({"text": t}, indent=2) for t in (A, B)))) == [A, B]
    articles = [{"title": "T", "paragraphs": [{"context": text}, {"context": C}]} for text in (A, B)]
    path = save("squad.json", json.dumps({"version": "2", "data": articles}))
    with pytest.raises(tk.InputError, match=r"'data\.paragraphs\.context'"):
        read(path)
    assert read(path, text_column="data.paragraphs.context") == [f"{A}\n{C}", f"{B}\n{C}"]
    path = save("values.json", json.dumps([["n1", A], ["n2", B]]))
    with pytest.raises(tk.InputError, match="column_names"):
        read(path)
    assert read(path, column_names=["id", "text"]) == [A, B]


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("news.csv", f'"3","Flood","{A}"\n"4","Ebbe","{B}"\n', ["label", "title", "text"]),
        ("pairs.tsv", f"Go.\t{A}\nHi.\t{B}\n", ["en", "text"]),
        ("sms.tsv", f"ham\t{A}\nspam\t{B}\n", ["label", "text"]),
        ("one.tsv", f"{A}\n{B}\n", ["text"]),
    ],
)
def test_a_first_row_of_data_is_no_header(save, name, content, names):
    with pytest.raises(tk.InputError, match=r"row 1 may be data.*column_names"):
        read(save(name, content))
    assert read(save(name, content), column_names=names) == [A, B]


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        ("Ferry log\n\nid,text\n1,a b\n2,c d\n", [[1, "above the header"]]),
        ("Ferry log, May;\n;\nid;review\n1;a b\n2;c d\n", [[1, "above the header"]]),
        ("# Saved in May\ntext\na b\nc d\n", [[1, "above the header"]]),
        ("Ferry log\n\ntext\na b\nc d\n", [[1, "above the header"]]),
        ("id,text\n1,a b\nid,text\n2,c d\n", [[3, "repeats the header"]]),
        ("text\na b\n\nc d\n\n", [[3, "empty text"]]),
        ("id,text\n1,a b,\n2,c d,\n", []),
        ('id, text\n1, "a b"\n2, c d\n', []),
        ("id,text\r1,a b\r2,c d\r", []),
        ("id,text\r\r\n1,a b\r\r\n2,c d\r\r\n", []),
    ],
)
def test_every_line_of_a_table_is_accounted_for(save, content, skipped):
    corpus = tk.ingest(save("a.csv", content))
    assert list(corpus.texts()) == ["a b", "c d"]
    assert corpus.skipped()[["row", "reason"]].values.tolist() == skipped


def test_a_phrase_that_ends_in_a_columns_word_is_no_header(save):
    with pytest.raises(tk.InputError, match="row 1 may be data"):
        read(save("a.csv", "positive,Great content\nnegative,A thin plot\n"))


def test_a_carriage_return_ends_a_line_only_in_a_file_without_line_feeds(save):
    assert read(save("a.txt", "a\rb\r\nc\n"), text_unit="line") == ["a\rb", "c"]
    assert read(save("a.csv", 'text\na\rb\n"c\rd"\n')) == ["a\rb", "c\rd"]
    assert read(save("b.txt", "a\rb\r"), text_unit="line") == ["a", "b"]


def test_json_lines_without_an_extension(save):
    path = save("AA/wiki_00", [{"id": "1", "text": A}])
    save("LICENSE", "Terms")
    assert read(path, text_column="text") == read(path.parent.parent, format="jsonl") == [A]
    assert read(path, format="text") == [path.read_text()]
    with pytest.raises(tk.InputError, match="format='jsonl'"):
        read(path)


def test_no_option_is_ignored(save):
    text, table = save("a.txt", A), save("a.parquet", [{"text": B}])
    for options in [{"text_column": "text"}, {"column_names": ["text"]}]:
        with pytest.raises(tk.OptionError, match="format="):
            read(text, **options)
    for options in [{"text_unit": "line"}, {"encoding": "cp1252"}, {"exclude": "tset*"}]:
        with pytest.warns(tk.KitWarning, match="has no effect|matches no file"):
            read(table, **options)
    with warnings.catch_warnings(action="error", category=tk.KitWarning):
        assert read(text.parent, text_column="text", text_unit="line", encoding="cp1252") == [B, A]


def test_a_shard_with_no_rows_or_no_text_stops_nothing(save):
    folder = save("a.parquet", [{"id": "1", "review_text": A}]).parent
    pq.write_table(pq.read_table(folder / "a.parquet").slice(0, 0), folder / "b.parquet")
    save("c.csv", "id,review_text\n")
    save("d.csv", "id,review_text\n2,\n")
    assert read(folder) == [A]


def test_files_of_one_source_with_different_columns_are_told(save):
    save("a.jsonl", [{"text": A}])
    with pytest.warns(tk.KitWarning, match="different columns: text, description"):
        read(save("labels.csv", "n,description\n1,About the weather\n").parent)


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.jsonl", [{"text": "Flood", "response": A}], "other text in 'response'"),
        ("a.parquet", [{"prompt": C, "text": A}], r"text_column=\['prompt', 'text'\]"),
        ("a.csv", f'text,article\nA flood,"{A}"\n', "other text in 'article'"),
        ("a.parquet", [{"text": B, "content": A}], "other text in 'content'"),
        ("a.jsonl", [{"text": C}] * 999 + [{"text": C, "story": A}], "other text in 'story'"),
        ("a.parquet", [{"body": A * 4, "description": B * 3}], "other text in 'description'"),
        ("a.parquet", [{"messages": json.dumps(chat(C))}], "chats as JSON strings"),
        ("a.jsonl", [{"text": C, "summary": A * 4}], "other text in 'summary'"),
        ("a.txt", [{"text": A}], "looks like JSON Lines"),
        ("a.jsonl", [{"nl": A, "cmd": "ls1"}], "other text in 'cmd'"),
        ("a.jsonl", [{"facts": A, "wording": f"{C} {n}"} for n in range(12)], "other text in 'facts'"),
        ("a.jsonl", [{"prompt": A}] * 250 + [{"prompt": A, "completion": B}], "other text in 'completion'"),
        ("a.parquet", [{"prompt": A, "output": ""}] * 250 + [{"prompt": A, "output": B}], "in 'output'"),
        ("a.parquet", [{"t": {"de": None, "en": A}}] * 250 + [{"t": {"de": B, "en": A}}], "in 't.de'"),
        ("a.csv", "prompt,output\n" + f"{C},\n" * 250 + f"{C},{B}\n", "other text in 'output'"),
    ],
    ids=range(15),
)
def test_text_that_would_be_dropped_is_asked_about(save, name, content, told):
    with pytest.raises(tk.InputError, match=told):
        read(save(name, content))


@BOTH
def test_facts_and_copies_beside_the_text_are_no_question(save, extension):
    row = {"text": C, "title": A, "url": "https://example.org/a", "tokens": C.split(), "meta": {"note": A}}
    assert read(save(f"a.{extension}", [row | {"answer": "yes", "author": A}] * 5)) == [C] * 5


@BOTH
def test_long_columns_are_compared_by_their_whole_length(save, extension):
    assert read(save(f"a.{extension}", [{"text": A * 400, "abstract": B * 100}])) == [A * 400]
    with pytest.raises(tk.InputError, match="other text in 'content'"):
        read(save(f"b.{extension}", [{"text": B * 200, "content": A * 400}]))


def test_skipping_bad_input_does_not_answer_the_question(save):
    save("b.txt", A)
    with pytest.raises(tk.InputError, match="other text in 'response'"):
        read(save("a.jsonl", [{"text": C, "response": A}]).parent, on_error="skip")


@BOTH
def test_what_sets_up_a_chat_is_read_before_it_however_late_it_starts(save, extension):
    tools = [{"type": "function", "function": {"name": "level", "description": "Tell the level."}}]
    full = {"m": chat(C), "system": A, "tools": tools, "documents": [{"text": B}]}
    bare = dict.fromkeys(full) | {"m": chat(C)}
    path = save(f"a.{extension}", [bare] * 250 + [full])
    with warnings.catch_warnings(action="error", category=tk.KitWarning):
        assert read(path) == [C] * 250 + ["\n".join([A, json.dumps(tools), B, C])]
    assert read(path, text_column="m") == [C] * 251


@pytest.mark.parametrize("extension", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("others", [{}, {"title": "T"}])
def test_rows_that_are_marked_as_tests_are_left_out_unless_asked_for(save, extension, others):
    def saved(name, marks):
        rows = [{"text": f"row {n}", "Split": mark, **others} for n, mark in enumerate(marks)]
        content = pd.DataFrame(rows).to_csv(index=False) if extension == "csv" else rows
        return save(f"{name}.{extension}", content)

    marks, options = ["test", "train", None, "Validation", "contest"], {"text_column": [*others, "text"]}
    for corpus in (tk.ingest(saved("a", marks)), tk.ingest(saved("a", marks), **options)):
        assert [text[-1] for text in corpus.texts()] == ["1", "2", "4"]
        assert corpus.skipped()[["reason", "count"]].values.tolist() == [["a test or validation split", 2]]
    assert len(read(saved("test", marks))) == 5
    assert len(read(saved("b", ["test", "dev"]))) == 2


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_one_list_of_turns_is_one_document(save, name):
    assert read(save(name, [chat(C, A)])) == [f"{C}\n{A}"]
    assert read(save(name, [[{"role": "pilot", "content": text} for text in (C, A)]])) == [C, A]


def test_a_corpus_knows_which_sources_were_chats(save):
    rows = {"a.parquet": {"messages": chat(A)}, "b.jsonl": chat(B), "c.jsonl": {"text": C}}
    corpus = tk.ingest([save(name, [row, row]) for name, row in rows.items()])
    assert tk.open_corpus(tk.clean(corpus).folder).chat_sources == corpus.chat_sources == ("a", "b")


@BOTH
def test_a_usual_name_is_not_enough_beside_the_real_text(save, extension):
    labels = [{"text": ["good", "bad"][n % 2], "sentence": f"{A} {n}"} for n in range(30)]
    sparse = [{"text": "" if n else B, "content": A} for n in range(30)]
    for rows in (labels, sparse):
        with pytest.raises(tk.InputError, match="Set text_column"):
            read(save(f"a.{extension}", rows))
    assert read(save(f"a.{extension}", [{"text": "" if n else B, "title": A} for n in range(30)])) == [B]


@BOTH
def test_a_formula_is_no_id_and_an_empty_column_no_rival(save, extension):
    with warnings.catch_warnings(action="error", category=tk.KitWarning):
        assert read(save(f"a.{extension}", [{"smiles": "CC(=O)C1CC1", "y": 0.5}])) == ["CC(=O)C1CC1"]
        assert read(save(f"b.{extension}", [{"prompt_text": A, "reply": ""}] * 300)) == [A] * 300


def test_column_names_replace_a_header(save):
    corpus = tk.ingest(save("a.csv", f"v1,v2\n0,{B}\n1,{C}\n"), column_names=["label", "text"])
    assert (list(corpus.texts()), corpus.skipped()["row"].tolist()) == ([B, C], [1])


def test_quotes_between_bars_are_text_unless_they_pair_up(save):
    assert read(save("a.csv", 'id|text\n1|"Go," she said\n2|"Now\n')) == ['"Go," she said', '"Now']
    assert read(save("b.csv", 'id|text\n1|"a|b"\n2|say "c"\n')) == ["a|b", 'say "c"']


@pytest.mark.parametrize("name", ["a.txt", "a.parquet", "a.jsonl.gz", "a.csv", "a.arrow", "a"])
def test_a_git_lfs_pointer_is_no_data(save, name):
    with pytest.raises(tk.InputError, match="git lfs pull"):
        read(save(name, POINTER))


def long_window(data):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(data) + packer.flush()


@pytest.mark.parametrize(
    ("suffix", "pack"), [("xz", lzma.compress), ("bz2", bz2.compress), ("zst", long_window)]
)
def test_more_compressions_whole_joined_and_cut(save, suffix, pack):
    packed = pack(json.dumps({"text": A}).encode() + b"\n")
    assert read(save(f"a.jsonl.{suffix}", packed * 2)) == [A, A]
    with pytest.raises(tk.InputError, match="cut short"):
        read(save(f"b.jsonl.{suffix}", packed[:-6]))


@pytest.mark.parametrize("split", ["", "train/"])
def test_a_folder_from_save_to_disk(save, tmp_path, split):
    table = pa.table({"id": ["1", "2", "3"], "sentence": [A, None, B]})
    for name in ["state.json", "dataset_info.json"]:
        folder = save(split + name, "{}").parent
    for name in ["data-00000-of-00001.arrow", "cache-0123456789abcdef.arrow"]:
        with pa.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    pa.feather.write_feather(table, tmp_path / "a.feather")
    assert read(tmp_path / "data") == read(tmp_path / "a.feather") == [A, B]
