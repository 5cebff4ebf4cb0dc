"""Stages: short rows, one large file, serial shares, the notebook, and a first run.

Each row is measured on all of `Bench.inputs`.

- Short rows are the input's lines, with an `id`. Long ones are its documents or, if those are lines, 50 of
  them. The calls take turns in one process, after an untimed round, each with an empty work directory.
- Cores are processor time over wall time, for `ingest` of the input as one file.
- A serial share is the processor time of the calling thread, and the time that any other holds the GIL, over
  all processor time. py-spy samples the GIL for 3 s of repeated calls, so a share is good to about one point.
  It must be allowed to attach to its parent. The tokenizer is GPT-2.
- `papermill train.ipynb` is timed against a script with its calls: ingest, index, train, save and two
  evaluations. The bare script does not evaluate.
- The wait for the compiler is what that script takes longer with an empty Numba cache, as a median.
"""

import shutil
from pathlib import Path
from statistics import median

from huggingface_hub import hf_hub_download

from ..contenders import stages as tasks
from ..harness import Bench, Contender
from ..install import group_python
from ..measure import Task
from ..report import Across

FILES = {"JSON Lines": "short.jsonl", "CSV": "short.csv", "text": "long.txt", "Parquet": "long.parquet"}
SHARES = {
    "encode_batch": 3,
    "encode_batch of a list": 3,
    "ingest": 6,
    "clean": 6,
    "build_index": 6,
    "pack": 6,
}


def measure_files(bench: Bench, rows: Across) -> None:
    files, runs = bench.scratch / "files", {"runs": bench.runs}
    bench.run_contender("untimed, files", Contender(files, Task(tasks.write_files, {"texts": bench.texts()})))
    times = bench.run("short rows", Task(tasks.short_rows, {"files": files, **runs})).output
    rows.add("ingest of short rows, MB/s", (files / "short.jsonl").stat().st_size / 1e6 / times["ingest"])
    rows.add("ingest of short rows, time / pyarrow.json", times["ingest"] / times["arrow"], "at most", 3)
    rows.add("clean of short rows, time / long documents", times["short"] / times["long"], "at most", 3)
    for format, name in FILES.items():
        cores = bench.run(f"cores, {format}", Task(tasks.cores, {"path": files / name, **runs})).output
        rows.add(f"ingest of one {format} file, cores", cores, "at least", 1.6)


def measure_shares(bench: Bench, rows: Across) -> None:
    given = {"corpus": bench.corpus, "texts": bench.texts()}
    given["model"] = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    given["spy"] = Path(group_python("bench-stages")).with_name("py-spy")
    for call, most in SHARES.items():
        contender = Contender(bench.scratch / "shares", Task(tasks.serial_share, given | {"call": call}))
        rows.add(f"{call}, % serial", 100 * bench.run_contender(call, contender).output, "at most", most)


def measure_notebook(bench: Bench, rows: Across) -> None:
    given, folder = {"corpus": bench.corpus, "vocab_size": bench.vocab_size}, bench.scratch / "job"
    field = {
        "notebook": Contender(folder, Task(tasks.notebook, given)),
        "script": Contender(folder, Task(tasks.script, given | {"evaluate": True})),
        "bare script": Contender(folder, Task(tasks.script, given | {"evaluate": False})),
    }
    waits = []
    for _ in range(bench.runs):
        shutil.rmtree(bench.shared / "numba", ignore_errors=True)
        first, later = (bench.run_contender(f"{n} run", field["script"]).output for n in ("first", "later"))
        waits.append([cold - warm for cold, warm in zip(first, later, strict=True)])
    for step, seconds in zip(("train", "evaluate"), zip(*waits, strict=True), strict=True):
        rows.add(f"first run, seconds of compiling to {step}", median(seconds))
    times = {name: time.seconds for name, time in bench.race(field).items()}
    rows.add("papermill train.ipynb, seconds", times["notebook"])
    rows.add("papermill train.ipynb, time / script", times["notebook"] / times["script"], "at most", 2.5)
    rows.add("papermill train.ipynb, time / bare script", times["notebook"] / times["bare script"])


def run(bench: Bench) -> None:
    rows = Across()
    for own in bench.inputs().values():
        for measure in (measure_files, measure_shares, measure_notebook):
            measure(own, rows)
    bench.judge_across(rows)
