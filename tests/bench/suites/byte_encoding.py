"""Byte-level encoding: speed and exactness of `encode_batch` with three makers' vocabularies.

Each contender encodes the whole corpus in one call, on all cores, in a fresh process whose cache holds one
sentence. Loading the model and converting the texts to each contender's fastest input type are not timed. The
models are GPT-2 and SmolLM2 from the hub, and Llama 3's rank file from `llama-models`. Each document's ids
are compared with those of the model's own library: tokenizers, or tiktoken for Llama 3. Those two run once;
tiktoken returns arrays from a pool of threads.

gigatoken and tiktoken need all 256 bytes, so their copies of SmolLM2 get those that it lacks, and tiktoken
gets its two splitters as one pattern. gigatoken cannot read Llama 3's rank file, and gets the same model as a
`tokenizer.json`. gigatoken has no `Digits` step, so it runs SmolLM2 without it; the table counts the
documents that this changes. quicktok runs the one model of the three that it has, Llama 3.
"""

from pathlib import Path

from tokenizer_kit.tokenizer.cutting.patterns import PATTERNS

from ..contenders import byte_encoding as tasks
from ..contenders.encoding import tokenizers_encode, write_texts
from ..harness import Bench, Contender
from ..install import group_python, makers_file, requirements
from ..measure import Task
from ..report import Across, Target, table
from .encoding import GROUP, count_differing, race_across

SLOW = ["tiktoken", "tokenizers"]
# tiktoken takes one pattern, so SmolLM2's two steps are written as one.
LONE_DIGITS = PATTERNS["gpt2"].replace(r" ?\p{N}+", r"\p{N}").replace(r"(?!\S)", r"(?![^\s\p{N}])")
ON_HUB = {
    "GPT-2": ("openai-community/gpt2", PATTERNS["gpt2"]),
    "SmolLM2": ("HuggingFaceTB/SmolLM2-135M-Instruct", LONE_DIGITS),
}


def entrants(bench: Bench, label: str) -> dict[str, tuple]:
    """Each contender's function, its arguments and its Python. The last is the model's own library."""
    peers, threads = group_python(GROUP), {"threads": bench.threads}
    file, ranks = bench.scratch / f"{label}.json", bench.scratch / f"{label}.ranks"
    if label not in ON_HUB:
        model = {"model": makers_file("llama3")}
        bench.run(f"untimed, {label}", Task(tasks.from_ranks, model | {"json_file": file}))
        return {
            "kit": (tasks.kit_encode, model | threads | {"options": {"split_rule": "cl100k"}}),
            "gigatoken": (tasks.gigatoken_encode, {"model": file}, peers),
            "quicktok": (tasks.quicktok_encode, threads, peers),
            "tiktoken": (tasks.tiktoken_encode, model | threads | {"pattern": PATTERNS["cl100k"]}),
        }
    name, pattern = ON_HUB[label]
    bench.run(
        f"untimed, {label}", Task(tasks.from_hub, {"name": name, "json_file": file, "ranks_file": ranks})
    )
    return {
        "kit": (tasks.kit_encode, threads | {"model": file, "options": {}}),
        "gigatoken": (
            tasks.gigatoken_encode,
            {"model": file.with_suffix(".whole.json")},
            peers,
        ),
        "tiktoken": (tasks.tiktoken_encode, threads | {"model": ranks, "pattern": pattern}),
        "tokenizers": (tokenizers_encode, threads | {"model": file}, peers),
    }


def measure_model(bench: Bench, label: str, texts: Path, size: int, across: Across) -> list[Target]:
    folder, field = bench.scratch / label, {}
    for name, (function, arguments, *python) in entrants(bench, label).items():
        given = arguments | {"texts": texts, "digests": folder / f"{name}.digests"}
        field[f"{name}, {label}"] = Contender(folder / name, Task(function, given, *python))
    raced = bench.race(field, once=[f"{name}, {label}" for name in SLOW])
    times = {field[key].folder.name: summary for key, summary in raced.items()}
    race_across(bench, across, label, field, times)
    referee = [*times][-1]
    differing = {
        name: count_differing(folder / f"{name}.digests", folder / f"{referee}.digests") for name in times
    }
    bench.results.setdefault("differing documents", {})[label] = differing
    rows = [
        [
            name,
            f"{size / 1e6 / time.seconds:,.1f}",
            f"{time.seconds:.2f}",
            "one run" if name in SLOW else f"{time.fastest:.2f}-{time.slowest:.2f}",
            f"{differing[name]:,}",
        ]
        for name, time in times.items()
    ]
    bench.say(table([label, "MB/s", "median s", "range s", f"documents that differ from {referee}"], rows))
    return [
        *(
            Target(f"{label}, speed / {peer}", times[peer].seconds / times["kit"].seconds, "at least", goal)
            for peer, goal in [("tiktoken", 10), ("gigatoken", 1.25)]
        ),
        Target(f"{label}, documents that differ", differing["kit"], "at most", 0, ","),
    ]


def run(bench: Bench) -> None:
    texts = bench.scratch / "texts.pickle"
    facts = bench.run("untimed, the texts", Task(write_texts, {**bench.ingested(), "texts": texts})).output
    bench.results["peers"] = requirements(GROUP)
    bench.say(f"{facts['documents']:,} documents ({facts['bytes'] / 1e6:,.1f} MB).")
    rows = Across()
    results = [measure_model(bench, label, texts, facts["bytes"], rows) for label in [*ON_HUB, "Llama 3"]]
    bench.judge_across(rows, [target for targets in results for target in targets])
