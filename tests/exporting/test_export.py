"""Exports, judged by the libraries that load them."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece
import tokenizers

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit.exporting.for_tokenizers import _kind
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer

CASES = ["red<m>blue", "<m>blue", "red <m> blue", "<m>", "<m><0x41>", " red", "    go()\n", "p\u2581q", *HARD]
CASES += ["z" * length for length in range(1, 10)]
TEXTS = [*prose(1), *(f"red zz zzz zzzzz blue a--b a---b\n    go({n})\n" for n in range(40))]
TEMPLATE = "{% for m in messages %}{{ bos_token }}{{ m.content }}{{ eos_token }}{% endfor %}"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    texts = [*TEXTS, *(f"private{n} words" for n in range(20))]
    return corpus_of(tmp_path_factory.mktemp("corpus"), {"<b>|web": texts}, held_out=0.2)


def train(corpus, **options):
    rule = ("normalization", "dummy_prefix", "remove_extra_whitespace", "user_symbols")
    index = tk.build_index(corpus, **{name: options.pop(name) for name in rule if name in options})
    return tk.train(index, **{"vocab_size": 450, **options})


@pytest.fixture(scope="module")
def tok(corpus):
    return train(corpus)


@pytest.fixture
def folder(tok, tmp_path):
    return tk.export(tok, tmp_path / "out").folder


def auto(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_loaders_agree(folder, texts):
    stock = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    fast, loaded = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")), auto(folder)
    fast.encode_special_tokens = True
    expected = stock.encode(texts)
    assert [encoding.ids for encoding in fast.encode_batch_fast(texts)] == expected
    assert loaded(texts, split_special_tokens=True)["input_ids"] == expected
    assert len(loaded) == stock.vocab_size()
    for ids in expected[:100]:
        if stock.unk_id() not in ids:
            assert fast.decode(ids) == loaded.decode(ids) == stock.decode(ids)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"user_symbols": ["<m>", "<two words>"]},
        {"user_symbols": ["<m>"], "dummy_prefix": True},
        {"user_symbols": ["<m>"], "dummy_prefix": True, "remove_extra_whitespace": True},
        {"remove_extra_whitespace": True, "byte_fallback": False, "vocab_size": 200},
    ],
    ids=str,
)
def test_three_libraries_agree(corpus, tmp_path, options):
    result = tk.export(train(corpus, **options), tmp_path, corpus=corpus)
    assert result.summary()["texts"][1] == len(list(corpus.texts("held_out"))) > 0
    assert_loaders_agree(tmp_path, [*CASES, "a <two words> b", *prose(2, 5)])
    assert tk.verify(tmp_path).loaders[:2] == ("sentencepiece", "tokenizers")  # and llama.cpp, if it is here


def test_unigram_differs_in_ties_at_most(corpus, tmp_path):
    tok = train(corpus, model_type="unigram", vocab_size=400, user_symbols=["<m>"], dummy_prefix=True)
    result = tk.export(tok, tmp_path, corpus=corpus, allow_differences=True)
    assert {difference.kind for difference in result.differences} <= {"tie"}
    assert_loaders_agree(tmp_path, ["red<m>blue", "<m>blue", "red <m> blue", " red", "<0x41> <eos>"])
    stock = sentencepiece.SentencePieceProcessor(model_proto=tok.model)
    one, two = (stock.piece_to_id(piece) for piece in ("-", "--"))
    assert _kind(tok, [two, two, one], [one, two, two], False) == "tie"
    assert _kind(tok, [two, two, one], [one] * 5, False) == "ids"


def test_a_difference_is_an_error_that_keeps_the_earlier_export(corpus, folder):
    before, nfkc = contents(folder), train(corpus, normalization="nfkc")
    for target in (folder, folder.parent / "new"):
        with pytest.raises(tk.InputError, match=r"(?s)allow_differences.*\\u1112\\u1161\\u11ab"):
            tk.export(nfkc, target, overwrite=True)
    assert contents(folder) == before
    assert list(folder.parent.iterdir()) == [folder]
    result = tk.export(nfkc, folder, overwrite=True, allow_differences=True)
    assert [(each.kind, each.text) for each in result.differences] == [("ids", "\u1112\u1161\u11ab")]
    assert "disagree" in (folder / "README.md").read_text(encoding="utf-8")
    assert tk.verify(folder).probes > 30


def test_a_failed_move_is_undone(tok, folder):
    (folder / "contract.json").unlink()
    (folder / "contract.json").mkdir()
    before = (folder / "tokenizer_config.json").read_bytes()
    with pytest.raises(tk.StorageError, match=r"contract\.json is a folder"):
        tk.export(tok, folder, chat_template=TEMPLATE, overwrite=True)
    assert (folder / "tokenizer_config.json").read_bytes() == before


@pytest.mark.parametrize("name", ["README.md", "chat_template.jinja"])
def test_only_overwrite_replaces_an_edited_or_foreign_file(tok, folder, name):
    (folder / "weights.bin").write_bytes(b"1")
    before = contents(folder)
    assert "no corpus was given" in str(tk.export(tok, folder))
    (folder / name).write_bytes(b"mine")
    with pytest.raises(tk.StorageError, match=f"{name}.*overwrite=True"):
        tk.export(tok, folder)
    assert contents(folder) == before | {name: b"mine"}
    tk.export(tok, folder, overwrite=True)
    assert contents(folder) == before


def test_a_url_is_no_folder(tok, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tk.KitError, match="URL"):
        tk.export(tok, "s3://bucket/out")
    assert not list(tmp_path.iterdir())


def test_an_export_loads_and_holds_no_corpus_text_or_path(tok, corpus, tmp_path):
    tk.export(tok, tmp_path, corpus=corpus)
    loaded = tk.load(tmp_path)
    assert (loaded.checksum, loaded.info) == (tok.checksum, tok.info)
    assert [loaded.decode(loaded.encode(text)) for text in HARD] == HARD
    for secret in (str(tmp_path), str(corpus.workdir), *(text[:40] for text in corpus.texts("held_out"))):
        assert not any(secret.encode() in data for data in contents(tmp_path).values())
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "\n    <b>|web " in card and r"sources \<b>|web." in card


def test_a_chat_template_gets_its_control_ids(tok, tmp_path):
    tk.export(tok, tmp_path, chat_template=TEMPLATE)
    loaded = auto(tmp_path)
    chat = loaded.apply_chat_template([{"role": "user", "content": "red blue"}])
    assert chat["input_ids"] == tok.encode("red blue", bos=True, eos=True)
    assert loaded("a <eos>", split_special_tokens=True)["input_ids"] == tok.encode("a <eos>")
    with pytest.raises(tk.OptionError, match="Jinja source"):
        tk.export(tok, tmp_path, chat_template="chat.jinja")


@pytest.mark.parametrize("name", ["tokenizer.model", "tokenizer.json", "contract.json", "added_tokens.json"])
def test_verify_names_a_swapped_or_added_file(folder, tmp_path, name):
    copy = Path(shutil.copytree(folder, tmp_path / "copy"))
    assert tk.verify(copy).folder == copy
    (copy / name).write_text("{}")
    with pytest.raises(tk.StorageError, match=name):
        tk.verify(copy)


def test_verify_notices_a_library_that_changed(folder, monkeypatch):
    monkeypatch.setattr(sentencepiece.SentencePieceProcessor, "Encode", lambda self, text: [7])
    with pytest.raises(tk.StorageError, match="sentencepiece on ' red'"):
        tk.verify(folder)


def test_verify_refuses_what_is_no_export(tok, tmp_path):
    for path in (tmp_path / "absent", tmp_path, tok.save(tmp_path / "saved")):
        with pytest.raises(tk.InputError, match="not a finished export"):
            tk.verify(path)


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
@pytest.mark.parametrize("name", ["char", "vocab.json", "vocab.txt", "out/tokenizer.json"])
def test_other_kinds_get_their_native_file(corpus, folder, tmp_path, name):
    (tmp_path / "vocab.json").write_text('{"<pad>": 0, "<unk>": 1, "r": 2, "e": 3, "d": 4}')
    (tmp_path / "vocab.txt").write_text("<unk>\n<pad>\n<sos>\n<eos>\nred\n")
    other = train(corpus, model_type=name) if name == "char" else tk.load(tmp_path / name)
    tk.export(other, folder, corpus=corpus, overwrite=True)
    assert len(contents(folder)) == 5 + (other.kind == "huggingface")
    assert tk.verify(folder).loaders[0] == other.kind
    probes = json.loads((folder / "contract.json").read_bytes())["probes"]
    assert all(other.encode(probe["text"]) == probe["ids"] for probe in probes)


def test_the_card_names_a_loader_that_ignores_a_models_configuration(tok, folder):
    from transformers import PreTrainedTokenizerFast

    (folder / "config.json").write_text('{"model_type": "qwen2"}')
    rows = PreTrainedTokenizerFast.from_pretrained(folder)(CASES, split_special_tokens=True)
    assert rows["input_ids"] == list(map(tok.encode, CASES))
    assert "PreTrainedTokenizerFast" in (folder / "README.md").read_text(encoding="utf-8")


def stock(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        **{"model_type": "bpe", "normalization_rule_name": "identity", "vocab_size": 150} | options,
        minloglevel=2,
    )
    return SentencePieceTokenizer(model.getvalue())


@pytest.mark.parametrize("remove", [False, True])
def test_whitespace_as_a_suffix(tmp_path, remove):
    tk.export(stock(treat_whitespace_as_suffix=True, remove_extra_whitespaces=remove), tmp_path)
    assert_loaders_agree(tmp_path, [*CASES, "\u2581", "red \u2581 ", "  ", *prose(2, 5)])
    assert tk.load(tmp_path / "tokenizer.json").encode_with_offsets("red blue")[1][-1][1] == 8


def test_what_tokenizer_json_cannot_hold_is_refused_though_no_probe_shows_it(tmp_path):
    (tmp_path / "rules.tsv").write_text("51 51\t71\n")
    proto = stock().proto
    proto.pieces.add(piece="<spare0>", type="UNUSED")
    tk.export(SentencePieceTokenizer(proto.SerializeToString()), tmp_path / "harmless")
    next(piece for piece in reversed(proto.pieces) if len(piece.piece) == 2).type = "UNUSED"
    models = {
        "unused pieces": SentencePieceTokenizer(proto.SerializeToString()),
        "denormalization": stock(denormalization_rule_tsv=tmp_path / "rules.tsv"),
    }
    for cause, model in models.items():
        with pytest.raises(tk.InputError, match=f"{cause}.*allow_differences"):
            tk.export(model, tmp_path / cause)
        tk.export(model, tmp_path / cause, allow_differences=True)
        assert cause in (tmp_path / cause / "README.md").read_text(encoding="utf-8")
        assert tk.verify(tmp_path / cause).probes > 30


def test_a_foreign_trainers_paths_are_not_exported(tmp_path):
    proto = stock().proto
    proto.trainer_spec.input.append("/home/ann/secret.txt")
    proto.trainer_spec.model_prefix = "/home/ann/model"
    (tmp_path / "a.model").write_bytes(proto.SerializeToString())
    folder = tk.export(tmp_path / "a.model", tmp_path / "out").folder
    assert tk.verify(folder).probes and not any(b"/home/ann" in data for data in contents(folder).values())


def test_overlapping_unigram_symbols_are_noticed(tmp_path):
    with pytest.raises(tk.InputError, match=r"ids \(probes\) 'abab'"):
        tk.export(stock(model_type="unigram", user_defined_symbols=["ab", "aba"]), tmp_path)


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
def test_a_word_model_keeps_its_spaces(corpus, tmp_path):
    tk.export(train(corpus, model_type="word"), tmp_path, corpus=corpus)
    assert tk.verify(tmp_path).loaders == ("sentencepiece",)
    text, theirs = "red unheard of", sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    assert theirs.decode(tk.load(tmp_path).encode(text)) == text


def test_the_librarys_other_ids_for_a_tokenizer_json_are_stated_and_verified(tmp_path, monkeypatch):
    made = kinds.unigram()
    made.enable_truncation(2)
    source = kinds.written(made, tmp_path)
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes())
    folder = tk.export(source, tmp_path / "out").folder
    assert "tokenizers found a control id" in (folder / "README.md").read_text(encoding="utf-8")
    probes = {probe["text"]: probe for probe in json.loads((folder / "contract.json").read_bytes())["probes"]}
    assert probes["<s>"]["tokenizers"]["ids"] == [1] != probes["<s>"]["ids"]
    assert "tokenizers" not in probes["zzzzz"]
    assert tk.verify(folder).loaders == ("huggingface", "tokenizers")
    monkeypatch.setattr("tokenizer_kit.exporting.contract.open_json", lambda _: kinds.wordpiece())
    with pytest.raises(tk.StorageError, match="tokenizers on"):
        tk.verify(folder)
    assert "the same ids" in str(tk.export(kinds.written(kinds.byte_level(), tmp_path), tmp_path / "same"))


@pytest.mark.shared
def test_three_libraries_agree_on_ntrex(shared, tmp_path):
    paths = sorted((shared / "ntrex").glob("newstest*.txt"))
    lines = [line for path in paths for line in path.read_text(encoding="utf-8").split("\n")]
    tok = train(corpus_of(tmp_path, {"news": lines[::20]}), vocab_size=3000)
    assert_loaders_agree(tk.export(tok, tmp_path / "out").folder, lines[::4])


@pytest.mark.hub
@pytest.mark.parametrize(
    "where", ["google-t5/t5-small:spiece.model", "FacebookAI/xlm-roberta-base:sentencepiece.bpe.model"]
)
def test_models_made_elsewhere(where, tmp_path):
    from huggingface_hub import hf_hub_download

    result = tk.export(hf_hub_download(*where.split(":")), tmp_path, allow_differences=True)
    assert {each.text for each in result.differences if each.kind == "ids"} <= {"\u1112\u1161\u11ab"}
    assert not [each for each in result.differences if each.kind == "decoded"]
    assert_loaders_agree(tmp_path, ["  The ferry leaves  at 07:45. ", "x\u00b2\uff0c\ufb01 Köln"])


def test_a_receiving_project_may_run_ruff_format(folder):
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "--check", "README.md"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.stdout.strip() == "1 file already formatted"


def test_the_card_says_whose_text_its_figures_are_about(tok, corpus, tmp_path):
    other = corpus_of(tmp_path, {"elsewhere": prose(4)}, held_out=0.2)
    for name, given, words in (
        ("own", corpus, "the corpus above"),
        ("other", other, "not recorded.*elsewhere"),
    ):
        folder = tk.export(tok, tmp_path / name, corpus=given).folder
        assert re.search(
            f"`held_out` is text of.*{words}", (folder / "README.md").read_text(encoding="utf-8")
        )


def test_the_cards_figures_leave_out_text_that_the_tokenizer_has_seen(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    whole, split = (
        tk.ingest(tmp_path / "a.jsonl", held_out=share, workdir=tmp_path / "work") for share in (0, 0.3)
    )
    result = tk.export(train(whole), tmp_path / "out", corpus=split)
    assert result.summary()["origin"].tolist() == ["probes"]
    seen = len(list(split.texts("held_out")))
    assert f"trained on them: {seen}." in (result.folder / "README.md").read_text(encoding="utf-8")
