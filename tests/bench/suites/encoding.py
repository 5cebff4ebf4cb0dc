"""Encoding: speed and exactness of `encode_batch` against three peers, and the latency of `encode`.

Every document of the corpus is encoded in one batch call, with each of two models:

- The default model, trained by the kit on the corpus.
- A Llama-style model, trained by stock sentencepiece on every nth document, about 30 MB in all: BPE, identity
  normalization, a dummy prefix, whitespace kept, whitespace-only pieces allowed, single digits, byte fallback
  and character coverage 0.99995. It is kept in `build/bench/models/`, under a hash of its sample and
  settings.

Each contender has its input in memory, and calls `encode_batch` unless this says otherwise.

- The kit loads the `.model` and gets an Arrow array.
- gigatoken loads the `.model` and gets an Awkward array of bytes.
- tokenizers loads the `tokenizer.json` from `tk.export`, compiled, with `encode_special_tokens` on and no
  added tokens. It gets a list of strings.
- sentencepiece loads the `.model` and gets a list of bytes. It calls `encode`, returning NumPy arrays.

Only that call is timed. Before it, each contender loads the model and encodes a batch of one sentence twice
over, which starts its threads and loads its code and tables. Each run is a new process, so a cache of words
holds no more than that sentence. sentencepiece and tokenizers take most of the suite's time, and run once for
each model.

Documents that differ are counted from the timed runs: a hash of each document's ids is compared with that of
sentencepiece's, and a difference in any round counts.

Latency is the time of `encode` on one sentence of 62 characters. The kit and sentencepiece take turns in one
process, for 20 rounds of 1,000 calls, and the best round of each counts.

One text is the corpus's first 5 MB, or its first 10 million letters from a to z with all else taken out.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..contenders import encoding as tasks
from ..harness import Bench, Contender
from ..install import CACHE, group_python, requirements
from ..measure import Task
from ..report import Across, Summary, Target, table

GROUP = "bench-encoding"
SLOW = ["sentencepiece", "tokenizers"]
FAST = ["kit", "gigatoken", "quicktok"]


@dataclass(frozen=True)
class Result:
    """The figures for one model, each by contender."""

    times: dict[str, Summary]
    differing: dict[str, int]
    latency: dict[str, float]

    def speed_over(self, peer: str) -> float:
        return self.times[peer].seconds / self.times["kit"].seconds


def count_differing(digests: Path, reference: Path) -> int:
    """The documents whose ids differ from the reference's in any round."""
    found, expected = (np.fromfile(path, f"u{tasks.DIGEST_BYTES}") for path in [digests, reference])
    return int((found.reshape(-1, len(expected)) != expected).any(axis=0).sum())


def measure_model(bench: Bench, label: str, model: Path, texts: Path, rows: Across) -> Result:
    folder, peers, threads = bench.scratch / label, group_python(GROUP), {"threads": bench.threads}
    exported = folder / "exported"
    bench.run(f"untimed, export of {label}", Task(tasks.export, {"model": model, "exported": exported}))

    def contender(name, function, more, *python):
        arguments = {"model": model, "texts": texts, "digests": folder / f"{name}.digests", **more}
        return {f"{name}, {label}": Contender(folder / name, Task(function, arguments, *python))}

    json_file = {"model": exported / "tokenizer.json"}
    field = {
        **contender("kit", tasks.kit_encode, threads),
        **contender("gigatoken", tasks.gigatoken_encode, {}, peers),
        **contender("tokenizers", tasks.tokenizers_encode, threads | json_file, peers),
        **contender("sentencepiece", tasks.sentencepiece_encode, threads, peers),
    }
    raced = bench.race(field, once=[f"{name}, {label}" for name in SLOW])
    times = {field[key].folder.name: summary for key, summary in raced.items()}
    race_across(bench, rows, label, field, times)
    reference = folder / "sentencepiece.digests"
    differing = {name: count_differing(folder / f"{name}.digests", reference) for name in times}
    bench.results.setdefault("differing documents", {})[label] = differing
    latency = bench.run(f"latency, {label}", Task(tasks.latency, {"model": model})).output
    return Result(times, differing, latency)


