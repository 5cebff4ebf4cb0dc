"""Writes a tokenizer for other projects, and checks the files before it calls them finished."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from ..corpus.corpus import Corpus
from ..errors import InputError, OptionError, StorageError
from ..lazy import pd
from ..options import checked
from ..storage.files import write_json
from ..storage.manifests import MANIFEST, write_manifest
from ..storage.output import Output, transaction
from ..tokenizer import saving
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.roles import named_roles, with_roles
from ..tokenizer.settings import CONFIG, Settings
from .card import CARD, card
from .chat import with_template
from .contract import CONTRACT, EXTRAS, KIND, OVERRIDES, make_contract, probes
from .extra import Extra
from .for_tokenizers import ConvertedJson, OwnJson
from .writer import FAILURES, Comparison, Difference, Writer

WRITERS: tuple[type[Writer], ...] = (ConvertedJson, OwnJson)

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
        bos_token: The special token that starts a text, in every file. None keeps the tokenizer's.
        eos_token: The same for the end, such as "<|im_end|>".
        pad_token: The same for padding.
        sep_token: The same for the separator of a pair.
        cls_token: The same for an encoder's first token.
        mask_token: The same for a masked token.
        allow_differences: Export even if the libraries give other ids or decoded text, and keep a
            `tokenizer.tiktoken` or `tokenizer.gguf` that did. Also accept a template's markers as plain text.
        overwrite: Replace an earlier export or save in `folder`.
    """
    roles = named_roles(locals())
    tok, folder = with_roles(load(tok), roles), Path(folder).expanduser()
    kinds = [kind for kind in WRITERS if kind.takes(tok)]
    if chat_template is not None and not kinds:
        raise OptionError(
            f"chat_template needs {CONFIG}, which only SentencePiece BPE and Unigram, rank files and "
            f"Hugging Face tokenizers get, and this is {tok.kind} {tok.model_type}. Leave it out."
        )
    settings, on_chat = with_template(tok, chat_template, allow_differences)
    files, content = tok.saved_files()
    content["info"] = content["info"] | settings.as_info()
    saving.check_info(content)
    with transaction(folder, KIND, replaces=[saving.KIND]) as output:
        draft, writers = output.draft, [kind(tok, settings, output.draft) for kind in kinds]
        for writer in writers:
            files |= writer.files()
        if not overwrite:
            _refuse_to_replace(output, (*files, CARD, CONTRACT, MANIFEST))
        extras, absent = _extras(tok, settings, output)
        for extra in extras:
            files |= extra.files()
        rules = {key: value for extra in extras for key, value in extra.manifest().items()}
        notes = [gap for writer in writers for gap in writer.gaps()]
        if notes and not allow_differences:
            raise InputError(" ".join([*notes, _FIX]))
        for name, data in files.items():
            (draft / name).write_bytes(data)
        # The checks are of what a receiver will load.
        write_manifest(draft, KIND, files, content | rules)
        tok, texts = load(draft), probes(tok)
        held_out, caveats = _held_out(tok, corpus)
        outcomes = [
            _check(tok, [*writers, *extras], *each) for each in (("probes", texts), ("held_out", held_out))
        ]
        rows, differences = [row for row, _ in outcomes if row["texts"]], []
        for place, writer in enumerate(writers):
            results = [results[place] for _, results in outcomes]
            notes += _verdict(writer, results, allow_differences)
            differences += [example for result in results for example in result.examples]
        agreeing = []
        for place, extra in enumerate(extras, len(writers)):
            probed, measured = (results[place].counts for _, results in outcomes)
            verdict, *cautions = extra.notes(probed + measured)
            differs = probed["ids"] or measured["ids"] or measured["foreseen"]
            if differs and not allow_differences and extra.name != tok.file_name:
                verdict += " The file is left out: pass allow_differences=True to keep it."
                (draft / extra.name).unlink()
                del files[extra.name]
            else:
                writers.append(extra)
                content |= extra.manifest()
                agreeing += [extra.consumer] if probed["compared"] and not probed["ids"] else []
            notes += [verdict, *cautions]
        notes += absent
        if not writers:
            notes.append("This kind has one model file, so there was nothing to compare it with.")
        notes += on_chat + caveats
        if len(rows) == 1:
            reason = (
                "the corpus has no held-out text that is new to the tokenizer"
                if corpus
                else "no corpus was given"
            )
            notes.append(f"Only the probes were used: {reason}.")
        about = card(tok, rows, notes, corpus, [writer.loading() for writer in writers])
        (draft / CARD).write_bytes(about.encode())
        write_json(draft / CONTRACT, make_contract(tok, draft, [*files, CARD], texts, agreeing))
        output.publish(content, stale=OVERRIDES)
    return Export(folder, (*files, CARD, CONTRACT, MANIFEST), tuple(notes), tuple(differences), rows)


