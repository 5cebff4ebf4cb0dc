import json
import os
import shutil
import sys
import time
from functools import cache

import pytest

import tokenizer_kit as tk
from tests.faults import jobs
from tests.faults.jobs import JOBS, Worker, contents, counting, make_inputs, new_home, run
from tests.faults.kills import kills
from tokenizer_kit.storage import manifests

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, limits and permissions")
MAIN = [job for job in JOBS if "," not in job]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("faults") / "inputs", 60)


@pytest.fixture(scope="module")
def finished(inputs):
    """The folder of a job's clean run. Beside it is the tally of its steps."""

    @cache
    def home(job):
        folder = new_home(job, inputs, inputs.with_name(job))
        (tally := folder.with_suffix(".tally")).touch()
        with counting(tally):
            run(job, inputs, folder)
        return folder

    return home


@pytest.fixture(scope="module")
def workers(inputs):
    """Two processes that file permissions bind, also under root if setpriv can take that exemption away."""
    bound = os.geteuid() == 0 and shutil.which("setpriv")
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if bound else []
    with Worker(inputs, prefix) as first, Worker(inputs, prefix) as second:
        yield first, second
        first.kill()  # Both are idle, and an orderly exit takes seconds.
        second.kill()


def made_by(job, inputs, home):
    """A folder of each kind that `job` itself wrote."""
    found = {json.loads(path.read_bytes())["kind"]: path.parent for path in home.rglob("manifest.json")}
    earlier = {"ingest": (), "clean": ("shards",), "index": ("shards", "corpus")}
    return [
        folder for kind, folder in found.items() if kind not in earlier.get(job, (*earlier["index"], "index"))
    ]


def test_a_rerun_after_a_kill_gives_the_same_bytes(inputs, tmp_path):
    results = list(kills(["ingest", "index", "pack_retrieval"], inputs, tmp_path, seed=0))
    assert [kill.passed for kill in results] == [True] * 3, results


@pytest.mark.parametrize("job", ["ingest", "index", "pack, llmc"])
def test_a_stop_before_any_rename_or_deletion_repeats_one_step_at_most(job, inputs, tmp_path, monkeypatch):
    """These are the moments that a random kill rarely hits. A copy of the folder is what it would leave."""
    monkeypatch.setattr(jobs, "THREADS", 1)
    home, stops = new_home(job, inputs, tmp_path / "home"), []
    (tally := tmp_path / "tally").touch()

    def copying(function):
        def call(*args, **kwargs):
            copy = shutil.copytree(home, tmp_path / str(len(stops)), ignore=shutil.ignore_patterns("locks"))
            stops.append((copy, tally.stat().st_size))
            return function(*args, **kwargs)

        return call

    def watch():
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))

    with monkeypatch.context() as patch, counting(tally):
        run(job, inputs, home, watch)
    steps = tally.stat().st_size
    assert len(stops) > steps > 5
    distinct = {(frozenset(contents(copy).items()), done): (copy, done) for copy, done in stops[-24:]}
    for copy, done in distinct.values():
        tally.write_bytes(b"." * done)
        with counting(tally):
            run(job, inputs, copy)
        assert contents(copy) == contents(home)
        assert tally.stat().st_size - steps <= 1


@pytest.mark.parametrize("job", MAIN)
def test_two_processes_at_once_do_the_work_once(job, inputs, finished, workers, tmp_path):
    alone = finished(job)  # first, or each process would compile the kernels for itself
    home = new_home(job, inputs, tmp_path / "home")
    (tally := tmp_path / "tally").touch()
    for worker in workers:
        worker.send(job, home, tally=str(tally))
    assert {worker.outcome() for worker in workers} == {"done"}
    assert contents(home) == contents(alone)
    assert tally.read_bytes() == alone.with_suffix(".tally").read_bytes()


@pytest.mark.parametrize("job", MAIN)
def test_a_full_disk_is_named_and_a_rerun_finishes(job, inputs, finished, workers, tmp_path):
    home, expected = new_home(job, inputs, tmp_path / "home"), contents(finished(job))
    before = contents(home)
    largest = max(len(data) for name, data in expected.items() if name not in before)
    for limit in (0, largest - 1):
        workers[0].send(job, home, file_limit=limit)
        outcome = workers[0].outcome()
        assert outcome.startswith("StorageError Cannot write to") and "Free some space" in outcome, outcome
        assert before.items() <= contents(home).items()
    run(job, inputs, home)
    assert contents(home) == expected


