"""Model folders, judged by AutoTokenizer."""

import hashlib
import io
import json
import pickle
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import ascii_letters
from types import SimpleNamespace

import huggingface_hub
import pytest
import sentencepiece
from huggingface_hub import errors
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tests.tokenizer import kinds

TEXTS = [
    *prose(2, documents=3),
    " Oslo  Café, ``red''\n\tblue ",
    "a<m>b <m> c",
    "ﬁ 東京 e\u0301 1234",
    "",
    " ",
]
CHAT = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
ADDED = {"<|im_end|>": 500, "<|im_start|>": 501}
CHECKSUMS = {
    "t5-small": "d2acde0d8d71",
    "xlm-roberta-base": "a898ea754338",
    "SmolLM2-135M-Instruct": "5bcfefc7948c",
}


def auto(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def assert_same(tok, theirs, texts=TEXTS):
    expected = theirs(texts, add_special_tokens=False)["input_ids"]
    assert tok.encode_batch(texts).to_pylist() == [tok.encode(text) for text in texts] == expected
    assert {piece: id for id, piece in enumerate(tok.pieces)} == theirs.get_vocab()
    assert (tok.pad_id, tok.sep_id) == (theirs.pad_token_id, theirs.sep_token_id)
    assert tok.bos_id == (theirs.bos_token_id if theirs.bos_token else theirs.cls_token_id)
    assert tok.eos_id == (theirs.eos_token_id if theirs.eos_token else theirs.sep_token_id)
    marked = [f"a{token} b {token}{token}" for token in ["", *theirs.all_special_tokens[:7]]]
    parsed = theirs(marked, add_special_tokens=False, split_special_tokens=False)["input_ids"]
    assert tok.encode_batch(marked, allowed_special="all").to_pylist() == parsed
    (before, between, after), word = tok.frame(True), tok.encode("a")
    assert [*before, *word, *between, *word, *after] == theirs("a", "a")["input_ids"]


def assert_kept(tok, theirs, out):
    for folder in (
        tok.save(out / "saved"),
        tk.export(out / "saved", out / "one", allow_differences=True).folder,
    ):
        assert_same(tk.load(folder), theirs)
        assert_same(tok, copy := auto(folder))
        assert (copy.chat_template, copy.special_tokens_map) == (
            theirs.chat_template,
            theirs.special_tokens_map,
        )
    tk.verify(folder)


def trained(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(" ".join(prose(1)).splitlines()),
        model_writer=model,
        minloglevel=2,
        **{"model_type": "bpe", "vocab_size": 500, "byte_fallback": True, "max_sentence_length": 10**6}
        | options,
    )
    return model.getvalue()


@pytest.fixture(scope="module")
def model():
    return trained(normalization_rule_name="identity", remove_extra_whitespaces=False)


@pytest.fixture
def folder(model, tmp_path):
    (write(tmp_path / "model") / "tokenizer.model").write_bytes(model)
    return tmp_path / "model"


def fairseq(bpe=False):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *sorted(set("".join(TEXTS).replace(" ", "▁"))), "▁Oslo"]
    if bpe:
        return Tokenizer(models.BPE({piece: id for id, piece in enumerate(pieces)}, []))
    return Tokenizer(models.Unigram([(piece, -5.0) for piece in pieces], 3))


LANGUAGES = {"src_lang": "deu_Latn", "additional_special_tokens": ["eng_Latn", "deu_Latn"]}


