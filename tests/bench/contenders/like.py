"""Trains a vocabulary like a pretrained model's, with the kit and with transformers."""

import warnings
from pathlib import Path

from ..stopwatch import timed
from .adapting import halves, index_of
from .training import batches, read_stream


def kit_train(corpus, like, vocab_size, folder):
    """The work directory is new, so that no count or model is cached."""
    import tokenizer_kit as tk

    warnings.simplefilter("ignore", tk.KitWarning)
    base, ingested = tk.load(like), tk.ingest(corpus, workdir=Path(folder, "work"))
    tk.train(
        index_of({"warm": ["loads the kernels"]}, Path(folder, "warm")), vocab_size=vocab_size, like=base
    )
    with timed():
        index = tk.build_index(ingested, like=base)
        tk.train(index, vocab_size=vocab_size, like=base).save(Path(folder, "saved"))


def transformers_train(inputs, like, vocab_size, folder):
    from transformers import AutoTokenizer

    base = AutoTokenizer.from_pretrained(like)
    with timed():
        texts = batches(read_stream(Path(inputs, "train.pickle")))
        base.train_new_from_iterator(texts, vocab_size, show_progress=False).save_pretrained(folder)


def compare_languages(models, vocab_size, ntrex, scratch):
    """For each model, the kit's and transformers' tokens of the second half, after training on the first."""
    from transformers import AutoTokenizer

    import tokenizer_kit as tk

    warnings.simplefilter("ignore", tk.KitWarning)
    first, second = halves(ntrex)
    seen, unseen = ([line for lines in half.values() for line in lines] for half in (first, second))
    index, found = index_of(first, Path(scratch, "ntrex")), []
    for number, like in enumerate(models):
        saved = tk.train(index, vocab_size=vocab_size, like=like).save(Path(scratch, str(number)))
        base = AutoTokenizer.from_pretrained(like)
        theirs = base.train_new_from_iterator(batches(seen), vocab_size, show_progress=False)
        both = AutoTokenizer.from_pretrained(saved), theirs
        found.append([sum(map(len, one(unseen, add_special_tokens=False).input_ids)) for one in both])
    return found
