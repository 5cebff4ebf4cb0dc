"""`pack_retrieval`: a retrieval collection to the fixed-length records of ANCE and SEED-Encoder."""

import json
import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from ..errors import InputError, OptionError
from ..options import Count, Positive, checked
from ..storage.arrays import Array, to_arrow
from ..storage.files import checksum
from ..storage.jobs import Job, run_output
from ..storage.manifests import Manifest
from ..storage.progress import progress
from ..storage.shards import map_shards
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.losses import losses, warn_of_losses
from ..tokenizer.validity import record_tokenizer
from .collections import BLOCK_LINES, Block, CollectionFile
from .encoder import Encoded, RecordEncoder
from .ids import Ids, judged_rows, parquet_map, pickled_map, scan_ids
from .records import CUTS, ID_MAP, KIND, LENGTHS, PASSAGES, QRELS, QUERIES, Records, open_records

Limit = Annotated[int, Field(gt=0, le=1 << 20)]

_SPLIT_NAME = re.compile(r"\w[\w.-]{0,99}")
BLOCK_TOKENS = 1 << 22
CHECKPOINT_BYTES = 1 << 25
_CHARACTERS, _CHARACTERS_A_TOKEN = 10_000, 16


@dataclass
class Part:
    """One file of records. `kept` has the rows of its input that it takes, in order; None is all.

    Queries may have `judged`, their qrels in rows, and `absent` counts the judgements that were skipped.
    """

    name: str
    ids: Ids
    limit: int
    split: str = ""
    kept: Array | None = None
    judged: Array | None = None
    absent: int = 0

    def names(self) -> pa.LargeStringArray:
        return self.ids.names if self.kept is None else self.ids.names.take(to_arrow(self.kept))

    def numbers(self) -> Array:
        """The ids that records and pickles hold: the input's if those are numbers, else the row numbers."""
        if self.ids.numbers is None:
            return np.arange(len(self.names()), dtype=np.uint64)
        return self.ids.numbers if self.kept is None else self.ids.numbers[self.kept]


@checked
def pack_retrieval(
    tok: TokenizerLike,
    folder: str | Path,
    *,
    passages: str | Path | None = None,
    documents: str | Path | None = None,
    queries: dict[str, str | Path] | None = None,
    qrels: dict[str, str | Path] | None = None,
    max_seq_length: Limit = 128,
    max_query_length: Limit = 64,
    max_doc_character: Positive | None = None,
    pad_id: Count | None = None,
    lowercase: bool = False,
    separator: str | None = None,
    keep_end_token: bool = True,
    with_ids: bool = False,
    repair_encoding: bool = False,
    skip_absent_ids: bool = False,
    overwrite: bool = False,
    threads: Positive | None = None,
) -> Records:
    """Write fixed-length records of a collection and its queries, and return them as `Records`.

    Inputs are MS MARCO's TSV or BEIR's JSON Lines, plain or compressed. An interrupted run resumes, and a
    finished one is not repeated.

    >>> tk.pack_retrieval(tok, "records", passages="collection.tsv", queries={"dev": "queries.dev.tsv"})
    <Records: ... passages, ... dev queries>

    Args:
        tok: Anything that `load` takes.
        folder: Where the files go.
        passages: A file of ids and texts.
        documents: In place of `passages`, a file of ids, URLs, titles and bodies.
        queries: A file of ids and texts for each split, such as `{"dev": "queries.dev.tsv"}`.
        qrels: A file of judgements for some of those splits, which then keep only their judged queries.
        max_seq_length: The tokens in the record of a passage or document.
        max_query_length: The tokens in the record of a query.
        max_doc_character: The characters of a passage or document that are encoded. None is 10,000, and
            more wherever the record has room for more.
        pad_id: In place of the tokenizer's own.
        lowercase: Lower-case the text first.
        separator: Text that joins a document's fields, in place of the separator token. Spellings of
            control tokens then count as those tokens, as in older caches.
        keep_end_token: False truncates with a plain cut.
        with_ids: Start each record with its id.
        repair_encoding: Undo double-encoded UTF-8.
        skip_absent_ids: Leave out, and count, judgements of an id that the files lack.
        overwrite: Write to a folder that holds other files or other packed output.
        threads: By default, all cores.
    """
    if (where := passages or documents) is None or (passages and documents):
        raise OptionError("Give either passages (id, text) or documents (id, url, title, body).")
    source = CollectionFile.at(where, "documents" if documents else "passages")
    query_files = {split: CollectionFile.at(path, "queries") for split, path in (queries or {}).items()}
    qrel_files = {split: CollectionFile.at(path, "qrels") for split, path in (qrels or {}).items()}
    _check_splits(list(query_files), list(qrel_files))
    outputs = [PASSAGES, *map(QUERIES.format, query_files), *map(QRELS.format, qrel_files)]
    _spare_inputs([source, *query_files.values(), *qrel_files.values()], Path(folder).expanduser(), outputs)
    tokenizer = load(tok)
    limits = {"max_seq_length": max_seq_length, "max_query_length": max_query_length}
    options: dict[str, Any] = {
        **_special_ids(tokenizer, pad_id, limits),
        "separator": _separator_id(tokenizer) if documents and separator is None else separator,
        "max_doc_character": max_doc_character or max(_CHARACTERS, _CHARACTERS_A_TOKEN * max_seq_length),
        "lowercase": lowercase,
        "keep_end_token": keep_end_token,
        "with_ids": with_ids,
        "repair_encoding": repair_encoding,
    }

    query_ids = {split: scan_ids(file, threads) for split, file in query_files.items()}
    collection = scan_ids(source, threads)
    if max_doc_character is None and collection.longest_line > options["max_doc_character"]:
        options["fills_records"] = True
    parts = [Part(PASSAGES, collection, max_seq_length)]
    for split, ids in query_ids.items():
        part = Part(QUERIES.format(split), ids, max_query_length, split)
        if split in qrel_files:
            part.judged, part.absent = judged_rows(qrel_files[split], ids, collection, skip_absent_ids)
            part.kept, part.judged[:, 0] = np.unique(part.judged[:, 0], return_inverse=True)
        parts.append(part)

    settings = {
        "tokenizer": tokenizer.checksum,
        source.role: collection.digest,
        "queries": {split: ids.digest for split, ids in query_ids.items()},
        "qrels": {split: checksum(file.file.path) for split, file in qrel_files.items()},
        **limits,
        **options,
    }
    build = partial(_write_collection, RecordEncoder(tokenizer, **options), parts, threads)
    warn_of_losses(run_output(folder, KIND, settings, build, overwrite=overwrite))
    return open_records(folder)


