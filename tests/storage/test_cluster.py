import itertools
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tokenizer_kit.errors import InputError, KitError, OptionError, StorageError
from tokenizer_kit.storage.shards import map_shards, stop_if_cancelled


def test_both_workers_work_and_results_come_in_order(cluster):
    def work(item):
        time.sleep(0.2 if item == 0 else 0.01)
        return item * item, os.getpid()

    squares, workers = zip(*map_shards(work, range(12), scheduler=cluster.scheduler.address), strict=True)
    assert list(squares) == [item * item for item in range(12)]
    assert set(workers) == set(cluster.run(os.getpid).values())


def test_few_items_are_read_ahead_and_nothing_stays_on_the_workers(cluster):
    def plugins():
        return cluster.run(lambda dask_worker: set(dask_worker.plugins))

    before, items = plugins(), itertools.count()
    results = map_shards(abs, items, scheduler=cluster)
    assert next(results) == 0
    results.close()
    assert next(items) == 8
    assert plugins() == before


def test_a_worker_loads_the_function_once(cluster):
    calls = []

    def work(item):
        calls.append(item)
        return os.getpid(), len(calls)

    assert sum(dict(map_shards(work, range(20), scheduler=cluster)).values()) >= 18


def test_large_arrays_arrive_whole_and_leave_no_file(cluster, tmp_path):
    def work(item):
        return np.full(100_001, item, "u1"), np.arange(item, 200_000)

    results = map_shards(work, range(12), scheduler=cluster, workdir=tmp_path)
    for item, arrays in enumerate(results):
        assert all(map(np.array_equal, arrays, work(item)))
    assert not list(tmp_path.glob("locks/*"))


def test_an_error_reaches_the_caller_once_the_other_tasks_have_stopped(cluster, tmp_path):
    def work(item):
        if item == 0:
            while not (tmp_path / "started").exists():
                time.sleep(0.01)
            raise InputError("bad shard")
        try:
            (tmp_path / "started").touch()
            for _ in range(1000):
                stop_if_cancelled()
                time.sleep(0.01)
            (tmp_path / "outlived").touch()
        finally:
            (tmp_path / "stopped").touch()

    with pytest.raises(InputError, match=r"^bad shard$"):
        list(map_shards(work, range(2), scheduler=cluster))
    assert {path.name for path in tmp_path.iterdir()} == {"started", "stopped"}


def test_a_work_directory_that_the_workers_cannot_see(cluster, tmp_path, monkeypatch):
    """A relative path is another folder for the workers, as a path on a local disk is on other machines."""
    assert list(map_shards(abs, [-1], scheduler=cluster, workdir=tmp_path)) == [1]
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StorageError, match="cannot see the work directory"):
        list(map_shards(abs, [-1], scheduler=cluster, workdir=Path()))
    assert [path.name for path in tmp_path.rglob("*")] == ["locks"]


def test_workers_with_other_versions_are_refused(cluster, monkeypatch):
    monkeypatch.setattr("tokenizer_kit.storage.cluster.library_versions", lambda: {"tokenizer-kit": "0.0.1"})
    with pytest.raises(OptionError, match=r"has tokenizer-kit .* this process has 0\.0\.1"):
        list(map_shards(abs, [-1], scheduler=cluster))


@pytest.mark.parametrize("open_port", [False, True])
def test_an_address_where_nothing_answers(monkeypatch, open_port):
    monkeypatch.setattr("tokenizer_kit.storage.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if open_port:
            reserved.listen()
        with pytest.raises(OptionError, match="No Dask scheduler answers"):
            list(map_shards(abs, [1], scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}"))


def test_the_address_of_a_worker_is_not_that_of_a_scheduler(cluster):
    with pytest.raises(OptionError, match="a Worker does"):
        list(map_shards(abs, [1], scheduler=min(cluster.nthreads())))


def test_a_connection_that_ends_in_mid_run(cluster):
    with type(cluster)(cluster.scheduler.address, set_as_default=False) as client:
        results = map_shards(abs, range(20), scheduler=client)
        next(results)
    with pytest.raises(KitError, match="The cluster stopped"):
        list(results)
    with pytest.raises(KitError, match="The cluster stopped"):
        next(map_shards(abs, [1], scheduler=client))


@pytest.mark.parametrize("value", ["", 8786, True])
def test_a_scheduler_is_an_address_or_a_client(value):
    with pytest.raises(OptionError, match="no address and no client"):
        next(map_shards(abs, [1], scheduler=value))


def test_without_the_extra_threads_work_and_a_scheduler_names_it():
    code = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
from tokenizer_kit.storage.shards import map_shards
print(*map_shards(abs, [-1]))
next(map_shards(abs, [-1], scheduler="never used"))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "1"
    assert "tokenizer-kit[dask]" in done.stderr.splitlines()[-1]
