"""Byte-level files in and out, judged by tiktoken, tokenizers, the gguf package and llama.cpp."""

import base64
import json
import pickle
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import pytest
import tiktoken
import tokenizers

import tokenizer_kit as tk
from tests.bench.install import group_python, makers_file
from tests.texts import HARD, prose
from tests.tokenizer.kinds import byte_level
from tokenizer_kit.cli import main
from tokenizer_kit.tokenizer.cutting.patterns import PATTERNS

TEXTS = [*HARD, *prose(2, documents=3), "", " red", "p\u2581q"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with vocab.json and merges.txt, its export, and the library's own ids."""
    folder, library = tmp_path_factory.mktemp("pairs"), byte_level()
    library.model.save(str(folder))
    tk.export(library, folder / "export")
    library.encode_special_tokens = True
    return folder, [library.encode(text, add_special_tokens=False).ids for text in TEXTS]


@pytest.mark.parametrize("name", ["", "vocab.json", "merges.txt", "export/tokenizer.tiktoken"])
def test_a_missing_pattern_is_asked_for_and_then_gives_the_ids_of_the_library(made, name, tmp_path):
    folder, ids = made
    with pytest.raises(tk.OptionError, match="split_rule"):
        tk.load(folder / name)
    tok = tk.load(folder / name, split_rule="gpt2", special_tokens={"</s>": 2, "<far>": 500})
    for copy in tok, pickle.loads(pickle.dumps(tok)), tk.load(tok.save(tmp_path)):
        assert [copy.encode(text) for text in TEXTS] == copy.encode_batch(TEXTS).to_pylist() == ids
        assert copy.decode_batch(ids) == TEXTS
        assert copy.encode("<far>", allowed_special="all", eos=True) == [500, 2]
    assert tok.encode_with_offsets("a\U0001f984")[1] == [(0, 1), *[(1, 2)] * 4]


@pytest.mark.parametrize("option", [{"split_rule": "o200k"}, {"special_tokens": {"<new>": 900}}])
def test_an_option_that_the_file_contradicts_is_refused(made, option):
    with pytest.raises(tk.OptionError, match=next(iter(option))):
        tk.load(made[0] / "export" / "tokenizer.gguf", **option)


def test_a_pattern_that_would_drop_text_is_refused(made):
    with pytest.raises(tk.InputError, match="does not match all"):
        tk.load(made[0] / "export" / "tokenizer.tiktoken", split_pattern=r"\w+").encode_batch(["a b"])


def test_the_command_line_takes_the_options(made, capsys):
    path = str(made[0] / "export" / "tokenizer.tiktoken")
    assert main(["encode", path, "", "--split-rule", "gpt2", "--special-token", "</s>=2", "--eos"]) == 0
    assert main(["encode", path, ""]) == 1
    out, err = capsys.readouterr()
    assert out == "2\n" and "--split-rule" in err


def test_only_the_metadata_of_a_gguf_is_read(made, tmp_path):
    content, path = (made[0] / "export" / "tokenizer.gguf").read_bytes(), tmp_path / "model.gguf"
    with path.open("wb") as file:
        file.write(content)
        file.truncate(300_000_000)
    assert tk.load(tmp_path).encode_batch(TEXTS).to_pylist() == made[1]
    path.write_bytes(content[:1000])
    with pytest.raises(tk.InputError, match="cut short"):
        tk.load(path)


def test_the_lines_of_the_card_load_the_rank_file(made):
    folder, scope = made[0] / "export", {}
    code = re.search(r"```python\n(import base64.*?)```", (folder / "README.md").read_text("utf-8"), re.S)[1]
    exec(code.replace("FOLDER", folder.as_posix()), scope)
    assert list(map(scope["encoding"].encode_ordinary, TEXTS)) == made[1]
    assert "tiktoken" in tk.verify(folder).loaders


def test_a_file_that_its_consumer_cannot_run_is_left_out(tmp_path):
    library = byte_level()
    library.normalizer = tokenizers.normalizers.NFC()
    result = tk.export(library, tmp_path / "nfc")
    assert "tokenizer.tiktoken" in result.files and "tokenizer.gguf" not in result.files
    assert 'normalize("NFC"' in str(result)
    library.normalizer, library.pre_tokenizer = None, tokenizers.pre_tokenizers.ByteLevel()
    result = tk.export(library, tmp_path / "space")
    assert not {"tokenizer.tiktoken", "tokenizer.gguf"} & set(result.files) and "cl100k" in str(result)


def test_an_escaped_space_mark_reaches_every_file_but_the_gguf(tmp_path):
    text = "load \u2581\u2582 \ufdd0 ok"
    corpus = tk.ingest([f"{line} \u2581" for line in prose(1)], held_out=0.2)
    tok = tk.train(tk.build_index(corpus, escape_space_mark=True), vocab_size=400)
    assert "tokenizer.gguf" in tk.export(tok, tmp_path, corpus=corpus).files and tk.verify(tmp_path).probes
    assert "llama.cpp has no step that escapes" in (tmp_path / "README.md").read_text("utf-8")
    library = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert library.decode(library.encode(text).ids) == text
    doc = tk.Document(text, layers={"a": [tk.Span(5, 6), tk.Span(8, 9), tk.Span(10, 12)]})
    (window,) = tk.align(doc, tok, inside="refuse").windows
    found = [tok.decode(window.ids[span.start : span.end]).strip() for span in window.layers["a"]]
    assert found == ["\u2581", "\ufdd0", "ok"]


def test_a_gguf_of_the_user_stays(tmp_path):
    (tmp_path / "tokenizer.gguf").write_bytes(b"mine")
    assert "tokenizer.gguf is left out" in str(tk.export(byte_level(), tmp_path, overwrite=True))
    assert (tmp_path / "tokenizer.gguf").read_bytes() == b"mine"


@pytest.mark.parametrize("consumer", ["kit", pytest.param("llama.cpp", marks=pytest.mark.llama_cpp)])
@pytest.mark.parametrize(("model_type", "pre"), [("bpe", "default"), ("byte_bpe", "qwen35")])
@pytest.mark.filterwarnings("ignore:The counting rule")
def test_a_trained_gguf_adds_no_bos_and_no_space(tmp_path, model_type, pre, consumer):
    tok = tk.train(tk.build_index(tk.ingest(prose(1))), vocab_size=400, model_type=model_type)
    path, text = tk.export(tok, tmp_path).folder / "tokenizer.gguf", "".join(HARD)
    assert gguf.GGUFReader(path).fields["tokenizer.ggml.pre"].contents() == pre
    if consumer == "kit":
        assert tk.load(path).encode(text) == tok.encode(text)
    else:
        command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--no-parse-special"]
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
        assert json.loads(done.stdout) == tok.encode(text)


@pytest.mark.makers
def test_llama_3_has_the_ids_of_tiktoken():
    lines = map(bytes.split, makers_file("llama3").read_bytes().splitlines())
    ranks = {base64.b64decode(piece): int(rank) for piece, rank in lines}
    theirs = tiktoken.Encoding("", pat_str=PATTERNS["cl100k"], mergeable_ranks=ranks, special_tokens={})
    tok = tk.load(makers_file("llama3").parent, split_rule="cl100k")
    assert tok.encode_batch(TEXTS).to_pylist() == theirs.encode_ordinary_batch(TEXTS)


@pytest.mark.makers
def test_tekken_has_the_ids_of_mistral_common():
    code = (
        "import json, sys; from mistral_common.tokens.tokenizers.tekken import Tekkenizer as T; "
        "t = T.from_file(sys.argv[1]); texts = json.load(sys.stdin); "
        "print(json.dumps([[t.encode(x, True, True) for x in texts], t.n_words, t.vocab()[:1000]]))"
    )
    command = [group_python("makers"), "-c", code, makers_file("tekken")]
    done = subprocess.run(command, input=json.dumps(TEXTS).encode(), capture_output=True, check=True)
    tok = tk.load(makers_file("tekken"))
    ours = [tok.encode_batch(TEXTS, bos=True, eos=True).to_pylist(), tok.vocab_size, list(tok.pieces[:1000])]
    assert ours == json.loads(done.stdout)


def test_a_gguf_on_the_hub_is_read_by_ranges(made, tmp_path, monkeypatch):
    content, ranges = (made[0] / "export" / "tokenizer.gguf").read_bytes() + bytes(20_000_000), []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 404, b""
            if "/tree/" in self.path or "/paths-info/" in self.path:
                entry = {"type": "file", "path": "q4.gguf", "size": len(content), "oid": "0" * 40}
                status, body = 200, json.dumps([entry]).encode()
            elif self.path.startswith("/api/"):
                status, body = 200, b'{"id": "a/b", "siblings": [{"rfilename": "q4.gguf"}]}'
            elif self.path.endswith("q4.gguf"):
                first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
                status, body = 206, content[first : last + 1]
                ranges.append(len(body))
            self.send_response(status)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        code = "import tokenizer_kit as tk; print(tk.load('a/b').encode(' red'))"
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        server.shutdown()
    assert done.stdout == f"{made[1][TEXTS.index(' red')]}\n", done.stderr
    assert sum(ranges) < len(content) / 2
