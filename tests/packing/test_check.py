"""Packed data knows which tokenizers it is valid for."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.building import from_file, from_vocabulary
from tokenizer_kit.tokenizer.formats.sentencepiece import compiled
from tokenizer_kit.tokenizer.roles import with_roles

STORED = Path(__file__).parents[1] / "formats" / "version-1"
TEXTS = [*prose(1), "Only the last text holds Oslo and <mark>."]


def rename(tok, names):
    own = tok.definition
    return from_vocabulary(replace(own, names=tuple(names.get(name, name) for name in own.names)))


def add(tok, name, kind="user"):
    return from_vocabulary(tok.definition.with_entries([(name, kind, 0.0)]))


def swap_ids(tok):
    one, other = tok.definition.named("normal")[10], tok.definition.named("normal")[-1]
    return rename(tok, {one: other, other: one})


def fold_case(tok):
    own = tok.definition
    return from_vocabulary(
        replace(own, normalizer=replace(compiled("nfkc_cf"), dummy_prefix=own.normalizer.dummy_prefix))
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    corpus = corpus_of(folder, {"text": TEXTS})
    tok = tk.train(tk.build_index(corpus), vocab_size=400, special_tokens=["<slot>"])
    (folder / "passages.tsv").write_text(
        "".join(f"{n}\t{' '.join(t.split())}\n" for n, t in enumerate(TEXTS))
    )
    records = tk.pack_retrieval(tok, folder / "records", passages=folder / "passages.tsv")
    return tok, corpus, {"packed": tk.pack(tok, corpus, folder / "packed"), "records": records}


@pytest.mark.parametrize("kind", ["packed", "records"])
def test_data_is_valid_by_meaning_and_examples_follow(made, kind, tmp_path):
    tok, data = made[0], made[2][kind]
    tk.export(tok, tmp_path)
    same = [tok, tmp_path / "tokenizer.json", rename(tok, {"<slot>": "<think>"})]
    for other in [*same, add(tok, "<absent>"), add(tok, "<mark>", "control")]:
        assert data.check(other).empty
        assert data.examples(other).equals(data.examples(tok))
    changed = {"id": swap_ids(tok), "normalizer": fold_case(tok), "added_token": add(tok, "<mark>")}
    for what, other in (changed | {"role": with_roles(tok, {"eos_token": "<slot>"})}).items():
        assert what in set(data.check(other)["what"])
        with pytest.raises(tk.OptionError, match="another tokenizer"):
            data.examples(other)


def test_a_role_counts_only_where_it_was_written(made, tmp_path):
    tok, corpus, data = made
    other = with_roles(tok, {"pad_token": "<slot>"})
    assert data["packed"].check(other).empty
    padded = tk.pack(tok, corpus, tmp_path, format="parquet", sequence_length=64, packing="best_fit")
    assert padded.check(other)["what"].tolist() == ["role"]


def test_a_new_special_token_counts_where_the_text_could_spell_it(made, tmp_path):
    packed = tk.pack(made[0], made[1], tmp_path, allowed_special="all")
    assert packed.check(add(made[0], "<absent>", "control")).empty
    assert len(packed.check(add(made[0], "<mark>", "control")))


def test_an_added_token_is_found_in_text_that_was_lower_cased(made, tmp_path):
    spec = json.loads(kinds.wordpiece().to_str())
    spec["normalizer"]["lowercase"] = True
    tok = from_file("huggingface", json.dumps(spec).encode())
    packed = tk.pack(tok, made[1], tmp_path)
    assert [len(packed.check(add(tok, name))) for name in ("Oslo", "Lososol")] == [1, 0]


def test_chats_depend_on_their_template_and_on_the_flags_of_its_markers(made, tmp_path):
    markers = ["<|im_start|>", "<|im_end|>", "<slot>"]
    tok = tk.train(tk.build_index(made[1]), vocab_size=300, model_type="byte_bpe", special_tokens=markers)
    chats = tk.pack_chats(tok, [{"prompt": "Hi", "completion": "Hello"}], tmp_path, chat_template="chatml")

    def strip_after(name):
        spec = json.loads(tok.native)
        next(one for one in spec["added_tokens"] if one["content"] == name)["rstrip"] = True
        return from_file(tok.kind, json.dumps(spec).encode(), tok.info)

    def set_template(source):
        return from_file(tok.kind, tok.native, replace(tok.settings, chat_template=source).put_in(tok.info))

    assert chats.check(strip_after("<slot>")).empty
    assert chats.check(strip_after("<|im_end|>"))["what"].tolist() == ["added_token"]
    assert chats.check(set_template(chats.manifest["settings"]["chat_template"])).empty
    assert chats.check(set_template("{{ messages[0].content }}"))["what"].tolist() == ["chat_template"]


@pytest.mark.parametrize("kind", ["packed", "records"])
def test_data_of_version_1_is_judged_by_a_sample(kind):
    tok, data = tk.load(STORED / "tokenizer"), getattr(tk, f"open_{kind}")(STORED / kind)
    with warnings.catch_warnings(action="error"):
        assert data.check(tok).empty
    for other in STORED / "export" / "tokenizer.json", add(tok, "<absent>"):
        with pytest.warns(tk.KitWarning, match="swapped ids can go unseen"):
            assert data.check(other).empty
            assert len(data.examples(other))
    swapped = rename(tok, {"h": "▁", "▁": "h"})
    smaller = from_vocabulary(tok.definition.keeping(range(tok.vocab_size - 50)))
    for other in swapped, smaller, with_roles(tok, {"eos_token": "<pad>"}):
        assert len(data.check(other))
