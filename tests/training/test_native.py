import random
import re
import subprocess

import pytest
from sentencepiece import SentencePieceProcessor

import tokenizer_kit as tk
from tokenizer_kit import KitError, OptionError
from tokenizer_kit.training.trainers import native

TYPES = ["bpe", "unigram", "char", "word"]
WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "lazy", "dogs", "SEP", "12", "x=1"]
LINES = [" ".join(random.Random(seed).choices(WORDS, k=8)) + "\n\t\tend\n" for seed in range(30)]
AWKWARD = [
    "if ok:\n\tgo()\r\n\n",
    "        return  1  ",
    "x\u00b2\uff0c\ufb01",
    "a\x00b \x00\x00\x00",
    "price <s>12</s> <eos> <0x41> <unk>",
    "<eos>",
    "SEP",
    "chart \u2585 here",
    "red<a,b>blue <two words>",
]


pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")


def train(texts=LINES, workdir=None, **options):
    index = tk.build_index(tk.ingest(texts, held_out=0, workdir=workdir))
    plain = {"model_type": "bpe", "vocab_size": 8000, "trainer": "sentencepiece", "max_piece_length": 16}
    tok = tk.train(index, **plain | options)
    notes = [note for note in tok.info["notes"] if not re.search("supports|no effect", note)]
    return tok, {name: tok.info[name] for name in ("bytes_offered", "bytes_used")} | {"notes": notes}


@pytest.mark.parametrize("model_type", TYPES)
def test_awkward_text_round_trips_in_stock_sentencepiece(model_type):
    symbols = ("<a,b>",) if model_type == "word" else ("<a,b>", "<two words>")
    tokens = {"user_symbols": symbols, "special_tokens": ["<c, d>", "SEP"]}
    tok, _ = train(LINES + AWKWARD * 3, model_type=model_type, **tokens)
    stock = SentencePieceProcessor(model_proto=tok.model)
    assert tok.model_type == model_type
    assert tok.pieces[:7] == ("<unk>", "<bos>", "<eos>", "<pad>", "<c, d>", "SEP", "<a,b>")
    assert (stock.unk_id(), stock.bos_id(), stock.eos_id(), stock.pad_id()) == (0, 1, 2, 3)
    assert [stock.encode(symbol) for symbol in symbols] == [[6], [7]][: len(symbols)]
    assert tok.vocab_size < 8000
    for text in [*AWKWARD, *LINES, "never seen \U0001f984 words"]:
        assert stock.decode(stock.encode(text)) == text
        assert not tok.special_ids & set(stock.encode(text))
    assert any("\t" in piece for piece in tok.pieces)
    assert any("\n" in piece for piece in tok.pieces)


def test_text_that_the_trainer_would_drop_is_learned():
    tok, sizes = train(["chart \u2585 here\n\n", "nul\x00byte"] * 5, byte_fallback=True)
    assert {"chart", "\u2585", "▁here", "\n\n", "nul", "byte"} <= set(tok.pieces)
    assert sizes == {"bytes_offered": 120, "bytes_used": 115, "notes": []}


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_a_line_past_the_trainers_limits_is_trained_on(model_type):
    line = "".join(random.Random(0).choices(WORDS[:8], k=20_000))
    tok, sizes = train([line], model_type=model_type, vocab_size=350)
    assert sizes == {"bytes_offered": len(line), "bytes_used": len(line), "notes": []}
    assert len(tok.encode(line)) < len(line) / 3


def test_a_word_model_counts_the_words_it_cannot_use():
    tok, sizes = train(["a " + "z" * 50 + " b"], model_type="word")
    assert sizes == {"bytes_offered": 54, "bytes_used": 3, "notes": []}
    assert tok.tokenize("a b") == ["a", "▁b"]
    assert train(["z" * 50 + " " + "y" * 50], model_type="word")[1]["bytes_used"] == 0


@pytest.mark.parametrize("model_type", TYPES)
@pytest.mark.parametrize("options", [{}, {"character_coverage": 1.0}])
def test_a_small_size_is_refused_with_the_smallest_that_works(model_type, options):
    with pytest.raises(OptionError, match="too small") as refusal:
        train(model_type=model_type, vocab_size=200, **options)
    smallest = int(re.search(r"works is (\d+)", str(refusal.value))[1])
    tok, _ = train(model_type=model_type, vocab_size=smallest, **options)
    assert tok.vocab_size == smallest
    assert tok.decode(tok.encode(LINES[0])) == LINES[0]
    with pytest.raises(OptionError):
        train(model_type=model_type, vocab_size=smallest - 1, **options)


def test_without_byte_fallback_no_character_is_lost_silently():
    tok, figures = train([*LINES, *AWKWARD, "é"], byte_fallback=False)
    assert r"no piece: 1, such as '\x00'" in figures["notes"][0]
    for text in [*AWKWARD, "é"]:
        assert (tok.unk_id in tok.encode(text)) == ("\0" in text)
    _, figures = train(model_type="word", byte_fallback=False, vocab_size=5)
    assert "word outside the vocabulary" in figures["notes"][0]


def test_normalization_lives_in_the_model():
    rule = {"normalization": "nfkc_cf", "dummy_prefix": True, "remove_extra_whitespace": True}
    tok, _ = train(["\ufb01NE   day"] * 3, **rule)
    assert tok.tokenize(" Fine  DAY ") == ["▁fine", "▁day"]


@pytest.mark.parametrize(
    "options",
    [
        {"user_symbols": ["<two words>"], "model_type": "word"},
        {"special_tokens": ["<eos>"]},
    ],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(OptionError):
        train(**options)


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_the_model_is_the_same_in_any_folder(model_type, tmp_path, capsys):
    tok, _ = train(model_type=model_type)
    assert "trainer_spec" not in capsys.readouterr().err
    assert train(model_type=model_type, workdir=tmp_path, verbose=True)[0].model == tok.model
    assert "trainer_spec" in capsys.readouterr().err
    assert "trainer_spec" in (tmp_path / "log.txt").read_text(encoding="utf-8")
    assert not list(tmp_path.rglob("texts.jsonl"))


def test_a_crash_of_the_trainer_is_an_error_with_its_cause(tmp_path, monkeypatch):
    script = tmp_path / "crash.py"
    script.write_text("import os; print('Check failed: no luck', flush=True); os._exit(134)")
    monkeypatch.setattr(native, "_CHILD", script)
    with pytest.raises(KitError, match="status 134: Check failed: no luck"):
        train(workdir=tmp_path / "work")


def test_an_interrupt_kills_the_trainer(tmp_path, monkeypatch):
    script = tmp_path / "slow.py"
    script.write_text("import time; print('working', flush=True); time.sleep(60)")
    children = []

    class Watched(subprocess.Popen):
        def __enter__(self):
            children.append(self)
            return self

    def interrupt(workdir, message):
        raise KeyboardInterrupt

    monkeypatch.setattr(native, "_CHILD", script)
    monkeypatch.setattr(native, "log", interrupt)
    monkeypatch.setattr(native, "Popen", Watched)
    with pytest.raises(KeyboardInterrupt):
        train(workdir=tmp_path / "work")
    assert children[0].returncode not in (None, 0)
