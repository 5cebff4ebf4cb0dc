"""Calls: the other ways into a tokenizer, against its plain `encode_batch` or against peers.

Each row is measured on all of `Bench.inputs`. Batches are Arrow arrays, and their times are medians in one
process after an untimed call, so that tables are built and the cache of words is warm.

- Decoding takes what `encode_batch` gave. A tokenizer without a kernel gets 3,000 documents at most.
- The loops call `encode` 2,000 times untimed. Then they time one sentence 30,000 times, and up to 30,000
  distinct lines of the input, once each. tokenizers is the release that the kit depends on.
- With markers, `<|endoftext|>` ends each paragraph and each document.
- The added tokens are words of the input that are no pieces, filled up to 10,000 with invented ones.
- One text is the input joined, up to 100 MB. Cores are processor time over wall time.
"""

from statistics import median

from huggingface_hub import hf_hub_download

from ..contenders import calls as tasks
from ..harness import Bench
from ..install import group_python
from ..measure import Task
from ..report import Across
from .encoding import GROUP

ON_HUB = {
    "GPT-2": ("openai-community/gpt2", "tokenizer.json"),
    "BERT": ("google-bert/bert-base-uncased", "tokenizer.json"),
    "T5": ("google-t5/t5-small", "tokenizer.json"),
    "T5's .model": ("google-t5/t5-small", "spiece.model"),
    "GPT-1": ("openai-community/openai-gpt", "tokenizer.json"),
}


def run(bench: Bench) -> None:
    models = {"default model": bench.default_model()}
    models |= {name: hf_hub_download(*where) for name, where in ON_HUB.items()}
    bench.run("untimed, lists", Task(tasks.train_lists, {**bench.ingested(), "saved": bench.scratch}))
    models |= {kind: bench.scratch / kind for kind in ("character", "whitespace")}
    rows = Across()
    for place, own in bench.inputs().items():

        def measure(function, name, *python, own=own, place=place, **more):
            arguments = {"model": models[name], "texts": own.texts(), **(more or {"runs": bench.runs})}
            return bench.run(
                f"{function.__name__}, {name}, {place}", Task(function, arguments, *python)
            ).output

        for name in models:
            times = measure(tasks.decoding, name)
            rows.add(f"decode_batch / encode_batch, {name}", times["decode"] / times["encode"], "at most", 1)
            if name == "GPT-2":
                rows.add("encode_batch of a list / of an array", times["from a list"] / times["encode"])
        for name, peers in [("GPT-2", ["tokenizers", "gigatoken"]), ("BERT", ["tokenizers"])]:
            found = {library: [] for library in ["kit", *peers]}
            for library in [*found] * bench.runs:
                python = [group_python(GROUP)] * (library == "gigatoken")
                found[library].append(measure(tasks.in_a_loop, name, *python, library=library))
            for key, what in {"again": "one sentence", "new": "new lines"}.items():
                times = {library: median(one[key] for one in found[library]) for library in found}
                rows.add(f"{name}, encode of {what}, microseconds", times["kit"] * 1e6)
                for peer in peers:
                    bound = ("at least", 5) if (name, peer) == ("GPT-2", "tokenizers") else ()
                    rows.add(f"{name}, {what}, speed / {peer}", times[peer] / times["kit"], *bound)
        for function, name, what in [
            (tasks.with_markers, "GPT-2", 'allowed_special="all"'),
            (tasks.with_added_tokens, "BERT", "10,000 added tokens"),
            (tasks.with_added_tokens, "T5", "10,000 added tokens"),
        ]:
            times = measure(function, name)
            rows.add(f"{name}, {what}, time / plain", times["other"] / times["plain"], "at most", 1.5)
        for call, cores in measure(tasks.one_text, "GPT-2").items():
            rows.add(f"{call} of one text, cores", cores, "at least", 1.6)
    bench.judge_across(rows)
