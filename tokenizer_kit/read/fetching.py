"""Lists what a URL stands for, and keeps a copy of a file while it is read, out of the network's reach."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import InputError, without_secrets
from ..storage.files import writing
from ..storage.progress import log
from ..storage.shards import stop_if_cancelled
from .files import InputFile
from .patterns import is_glob
from .remote import Remote, Write
from .remote_stores import in_bucket, on_hub
from .remote_web import WebObject

MAX_FOLDER_DEPTH = 32


def locate_url(url: str) -> tuple[Remote, list[str], Callable[..., Any]]:
    """The object before the first wildcard, the parts of the glob from there on, and how to list folders."""
    url = url.strip()
    shown = without_secrets(url)
    parts = shown.split("/")
    first = next((n for n in range(3, len(parts)) if is_glob(parts[n])), len(parts))
    pattern = [part for part in parts[first:] if part]
    if not url.endswith(tail := "/".join(parts[first:])):
        raise InputError(f"The glob {shown} has a query, which fits only one file. Give a list of URLs.")

    def list_folder(folder: Remote, above: tuple[str, ...]) -> list[Any]:
        if len(above) > MAX_FOLDER_DEPTH:
            raise InputError(
                f"{folder} is over {MAX_FOLDER_DEPTH} folders deep. Look for a link in a circle."
            )
        children = folder.children(deep=bool(above) or len(pattern) != 1 or "**" in pattern)
        if above and not children and isinstance(folder, WebObject):  # Empty, or not a listing at all.
            return [("", folder, False, "a web page that lists no file")]
        unreadable = "a key with two slashes in a row"
        return [
            (one.name, one, one.is_folder, unreadable if one.name[:1] == "/" else None) for one in children
        ]

    return _locate(url.removesuffix(tail)), pattern, list_folder


def _locate(url: str) -> Remote:
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https"):
        return WebObject(url)
    if scheme in ("s3", "gs", "hf"):
        return on_hub(url) if scheme == "hf" else in_bucket(url)
    raise InputError(
        f"Cannot read {without_secrets(url)}. Give a path, or an s3://, gs://, hf:// or https:// URL."
    )


def download(file: InputFile, hear: Write, workdir: Path) -> str | None:
    """Put a copy at the file's path, hand its blocks to `hear` too, and return the version that came."""
    assert file.remote
    log(workdir, f"Downloading {file}")

    def write(block: bytes) -> None:
        stop_if_cancelled()
        hear(block)
        with writing(file.path.parent), file.path.open("ab") as copy:
            copy.write(block)

    write(b"")
    return file.remote.fetch(write, compressed=bool(file.compression))
