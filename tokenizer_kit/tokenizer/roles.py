"""Gives a tokenizer's roles, such as EOS, to other tokens of its vocabulary."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import OptionError, suggest
from .base import Tokenizer
from .building import from_file, from_vocabulary
from .settings import ROLES

ROLE_OPTIONS = tuple(f"{role}_token" for role in ROLES if role != "unk")  # the model itself uses that one


def named_roles(options: Mapping[str, Any]) -> dict[str, str]:
    """Those of a call's options that name a role's token."""
    return {name: options[name] for name in ROLE_OPTIONS if options[name] is not None}


def with_roles(tok: Tokenizer, named: Mapping[str, str]) -> Tokenizer:
    """No id changes. A `.model` holds the roles that it can, and the settings hold the others."""
    if not named:
        return tok
    for name, token in named.items():
        _check(tok, name, token)
    roles = {name.removesuffix("_token"): token for name, token in named.items()}
    ids = {role: tok.piece_ids[token] for role, token in roles.items()}
    native, settings = tok.native, tok.settings
    if tok.kind == "sentencepiece":
        held = {role: id for role, id in ids.items() if tok.definition.kinds[id] == "control"}
        plain = from_vocabulary(
            replace(tok.definition, roles={**tok.definition.roles, **held}), info=tok.info
        )
        if not settings.roles and ids.items() <= plain.role_ids.items():
            return plain
        native = plain.native
    if tok.kind != "huggingface" and tok.model_type not in ("bpe", "unigram"):
        raise OptionError(
            f"A {tok.kind} {tok.model_type} model has no place for {', '.join(named)}. Leave that out."
        )
    options = {key: value for key, value in settings.options.items() if key not in named}
    own = {} if settings.roles else tok.role_tokens
    settings = replace(settings, roles={**own, **settings.roles, **roles}, options=options)
    return from_file(tok.kind, native, tok.info | settings.as_info())


def _check(tok: Tokenizer, name: str, token: str) -> None:
    if token not in (known := tok.markers):
        raise OptionError(
            f"{name}={token!r:.80} is not a special token of this tokenizer. "
            + (f"{suggest(token, known):.300} " if known else "")
            + "A new one goes in the special_tokens of train."
        )
    before, _, after = tok.frame(False) if tok.kind == "huggingface" else ((), (), ())
    start = tok.bos_id, before
    places = {"bos": start, "cls": start, "eos": (tok.eos_id, after), "sep": (tok.sep_id, after)}
    old, frame = places.get(name.removesuffix("_token"), (None, ()))
    if old is not None and old in frame and old != tok.piece_ids[token]:
        raise OptionError(
            f"{name}={token!r:.80}: this tokenizer.json adds {tok.pieces[old]!r:.80} to each text in that "
            "role, and its model expects it. Leave the option out."
        )
