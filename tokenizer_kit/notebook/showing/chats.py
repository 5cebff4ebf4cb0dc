"""Shows what a model learns from packed chats."""

import html

import pyarrow.parquet as pq

from ...packing.packed import Packed
from ...tokenizer.loading.load import TokenizerLike, load
from .views import show_html, token_label

_LEARNED = '<u style="background:rgba(0,158,115,.35)">{}</u>'  # A code host strips the colour, but no <u>.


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
