"""Sentences, tables and tokens as HTML. Text stays text, and colours suit light and dark themes alike."""

import html
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
import regex
from IPython import get_ipython
from IPython.display import display

from ...corpus.corpus import Corpus, chunks
from ...errors import OptionError
from ...evaluation.statistics import telling_digits
from ...markup import counted, paragraph, table_cells, table_html, visible, without_math
from ...packing.packed import Packed
from ...spans.document import Document, MultiSpan, Span, quote_annotation
from ...spans.results import Alignment, Window
from ...spans.tags import text_tokens
from ...tokenizer.base import Tokenizer
from ...tokenizer.loading.load import TokenizerLike, load
from ...tokenizer.vocabulary import readable
from ..provenance import refuse_outdated

# Translucent, under the theme's own text colour.
_TINTS = ("86,180,233", "230,159,0", "0,158,115", "204,121,167")
_TOKEN = "padding:1px 2px;border-radius:3px;white-space:pre-wrap;background:rgba({},.35)"
# A code host strips every style, which takes the colours away and brings this out.
_EDGE = '<span style="display:none">│</span>'
_BYTE_NAME = regex.compile(r"&lt;0x[0-9A-F]{2}&gt;")
_LEARNED = '<u style="background:rgba(0,158,115,.35)">{}</u>'  # A code host strips the colour, but no <u>.
_GROUP = "display:inline-block;vertical-align:bottom;max-width:100%;margin-top:.4em"
_NAME = "display:block;font:smaller sans-serif;border-bottom:2px solid;margin:0 2px 2px"


def show_output(plain: str, others: dict[str, Any], **more: Any) -> None:
    refuse_outdated()
    # Outside a notebook, IPython would print the whole bundle.
    display(others | {"text/plain": plain} if get_ipython() else plain, raw=True, **more)


def show_html(markup: str, plain: str, also: dict[str, Any] | None = None) -> None:
    show_output(plain, {"text/html": without_math(markup), **(also or {})})


def say(*sentences: str) -> None:
    """Show each of `sentences` as a paragraph of plain text.

    >>> nb.say("It costs <b>$5</b>.")
    It costs <b>$5</b>.
    """
    if sentences:
        show_html("".join(map(paragraph, sentences)), "\n".join(map(visible, sentences)))


def table(
    frame: pd.DataFrame | pd.Series, *, rows: int = 30, percent: Sequence[str] = (), note: str = ""
) -> None:
    """Show the first `rows` of a DataFrame or a Series, and say how many are left out.

    The index is shown unless it only numbers the rows. A column named `share`, and those in `percent`, are
    shown as percentages. One that has `_low` and `_high` columns is shown with its interval.

    >>> nb.table(corpus.summary().groupby("source")["files"].sum())
    source files code 1 news 1
    """
    frame, percent = _flatten(frame), ("share", *percent)
    if len(frame) > rows:
        note = f"The first {rows:,} of {len(frame):,} rows. {note}".strip()
    if frame.empty:
        return say(note or "None.")
    frame = _with_intervals(frame.head(rows), percent)
    plain = "\n".join([*map("\t".join, table_cells(frame, percent)), note]).strip()
    show_html(table_html(frame, percent) + (paragraph(note) if note else ""), plain)


