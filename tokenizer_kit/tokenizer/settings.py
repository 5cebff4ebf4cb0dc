"""What a model's folder says beside its vocabulary, as one plain value."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from .vocabulary import Json as Json
from .vocabulary import Template

CONFIG = "tokenizer_config.json"
TOKENIZER_JSON = "tokenizer.json"
MODEL_CONFIG = "config.json"
ROLE_MAP = "special_tokens_map.json"
ADDED = "added_tokens.json"
TEMPLATE = "chat_template.jinja"
COMPANIONS = (CONFIG, MODEL_CONFIG, ROLE_MAP, ADDED, TEMPLATE)
# In the order in which transformers gives ids to those that the vocabulary lacks.
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
USUAL_NAMES = {
    "unk": ("<unk>", "[UNK]"),
    "bos": ("<s>", "<bos>", "[BOS]", "[CLS]", "<|begin_of_text|>", "<|startoftext|>", "<|endoftext|>"),
    "eos": ("</s>", "<eos>", "[EOS]", "[SEP]", "<|end_of_text|>", "<|endoftext|>"),
    "pad": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>"),
    "sep": ("<sep>", "[SEP]"),
}
FRAMING = ("add_bos_token", "add_eos_token")
_KEY = "folder_settings"
_ROLES_KEY = "token_roles"  # saved folders may hold roles alone, under this key


@dataclass(frozen=True)
class Settings:
    """Tokens are named by their text, so settings stay true when ids move. They travel in `Tokenizer.info`.

    A role of None has no token, and one that is left out is the model file's own. `family` is the
    transformers class whose rules apply, without "Tokenizer". `added` holds the added tokens of a `.model`,
    which has no room for their flags. `options` is the rest of `tokenizer_config.json`.

    With `exact_scores`, a Unigram `tokenizer.json` has its scores as they are written, as in the classes of
    transformers. The JSON parser of tokenizers changes the last bit of some, so that ties fall otherwise.
    """

    roles: dict[str, str | None] = field(default_factory=dict)
    chat_template: str | list[dict[str, str]] | None = None
    family: str | None = None
    added: list[Json] = field(default_factory=list)
    options: Json = field(default_factory=dict)
    exact_scores: bool = False

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Settings":
        return cls(**info.get(_KEY, {"roles": info.get(_ROLES_KEY, {})}))

    def as_info(self) -> Json:
        fields = {name: value for name, value in deepcopy(vars(self)).items() if value is not False}
        return {_KEY: fields} if self != Settings() else {}

    def put_in(self, info: Mapping[str, Any]) -> Json:
        """`info` with these settings in place of its own."""
        return {key: value for key, value in info.items() if key not in (_KEY, _ROLES_KEY)} | self.as_info()

    def marks(self) -> dict[str, str | None]:
        """The roles as the kit uses them: BERT, which has only CLS and SEP, starts and ends with those."""
        stand_ins = {"bos": self.roles.get("cls"), "eos": self.roles.get("sep")}
        return self.roles | {
            role: token
            for role, token in stand_ins.items()
            if token and not self.roles.get(role) and f"{role}_token" not in self.options
        }

    @property
    def has_cls_frame(self) -> bool:
        """Whether a text that is framed at both ends gets BERT's frame, where no post-processor says how."""
        return all([self.roles.get("cls"), self.roles.get("sep"), *map(self.options.get, FRAMING)])

    def frame_tokens(self, roles: Mapping[str, str]) -> list[list[str]]:
        """The tokens before and after a text, where no post-processor says which."""
        ends = zip(FRAMING, ("cls", "sep") if self.has_cls_frame else ("bos", "eos"), strict=True)
        return [[roles[role]] if role in roles and self.options.get(key) else [] for key, role in ends]

    def config(self, pair: Template, pieces: Sequence[str]) -> bytes:
        """A `tokenizer_config.json`, to go beside a `tokenizer.json` with this frame and all added tokens."""
        # With `split_special_tokens`, trainers spell out the end token and the chat markers that they add.
        left_out = ("split_special_tokens", *FRAMING)
        before, between, after = ([pieces[id] for id in ids] for ids in pair)
        # Some readers believe these two keys, and not the post-processor.
        plain = before in ([], [self.roles.get("bos")]) and after in ([], [self.roles.get("eos")])
        stated = zip(FRAMING, map(bool, (before, after)), strict=True)
        config = {
            "tokenizer_class": f"{self.family}Tokenizer" if self.family else "PreTrainedTokenizerFast",
            **{f"{role}_token": token for role, token in self.roles.items() if token},
            **({} if self.family else {"clean_up_tokenization_spaces": False}),
            **{key: value for key, value in self.options.items() if key not in left_out},
            **(dict(stated) if plain and between == after + before else {}),
            **({} if self.chat_template is None else {"chat_template": self.chat_template}),
        }
        return json.dumps(config, indent=1).encode()
