"""Shuffled reads from Parquet that has more row groups than are kept in memory."""

import multiprocessing
import random
import shutil
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tokenizer_kit.packing import parquet, row_groups
from tokenizer_kit.storage.manifests import write_manifest
from tokenizer_kit.storage.opened import Opened


@pytest.fixture
def decoded(monkeypatch, tmp_path):
    """The row groups that this process decodes."""
    calls, decode = [], row_groups._decode
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(parquet, "GROUP_TOKENS", 100)
    monkeypatch.setattr(row_groups, "_decode", lambda *group: calls.append(group) or decode(*group))
    return calls


def shuffled(windows):
    order = random.Random(0).sample(range(len(windows)), len(windows))
    return [windows[number].tolist() for number in order]


@pytest.mark.parametrize("options", [{}, {"sequence_length": 32, "packing": "best_fit"}])
def test_shuffled_reads_decode_a_row_group_at_most_twice(tok, corpus, tmp_path, decoded, options):
    ours = tk.pack(tok, corpus, tmp_path / "a", format="parquet", **options)
    theirs = tk.pack(tok, corpus, tmp_path / "b")
    for split in ["train", "val"] * 3:
        assert shuffled(ours.windows(9, split)) == shuffled(theirs.windows(9, split))
    assert row_groups.KEPT < len(set(decoded)) < len(decoded) and max(map(decoded.count, decoded)) == 2


def test_one_pass_in_order_copies_nothing(tok, corpus, tmp_path, decoded):
    packed = tk.pack(tok, corpus, tmp_path / "a", format="parquet")
    assert len(list(packed)) == len(packed) and len(decoded) > row_groups.KEPT
    assert not packed._groups._flags.any()


def read_twice(windows):
    assert shuffled(windows) == shuffled(windows)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_what_a_worker_decodes_outlasts_it(tok, corpus, tmp_path, decoded, method):
    windows = tk.pack(tok, corpus, tmp_path / "a", format="parquet").windows(9)
    worker = multiprocessing.get_context(method).Process(target=read_twice, args=[windows])
    worker.start()
    worker.join()
    assert shuffled(windows) == shuffled(tk.pack(tok, corpus, tmp_path / "b").windows(9))
    assert (worker.exitcode, decoded) == (0, [])


def test_a_full_disk_makes_reads_slow_and_says_so(tok, corpus, tmp_path, decoded, monkeypatch):
    ours, theirs = (
        tk.pack(tok, corpus, tmp_path / "a", format="parquet"),
        tk.pack(tok, corpus, tmp_path / "b"),
    )
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.warns(tk.KitWarning, match="Set TMPDIR"):
        assert shuffled(ours.windows(50)) == shuffled(theirs.windows(50))


def one_id_each(folder, count):
    rows, path = [[70_000 + number] for number in range(count)], folder / "ids.parquet"
    pq.write_table(pa.table({"input_ids": pa.array(rows, pa.list_(pa.int32()))}), path, row_group_size=1)
    files = Opened(folder, write_manifest(folder, "pack", [path.name], {"vocab_size": 80_000}))
    return rows, row_groups.RowGroups(files, [{"name": path.name, "tokens": [1] * count}])


def test_reads_go_on_where_no_folder_can_be_written(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", list)
    rows, groups = one_id_each(tmp_path, 40)
    with pytest.warns(tk.KitWarning, match="absent cannot hold"):
        assert [groups(number).tolist() for number in [*range(40)] * 2] == rows * 2


def test_threads_that_decode_one_kept_group_get_no_warning(tmp_path, monkeypatch):
    (rows, groups), together, decode = one_id_each(tmp_path, 1), threading.Barrier(2), row_groups._decode
    monkeypatch.setattr(row_groups, "_decode", lambda *group: (together.wait(30), decode(*group))[1])
    with warnings.catch_warnings(), ThreadPoolExecutor(2) as pool:
        warnings.simplefilter("error", tk.KitWarning)
        assert [ids.tolist() for ids in pool.map(groups, [0, 0])] == rows * 2


def test_the_copy_holds_large_ids(tmp_path, decoded):
    rows, groups = one_id_each(tmp_path, 40)
    assert np.array([groups(number) for number in [*range(40)] * 3]).tolist() == rows * 3
    assert len(decoded) == 80
