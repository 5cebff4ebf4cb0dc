import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tests.tokenizer import kinds
from tests.tokenizer.kinds import empty_model
from tokenizer_kit.tokenizer.cutting.rule import Rule
from tokenizer_kit.tokenizer.formats.sentencepiece import SentencePieceTokenizer


def bpe(*pieces, dummy_prefix=False):
    """<unk>, and then `pieces`, which merge in their order."""
    model = empty_model(Rule(dummy_prefix=dummy_prefix))
    model.pieces.add(piece="<unk>", type="UNKNOWN")
    for rank, piece in enumerate(pieces, 1):
        model.pieces.add(piece=piece, score=-rank)
    return SentencePieceTokenizer(model.SerializeToString())


def findings(tok, texts, **options):
    table = tk.vocabulary_health(tok, {"text": texts}, **options)
    return {row.finding: row.examples for row in table.itertuples() if row.pieces}


def test_use_and_reach_worked_by_hand():
    # "abcd" becomes a|bc|d, since "bc" merges first and neither "abc" nor "bcd" is a piece.
    tok = bpe("bc", "ab", "cd", "abcd", "a", "b", "c", "d", "▁")
    table = tk.vocabulary_health(tok, {"text": ["ab ab abcd"]}, rare_below=2).set_index("finding")
    assert list(table.columns) == ["pieces", "share", "examples", "meaning", "ids"]
    assert table["ids"].map(len).tolist() == table["pieces"].tolist()
    assert table.loc[table["pieces"] > 0, "examples"].to_dict() == {
        "unreachable": ["abcd"],
        "unused": ["cd", "b", "c"],
        "rare": ["bc", "a", "d"],
    }
    assert table.loc["unused", "share"] == 3 / 10


def test_a_dummy_prefix_hides_no_piece():
    assert "unreachable" not in findings(bpe("▁a", "a", "▁", "b", dummy_prefix=True), ["b"])


def test_duplicates_and_shapes():
    long = "Allrightsreservedbyus"
    tok = bpe("▁", "2", "²", "\uff12", "A", "a", "42", "\u0301", "getUserName", "iPhone", "bob1987", long)
    found = findings(tok, ["a"])
    assert found["duplicate"] == ["\uff12 = ² = 2"]
    assert found["case variant"] == ["A = a"]
    assert found["identifier"] == ["getUserName", "bob1987"]
    assert found["boilerplate"] == [long]
    assert found["several digits"] == ["bob1987", "42"]
    assert found["leading mark"] == ["\u0301"]
    assert tk.vocabulary_health(tok, {"text": ["a"]}).set_index("finding")["pieces"]["duplicate"] == 2


def test_partial_utf8_leaves_out_single_bytes(tmp_path):
    # 東 is e6 9d b1, which a byte-level model spells æĿ±.
    vocab = {piece: id for id, piece in enumerate(["æ", "Ŀ", "±", "æĿ", "æĿ±"])}
    made = Tokenizer(models.BPE(vocab, [("æ", "Ŀ"), ("æĿ", "±")]))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert findings(kinds.written(made, tmp_path), ["東"])["partial UTF-8"] == ["<0xE6><0x9D>"]


@pytest.mark.parametrize("make", [kinds.byte_level, kinds.wordpiece, kinds.unigram])
def test_pieces_that_need_a_context_are_reachable(make, tmp_path):
    assert "unreachable" not in findings(kinds.written(make(), tmp_path), ["a"])


@pytest.mark.parametrize("model_type", ["bpe", "character", "whitespace"])
def test_a_corpus_gives_its_training_text(model_type, tmp_path):
    corpus = corpus_of(tmp_path, {"a": prose(1)}, held_out=0.3)
    tok = tk.train(tk.build_index(corpus), vocab_size=500, model_type=model_type)
    expected = tk.vocabulary_health(tok, {"a": list(corpus.texts("train"))})
    assert tk.vocabulary_health(tok, corpus).equals(expected)
    assert tk.vocabulary_health(tok, corpus, max_bytes=None).equals(expected)


def test_no_text_is_refused():
    with pytest.raises(tk.InputError):
        tk.vocabulary_health(bpe("▁", "a"), {"text": [""]})


def test_overlap_compares_bytes(tmp_path):
    made = Tokenizer(models.BPE({"Ġ": 0, "a": 1, "Ġa": 2, "z": 3}, [("Ġ", "a")]))
    made.pre_tokenizer = pre_tokenizers.ByteLevel()
    table = tk.vocabulary_overlap(bpe("▁a", "ab", "▁", "a", "b"), kinds.written(made, tmp_path))
    assert table.to_dict("records") == [
        {
            **{"pieces_a": 5, "pieces_b": 4, "shared": 3, "share_of_a": 3 / 5, "share_of_b": 3 / 4},
            **{"jaccard": 3 / 6, "only_a": ["ab", "b"], "only_b": ["z"]},
        }
    ]


def test_reachable_pieces_are_not_encoded_one_by_one(monkeypatch):
    tok, sizes = bpe("▁", *map(chr, range(0x4E00, 0x5200))), []
    encode = type(tok).encode_batch
    monkeypatch.setattr(
        type(tok), "encode_batch", lambda tok, texts, **_: sizes.append(len(texts)) or encode(tok, texts)
    )
    assert "unreachable" not in findings(tok, ["a"])
    assert sum(sizes) < 50


def test_a_tokenizer_with_no_special_token_at_all():
    bare = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2, "c": 3}, [("a", "b")]))
    table = tk.vocabulary_health(bare, {"text": ["ab?"]}).set_index("finding")
    assert table["examples"]["unused"] == ["a", "b", "c"]
    assert tk.evaluate(bare, {"text": ["ab?"]})[["tokens", "unknown", "lossy"]].values.tolist() == [
        [1, 0, True]
    ]
