"""The inputs that clean.ipynb and retrieval.ipynb take when they are given none."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..corpus.sample import sample_files
from ..options import checked
from ..storage.files import atomic
from ..storage.stages import resolve_workdir, run_stage
from .showing.views import say

_COLLECTION = Path(__file__).parents[1] / "retrieval" / "sample"
_NOTICE = (
    "Page {} was not found on Quillowmere Docshelf. It may have moved when the Quillowmere archives were "
    "reshelved. Try the Docshelf searchlight, browse the sitemap, or write to webkeeper@example.org and "
    "tell the webkeeper which link brought you here. By staying on Quillowmere you accept our cookiejar."
)


@checked
def sample_to_clean(workdir: str | Path | None = None) -> dict[str, Path]:
    """A `source` for `tk.ingest`: the built-in sample, and `mirror`, a made-up source of copies and junk.

    >>> "mirror" in nb.sample_to_clean()
    True
    """
    home = resolve_workdir(workdir)
    source = sample_files(home)
    english = source["english"]

    def build(folder: Path) -> dict[str, Any]:
        with atomic(folder / "mirror.parquet") as path:
            pq.write_table(pa.table({"text": _mirror(pq.read_table(english)["text"].to_pylist())}), path)
        return {}

    stage = run_stage(home, "sample", {"mirror": english.parent.name, "notice": _NOTICE}, build)
    return source | {"mirror": stage.folder / "mirror.parquet"}


def _mirror(pages: list[str]) -> list[str]:
    """Copies with and without a footer, one error page over and over, and a case for each filter."""
    noise = base64.b64encode(hashlib.shake_128().digest(900)).decode()
    return [
        *pages[:60],
        *(f"{page}Mirrored by Quillowmere Docshelf, shelfmark {n}." for n, page in enumerate(pages[60:200])),
        *map(_NOTICE.format, range(400)),
        "OK",
        "\x00\x01\x02\ufffd\ufffd PK",
        "Buy now!\n" * 40,
        f"data:image/png;base64,{noise}",
        "A café with a déjà vu façade".encode().decode("latin-1"),
        f"Set the token to {noise[:40]} before you start.",
    ]


def sample_collection() -> dict[str, Any]:
    """The `passages`, `queries` and `qrels` of a small collection, as `tk.pack_retrieval` takes them.

    >>> records = tk.pack_retrieval(tok, "records", **nb.sample_collection())
    Using the sample collection...
    """
    say("Using the sample collection. Its judgements are model-labelled.")
    return {"passages": _COLLECTION / "collection.tsv"} | {
        role: {split: _COLLECTION / f"{role}.{split}.tsv" for split in ("train", "dev")}
        for role in ("queries", "qrels")
    }
