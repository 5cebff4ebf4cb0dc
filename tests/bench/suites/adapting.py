"""Superwords against sentencepiece's BPE, extending against appending, and what balancing gains and costs.

Stock sentencepiece counts all tokens. The last two parts read NTREX-128. A line is a document; the first half
of each language trains and the second measures.

- superwords: `superword=0.2` against the training suite's sentencepiece model, on held-out text. That model
  is kept in `build/bench/models/`, and trained here only if it is not there. `encode_batch` is timed as in
  the encoding suite; sentencepiece runs once, on an even sample of up to 20 MB, where the ids are compared.
- extending: the base is the kit's model of the corpus's `english` source, or of all sources if there is none.
  For each of 15 languages, 4,000 pieces from `tk.extend` stand against the first 4,000 that the base lacks of
  a model trained on that language alone, by sentencepiece and by the kit, ranked last. A piece is unreachable
  if its own text does not encode to it. On a script that the base lacks, the methods learn nearly the same
  pieces. The Burmese text writes tone marks with code points of digits, which the kit keeps apart and
  sentencepiece does not.
- balancing: all 16 languages, with the English lines 50 times over. The first 300 lines of the second half
  steer `parallel`, and all models are measured on the other 699. A premium is a language's tokens over those
  of English for the same lines. The cost is given with each language counted once, and with English counted
  50 times.
"""

from pathlib import Path
from typing import Any

import numpy as np

from ..contenders import adapting as tasks
from ..contenders import encoding, training
from ..harness import Bench, Contender
from ..install import NTREX, group_python
from ..measure import BenchError, Task
from ..report import Target, table
from .encoding import count_differing
from .training import GROUP, compression_table, sentencepiece_model

SUPERWORD = "superword=0.2"
MODELS = {
    "base": "English model",
    "sentencepiece": "sentencepiece's appended",
    "kit": "the kit's appended",
    "extended": "extended",
}


def superwords(bench: Bench) -> list[Target]:
    inputs, saved = bench.scratch / "texts", bench.scratch / "superword"
    inputs.mkdir()
    facts = bench.run(
        "untimed, the texts", Task(tasks.prepare, {**bench.ingested(), "inputs": inputs})
    ).output
    if not facts["held_out_bytes"]:
        raise BenchError(f"{bench.corpus} is too small to have held-out documents. Pass a larger corpus.")
    models = {SUPERWORD: saved / "tokenizer.model", "default": bench.default_model() / "tokenizer.model"}
    arguments = {**bench.ingested(), "vocab_size": bench.vocab_size, "saved": saved}
    run = bench.run("superword training", Task(tasks.train_superwords, arguments))
    bench.say(
        f"From the index, {SUPERWORD} trained in {run.seconds:.1f} s and {run.peak_bytes / 1e6:,.0f} MB."
    )

    tokens = {}
    for name, model in {**models, "sentencepiece": sentencepiece_model(bench, facts["fingerprint"])}.items():
        task = Task(training.sentencepiece_tokens, {"inputs": inputs, "model": model}, group_python(GROUP))
        tokens[name] = bench.run(f"untimed, held-out tokens of {name}", task).output
    bench.say(compression_table(facts["held_out_bytes"], tokens))
    fewer = 1 - sum(tokens[SUPERWORD].values()) / sum(tokens["sentencepiece"].values())
    return [
        Target(f"{SUPERWORD}, fewer held-out tokens than sentencepiece", fewer, "at least", 0.2, ".1%"),
        bulk_encoding(bench, models, inputs, facts),
    ]


def bulk_encoding(bench: Bench, models: dict[str, Path], inputs: Path, sizes: dict[str, Any]) -> Target:
    rows = [
        ("kit", "default", "all"),
        ("kit", SUPERWORD, "all"),
        ("kit", SUPERWORD, "sample"),
        ("sentencepiece", SUPERWORD, "sample"),
    ]
    field, digests = {}, [bench.scratch / f"{number}.digests" for number in range(len(rows))]
    for (encoder, model, text), path in zip(rows, digests, strict=True):
        given = {"model": models[model], "texts": inputs / f"{text}.pickle", "threads": bench.threads}
        task = Task(getattr(encoding, f"{encoder}_encode"), {**given, "digests": path})
        field[f"{encoder}, {model}, {text}"] = Contender(path.with_suffix(""), task)
    times = bench.race(field, once=list(field)[-1:])
    cells = [
        [name, f"{sizes[text] / 1e6:,.1f}", f"{sizes[text] / 1e6 / time.seconds:,.1f}"]
        for (name, time), (_, _, text) in zip(times.items(), rows, strict=True)
    ]
    bench.say(table(["encoder, model, text", "MB", "MB/s"], cells))
    return Target(f"{SUPERWORD}, documents that differ", count_differing(*digests[-2:]), "at most", 0, ",")


