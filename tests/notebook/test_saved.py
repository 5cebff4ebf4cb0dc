"""What a notebook saves is what its page says, and takes the place of nothing but its own unchanged files."""

import json

import pandas as pd
import papermill
import pytest

import tokenizer_kit as tk
from tests.notebook.test_notebooks import TRAIN
from tests.texts import corpus_of, prose
from tests.tokenizer import kinds
from tokenizer_kit import notebook as nb
from tokenizer_kit.notebook import tokenizers


@pytest.fixture
def index(tmp_path):
    return tk.build_index(corpus_of(tmp_path, {"a": prose(1), "b": prose(2)}, held_out=0.1))


def page(name, folder, **parameters):
    """The text that a notebook shows, run in `folder`."""
    given = {"workdir": "work", **parameters}
    notebook = papermill.execute_notebook(TRAIN.with_stem(name), None, given, cwd=folder, progress_bar=False)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "\n".join(output.data["text/plain"] for output in outputs if "data" in output)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_train_replaces_only_its_own_unchanged_files(index, tmp_path, variables):
    first, second = (tk.train(index, vocab_size=size) for size in (300, 400))
    for tok in (first, second):
        own = nb.keep_tokenizer(tok, index.corpus, output_dir=tmp_path / "own")
    (own / "report.md").write_text("my notes")
    for folder in (own, second.save(tmp_path / "saved")):
        before = contents(folder)
        with pytest.raises(tk.StorageError, match="overwrite"):
            nb.keep_tokenizer(first, index.corpus, output_dir=folder)
        assert contents(folder) == before
        assert tk.load(index.corpus.workdir / "default-tokenizer").checksum == second.checksum
    exec("overwrite: bool = True", variables)
    assert tk.load(nb.keep_tokenizer(first, index.corpus, output_dir=own)).checksum == first.checksum


@pytest.mark.parametrize("step", [(tokenizers, "report_text"), (tk.Tokenizer, "saved_files")])
def test_a_model_its_report_and_its_figures_change_together(index, tmp_path, monkeypatch, shown, step):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    first, second = (tk.train(index, vocab_size=size) for size in (300, 400))
    folder = nb.keep_tokenizer(first, index.corpus, output_dir=tmp_path / "out")
    nb.save_figures("train", {"pieces": 300}, output_dir=folder)
    before = contents(folder)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*step, interrupt)
        nb.keep_tokenizer(second, index.corpus, output_dir=folder)
    assert contents(folder) == before
    nb.keep_tokenizer(second, index.corpus, output_dir=folder)
    assert second.checksum in (folder / "report.md").read_text("utf-8")
    assert not (folder / "figures.json").exists()


def test_the_figures_of_another_tokenizer_are_not_saved(index):
    result = tk.evaluate({"ours": tk.train(index, vocab_size=300)}, index.corpus)
    with pytest.raises(tk.OptionError, match="of another tokenizer"):
        nb.keep_tokenizer(tk.train(index, vocab_size=400), index.corpus, result=result)


def test_a_default_folder_is_not_replaced_once_it_was_changed(index, tmp_path):
    folder = tk.export(tk.train(index, vocab_size=300), tmp_path / "export").folder
    assert nb.may_replace(folder)
    (folder / "README.md").write_text("my card")
    assert not nb.may_replace(folder)


def test_earlier_plots_go_and_the_users_files_stay(variables, shown, tmp_path, monkeypatch):
    def run(notebook, *names):
        monkeypatch.setattr("tokenizer_kit.notebook.showing.plots._drawn", {})  # a new kernel
        nb.check_parameters(notebook=notebook)
        for name in names:
            nb.bar_plot(name, pd.Series([len(names)]), title=name, xlabel="n")

    exec(f"plot_dir: str = {str(tmp_path)!r}", variables)
    run("train", "other")
    run("sweep", "one", "two", "edited")
    for name in ("edited.svg", "mine.png"):
        (tmp_path / name).write_text("mine")
    run("sweep", "one")
    left = {path.name for path in tmp_path.glob("[!.]*")}
    assert left == {"one.png", "one.svg", "other.png", "other.svg", "edited.svg", "mine.png"}
    with pytest.raises(tk.StorageError, match=r"mine\.png"):
        run("sweep", "mine")


