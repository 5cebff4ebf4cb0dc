"""Sweep: eight BPE sizes with their evaluation, against one training run at the largest.

`tk.sweep` over eight evenly spaced sizes, with its default evaluation, against `tk.train` at the largest.
Each runs in a new process, in a work directory that holds the index and no model, with the kernels compiled.
The clock covers that one call, with the imports that it causes.
"""

from ..contenders import sweep as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, table

SIZES = 8


def run(bench: Bench) -> None:
    sizes = [bench.vocab_size * step // SIZES for step in range(1, SIZES + 1)]
    common = {"corpus": bench.corpus, "threads": bench.threads}
    before = Task(tasks.prepare, bench.ingested())
    field = {
        "train": Task(tasks.train, {**common, "vocab_size": bench.vocab_size}),
        "sweep": Task(tasks.sweep, {**common, "vocab_sizes": sizes}),
    }
    contenders = {name: Contender(bench.scratch / name, task, before) for name, task in field.items()}
    bench.run_contender("untimed, compiling the kernels", contenders["sweep"])
    times = bench.race(contenders)
    bench.say(f"{SIZES} sizes, from {sizes[0]:,} to {sizes[-1]:,} pieces.")
    rows = [
        [name, f"{time.seconds:.2f}", f"{time.fastest:.2f}-{time.slowest:.2f}"]
        for name, time in times.items()
    ]
    bench.say(table(["from the index", "median s", "range s"], rows))
    bench.judge(
        [Target("sweep / one training run", times["sweep"].seconds / times["train"].seconds, "at most", 2)]
    )