@pytest.mark.parametrize(
    ("make", "name", "config"),
    [
        (kinds.wordpiece, "Bert", {}),
        (kinds.wordpiece, "DistilBert", {"do_lower_case": False, "strip_accents": True}),
        (kinds.wordpiece, "PreTrained", {"cls_token": "[CLS]", "image_token": "<image>"}),
        (kinds.byte_level, "Roberta", {"add_prefix_space": True}),
        (kinds.byte_level, "GPT2", {"bos_token": None, "add_bos_token": True}),
        (kinds.byte_level, "Llama", {"eos_token": "</s>"}),
        *((kinds.byte_level, name, {}) for name in ("Qwen2", "Cohere", "Bloom", "Blenderbot", "New")),
        (kinds.merging_bpe, "Llama", {"legacy": True}),
        (kinds.merging_bpe, "Llama", {"add_prefix_space": False}),
        *((kinds.merging_bpe, name, {}) for name in ("Llama", "CodeLlama", "Gemma")),
        (kinds.byte_level, "CLIP", {"unk_token": "<pad>"}),
        (fairseq, "XGLM", {}),
        (fairseq, "T5", {"extra_ids": 3}),
        (fairseq, "XLMRoberta", {"add_prefix_space": False}),
        (lambda: fairseq(bpe=True), "Nllb", LANGUAGES),
        (lambda: fairseq(bpe=True), "Nllb", LANGUAGES | {"legacy_behaviour": True}),
    ],
)
def test_a_class_rebuilds_its_tokenizer(make, name, config, tmp_path):
    made = make()
    made.add_tokens(["<m>"])
    kinds.written(made, tmp_path, tokenizer_class=f"{name}TokenizerFast", chat_template=CHAT, **config)
    assert_same(tok := tk.load(tmp_path), theirs := auto(tmp_path))
    if name in ("DistilBert", "PreTrained", "GPT2", "T5", "Nllb"):
        assert_kept(tok, theirs, tmp_path)


def test_the_model_type_names_the_class_and_a_file_keeps_its_own_rules(tmp_path):
    made = kinds.wordpiece()
    path = kinds.written(made, write(tmp_path, config={"model_type": "bert"}))
    assert_same(tk.load(tmp_path), auto(tmp_path))
    assert tk.load(path).tokenize("Oslo") == ["Os", "##lo"] != tk.load(tmp_path).tokenize("Oslo")
    assert tk.load(path).checksum != tk.load(tmp_path).checksum
    path.unlink()
    made.model.save(str(tmp_path))
    assert_same(tk.load(tmp_path), auto(tmp_path))


def decoder(*tokens):
    return {"added_tokens_decoder": dict(enumerate(tokens, 500))}


END = {"content": "<|im_end|>", "special": True}


@pytest.mark.parametrize("name", [{}, {"tokenizer_class": "LlamaTokenizer"}], ids=["plain", "llama"])
@pytest.mark.parametrize(
    ("config", "files"),
    [
        ({"eos_token": "<|im_end|>"}, {"added_tokens": ADDED}),
        ({}, {"added_tokens": ADDED, "special_tokens_map": {"eos_token": {"content": "<|im_end|>"}}}),
        ({"eos_token": "<|im_end|>", "bos_token": None, "add_eos_token": True, **decoder(END)}, {}),
        ({"eos_token": END | {"__type": "AddedToken"}, "pad_token": "<unk>", "legacy": False}, {}),
        (
            decoder(END, {"content": "<m>", "lstrip": True})
            | {"eos_token": "<|im_end|>", "add_bos_token": True},
            {},
        ),
    ],
)
def test_a_model_file_takes_added_tokens_and_roles(folder, name, config, files, tmp_path):
    write(folder, tokenizer_config=config | name, **files)
    (folder / "chat_template.jinja").write_text(CHAT)
    tok = pickle.loads(pickle.dumps(tk.load(folder)))
    assert tok.eos_id == tk.load(folder / "tokenizer.model").eos_id == 500
    assert_same(tok, theirs := auto(folder))
    if "add_eos_token" in config or "add_bos_token" in config:
        assert_kept(tok, theirs, tmp_path)


