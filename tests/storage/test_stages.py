import errno
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tokenizer_kit import StorageError
from tokenizer_kit.storage.files import atomic, write_bytes
from tokenizer_kit.storage.stages import resolve_workdir, run_stage


class Build:
    def __init__(self):
        self.found = []

    def __call__(self, folder):
        self.found.append(sorted(path.name for path in folder.iterdir() if path.name != ".journal"))
        write_bytes(folder / "parts" / "data", b"good")
        return {"rows": 1}


def test_a_stage_is_built_once_for_its_settings(tmp_path):
    build = Build()
    first = run_stage(tmp_path, "step", {"a": 1, "b": 2}, build)
    assert run_stage(tmp_path, "step", {"b": 2, "a": 1}, build) == first
    assert (len(build.found), first.manifest["rows"], list(first.manifest["files"])) == (1, 1, ["parts/data"])
    assert run_stage(tmp_path, "step", {"a": 1, "b": 3}, build).folder != first.folder
    run_stage(tmp_path, "step", {"a": 1, "b": 2}, build, force=True)
    assert build.found == [[], [], []]


def test_an_interrupted_stage_keeps_only_its_finished_files(tmp_path):
    def interrupted(folder):
        write_bytes(folder / "done", b"1")
        (folder / ".killed.partial").write_bytes(b"1")
        with atomic(folder / "half") as temporary:
            temporary.write_bytes(b"1")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_stage(tmp_path, "step", {}, interrupted)
    run_stage(tmp_path, "step", {}, build := Build())
    assert build.found == [["done"]]


@pytest.mark.parametrize("damage", [b"evil", b"cut"])
def test_a_damaged_stage_is_rebuilt_from_nothing(tmp_path, damage):
    path = run_stage(tmp_path, "step", {}, build := Build()).folder / "parts" / "data"
    path.write_bytes(damage)
    os.utime(path, (0, path.stat().st_mtime + 5))
    run_stage(tmp_path, "step", {}, build)
    assert (path.read_bytes(), build.found) == (b"good", [[], []])


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), (json.dumps({"format_version": 99}), "Upgrade")]
)
def test_an_unreadable_manifest_is_refused_and_kept(tmp_path, text, message):
    path = run_stage(tmp_path, "step", {}, Build()).folder / "manifest.json"
    path.write_text(text)
    with pytest.raises(StorageError, match=message):
        run_stage(tmp_path, "step", {}, Build())
    assert path.read_text() == text


def test_runs_at_the_same_time_build_once(tmp_path):
    build, together = Build(), threading.Barrier(3)

    def run(_):
        together.wait()
        return run_stage(tmp_path, "step", {}, build).folder

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(run, range(3)))) == len(build.found) == 1


def test_a_work_directory_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="Cannot write to"):
        run_stage(tmp_path / "file", "step", {}, Build())


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP])
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(StorageError, match="that has locks"):
        run_stage(tmp_path, "step", {}, Build())


def test_the_work_directory_is_the_argument_the_environment_or_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENIZER_KIT_WORKDIR", "set")
    assert [resolve_workdir("given").name, resolve_workdir(None).name] == ["given", "set"]
    monkeypatch.delenv("TOKENIZER_KIT_WORKDIR")
    assert resolve_workdir(None) == tmp_path.resolve() / "work"
