"""Chats: `pack_chats` against a loop over `apply_chat_template` with masks, on a large and a small input.

The chats have two to six turns of lines from the corpus, and then from NTREX. The tokenizer is a byte-level
BPE that is trained on the corpus, and the template is "chatml".
Start-up, loading the tokenizer and a warm-up are not timed.

What is timed:

- pack_chats: from the JSON Lines file to Parquet and its manifest, with an empty work directory.
- apply_chat_template: parsing each line and one call for it. Nothing is written. It has one run.

Afterwards the ids and masks of every chat are compared.
"""

from ..contenders import chats as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, timing_table

SIZES = [("corpus", 100_000), ("corpus", 1_000), ("NTREX", 20_000)]


def run(bench: Bench) -> None:
    model, targets = bench.scratch / "model", []
    bench.run("untimed, tokenizer", Task(tasks.export_model, {**bench.ingested(), "model": model}))
    for place, count in (size for size in SIZES if size[0] in bench.inputs()):
        given = {"model": model, "chats": bench.scratch / f"{count}.jsonl"}
        writing = {**bench.inputs()[place].ingested(), "chats": given["chats"], "count": count}
        bench.run(f"untimed, {count:,} chats", Task(tasks.write_chats, writing))
        ours = Contender(bench.scratch / "ours", Task(tasks.kit_pack, given | {"threads": bench.threads}))
        theirs = Contender(bench.scratch / "theirs", Task(tasks.loop, given))
        names = [f"{call}, {count:,} chats of {place}" for call in ("pack_chats", "apply_chat_template")]
        times = bench.race(dict(zip(names, (ours, theirs), strict=True)), once=names[1:])
        bench.say(timing_table(times, names[1]))
        digests = {(one.folder / "digest").read_bytes() for one in (ours, theirs)}
        ratio, least = times[names[1]].seconds / times[names[0]].seconds, 5 if count == SIZES[0][1] else 1
        targets += [
            Target(f"{names[0]}, speed / apply_chat_template", ratio, "at least", least),
            Target(f"{names[0]}, other ids or masks", len(digests) - 1, "at most", 0, ","),
        ]
    bench.judge(targets)