@pytest.mark.parametrize("name", ["LlamaTokenizer", "PreTrainedTokenizerFast"])
def test_packing_extending_and_pruning_keep_the_settings(folder, name, tmp_path):
    config = {"tokenizer_class": name, "eos_token": "<|im_end|>", "chat_template": CHAT}
    write(folder, tokenizer_config=config, added_tokens=ADDED)
    corpus = corpus_of(tmp_path, {"new": ["zebra quagga okapi " * 900, *prose(3, documents=5)]})
    assert (
        tk.pack(folder, corpus, tmp_path / "packed").document("train", 0)[-1] == 2
    )  # the end of a text, not of a turn
    index = tk.build_index(corpus, dummy_prefix=True, split_rule="sentencepiece")
    larger, smaller = tk.extend(folder, index, new_pieces=9), tk.prune(folder, index, vocab_size=400)
    assert (larger.pieces[500:502], larger.info["id_map"]["new_id"][0]) == (tuple(ADDED), 502)
    assert max(larger.encode("zebra quagga okapi")) > 501
    for tok, end in ((larger, 500), (smaller, 398)):
        theirs = auto(tk.export(tok, tmp_path / str(end)).folder)
        assert (tok.eos_id, theirs.chat_template) == (end, CHAT)
        assert_same(tok, theirs)


def test_an_export_of_an_export_keeps_its_chat_template(folder, tmp_path):
    first = tk.export(folder, tmp_path / "first", chat_template=CHAT).folder
    second = tk.export(tk.load(first).save(tmp_path / "saved"), tmp_path / "second").folder
    assert (second / "tokenizer_config.json").read_bytes() == (first / "tokenizer_config.json").read_bytes()
    assert auto(second).chat_template == CHAT


def test_files_put_beside_a_saved_tokenizer_count(folder):
    write(tk.load(folder).save(folder), special_tokens_map={"eos_token": "<stop>"})
    assert tk.load(folder).eos_id == auto(folder).eos_token_id == 500


def test_a_template_alone_gives_no_false_role(tmp_path):
    made = kinds.unigram()
    made.add_special_tokens(["eng_Latn"])
    marks = [(name, made.token_to_id(name)) for name in ("<s>", "</s>", "eng_Latn")]
    made.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s> $B", marks)
    assert tk.load(kinds.written(made, tmp_path)).sep_id is None
    made.post_processor = processors.TemplateProcessing("eng_Latn $A </s>", "eng_Latn $A $B </s>", marks)
    assert tk.load(kinds.written(made, tmp_path)).bos_id == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer_config": {"auto_map": {"AutoTokenizer": ["a.B", None]}}}, "model's own code"),
        ({"added_tokens": {"<m>": 503}, "config": {"model_type": "llama"}}, "listed with id 503, has id 500"),
        ({"added_tokens": {"<m>": 503}}, "added_tokens.json.*next free id is 500"),
        ({"special_tokens_map": {"eos_token": 2}}, "special_tokens_map.json.*wrong"),
    ],
)
def test_a_folder_that_is_not_certain_is_refused(folder, files, message):
    with pytest.raises(tk.InputError, match=f"{message}.*own rules.*tokenizer.model"):
        tk.load(write(folder, **files))


@pytest.mark.parametrize("name", ["tokenizer_config.json", "added_tokens.json", "chat_template.jinja"])
def test_a_pointer_beside_the_model_is_refused(folder, name):
    (folder / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(tk.InputError, match=f"{name}.*git lfs pull"):
        tk.load(folder)


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        (404, errors.HfHubHTTPError, None),
        (503, errors.HfHubHTTPError, "did not give tokenizer_config.json"),
        (401, errors.RepositoryNotFoundError, "private"),
        (403, errors.GatedRepoError, "gated"),
    ],
)
def test_only_a_file_that_the_hub_lacks_is_passed_over(status, kind, message, tmp_path, monkeypatch):
    path = kinds.written(kinds.unigram(), tmp_path)

    def download(name, file, **_):
        if file == path.name:
            return path
        answer = SimpleNamespace(status_code=status, headers={}, request=None)
        raise errors.LocalEntryNotFoundError("not cached") from kind(str(status), response=answer)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    if message is None:
        assert tk.load("some/model").eos_id == 2
    else:
        with pytest.raises(tk.InputError, match=message):
            tk.load("some/model")


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-t5/t5-small",
        "google-bert/bert-base-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "openai/whisper-tiny",
        "sentence-transformers/all-mpnet-base-v2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_models_of_the_hub(name, tmp_path):
    assert_same(tok := tk.load(name), theirs := auto(name))
    if "SmolLM2" in name:
        assert_kept(tok, theirs, tmp_path)
    # Packed data stores the checksum.
    assert tok.checksum.startswith(CHECKSUMS.get(name.split("/")[1], ""))
    if name.endswith(("gpt2", "cased", "roberta-base")):
        native = Path(huggingface_hub.hf_hub_download(name, "tokenizer.json")).read_bytes()
        assert tok.checksum == hashlib.sha256(native).hexdigest()


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("google-t5/t5-small", ["spiece.model", "tokenizer_config.json"]),
        ("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model", "config.json"]),
        ("google-bert/bert-base-cased", ["vocab.txt", "config.json", "tokenizer_config.json"]),
        ("google-bert/bert-base-cased", ["tokenizer.json", "config.json"]),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", ["tokenizer.json", "special_tokens_map.json"]),
    ],
)
def test_some_of_a_models_files(name, files, tmp_path):
    for file in files:
        shutil.copy(huggingface_hub.hf_hub_download(name, file), tmp_path / file)
    assert_same(tk.load(tmp_path), auto(tmp_path))


