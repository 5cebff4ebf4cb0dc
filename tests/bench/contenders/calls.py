"""A tokenizer's calls beside the plain `encode_batch`. Each function gives seconds by name."""

import re
import time
from collections import Counter
from functools import partial
from statistics import median

from .encoding import SENTENCE
from .training import read_stream

MARKER = "<|endoftext|>"


def read_texts(texts):
    return [text.decode() for text in read_stream(texts)]


def as_arrow(texts):
    import pyarrow as pa

    return pa.array(texts, pa.large_string())


def take_turns(runs, **calls):
    """The median time of each call, after one that is not timed."""
    times = {name: [] for name in calls}
    for _ in range(runs + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            result = call()
            times[name].append(time.perf_counter() - start)
            del result
    return {name: median(own[1:]) for name, own in times.items()}


def decoding(model, texts, runs):
    import tokenizer_kit as tk

    tok, strings = tk.load(model), read_texts(texts)
    step = 1 if tok.batch_encoder == "kernel" else len(strings) // 3000 + 1
    batch = as_arrow(strings := strings[::step])
    ids = tok.encode_batch(batch)
    for _ in range(4 * tok.vocab_size // len(ids.values)):
        tok.decode_batch(ids)
    calls = {"encode": batch, "from a list": strings}
    calls = {name: partial(tok.encode_batch, given) for name, given in calls.items()}
    return take_turns(runs, decode=partial(tok.decode_batch, ids), **calls)


def in_a_loop(library, model, texts):
    """Seconds a call, for one sentence again and again, and for lines of the text that each come once."""
    if library == "kit":
        import tokenizer_kit as tk

        encode = tk.load(model).encode
    elif library == "gigatoken":
        import gigatoken

        encode = gigatoken.Tokenizer(model).encode
    else:
        import tokenizers

        theirs = tokenizers.Tokenizer.from_file(model).encode

        def encode(text):
            return theirs(text, add_special_tokens=False).ids

    lines = [line for text in read_texts(texts) for line in text.splitlines() if 40 < len(line) < 400]
    lines, seconds = list(dict.fromkeys(lines[:: len(lines) // 30_000 + 1])), {}
    for name, some in {"warm-up": [SENTENCE] * 2000, "again": [SENTENCE] * 30_000, "new": lines}.items():
        start = time.perf_counter()
        for line in some:
            encode(line)
        seconds[name] = (time.perf_counter() - start) / len(some)
    return seconds


def with_markers(model, texts, runs):
    import tokenizer_kit as tk

    tok = tk.load(model)
    batch = as_arrow([text.replace("\n\n", f"{MARKER}\n\n") + MARKER for text in read_texts(texts)])
    plain = partial(tok.encode_batch, batch)
    return take_turns(runs, plain=plain, other=partial(plain, allowed_special="all"))


def with_added_tokens(model, texts, runs):
    """They are words of the text that are no pieces, evenly from the commonest to the rarest."""
    import tokenizers

    import tokenizer_kit as tk

    strings, library = read_texts(texts), tokenizers.Tokenizer.from_file(model)
    plain, known = tk.load(model), {piece.lstrip("\u2581") for piece in library.get_vocab()}
    counts = Counter(re.findall(r"[^\W\d]{5,}", " ".join(strings[:: len(strings) // 5000 + 1]).lower()))
    words = [word for word, _ in counts.most_common() if word not in known]
    words = words[:: max(len(words) // 10_000, 1)] + [f"term{number}x" for number in range(10_000)]
    library.add_tokens(words[:10_000])
    both, batch = {"plain": plain, "other": tk.load(library)}, as_arrow(strings)
    return take_turns(runs, **{name: partial(tok.encode_batch, batch) for name, tok in both.items()})


def one_text(model, texts, runs):
    """The cores that each call keeps busy."""
    import tokenizer_kit as tk

    tok, text = tk.load(model), "\n".join(read_texts(texts)).encode()[:100_000_000].decode(errors="ignore")
    calls = {"encode_batch": partial(tok.encode_batch, [text]), "encode": partial(tok.encode, text)}
    return {name: median([cores_of(call) for _ in range(runs + 1)][1:]) for name, call in calls.items()}


def cores_of(call):
    wall, processor = time.perf_counter(), time.process_time()
    result = call()
    cores = (time.process_time() - processor) / (time.perf_counter() - wall)
    del result
    return cores


def train_lists(corpus, workdir, saved):
    import tokenizer_kit as tk

    index = tk.build_index(tk.ingest(corpus, workdir=workdir))
    for kind in ("character", "whitespace"):
        tk.train(index, model_type=kind).save(f"{saved}/{kind}")
