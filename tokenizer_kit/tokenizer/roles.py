"""Gives roles, such as EOS, and names to the special tokens of a vocabulary."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import OptionError, suggest
from .base import Tokenizer
from .building import from_file, from_vocabulary
from .saving import json_object
from .settings import FRAMING, ROLES, Settings

ROLE_OPTIONS = tuple(f"{role}_token" for role in ROLES if role != "unk")  # the model itself uses that one
_SLOT = re.compile(r"(?i)[<\[].*(reserved|unused).*[>\]]")  # BERT and Gemma keep theirs among ordinary pieces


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
    pair = {role: roles.get(role, tok.role_tokens.get(role, "")) for role in ("cls", "sep")}
    if frames := all(pair.values()) and pair.keys() & roles and not any(tok.frame(False)):
        roles = {"bos": pair["cls"], "eos": pair["sep"]} | roles
    ids = {role: tok.piece_ids[token] for role, token in roles.items()}
    native, settings = tok.native, tok.settings
    if tok.kind == "sentencepiece":
        held = {role: id for role, id in ids.items() if tok.definition.kinds[id] == "control"}
        changed = replace(tok.definition, roles={**tok.definition.roles, **held})
        plain = from_vocabulary(changed, info=tok.info)
        if not (settings.roles or frames) and ids.items() <= plain.role_ids.items():
            return plain
        native = plain.native
    if tok.kind != "huggingface" and tok.model_type not in ("bpe", "unigram"):
        raise OptionError(f"A {tok.model_type} model has no place for {', '.join(named)}. Leave that out.")
    options = {key: value for key, value in settings.options.items() if key not in named}
    own = {} if settings.roles else tok.role_tokens
    settings = replace(settings, roles={**own, **settings.roles, **roles}, options=options)
    if frames:
        native, settings = _add_cls_frame(tok, native, settings)
    return from_file(tok.kind, native, tok.info | settings.as_info())


def _add_cls_frame(tok: Tokenizer, native: bytes, settings: Settings) -> tuple[bytes, Settings]:
    """`[CLS] a [SEP] b [SEP]`, with type ids. The mask takes the space before it, as a piece does."""
    from .formats.json_steps import added_token, with_frame
    from .formats.json_writer import json_bytes

    inputs = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
    settings = replace(settings, options=settings.options | dict.fromkeys(FRAMING, True) | inputs)
    ids = {role: tok.piece_ids[token] for role, token in settings.roles.items() if token in tok.markers}
    mask = settings.roles["mask"] if ids.get("mask") in tok.special_ids else None
    if tok.kind == "sentencepiece" and mask:
        settings = replace(settings, added=[*settings.added, added_token(mask, special=True, lstrip=True)])
    if tok.kind == "huggingface":
        spec = with_frame(json_object(native), ((ids["cls"],), (ids["sep"],), (ids["sep"],)), tok.pieces)
        for token in spec.get("added_tokens", ()):
            token["lstrip"] |= token["content"] == mask
        native = json_bytes(spec)
    return native, settings


def with_names(tok: Tokenizer, rename: Mapping[str, str]) -> Tokenizer:
    """Each slot in `rename` becomes a control token of the new name, with the same id."""
    if not rename:
        return tok
    settings, names, kinds = tok.settings, list(tok.pieces), list(tok.definition.kinds)
    used = {*tok.role_tokens.values(), *(names[id] for ids in tok.frame(True) for id in ids)}
    slots = {name for id, name in enumerate(names) if kinds[id] == "control" or _SLOT.fullmatch(name)}
    for old, new in rename.items():
        if old not in slots - used or old in str(settings.chat_template):
            hint = f"{suggest(old, sorted(slots - used)):.300}" if slots - used else "Train with reserved=."
            raise OptionError(f"rename: {old!r:.80} is not a reserved slot, or is in use. {hint}")
        if len(new) < 2 or new in names:
            raise OptionError(f"rename: {new!r:.80} is a piece already, or too short. Choose another name.")
        names[tok.piece_ids[old]], kinds[tok.piece_ids[old]] = new, "control"
    # transformers would add a token for each old name that the settings still list.
    lists = {key: value for key, value in settings.options.items() if isinstance(value, list)}
    lists = {key: [rename.get(str(one), one) for one in value] for key, value in lists.items()}
    added = [token for token in settings.added if token["content"] not in rename]
    settings = replace(settings, added=added, options=settings.options | lists)
    renamed = replace(tok.definition, names=tuple(names), kinds=tuple(kinds))
    return from_vocabulary(renamed, settings, tok.info)


def _check(tok: Tokenizer, name: str, token: str) -> None:
    if token not in (known := tok.markers):
        hint = f"{suggest(token, known):.300}" if known else "Train with special_tokens."
        raise OptionError(f"{name}={token!r:.80} is not a special token of this tokenizer. {hint}")
    before, _, after = tok.frame(False)
    start = tok.bos_id, before
    places = {"bos": start, "cls": start, "eos": (tok.eos_id, after), "sep": (tok.sep_id, after)}
    old, frame = places.get(name.removesuffix("_token"), (None, ()))
    follows_roles = tok.kind != "huggingface" and not tok.settings.has_cls_frame
    if not follows_roles and old is not None and old in frame and old != tok.piece_ids[token]:
        raise OptionError(f"{name}={token!r:.80}: {tok.pieces[old]!r:.80} frames each text. Leave it out.")
