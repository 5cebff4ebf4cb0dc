"""The manual's examples run, and its commands and links lead somewhere."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import papermill
import pytest

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tests.tools import reference
from tokenizer_kit import notebook as nb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HUB_NAMES = re.compile("google-bert/|openai-community/|distilbert/|HuggingFaceTB/")
# These need a remote store, a notebook's kernel or a model, and have tests of their own.
NOT_RUN = re.compile(r"://|nb\.check_parameters|tk\.transplant|tk\.probe")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def examples(page):
    return [code for code in blocks(page, "python") if not NOT_RUN.search(code)]


def commands(page, program):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    # The conversion needs a trained model, and is run in tests/referees.
    return [line for line in lines if line.startswith(f"{program} ") and "--converter" not in line]


def pages_with(found):
    marks = {page: [pytest.mark.hub] if HUB_NAMES.search("".join(found(page))) else [] for page in PAGES}
    for page in PAGES:
        marks[page] += [pytest.mark.referee("trl")] * ("import trl" in "".join(found(page)))
    cases = [pytest.param(page, id=page.stem, marks=marks[page]) for page in PAGES if found(page)]
    return pytest.mark.parametrize("page", cases)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The files and variables that the examples take for the reader's own."""
    root = tmp_path_factory.mktemp("reader")
    corpus = corpus_of(root, {"code": prose(1), "news": prose(2)}, held_out=0.2)
    index = tk.build_index(corpus)
    tok, folder = tk.train(index, vocab_size=500), root / "files" / "project"
    for name in ["data", "my_corpus", "tamil", "texts"]:
        shutil.copytree(root / "input", folder / name)
    for name in ["my-tokenizer", "other", "work/tokenizer"]:
        tok.save(folder / name)
    (folder / "base.model").write_bytes(tk.train(tk.build_index(tk.ingest(workdir=corpus.workdir))).model)
    tk.export(tok, folder / "exported")
    for path in (ROOT / "tokenizer_kit" / "retrieval" / "sample").glob("*.tsv"):
        shutil.copy(path, folder)
    for name, text in {
        "../app/main.py": "print('hello')\n",
        "book.txt": "Once upon a time\n",
        "glossary.txt": "tokenizer\n",
        "train.conll": "Ann B-PER\nleft O\nOslo B-LOC\n",
        "translations/eng.txt": "Good day\nThank you\n",
        "translations/nob.txt": "God dag\nTakk\n",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    entities, answers = [tk.Span(0, 3, "PER")], [tk.Span(13, 17, "answer")]
    layers = {"entities": entities, "answers": answers}
    doc = tk.Document("Ann lives in Oslo.", metadata={"question": "Where?"}, layers=layers)
    return folder, {"tk": tk, "nb": nb, "corpus": corpus, "index": index, "tok": tok, "doc": doc}


@pytest.fixture
def variables(template, tmp_path, monkeypatch):
    folder, names = template
    monkeypatch.chdir(shutil.copytree(folder.parent, tmp_path / "files") / folder.name)
    monkeypatch.setenv("TOKENIZER_KIT_WORKDIR", str(names["corpus"].workdir))  # the sample is read once
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return {"__name__": "__main__", **names}


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
@pages_with(examples)
def test_the_python_examples_run(page, variables):
    for code in examples(page):
        exec(compile(code, page.name, "exec"), variables)


def public_names():
    for name, value in reference.public_names().items():
        text = value.__doc__ or ""
        marks = [pytest.mark.hub] if HUB_NAMES.search(text) else []
        yield pytest.param(name, value, id=name, marks=marks)


@pytest.mark.filterwarnings("ignore::tokenizer_kit.KitWarning")
@pytest.mark.parametrize(("name", "value"), [*public_names()])
def test_a_public_name_has_an_example_that_runs(name, value, variables):
    if value.__module__.startswith(
        ("tokenizer_kit.models.", "tokenizer_kit.notebook.probes", "tokenizer_kit.notebook.adapted")
    ):
        pytest.importorskip("torch")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(value, name, globs=variables):
        runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)


@pytest.mark.skipif(os.name == "nt", reason="the commands are written for a POSIX shell")
@pages_with(lambda page: commands(page, "tokenizer-kit"))
def test_the_command_line_examples_run(page, variables):
    for line in commands(page, "tokenizer-kit"):
        result = subprocess.run(line, shell=True, capture_output=True, text=True)
        assert result.returncode == 0, (line, result.stderr)


@pages_with(lambda page: commands(page, "papermill"))
def test_papermill_commands_name_real_parameters_and_files(page):
    for words in (shlex.split(line, comments=True) for line in commands(page, "papermill")):
        notebook = next(Path(word).name for word in words if word.endswith(".ipynb"))
        known = papermill.inspect_notebook(ROOT / "notebooks" / notebook)
        for flag, value in pairwise(words):
            assert flag not in ("-p", "-r") or value in known
            assert flag != "-f" or (ROOT / value).exists()


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_make_targets_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text("utf-8"), re.M)
    used = [*re.findall(r"`make (\w+)", text), *(line.split()[1] for line in commands(page, "make"))]
    assert set(used) <= set(targets)


def test_the_api_reference_is_that_of_the_docstrings():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run `make reference`"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
