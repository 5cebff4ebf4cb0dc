"""The layout of retrieval records, and their memory-mapped reader."""

from bisect import bisect_left
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import InputError, OptionError
from ..lazy import pd
from ..markup import counted, summary_html
from ..options import checked
from ..storage.arrays import Array, to_arrow, to_numpy
from ..storage.manifests import Manifest
from ..storage.opened import Opened, pick
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.validity import Parts, check_data, packed_with

KIND = "retrieval"
PASSAGES = "passages"
QUERIES = "{}-query"
QRELS = "{}-qrel.tsv"
ID_MAP = "{}_ids.parquet"
LENGTHS = "{}_lengths"
CUTS = "{}_cuts"
_SHOWN_TOKENS = 512
_BY_ID = " For an id, use by_id."
_COUNT = np.dtype("<u4")


def record_type(limit: int, with_ids: bool) -> np.dtype[Any]:
    return np.dtype([*[("id", ">u8")] * with_ids, ("length", ">u4"), ("tokens", "<i4", (limit,))])


class RecordFile:
    """The passages, or one split's queries. `file[row]` gives a row's token ids without padding.

    A pickle holds no tokens, so workers map the file anew.
    """

    def __init__(self, files: Opened, name: str) -> None:
        self._files, self._name, self.facts = files, name, files.manifest["records"][name]
        self.path, self.max_length = files.folder / name, self.facts["limit"]
        self._type = record_type(self.max_length, files.manifest["settings"]["with_ids"])

    @property
    def tokens(self) -> Array:
        """All rows with their padding, as a read-only view of int32 and of shape (rows, `max_length`)."""
        return self._files.array(self._name, self._type)["tokens"]

    @cached_property
    def lengths(self) -> Array:
        """The number of tokens in each row, as int32."""
        return np.minimum(self.full_lengths, self.max_length).astype(np.int32)

    @property
    def full_lengths(self) -> Array:
        """The number of tokens that each row had before truncation."""
        return self._files.array(LENGTHS.format(self._name), _COUNT)

    @property
    def cuts(self) -> Array:
        """A pair for each row that `max_doc_character` cut: the row, and the characters that it lost."""
        listed = (name := CUTS.format(self._name)) in self._files.manifest["files"]
        return (self._files.array(name, _COUNT).copy() if listed else np.empty(0, _COUNT)).reshape(-1, 2)

    def count_shortened(self, limit: int) -> int:
        """The rows that lose text at `limit` tokens. A lower bound if the folder does not list its cuts."""
        short = self.full_lengths > limit
        short[self.cuts[:, 0]] = True
        return max(int(short.sum()), self.facts["cut"])

    def __len__(self) -> int:
        return self.facts["rows"]

    def __getitem__(self, row: int) -> Array:
        """A copy, since a view that the caller keeps would hold the file open."""
        records = self._files.array(self._name, self._type)
        return pick(records["tokens"], row, "row", self.path, _BY_ID)[: records["length"][row]].copy()

    def by_id(self, id: int | str) -> Array:
        """The token ids of the row that has this id in the input."""
        return self[self.row_of(id)]

    def row_of(self, id: int | str) -> int:
        """`id` is as the input spells it. For a document, 7 finds "D7" as well."""
        names, order = self._names, self._order
        for name in [id] if isinstance(id, str) else [str(id), f"D{id}"]:
            at = bisect_left(order, name, key=lambda row: names[row].as_py())
            if at < len(order) and names[order[at]].as_py() == name:
                return int(order[at])
        raise InputError(f"{self.path} has no id {id!r:.80}. Its ids look like {self.id_of(0)!r}.")

    def id_of(self, row: int) -> str:
        """The id of a row, as the input spells it."""
        return pick(self._names, row, "row", self.path, _BY_ID).as_py()

    @cached_property
    def _names(self) -> pa.LargeStringArray:
        with self._files.reading(ID_MAP.format(self._name)) as path, pq.ParquetFile(path) as file:
            return file.read(["id"])["id"].combine_chunks()

    @cached_property
    def _order(self) -> Array:
        return to_numpy(pc.sort_indices(self._names))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._files, self._name)

    def __repr__(self) -> str:
        return f"<RecordFile: {self.path.name}, {len(self):,} rows of {self.max_length:,} tokens>"


