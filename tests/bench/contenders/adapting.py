"""Trains the superword, extended and balanced models, and counts their tokens with stock sentencepiece."""

import io
import math
import warnings
from pathlib import Path

from ..stopwatch import timed
from .encoding import LLAMA_STYLE
from .training import write_held_out, write_stream

ENGLISH = "eng"
NEW_PIECES = 4000
SEPARATE = 12_000  # pieces of a separate model, enough to hold NEW_PIECES that the English one lacks
ENGLISH_COPIES = 50
SAMPLE_BYTES = 20_000_000
BALANCINGS = {"plain": {}, "weights=3": {"weights": 3}, "parity=True": {"parity": True}}
STEERED, DEVELOPMENT = "parity=True, parallel", 300  # lines of each language


def prepare(corpus, workdir, inputs):
    """Write the held-out documents, all documents, and an even sample of them."""
    import tokenizer_kit as tk

    ingested = tk.ingest(corpus, workdir=workdir)
    tk.build_index(ingested)
    documents = [text.encode() for text in ingested.texts("all")]
    size = sum(map(len, documents))
    sample = documents[:: math.ceil(size / SAMPLE_BYTES)]
    write_stream(Path(inputs, "all.pickle"), documents)
    write_stream(Path(inputs, "sample.pickle"), sample)
    return {**write_held_out(ingested, inputs), "all": size, "sample": sum(map(len, sample))}


def train_superwords(corpus, workdir, vocab_size, saved):
    import tokenizer_kit as tk

    index = tk.build_index(tk.ingest(corpus, workdir=workdir))
    tk.train(index, vocab_size=1000, superword=0.2, sample_bytes=10_000)  # compiles the kernels
    with timed():
        tok = tk.train(index, vocab_size=vocab_size, superword=0.2)
    tok.save(saved)


def halves(ntrex):
    """The lines of each language to train on, and those to measure on."""
    first, second = {}, {}
    for path in sorted(Path(ntrex).glob("newstest2019-*.txt")):
        language, lines = path.name.split(".")[1], path.read_text("utf-8").removesuffix("\n").split("\n")
        first[language], second[language] = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return first, second


def index_of(sources, folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    import tokenizer_kit as tk

    folder.mkdir(parents=True)
    files = {name: folder / f"{name}.parquet" for name in sources}
    for name, lines in sources.items():
        pq.write_table(pa.table({"text": lines}), files[name])
    return tk.build_index(tk.ingest(files, workdir=folder / "work", held_out=0))


def stock(model):
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=model)


def tokens(processor, lines):
    return sum(map(len, processor.encode(lines)))


def stock_pieces(lines):
    """The learned pieces of sentencepiece's BPE model of `lines`, with its characters moved to the front."""
    import sentencepiece

    model = io.BytesIO()
    options = {**LLAMA_STYLE, "add_dummy_prefix": False, "vocab_size": SEPARATE, "hard_vocab_limit": False}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, minloglevel=2, **options
    )
    processor = stock(model.getvalue())
    pieces = [
        processor.id_to_piece(id) for id in range(processor.vocab_size()) if not processor.is_control(id)
    ]
    return sorted(pieces, key=lambda piece: len(piece) > 1)


def appended(base, separate):
    """The usual way: the first pieces of another model that `base` lacks, ranked after its own."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model, known = ModelProto.FromString(base.model), set(base.pieces)
    lowest = min(piece.score for piece in model.pieces)
    for rank, piece in enumerate([piece for piece in separate if piece not in known][:NEW_PIECES], 1):
        model.pieces.add(piece=piece, score=lowest - rank)
    return model.SerializeToString()


def extend_english(corpus, workdir, vocab_size, ntrex, scratch):
    """For each language and method: the pieces added, those out of reach, its tokens and English's."""
    import tokenizer_kit as tk

    warnings.simplefilter("ignore", tk.KitWarning)  # the sizes reached are in the result
    ingested = tk.ingest(corpus, workdir=workdir)
    others = {name: 0 for name in ingested.sources if name != "english" and "english" in ingested.sources}
    base = tk.train(tk.build_index(ingested), vocab_size=vocab_size, weights=others)
    first, second = halves(ntrex)

    def figures(model, language):
        processor = stock(model)
        new = range(base.vocab_size, processor.vocab_size())
        texts = {id: processor.id_to_piece(id).replace("▁", " ") for id in new}
        return {
            "added": len(new),
            "unreachable": sum(processor.encode(text) != [id] for id, text in texts.items()),
            "tokens": tokens(processor, second[language]),
            "english": tokens(processor, second[ENGLISH]),
        }

    results = {}
    for language in [name for name in first if name != ENGLISH]:
        index = index_of({language: first[language]}, Path(scratch, language))
        models = {
            "base": base.model,
            "sentencepiece": appended(base, stock_pieces(first[language])),
            "kit": appended(base, tk.train(index, vocab_size=SEPARATE).pieces),
            "extended": tk.extend(base, index, new_pieces=NEW_PIECES, keep=[]).model,
        }
        results[language] = {name: figures(model, language) for name, model in models.items()}
    return results


def balance(vocab_size, ntrex, scratch):
    """For each way to balance, the tokens of each language in lines that neither trained nor steered."""
    import tokenizer_kit as tk

    first, second = halves(ntrex)
    development = {language: lines[:DEVELOPMENT] for language, lines in second.items()}
    index = index_of({**first, ENGLISH: first[ENGLISH] * ENGLISH_COPIES}, Path(scratch))
    results = {}
    for name, options in (BALANCINGS | {STEERED: {"parity": True, "parallel": development}}).items():
        processor = stock(tk.train(index, vocab_size=vocab_size, **options).model)
        results[name] = {
            language: tokens(processor, lines[DEVELOPMENT:]) for language, lines in second.items()
        }
    return results
