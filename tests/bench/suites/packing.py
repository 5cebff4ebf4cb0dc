"""Packing: a corpus to Megatron files, against datatrove and against encoding alone; and shuffled reads.

All contenders use the default model and end their timing without `fsync`. Start-up, loading the tokenizer and
a warm-up on one sentence are not timed.

What is timed:

- pack: finding the ingested corpus in the work directory; reading its shards, encoding, the split, EOS,
  writing the Megatron files, their SHA-256 and the manifest.
- ingest and pack: the same from the input files, with an empty work directory.
- encode_batch: one call on all documents, which are already in memory as an Arrow array.
- datatrove: `ParquetReader` on the same documents and `MegatronDocumentTokenizer` with the exported
  `tokenizer.json`, as one task whose batches tokenizers spreads over all cores; one run.

Afterwards every packed document is decoded and compared with its text, and the documents to which datatrove
gives other ids are counted.

Shuffled reads. The corpus is packed as Megatron files and as Parquet. A new process opens one and reads every
window of 2,048 tokens in a random order. The first epoch includes decoding the Parquet and copying it; the
third is timed after two others. Both formats must give the same windows.
"""

from ..contenders import packing as tasks
from ..contenders.encoding import export
from ..harness import Bench, Contender
from ..install import group_python, requirements
from ..measure import Task
from ..report import Target, table, timing_table

GROUP = "bench-packing"


def measure_reads(bench: Bench) -> list[Target]:
    field, epochs = {}, {"first epoch": 0, "third epoch": 2}
    for format in ("megatron", "parquet"):
        packed = {"packed": bench.scratch / format}
        given = {"model": bench.default_model(), **bench.ingested(), "format": format, **packed}
        bench.run(f"untimed, pack as {format}", Task(tasks.pack_as, given))
        for epoch, before in epochs.items():
            name, task = f"{format}, {epoch}", Task(tasks.shuffled_reads, packed | {"untimed_epochs": before})
            field[name] = Contender(bench.scratch / name, task)
    times = bench.race(field)
    rows = [[name, f"{time.seconds:.3f}", f"{time.peak_bytes / 1e6:,.0f}"] for name, time in times.items()]
    bench.say(table([f"shuffled windows of {tasks.WINDOW:,} tokens", "median s", "peak MB"], rows))
    digests = {(contender.folder / "digest").read_bytes() for contender in field.values()}
    ratio = times["parquet, third epoch"].seconds / times["megatron, third epoch"].seconds
    return [
        Target("shuffled reads in the third epoch, Parquet's time / Megatron's", ratio, "at most", 1.5),
        Target("epochs in which Parquet gives other windows", len(digests) - len(epochs), "at most", 0, ","),
    ]


def run(bench: Bench) -> None:
    scratch, ingested, model = bench.scratch, bench.ingested(), bench.default_model()
    exported, shards = scratch / "exported", scratch / "shards"
    bench.run("untimed, export", Task(export, {"model": model, "exported": exported}))
    facts = bench.run("untimed, datatrove's input", Task(tasks.write_input, {**ingested, "shards": shards}))
    bench.results["peers"] = requirements(GROUP)
    bench.say(f"{facts.output['documents']:,} documents. Peers: {', '.join(requirements(GROUP))}.")

    ours = {"model": model, **ingested, "threads": bench.threads}
    theirs = {"model": exported / "tokenizer.json", "shards": shards}
    field = {
        "pack": Contender(scratch / "pack", Task(tasks.kit_pack, ours)),
        "ingest and pack": Contender(scratch / "cold", Task(tasks.kit_pack, ours | {"workdir": None})),
        "encode_batch": Contender(scratch / "bare", Task(tasks.bare_encode, ours)),
        "datatrove": Contender(
            scratch / "datatrove", Task(tasks.datatrove_pack, theirs, group_python(GROUP))
        ),
    }
    times = bench.race(field, once=["datatrove"])
    folders = {"ours": scratch / "pack" / "out", "theirs": scratch / "datatrove"}
    found = bench.run("untimed, check", Task(tasks.check, {"model": model, **ingested, **folders})).output
    bench.say(timing_table(times, "datatrove"))
    bench.say(f"Documents to which datatrove gives other ids: {found['differing']:,}.")
    seconds = times["pack"].seconds
    bench.judge(
        [
            Target("pack, speed / datatrove", times["datatrove"].seconds / seconds, "at least", 10),
            Target("pack, time / encode_batch", seconds / times["encode_batch"].seconds, "at most", 1.5),
            Target("documents that do not decode to their text", found["wrong"], "at most", 0, ","),
            *measure_reads(bench),
        ]
    )
