"""What a caller tells `load` where a file does not say: the split pattern and the special tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ...errors import OptionError
from ..base import Tokenizer
from ..batches import MAX_PIECES
from ..cutting.patterns import PATTERNS, cuts_of, pattern_name, read_pattern

_IDS = range(MAX_PIECES)


@dataclass(frozen=True)
class Given:
    pattern: str | None
    special_tokens: dict[str, int]

    @classmethod
    def of(cls, rule: Any, pattern: Any, special: Any) -> "Given":
        named = rule in list(PATTERNS) and pattern is None
        spelled = rule is None and isinstance(pattern, str) and pattern not in ("", *PATTERNS)
        if not (named or spelled or rule is pattern is None):
            raise OptionError(
                f"split_rule={rule!r:.80}, split_pattern={pattern!r:.80}: give one of "
                f"{', '.join(PATTERNS)} as the first or a regular expression as the second, not both."
            )
        special = {} if special is None else special
        for text, id in special.items() if isinstance(special, Mapping) else [(special, None)]:
            if not (isinstance(text, str) and text and isinstance(id, Integral) and int(id) in _IDS):
                raise OptionError(f'special_tokens: give {text!r:.80} a valid id, as in {{"<eos>": 50256}}.')
        return cls(PATTERNS[rule] if rule else pattern, {text: int(id) for text, id in special.items()})

    def needed_pattern(self, what: str) -> str:
        if self.pattern is None:
            raise OptionError(
                f"{what}, so the ids depend on a split pattern that you must give: split_rule= one of "
                f"{', '.join(PATTERNS)} (Llama 3 has cl100k, Llama 4 has o200k), or split_pattern= with "
                "the model's regular expression."
            )
        return self.pattern

    def check(self, tok: Tokenizer) -> Tokenizer:
        """Refuses an option that does not hold for `tok`, whose files have their own say."""
        if self.pattern and not _cuts_by(tok, self.pattern):
            raise OptionError("The files have their own rules. Leave out split_rule and split_pattern.")
        for text, id in self.special_tokens.items():
            if id not in tok.special_ids or tok.pieces[id] != text:
                raise OptionError(f"special_tokens: the files lack {text!r:.80} with id {id}. Leave it out.")
        return tok


def _cuts_by(tok: Tokenizer, pattern: str) -> bool:
    if pattern == tok.info.get("tiktoken", {}).get("pattern") or cuts_of(tok.definition) == (pattern,):
        return True
    return cuts_of(tok.definition) == (pattern_name(one := read_pattern(pattern)) or one,)


def placed(names: Mapping[int, str], special: Mapping[str, int]) -> tuple[str, ...]:
    """The name of each id, with the special tokens in their places. An id that has none gets ""."""
    merged, ids = dict(names), {name: id for id, name in names.items()}
    for text, id in special.items():
        if merged.get(id, "") not in ("", text) or ids.get(text, id) != id:
            right = ids.get(text, max(merged) + 1)
            raise OptionError(f"special_tokens: {text!r:.80} or id {id} is taken. Give it id {right}.")
        merged[id] = text
    return tuple(merged.get(id, "") for id in range(max(merged) + 1))
