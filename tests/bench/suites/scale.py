"""Scale: Parquet to a model and packed files on ten times the corpus, with and without a memory limit.

The grown corpus is the corpus and nine respelled copies. In each copy one letter in 32 is changed, chosen by
a hash of it and the three bytes before it, so a word changes alike all through a copy and the vocabulary
keeps growing. One process runs `ingest`, `build_index`, `train` and `pack` from Parquet files and an empty
work directory, and is timed whole. The loss is measured by stock sentencepiece on the held-out text of the
grown corpus, against a model trained with room for every segment. The suite needs about 10 GB of disk.
"""

from ..contenders import scale as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, table, timing_table

COPIES = 10
ONCE, GROWN, LIMITED = "the corpus", "ten times", "ten times, 1GB"


def run(bench: Bench) -> None:
    once, grown = bench.scratch / "once", bench.scratch / "grown"
    arguments = {**bench.ingested(), "copies": COPIES, "once": once, "grown": grown}
    size = bench.run("untimed, the grown corpus", Task(tasks.write_copies, arguments)).output["bytes"]
    setups = {ONCE: (once, None), GROWN: (grown, None), LIMITED: (grown, "1GB")}
    field = {
        name: Contender(
            bench.scratch / f"run-{number}",
            Task(
                tasks.files_to_packed,
                {"corpus": corpus, "vocab_size": bench.vocab_size, "memory_limit": limit},
            ),
        )
        for number, (name, (corpus, limit)) in enumerate(setups.items())
    }
    bench.run_contender("untimed, compilation", field[ONCE])
    times = bench.race(field)

    places = {name: {"corpus": setups[name][0], "workdir": field[name].folder / "work"} for name in field}
    few, many = (
        bench.run("untimed, count", Task(tasks.distinct_segments, places[name])).output
        for name in (ONCE, GROWN)
    )
    bench.say(f"{size / 1e6:,.0f} MB with {few:,} distinct segments, and {COPIES} times that with {many:,}.")
    bench.say(timing_table(times, ONCE))
    last = {name: bench.results["runs"][name][-1]["output"] for name in field}
    rows = [
        [name, *(f"{seconds:.1f}" for seconds in run["stages"].values()), f"{run['left_out']:.2%}"]
        for name, run in last.items()
    ]
    bench.say(table(["seconds, last round", *last[ONCE]["stages"], "text left out"], rows))

    models = {name: field[name].folder / "saved" / "tokenizer.model" for name in (GROWN, LIMITED)}
    task = Task(tasks.held_out_tokens, {**places[GROWN], "vocab_size": bench.vocab_size, "models": models})
    held_out = bench.run("untimed, held-out tokens", task).output
    ratios = {name: held_out["bytes"] / tokens for name, tokens in held_out["tokens"].items()}
    bench.say(table(["model", "bytes per token"], [[name, f"{ratio:.4f}"] for name, ratio in ratios.items()]))
    loss = 1 - ratios[LIMITED] / ratios["every segment"]
    bench.judge(
        [
            Target(f"{GROWN}, time / {ONCE}", times[GROWN].seconds / times[ONCE].seconds, "at most", 11),
            Target(f"{GROWN}, peak MB", times[GROWN].peak_bytes / 1e6, "at most", 2000, ",.0f"),
            Target(f"{LIMITED}, peak MB", times[LIMITED].peak_bytes / 1e6, "at most", 1000, ",.0f"),
            Target(f"{LIMITED}, bytes per token lost", loss, "at most", 0.005, ".2%"),
        ]
    )
