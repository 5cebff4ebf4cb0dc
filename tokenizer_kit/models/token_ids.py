"""Renumbers the token ids and the sizes of the vocabulary in a model's JSON files."""

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_role
from ..tokenizer.vocabulary import Json

_SINGLE_IDS = re.compile(
    r".*token_(ids?|index)|(begin_)?suppress_tokens|(lang|task)_to_id|(bos|eos|pad|unk|mask)_index"
    r"|vocab_offset|vocabulary_map"
)
# Settings whose entries hold a run of ids, or one: where it is in each entry, or None for all of the entry.
_ENTRIES = {"bad_words_ids": None, "force_words_ids": None, "sequence_bias": 0, "forced_decoder_ids": 1}
_OPTIONAL = ("bos_token_id", "eos_token_id", "pad_token_id", "sep_token_id")
_SIZE = re.compile(r"(?!type_).*vocab_size.*")


def resize(config: Json, sizes: Mapping[int, int]) -> Json:
    """`config` with each size of a vocabulary that is among the keys of `sizes` replaced."""

    def change(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return resize(value, sizes)
        return sizes.get(value, value) if isinstance(value, int) and _SIZE.fullmatch(str(key)) else value

    return {key: change(key, value) for key, value in config.items()}


class Renumbering:
    """From the ids of `old`, whose tables have `rows` rows, to those of `new`, whose tables have `size`.

    `notes` names each setting that lost a token.
    """

    def __init__(
        self, old: Tokenizer, new: Tokenizer, shared: Mapping[int, int], rows: int, size: int
    ) -> None:
        self._old, self._before, self._after, self._rows = old, ids_by_role(old), ids_by_role(new), rows
        self._sizes = {old.vocab_size: new.vocab_size, rows: size}
        self._moved = {theirs: id for id, theirs in sorted(shared.items(), reverse=True)}
        self._moved |= {theirs: id for id, theirs in shared.items() if old.pieces[theirs] == new.pieces[id]}
        self._moved |= {id: id for id in range(max(old.vocab_size, new.vocab_size), min(rows, size))}
        self._end = max(old.vocab_size, rows, size)
        self._new_pieces = new.vocab_size
        self.notes: dict[str, str] = {}

    def apply(self, stated: Json, defaults: Json) -> Json:
        """A file's content, renumbered. Of the `defaults` that it leaves out, it gains those that change."""
        result = {}
        for key, value in (stated | {key: defaults[key] for key in defaults if key not in stated}).items():
            if _SINGLE_IDS.fullmatch(str(key)) or key in _ENTRIES:
                changed = self._setting(key, value) if value is not None else None
            elif not isinstance(value, dict):
                changed = resize({key: value}, self._sizes)[key]
            elif key in stated and ("vocab_offset" in value or value.get("vocab_size") in (None, self._rows)):
                changed = self.apply(value, defaults.get(key) or {})
            else:  # It has a vocabulary of its own, such as one of sounds.
                changed = value
            if key in stated or changed != value:
                result[key] = changed
        self._check_timestamps(stated)
        return result

    def _setting(self, key: str, value: Any) -> Any:
        lost: list[int] = []
        if key in _ENTRIES:
            result = [one for given in value if (one := self._entry(key, given, lost))]
        else:
            result = self._ids(key, value, lost)
        names = ", ".join(repr(self._old.pieces[id]) if id < self._old.vocab_size else str(id) for id in lost)
        if result is None and key not in _OPTIONAL:
            raise InputError(
                f"The model's {key} is {names}, and tok has no token of that name or role. "
                "Give a tokenizer that has it."
            )
        if lost and "suppress" not in key:  # A token that is gone needs no suppressing.
            self.notes[key] = f"{key} is written without what tok lacks: {names:.100}."
        return None if lost and result == [] else result

    def _ids(self, key: str, value: Any, lost: list[int]) -> Any:
        if isinstance(value, dict):
            return {name: id for name, one in value.items() if (id := self._ids(key, one, lost)) is not None}
        if isinstance(value, list | tuple):
            return [id for one in value if (id := self._ids(key, one, lost)) is not None]
        if not isinstance(value, int) or not 0 <= value < self._end:
            return value
        role = key.removeprefix("forced_").partition("_")[0]
        if role in self._after and (self._before.get(role) == value or value not in self._moved):
            return self._after[role]
        if value not in self._moved:
            lost.append(value)
        return self._moved.get(value)

    def _entry(self, key: str, given: Any, lost: list[int]) -> Any:
        """None if it lost a token, since the rest would mean something else."""
        place, count = _ENTRIES[key], len(lost)
        ids = self._ids(key, given if place is None else given[place], lost)
        whole = ids if place is None else [*given[:place], ids, *given[place + 1 :]]
        return whole if len(lost) == count else None

    def _check_timestamps(self, stated: Json) -> None:
        """Whisper tells text, languages and times apart by where their ids lie."""
        if marker := stated.get("no_timestamps_token_id", 0):
            tail = range(self._before.get("eos", int(marker)), min(self._old.vocab_size, self._rows))
            if [self._moved.get(id) for id in tail] != [
                *range(self._new_pieces - len(tail), self._new_pieces)
            ]:
                raise InputError(
                    f"This model takes every id after {self._old.pieces[marker]} for a timestamp, so pieces "
                    "there would vanish from its transcripts. Give a tokenizer that ends in the model's "
                    "special tokens, in their order, as tk.prune of its own does."
                )
