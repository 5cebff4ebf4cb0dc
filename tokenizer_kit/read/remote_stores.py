"""Objects in S3, in Google's store and on the hub, listed and fetched through fsspec."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow.fs as fs

from ..errors import InputError, without_secrets
from ..storage.shards import stop_if_cancelled
from .remote import TIMEOUT, Remote, reaching
from .remote_http import BUSY, RETRY

BLOCK_BYTES = 8 << 20  # a request each, which the store's library repeats if it fails
ANONYMOUS = "anonymous@"
TIMEOUTS = {"connect_timeout": TIMEOUT, "request_timeout": TIMEOUT}


@dataclass(frozen=True, repr=False)
class StoreObject(Remote):
    """`entry` is what the fsspec file system `system` says of it."""

    system: Any
    entry: dict[str, Any]

    def list_children(self) -> list[tuple[Remote, str | None]]:
        path, children = self.entry["name"], list[tuple[Remote, str | None]]()
        with reaching(self.url):
            entries = _repeat(lambda: self.system.ls(path, detail=True))
            folders = {entry["name"] for entry in entries if entry["type"] == "directory"}
            for entry in entries:
                # Arrow lists a folder with no name as the folder itself, and cannot open the keys in it.
                if entry["name"].rstrip("/") == path:
                    keys = self.system.fs.get_file_info(fs.FileSelector(path, recursive=True))
                    names = [key.path[len(path) + 1 :] for key in keys if key.is_file]
                    lost = [StoreObject(self.url, name, False, None, {}) for name in names if name[0] == "/"]
                    children += [(key, "a key with two slashes in a row") for key in lost]
                # Some tools mark a folder with an empty object of the same name.
                elif entry["type"] == "directory" or entry["size"] or entry["name"] not in folders:
                    url = f"{self.url}/{entry['name'].rpartition('/')[2]}"
                    children.append((_make_object(url, self.system, entry), None))
        return children

    def measure(self) -> int:
        return self.entry["size"] or 0

    def identify(self) -> str | None:
        """Only Arrow's open file has the ETag. fsspec's `ukey` would miss an edit of the same size."""
        facts = self.entry
        if "blob_id" not in facts and hasattr(self.system, "fs"):
            with reaching(self.url), self.system.fs.open_input_file(self.entry["name"]) as file:
                facts = file.metadata()
        marks = [facts[key] for key in ("ETag", "etag", "generation", "blob_id") if facts.get(key)]
        return f"{self} {self.measure()} {marks}" if marks else None

    def fetch(self, copy: BinaryIO) -> str | None:
        before = self.identify()
        with reaching(self.url), self.system.open(self.entry["name"], cache_type="none") as file:
            while block := file.read(BLOCK_BYTES):
                stop_if_cancelled()
                copy.write(block)
        if copy.tell() != self.measure() or self.identify() != before:
            raise InputError(f"{self} changed or was cut short while it was read. Run again.")
        return before


def locate_on_hub(url: str, deep: bool) -> Remote:
    """The object in the commit that its branch or tag stands for at this moment.

    The hub allows few API calls. So with `deep`, a folder and all below it are listed at once.
    """
    from huggingface_hub import HfApi, HfFileSystem, constants

    system, path = HfFileSystem(skip_instance_cache=True), url.partition("://")[2].rstrip("/")
    if "/" not in path.removeprefix("datasets/"):
        raise InputError(f"{without_secrets(url)} names no repository. Give hf://datasets/owner/name.")

    def look_up() -> Any:
        at: Any = system.resolve_path(path)
        pinned, api = path, HfApi()
        if hasattr(at, "repo_id"):  # A bucket has no commits.
            about = api.repo_info(at.repo_id, repo_type=at.repo_type, revision=at.revision, timeout=TIMEOUT)
            prefix = constants.REPO_TYPES_URL_PREFIXES.get(at.repo_type, "")
            pinned = f"{prefix}{at.repo_id}@{about.sha}/{at.path_in_repo}".rstrip("/") if about.sha else path
        if (entry := system.info(pinned))["type"] == "directory" and deep:
            system.find(pinned)  # the whole tree, which it remembers
        return entry

    with reaching(url):
        return _make_object(url, system, _repeat(look_up))


def locate_in_bucket(url: str) -> Remote:
    """Arrow has both clients built in, where s3fs and gcsfs would be further packages."""
    from fsspec.implementations.arrow import ArrowFSWrapper

    scheme, _, given = url.partition("://")
    path, anonymous = given.removeprefix(ANONYMOUS).rstrip("/"), given.startswith(ANONYMOUS)
    if not re.fullmatch(r"[\w.-]+", bucket := path.partition("/")[0]):
        raise InputError(f"{without_secrets(url)} must start with a bucket. Put any keys in the environment.")
    with reaching(url):
        if scheme.lower() == "gs":
            uri = f"gs://{ANONYMOUS * anonymous}{bucket}?retry_limit_seconds={TIMEOUT}"
            store, _ = fs.FileSystem.from_uri(uri)
        else:
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            place = {"endpoint_override": endpoint} if endpoint else {"region": fs.resolve_s3_region(bucket)}
            store = fs.S3FileSystem(**place, **TIMEOUTS, anonymous=anonymous)
        system = ArrowFSWrapper(store, skip_instance_cache=True)
        entry = system.info(path)
        if entry["type"] == "file" and (url.endswith("/") or not entry["size"]):
            with suppress(FileNotFoundError, NotADirectoryError):  # A folder may have the same name.
                if any(name.startswith(f"{path}/") for name in system.ls(path, detail=False)):
                    entry["type"] = "directory"
    return _make_object(url, system, entry)


def _make_object(url: str, system: Any, entry: dict[str, Any]) -> Remote:
    name = url.rstrip("/").rpartition("/")[2] if url.rstrip("/").count("/") > 2 else entry["name"]
    return StoreObject(url.rstrip("/"), name, entry["type"] == "directory", system, entry)


def _repeat(call: Callable[[], Any], retry: Any = RETRY) -> Any:
    """`call()`, again while the hub is busy: its library repeats downloads, but not all calls of its API."""
    try:
        return call()
    except Exception as error:
        response = getattr(error, "response", None)
        if not retry.total or getattr(response, "status_code", None) not in BUSY:
            raise
    (retry := retry.increment("GET")).sleep(response)
    return _repeat(call, retry)
