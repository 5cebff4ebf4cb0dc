"""Writes a tokenizer beside a model, so that the model gets its texts framed and cut short as before."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..exporting import contract
from ..exporting.writer import choose_writers
from ..tokenizer import saving
from ..tokenizer.base import Tokenizer
from ..tokenizer.building import from_file
from ..tokenizer.formats.json_steps import with_frame
from ..tokenizer.formats.json_writer import json_bytes
from ..tokenizer.loading.auto import quiet
from ..tokenizer.roles import with_roles
from ..tokenizer.settings import TOKENIZER_JSON


def inherit_settings(old: Tokenizer, tok: Tokenizer) -> Tokenizer:
    """`tok` with the model's length limit, and with its chat template if it has none and has its markers."""
    chat = old.settings.chat_template
    named = [token for role, token in old.role_tokens.items() if f"{role}_token" in str(chat)]
    needed = {*named, *(marker for marker in old.markers if marker in str(chat))}
    if chat and not tok.settings.chat_template and needed <= set(tok.markers):
        # Generation must stop at the token with which the template ends a turn.
        roles = {f"{role}_token": name for role, name in old.role_tokens.items() if name in needed}
        tok = with_roles(tok, {role: name for role, name in roles.items() if role != "unk_token"})
    else:
        chat = tok.settings.chat_template
    names = ("model_max_length", "model_input_names", "padding_side", "truncation_side")
    options = {name: old.settings.options[name] for name in names if name in old.settings.options}
    with quiet() as transformers:  # BERT needs type ids, and `generate` of a Llama refuses them.
        family = getattr(
            transformers, f"{old.settings.family}Tokenizer", transformers.PreTrainedTokenizerFast
        )
    options.setdefault("model_input_names", family.model_input_names)
    settings = replace(tok.settings, chat_template=chat, options=tok.settings.options | options)
    return from_file(tok.kind, tok.native, settings.put_in(tok.info))


def write_tokenizer(old: Tokenizer, tok: Tokenizer, shared: Mapping[int, int], folder: Path) -> list[str]:
    """Write what `AutoTokenizer` reads, and return how it differs from `tok`."""
    writers = list(choose_writers(tok, tok.settings, folder, ["tokenizers"]))
    if not writers:
        raise InputError(
            f"tok is a {tok.kind} {tok.model_type} tokenizer, which transformers cannot load. "
            "Give a BPE, Unigram or WordPiece tokenizer."
        )
    for name, data in (tok.saved_files()[0] | writers[0].files()).items():
        if name != saving.TABLE:
            (folder / name).write_bytes(data)
    if tuple(tuple(map(shared.get, ids)) for ids in tok.frame(True)) != old.frame(True):
        moved = {theirs: id for id, theirs in shared.items()}
        if absent := set().union(*old.frame(True)) - set(moved):
            raise InputError(
                f"The model expects {old.pieces[min(absent)]!r} with each text, and tok has no token of that "
                "name or role. Give a tokenizer that has it."
            )
        before, between, after = (tuple(moved[id] for id in ids) for ids in old.frame(True))
        spec = saving.read_json(folder / TOKENIZER_JSON) | {"post_processor": None}
        (folder / TOKENIZER_JSON).write_bytes(
            json_bytes(with_frame(spec, (before, between, after), tok.pieces))
        )
    lost = bool(old.settings.chat_template and not tok.settings.chat_template)
    note = "The model's chat template was left out, since tok lacks special tokens that it spells."
    return [*writers[0].obstacles(), *[note] * lost]


def check_tokenizer(tok: Tokenizer, folder: Path) -> None:
    """Beside the `config.json` of some families, `AutoTokenizer` applies that family's rules."""
    with quiet() as transformers:
        auto, plain = (
            kind.from_pretrained(folder, trust_remote_code=False)(contract.probes(tok))["input_ids"]
            for kind in (transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast)
        )
    if auto != plain:
        raise InputError(
            "AutoTokenizer would apply the rules of the model's family, and give other ids than tok. "
            "Give a tokenizer with those rules: tk.extend of the model's own, or tk.train with like=."
        )
