"""What a language model gains and loses with an adapted tokenizer.

`make bench ARGS=models` needs NTREX-128 and the hub, and takes about ten minutes a row. `adapt.ipynb` adapts
SmolLM2-135M-Instruct with its defaults to the first half of a language, given as one file. The control trains
as long with the old tokenizer. Bits per byte are measured in float32 on every 25th line of the second half,
each a text of its own, and on every 25th passage of the package packaging; tokens are counted on all of them.
Ten two-digit sums are completions after two examples.
XLM-R is pruned to 30,000 pieces by the first halves of English and
German, and its last hidden states are compared on 20 lines of the second halves that lose no piece.

`BENCH_MODELS=Korean,Korean-control,XLM-R` chooses the rows. By default all are run.
"""

import os
from importlib.util import find_spec

from ..contenders import models as tasks
from ..harness import Bench
from ..install import NTREX
from ..measure import Task
from ..report import Target, table

ROWS = [*(name + end for name in tasks.LANGUAGES for end in ("", "-control")), "XLM-R"]
TOKENS_LEFT = {"Korean": 0.4, "Turkish": 0.66}
HEADER = ["SmolLM2", "new pieces", "steps", "tokens left", "bits per byte", "change", "English", "code"]
HEADER += ["new pieces in English", "in code", "sums of 10", "minutes"]


def adapted(bench: Bench, name: str, before: dict) -> tuple[list[str], list[Target]]:
    language, _, control = name.partition("-")
    given = {"ntrex": NTREX, "scratch": bench.scratch, "language": language, "control": bool(control)}
    run = bench.run(name, Task(tasks.adapt, given))
    given = {"ntrex": NTREX, "model": run.output["folder"], "languages": [language]}
    after = bench.run(f"untimed, measuring {name}", Task(tasks.measure, given)).output
    change = {text: after[text]["bits"] / before[text]["bits"] - 1 for text in (language, "English", "code")}
    left = after[language]["tokens"] / before[language]["tokens"]
    row = [name, f"{after['pieces']:,}", str(run.output["steps"]), f"{left:.1%}"]
    row += [f"{before[language]['bits']:.3f} to {after[language]['bits']:.3f}"]
    row += [f"{each:+.1%}" for each in change.values()]
    row += [f"{after[text]['new']:.2%}" for text in ("English", "code")]
    row += [f"{before['sums']} to {after['sums']}", f"{run.seconds / 60:.1f}"]
    bench.say(f"{table(HEADER, [row])}\n\n{tasks.QUESTION} {after['reply']!r}")
    targets = [
        Target(f"{name}, change of bits per byte", change[language], "at most", -0.05, "+.1%"),
        Target(f"{name}, sums right", after["sums"], "at least", before["sums"], "d"),
        Target(f"{name}, chats answered", int(tasks.ANSWER in after["reply"]), "at least", 1, "d"),
        Target(f"{name}, minutes in all", run.seconds / 60, "at most", 10, ".1f"),
    ]
    for text in ("English", "code"):
        targets.append(Target(f"{name}, change on {text}", change[text], "at most", 0.015, "+.1%"))
        targets.append(Target(f"{name}, new pieces in {text}", after[text]["new"], "at most", 0.003, ".2%"))
    if name in TOKENS_LEFT:
        targets.append(Target(f"{name}, tokens left", left, "at most", TOKENS_LEFT[name], ".1%"))
    return row, [] if control else targets


def pruned(bench: Bench) -> list[Target]:
    small = bench.run("untimed, XLM-R", Task(tasks.pruned, {"ntrex": NTREX, "scratch": bench.scratch})).output
    bench.say(
        f"XLM-R went from {small['before']:,.0f} MB to {small['after']:,.0f} MB. Of {small['texts']:,} "
        f"new texts, {small['whole']:,} lost no piece, and {small['compared']} of those were compared."
    )
    return [
        Target("XLM-R, largest difference of hidden states", small["difference"], "at most", 0, ".1e"),
        Target("XLM-R, share of its size", small["after"] / small["before"], "at most", 0.4, ".1%"),
    ]


def run(bench: Bench) -> None:
    if not NTREX.is_dir() or not find_spec("torch"):
        bench.say(f"Models were not measured: they need tokenizer-kit[models], and NTREX-128 in {NTREX}.")
        return
    chosen = os.environ.get("BENCH_MODELS", ",".join(ROWS)).split(",")
    if unknown := set(chosen) - set(ROWS):
        raise SystemExit(f"BENCH_MODELS has {min(unknown)!r}. Choose from {', '.join(ROWS)}.")
    targets = []
    if names := [name for name in chosen if name != "XLM-R"]:
        languages = sorted({name.partition("-")[0] for name in names})
        given = {"ntrex": NTREX, "model": tasks.SMOL, "languages": languages}
        before = bench.run("untimed, the original", Task(tasks.measure, given)).output
        bench.say(f"The original: {tasks.QUESTION} {before['reply']!r}")
        results = [adapted(bench, name, before) for name in names]
        bench.say(table(HEADER, [row for row, _ in results]))
        targets = [target for _, own in results for target in own]
    bench.judge(targets + (pruned(bench) if "XLM-R" in chosen else []))
