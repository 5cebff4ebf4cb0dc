"""Cluster: index and pack on two Dask workers, against two threads.

`build_index` and `pack` (Megatron files, the default model) run on 2 threads, and on a `LocalCluster` of 2
worker processes with one thread each. The scheduler shares the client's process, and all share the machine's
cores.

Starting the cluster and ingesting are not timed. Neither is the warm-up, which is the same on both sides:
every process that takes part ingests, indexes and packs one sentence, with a copy of the tokenizer that it
then drops. The time on Dask includes sending the tokenizer to the workers, loading it there, and fetching the
ids. Peak memory adds up all processes. Afterwards the two sides' files are compared by checksum.
"""

import hashlib
from pathlib import Path

from ..contenders import cluster as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, timing_table

WORKERS = 2
STAGES = {tasks.index: "work/index", tasks.pack: "out"}


def checksums(folder: Path) -> set[tuple[Path, str]]:
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {(path.relative_to(folder), hashlib.sha256(path.read_bytes()).hexdigest()) for path in files}


def run(bench: Bench) -> None:
    arguments = {"corpus": bench.corpus, "model": bench.default_model(), "workers": WORKERS}
    ingest, targets = Task(tasks.ingest, {"corpus": bench.corpus}), []
    bench.say(f"{WORKERS} threads, or {WORKERS} worker processes. Starting the cluster is not timed.")
    for task, output in STAGES.items():
        stage = task.__name__
        field = {
            f"{stage} on {where}": Contender(
                bench.scratch / where, Task(task, arguments | {"on_dask": where == "Dask"}), ingest
            )
            for where in ("threads", "Dask")
        }
        times = bench.race(field)
        bench.say(timing_table(times, f"{stage} on threads"))
        threads, dask = (summary.seconds for summary in times.values())
        ours, theirs = (checksums(contender.folder / output) for contender in field.values())
        differing = len({name for name, _ in ours ^ theirs})
        targets += [
            Target(f"{stage}, time on Dask / on threads", dask / threads, "at most", 1.5),
            Target(f"{stage}, files that differ, of {len(ours)}", differing, "at most", 0, ","),
        ]
    bench.judge(targets)
