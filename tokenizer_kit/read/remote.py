"""A file or folder on a server: what every kind offers, and how a failure is told without secrets."""

import errno
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from ..errors import InputError, KitError, without_secrets

TIMEOUT = 60
MAX_WAIT = 300  # seconds that a server may ask for, which is the hub's window for its limits
AGAIN = "run again: finished files are kept"
# By the name of an error's class, its HTTP status or its AWS code.
ADVICE = {
    "RepositoryNotFoundError": "The repository is private or does not exist. Check its name, which for a "
    "data set starts with hf://datasets/, and set HF_TOKEN to a token that may read it",
    "GatedRepoError": "The repository is gated. Accept its terms on the hub, and set HF_TOKEN",
    "RevisionNotFoundError": "The repository has no such branch, tag or commit. Check what follows the @",
    "OfflineModeIsEnabled": "The hub is switched off. Unset HF_HUB_OFFLINE",
    "ACCESS_DENIED": "Check AWS_ACCESS_KEY_ID or AWS_PROFILE, or give a public one as s3://anonymous@bucket",
    "HTTP 401": "The server wants a valid login. Put it in ~/.netrc, or for the hub in HF_TOKEN",
    "HTTP 403": "The server refused. Check that your login may read it, or that its signature is in date",
    "HTTP 429": f"The server limits requests. Wait or lower threads, and {AGAIN}",
    "RetryAfterTooLong": f"The server asks for a wait of over {MAX_WAIT} seconds. Wait, and {AGAIN}",
    "SSLError": "The secure connection failed. For a certificate of your own, set REQUESTS_CA_BUNDLE",
    "ImportError": "This build of pyarrow lacks the store. Run pip install --force-reinstall pyarrow",
}


@dataclass(frozen=True, repr=False)
class Remote(ABC):
    """A file or a folder. `url` may hold secrets; `str` and `repr` do not."""

    url: str
    name: str
    is_folder: bool

    @abstractmethod
    def list_children(self) -> "list[tuple[Remote, str | None]]":
        """What is directly inside, each with the reason why it cannot be read, if there is one."""

    @abstractmethod
    def measure(self) -> int: ...

    @abstractmethod
    def identify(self) -> str | None:
        """What identifies this object with its present content, or None if the server gives nothing."""

    @abstractmethod
    def fetch(self, copy: BinaryIO) -> str | None:
        """Write the whole content to `copy`, and return what identifies it."""

    def __repr__(self) -> str:
        return without_secrets(self.url)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """The libraries' own messages quote URLs and keys, so only the kind of a failure is told."""
    try:
        yield
    except (KitError, CancelledError, MemoryError):
        raise
    except Exception as error:  # Arrow, requests and the hub have no other base in common.
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # the local disk's
            raise
        raise InputError(_explain(error, without_secrets(url))) from None


def _explain(error: Exception, shown: str) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    code = re.search(r"AWS Error ([A-Z_]+)", str(error))
    cause = f"HTTP {status}" if status else code[1] if code else type(error).__name__
    # The hub's file system reports every repository that it cannot open as a missing file.
    for kind in (type(error.__cause__).__name__, type(error).__name__, cause):
        if kind in ADVICE:
            return f"Cannot read {shown} ({kind}). {ADVICE[kind]}."
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return f"Nothing is at {shown}. Give a file, folder or glob."
    return f"Cannot read {shown} ({cause}). Check the address, the keys and the connection, and {AGAIN}."
