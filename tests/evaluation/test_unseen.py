"""Only text that no tokenizer under test was trained on is called held out."""

import textwrap

import pytest

import tokenizer_kit as tk
from tests.evaluation.test_evaluate import TOK
from tests.texts import corpus_of, prose
from tokenizer_kit import notebook as nb

pytestmark = pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")

TEXTS = [f"{number} " + " ".join(text.split())[:200] for number, text in enumerate(prose(1, documents=300))]


def trained(corpus):
    return tk.train(tk.build_index(corpus), vocab_size=330)


def figures(tok, corpus):
    return tk.evaluate(tok, corpus, resamples=0).iloc[0][["split", "documents", "bytes"]].tolist()


def held_out(texts):
    assert texts
    return ["held_out", len(texts), sum(len(text.encode()) for text in texts)]


def new_to(corpus, *others):
    seen = {text for other in others for text in other.texts("train")}
    return [text for text in corpus.texts("held_out") if text not in seen]


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    for start in range(0, len(TEXTS), 10):
        (folder / f"{start}.txt").write_text("\n".join(TEXTS[start : start + 10]) + "\n", encoding="utf-8")
    return folder


@pytest.mark.parametrize("workdir", ["work", "elsewhere"])
@pytest.mark.parametrize(("training", "measuring"), [(0.05, 0.3), (0.3, 0.05), (0.1, 0.1)])
def test_another_share(files, tmp_path, training, measuring, workdir):
    first = tk.ingest(files, text_unit="line", held_out=training, workdir=tmp_path / "work")
    corpus = tk.ingest(files, text_unit="line", held_out=measuring, workdir=tmp_path / workdir)
    tok = tk.load(trained(first).save(tmp_path / "saved"))
    assert figures(tok, corpus) == held_out(new_to(corpus, first))


def test_all_tokenizers_get_the_text_that_is_new_to_all(files, tmp_path):
    small, large = (tk.ingest(files, text_unit="line", held_out=share) for share in (0.05, 0.3))
    bare = tmp_path / "bare.model"
    bare.write_bytes(trained(small).model)
    table = tk.evaluate([trained(large), bare], large, resamples=0)
    assert table["documents"].tolist() == [len(new_to(large, small))] * 2
    left_out = len(new_to(large)) - len(new_to(large, small))
    assert f"trained on them: {left_out} of" in table["note"][0]


def test_lines_of_files_that_were_trained_on(files):
    whole, lines = (tk.ingest(files, text_unit=unit, held_out=0.3) for unit in ("file", "line"))
    training = "".join(whole.texts("train"))
    expected = [text for text in lines.texts("held_out") if text not in training]
    assert figures(trained(whole), lines) == held_out(expected)
    assert figures(trained(lines), whole)[0] == "train"
    assert tk.evaluate(trained(lines), whole, split="held_out")["documents"].tolist() == [0]


def test_a_cleaned_corpus_and_its_original(files):
    corpus = tk.ingest(files, text_unit="line", held_out=0.3)
    first = tk.clean(tk.ingest(files, text_unit="line", held_out=0.1), max_bytes=202)
    assert len(first.removed())
    assert figures(trained(first), corpus) == held_out(new_to(corpus, first))


def test_supplemental_text_is_seen(tmp_path):
    corpus = corpus_of(tmp_path, {"a": TEXTS}, held_out=0.2)
    texts = list(corpus.texts("held_out"))
    (tmp_path / "terms.txt").write_text("\n".join(texts[:5]), encoding="utf-8")
    first = tk.ingest(
        tmp_path / "input", supplemental=tmp_path / "terms.txt", held_out=0.2, workdir=corpus.workdir
    )
    assert figures(trained(first), corpus) == figures(trained(first), first) == held_out(texts[5:])
    assert tk.sweep(tk.build_index(first), vocab_sizes=[330])["bytes"][0] == held_out(texts[5:])[2]


@pytest.mark.parametrize("recorded", [True, False])
def test_an_adapted_tokenizer_has_seen_what_its_base_has(files, recorded):
    first, corpus = (tk.ingest(files, text_unit="line", held_out=share) for share in (0.05, 0.3))
    base, index = trained(first), tk.build_index(corpus)
    for tok in (tk.extend(base, index, new_pieces=10), tk.prune(base, index, vocab_size=320)):
        if not recorded:
            del tok.info["base_corpora"]
        assert figures(tok, corpus) == held_out(new_to(corpus, first))
        assert figures([base, tok], corpus) == held_out(new_to(corpus, first))


