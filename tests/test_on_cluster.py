"""Each stage gives the same bytes on Dask workers as on threads."""

import os
import pickle
import shutil
from contextlib import suppress

import pandas as pd
import psutil
import pyarrow as pa
import pytest

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tokenizer_kit.corpus.ingesting import ingest as ingest_module
from tokenizer_kit.corpus.measuring import selection
from tokenizer_kit.corpus.measuring.selection import Part
from tokenizer_kit.evaluation import tally
from tokenizer_kit.storage import cluster as cluster_module
from tokenizer_kit.storage.jobs import Job
from tokenizer_kit.storage.shards import map_shards

SOURCES = {"a": prose(1, 200) + HARD, "b": prose(2, 150, "абвгдеж"), "c": prose(3, 1)}
READING = {"held_out": 0.2, "shard_bytes": 4000}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("threads"), SOURCES, **READING)


@pytest.fixture(scope="module")
def tok(corpus):
    return tk.train(tk.build_index(corpus), vocab_size=500)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_ingest_and_index(corpus, cluster, tmp_path, monkeypatch):
    tk.build_index(corpus)
    monkeypatch.chdir(corpus.workdir.parent)
    theirs = tk.ingest("input", workdir=tmp_path, scheduler=cluster.scheduler.address, **READING)
    tk.build_index(theirs, scheduler=cluster)
    for kind in ("shards", "corpus", "index"):
        assert contents(tmp_path / kind) == contents(corpus.workdir / kind) != {}


def test_a_bad_file_is_reported_as_on_threads(cluster, tmp_path):
    (tmp_path / "bad.parquet").write_bytes(b"not Parquet")
    errors = []
    for scheduler in (None, cluster):
        with pytest.raises(tk.InputError, match=r"bad\.parquet") as caught:
            tk.ingest(tmp_path / "bad.parquet", scheduler=scheduler)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_a_file_that_the_workers_cannot_see_is_not_skipped(corpus, cluster, tmp_path, monkeypatch):
    source = shutil.copytree(corpus.workdir.parent / "input", tmp_path / "input")
    for_workers = ingest_module._for_workers

    def gone_on_the_way(files):
        item = for_workers(files)
        files[0].path.unlink()
        return item

    monkeypatch.setattr(ingest_module, "_for_workers", gone_on_the_way)
    with pytest.raises(tk.StorageError, match=r"A worker cannot see .*part\.parquet"):
        tk.ingest(source, on_error="skip", scheduler=cluster)


@pytest.mark.parametrize("options", [{}, {"split": "all", "max_bytes": 30_000}], ids=str)
def test_evaluate(tok, corpus, cluster, monkeypatch, options):
    options = {"parallel": {"en": HARD, "xx": HARD[::-1]}, "resamples": 50, **options}
    expected = tk.evaluate(tok, corpus, **options)
    monkeypatch.setattr(selection, "MAX_CHUNKS", 5)
    found = tk.evaluate(tok, corpus, scheduler=cluster, **options)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_parts_of_a_corpus_add_up_to_its_text_counted_at_once(tok, corpus, monkeypatch):
    monkeypatch.setattr(selection, "MAX_CHUNKS", 3)
    parts = dict(tally.tally([tok], selection.choose_text(corpus, split="all").parts))["a", "all"]
    [(_, whole)] = tally.tally([tok], selection.choose_text({"a": SOURCES["a"]}).parts)
    for ours, theirs in [(parts.text, whole.text), (parts.cuts[0], whole.cuts[0])]:
        assert all((ours[name] == theirs[name]).all() for name in theirs)


