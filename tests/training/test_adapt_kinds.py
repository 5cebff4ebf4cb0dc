"""Extending and pruning tokenizers made elsewhere, judged by their own libraries."""

import json
import random
import shutil
from base64 import b64encode
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

import tokenizer_kit as tk
from tests.conftest import SHARED
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer import kinds
from tests.training.test_adapt import stranger

OLD = [*prose(1), "Zyx (qq) 1234!?"]
GREEK = [f"{text} Zyx Zyx (qq) 1234!?" for text in prose(2, letters="αβγδεζ")]
LATIN, TAMIL = prose(3), prose(4, letters=["கா", "மி", "ல்", "த", "ழு"])
CHAT = "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")


def trained(model, trainer, splitter, decoder, size, special=SPECIAL, **options):
    made = Tokenizer(model)
    made.pre_tokenizer, made.decoder = splitter, decoder
    made.train_from_iterator(
        OLD, trainer(vocab_size=size, special_tokens=special, show_progress=False, **options)
    )
    return made


def byte_level(*before, regex=True, prefix=False):
    last = pre_tokenizers.ByteLevel(add_prefix_space=prefix, use_regex=regex)
    splitter = pre_tokenizers.Sequence([*before, last]) if before else last
    return trained(
        models.BPE(),
        trainers.BpeTrainer,
        splitter,
        decoders.ByteLevel(),
        500,
        initial_alphabet=last.alphabet(),
    )


def llama():
    made = trained(models.BPE(), trainers.BpeTrainer, pre_tokenizers.Metaspace(), None, 500, SPECIAL + BYTES)
    model = json.loads(made.to_str())["model"]
    made = Tokenizer(
        models.BPE(model["vocab"], [*map(tuple, model["merges"])], unk_token="<unk>", byte_fallback=True)
    )
    made.add_special_tokens(SPECIAL)
    made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    made.decoder = kinds.unigram().decoder
    return made


def unigram():
    steps = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return trained(models.Unigram(), trainers.UnigramTrainer, *steps, 250, unk_token="<unk>")


def wordpiece():
    steps = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    made = trained(models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer, *steps, 300)
    made.normalizer = normalizers.BertNormalizer()
    return made


FOLDERS = {
    "gpt2": (byte_level, "GPT2"),
    "roberta": (lambda: byte_level(prefix=True), "Roberta"),
    "digits": (lambda: byte_level(pre_tokenizers.Digits(individual_digits=True)), None),
    "custom": (lambda: byte_level(pre_tokenizers.Split(Regex(r" ?\w+"), "isolated"), regex=False), None),
    "llama": (llama, "Llama"),
    "unigram": (unigram, "XLMRoberta"),
    "wordpiece": (wordpiece, "Bert"),
}


def built(name, folder):
    if name == "model":
        return stranger(model_type="unigram", vocab_size=250)
    if name == "ranks":
        tok = built("gpt2", folder)
        lines = [b"%s %d\n" % (b64encode(tok.piece_bytes(id + 4)), id) for id in range(496)]
        (folder / "a.tiktoken").write_bytes(b"".join(lines))
        return tk.load(folder / "a.tiktoken", split_rule="cl100k", special_tokens={"<|endoftext|>": 498})
    build, family = FOLDERS[name]
    made = build()
    made.add_special_tokens(["<mask>", "<end>"])
    made.add_tokens(["<tool>"])
    end = [("<end>", made.token_to_id("<end>"))]
    made.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=end)
    roles = {"bos": "<s>", "cls": "<s>", "eos": "<end>", "sep": "<end>", "pad": "<pad>", "unk": "<unk>"}
    config = {f"{role}_token": token for role, token in (roles | {"mask": "<mask>"}).items()}
    config |= {"tokenizer_class": f"{family}Tokenizer" if family else "PreTrainedTokenizerFast"}
    config |= {"add_prefix_space": True} if name == "roberta" else {}
    kinds.written(made, folder, chat_template=CHAT, **config)
    return tk.load(folder)


