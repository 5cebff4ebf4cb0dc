import errno
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import psutil
import pytest

import tokenizer_kit as tk
from tests.packing.packed_files import contents
from tokenizer_kit.storage.jobs import Job, run_output

OPTIONS = [
    {"format": "megatron"},
    {"format": "llmc"},
    {"format": "llmc", "shuffle_seed": 3},
    {"format": "parquet", "sequence_length": 64},
    {"format": "parquet", "sequence_length": 64, "packing": "best_fit", "shuffle_seed": 3},
]


def write(folder, name="a", **options):
    def build(job):
        job.file(name).write(name.encode())
        return {}

    return run_output(folder, "pack", {"tokenizer": name}, build, **options)


def stops(folder, monkeypatch, run):
    """A copy of the folder before each rename and deletion is what a kill there would leave."""
    copies = []

    def copying(function):
        def call(*args, **kwargs):
            copies.append(shutil.copytree(folder, mkdtemp(dir=folder.parent), dirs_exist_ok=True))
            return function(*args, **kwargs)

        return call

    def state(copy):
        return frozenset(
            (path.relative_to(copy), path.is_file() and path.read_bytes()) for path in copy.rglob("*")
        )

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        run()
    return list({state(copy): copy for copy in map(Path, copies)}.values())


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_run_stopped_at_any_step_ends_with_the_same_bytes(tok, corpus, tmp_path, monkeypatch, options):
    folder = tmp_path / "out"
    tk.pack(tok, corpus, folder, format="nanogpt", bos=True)
    copies = stops(folder, monkeypatch, lambda: tk.pack(tok, corpus, folder, overwrite=True, **options))
    assert len(copies) > 15
    for copy in copies:
        if (copy / "manifest.json").exists():
            tk.open_packed(copy)
        tk.pack(tok, corpus, copy, overwrite=True, **options)
        assert contents(copy) == contents(folder)


WRITERS = {
    "write_text": lambda tok, corpus, folder, again: corpus.write_text(
        folder, shard_bytes=9000 if again else 5000, overwrite=again
    ),
    "save": lambda tok, corpus, folder, again: tok.save(folder),
    "export": lambda tok, corpus, folder, again: tk.export(tok, folder, overwrite=again),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_killed_run_needs_no_clearing_by_hand(tok, corpus, tmp_path, monkeypatch, name):
    """The first run has no `overwrite`, and the second replaces the first's output."""
    folder, write = tmp_path / "out", partial(WRITERS[name], tok, corpus)
    folder.mkdir()
    for again in (False, True):
        copies = stops(folder, monkeypatch, partial(write, folder, again))
        halfway = [
            copy for copy in copies if list(copy.glob("[!.]*")) and not (copy / "manifest.json").exists()
        ]
        for copy in halfway[0], halfway[-1]:
            write(copy, again)
            assert contents(copy) == contents(folder)


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_rename_that_fails_is_undone(tmp_path, monkeypatch, failing):
    write(tmp_path)
    before, replace, calls = contents(tmp_path), os.replace, count(1)

    def once(*args):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        replace(*args)

    monkeypatch.setattr(os, "replace", once)
    with pytest.raises(tk.StorageError, match="Input/output"):
        write(tmp_path, "b", overwrite=True)
    assert contents(tmp_path) == before


def test_renames_that_leave_the_folder_are_refused(tmp_path):
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "out" / ".unfinished").mkdir(parents=True)
    (tmp_path / "out" / ".unfinished" / "moves.json").write_text('[["a", "../mine"], [".unfinished", "b"]]')
    with pytest.raises(tk.StorageError, match=r"moves\.json is damaged"):
        write(tmp_path / "out")
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_killed_process_resumes_from_its_checkpoint(tmp_path):
    script = """if True:
        import sys, time
        from tokenizer_kit.storage.jobs import run_output
        def build(job):
            job.file("a").write(b"kept")
            job.checkpoint({"step": 1})
            job.file("a").write(bytes(100_000))
            job.file("b").write(b"lost")
            print(flush=True)
            time.sleep(60)
        run_output(sys.argv[1], "pack", {}, build)
    """
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.kill()
    assert not list(tmp_path.glob("[!.]*"))
    assert run_output(tmp_path, "pack", {}, lambda job: job.state)["step"] == 1
    assert contents(tmp_path).keys() == {"a", "manifest.json"}
    assert (tmp_path / "a").read_bytes() == b"kept"


@pytest.mark.parametrize(("identity", "content"), [("other", b"kept"), ("same", b"kepT"), ("same", b"k")])
def test_a_checkpoint_that_does_not_match_is_not_resumed(tmp_path, identity, content):
    job = Job(tmp_path, "same")
    job.file("a").write(b"kept")
    job.checkpoint({})
    job.file("a").path.write_bytes(content)
    assert Job(tmp_path, identity).state is None
    assert not contents(tmp_path)


