"""Near dedup: its speed against datatrove's MinHash stages, and what it makes of planted copies.

Speed. Both contenders go from files to a deduplicated corpus on disk, and the whole process is timed.

- kit: `tk.ingest` into an empty work directory, then `tk.clean(dedup="near")`, with its kernels compiled.
- datatrove: its four MinHash stages with their defaults (5-grams of words from spaCy's English tokenizer, 14
  buckets of 8 hashes), a worker for each core, on the same documents dealt out to one Parquet file for each
  worker; one run.

They remove different documents: datatrove drops case, digits and punctuation first, matches from a similarity
of about 0.72, and does not confirm its candidates.

Planted copies. Up to 1,000 excerpts of 400 to 2,000 characters are drawn for each kind of text: English from
the source `english`, code from `go`, `rust` or `code`, and Chinese from any source. Each gets a copy with
0.1% to 30% of its words dropped, replaced or added, and the kit cleans them with its default `similarity`.
The judge is exact Jaccard similarity over 5-grams of words, or of characters for Chinese, which are not the
kit's own shingles. Every removed document is compared with the copy that stayed, planted or not. A kind that
the corpus lacks is left out.
"""

from ..contenders import cleaning as tasks
from ..harness import Bench, Contender
from ..install import group_python, requirements
from ..measure import Task
from ..report import Target, table, timing_table

GROUP = "bench-cleaning"


def planted(bench: Bench) -> list[Target]:
    task = Task(tasks.find_planted, {**bench.ingested(), "folder": bench.scratch / "planted"})
    rows, targets = [], []
    for kind, pairs in bench.run("untimed, planted copies", task).output.items():
        close = [found for score, found in zip(pairs["planted"], pairs["found"], strict=True) if score >= 0.9]
        far, wrong = (sum(score < 0.5 for score in pairs[name]) for name in ("planted", "removed"))
        counts = [len(pairs["planted"]), len(close), sum(close), far]
        rows.append([kind, *(f"{count:,}" for count in counts), f"{min(pairs['removed'], default=1):.2f}"])
        targets += [
            Target(
                f"{kind}, copies at 0.9 or more found",
                sum(close) / max(len(close), 1),
                "at least",
                0.98,
                ".1%",
            ),
            Target(f"{kind}, pairs under 0.5 removed", wrong, "at most", 0, ","),
        ]
    header = [
        "text",
        "planted",
        "at 0.9 or more",
        "of those, found",
        "under 0.5",
        "least similar pair removed",
    ]
    bench.say(table(header, rows))
    return targets


def speed(bench: Bench) -> Target:
    shards, threads = bench.scratch / "shards", bench.threads
    arguments = {**bench.ingested(), "shards": shards, "count": threads}
    documents = bench.run("untimed, datatrove's input", Task(tasks.write_input, arguments)).output
    kept = bench.run("untimed, the kit's result", Task(tasks.kit_kept, bench.ingested())).output
    ours = Task(tasks.kit_dedup, {"corpus": bench.corpus, "threads": threads})
    theirs = Task(tasks.datatrove_dedup, {"shards": shards, "threads": threads}, group_python(GROUP))
    field = {
        "kit": Contender(bench.scratch / "kit", ours),
        "datatrove": Contender(bench.scratch / "peer", theirs),
    }
    times = bench.race(field, once=["datatrove"])
    bench.results["peers"] = requirements(GROUP)
    bench.say(f"Peers: {', '.join(requirements(GROUP))}.")
    bench.say(timing_table(times, "datatrove"))
    gone = [documents - count for count in (kept, bench.results["runs"]["datatrove"][0]["output"])]
    bench.say(f"Of {documents:,} documents, the kit removed {gone[0]:,} and datatrove {gone[1]:,}.")
    return Target(
        "near dedup, speed / datatrove", times["datatrove"].seconds / times["kit"].seconds, "at least", 10
    )


def run(bench: Bench) -> None:
    targets = planted(bench)
    bench.judge([speed(bench), *targets])
