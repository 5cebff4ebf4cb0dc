"""GGUF files that others wrote, judged by llama.cpp."""

import json
import subprocess

import gguf
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import tokenizer_kit as tk
from tokenizer_kit.tokenizer.formats.gguf import PRE_NAMES

TEXT = "It's  camelCase, (x+=1234567)...\n\n  `pi`/3.14!\n/ 東京へ 한국 é, ok\t\n qzq"
# The llama.cpp that the tests install reads these otherwise than later releases do.
CHANGED = {"glm4", "glm5", "pixtral"}


def write(path, model, tokens, types, **fields):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    for key, value in fields.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    path.write_bytes((content := path.read_bytes()) + bytes(-len(content) % 32))
    return path


@pytest.fixture(scope="module")
def byte_level(tmp_path_factory):
    """Writes a model whose merges cross every cut, and with one piece that no merge leads to."""
    made = Tokenizer(models.BPE())
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    parts = [TEXT[at : at + size] for size in (2, 3, 4) for at in range(len(TEXT) - 5)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    made.train_from_iterator(parts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    model, folder = json.loads(made.to_str())["model"], tmp_path_factory.mktemp("gguf")
    tokens, merges = [*model["vocab"], "Ġqzq", "<s>"], list(map(" ".join, model["merges"]))
    types, last = [1] * (len(tokens) - 1) + [3], len(tokens) - 1
    return lambda pre, **more: write(
        folder / f"{pre}.gguf", "gpt2", tokens, types, pre=pre, merges=merges, bos_token_id=last, **more
    )


@pytest.mark.llama_cpp
def test_every_known_pattern_has_the_ids_of_llama_cpp(byte_level):
    for pre in sorted({name for _, _, names in PRE_NAMES for name in names.split()} - CHANGED):
        command = ["llama-tokenize", "-m", (path := byte_level(pre)), "--stdin", "--ids", "--no-escape"]
        done = subprocess.run(command, input=TEXT.encode(), capture_output=True, check=True)
        tok = tk.load(path)
        assert [*tok.frame(False)[0], *tok.encode(TEXT)] == json.loads(done.stdout), pre


def test_glm_and_pixtral_keep_whole_pieces(byte_level):
    glm, pixtral = (tk.load(byte_level(pre)) for pre in ("glm4", "pixtral"))
    assert glm.encode(TEXT) == tk.load(byte_level("llama-bpe")).encode(TEXT)
    assert pixtral.encode(TEXT) == tk.load(byte_level("tekken")).encode(TEXT)
    assert glm.tokenize(" qzq") == ["Ġqzq"] and glm.frame(False)[0] == () != pixtral.frame(False)[0]


def test_a_stated_normal_form_is_applied(byte_level):
    tok = tk.load(byte_level("qwen35", **{"normalizer.nfc": True}))
    assert tok.encode("e\u0301") == tok.encode("é")


@pytest.mark.parametrize(("scheme", "pieces"), [("always", "▁ ▁ a <m> ▁ a"), ("first", "▁ a <m> a")])
def test_the_prepend_scheme_says_where_a_space_is_added(scheme, pieces, tmp_path):
    tokens, types = ["<unk>", "<s>", "</s>", "<m>", "▁", "a"], [2, 3, 3, 4, 1, 1]
    path = write(tmp_path / "a.gguf", "llama", tokens, types, **{"metaspace.prepend_scheme": scheme})
    assert tk.load(path).tokenize(" a<m>a") == pieces.split()
