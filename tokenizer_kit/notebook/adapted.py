"""What adapt.ipynb decides and says: the text to measure on, the length of training, and the verdict."""

import json
import random
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, islice

import pandas as pd

import tokenizer_kit as tk

from ..errors import without_secrets
from ..models import loading
from ..models.bits import compare_models
from ..models.checkpoint import Checkpoint
from .parameters import parameter

_HELD_OUT_BYTES, _MOST_HELD_OUT = 12_000, 0.1
_PASSAGE = re.compile(r"(?s).{100,2000}?\n|.{1,2000}")
_MINUTES, _PIECES_A_MINUTE = 5, 250  # on a CPU
_TOLERANCE = {"new": 0, "old": 0.015}  # of bits per byte


def hold_out(corpus: tk.Corpus, share: float | None = None) -> tk.Corpus:
    """`corpus` or, if too little of it is held out to measure on, its passages with `share` held out.

    >>> small = nb.hold_out(tk.ingest("book.txt"))
    """
    sizes = corpus.summary()[["bytes", "held_out_bytes"]].sum()
    if share == 0 or _HELD_OUT_BYTES <= sizes["held_out_bytes"] < sizes["bytes"]:
        return corpus
    cut = (lambda text: [text]) if parameter("text_unit") else _PASSAGE.findall
    parts = {name: [*chain(*map(cut, corpus.texts(source=name)))] for name in corpus.sources}
    share = share or min(_HELD_OUT_BYTES / sizes["bytes"], _MOST_HELD_OUT)
    return tk.ingest(parts, held_out=share, workdir=corpus.workdir)


def plan_training(model: str, minutes: float | None, device: str | None) -> tuple[float, int | None]:
    """The minutes to train, and the most pieces that they teach. None is five, if the model can be trained.

    >>> nb.plan_training("distilbert/distilgpt2", None, "cpu")
    (5, 1250)
    """
    loading.require_extra()
    if minutes is None:
        stored = Checkpoint(model)
        minutes = _MINUTES * bool(loading.objective(loading.model_class(stored), loading.read_config(stored)))
    slow = loading.choose_device(device).type == "cpu" and minutes
    return minutes, round(_PIECES_A_MINUTE * max(minutes, 1)) if slow else None


def measure_models(
    before: str, after: str, texts: Mapping[str, tk.Corpus], size: int, prompts: Sequence[str] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both models' figures on `size` held-out bytes of the "new" text and of the "old", and their replies.

    >>> scores, replies = nb.measure_models(*["distilbert/distilgpt2"] * 2, {"new": corpus}, 200)
    """
    samples = {}
    for name, corpus in texts.items():
        share = max(size // len(corpus.sources), 50)
        for source in corpus.sources:
            found = [text[:share].encode() for text in islice(corpus.texts("held_out", source=source), 999)]
            random.Random(0).shuffle(found)
            found = [text[: max(share // min(len(found), 8), 50)] for text in found]
            starts = accumulate(map(len, found), initial=0)
            if chosen := [text for text, at in zip(found, starts, strict=False) if at < share]:
                samples[f"{name}: {source}"] = [text.decode(errors="ignore") for text in chosen]
    return compare_models({"before": before, "after": after}, samples, prompts, parameter("device"))


def model_verdict(scores: pd.DataFrame) -> list[str]:
    """Whether the model is better, and then a sentence for each source of `measure_models`.

    >>> import pandas
    >>> nb.model_verdict(pandas.DataFrame())
    ['It is not known whether...
    """
    lines, worse, gain, sources = [], [], False, list(scores.get("source", ()))
    for source in dict.fromkeys(sources):
        before, after = scores[scores["source"] == source].to_dict("records")
        line = f"On {before['bytes']:,} unseen bytes of the {source.replace(':', ' text', 1)}, "
        line += f"it takes {after['tokens'] / before['tokens']:.0%} of the tokens"
        if old := before.get("bits_per_byte"):
            change = after["bits_per_byte"] / old - 1
            gain |= source.startswith("new") and change < 0
            worse += [f"{source} ({change:+.1%})"] * (change > _TOLERANCE[source[:3]])
            line += f", and bits per byte went from {old:.3f} to {after['bits_per_byte']:.3f} ({change:+.1%})"
        elif "similarity" in after:
            line += f", and its mean states have a cosine of {after['similarity']:.3f} to the original's"
        lines.append(line + ".")
    if worse:
        return [f"The model is worse than the original, in bits per byte on {', '.join(worse)}.", *lines]
    if "bits_per_byte" in scores and {source[:3] for source in sources} == {"new", "old"}:
        state = "better" if gain else "the same"
        return [f"The model is {state} on the new text, and no more than 1.5% worse on the old.", *lines]
    why = "That takes a causal model, and held-out text of both kinds that neither tokenizer loses."
    return [f"It is not known whether the model is better. {why}", *lines]


def command_with(notebook: str, *names: str, **values: object) -> str:
    """The command that runs a notebook with its parameters `names` as they are, and with `values`.

    >>> nb.command_with("adapt", minutes=60)
    'papermill adapt.ipynb out.ipynb -p minutes 60'
    """
    words = ["papermill", f"{notebook}.ipynb", "out.ipynb"]
    for name, value in ({name: parameter(name) for name in names} | values).items():
        if value is not None and value is not False:
            nested = isinstance(value, list | dict)
            words += ["-y", json.dumps({name: value})] if nested else ["-p", name, str(value)]
    return without_secrets(shlex.join(words))
