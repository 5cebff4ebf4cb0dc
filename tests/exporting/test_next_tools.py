"""What transformers, tiktoken and llama.cpp make of an export, beyond the ids of plain text."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import gguf
import pytest
import regex
import tiktoken
import tokenizers
from packaging.requirements import Requirement
from transformers import AutoTokenizer

import tokenizer_kit as tk
from tests.bench.install import CACHE
from tests.referees.llama import detokenize, tokenize
from tests.texts import prose
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.cutting.patterns import PATTERNS, TIKTOKEN_CL100K, portable_pattern

pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
CODE = "cd .. ; x != y , it 's 1234567\n "
BERT = {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
both_types = pytest.mark.parametrize("model_type", ["bpe", "byte_bpe"])


@pytest.fixture(scope="module")
def train():
    index = tk.build_index(tk.ingest([*prose(1), *(f"{CODE}{n} सुबह" for n in range(50))]))
    return lambda model_type, **options: tk.train(index, vocab_size=400, model_type=model_type, **options)


@both_types
@pytest.mark.parametrize("roles", [{}, {"mask_token": "<mask>"}])
def test_transformers_finds_the_special_tokens_that_a_trainer_adds(train, model_type, roles, tmp_path):
    tok, text = train(model_type, special_tokens=["<mask>"], **roles), "a<mask><eos>"
    assert tok.eos_id not in tok.encode(text)
    for folder in [tk.export(tok, tmp_path / "out").folder, *[tok.save(tmp_path / "saved")] * bool(roles)]:
        assert AutoTokenizer.from_pretrained(folder).encode(text) == tok.encode(text, allowed_special="all")


def test_a_released_export_is_exported_again_without_the_splitting_of_special_tokens(tmp_path):
    old = Path(__file__).parents[1] / "formats" / "version-1" / "export"
    live = AutoTokenizer.from_pretrained(old)
    assert live.split_special_tokens and tk.verify(old).probes
    for name, source in (("folder", old), ("live", live)):
        auto = AutoTokenizer.from_pretrained(tk.export(source, tmp_path / name).folder)
        assert auto.encode("a<eos>")[-1] == auto.eos_token_id


@both_types
def test_berts_roles_frame_a_text_in_one_way(train, model_type, tmp_path):
    tok = train(model_type, **BERT)
    cls, sep, mask = map(tok.piece_to_id, BERT.values())
    first, second = [*tok.encode("The"), mask, *tok.encode(" is set.")], tok.encode("Yes")
    later = tk.export(
        train(model_type, special_tokens=sorted(BERT.values(), key=tok.piece_to_id)),
        tmp_path / "later",
        **BERT,
    )
    for folder in (tk.export(tok, tmp_path / "out").folder, tok.save(tmp_path / "saved"), later.folder):
        row = AutoTokenizer.from_pretrained(folder)("The [MASK] is set.", "Yes")
        assert row["input_ids"] == [cls, *first, sep, *second, sep]
        assert row["token_type_ids"] == [0] * (len(first) + 2) + [1] * (len(second) + 1)
        for copy in (tk.load(folder), tk.load(folder / tok.file_name), tk.load(folder / "tokenizer.json")):
            assert copy.encode("The [MASK] is set.", allowed_special="all") == first
            assert copy.encode("Yes", bos=True, eos=True) == [cls, *second, sep]
            window = tk.align(tk.Document("Yes"), copy, question="Yes").windows[0]
            assert list(window.ids) == [cls, *second, sep, *second, sep]
    assert tk.load(later.folder / "tokenizer.gguf").frame(False) == ((cls,), (), (sep,))


@both_types
def test_a_trained_tokenizer_frames_nothing_anywhere(train, model_type, tmp_path):
    tok = train(model_type)
    auto = AutoTokenizer.from_pretrained(tk.export(tok, tmp_path).folder)
    assert list(tk.align(tk.Document("Yes"), tok).windows[0].ids) == auto.encode("Yes") == tok.encode("Yes")
    assert auto("Yes", return_offsets_mapping=True)["offset_mapping"] == tok.encode_with_offsets("Yes")[1]
    assert not any(tk.load(tmp_path / "tokenizer.gguf").frame(True))


@pytest.mark.parametrize("in_file", [False, True])
def test_files_that_disagree_on_the_frame_are_exported_as_transformers_reads_them(in_file, tmp_path):
    library = kinds.byte_level()
    start = [("<s>", library.token_to_id("<s>"))]
    single, pair = ("<s> $A", "<s> $A <s>:1 $B:1") if in_file else ("$A", "$A $B:1")
    library.post_processor = tokenizers.processors.TemplateProcessing(single, pair, start)
    library.save(str(tmp_path / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": not in_file}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    ids, out = (
        AutoTokenizer.from_pretrained(tmp_path).encode("Yes"),
        tk.export(tmp_path, tmp_path / "out").folder,
    )
    assert ids == AutoTokenizer.from_pretrained(out).encode("Yes") == library.encode("Yes").ids
    assert json.loads((out / "tokenizer_config.json").read_bytes())["add_bos_token"] is in_file
    assert (
        gguf.GGUFReader(out / "tokenizer.gguf").fields["tokenizer.ggml.add_bos_token"].contents() is in_file
    )


@both_types
def test_a_reserved_slot_gets_a_name_and_no_id_changes(train, model_type, tmp_path):
    tok, rename = train(model_type, reserved=3), {"<reserved_0>": "<think>", "<reserved_2>": "<|im_end|>"}
    tk.export(tok, tmp_path / "first", pad_token="<eos>")
    source = AutoTokenizer.from_pretrained(tmp_path / "first")
    for name, given in (("own", tok), ("live", source)):
        folder = tk.export(given, tmp_path / name, rename=rename, eos_token="<|im_end|>").folder
        new, auto = tk.load(folder), AutoTokenizer.from_pretrained(folder)
        assert new.pieces == tuple(rename.get(piece, piece) for piece in tok.pieces)
        assert new.encode(CODE + "<think>") == tok.encode(CODE + "<think>") and tk.verify(folder).probes
        assert auto.encode("<think><|im_end|>") == list(map(tok.piece_to_id, rename))
        assert (len(auto), auto.eos_token_id) == (tok.vocab_size, tok.piece_to_id("<reserved_2>"))


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"<reserved0>": "<a>"}, "Did you mean '<reserved_0>'"),
        ({"<eos>": "<a>"}, "in use"),
        ({"e": "<a>"}, "not a reserved slot"),
        ({"<reserved_0>": "<eos>"}, "a piece already"),
        ({"<reserved_0>": "<a>", "<reserved_1>": "<a>"}, "a piece already"),
    ],
)
def test_a_name_that_would_change_ids_is_refused(train, rename, message, tmp_path):
    with pytest.raises(tk.OptionError, match=message):
        tk.export(train("bpe", reserved=2), tmp_path, rename=rename)


@pytest.mark.llama_cpp
@pytest.mark.parametrize("rule", [None, *PATTERNS])
def test_a_gguf_that_is_written_decodes_to_the_text(train, rule, tmp_path):
    tok = train("byte_bpe", split_rule=rule) if rule else train("bpe")
    result, path = tk.export(tok, tmp_path), tmp_path / "tokenizer.gguf"
    assert path.exists() == (rule not in ("cl100k", "o200k", "tekken")), result.notes
    if rule in ("o200k", "tekken"):
        tk.export(tok, tmp_path, allow_differences=True, overwrite=True)
    if path.exists():
        assert detokenize(path, tokenize(path, CODE)) == CODE and tokenize(path, CODE) == tok.encode(CODE)


@pytest.mark.parametrize(
    ("model_type", "options", "cause"),
    [
        ("bpe", {"user_symbols": ["<PRE>"]}, "'<PRE>' for a control token"),
        ("byte_bpe", {"user_symbols": ["</s>"]}, "'</s>' for a control token"),
        ("byte_bpe", {"user_symbols": ["<|fim_prefix|>"]}, "for a control token"),
        ("byte_bpe", {"special_tokens": ["<|start|>"]}, "in plain text"),
        ("bpe", {"user_symbols": ["<two words>"]}, "has a space"),
        ("byte_bpe", {"split_rule": "cl100k"}, "drop spaces"),
    ],
)
def test_a_gguf_that_is_known_to_differ_is_not_written(
    train, model_type, options, cause, tmp_path, monkeypatch
):
    tok = train(model_type, **options)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    result = tk.export(tok, tmp_path / "strict")
    assert "tokenizer.gguf" not in result.files and cause in str(result)
    result = tk.export(tok, tmp_path / "lenient", allow_differences=True)
    assert "tokenizer.gguf" in result.files and cause in str(result)


@pytest.fixture(scope="module")
def ranks(train, tmp_path_factory):
    folder = tk.export(train("byte_bpe", split_rule="cl100k"), tmp_path_factory.mktemp("ranks")).folder
    return shutil.copy(folder / "tokenizer.tiktoken", tmp_path_factory.mktemp("alone"))


def test_a_rank_file_without_an_end_token_gets_no_gguf(ranks, tmp_path):
    result = tk.export(tk.load(ranks, split_rule="qwen2"), tmp_path, allow_differences=True)
    assert "tokenizer.gguf" not in result.files and "eos_token" in str(result)


def test_tiktokens_own_cl100k_is_recognised(train, ranks, tmp_path):
    import tiktoken_ext.openai_public

    assert TIKTOKEN_CL100K in Path(tiktoken_ext.openai_public.__file__).read_text()
    tok = tk.load(ranks, split_pattern=TIKTOKEN_CL100K)
    auto = AutoTokenizer.from_pretrained(tk.export(tok, tmp_path).folder)
    assert tok.batch_encoder == "kernel" and auto.encode(CODE) == tok.encode(CODE)
    assert (
        train("byte_bpe", split_pattern=TIKTOKEN_CL100K).checksum
        == train("byte_bpe", split_rule="cl100k").checksum
    )


@pytest.mark.parametrize(
    "pattern", [TIKTOKEN_CL100K, r"(?:\d\d){1,2}+|[\s\S]", r"\d{2}?|\D|\d", r"^\w+|\w+$|[$^\]]+|\$|[\s\S]"]
)
def test_a_pattern_is_rewritten_so_that_every_engine_cuts_as_tiktoken_does(pattern):
    text, portable = "ab 1234567 cd\nef $^] gh\n \nij\n", portable_pattern(pattern)
    parts = {text[a:b].encode() for a in range(len(text)) for b in range(a + 1, len(text) + 1)}
    pieces = {piece: id for id, piece in enumerate(parts)}
    theirs = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=pieces, special_tokens={})
    cuts = [piece.decode() for piece in theirs.decode_tokens_bytes(theirs.encode(text))]
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(portable), "isolated")
    assert [part for part, _ in split.pre_tokenize_str(text)] == regex.findall(portable, text) == cuts


@pytest.mark.parametrize("pattern", [r"(?m:.)|\n", r"[[:alpha:]]+|[\s\S]", r"\h+|[\s\S]"])
def test_a_pattern_that_cannot_be_rewritten_is_refused(train, ranks, pattern, tmp_path):
    with pytest.raises(tk.InputError, match="reads the split pattern otherwise"):
        tk.export(tk.load(ranks, split_pattern=pattern), tmp_path)
    with pytest.raises(tk.OptionError, match="read differently"):
        train("byte_bpe", split_pattern=pattern)


@both_types
@pytest.mark.parametrize("release", ["0.23", pytest.param("1.0", marks=pytest.mark.referee)])
def test_the_cards_snippet_runs_in_both_releases_of_tokenizers(train, model_type, release, tmp_path):
    python = (
        CACHE / "environments" / "tokenizers-1" / "bin" / "python" if release == "1.0" else sys.executable
    )
    if not Path(python).exists():
        pytest.skip("tokenizers 1.0 is not installed: run `make referees`")
    tok, text = train(model_type), CODE + "<eos>"
    card = (tk.export(tok, tmp_path / "FOLDER").folder / "README.md").read_text("utf-8")
    code = re.search(r"```python\n(import tokenizers.*?)```", card, re.S)[1].replace(
        '"Some text"', repr(text)
    )
    command = [python, "-c", f"{code}print(ids); fast.save('tokenizer.json')"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == tok.encode(text)
    if release == "1.0":
        with pytest.raises(tk.InputError, match=r"as tokenizers 1\.0 and later save it"):
            tk.load(tmp_path / "tokenizer.json")


def test_pip_learns_that_transformers_must_fit_our_tokenizers():
    """pip breaks an installed package whose dependency it replaces, unless we depend on that package."""
    project = tomllib.loads((CACHE.parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    ours = {one.name: one.specifier for one in map(Requirement, project["dependencies"])}
    theirs = next(
        one.specifier for one in map(Requirement, requires("transformers")) if one.name == "tokenizers"
    )
    assert "5.15.0" not in ours["transformers"] and tokenizers.__version__ in ours["tokenizers"] & theirs