def _check_splits(splits: list[str], judged: list[str]) -> None:
    if not all(map(_SPLIT_NAME.fullmatch, splits)) or len(set(map(str.lower, splits))) < len(splits):
        raise OptionError(f"The splits {splits!r:.80} cannot name files. Give distinct, plain words.")
    if alone := [split for split in judged if split not in splits]:
        raise OptionError(f"qrels has the split {alone[0]!r}, and queries does not. Give its queries too.")


def _spare_inputs(inputs: list[CollectionFile], folder: Path, outputs: list[str]) -> None:
    for given, name in product(inputs, outputs):
        if (folder / name).exists() and (folder / name).samefile(given.file.path):
            raise OptionError(f"{name} would replace the input {given.file.path}. Choose another folder.")


def _special_ids(tok: Tokenizer, pad_id: int | None, limits: dict[str, int]) -> dict[str, Any]:
    """The pad id, and what the tokenizer's template puts on each side, else its BOS or EOS, else nothing."""
    before, _, after = tok.frame(False)
    start = before or (() if tok.bos_id is None else (tok.bos_id,))
    end = after or (() if tok.eos_id is None else (tok.eos_id,))
    for name, limit in limits.items():
        if limit <= (count := len(start) + len(end)):
            raise OptionError(f"{name}={limit} leaves no room beside special tokens. Give over {count}.")
    if (pad_id := tok.pad_id if pad_id is None else pad_id) is None:
        raise OptionError(
            f"This tokenizer has no pad token. Pass pad_id, such as pad_id={tok.eos_id or 0}: "
            "each record holds its length, so padding can always be told from text."
        )
    if pad_id >= tok.vocab_size:
        raise OptionError(f"pad_id={pad_id} is outside the vocabulary. Give 0 to {tok.vocab_size - 1}.")
    return {"start_ids": start, "end_ids": end, "pad_id": pad_id}


def _separator_id(tok: Tokenizer) -> int:
    if (id := tok.eos_id if tok.sep_id is None else tok.sep_id) is None:
        raise OptionError("This tokenizer has no separator or end token for fields. Pass separator=' '.")
    return id


