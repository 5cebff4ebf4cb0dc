"""Fetches a model's tokenizer files from the Hugging Face hub."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ...errors import InputError, KitError, warn
from ..formats.gguf import has_vocabulary
from ..settings import COMPANIONS

_BLOCK = 4_000_000


def download(name: str, vocabularies: list[str]) -> Path | str:
    """The first of `vocabularies` in the hub's cache, with every file beside it that bears on its meaning.

    Where there is none, the name of a GGUF file.
    """
    path = next(filter(None, (_fetch(name, file) for file in vocabularies)), None)
    files = [] if path else _listed(name)
    if len(ranks := [file for file in files if file.endswith(".tiktoken") and "/" not in file]) == 1:
        path = _fetch(name, ranks[0])
    if path is None:
        if models := [file for file in files if file.endswith(".gguf") and has_vocabulary(file)]:
            if len(models) > 1:
                problem = f"{name} has {len(models)} GGUF files, and the vocabulary is that of {models[0]}."
                warn(f"{problem} For another, download it and give its path.")
            return models[0]
        raise InputError(
            f"{_not_here(name)} has none of {', '.join(vocabularies)} under that name, "
            "and lists no .gguf and no single .tiktoken."
        )
    beside = (*COMPANIONS, "merges.txt") if path.name == "vocab.json" else COMPANIONS
    with ThreadPoolExecutor(len(beside)) as pool:
        list(pool.map(lambda file: _fetch(name, file, revision=path.parent.name), beside))
    return path


def _listed(name: str) -> list[str]:
    import huggingface_hub as hub

    try:
        return sorted(file.rfilename for file in hub.model_info(name).siblings or ())
    except Exception:  # Some mirrors serve files and no lists.
        return []


@contextmanager
def open_gguf(name: str, file: str) -> Iterator[BinaryIO]:
    """A GGUF file holds the weights too, so it is read where it is, by ranges."""
    import huggingface_hub as hub

    try:
        with hub.HfFileSystem().open(f"{name}/{file}", cache_type="none") as remote:
            yield io.BufferedReader(remote, _BLOCK)
    except KitError:
        raise
    except Exception as error:  # as in `_fetch`
        raise InputError(f"The hub did not give {file} of {name} ({error!s:.300}). Download it.") from None


def _fetch(name: str, file: str, **revision: Any) -> Path | None:
    """None only if the hub has said that there is no such file."""
    import huggingface_hub as hub

    try:
        return Path(hub.hf_hub_download(name, file, **revision))
    except Exception as error:  # The hub's errors and its HTTP library's have no other base in common.
        # The library reports an outage, and a mirror's bare 404, as a file that is not in its cache.
        uncached = isinstance(error, hub.errors.LocalEntryNotFoundError)
        cause = (error.__cause__ or error) if uncached else error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, hub.errors.GatedRepoError):
            raise InputError(
                f"{name} is a gated model. Ask for access on its page of the Hugging Face hub, "
                "and sign in with `hf auth login` or HF_TOKEN."
            ) from None
        if isinstance(cause, hub.errors.RepositoryNotFoundError) or status in (401, 403):
            raise InputError(
                f"{_not_here(name)} shows you no such model (HTTP {status}): the name is wrong, or the "
                "model is private. For a private one, sign in with `hf auth login` or HF_TOKEN."
            ) from None
        if status == 404 or (isinstance(error, hub.errors.EntryNotFoundError) and not uncached):
            return None
        if uncached and hub.try_to_load_from_cache(name, file, **revision) is hub._CACHED_NO_EXIST:
            return None
        if uncached and revision and hub.constants.HF_HUB_OFFLINE:
            problem = f"HF_HUB_OFFLINE is set, and {file} of {name} is not in the cache."
            warn(f"{problem} If the model has one, ids may be wrong.")
            return None
        start = f"For {name}, the Hugging Face hub" if revision else _not_here(name)
        raise InputError(
            f"{start} did not give {file} ({' '.join(str(cause).split()):.300}). "
            "Try again, or give a folder that holds the model's files."
        ) from None


def _not_here(name: str) -> str:
    return f"There is no file or folder {name} in {Path.cwd()}, and the Hugging Face hub"
