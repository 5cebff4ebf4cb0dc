"""Reads a folder that `pack` wrote, as documents or as windows on its stream of tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..errors import OptionError, StorageError, suggest
from ..lazy import pd
from ..markup import counted, summary_html
from ..options import Positive, checked
from ..storage.arrays import Array, offsets_of
from ..storage.manifests import Manifest
from ..storage.opened import Opened, pick
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.validity import Parts, check_data, packed_with
from .flat import LLMC_HEADER_BYTES, PLACE, SPLITS, places_name
from .parquet import best_fit
from .row_groups import RowGroups

KIND = "pack"
SKIPPED = "skipped.jsonl"
MAX_DOCUMENTS = 200_000  # on which `context_costs` tries each length


class Packed(Opened):
    """Packed data, with the splits "train" and "val". Get one from `pack`, `pack_chats` or `open_packed`.

    As a sequence it is the training documents: `len(packed)` counts them, and `packed[i]` gives the ids of
    one as int64. A pickle holds no tokens, so each worker of a `DataLoader` maps the files anew.

    >>> packed = tk.pack(tok, corpus, "packed", format="nanogpt")
    >>> packed.windows(16)[0].shape
    (16,)
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        super().__init__(folder, manifest)
        shards = [shard for split in SPLITS for shard in manifest["shards"][split]]
        self._names, self._dtype = [shard["name"] for shard in shards], np.dtype(manifest["dtype"])
        self._format, self._header = manifest["settings"]["format"], 0
        self._groups = RowGroups(Opened(folder, manifest), shards) if self._format == "parquet" else None
        if self._format == "llmc":  # Each of llm.c's readers takes one width of ids.
            self._format += " for train_gpt2" if self._dtype.itemsize == 2 else " for train_llama3.py"
            self._header = LLMC_HEADER_BYTES
        self._starts = offsets_of(np.array([size for shard in shards for size in shard["tokens"]]))
        self._first = {"train": 0, "val": sum(sum(shard["tokens"]) for shard in manifest["shards"]["train"])}
        self._offsets: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._places_of("train"))

    def __getitem__(self, number: int | slice) -> Any:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        return self.document("train", number).astype(np.int64)

    @checked
    def windows(self, length: Positive, split: str = "train", *, stride: Positive | None = None) -> "Windows":
        """Return a data set of int64 arrays of `length` tokens, for a torch `DataLoader`.

        They are cut from the split's documents, joined in the order packed and without any padding. The
        last tokens, which fill no window, are left out.

        Args:
            length: The tokens in each window.
            split: "train" or "val".
            stride: How far each window starts after the one before; by default `length`. For inputs and
                their next tokens, take `windows(context + 1, stride=context)`.
        """
        self._places_of(split)
        total = sum(tokens for _, tokens in self.manifest["counts"][split].values())
        if total < length:
            fix = "Give a shorter length." if total else "Pack a corpus that has text in that split."
            raise OptionError(f"length={length}: {split} has only {counted(total, 'token')}. {fix}")
        return Windows(self, split, length, range(0, total - length + 1, stride or length))

    def lengths(self, split: str = "train") -> Array:
        """The tokens of each document, BOS and EOS included."""
        return self._places_of(split)["length"].astype(np.int64)

    def document(self, split: str, number: int) -> Array:
        """The int32 ids of a document, with its BOS and EOS. Documents count from 0 in the order packed."""
        runs = self._document_runs(split, pick(self._places_of(split), number, "document", split).item())
        return np.concatenate([np.empty(0, np.int32), *runs], dtype=np.int32)

    def summary(self) -> pd.DataFrame:
        """A row for each split and source. Tokens include BOS and EOS, but no padding."""
        counts = self.manifest["counts"]
        rows = [(split, source, *counts[split][source]) for split in SPLITS for source in counts[split]]
        return pd.DataFrame(rows, columns=["split", "source", "documents", "tokens"])

    def skipped(self) -> pd.DataFrame:
        """What `pack_chats` left out: `count` rows, the first being `row`; with no `row`, a whole file."""
        lines = self.array(SKIPPED, np.uint8).tobytes() if SKIPPED in self.manifest["files"] else b""
        columns = ["source", "file", "row", "reason", "count"]
        return pd.DataFrame(map(json.loads, lines.splitlines()), columns=columns).astype({"row": "Int64"})

    @checked
    def check(self, tok: TokenizerLike) -> pd.DataFrame:
        """Return a row for each reason that this data is not valid for `tok`: what, why. Empty if it is."""
        return check_data(tok, self, self._parts())

    def _parts(self) -> Parts:
        return [(len(self._places_of(split)), partial(self.document, split)) for split in SPLITS]

    @checked
    def examples(self, tok: TokenizerLike) -> pd.DataFrame:
        """Return the first, middle and last document of each split, decoded by `tok`, if they are valid."""
        tok, rows = packed_with(tok, self, self._parts()), []
        for split in SPLITS:
            count = len(self._places_of(split))
            for number in sorted({0, count // 2, count - 1}) if count else []:
                ids = self.document(split, number)
                last = tok.pieces[ids[-1]] if len(ids) else ""
                rows.append((split, number, len(ids), tok.decode(ids[:200])[:70], last))
        return pd.DataFrame(rows, columns=["split", "number", "tokens", "starts with", "last token"])

    @checked
    def context_costs(
        self,
        context_lengths: Annotated[Sequence[Positive], Field(min_length=1)] = (512, 1024, 2048, 4096, 8192),
    ) -> pd.DataFrame:
        """Return a row for each of `context_lengths`, with the shares that it would cut, lose or pad.

        `longer` is the share of documents that do not fit. With one truncated document in each sequence,
        tokens are lost and slots are padding; concatenation cuts documents; best fit pads. Of more than
        200,000 documents a sample is taken, and `attrs["sampled"]` has its size.
        """
        lengths = np.concatenate([self.lengths(split) for split in SPLITS])
        if sampled := len(lengths) > MAX_DOCUMENTS:
            lengths = np.random.default_rng(0).choice(lengths, MAX_DOCUMENTS, replace=False)
        frame = pd.DataFrame([{"context": size, **_costs(lengths, size)} for size in sorted(context_lengths)])
        frame.attrs["sampled"] = MAX_DOCUMENTS if sampled else None
        return frame

    def _places_of(self, split: str) -> Array:
        if split not in SPLITS:
            raise OptionError(f"There is no split {split!r}. {suggest(str(split), SPLITS)}")
        name = places_name(split)
        return self.array(name, PLACE) if name in self.manifest["files"] else np.empty(0, PLACE)

    def _document_runs(self, split: str, place: tuple, low: int = 0, high: int = 2**32) -> list[Array]:
        """A document's tokens from `low` to `high`. Best fit puts those that fill no whole row at `tail`."""
        (start, tail, length, _), settings = place, self.manifest["settings"]
        whole = length - (length % settings["sequence_length"] if settings["packing"] == "best_fit" else 0)
        high = min(high, length)
        middle = min(max(low, whole), high)
        rest = self._runs(split, tail + middle - whole, high - middle)
        return self._runs(split, start + low, middle - low) + rest

    def _stream(self, split: str, start: int, length: int) -> list[Array]:
        if self.manifest["settings"]["packing"] != "best_fit":
            return self._runs(split, start, length)
        places = self._places_of(split)
        if split not in self._offsets:
            self._offsets[split] = offsets_of(places["length"])
        offsets, runs = self._offsets[split], []
        first, stop = offsets.searchsorted(start, "right") - 1, offsets.searchsorted(start + length)
        for place, at in zip(places[first:stop].tolist(), offsets[first:stop].tolist(), strict=True):
            runs += self._document_runs(split, place, max(0, start - at), start + length - at)
        return runs

    def _runs(self, split: str, start: int, length: int) -> list[Array]:
        start, starts, runs = start + self._first[split], self._starts, []
        while length:
            number = int(starts.searchsorted(start, "right")) - 1
            run = self._part(number)[start - starts[number] :][:length]
            if not len(run):
                raise StorageError(f"{self.folder} has fewer tokens than its manifest says. Pack it again.")
            runs.append(run)
            start, length = start + len(run), length - len(run)
        return runs

    def _part(self, number: int) -> Array:
        """The ids of a file, or of a row group of Parquet. They are numbered through all splits."""
        if self._groups:
            return self._groups(number)
        return self.array(self._names[number], self._dtype, self._header)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_groups": self._groups}

    def _repr_html_(self) -> str:
        frame = self.summary()
        sizes = [counted(frame[f"{noun}s"].sum(), noun) for noun in ("document", "token")]
        return summary_html("Packed corpus", [self._format, *sizes], frame)

    def __repr__(self) -> str:
        counts = self.manifest["counts"]
        sizes = " and ".join(f"{sum(n for n, _ in counts[split].values()):,} {split}" for split in SPLITS)
        return f"<Packed: {self._format}, {sizes} documents>"


@dataclass(frozen=True, repr=False)
class Windows:
    """What `Packed.windows` returns. A number gives one window, and a slice a data set of fewer."""

    packed: Packed
    split: str
    length: int
    starts: range

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, number: int | slice) -> Any:
        if isinstance(number, slice):
            return Windows(self.packed, self.split, self.length, self.starts[number])
        start = pick(self.starts, number, "window", self.split)
        return np.concatenate(self.packed._stream(self.split, start, self.length), dtype=np.int64)

    def __repr__(self) -> str:
        return f"<Windows: {len(self):,} of {counted(self.length, 'token')}, from {self.split}>"


def _costs(lengths: Array, size: int) -> dict[str, float]:
    total, offsets = max(1, lengths.sum()), offsets_of(lengths)
    kept = np.minimum(lengths, size).sum()
    return {
        "longer": np.mean(lengths > size),
        "truncated: lost": (lengths.sum() - kept) / total,
        "truncated: padding": 1 - kept / (size * len(lengths)),
        "concatenated: cut": np.mean(offsets[:-1] // size < (offsets[1:] - 1) // size),
        "best fit: padding": 1 - total / max(1, best_fit(lengths, size)[2] * size),
    }


@checked
def open_packed(folder: str | Path) -> Packed:
    """Return the `Packed` that `pack` wrote to `folder`. Its files are mapped into memory, not loaded.

    >>> tk.open_packed(tk.pack(tok, corpus, "packed").folder)
    <Packed: megatron, ... train and ... val documents>
    """
    return Packed.at(folder, KIND, "pack")
