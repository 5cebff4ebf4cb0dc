"""A document's windows, with its spans above their tokens."""

import html
from itertools import groupby
from typing import Any

from ...errors import OptionError
from ...markup import counted, visible
from ...spans.document import Document, MultiSpan, Span, quote_annotation
from ...spans.results import Alignment, Window
from ...spans.tags import text_tokens
from ...tokenizer.loading.load import TokenizerLike, load
from .views import say, show_html, token_boxes, token_label

_GROUP = "display:inline-block;vertical-align:bottom;max-width:100%;margin-top:.4em"
_NAME = "display:block;font:smaller sans-serif;border-bottom:2px solid;margin:0 2px 2px"


def show_windows(
    alignment: Alignment, tokenizer: TokenizerLike, *, windows: int = 6, limit: int = 300
) -> None:
    """Show each window's tokens, with the label and the text of each span above those that it lands on.

    >>> nb.show_windows(tk.align(doc, tok), tok)
    None, window 1 of 1: ...

    Args:
        alignment: What `tk.align` gave.
        tokenizer: The one that it was made with.
        windows: The most windows to show.
        limit: The most tokens to show of each.
    """
    tokenizer = load(tokenizer)
    document, total = alignment.document, len(alignment.windows)
    for number, window in enumerate(alignment.windows[:windows], 1):
        own, ids = text_tokens(window), window.ids[:limit]
        if [tokenizer.pieces[id] for id in window.ids if id < tokenizer.vocab_size] != window.tokens:
            raise OptionError("This alignment was not made with this tokenizer. Align the document again.")
        text = document.text[window.offsets[own[0]][0] : window.offsets[own[:limit][-1]][1]] if own else ""
        caption = f"{document.id}, window {number} of {total:,}: {counted(len(window.offsets), 'token')}"
        caption = visible(caption + f", of which {limit} are shown" * (len(window.offsets) > limit))
        markup, plain, above = [], [], _names(window, document)
        for names, group in groupby(range(len(ids)), above.__getitem__):
            part, title = [ids[index] for index in group], visible(" + ".join(name for _, name in names))
            boxes, pieces = token_boxes(tokenizer, part), "|".join(token_label(tokenizer, id) for id in part)
            heading = f'<b style="{_NAME}"><bdi>{html.escape(title)}</bdi></b>'
            markup.append(f'<span style="{_GROUP}">{heading}{boxes}</span>' if names else boxes)
            plain.append(f"[{title}: {pieces}]" if names else pieces)
        show_html(
            f'<div><b>{html.escape(caption)}</b></div><div dir="auto">{html.escape(visible(text))}</div>'
            f'<div style="font-family:monospace;line-height:1.8;margin-bottom:1em">{"".join(markup)}</div>',
            f"{caption}\n{visible(text)}\n{'|'.join(plain)}",
        )
    if total > windows:
        say(f"The first {windows} of {total:,} windows.")


def _names(window: Window, document: Document) -> list[list[tuple[Any, str]]]:
    above: list[list[tuple[Any, str]]] = [[] for _ in window.offsets]
    for mapping in window.mapping.values():
        for original, converted in mapping.items():
            if isinstance(original, Span | MultiSpan) and isinstance(converted, Span | MultiSpan):
                text = quote_annotation(original, document.text)
                name = f"{original.label or ''} “{text[:60]}{'…' * (len(text) > 60)}”".lstrip()
                for index in {index for pair in converted.slices for index in range(*pair)}:
                    above[index].append((original, name))
    return above