def _write_collection(encoder: RecordEncoder, parts: list[Part], threads: int | None, job: Job) -> Manifest:
    """`parts` starts with the passages. Returns the entries for the manifest."""
    state = {part.name: Counter[str]((job.state or {}).get(part.name, {})) for part in parts}
    for part in parts:
        _write_records(encoder, part, job, state, threads)
    facts = {}
    for part in parts:
        counts = state[part.name]
        meta = {"type": "int32", "total_number": counts["rows"], "embedding_size": part.limit}
        job.file(f"{part.name}_meta").write(json.dumps(meta).encode())
        job.file(ID_MAP.format(part.name)).write(parquet_map(part.names(), part.numbers()))
        facts[part.name] = {
            **{key: counts[key] for key in ("rows", "tokens", "truncated", "cut")},
            "dropped": counts["read"] - counts["rows"],
            "limit": part.limit,
            "ids": "rows" if part.ids.numbers is None else "numbers",
        }
        if part.absent:
            facts[part.name]["skipped_judgements"] = part.absent
        if part.judged is not None:
            lines = map("{}\t{}\t{}\n".format, *part.judged.T.tolist())
            job.file(QRELS.format(part.split)).write("".join(lines).encode())
    # ANCE's evaluation looks for the dev queries in the one map that it has.
    evaluated = [part for part in parts if part.split == "dev"] or parts[1:][-1:]
    for name, part in zip(["pid2offset.pickle", "qid2offset.pickle"], [parts[0], *evaluated], strict=False):
        for data in pickled_map(part.numbers()):
            job.file(name).write(data)
    record_tokenizer(encoder.tokenizer, job.file)
    unknown, marks = (sum(counts[key] for counts in state.values()) for key in ("unknown", "space_marks"))
    return {"records": facts, **losses(encoder.tokenizer, unknown, marks)}


def _write_records(
    encoder: RecordEncoder, part: Part, job: Job, state: dict[str, Counter[str]], threads: int | None
) -> None:
    """Go on from the part's counts in `state`, which a checkpoint holds when the files agree with them."""
    source, total, numbers, counts = part.ids.source, len(part.ids.names), part.numbers(), state[part.name]
    if counts["read"] == total:
        return
    output, lengths = job.file(part.name), job.file(LENGTHS.format(part.name))
    saved, changed = output.size, f"{source.file.path} changed while it was being read. Run again."
    blocks = islice(source.blocks(min(BLOCK_LINES, BLOCK_TOKENS // part.limit)), counts["blocks"], None)
    results = map_shards(partial(_encode, encoder, part), blocks, threads=threads)
    with progress(None, f"Packing {part.name}", total - counts["read"], "rows") as advance, closing(results):
        for ids, (records, full_lengths, unknown, cut, dropped, space_marks) in results:
            start, row = counts["read"], counts["rows"]
            if not ids.equals(part.ids.names[start : start + len(ids)]):
                raise InputError(changed)
            if part.kept is not None:
                taken = part.kept[row : np.searchsorted(part.kept, start + len(ids))] - start
                records, full_lengths, unknown = records[taken], full_lengths[taken], unknown[taken]
            if encoder.with_ids:
                records["id"] = numbers[row : row + len(records)]
            output.write(records.view(np.uint8))
            lengths.write(full_lengths)
            if len(cut_rows := np.flatnonzero(cut)):
                pairs = np.column_stack([row + cut_rows, cut[cut_rows]])
                job.file(CUTS.format(part.name)).write(pairs.astype("<u4"))
            counts.update(blocks=1, read=len(ids), rows=len(records), cut=len(cut_rows))
            counts.update(unknown=int(unknown.sum()) + dropped, space_marks=space_marks)
            counts["tokens"] += int(np.minimum(full_lengths, part.limit).sum())
            counts["truncated"] += int((full_lengths > part.limit).sum())
            advance(len(ids))
            if output.size - saved >= CHECKPOINT_BYTES:
                saved = output.size
                job.checkpoint(state)
    if counts["read"] != total:
        raise InputError(changed)
    job.checkpoint(state)


def _encode(encoder: RecordEncoder, part: Part, block: Block) -> tuple[pa.LargeStringArray, Encoded]:
    _, ids, fields = part.ids.source.rows(block)
    return ids, encoder.encode(fields, part.ids.source.role, part.limit)
