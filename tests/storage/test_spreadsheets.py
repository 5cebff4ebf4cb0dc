import csv

import pandas as pd

import tokenizer_kit as tk
from tests.texts import corpus_of, prose
from tokenizer_kit import notebook as nb
from tokenizer_kit.storage.files import write_csv


def rows(path, **dialect):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", "\t@x", "a\r=b", "-"], "n": [-1, 2, 3, 4], "x": [-0.5, 1, None, 2]})
    write_csv(tmp_path / "t.csv", table)
    assert rows(tmp_path / "t.csv") == [
        ["'=a", "n", "x"],
        ["'=1+1", "-1", "-0.5"],
        ["'\t@x", "2", "1.0"],
        ["a\r=b", "3", ""],
        ["'-", "4", "2.0"],
    ]


def test_no_cell_that_a_sweep_saves_is_a_formula(tmp_path):
    corpus = corpus_of(tmp_path, {"=1+1": prose(1), "b": prose(2)})
    index = tk.build_index(corpus, user_symbols=["=1+1", "@SUM(A1)"])
    table = tk.sweep(index, vocab_sizes=[320], weights={"=1+1": 2})
    folder = nb.save_sweep(table, index, tmp_path / "out", row=0)
    saved = rows(folder / "sweep.csv") + rows(folder / "tokenizer" / "vocab.tsv", delimiter="\t")
    cells = {cell for row in saved for cell in row}
    assert {"'=1+1", "'=1+1=2", "\\=1+1", "\\@SUM(A1)"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
