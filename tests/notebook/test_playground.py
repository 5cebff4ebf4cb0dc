import json
import re
from itertools import pairwise

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import tokenizer_kit as tk
from tests.texts import HARD, corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit import notebook as nb

WORDS = ["", *HARD, *(text[:60] for text in prose(1, documents=10))]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return tk.build_index(corpus_of(tmp_path_factory.mktemp("corpus"), {"a&b": prose(1)}))


@pytest.fixture(scope="module")
def ours(index):
    return tk.train(index, vocab_size=500)


def affixed():
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    made = Tokenizer(models.BPE(unk_token="<unk>"))
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    options = {"vocab_size": 300, "special_tokens": ["<unk>"], "show_progress": False}
    made.train_from_iterator(kinds.TEXTS, trainers.BpeTrainer(**options, **affixes))
    return made


def steps(tok, word, shown):
    """Of each step that the playground shows: what it merges, and the ids after it."""
    nb.playground({"a": tok, "b": tok}, text="", word=word)
    rows = shown[-1]["text/html"].split("<tr>")[2:]
    return [(row.split("</td>")[1], list(map(int, re.findall(r'title="id (\d+)', row)))) for row in rows]


def test_the_steps_are_those_of_plain_bpe(ours, shown):
    scores = {piece.piece: piece.score for piece in ours.proto.pieces}
    for word in prose(1, documents=10):
        states = [list(word[:60].replace(" ", "▁"))]
        while pairs := [
            (-scores[a + b], n) for n, (a, b) in enumerate(pairwise(states[-1])) if a + b in scores
        ]:
            last, n = states[-1], min(pairs)[1]
            states.append([*last[:n], last[n] + last[n + 1], *last[n + 2 :]])
        assert [[ours.pieces[id] for id in ids] for _, ids in steps(ours, word[:60], shown)] == states


@pytest.mark.parametrize("make", [None, kinds.byte_level, kinds.merging_bpe, affixed])
def test_pairs_are_merged_until_the_real_ids_remain(make, ours, tmp_path, shown):
    tok = tk.load(kinds.written(make(), tmp_path)) if make else ours
    for word in WORDS:
        found = steps(tok, word, shown)
        assert found[-1][1] == tok.encode(word)
        assert all(action.count("\u200e") == 2 for action, _ in found[1:])


def test_a_word_taken_whole_is_one_step(tmp_path, shown):
    vocab = {"a": 0, "b": 1, "c": 2, "abc": 3}
    tok = tk.load(kinds.written(Tokenizer(models.BPE(vocab, [], ignore_merges=True)), tmp_path))
    assert [ids for _, ids in steps(tok, "abc", shown)] == [[0, 1, 2], [3]]


def test_the_still_view_reads_without_styles(shown, tmp_path):
    nb.playground({"<img>": kinds.written(kinds.byte_level(), tmp_path)}, text="<b> é", word="é")
    [output] = shown
    assert set(output) == {"text/html", "text/plain"}
    assert "<img>" not in output["text/html"]
    assert 'bytes C3"' in output["text/html"]
    bare = re.sub(r"<[^>]*>", "", output["text/html"])
    assert "&lt;│b│&gt;│▁│&lt;0xC3&gt;│&lt;0xA9&gt;│" in bare
    assert "one token a character: 5 tokens (1 unknown)" in bare


def test_what_has_no_merges_says_why(shown, ours, tmp_path):
    nb.playground({"bert": kinds.written(kinds.wordpiece(), tmp_path)})
    nb.playground({"ours": ours}, word="a" * 101)
    assert "Only BPE" in shown[0]["text/html"]
    assert "up to 100 characters" in shown[1]["text/html"]
    with pytest.raises(tk.OptionError, match="name one or more"):
        nb.playground([ours])


def test_objects_show_themselves_without_paths(index, ours, tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "\n": 2}))
    expected = [
        (index.corpus, "1 source, 60 documents", "a&amp;b"),
        (index, "a&amp;b", "split_digits=True"),
        (ours, "500 pieces", "unk 0, bos 1, eos 2, pad 3"),
        (tk.load(tmp_path / "vocab.json"), "&lt;unk&gt;", "\\n"),
    ]
    for thing, *parts in expected:
        markup = thing._repr_html_()
        assert all(part in markup for part in parts), markup
        assert index.corpus.workdir.parent.name not in markup
