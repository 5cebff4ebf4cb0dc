"""Renumbers the token ids in a model's `config` and `generation_config`."""

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_role

_SINGLE_IDS = re.compile(
    r".*token_(ids?|index)|(begin_)?suppress_tokens|(lang|task)_to_id|(bos|eos|pad|unk|mask)_index"
)
# Settings whose entries hold a run of ids, or one: where it is in each entry, or None for all of the entry.
_ENTRIES = {"bad_words_ids": None, "force_words_ids": None, "sequence_bias": 0, "forced_decoder_ids": 1}
_OPTIONAL = ("bos_token_id", "eos_token_id", "pad_token_id", "sep_token_id")


def renumber(model: Any, old: Tokenizer, new: Tokenizer, shared: Mapping[int, int]) -> list[str]:
    """Change them in place, and return a note on each setting that lost a token."""
    moved = {theirs: id for id, theirs in sorted(shared.items(), reverse=True)}
    moved |= {theirs: id for id, theirs in shared.items() if old.pieces[theirs] == new.pieces[id]}
    before, after, notes = ids_by_role(old), ids_by_role(new), []

    def changed(key: str, value: Any, lost: list[int]) -> Any:
        if isinstance(value, dict):
            return {name: id for name, one in value.items() if (id := changed(key, one, lost)) is not None}
        if isinstance(value, list | tuple):
            return [id for one in value if (id := changed(key, one, lost)) is not None]
        if not isinstance(value, int) or not 0 <= value < old.vocab_size:
            return value
        role = key.removeprefix("forced_").partition("_")[0]
        if role in after and (before.get(role) == value or value not in moved):
            return after[role]
        if value not in moved:
            lost.append(value)
        return moved.get(value)

    def entry(key: str, given: Any, lost: list[int]) -> Any:
        """None if it lost a token, since the rest would mean something else."""
        place, count = _ENTRIES[key], len(lost)
        ids = changed(key, given if place is None else given[place], lost)
        whole = ids if place is None else [*given[:place], ids, *given[place + 1 :]]
        return whole if len(lost) == count else None

    configs = [model.config, model.config.get_text_config(), getattr(model, "generation_config", None)]
    pad = getattr(configs[1], "pad_token_id", None)
    for config in {id(each): each for each in configs if each is not None}.values():
        for key, value in list(vars(config).items()):
            lost: list[int] = []
            if key in _ENTRIES and value:
                setattr(config, key, [one for given in value if (one := entry(key, given, lost))] or None)
            elif _SINGLE_IDS.fullmatch(key) and value is not None:
                if (result := changed(key, value, lost)) is None and key not in _OPTIONAL:
                    raise InputError(
                        f"The model's {key} is {old.pieces[value]!r}, and tok has no token of that name or "
                        "role. Give a tokenizer that has it."
                    )
                setattr(config, key, None if lost and result == [] else result)
            if lost:
                names = ", ".join(repr(old.pieces[id]) for id in lost)
                notes.append(f"{key} is written without what tok lacks: {names:.100}.")
    if (now := getattr(configs[1], "pad_token_id", None)) != pad and any(
        "position" in name and getattr(module, "padding_idx", None) is not None
        for name, module in model.named_modules()
    ):
        raise InputError(
            f"A {type(model).__name__} numbers positions from its pad id, {pad}, and that of tok is {now}. "
            f"Give a tokenizer whose pad token has id {pad}, as tk.extend and tk.prune of its own do."
        )
    return list(dict.fromkeys(notes))