def _flatten(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A frame with one row of column names, whose index is among its columns if it says anything."""
    numbered = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    if isinstance(frame, pd.Series):
        frame, numbered = frame.to_frame("value" if frame.name is None else frame.name), False
    frame = frame.reset_index(drop=numbered, allow_duplicates=True)
    names = (" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in frame)
    return frame.set_axis(list(names), axis="columns")


def _with_intervals(frame: pd.DataFrame, percent: Sequence[str]) -> pd.DataFrame:
    for name in list(frame):
        columns = [name, f"{name}_low", f"{name}_high"]
        if all(each in frame and pd.api.types.is_float_dtype(frame[each]) for each in columns):
            values = frame[columns].to_numpy(float) * (100 if name in percent else 1)
            digits = telling_digits(values[:, 1], values[:, 2], 1 if name in percent else 2)
            cell = f"{{:z,.{digits}f}}{'%' * (name in percent)}".format
            texts = [
                cell(value) + f" ({cell(low)} to {cell(high)})" * bool(high - low > 1e-12)
                for value, low, high in values
            ]
            frame = frame.drop(columns=columns[1:])
            frame[name] = pd.Series(texts, frame.index).where(frame[name].notna())
    return frame


def tokens(tokenizer: TokenizerLike, text: str, *, title: str = "", limit: int = 500) -> None:
    """Show `text` as coloured tokens. A space is ▁, and byte and unknown pieces are outlined.

    >>> nb.tokens(tok, "é", title="ours")
    ours: 2 tokens <0xC3>|<0xA9>
    """
    show_html(*token_view(load(tokenizer), text, title, limit))


def as_text(tokenizer: TokenizerLike, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame`, which has the columns `id` and `piece`, with byte-level pieces as the text they stand for.

    >>> shown = nb.as_text(tok, tok.inspect("Hello"))
    """
    return frame.assign(piece=list(map(load(tokenizer).show_piece, frame["id"])))


def pieces_holding(tokenizer: TokenizerLike, search: str) -> pd.DataFrame:
    """The rows of the vocabulary whose text holds `search`, in any letter case. ▁ counts as a space.

    If no text does, those whose stored spelling does, such as `Ġthe` or `##ing`.

    >>> nb.pieces_holding(tok, "<eos>")["piece"].tolist()
    ['<eos>']
    """
    tokenizer = load(tokenizer)
    vocabulary, wanted = tokenizer.vocabulary(), search.replace("▁", " ").casefold()
    texts = (data.decode(errors="surrogateescape") for data in tokenizer.all_piece_bytes)
    found = vocabulary[[wanted in (text or tokenizer.pieces[id]).casefold() for id, text in enumerate(texts)]]
    return found if len(found) else vocabulary[vocabulary["piece"].str.contains(search, regex=False)]


def token_view(tokenizer: Tokenizer, text: str, title: str, limit: int = 500) -> tuple[str, str]:
    """The captioned tokens of `text`, as HTML and as plain text."""
    ids = tokenizer.encode(text)
    caption = f"{visible(title)}: " * bool(title) + counted(len(ids), "token")
    if tokenizer.unk_id in ids:
        caption += f" ({ids.count(tokenizer.unk_id):,} unknown)"
    caption += f", of which the first {limit:,} are shown" if len(ids) > limit else ""
    block = (
        'dir="auto" style="font-family:monospace;line-height:1.8;overflow-wrap:anywhere;margin-bottom:1em"'
    )
    boxes = token_boxes(tokenizer, ids[:limit])
    markup = f"<div><b>{html.escape(caption)}</b></div><div {block}>{boxes}</div>"
    return markup, f"{caption}\n{'|'.join(token_label(tokenizer, id) for id in ids[:limit])}"


def token_boxes(tokenizer: Tokenizer, symbols: Sequence[int | str], marked: int | None = None) -> str:
    """A box for each id, or for a character that has none. The one at position `marked` stands out."""
    boxes = []
    for position, symbol in enumerate(symbols):
        # Beside right-to-left letters, a byte's name would be torn apart.
        label = _BYTE_NAME.sub(r"<bdi>\g<0></bdi>", html.escape(token_label(tokenizer, symbol)))
        style, hover, data = _TOKEN.format(_TINTS[position % len(_TINTS)]), "no id", b""
        if isinstance(symbol, int):
            data = tokenizer.piece_bytes(symbol)
            hover = f"id {symbol}, bytes {data.hex(' ').upper() or 'none'}"
            if tokenizer.piece_kinds[symbol] in ("byte", "unknown"):
                style += ";outline:1px dashed;outline-offset:-1px"
        if position == marked:
            label = f"<b><u>{label}</u></b>"
        ending = "<br>" if b"\n" in data else "<wbr>"
        boxes.append(f'<span title="{hover}" style="{style}">{label}</span>{_EDGE}{ending}')
    return "".join(boxes)


def token_label(tokenizer: Tokenizer, symbol: int | str) -> str:
    """A byte-level model spells " é" as "ĠÃ©", so the pieces of a BPE model are shown as their text."""
    if isinstance(symbol, str):
        text = symbol
    elif tokenizer.model_type == "bpe" and (data := tokenizer.piece_bytes(symbol)):
        is_byte = tokenizer.piece_kinds[symbol] == "byte"
        text = f"<0x{data[0]:02X}>" if is_byte else readable(data)
    else:
        text = tokenizer.pieces[symbol]
    return visible(text).replace(" ", "▁")


def caveats(corpus: Corpus) -> None:
    """Say what is easily missed about a corpus: the columns read, files passed over, no held-out text.

    >>> nb.caveats(tk.ingest("book.txt", held_out=0))
    No document is held out...
    """
    for columns in filter(None, dict.fromkeys(corpus.text_columns.values())):
        names = [source for source, read in corpus.text_columns.items() if read == columns]
        which = ", ".join(names) if len(names) <= 10 else counted(len(names), "source")
        noun = "columns" if len(columns) > 1 else "column"
        say(f"The text of {which} was read from the {noun} {', '.join(map(repr, columns))}.")
    if unread := corpus.skipped().query("reason == 'unknown extension'")["count"].sum():
        say(
            f"Not read, for an unknown extension: {counted(unread, 'file')}. To read such files as text, "
            'name them in `source`, as in {"prose": "docs", "code": "src/**/*.py"}.'
        )
    if not any(len(chunk.table([])) for chunk in chunks(corpus, "held_out")):
        say("No document is held out. Raise `held_out`, or cut text files into documents with `text_unit`.")


def files(*folders: str | Path | None) -> None:
    """Say what each folder holds. One inside the current folder is named relative to it.

    >>> nb.files("translations")
    The folder translations holds eng.txt, nob.txt.
    """
    for folder in filter(None, folders):
        names = sorted(child.name for child in Path(folder).expanduser().glob("[!.]*"))
        more = " and more" * (len(names) > 12)
        say(f"The folder {short_path(folder)} holds {', '.join(names[:12])}{more}.")


def short_path(path: str | Path) -> Path:
    full = Path(path).expanduser().resolve()
    return full.relative_to(Path.cwd()) if full.is_relative_to(Path.cwd()) else full


def learned_tokens(tokenizer: TokenizerLike, packed: Packed, *, limit: int = 1500) -> None:
    """Show the first chat in the files of `pack_chats`, with the tokens that have loss in colour.

    >>> chats = tk.pack_chats(tok, [{"prompt": "Hi", "completion": "a"}], "sft", chat_template="chatml")
    >>> nb.learned_tokens(tok, chats)
    The first chat has ... tokens...[a]...
    """
    tok, shards = load(tokenizer), packed.manifest["shards"]
    with pq.ParquetFile(packed.folder / (shards["train"] or shards["val"])[0]["name"]) as file:
        [row] = next(file.iter_batches(1)).to_pylist()
    size, boxes, plain = row.get("seq_lengths", [len(row["labels"])])[0], [], []
    for id, label in zip(row["input_ids"][: min(size, limit)], row["labels"], strict=False):
        text, ending = token_label(tok, id), "<br>" if b"\n" in tok.piece_bytes(id) else "<wbr>"
        boxes.append((_LEARNED if label >= 0 else "{}").format(html.escape(text)) + ending)
        plain.append(f"[{text}]" if label >= 0 else text)
    caption = f"The first chat has {size:,} tokens. Those with loss are underlined and green."
    caption += f" The first {limit:,} are shown." * (size > limit)
    block = f'<div style="font-family:monospace;overflow-wrap:anywhere">{"".join(boxes)}</div>'
    show_html(f"<p>{caption}</p>{block}", f"{caption}\n{''.join(plain)}")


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
