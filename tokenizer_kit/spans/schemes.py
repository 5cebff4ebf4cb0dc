"""The spelling of tags, the spans that a row of them stands for, and which columns of a file hold them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, TypeVar

from ..errors import InputError
from .document import Range, Span

Scheme: TypeAlias = Literal["bio", "bilou"]
Tag: TypeAlias = tuple[str, str | None]
_TAG = re.compile(r"O|[BILUES](-.+)?|M-.+", re.DOTALL)
K = TypeVar("K")
BLANK = ("", "_", "-")
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
_STACKED = re.compile(r"[|,;][BILUES]-")
# A tag that is only spelled otherwise, such as B_PER or PER-B, is no IO label.
_IO_LABEL = re.compile(r"(?![BILUESM][-_]|.*[-_][BI]$)[^\W\d]\S+", re.IGNORECASE)


def is_tag(name: str) -> bool:
    return isinstance(name, str) and bool(_TAG.fullmatch(name))


def tag_of(name: str) -> Tag:
    """The prefix and the label. IOBES's E and S are BILOU's L and U, and BMES's M is I."""
    if not is_tag(name := "O" if name in BLANK else name):
        raise InputError(f"{name!r:.80} is not a tag. A tag is O, or B, I, L, U, E or S with -LABEL.")
    if _STACKED.search(name):
        raise InputError(f"{name!r:.80} is several tags. Give each layer a column of its own.")
    return {"E": "L", "S": "U", "M": "I"}.get(name[0], name[0]), name[2:] or None


def prefix_labels(cells: Sequence[str]) -> Sequence[str]:
    """IO labels, such as PER, as tags. Beside other tags they are mistakes, and stay as they are."""
    if any(is_tag(cell) for cell in set(cells) - {"O"}):
        return cells
    return [f"I-{cell}" if cell != "O" and _IO_LABEL.fullmatch(cell) else cell for cell in cells]


def tag_name(prefix: str, label: str | None) -> str:
    return f"{prefix}-{label}" if label else prefix


def tag_names(labels: Iterable[str | None], scheme: Scheme) -> tuple[str, ...]:
    prefixes = "BI" if scheme == "bio" else "BILU"
    return ("O", *dict.fromkeys(tag_name(prefix, label) for label in labels for prefix in prefixes))


def prefixes_of(length: int, scheme: Scheme) -> str:
    if scheme == "bio":
        return "B" + "I" * (length - 1)
    return "U" if length == 1 else "B" + "I" * (length - 2) + "L"


def spans_of(tags: Iterable[Tag]) -> list[Span]:
    """An I or L with no span to continue starts one, as in IOB1 and in conlleval."""
    found: list[Span] = []
    is_open = False
    for position, (prefix, label) in enumerate(tags):
        if prefix in "IL" and is_open and found[-1].label == label:
            found[-1] = Span(found[-1].start, position + 1, label)
        elif prefix != "O":
            found.append(Span(position, position + 1, label))
        is_open = prefix in "BI"
    return found


def holds_tags(cells: Iterable[str]) -> bool:
    """Half will do, so that a mistyped tag is an error and does not hide its column."""
    filled = [is_tag(cell) for cell in cells if cell not in BLANK]
    return 2 * sum(filled) >= len(filled) > 0


def chunk_columns(columns: Mapping[K, Iterable[str]]) -> list[K]:
    """Those that mark phrases, as CoNLL-2003 has beside its entities. The last column never counts."""
    phrases = {
        key: [cell[2:] in _PHRASES for cell in cells if is_tag(cell) and cell != "O"]
        for key, cells in columns.items()
    }
    return [key for key in list(columns)[:-1] if 2 * sum(phrases[key]) > len(phrases[key])]


def word_spans(tags: Iterable[Tag], offsets: Sequence[Range]) -> list[Span]:
    return [Span(offsets[span.start][0], offsets[span.end - 1][1], span.label) for span in spans_of(tags)]
