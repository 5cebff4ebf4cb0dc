"""Training like another tokenizer, and WordPiece, judged by AutoTokenizer and the formats' own libraries."""

import json
from collections import Counter
from itertools import pairwise

import pytest
from tokenizers import Tokenizer, pre_tokenizers, processors

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer import kinds
from tests.training.test_adapt import stranger
from tests.training.test_adapt_kinds import FOLDERS, built

GREEK = [f"{text} Zyx (qq) 1234!? ##a ##αβ <mask> <tool>" for text in prose(2, letters="αβγδεζ")]
LATIN = prose(3)
UNSEEN = prose(5, documents=5, letters="αβγδεζ")
pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("like"), {"greek": GREEK, "latin": LATIN}))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return built("wordpiece", tmp_path_factory.mktemp("bert"))


def ids(tok, texts):
    return tok.encode_batch(texts).to_pylist()


def frames(tok):
    return [[tok.pieces[id] for id in part] for pair in (False, True) for part in tok.frame(pair)]


def check_like(base, tok, folder, texts):
    """Only the pieces are new, for the kit and for AutoTokenizer."""
    from transformers import AutoTokenizer

    assert (tok.kind, tok.model_type, tok.settings) == (base.kind, base.model_type, base.settings)
    assert (list(tok.markers), tok.role_tokens) == (list(base.markers), base.role_tokens)
    assert frames(tok) == frames(base) and len(set(tok.pieces)) == tok.vocab_size
    assert len(tok.encode_batch(UNSEEN).flatten()) < sum(map(len, UNSEEN)) * 0.8
    assert tok.unk_id not in tok.encode(UNSEEN[0])
    assert ids(tk.load(tok.save(folder / "saved")), texts) == ids(tok, texts) == tok.encode_in_library(texts)
    tk.export(tok, folder / "export")
    for name in ["export"] + ["saved"] * bool(base.settings.roles):
        auto = AutoTokenizer.from_pretrained(folder / name)
        assert auto(texts, add_special_tokens=False).input_ids == ids(tok, texts)
        assert len(auto) == tok.vocab_size
        if base.kind == "huggingface":
            before, between, after = tok.frame(True)
            assert auto("α", "β").input_ids == [*before, *tok.encode("α"), *between, *tok.encode("β"), *after]


@pytest.mark.parametrize("name", [*FOLDERS, "ranks", "model", "bpe model"])
def test_only_the_pieces_are_new(name, index, tmp_path):
    base = stranger(user_defined_symbols=["<tool>"]) if name == "bpe model" else built(name, tmp_path)
    size = 450 if base.spelling.byte_level or base.definition.byte_fallback else 180
    tok = tk.train(index, vocab_size=size, like=base)
    assert tok.vocab_size == size
    check_like(base, tok, tmp_path, [*UNSEEN, *LATIN[:3], "Zyx 12 (qq)"])
    if base.spelling.byte_level:
        assert {bytes([byte]) for byte in range(256)} <= set(tok.all_piece_bytes)
    if base.kind == "huggingface":
        old, new = (json.loads(one.native) for one in (base, tok))
        assert all(new[part] == old[part] for part in ("normalizer", "pre_tokenizer", "decoder"))
        flags = [[one | {"id": 0} for one in spec["added_tokens"]] for spec in (old, new)]
        assert flags[0] == flags[1]
        assert (tok.pieces[:4], tok.pieces[-3:]) == (base.pieces[:4], ("<mask>", "<end>", "<tool>"))


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("google-bert/bert-base-uncased", {"[PAD]": 0, "[CLS]": 101, "[MASK]": 103}),
        ("FacebookAI/roberta-base", {"<pad>": 1, "<mask>": 499}),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", {"<|im_end|>": 2}),
        ("google-t5/t5-small", {"</s>": 1, "<extra_id_0>": 499}),
        ("FacebookAI/xlm-roberta-base", {"<pad>": 1, "<mask>": 499}),
    ],
)
def test_pretrained_models(name, kept, index, tmp_path):
    tok = tk.train(index, vocab_size=500, like=(base := tk.load(name)))
    assert {token: tok.piece_to_id(token) for token in kept} == kept
    check_like(base, tok, tmp_path, [*UNSEEN, *HARD[:5]])


def test_a_nested_post_processor_and_padding_get_the_new_ids(index):
    made = kinds.byte_level()
    made.add_special_tokens(["<end>"])
    frame = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 400)])
    made.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    made.enable_padding(pad_id=400, pad_token="<end>")
    stock = Tokenizer.from_buffer(tk.train(index, vocab_size=300, like=made).native)
    assert stock.encode("").ids == [stock.token_to_id("<end>")] == [stock.padding["pad_id"]] == [299]


def test_the_kits_own_model_is_trained_like_itself(index):
    own = tk.train(index, vocab_size=400, special_tokens=["<a>"], user_symbols=["Zyx"], split_rule="compact")
    again = tk.train(index, vocab_size=400, like=own)
    assert again.pieces == own.pieces and again.decode(again.encode("\u2581 a")) == "\u2581 a"


