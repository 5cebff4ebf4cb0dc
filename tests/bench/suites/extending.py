"""Extending SmolLM2: tokens in a new language, the ids of English, and speed against training anew.

SmolLM2 gets 2,000 pieces from the first half of a language of NTREX-128. `tokenizers` then counts the tokens
of the second half, and compares the ids of every English line. For speed, SmolLM2 gets 4,000 pieces from the
ingested reference corpus, with and without counting its segments, timed after imports and loading.
`tokenizers` trains 4,000 merges under GPT-2's pattern on the same documents, prepared untimed, and runs once.
"""

from ..contenders import extending as tasks
from ..contenders.training import tokenizers_train
from ..harness import Bench, Contender
from ..install import NTREX, group_python
from ..measure import Task
from ..report import Target, table, timing_table
from .training import GROUP, prepare_inputs

CASES = {"Korean": ("kor", False), "Tamil": ("tam", False), "Tamil with join_marks": ("tam", True)}
NEW_PIECES = 4000


def languages(bench: Bench) -> list[Target]:
    arguments = {"cases": [*CASES.values()], "new_pieces": 2000, "ntrex": NTREX, "scratch": bench.scratch}
    run = bench.run("untimed, languages", Task(tasks.extend_languages, arguments))
    rows, targets = [], []
    for name, found in zip(CASES, run.output, strict=True):
        left = found["after"] / found["before"]
        counts = [f"{found[key]:,}" for key in ("added", "before", "after")]
        rows.append([name, *counts, f"{left:.1%}", f"{found['floor']:.1%}"])
        if name != "Tamil":  # which only shows the floor
            targets.append(Target(f"{name}, tokens left", left, "at most", 1 / 3, ".1%"))
        targets.append(Target(f"{name}, English lines with other ids", found["changed"], "at most", 0, ","))
    bench.say(table(["language", "new pieces", "tokens before", "after", "left", "floor"], rows))
    return targets


def speed(bench: Bench) -> list[Target]:
    prepare_inputs(bench, inputs := bench.scratch / "inputs")
    given = {**bench.ingested(), "new_pieces": NEW_PIECES}
    field = {
        name: Contender(bench.scratch / "kit", Task(tasks.extend, {**given, "count": count}))
        for name, count in [("extend, counting included", True), ("extend, from the index", False)]
    }
    train = Task(tokenizers_train, {"inputs": inputs, "vocab_size": 256 + NEW_PIECES}, group_python(GROUP))
    times = bench.race({**field, "tokenizers": Contender(bench.scratch / "peer", train)}, once=["tokenizers"])
    bench.say(timing_table(times, baseline="tokenizers"))
    peer = times["tokenizers"].seconds
    return [
        Target(f"{name}, speed / tokenizers", peer / times[name].seconds, "at least", 10) for name in field
    ]


def run(bench: Bench) -> None:
    if not NTREX.is_dir():
        bench.say(f"New languages were not measured: they need NTREX-128 in {NTREX}.")
    bench.judge([*(languages(bench) if NTREX.is_dir() else []), *speed(bench)])