def test_adapt_does_not_replace_its_base(index, tmp_path):
    with nb.draft_of(tmp_path / "base", "adapt") as draft:
        tk.train(index, vocab_size=300).save(draft)
    before = contents(tmp_path / "base")
    with pytest.raises(papermill.PapermillExecutionError, match="holds the base"):
        page("adapt", tmp_path, tokenizer="base/tokenizer.model", output_dir="./base", source="input")
    assert contents(tmp_path / "base") == before


def test_sweep_saves_the_winner_and_cautions_on_little_text(tmp_path):
    corpus_of(tmp_path, {"greek": prose(1, letters="αβγδεζηθ")})
    given = {"model_types": ["byte_bpe", "bpe"], "vocab_sizes": [280, 3000], "output_dir": "out"}
    shown = page("sweep", tmp_path, source="input", **given)
    rows, saved = pd.read_csv(tmp_path / "out/sweep.csv"), tk.load(tmp_path / "out/tokenizer")
    figures = json.loads((tmp_path / "out/figures.json").read_bytes())["figures"]
    winner = rows.loc[rows["corpus_flops_per_byte"].idxmin()]
    assert (figures["row"], figures["model_type"]) == (winner["row"], "bpe")
    assert (saved.kind, saved.vocab_size) == ("sentencepiece", figures["pieces"])
    assert f"Saved row {winner['row']}: bpe, {saved.vocab_size:,} pieces" in shown
    assert "Add text, or choose 280" in shown.partition("Plot:")[0]


def test_a_saved_row_is_called_by_the_type_that_was_asked_for(index, tmp_path, shown):
    index = tk.build_index(index.corpus, model_type="byte_bpe")
    nb.save_sweep(tk.sweep(index, vocab_sizes=[300], model_types=["byte_bpe"]), index, tmp_path / "out")
    assert "Saved row 0: byte_bpe, 300 pieces" in shown[0]["text/plain"]


def test_evaluate_with_parallel_text_alone_reads_no_sample(index, tmp_path):
    for size in (300, 400):
        tk.train(index, vocab_size=size).save(tmp_path / str(size))
    for seed, language in enumerate(["eng", "nob"]):
        (tmp_path / f"{language}.txt").write_text("\n".join(" ".join(each.split()) for each in prose(seed)))
    page("evaluate", tmp_path, tokenizers=["300", "400"], parallel=["eng.txt", "nob.txt"], workdir="new")
    assert set(pd.read_csv(tmp_path / "new/evaluation/evaluation.csv")["source"]) == {"eng", "nob"}
    assert not (tmp_path / "new/sample").exists()


def test_retrieval_shows_a_cut_and_lists_every_id(tmp_path):
    (tmp_path / "in.tsv").write_text("".join(f"p{row}\t{'#' * 67}\n" for row in range(40)))
    where = str(kinds.written(kinds.byte_level(), tmp_path))
    shown = page("retrieval", tmp_path, tokenizer=where, passages="in.tsv", max_seq_length=8)
    assert "61 tokens lost" in shown
    assert ", ".join(f"p{row}" for row in range(40)) in shown


def test_align_counts_the_losses_of_every_tokenizer_in_words(tmp_path):
    rows = [{"text": "Oslo " * 9, "entities": [{"start": 0, "end": 44, "label": "LOC"}]}] * 40
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name in ("wordpiece", "byte_level"):
        (tmp_path / name).mkdir()
        kinds.written(getattr(kinds, name)(), tmp_path / name)
    first, second = "wordpiece/tokenizer.json", "byte_level/tokenizer.json"
    shown = page("align", tmp_path, annotations="in.jsonl", tokenizer=first, compare=[second], max_length=8)
    for name in (first, second):
        assert f"{name}\tspan\tit is longer than a window; raise max_length\t40" in shown
