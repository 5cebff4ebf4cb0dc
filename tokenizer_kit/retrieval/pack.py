"""`pack_retrieval`: a retrieval collection to the fixed-length records of ANCE and SEED-Encoder."""

import json
import re
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..errors import InputError, OptionError
from ..options import Count, Positive, checked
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
from .encoder import RecordEncoder
from .ids import Ids, pickled_map
from .records import CUTS, ID_MAP, KIND, LENGTHS, PASSAGES, QRELS, QUERIES, Records, open_records

Limit = Annotated[int, Field(gt=0, le=1 << 20)]

_SPLIT_NAME = re.compile(r"\w[\w.-]{0,99}")
BLOCK_TOKENS = 1 << 22
CHECKPOINT_BYTES = 1 << 25
_CHARACTERS, _CHARACTERS_A_TOKEN = 10_000, 16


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
    distinct = len(set(map(str.lower, query_files))) == len(query_files)
    if not distinct or not all(map(_SPLIT_NAME.fullmatch, query_files)):
        raise OptionError(f"The splits {[*query_files]!r:.80} cannot name files. Give distinct, plain words.")
    if alone := qrel_files.keys() - query_files.keys():
        raise OptionError(f"qrels has the split {min(alone)!r}, and queries does not. Give its queries too.")
    outputs = [PASSAGES, *map(QUERIES.format, query_files), *map(QRELS.format, qrel_files)]
    for file, name in product([source, *query_files.values(), *qrel_files.values()], outputs):
        if (path := Path(folder, name).expanduser()).exists() and path.samefile(file.file.path):
            raise OptionError(f"{name} would replace the input {file.file.path}. Choose another folder.")
    tokenizer = load(tok)
    limits = {"max_seq_length": max_seq_length, "max_query_length": max_query_length}
    options: dict[str, Any] = {
        **limits,
        **_special_ids(tokenizer, pad_id, limits),
        "separator": _separator_id(tokenizer) if documents and separator is None else separator,
        "max_doc_character": max_doc_character or max(_CHARACTERS, _CHARACTERS_A_TOKEN * max_seq_length),
        "lowercase": lowercase,
        "keep_end_token": keep_end_token,
        "with_ids": with_ids,
        "repair_encoding": repair_encoding,
    }

    query_ids = {split: Ids(file, threads) for split, file in query_files.items()}
    collection = Ids(source, threads)
    if max_doc_character is None and collection.longest_line > options["max_doc_character"]:
        options["fills_records"] = True
    for split, file in qrel_files.items():
        query_ids[split].keep_judged(file, collection, skip_absent_ids)

    settings = {
        "tokenizer": tokenizer.checksum,
        source.role: collection.digest,
        "queries": {split: ids.digest for split, ids in query_ids.items()},
        "qrels": {split: checksum(file.file.path) for split, file in qrel_files.items()},
        **options,
    }
    build = partial(_write_collection, RecordEncoder(tokenizer, **options), collection, query_ids, threads)
    warn_of_losses(run_output(folder, KIND, settings, build, overwrite=overwrite))
    return open_records(folder)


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


def _write_collection(
    encoder: RecordEncoder, passages: Ids, queries: dict[str, Ids], threads: int | None, job: Job
) -> Manifest:
    """Returns the entries for the manifest."""
    files, facts = {PASSAGES: passages} | {QUERIES.format(split): queries[split] for split in queries}, {}
    state = {name: Counter[str]((job.state or {}).get(name, {})) for name in files}
    for name, ids in files.items():
        _write_records(encoder, name, ids, job, state, threads)
    for name, ids in files.items():
        counts, limit = state[name], encoder.limit_of(ids.source.role)
        meta = {"type": "int32", "total_number": counts["rows"], "embedding_size": limit}
        job.file(f"{name}_meta").write(json.dumps(meta).encode())
        job.file(ID_MAP.format(name)).write(ids.parquet_map())
        facts[name] = {
            **{key: counts[key] for key in ("rows", "tokens", "truncated", "cut")},
            "dropped": counts["read"] - counts["rows"],
            "limit": limit,
            "ids": "rows" if ids.numbers is None else "numbers",
            **({"skipped_judgements": ids.absent} if ids.absent else {}),
        }
    for split, ids in queries.items():
        if ids.judged is not None:
            lines = map("{}\t{}\t{}\n".format, *ids.judged.T.tolist())
            job.file(QRELS.format(split)).write("".join(lines).encode())
    # ANCE's evaluation looks for the dev queries in the one map that it has.
    evaluated = [queries["dev"]] if "dev" in queries else [*queries.values()][-1:]
    for name, ids in zip(["pid2offset.pickle", "qid2offset.pickle"], [passages, *evaluated], strict=False):
        for data in pickled_map(ids.record_numbers()):
            job.file(name).write(data)
    unknown, marks = (sum(counts[key] for counts in state.values()) for key in ("unknown", "space_marks"))
    record_tokenizer(encoder.tokenizer, job.file)
    return {"records": facts, **losses(encoder.tokenizer, unknown, marks)}


def _write_records(
    encoder: RecordEncoder, name: str, part: Ids, job: Job, state: dict[str, Counter], threads: int | None
) -> None:
    """Go on from the file's counts in `state`, which a checkpoint holds when the files agree with them."""
    source, total, numbers, counts = part.source, len(part.names), part.record_numbers(), state[name]
    if counts["read"] == total:
        return
    output, lengths, limit = job.file(name), job.file(LENGTHS.format(name)), encoder.limit_of(source.role)
    saved, changed = output.size, f"{source.file.path} changed while it was being read. Run again."
    blocks = islice(source.blocks(min(BLOCK_LINES, BLOCK_TOKENS // limit)), counts["blocks"], None)

    def encode(block: Block) -> tuple[Any, ...]:
        _, ids, fields = source.rows(block)
        return ids, encoder.encode(fields, source.role)

    results = map_shards(encode, blocks, threads=threads)
    with progress(None, f"Packing {name}", total - counts["read"], "rows") as advance, closing(results):
        for ids, (records, full_lengths, unknown, cut, dropped, space_marks) in results:
            start, row = counts["read"], counts["rows"]
            if not ids.equals(part.names[start : start + len(ids)]):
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
                job.file(CUTS.format(name)).write(pairs.astype("<u4"))
            counts.update(blocks=1, read=len(ids), rows=len(records), cut=len(cut_rows))
            counts.update(unknown=int(unknown.sum()) + dropped, space_marks=space_marks)
            counts["tokens"] += int(np.minimum(full_lengths, limit).sum())
            counts["truncated"] += int((full_lengths > limit).sum())
            advance(len(ids))
            if output.size - saved >= CHECKPOINT_BYTES:
                saved = output.size
                job.checkpoint(state)
    if counts["read"] != total:
        raise InputError(changed)
    job.checkpoint(state)
