"""The steps of cleaning that look at one document at a time: repair, filters and masks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...storage.arrays import Array, joined, text_buffers, to_arrow, to_numpy

REASONS = ("", "too short", "too long", "control characters", "repeated lines", "encoded blob")
# Patterns that Arrow runs, in linear time. A letter may follow an address at once, as in Chinese.
_CONTROL = r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x{9f}\x{fffd}]"
_EMAIL = r"[A-Za-z0-9][\w.%+-]*@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}"
_KNOWN_KEY = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,-]*?-----END [A-Z ]*PRIVATE KEY-----"
    r"|\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|gh[pousr]_\w{30,}|github_pat_\w{30,}"
    r"|xox[abprs]-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|hf_[A-Za-z]{34}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
_KEY_RUN = re.compile(r"[A-Za-z0-9+/_-]{32,}={0,2}")
_BLOB_RUN = re.compile(r"[A-Za-z0-9+/_-]{60,}={0,2}")
_LONG_HEX = re.compile(r"(?<![A-Za-z0-9])(?:0x)?(?=[0-9]*[A-Fa-f])(?=[A-Fa-f]*[0-9])[0-9A-Fa-f]{32,}")
# ftfy holds many copies of what it mends, so a long line goes in parts that end before a space.
_LINE = re.compile(r".{1,10000}[^ \n]{0,10000}")
_CLASSES = bytes(
    ord("a" if each.islower() else "A" if each.isupper() else "0" if each.isdigit() else "-")
    for each in map(chr, range(256))
)


@dataclass(frozen=True)
class Filters:
    """The options of `clean` that have the same names."""

    min_bytes: int | None = None
    max_bytes: int | None = None
    max_control_share: float | None = None
    max_repeated_share: float | None = None
    max_blob_share: float | None = None
    repair: bool = False
    mask_emails: bool = False
    mask_keys: bool = False

    @property
    def edits(self) -> tuple[str, ...]:
        return tuple(name for name in ("repair", "mask_emails", "mask_keys") if getattr(self, name))

    def apply(self, texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, Array, dict[str, Array]]:
        """The edited texts, the place in `REASONS` of why each must go, and which each edit changed."""
        changed = {}

        def edit(name: str, function: Callable[[pa.Array], pa.Array]) -> None:
            nonlocal texts
            if getattr(self, name):
                before, texts = texts, function(texts)
                changed[name] = to_numpy(pc.not_equal(before, texts))

        edit("repair", partial(_rewrite, r"[^\x00-\x7f]", _repaired))
        reasons = self._reasons(texts)  # before the masks, which would hide a blob
        edit("mask_emails", partial(pc.replace_substring_regex, pattern=_EMAIL, replacement="<EMAIL>"))
        edit("mask_keys", _without_keys)
        return texts, reasons, changed

    def _reasons(self, texts: pa.LargeStringArray) -> Array:
        sizes = np.diff(text_buffers(texts)[1])
        limits = self.max_control_share, self.max_repeated_share, self.max_blob_share
        failed = [sizes < (self.min_bytes or 0), sizes > (self.max_bytes or np.inf)]
        for limit, measure in zip(limits, (_control_shares, _repeated_shares, _blob_shares), strict=True):
            failed.append(np.zeros(len(texts), bool) if limit is None else measure(texts) > limit)
        return np.select(failed, [*range(1, len(REASONS))])


def _matching(pattern: str, texts: pa.Array) -> tuple[Array, list[str]]:
    """Arrow finds the few texts that Python has to look at."""
    found = pc.match_substring_regex(texts, pattern)
    return to_numpy(found), texts.filter(found).to_pylist()


def _rewrite(pattern: str, function: Callable[[str], str], texts: pa.Array) -> pa.Array:
    found, some = _matching(pattern, texts)
    return pc.replace_with_mask(texts, to_arrow(found), joined([function(text).encode() for text in some]))


def _control_shares(texts: pa.Array) -> Array:
    return to_numpy(pc.count_substring_regex(texts, _CONTROL)) / to_numpy(pc.utf8_length(texts))


def _repeated_shares(texts: pa.Array) -> Array:
    """By characters and not by lines, so that the closing braces of code weigh little."""
    (found, some), shares = _matching(r"\n", texts), np.zeros(len(texts))
    for place, text in zip(np.flatnonzero(found), some, strict=True):
        total = sum(map(len, lines := [line.strip() for line in text.split("\n")]))
        shares[place] = (total - sum(map(len, set(lines)))) / max(total, 1)
    return shares


def _blob_shares(texts: pa.Array) -> Array:
    (found, some), shares = _matching(_BLOB_RUN.pattern, texts), np.zeros(len(texts))
    for place, text in zip(np.flatnonzero(found), some, strict=True):
        blobs = (run for run in _BLOB_RUN.findall(text) if _random(run) or _LONG_HEX.match(run))
        shares[place] = sum(map(len, blobs)) / len(text)
    return shares


def _random(run: str) -> bool:
    """Base64 moves between digits, capitals and small letters at 6 steps in 10, a name or a path at few."""
    classes = run.encode().translate(_CLASSES).replace(b"-", b"")
    # A capital before two small letters most likely starts a word.
    steps = sum(a != b for a, b in pairwise(classes)) - classes.count(b"Aaa")
    return len(set(classes)) == 3 and steps > 0.38 * len(run)


def _without_keys(texts: pa.Array) -> pa.Array:
    def mask(run: re.Match[str]) -> str:
        return "<KEY>" if _random(run[0]) else _LONG_HEX.sub("<KEY>", run[0])

    texts = pc.replace_substring_regex(texts, _KNOWN_KEY, "<KEY>")
    return _rewrite(_KEY_RUN.pattern, partial(_KEY_RUN.sub, mask), texts)


def _repaired(text: str) -> str:
    from ftfy import fix_encoding

    return _LINE.sub(lambda line: line[0] if line[0].isascii() else fix_encoding(line[0]), text)
