"""A model's folder as files and named tensors, which are read and written one at a time."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub
from safetensors import safe_open

from ..errors import InputError, KitError
from ..lazy import torch, transformers
from ..storage.files import atomic, checksum, write_json
from ..storage.stages import fingerprint
from ..tokenizer.vocabulary import Json

CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_INDEX = ".index.json"
# The same weights for other runtimes, and a trainer's state. Their rows would no longer match the ids.
_OTHER_WEIGHTS = re.compile(
    r"((pytorch_|tf_|flax_|rust_)?model|consolidated|optimizer)\b.*\.(bin|h5|msgpack|ot|pth?|safetensors)"
    r"(\.index\.json)?|(onnx|openvino|coreml|original|checkpoint-\d+)/.*|.*\.(onnx(.data)?|gguf|tflite)"
)


@contextmanager
def opening(model: str | Path) -> Iterator[None]:
    """Turn a library's failure to open `model` into an `InputError`."""
    try:
        yield
    except KitError:
        raise
    except Exception as error:  # transformers, safetensors, torch and the hub have no other base in common.
        raise InputError(f"Cannot open the model {model}: {' '.join(str(error).split()):.400}") from error


class Checkpoint:
    """A folder, or a model on the hub. `shapes` has each tensor as an empty one on the device "meta"."""

    def __init__(self, model: str | Path) -> None:
        self.name, self.folder = model, Path(model).expanduser()
        with opening(model):
            self.files = self._list_files()
            self.config: Json = json.loads(self.path(CONFIG).read_bytes()) if CONFIG in self.files else {}
            names = [name + end for name in _WEIGHTS for end in ("", _INDEX) if name + end in self.files]
            if "model_type" not in self.config or not names:
                lacks = _WEIGHTS[0] if "model_type" in self.config else f"{CONFIG} with a model_type"
                raise InputError(f"{model} has no {lacks}. Give a model saved by transformers.")
            if "quantization_config" in self.config:
                raise InputError(f"{model} is quantized. Give the model that it was made from.")
            self._index = json.loads(self.path(names[0]).read_bytes()) if _INDEX in names[0] else None
            shards = sorted(set(self._index["weight_map"].values())) if self._index else names[:1]
            if absent := set(shards) - set(self.files):
                raise InputError(f"{model} lacks {min(absent)}, which {names[0]} lists. Copy it again.")
            self._load = lru_cache(1)(transformers.modeling_utils.load_state_dict)
            self._shards = {shard: self._load(self.path(shard), "meta") for shard in shards}
            self._homes = {name: shard for shard, tensors in self._shards.items() for name in tensors}
            self.shapes = {name: self._shards[shard][name] for name, shard in self._homes.items()}
            # That of the largest tensor. The config may state a narrower one, which would round the weights.
            self.dtype = max(self.shapes.values(), key=lambda t: (t.is_floating_point(), t.numel())).dtype
        self.nbytes = sum(tensor.nbytes for tensor in self.shapes.values())
        self.left_out = [
            name for name in self.files if _OTHER_WEIGHTS.fullmatch(name) and name not in (names[0], *shards)
        ]
        self.other_files = sorted(set(self.files) - {*self.left_out, names[0], *shards})

    def _list_files(self) -> list[str]:
        if self.folder.is_dir():
            names = [path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file()]
        else:
            # The hub's cache lays a model out as a folder, which serves alone when the hub is out of reach.
            self.folder = Path(huggingface_hub.hf_hub_download(str(self.name), CONFIG)).parent
            try:
                names = [*map(Path, huggingface_hub.list_repo_files(str(self.name)))]
            except huggingface_hub.errors.OfflineModeIsEnabled:
                return self._list_files()
        return [name.as_posix() for name in names if not any(part.startswith(".") for part in name.parts)]

    def path(self, name: str) -> Path:
        """Where one of `files` is. A file on the hub is fetched when it is first asked for."""
        if not (self.folder / name).exists():
            with opening(self.name):
                huggingface_hub.hf_hub_download(str(self.name), name, revision=self.folder.name)
        return self.folder / name

    def read(self, name: str) -> Any:
        """One tensor. Its memory is free again once the caller lets go of it."""
        if (shard := self._homes[name]).endswith(".safetensors"):
            with safe_open(self.path(shard), "pt") as file:
                return file.get_tensor(name)
        return self._load(self.path(shard))[name]

    def checksum(self) -> str:
        """Of the config and the weights."""
        return fingerprint([self.config, *(checksum(self.path(shard)) for shard in self._shards)])

    def write(self, folder: Path, shapes: Mapping[str, Any], make: Callable[[str], Any]) -> None:
        """Write the weights as safetensors, in the same shards. `make` gives the tensors named in `shapes`.

        The safetensors library writes only a file that is whole in memory, and one file can hold a model.
        """
        codes = {dtype: code for code, dtype in transformers.modeling_utils.str_to_torch_dtype.items()}
        homes, total = dict[str, str](), 0
        for shard, tensors in self._shards.items():
            header: Json = {"__metadata__": {"format": "pt"}}
            # The widest come first, so that every tensor is aligned.
            names, end = sorted(tensors, key=lambda name: -tensors[name].element_size()), 0
            for name in names:
                like = shapes.get(name, tensors[name])
                places = [end, end := end + like.nbytes]
                header[name] = {"dtype": codes[like.dtype], "shape": like.shape, "data_offsets": places}
            text = json.dumps(header).encode()
            text += b" " * (-len(text) % 8)
            target = Path(shard.replace("pytorch_model", "model")).with_suffix(".safetensors").name
            with atomic(folder / target) as path, path.open("wb") as file:
                file.write(len(text).to_bytes(8, "little") + text)
                for name in names:
                    tensor = make(name).to("cpu", tensors[name].dtype) if name in shapes else self.read(name)
                    file.write(tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy())
            homes, total = homes | dict.fromkeys(names, target), total + end
        if self._index:
            index = {"metadata": {"total_size": total}, "weight_map": homes}
            write_json(folder / (_WEIGHTS[0] + _INDEX), index)

    def counterparts(self, name: str, tensors: Mapping[str, Any]) -> list[str]:
        """The names in a live model's `tensors` that the stored tensor `name` may have, the likeliest first.

        transformers renames tensors while it loads them, mostly at the start of their names.
        """
        ours = name.split(".")[::-1]
        alike = [other for other, tensor in tensors.items() if tensor.shape == self.shapes[name].shape]
        return sorted(
            alike,
            key=lambda other: [a != b for a, b in zip(ours, [*other.split(".")[::-1], *ours], strict=False)],
        )
