"""The stored files of each format version still open, and still mean the same."""

import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from sentencepiece import SentencePieceProcessor

import tokenizer_kit as tk
from tests.faults.jobs import contents
from tests.formats.make import EVERY, run_stages
from tokenizer_kit.storage.manifests import FORMAT_VERSION

HERE = Path(__file__).parent
TODAY = HERE / f"version-{FORMAT_VERSION}"
VERSIONS = pytest.mark.parametrize("stored", sorted(HERE.glob("version-*")), ids=lambda path: path.name)


@VERSIONS
def test_tokenizers_and_packed_files_open_whole(stored):
    referee = SentencePieceProcessor(str(stored / "tokenizer" / "tokenizer.model"))
    tk.verify(stored / "export")
    for name in ("tokenizer", "export"):
        assert [tk.load(stored / name).encode(text) for text in EVERY] == referee.encode(EVERY)
    packed, records = tk.open_packed(stored / "packed"), tk.open_records(stored / "records")
    ids = [packed.document(split, n) for split in ("train", "val") for n in range(len(packed.lengths(split)))]
    assert sorted(referee.decode(each.tolist()) for each in ids) == sorted(set(EVERY))
    rows = (records.passages[number] for number in range(len(records.passages)))
    assert [referee.decode(row.tolist()) for row in rows] == [" ".join(text.split()) for text in EVERY]
    assert records.qrels("dev").to_numpy().tolist() == [[0, 2, 1]]


def test_an_old_work_directory_is_built_again_and_its_corpora_stay(tmp_path):
    home = shutil.copytree(TODAY, tmp_path / "copy")
    for name in ("packed", "records"):
        shutil.rmtree(home / name)
    before = contents(home / "workdir")
    old = [tk.open_corpus(folder) for folder in home.glob("workdir/corpus/*")]
    [old] = [corpus for corpus in old if len(corpus.removed())]
    corpus, index, _ = run_stages(home)
    assert before.items() <= contents(home / "workdir").items()
    for one in (old, corpus):
        assert list(one.texts()) == list(dict.fromkeys(EVERY))
        assert one.removed()["row"].tolist() == [3]
    assert list(corpus.texts("held_out")) == list(old.texts("held_out"))
    assert index.summary()["bytes"].sum() == sum(len(text.encode()) for text in corpus.texts("train"))


@VERSIONS
def test_the_files_are_small_and_name_no_machine(stored):
    files = contents(stored)
    assert sum(map(len, files.values())) < 200_000
    for name, data in files.items():
        if name.endswith(".parquet"):
            data += repr(pq.read_table(stored / name).to_pylist()).encode()
        assert not re.search(rb"version-\d|tests[/\\]+formats", data), name
