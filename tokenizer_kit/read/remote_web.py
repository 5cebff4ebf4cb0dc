"""Files on web servers, and the HTML pages that list them."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from ..errors import InputError, without_secrets
from .files import kind_of
from .remote import Remote, reaching
from .remote_http import download, find_mark, request

MAX_PAGE_BYTES = 50_000_000
MAX_EMPTY_PAGES = 3  # in a row: some listings offer a next page for ever
ASSUMED_BYTES = 1_000_000  # for progress and grouping, if a server does not say
# What S3, CloudFront, Google and Azure add to a query to sign it. The rest may choose the object.
SIGNING = re.compile(
    r"(?i)x-(amz|goog)-|(signature|expires|policy|key-pair-id|\w+access(key)?id|sig|s[etv]|sk\w+id|sk[etv])="
)
NEXT = re.compile(r"\W*(next|more|older)( \w+)?\W*|[>›»→]+", re.IGNORECASE)
PAGING = re.compile(r"[?&;](p|\w*page\w*|offset|start|skip|after|marker|cursor|continuation\S*)=", re.I)
PAGE_NAME = re.compile(r"\.([sx]?html?|php|aspx?|jsp)$", re.IGNORECASE)
NOT_THE_DATA = "It may be a sign-in page or a preview. Give the address of the data, and a login in ~/.netrc."


@dataclass(frozen=True, repr=False)
class WebObject(Remote):
    """A folder is an HTML page, and holds what the page links to below itself.

    `links` are those that the page above has to this object or into it, from the end of its name on.
    """

    links: tuple[str, ...] = ()

    def list_children(self) -> list[tuple[Remote, str | None]]:
        links = list(self.links)
        if not links or any(not link.partition("?")[0] for link in links):  # It has a page of its own.
            with reaching(self.url):
                links += self._read_listing()
        tails: dict[str, dict[str, None]] = {}
        spellings: dict[str, str] = {}
        for link in links:
            if named := re.fullmatch(r"([^/?]+/?)(.*)", link, re.DOTALL):
                tails.setdefault(spellings.setdefault(unquote(named[1]), named[1]), {})[named[2]] = None
        children: list[tuple[Remote, str | None]] = []
        for name, own in tails.items():
            query = "" if "" in own else next((tail for tail in own if tail.startswith("?")), "")
            url = _as_folder(self.url) + name + query
            children.append((WebObject(url, _last_name(url), name.endswith("/"), tuple(own)), None))
        return children or [(WebObject(self.url, "", False), "a web page that lists no file")]

    def measure(self) -> int:
        length = self._headers.get("Content-Length", "")
        return int(length) if length.isdecimal() else ASSUMED_BYTES

    def identify(self) -> str | None:
        return self._describe(self._headers)

    def fetch(self, copy: BinaryIO) -> str | None:
        if "" not in self.links and len(self.links) > 1:
            raise InputError(
                f"{self} is linked with {len(self.links)} different queries, which may be one file or "
                "several. Give a list of the URLs that you want, or exclude it."
            )
        with reaching(self.url):
            response = download(self.url, copy, decode=not kind_of(Path(self.name))[1])
        copy.seek(0)
        # Some servers call every file HTML, so the type alone does not tell.
        has_tags = not PAGE_NAME.search(self.name) and re.search(rb"<[a-zA-Z!]", copy.read(4096))
        if _is_html(response.headers) and (has_tags or _last_name(response.url) != self.name):
            raise InputError(f"The server sent a web page in place of {self}. {NOT_THE_DATA}")
        return self._describe(response.headers)

    def _read_listing(self) -> Iterator[str]:
        """The links on every page of the listing, from this folder on."""
        waiting, seen, found, folders = [(self.url, 0)], set[str](), set[str](), list[str]()
        for url, empty in waiting:
            page = _Page(url)
            folders = folders or [_as_folder(str(self)), _as_folder(page.url)]
            following = dict.fromkeys(page.find_next(folders))
            links = list(_find_below([link for link, _ in page.links if link not in following], folders))
            moved = url == self.url and _last_name(page.url) != self.name
            if page.asks_password and (moved or not links):
                raise InputError(f"{self} asks for a password. {NOT_THE_DATA}")
            if not (links or following or found or self.links):
                raise InputError(f"{self} is a web page that lists no file below itself. {NOT_THE_DATA}")
            new = {link.partition("?")[0] for link in links} - found
            yield from (link for link in links if link.partition("?")[0] in new)
            found, empty = found | new, 0 if new else empty + 1
            seen.add(page.url)
            for link in following:
                if link not in seen and empty < MAX_EMPTY_PAGES:
                    seen.add(link)
                    parts = urlsplit(link)
                    home = urlsplit(self.url) if parts[:2] == urlsplit(folders[0])[:2] else parts
                    waiting.append((parts._replace(netloc=home.netloc).geturl(), empty))  # with the login

    @cached_property
    def _headers(self) -> Any:
        """A URL that is signed for GET refuses HEAD."""
        with reaching(self.url):
            for method in ("HEAD", "GET"):
                with request(method, self.url) as response:
                    if response.ok or response.status_code in (429, 503):
                        break
            response.raise_for_status()
        return response.headers

    def _describe(self, headers: Any) -> str | None:
        """What may be a page in the file's place has no identity, so that it is looked at every time."""
        mark, query = find_mark(headers), urlsplit(self.url).query
        if "ETag" in headers and "sig" in query.lower():  # the same object, whenever it was signed
            query = "&".join(part for part in query.split("&") if not SIGNING.match(part))
        doubtful = not mark or (_is_html(headers) and not PAGE_NAME.search(self.name))
        return None if doubtful else f"{self} {query} {headers.get('Content-Length')} {mark}"