def test_no_text_of_a_corpus_passes_through_the_client(tok, corpus, cluster, tmp_path, monkeypatch):
    sent, result = [], cluster_module._result
    submit = cluster.submit
    monkeypatch.setattr(cluster, "submit", lambda *task, **how: sent.append(task[1:]) or submit(*task, **how))
    monkeypatch.setattr(cluster_module, "_result", lambda future: sent.append(result(future)) or sent[-1])
    theirs = tk.ingest(corpus.workdir.parent / "input", workdir=tmp_path / "work", scheduler=cluster)
    tk.build_index(theirs, scheduler=cluster)
    tk.evaluate(tok, theirs, split="all", max_bytes=90_000, resamples=0, scheduler=cluster)
    traffic = pickle.dumps(sent)
    assert len(sent) >= 18
    assert not any(text.encode() in traffic for text in SOURCES["a"][:200])


def test_a_slice_of_given_text_travels_without_the_rest():
    part = Part("a", "given", texts=pa.array(SOURCES["a"], pa.large_string())[:1])
    assert len(pickle.dumps(part)) < 1000


@pytest.mark.parametrize("options", [{}, {"format": "parquet", "shuffle_seed": 1}], ids=str)
def test_pack(tok, corpus, cluster, tmp_path, options):
    tk.pack(tok, corpus, tmp_path / "threads", **options)
    tk.pack(tok, corpus, tmp_path / "workers", scheduler=cluster, memory_limit="1GB", **options)
    assert contents(tmp_path / "workers") == contents(tmp_path / "threads")


def test_pack_outlives_a_worker_that_is_killed(tok, corpus, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.packing.building.TASK_BYTES", 5000)
    tk.pack(tok, corpus, tmp_path / "threads")
    victim, checkpoint, steps = min(cluster.run(os.getpid).values()), Job.checkpoint, []

    def kill_at_the_third(job, state):
        steps.append(state["chunks"])
        if len(steps) == 3:
            psutil.Process(victim).kill()
        checkpoint(job, state)

    monkeypatch.setattr(Job, "checkpoint", kill_at_the_third)
    tk.pack(tok, corpus, tmp_path / "workers", scheduler=cluster)
    cluster.wait_for_workers(2, timeout=60)
    assert len(steps) > 12 and victim not in cluster.run(os.getpid).values()
    assert contents(tmp_path / "workers") == contents(tmp_path / "threads")


def test_ingest_outlives_a_worker_that_is_killed_while_it_writes(corpus, cluster, tmp_path):
    """The worker holds a stage's lock, has finished two shards, and has written a third but not named it."""

    def arm(workdir):
        from tokenizer_kit.storage import files

        record = files.record

        def kill_once(written, path):
            if workdir in path.parents and path.name == "00002.parquet":
                with suppress(FileExistsError):
                    (workdir / "killed").mkdir()
                    psutil.Process(os.getpid()).kill()
            record(written, path)

        files.record = kill_once

    cluster.run(arm, tmp_path)
    tk.ingest(corpus.workdir.parent / "input", workdir=tmp_path, scheduler=cluster, **READING)
    cluster.wait_for_workers(2, timeout=60)
    assert (tmp_path / "killed").exists() and "again after row" in (tmp_path / "log.txt").read_text()
    assert contents(tmp_path / "shards") == contents(corpus.workdir / "shards")


@pytest.mark.parametrize(
    ("stage", "module"),
    [("ingest", "corpus.ingesting.ingest"), ("evaluate", "evaluation.tally"), ("pack", "packing.building")],
)
def test_a_memory_limit_lowers_the_number_of_threads(tok, corpus, tmp_path, monkeypatch, stage, module):
    counts = []

    def counting(function, items, *, threads, **options):
        counts.append(threads)
        return map_shards(function, items, threads=1, **options)

    monkeypatch.setattr(f"tokenizer_kit.{module}.map_shards", counting)
    for number, limit in enumerate([None, "1GB", "100GB"]):
        given = {"ingest": [corpus.workdir.parent / "input"], "evaluate": [tok, corpus]}
        getattr(tk, stage)(
            *given.get(stage, [tok, corpus, tmp_path / str(number)]), threads=16, memory_limit=limit
        )
    assert counts[0] == counts[2] == 16 and counts[1] <= 4
