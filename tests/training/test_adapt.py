import io
import json
import re

import pytest
import sentencepiece

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer, model_file

OLD, NEW = prose(1), prose(2, letters="αβγδεeta")
pytestmark = pytest.mark.filterwarnings("ignore:The model's counting rule")


def stranger(**options):
    model = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 150, "minloglevel": 2, **options}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(OLD), model_writer=model, **options)
    return SentencePieceTokenizer(model.getvalue())


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("old"), {"old": OLD}))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("new"), {"new": NEW}))


@pytest.fixture(scope="module", params=["ours", "nfkc", "llama"])
def base(request, old):
    if request.param == "ours":
        return tk.train(old, vocab_size=500)
    llama = {"byte_fallback": True, "normalization_rule_name": "identity", "vocab_size": 450}
    return stranger(**llama) if request.param == "llama" else stranger(user_defined_symbols=["<m>"])


def unreachable(tok):
    """By stock sentencepiece."""
    processor = sentencepiece.SentencePieceProcessor(
        model_proto=model_file(tok.definition.without_normalizer())
    )
    normal = [id for id, kind in enumerate(tok.piece_kinds) if kind == "normal"]
    return [tok.pieces[id] for id in normal if processor.encode(tok.pieces[id]) != [id]]


def tokens(tok, texts):
    return sum(len(tok.encode(text)) for text in texts)


def test_extending_keeps_old_ids_and_reaches_every_new_piece(base, new, tmp_path):
    tok = tk.extend(base, new, new_pieces=200, keep=[])
    assert tok.pieces[: base.vocab_size] == base.pieces
    assert tok.vocab_size == base.vocab_size + 200
    assert {*"αβγδε"} <= {*tok.pieces}
    assert unreachable(tok) == unreachable(base)
    assert tokens(tok, NEW) < 0.7 * tokens(base, NEW)
    assert tokens(tok, OLD) <= tokens(base, OLD)
    id_map = json.loads((tok.save(tmp_path) / "id_map.json").read_bytes())
    assert id_map["new_id"] == list(range(base.vocab_size, tok.vocab_size))
    for id, spelling in zip(id_map["new_id"], id_map["old_ids"], strict=True):
        assert base.unk_id in spelling or b"".join(map(base.piece_bytes, spelling)) == tok.piece_bytes(id)


def test_extending_on_the_same_text_equals_training_longer(old):
    longer = tk.extend(tk.train(old, vocab_size=400), old, new_pieces=100, keep=[])
    assert longer.pieces == tk.train(old, vocab_size=500).pieces


