"""Objects in S3, in Google's store and on the hub, listed and fetched through fsspec."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.fs as fs

from ..errors import InputError, without_secrets
from .remote import TIMEOUT, Remote, Write, reaching
from .remote_http import patiently

BLOCK_BYTES = 8 << 20  # a request each, which the store's library repeats if it fails
ANONYMOUS = "anonymous@"


@dataclass(frozen=True, repr=False)
class StoreObject(Remote):
    """`entry` is what the fsspec file system `system` says of it."""

    system: Any
    entry: dict[str, Any]

    @property
    def name(self) -> str:
        own = self.url.rpartition("/")[2] if self.url.count("/") > 2 else self.entry["name"]
        return self.entry.get("rest", own)

    @property
    def size(self) -> int:
        return self.entry["size"] or 0

    @property
    def is_folder(self) -> bool:
        return self.entry["type"] == "directory"

    def children(self, *, deep: bool) -> list[Remote]:
        path = self.entry["name"]
        with reaching(self.url):
            entries = self._list(deep)
            # Arrow lists a folder with no name as the folder itself, and cannot open the keys in it.
            if any(entry["name"].rstrip("/") == path for entry in entries):
                entries = [entry for entry in entries if entry["name"].rstrip("/") != path] + [
                    {"name": key.path, "rest": key.path[len(path) + 1 :], "type": "file", "size": key.size}
                    for key in self.system.fs.get_file_info(fs.FileSelector(path, recursive=True))
                    if key.is_file and key.path.startswith(f"{path}//")
                ]
        # Some tools mark a folder with an empty object of the same name.
        folders = {entry["name"] for entry in entries if entry["type"] == "directory"}
        return [
            replace(self, url=f"{self.url}/{entry['name'].rpartition('/')[2]}", entry=entry)
            for entry in entries
            if entry["type"] == "directory" or entry["size"] or entry["name"] not in folders
        ]

    def version(self) -> str | None:
        with reaching(self.url):
            facts = self._facts()
        marks = [facts[key] for key in ("ETag", "etag", "generation", "blob_id") if facts.get(key)]
        return f"{self} {self.size} {marks}" if marks else None

    def fetch(self, write: Write, *, compressed: bool) -> str | None:
        before, size = self.version(), 0
        with reaching(self.url), self.system.open(self.entry["name"], cache_type="none") as file:
            while block := patiently(lambda: file.read(BLOCK_BYTES)):
                write(block)
                size += len(block)
        if size != self.size or self.version() != before:
            raise InputError(f"{self} changed or was cut short while it was read. Run again.")
        return before

    def _list(self, deep: bool) -> list[dict[str, Any]]:
        return self.system.ls(self.entry["name"], detail=True)

    def _facts(self) -> dict[str, Any]:
        """Only Arrow's open file has the ETag. fsspec's `ukey` would miss an edit of the same size."""
        with self.system.fs.open_input_file(self.entry["name"]) as file:
            return file.metadata()


@dataclass(frozen=True, repr=False)
class HubObject(StoreObject):
    """The hub allows few API calls. A commit cannot change, so its one listing answers every question."""

    def _list(self, deep: bool) -> list[dict[str, Any]]:
        if deep:
            patiently(lambda: self.system.find(self.entry["name"]))  # the whole tree, which it remembers
        return patiently(lambda: self.system.ls(self.entry["name"], detail=True))

    def _facts(self) -> dict[str, Any]:
        return self.entry


def on_hub(url: str) -> Remote:
    """The object in the commit that its branch or tag stands for at this moment."""
    from huggingface_hub import HfFileSystem

    system, path = HfFileSystem(skip_instance_cache=True), url.partition("://")[2].rstrip("/")
    if "/" not in path.removeprefix("datasets/"):
        raise InputError(f"{without_secrets(url)} names no repository. Give hf://datasets/owner/name.")
    with reaching(url):
        return HubObject(url.rstrip("/"), system, patiently(lambda: system.info(_in_commit(system, path))))


def _in_commit(system: Any, path: str) -> str:
    from huggingface_hub import HfApi, constants

    place = system.resolve_path(path)
    if not hasattr(place, "repo_id"):  # A bucket has no commits.
        return path
    about = HfApi().repo_info(
        place.repo_id, repo_type=place.repo_type, revision=place.revision, timeout=TIMEOUT
    )
    prefix = constants.REPO_TYPES_URL_PREFIXES.get(place.repo_type, "")
    return f"{prefix}{place.repo_id}@{about.sha}/{place.path_in_repo}".rstrip("/") if about.sha else path


def in_bucket(url: str) -> Remote:
    from fsspec.implementations.arrow import ArrowFSWrapper

    scheme, _, given = url.partition("://")
    path = given.removeprefix(ANONYMOUS).rstrip("/")
    if not re.fullmatch(r"[\w.-]+", bucket := path.partition("/")[0]):
        raise InputError(
            f"{without_secrets(url)} must start with a bucket's name. Put any keys in the environment."
        )
    with reaching(url):
        store = _arrow_store(scheme.lower(), bucket, given.startswith(ANONYMOUS))
        system = ArrowFSWrapper(store, skip_instance_cache=True)
        entry = system.info(path)
        if entry["type"] == "file" and (url.endswith("/") or not entry["size"]):
            with suppress(FileNotFoundError, NotADirectoryError):  # A folder may have the same name.
                if any(name.startswith(f"{path}/") for name in system.ls(path, detail=False)):
                    entry = {**entry, "type": "directory"}
    return StoreObject(url.rstrip("/"), system, entry)


def _arrow_store(scheme: str, bucket: str, anonymous: bool) -> Any:
    """Arrow has both clients built in, where s3fs and gcsfs would be further packages."""
    try:
        store = fs.S3FileSystem if scheme == "s3" else fs.GcsFileSystem
    except ImportError:
        raise InputError(
            f"This build of pyarrow cannot read {scheme}://. "
            "Install one that can: pip install --force-reinstall --only-binary pyarrow pyarrow"
        ) from None
    if scheme == "gs":
        return fs.FileSystem.from_uri(f"gs://{ANONYMOUS * anonymous}{bucket}?retry_limit_seconds={TIMEOUT}")[
            0
        ]
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    place = {"endpoint_override": endpoint} if endpoint else {"region": fs.resolve_s3_region(bucket)}
    return store(**place, anonymous=anonymous, connect_timeout=TIMEOUT, request_timeout=TIMEOUT)
