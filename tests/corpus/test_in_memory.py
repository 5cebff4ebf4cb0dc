import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tokenizer_kit as tk
from tests.bench.install import CACHE
from tokenizer_kit.read.discovery import as_paths

TEXTS = ["The river rose overnight.", "Was the bridge closed?", "河水上涨了。", "Two\r\nlines"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENIZER_KIT_WORKDIR", str(tmp_path / "work"))


@pytest.mark.parametrize(
    "make",
    [
        list,
        iter,
        np.array,
        pd.Series,
        pa.array,
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pa.chunked_array([texts[:1], texts[1:]]),
        lambda texts: pa.table({"id": range(4), "sentence": texts}),
        lambda texts: pa.record_batch({"text": texts}),
        lambda texts: pd.DataFrame({"review": texts, 0: range(4)}, index=list("abcd")),
        lambda texts: pd.DataFrame({"text": texts, "mixed": [1, "a", None, object()]}),
        lambda texts: [{"text": text} for text in texts],
        lambda texts: {"one": texts[:2], "two": pd.Series(texts[2:])},
    ],
)
def test_data_in_memory_gives_its_texts(make, tmp_path):
    corpus = tk.ingest(make(TEXTS))
    assert list(corpus.texts()) == TEXTS
    assert tk.ingest(make(TEXTS)) == corpus != tk.ingest(make(TEXTS[::-1]))
    assert not list((tmp_path / "work").glob("downloads/*"))


DATASETS = f"""
import sys
sys.path.append(sys.argv[1])
import datasets, pytest
import tokenizer_kit as tk
texts = {TEXTS!r}
data = datasets.Dataset.from_dict(dict(text=texts))
assert list(tk.ingest(data.select([2, 0])).texts()) == [texts[2], texts[0]]
assert list(tk.ingest(data.to_iterable_dataset()).texts()) == texts
assert tk.ingest(datasets.DatasetDict(train=data, test=data)).sources == ("train",)
"""


@pytest.mark.referee
def test_a_dataset_is_read_in_its_own_order_and_its_test_split_is_left_out():
    """In a process of its own, which borrows `datasets` from the referees' environment."""
    if not (found := list(CACHE.glob("environments/referees/lib/*/site-packages/datasets"))):
        pytest.skip("datasets is not installed: run `make referees`")
    done = subprocess.run([sys.executable, "-c", DATASETS, found[0].parent], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("make", [list, lambda items: pd.Series(items, dtype=object)])
def test_bad_items_are_counted_or_named(make):
    items = make(["Good text.", None, "", float("nan"), "bad \ud800", 7])
    with pytest.raises(tk.InputError, match=r"^<\w+>, row 5: invalid Unicode"):
        tk.ingest(items)
    counts = tk.ingest(items, on_error="skip").summary().loc[0, ["documents", "nulls", "empty", "skipped"]]
    assert counts.tolist() == [1, 2, 1, 2]


def test_options_for_files_are_not_ignored():
    with pytest.raises(tk.OptionError, match="in memory"):
        tk.ingest(TEXTS, format="csv")
    with pytest.warns(tk.KitWarning, match="no effect"):
        assert list(tk.ingest(TEXTS, encoding="utf-16").texts()) == TEXTS


def test_one_chat_is_one_document():
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert list(tk.ingest([chat]).texts()) == ["Hi\nHello"]


def test_strings_that_name_files_are_files(tmp_path):
    (tmp_path / "my notes").write_text("From the file.")
    assert list(tk.ingest(["my notes"]).texts()) == ["From the file."]
    with pytest.raises(tk.InputError, match="Nothing is at 'my other notes'"):
        tk.ingest(["my notes", "my other notes"])


@pytest.mark.parametrize(
    "names",
    [
        ["a.txt", "b.txt"],
        ["a.txt", "my data", "other data"],
        ["dta", "wikii"],
        ["My Data/part one"],
        ["my file.csv"],
        ["语料/训练数据"],
        ["x/*"] * 30,
    ],
)
def test_mistyped_paths_are_no_text(names):
    with pytest.raises(tk.InputError, match=r"Nothing is at .*pandas\.Series"):
        tk.ingest(names)
    assert list(tk.ingest(pd.Series(names)).texts()) == names


@pytest.mark.parametrize(
    "texts",
    [
        ["Add 1/2 cup sugar", "Stir it well.", "Serve warm."],
        ["Due on 3/4/2020"],
        ["Use TCP/IP here", "It works."],
        ["See https://example.org/a for more"],
        ["Tea and/or cake", "Or not"],
    ],
)
def test_a_slash_in_a_sentence_makes_no_path(texts):
    assert list(tk.ingest(texts).texts()) == texts


def test_strings_can_be_held_to_be_paths():
    with pytest.raises(tk.InputError, match="Nothing is at 'my data'"):
        tk.ingest(as_paths({"a": ["my data", "other data"]}))


def test_a_corpus_reopens_cleaned_and_moved(tmp_path):
    corpus = tk.ingest(pd.DataFrame({"review": [*TEXTS, TEXTS[0], None]}), held_out=0.5)
    assert tk.open_corpus("work") == corpus
    cleaned = tk.clean(tk.clean(corpus), min_bytes=12)
    with pytest.raises(tk.InputError, match=f"(?s)3 corpora.*{corpus.folder.name}"):
        tk.open_corpus("work")
    shutil.copytree("work", "moved")
    for one in (corpus, cleaned):
        again = tk.open_corpus(f"moved/corpus/{one.folder.name}")
        assert again.text_columns == {"text": ("review",)}
        assert list(again.texts("train")) == list(one.texts("train"))
        for table in ("summary", "skipped", "removed"):
            pd.testing.assert_frame_equal(getattr(again, table)(), getattr(one, table)())
    shutil.rmtree("moved/shards")
    with pytest.raises(tk.StorageError, match="missing or damaged"):
        tk.open_corpus(f"moved/corpus/{corpus.folder.name}")
    with pytest.raises(tk.InputError, match="no corpus at"):
        tk.open_corpus("nowhere")


def test_the_corpora_of_the_first_format_open_whole(tmp_path):
    home = shutil.copytree(Path(__file__).parents[1] / "formats/version-1/workdir", tmp_path / "old")
    corpora = [tk.open_corpus(folder) for folder in home.glob("corpus/*")]
    totals = {len(list(corpus.texts())) + len(corpus.removed()) for corpus in corpora}
    assert len(totals) == 1 and totals.pop() > 0
