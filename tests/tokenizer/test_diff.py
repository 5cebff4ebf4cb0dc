"""`diff` names each change in meaning, and no change of form."""

import json
import pickle
import random
from dataclasses import replace

import pytest
import tokenizers

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit.tokenizer.building import from_file, from_vocabulary
from tokenizer_kit.tokenizer.formats.json_steps import added_token, merges_of, with_frame
from tokenizer_kit.tokenizer.formats.sentencepiece import compiled
from tokenizer_kit.tokenizer.settings import Settings

TEXTS = [*prose(1, documents=20), *HARD, "Oslo CAFÉ"]
JSON = {name: getattr(kinds, name) for name in ("byte_level", "wordpiece", "unigram", "merging_bpe")}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    index = tk.build_index(corpus_of(tmp_path_factory.mktemp("diff"), {"text": prose(1)}))
    made = {name: tk.train(index, vocab_size=400, model_type=name) for name in ("bpe", "byte_bpe")}
    made["unigram"] = tk.train(index, vocab_size=330, model_type="unigram")
    made["symbols"] = tk.train(index, vocab_size=400, user_symbols=["<PRE>"])
    return made


def load_spec(spec, **settings):
    return from_file("huggingface", json.dumps(spec).encode(), Settings(**settings).as_info())


def change_json(part, spec, pick):
    """Changes `spec`, and returns the settings of the changed tokenizer, or None if it has no such part."""
    model, tok = spec["model"], load_spec(spec)
    vocab, ordinary = model["vocab"], [id for id, kind in enumerate(tok.piece_kinds) if kind == "normal"]
    one, other = pick.sample(ordinary, 2)
    special = [token["content"] for token in spec["added_tokens"] if token["id"] != tok.unk_id]
    match part:
        case "id" if isinstance(vocab, list):
            vocab[one], vocab[other] = vocab[other], vocab[one]
        case "id":
            vocab[tok.pieces[one]], vocab[tok.pieces[other]] = other, one
        case "piece" if isinstance(vocab, list):
            vocab[one][0] += "qq"
        case "piece":
            vocab["qq"] = len(vocab)
        case "merge" if "merges" in model:
            del model["merges"][pick.randrange(len(model["merges"]) - 1)]
        case "score" if isinstance(vocab, list):
            vocab[one][1] -= 0.01
        case "added_token" if pick.random() < 0.5:
            spec["added_tokens"].append(added_token("etao", id=tok.vocab_size))
        case "added_token":
            pick.choice(spec["added_tokens"])[pick.choice(["lstrip", "rstrip", "single_word"])] = True
        case "normalizer":
            steps = [{"type": pick.choice(["Lowercase", "NFKC", "NFD"])}, *filter(None, [spec["normalizer"]])]
            spec["normalizer"] = {"type": "Sequence", "normalizers": steps}
        case "splitter":
            steps = [{"type": "Digits", "individual_digits": True}, *filter(None, [spec["pre_tokenizer"]])]
            spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
        case "decoder":
            spec["decoder"] = {"type": "Sequence", "decoders": [spec["decoder"], {"type": "Fuse"}]}
        case "template":
            spec |= with_frame(spec, ((tok.piece_ids[pick.choice(special)],) * 2, (), ()), tok.pieces)
        case "role":
            others = [name for name in special if name != tok.role_tokens["eos"]]
            return {"roles": roles_of(tok) | {"eos": pick.choice(others)}}
        case "chat_template":
            return {"chat_template": "{{ messages[1] }}"}
        case "model" if "byte_fallback" in model:
            model["byte_fallback"] = not model["byte_fallback"]
        case "setting":
            spec["truncation"] = {"max_length": 5, "strategy": "LongestFirst", "stride": 0}
        case _:
            return None
    return {}


@pytest.mark.parametrize("family", ["unigram", "merging_bpe"])
def test_an_unknown_token_that_plain_text_can_spell_is_a_change(family):
    spec = json.loads(JSON[family]().to_str())
    a = load_spec(spec)
    next(token for token in spec["added_tokens"] if token["id"] == a.unk_id)["special"] = False
    b, text = load_spec(spec), a.pieces[a.unk_id]
    assert a.encode(text) != b.encode(text)
    assert tk.diff(a, b).to_numpy().tolist() == [["added_token", text, "special", "user", True]]


def roles_of(tok):
    return dict.fromkeys(["bos", "eos", "pad", "sep"]) | tok.role_tokens


