"""Opens a model of transformers as the class that it was saved from, and never runs code of its own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError, KitError, warn
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import load


def require_extra() -> None:
    if absent := [name for name in ("torch", "transformers") if find_spec(name) is None]:
        raise KitError(f'Models need {" and ".join(absent)}. Run: pip install "tokenizer-kit[models]"')


def own_tokenizer(model: str | Path) -> Tokenizer:
    if Path(model).expanduser().is_file():
        raise InputError(f"model={str(model)!r} is a file. Give the model's folder, or its name on the hub.")
    return load(model)


def open_model(model: str | Path) -> Any:
    """On the CPU, in the precision of its files."""
    return open_whole(model)[0]


def open_whole(model: str | Path) -> tuple[Any, dict[str, Any]]:
    """Also the weights that only its other classes use, such as the pooler beside BERT's masked head."""
    import transformers

    folder = Path(model).expanduser()
    where = str(folder if folder.is_dir() else model)
    with _opening(model):
        stated, _ = transformers.PreTrainedConfig.get_config_dict(where)
    if "model_type" not in stated:
        raise InputError(f"{model} has no config.json with a model_type. Give a model saved by transformers.")
    name = (stated.get("architectures") or ["AutoModel"])[0]
    if stated["model_type"] not in transformers.CONFIG_MAPPING or not hasattr(transformers, name):
        raise InputError(
            f"{model} is a {name} of type {stated['model_type']}, which the installed transformers "
            "does not have, and the kit never runs a model's own code. A newer transformers may have it."
        )
    if "quantization_config" in stated:
        raise InputError(f"{model} is quantized. Give the model that it was made from.")
    with _opening(model):
        config = transformers.AutoConfig.from_pretrained(where, trust_remote_code=False)
        config.dtype = None  # It may be narrower than that of the weights, which would then be rounded.
        opened, report = getattr(transformers, name).from_pretrained(
            where, config=config, dtype="auto", trust_remote_code=False, output_loading_info=True
        )
        spare = _spare(where, set(report["unexpected_keys"]), opened)
    report["unexpected_keys"] = set(report["unexpected_keys"]) - set(spare)
    problems = {
        "missing_keys": "lacks weights of a {}, which start at random",
        "unexpected_keys": "has weights that a {} does not use, which are left out",
    }
    for key, problem in problems.items():
        if names := ", ".join(sorted(report[key])):
            warn(f"{model} {problem.format(name)}: {names:.200}.")
    return opened, spare


def _spare(where: str, names: set[str], model: Any) -> dict[str, Any]:
    """Those of `names` that are in its safetensors files, and have no row for each token."""
    from safetensors import safe_open
    from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

    if not names:
        return {}
    files = [cached_file(where, SAFE_WEIGHTS_NAME, _raise_exceptions_for_missing_entries=False)]
    if not files[0]:
        index = cached_file(where, SAFE_WEIGHTS_INDEX_NAME, _raise_exceptions_for_missing_entries=False)
        shards = json.loads(Path(index).read_bytes())["weight_map"] if index else {}
        files = [cached_file(where, shard) for shard in {shards[name] for name in names & set(shards)}]
    found: dict[str, Any] = {}
    for path in files:
        with safe_open(path, "pt") as file:
            found |= {name: file.get_tensor(name) for name in names.intersection(file.keys())}
    rows = getattr(model.config.get_text_config(), "vocab_size", None)
    return {name: tensor for name, tensor in found.items() if rows not in tensor.shape}


@contextmanager
def _opening(model: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers, safetensors, torch and the hub have no other base in common.
        raise InputError(f"Cannot open the model {model}: {' '.join(str(error).split()):.400}") from error


def objective(model: Any) -> str | None:
    """What its head predicts: "causal" for the next token, "masked" for hidden ones, or None."""
    from transformers.models.auto import modeling_auto as auto

    if model.config.is_encoder_decoder:
        return None
    classes = {kind.__name__ for kind in type(model).__mro__}
    known = {
        "masked": [*auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES.values()],
        "causal": [
            *auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values(),
            *auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values(),
        ],
    }
    return next((kind for kind, names in known.items() if classes.intersection(names)), None)


def best_device() -> Any:
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@contextmanager
def computing(model: Any) -> Iterator[None]:
    """Put `model` on a GPU if there is one, and afterwards back as it was.

    Half precision is widened meanwhile, which is undone without loss: most CPUs are slow at it, and
    float16's gradients vanish.
    """
    import torch

    device = best_device()
    narrow = (torch.float16, torch.bfloat16) if device.type == "cpu" else (torch.float16,)
    widened = [(each, each.dtype) for each in (*model.parameters(), *model.buffers()) if each.dtype in narrow]
    for each, _ in widened:
        each.data = each.data.float()
    model.to(device)
    yield
    model.to("cpu")
    for each, dtype in widened:
        each.data = each.data.to(dtype)
