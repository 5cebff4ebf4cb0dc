"""Copies a live tokenizer, and a model's folder through the one that transformers' `AutoTokenizer` makes."""

import json
import logging
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from ...errors import InputError
from ..base import Tokenizer
from ..building import from_file
from ..formats.json_steps import added_token, frame, ids_of, library_errors, merges_of, parsed
from ..formats.json_writer import json_bytes
from ..saving import files_beside, read_json
from ..settings import ROLES, TOKENIZER_JSON, Json, Settings
from ..vocabulary import steps_of
from .beside import Beside

_IN_PYTHON = "a tokenizer whose rules are Python code, which the kit cannot follow"
_LIVE_OPTIONS = (
    *("model_max_length", "model_input_names", "padding_side", "truncation_side"),
    *("split_special_tokens", "clean_up_tokenization_spaces"),
)


def import_transformers() -> ModuleType:
    """The transformers package, without its notice that torch is absent."""
    logger = logging.getLogger("transformers")
    disabled, logger.disabled = logger.disabled, True
    try:
        import transformers
    finally:
        logger.disabled = disabled
    return transformers


def load_live(live: Any, library: str) -> Tokenizer:
    if library == "sentencepiece":
        return from_file("sentencepiece", live.serialized_model_proto())
    if library == "transformers":
        spec, settings = _state_of(live)
        return from_file("huggingface", json_bytes(spec), settings.as_info())
    with library_errors(_IN_PYTHON):
        native, unigram = live.to_str().encode(), type(live.model).__name__ == "Unigram"
    return from_file("huggingface", native, Settings(exact_scores=unigram).as_info())


