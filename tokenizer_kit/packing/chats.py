"""Packs chats into Parquet for fine-tuning, with loss on the replies alone."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ..corpus.ingesting.contents import WHOLE_CHATS
from ..corpus.ingesting.ingest import ingest
from ..errors import OptionError, warn
from ..options import Count, Positive, checked
from ..storage.shards import MemoryLimit, Scheduler
from ..tokenizer.chat import read_template, template_tokens
from ..tokenizer.loading.load import TokenizerLike, load
from .building import write_packed
from .chat_encoder import ChatEncoder
from .pack import SequenceLength
from .packed import Packed
from .replies import TOOLS, ChatTemplate


@checked
def pack_chats(
    tok: TokenizerLike,
    chats: Any,
    folder: str | Path,
    *,
    chat_template: str | Path | None = None,
    max_length: Positive | None = None,
    held_out: Annotated[float, Field(ge=0, lt=1)] = 0.01,
    allowed_special: Literal["all"] | Sequence[str] | Set[str] = (),
    shuffle_seed: Count | None = None,
    sequence_length: SequenceLength = None,
    packing: Literal["concatenate", "best_fit"] | None = None,
    format: Literal["parquet", "arrow", "jsonl", "json", "csv", "tsv"] | None = None,
    encoding: str = "utf-8",
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    on_error: Literal["raise", "replace", "skip"] = "raise",
    workdir: str | Path | None = None,
    overwrite: bool = False,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    scheduler: Scheduler = None,
) -> Packed:
    """Write chats as Parquet with `input_ids` and `labels`, with loss on the replies, and return a `Packed`.

    `Packed.skipped()` lists the chats that are left out. Options not described here are those of `pack`,
    and for reading the chats those of `ingest`.

    >>> chatty = tk.train(index, vocab_size=400, special_tokens=["<|im_start|>", "<|im_end|>"])
    >>> tk.pack_chats(chatty, [{"prompt": "Hi", "completion": "Hello"}], "sft", chat_template="chatml")
    <Packed: parquet, 1 train and 0 val documents>

    Args:
        chats: Files or rows in memory, with `messages`, ShareGPT's turns, or `prompt` and `completion`.
        chat_template: "chatml", Jinja source or a file of it. None is the tokenizer's own.
        max_length: Leave out the chats that have more tokens.
        allowed_special: The special tokens, or "all", that a message may spell, such as "<think>".
        packing: How rows of `sequence_length` are filled. "best_fit", the default, keeps each chat whole,
            and leaves out those that are longer than a row. "concatenate" cuts wherever a row ends.
    """
    if packing and not sequence_length:
        raise OptionError(f"packing={packing!r} needs a sequence_length, such as 2048.")
    if packing != "concatenate" and sequence_length:
        max_length = min(max_length or sequence_length, sequence_length)
    tok = load(tok)
    source = tok.settings.chat_template if chat_template is None else read_template(chat_template)
    listed = source if isinstance(source, list) else [{"name": "default", "template": source or ""}]
    named = {one["name"]: one["template"] for one in listed}
    if not (default := named.get("default")):
        raise OptionError("This tokenizer has no chat template. Give chat_template, such as 'chatml'.")
    templates = [ChatTemplate(tok, default)]
    if for_tools := named.get("tool_use"):
        templates.append(ChatTemplate(tok, for_tools, TOOLS))
    allowed = sorted(tok.markers if isinstance(allowed_special, str) else set(allowed_special))
    tok.parser(allowed)  # refuses an unknown token before anything is written
    shared: dict[str, Any] = {"threads": threads, "memory_limit": memory_limit, "scheduler": scheduler}
    reading: dict[str, Any] = {"format": format, "encoding": encoding, "on_error": on_error}
    reading |= {"include": include, "exclude": exclude, "held_out": held_out, "workdir": workdir}
    chats = [] if chats is None else chats  # None would be the built-in sample.
    corpus = ingest(chats, text_column=WHOLE_CHATS, **reading, **shared)
    settings = {
        "format": "parquet",
        "chat_template": source,
        "template_tokens": template_tokens(tok),
        "allowed_special": "all",
        "allowed_in_messages": allowed,
        "max_length": max_length,
        "shuffle_seed": shuffle_seed,
        "sequence_length": sequence_length,
        "packing": packing or "best_fit",
    }
    encode = ChatEncoder(tok, templates, allowed, max_length)
    packed = write_packed(tok, corpus, folder, encode, np.dtype("<i4"), settings, overwrite, **shared)
    if notes := [f"Chats that {what}: {count:,}." for what, count in packed.manifest["chats_that"].items()]:
        warn(f"{' '.join(notes):.1000} The result's skipped() lists those that are left out.")
    return packed