@pytest.fixture(scope="module", params=[*FOLDERS, "ranks", "model"])
def base(request, tmp_path_factory):
    return built(request.param, tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    texts = {"greek": GREEK, "latin": LATIN, "tamil": TAMIL, "few": OLD[:2]}
    folder = tmp_path_factory.mktemp
    return {name: tk.build_index(corpus_of(folder(name), {name: own})) for name, own in texts.items()}


def ids(tok, texts):
    return tok.encode_batch(texts).to_pylist()


def count(tok, texts):
    return sum(map(len, ids(tok, texts)))


def new_share(base, tok, texts):
    return (tok.encode_batch(texts).flatten().to_numpy() >= base.vocab_size).mean()


def check_export(base, tok, texts, folder):
    """AutoTokenizer gives the kit's ids, and the roles, template and marks of `base`."""
    import transformers

    old, new = (
        transformers.AutoTokenizer.from_pretrained(tk.export(one, folder / name) and folder / name)
        for name, one in (("old", base), ("new", tok))
    )
    assert (
        new(texts, add_special_tokens=False).input_ids
        == ids(tok, texts)
        == ids(tk.load(folder / "new"), texts)
    )
    assert (new.special_tokens_map, new.chat_template) == (old.special_tokens_map, old.chat_template)
    assert new.convert_ids_to_tokens(new("").input_ids) == old.convert_ids_to_tokens(old("").input_ids)
    assert new.get_added_vocab() == {name: tok.piece_to_id(name) for name in old.get_added_vocab()}
    return Tokenizer.from_file(str(folder / "new" / "tokenizer.json"))


def test_a_new_script_leaves_old_text_alone(base, index, tmp_path):
    tok = tk.extend(base, index["greek"], new_pieces=150, keep=OLD[-1:] * 999 + OLD)
    assert tok.pieces[:-150] == base.pieces
    known = [text for text in OLD if base.unk_id not in base.encode(text)]
    assert len(known) >= 60
    assert ids(tok, known) == ids(base, known)
    assert count(tok, GREEK) < 2.5 * sum(len(text.split()) for text in GREEK)
    assert all("γ" in tok.decode(row) for row in ids(tok, GREEK))
    model = check_export(base, tok, GREEK[:5] + OLD[:5], tmp_path).model
    for id, spelling in zip(*map(tok.info["id_map"].get, ("new_id", "old_ids")), strict=True):
        assert [token.id for token in model.tokenize(tok.pieces[id])] == [id]
        assert base.unk_id in spelling or b"".join(map(base.piece_bytes, spelling)) == tok.piece_bytes(id)


def test_names_that_another_script_quotes_keep_their_ids(tmp_path):
    base, name = built("gpt2", tmp_path), " Quixz’"
    sources = {"greek": [text + name * 3 for text in GREEK]}
    index = tk.build_index(corpus_of(tmp_path / "one", sources))
    assert tk.extend(base, index, new_pieces=150).encode(name) == base.encode(name)
    assert len(tk.extend(base, index, new_pieces=150, keep=[]).encode(name)) < len(base.encode(name))
    index = tk.build_index(corpus_of(tmp_path / "two", sources | {"latin": [name]}))
    assert len(tk.extend(base, index, new_pieces=150).encode(name)) < len(base.encode(name))
    assert tk.extend(base, index, new_pieces=150, weights={"latin": 0}).encode(name) == base.encode(name)


def test_the_same_script_gets_pieces_that_kept_text_hardly_uses(base, index):
    free, guarded = (tk.extend(base, index["latin"], new_pieces=150, keep=keep) for keep in ([], OLD))
    assert count(free, LATIN) < count(guarded, LATIN) < 0.9 * count(base, LATIN)
    known = [text for text in OLD if base.unk_id not in base.encode(text)]
    assert new_share(base, guarded, known) <= 0.0015 < new_share(base, free, known)


def test_a_piece_must_be_ten_times_as_frequent_as_in_kept_text(tmp_path):
    base, filler = built("gpt2", tmp_path), ["." * 9] * 100_000
    index = tk.build_index(corpus_of(tmp_path, {"a": ["QZ\n" * 99 + "XJ\n" + "!\n" * 99_850]}))
    assert tk.extend(base, index, new_pieces=9, keep=["QZ\nXJ", *filler]).pieces[base.vocab_size :] == ("QZ",)


def test_the_users_own_domain_gets_its_words_and_a_way_to_get_more(tmp_path):
    base = built("gpt2", tmp_path)
    index = tk.build_index(corpus_of(tmp_path, {"a": ["return the value of the zygomycosis index\n" * 50]}))
    with pytest.warns(tk.KitWarning, match=r"give keep=\[\]"):
        tok = tk.extend(base, index, new_pieces=None)
    assert len(tok.encode(" zygomycosis")) < len(base.encode(" zygomycosis"))
    assert tok.encode("return the value") == base.encode("return the value")
    assert len(tk.extend(base, index, keep=[]).encode("return the value of the zygomycosis")) == 6


def test_numbers_keep_their_ids_and_the_files_cuts_hold_where_the_class_drops_them(tmp_path):
    cuts = pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.Split("Q", "isolated")
    base = tk.load(kinds.written(byte_level(*cuts), tmp_path, tokenizer_class="GPT2Tokenizer"))
    index = tk.build_index(corpus_of(tmp_path, {"a": ["ξυλο 2018 २०१८ XQZ 2018" * 50]}))
    for keep in ([], OLD):
        tok = tk.extend(tk.load(base.save(tmp_path / "saved")), index, keep=keep)
        assert [len(tok.encode(text)) for text in (" 2018", "२०१८", "XQZ", "ξυλο")] == [5, 4, 3, 1]


def test_without_a_number_it_adds_the_pieces_that_the_text_uses_often(tmp_path):
    base = built("gpt2", tmp_path)
    index = tk.build_index(corpus_of(tmp_path, {"a": ["QZ\n" * 6 + "XJ\n" * 4]}))
    assert tk.extend(base, index, new_pieces=None, keep=[]).pieces[base.vocab_size :] == ("QZ",)


def test_a_normalizer_that_deletes_vowel_signs_is_refused_and_join_marks_keeps_them(tmp_path):
    base, words = built("wordpiece", tmp_path), "कुल कल केला कला"
    index = tk.build_index(corpus_of(tmp_path, {"hindi": [words] * 9}))
    with pytest.raises(tk.OptionError, match=r"deletes combining marks.*join_marks=True"):
        tk.extend(base, index, keep=OLD)
    tok, old = tk.extend(base, index, keep=OLD, join_marks=True), [*OLD[:9], "Étè İO naïe"]
    assert tok.decode(tok.encode(words)) == words
    assert ids(tok, old) == ids(base, old)
    check_export(base, tok, [words, *old], tmp_path)


def test_pruning_keeps_the_pieces_of_a_text_that_loses_none(base, index, tmp_path):
    tok = tk.prune(base, index["few"], vocab_size=base.vocab_size - 40)
    kept = tok.info["id_map"]["old_id"]
    assert tuple(base.pieces[id] for id in kept) == tok.pieces
    texts = [*OLD[:2], *HARD, *sorted(set(" ".join(OLD).split()))]
    whole = [
        (old, new) for old, new in zip(ids(base, texts), ids(tok, texts), strict=True) if {*old} <= {*kept}
    ]
    assert 100 < len(whole) < len(texts)
    assert all(old == [kept[id] for id in new] for old, new in whole)
    assert tok.decode_batch(ids(tok, texts)) == base.decode_batch(ids(base, texts))
    assert (len(tok.special_ids), tok.pad_id) == (len(base.special_ids), base.pad_id)
    check_export(base, tok, OLD[:5], tmp_path)


@pytest.mark.parametrize("name", ["gpt2", "digits", "ranks"])
def test_joining_marks_lifts_the_floor(name, index, tmp_path):
    base = built(name, tmp_path)
    with pytest.warns(tk.KitWarning) as warned:
        cut = tk.extend(base, index["tamil"], new_pieces=2000, keep=OLD)
    assert "join_marks=True" in str(warned[0].message)
    assert cut.info["floor"] == pytest.approx(count(cut, TAMIL) / count(base, TAMIL), abs=0.02)
    with pytest.warns(tk.KitWarning, match="llama.cpp"):
        tok = tk.extend(base, index["tamil"], new_pieces=400, keep=OLD, join_marks=True)
    assert count(tok, TAMIL) < 0.6 * count(cut, TAMIL)
    assert (ids(tok, OLD + HARD), tok.batch_encoder) == (ids(base, OLD + HARD), "kernel")
    choices = random.Random(0).choices
    mixed = ["".join(choices([*"கா்ம \n'se42!\u0301", "ழு"], k=12)) for _ in range(2000)]
    assert ids(tok, mixed) == list(map(tok.encode, mixed))
    check_export(base, tok, TAMIL[:5] + mixed[:200], tmp_path)
    with pytest.raises(tk.OptionError, match="already"):
        tk.extend(tok, index["tamil"], join_marks=True)


@pytest.mark.parametrize("name", ["roberta", "custom", "model"])
def test_joining_marks_is_refused_where_it_cannot_work(name, index, tmp_path):
    with pytest.raises(tk.OptionError, match="join_marks=True cannot take effect"):
        tk.extend(built(name, tmp_path), index["tamil"], join_marks=True)


def test_extending_on_the_same_text_equals_training_longer(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"old": OLD}), split_rule="gpt2")
    short, long = (tk.train(index, model_type="byte_bpe", vocab_size=size) for size in (300, 400))
    assert count(tk.extend(short, index, new_pieces=100, keep=[]), OLD) == pytest.approx(
        count(long, OLD), rel=0.005
    )


