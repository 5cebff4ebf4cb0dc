"""The normalizers of a `tokenizer.json`, on Arrow arrays.

The kit holds none of their Unicode tables. It asks the library about each character when it first meets it,
and about each distinct cluster of characters that may act on each other, such as a letter with its marks.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from ....intrinsics import load8
from ....kernels import character, kernel, signed, u
from ....storage.arrays import Array, text_array, text_buffers, to_arrow
from ...batches import as_texts
from ...formats.json_steps import Spec, parsed
from ...vocabulary import SPACE_MARK
from ..parts import Step

_BY_CHARACTER = ("Lowercase", "StripAccents", "Nmt")
_BY_CLUSTER = ("BertNormalizer", "Precompiled", "NFC", "NFD", "NFKC", "NFKD")
# The library's regex engine and Arrow's agree on these.
_PATTERNS = (" {2,}", r"\A ", r" +\z", rf"[ {SPACE_MARK}]+\z")
_WHITESPACE = regex.sub(r"\P{White_Space}+", "", "".join(map(chr, range(0x3001))))

# What may join the character before it, in a grapheme or in a normal form, and what may join the next.
# A character that `regex` does not know may do both.
_EITHER = r"\p{Cn}\p{GCB=V}\p{GCB=T}\p{GCB=RI}\p{GCB=ZWJ}\p{ccc=9}"
_JOINS_BACK = regex.compile(rf"[{_EITHER}\p{{M}}\P{{ccc=0}}\p{{GCB=EX}}\p{{GCB=SM}}]")
_JOINS_ON = regex.compile(rf"[{_EITHER}\p{{GCB=L}}\p{{GCB=PP}}\u0d4e\U00011a3a\r]")

# An entry of a normalizer's table: flags, the size of the replacement, and its bytes.
_SEEN, _BACK, _ON, _ASK = 1, 2, 4, 8
_SIZE_AT, _BYTES_AT, _MOST_BYTES = 4, 8, 6
_GROWTH = 3


class CharacterTable:
    """What `describe` says of each code point, never 0. It is asked once, when a text first has it."""

    def __init__(self, describe: Callable[[str], int]) -> None:
        self._describe = describe
        self.table = np.zeros(0x110000, np.int64)
        self.table[:128] = [describe(chr(code)) for code in range(128)]

    def covering(self, data: Array) -> Array:
        """The table, with every character of the UTF-8 in `data`."""
        unseen = np.empty(len(data) // 2, np.int32)
        data = data.view()
        data.flags.writeable = False  # or the kernel is compiled for each kind of array
        if count := _find_unseen(data, self.table, unseen):
            codes = np.flatnonzero(np.bincount(unseen[:count]))
            self.table[codes] = [self._describe(chr(code)) for code in codes.tolist()]
        return self.table


@kernel
def _find_unseen(data: Array, table: Array, unseen: Array) -> int:
    count, at = signed(0), signed(0)
    while at < len(data):
        if at + 8 <= len(data) and not u(load8(data, at)) & u(0x8080808080808080):
            at += 8
            continue
        code, size = character(data, at)
        if not table[u(code)]:
            unseen[u(count)] = code
            count += 1
        at += size
    return count


def step_for(spec: Spec) -> Step | None:
    """What does the same as one normalizer that is no sequence, or None."""
    match spec:
        case {"type": kind} if kind in _BY_CHARACTER + _BY_CLUSTER:
            return _Clusters(spec)
        case {"type": "Strip", "strip_left": left, "strip_right": right} if left or right:
            trim = pc.utf8_trim if left and right else pc.utf8_ltrim if left else pc.utf8_rtrim
            return partial(trim, characters=_WHITESPACE)
        case {"type": "Prepend", "prepend": prefix}:
            return partial(_prepend, prefix)
        case {"type": "Replace", "pattern": {"String": text}} if len(text) == 1:
            return _Clusters(spec)
        case {"type": "Replace", "pattern": {"String": text}, "content": content} if text:
            return partial(pc.replace_substring, pattern=text, replacement=content)
        case {"type": "Replace", "pattern": {"Regex": text}, "content": content} if text in _PATTERNS:
            return partial(pc.replace_substring_regex, pattern=text, replacement=content.replace("\\", r"\\"))
    return None


def _prepend(prefix: str, texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """An empty text stays empty."""
    marks, filled = as_texts(["", prefix]), np.diff(text_buffers(texts)[1]) > 0
    return pc.binary_join_element_wise(marks.take(to_arrow(filled.astype(int))), texts, marks[0])


class _Clusters:
    def __init__(self, spec: Spec) -> None:
        from tokenizers.normalizers import NFKD

        self._normalize = parsed("normalizer", dict(spec)).normalizer.normalize_str
        self._decompose = NFKD().normalize_str
        self._bert = spec["type"] == "BertNormalizer"
        self._joins = spec["type"] in _BY_CLUSTER
        if self._bert:  # it decomposes only to strip accents
            self._joins = spec["lowercase"] if spec["strip_accents"] is None else spec["strip_accents"]
        self._table = CharacterTable(self._entry)

    def _entry(self, char: str) -> int:
        normal, flags = self._normalize(char).encode(), _SEEN
        if self._joins:
            # BERT drops control characters first, which brings the marks around one together.
            back = _JOINS_BACK.search(char + self._decompose(char)[0]) or (self._bert and not normal)
            flags |= _BACK * bool(back) | _ON * bool(_JOINS_ON.match(char))
        if len(normal) > min(_MOST_BYTES, _GROWTH * len(char.encode())):
            return flags | _ASK
        return flags | len(normal) << _SIZE_AT | int.from_bytes(normal, "little") << _BYTES_AT

    def __call__(self, texts: pa.LargeStringArray) -> pa.LargeStringArray:
        data, offsets = text_buffers(texts)
        data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
        out, ends = np.empty(_GROWTH * len(data) + 1, np.uint8), np.zeros(len(offsets), np.int64)
        clusters, before = np.empty((len(data) + 1, 3), np.uint32), np.zeros(len(offsets), np.int64)
        _replace(data, offsets, self._table.covering(data), out, ends, clusters, before)
        if not (count := before[-1]):
            return text_array(out, ends)
        around = text_array(data, np.append(clusters[:count, :2], [len(data)] * 2))  # ends in an empty one
        asked = around.take(to_arrow(np.arange(0, 2 * count + 1, 2))).dictionary_encode()
        answers = as_texts(map(self._normalize, asked.dictionary.to_pylist())).take(asked.indices)
        between = text_array(out, np.concatenate([[0], clusters[:count, 2], ends[-1:]]))
        whole = pc.binary_join_element_wise(between, answers, answers[-1])
        return text_array(text_buffers(whole)[0], ends + text_buffers(answers)[1][before])


@kernel
def _replace(
    data: Array, offsets: Array, table: Array, out: Array, ends: Array, clusters: Array, before: Array
) -> None:
    """Replace lone characters. List the other clusters: their start, their end, and their place in `out`."""
    used, count = signed(0), signed(0)
    for text in range(len(offsets) - 1):
        at, end = offsets[text], offsets[text + 1]
        start, place, listed, open = at, used, False, False
        while at < end:
            code, size = character(data, at)
            entry = table[u(code)]
            if entry & 0xFF == _SEEN | 1 << _SIZE_AT and not open:
                out[u(used)] = entry >> _BYTES_AT
                start, place, listed = at, used, False
                at, used = at + size, used + 1
                continue
            joined = at > offsets[text] and (open or entry & _BACK != 0)
            if not joined:
                start, place, listed = at, used, False
            open = entry & _ON != 0 or (open and entry & _BACK != 0)
            at += size
            if joined or entry & _ASK:
                count += not listed
                clusters[count - 1, 0], clusters[count - 1, 1], clusters[count - 1, 2] = start, at, place
                used, listed = place, True
            else:
                for byte in range(entry >> _SIZE_AT & 7):
                    out[u(used)] = entry >> _BYTES_AT + 8 * byte
                    used += 1
        ends[text + 1], before[text + 1] = used, count
