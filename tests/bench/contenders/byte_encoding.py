"""The byte-level batch encoders, and the untimed step that gives each a file it can read."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .encoding import append_digests, time_encoder, time_gigatoken, time_kit

TEXTS_A_TASK = 64


def from_hub(name, json_file, ranks_file):
    """Write the model's own tokenizer.json, and its pieces as a rank file."""
    from huggingface_hub import hf_hub_download

    from tokenizer_kit.tokenizer.vocabulary import BYTE_OF

    spec = json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())
    Path(json_file).write_text(json.dumps(spec))
    # gigatoken and tiktoken need all 256 bytes, so their copies get those that the model lacks.
    vocab = spec["model"]["vocab"]
    for letter in BYTE_OF:
        vocab.setdefault(letter, len(vocab))
    # gigatoken has no `Digits` step, so its copy keeps only the last splitter.
    spec["pre_tokenizer"] = spec["pre_tokenizer"].get("pretokenizers", [spec["pre_tokenizer"]])[-1]
    added = {token["content"] for token in spec["added_tokens"]}
    Path(json_file).with_suffix(".whole.json").write_text(json.dumps(spec))
    pieces = {bytes(map(BYTE_OF.get, name)): id for name, id in vocab.items() if name not in added}
    Path(ranks_file).write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(p), id) for p, id in pieces.items()))


def from_ranks(model, json_file):
    """gigatoken cannot read Llama 3's rank file, so it gets the same model as a tokenizer.json."""
    import tokenizer_kit as tk
    from tokenizer_kit.tokenizer.formats.json_writer import byte_level_json

    Path(json_file).write_text(json.dumps(byte_level_json(tk.load(model, split_rule="cl100k").definition)))


def kit_encode(model, options, texts, threads, digests, folder):
    import tokenizer_kit as tk

    return time_kit(tk.load(model, **options), texts, threads, digests)


def gigatoken_encode(model, texts, digests, folder):
    from gigatoken import Tokenizer

    time_gigatoken(Tokenizer(model), texts, digests)


def quicktok_encode(texts, threads, digests, folder):
    import numpy as np
    import quicktok

    encode = partial(quicktok.get_encoding("llama3").encode_batch, threads=threads)
    ids, offsets = time_encoder(encode, lambda texts: [text.decode() for text in texts], texts)
    append_digests(digests, np.split(ids, offsets[1:-1]))


def tiktoken_encode(model, pattern, texts, threads, digests, folder):
    """Arrays from a pool of threads, which spares the lists of `encode_ordinary_batch`."""
    import tiktoken

    lines = map(bytes.split, Path(model).read_bytes().splitlines())
    ranks = {base64.b64decode(piece): int(rank) for piece, rank in lines}
    encoding = tiktoken.Encoding("race", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def encode_some(some):
        return [encoding.encode_to_numpy(text, disallowed_special=()) for text in some]

    def encode(batch):
        tasks = [batch[start : start + TEXTS_A_TASK] for start in range(0, len(batch), TEXTS_A_TASK)]
        with ThreadPoolExecutor(threads) as pool:
            return [row for rows in pool.map(encode_some, tasks) for row in rows]

    append_digests(digests, time_encoder(encode, lambda texts: [text.decode() for text in texts], texts))
