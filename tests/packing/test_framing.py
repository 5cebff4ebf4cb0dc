import numpy as np
import pytest
import tokenizers

import tokenizer_kit as tk
from tests.packing.packed_files import documents, expected
from tests.texts import corpus_of
from tokenizer_kit.tokenizer.roles import with_roles

WORDS = ["<unk>", "<s>", "</s>", "<|im_end|>", "Hi"]


def framing(template, **roles):
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip(WORDS, range(5), strict=True)), "<unk>"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    made.add_special_tokens(WORDS[:4])
    marks = [("<s>", 1), ("</s>", 2)]
    made.post_processor = tokenizers.processors.TemplateProcessing(template, special_tokens=marks)
    return with_roles(tk.load(made), roles)


@pytest.mark.parametrize(
    ("template", "options", "ids"),
    [
        ("$A", {}, [4, 2]),
        ("$A", {"bos": True}, [1, 4, 2]),
        ("<s> $A", {}, [1, 4, 2]),
        ("<s> $A", {"bos": True}, [1, 4, 2]),
        ("<s> $A </s>", {}, [1, 4, 2]),
        ("<s> $A </s>", {"bos": False, "eos": False}, [4]),
        ("<s> $A", {"format": "llmc"}, [2, 1, 4]),
    ],
)
def test_a_document_is_framed_as_its_tokenizer_frames_it(tmp_path, template, options, ids):
    packed = tk.pack(framing(template), corpus_of(tmp_path, {"a": ["Hi"]}), tmp_path / "out", **options)
    assert documents(packed, "train") == [ids]


@pytest.mark.parametrize(("format", "ids"), [("megatron", [1, 4, 2]), ("llmc", [2, 1, 4])])
def test_a_rendered_document_is_framed_once(tmp_path, format, ids):
    texts = ["<s>Hi</s>", "<s>Hi", "Hi</s>", "Hi", *["<s>Hi</s>\n"] * (format != "llmc")]
    corpus = corpus_of(tmp_path, {"a": texts})
    packed = tk.pack(framing("<s> $A"), corpus, tmp_path / "out", allowed_special="all", format=format)
    assert documents(packed, "train") == [ids] * len(texts)


@pytest.mark.parametrize(("eos", "end"), [(None, 2), (True, 2), ("<|im_end|>", 3)])
def test_plain_text_ends_as_a_document_and_not_as_a_turn(tmp_path, eos, end):
    tok, corpus = framing("$A", eos_token="<|im_end|>"), corpus_of(tmp_path, {"a": ["Hi"]})
    assert documents(tk.pack(tok, corpus, tmp_path / "out", eos=eos), "train") == [[4, end]]


def test_a_corpus_of_chats_is_refused(tmp_path):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    with pytest.raises(tk.InputError, match="pack_chats"):
        tk.pack(framing("$A"), tk.ingest([{"messages": chat}]), tmp_path / "out")


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("format", ["megatron", "nanogpt", "llmc", "parquet"])
def test_with_nothing_held_out_no_file_is_empty(tok, tmp_path, format, seed, recwarn):
    corpus = corpus_of(tmp_path, {"a": ["some words"]}, held_out=0)
    packed = tk.pack(tok, corpus, tmp_path / "out", format=format, shuffle_seed=seed)
    assert all(path.stat().st_size for path in packed.folder.iterdir())
    assert [path.name for path in packed.folder.glob("val*")] == ["val.bin"] * (format == "nanogpt")
    assert (len(tk.open_packed(packed.folder)), documents(packed, "val")) == (1, [])
    if format == "nanogpt":
        assert np.memmap(packed.folder / "val.bin", "<u2", "r").tolist() == expected(tok, corpus, "train")[0]
        assert "repeats training text" in str(recwarn.pop(tk.KitWarning).message)
