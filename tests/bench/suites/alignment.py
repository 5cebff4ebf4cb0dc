"""Alignment: how time grows with a document, and a data set against tokenizers' batch encoding.

Text comes from every source of the corpus, with a span on each twentieth word. The clock covers the alignment
alone.

- Growth. `tk.align` with the default model on a document of 50,000 characters and on ten copies of it in one
  document, with a relation for each two spans, `max_length=128` and `stride=32`. Both runs align the same
  amount of text.
- A data set. `tk.align_batch` with GPT-2 on 4 million characters, cut once into documents of 150 characters
  and once of 1,000. The baseline is tokenizers' `encode_batch` with each row's ids and offsets read into
  Python. GPT-2 comes from the Hugging Face hub.
"""

from ..contenders import alignment as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, table, timing_table

DOCUMENT = 50_000
CALLS = {1: 30, 10: 3}
DATA_SET = 4_000_000
LENGTHS = {"sentences": 150, "paragraphs": 1_000}


def run(bench: Bench) -> None:
    targets = [_growth(bench)]
    for name, length in LENGTHS.items():
        targets += _data_set(bench, name, length)
    bench.judge(targets)


def _growth(bench: Bench) -> Target:
    arguments = {**bench.ingested(), "model": bench.default_model(), "size": DOCUMENT}
    field = {
        f"{copies} x": Contender(
            bench.scratch / f"copies-{copies}",
            Task(tasks.one_document, {**arguments, "copies": copies, "calls": calls}),
        )
        for copies, calls in CALLS.items()
    }
    times = bench.race(field)
    seconds = [times[name].seconds / calls for name, calls in zip(field, CALLS.values(), strict=True)]
    rows = [
        [name, *(f"{int(n):,}" for n in (each.folder / "counts").read_text().split()), f"{time * 1e3:,.1f}"]
        for (name, each), time in zip(field.items(), seconds, strict=True)
    ]
    bench.say(table(["document", "characters", "annotations", "windows", "median ms"], rows))
    return Target("time, ten times the document / the document", seconds[1] / seconds[0], "at most", 12)


def _data_set(bench: Bench, name: str, length: int) -> list[Target]:
    arguments = {**bench.ingested(), "size": DATA_SET, "length": length}
    field = {
        f"{task.__name__}, {name}": Contender(bench.scratch / task.__name__, Task(task, arguments))
        for task in (tasks.tokenizers, tasks.kit)
    }
    times = bench.race(field)
    theirs, ours = field
    expected, found = (int((each.folder / "tokens").read_text()) for each in field.values())
    bench.say(f"{name.capitalize()} of {length:,} characters, {expected:,} GPT-2 tokens in all.")
    bench.say(timing_table(times, theirs))
    return [
        Target(f"time / tokenizers, {name}", times[ours].seconds / times[theirs].seconds, "at most", 3),
        Target(f"difference in tokens, {name}", abs(found - expected), "at most", 0, ","),
    ]
