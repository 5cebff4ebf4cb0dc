"""A diff of two loaded tokenizers, and loading each of them twice."""

from ..stopwatch import timed


def load_twice(a, b, folder):
    from tokenizer_kit import load

    load(a)
    with timed():
        for path in a, b, a, b:
            load(path)


def diff(a, b, folder):
    import tokenizer_kit as tk

    one, other = tk.load(a), tk.load(b)
    tk.diff(one, one)
    with timed():
        table = tk.diff(one, other)
    assert "gpt2" in a or table["what"].tolist() == ["id", "id", "merge", "normalizer"]
