"""Chooses the kind of server that a URL names."""

from ..errors import InputError, without_secrets
from .patterns import is_glob
from .remote import Remote
from .remote_stores import locate_in_bucket, locate_on_hub
from .remote_web import locate_on_web


def locate_url(url: str) -> tuple[Remote, list[str]]:
    """The object before the first wildcard, and the parts of the glob from there on."""
    shown, scheme = without_secrets(url), url.partition("://")[0].lower()
    parts = shown.split("/")
    first = next((n for n in range(3, len(parts)) if is_glob(parts[n])), len(parts))
    pattern = [part for part in parts[first:] if part]
    if not url.endswith(tail := "/".join(parts[first:])):
        raise InputError(f"The glob {shown} has a query, which fits only one file. Give a list of URLs.")
    url = url.removesuffix(tail)
    if scheme == "hf":
        return locate_on_hub(url, deep=len(pattern) != 1 or "**" in pattern), pattern
    if scheme not in ("http", "https", "s3", "gs"):
        raise InputError(f"Cannot read {shown}. Give a path, or an s3://, gs://, hf:// or https:// URL.")
    return (locate_on_web if "http" in scheme else locate_in_bucket)(url), pattern