@pytest.mark.parametrize(
    "option",
    [
        {"model_type": "bpe"},
        {"byte_fallback": True},
        {"normalization": "identity"},
        {"split_rule": "gpt2"},
        {"split_digits": True},
        {"superword": 0.2},
        {"parity": True},
        {"user_symbols": ["<mask>"]},
    ],
    ids=str,
)
def test_an_option_that_contradicts_like_is_refused(option, index, bert):
    with pytest.raises(tk.OptionError, match=next(iter(option))):
        tk.train(index, like=bert, **option)


def test_a_list_of_words_is_refused(index):
    with pytest.raises(tk.OptionError, match="like: "):
        tk.train(index, like=tk.train(index, model_type="character"))


@pytest.mark.parametrize("name", ["wordpiece", "gpt2", "llama"])
def test_more_tokens_are_added(name, index, tmp_path):
    base = built(name, tmp_path)
    word = base.definition.named("normal")[-1]
    options = {"special_tokens": [word], "reserved": 1, "user_symbols": ["(qq)"], "pad_token": "<p>"}
    tok = tk.train(index, vocab_size=450, like=base, **options)
    stock = Tokenizer.from_buffer(tok.native)
    added = [word, "<reserved_0>", "(qq)", "<p>", "<mask>"]
    assert [stock.encode(token).ids[-2] for token in added] == [tok.markers[token] for token in added]
    assert (tok.vocab_size, tok.pieces[tok.pad_id]) == (450, "<p>")


def test_the_index_for_like_is_counted_once_and_serves_other_models(index, bert):
    own = tk.build_index(index.corpus, like=bert)
    counted = set((index.corpus.workdir).rglob("counts-*.parquet"))
    tok = tk.train(own, vocab_size=201, like=bert)
    assert set((index.corpus.workdir).rglob("counts-*.parquet")) == counted and not tok.info["notes"]
    assert tok.native == tk.train(index, vocab_size=201, like=bert).native
    assert tk.train(own, vocab_size=400).native == tk.train(index, vocab_size=400).native
    with pytest.raises(tk.OptionError, match="dummy_prefix"):
        tk.build_index(index.corpus, like=bert, dummy_prefix=True)


@pytest.mark.parametrize("name", ["wordpiece", "gpt2"])
def test_a_sweep_with_weights_gives_rows_that_train_again(name, index, tmp_path):
    table = tk.sweep(index, vocab_sizes=[300, 400], weights=[{}, {"greek": 9}], like=built(name, tmp_path))
    rows = table.query("source == 'greek'")
    assert rows["tokens"].iloc[2] < rows["tokens"].iloc[0]
    for row in rows.itertuples():
        tok = tk.train(index, **json.loads(row.settings))
        assert (tok.vocab_size, len(tok.encode_batch(GREEK).flatten())) == (row.vocab_size, row.tokens)


def test_wordpiece_makes_the_most_frequent_merges(index):
    cut = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    words = Counter(word for text in (*GREEK, *LATIN) for word, _ in cut(text))
    parts = {word: f" {word[0]} " + "".join(f" ##{letter} " for letter in word[1:]) for word in words}
    pieces = tk.train(index, vocab_size=150, model_type="wordpiece").pieces[5:]
    merged = [piece for piece in pieces if len(piece.removeprefix("##")) > 1]
    assert len(merged) > 50
    for piece in merged:
        pairs = Counter()
        for word, count in words.items():
            for pair in pairwise(parts[word].split()):
                pairs[pair] += count
        left, right = max((pair for pair in pairs if pair[0] + pair[1][2:] == piece), key=pairs.get)
        assert pairs[left, right] == max(pairs.values())
        parts = {word: text.replace(f" {left}  {right} ", f" {piece} ") for word, text in parts.items()}


def test_wordpiece_keeps_case_marks_and_long_words(tmp_path):
    texts = ["Café Zürich हिन्दी می\u200cخواهم a\x00b 東 京", "ก" * 300, "Q"]
    index = tk.build_index(corpus_of(tmp_path, {"all": texts}), model_type="wordpiece")
    tok = tk.train(index, vocab_size=100, model_type="wordpiece")
    assert [tok.decode(tok.encode(text)) for text in (*texts, "aQ")] == [*texts, "aQ"]
    assert frames(tok) == [["[CLS]"], [], ["[SEP]"], ["[CLS]"], ["[SEP]"], ["[SEP]"]]
    assert tk.train(index, **tok.info["settings"]).native == tok.native


def test_what_wordpiece_loses_is_said(tmp_path, bert):
    index = tk.build_index(corpus_of(tmp_path, {"all": [*LATIN, "a" * 101, "ж"], "hindi": ["हिन्दी में"]}))
    notes = " ".join(tk.train(index, vocab_size=99, like=bert, character_coverage=0.99).info["notes"])
    assert "over 100 characters" in notes and "no piece" in notes and "marks" in notes
