BIN := $(CURDIR)/.venv/bin
PYTHON := "$(BIN)/python"
READY := .venv/.ready
MODELS := .venv/.models
NOTEBOOKS ?= tour ingest clean index train inspect evaluate audit sweep adapt export pack retrieval align

# Jupyter starts the first `python` that it finds.
export PATH := $(BIN):$(PATH)

.PHONY: run html test lab notebooks reference size bench kills installs referees constraints

run: $(READY)  ## Train on the built-in sample, and write the executed notebooks and their plots to reports/
	$(PYTHON) -m tests.tools.execute --reports reports $(NOTEBOOKS:%=notebooks/%.ipynb)

html: $(READY)  ## Render reports/ as pages without code, in build/html/
	$(PYTHON) -m tests.tools.pages build/html $(NOTEBOOKS:%=reports/%.ipynb)

test: $(MODELS)  ## Lint, check types, run the tests and compare the notebooks' outputs
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	$(PYTHON) -m pytest --nbval --numprocesses 2 --dist loadfile $(ARGS)

lab: $(READY)  ## Open the notebooks in JupyterLab
	$(PYTHON) -m jupyterlab notebooks $(ARGS)

notebooks: $(READY)  ## Refresh the outputs stored in notebooks/, which the tests compare against
	$(PYTHON) -m tests.tools.execute $(NOTEBOOKS:%=notebooks/%.ipynb)

reference: $(READY)  ## Write docs/api.md from the docstrings
	$(PYTHON) -m tests.tools.reference

size: $(READY)  ## Count the lines of the package and of its main job, and the words of the manual
	$(PYTHON) -m tests.tools.size

bench: $(MODELS)  ## Measure the kit against its peers
	$(PYTHON) -m tests.bench $(ARGS)

kills: $(READY)  ## Kill the stages 100 times at random moments, and check each rerun
	$(PYTHON) -m tests.faults.kills $(ARGS)

installs: $(READY)  ## Install the wheel, a git URL and the lowest versions allowed, read-only, and train with each
	$(PYTHON) -m tests.installs $(ARGS)

referees: $(MODELS)  ## Install TRL, datasets, Megatron, llama.cpp's converter and model makers' packages, for the tests marked `referee` and `makers`
	$(PYTHON) -m pip install --disable-pip-version-check --constraint constraints.txt --editable ".[test,referees]"
	$(PYTHON) -m tests.referees.install

constraints:  ## Pin what pyproject.toml newly needs; ARGS=--upgrade moves every pin
	python3 -m venv .venv-tools
	.venv-tools/bin/python -m pip install --quiet uv
	.venv-tools/bin/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(READY): pyproject.toml constraints.txt
	@python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "python3 must be 3.11 or later")'
	test -x $(PYTHON) || python3 -m venv .venv
	$(PYTHON) -m pip install --disable-pip-version-check --constraint constraints.txt --editable ".[test]"
	touch $@

$(MODELS): $(READY)
	$(PYTHON) -m pip install --disable-pip-version-check --constraint constraints.txt --editable ".[test,models]"
	touch $@
