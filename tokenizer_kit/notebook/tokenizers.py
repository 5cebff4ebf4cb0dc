"""The work directory's default tokenizer: train.ipynb keeps it, and the other notebooks find it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizer_kit as tk

from ..errors import without_secrets
from ..evaluation.evaluate import named_tokenizers
from ..evaluation.report import report_text
from ..storage.output import publishing
from ..storage.stages import locked, resolve_workdir
from .parameters import parameter
from .provenance import refuse_outdated
from .results import draft_of
from .showing.views import say

_DEFAULT = "default-tokenizer"


def keep_tokenizer(
    tokenizer: tk.Tokenizer,
    corpus: tk.Corpus,
    *,
    output_dir: str | Path | None = None,
    plain: tk.Tokenizer | None = None,
    result: Any = None,
    usage: Any = None,
) -> Path:
    """Save `tokenizer` with its report, and return the folder. A copy becomes the default.

    The report compares it with `plain`, the same model without weights or parity. It takes its figures from
    `result` and `usage`, the tables of `tk.evaluate` on held-out and on all text, or else measures them.

    >>> folder = nb.keep_tokenizer(tok, corpus, output_dir="trained")
    """
    refuse_outdated()
    for facts in (table.attrs for table in (result, usage) if table is not None):
        measured = facts["tokenizers"]["ours"]["checksum"], facts["corpus"]["fingerprint"]
        if measured != (tokenizer.checksum, corpus.fingerprint):
            raise tk.OptionError("These figures are of another tokenizer or corpus. Run tk.evaluate again.")
    report = report_text(tokenizer, corpus, result=result, usage=usage, plain=plain)
    root, folder = corpus.workdir, Path(output_dir or corpus.workdir / "tokenizer").expanduser()
    with locked(root / _DEFAULT, root), publishing(root / _DEFAULT, "train", overwrite=True) as copy:
        tokenizer.save(copy)
        with draft_of(folder, "train") as draft:
            (tokenizer.save(draft) / "report.md").write_bytes(report.encode())
    return folder


def with_plain_model(tok: tk.Tokenizer, index: tk.Index) -> dict[str, tk.Tokenizer]:
    """`tok` as "ours", after the same model without weights or parity as "plain", if it has either.

    >>> list(nb.with_plain_model(tk.train(index, vocab_size=300, weights={"code": 3}), index))
    ['plain', 'ours']
    """
    settings = tok.info["settings"]
    if settings["weights"] or settings.get("parity"):
        plain = settings | {"weights": None, "parity": False, "parallel": None}
        plain |= {"like": tok} if "like" in plain else {}  # it has all that it was trained like
        try:
            return {"plain": tk.train(index, **plain, threads=parameter("threads")), "ours": tok}
        except tk.OptionError as error:  # A source of weight 0 may have too many characters to fit.
            say(f"There is no plain model to compare with. {error}")
    return {"ours": tok}


def find_tokenizer(
    tokenizer: str | Path | tk.Tokenizer | None = None, *, workdir: str | Path | None = None, **ingest: Any
) -> tk.Tokenizer:
    """`tokenizer`, else the last result of train.ipynb, else one trained on `tk.ingest(**ingest)`.

    It says which of these it took. A notebook that was given `tokenizers` to compare trains none beside them.

    >>> found = nb.find_tokenizer("my-tokenizer")
    Using the tokenizer given, my-tokenizer: bpe, 500 pieces.
    """
    root = resolve_workdir(workdir)
    if tokenizer is not None:
        found, origin = tk.load(tokenizer), f"the tokenizer given, {tokenizer}"
    elif (root / _DEFAULT).is_dir():
        with locked(root / _DEFAULT, root):
            found, origin = tk.load(root / _DEFAULT), "the last result of train.ipynb in the work directory"
        if ingest.get("source") is not None:
            origin += ", and not a new one trained on `source`"
    elif rivals := parameter("tokenizers"):
        name, found = next(iter(named_tokenizers(rivals).items()))
        origin = f"the first of `tokenizers`, {name}, since none has been trained here"
    else:
        machine: dict[str, Any] = {name: ingest.get(name) for name in ("threads", "memory_limit")}
        corpus = tk.ingest(workdir=root, **ingest)
        index = tk.build_index(corpus, scheduler=ingest.get("scheduler"), **machine)
        found = tk.train(index, **machine)
        origin = f"the default tokenizer, trained on {ingest.get('source') or 'the built-in sample'}"
    say(f"Using {without_secrets(origin)}: {found.model_type}, {found.vocab_size:,} pieces.")
    return found


def load_tokenizers(tokenizers: Any, *, baselines: Any = None) -> dict[str, tk.Tokenizer]:
    """`tokenizers` and then `baselines` by name. Each is a dict of names to what `tk.load` takes, or a list.

    A baseline that cannot be loaded, as when the hub is out of reach, is skipped with the reason.

    >>> list(nb.load_tokenizers({"ours": tok}, baselines={"base": "base.model"}))
    ['ours', 'base']
    """
    found = named_tokenizers(tokenizers) if tokenizers else {}
    optional = baselines if isinstance(baselines, Mapping) else {str(each): each for each in baselines or ()}
    for name, where in optional.items():
        try:
            tok = tk.load(where)
        except tk.InputError as error:
            say(f"Skipped the baseline {name}. {error}")
            continue
        if all(tok.checksum != other.checksum for other in found.values()):
            found[name + " (baseline)" * (name in found)] = tok
    return found
