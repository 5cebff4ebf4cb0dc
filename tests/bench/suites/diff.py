"""Diff: two byte-level vocabularies, of 150,000 pieces and of 2,000, against loading each of them twice.

The second of each pair has two ids swapped, one merge fewer and a normalizer. GPT-2 against SmolLM2
is a pair of real vocabularies that differ throughout. Imports are not timed.
"""

import itertools
import json
import string

import tokenizers
from huggingface_hub import hf_hub_download

from ..contenders import diff as tasks
from ..harness import Bench, Contender
from ..measure import Task
from ..report import Target, timing_table


def write_pair(folder, size):
    words = (
        "".join(word) for n in range(2, 5) for word in itertools.product(string.ascii_lowercase, repeat=n)
    )
    merges = [(word[:-1], word[-1]) for word in itertools.islice(words, size - 256)]
    names = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    vocab = {name: id for id, name in enumerate(names)}
    spec = json.loads(tokenizers.ByteLevelBPETokenizer(vocab, merges).to_str())
    folder.mkdir(parents=True)
    (folder / "a.json").write_text(json.dumps(spec))
    spec["model"]["vocab"] |= {names[-1]: size - 2, names[-2]: size - 1}
    del spec["model"]["merges"][1000]
    (folder / "b.json").write_text(json.dumps(spec | {"normalizer": {"type": "NFC"}}))
    return {"a": folder / "a.json", "b": folder / "b.json"}


def run(bench: Bench) -> None:
    pairs = {f"{size:,} pieces": write_pair(bench.scratch / str(size), size) for size in (150_000, 2_000)}
    real = {"a": "openai-community/gpt2", "b": "HuggingFaceTB/SmolLM2-135M-Instruct"}
    pairs["GPT-2 and SmolLM2"] = {side: hf_hub_download(real[side], "tokenizer.json") for side in real}
    for size, arguments in pairs.items():
        field = {
            f"{task.__name__} {size}": Contender(bench.scratch / task.__name__, Task(task, arguments))
            for task in (tasks.load_twice, tasks.diff)
        }
        times = bench.race(field)
        bench.say(timing_table(times, f"load_twice {size}"))
        ratio = times[f"diff {size}"].seconds / times[f"load_twice {size}"].seconds
        bench.judge([Target(f"time / loading twice, {size}", ratio, "at most", 1)])
