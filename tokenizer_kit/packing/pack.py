"""Packs a corpus into the token files of a language-model trainer."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from ..corpus.corpus import Corpus, chunks
from ..errors import InputError, OptionError, suggest, warn
from ..options import Count, Positive, checked
from ..storage.arrays import to_numpy
from ..storage.shards import MemoryLimit, Scheduler
from ..tokenizer.base import AllowedSpecial, Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .building import Encoded, as_rows, count_losses, write_packed
from .flat import token_type
from .packed import Packed

_SAMPLED_CHUNKS, _SAMPLED_CHARACTERS = 4, 100_000  # of each source, and of each such chunk
_MANY_MARKERS, _CHARACTERS_A_MARKER = 5, 10_000
_DOCUMENT_ENDS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "<EOS_TOKEN>")
_TURN_END = re.compile(r"im_end|eot|end_?of_?turn|turn_?end|\|(end|return)\||turn\|", re.IGNORECASE)

# A command line gives "false" and "none" as text, and they name no token.
Eos = Annotated[
    bool | str | None,
    Field(union_mode="left_to_right"),
    BeforeValidator(lambda value: None if str(value).lower() in ("none", "null") else value),
]
SequenceLength = Annotated[int, Field(gt=0, le=1 << 24)] | None


@checked
def pack(
    tok: TokenizerLike,
    corpus: Corpus,
    folder: str | Path,
    *,
    format: Literal["megatron", "nanogpt", "llmc", "parquet"] = "megatron",
    bos: bool | None = None,
    eos: Eos = None,
    allowed_special: Literal["all"] | Sequence[str] | Set[str] = (),
    shuffle_seed: Count | None = None,
    sequence_length: SequenceLength = None,
    packing: Literal["concatenate", "best_fit"] | None = None,
    overwrite: bool = False,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Packed:
    """Write the training text as the split "train" and the held-out text as "val", and return a `Packed`.

    An interrupted run resumes, and a finished one returns at once. Nothing is truncated.

    >>> packed = tk.pack(tok, corpus, "packed", format="megatron")
    >>> tok.decode(packed[0]) == next(corpus.texts("train"))
    True

    Args:
        tok: Anything that `load` takes.
        corpus: The text, from `ingest` or `clean`.
        folder: Where the files go.
        format: The trainer's: "megatron", "nanogpt", "llmc", or "parquet" for Hugging Face datasets.
        bos: Put BOS before each document. None does so if the model's own tokenizer does.
        eos: Put EOS after each document, or in "llmc" before it. None does so if the tokenizer has one.
            An EOS that ends chat turns gives way to the end of a document. A token is put in place of EOS.
        allowed_special: The special tokens, or "all", whose spelling in the text stands for that token, as in
            rendered chats. Any other is plain text, with a warning if the text is full of them.
        shuffle_seed: Shuffle each split's documents. None keeps their order.
        sequence_length: For "parquet", the tokens in each row. None gives a row for each document.
        packing: How such rows are filled. "concatenate", the default, cuts wherever a row ends;
            "best_fit" cuts only the documents that are longer than a row, and pads.
        overwrite: Write to a folder that holds other files or other packed output.
        threads: By default, all cores.
        memory_limit: Such as "4GB". Fewer threads run if all would not fit.
        scheduler: A Dask address or client. Its workers read and encode, and this process writes.
    """
    if (sequence_length and format != "parquet") or (packing == "best_fit" and not sequence_length):
        raise OptionError("Rows of one length need format='parquet' and a sequence_length, such as 2048.")
    if corpus.chat_sources:
        raise InputError(f"{corpus.chat_sources[0]!r} holds chats, whose roles pack loses. Use pack_chats.")
    tok = load(tok)
    dtype, marks = token_type(format, tok.vocab_size), _choose_marks(tok, bos, eos)
    before, after = marks
    if format == "llmc":
        before, after = list(dict.fromkeys(after + before)), []
    settings: dict[str, Any] = {
        "format": format,
        "ids_before": before,
        "ids_after": after,
        "shuffle_seed": shuffle_seed,
        "sequence_length": sequence_length,
        "packing": packing or "concatenate",
    }
    allowed: AllowedSpecial = "all" if isinstance(allowed_special, str) else sorted(set(allowed_special))
    tok.parser(allowed)  # refuses an unknown token before anything is written
    if allowed:
        settings["allowed_special"] = allowed
    if allowed != "all":
        _warn_of_markers(tok, corpus, allowed)
    spellings = [_find_spelling(tok, allowed, ids) for ids in marks]
    rows = [as_rows(np.array(ids, dtype), np.array([0, len(ids)]))[0] for ids in (*marks, before, after, ())]
    encode = partial(_encode_texts, tok, allowed, dtype, spellings, rows)
    running = threads, memory_limit, scheduler
    packed = write_packed(tok, corpus, folder, encode, dtype, settings, overwrite, *running)
    if format == "nanogpt" and not len(packed.lengths("val")):
        warn("Nothing is held out, and nanoGPT needs val.bin, so it repeats training text. Raise held_out.")
    return packed


def _warn_of_markers(tok: Tokenizer, corpus: Corpus, allowed: Iterable[str]) -> None:
    """Reads a sample of each source, so that the warning comes before a long run."""
    tokens = {tok.pieces[id] for id in tok.special_ids if len(tok.pieces[id]) > 1} - set(allowed)
    if not tokens:
        return
    find = re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))).findall
    for source, group in groupby(chunks(corpus), lambda chunk: chunk.source):
        own, size, found = list(group), 0, Counter[str]()
        for chunk in own[:: -(-len(own) // _SAMPLED_CHUNKS)]:
            texts = chunk.table(["text"])["text"]
            step = -(-chunk.bytes // _SAMPLED_CHARACTERS) or 1
            text = "\n".join(texts[row].as_py()[:_SAMPLED_CHARACTERS] for row in range(0, len(texts), step))
            size += len(text)
            found.update(find(text))
        if found.total() >= max(_MANY_MARKERS, size / _CHARACTERS_A_MARKER):
            common = [*allowed, *(token for token, _ in found.most_common(4))]
            problem = f"A sample of {source!r} spells special tokens {found.total():,} times, as plain text"
            return warn(f'{problem}. If they are meant as tokens, pass allowed_special={common!r} or "all".')


def _choose_marks(tok: Tokenizer, bos: bool | None, eos: bool | str | None) -> tuple[list[int], list[int]]:
    """The ids before and after a document: the model's own frame, and an end where that has none."""
    before, _, after = map(list, tok.frame(False))
    before = [] if bos is False else before or tok.mark_ids(bool(bos), False)[0]
    if isinstance(eos, str):
        if not eos or eos not in tok.piece_ids:
            hint = f"{suggest(eos, tok.markers):.300}" if tok.markers else "Give one of its pieces."
            raise OptionError(f"eos={eos!r:.80} is not a token of this tokenizer. {hint}")
        return before, [tok.piece_ids[eos]]
    if eos is None and not after and tok.eos_id is None:
        warn("This tokenizer has no EOS token, so none marks the end of a document. eos=False accepts that.")
        eos = False
    after = [] if eos is False else after or tok.mark_ids(False, True)[1]
    end = next(filter(tok.markers.__contains__, _DOCUMENT_ENDS), None)
    last = "".join(tok.pieces[id] for id in after)
    ends_turns = _TURN_END.search(last) or (last and last in str(tok.settings.chat_template))
    return before, [tok.markers[end]] if end and ends_turns and last not in _DOCUMENT_ENDS else after


