"""Whether a probe is fair, tells real differences from chance, and reports in time.

It runs once, on the built-in sample, whatever the arguments. `probe.ipynb` runs under papermill with its
defaults from an empty work directory, is timed whole, and is kept as `build/bench/probe.ipynb`. The other
checks use the sample's English with 3% held out, and tokenizers of 8,000 pieces.

- entered twice: one tokenizer under two names, with two seeds and 100 kB. The two share their cached models,
  so it is trained again in another work directory, one model at a time, and the figures must be equal.
- own text: a tokenizer of that English against one of the sample's code, with three seeds and 1 MB. The
  spread is the larger range of their seeds.
- untrained: both of those with `train_bytes=0`, against the logarithm of the vocabulary's size for each
  token.
"""

import shutil
from importlib.util import find_spec

from ..contenders import probe as tasks
from ..harness import Bench
from ..install import CACHE
from ..measure import Task
from ..report import Target, table

PIECES = 8000
BUDGET = {"train_bytes": 1_000_000, "max_bytes": 60_000}  # for the two tokenizers of different text
TWICE_BYTES = 100_000
NOTEBOOK = {}  # its parameters: none, since the target is for its defaults
KEPT = CACHE / "probe.ipynb"
NO_TORCH = "Nothing was measured: a probe needs tokenizer-kit[models]."


def ranking_table(rows: list[dict]) -> str:
    header = ["source", "tokenizer", "rank", "bits per byte", "seeds", "behind", "margin"]
    cells = [
        [
            *(str(row[name]) for name in ("source", "tokenizer", "rank")),
            f"{row['bits_per_byte']:.4f}",
            f"{row['low']:.4f}-{row['high']:.4f}",
            *("" if row["margin"] is None else f"{row[name]:.2%}" for name in ("behind", "margin")),
        ]
        for row in rows
    ]
    return table(header, cells)


def run(bench: Bench) -> None:
    if not find_spec("torch"):
        bench.say(NO_TORCH)
        return
    report = bench.run("probe.ipynb", Task(tasks.notebook, {"folder": bench.scratch, "parameters": NOTEBOOK}))
    shutil.copy(bench.scratch / "out.ipynb", KEPT)
    bench.say(
        f"probe.ipynb took {report.seconds:.0f} s and {report.peak_bytes / 1e6:,.0f} MB. It is in {KEPT}."
    )
    bench.say(ranking_table(report.output))
    given = {"scratch": bench.scratch, "pieces": PIECES, "budget": BUDGET, "twice_bytes": TWICE_BYTES}
    found = bench.run("untimed, checks", Task(tasks.checks, given)).output
    sizes = " and ".join(f"{size:,}" for size in found["pieces"])
    bench.say(f"A tokenizer of its own text and one of other text, with {sizes} pieces:")
    bench.say(ranking_table(found["texts"]))
    own, other = (next(row for row in found["texts"] if row["tokenizer"] == n) for n in ("own", "other"))
    lead = (other["bits_per_byte"] - own["bits_per_byte"]) / max(r["high"] - r["low"] for r in (own, other))
    bench.judge(
        [
            Target(
                "entered twice, the worse rank", max(r["rank"] for r in found["twice"]), "at most", 1, "d"
            ),
            Target("trained again, largest difference for a seed", found["again"], "at most", 0, ".1e"),
            Target("own text, lead / spread of the seeds", lead, "more than", 1),
            Target("other text, rank", other["rank"], "at least", 2, "d"),
            Target("untrained, largest gap to a uniform guess", found["untrained"], "at most", 0.02, ".2%"),
            Target("probe.ipynb with its defaults, minutes", report.seconds / 60, "at most", 10, ".1f"),
        ]
    )
