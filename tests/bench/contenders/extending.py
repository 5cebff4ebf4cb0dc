"""Extends a pretrained byte-level tokenizer, and counts its tokens with stock tokenizers."""

import warnings
from pathlib import Path

from ..stopwatch import timed
from .adapting import ENGLISH, halves, index_of

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def extend_languages(cases, new_pieces, ntrex, scratch):
    """For each (language, join_marks): what it adds, and what that does to unseen text and to English."""
    from tokenizers import Tokenizer

    import tokenizer_kit as tk

    def ids(tok, folder, lines):
        stock = Tokenizer.from_file(str(tok.save(folder, overwrite=True) / "tokenizer.json"))
        return [row.ids for row in stock.encode_batch_fast(lines, add_special_tokens=False)]

    warnings.simplefilter("ignore", tk.KitWarning)  # the sizes reached are in the result
    base, (first, second), found = tk.load(BASE), halves(ntrex), []
    english = first[ENGLISH] + second[ENGLISH]
    for number, (language, join_marks) in enumerate(cases):
        folder = Path(scratch, str(number))
        index = index_of({language: first[language]}, folder)
        tok = tk.extend(base, index, new_pieces=new_pieces, join_marks=join_marks)
        before, after = (ids(one, folder / "saved", english + second[language]) for one in (base, tok))
        found.append(
            {
                "added": tok.vocab_size - base.vocab_size,
                "floor": tok.info["floor"],
                "before": sum(map(len, before[len(english) :])),
                "after": sum(map(len, after[len(english) :])),
                "changed": sum(before[row] != after[row] for row in range(len(english))),
            }
        )
    return found


def extend(corpus, workdir, new_pieces, count, folder):
    """With `count`, the segments are counted anew. Without, the index is that of an earlier run."""
    import tokenizer_kit as tk

    base, ingested = tk.load(BASE), tk.ingest(corpus, workdir=workdir)
    tk.extend(base, index_of({"warm": ["loads the kernels"]}, Path(folder, "warm")), new_pieces=1)
    with timed():
        index = tk.build_index(ingested, split_rule="gpt2", force_rescan=count)
        tk.extend(base, index, new_pieces=new_pieces)