def test_a_model_file_takes_the_added_tokens_of_the_json_beside_it(folder, tmp_path):
    theirs = auto(write(folder, tokenizer_config={"add_bos_token": True}, added_tokens=ADDED))
    theirs.save_pretrained(tmp_path / "both")
    assert_same(tk.load(shutil.copy(folder / "tokenizer.model", tmp_path / "both")), theirs)


def test_a_live_tokenizer_is_taken_as_it_stands(folder, model, tmp_path):
    kinds.written(made := kinds.wordpiece(), tmp_path, tokenizer_class="BertTokenizer")
    theirs = auto(tmp_path)
    theirs.add_special_tokens({"pad_token": "<filler>", "eos_token": "<stop>"})
    theirs.add_tokens(["<m>"])
    theirs.chat_template = CHAT
    assert_same(tok := tk.load(theirs), theirs)
    assert_kept(tok, theirs, tmp_path)
    theirs(TEXTS, truncation=True, padding=True, max_length=5)
    assert tk.load(theirs).checksum == tok.checksum
    assert tk.load(made).encode("Oslo café") == made.encode("Oslo café", add_special_tokens=False).ids
    assert tk.load(sentencepiece.SentencePieceProcessor(model_proto=model)).model == model
    with pytest.raises(tk.InputError, match="This SentencePieceProcessor is"):
        tk.load(sentencepiece.SentencePieceProcessor())
    for wrong in (tk.load, lambda tok: tk.export(tok, tmp_path / "no")):
        with pytest.raises(tk.OptionError, match="a hub name, or a tokenizer of transformers"):
            wrong(5)


@pytest.mark.parametrize("listed", [{"additional_special_tokens": ["<turn>"]}, {"extra_special_tokens": {}}])
def test_gemmas_model_file_keeps_its_user_symbols(listed, tmp_path):
    options = {"add_dummy_prefix": False, "remove_extra_whitespaces": False}
    model = trained(normalization_rule_name="identity", user_defined_symbols=["▁", "▁▁", "qq"], **options)
    (tmp_path / "tokenizer.model").write_bytes(model)
    tok = tk.load(write(tmp_path, tokenizer_config={"tokenizer_class": "GemmaTokenizer", **listed}))
    assert tok.tokenize("  ") == ["▁▁"]
    assert_same(tok, auto(tmp_path), [*TEXTS, "  two", "aqqa"])


@pytest.mark.parametrize(("kind", "name"), [("deberta-v2", "spm.model"), ("albert", "spiece.model")])
def test_a_unigram_model_file_takes_its_class(kind, name, tmp_path):
    ids = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": ["[CLS]", "[SEP]"]}
    (tmp_path / name).write_bytes(trained(model_type="unigram", vocab_size=200, byte_fallback=False, **ids))
    assert_same(tk.load(write(tmp_path, config={"model_type": kind})), auto(tmp_path))


def test_a_vocabulary_with_its_merges_takes_its_class(tmp_path):
    kinds.byte_level().model.save(str(tmp_path))
    config = {"tokenizer_class": "GPT2Tokenizer", "bos_token": "</s>", "add_bos_token": True}
    assert_same(tok := tk.load(write(tmp_path, tokenizer_config=config)), auto(tmp_path))
    assert tok.decode(tok.encode(TEXTS[3])) == TEXTS[3]


