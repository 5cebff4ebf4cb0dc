"""The default tokenizer against its alternatives, by the models that they give. There is no target.

The default tokenizer, `trainer="sentencepiece"`, `model_type="byte_bpe"` and `superword=0.2` are trained on
the corpus with 8,000 pieces, whatever `--vocab-size` is. sentencepiece's trainer and the superwords get the
kit's default sample of 20 MB. One probe with the default model and three seeds compares them on equal bytes;
`BUDGET` in the suite's file sets how many. Each is then ranked against the default alone. The tables are kept
in `build/bench/probe-comparison/`.
"""

from importlib.util import find_spec

from ..contenders import probe as tasks
from ..harness import Bench
from ..install import CACHE
from ..measure import Task
from ..report import table
from .probe import NO_TORCH, PIECES, ranking_table

BUDGET = {"train_bytes": 3_400_000, "max_bytes": 400_000}  # about 18 minutes on two cores
RECIPES = {
    "default": {},
    "sentencepiece": {"trainer": "sentencepiece"},
    "byte_bpe": {"model_type": "byte_bpe"},
    "superword=0.2": {"superword": 0.2},
}
KEPT = CACHE / "probe-comparison"


def run(bench: Bench) -> None:
    if not find_spec("torch"):
        bench.say(NO_TORCH)
        return
    given = {**bench.ingested(), "recipes": RECIPES, "pieces": PIECES, "budget": BUDGET, "saved": KEPT}
    found = bench.run("probe", Task(tasks.compare, given))
    bench.say(f"{PIECES:,} pieces. The probe took {found.seconds / 60:.1f} minutes, and is in {KEPT}.")
    rows = [
        [
            row["tokenizer"],
            f"{row['train_bytes']:,.0f}",
            f"{row['train_bytes'] / row['train_tokens']:.3f}",
            f"{row['flops'] / 1e12:.2f}",
            f"{row['seconds']:.0f}",
        ]
        for row in found.output["spent"]
    ]
    bench.say(table(["one model", "bytes read", "bytes per token", "TFLOPs", "seconds"], rows))
    bench.say(ranking_table(found.output["ranking"]))
    rows = [
        [
            f"{best['tokenizer']} / {next['tokenizer']}",
            f"{next['behind']:.2%}",
            f"{next['margin']:.2%}",
            "yes" if next["rank"] == 2 else "no",
        ]
        for best, next in found.output["pairs"]
    ]
    bench.say(table(["fewer bits / more bits", "gap", "margin", "clear"], rows))
