"""A whole annotated data set as one Parquet file, a row for each window."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import InstanceOf

from ..errors import InputError, OptionError, warn
from ..lazy import pd
from ..options import Count, Positive, checked
from ..storage.output import new_file
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.vocabulary import Json
from .align import align_batch
from .document import Document, dumps, position, quote_annotation
from .results import Alignment, report_losses
from .schemes import Scheme, tag_names
from .tags import answer_positions, labels_of, settle_tags, tag_rows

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
_TOKEN_FIELDS = attrgetter("ids", "attention_mask", "special_mask", "sequence_ids", "offsets")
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
    strip: bool = True,
    strict: bool = True,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write the windows of `documents` to the Parquet file `path`. Return a DataFrame of what was lost.

    Documents with a "question" in their metadata get the positions of the answer, and others get tags.
    `max_length`, `stride`, `partition` and `strip` are those of `align`, and `scheme` and `first_piece_only`
    those of `to_tags`.

    Args:
        documents: As `read_annotations` gives them.
        layer: The layer to train on. None is "answers" for questions, and else "entities".
        labels: The labels in order, which fix the tags' ids. None is those that occur, sorted.
        strict: A lost annotation is an error. With False, it is a row of the result.
        overwrite: Replace a file at `path` that holds something else.

    >>> tk.pack_annotations(tok, tk.read_annotations("train.conll"), "train.parquet").empty
    True
    """
    if len(asked := {"question" in each.metadata for each in documents}) != 1:
        raise InputError("Give one or more documents, either all with a question or all without.")
    is_qa, path, tok = asked.pop(), path.expanduser(), load(tok)
    chosen, layer, notes = layer is not None, layer or ("answers" if is_qa else "entities"), []
    filled = {name: items[0] for each in documents for name, items in each.layers.items() if items}
    others = sorted(filled.keys() - {layer, partition})
    if not is_qa and not labels_of(documents, layer) and (labels is None or (others and not chosen)):
        raise InputError(
            f"Every tag would be O: no document has a span in the layer {layer!r}. Other layers: "
            f"{', '.join(others) or 'none'}. Set layer, or give layer and labels if there is none."
        )
    rivals = [name for name in others if position(filled[name]) and name not in ("chunks", "relation_ends")]
    if rivals and not (chosen or is_qa):
        notes.append(f"The tags are of {layer!r}. For those of {' or '.join(map(repr, rivals))}, set layer.")
    if is_qa and (labels is not None or scheme != "bio" or first_piece_only):
        notes.append("Questions get positions, not tags: labels, scheme and first_piece_only do not apply.")
    names = () if is_qa else tag_names(labels_of(documents, layer) if labels is None else labels, scheme)
    if labels is None:
        _check_neighbours(path, layer, names)
    options: Json = {"max_length": max_length, "stride": stride, "partition": partition, "strip": strip}
    about = {"format_version": FORMAT_VERSION, "tokenizer": tok.checksum, "layer": layer, **options}
    about |= {"tag_names": names, "first_piece_only": first_piece_only}
    schema = pa.schema(_COLUMNS | (_POSITIONS if is_qa else _TAGS), {"tokenizer_kit": json.dumps(about)})
    lost, widened, rows = [], 0, []
    with (
        new_file(path, overwrite=overwrite) as file,
        pq.ParquetWriter(file, schema, compression="zstd") as out,
    ):
        for number, alignment in enumerate(align_targets(documents, tok, layer, **options)):
            if is_qa:
                targets: Any = answer_positions(alignment, layer=layer)
            else:
                targets = zip(tag_rows(alignment, layer, alignment.lost, names, scheme, first_piece_only))
            lost.append((alignment.document, alignment.lost))
            widened += sum(each.layer == layer and not each.predicted for each in alignment.widened)
            for window, target in zip(alignment.windows, targets, strict=True):
                id = None if window.id is None else str(window.id)
                rows.append((number, id, *_TOKEN_FIELDS(window), dumps(window.layers), *target))
            if len(rows) >= _BATCH or number == len(documents) - 1:
                out.write_table(pa.table(list(zip(*rows, strict=True)) or [[]] * len(schema), schema=schema))
                rows = []
        report_losses(lost, strict, False)
    table = []
    for document, misfits in lost:
        for each in misfits:
            item, text = each.annotation, quote_annotation(each.annotation, document.text)
            table.append((document.id, each.layer, item.label, text, each.reason, each.why, dumps(item)))
    if table:
        notes.append(f"Annotations lost: {len(table):,}. The result lists them.")
    if widened:
        notes.append(f"Spans widened to whole tokens: {widened:,}. tk.annotation_fit lists them.")
    if notes:
        warn(" ".join(notes))
    return pd.DataFrame(table, columns=["id", "layer", "label", "text", "reason", "why", "annotation"])


def _check_neighbours(path: Path, layer: str, names: tuple[str, ...]) -> None:
    """The splits of a data set lie side by side, and a small one may lack a label."""
    ours = [tag[2:] for tag in names if tag[0] == "B"]
    for other in sorted(set(path.parent.glob("*.parquet")) - {path}):
        about = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            about = json.loads(pq.read_schema(other).metadata[b"tokenizer_kit"])
        theirs = [tag[2:] for tag in about.get("tag_names", ()) if tag[0] == "B"]
        if about.get("layer") == layer and theirs[: len(ours)] != ours[: len(theirs)]:
            raise OptionError(
                f"The tag ids of {path} would mean other labels than those of {other.name} beside it. "
                f"Give both the same, as in labels={list(dict.fromkeys(theirs + ours))}."
            )


def align_targets(
    documents: Sequence[Document], tok: Tokenizer, layer: str | None = None, **options: Any
) -> Iterator[Alignment]:
    """Align each document with its own question. `lost` also lists the spans that tags cannot hold."""
    for start in range(0, len(documents), _BATCH):
        batch = list(documents[start : start + _BATCH])
        questions = [each.metadata.get("question") for each in batch]
        for each in align_batch(batch, tok, question=questions, strict=False, warn=False, **options):
            if "question" not in each.document.metadata and (layer or "entities" in each.document.layers):
                each.lost += settle_tags(each, layer or "entities")[0]
            yield each
