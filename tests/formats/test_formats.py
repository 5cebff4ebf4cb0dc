"""The stored files of each format version still open, and still mean the same."""

import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from sentencepiece import SentencePieceProcessor

import tokenizer_kit as tk
from tests.faults.jobs import contents
from tests.formats.make import EVERY, run_stages, write_inputs
from tokenizer_kit.corpus.ingesting import tasks
from tokenizer_kit.storage.manifests import FORMAT_VERSION

HERE = Path(__file__).parent
TODAY = HERE / f"version-{FORMAT_VERSION}"
VERSIONS = pytest.mark.parametrize("stored", sorted(HERE.glob("version-*")), ids=lambda path: path.name)


def folders(home):
    return {path.parent.relative_to(home) for path in home.rglob("manifest.json")}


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


def test_the_stages_are_reused(tmp_path):
    """If a fingerprint changes on purpose before the format is released, run tests/formats/make.py again."""
    home = shutil.copytree(TODAY, tmp_path / "copy")
    dates = {path: path.stat().st_mtime_ns for path in home.rglob("manifest.json")}
    corpus, index, tok = run_stages(home)
    assert {path: path.stat().st_mtime_ns for path in home.rglob("manifest.json")} == dates
    assert contents(home) == contents(TODAY)
    assert list(corpus.texts()) == list(dict.fromkeys(EVERY))
    assert corpus.removed()["row"].tolist() == [3]
    assert index.summary()["bytes"].sum() == sum(len(text.encode()) for text in corpus.texts("train"))
    assert tok.checksum == tk.load(home / "tokenizer").checksum


def test_the_same_fingerprint_still_means_the_same_result(tmp_path):
    """A stage whose result changes needs a new entry in its settings, such as `"revision": 2`."""

    def meaning(folder):
        manifest = json.loads((folder / "manifest.json").read_bytes())
        del manifest["versions"]
        manifest.pop("seal", None)
        manifest.pop("text_columns", None)  # a note for reports, which 0.1 did not write
        for name in manifest["files"]:
            if name.endswith(".parquet"):  # whose bytes name the library that wrote them
                manifest["files"][name] = pq.read_table(folder / name).to_pylist()
        return manifest

    write_inputs(tmp_path / "inputs")
    run_stages(tmp_path)
    common = folders(tmp_path) & folders(TODAY)
    assert len(common) > 2
    for name in common:
        assert meaning(tmp_path / name) == meaning(TODAY / name), name


def test_a_revision_of_the_first_stage_renames_all_that_follow(tmp_path, monkeypatch):
    home, run_stage = shutil.copytree(TODAY, tmp_path / "copy"), tasks.run_stage

    def revised(workdir, kind, settings, *args, **options):
        return run_stage(workdir, kind, {**settings, "revision": 2}, *args, **options)

    monkeypatch.setattr(tasks, "run_stage", revised)
    with pytest.raises(tk.StorageError, match="different: corpus"):
        run_stages(home)
    assert len(folders(home / "workdir")) == 2 * len(folders(TODAY / "workdir"))


@VERSIONS
def test_the_files_are_small_and_name_no_machine(stored):
    files = contents(stored)
    assert sum(map(len, files.values())) < 200_000
    for name, data in files.items():
        if name.endswith(".parquet"):
            data += repr(pq.read_table(stored / name).to_pylist()).encode()
        assert not re.search(rb"version-\d|tests[/\\]+formats", data), name
