"""Consumers: the texts on which each library, reading an export, gives other ids than the kit.

Ten tokenizers are exported: the default SentencePiece model and a byte-level one for each named pattern
(4,000 pieces, trained on 300 lines of each NTREX language), GPT-2, SmolLM2, and Llama 3 and tekken from their
makers' wheels. Each consumer reads the export, and the table counts the texts whose ids differ from
`encode_batch`: held-out text, 20 other lines of each language, hard cases and the export's probes. Exports
use `allow_differences=True`, so that a file which differs is counted. llama.cpp needs `llama-tokenize` on
`PATH`; it only approximates `o200k` and `tekken`.
"""

import shutil

import transformers

import tokenizer_kit as tk
from tests.texts import HARD
from tokenizer_kit.exporting.contract import probes
from tokenizer_kit.exporting.for_tokenizers import open_json
from tokenizer_kit.exporting.writer import choose_writers
from tokenizer_kit.tokenizer.cutting.patterns import PATTERNS

from ..harness import Bench
from ..install import NTREX, makers_file
from ..report import Target, table

CONSUMERS = ["tokenizers", "AutoTokenizer", "tiktoken", "llama.cpp"]
LINES = 20  # of each language of NTREX; the next 300 are the corpus


def tokenizers_under_test(corpus):
    yield "default SentencePiece", tk.train(tk.build_index(corpus), vocab_size=4000)
    for rule in PATTERNS:
        index = tk.build_index(corpus, split_rule=rule)
        yield f"trained, {rule}", tk.train(index, vocab_size=4000, model_type="byte_bpe", split_rule=rule)
    for name, where in ("GPT-2", "openai-community/gpt2"), ("SmolLM2", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        yield name, tk.load(where)
    special = {"<|begin_of_text|>": 128000, "<|end_of_text|>": 128001}
    yield "Llama 3", tk.load(makers_file("llama3"), split_rule="cl100k", special_tokens=special)
    yield "tekken", tk.load(makers_file("tekken"))


def differences(tok, texts, folder):
    """A count for each consumer that is installed and has a file."""
    tk.export(tok, folder, allow_differences=True)
    rows = tok.encode_batch(texts).to_pylist()
    auto = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = {
        "tokenizers": [one.ids for one in open_json(folder).encode_batch(texts, add_special_tokens=False)],
        "AutoTokenizer": auto(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"],
    }
    found = {name: sum(a != b for a, b in zip(rows, ids, strict=True)) for name, ids in theirs.items()}
    for writer in choose_writers(tok, tok.settings, folder, CONSUMERS[2:]):
        if (folder / writer.name).exists():
            writer.check("bench", texts, rows)
            if total := writer.total:
                found[writer.consumer] = total["ids"]
    return found


def run(bench: Bench) -> None:
    languages = [path.read_text("utf-8").split("\n") for path in sorted(NTREX.glob("newstest*.txt"))]
    if not languages:
        bench.say(f"Not measured: NTREX is not in {NTREX}.")
        return
    training = [line for lines in languages for line in lines[LINES : LINES + 300]]
    corpus = tk.ingest(training, held_out=0.05, workdir=bench.scratch / "work")
    texts = [*corpus.texts("held_out"), *(line for lines in languages for line in lines[:LINES]), *HARD]
    found = bench.results["differences"] = {
        name: differences(tok, [*texts, *probes(tok)], bench.scratch / name)
        for name, tok in tokenizers_under_test(corpus)
    }
    bench.say(f"Texts with other ids, of {len(texts):,} and the export's probes. A dash: not compared.")
    if not shutil.which("llama-tokenize"):
        bench.say("llama.cpp's llama-tokenize is not on PATH.")
    rows = [[name, *(str(counts.get(one, "-")) for one in CONSUMERS)] for name, counts in found.items()]
    bench.say(table(["tokenizer", *CONSUMERS], rows))
    compared = {one: [counts[one] for counts in found.values() if one in counts] for one in CONSUMERS}
    bench.judge(
        [
            Target(f"other ids in {one}", sum(each), "at most", 0, ",")
            for one, each in compared.items()
            if each
        ]
    )