def test_a_full_disk_keeps_an_earlier_save_and_export(inputs, tmp_path):
    tok = tk.load(inputs / "tokenizer")
    tok.save(tmp_path / "saved")
    tk.export(tok, tmp_path / "exported")
    before = contents(tmp_path)
    with jobs.file_limit(1000), pytest.raises(tk.StorageError, match="Free some space"):
        tok.save(tmp_path / "saved")
    with jobs.file_limit(1000), pytest.raises(tk.StorageError, match="Free some space"):
        tk.export(tok, tmp_path / "exported", overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("job", MAIN)
def test_a_read_only_folder_serves_what_is_finished_and_refuses_more(
    job, inputs, finished, workers, tmp_path
):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root ignores permissions, and setpriv is absent")
    homes = new_home(job, inputs, tmp_path / "new"), shutil.copytree(finished(job), tmp_path / "finished")
    before, paths, outcomes = contents(tmp_path), list(tmp_path.rglob("*")), []
    for path in paths:
        path.chmod(0o555)
    for home in homes:
        workers[0].send(job, home)
        outcomes.append(workers[0].outcome())
    for path in paths:
        path.chmod(0o755)
    refusal = "Permission denied. "
    assert outcomes[0].startswith("StorageError Cannot write to") and outcomes[0].count(refusal) == 1
    assert (refusal if job == "export" else "done") in outcomes[1]  # an export is always written anew
    assert contents(tmp_path) == before


def spoil(path, how):
    data, status = bytearray(path.read_bytes()), path.stat()
    data[len(data) // 2] ^= 1
    path.write_bytes(data[: len(data) // 2] if how == "cut" else data)
    if how == "altered under its old date":
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("job", MAIN)
def test_a_cut_or_altered_file_is_made_again(job, inputs, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "ALWAYS_READ_BYTES", 0)
    run(job, inputs, home := new_home(job, inputs, tmp_path / "home"))
    for how in ("cut", "altered", "altered under its old date"):
        time.sleep(0.02)  # the tick of a file system's clock
        for folder in made_by(job, inputs, home):
            if files := [path for path in folder.iterdir() if path.name != "manifest.json"]:
                spoil(max(files, key=lambda path: path.stat().st_size), how)
        assert contents(home) != contents(finished(job))
        if job.startswith("pack"):  # In the user's own folder, it may be an edit.
            with pytest.raises(tk.StorageError, match="was changed"):
                run(job, inputs, home)
            shutil.rmtree(home / "out")
        run(job, inputs, home)
        assert contents(home) == contents(finished(job))


def test_a_model_that_was_altered_before_it_was_copied_is_made_again(inputs, finished, tmp_path):
    home = shutil.copytree(finished("train"), tmp_path / "home")
    spoil(model := next(home.rglob("tokenizer.model")), "altered")
    model.with_name("manifest.json").touch()
    run("train", inputs, home)
    assert contents(home) == contents(finished("train"))


@pytest.mark.parametrize("how", ["cut", "altered"])
@pytest.mark.parametrize("job", ["clean", "index", "export", "pack"])
def test_a_shard_that_is_spoiled_under_an_open_corpus_is_named(job, how, inputs, tmp_path):
    home = new_home(job, inputs, tmp_path / "home")
    with pytest.raises(tk.StorageError, match=r"\.parquet is missing or damaged"):
        run(job, inputs, home, lambda: [spoil(path, how) for path in home.glob("work/shards/*/*.parquet")])


@pytest.mark.parametrize("how", ["cut", "altered"])
def test_the_spoiled_part_of_an_interrupted_run_is_made_again(how, inputs, finished, tmp_path, monkeypatch):
    home = new_home("index", inputs, tmp_path / "home")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("tokenizer_kit.corpus.indexing.index.add_up", lambda *_: 1 / 0)
        run("index", inputs, home)
    time.sleep(0.02)
    spoil(next(home.glob("work/index/*/parts/*.parquet")), how)
    run("index", inputs, home)
    assert contents(home) == contents(finished("index"))


@pytest.mark.parametrize("job", MAIN)
def test_a_manifest_of_a_newer_format_is_refused_and_nothing_changes(job, inputs, finished, tmp_path):
    home = shutil.copytree(finished(job), tmp_path / "home")
    for folder in made_by(job, inputs, home):
        text = (path := folder / "manifest.json").read_text()
        path.write_text(json.dumps(json.loads(text) | {"format_version": manifests.FORMAT_VERSION + 1}))
        before = contents(home)
        with pytest.raises(tk.StorageError, match="Upgrade tokenizer_kit"):
            run(job, inputs, home)
        assert contents(home) == before
        path.write_text(text)
