"""Writes docs/api.md from the public names' signatures and docstrings: `make reference`."""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import tokenizer_kit as tk
from tokenizer_kit import notebook

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
HEAD = """# API reference

Every public name, from its docstring. `make reference` writes this page. Options after `*` are keyword-only.

    import tokenizer_kit as tk
    from tokenizer_kit import notebook as nb

In the examples, `corpus`, `index` and `tok` are a small corpus, its index and a tokenizer trained on that,
and `doc` is a `Document`.
"""
TOPICS = {
    "corpus": "Corpus and index",
    "tokenizer": "Tokenizers",
    "training": "Training",
    "adapting": "Adapting",
    "evaluation": "Evaluation",
    "auditing": "Auditing",
    "models": "Models",
    "exporting": "Export",
    "packing": "Packing",
    "retrieval": "Retrieval",
    "spans": "Spans",
    "plot": "Plots",
    "notebook": "In a notebook",
    "storage": "Work directory",
    "errors": "Errors",
}
MADE_BY_HAND = (tk.Document, tk.Span, tk.MultiSpan, tk.Relation, tk.Label)


def call(name, function):
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    text = f"{name}{inspect.Signature(plain)}"
    return textwrap.fill(text, 110, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)


def description(value):
    """The docstring, with the entries of its `Args:` as a list."""
    text = re.sub(r"(?m)^(Args|Attributes):$", "", inspect.getdoc(value) or "")
    text = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^    (\w[\w, ]*): ", r"- `\1`: ", text))


def entry(name, value):
    yield f"### {name}"
    if not inspect.isclass(value) or value in MADE_BY_HAND:
        yield call(name, value)
    yield description(value)
    for member, method in vars(value).items() if inspect.isclass(value) else ():
        if member[0] != "_" and inspect.isfunction(function := getattr(value, member)):
            yield call(f".{member}", function)
            yield description(function)
        elif member[0] != "_" and isinstance(method, property | cached_property):
            yield f"    .{member}"
            yield description(method)


def public_names():
    modules = {"tk": tk, "tk.plot": tk.plot, "nb": notebook}
    names = {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in modules.items()
        for name in module.__all__
    }
    return {name: value for name, value in names.items() if callable(value)}


def page():
    topics = {topic: [] for topic in TOPICS}
    for name, value in public_names().items():
        topics[value.__module__.split(".")[1]] += entry(name, value)
    parts = [part for topic, found in topics.items() if found for part in [f"## {TOPICS[topic]}", *found]]
    return "\n\n".join([HEAD.rstrip(), *filter(None, parts)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
