"""The trainers' own readers. Megatron's runs in an environment of its own."""

import json
import subprocess
from itertools import pairwise

import pytest

import tokenizer_kit as tk
from tests.bench.install import CACHE, group_python
from tests.packing.packed_files import SOURCES, SPLITS, expected, parquet_rows
from tests.texts import corpus_of

pytestmark = pytest.mark.usefixtures("small_parts")

MEGATRON = """
from megatron.core.datasets.indexed_dataset import IndexedDataset
result = []
for prefix in sys.argv[1:]:
    data = IndexedDataset(prefix)
    edges = data.document_indices.tolist()
    result.append([[int(id) for ids in data[a:b] for id in ids] for a, b in zip(edges, edges[1:])])
"""


@pytest.fixture(scope="module", params=[0, 0.2], ids=["nothing held out", "two splits"])
def corpus(request, tmp_path_factory):
    return corpus_of(tmp_path_factory.mktemp("corpus"), SOURCES, held_out=request.param, shard_bytes=3000)


@pytest.mark.referee
@pytest.mark.skipif(
    not (CACHE / "environments" / "referees" / "installed.txt").exists(),
    reason="Megatron is not installed: run `make referees`",
)
def test_megatron_reads_every_document(tok, corpus, tmp_path, monkeypatch):
    wanted = {}
    for number, options in enumerate([{}, {"shuffle_seed": 1}, {"bos": True, "eos": False}, {}]):
        if number == 3:
            monkeypatch.setattr("tokenizer_kit.packing.flat.MEGATRON_UINT16_PIECES", 0)
        folder = tk.pack(tok, corpus, tmp_path / str(number), **options).folder
        marks = ([1], []) if "bos" in options else ()
        wanted |= {
            path.with_suffix(""): expected(tok, corpus, path.stem, *marks) for path in folder.glob("*.bin")
        }
    code = f"import json, sys\n{MEGATRON}\nprint(json.dumps(result))"
    done = subprocess.run([group_python("referees"), "-c", code, *wanted], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(map(sorted, json.loads(done.stdout.splitlines()[-1]))) == list(map(sorted, wanted.values()))
    assert len(wanted) == 4 * sum(bool(expected(tok, corpus, split)) for split in SPLITS)


@pytest.mark.referee("datasets")
@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle_seed": 1}, {"sequence_length": 64}, {"sequence_length": 4096, "packing": "best_fit"}],
    ids=str,
)
def test_datasets_loads_the_folder(tok, corpus, tmp_path, options):
    from datasets import load_dataset

    folder = tk.pack(tok, corpus, tmp_path / "out", format="parquet", **options).folder
    found = load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))
    names = {"train": "train", "validation": "val"}
    assert [names[name] for name in found] == [split for split in SPLITS if expected(tok, corpus, split)]
    for name, rows in found.items():
        ids = [id for row in rows for id in row.get("labels", row["input_ids"]) if id >= 0]
        ends = [0, *(at + 1 for at, id in enumerate(ids) if id == tok.eos_id)]
        assert sorted(ids[a:b] for a, b in pairwise(ends)) == sorted(expected(tok, corpus, names[name]))


@pytest.mark.referee("datasets")
@pytest.mark.filterwarnings("ignore:Chats that", "ignore:The chat template")
def test_datasets_loads_chats_without_the_list_of_those_left_out(tok, tmp_path):
    from datasets import load_dataset

    chats = [{"prompt": "Hi", "completion": "Hello"}, {"messages": [{"role": "user", "content": "Hi"}]}]
    folder = tk.pack_chats(tok, chats, tmp_path / "out", chat_template="chatml", held_out=0).folder
    found = load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))
    assert {name: rows.to_list() for name, rows in found.items()} == {"train": parquet_rows(folder, "train")}
