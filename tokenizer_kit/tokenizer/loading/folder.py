"""Reads the files beside a vocabulary as transformers' `AutoTokenizer` does, and applies what they say."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError, warn
from ..formats.byte_pairs import read_merges
from ..formats.json_steps import around, frame, numbered, step, steps_of, with_added, with_template
from ..formats.sentencepiece import SentencePieceTokenizer, model_file
from ..saving import file_text
from ..settings import CONFIG, ROLES, Json, Settings
from .families import FAMILIES, MASK_TAKES_SPACE, class_of, class_steps, sentinels, with_steps

MODEL_CONFIG = "config.json"
ROLE_MAP = "special_tokens_map.json"
ADDED = "added_tokens.json"
TEMPLATE = "chat_template.jinja"
COMPANIONS = (CONFIG, MODEL_CONFIG, ROLE_MAP, ADDED, TEMPLATE)

# The classes that keep a BPE .model, and those that make a tokenizer.json of a Unigram one.
KEEPING, REBUILDING = ("Llama", "Gemma"), ("T5", "XLMRoberta", "Albert", "DebertaV2")
_ROLE_KEYS = [f"{role}_token" for role in ROLES]
_LISTS = ("extra_special_tokens", "additional_special_tokens")
_NOT_CARRIED = {
    *("added_tokens_decoder", "auto_map", "backend", "chat_template", "is_local", "local_files_only"),
    *("name_or_path", "tokenizer_class", "vocab_size"),
}


def _token(value: str | Json, **defaults: Any) -> Json:
    """An added token with all its flags."""
    given = defaults | ({"content": value} if isinstance(value, str) else value)
    if not isinstance(given["content"], str):
        raise TypeError(f"a token is {given['content']!r:.40}")
    flags = {name: bool(given.get(name)) for name in ("single_word", "lstrip", "rstrip", "special")}
    flags["normalized"] = bool(given.get("normalized", not flags["special"]))
    return {"id": given.get("id"), "content": given["content"], **flags}


def _text(value: str | Json | None) -> str | None:
    return _token(value)["content"] if value else None


def _is_blank(value: Any) -> bool:
    return (value.get("content") if isinstance(value, dict) else value) == ""


@dataclass(frozen=True)
class Folder:
    """`config` is `tokenizer_config.json` with what the older files add. `family` is None for no class."""

    config: Json
    family: str | None
    listed: Json
    chat_template: Any

    @classmethod
    def of(cls, files: Mapping[str, Json], templates: Mapping[str, str], hub_name: str) -> "Folder":
        config = dict(files.get(CONFIG, {}))
        family = class_of(config, files.get(MODEL_CONFIG, {}), hub_name)
        if not config.get(_LISTS[0]) and _LISTS[1] in config:
            config[_LISTS[0]] = config.pop(_LISTS[1])
        if "added_tokens_decoder" not in config:
            config |= files.get(ROLE_MAP, {})
        # Early conversions of LLaMA give each role as "", which names no token.
        config = {key: value for key, value in config.items() if not (key in _ROLE_KEYS and _is_blank(value))}
        chat: Any = [{"name": name, "template": source} for name, source in templates.items()]
        chat = templates["default"] if list(templates) == ["default"] else chat or config.get("chat_template")
        return cls(config, family, files.get(ADDED, {}), chat)

    def for_json(self, spec: Json, own_rules: bool) -> tuple[Json, Settings]:
        """The `tokenizer.json` that gives the folder's ids. With `own_rules`, the class gives roles only."""
        parts = [part["type"] for name in ("pre_tokenizer", "decoder") for part in steps_of(spec.get(name))]
        if self.family == "Llama" and "ByteLevel" in parts:
            return replace(self, family=None).for_json(spec, own_rules)
        padding = {"pad": spec["padding"]["pad_token"]} if spec.get("padding") else {}
        roles = self.role_ids(padding)
        held = [_token(token) for token in spec.get("added_tokens", ())]
        if not own_rules and self.family is not None and self.family not in FAMILIES:
            warn(
                f"The kit lacks the rules of this tokenizer's class ({self.family:.60}), so it follows "
                "tokenizer.json, and AutoTokenizer may give other ids. To be sure, give tk.load the object "
                "that AutoTokenizer.from_pretrained returns."
            )
            own_rules = True
        if not own_rules:
            self.check(FAMILIES)
        if own_rules or self.family is None:
            return with_added(spec, held + self._added(roles, held, kept=held)), self.settings(roles, None)
        steps = class_steps(self.family, self.config | _keyed(roles), spec)
        spec = with_added(with_steps(spec, steps), self._added(roles, held, extra=steps.extra))
        if steps.single and steps.pair:
            spec = with_template(spec, steps.single, steps.pair)
        elif "version" not in spec:  # with no tokenizer.json, the configuration gives the template
            ends = (
                [str(roles[end])] if self.config.get(f"add_{end}_token") else [] for end in ("bos", "eos")
            )
            spec = with_template(spec, *around(*ends))
        return spec, self.settings(roles, self.family)

    def for_model(self, tok: SentencePieceTokenizer, own_rules: bool, twin: Json) -> tuple[bytes, Settings]:
        """The `.model` with the added tokens among its pieces, where extending and pruning keep them.

        `twin` is the `tokenizer.json` beside it, if any, which then holds the added tokens and the template.
        """
        family = None if own_rules else self.family
        if not own_rules:
            self.check(KEEPING if tok.model_type == "bpe" else ())
        if tok.model_type not in ("bpe", "unigram"):
            raise InputError(f"transformers does not read a {tok.model_type} model as sentencepiece does")
        ids = {role: getattr(tok, f"{role}_id") for role in ("bos", "eos", "unk")}
        own = {role: tok.pieces[id] for role, id in ids.items() if id is not None}
        roles = self.role_ids({} if self.family else own)
        tokens = self._added(roles, [_token(token) for token in twin.get("added_tokens", ())])
        old = vocabulary = tok.definition
        listed = isinstance(self.config.get(_LISTS[0]), list)
        if family:
            tokens = [_token(name, normalized=False) for name in old.named("user") if not listed] + tokens
            prefix = family == "Llama" and self.config.get("add_prefix_space") is not False
            rules = replace(old.normalizer, charsmap=b"", remove_extra_whitespace=False, dummy_prefix=prefix)
            vocabulary = replace(old, normalizer=rules)
        elif old.normalizer.dummy_prefix:
            tokens = [token | {"normalized": False} for token in tokens]
        tokens = numbered(tokens, tok.piece_ids, tok.vocab_size)
        new = [token for token in tokens if token.pop("id") >= tok.vocab_size]
        vocabulary = vocabulary.with_entries(
            (token["content"], "control" if token["special"] else "user", 0.0) for token in new
        )
        settings = replace(self.settings(roles, family), added=tokens)
        if family and _LISTS[0] not in self.config:
            settings.options[_LISTS[0]] = [
                name for name in old.named("control") if name not in roles.values()
            ]
        if own_rules:
            settings.options.pop("legacy", None)
        if twin:
            before, _, after = frame(twin.get("post_processor"), pair=False)
            settings.options.update(add_bos_token=bool(before), add_eos_token=bool(after))
        return tok.model if vocabulary == old else model_file(vocabulary), settings

    def rebuilt(self, tok: SentencePieceTokenizer) -> Json:
        """A Unigram `.model` as a `tokenizer.json`, with the ids that its class gives."""
        old = tok.definition
        vocab: list[Any] = [list(entry) for entry in zip(old.names, old.scores, strict=True)]
        spec: Json = {"normalizer": None, "model": step("Unigram", vocab=vocab)}
        if self.family == "T5":
            vocab += [
                [token, 0.0] for token in reversed(sentinels(self.config)) if token not in tok.piece_ids
            ]
        elif self.family == "XLMRoberta":
            roles = self.role_ids({})
            first = [[roles[role], 0.0] for role in ("bos", "pad", "eos", "unk")]
            vocab[:] = [*first, *vocab[3:], [roles["mask"], 0.0]]
        else:
            spec["model"]["unk_id"] = tok.unk_id
            spec["added_tokens"] = [
                _token(name, id=tok.piece_ids[name], special=True) for name in old.named("control")
            ]
        if charsmap := base64.b64encode(old.normalizer.charsmap).decode():
            spec["normalizer"] = step("Precompiled", precompiled_charsmap=charsmap)
        return spec

    def byte_pairs(self, vocab: Json, merges: bytes) -> Json:
        """A `vocab.json` and its `merges.txt` as a `tokenizer.json`, which the class completes."""
        self.check(FAMILIES)
        return {"model": step("BPE", vocab=vocab, merges=read_merges(merges))}

    def for_bare(self, special: Mapping[str, int]) -> tuple[dict[str, int], Settings]:
        """The special tokens and settings of a file that has only pieces. `special` are the caller's."""
        listed = self.config.get("added_tokens_decoder", {})
        stated = self.listed | {_token(token)["content"]: int(id) for id, token in listed.items()}
        special = {text: id for text, id in stated.items() if id not in special.values()} | dict(special)
        roles = {role: _text(self.config.get(f"{role}_token")) for role in ROLES}
        return special, Settings(
            {role: text for role, text in roles.items() if text in special}, self.chat_template
        )

    def word_pieces(self, native: bytes) -> Json:
        """A `vocab.txt` as a `tokenizer.json`, which the class completes."""
        self.check([name for name, (_, roles) in FAMILIES.items() if roles.get("unk") == "[UNK]"])
        lines = file_text(native).removesuffix("\n").split("\n")
        return {"model": step("WordPiece", vocab={line.rstrip(): id for id, line in enumerate(lines)})}

    def check(self, known: Collection[str]) -> None:
        for key in ("fix_mistral_regex", "fast_tokenizer_files"):
            if self.config.get(key):
                raise InputError(f"the kit does not follow {key}")
        if self.family is not None and self.family not in known:
            raise InputError(f"its tokenizer class ({self.family:.60}) has rules that the kit does not have")

    def role_ids(self, defaults: Mapping[str, str]) -> dict[str, str | None]:
        named = {role: _text(self.config[key]) for role in ROLES if (key := f"{role}_token") in self.config}
        if self.family is not None and self.family not in FAMILIES:
            return named
        usual = FAMILIES[self.family][1] if self.family else {}
        return {**dict.fromkeys(ROLES), **defaults, **usual, **named}

    def _specials(self, roles: Mapping[str, str | None]) -> tuple[list[Json], list[Json]]:
        """The tokens that have a name, such as `eos_token` or `image_token`, and those only listed."""
        given = {role: self.config.get(f"{role}_token") or token for role, token in roles.items()}
        if self.family in MASK_TAKES_SPACE and isinstance(mask := given.get("mask"), str):
            given["mask"] = {"content": mask, "lstrip": True, "normalized": self.family == "Nllb"}
        named = list(given.values())
        named += [
            value
            for key, value in self.config.items()
            if key.endswith("_token") and key not in _ROLE_KEYS and isinstance(value, str | dict)
        ]
        listed = self.config.get(_LISTS[0], self.config.get(_LISTS[1])) or []
        if isinstance(listed, dict):
            named, listed = named + list(listed.values()), []
        one, other = (
            [_token(value, special=True) for value in values if value] for values in (named, listed)
        )
        return one, other

    def _stated(self, special: set[str], held: list[Json]) -> Iterator[Json]:
        if "added_tokens_decoder" in self.config:
            yield from (
                _token(token, id=int(id)) for id, token in self.config["added_tokens_decoder"].items()
            )
        else:
            listed = {id: _token(text, id=id, special=text in special) for text, id in self.listed.items()}
            yield from (listed | {token["id"]: token for token in held}).values()

    def _added(
        self,
        roles: Mapping[str, str | None],
        held: list[Json],
        kept: Collection[Json] = (),
        extra: Collection[str] = (),
    ) -> list[Json]:
        """The tokens to add, in order, to a tokenizer that has `kept`. Its file has `held`."""
        named, listed = self._specials(roles)
        names, others = ({token["content"] for token in tokens} for tokens in (named, listed))
        stated = self._stated(names | (others if _LISTS[0] in self.config else set()), held)
        if self.family in ("Qwen2", "Qwen3_5", "Cohere"):
            names |= others
        have = {json.dumps(token) for token in kept}
        tokens = [
            token | {"special": token["special"] or token["content"] in names}
            for token in sorted(stated, key=lambda token: token["id"])
            if json.dumps(token) not in have
        ]
        present = {token["content"] for token in (*kept, *tokens)}
        rest = (*named, *listed, *(_token(text, special=True) for text in extra))
        return tokens + [token | {"special": True} for token in rest if token["content"] not in present]

    def settings(self, roles: dict[str, str | None], family: str | None) -> Settings:
        # A role that is null stays among the options, since a class would otherwise fill it in.
        options = {
            key: value
            for key, value in self.config.items()
            if key not in _NOT_CARRIED
            and not key.endswith(("_file", "_path"))
            and not (key in _ROLE_KEYS and value)
        }
        for key in _LISTS:
            if isinstance(options.get(key), list):
                options[key] = list(map(_text, options[key]))
        return Settings(roles, self.chat_template, family, options=options)


def _keyed(roles: Mapping[str, str | None]) -> Json:
    return {f"{role}_token": str(token) for role, token in roles.items()}
