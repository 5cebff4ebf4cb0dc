"""Nothing of a text is lost unsaid, and nothing of a trainer's machine is passed on."""

import io
import json
import random
from dataclasses import replace

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers

import tokenizer_kit as tk
from tests.texts import prose
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.batches import as_texts
from tokenizer_kit.tokenizer.building import from_vocabulary
from tokenizer_kit.tokenizer.formats.json_writer import gaps, tokenizer_json
from tokenizer_kit.tokenizer.formats.sentencepiece import compiled
from tokenizer_kit.tokenizer.losses import dropped_bytes
from tokenizer_kit.tokenizer.vocabulary import ESCAPES, ESCAPING

OPTIONS = {"vocab_size": 330, "byte_fallback": True, "minloglevel": 2, "max_sentence_length": 10**6}


@pytest.mark.parametrize("byte_level", [True, False])
def test_what_a_vocabulary_lacks_and_drops_is_counted(byte_level):
    made = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]))
    made.add_tokens(["ba"])
    if byte_level:
        made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = as_texts(["\x04", "ab\x04\x04ba", "é", ""])[1:]
    assert dropped_bytes(tk.load(made), texts) == (4 if byte_level else 3)
    made.model.unk_token = "a"
    assert dropped_bytes(tk.load(made), texts) == 0


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
@pytest.mark.parametrize("prefix", [False, True])
@pytest.mark.parametrize("symbols", [[], ["<▁>"]])
def test_a_literal_space_mark_comes_back_from_the_tokenizer_json(model_type, prefix, symbols):
    from transformers import PreTrainedTokenizerFast

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(prose(1)),
        model_writer=(model := io.BytesIO()),
        **OPTIONS | {"model_type": model_type, "user_defined_symbols": symbols, "hard_vocab_limit": False},
    )
    escaping = replace(
        tk.load(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())).definition,
        normalizer=replace(compiled(ESCAPES), name=ESCAPING, dummy_prefix=prefix),
        denormalizer=replace(compiled({b: a for a, b in ESCAPES.items()}), escape_spaces=False),
    )
    stock = sentencepiece.SentencePieceProcessor(model_proto=from_vocabulary(escaping).native)
    theirs = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(tokenizer_json(escaping)))
    )
    rng, parts = random.Random(0), ["▁", " ", "a", "\ufdd0", "\ufdd1", "\ufdd2", "\u0301", *symbols]
    for text in ("".join(rng.choices(parts, k=rng.randrange(9))) for _ in range(300)):
        assert theirs.encode(text) == (ids := stock.encode(text))
        assert theirs.decode(ids) == stock.decode(ids) == text.replace("<▁>", "< >")
    assert not list(gaps(escaping))


def test_a_byte_that_is_also_the_padding_token_comes_back():
    made = kinds.byte_level()
    made.add_special_tokens(["!"])
    tok = tk.load(made)
    assert tok.decode(tok.encode("Hi!")) == "Hi!" == tok.decode_batch(tok.encode_batch(["Hi!"]))[0]


def test_a_trainers_paths_are_not_saved_or_exported(tmp_path):
    (private := tmp_path / "secret-project").mkdir()
    (private / "text.txt").write_text("\n".join(prose(1)), "utf-8")
    (private / "rules.tsv").write_text("41\t61\n")
    paths = {"input": "text.txt", "model_prefix": "m", "normalization_rule_tsv": "rules.tsv"}
    paths = {key: str(private / name) for key, name in paths.items()}
    sentencepiece.SentencePieceTrainer.train(model_type="bpe", **OPTIONS | paths)
    tok = tk.load(private / "m.model")
    assert b"secret-project" in tok.native
    for folder in (
        tok.save(tmp_path / "saved"),
        tk.export(tok, tmp_path / "out", allow_differences=True).folder,
    ):
        assert not [file for file in folder.iterdir() if b"secret-project" in file.read_bytes()]
        copy = tk.load(tk.load(folder).save(tmp_path / f"{folder.name}-again"))
        assert (copy.checksum, copy.encode("An Ant")) == (tok.checksum, tok.encode("an ant"))
