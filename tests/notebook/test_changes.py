import json
from pathlib import Path

import papermill
import pytest

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tokenizer_kit import notebook as nb

ADAPT = Path(__file__).resolve().parents[2] / "notebooks" / "adapt.ipynb"
SOURCES = {"large": prose(1, documents=200), "small": prose(2, documents=20, letters="αβγδεζηθ")}


@pytest.fixture
def index(tmp_path):
    return tk.build_index(corpus_of(tmp_path, SOURCES))


@pytest.mark.parametrize("option", [{"weights": 5}, {"weights": {"small": 9}}, {"parity": True}])
def test_the_report_shows_what_each_source_gained_and_paid(index, option):
    tok = tk.train(index, vocab_size=500, **option)
    plain = nb.with_plain_model(tok, index)["plain"]
    assert plain.model == tk.train(index, vocab_size=500).model
    report = (nb.keep_tokenizer(tok, index.corpus, plain=plain) / "report.md").read_text("utf-8")
    rows = [line.split() for line in report.partition("gained and paid")[2].splitlines()]
    for name, sign in {"large": "+", "small": "-"}.items():
        old, new = (sum(len(each.encode(text)) for text in SOURCES[name]) for each in (plain, tok))
        assert [name, f"{old:,}", f"{new:,}", f"{sign}{abs(new / old - 1):.2%}"] in rows


def test_a_plain_model_is_compared_with_nothing(index):
    assert list(nb.with_plain_model(tk.train(index, vocab_size=500, weights=1), index)) == ["ours"]


def test_adapt_prunes_the_default_tokenizer_and_leaves_it_the_default(index, tmp_path):
    base = tk.train(index, vocab_size=500)
    nb.keep_tokenizer(base, index.corpus)
    given = {"source": "input/small", "old_source": "input/large", "prune_to": 400, "output_dir": "out"}
    papermill.execute_notebook(ADAPT, None, {**given, "workdir": "work"}, cwd=tmp_path, progress_bar=False)
    id_map = json.loads((tmp_path / "out" / "id_map.json").read_bytes())
    assert len(id_map["old_id"]) == 400
    assert tk.load(tmp_path / "out").pieces == tuple(base.pieces[id] for id in id_map["old_id"])
    assert nb.find_tokenizer(workdir=index.corpus.workdir).model == base.model