def test_other_text_is_measured_whole_only_if_that_can_be_checked(files, tmp_path):
    tok = trained(tk.ingest(files, workdir=tmp_path / "work"))
    others = {"b": [" ".join(text.split()) for text in prose(2, documents=40)]}
    near = corpus_of(tmp_path, others, held_out=0.3)
    assert figures(tok, near) == ["all", *held_out(others["b"])[1:]]
    far = tk.ingest(tmp_path / "input", held_out=0.3, workdir=tmp_path / "elsewhere")
    assert figures(tok, far) == ["unverified", *held_out(new_to(far))[1:]]
    assert "Not known to be held out" in nb.split_caveats(tk.evaluate(tok, far))[0]


@pytest.mark.parametrize(("name", "workdir"), [("tokenizer.json", "work"), ("tokenizer.model", "elsewhere")])
def test_a_file_of_an_export_is_not_taken_for_a_stranger(tmp_path, name, workdir):
    tk.export(trained(tk.ingest(TEXTS, workdir=tmp_path / "work")), tmp_path / "exported")
    corpus = tk.ingest(TEXTS, held_out=0.3, workdir=tmp_path / workdir)
    assert figures(tmp_path / "exported" / name, corpus)[0] == "unverified"


@pytest.mark.parametrize(
    "change", [lambda text: textwrap.fill(text, 70), lambda text: text[50:], "> {}".format]
)
def test_the_same_text_in_other_lines_is_seen(change):
    texts = [text for text in TEXTS if len(text) > 190]
    first = tk.ingest(texts[:100], held_out=0)
    corpus = tk.ingest(list(map(change, texts)), held_out=0.3)
    expected = [text for text in corpus.texts("held_out") if text in set(map(change, texts[100:]))]
    assert len(expected) < len(new_to(corpus))
    assert figures(trained(first), corpus) == held_out(expected)


def test_a_strangers_tokenizer_is_measured_on_all_text():
    corpus = tk.ingest(TEXTS)
    table = tk.evaluate(TOK, corpus, resamples=0)
    assert table[["split", "documents", "note"]].values.tolist() == [["all", len(TEXTS), ""]]
    assert nb.split_caveats(table) == nb.split_caveats(tk.evaluate(TOK, corpus, split="all")) == []
    assert 9_000 < tk.evaluate(TOK, corpus, max_bytes=10_000)["bytes"][0] <= 10_000
    assert tk.evaluate(TOK, corpus, split="held_out")["documents"][0] == len(new_to(corpus))


def test_only_the_sources_that_were_trained_on_are_cut_down(tmp_path):
    tok, new = trained(tk.ingest(TEXTS)), [" ".join(text.split())[:200] for text in prose(2, documents=200)]
    corpus = tk.ingest({"old": TEXTS, "new": [*new, TEXTS[0]]})
    table = tk.evaluate([TOK, tok], corpus, resamples=0).set_index("source")[:2]
    assert table["split"].to_dict() == {"old": "held_out", "new": "all"}
    assert table["documents"]["new"] == len(new)
    assert nb.split_caveats(tk.evaluate(tok, corpus, split="all"))[0].endswith("trained on it: old.")


@pytest.mark.parametrize("unit", ["file", "line"])
def test_parallel_files_that_were_trained_on_are_called_training_text(tmp_path, unit):
    for name, rows in {"de": TEXTS[:100], "en": TEXTS[100:200], "fr": TEXTS[200:]}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(rows), encoding="utf-8")
    paths, work = sorted(tmp_path.glob("*.txt")), tmp_path / "own"
    tok = trained(tk.ingest(paths[:2], text_unit=unit, held_out=0, workdir=work))
    saved = tok.save(tmp_path / "saved")
    for table in (tk.evaluate(tok, parallel=paths), tk.evaluate(saved, parallel=paths, workdir=work)):
        assert nb.split_caveats(table)[0].endswith("trained on it: de and en.")
    assert nb.split_caveats(tk.evaluate(saved, parallel=paths))[0].startswith("Not known to be held out")


def test_given_texts_and_the_translations_that_steered_parity_are_called_training_text():
    index = tk.build_index(tk.ingest({"de": TEXTS[:100], "en": TEXTS[100:200]}))
    rows = {"de": TEXTS[200:250], "en": TEXTS[250:]}
    tok = tk.train(index, vocab_size=330, parity=True, parallel=rows)
    table = tk.evaluate(tok, {"old": TEXTS[:50], "new": TEXTS[200:]}, parallel=rows)
    assert nb.split_caveats(table)[0].endswith("trained on it: old, de and en.")