class Records(Opened):
    """A packed retrieval collection: `passages`, `queries` by split, and all of these in `files` by name.

    Get one from `pack_retrieval` or `open_records`.

    >>> records = tk.pack_retrieval(tok, "records", passages="collection.tsv", max_seq_length=32)
    >>> records.passages.tokens.shape[1]
    32
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        super().__init__(folder, manifest)
        files, settings = Opened(folder, manifest), manifest["settings"]
        self.files = {name: RecordFile(files, name) for name in manifest["records"]}
        self.passages = self.files[PASSAGES]
        self.queries = {split: self.files[QUERIES.format(split)] for split in settings["queries"]}

    def qrels(self, split: str) -> pd.DataFrame:
        """A row for each judgement, in input order: query_row, passage_row, relevance."""
        judged = self.manifest["settings"]["qrels"]
        if split not in judged:
            raise OptionError(f"{self.folder} has no qrels for {split!r}, only for {list(judged)}.")
        with self.reading(QRELS.format(split)) as path:
            return pd.read_csv(path, sep="\t", names=["query_row", "passage_row", "relevance"])

    def summary(self) -> pd.DataFrame:
        """A row for each file: rows, limit, tokens, truncated, cut (by characters), dropped (unjudged).

        `shortened` counts the rows that were truncated, cut or both, and `skipped_judgements` those of a
        split that name an absent id.
        """
        columns = ["rows", "limit", "tokens", "truncated", "cut", "dropped"]
        rows = [[name, *map(facts.get, columns)] for name, facts in self.manifest["records"].items()]
        return pd.DataFrame(rows, columns=["file", *columns]).assign(
            shortened=[file.count_shortened(file.max_length) for file in self.files.values()],
            skipped_judgements=[file.facts.get("skipped_judgements", 0) for file in self.files.values()],
        )

    def shortened(self) -> pd.DataFrame:
        """Return a row for each row that lost text: file, id, row, lost_tokens, cut_characters.

        `cut_characters` lie past `max_doc_character` and were not encoded, so `lost_tokens` comes on top.
        """
        frames = []
        for name, file in self.files.items():
            tokens, characters = file.full_lengths - file.lengths, np.zeros(len(file), np.int64)
            characters[file.cuts[:, 0]] = file.cuts[:, 1]
            rows = np.flatnonzero(tokens + characters)
            ids = file._names.take(to_arrow(rows)).to_pandas()
            frame = pd.DataFrame({"file": name, "id": ids, "row": rows})
            frames.append(frame.assign(lost_tokens=tokens[rows], cut_characters=characters[rows]))
        return pd.concat(frames, ignore_index=True)

    @checked
    def check(self, tok: TokenizerLike) -> pd.DataFrame:
        """Return a row for each reason that these rows are not valid for `tok`: what, why."""
        return check_data(tok, self, self._parts())

    def _parts(self) -> Parts:
        return [(len(file), file.__getitem__) for file in self.files.values()]

    @checked
    def examples(self, tok: TokenizerLike) -> pd.DataFrame:
        """Return a few rows as a model will see them, decoded by the tokenizer that packed them.

        They are a query with its most relevant passage, or else the first row of each file, and then the
        first row that lost text, if any did. `example` says which. Of a long row, `text` has the start, or
        the end if it is shown for its loss. A mark at its end says what was lost.
        """
        tok, chosen = packed_with(tok, self, self._parts()), [("first", name, 0) for name in self.files]
        for split in list(self.manifest["settings"]["qrels"])[:1]:
            qrels = self.qrels(split)
            query, passage, _ = qrels.iloc[int(qrels["relevance"].argmax())].tolist()
            chosen = [("judged pair", QUERIES.format(split), query), ("judged pair", PASSAGES, passage)]
        lost, rows = self.shortened(), []
        chosen += [("shortened", each.file, each.row) for each in lost[:1].itertuples()]
        for example, name, row in chosen:
            ids, own = self.files[name][row], lost[(lost["file"] == name) & (lost["row"] == row)]
            tokens, characters = own[["lost_tokens", "cut_characters"]].sum().tolist()
            more, ending = "…" * (len(ids) > _SHOWN_TOKENS), example == "shortened"
            text = (
                more + tok.decode(ids[-_SHOWN_TOKENS:]) if ending else tok.decode(ids[:_SHOWN_TOKENS]) + more
            )
            losses = [counted(n, noun) for n, noun in ((tokens, "token"), (characters, "character")) if n]
            text += f" [cut here: {' and '.join(losses)} lost]" * bool(losses)
            known = None if tokens else characters  # The characters of truncated tokens are not stored.
            rows.append((example, name, self.files[name].id_of(row), row, len(ids), tokens, known, text))
        columns = ["example", "file", "id", "row", "tokens", "lost_tokens", "lost_characters", "text"]
        return pd.DataFrame(rows, columns=columns).astype({"lost_characters": "Int64"})

    def limit_costs(self) -> pd.DataFrame:
        """Return the shares that half of each file's limit, the limit and twice the limit would cut and pad.

        Text past `max_doc_character` is not encoded, so its tokens are estimated at the row's rate. They
        are NaN if the folder does not list its cuts.
        """
        rows, settings = [], self.manifest["settings"]
        for name, file in self.files.items():
            lengths, (cut, characters) = file.full_lengths, file.cuts.T
            encoded = lengths[cut].astype(float) - len(settings["start_ids"]) - len(settings["end_ids"])
            beyond = float((encoded * characters).sum()) / settings["max_doc_character"]
            total = int(lengths.sum()) + (beyond if len(cut) == file.facts["cut"] else np.nan)
            for limit in (-(-file.max_length // 2), file.max_length, 2 * file.max_length):
                kept = int(np.minimum(lengths, limit).sum())
                lost, padding = (total - kept) / max(total, 1), 1 - kept / (limit * len(file))
                rows.append([name, limit, file.count_shortened(limit) / len(file), lost, padding])
        return pd.DataFrame(rows, columns=["file", "limit", "rows truncated", "tokens lost", "padding"])

    def _repr_html_(self) -> str:
        return summary_html("Records", [f"pad id {self.manifest['settings']['pad_id']}"], self.summary())

    def __repr__(self) -> str:
        queries = "".join(f", {len(file):,} {split} queries" for split, file in self.queries.items())
        return f"<Records: {len(self.passages):,} passages{queries}>"


@checked
def open_records(folder: str | Path) -> Records:
    """Return the `Records` that `pack_retrieval` wrote to `folder`. Its files are mapped, not loaded.

    >>> tk.open_records(tk.pack_retrieval(tok, "records", passages="collection.tsv").folder)
    <Records: ... passages>
    """
    return Records.at(folder, KIND, "pack_retrieval")
