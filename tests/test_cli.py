import io
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

import tokenizer_kit as tk
from tokenizer_kit.cli import main

ROOT = Path(__file__).resolve().parents[1]
ENTRY = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]["tokenizer-kit"]
SCRIPT = f"import sys, pkgutil; sys.exit(pkgutil.resolve_name({ENTRY!r})())"
AWKWARD = "\ufeff  sj\u00f8\r\n\x00\x1b[2J\x9b\u202e \U0001f984 <s>\n\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("cli") / "tokenizer"
    SentencePieceTrainer.train(
        sentence_iterator=iter(["see the sea, see the ships \x1b[2J \x9b \u202e"] * 20),
        model_prefix=str(prefix),
        model_type="bpe",
        vocab_size=285,
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    return f"{prefix}.model"


@pytest.fixture
def run(monkeypatch, capsysbinary):
    def run(*argv, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), "latin-1"))
        status = main(list(map(str, argv)))
        out, err = capsysbinary.readouterr()
        return status, out.decode(), err.decode()

    return run


def stock(model, text, **options):
    return SentencePieceProcessor(model_file=model).encode(text, **options)


@pytest.mark.parametrize("text", ["see the sea", "", " ", "-", AWKWARD])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_encode_gives_stock_ids_and_decode_the_text(run, model, text, flags):
    ids = stock(model, text)
    expected = (json.dumps(ids) if flags else " ".join(map(str, ids))) + "\n"
    assert run("encode", model, *flags, text, stdin=b"unread") == (0, expected, "")
    assert run("encode", model, *flags, stdin=text.encode()) == (0, expected, "")
    assert run("decode", model, stdin=expected.encode()) == (0, text, "")
    assert json.loads(run("decode", model, "--json", *ids)[1]) == text


def test_marks_and_text_that_looks_like_a_flag(run, model):
    out = run("encode", model, "--json", "--bos", "--eos", "--", "--help")[1]
    assert json.loads(out) == stock(model, "--help", add_bos=True, add_eos=True)
    assert run("encode", model, "--", "--json")[1].split() == list(map(str, stock(model, "--json")))


@pytest.mark.parametrize("ids", ["\ufeff100\r\n101\r\n", "100, 101", "[\n 100,\n 101\n]", "100\t101"])
def test_ids_as_people_save_them(run, model, ids):
    assert run("decode", model, stdin=ids.encode()) == (0, "ab", "")


def test_a_text_that_will_not_come_back_is_noted(run, model):
    status, _, err = run("encode", model, "a\u2581b")
    assert status == 0
    assert "From character 1," in err


def test_inspect_agrees_with_the_library(run, model):
    rows = json.loads(run("inspect", model, "--json", AWKWARD)[1])
    assert rows == tk.load(model).inspect(AWKWARD).to_dict("records")
    assert len(run("inspect", model, AWKWARD)[1].splitlines()) == len(rows) + 1


def test_control_characters_never_reach_a_terminal(run, model, monkeypatch):
    assert any("\x1b" in piece for piece in stock(model, AWKWARD, return_type=str))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for argv in [
        ["inspect", model, AWKWARD],
        ["inspect", model, AWKWARD, "--json"],
        ["decode", model, *stock(model, AWKWARD)],
        ["encode", "./\x1b[2J.model", "x"],
    ]:
        shown = "".join(run(*argv)[1:])
        assert "1b" in shown
        assert not set(shown) & set("\x00\r\x1b\x9b\u202e")


@pytest.mark.parametrize(
    ("command", "stdin", "cause"),
    [
        ("encode", b"sj\xf8", "not UTF-8 (byte 2"),
        ("decode", "5 6".encode("utf-16"), "not UTF-8"),
        ("decode", b"5 six", "Item 2, 'six'"),
        ("decode", b"[5,,6]", "Item 2"),
        ("decode", b"[[5], [6]]", "Item 1"),
        ("decode", b"1.5", "Item 1"),
        ("decode", b"285", "outside this vocabulary"),
        ("decode", b"-100", "outside this vocabulary"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(run, model, command, stdin, cause):
    status, out, err = run(command, model, stdin=stdin)
    assert (status, out) == (1, "")
    assert cause in err


@pytest.mark.parametrize("argv", [[], ["train"], ["encode"], ["encode", "model", "two", "texts"]])
def test_wrong_usage_has_status_2(argv):
    with pytest.raises(SystemExit, match="2"):
        main(argv)


def test_verify_tells_a_good_copy_from_a_changed_one(run, model, tmp_path):
    folder = tmp_path / "exported"
    tk.export(tk.load(model), folder)
    assert run("verify", folder)[0] == 0
    assert json.loads(run("verify", folder, "--json")[1]) == {"ok": True}
    (folder / "tokenizer.json").write_text("{}")
    status, out, err = run("verify", folder, "--json")
    assert (status, json.loads(out)["ok"]) == (1, False)
    assert "tokenizer.json" in err


def test_init_keeps_changed_files_unless_forced(run, tmp_path):
    edited, deleted = (tmp_path / "new" / name for name in ["notebooks/train.ipynb", "params/quick.yaml"])
    assert run("init", tmp_path / "new")[0] == 0
    edited.write_text("mine")
    deleted.unlink()
    assert f"kept        {edited}" in run("init", tmp_path / "new")[1]
    assert edited.read_text() == "mine"
    assert deleted.read_bytes() == (ROOT / "params/quick.yaml").read_bytes()
    run("init", tmp_path / "new", "--force")
    assert edited.read_bytes() == (ROOT / "notebooks/train.ipynb").read_bytes()
    assert run("init", edited)[0] == 1


def test_a_pipe_round_trips_in_an_ascii_locale(model):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    data = AWKWARD.encode()
    for command in ["encode", "decode"]:
        data = subprocess.check_output(
            [sys.executable, "-c", SCRIPT, command, model], input=data, env=environment
        )
    assert data == AWKWARD.encode()


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe as another error")
def test_a_closed_pipe_is_quiet(model):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", SCRIPT, "encode", model], **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"see")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_help_and_import_load_nothing_heavy():
    code = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {SCRIPT}"
    loaded = set(subprocess.check_output([sys.executable, "-c", code, "--help"], text=True).split())
    assert "tokenizer_kit" in loaded
    assert not loaded & {"numba", "matplotlib", "numpy", "pandas", "pyarrow"}


def test_an_argument_is_utf8_whatever_the_locale(run, model):
    assert run("encode", model, "sj\udcc3\udcb8") == run("encode", model, "sj\u00f8")
    status, _, error = run("encode", model, "caf\udce9")
    assert (status, "not UTF-8" in error) == (1, True)


def test_diff_exits_1_on_a_change(model, tmp_path, capsys):
    tk.export(model, tmp_path, eos_token="<s>")
    assert main(["diff", model, model]) == 0
    assert "the same tokenizer" in capsys.readouterr().out
    assert main(["diff", model, str(tmp_path), "--json"]) == 1
    change = {"what": "role", "item": "eos", "a": "</s>", "b": "<s>", "changes_ids": True}
    assert json.loads(capsys.readouterr().out)["changes"] == [change]
