"""How well a model predicts text, whatever its tokenizer: alone, or before and after a transplant."""

import math
import time
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..adapting.guard import read_texts
from ..errors import InputError, OptionError
from ..lazy import pd, torch, transformers
from ..options import Positive, checked
from ..storage.progress import progress
from ..tokenizer.base import Tokenizer
from ..tokenizer.chat import render_chats, template_tokens
from ..tokenizer.loading.load import TokenizerLike, load
from .checkpoint import Checkpoint
from .loading import choose_device, objective, open_on, own_tokenizer, require_extra
from .windows import batches, context_of, generate, next_token_loss, start_token, windows

CONTEXT = 1024
_BATCH_TOKENS = 1024  # Their logits take 1 GB with a vocabulary of 250,000.
_REPLY_TOKENS, _OPENING = 24, 40  # the latter in characters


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


def compare_models(
    models: Mapping[str, str | Path], texts: dict[str, list[str]], prompts: Sequence[str], device: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row of figures for each `source` and `model`, and the models' replies to `prompts` and to openings.

    A causal model has `bits_per_byte` and `characters_per_second`, on the texts that no tokenizer loses.
    An encoder has `similarity`: the mean cosine of each text's mean state to that in the first model.
    """
    toks, replies = {name: load(where) for name, where in models.items()}, []
    rows: list[Any] = []
    first: dict[str, Any] = {}
    lost = {text for tok in toks.values() for own in texts.values() for text in lost_texts(tok, own)}
    for name, tok in toks.items():
        model, speed = open_on(choose_device(device), Checkpoint(models[name])), 0.0
        if causal := objective(type(model), model.config) == "causal":
            openings = [own[0][:_OPENING].rsplit(" ", 1)[0] for own in [*texts.values()][:3]]
            given = [(each, True) for each in prompts] + [(each, False) for each in openings]
            found, speed = _reply(model, tok, given)
            replies += [(each, name, reply) for (each, _), reply in zip(given, found, strict=True)]
        for source, own in texts.items():
            if not (own := [text for text in own if not causal or text not in lost]):
                continue
            tokens = sum(len(tok.encode(text)) for text in own)
            row = {"source": source, "model": name, "bytes": len("".join(own).encode()), "tokens": tokens}
            if causal:
                row["bits_per_byte"] = bits_per_byte(model, own, tokenizer=tok)
                row["characters_per_second"] = speed * len("".join(own)) / tokens
            elif model.main_input_name == "input_ids":
                states = torch.stack([_mean_state(model, tok, text) for text in own])
                cosines = torch.cosine_similarity(states, first.setdefault(source, states))
                row["similarity"] = cosines.mean().item()
            rows.append(row)
        del model  # before the next is loaded
    rows.sort(key=lambda row: [*texts].index(row["source"]))
    return pd.DataFrame(rows), pd.DataFrame(replies, columns=["prompt", "model", "reply"])


def _reply(model: Any, tok: Tokenizer, prompts: list[tuple[str, bool]]) -> tuple[list[str], float]:
    """The likeliest reply to each, as a chat if it is marked so and can be one, and the tokens a second."""
    replies, speeds, template, tokens = [], [], tok.settings.chat_template, template_tokens(tok)
    ends = model.generation_config.eos_token_id
    for prompt, as_chat in prompts:
        ids = [start_token(model, tok), *tok.encode(prompt)]
        if as_chat and isinstance(template, str):
            chat = [{"role": "user", "content": prompt}]
            [text], _ = render_chats(template, [chat], None, add_generation_prompt=True, **tokens)
            ids = tok.encode(text, allowed_special="all")
        ids, began = ids[_REPLY_TOKENS - (context_of(model) or 1024) :], time.perf_counter()
        reply = generate(model, [ids], max_new_tokens=_REPLY_TOKENS, eos_token_id=ends)[0][len(ids) :]
        speeds.append(len(reply) / (time.perf_counter() - began))
        replies.append(tok.decode([id for id in reply if id < tok.vocab_size]))
    return replies, max(speeds, default=0)


def _mean_state(model: Any, tok: Tokenizer, text: str) -> Any:
    before, _, after = tok.frame(False)
    room = (context_of(model) or 512) - len(before) - len(after)
    ids = torch.tensor([[*before, *tok.encode(text)[:room], *after]], device=model.device)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    with torch.no_grad():
        return encoder(input_ids=ids, output_hidden_states=True).hidden_states[-1][0].float().mean(0).cpu()
