"""HTTP requests that outlast a busy server, and downloads that outlast a cut connection."""

import logging
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, BinaryIO

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ..errors import InputError, without_secrets
from ..storage.shards import stop_if_cancelled
from .remote import MAX_WAIT, TIMEOUT

MAX_STALLS = 3  # cut connections in a row that brought nothing new
BUSY = (408, 429, 500, 502, 503, 504)


class RetryAfterTooLong(Exception):
    pass


class _Retry(urllib3.Retry):
    """urllib3 would sleep through an interrupt, and for hours if it was asked to."""

    def sleep(self, response: Any = None) -> None:
        seconds = (response and self.get_retry_after(response)) or self.get_backoff_time()
        if seconds > MAX_WAIT:
            raise RetryAfterTooLong
        for _ in range(round(10 * seconds)):
            stop_if_cancelled()
            time.sleep(0.1)


def _hide_query(record: logging.LogRecord) -> bool:
    """urllib3's warning of a retry ends with the path and the query."""
    if str(record.msg).startswith("Retrying"):
        record.msg, record.args = re.sub(r"\?\S*$", "", record.getMessage()), ()
    return True


# Five more tries in all, of which two to connect and three to read.
RETRY = _Retry(5, 2, 3, other=0, backoff_factor=0.25, status_forcelist=BUSY, raise_on_status=False)
logging.getLogger("urllib3.connectionpool").addFilter(_hide_query)


@contextmanager
def request(method: str, url: str, headers: Mapping[str, str] | None = None) -> Iterator[requests.Response]:
    with requests.Session() as session:
        session.headers["Accept-Encoding"] = "identity"
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        with session.request(method, url, headers=headers, stream=True, timeout=TIMEOUT) as response:
            yield response


def find_mark(headers: Mapping[str, str]) -> str | None:
    """The content's ETag, or else its time. A time has whole seconds, so a recent one may fit two."""
    with suppress(KeyError, ValueError, TypeError):
        now, changed = (parsedate_to_datetime(headers[key]) for key in ("Date", "Last-Modified"))
        if "ETag" not in headers and (now - changed).total_seconds() >= 2:
            return headers["Last-Modified"]
    return headers.get("ETag")


def download(url: str, copy: BinaryIO, *, decode: bool = True, most: int = sys.maxsize) -> requests.Response:
    """Write a URL's content to `copy`, up to just past `most` bytes. Return the response that describes it.

    After a cut it asks for the rest. If the server cannot promise the same content, it starts anew.
    """
    whole, rest, furthest, stalls = requests.Response(), dict[str, str](), 0, 0
    while True:
        with request("GET", url, rest) as response:
            if not rest or response.status_code == 200:
                response.raise_for_status()
                whole = response
                copy.truncate(copy.seek(0))
            elif not _is_rest(response, whole, copy.tell()):
                rest = {}
                continue
            if response.raw.length_remaining is None and not response.raw.chunked:
                raise InputError(
                    f"The server does not say where {without_secrets(url)} ends, so a cut copy would pass "
                    "for a whole one. Download it, and give its path."
                )
            encoded = decode and "Content-Encoding" in whole.headers
            try:
                while copy.tell() <= most and (block := response.raw.read(1 << 20, decode_content=encoded)):
                    stop_if_cancelled()
                    copy.write(block)
                return whole
            except urllib3.exceptions.HTTPError:
                stalls, furthest = 0 if copy.tell() > furthest else stalls + 1, max(furthest, copy.tell())
                if stalls == MAX_STALLS:
                    raise
        time.sleep(RETRY.backoff_factor * stalls)
        mark = find_mark(whole.headers)
        resumable = mark and not mark.startswith("W/") and not encoded
        rest = {"Range": f"bytes={copy.tell()}-", "If-Range": str(mark)} if resumable else {}


def _is_rest(part: requests.Response, whole: requests.Response, done: int) -> bool:
    """Not every server heeds If-Range, or sends all of a range."""
    size = int(whole.headers.get("Content-Length", 0))
    return (
        part.headers.get("Content-Range") == f"bytes {done}-{size - 1}/{size}"
        and (part.raw.chunked or part.raw.length_remaining == size - done)
        and find_mark(part.headers) == find_mark(whole.headers)
    )