def _state_of(live: Any) -> tuple[Json, Settings]:
    """The `tokenizer.json` and the settings of a tokenizer of transformers."""
    if not hasattr(live, "backend_tokenizer"):
        raise InputError(_IN_PYTHON)
    # transformers leaves the truncation and padding of its last call there.
    with library_errors(_IN_PYTHON):
        spec = json.loads(live.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    named = {key: str(token) for key, token in live.special_tokens_map.items() if token}
    roles = {role: named.pop(f"{role}_token", None) or None for role in ROLES}
    options: Json = named | {name: getattr(live, name) for name in _LIVE_OPTIONS}
    options["extra_special_tokens"] = list(map(str, getattr(live, "extra_special_tokens", ())))
    if isinstance(chat := live.chat_template, dict):
        chat = [{"name": name, "template": source} for name, source in chat.items()]
    return spec, Settings(roles, chat, options=options, exact_scores=spec["model"]["type"] == "Unigram")


def load_model(beside: Beside, hub_name: str) -> Tokenizer:
    """What `AutoTokenizer` makes of the folder of `beside`, which is the hub's cache if there is a name."""
    path = beside.path
    revision = path.parent.name if hub_name else None
    try:
        with quiet() as transformers, _without_boms(path) as folder:
            # Mistral's own library, where it is installed, would give an object with no tokenizer.json.
            options = {"revision": revision, "trust_remote_code": False, "mistral_format": False}
            live = transformers.AutoTokenizer.from_pretrained(hub_name or folder, **options)
        spec, own = _state_of(live)
        _check_ids(spec, beside.stated_ids())
    # transformers has no errors of its own: a wrong value in a file can raise any.
    except Exception as error:
        raise InputError(_refusal(beside, hub_name, error)) from None
    family = type(live).__name__.removesuffix("Tokenizer")
    plain = family == "TokenizersBackend"
    # With no class and no settings, the roles are those that the file itself shows.
    roles = own.roles if beside.has_tokens or not plain else {}
    own = replace(own, roles=roles, family=None if plain else family, options=beside.settings(roles).options)
    if path.name != TOKENIZER_JSON:
        bare = {key: value for key, value in spec["model"].items() if key in ("type", "vocab", "merges")}
        return from_file("huggingface", json_bytes(_patch({"model": bare}, spec)), own.as_info())
    file = read_json(path)
    if plain and ids_of({"model": file["model"]}) == ids_of({"model": spec["model"]}):
        # Without a class, transformers has tokenizers parse the file, and so has that library's scores.
        spec, own = spec | {"model": file["model"]}, replace(own, exact_scores=False)
    built = _patch(file, spec)
    # The model was trained with the file's cuts, so `extend` respects those that the class leaves out.
    stated, live = (_effect("pre_tokenizer", one.get("pre_tokenizer")) for one in (file, spec))
    cuts = [one for one in stated if one not in live and one["type"] not in ("ByteLevel", "Metaspace")]
    info = own.as_info() | ({"dropped_cuts": cuts} if cuts else {})
    return from_file("huggingface", path.read_bytes() if built == file else json_bytes(built), info)


@contextmanager
def quiet() -> Iterator[ModuleType]:
    """The transformers package, which meanwhile draws no bars and logs only errors."""
    transformers = import_transformers()
    logs = transformers.logging
    verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield transformers
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()


@contextmanager
def _without_boms(path: Path) -> Iterator[str]:
    """The folder of a vocabulary, or a copy if a file starts with a BOM, which transformers cannot read."""
    folder = path.parent
    files = {file: file.read_bytes() for file in (path, *folder.glob("merges.txt"), *files_beside(folder))}
    if not any(content.startswith(BOM_UTF8) for content in files.values()):
        yield str(folder)
        return
    with TemporaryDirectory() as scratch:
        for file, content in files.items():
            (copy := Path(scratch, file.relative_to(folder))).parent.mkdir(exist_ok=True)
            copy.write_bytes(content.removeprefix(BOM_UTF8))
        yield scratch


def _check_ids(spec: Json, stated: dict[str, int]) -> None:
    """transformers says nothing when it finds no vocabulary, or gives an added token another id."""
    own, added = ids_of({"model": spec["model"]}), {one["content"]: one["id"] for one in spec["added_tokens"]}
    if len(own.keys() - added) <= 1:
        raise InputError("a tokenizer without pieces, since its class looks for a file that is not there")
    for text, id in stated.items():
        if text not in own and added.get(text, id) != id:
            raise InputError(f"a tokenizer in which {text!r:.40}, listed with id {id}, has id {added[text]}")


def _refusal(beside: Beside, hub_name: str, error: Exception) -> str:
    folder, cause = beside.path.parent, " ".join(str(error).split())
    result = f"makes {cause}" if isinstance(error, InputError) else f"fails ({cause:.300})"
    if "trust_remote_code" in cause:
        result = "needs the model's own code. If you trust it, load it there, and give tk.load that object"
    way = "Repair the files, or encode with the model's own library."
    if files := [file for name in (TOKENIZER_JSON, "*.model", "*.spm") for file in sorted(folder.glob(name))]:
        way = f"For a file's own rules, whose ids may not be the model's, give a copy of {files[0]} alone."
    return f"With {', '.join(beside.files)} of {hub_name or folder}, AutoTokenizer {result}. {way}"


def _patch(file: Json, live: Json) -> Json:
    """`file` with those parts of `live` that act otherwise.

    The rest stays as it is spelled, so that the checksum, which packed data stores, does not depend on how a
    release of transformers writes the same thing.
    """
    spec = file | {"model": _patch_model(file["model"], live["model"])}
    for part in ("normalizer", "pre_tokenizer"):
        if _effect(part, file.get(part)) != _effect(part, live[part]):
            # A step that is its own decoder, such as ByteLevel, is written once for both.
            last = [one for one in steps_of(live["pre_tokenizer"]) if one["type"] == "ByteLevel"][-1:]
            undoes = last and (live["decoder"] or {}).get("type") == "ByteLevel"
            spec |= {part: live[part], "decoder": last[0] if undoes else live["decoder"]}
    held = sorted(file.get("added_tokens", ()), key=itemgetter("id"))
    if "added_tokens" not in file or live["added_tokens"] != held:
        spec["added_tokens"] = list(map(added_token, live["added_tokens"]))
    processors = file.get("post_processor"), live["post_processor"]
    if any(frame(processors[0], pair) != frame(processors[1], pair) for pair in (False, True)):
        spec["post_processor"] = processors[1]
    return spec


def _patch_model(file: Json, live: Json) -> Json:
    merges = [merges_of(one) if "merges" in one else None for one in (file, live)]
    if file["vocab"] != live["vocab"] or merges[0] != merges[1]:
        return live
    # Llama's class forgets the unknown token, and would drop a character that it has no bytes for.
    kept = ["type", "vocab", "merges", "dropout"] + ["unk_token", "fuse_unk"] * (not live.get("unk_token"))
    fields = {name: value for name, value in live.items() if name not in kept}
    same = all((file.get(name) or None) == (value or None) for name, value in fields.items())
    return file if same else file | fields


def _effect(part: str, value: Json | None) -> list[Json]:
    """The steps in the library's own spelling, without what changes no id."""
    return [one | {"trim_offsets": None} for one in steps_of(json.loads(parsed(part, value).to_str())[part])]