def _find_spelling(tok: Tokenizer, allowed: AllowedSpecial, ids: list[int]) -> str:
    """The text that stands for the marks `ids`, if any does."""
    text = "".join(tok.pieces[id] for id in ids if tok.pieces[id] in tok.markers)
    return text if set(ids) <= set(tok.encode(text, allowed_special=allowed)) else ""


def _encode_texts(
    tok: Tokenizer, allowed: AllowedSpecial, dtype: Any, spellings: list[str], marks: Any, texts: pa.Array
) -> Encoded:
    """`marks` has the ids that a text may already start and end with, those to put there, and no ids."""
    batch = tok.parser(allowed).parts_of(texts, 1).as_batch()
    ids, offsets = to_numpy(batch.flatten()).astype(dtype), to_numpy(batch.offsets)
    rows = as_rows(ids, offsets - offsets[0])
    start, end, before, after, nothing = marks
    if spellings[0]:
        first = start.as_py()
        rows = pc.if_else(pc.starts_with(rows, first), pc.binary_replace_slice(rows, 0, len(first), ""), rows)
    if spelling := spellings[1]:
        last = pc.ends_with(rows, end.as_py())
        spaced = pc.ends_with(pc.utf8_rtrim_whitespace(texts), spelling)
        rows = pc.if_else(last, pc.binary_replace_slice(rows, -len(end.as_py()), 2**40, ""), rows)
        after = pc.if_else(pc.and_not(spaced, last), nothing, after)  # A file's line end comes after its EOS.
    return Encoded(pc.binary_join_element_wise(before, rows, after, nothing), count_losses(tok, texts, ids))
