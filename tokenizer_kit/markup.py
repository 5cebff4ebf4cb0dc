"""Text as HTML and Markdown, for notebooks, reports and objects that show themselves. Text stays text."""

import html
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import regex

from .lazy import pd

_HIDDEN = regex.compile(r"(?! )[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Cn}\p{Z}]")
_MAX_CHARACTERS = 200
_MAX_ROWS = 30


def visible(text: str) -> str:
    r"""`text` with line ends, controls and other unseen characters spelled as in Python (`\n`, `\u200f`)."""
    return _HIDDEN.sub(lambda match: escaped(match[0]), text)


def escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def paragraph(text: str) -> str:
    return f"<p>{html.escape(visible(text))}</p>"


def without_math(markup: str) -> str:
    """The classes keep MathJax 2 and 3 away from dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def table_cells(frame: pd.DataFrame, percent: Sequence[str] = ()) -> list[list[str]]:
    """The column names and then each row, as plain text."""
    names = [visible(str(name)).replace("_", " ") for name in frame.columns]
    return [names] + [
        [_format(value, name, name in percent) for name, value in zip(frame.columns, row, strict=True)]
        for row in frame.itertuples(index=False)
    ]


def table_html(frame: pd.DataFrame, percent: Sequence[str] = ()) -> str:
    sides = _sides(frame)

    def line(tag: str, texts: list[str]) -> str:
        # Right-to-left text must not reorder what stands beside it.
        isolated = (text if text.isascii() else f"<bdi>{text}</bdi>" for text in map(html.escape, texts))
        cell = f'<{tag} style="text-align:{{}};white-space:pre-wrap">{{}}</{tag}>'.format
        return f"<tr>{''.join(map(cell, sides, isolated))}</tr>\n"

    names, *rows = table_cells(frame, percent)
    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', names)}</thead><tbody>{body}</tbody></table>"


def table_markdown(frame: pd.DataFrame, percent: Sequence[str] = ()) -> str:
    return rows_markdown(table_cells(frame, percent), _sides(frame))


def rows_markdown(rows: Iterable[Sequence[str]], sides: Sequence[str]) -> str:
    """Aligned columns in a code block, which reads as well in a terminal as on a page."""
    columns = []
    for side, texts in zip(sides, zip(*rows, strict=True), strict=True):
        width = max(map(len, texts))
        columns.append([text.rjust(width) if side == "right" else text.ljust(width) for text in texts])
    return markdown_block("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def markdown_block(lines: Iterable[str]) -> str:
    """An indented code block: nothing in it is Markdown or HTML, and no text can end it."""
    return "\n".join(f"    {visible(line)}" for line in lines)


def _sides(frame: pd.DataFrame) -> list[str]:
    return ["right" if pd.api.types.is_numeric_dtype(kind) else "left" for kind in frame.dtypes]


def summary_html(name: str, facts: Iterable[str], frame: pd.DataFrame, note: str = "") -> str:
    """How an object shows itself: a line of facts, a table and a note."""
    if len(frame) > _MAX_ROWS:
        note = f"The first {_MAX_ROWS} of {len(frame):,} rows. {note}".strip()
    heading = f"<p><b>{html.escape(name)}</b>: {html.escape(visible(', '.join(facts)))}</p>"
    return without_math(heading + table_html(frame.head(_MAX_ROWS)) + (paragraph(note) if note else ""))


def _format(value: Any, column: str, percent: bool) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return str(value) if column == "id" else f"{value:,}"
    if isinstance(value, Real):
        return f"{value:z.2%}" if percent else f"{value:z,.2f}"
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return visible(text[:_MAX_CHARACTERS]) + "…" * (len(text) > _MAX_CHARACTERS)
