"""A whole annotated data set as one Parquet file, a row for each window."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import InstanceOf

from ..errors import InputError, OptionError, warn
from ..lazy import pd
from ..options import Count, Positive, checked
from ..storage.files import atomic
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .align import align_batch
from .document import (
    Annotation,
    Document,
    Label,
    MultiSpan,
    Relation,
    Span,
    annotation_record,
    layers_record,
    name_of,
)
from .results import Alignment, Lost
from .schemes import Scheme, tag_names
from .tags import answer_positions, labels_of, settle, tag_rows

FORMAT_VERSION = 1
_BATCH = 512
_COLUMNS = {
    "document": pa.int64(),
    "id": pa.string(),
    "input_ids": pa.list_(pa.int32()),
    "attention_mask": pa.list_(pa.int8()),
    "special_tokens_mask": pa.list_(pa.int8()),
    "sequence_ids": pa.list_(pa.int8()),
    "offset_mapping": pa.list_(pa.list_(pa.int64())),
    "layers": pa.string(),
}
_TAGS = {"labels": pa.list_(pa.int32())}
_POSITIONS = {"start_positions": pa.int32(), "end_positions": pa.int32()}


@checked
def pack_annotations(
    tok: TokenizerLike,
    documents: list[InstanceOf[Document]],
    path: Path,
    *,
    layer: str | None = None,
    labels: Sequence[str | None] | None = None,
    scheme: Scheme = "bio",
    first_piece_only: bool = False,
    max_length: Positive | None = None,
    stride: Count = 0,
    partition: str | None = None,
    strip: bool = False,
    strict: bool = True,
) -> pd.DataFrame:
    """Write the windows of `documents` to the Parquet file `path`. Return a DataFrame of what was lost.

    Documents with a "question" in their metadata get the positions of the answer, and others get tags.

    Args:
        tok: Anything that `load` takes.
        documents: As `read_annotations` gives them.
        path: The file to write.
        layer: The layer to train on. None is "answers" for questions, and else "entities".
        labels: The labels in order, which fix the tags' ids. None is those that occur, sorted.
        scheme: "bio" or "bilou".
        first_piece_only: Give a word's later pieces -100.
        max_length: Tokens in a window, special ones included. None is no limit.
        stride: Tokens that neighbouring windows share.
        partition: A layer whose spans are tokenized one by one.
        strip: Trim whitespace from spans first.
        strict: A lost annotation is an error. With False, it is a row of the result.
    """
    if not documents:
        raise OptionError("`documents` is a list of one Document or more, as read_annotations returns it.")
    asked = {"question" in each.metadata for each in documents}
    if len(asked) > 1:
        raise InputError("Only some of the documents have a question. Write the two kinds to two files.")
    is_qa, path, tok = asked.pop(), path.expanduser(), load(tok)
    if path.is_dir():
        raise OptionError(f"{path} is a folder. Name a file, such as {path / 'train.parquet'}.")
    chosen, layer = layer is not None, layer or ("answers" if is_qa else "entities")
    notes = [] if is_qa else _check_layer(documents, layer, chosen, labels is not None, partition)
    if is_qa and (labels is not None or scheme != "bio" or first_piece_only):
        notes.append("Questions get positions, not tags: labels, scheme and first_piece_only do not apply.")
    names = () if is_qa else tag_names(labels_of(documents, layer) if labels is None else labels, scheme)
    options: dict[str, Any] = {
        "max_length": max_length,
        "stride": stride,
        "partition": partition,
        "strip": strip,
    }
    about = {"format_version": FORMAT_VERSION, "tokenizer": tok.checksum, "layer": layer, **options}
    about |= {"tag_names": names, "first_piece_only": first_piece_only}
    schema = pa.schema(_COLUMNS | (_POSITIONS if is_qa else _TAGS), {"tokenizer_kit": json.dumps(about)})
    lost: list[tuple[Document, Lost]] = []
    widened: list[str] = []
    with atomic(path) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        rows: list[dict[str, Any]] = []
        for number, alignment in enumerate(aligned(documents, tok, **options)):
            missing, targets = list(alignment.lost), list[dict[str, Any]]()
            if is_qa:
                targets += (
                    dict(zip(_POSITIONS, pair, strict=True))
                    for pair in answer_positions(alignment, layer=layer)
                )
            else:
                settled = settle(alignment, layer)
                tags = tag_rows(alignment, layer, settled, names, scheme, first_piece_only)
                targets += ({"labels": row} for row in tags)
                missing += settled.refused
            gone, text = {each.annotation for each in missing if each.layer == layer}, alignment.document.text
            widened += (
                f"{quoted(each.annotation, text)!r:.60} to {quoted(each.covered, text)!r:.60}"
                for each in alignment.widened
                if each.layer == layer and not each.predicted and each.annotation not in gone
            )
            if strict and missing:
                listed = "; ".join(f"{each.annotation}: {each.reason}" for each in missing[:5])
                raise InputError(
                    f"{name_of(alignment.document)} loses {len(missing):,} of its annotations ({listed}). "
                    "Pass strict=False to write the rest and get a table of what is lost."
                )
            lost += ((alignment.document, each) for each in missing)
            rows += _rows(number, alignment, targets)
            if len(rows) >= _BATCH or number == len(documents) - 1:
                writer.write_table(pa.Table.from_pylist(rows, schema))
                rows = []
    if lost:
        notes.append(f"Annotations lost: {len(lost):,}. The result lists them.")
    if widened:
        notes.append(
            f"Spans widened to whole tokens: {len(widened):,}, such as {widened[0]}. tk.align lists them."
        )
    if notes:
        warn(" ".join(notes))
    return lost_table(lost)


def _check_layer(
    documents: list[Document], layer: str, chosen: bool, has_labels: bool, partition: str | None
) -> list[str]:
    """Refuse a data set that would be all O, and name the layers of spans that get no tags."""
    filled = {name: items[0] for each in documents for name, items in each.layers.items() if items}
    others = [name for name in filled if name not in (layer, partition)]
    if not labels_of(documents, layer) and (not has_labels or (others and not chosen)):
        fields = {key for each in documents for key in each.metadata}
        raise InputError(
            f"Every tag would be O: no document has a span in the layer {layer!r}. Other layers: "
            f"{', '.join(others) or 'none'}. Other fields: {', '.join(sorted(fields)) or 'none'}. "
            "Set layer to one with spans, or give both layer and labels if the texts truly have none."
        )
    rivals = [name for name in others if isinstance(filled[name], Span | MultiSpan)]
    if chosen or not (rivals := [name for name in rivals if name not in ("chunks", "relation_ends")]):
        return []
    return [f"The tags are those of {layer!r}. For those of {' or '.join(map(repr, rivals))}, set layer."]


def aligned(documents: Sequence[Document], tok: Tokenizer, **options: Any) -> Iterator[Alignment]:
    """Each document, leniently and with its own question. The caller reports what is lost."""
    for start in range(0, len(documents), _BATCH):
        batch = documents[start : start + _BATCH]
        questions = [each.metadata.get("question") for each in batch]
        yield from align_batch(batch, tok, question=questions, strict=False, warn=False, **options)


def _rows(number: int, alignment: Alignment, targets: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for window, target in zip(alignment.windows, targets, strict=True):
        yield target | {
            "document": number,
            "id": None if window.id is None else str(window.id),
            "input_ids": window.ids,
            "attention_mask": window.attention_mask,
            "special_tokens_mask": window.special_mask,
            "sequence_ids": window.sequence_ids,
            "offset_mapping": window.offsets,
            "layers": json.dumps(layers_record(window.layers)),
        }


def quoted(item: Annotation, text: str) -> str:
    if isinstance(item, Relation):
        return f"{quoted(item.head, text)} → {quoted(item.tail, text)}"
    return "" if isinstance(item, Label) else " ".join(text[start:end] for start, end in item.slices)


def lost_table(lost: Sequence[tuple[Document, Lost]]) -> pd.DataFrame:
    rows = []
    for document, each in lost:
        item = each.annotation
        text = quoted(item, document.text)
        rows.append(
            (document.id, each.layer, item.label, text, each.reason, json.dumps(annotation_record(item)))
        )
    return pd.DataFrame(rows, columns=["id", "layer", "label", "text", "reason", "annotation"])