def _extras(tok: Tokenizer, settings: Settings, output: Output) -> tuple[list[Extra], list[str]]:
    """The extra formats that can be written, and a note on each of the others."""
    extras, notes = [], []
    strangers = output.present() - {tok.file_name, *(output.earlier["files"] if output.earlier else ())}
    for extra in (kind(tok, settings, output.draft) for kind in EXTRAS if kind.takes(tok)):
        taken = (
            "the folder has a file of that name which no export wrote" if extra.name in strangers else None
        )
        if reason := taken or extra.obstacle():
            notes.append(f"{extra.name} is left out: {reason}.")
        else:
            extras.append(extra)
    return extras, notes


def _refuse_to_replace(output: Output, names: Iterable[str]) -> None:
    replaced = {*names, *OVERRIDES, *(output.earlier["files"] if output.earlier else ())}
    if found := sorted(replaced & output.present()):
        raise StorageError(
            f"{output.folder} already holds {', '.join(found)}. "
            "Pass overwrite=True, or export to another folder."
        )


def _held_out(tok: Tokenizer, corpus: Corpus | None) -> tuple[Iterable[str], list[str]]:
    """The held-out text that `tok` was not trained on, and what a reader of its figures must know."""
    if corpus is None:
        return (), []
    from ..corpus.measuring.unseen import UNVERIFIED, UNVERIFIED_MEANS, unseen  # it loads Numba

    new, notes = unseen(corpus, [tok]), []
    if seen := sum(new.seen.values()):
        notes.append(f"Held-out documents left out, since the tokenizer was trained on them: {seen:,}.")
    if new.name == UNVERIFIED:
        notes.append(f"The `held_out` figures are unverified: {UNVERIFIED_MEANS}.")
    return new.corpus.texts("held_out"), notes


def _check(
    tok: Tokenizer, writers: list[Writer], origin: str, texts: Iterable[str]
) -> tuple[dict[str, Any], list[Comparison]]:
    """The summary's row for `texts`, and what each writer's consumer made of them."""
    results, remaining = [Comparison(origin, tok.kind) for _ in writers], iter(texts)
    sizes = Counter(texts=0, bytes=0, tokens=0)
    while batch := list(islice(remaining, _BATCH)):
        rows = tok.encode_in_library(batch)
        sizes.update(
            texts=len(batch), bytes=sum(len(text.encode()) for text in batch), tokens=sum(map(len, rows))
        )
        for writer, result in zip(writers, results, strict=True):
            result.counts["texts"] += len(batch)
            writer.check(batch, rows, result)
    figures = Counter[str]()
    for writer, result in zip(writers, results, strict=True):
        figures.update(writer.columns(result.counts))
    ratio = round(sizes["bytes"] / max(sizes["tokens"], 1), 3)
    return {"origin": origin, **sizes, "bytes_per_token": ratio, **figures}, results


def _verdict(writer: Writer, results: list[Comparison], allow_differences: bool) -> list[str]:
    verdict, *others = writer.notes(sum((result.counts for result in results), Counter[str]()))
    examples = [example for result in results for example in result.examples]
    shown = [f"\n  {one}" for kind in FAILURES for one in [one for one in examples if one.kind == kind][:5]]
    if shown and not allow_differences:
        raise InputError(f"{verdict} {_FIX}{''.join(shown)}")
    allowed = f" This was allowed; {writer.tok.kind}'s ids are the reference." if shown else ""
    return [verdict + allowed, *others]
