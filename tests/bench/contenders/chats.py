"""Chats to ids and masks, by the kit and by transformers."""

import hashlib
import json
import random
from itertools import islice
from pathlib import Path

from ..stopwatch import timed

WARM_UP = [
    {"role": "user", "content": "When does the ferry leave?"},
    {"role": "assistant", "content": "At noon."},
]


def export_model(corpus, workdir, model):
    import tokenizer_kit as tk

    markers = {"special_tokens": ["<|im_start|>", "<|im_end|>"], "eos_token": "<|im_end|>"}
    tok = tk.train(tk.build_index(tk.ingest(corpus, workdir=workdir)), model_type="byte_bpe", **markers)
    tk.export(tok, model, chat_template="chatml")


def write_chats(corpus, workdir, chats, count):
    import tokenizer_kit as tk

    source, rng = tk.ingest(corpus, workdir=workdir), random.Random(0)
    texts = (
        text
        for name in source.sources
        for text in islice(source.texts(source=name), None if "NTREX" in corpus else 2_000)
    )
    lines = [
        line for text in texts for line in text.splitlines()[:100] if 40 < len(line) < 300 and "<" not in line
    ]
    with Path(chats).open("w") as file:
        for _ in range(count):
            sizes = [size for _ in range(rng.randint(1, 3)) for size in (1, rng.randint(1, 4))]
            said = [" ".join(rng.choices(lines, k=size)) for size in sizes]
            turns = [turn | {"content": text} for turn, text in zip(WARM_UP * 3, said, strict=False)]
            print(json.dumps({"messages": turns}), file=file)


def save_digest(folder, rows):
    digest = hashlib.sha256()
    for ids, mask in rows:
        digest.update(json.dumps([ids, list(map(bool, mask))]).encode())
    Path(folder, "digest").write_bytes(digest.digest())


def kit_pack(model, chats, threads, folder):
    import pyarrow.parquet as pq

    import tokenizer_kit as tk

    tok, options = tk.load(model), {"workdir": Path(folder, "work"), "held_out": 0, "threads": threads}
    tk.pack_chats(tok, [WARM_UP] * 2, Path(folder, "warm"), **options)
    with timed():
        packed = tk.pack_chats(tok, chats, Path(folder, "out"), **options)
    files = map(pq.ParquetFile, sorted(packed.folder.glob("*.parquet")))
    rows = (row for file in files for batch in file.iter_batches(1000) for row in batch.to_pylist())
    save_digest(folder, ((row["input_ids"], [label >= 0 for label in row["labels"]]) for row in rows))


def loop(model, chats, folder):
    from transformers import AutoTokenizer

    auto, rows = AutoTokenizer.from_pretrained(model), []
    auto.apply_chat_template(WARM_UP, return_assistant_tokens_mask=True)
    with timed(), Path(chats).open() as file:
        for line in file:
            found = auto.apply_chat_template(json.loads(line)["messages"], return_assistant_tokens_mask=True)
            rows.append((found["input_ids"], found["assistant_masks"]))
    save_digest(folder, rows)
