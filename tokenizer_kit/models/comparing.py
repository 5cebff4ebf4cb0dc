"""Measures a model before and after a transplant, on the same texts."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..lazy import pd, torch
from ..tokenizer.base import Tokenizer
from ..tokenizer.chat import render_chats, template_tokens
from ..tokenizer.loading.load import load
from .bits import bits_per_byte, lost_texts
from .checkpoint import Checkpoint
from .loading import choose_device, objective, open_on
from .windows import context_of, generate, start_token

_REPLY_TOKENS, _OPENING = 24, 40  # the latter in characters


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
