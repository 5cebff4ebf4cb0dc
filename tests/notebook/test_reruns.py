"""A person changes cells and runs them out of order. What is shown is right, or refused."""

import os
import re
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import run_kernel

import tokenizer_kit as tk
from tests.notebook.test_notebooks import TRAIN, code_cells


@pytest.fixture(scope="module")
def run(tmp_path_factory, small_source):
    """Runs code as JupyterLab does, in one kernel for all tests, and gives the text that it shows."""
    folder = tmp_path_factory.mktemp("kernel")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "TOKENIZER_KIT_WORKDIR": str(folder / "work")}

    def execute(*cells):
        texts, test = [], os.environ["PYTEST_CURRENT_TEST"]

        for cell in cells:
            content = {"code": cell, "silent": False, "allow_stdin": True, "stop_on_error": False}
            request = client.session.msg("execute_request", content, metadata={"cellId": f"{test} {cell}"})
            client.shell_channel.send(request)
            while True:
                message = client.get_iopub_msg(timeout=300)
                output, ours = message["content"], message["parent_header"].get("msg_id") == request["msg_id"]
                if ours and output == {"execution_state": "idle"}:
                    break
                texts += [output["data"]["text/plain"]] if "data" in output else output.get("traceback", [])
        return "\n".join(texts)

    with run_kernel(cwd=folder, env=env) as client:
        yield execute


def cells(name, *parts):
    """The first code cell that holds each of `parts`."""
    sources = [cell.source for cell in code_cells(TRAIN.with_stem(name))]
    return [next(source for source in sources if part in source) for part in parts]


def start(run, name, settings):
    parameters, check = cells(name, "workdir:", "check_parameters")
    assert "Error" not in run("%reset -f", parameters, settings, check)


def test_a_summary_describes_one_tokenizer(run, small_source):
    start(run, "train", f"source, vocab_size = {str(small_source)!r}, 290")
    *before, train, measure, summary = cells(
        "train", "= tk.ingest", "= tk.clean", "= tk.build_index", "tok = ", "result = ", "a token holds"
    )
    index = tk.build_index(tk.ingest(small_source))
    texts = list(index.corpus.texts())

    def sentence(size):
        tokens = sum(map(len, map(tk.train(index, vocab_size=size).encode, texts)))
        return f"With {size} pieces, a token holds {len(''.join(texts)) / tokens:.2f} bytes"

    assert sentence(290) in run("held_out = 0", *before, train, measure, summary)
    assert "`ours` is left from an earlier run" in run("vocab_size = 310", train, summary)
    assert sentence(310) in run(measure, summary)


def test_the_round_trip_is_that_of_the_present_text(run, small_source, tmp_path):
    tk.train(tk.build_index(tk.ingest(small_source)), vocab_size=290).save(tmp_path / "tok")
    start(run, "inspect", f"tokenizer = {str(tmp_path / 'tok')!r}")
    find, offsets, round_trip = cells("inspect", "find_tokenizer", "tok.inspect", "decoded ==")
    run(find, offsets)
    assert run("text = 'another text'", round_trip) == "Yes. The round trip is exact."


def test_a_failed_cell_leaves_no_result_to_show(run, small_source):
    start(run, "ingest", f"source = {str(small_source)!r}")
    check, read, plot, summary, save = cells(
        "ingest", "check_parameters", "= tk.ingest", "tk.plot", "largest source", "save_figures"
    )
    above = "nb.say('above')"
    assert "The largest source is words" in run(above, read, summary)
    assert re.fullmatch("InputError: .*gone.*", run("source = 'gone'", read))
    assert "Error" not in run(check, above)
    for cell in (plot, summary, save):
        assert run(cell).startswith("KitError: `corpus` is left from an earlier run")
    assert "The largest source is words" in run(f"source = {str(small_source)!r}", read, summary)

    assert run("held_out = 'some'", check).startswith("OptionError: Parameter held_out='some'")
    assert "`held_out` has changed" in run(summary)
    assert "The largest source is words" in run("held_out = 0.01", check, "mine = 1", "mine = 1 / 0", summary)


def test_a_person_may_define_variables(run):
    start(run, "train", "vocab_size = '5e2'\nmine = 1\nother: int = 'x'\nworkdir: str = 'work'")
    assert run("vocab_size, mine, other") == "(500, 1, 'x')"


def test_an_interrupt_prints_one_line(run):
    start(run, "ingest", "")
    assert re.fullmatch("Interrupted.*", run("import signal\nsignal.raise_signal(signal.SIGINT)"))


@pytest.mark.parametrize("change", ["mask_emails = True", "source = other"])
def test_a_result_that_is_older_than_its_input_is_not_saved(run, small_source, tmp_path, change):
    (other := tmp_path / "other.txt").write_text(small_source.read_text().upper())
    text = f"source, other = {str(small_source)!r}, {str(other)!r}"
    start(run, "train", f"{text}\nvocab_size, output_dir = 290, {str(tmp_path / 'out')!r}")
    steps = cells("train", "= tk.ingest", "= tk.clean", "= tk.build_index", "tok = ", "result = ", "keep_")
    needed = steps[change.startswith("mask") : -1]
    for skipped in needed:
        assert "Error" not in run(text, "mask_emails = False", *steps[:-1])
        shown = run(change, *(step for step in needed if step != skipped), steps[-1])
        assert "is left from an earlier run" in shown.splitlines()[-1]
        assert not (tmp_path / "out").exists()
    assert "Saved bpe" in run(*steps)


def test_a_cell_of_ones_own_above_a_failed_one_runs(run, small_source):
    start(run, "train", f"source, vocab_size = {str(small_source)!r}, 290")
    *before, train = cells("train", "= tk.ingest", "= tk.clean", "= tk.build_index", "tok = ")
    assert "Error" in run(*before, train, "vocab_size = 5", train)
    mine = "nb.show(tk.plot.sources(corpus), 'mine')"
    assert run("vocab_size = 300", *before, mine, f"%%time\n{train}").startswith("Plot: ")
    assert "a: " in run("earlier = tok", "vocab_size = 310", train, "nb.tokens(earlier, 'x', title='a')")


@pytest.mark.parametrize(
    ("name", "steps", "change", "save"),
    [
        ("ingest", ["= tk.ingest"], "held_out = 0.5", "write_text"),
        (
            "adapt",
            ["folder = ", "reading = ", "base = ", "tk.extend(", "results = "],
            "new_pieces = 9",
            "tok.save",
        ),
    ],
)
def test_nothing_is_written_before_an_old_result_is_refused(
    run, small_source, tmp_path, name, steps, change, save
):
    base = tk.train(tk.build_index(tk.ingest(small_source)), vocab_size=290).save(tmp_path / "base")
    given = {
        "source": small_source,
        "old_source": small_source,
        "tokenizer": base,
        "output_dir": tmp_path / "out",
    }
    start(run, name, "".join(f"{key} = {str(path)!r}\n" for key, path in given.items()) + "new_pieces = 5")
    *steps, save = cells(name, *steps, save)
    assert "Error" not in run(*steps)
    assert "is left from an earlier run" in run(change, *steps[-2:-1], save)
    assert not (tmp_path / "out").exists()
    assert "Error" not in run(*steps, save)
    assert (tmp_path / "out" / "manifest.json").exists()