def assert_named(a, b, part):
    table = tk.diff(a, b, TEXTS)
    assert set(table["what"]) == {part}, table
    assert len(table) == (2 if part == "id" else 1), table
    unequal = [text for text in TEXTS if a.encode(text) != b.encode(text)]
    assert table.attrs["share"] == len(unequal) / len(TEXTS)
    assert not unequal or (table["changes_ids"].any() and "cannot" in table.attrs["verdict"])
    assert not unequal or table.attrs["example"]["text"] == min(unequal, key=len)


@pytest.mark.parametrize("family", JSON)
def test_one_seeded_change_to_a_tokenizer_json_is_named_and_no_other(family):
    text = JSON[family]().to_str()
    parts = "id piece merge score added_token normalizer splitter decoder template role chat_template"
    for seed, part in enumerate([*parts.split(), "model", "setting"] * 2):
        spec, settings = json.loads(text), {"chat_template": "{{ messages[0] }}"}
        settings["roles"] = roles_of(load_spec(spec))
        a = load_spec(spec, **settings)
        if (changed := change_json(part, spec, random.Random(seed))) is not None:
            assert_named(a, load_spec(spec, **settings | changed), part)


def swap(values, one, other):
    return tuple(values[{one: other, other: one}.get(at, at)] for at in range(len(values)))


@pytest.mark.parametrize("family", ["bpe", "unigram", "symbols"])
@pytest.mark.parametrize("seed", range(2))
def test_one_seeded_change_to_a_model_is_named_and_no_other(trained, family, seed):
    a, own = trained[family], trained[family].definition
    ids = [id for id, name in enumerate(own.names) if own.kinds[id] == "normal" and len(name) > 1]
    one, other = random.Random(seed).sample(ids[1:], 2)
    raised = (*own.scores[:one], max(own.scores) + 1, *own.scores[one + 1 :])
    changes = {
        "id": replace(own, names=swap(own.names, one, other), scores=swap(own.scores, one, other)),
        "piece": own.with_pieces([b"qq"]),
        "score" if family == "unigram" else "merge": replace(own, scores=raised),
        "added_token": own.with_entries([("etao", "user", 0.0)]),
        "role": replace(own, roles={**own.roles, "eos": a.pad_id}),
    }
    for part, changed in changes.items():
        assert_named(a, from_vocabulary(changed), part)
    plain = replace(own, normalizer=compiled("nfkc"))
    folded = replace(own, normalizer=compiled("nfkc_cf"))
    assert_named(from_vocabulary(plain), from_vocabulary(folded), "normalizer")
    assert_named(
        from_vocabulary(plain), from_vocabulary(replace(plain, denormalizer=compiled("nfkc"))), "decoder"
    )


@pytest.mark.parametrize("seed", range(3))
def test_one_seeded_change_to_a_character_vocabulary_is_named_and_no_other(seed):
    def load_list(names):
        return from_file("character", json.dumps({name: id for id, name in enumerate(names)}).encode())

    names = ("<pad>", "<unk>", *" etaoinshr")
    one, other = random.Random(seed).sample(range(2, len(names)), 2)
    a = load_list(names)
    assert_named(a, load_list(swap(names, one, other)), "id")
    assert_named(a, load_list([*names[:one], "Q", *names[one + 1 :]]), "piece")
    assert_named(a, load_list(names[:-1]), "piece")


def test_changes_to_a_rank_file_and_to_lists_are_named(trained, tmp_path):
    tk.export(trained["byte_bpe"], tmp_path)
    a, b = (tk.load(tmp_path / "tokenizer.tiktoken", split_rule=rule) for rule in ("gpt2", "cl100k"))
    assert_named(a, b, "splitter")
    assert_named(a, from_vocabulary(replace(a.definition, names=swap(a.pieces, 300, 320))), "id")
    words = [from_file("whitespace", b"<unk>\n" + lines) for lines in (b"a\nb", b"b\na", b"a\nc")]
    assert_named(words[0], words[1], "id")
    assert_named(words[0], words[2], "piece")


