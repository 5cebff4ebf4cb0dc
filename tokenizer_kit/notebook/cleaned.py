"""What cleaning did to a corpus and to its vocabulary, and the cleaned corpus as files."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..corpus.corpus import Corpus, chunks, open_uncleaned, sample_texts
from ..corpus.measuring.selection import piece_uses
from ..errors import StorageError
from ..options import checked
from ..storage.output import transaction
from ..tokenizer.loading.load import TokenizerLike, load
from .parameters import parameter
from .provenance import refuse_outdated

_PLACE = ["source", "file", "row"]
_KIND, _RECORD = "cleaned corpus", "removed.parquet"
_EXAMPLES, _LEAD = 3, 25
_COUNTED_BYTES = 10_000_000


@checked
def removed_examples(cleaned: Corpus) -> pd.DataFrame:
    """A few evenly spaced rows of `cleaned.removed()` for each reason, with their `text`.

    A near copy has the `kept_text` of the copy that stayed too, and both start shortly before they differ.

    >>> nb.removed_examples(tk.clean(tk.ingest(["Twice.", "Twice."])))["text"].tolist()
    ['Twice.']
    """
    corpus, record = open_uncleaned(cleaned), cleaned.removed()
    chosen = [
        rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES), dtype=int)]
        for _, rows in record.groupby("reason")
    ]
    some = pd.concat(chosen or [record])
    near = some[some["reason"] == "near copy"]
    kept = _read_texts(corpus, near[["kept_source", "kept_file", "kept_row"]])
    pairs = [_excerpts(text, kept.get(key, "")) for key, text in _read_texts(corpus, some[_PLACE]).items()]
    shown = some[["reason", "file", "row", "kept_file", "kept_row", "similarity"]]
    return pd.concat([shown, pd.DataFrame(pairs, some.index, ["text", "kept_text"])], axis=1)


@checked
def edited_examples(cleaned: Corpus) -> pd.DataFrame:
    """A row for each edit and file: the `count` of documents changed, and the first `before` and `after`.

    >>> nb.edited_examples(tk.clean(tk.ingest(["To a@b.org"]), mask_emails=True))["after"][0]
    'To <EMAIL>'
    """
    corpus = open_uncleaned(cleaned)
    notes = cleaned.skipped()[len(corpus.skipped()) :]
    before, after = (_read_texts(each, notes[_PLACE].head(30)) for each in (corpus, cleaned))
    pairs = [_excerpts(before[key], after[key]) for key in before]
    return notes.join(pd.DataFrame(pairs, list(before), ["before", "after"]))


def _read_texts(corpus: Corpus, places: pd.DataFrame) -> dict[Any, str]:
    """The text at each source, file and row, by its label. Only the chunks that hold one are read."""
    wanted, found = list(places.itertuples(index=False, name=None)), dict[Any, str]()
    for chunk in chunks(corpus):
        if rows := [row for source, _, row in wanted if source == chunk.source]:
            origins = chunk.table(["file", "row"])
            for at in np.flatnonzero(np.isin(origins["row"].to_numpy(), rows)):
                place = chunk.source, origins["file"][at].as_py(), origins["row"][at].as_py()
                if place in wanted and place not in found:
                    found[place] = chunk.read()[at].as_py()
    return dict(zip(places.index, map(found.__getitem__, wanted), strict=True))


def _excerpts(one: str, other: str) -> list[str]:
    """Both texts from shortly before their first difference."""
    start = max(len(os.path.commonprefix([one, other])) - _LEAD, 0)  # noqa: RUF071 (texts, not paths)
    return ["…" * bool(start) + text[start:] for text in (one, other)]


@checked
def lost_pieces(before: TokenizerLike, after: TokenizerLike, corpus: Corpus) -> pd.DataFrame:
    """The pieces of `before` that `after` lacks (id, piece, uses), by their uses in a sample of `corpus`.

    >>> len(nb.lost_pieces(tok, tk.train(index, vocab_size=400), corpus))
    100
    """
    before, after = load(before), load(after)
    uses = piece_uses(before, sample_texts(corpus, "train", _COUNTED_BYTES).values())
    pieces = before.vocabulary()[["id", "piece"]].assign(uses=uses)
    return pieces[~pieces["piece"].isin(after.pieces)].sort_values("uses", ascending=False, kind="stable")


@checked
def save_cleaned(cleaned: Corpus, folder: str | Path) -> Path:
    """Write `removed.parquet` and `corpus/`, which `tk.ingest` reads, into `folder`, and return it.

    >>> again = tk.ingest(nb.save_cleaned(tk.clean(corpus), "cleaned") / "corpus")
    """
    folder = Path(folder).expanduser()
    refuse_outdated()
    with transaction(folder, _KIND, overwrite=bool(parameter("overwrite")), notebook="clean") as output:
        there = (path for path in folder.glob("corpus/**/*") if path.is_file())
        ours = output.earlier["files"] if output.earlier else ()
        if others := [path for path in there if path.relative_to(folder).as_posix() not in ours]:
            raise StorageError(f"{others[0]} is not from an earlier cleaning. Choose another output_dir.")
        for number, (source, path) in enumerate({(c.source, c.path): None for c in chunks(cleaned)}):
            name = re.sub(r"[^\w-]|^_", lambda match: f"%{ord(match[0]):02X}", source)
            (output.draft / "corpus" / name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, output.draft / "corpus" / name / f"{number:05}.parquet")
        cleaned.removed().to_parquet(output.draft / _RECORD, index=False)
        output.publish({"corpus": cleaned.fingerprint})
    return folder
