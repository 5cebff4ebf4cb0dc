"""The work directory's default tokenizer: train.ipynb keeps it, and the other notebooks find it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizer_kit as tk

from ..corpus.corpus import Corpus
from ..errors import without_secrets
from ..evaluation.evaluate import named_tokenizers
from ..evaluation.report import write_report
from ..storage.stages import locked, resolve_workdir
from ..tokenizer.base import Tokenizer
from .parameters import parameter
from .session import refuse_outdated
from .views import show_sentences

_DEFAULT = "default-tokenizer"


def keep_tokenizer(
    tokenizer: Tokenizer,
    corpus: Corpus,
    *,
    output_dir: str | Path | None = None,
    plain: Tokenizer | None = None,
) -> Path:
    """Save `tokenizer` with its report, and return the folder. A copy becomes the default.

    The report compares it with `plain`, the same model without weights or parity.
    """
    refuse_outdated()
    root = corpus.workdir
    with locked(root / _DEFAULT, root):
        folder = tokenizer.save(output_dir or root / "tokenizer")
        write_report(tokenizer, corpus, folder, plain=plain)
        tokenizer.save(root / _DEFAULT)
    return folder


def find_tokenizer(
    tokenizer: str | Path | Tokenizer | None = None, *, workdir: str | Path | None = None, **ingest: Any
) -> Tokenizer:
    """`tokenizer`, else the last result of train.ipynb, else one trained on `tk.ingest(**ingest)`.

    It says which of these it took. A notebook that was given `tokenizers` to compare trains none beside them.
    """
    root = resolve_workdir(workdir)
    if tokenizer is not None:
        found, origin = tk.load(tokenizer), f"the tokenizer given, {tokenizer}"
    elif (root / _DEFAULT).is_dir():
        found, origin = _last_trained(root), "the last result of train.ipynb in the work directory"
        if ingest.get("source") is not None:
            origin += ", and not a new one trained on `source`"
    elif rivals := parameter("tokenizers"):
        name, found = next(iter(named_tokenizers(rivals).items()))
        origin = f"the first of `tokenizers`, {name}, since none has been trained here"
    else:
        machine: dict[str, Any] = {name: ingest.get(name) for name in ("threads", "memory_limit")}
        index = tk.build_index(
            tk.ingest(workdir=root, **ingest), scheduler=ingest.get("scheduler"), **machine
        )
        found = tk.train(index, **machine)
        source = without_secrets(ingest.get("source") or "the built-in sample")
        origin = f"the default tokenizer, trained on {source}"
    show_sentences(f"Using {origin}: {found.model_type}, {found.vocab_size:,} pieces.")
    return found


def load_tokenizers(tokenizers: Any, *, baselines: Any = None) -> dict[str, Tokenizer]:
    """`tokenizers` and then `baselines` by name. Each is a dict of names to what `tk.load` takes, or a list.

    A baseline that cannot be loaded, as when the hub is out of reach, is skipped with the reason.
    """
    found = named_tokenizers(tokenizers) if tokenizers else {}
    optional = baselines if isinstance(baselines, Mapping) else {str(each): each for each in baselines or ()}
    for name, where in optional.items():
        try:
            tok = tk.load(where)
        except tk.InputError as error:
            show_sentences(f"Skipped the baseline {name}. {error}")
            continue
        if all(tok.checksum != other.checksum for other in found.values()):
            found[name + " (baseline)" * (name in found)] = tok
    return found


def _last_trained(root: Path) -> Tokenizer:
    with locked(root / _DEFAULT, root):
        try:
            return tk.load(root / _DEFAULT)
        except tk.KitError as error:
            raise tk.StorageError(
                f"The last result of train.ipynb cannot be used: run it again, or set `tokenizer`. {error}"
            ) from None
