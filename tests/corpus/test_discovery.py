"""Files that lie among the input and are none of it."""

import json
import subprocess

import pytest

import tokenizer_kit as tk


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data" / "src").mkdir(parents=True)
    (tmp_path / "data" / "src" / "a.txt").write_text("a")
    return tmp_path / "data"


@pytest.mark.parametrize("pattern", ["", "*", "**/*.txt"])
def test_an_earlier_work_directory_is_no_input(data, pattern):
    tk.ingest(data, workdir=data / "old")
    assert list(tk.ingest(data / pattern, workdir=data / "new").texts()) == ["a"]


@pytest.mark.parametrize("pattern", ["", "**/*.txt"])
def test_the_source_cannot_be_the_work_directory(data, pattern):
    with pytest.raises(tk.InputError, match="Set workdir to another folder"):
        tk.ingest(data / pattern, workdir=data)


@pytest.mark.parametrize(
    ("include", "found"), [("src", ["a"]), ("*", ["a"]), (["src", ".env"], ["key", "a"])]
)
def test_a_hidden_file_is_read_only_when_named(data, include, found):
    (data / "src" / ".env").write_text("key")
    assert list(tk.ingest({}, repository=data, include=include).texts()) == found
    assert list(tk.ingest(data, include=include).texts()) == found


def test_a_supplemental_file_counts_once_however_it_is_spelled(data):
    (data / "terms.txt").write_text("term")
    assert list(tk.ingest(data, supplemental=data / "src" / ".." / "terms.txt").texts()) == ["a", "term"]


def put(folder, names):
    """Each file holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps({"text": name}) if ".json" in name else name)
    return folder


def check(corpus, read, left_out):
    assert sorted(corpus.texts()) == sorted(read)
    assert sorted(corpus.skipped()["file"]) == sorted(left_out)


@pytest.mark.parametrize(
    ("read", "left_out"),
    [
        ("train-00000-of-00002.jsonl", "validation-00000-of-00001.jsonl test-00000.jsonl"),
        ("train/pos/1.txt train/test_3.txt", "test/pos/1.txt Dev/train_ride.txt"),
        ("en/c4-train.00.jsonl wiki.train.txt", "en/c4-validation.00.jsonl wiki.valid.txt"),
        ("train_sft-0.jsonl train-v1.1.json", "test_sft-0.jsonl test_matched.jsonl dev-v1.1.json"),
        ("TrainSet.txt eng_training.txt", "TestSet.txt held-out.txt eng_testb.txt"),
        ("split=train/0.jsonl train_test/train.txt", "split=test/0.jsonl train_test/test.txt"),
        ("00.jsonl 01.jsonl", "val.jsonl test.jsonl"),
        ("auxiliary_train/a.txt", "anatomy/test.txt"),
        ("test-00000.jsonl validation-00000.jsonl", ""),
        ("train.txt contest.txt latest.txt blood_test.txt tests/a.txt", ""),
        ("train_journey.txt test_results.txt", ""),
        ("dev/a.txt news/b.txt", ""),
        ("training.md testing.md evaluation.md", ""),
        ("a.jsonl essay.md notes.txt licenses.jsonl", "SOURCE.md LICENSE.txt urls.txt stats.json DATA.md"),
        ("talks.train.txt", "talks.tst.txt VERSION.txt sample_submission.csv"),
        ("news.eng.txt news.deu.txt", "DOCUMENT_IDS.tsv LANGUAGES.tsv SOURCE.md"),
        ("source.txt target.txt license_to_kill.txt", "README_zh.md CC-BY-SA4.0.txt dataset_card.md"),
    ],
)
def test_test_splits_and_descriptions_are_left_out_and_listed(tmp_path, read, left_out):
    folder = put(tmp_path / "data", f"{read} {left_out}".split())
    for source in (folder, folder / "**" / "*"):
        check(tk.ingest(source), read.split(), left_out.split())


def test_what_is_asked_for_by_name_is_read(tmp_path):
    names = ["LICENSE.txt", "SOURCE.md", "test.txt", "test_x.py", "train.py", "train.txt"]
    folder = put(tmp_path / "data", names)
    check(tk.ingest(folder, include="*"), names[3:], names[:3])
    check(tk.ingest(folder, include=["t*", "test*", "*.md", "LICENSE*"]), names, [])
    check(tk.ingest([folder / name for name in names]), names, [])
    check(tk.ingest(repository=folder), names, [])
    check(tk.ingest({"train": folder / "train.txt", "test": folder / "test.txt"}), ["train.txt"], ["test"])


def test_the_kits_own_output_is_no_input(data):
    corpus = tk.ingest(data, held_out=0)
    tok = tk.train(tk.build_index(corpus), model_type="character")
    for folder in (data / "tok", data):
        tok.save(folder)
    for source in (data, data / "**" / "*"):
        assert tk.ingest(source, held_out=0) == corpus
    check(tk.ingest(repository=data), ["a"], [])
    corpus.write_text(data / "plain")
    check(tk.ingest(data), ["a"], ["plain/manifest.json", "plain/text-00000.txt"])
    assert list(tk.ingest(data / "plain").texts()) == ["a\n"]


@pytest.mark.parametrize("checkout", [None, "outer/app", "outer"])
def test_what_git_ignores_is_left_out_and_listed(tmp_path, checkout):
    read, ignored = ["a.py", "keep.log", "src/b.py"], ["b.log", "secrets.txt", "src/key.pem"]
    app = put(tmp_path / "outer" / "app", [*read, *ignored, "build/c.py"])
    (app / ".gitignore").write_text("/secrets.txt\n*.log\n!keep.log\nbuild/\n")
    (app / "src" / ".gitignore").write_text("key.*\n")
    (app.parent / ".gitignore").write_text("app\n")
    if checkout:
        subprocess.run(["git", "init", "-q", tmp_path / checkout], check=True)
    corpus = tk.ingest(repository=app, include=["*.py", "*.log", "*.txt", "*.pem"])
    assert sorted(corpus.texts()) == read
    assert corpus.skipped().query("reason == 'ignored by git'")["file"].tolist() == sorted(
        [*ignored, "build"]
    )
