"""The one rule for the user's folders and files."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest

import tokenizer_kit as tk
from tests.faults.jobs import contents
from tests.packing.test_output import stops
from tokenizer_kit.storage.jobs import run_output
from tokenizer_kit.storage.output import new_file, own_files, publishing, running, transaction

STORED = Path(__file__).parents[1] / "formats" / "version-1"
REFUSED = {"expected_exception": tk.StorageError, "match": "overwrite=True"}


def save(folder, model="a", name="model", **options):
    with transaction(folder, "tokenizer", **options) as output:
        (output.draft / name).write_text(model)
        output.publish({})


def report(folder, model="a", notebook="train", **options):
    with publishing(folder, notebook, **options) as draft:
        save(draft, model)
        (draft / "report.md").write_text(f"about {model}")


def put(path, text, **options):
    with new_file(path, **options) as temporary:
        temporary.write_text(text)


@pytest.mark.parametrize("write", [save, report])
@pytest.mark.parametrize("there", ["a stranger's file", "another result", "a changed file"])
def test_nothing_is_replaced_unless_asked(tmp_path, write, there):
    if there == "another result":
        save(tmp_path, "b", "other name")
    else:
        if there == "a changed file":
            write(tmp_path)
        (tmp_path / "model").write_text("b")
    (tmp_path / "notes").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(**REFUSED):
        write(tmp_path)
    assert contents(tmp_path) == before
    write(tmp_path, overwrite=True)
    assert [(tmp_path / name).read_text() for name in ("model", "notes")] == ["a", "mine"]
    assert not (tmp_path / "other name").exists()


def test_the_same_result_again_keeps_its_report_and_another_takes_it_away(tmp_path):
    report(tmp_path)
    save(tmp_path)
    assert (tmp_path / "report.md").read_text() == "about a"
    save(tmp_path, "b", overwrite=True)
    assert contents(tmp_path).keys() == {"model", "manifest.json"}


def test_a_notebook_replaces_only_what_it_wrote_and_nobody_changed(tmp_path):
    report(tmp_path)
    report(tmp_path, "b")
    assert own_files(tmp_path) >= contents(tmp_path).keys()
    for write in (lambda: report(tmp_path, "c", "adapt"), lambda: save(tmp_path, "c")):
        with pytest.raises(**REFUSED):
            write()
    (tmp_path / "report.md").write_text("edited")
    with pytest.raises(tk.StorageError, match=r"report\.md was changed"):
        report(tmp_path, "c")
    assert (tmp_path / "model").read_text() == "b"


def test_writing_a_scripts_result_again_does_not_make_it_the_notebooks(tmp_path):
    save(tmp_path)
    report(tmp_path)
    with pytest.raises(**REFUSED):
        report(tmp_path, "b")


def test_every_writer_in_a_running_notebook_is_that_notebooks(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "notebook", "adapt")
    for text in "ab":
        save(tmp_path, text)
        assert not (tmp_path / "figures.json").exists()
        put(tmp_path / "figures.json", text)
    run_output(tmp_path / "packed", "pack", {"seed": 1}, lambda job: job.file("a").write(b"1") or {})
    with pytest.raises(tk.StorageError, match="different: seed"):
        run_output(tmp_path / "packed", "pack", {"seed": 2}, lambda job: {})


def test_files_of_an_earlier_run_go_unless_they_were_edited(tmp_path):
    with publishing(tmp_path, "plots") as draft:
        for name in ("old", "edited", "inner/old"):
            put(draft / name, "1")
    (tmp_path / "edited").write_text("2")
    with publishing(tmp_path, "plots"):
        pass
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"edited"}


def test_a_kill_never_leaves_a_result_beside_another_report(tmp_path, monkeypatch):
    report(folder := tmp_path / "out")
    for copy in stops(folder, monkeypatch, lambda: report(folder, "b")):
        if (copy / "manifest.json").exists():
            assert (copy / "report.md").read_text() == f"about {(copy / 'model').read_text()}"
        report(copy, "b")
        assert contents(copy) == contents(folder)


def test_a_report_leaves_the_checkpoint_of_an_interrupted_run(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run_output(tmp_path, "pack", {}, lambda job: job.checkpoint({"step": 1}) or 1 / 0)
    with publishing(tmp_path, "plots") as draft:
        (draft / "plot.png").write_text("1")
    assert run_output(tmp_path, "pack", {}, lambda job: job.state)["step"] == 1


@pytest.mark.parametrize("figures", ["tokenizer/figures.json", "figures/train-0.json"])
def test_a_folder_without_a_ledger_is_known_by_its_figures(tmp_path, figures):
    folder = shutil.copytree(STORED / "tokenizer", tmp_path / "tokenizer")
    put(folder / "report.md", "about the stored one")
    with pytest.raises(**REFUSED):
        report(folder)
    put(tmp_path / figures, json.dumps({"notebook": "train"}))
    written = (folder / "report.md").stat().st_mtime
    os.utime(folder / "report.md", (0, written + 60))
    with pytest.raises(**REFUSED):
        report(folder)
    os.utime(folder / "report.md", (0, written))
    report(folder)
    assert {path.name for path in folder.glob("[!.]*")} == {"model", "manifest.json", "report.md"}


@pytest.mark.parametrize("write", [save, lambda folder: put(folder / "model", "a")])
def test_a_link_to_a_file_that_is_not_fetched_yet_stays(tmp_path, write):
    (tmp_path / "model").symlink_to("elsewhere")
    with pytest.raises(**REFUSED):
        write(tmp_path)
    assert (tmp_path / "model").is_symlink()


def test_a_single_file_follows_the_rule(tmp_path):
    for _ in range(2):
        put(tmp_path / "file", "a")
    with pytest.raises(**REFUSED):
        put(tmp_path / "file", "b")
    assert contents(tmp_path) == {"file": b"a"}
    put(tmp_path / "file", "b", overwrite=True)
    assert contents(tmp_path) == {"file": b"b"}


@pytest.mark.parametrize("url", ["s3://bucket/out", " gs://bucket", "https://me:pw@localhost/out"])
def test_a_url_never_becomes_a_local_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    tok, corpus = tk.load(STORED / "tokenizer"), tk.ingest(["one text", "and another"])
    for write in (
        tok.save,
        corpus.write_text,
        lambda where: tk.export(tok, where),
        lambda where: tk.pack(tok, corpus, where),
        lambda where: tk.pack_retrieval(tok, where, passages=STORED / "inputs" / "passages.tsv"),
        lambda where: tk.ingest(["one text", "and another"], workdir=where),
        lambda where: put(Path(where) / "file", "a"),
    ):
        with pytest.raises(tk.OptionError, match="is a URL"):
            write(url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["save", "export", "write_text", "pack", "pack_retrieval", "pack_annotations"]
)
def test_each_writer_of_the_kit_follows_the_rule(tmp_path, name):
    tok, corpus, folder = (
        tk.load(STORED / "tokenizer"),
        tk.ingest(["one text", "and another"]),
        tmp_path / "out",
    )
    document = tk.Document("The ferry", layers={"entities": [tk.Span(4, 9, "BOAT")]})
    write = {
        "save": partial(tok.save, folder),
        "export": partial(tk.export, tok, folder),
        "write_text": partial(corpus.write_text, folder),
        "pack": partial(tk.pack, tok, corpus, folder),
        "pack_retrieval": partial(
            tk.pack_retrieval, tok, folder, passages=STORED / "inputs" / "passages.tsv"
        ),
        "pack_annotations": partial(tk.pack_annotations, tok, [document], folder / "train.parquet"),
    }[name]
    write()
    before = contents(folder)
    write()
    (edited := folder / max(before.keys() - {"manifest.json"})).write_text("mine")
    with pytest.raises(**REFUSED):
        write()
    assert edited.read_text() == "mine"
    write(overwrite=True)
    assert contents(folder) == before