@pytest.mark.parametrize("family", ["bpe", "unigram", "symbols", "byte_bpe"])
def test_no_other_format_has_a_row_that_changes_an_id(trained, family, tmp_path):
    tok, folder = trained[family], tmp_path / "export"
    files = tk.export(tok, folder).files
    assert tk.diff(tok, tok.save(tmp_path / "saved")).empty
    assert tk.diff(tok, folder).empty
    copies = [
        folder / name for name in ("tokenizer.model", "tokenizer.json", "tokenizer.gguf") if name in files
    ]
    copies.append(live := tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))
    if family == "byte_bpe":
        special = json.loads((folder / "manifest.json").read_bytes())["tiktoken"]["special_tokens"]
        ranks = tk.load(folder / "tokenizer.tiktoken", split_rule="qwen35", special_tokens=special)
        pairs = tk.load(live.model.save(str(tmp_path))[0], split_rule="qwen35")
        tk.export(ranks, tmp_path / "again")
        copies += [ranks, pairs, tmp_path / "again" / "tokenizer.json"]
    for copy in copies:
        for table in tk.diff(tok, copy, TEXTS), tk.diff(copy, tok):
            assert not table["changes_ids"].any(), table
            assert " can be used" in table.attrs["verdict"]


def test_a_rank_file_differs_from_a_list_that_lacks_a_merge(trained, tmp_path):
    tk.export(tok := trained["byte_bpe"], tmp_path)
    spec = json.loads(tok.native)
    spec["model"] |= {"merges": merges_of(spec["model"])[:-1], "ignore_merges": False}
    table = tk.diff(tk.load(tmp_path / "tokenizer.tiktoken", split_rule="qwen35"), load_spec(spec))
    assert table[table["changes_ids"]]["what"].tolist() == ["model", "merge"]


def test_the_escape_that_a_gguf_lacks_changes_the_ids_of_texts_that_need_it(trained, tmp_path):
    tk.export(trained["bpe"], tmp_path)
    table = tk.diff(trained["bpe"], tmp_path / "tokenizer.gguf")
    assert "unless it holds a literal U+2581" in table.attrs["verdict"]
    assert tk.diff(trained["bpe"], tmp_path / "tokenizer.gguf", ["p\u2581q"])["changes_ids"].any()


def test_pieces_of_two_families_are_matched_by_their_bytes(trained):
    table = tk.diff(trained["bpe"], trained["byte_bpe"])
    assert any(name.startswith("▁") and len(name) > 1 for name in table[table["what"] == "id"]["item"])


def test_the_result_shows_its_verdict_and_example_and_text_stays_text(trained):
    a = trained["bpe"]
    b = from_vocabulary(a.definition.with_entries([("<b>", "user", 0.0)]))
    table = pickle.loads(pickle.dumps(tk.diff(a, b, {"one": ["x <b> y", "<b>"], "two": ["no", "none"]})))
    assert table.to_numpy().tolist() == [["added_token", 400, None, "<b>", True]]
    assert str(table).startswith("Data made with a keeps its meaning")
    assert "50.0% of 4 documents" in str(table) and "400 <b>" in str(table)
    assert "<b>" not in table._repr_html_()


@pytest.mark.parametrize("texts", ["corpus.txt", [], [None], 3])
def test_what_is_no_list_of_texts_is_refused(trained, texts):
    with pytest.raises(tk.InputError):
        tk.diff(trained["bpe"], trained["bpe"], texts)


@pytest.mark.parametrize("family", ["bpe", "byte_bpe"])
def test_verify_says_what_changed(trained, family, tmp_path):
    tk.export(trained[family], tmp_path)
    spec = json.loads((tmp_path / "tokenizer.json").read_bytes())
    change_json("id", spec, random.Random(0))
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    with pytest.raises(tk.StorageError, match=r"The id '.+' was \d+, and is \d+"):
        tk.verify(tmp_path)


@pytest.mark.parametrize(("part", "message"), [("id", "of vocab.tsv is now"), ("splitter", "The ids of")])
def test_verify_says_what_changed_in_the_only_tokenizer_file(part, message, tmp_path):
    tk.export(kinds.wordpiece(), tmp_path)
    spec = json.loads((tmp_path / "tokenizer.json").read_bytes())
    change_json(part, spec, random.Random(0))
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    with pytest.raises(tk.StorageError, match=message):
        tk.verify(tmp_path)


def test_a_vocab_json_with_the_pieces_model_and_version_is_the_same_tokenizer(tmp_path):
    live = tokenizers.ByteLevelBPETokenizer()
    live.train_from_iterator(["model", "version"] * 3, 300, show_progress=False)
    assert tk.diff(live, tk.load(live.save_model(str(tmp_path))[0], split_rule="gpt2")).empty
