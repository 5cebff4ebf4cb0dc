"""WordPiece and Unigram: speed and exactness of `encode_batch`, against their own libraries.

`encode_batch` is timed as in the encoding suite, with a cold cache, on three BERT models (WordPiece) and
three Unigram models: XLM-R, T5, and one of 8,000 pieces that the kit trains on 3 MB of the corpus, each as a
`tokenizer.json` and as a `.model`.

The kit encodes the whole corpus. The peers encode every nth document, up to about 20 MB, and run once:

- tokenizers, in the release that the kit depends on, with `encode_batch_fast`. The target is set against it.
- tokenizers 1.0 with `encode_batch`, compiled, but not on the kit's own model.
- sentencepiece with `encode`, returning NumPy arrays.

The sampled documents' ids are compared with those of the file's own library. The kit takes the spelling of a
special token as plain text, so tokenizers gets a copy of each file in which no text matches one. gigatoken
0.10 loads neither WordPiece nor Unigram.
"""

from pathlib import Path

import numpy as np

from ..contenders import encoding
from ..contenders import piece_encoding as tasks
from ..harness import Bench, Contender
from ..install import group_python, requirements
from ..measure import Task
from ..report import Target, table
from .encoding import GROUP

OWN = "the kit's Unigram"
ON_HUB = {
    "BERT cased": ("google-bert/bert-base-cased", None),
    "BERT uncased": ("google-bert/bert-base-uncased", None),
    "BERT multilingual": ("google-bert/bert-base-multilingual-cased", None),
    "XLM-R": ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    "T5": ("google-t5/t5-small", "spiece.model"),
}
# Each contender's function, the file that it loads, and the library whose ids it must give.
FIELD = {
    "kit, tokenizer.json": (encoding.kit_encode, ".json", "tokenizers"),
    "kit, .model": (encoding.kit_encode, ".model", "sentencepiece"),
    "tokenizers": (tasks.tokenizers_fast, ".peers.json", "tokenizers"),
    "tokenizers 1.0, compiled": (encoding.tokenizers_encode, ".peers.json", "tokenizers"),
    "sentencepiece": (encoding.sentencepiece_encode, ".model", "sentencepiece"),
}


def measure_model(bench: Bench, label: str, whole: dict, sample: dict) -> list[Target]:
    stem, field = bench.scratch / label, {}
    if label == OWN:
        bench.run(f"untimed, {label}", Task(tasks.train_unigram, {"texts": whole["path"], "stem": stem}))
    else:
        name, model_file = ON_HUB[label]
        bench.run(
            f"untimed, {label}", Task(tasks.from_hub, {"name": name, "model_file": model_file, "stem": stem})
        )
    inputs = {name: whole if name.startswith("kit") else sample for name in FIELD}
    for name, (function, suffix, _) in FIELD.items():
        compiled = function is encoding.tokenizers_encode
        if (model := Path(f"{stem}{suffix}")).exists() and not (compiled and label == OWN):
            given = {"model": model, "texts": inputs[name]["path"], "threads": bench.threads}
            task = Task(
                function, given | {"digests": stem / f"{name}.digests"}, *[group_python(GROUP)] * compiled
            )
            field[f"{name}, {label}"] = Contender(stem / name, task)
    raced = bench.race(field, once=[key for key in field if not key.startswith("kit")])
    times = {field[key].folder.name: summary for key, summary in raced.items()}

    def sampled(name):
        digests = np.fromfile(stem / f"{name}.digests", f"u{encoding.DIGEST_BYTES}")
        return (
            digests.reshape(-1, whole["documents"])[:, :: sample["step"]]
            if inputs[name] is whole
            else digests[None]
        )

    speeds = {name: inputs[name]["bytes"] / 1e6 / time.seconds for name, time in times.items()}
    differing = {name: int((sampled(name) != sampled(FIELD[name][2])).any(axis=0).sum()) for name in times}
    bench.results.setdefault("differing documents", {})[label] = differing
    rows = [
        [name, f"{speeds[name]:,.1f}", f"{times[name].peak_bytes / 1e6:,.0f}", f"{differing[name]:,}"]
        for name in times
    ]
    bench.say(table([label, "MB/s", "peak MB", "sampled documents that differ"], rows))
    ours = [name for name in times if inputs[name] is whole]
    return [
        *(
            Target(f"{label}, {name}, speed / tokenizers", speeds[name] / speeds["tokenizers"], "at least", 8)
            for name in ours
        ),
        Target(f"{label}, documents that differ", sum(map(differing.get, ours)), "at most", 0, ","),
    ]


def run(bench: Bench) -> None:
    texts, some = bench.scratch / "texts.pickle", bench.scratch / "sample.pickle"
    whole = bench.run(
        "untimed, the texts", Task(encoding.write_texts, {**bench.ingested(), "texts": texts})
    ).output
    sample = bench.run(
        "untimed, the sample", Task(tasks.write_sample, {"texts": texts, "sample": some})
    ).output
    bench.results["peers"] = requirements(GROUP)
    bench.say(
        f"{whole['documents']:,} documents ({whole['bytes'] / 1e6:,.1f} MB). "
        f"The peers get one in {sample['step']} ({sample['bytes'] / 1e6:,.1f} MB)."
    )
    inputs = whole | {"path": texts}, sample | {"path": some}
    bench.judge([target for label in [*ON_HUB, OWN] for target in measure_model(bench, label, *inputs)])
