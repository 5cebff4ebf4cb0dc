"""What a language model gains and loses with an adapted tokenizer.

`make bench ARGS=models` needs NTREX-128 and the hub. SmolLM2-135M-Instruct gets 2,000 pieces from the first
half of the Korean lines, and is transplanted three times: with the mean, with `init="frequency"`, and with
steps on that half at the default rate and batch. Bits per byte are measured on every 25th line of the second
half (40 lines a language), each line a text of its own after `<|im_start|>`, in float32. XLM-R is pruned to
30,000 pieces by the first halves of English and German. Its last hidden states are compared on 20 lines of
the second halves that lose no piece. Size is that of the weights.
"""

from importlib.util import find_spec

from ..contenders import models as tasks
from ..harness import Bench
from ..install import NTREX
from ..measure import Task
from ..report import Target, table

STEPS = 100  # three to five minutes on two cores


def run(bench: Bench) -> None:
    if not NTREX.is_dir() or not find_spec("torch"):
        bench.say(f"Models were not measured: they need tokenizer-kit[models], and NTREX-128 in {NTREX}.")
        return
    given = {"ntrex": NTREX, "scratch": bench.scratch}
    models = {
        "as it was": None,
        "mean": {},
        "frequency": {"init": "frequency"},
        f"{STEPS} steps": {"steps": STEPS},
    }
    runs = {
        name: bench.run(name, Task(tasks.korean, given | {"options": each})) for name, each in models.items()
    }
    rows = [
        [
            name,
            *(f"{bits:.4f}" for bits in run.output.values()),
            "" if models[name] is None else f"{run.seconds:.0f}",
        ]
        for name, run in runs.items()
    ]
    bench.say(table(["SmolLM2, bits per byte", "Korean", "English", "transplant, s"], rows))
    before, plain, fitted, tuned = (run.output for run in runs.values())
    cost = [abs(each["English"] / before["English"] - 1) for each in (plain, fitted, tuned)]
    small = bench.run("untimed, XLM-R", Task(tasks.pruned, given)).output
    bench.say(
        f"XLM-R went from {small['before']:,.0f} MB to {small['after']:,.0f} MB. Of {small['texts']:,} "
        f"new texts, {small['whole']:,} lost no piece, and {small['compared']} of those were compared."
    )
    bench.judge(
        [
            Target("mean, change of English bits per byte", cost[0], "at most", 0.001, ".3%"),
            Target("mean, Korean bits per byte", plain["Korean"], "at most", 3.0),
            Target("frequency, change of English bits per byte", cost[1], "at most", 0.001, ".3%"),
            Target("frequency, Korean bits per byte", fitted["Korean"], "at most", 3.0),
            Target("after steps, change of English bits per byte", cost[2], "at most", 0.005, ".3%"),
            Target("after steps, Korean against the mean", tuned["Korean"] / plain["Korean"], "at most", 0.9),
            Target("after steps, Korean bits per byte", tuned["Korean"], "at most", 2.47),
            Target("XLM-R, largest difference of hidden states", small["difference"], "at most", 0, ".1e"),
            Target("XLM-R, share of its size", small["after"] / small["before"], "at most", 0.4, ".1%"),
        ]
    )
