"""Writes a tokenizer for other projects, and checks the files before it calls them finished."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..corpus.corpus import Corpus
from ..errors import InputError, OptionError
from ..lazy import pd
from ..options import checked
from ..storage.files import write_json
from ..storage.manifests import MANIFEST, write_manifest
from ..storage.output import Output, transaction
from ..tokenizer import saving
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.roles import named_roles, with_names, with_roles
from ..tokenizer.settings import CONFIG
from .card import CARD, card_text
from .chat import with_template
from .contract import CONTRACT, KIND, OVERRIDES, make_contract, probes
from .writer import FAILURES, Difference, Writer, choose_writers

_BATCH = 1024
_FIX = "Nothing was exported. Pass allow_differences=True to export anyway."


@dataclass(frozen=True)
class Export:
    """What `export` wrote and found. `differences` holds the first few of each kind, with their texts."""

    folder: Path
    files: tuple[str, ...]
    notes: tuple[str, ...]
    differences: tuple[Difference, ...] = field(repr=False)
    _checks: list[dict[str, Any]] = field(repr=False)

    def summary(self) -> pd.DataFrame:
        """A row for the probes, and one for the held-out text if there was some."""
        return pd.DataFrame(self._checks)

    def __str__(self) -> str:
        return "\n".join([f"Exported {', '.join(self.files)}.", *self.notes, *map(str, self.differences)])


@checked
def export(
    tok: TokenizerLike,
    folder: str | Path,
    *,
    corpus: Corpus | None = None,
    chat_template: str | Path | None = None,
    rename: Mapping[str, str] | None = None,
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    sep_token: str | None = None,
    cls_token: str | None = None,
    mask_token: str | None = None,
    allow_differences: bool = False,
    overwrite: bool = False,
) -> Export:
    """Write a tokenizer for other projects, with a card and a contract, and check it in their libraries.

    SentencePiece BPE and Unigram are also written as `tokenizer.json`, byte-level BPE as that and as
    `tokenizer.tiktoken`, and BPE of both families as `tokenizer.gguf`. The last two are left out, with a
    note, where tiktoken or llama.cpp cannot give the same ids. Returns an `Export`, which says what was
    written and found. A failure leaves `folder` as it was.

    Args:
        tok: Anything that `load` takes.
        folder: Where the files go. Other files in it stay.
        corpus: Compare and measure on its held-out text too, leaving out what the tokenizer was trained on.
            Without it only the kit's probe texts are used.
        chat_template: Jinja source, a file of it, or "chatml", in place of the tokenizer's own. It is tried
            on sample chats, and refused if it fails or writes a marker that is not one token.
        rename: New names for reserved slots, as {"<reserved_0>": "<think>"}. No id changes.
        bos_token: The special token that starts a text, in every file. None keeps the tokenizer's.
        eos_token: The same for the end, such as "<|im_end|>".
        pad_token: The same for padding.
        sep_token: The same for the separator of a pair.
        cls_token: The same for an encoder's first token. With `sep_token`, it frames texts as in BERT.
        mask_token: The same for a masked token.
        allow_differences: Export even if the libraries give other ids or decoded text, and keep a
            `tokenizer.tiktoken` or `tokenizer.gguf` that did. Also accept a template's markers as plain text.
        overwrite: Replace files in `folder` that differ from the new ones, such as another export.

    >>> "tokenizer.json" in tk.export(tok, "my-export", corpus=corpus).files
    True
    """
    roles = named_roles(locals())
    tok, folder = with_roles(with_names(load(tok), rename or {}), roles), Path(folder).expanduser()
    if chat_template is not None and not any(choose_writers(tok, tok.settings, folder, ["tokenizers"])):
        raise OptionError(f"chat_template needs {CONFIG}, which no {tok.model_type} model has. Leave it out.")
    settings, on_chat = with_template(tok, chat_template, allow_differences)
    files, content = tok.saved_files()
    content["info"] = content["info"] | settings.as_info()
    with transaction(folder, KIND, overwrite=overwrite, replaces=[saving.KIND]) as output:
        draft = output.draft
        writers, notes = _sift_writers(choose_writers(tok, settings, draft), output, allow_differences)
        files |= {name: data for writer in writers for name, data in writer.files().items()}
        for name, data in files.items():
            (draft / name).write_bytes(data)
        # The checks are of what a receiver will load.
        rules = {key: value for writer in writers for key, value in writer.manifest().items()}
        write_manifest(draft, KIND, files, content | rules)
        tok, texts = load(draft), probes(tok)
        held_out, caveats = _held_out(tok, corpus)
        rows = [_check(tok, writers, "probes", texts), _check(tok, writers, "held_out", held_out)]
        rows = [row for row in rows if row["texts"]]
        for writer in reversed(writers.copy()):
            verdict, *others = writer.notes()
            if writer.differs and (allow_differences or writer.name == tok.file_name):
                verdict += f" This was allowed; {tok.kind}'s ids are the reference."
            elif writer.differs and writer.optional:
                verdict += " The file is left out: pass allow_differences=True to keep it."
                (draft / writer.name).unlink()
                del files[writer.name]
                writers.remove(writer)
            elif writer.differs:
                shown = [[one for one in writer.differences if one.kind == kind][:5] for kind in FAILURES]
                raise InputError("\n  ".join([f"{verdict} {_FIX}", *map(str, chain(*shown))]))
            notes[:0] = verdict, *others
        notes += on_chat + caveats
        if len(rows) == 1:
            reason = "the corpus has no new held-out text" if corpus else "no corpus was given"
            notes.append(f"Only the probes were used: {reason}.")
        about = card_text(tok, rows, notes, corpus, [writer.loading for writer in writers])
        (draft / CARD).write_bytes(about.encode())
        write_json(draft / CONTRACT, make_contract(tok, draft, [*files, CARD], texts, writers))
        content |= {key: value for writer in writers for key, value in writer.manifest().items()}
        output.publish(content, stale=OVERRIDES)
    differences = tuple(one for writer in writers for one in writer.differences)
    return Export(folder, (*files, CARD, CONTRACT, MANIFEST), tuple(notes), differences, rows)


def _sift_writers(writers: Iterable[Writer], output: Output, lenient: bool) -> tuple[list[Writer], list[str]]:
    """The writers whose files can be written, and a note on each obstacle."""
    kept, notes = [], list[str]()
    strangers = output.present() - {*(output.earlier["files"] if output.earlier else ())}
    for writer in writers:
        if not writer.optional:
            notes += writer.obstacles()
            if notes and not lenient:
                raise InputError(" ".join([*notes, _FIX]))
            kept.append(writer)
        elif writer.name in strangers - {writer.tok.file_name}:
            notes.append(f"{writer.name} is left out: the folder has one that no export wrote.")
        elif reason := next(iter(writer.obstacles()), None):
            notes.append(f"{writer.name} is left out: {reason}.")
        elif (flaws := list(writer.flaws())) and not lenient:
            notes.append(f"{writer.name} is left out: {flaws[0]}. Pass allow_differences=True to keep it.")
        else:
            notes += [f"{writer.name} is kept, though {flaw}." for flaw in flaws]
            kept.append(writer)
    return kept, notes


def _held_out(tok: Tokenizer, corpus: Corpus | None) -> tuple[Iterable[str], list[str]]:
    """The held-out text that `tok` was not trained on, and what a reader of its figures must know."""
    if corpus is None:
        return (), []
    from ..corpus.measuring.unseen import UNVERIFIED, UNVERIFIED_MEANS, unseen  # it loads Numba

    new, notes = unseen(corpus, [tok]), []
    if seen := sum(new.seen.values()):
        notes.append(f"Held-out documents left out, since the tokenizer was trained on them: {seen:,}.")
    if new.name == UNVERIFIED:
        notes.append(f"The held_out figures are unverified: {UNVERIFIED_MEANS}.")
    return new.corpus.texts("held_out"), notes


def _check(tok: Tokenizer, writers: list[Writer], origin: str, texts: Iterable[str]) -> dict[str, Any]:
    """Have each writer's consumer encode `texts`, and return their row of the summary."""
    sizes, remaining = Counter(texts=0, bytes=0, tokens=0), iter(texts)
    while batch := list(islice(remaining, _BATCH)):
        rows = tok.encode_in_library(batch)
        sizes.update(texts=len(batch), bytes=len("".join(batch).encode()), tokens=sum(map(len, rows)))
        for writer in writers:
            writer.check(origin, batch, rows)
    figures = {name: value for writer in writers for name, value in writer.columns(origin).items()}
    ratio = round(sizes["bytes"] / max(sizes["tokens"], 1), 3)
    return {"origin": origin, **sizes, "bytes_per_token": ratio, **figures}
