"""Training: speed, memory and bytes per token against four BPE trainers, and a check of the model.

All contenders train on the same documents: the training split of `tk.ingest`, which holds out 1%.

- files to model: `ingest`, `build_index`, `train` and `save` with default options, from an empty work
  directory.
- index and train: the same calls, with the ingested corpus already there.
- new weights: the same calls with a weight of 0.5 on the first source, with the index already there.
- new weights, live: that call of `train` alone, in a process that has trained once.

The peers get their input ready-made and uncompressed, and are not charged for that conversion.

- sentencepiece gets an iterator of whole documents. It trains BPE with a thread per core, no sampling, no
  length limit below 1 GiB, identity normalization, whitespace kept, whitespace-only pieces allowed, single
  digits, no dummy prefix, byte fallback and character coverage 0.9999.
- gigabpe gets one text file, and splits at the byte level with a thread per core.
- gigatoken maps one text file with a separator between documents, and breaks ties by raw token id.
- rustbpe gets an iterator of whole documents. Its GPT-4 style split is changed to single digits, for which
  gigabpe and gigatoken have no option.

Bytes per token is the UTF-8 size of the held-out documents over their token count, with each document encoded
whole and no control tokens added. Stock sentencepiece encodes with the kit's model and with its own, and
tiktoken with rustbpe's. gigabpe and gigatoken are left out, since pieces of several digits make their counts
incomparable. Fewer tokens make training and serving cheaper; they do not prove a better language model.

The model check covers every document, held out or not. A process that imports nothing of the kit loads the
`.model` with stock sentencepiece, compares its ids with those of `encode_batch`, and decodes them. The text
must come back unchanged.
"""

import hashlib
import inspect
import shutil
from pathlib import Path
from typing import Any

from ..contenders import training as tasks
from ..harness import Bench, Contender
from ..install import CACHE, NTREX, group_python, requirements
from ..measure import BenchError, Task
from ..report import Across, Summary, Target, table, timing_table

GROUP = "bench-training"
FROM_FILES, FROM_INGEST, FROM_INDEX = "kit: files to model", "kit: index and train", "kit: new weights"
LIVE = "kit: new weights, live"


def contenders(bench: Bench, inputs: Path, source: str) -> dict[str, Contender]:
    corpus = {"corpus": bench.corpus}
    kit = {**corpus, "vocab_size": bench.vocab_size}

    def peer(name, function, **more):
        arguments = {"inputs": inputs, "vocab_size": bench.vocab_size, **more}
        return {name: Contender(bench.scratch / name, Task(function, arguments, group_python(GROUP)))}

    return {
        FROM_FILES: Contender(bench.scratch / "from-files", Task(tasks.kit_train, kit)),
        **peer("sentencepiece", tasks.sentencepiece_train, threads=bench.threads),
        FROM_INDEX: Contender(
            bench.scratch / "from-index",
            Task(tasks.kit_train, {**kit, "weights": {source: 0.5}}),
            before=Task(tasks.kit_index, corpus),
        ),
        LIVE: Contender(
            bench.scratch / "live", Task(tasks.kit_train_again, {**kit, "weights": {source: 0.5}})
        ),
        FROM_INGEST: Contender(
            bench.scratch / "from-ingest", Task(tasks.kit_train, kit), before=Task(tasks.kit_ingest, corpus)
        ),
        **peer("gigabpe", tasks.gigabpe_train, threads=bench.threads),
        **peer("gigatoken", tasks.gigatoken_train),
        **peer("rustbpe", tasks.rustbpe_train),
    }


def sentencepiece_model(bench: Bench, fingerprint: str, trained: Path | None = None) -> Path:
    """The kept copy of sentencepiece's model of this corpus. If there is none, `trained` or a new one."""
    recipe = fingerprint, bench.vocab_size, requirements(GROUP), inspect.getsource(tasks.sentencepiece_train)
    kept = CACHE / "models" / f"sentencepiece-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}.model"
    if not kept.exists():
        if trained is None:
            inputs = bench.scratch / "inputs"
            peer = contenders(bench, inputs, prepare_inputs(bench, inputs)["sources"][0])["sentencepiece"]
            bench.run_contender("untimed, sentencepiece's model", peer)
            trained = peer.folder / "tokenizer.model"
        kept.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copyfile(trained, kept.with_suffix(".partial"))).replace(kept)
    return kept


def prepare_inputs(bench: Bench, inputs: Path) -> dict[str, Any]:
    prepare = Task(tasks.prepare_inputs, {"corpus": bench.corpus})
    facts = bench.run_contender("untimed, the peers' input", Contender(inputs, prepare)).output
    if not facts["held_out_bytes"]:
        raise BenchError(f"{bench.corpus} is too small to have held-out documents. Pass a larger corpus.")
    return facts


def speed_targets(times: dict[str, Summary]) -> list[Target]:
    def speed(ours, peer, relation, bound):
        return Target(f"{ours}, speed / {peer}", times[peer].seconds / times[ours].seconds, relation, bound)

    memory = times[FROM_FILES].peak_bytes / times["sentencepiece"].peak_bytes
    return [
        speed(FROM_FILES, "sentencepiece", "at least", 5),
        Target(f"{FROM_FILES}, memory / sentencepiece", memory, "at most", 1 / 3, ".3f"),
        speed(FROM_INGEST, "gigabpe", "at least", 2.5),
        Target(
            f"{FROM_INGEST}, memory / gigabpe",
            times[FROM_INGEST].peak_bytes / times["gigabpe"].peak_bytes,
            "at most",
            1,
        ),
        *(speed(FROM_INGEST, peer, "more than", 1) for peer in ["gigatoken", "rustbpe"]),
        speed(FROM_INDEX, "sentencepiece", "at least", 20),
        speed(LIVE, "sentencepiece", "at least", 60),
    ]