def race_across(bench: Bench, rows: Across, label: str, field: dict, times: dict[str, Summary]) -> None:
    """Adds the kit's speed over that of each fast peer, from `times` and then on the other inputs."""
    fast = {one.folder.name: one for one in field.values() if one.folder.name in FAST}
    for own in bench.inputs().values():
        given = {"texts": own.texts(), "digests": bench.scratch / "unused"}
        changed = {
            name: replace(one, task=replace(one.task, arguments=one.task.arguments | given))
            for name, one in fast.items()
        }
        found = times if own is bench else own.race(changed)
        for peer in [*fast][1:]:
            rows.add(f"{label}, speed / {peer}", found[peer].seconds / found["kit"].seconds)


def speed_table(label: str, result: Result, size: int) -> str:
    rows = [
        [
            name,
            f"{size / 1e6 / time.seconds:,.1f}",
            f"{time.seconds:.2f}",
            "one run" if name in SLOW else f"{time.fastest:.2f}-{time.slowest:.2f}",
            f"{result.times['sentencepiece'].seconds / time.seconds:.1f}",
            f"{result.differing[name]:,}",
        ]
        for name, time in result.times.items()
    ]
    return table(
        [label, "MB/s", "median s", "range s", "speed / sentencepiece", "documents that differ"], rows
    )


def latency_table(results: dict[str, Result]) -> str:
    names = ["kit", "sentencepiece"]
    rows = [[label, *(f"{own.latency[name] * 1e6:.1f}" for name in names)] for label, own in results.items()]
    return table(["one sentence, microseconds", *names], rows)


def targets(results: dict[str, Result]) -> list[Target]:
    ours, theirs = (
        [result.times[name].seconds for result in results.values()] for name in ("kit", "gigatoken")
    )
    found = [Target("our slower model, speed / gigatoken's faster", min(theirs) / max(ours), "at least", 2.5)]
    for label, result in results.items():
        latency = result.latency["kit"] / result.latency["sentencepiece"]
        found += [
            Target(f"{label}, speed / sentencepiece", result.speed_over("sentencepiece"), "at least", 20),
            Target(f"{label}, documents that differ", result.differing["kit"], "at most", 0, ","),
            Target(f"{label}, latency / sentencepiece", latency, "at most", 2),
        ]
    return found


def single_texts(bench: Bench, model: Path, texts: Path) -> list[Target]:
    """One long text by both calls, and one that is a single segment."""
    field = {
        name: Contender(
            bench.scratch / "single", Task(tasks.one_text, {"model": model, "texts": texts, "job": name})
        )
        for name in tasks.SINGLE_JOBS
    }
    times = bench.race(field)
    rows = [[name, f"{time.seconds:.3f}", f"{time.peak_bytes / 1e6:,.0f}"] for name, time in times.items()]
    bench.say(table(["one text, default model", "median s", "peak MB of the process"], rows))
    one, batch, _ = (time.seconds for time in times.values())
    return [Target("5 MB, time of encode / encode_batch", one / batch, "at most", 2)]


def run(bench: Bench) -> None:
    texts = bench.scratch / "texts.pickle"
    facts = bench.run(
        "untimed, the texts", Task(tasks.write_texts, {**bench.ingested(), "texts": texts})
    ).output
    bench.results["peers"] = requirements(GROUP)
    bench.say(
        f"{facts['documents']:,} documents ({facts['bytes'] / 1e6:,.1f} MB), {bench.vocab_size:,} pieces. "
        f"Peers: {', '.join(requirements(GROUP))}."
    )
    stock = {
        "texts": texts,
        "vocab_size": bench.vocab_size,
        "threads": bench.threads,
        "kept": CACHE / "models",
    }
    llama = bench.run(
        "untimed, stock model", Task(tasks.llama_style_model, stock, group_python(GROUP))
    ).output
    models = {"default model": bench.default_model() / "tokenizer.model", "Llama-style model": Path(llama)}

    results, rows = {}, Across()
    for label, model in models.items():
        results[label] = measure_model(bench, label, model, texts, rows)
        bench.say(speed_table(label, results[label], facts["bytes"]))
    bench.say(latency_table(results))
    bench.judge_across(rows, [*targets(results), *single_texts(bench, models["default model"], texts)])