def test_a_class_in_python_is_refused_with_a_file_that_loads(model, tmp_path):
    pieces = tk.load(sentencepiece.SentencePieceProcessor(model_proto=model)).pieces
    vocab = {piece: id for id, piece in enumerate(["<pad>", *pieces])}
    folder = write(tmp_path / "marian", tokenizer_config={"tokenizer_class": "MarianTokenizer"}, vocab=vocab)
    for name in ("source.spm", "target.spm"):
        (folder / name).write_bytes(model)
    with pytest.raises(tk.InputError, match="Python code") as refusal:
        tk.load(folder)
    advised = re.search("a copy of (.*) alone", str(refusal.value))[1]
    assert tk.load(shutil.copy(advised, tmp_path)).pieces == pieces


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.txt"])
def test_a_folder_as_windows_saves_it(name, tmp_path):
    path = kinds.written(made := kinds.wordpiece(), tmp_path, tokenizer_class="BertTokenizer")
    if name == "vocab.txt":
        path.unlink()
        made.model.save(str(tmp_path))
    theirs = auto(tmp_path)
    for file in tmp_path.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(tk.load(tmp_path), theirs)


def test_a_class_that_finds_no_vocabulary_is_refused(tmp_path):
    kinds.wordpiece().model.save(str(tmp_path))
    with pytest.raises(tk.InputError, match="without pieces"):
        tk.load(write(tmp_path, config={"model_type": "t5"}))


def test_mistrals_corrected_pattern_is_followed(tmp_path):
    letters = pre_tokenizers.ByteLevel.alphabet()
    vocab = {piece: id for id, piece in enumerate([*letters, "aB", *map("x{}".format, range(100_000))])}
    made = Tokenizer(models.BPE(vocab, [("a", "B")]))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    kinds.written(made, write(tmp_path, config={"model_type": "mistral"}), fix_mistral_regex=True)
    assert tk.load(tmp_path).tokenize("aB") == auto(tmp_path).tokenize("aB") == ["a", "B"]


def test_ties_fall_as_in_transformers_though_tokenizers_parses_scores_otherwise(tmp_path):
    rng = random.Random(0)
    runs = [(letter * size, -rng.uniform(9, 14)) for letter in ascii_letters for size in (1, 3)]
    made = Tokenizer(models.Unigram([("<pad>", 0), ("</s>", 0), ("<unk>", 0), ("▁", -2), *runs], 2))
    kinds.written(made, tmp_path, tokenizer_class="T5Tokenizer", extra_ids=0)
    texts = [letter * size for letter in ascii_letters for size in range(4, 40)]
    theirs = auto(tmp_path)
    parsed = Tokenizer.from_str(theirs.backend_tokenizer.to_str())
    assert [one.ids for one in parsed.encode_batch(texts)] != theirs(texts)["input_ids"]
    for tok in (tk.load(tmp_path), tk.load(theirs), tk.load(tk.load(tmp_path).save(tmp_path / "saved"))):
        assert_same(tok, theirs, texts)
        assert tok.encode_batch(texts, allowed_special="all") == tok.encode_batch(texts)


def test_files_and_saved_folders_load_without_transformers(tmp_path):
    path = kinds.written(kinds.wordpiece(), tmp_path, tokenizer_class="BertTokenizer")
    saved = tk.load(tmp_path).save(tmp_path / "saved")
    code = (
        "import sys, tokenizer_kit as tk; [*map(tk.load, sys.argv[1:])]; print('transformers' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path, saved], text=True) == "False\n"


def test_a_folder_that_names_no_end_token_keeps_its_own(folder, tmp_path):
    assert tk.load(write(folder, tokenizer_config={"eos_token": ""})).eos_id == 2
    kinds.written(kinds.byte_level(), write(tmp_path / "json", config={"model_type": "modernbert"}))
    assert tk.load(tmp_path / "json").eos_id == 2
