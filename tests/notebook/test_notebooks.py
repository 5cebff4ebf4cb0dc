"""The notebooks as users run them. nbval covers their defaults, so few kernels start here."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import nbformat
import papermill
import pytest
import sentencepiece
import yaml

import tokenizer_kit as tk
from tokenizer_kit import notebook as nb

ROOT = Path(__file__).parents[2]
TRAIN = ROOT / "notebooks" / "train.ipynb"
NOTEBOOKS = [
    path for path in sorted(TRAIN.parent.glob("*.ipynb")) if b'"papermill": {' not in path.read_bytes()
]
STAGES = [tk.ingest, tk.build_index, tk.train]


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def defaults(path):
    nodes = (
        node for node in ast.parse(code_cells(path)[0].source).body if not isinstance(node, ast.ImportFrom)
    )
    return {node.target.id: ast.literal_eval(node.value) for node in nodes}


def run(cwd, *arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")


@pytest.fixture(autouse=True)
def _kernel_of_this_environment(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_executed_clean_and_documented(path):
    notebook, helps = nbformat.read(path, 4), papermill.inspect_notebook(path)
    assert list(helps) == list(defaults(path))
    assert all(entry["help"] and entry["inferred_type_name"] != "None" for entry in helps.values())
    assert all(cell.execution_count for cell in code_cells(path))
    assert notebook.metadata.kernelspec.name == "python3"
    assert code_cells(path)[0].metadata.jupyter.source_hidden
    assert "widgets" not in notebook.metadata
    outputs = [output for cell in code_cells(path) for output in cell.outputs]
    assert {output.output_type for output in outputs} == {"display_data"}
    assert ("plot_dir" in helps) == any("image/png" in output.data for output in outputs)
    assert not any(re.search(r"folder (/|\w:\\)", output.data["text/plain"]) for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_defaults_equal_those_of_the_functions(path):
    given = defaults(path)
    for stage in STAGES:
        for name, option in inspect.signature(stage).parameters.items():
            if name in given and option.default is not None:
                same = given[name] == ([] if option.default == () else option.default)
                assert same or says_why(path, name), name


def says_why(path, name):
    """The help of a default that is not the usual one gives the reason, with the word "here"."""
    return re.search(rf"(?mi)^{name}:.*  # .*\bhere\b", code_cells(path)[0].source)


def test_notebooks_agree_on_shared_defaults_or_say_why_not():
    found = defaultdict(dict)
    for path in NOTEBOOKS:
        for name, default in defaults(path).items():
            if not says_why(path, name):
                found[name][path.stem] = repr(default)
    assert {name: each for name, each in found.items() if len(set(each.values())) > 1} == {}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_parameter_is_passed_on(path):
    code = "\n".join(cell.source for cell in code_cells(path)[1:])
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    for stage in re.findall(r"nb\.options\(tk\.(\w+)\)", code):
        used |= set(inspect.signature(getattr(tk, stage)).parameters)
    assert set(defaults(path)) - used <= {"plot_dir", "overwrite"}
    assert "nb.save_figures" in code


def test_train_takes_every_option_of_its_stages():
    options = {name for stage in [*STAGES, tk.clean] for name in inspect.signature(stage).parameters}
    assert options - {"corpus", "index"} <= set(defaults(TRAIN))


@pytest.mark.parametrize("path", sorted((ROOT / "params").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_parameter_file_fits_the_notebook_that_it_names(path, variables, shown):
    given = yaml.safe_load(path.read_bytes())
    [notebook] = re.findall(r"papermill (\S+)", path.read_text("utf-8"))
    exec(code_cells(ROOT / notebook)[0].source, variables)
    variables.update(given)
    nb.check_parameters(*STAGES)
    assert given == {name: variables[name] for name in given}


def test_train_runs_under_papermill(tmp_path, small_source):
    (tmp_path / "2024").mkdir()
    shutil.copy(small_source, tmp_path / "2024")
    parameters = "-p source 2024 -p vocab_size 3.2e2 -p output_dir model -p special_tokens <sep>"
    result = run(tmp_path, "papermill", TRAIN, "out.ipynb", *parameters.split())
    assert result.returncode == 0, result.stderr
    written = {path.name for path in (tmp_path / "model").glob("[!.]*")}
    assert written == {"tokenizer.model", "vocab.tsv", "manifest.json", "report.md", "figures.json"}
    stock = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "model" / "tokenizer.model"))
    assert stock.vocab_size() == 320
    assert stock.is_control(stock.piece_to_id("<sep>"))
    runs = nb.read_figures([tmp_path / "out.ipynb", tmp_path / "model"])
    assert runs[["source", "pieces"]].to_numpy().tolist() == [["2024", 320]] * 2
    assert "Ingesting: 100%" in (tmp_path / "out.ipynb").read_text(encoding="utf-8")


def test_a_misspelt_parameter_fails_the_run_in_one_line(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError) as caught:
        papermill.execute_notebook(TRAIN, None, {"vocab_sise": 500}, cwd=tmp_path, progress_bar=False)
    [line] = caught.value.traceback
    assert "Did you mean 'vocab_size'" in line


def test_nbval_notices_an_altered_output_and_passes_over_papermill_results(tmp_path):
    (tmp_path / "notebooks").mkdir()
    for name in ("pyproject.toml", "notebooks/conftest.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    notebook = nbformat.read(TRAIN, 4)
    notebook.cells = code_cells(TRAIN)[:2]
    data = notebook.cells[1].outputs[0].data
    data["text/html"] = data["text/html"].replace("32000", "31000")
    nbformat.write(notebook, tmp_path / "notebooks" / "train.ipynb")
    notebook.metadata.papermill = {"parameters": {}}
    nbformat.write(notebook, tmp_path / "notebooks" / "result.ipynb")
    result = run(tmp_path, "pytest", "--nbval")
    assert "mismatch 'text/html'" in result.stdout
    assert "1 failed, 1 passed" in result.stdout
