"""The notebooks in JupyterLab and their pages in a browser, as a person uses them."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

import tokenizer_kit as tk
from tests.notebook.test_notebooks import NOTEBOOKS
from tests.texts import corpus_of, prose
from tests.tokenizer import kinds
from tests.tools.pages import write_pages

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
OFFLINE = [
    "--ServerApp.ip=127.0.0.1",
    "--ServerApp.port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
}


@contextmanager
def jupyterlab(folder, name):
    """A page that shows the notebook `name` in `folder`, once its kernel is ready."""
    for plugin, values in SETTINGS.items():
        path = folder / "config/lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "IPYTHONDIR": str(folder / "ipython"),
        "JUPYTER_TOKEN": (token := secrets.token_hex()),
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *OFFLINE]
    server = subprocess.Popen(command, cwd=folder, env=env)
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
            page.set_viewport_size({"width": 1200, "height": 900})
            page.set_default_timeout(120_000)
            url, requests = address(server, folder / "runtime"), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(f"{url}lab/tree/{name}?token={token}")
            page.get_by_text("| Idle").wait_for()
            yield page
            assert not [each for each in requests if each.startswith("http") and not each.startswith(url)]
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):  # a worker thread of the server can block its exit
            server.wait(10)
        server.kill()
        server.wait()


def address(server, runtime):
    for _ in range(1200):
        assert server.poll() is None, "JupyterLab stopped"
        if list(runtime.glob("jpserver-*.html")):
            return json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())["url"]
        time.sleep(0.1)
    pytest.fail("JupyterLab did not start")


def command(page, name, **arguments):
    page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])


@pytest.mark.browser
@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_the_playground_follows_typing_and_steps_through_merges(tmp_path):
    tok = tk.train(tk.build_index(corpus_of(tmp_path, {"prose": prose(1)})), vocab_size=500)
    tok.save(tmp_path / "ours")
    kinds.written(kinds.wordpiece(), tmp_path)
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "inspect.ipynb", 4)
    notebook.cells[1].source += "\ntokenizer, compare = 'ours', ['tokenizer.json']"
    last = next(n for n, cell in enumerate(notebook.cells) if "nb.playground" in cell.source)
    notebook.cells = [*notebook.cells[1:4], notebook.cells[last]]
    nbformat.write(notebook, tmp_path / "inspect.ipynb")
    expect.set_options(timeout=60_000)

    with jupyterlab(tmp_path, "inspect.ipynb") as page:
        command(page, "notebook:run-all-cells")
        cuts, merge = (page.locator(".widget-html-content").nth(n) for n in range(2))
        text = "$a$ <img src=x> 東 " + prose(1)[0][:40]
        page.get_by_label("Text", exact=True).fill(text)
        expect(cuts).to_contain_text(f"{len(text)} characters")
        expect(cuts).to_contain_text(f"ours: {len(tok.encode(text))} tokens")
        expect(cuts).to_contain_text(f"tokenizer.json: {len(tk.load(tmp_path).encode(text))} tokens")
        expect(cuts.locator("[title]").first).to_have_attribute("title", f"id {tok.encode('$')[0]}, bytes 24")
        expect(cuts.locator("img, mjx-container")).to_have_count(0)

        word = text[-12:]
        merges = len(word) - len(tok.encode(word))
        page.get_by_label("Word", exact=True).fill(word)
        for step in range(merges):
            expect(merge).to_contain_text(f"Merge {step} of {merges}")
            page.get_by_role("button", name="Next", exact=True).click()
        expect(merge).to_contain_text(f"Merge {merges} of {merges}")
        hovers = [box.get_attribute("title") for box in merge.locator("[title]").all()]
        assert [hover.split(",")[0] for hover in hovers] == [f"id {id}" for id in tok.encode(word)]

        page.get_by_label("Merges of").select_option(label="tokenizer.json")
        expect(merge).to_contain_text("Only BPE builds tokens by merges")

        expect(page.locator(".tk-still")).to_be_hidden()
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        page.reload()
        expect(page.locator(".tk-still [title]").first).to_be_visible()
        expect(page.get_by_text("model not found")).to_be_hidden()


@pytest.mark.browser
@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_no_page_scrolls_sideways_on_a_phone(tmp_path):
    write_pages(NOTEBOOKS, tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.set_viewport_size({"width": 390, "height": 800})
        for path in tmp_path.rglob("*.html"):
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, path.name
            # A plot's text is made for 100 pixels an inch, and is hard to read at under 60.
            scales = "[...document.images].map(plot => plot.width / plot.getAttribute('width'))"
            assert min(page.evaluate(scales), default=1) >= 0.6, path.name
