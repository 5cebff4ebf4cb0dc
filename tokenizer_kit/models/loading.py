"""Opens a model of transformers as the class that it was saved from, and never runs code of its own."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError, KitError, OptionError
from ..lazy import torch, transformers
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.auto import quiet
from ..tokenizer.loading.load import load
from .checkpoint import Checkpoint, opening


def require_extra() -> None:
    if absent := [name for name in ("torch", "peft") if find_spec(name) is None]:
        raise KitError(f'Models need {" and ".join(absent)}. Run: pip install "tokenizer-kit[models]"')


def own_tokenizer(model: str | Path) -> Tokenizer:
    if Path(model).expanduser().is_file():
        raise InputError(f"model={str(model)!r} is a file. Give the model's folder, or its name on the hub.")
    return load(model)


def model_class(checkpoint: Checkpoint) -> Any:
    family, name = checkpoint.config["model_type"], (checkpoint.config.get("architectures") or [None])[0]
    name = name or transformers.models.auto.modeling_auto.MODEL_MAPPING_NAMES.get(family, "model")
    if family not in transformers.CONFIG_MAPPING or not hasattr(transformers, str(name)):
        raise InputError(
            f"{checkpoint.name} is a {name} of type {family}, which the installed transformers "
            "does not have, and the kit never runs a model's own code. A newer transformers may have it."
        )
    return getattr(transformers, name)


def read_config(checkpoint: Checkpoint) -> Any:
    model_class(checkpoint)
    with opening(checkpoint.name), quiet():
        return transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)


def open_model(checkpoint: Checkpoint, dtype: Any = None, **options: Any) -> Any:
    """The live model, by default in the precision of most of its weights. `options` go to transformers."""
    config = read_config(checkpoint)
    with opening(checkpoint.name), quiet():
        return model_class(checkpoint).from_pretrained(
            checkpoint.folder, config=config, dtype=dtype or checkpoint.dtype, **options
        )


def open_on(device: Any, checkpoint: Checkpoint, *, training: bool = False) -> Any:
    """The live model on `device`, in its own precision. A CPU gets float32, since most are slow at less."""
    native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    if device.type == "cpu" and training and native and checkpoint.dtype == torch.bfloat16:
        # The gradient of torch's fused attention is slow in bfloat16 there.
        return open_model(checkpoint, attn_implementation="eager")
    return open_model(checkpoint, torch.float32 if device.type == "cpu" else None).to(device)


def choose_device(device: str | None = None) -> Any:
    """The device of this name, or else a GPU if there is one."""
    if device is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"device={device!r}: {error!s:.200} Give one that torch has here.") from None


def objective(kind: Any, config: Any) -> str | None:
    """What a model class predicts: "causal" for the next token, "masked" for hidden ones, or None."""
    if config.is_encoder_decoder:
        return None
    auto, classes = transformers.models.auto.modeling_auto, {one.__name__ for one in kind.__mro__}
    if classes.intersection(auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES.values()):
        return "masked"
    causal = auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return "causal" if any(classes.intersection(names.values()) for names in causal) else None
