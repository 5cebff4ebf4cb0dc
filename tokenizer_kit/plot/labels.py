"""Users' names as labels: in a font that has their characters, short, and never two alike."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any
from unicodedata import east_asian_width

import pandas as pd
from matplotlib import font_manager, rcParams
from noto_cjk_sans_jp_regular import FONT_PATH

from ..markup import escaped, visible

# The first ships with matplotlib. The second has Chinese and Korean too, despite its name.
_OWN_FONTS = ["DejaVu Sans", "Noto Sans CJK JP"]
font_manager.fontManager.addfont(str(FONT_PATH))


def font_families(text: str) -> list[str]:
    """The user's fonts, then the kit's, then those of the system that have the rest of `text`."""
    families = list(dict.fromkeys([*rcParams["font.family"], *_OWN_FONTS]))
    missing = {ord(each) for each in text if not each.isascii()}
    missing = missing.difference(*map(_glyphs, families)) if missing else missing
    for family in _system_families() if missing else ():
        if missing and not missing.isdisjoint(_glyphs(family)):
            missing -= _glyphs(family)
            families.append(family)
    return families


def spell_label(text: str) -> str:
    """A character that no font has is spelled as its escape, never drawn as an empty box."""
    if (text := visible(text)).isascii():
        return text
    fonts = list(map(_glyphs, font_families(text)))
    return "".join(each if any(ord(each) in font for font in fonts) else escaped(each) for each in text)


def short_label(value: Any, most: int = 36) -> str:
    """`value` in about `most` letters' width. A wide character counts for two."""
    text = spell_label(str(value))
    most = most * len(text) // max(len(text) + sum(east_asian_width(each) == "W" for each in text), 1)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def short_labels(names: Iterable[Any], most: int = 36) -> list[str]:
    """Names that would look alike once they are shortened get a number."""
    labels = [short_label(name, most) for name in names]
    counts = Counter(labels)
    return [f"{label} #{at}" if counts[label] > 1 else label for at, label in enumerate(labels, 1)]


def number_repeats(names: pd.Series, *within: pd.Series) -> pd.Series:
    """A name that comes again with the same values of `within`, as in joined results, gets " (2)"."""
    copies = names.groupby([names, *within]).cumcount() + 1
    return names.where(copies == 1, names + " (" + copies.astype(str) + ")")


def count_sources(rows: pd.DataFrame) -> str:
    """The name of the one source of a result's `rows`, or else their number."""
    sources = rows["source"].unique()
    return short_label(sources[0]) if len(sources) == 1 else f"{len(sources):,} sources"


@cache
def _system_families() -> list[str]:
    """Those with a regular weight, sans-serif first. matplotlib's stored list lacks newer fonts."""
    manager = font_manager.fontManager
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}):
        with suppress(OSError, RuntimeError, NotImplementedError):  # a font of bitmaps, or a damaged one
            manager.addfont(path)
    # "Last Resort" draws one box for all the characters of a script.
    names = {font.name for font in manager.ttflist if font.weight == 400 and "Resort" not in font.name}
    return sorted(names, key=lambda name: ("Sans" not in name, name))


def _glyphs(family: str) -> frozenset[int]:
    return _read_glyphs(font_manager.findfont(font_manager.FontProperties(family=[family])))


@cache
def _read_glyphs(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())