def compression_table(sizes: dict[str, int], tokens: dict[str, dict[str, int]]) -> str:
    groups = [("all sources", list(sizes)), *((source, [source]) for source in sizes)]
    rows = []
    for label, sources in groups:
        size = sum(sizes[source] for source in sources)
        ratios = (size / sum(counts[source] for source in sources) for counts in tokens.values())
        rows.append([label, f"{size:,}", *(f"{ratio:.3f}" for ratio in ratios)])
    return table(["bytes per token, held out", "bytes", *tokens], rows)


def compression_targets(tokens: dict[str, dict[str, int]]) -> list[Target]:
    """All encode the same bytes, so bytes per token compare as the inverse of the token counts."""
    ours, targets = tokens["kit"], []
    for peer in [name for name in tokens if name != "kit"]:
        overall = sum(tokens[peer].values()) / sum(ours.values()) - 1
        gain = 0.10 if peer == "sentencepiece" else 0.08
        worst, source = min((tokens[peer][name] / ours[name] - 1, name) for name in ours)
        targets += [
            Target(f"bytes per token against {peer}", overall, "at least", gain, "+.1%"),
            Target(f"the same, worst source ({source})", worst, "at least", -0.04, "+.1%"),
        ]
    return targets


def other_prose(bench: Bench, model: Path, stock: Path) -> list[Target]:
    """Bytes per token on news in 16 languages, which is no part of the corpus."""
    if not NTREX.is_dir():
        bench.say("NTREX is absent, so prose from outside the corpus was not measured.")
        return []
    ours, theirs = (
        bench.run(
            "untimed, tokens of NTREX", Task(tasks.ntrex_tokens, {"ntrex": NTREX, "model": path})
        ).output
        for path in (model, stock)
    )
    gains = {language: theirs[language] / ours[language] - 1 for language in ours}
    bench.say(
        table(
            ["NTREX", *gains], [["bytes per token / sentencepiece", *(f"{n:+.1%}" for n in gains.values())]]
        )
    )
    worst = min(gains, key=gains.get)
    return [Target(f"the same on NTREX, worst language ({worst})", gains[worst], "at least", -0.03, "+.1%")]


def check_with_stock(bench: Bench, inputs: Path, model: Path) -> list[Target]:
    arguments = {"inputs": inputs, "model": model}
    bench.run("untimed, the kit's ids", Task(tasks.kit_encode, {**arguments, "corpus": bench.corpus}))
    check = Task(tasks.stock_check, {**arguments, "threads": bench.threads}, group_python(GROUP))
    counts = bench.run("untimed, stock sentencepiece's ids", check).output
    bench.say(
        f"Stock sentencepiece loaded the kit's model, and encoded and decoded {counts['documents']:,} "
        f"documents. Of these, {counts['with_u2581']:,} hold a literal U+2581."
    )
    return [
        Target("documents with other ids in stock sentencepiece", counts["other_ids"], "at most", 0, ","),
        Target("documents changed by its round trip", counts["changed"], "at most", 0, ","),
    ]


def race_across(bench: Bench, times: dict[str, Summary]) -> Across:
    rows, pairs = Across(), {FROM_INGEST: "gigabpe", FROM_INDEX: "sentencepiece"}
    for own in bench.inputs().values():
        if own is not bench:
            inputs = bench.scratch / own.name
            field = contenders(own, inputs, prepare_inputs(own, inputs)["sources"][0])
            times = own.race({name: field[name] for pair in pairs.items() for name in pair})
        for ours, peer in pairs.items():
            rows.add(f"{ours}, seconds", times[ours].seconds)
            rows.add(f"{ours}, speed / {peer}", times[peer].seconds / times[ours].seconds)
    return rows


def run(bench: Bench) -> None:
    peers, inputs = group_python(GROUP), bench.scratch / "inputs"
    facts = prepare_inputs(bench, inputs)
    bench.results["peers"] = requirements(GROUP)
    bench.say(
        f"{bench.vocab_size:,} pieces from {facts['documents']:,} documents ({facts['bytes'] / 1e6:,.1f} MB),"
        f" with {facts['held_out_documents']:,} more held out. Peers: {', '.join(requirements(GROUP))}."
    )

    field = contenders(bench, inputs, facts["sources"][0])
    first = bench.run_uncompiled(field[FROM_FILES])
    times = bench.race(field, once=["sentencepiece", "rustbpe"])
    bench.say(timing_table(times, baseline="sentencepiece"))
    bench.say(
        f"Numba's one-off compilation: {first.seconds - times[FROM_FILES].seconds:.1f} s. With an empty "
        f"Numba cache, files to model took {first.seconds:.1f} s and {first.peak_bytes / 1e6:,.0f} MB."
    )

    model = field[FROM_FILES].folder / "saved" / "tokenizer.model"
    stock = field["sentencepiece"].folder / "tokenizer.model"
    sentencepiece_model(bench, facts["fingerprint"], stock)
    tokens = {}
    for name, count, path in [
        ("kit", tasks.sentencepiece_tokens, model),
        ("sentencepiece", tasks.sentencepiece_tokens, stock),
        ("rustbpe", tasks.rustbpe_tokens, field["rustbpe"].folder / "ranks.pickle"),
    ]:
        task = Task(count, {"inputs": inputs, "model": path}, peers)
        tokens[name] = bench.run(f"untimed, held-out tokens of {name}", task).output
    bench.say(compression_table(facts["held_out_bytes"], tokens))
    targets = [*speed_targets(times), *compression_targets(tokens), *other_prose(bench, model, stock)]
    targets += check_with_stock(bench, inputs, model)
    bench.judge_across(race_across(bench, times), targets)
