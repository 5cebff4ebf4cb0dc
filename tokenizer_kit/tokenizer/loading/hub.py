"""Fetches a model's tokenizer files from the Hugging Face hub."""

import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import huggingface_hub as hub

from ...errors import InputError, KitError
from ..settings import COMPANIONS, CONFIG, MODEL_CONFIG

_BLOCK = 4_000_000
_PRECISION = re.compile(r"(?i)(^|[-._])(ud-)?([it]?q\d|b?fp?(16|32)|mxfp4).*")  # as in "model-Q4_K_M.gguf"


def has_vocabulary(name: str) -> bool:
    """The later parts of a GGUF model, its image projector and its importance matrix have none."""
    return not re.search(r"mmproj|imatrix\.gguf|-(?!00001)\d{5}-of-\d{5}\.gguf", name)


def download(name: str, vocabularies: Sequence[str]) -> Path | str:
    """The first of `vocabularies` in the hub's cache, with every file beside it that bears on its meaning.

    Where there is none, the name of a GGUF file.
    """
    path = next(filter(None, (_fetch(name, file) for file in vocabularies)), None)
    files = [] if path else _listed(name)
    if len(ranks := [file for file in files if file.endswith(".tiktoken") and "/" not in file]) == 1:
        path = _fetch(name, ranks[0])
    if path is None:
        ggufs = [file for file in files if file.endswith(".gguf") and has_vocabulary(file)]
        if not ggufs:
            raise InputError(f"{_not_here(name)} has no tokenizer file under that name.")
        if len({_PRECISION.sub("", Path(file).name) for file in ggufs}) > 1:
            raise InputError(f"{name} has several models ({', '.join(ggufs):.300}). Download one of them.")
        return ggufs[0]
    beside = (*COMPANIONS, "merges.txt") if path.name == "vocab.json" else COMPANIONS
    with ThreadPoolExecutor(len(beside)) as pool:
        list(pool.map(lambda file: _fetch(name, file, revision=path.parent.name), beside))
    return path


def _listed(name: str) -> list[str]:
    try:
        return sorted(file.rfilename for file in hub.model_info(name).siblings or ())
    except Exception:  # Some mirrors serve files and no lists.
        return []


@contextmanager
def open_gguf(name: str, file: str) -> Iterator[BinaryIO]:
    """A GGUF file holds the weights too, so it is read where it is, by ranges."""
    try:
        with hub.HfFileSystem().open(f"{name}/{file}", cache_type="none") as remote:
            yield io.BufferedReader(remote, _BLOCK)
    except KitError:
        raise
    except Exception as error:  # as in `_fetch`
        raise InputError(f"The hub did not give {file} of {name} ({error!s:.300}). Download it.") from None


def _fetch(name: str, file: str, **revision: Any) -> Path | None:
    """None only if the hub has said that there is no such file."""
    try:
        return Path(hub.hf_hub_download(name, file, **revision))
    except Exception as error:  # The hub's errors and its HTTP library's have no other base in common.
        # The library reports an outage, and a mirror's bare 404, as a file that is not in its cache.
        uncached = isinstance(error, hub.errors.LocalEntryNotFoundError)
        cause = (error.__cause__ or error) if uncached else error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, hub.errors.RepositoryNotFoundError) or status in (401, 403):
            raise InputError(
                f"{_not_here(name)} shows you no such model (HTTP {status}): the name is wrong, or the model "
                "is private or gated. Ask for access there, and sign in with `hf auth login` or HF_TOKEN."
            ) from None
        if status == 404 or (isinstance(error, hub.errors.EntryNotFoundError) and not uncached):
            return None
        if uncached and hub.try_to_load_from_cache(name, file, **revision) is hub._CACHED_NO_EXIST:
            return None
        # A cache that was filled file by file does not record which of the older files a model lacks.
        if uncached and revision and hub.is_offline_mode() and file not in (CONFIG, MODEL_CONFIG):
            return None
        start = f"For {name}, the Hugging Face hub" if revision else _not_here(name)
        said = " ".join(str(cause).split())
        raise InputError(f"{start} did not give {file} ({said:.300}). Try again, or give a folder.") from None


def _not_here(name: str) -> str:
    return f"There is no file or folder {name} in {Path.cwd()}, and the Hugging Face hub"
