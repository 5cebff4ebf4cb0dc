"""Byte-level training under GPT-2's pattern: speed, memory and held-out tokens against three trainers.

All four trainers learn the same number of pieces under GPT-2's pattern from the same training documents. The
kit's time runs from the corpus's files to a saved model, with imports, ingest and the index. The peers get
the text prepared, untimed: gigabpe a plain file, which it reads by lines, and rustbpe and `tokenizers`
batches of documents. Those two are slow, and run once. Held-out tokens are counted by `tokenizers`, and by
tiktoken for rustbpe. The kit's size includes its three control tokens, and its pieces have 32 characters at
most.
"""

from ..contenders import training as tasks
from ..harness import Bench, Contender
from ..install import group_python, requirements
from ..measure import Task
from ..report import Target, timing_table
from .training import FROM_FILES, GROUP, compression_table, prepare_inputs


def run(bench: Bench) -> None:
    peers, inputs = group_python(GROUP), bench.scratch / "inputs"
    facts = prepare_inputs(bench, inputs)
    bench.results["peers"] = requirements(GROUP)
    bench.say(f"{bench.vocab_size:,} pieces from {facts['bytes'] / 1e6:,.1f} MB, under the gpt2 pattern.")

    size, pattern = {"vocab_size": bench.vocab_size}, {"pattern": tasks.GPT2_PATTERN}
    given = {"inputs": inputs, **size}
    runs = {
        FROM_FILES: Task(tasks.kit_train_bytes, {"corpus": bench.corpus, **size}),
        "gigabpe": Task(tasks.gigabpe_train, {**given, "threads": bench.threads}, peers),
        "rustbpe": Task(tasks.rustbpe_train, given | pattern, peers),
        "tokenizers": Task(tasks.tokenizers_train, given, peers),
    }
    field = {name: Contender(bench.scratch / name.partition(":")[0], task) for name, task in runs.items()}
    bench.run_uncompiled(field[FROM_FILES])
    times = bench.race(field, once=["rustbpe", "tokenizers"])
    bench.say(timing_table(times, baseline="tokenizers"))

    tokens = {}
    for name, count, model, more in [
        ("kit", tasks.tokenizers_tokens, "saved/tokenizer.json", {}),
        ("gigabpe", tasks.tokenizers_tokens, "tokenizer.json", {}),
        ("tokenizers", tasks.tokenizers_tokens, "tokenizer.json", {}),
        ("rustbpe", tasks.rustbpe_tokens, "ranks.pickle", pattern),
    ]:
        task = Task(count, {"inputs": inputs, "model": bench.scratch / name / model, **more}, peers)
        tokens[name] = bench.run(f"untimed, held-out tokens of {name}", task).output
    bench.say(compression_table(facts["held_out_bytes"], tokens))

    ours, giga = times[FROM_FILES], times["gigabpe"]
    more = sum(tokens["kit"].values()) / sum(tokens["rustbpe"].values()) - 1
    bench.judge(
        [
            Target(f"{FROM_FILES}, speed / gigabpe", giga.seconds / ours.seconds, "at least", 1.5),
            Target(f"{FROM_FILES}, memory / gigabpe", ours.peak_bytes / giga.peak_bytes, "at most", 1, ".2f"),
            Target(
                f"{FROM_FILES}, speed / tokenizers", times["tokenizers"].seconds / ours.seconds, "at least", 8
            ),
            Target("held-out tokens against rustbpe", more, "at most", 0.002, "+.2%"),
        ]
    )
