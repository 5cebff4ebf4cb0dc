"""Retrieval: a million passages to records, against a plain loop on the same cores.

The corpus is cut into passages of 56 words and at most 1,000 characters, which are used again until there are
a million. Both contenders turn that TSV file into records of 128 tokens, and write the meta file and
`pid2offset.pickle`: with the default model, and with the `tokenizer.json` of BERT (uncased) and of RoBERTa
from the hub. The whole process is timed, with the kit's kernels already compiled.

- kit: `tk.pack_retrieval`, with its check of the ids, its checkpoints, checksums and Parquet id map.
- plain loop: one process a core, each on its own byte range: split a line, encode it with sentencepiece or
  tokenizers' `encode_batch_fast`, pad, write; the parts are then joined. It runs once.

The two record files, and the two meta files, must be equal byte for byte.
"""

import filecmp
import shutil
from pathlib import Path

from ..contenders import retrieval as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, table

PASSAGES = 1_000_000
WARM_UP = 100
ON_HUB = {"BERT": "google-bert/bert-base-uncased", "RoBERTa": "FacebookAI/roberta-base"}


def measure_model(bench: Bench, label: str, model: Path, passages: Path, few: Path) -> list[Target]:
    def contender(name, function, path):
        arguments = {"model": model, "passages": path, "threads": bench.threads}
        return Contender(bench.scratch / label / name, Task(function, arguments))

    bench.run_contender(f"untimed, compiling the kernels for {label}", contender("kit", tasks.kit, few))
    writers = {"kit": tasks.kit, "plain loop": tasks.plain_loop}
    field = {f"{name}, {label}": contender(name, function, passages) for name, function in writers.items()}
    times = dict(zip(writers, bench.race(field, once=[f"plain loop, {label}"]).values(), strict=True))
    ours, theirs = (each.folder for each in field.values())
    same = filecmp.cmpfiles(ours, theirs, ["passages", "passages_meta"], shallow=False)[0]
    shutil.rmtree(bench.scratch / label)

    rows = [
        [name, f"{PASSAGES / time.seconds:,.0f}", f"{time.seconds:.2f}", f"{time.peak_bytes / 1e6:,.0f}"]
        for name, time in times.items()
    ]
    bench.say(table([label, "passages/s", "median s", "peak MB"], rows))
    return [
        Target(
            f"{label}, speed / plain loop", times["plain loop"].seconds / times["kit"].seconds, "at least", 12
        ),
        Target(f"{label}, record and meta files that differ", 2 - len(same), "at most", 0, ","),
    ]


def run(bench: Bench) -> None:
    passages, few = bench.scratch / "collection.tsv", bench.scratch / "few.tsv"

    def write(path, count):
        task = Task(tasks.write_passages, {**bench.ingested(), "passages": path, "count": count})
        return bench.run(f"untimed, {count:,} passages", task).output

    facts = write(passages, PASSAGES)
    write(few, WARM_UP)
    bench.say(
        f"{PASSAGES:,} passages ({facts['bytes'] / 1e6:,.1f} MB; {facts['cut']:,} before any is used again) "
        f"to records of {tasks.LIMIT} tokens. The default model has {bench.vocab_size:,} pieces."
    )
    models = {"default model": bench.default_model() / "tokenizer.model"}
    for label, name in ON_HUB.items():
        models[label] = Path(bench.run(f"untimed, {label}", Task(tasks.from_hub, {"name": name})).output)
    bench.judge([target for item in models.items() for target in measure_model(bench, *item, passages, few)])
