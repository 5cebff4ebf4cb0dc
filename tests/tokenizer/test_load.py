import json

import huggingface_hub
import pytest

import tokenizer_kit as tk
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.loading import hub

WORDS = "<unk>\n<pad>\n<sos>\n<eos>\né\n"
CHARACTERS = '{"é": 2,\n"<pad>": 0, "<unk>": 1}'


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("vocab.txt", WORDS, "whitespace"),
        ("vocab.en", WORDS, "whitespace"),
        ("VOCAB.JSON", CHARACTERS, "character"),
        ("mine", kinds.wordpiece().to_str(pretty=True), "huggingface"),
    ],
    ids=["txt", "en", "json", "no-suffix"],
)
def test_files_as_windows_saves_them(tmp_path, name, text, kind):
    (tmp_path / name).write_bytes(text.encode())
    clean = tk.load(tmp_path / name)
    (tmp_path / name).write_bytes(f"\ufeff{text}\n\n".replace("\n", "\r\n").encode())
    tok = tk.load(tmp_path / name)
    assert (tok.kind, tok.pieces, tok.decode(tok.encode("é"))) == (kind, clean.pieces, "é")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.json", b'{"!": 0, "model": 1}', "GPT-2"),
        ("vocab.json", b'{"a": 0}', "<pad> = 0"),
        ("vocab.json", b'{"<pad>": 0, "<unk>": 1, "a": 2, "b": 2}', "'b' has id 2"),
        ("vocab.json", b'{"<pad>": 0, "<unk>": 1, "\\ud83d": 2}', "surrogate"),
        ("config.json", b'{"model_type": "gpt2"}', "neither"),
        ("a.json", b"[1]", "not an object"),
        ("tokenizer.json", b'{"model": {"type": "BP', "cut short"),
        ("tokenizer.json", b'{"model": {"type": "BPE"}}', "damaged tokenizer.json"),
        ("vocab.txt", b"[PAD]\n[UNK]\n##a\n", "WordPiece"),
        ("vocab.txt", b"<unk>\nthe 512\n", "line 2"),
        ("vocab.txt", b"a\nb\n", "<unk>"),
        ("vocab.txt", b"<unk>\ncaf\xe9\n", r"UTF-8.*line 2"),
        ("vocab.txt", b"", "empty"),
    ],
)
def test_a_wrong_file_is_told_what_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tk.InputError, match=f"{name} is .*{message}.*Give a"):
        tk.load(tmp_path / name)


def test_folders(tmp_path):
    with pytest.raises(tk.InputError, match="no tokenizer file"):
        tk.load(tmp_path)
    (tmp_path / "vocab.txt").write_bytes(WORDS.encode())
    words = tk.load(tmp_path)
    kinds.written(kinds.wordpiece(), tmp_path)
    (tmp_path / "manifest.json").write_text('{"name": "of another program"}')
    assert words.save(words.save(tmp_path / "saved")) == tmp_path / "saved"
    with pytest.raises(tk.StorageError, match="overwrite=True"):
        tk.load(tmp_path).save(tmp_path / "saved")
    folder = tk.load(tmp_path).save(tmp_path / "saved", overwrite=True)
    assert {path.name for path in folder.iterdir()} == {"manifest.json", "tokenizer.json", "vocab.tsv"}
    manifest = json.loads((folder / "manifest.json").read_bytes())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"kind": "export"}))
    assert tk.load(folder).model_type == "wordpiece"


def test_the_gguf_files_of_a_hub_name_must_be_one_model(monkeypatch):
    monkeypatch.setattr(hub, "_fetch", lambda *_: None)
    files = ["Q8_0/m-7B-Q8_0-00001-of-00002.gguf", "m-7B-UD-IQ2_M.gguf", "m-7B.BF16.gguf", "mmproj-f16.gguf"]
    monkeypatch.setattr(hub, "_listed", lambda name: files)
    assert hub.download("a/b", []) == files[0]
    files.append("other-1B-Q8_0.gguf")
    with pytest.raises(tk.InputError, match="several models"):
        tk.load("a/b")


def test_offline_the_settings_must_be_in_the_cache(tmp_path, monkeypatch):
    snapshot = tmp_path / "models--a--b" / "snapshots" / ("1" * 40)
    (refs := snapshot.parents[1] / "refs").mkdir(parents=True)
    (refs / "main").write_text(snapshot.name)
    snapshot.mkdir(parents=True)
    kinds.written(kinds.wordpiece(), snapshot)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(tk.InputError, match=r"did not give tokenizer_config\.json"):
        tk.load("a/b")
    (snapshot / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    (snapshot / "config.json").write_text("{}")
    assert tk.load("a/b").tokenize("Oslo") == tk.load(snapshot).tokenize("oslo")


def test_a_missing_path_is_not_only_a_hub_error(tmp_path, monkeypatch):
    asked = []

    def download(name, *_):
        asked.append(name)
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").mkdir()
    for where in ("work/tokenizr", "vocab.json", "a/b/c", "./mine", tmp_path / "mine"):
        with pytest.raises(tk.InputError, match="Cannot read"):
            tk.load(where)
    with pytest.raises(tk.InputError, match=r"no file or folder out/mine.*hub.*no route"):
        tk.load("out/mine")
    assert asked == ["out/mine"]


def test_info_that_is_no_json_is_refused_and_nothing_is_written(tmp_path):
    tok = tk.train(
        tk.build_index(tk.ingest(["a few words", "and some more."], held_out=0)), model_type="character"
    )
    tok.info["seen"] = {1, 2}
    with pytest.raises(tk.InputError, match="info must hold only JSON"):
        tok.save(tmp_path / "out")
    assert not (tmp_path / "out").exists()
