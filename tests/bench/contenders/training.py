"""The trainers, and the untimed steps that prepare their input and judge their models."""

import pickle
from array import array
from itertools import islice
from pathlib import Path

from ..stopwatch import timed

SEPARATOR = b"<|endoftext|>"
# rustbpe's default, the GPT-4 split, with one digit where that has up to three.
RUSTBPE_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def batches(items):
    items = iter(items)
    while batch := list(islice(items, 256)):
        yield batch


def write_stream(path, items):
    """Pickled batches: any environment reads them at memory speed, a few documents at a time."""
    with Path(path).open("wb") as file:
        for batch in batches(items):
            pickle.dump(batch, file)


def read_stream(path):
    with Path(path).open("rb") as file:
        while file.peek(1):
            yield from pickle.load(file)


def ingest(corpus, folder):
    import tokenizer_kit as tk

    return tk.ingest(corpus, workdir=Path(folder, "work"))


def prepare_inputs(corpus, folder):
    """Write the kit's training documents in the form that each peer reads, and the held-out ones."""
    ingested = ingest(corpus, folder)
    write_stream(Path(folder, "train.pickle"), ingested.texts("train"))
    documents = size = 0
    with Path(folder, "lines.txt").open("wb") as lines, Path(folder, "separated.txt").open("wb") as separated:
        for text in read_stream(Path(folder, "train.pickle")):
            data = text.encode()
            lines.write(data + b"\n")
            separated.write(data + SEPARATOR)
            documents, size = documents + 1, size + len(data)
    return {"documents": documents, "bytes": size, **write_held_out(ingested, folder)}


def write_held_out(ingested, folder):
    held_out = [(name, text) for name in ingested.sources for text in ingested.texts("held_out", source=name)]
    write_stream(Path(folder, "held_out.pickle"), held_out)
    return {
        "fingerprint": ingested.fingerprint,
        "sources": list(ingested.sources),
        "held_out_documents": len(held_out),
        "held_out_bytes": total_by_source(folder, lambda text: len(text.encode())),
    }


def kit_ingest(corpus, folder):
    ingest(corpus, folder)


def kit_index(corpus, folder):
    import tokenizer_kit as tk

    tk.build_index(ingest(corpus, folder))


def kit_train(corpus, vocab_size, folder, weights=None):
    import tokenizer_kit as tk

    tok = tk.train(tk.build_index(ingest(corpus, folder)), vocab_size=vocab_size, weights=weights)
    tok.save(Path(folder, "saved"))


def kit_train_again(corpus, vocab_size, folder, weights):
    import tokenizer_kit as tk

    index = tk.build_index(ingest(corpus, folder))
    tk.train(index, vocab_size=vocab_size)
    with timed():
        tk.train(index, vocab_size=vocab_size, weights=weights)


def kit_train_bytes(corpus, vocab_size, folder):
    import tokenizer_kit as tk

    index = tk.build_index(ingest(corpus, folder), split_rule="gpt2")
    tk.train(index, model_type="byte_bpe", vocab_size=vocab_size).save(Path(folder, "saved"))


def tokenizers_train(inputs, vocab_size, folder):
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tok = Tokenizer(models.BPE())
    tok.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=vocab_size, initial_alphabet=alphabet, show_progress=False)
    tok.train_from_iterator(batches(read_stream(Path(inputs, "train.pickle"))), trainer)
    tok.save(str(Path(folder, "tokenizer.json")))


def sentencepiece_train(inputs, vocab_size, threads, folder):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=read_stream(Path(inputs, "train.pickle")),
        model_prefix=str(Path(folder, "tokenizer")),
        model_type="bpe",
        vocab_size=vocab_size,
        num_threads=threads,
        input_sentence_size=0,
        max_sentence_length=1 << 30,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=False,
        allow_whitespace_only_pieces=True,
        byte_fallback=True,
        split_digits=True,
        character_coverage=0.9999,
        pad_id=3,
        minloglevel=1,
    )


def gigabpe_train(inputs, vocab_size, threads, folder):
    import gigabpe

    files, output = [str(Path(inputs, "lines.txt"))], str(Path(folder, "tokenizer.json"))
    gigabpe.train_tokenizer(files, vocab_size, output, pretokenizer="bytelevel", threads=threads)


def gigatoken_train(inputs, vocab_size, folder):
    import gigatoken

    # A plain path is mapped and counted in parallel with no copy, and raw ids are the cheapest tie-break.
    path = Path(inputs, "separated.txt")
    model = gigatoken.train_bpe(path, vocab_size, [], tie_breaking="raw_token_ids", separator=SEPARATOR)
    Path(folder, "model.pickle").write_bytes(pickle.dumps(model))


def rustbpe_train(inputs, vocab_size, folder, pattern=RUSTBPE_PATTERN):
    import rustbpe

    trainer = rustbpe.Tokenizer()
    trainer.train_from_iterator(read_stream(Path(inputs, "train.pickle")), vocab_size, pattern=pattern)
    write_stream(Path(folder, "ranks.pickle"), trainer.get_mergeable_ranks())


def total_by_source(inputs, count):
    totals = {}
    for source, text in read_stream(Path(inputs, "held_out.pickle")):
        totals[source] = totals.get(source, 0) + count(text)
    return totals


def sentencepiece_tokens(inputs, model):
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_file=model)
    return total_by_source(inputs, lambda text: len(processor.encode(text)))


def ntrex_tokens(ntrex, model):
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_file=model)
    return {
        path.suffixes[-2][1:]: sum(map(len, processor.encode(path.read_text("utf-8-sig").splitlines())))
        for path in sorted(Path(ntrex).glob("newstest*.txt"))
    }


def tokenizers_tokens(inputs, model):
    from tokenizers import Tokenizer

    tok = Tokenizer.from_file(model)
    tok.encode_special_tokens = True
    return total_by_source(inputs, lambda text: len(tok.encode(text, add_special_tokens=False)))


def rustbpe_tokens(inputs, model, pattern=RUSTBPE_PATTERN):
    """rustbpe cannot load a model; its documentation hands the ranks to tiktoken."""
    import tiktoken

    ranks = {bytes(piece): rank for piece, rank in read_stream(model)}
    encoding = tiktoken.Encoding("rustbpe", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return total_by_source(inputs, lambda text: len(encoding.encode_ordinary(text)))


def kit_encode(corpus, inputs, model):
    """Write every document with the kit's ids for it."""
    import tokenizer_kit as tk

    tok = tk.load(model)
    pairs = (
        (text, array("i", ids))
        for texts in batches(ingest(corpus, inputs).texts("all"))
        for text, ids in zip(texts, tok.encode_batch(texts).to_pylist(), strict=True)
    )
    write_stream(Path(inputs, "encoded.pickle"), pairs)


def stock_check(inputs, model, threads):
    """Compare what `kit_encode` wrote with sentencepiece alone."""
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_file=model, num_threads=threads)
    counts = dict.fromkeys(["documents", "other_ids", "changed", "with_u2581"], 0)
    for batch in batches(read_stream(Path(inputs, "encoded.pickle"))):
        encoded = processor.encode([text for text, _ in batch])
        for (text, ours), ids, decoded in zip(batch, encoded, processor.decode(encoded), strict=True):
            counts["documents"] += 1
            counts["other_ids"] += ours.tolist() != ids
            counts["changed"] += decoded != text
            counts["with_u2581"] += "\u2581" in text
    return counts
