"""Reads a folder that `pack` wrote, as documents or as windows on its stream of tokens."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..errors import NoSuchItem, OptionError, StorageError, suggest
from ..lazy import pd
from ..markup import counted, summary_html
from ..options import Positive, checked
from ..storage.arrays import Array, offsets_of
from ..storage.manifests import Manifest
from ..storage.output import open_output
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.losses import packed_with
from .flat import LLMC_HEADER_BYTES, PLACE, SPLITS, mapped, places_name
from .parquet import best_fit
from .row_groups import RowGroups

KIND = "pack"
OPEN_FILES = 32
MAX_DOCUMENTS = 200_000  # on which `context_costs` tries each length


class Packed:
    """A packed corpus, with the splits "train" and "val". Get one from `pack` or `open_packed`.

    As a sequence it is the training documents: `len(packed)` counts them, and `packed[i]` gives the ids of
    one as int64. A pickle holds no tokens, so each worker of a `DataLoader` maps the files anew.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._places = {split: mapped(folder / places_name(split), PLACE) for split in SPLITS}
        self._part = _reader(folder, manifest)
        self._first, self._starts, count = {}, {}, 0
        for split in SPLITS:
            sizes = [size for shard in manifest["shards"][split] for size in shard["tokens"]]
            self._first[split], self._starts[split] = count, offsets_of(np.array(sizes))
            count += len(sizes)
        places = self._places
        self._offsets = cache(lambda split: offsets_of(places[split]["length"]))

    def __len__(self) -> int:
        return len(self._places["train"])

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
        places = self._places_of(split)
        runs = self._document_runs(split, _item(places, number, "document", split).item())
        return np.concatenate([np.empty(0, np.int32), *runs], dtype=np.int32)

    def summary(self) -> pd.DataFrame:
        """A row for each split and source. Tokens include BOS and EOS, but no padding."""
        counts = self.manifest["counts"]
        rows = [(split, source, *counts[split][source]) for split in SPLITS for source in counts[split]]
        return pd.DataFrame(rows, columns=["split", "source", "documents", "tokens"])

    @checked
    def examples(self, tok: TokenizerLike) -> pd.DataFrame:
        """Return the first, middle and last document of each split, decoded by `tok`, which packed it."""
        tok, rows = packed_with(tok, self.manifest), []
        for split, places in self._places.items():
            for number in sorted({0, len(places) // 2, len(places) - 1}) if len(places) else []:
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
        return self._places[split]

    def _document_runs(
        self, split: str, place: tuple[int, ...], low: int = 0, high: int = 2**32
    ) -> list[Array]:
        """A document's tokens from `low` to `high`. Best fit puts those that fill no whole row at `tail`."""
        (start, tail, length, _), settings = place, self.manifest["settings"]
        whole = length - (length % settings["sequence_length"] if settings["packing"] == "best_fit" else 0)
        high = min(high, length)
        middle = min(max(low, whole), high)
        return self._runs(split, start + low, middle - low) + self._runs(
            split, tail + middle - whole, high - middle
        )

    def _stream(self, split: str, start: int, length: int) -> list[Array]:
        if self.manifest["settings"]["packing"] != "best_fit":
            return self._runs(split, start, length)
        offsets, runs = self._offsets(split), []
        first, stop = offsets.searchsorted(start, "right") - 1, offsets.searchsorted(start + length)
        for place, at in zip(
            self._places[split][first:stop].tolist(), offsets[first:stop].tolist(), strict=True
        ):
            runs += self._document_runs(split, place, max(0, start - at), start + length - at)
        return runs

    def _runs(self, split: str, start: int, length: int) -> list[Array]:
        starts, runs = self._starts[split], []
        while length:
            number = int(starts.searchsorted(start, "right")) - 1
            run = self._part(self._first[split] + number)[start - starts[number] :][:length]
            if not len(run):
                raise StorageError(f"{self.folder} has changed since it was opened. Open it again.")
            runs.append(run)
            start, length = start + len(run), length - len(run)
        return runs

    def __reduce__(self) -> tuple[Any, ...]:
        shared = {"_part": self._part} if isinstance(self._part, RowGroups) else None
        return type(self), (self.folder, self.manifest), shared

    def _repr_html_(self) -> str:
        frame = self.summary()
        sizes = [counted(frame[f"{noun}s"].sum(), noun) for noun in ("document", "token")]
        return summary_html("Packed corpus", [self.manifest["settings"]["format"], *sizes], frame)

    def __repr__(self) -> str:
        sizes = " and ".join(f"{len(places):,} {split}" for split, places in self._places.items())
        return f"<Packed: {self.manifest['settings']['format']}, {sizes} documents>"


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
        start = _item(self.starts, number, "window", self.split)
        return np.concatenate(self.packed._stream(self.split, start, self.length), dtype=np.int64)

    def __repr__(self) -> str:
        return f"<Windows: {len(self):,} of {counted(self.length, 'token')}, from {self.split}>"


def _item(items: Any, number: int, noun: str, split: str) -> Any:
    try:
        return items[operator.index(number)]
    except (IndexError, TypeError, OverflowError):
        raise NoSuchItem(
            f"There is no {noun} {number!r:.80} in {split}, which has {len(items):,}, numbered from 0."
        ) from None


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


def _reader(folder: Path, manifest: Manifest) -> Callable[[int], Array]:
    """Gives the ids of a file, or of a row group of Parquet. They are numbered through all splits."""
    shards = [shard for split in SPLITS for shard in manifest["shards"][split]]
    format, dtype = manifest["settings"]["format"], np.dtype(manifest["dtype"]).newbyteorder("<")
    if format == "parquet":
        groups = [(shard["name"], group) for shard in shards for group in range(len(shard["tokens"]))]
        return RowGroups(
            folder, groups, [size for shard in shards for size in shard["tokens"]], manifest["vocab_size"]
        )
    header = LLMC_HEADER_BYTES if format == "llmc" else 0
    return lru_cache(OPEN_FILES)(lambda number: mapped(folder / shards[number]["name"], dtype, header))


@checked
def open_packed(folder: str | Path) -> Packed:
    """Return the `Packed` that `pack` wrote to `folder`. Its files are mapped into memory, not loaded."""
    return Packed(*open_output(folder, KIND, "pack"))
