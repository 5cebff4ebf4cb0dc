"""Training like BERT, RoBERTa and SmolLM2: speed and held-out tokens against `train_new_from_iterator`.

Both learn the same number of pieces from the same training documents, and are timed up to a saved tokenizer,
after imports and loading. The kit starts from the ingested corpus, and its time includes the index.
transformers gets batches of documents that are prepared untimed, and runs once. `tokenizers` counts the
held-out tokens of both. Both also learn from the first half of each language of NTREX-128, and are compared
on the second.
"""

from ..contenders import like as tasks
from ..contenders.training import tokenizers_tokens
from ..harness import Bench, Contender
from ..install import NTREX
from ..measure import Task
from ..report import Across, Target, table, timing_table
from .training import prepare_inputs

MODELS = {
    "BERT": "google-bert/bert-base-uncased",
    "RoBERTa": "FacebookAI/roberta-base",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
NTREX_PIECES = 16_000


def run(bench: Bench) -> None:
    prepare_inputs(bench, inputs := bench.scratch / "inputs")
    ours, theirs = bench.scratch / "kit", bench.scratch / "peer"
    targets, tokens = [], {}
    for name, like in MODELS.items():
        given, peer = {"like": like, "vocab_size": bench.vocab_size}, f"{name}, train_new_from_iterator"
        field = {
            name: Contender(ours, Task(tasks.kit_train, {"corpus": bench.corpus, **given})),
            peer: Contender(theirs, Task(tasks.transformers_train, {"inputs": inputs, **given})),
        }
        times = bench.race(field, once=[peer])
        bench.say(timing_table(times, baseline=peer))
        speed = times[peer].seconds / times[name].seconds
        targets.append(Target(f"{name}, speed / train_new_from_iterator", speed, "at least", 10))
        counts = (
            Task(tokenizers_tokens, {"inputs": inputs, "model": folder / "tokenizer.json"})
            for folder in (ours / "saved", theirs)
        )
        tokens[name] = [sum(bench.run("untimed, held-out tokens", task).output.values()) for task in counts]

    rows = Across()
    for own in bench.inputs().values():
        if own is not bench:  # The last model is raced again.
            prepare_inputs(own, inputs)
            field[name].task.arguments.update(corpus=own.corpus, vocab_size=own.vocab_size)
            field[peer].task.arguments.update(vocab_size=own.vocab_size)
            times = own.race(field, once=[peer])
        rows.add(f"{name}, speed / train_new_from_iterator", times[peer].seconds / times[name].seconds)

    if NTREX.is_dir():
        given = {"models": [*MODELS.values()], "vocab_size": NTREX_PIECES}
        task = Task(tasks.compare_languages, {**given, "ntrex": NTREX, "scratch": bench.scratch})
        found = bench.run("untimed, languages", task).output
        tokens |= {f"{name} on NTREX": counts for name, counts in zip(MODELS, found, strict=True)}
    else:
        bench.say(f"Other languages were not measured: they need NTREX-128 in {NTREX}.")
    cells = [[name, *map("{:,}".format, counts)] for name, counts in tokens.items()]
    bench.say(table(["held-out tokens", "kit", "train_new_from_iterator"], cells))
    for name, (kit, other) in tokens.items():
        targets.append(Target(f"{name}, held-out tokens", kit / other - 1, "at most", 0.01, "+.2%"))
    bench.judge_across(rows, targets)
