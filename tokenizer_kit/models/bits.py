"""`bits_per_byte`: how well a causal model predicts text, whatever its tokenizer."""

import math
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..adapting.guard import read_texts
from ..errors import InputError, OptionError
from ..lazy import torch, transformers
from ..options import Positive, checked
from ..storage.progress import progress
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .checkpoint import Checkpoint
from .loading import choose_device, objective, open_on, own_tokenizer, require_extra
from .windows import batches, context_of, next_token_loss, start_token, windows

CONTEXT = 1024
_BATCH_TOKENS = 1024  # Their logits take 1 GB with a vocabulary of 250,000.


@checked
def bits_per_byte(
    model: Any,
    texts: Any,
    *,
    tokenizer: TokenizerLike | None = None,
    context: Annotated[int, Field(ge=2)] | None = None,
    max_bytes: Positive | None = None,
    device: str | None = None,
) -> float:
    """The bits that a causal model needs for every token of `texts`, over their UTF-8 bytes. Lower is better.

    Each text follows a start token. Text that the tokenizer loses would cost no bits, so it is refused.
    Needs the extra `tokenizer-kit[models]`.

    Args:
        model: A hub name or a folder, or a live model of transformers, which is left as it was.
        texts: A list of texts, or a corpus: its held-out text, or its training text where it has none.
        tokenizer: Anything that `load` takes. None is the one in the model's folder.
        context: The most tokens in a window; None is 1,024, or the model's limit if that is lower. Longer
            texts are read in windows that overlap by half.
        max_bytes: Measure about this much of the text; None is all. A longer document is cut short.
        device: Where a stored model runs, such as "cuda:1"; None is a GPU if there is one.

    >>> round(tk.bits_per_byte("distilbert/distilgpt2", ["The house is small."]))
    2
    """
    require_extra()
    stored = isinstance(model, str | Path)
    if not stored and not isinstance(model, transformers.PreTrainedModel):
        raise OptionError(f"model={model!r:.60}: give a hub name, a folder or a model of transformers.")
    if not stored and tokenizer is None:
        raise OptionError("A live model does not hold its tokenizer. Pass tokenizer= too.")
    if not stored and device:
        raise OptionError(f"device={device!r} is for a stored model. Move a live one with model.to.")
    tok = own_tokenizer(model) if tokenizer is None else load(tokenizer)
    if not (texts := read_texts(texts, max_bytes, split=None)):
        raise InputError("There is no text: give at least one that is not empty.")
    if max_bytes and (total := sum(len(text.encode()) for text in texts)) > max_bytes:
        texts = [text[: math.ceil(len(text) * max_bytes / total)] for text in texts]
    if lost := lost_texts(tok, texts):
        raise InputError(
            f"The tokenizer loses part of {len(lost):,} of {len(texts):,} texts, such as {lost[0]!r:.80}, "
            "and what is lost would cost no bits. Give texts that it decodes as they were."
        )
    model = open_on(choose_device(device), Checkpoint(model)) if stored else model
    if objective(type(model), model.config) != "causal":
        raise InputError(
            f"Bits per byte need a causal language model, which predicts each next token. "
            f"This is a {type(model).__name__}."
        )
    limit = context_of(model)
    if context and limit and context > limit:
        raise OptionError(f"context={context} is above the model's limit. Give {limit} at most.")
    size, rows = context or min(limit or CONTEXT, CONTEXT), tok.encode_batch(texts).to_pylist()
    start, known = start_token(model, tok), model.get_input_embeddings().weight.shape[0]
    if (highest := max(max(ids, default=0) for ids in [[start], *rows])) >= known:
        raise InputError(
            f"The tokenizer gives id {highest:,}, and the model has {known:,} embeddings. "
            "Give the model's own tokenizer, or fit the model to this one with tk.transplant."
        )
    work, nats = batches(windows(rows, start, size, overlap=(size - 1) // 2), _BATCH_TOKENS), 0.0
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with torch.no_grad(), progress(None, "Measuring bits per byte", len(work), "batch") as advance:
            for batch in work:
                nats += next_token_loss(model, batch, "sum").item()
                advance(1)
    finally:
        for module, mode in modes:
            module.training = mode
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)


def lost_texts(tok: Tokenizer, texts: list[str]) -> list[str]:
    """Those that do not come back from their ids, but for composed accents and whitespace at their ends."""
    pairs = zip(texts, tok.decode_batch(tok.encode_batch(texts)), strict=True)
    return [pair[0] for pair in pairs if len({unicodedata.normalize("NFC", one).strip() for one in pair}) > 1]
