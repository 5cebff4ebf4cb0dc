from types import SimpleNamespace

import pytest

from tokenizer_kit.notebook import session
from tokenizer_kit.notebook.showing import plots, views
from tokenizer_kit.storage.output import running


@pytest.fixture
def shown(monkeypatch):
    """What the notebook layer displayed, as a MIME bundle for each output."""
    outputs = []
    monkeypatch.setattr(views, "get_ipython", lambda: True)
    monkeypatch.setattr(views, "display", lambda bundle, **_: outputs.append(bundle))
    return outputs


@pytest.fixture
def variables(monkeypatch):
    """The namespace of a notebook that papermill runs, without a kernel. `exec` runs a cell in it."""
    shell = SimpleNamespace(user_ns={})
    monkeypatch.setattr(session, "shell", lambda: shell)
    monkeypatch.setattr(session, "begin", lambda *_: True)
    monkeypatch.setattr(running, "notebook", None)
    monkeypatch.setattr(plots, "_drawn", {})
    return shell.user_ns


@pytest.fixture(scope="session")
def small_source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "words.txt"
    lines = (f"The tokens {number} of line {number * 7} <img onerror=x> cost $$.\n" for number in range(200))
    path.write_text("".join(lines), encoding="utf-8")
    return path