def extending(bench: Bench) -> list[Target]:
    arguments = {"vocab_size": bench.vocab_size, "ntrex": NTREX, "scratch": bench.scratch / "extending"}
    found = bench.run("untimed, extending", Task(tasks.extend_english, bench.ingested() | arguments)).output
    tokens = {name: np.array([each[name]["tokens"] for each in found.values()]) for name in MODELS}
    english = [each["extended"]["english"] / each["base"]["english"] - 1 for each in found.values()]
    rows = [
        [language, *(_cell(figures[name]) for name in MODELS), f"{change:+.2%}"]
        for (language, figures), change in zip(found.items(), english, strict=True)
    ]
    bench.say(table(["tokens (unreachable / new pieces)", *MODELS.values(), "English tokens"], rows))
    stock, own = (1 - tokens["extended"] / tokens[name] for name in ("sentencepiece", "kit"))
    bench.say(f"Against appending the kit's pieces, extending saves from {own.min():.2%} to {own.max():.2%}.")
    unreachable = sum(figures["extended"]["unreachable"] for figures in found.values())
    savings = {
        "extending, fewer tokens than appending sentencepiece's, mean": stock.mean(),
        "the same, worst language": stock.min(),
        "extending, fewer tokens than appending the kit's, mean": own.mean(),
    }
    return [
        *(Target(name, float(share), "more than", 0, ".2%") for name, share in savings.items()),
        Target("extending, unreachable pieces", unreachable, "at most", 0, ","),
        Target("extending, English tokens, worst language", max(english), "at most", 0.001, "+.2%"),
    ]


def _cell(figures: dict[str, int]) -> str:
    return f"{figures['tokens']:,}" + f" ({figures['unreachable']:,} / {figures['added']:,})" * bool(
        figures["added"]
    )


def balancing(bench: Bench) -> list[Target]:
    arguments = {"vocab_size": bench.vocab_size, "ntrex": NTREX, "scratch": bench.scratch / "balancing"}
    found = bench.run("untimed, balancing", Task(tasks.balance, arguments)).output
    rows, plain = [], found["plain"]
    for name, tokens in found.items():
        worst = max(tokens, key=tokens.get)
        premium = tokens[worst] / tokens[tasks.ENGLISH]
        changes = [
            tokens[worst] / max(plain.values()),
            tokens[tasks.ENGLISH] / plain[tasks.ENGLISH],
            sum(tokens.values()) / sum(plain.values()),
            as_trained(tokens) / as_trained(plain),
        ]
        rows.append([name, f"{premium:.2f} ({worst})", *(f"{each - 1:+.1%}" for each in changes)])
    header = ["balancing", "worst premium", "the worst's tokens", "English tokens"]
    bench.say(table([*header, "total, each language once", "total, in the training mix"], rows))
    falls = {name: 1 - max(found[name].values()) / max(plain.values()) for name in found}
    return [
        Target(
            "parity=True, fall of the worst language's tokens", falls["parity=True"], "more than", 0, ".1%"
        ),
        Target(f"{tasks.STEERED}, the same", falls[tasks.STEERED], "at least", 0.05, ".1%"),
    ]


def as_trained(tokens: dict[str, int]) -> int:
    return sum(tokens.values()) + (tasks.ENGLISH_COPIES - 1) * tokens[tasks.ENGLISH]


def run(bench: Bench) -> None:
    targets = superwords(bench)
    if NTREX.is_dir():
        targets += [*extending(bench), *balancing(bench)]
    else:
        bench.say(f"Extending and balancing were not measured: they need NTREX-128 in {NTREX}.")
    bench.judge(targets)
