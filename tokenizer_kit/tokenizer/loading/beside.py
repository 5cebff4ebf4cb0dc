"""Reads the roles, added tokens and chat templates in the files beside a vocabulary, without transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..base import Tokenizer
from ..building import from_file
from ..formats.json_steps import added_token, frame, ids_of, numbered
from ..formats.json_writer import json_bytes
from ..saving import files_beside, json_object, read_json, read_text
from ..settings import ADDED, CONFIG, MODEL_CONFIG, ROLE_MAP, ROLES, TEMPLATE, TOKENIZER_JSON, Json, Settings

_ROLE_KEYS = [f"{role}_token" for role in ROLES]
_LISTS = ("extra_special_tokens", "additional_special_tokens")
_NOT_CARRIED = {
    *("added_tokens_decoder", "auto_map", "backend", "chat_template", "is_local", "local_files_only"),
    *("name_or_path", "tokenizer_class", "vocab_size"),
}
# Other classes number the pieces of a .model anew, so the ids in their settings are not the file's.
_KEEPING_IDS = ("", "Llama", "Gemma", "PreTrained", "TokenizersBackend")
_USUAL_ROLES = {"[CLS]": "cls", "[MASK]": "mask", "<mask>": "mask"}  # the file itself shows the others


def _text(value: str | Json | None) -> str | None:
    return (added_token(value)["content"] or None) if value else None


@dataclass(frozen=True)
class Beside:
    """The files beside `path`. `config` is `tokenizer_config.json`, with what the older files add."""

    path: Path
    files: dict[str, Json]
    config: Json
    chat_template: Any

    @classmethod
    def read(cls, path: Path) -> "Beside":
        paths = files_beside(path.parent)
        files = {file.name: read_json(file) for file in paths if file.suffix == ".json"}
        config = dict(files.get(CONFIG, {}))
        if not config.get(_LISTS[0]) and _LISTS[1] in config:
            config[_LISTS[0]] = config.pop(_LISTS[1])
        if "added_tokens_decoder" not in config:
            config |= files.get(ROLE_MAP, {})
        chat: Any = [
            {"name": "default" if file.name == TEMPLATE else file.stem, "template": read_text(file)}
            for file in paths
            if file.suffix == ".jinja"
        ]
        if [one["name"] for one in chat] == ["default"]:
            chat = chat[0]["template"]
        return cls(path, files, config, chat or config.get("chat_template"))

    @property
    def names_class(self) -> bool:
        """Whether transformers would choose a tokenizer class by these files."""
        keys = {*self.config, *self.files.get(MODEL_CONFIG, ())}
        return bool(keys & {"tokenizer_class", "model_type", "auto_map"})

    @property
    def has_tokens(self) -> bool:
        return bool(set(self.files) - {MODEL_CONFIG})

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Names these files in an error that their values cause."""
        try:
            yield
        except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
            cause = error if isinstance(error, InputError) else f"a value is wrong ({error!r:.200})"
            fix = f"For the file's own rules, give a copy of {self.path} alone."
            raise InputError(f"With {', '.join(self.files)}, the ids are in doubt: {cause}. {fix}") from None

    def stated_ids(self) -> dict[str, int]:
        """The id that these files give each added token."""
        if (listed := self.config.get("added_tokens_decoder")) is None:
            return self.files.get(ADDED, {})
        return {added_token(token)["content"]: int(id) for id, token in listed.items()}

    def roles(self) -> dict[str, str | None]:
        """Early conversions of LLaMA give each role as "", which says nothing. Null means no token."""
        named = {role: self.config[key] for role in ROLES if (key := f"{role}_token") in self.config}
        return {role: _text(value) for role, value in named.items() if value is None or _text(value)}

    def settings(self, roles: dict[str, str | None]) -> Settings:
        # A role that is null stays among the options, since a class would otherwise fill it in.
        options = {
            key: list(map(_text, value)) if key in _LISTS and isinstance(value, list) else value
            for key, value in self.config.items()
            if key not in _NOT_CARRIED
            and not key.endswith(("_file", "_files", "_path"))
            and not (key in _ROLE_KEYS and value is not None)
        }
        return Settings(roles, self.chat_template, options=options)

    def apply(self, tok: Tokenizer, *, own_rules: bool = False) -> Tokenizer:
        """`tok` with these roles, added tokens and chat template. With `own_rules`, `legacy` is ignored."""
        named = str(self.config.get("tokenizer_class") or "").removesuffix("Fast").removesuffix("Tokenizer")
        is_model = tok.kind == "sentencepiece" and tok.model_type in ("bpe", "unigram")
        with self.checking():
            if self.has_tokens and tok.kind == "huggingface":
                return self._apply_to_json(tok)
            if self.has_tokens and is_model and named in _KEEPING_IDS:
                return self._apply_to_model(tok, own_rules)
        tok.settings = replace(tok.settings, chat_template=self.chat_template or tok.settings.chat_template)
        tok.info = tok.settings.put_in(tok.info)
        return tok

    def _apply_to_json(self, tok: Tokenizer) -> Tokenizer:
        spec = json_object(tok.native)
        held = list(map(added_token, spec.get("added_tokens", ())))
        usual = {_USUAL_ROLES[text]: text for one in held if (text := one["content"]) in _USUAL_ROLES}
        own = ids_of({"model": spec["model"]})
        added = numbered(held + self._added_tokens(held, self.roles()), own, len(spec["model"]["vocab"]))
        settings = self.settings({**usual, **self.roles()})
        settings = replace(settings, family=tok.settings.family, exact_scores=tok.settings.exact_scores)
        # A file that the settings do not change keeps its bytes, and so its checksum.
        same = added == sorted(held, key=itemgetter("id"))
        native = tok.native if same else json_bytes(spec | {"added_tokens": added})
        return from_file(tok.kind, native, settings.put_in(tok.info))

    def _apply_to_model(self, tok: Tokenizer, own_rules: bool) -> Tokenizer:
        """Added tokens go among the pieces, where extending and pruning keep them.

        A `tokenizer.json` beside the `.model` holds the added tokens and the template.
        """
        twin = read_json(other) if (other := self.path.with_name(TOKENIZER_JSON)).is_file() else {}
        held = list(map(added_token, twin.get("added_tokens", ())))
        own = {role: text for role, text in tok.role_tokens.items() if role in ("bos", "eos", "unk")}
        roles = {**dict.fromkeys(ROLES), **own, **self.roles()}
        tokens = held + self._added_tokens(held, roles)
        if tok.definition.normalizer.dummy_prefix:
            tokens = [token | {"normalized": False} for token in tokens]
        tokens = numbered(tokens, tok.piece_ids, tok.vocab_size)
        new = [token for token in tokens if token.pop("id") >= tok.vocab_size]
        settings = replace(self.settings(roles), added=tokens)
        if own_rules:
            settings.options.pop("legacy", None)
        if twin:
            before, _, after = frame(twin.get("post_processor"), pair=False)
            settings.options.update(add_bos_token=bool(before), add_eos_token=bool(after))
        entries = [(token["content"], "control" if token["special"] else "user", 0.0) for token in new]
        native = tok.write_native(tok.definition.with_entries(entries))[0] if entries else tok.native
        return from_file(tok.kind, native, settings.put_in(tok.info))

    def _added_tokens(self, held: list[Json], roles: dict[str, str | None]) -> list[Json]:
        """The tokens that these files add to, or change in, those that a `tokenizer.json` has `held`."""
        named = [self.config.get(f"{role}_token") or text for role, text in roles.items() if text]
        named += [
            value
            for key, value in self.config.items()
            if key.endswith("_token") and key not in _ROLE_KEYS and isinstance(value, str | dict)
        ]
        listed = self.config.get(_LISTS[0], self.config.get(_LISTS[1])) or []
        if isinstance(listed, dict):
            named, listed = named + list(listed.values()), []
        names, present = set(map(_text, named)), {token["content"] for token in held}
        if (stated := self.config.get("added_tokens_decoder")) is not None:
            tokens = [added_token(token, id=int(id)) for id, token in stated.items()]
        else:
            special, ids = names | set(map(_text, listed)), self.stated_ids()
            tokens = [added_token(t, id=ids[t], special=t in special) for t in ids if t not in present]
        same = {tuple(token.values()) for token in held}
        tokens = [
            token | {"special": token["special"] or token["content"] in names}
            for token in sorted(tokens, key=itemgetter("id"))
            if tuple(token.values()) not in same
        ]
        present |= {token["content"] for token in tokens}
        rest = [added_token(value, special=True) for value in (*named, *listed) if value]
        return tokens + [token | {"special": True} for token in rest if token["content"] not in present]