@pytest.mark.hub
@pytest.mark.shared
@pytest.mark.parametrize(("language", "left"), [("kor", 0.4), ("tur", 0.66)])
def test_smollm2_keeps_its_english_code_and_numbers(language, left, tmp_path):
    from huggingface_hub import hf_hub_download

    new, english = (
        next(SHARED.glob(f"ntrex/*.{name}.txt")).read_text("utf-8").splitlines() for name in (language, "eng")
    )
    code = [path.read_text("utf-8") for path in Path(json.__file__).parent.glob("*.py")]
    index, name = tk.build_index(corpus_of(tmp_path, {"a": new[:998]})), "HuggingFaceTB/SmolLM2-135M-Instruct"
    file = hf_hub_download(name, "tokenizer.json")
    for base in map(tk.load, (name, file, shutil.copy(file, tmp_path))):
        tok = tk.extend(base, index, new_pieces=None)
        assert count(tok, new[998:]) <= left * count(base, new[998:])
        assert max(new_share(base, tok, english[998:]), new_share(base, tok, code)) <= 0.003
        assert tok.encode("In 2018, 47 + 38") == base.encode("In 2018, 47 + 38")
        stock = Tokenizer.from_str(tok.native.decode())
        for id in range(base.vocab_size, tok.vocab_size):
            text = tok.piece_bytes(id).decode(errors="replace")
            assert "\ufffd" in text or stock.encode(text).ids == [id]


@pytest.mark.hub
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"])
def test_models_of_the_hub(name, index, tmp_path):
    base = tk.load(name)
    tok = tk.prune(tk.extend(name, index["greek"], new_pieces=100), index["greek"], vocab_size=3000)
    assert count(tok, GREEK) < count(base, GREEK)
    check_export(base, tok, GREEK[:5] + OLD[:5], tmp_path)
