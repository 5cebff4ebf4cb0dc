"""Evaluation: all figures, intervals and the round trip, against encoding the same text once.

The default model gets 100 MB of the corpus, the documents with the lowest hashes, as Arrow arrays in memory.
One contender calls `encode_batch` once. The other computes what `evaluate.ipynb` measures on text: the table
of `tk.evaluate` with its round trip and 1,000 bootstrap draws, the coverage curve and coverage by script.
Vocabulary health, which reads a sample of fixed size, and drawing are not included. Each runs in a new
process, after an untimed evaluation of two sentences that loads the code. Their token counts must be equal.
"""

from ..contenders import evaluation as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, timing_table


def run(bench: Bench) -> None:
    arguments = {**bench.ingested(), "model": bench.default_model(), "threads": bench.threads}
    field = {
        task.__name__: Contender(bench.scratch / task.__name__, Task(task, arguments))
        for task in (tasks.encode, tasks.evaluate)
    }
    times = bench.race(field)
    encoded, counted = (int((each.folder / "tokens").read_text()) for each in field.values())
    size = int((field["evaluate"].folder / "bytes").read_text())
    bench.say(f"{size / 1e6:,.1f} MB, {encoded:,} tokens, {bench.vocab_size:,} pieces.")
    bench.say(timing_table(times, "encode"))
    bench.judge(
        [
            Target("time / one encoding", times["evaluate"].seconds / times["encode"].seconds, "at most", 5),
            Target("difference in tokens", abs(counted - encoded), "at most", 0, ","),
        ]
    )
