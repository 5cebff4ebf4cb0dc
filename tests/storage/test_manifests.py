import json
import shutil
from pathlib import Path

import pytest

import tokenizer_kit as tk
from tokenizer_kit.storage.manifests import read_manifest, write_manifest

STORED = Path(__file__).parents[1] / "formats" / "version-1"


def read_packed(folder):
    packed = tk.open_packed(folder)
    return packed[0], packed.summary(), packed.windows(4)[0], repr(packed)


def read_records(folder):
    records = tk.open_records(folder)
    return records.passages[0], records.summary(), records.limit_costs()


def damaged(value):
    """Copies of a manifest in which one key is misspelled."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {name + "_" * (name == key): each for name, each in value.items()}
            yield from (value | {key: each} for each in damaged(inner))
    elif isinstance(value, list) and value:
        yield from ([each, *value[1:]] for each in damaged(value[0]))


@pytest.mark.parametrize(
    ("name", "read"), [("packed", read_packed), ("records", read_records), ("tokenizer", tk.load)]
)
def test_a_manifest_with_a_misspelled_key_is_read_or_called_damaged(tmp_path, name, read):
    path = shutil.copytree(STORED / name, tmp_path / name) / "manifest.json"
    for manifest in damaged(json.loads(path.read_bytes())):
        path.write_text(json.dumps(manifest))
        try:
            read(path.parent)
        except tk.KitError as error:
            assert isinstance(error, tk.StorageError), manifest


def test_a_key_that_a_user_adds_is_read_and_never_lost_unasked(tmp_path):
    tok, path = tk.load(STORED / "tokenizer"), tmp_path / "manifest.json"
    tok.save(tmp_path)
    manifest = json.loads(path.read_bytes())
    path.write_text(json.dumps(manifest | {"info": manifest["info"] | {"owner": "Ann"}}))
    with pytest.raises(tk.StorageError, match="overwrite=True"):
        tok.save(tmp_path)
    (noted := tk.load(tmp_path)).info["year"] = 2031
    noted.save(tmp_path)
    assert tk.load(tmp_path).info == tok.info | {"owner": "Ann", "year": 2031}


def test_a_manifest_cannot_list_a_file_outside_its_folder(tmp_path):
    write_manifest(tmp_path, "any", {"../mine": {"bytes": 1, "sha256": "0"}}, {})
    with pytest.raises(tk.StorageError, match=r"it lists .*mine"):
        read_manifest(tmp_path)