def locate_on_web(url: str) -> Remote:
    file = WebObject(url, _last_name(without_secrets(url)), False)
    return WebObject(url, file.name, True) if _is_html(file._headers) else file


class _Page(HTMLParser):
    """A downloaded page. Each of its `links` has an address, and a label in parts or None for `rel=next`."""

    def __init__(self, url: str) -> None:
        super().__init__()
        response = download(url, content := io.BytesIO(), most=MAX_PAGE_BYTES)
        if content.tell() > MAX_PAGE_BYTES:
            raise InputError(f"{without_secrets(url)} is a web page of over 50 MB. Give the files' own URLs.")
        parts = urlsplit(response.url)
        self.url = self._base = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        self.links: list[tuple[str, list[str] | None]] = []
        self.asks_password, self._label = False, list[str]()
        text = content.getvalue().decode(errors="replace")
        self.feed(text)
        is_file = re.search(r"\.[a-zA-Z]\w*$", _last_name(self.url))
        if not (is_file or any(_find_below([link for link, _ in self.links], [_as_folder(self.url)]))):
            self._base, self.links = _as_folder(self.url), []  # A server may list "data" as "data/".
            self.feed(text)
        if following := response.links.get("next"):
            self.links.append((urljoin(self.url, following["url"]), None))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in attrs}
        href, is_next = values.get("href", ""), "next" in values.get("rel", "").lower().split()
        self.asks_password |= tag == "input" and values.get("type", "").lower() == "password"
        with suppress(ValueError):  # such as "http://[your-host]/"
            if href and tag == "base":
                self._base = urljoin(self.url, href)
            elif href[:1] not in "#" and (tag == "a" or (tag == "link" and is_next)):
                self._label = []
                label = [values["aria-label"]] if "aria-label" in values else self._label
                self.links.append((urldefrag(urljoin(self._base, href)).url, None if is_next else label))

    def handle_endtag(self, tag: str) -> None:
        self._label = [] if tag == "a" else self._label

    def handle_data(self, data: str) -> None:
        self._label.append(data)

    def find_next(self, folders: list[str]) -> Iterator[str]:
        """The links that are marked as next, say so and lead to a page, or only number this page."""
        for url, label in self.links:
            same, numbered = _as_folder(url) in (*folders, _as_folder(self.url)), PAGING.search(url)
            name, words = _last_name(url), " ".join("".join(label or "").split())
            may_be_page = same or numbered or PAGE_NAME.search(name) or re.fullmatch(r"(page\W?)?\d+", name)
            at_home = urlsplit(url).netloc in {urlsplit(folder).netloc for folder in folders}
            if label is None or (same and numbered) or (may_be_page and at_home and NEXT.fullmatch(words)):
                yield url


def _find_below(urls: list[str], folders: list[str]) -> Iterator[str]:
    """What follows the folder in each URL that names something in one, however its letters are escaped."""
    for url in urls:
        for folder in folders:
            *above, rest = url.split("/", folder.count("/"))
            if unquote("/".join(above)) + "/" == unquote(folder) and rest[:1] not in "/?":
                yield rest
                break


def _as_folder(url: str) -> str:
    return re.split("[?#]", url)[0].rstrip("/") + "/"


def _last_name(url: str) -> str:
    return unquote(_as_folder(url)[:-1].rpartition("/")[2])


def _is_html(headers: Any) -> bool:
    return headers.get("Content-Type", "").lower().startswith(("text/html", "application/xhtml"))
