"""Finding sources, and reading no more than has changed."""

import json
import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tokenizer_kit.corpus.ingesting import readers, tasks


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def contents(corpus):
    return {source: list(corpus.texts(source=source)) for source in corpus.sources}


@pytest.fixture
def reads(monkeypatch):
    """The name of each file that is read, and the row after which reading starts."""
    seen, tables = [], readers.Reader.tables

    def spy(self, after=0):
        seen.append((self.file.name, after))
        return tables(self, after)

    monkeypatch.setattr(readers.Reader, "tables", spy)
    return seen


def test_sources_from_a_folder_a_glob_a_file_and_a_dict(tmp_path):
    files = {"b/x/1.txt": "b", "a/1.TXT": "a", "top.txt": "t", "a/supplemental-terms.txt": "s"}
    data = write(tmp_path / "da[t]a", files | {"README.md": "r", "a/x.png": "p", ".git/y.txt": "g"})
    corpus = tk.ingest(data)
    assert list(contents(corpus).items()) == [
        ("a", ["a"]),
        ("b", ["b"]),
        ("da[t]a", ["t"]),
        ("supplemental", ["s"]),
    ]
    assert corpus.skipped()["file"].tolist() == [".git", "README.md", "a/x.png"]
    data = data.rename(tmp_path / "data")
    assert contents(tk.ingest(data / "**" / "1.*")) == {"a": ["a"], "b": ["b"]}
    assert contents(tk.ingest(data / "a" / "*.png")) == {"a": ["p"]}
    assert contents(tk.ingest(str(data / "top.txt"))) == {"top": ["t"]}
    named = tk.ingest({"z": data / "b", "y": [data / "top.txt", data / "README.md"]})
    assert list(contents(named).items()) == [("z", ["b"]), ("y", ["t", "r"])]
    assert contents(tk.ingest(data, exclude=["a", "top.*"])) == {"b": ["b"]}


def test_a_repository_is_one_more_source(tmp_path):
    files = {"a.py": "a", "src/b.py": "b", "src/__init__.py": "", "c.json": "{", "tests/t.py": "t"}
    repository = write(tmp_path / "kit", files | {"logo.png": "\x89\0", ".git/HEAD": "h", ".env": "e"})
    data = write(tmp_path / "data", {"a.txt": "text"})
    corpus = tk.ingest(data, repository=repository, workdir=repository / "work", exclude="tests/")
    assert contents(corpus) == {"data": ["text"], "kit": ["a", "{", "b"]}
    assert dict(corpus.skipped()[["file", "reason"]].values.tolist()) == {
        ".env": "hidden, or a link",
        ".git": "hidden or generated folder",
        "tests/t.py": "matches exclude",
        "logo.png": "binary file",
        "src/__init__.py": "empty text",
    }
    assert tk.ingest(data, repository=repository, workdir=repository / "work", exclude="tests/") == corpus
    assert contents(tk.ingest(repository=repository, include="**/*.py")) == {"kit": ["a", "b", "t"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "absent"}, "Nothing is at 'absent'"),
        ({"source": ""}, "Nothing is at"),
        ({"source": "*.parquet"}, "Nothing is at"),
        ({"source": "pictures"}, "no file to read"),
        ({"source": "nulls.jsonl"}, "holds no text"),
        ({"source": "a.txt", "supplemental": "absent"}, "Nothing is at"),
        ({"source": "a.txt", "repository": "a.txt"}, "not a folder"),
        ({"source": "a.txt", "encoding": "base64"}, "not a text encoding"),
        ({"source": "a.txt", "held_out": 1}, "held_out"),
        ({"source": "a.txt", "workdir": "a.txt"}, "Cannot write"),
        ({"source": "a.txt", "text_colum": "x"}, "Did you mean 'text_column'"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(write(tmp_path, {"a.txt": "a", "pictures/a.png": "", "nulls.jsonl": '{"text": null}'}))
    with pytest.raises(tk.KitError, match=message):
        tk.ingest(**options)


def test_only_a_new_or_changed_file_is_read_again(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(tasks, "SETTLED_NS", 0)
    data = write(tmp_path / "data", {"a.txt": "a" * 300_000, "b.txt": "b" * 300_000})
    tk.ingest(data)
    reads.clear()
    tk.ingest(data, held_out=0.5, batch_size=7, threads=1)
    assert reads == []
    before = (data / "b.txt").stat()
    write(data, {"b.txt": "B" * 300_000, "c.txt": "c"})
    os.utime(data / "b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [text[0] for text in tk.ingest(data).texts()] == ["a", "B", "c"]
    assert sorted(reads) == [("b.txt", 0), ("c.txt", 0)]


def test_many_small_files_share_stages(tmp_path, reads):
    data = write(tmp_path / "data", {f"{n:04}.txt": f"file {n}" for n in range(600)})
    corpus = tk.ingest(data)
    assert list(corpus.texts()) == [f"file {n}" for n in range(600)]
    stages = set((corpus.workdir / "shards").iterdir())
    assert len(stages) < 20
    write(data, {"0300.txt": "changed"})
    assert list(tk.ingest(data).texts())[300] == "changed"
    assert len(set((corpus.workdir / "shards").iterdir()) - stages) == 1


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_an_interrupted_run_resumes_inside_a_file_and_equals_a_clean_one(tmp_path, reads, monkeypatch, name):
    rows = [{"text": f"document {n}" if n % 7 else None} for n in range(1000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=90)
    write(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, rows))})
    write_json = tasks.write_json

    def interrupt(path, checkpoint):
        if path.name == "4":
            raise KeyboardInterrupt
        write_json(path, checkpoint)

    options = {"workdir": tmp_path / "resumed", "shard_bytes": 1000}
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "write_json", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tk.ingest(tmp_path / name, batch_size=50, **options)
    assert not list(tmp_path.rglob("manifest.json"))
    resumed = tk.ingest(tmp_path / name, batch_size=33, **options)
    assert reads[1][1] > 300
    clean = tk.ingest(tmp_path / name, workdir=tmp_path / "clean", shard_bytes=1000)
    assert list(resumed.texts()) == [row["text"] for row in rows if row["text"]]
    stored = [
        {path.name: path.read_bytes() for path in corpus.workdir.glob("shards/*/*")}
        for corpus in (resumed, clean)
    ]
    assert stored[0] == stored[1]
    for path in clean.workdir.glob("shards/*/*.parquet"):
        assert sum(map(len, pq.read_table(path)["text"].to_pylist())) <= 1000


def test_moved_input_and_work_directory_are_not_read_again(tmp_path, reads):
    first = tk.ingest(write(tmp_path / "old" / "data", {"a.txt": "a"}), workdir=tmp_path / "old" / "work")
    shutil.move(tmp_path / "old", tmp_path / "new")
    second = tk.ingest(tmp_path / "new" / "data", workdir=tmp_path / "new" / "work")
    assert (second.fingerprint, list(second.texts()), len(reads)) == (first.fingerprint, ["a"], 1)


def test_neither_pandas_nor_numba_is_imported(tmp_path):
    pq.write_table(pa.table({"text": ["a", None, "", "b"]}), tmp_path / "a.parquet")
    write(tmp_path, {"supplemental-a.txt": "c", "a.csv": "text\nd"})
    script = """
import sys, tokenizer_kit as tk
from tokenizer_kit.corpus.corpus import sample_texts
corpus = tk.ingest(sys.argv[1])
sample_texts(corpus, "train", 2), sample_texts(corpus, "held_out", None)
print(list(corpus.texts()), {"pandas", "numba"} & set(sys.modules))"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output.strip() == "['d', 'a', 'b', 'c'] set()"
