"""The encoders of WordPiece and Unigram, and the untimed steps that prepare their models and input."""

import json
import math
import os
import shutil
from functools import partial
from pathlib import Path

from .encoding import append_digests, time_encoder
from .training import read_stream, write_stream

SAMPLE_BYTES = 20_000_000
TRAINING_BYTES = 3_000_000


def write_sample(texts, sample):
    """Every nth document."""
    documents = list(read_stream(texts))
    step = math.ceil(sum(map(len, documents)) / SAMPLE_BYTES)
    write_stream(sample, documents[::step])
    return {"step": step, "bytes": sum(map(len, documents[::step]))}


def from_hub(name, model_file, stem):
    """Write the model's own files, and for the peers a tokenizer.json in which no text is a special token."""
    from huggingface_hub import hf_hub_download

    if model_file:
        shutil.copy(hf_hub_download(name, model_file), f"{stem}.model")
    spec = json.loads(Path(shutil.copy(hf_hub_download(name, "tokenizer.json"), f"{stem}.json")).read_bytes())
    special = {token["content"] for token in spec["added_tokens"]}
    if isinstance(vocab := spec["model"]["vocab"], list):  # no word holds a plain space
        spec["model"]["vocab"] = [[" " * (piece in special) + piece, score] for piece, score in vocab]
    Path(f"{stem}.peers.json").write_text(json.dumps(spec | {"added_tokens": []}))


def train_unigram(texts, stem):
    import tokenizer_kit as tk
    from tokenizer_kit.tokenizer.formats.json_writer import tokenizer_json

    documents = list(read_stream(texts))
    some = [text.decode() for text in documents[:: math.ceil(sum(map(len, documents)) / TRAINING_BYTES)]]
    index = tk.build_index(tk.ingest(some, workdir=f"{stem}.work"))
    tok = tk.train(index, model_type="unigram", vocab_size=8000)
    Path(f"{stem}.model").write_bytes(tok.model)
    for suffix in ("json", "peers.json"):
        Path(f"{stem}.{suffix}").write_text(json.dumps(tokenizer_json(tok.definition)))


def tokenizers_fast(model, texts, threads, digests, folder):
    """The release that the kit depends on, without offsets."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    import tokenizers

    library = tokenizers.Tokenizer.from_file(model)
    library.encode_special_tokens = True
    encode = partial(library.encode_batch_fast, add_special_tokens=False)
    rows = time_encoder(encode, lambda documents: [text.decode() for text in documents], texts)
    append_digests(digests, (row.ids for row in rows))
