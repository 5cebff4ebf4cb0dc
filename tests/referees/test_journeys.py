"""From a trained tokenizer to a model that stops, in TRL, transformers and llama.cpp."""

import shutil
import subprocess
import sys

import pytest
import transformers

import tokenizer_kit as tk
from tests.referees.llama import detokenize, replies, tokenize
from tests.referees.toys import settings, sft_trainer, tiny_llama
from tests.texts import prose
from tokenizer_kit.cli import main

pytestmark = [pytest.mark.referee("trl", "datasets"), pytest.mark.filterwarnings("ignore")]
LINES = [
    "The ferry leaves at noon.",
    "A red kite flies over the bay.",
    "Go: cd .. ; x != y",
    "Köln ist weit.",
]
ANSWERS = {"When is the ferry?": "At noon , if x != y .", "Where to?": "Nach Köln."}
CHATS = [
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, answer in ANSWERS.items()
]


@pytest.fixture(scope="module", params=["bpe", "byte_bpe"])
def train(request):
    index = tk.build_index(tk.ingest([*prose(1), *LINES, *ANSWERS, *ANSWERS.values()], held_out=0))
    return lambda **options: tk.train(index, vocab_size=500, model_type=request.param, **options)


@pytest.fixture(scope="module")
def export(train, tmp_path_factory):
    folder = tk.export(train(), tmp_path_factory.mktemp("export")).folder
    return folder, transformers.AutoTokenizer.from_pretrained(folder)


def read_rows(folder):
    import datasets

    return datasets.load_dataset(str(folder), split="train", cache_dir=folder.with_name("cache"))


def assert_it_finishes(lines, model, auto):
    for line in lines:
        ids = auto(line, return_tensors="pt")["input_ids"]
        made = model.eval().generate(ids[:, :3], max_new_tokens=40, do_sample=False)[0].tolist()
        assert made == [*ids[0].tolist(), auto.eos_token_id]


def test_trl_ends_plain_texts_with_the_end_token(export, tmp_path):
    import datasets

    folder, auto = export
    trainer = sft_trainer(auto, datasets.Dataset.from_dict({"text": LINES}), tmp_path)
    assert trainer.train_dataset["input_ids"][:] == tk.load(folder).encode_batch(LINES, eos=True).to_pylist()


@pytest.mark.parametrize("how", ["Trainer", "SFTTrainer", "padding_free"])
def test_a_model_learns_packed_text_and_no_padding(export, how, tmp_path):
    folder, auto = export
    lines = LINES[:1] if how == "Trainer" else LINES  # it lets a text see those before it in a row
    corpus = tk.ingest(lines, held_out=0)
    tk.pack(folder, corpus, tmp_path / "rows", format="parquet", sequence_length=96)
    rows = read_rows(tmp_path / "rows")
    if how == "Trainer":
        arguments = transformers.TrainingArguments(**settings(tmp_path))
        trainer = transformers.Trainer(tiny_llama(auto), arguments, train_dataset=rows)
    else:
        trainer = sft_trainer(auto, rows, tmp_path, padding_free=how == "padding_free", max_length=None)
    batch = next(iter(trainer.get_train_dataloader()))
    padding = batch["input_ids"] == auto.pad_token_id
    assert padding.any() and (batch["labels"][padding] == -100).all()
    assert (batch["labels"] == auto.eos_token_id).sum() == len(lines)
    trainer.train()
    assert_it_finishes(lines, trainer.model, auto)


@pytest.fixture(scope="module")
def assistant(train, tmp_path_factory):
    """A folder with a chat tokenizer in `export`, and in `model` what a trainer saved."""
    folder = tmp_path_factory.mktemp("assistant")
    tok = train(special_tokens=["<|im_start|>"], eos_token="<|im_end|>")
    tk.export(tok, folder / "export", chat_template="chatml")
    tk.pack_chats(folder / "export", [{"messages": chat} for chat in CHATS], folder / "rows", held_out=0)
    auto = transformers.AutoTokenizer.from_pretrained(folder / "export")
    trainer = sft_trainer(auto, read_rows(folder / "rows"), folder, tiny_llama(auto, spare=12))
    trainer.train()
    trainer.save_model(folder / "model")
    return folder


def test_a_model_answers_packed_chats_and_stops(assistant):
    chat = transformers.pipeline("text-generation", str(assistant / "model"), device="cpu")
    for turns in CHATS:
        assert chat(turns[:1], do_sample=False, max_new_tokens=40)[0]["generated_text"] == turns


@pytest.mark.llama_cpp
def test_llama_cpp_gives_the_same_prompt_and_reply(assistant, converter):
    path, auto = assistant / "model.gguf", transformers.AutoTokenizer.from_pretrained(assistant / "model")
    options = ["--converter", converter, "--tokenizer", assistant / "export"]
    assert main(list(map(str, ["gguf", assistant / "model", path, *options]))) == 0
    text = " ".join(prose(2, documents=3))
    assert tokenize(path, text) == auto.encode(text)
    for question, answer in CHATS:
        prompt = auto.apply_chat_template([question], add_generation_prompt=True, tokenize=False)
        assert tokenize(path, prompt) == auto.encode(prompt)
        assert detokenize(path, auto.encode(answer["content"])) == answer["content"]
    # It renders the question with the template in the file.
    assert replies(path, [chat[0] for chat in CHATS]) == [(text, "stop") for text in ANSWERS.values()]


@pytest.mark.llama_cpp
@pytest.mark.parametrize("train", ["bpe"], indirect=True)
@pytest.mark.parametrize("saved_by", ["export", "save_pretrained"])
def test_the_converter_by_itself_adds_no_start_token_and_no_space(assistant, converter, saved_by, tmp_path):
    model, tok = shutil.copytree(assistant / "model", tmp_path / "model"), tk.load(assistant / "export")
    if saved_by == "export":
        tk.export(tok, model, overwrite=True)
    command = [sys.executable, converter, model, "--vocab-only", "--outfile", tmp_path / "model.gguf"]
    subprocess.run(command, check=True, capture_output=True)
    # save_pretrained leaves out tokenizer.model, where alone the converter finds the order of merges.
    words = " ".join(prose(2, documents=3)) if saved_by == "export" else "a"
    text = f"<|im_start|>{words}<|im_end|>{words}"
    assert tokenize(tmp_path / "model.gguf", text) == tok.encode(text, allowed_special="all")


def test_fill_mask_runs_with_berts_roles(train, tmp_path):
    tok = train(cls_token="[CLS]", sep_token="[SEP]", mask_token="[MASK]")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=tok.vocab_size, **sizes))
    fill = transformers.pipeline("fill-mask", model, tokenizer=str(tk.export(tok, tmp_path).folder))
    for guess in fill("The [MASK] is set."):
        assert guess["sequence"] == f"The{tok.decode([guess['token']])} is set."


def test_the_command_says_what_it_needs(assistant, converter, tmp_path, capsys):
    other = tk.train(tk.build_index(tk.ingest(LINES)), vocab_size=300).save(tmp_path / "other")
    for options, message in (
        (["--converter", tmp_path], "There is no"),
        (["--converter", converter, "--tokenizer", other], "other pieces"),
    ):
        assert main(list(map(str, ["gguf", assistant / "model", tmp_path / "a.gguf", *options]))) == 1
        assert message in capsys.readouterr().err and not (tmp_path / "a.gguf").exists()
