"""adapt.ipynb with a model."""

import json
from pathlib import Path

import pandas as pd
import papermill
import pytest

import tokenizer_kit as tk
from tokenizer_kit import notebook as nb

pytest.importorskip("torch", reason="needs the extra tokenizer-kit[models]")

import transformers

from tests.models.tiny import NEW, OLD, byte_level, saved

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "adapt.ipynb"


def report(folder, family, **given):
    """What the notebook shows for a new text that is one file, and its figures."""
    saved(folder / "old", byte_level(OLD, 300), family)
    for name, texts in {"new": NEW, "old": OLD}.items():
        (folder / f"{name}.txt").write_text("\n".join(texts), "utf-8")
    given |= {"model": "old", "source": "new.txt", "old_source": "old.txt", "output_dir": "m"}
    cells = papermill.execute_notebook(NOTEBOOK, None, given, cwd=folder, progress_bar=False).cells
    shown = (each.get("data", {}).get("text/plain", "") for cell in cells for each in cell.get("outputs", ()))
    return "\n".join(shown), json.loads((folder / "m" / "figures.json").read_bytes())


def test_the_notebook_trains_a_model_that_chats_and_judges_it(tmp_path):
    shown, record = report(tmp_path, "tied", minutes=0.05, measured_bytes=600, plot_dir="plots")
    figures = record["figures"]
    assert figures["new_bits_per_byte_after"] < figures["new_bits_per_byte_before"]
    assert record["tables"]["sources"][0]["split"] == "held_out"
    assert all(row["characters_per_second"] > 0 for row in record["tables"]["models"])
    worse = figures["old_bits_per_byte_after"] > 1.015 * figures["old_bits_per_byte_before"]
    assert f"The model is {'worse' if worse else 'better'}" in shown
    for part in ["and updates of rank 8", "Plot: The loss", "Before: ", "After: "]:
        assert part in shown
    assert "-p model old" in shown and "-p minutes 60" in shown.splitlines()[-1]
    chat = transformers.pipeline("text-generation", str(tmp_path / "m"))
    assert 300 < chat.model.config.vocab_size == len(chat.tokenizer) <= 550
    turns = chat([{"role": "user", "content": "tea"}], max_new_tokens=2)[0]["generated_text"]
    assert turns[1]["role"] == "assistant"


def test_a_model_that_cannot_be_trained_is_compared_by_its_states(tmp_path):
    shown, record = report(tmp_path, "classifier", new_pieces=30, measured_bytes=600)
    similarity = {row["source"][:3]: row["similarity"] for row in record["tables"]["models"]}
    assert similarity["new"] < similarity["old"] == pytest.approx(1)
    assert record["figures"]["trained_steps"] == 0 and "a cosine of 1.000" in shown


def test_five_minutes_are_the_default(tmp_path):
    saved(tmp_path, byte_level(OLD, 300))
    assert nb.plan_training(str(tmp_path), None, "cpu") == (5, 1250)


@pytest.mark.parametrize(("new", "old", "worse"), [(2.1, 1, "new: a"), (1, 2.04, "old: b"), (1, 2.02, "")])
def test_a_worse_model_is_the_first_thing_said(new, old, worse):
    rows = [("new: a", 2), ("new: a", new), ("old: b", 2), ("old: b", old)]
    scores = pd.DataFrame(rows, columns=["source", "bits_per_byte"]).assign(bytes=9, tokens=3)
    first = nb.model_verdict(scores)[0]
    assert first.startswith("The model is worse" if worse else "The model is better") and worse in first


def test_one_file_is_cut_into_passages_of_which_some_are_held_out(tmp_path):
    (tmp_path / "a.txt").write_bytes((text := "\n".join(NEW)).encode())
    corpus = nb.hold_out(tk.ingest(tmp_path / "a.txt"))
    assert "".join(corpus.texts()) == text
    assert 0 < len("".join(corpus.texts("held_out"))) < len(text) / 4