def test_new_text_is_normalized_as_the_model_does(tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": ["\uff3a\uff3a  \uff3a\uff3a"] * 9}))
    with pytest.warns(tk.KitWarning) as notes:
        assert tk.extend(stranger(), index, new_pieces=9, keep=[]).pieces[150:] == ("Z", "▁Z", "▁ZZ")
    assert "supports 3 new pieces" in str(notes[-1].message)


def test_text_that_spells_pieces_or_holds_nul(old, tmp_path):
    index = tk.build_index(corpus_of(tmp_path, {"a": ["\0\0\0 <eos> <0x41> END"] * 9}))
    with pytest.warns(tk.KitWarning, match="supports"):
        tok = tk.extend(tk.train(old, vocab_size=300, special_tokens=["END"]), index, keep=[])
    assert tok.pieces.count("END") == 1
    assert not any("\0" in piece for piece in tok.pieces)


def with_pieces(model, pieces):
    for piece in pieces:
        model.pieces.add(piece=piece, score=model.pieces[-1].score - 1)
    return model


def test_an_old_piece_out_of_reach_and_a_very_low_score_hide_no_new_piece(old, tmp_path):
    model = with_pieces(tk.train(old, vocab_size=261).proto, [*"wxyz", "wxy"])
    model.pieces[-1].score = -1e9
    index = tk.build_index(corpus_of(tmp_path, {"a": ["wxyz\n" * 5 + "wx\n" * 3 + "yz"]}))
    with pytest.warns(tk.KitWarning, match="supports"):
        tok = tk.extend(SentencePieceTokenizer(model.SerializeToString()), index, new_pieces=9, keep=[])
    assert "wx" in tok.pieces
    assert unreachable(tok) == []


@pytest.mark.parametrize("kind", ["NORMAL", "UNUSED"])
def test_a_model_with_pieces_appended_at_score_0_or_padded_is_adapted(kind, new):
    model = stranger().proto
    for piece in ["αβ", "βγ", *(f"<unused{n}>" for n in range(8))]:
        model.pieces.add(piece=piece, score=0, type=kind)
    base = SentencePieceTokenizer(model.SerializeToString())
    longer = tk.extend(base, new, new_pieces=100, keep=[])
    assert longer.pieces[:160] == base.pieces
    assert {*unreachable(longer)} <= {*unreachable(base)}
    assert tokens(longer, NEW) < tokens(base, NEW)
    shorter = tk.prune(longer, new, vocab_size=252)
    assert not any("unused" in piece for piece in shorter.pieces)
    assert tokens(shorter, NEW) == tokens(longer, NEW)


def test_pruning_keeps_the_rest_reachable(base, new):
    size = base.vocab_size - 100
    tok = tk.prune(base, new, vocab_size=size)
    id_map = tok.info["id_map"]
    assert [base.pieces[id] for id in id_map["old_id"]] == [tok.pieces[id] for id in id_map["new_id"]]
    assert tok.vocab_size == size
    assert unreachable(tok) == []
    assert [kind for kind in tok.piece_kinds if kind != "normal"] == [
        k for k in base.piece_kinds if k != "normal"
    ]
    assert tokens(tok, NEW) == tokens(base, NEW)  # this text uses few of the pieces
    assert [tok.decode(tok.encode(text)) for text in HARD] == [
        base.decode(base.encode(text)) for text in HARD
    ]


def test_pruning_a_worked_example(old, tmp_path):
    model = with_pieces(tk.train(old, vocab_size=261).proto, [*"abc", "ab", "abc", "ca"])
    base = SentencePieceTokenizer(model.SerializeToString())
    index = tk.build_index(corpus_of(tmp_path, {"a": ["abc abc ca ca ca"]}))
    left = [tk.prune(base, index, vocab_size=size).pieces[264:] for size in (266, 265)]
    assert left == [("ab", "ca"), ("ca",)]  # "ab" is unused, but stays while "abc" needs it


def test_sizes_that_cannot_work(base, new):
    with pytest.raises(tk.OptionError, match="smallest") as error:
        tk.prune(base, new, vocab_size=5)
    smallest = int(re.search(r"works is (\d+)", str(error.value))[1])
    assert tk.prune(base, new, vocab_size=smallest).vocab_size == smallest
    with pytest.raises(tk.OptionError, match="extend"):
        tk.prune(base, new, vocab_size=9999)


def test_other_models_are_refused_with_the_reason(old):
    for tok, reason in [
        (tk.train(old, model_type="character"), "character"),
        (stranger(treat_whitespace_as_suffix=True), "spaces end pieces"),
    ]:
        with pytest.raises(tk.OptionError, match=reason):
            tk.extend(tok, old)
        with pytest.raises(tk.OptionError, match=reason):
            tk.prune(tok, old, vocab_size=100)


def test_adapted_models_pass_the_export_comparison(old, new, tmp_path):
    extended = tk.extend(tk.train(old, vocab_size=400), new, new_pieces=100)
    for name, tok in {"extended": extended, "pruned": tk.prune(extended, new, vocab_size=380)}.items():
        tk.export(tok, tmp_path / name, corpus=new.corpus)
        tk.verify(tmp_path / name)
        loaded = tk.load(tmp_path / name)
        assert (loaded.model, loaded.info["id_map"]) == (tok.model, tok.info["id_map"])
        assert tok.info["settings"]["base"] in (tmp_path / name / "README.md").read_text("utf-8")