def test_a_full_disk_leaves_nothing_that_looks_finished(tok, corpus, tmp_path, monkeypatch):
    real = Path.open

    def full(path, mode="r", *args, **kwargs):
        if path.name.startswith("val.idx"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(tk.StorageError, match="Free some space"):
        patch.setattr(Path, "open", full)
        tk.pack(tok, corpus, tmp_path / "out")
    assert contents(tmp_path / "out").keys() == {".unfinished"}
    assert contents(tk.pack(tok, corpus, tmp_path / "out").folder) == contents(
        tk.pack(tok, corpus, tmp_path / "clean").folder
    )


def test_other_files_and_other_output_need_overwrite(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tk.StorageError, match=r"notes\.txt.*overwrite=True"):
        write(tmp_path)
    assert contents(tmp_path) == {"notes.txt": b"mine"}
    write(tmp_path, overwrite=True)
    with pytest.raises(tk.StorageError, match="different: tokenizer"):
        write(tmp_path, "b")
    write(tmp_path, "b", overwrite=True)
    assert contents(tmp_path).keys() == {"notes.txt", "b", "manifest.json"}


def test_a_saved_tokenizer_is_never_overwritten(tok, tmp_path):
    before = contents(tok.save(tmp_path))
    with pytest.raises(tk.StorageError, match="another folder"):
        write(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_bad_input_leaves_the_earlier_output_whole(tmp_path):
    def build(job):
        job.file("a").write(b"new")
        job.checkpoint({})
        raise tk.InputError("line 2")

    write(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(tk.InputError):
        run_output(tmp_path, "pack", {}, build, overwrite=True)
    assert contents(tmp_path) == before


def test_runs_at_once_build_once_and_a_missing_file_is_rebuilt(tmp_path):
    builds = []

    def build(job):
        builds.append(job.file("a").write(bytes(2_000_000)))
        return {}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run_output(tmp_path, "pack", {}, build), range(4)))
    before = contents(tmp_path)
    assert (len(builds), before.keys()) == (1, {"a", "manifest.json"})
    (tmp_path / "a").unlink()
    run_output(tmp_path, "pack", {}, build)
    assert contents(tmp_path) == before


def test_a_changed_file_is_replaced_only_on_request(tok, corpus, tmp_path):
    before = contents(tk.pack(tok, corpus, tmp_path).folder)
    (tmp_path / "train.bin").write_bytes(b"mine")
    with pytest.raises(tk.StorageError, match=r"train\.bin was changed .* overwrite=True"):
        tk.pack(tok, corpus, tmp_path)
    assert (tmp_path / "train.bin").read_bytes() == b"mine"
    assert contents(tk.pack(tok, corpus, tmp_path, overwrite=True).folder) == before


@pytest.fixture
def windows(monkeypatch):
    """As on Windows, a file that is mapped or open cannot be renamed."""
    replace = os.replace

    def refusing(source, target):
        process = psutil.Process()
        if str(source) in {each.path for each in [*process.memory_maps(), *process.open_files()]}:
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        replace(source, target)

    if not hasattr(psutil.Process, "memory_maps"):
        pytest.skip("this system does not list mapped files")
    monkeypatch.setattr(os, "replace", refusing)


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_open_data_lets_its_folder_be_rewritten_and_never_gives_the_new_ids(tok, corpus, tmp_path, format):
    used = tk.pack(tok, corpus, tmp_path, format=format)
    unused, pickled, kept = tk.open_packed(tmp_path), pickle.dumps(used), used[0]
    new = tk.pack(tok, corpus, tmp_path, format=format, shuffle_seed=1, overwrite=True)
    assert new[0].tolist() != kept.tolist()
    for old in (used, unused, pickle.loads(pickled)):
        with pytest.raises(tk.StorageError, match="changed since it was opened"):
            old[0]


@pytest.mark.usefixtures("windows")
def test_open_records_do_the_same(tok, tmp_path):
    def pack(text):
        (tmp_path / "in.tsv").write_text(text)
        return tk.pack_retrieval(tok, tmp_path / "out", passages=tmp_path / "in.tsv", overwrite=True)

    old = pack("1\tone\n")
    kept, _ = old.passages[0], old.summary()
    assert tok.decode(pack("2\ttwo\n").passages[0]) == "two" and tok.decode(kept) == "one"
    for read in (lambda: old.passages[0], lambda: old.passages.id_of(0), old.summary):
        with pytest.raises(tk.StorageError, match="changed since it was opened"):
            read()
