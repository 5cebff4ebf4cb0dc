"""`contract.json`: what an export promises, and the check of a copy against it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..errors import InputError, KitError, StorageError
from ..options import checked
from ..storage.files import checksum
from ..storage.manifests import damaged_files, read_manifest
from ..tokenizer.base import Tokenizer
from ..tokenizer.building import class_of, from_file
from ..tokenizer.loading.load import load
from ..tokenizer.saving import TABLE
from ..tokenizer.settings import ADDED, CONFIG, ROLE_MAP, TEMPLATE, TOKENIZER_JSON
from ..tokenizer.vocabulary import ROLES
from .for_tokenizers import open_json
from .writer import Writer, choose_writers

KIND = "export"
CONTRACT = "contract.json"
FORMAT_VERSION = 1
# transformers lets these override the exported files.
OVERRIDES = (ADDED, ROLE_MAP, TEMPLATE)
# Texts on which tokenizer libraries tend to disagree. None comes from a user's corpus.
_PROBES = (
    "",
    " ",
    "\n",
    " red",
    "red ",
    "The ferry leaves at 07:45, and a ticket costs $12.50. Isn't that cheap?",
    "    go()\n",
    "if ok:\n\tgo()\r\n\n",
    "        return  1  ",
    *("z" * length for length in range(1, 10)),
    "a-----b",
    "cd .. ; x != 1234567\n ",
    "Grüße aus Köln, déjà vu à Besançon",
    "Поезд уходит утром.",
    "القطار يغادر صباحا",
    "ट्रेन सुबह जाती है",
    "รถไฟออกตอนเช้า",
    "電車は朝に出ます。火车早上出发。",
    "기차는 아침에 떠난다",
    "\u1112\u1161\u11ab",
    "cafe\u0301\u00a0x\u00b2\uff0c\ufb01",
    "a\x00b",
    "\U0001faa9 \U0001f469\u200d\U0001f52c",
    "p\u2581q",
    "chart \u2585 here",
    "<0x41>",
    "price <s>12</s> <eos> <0x41>",
)
_COPY = "Copy the folder again, byte for byte (Git's autocrlf changes line ends)."
# Reserved slots run to thousands, and behave alike.
_MOST_SYMBOLS = 32


def probes(tok: Tokenizer) -> list[str]:
    """The fixed probes, and the tokenizer's own symbols in several surroundings."""
    texts = list(_PROBES)
    for kind in ("user", "control", "unknown"):
        symbols = [piece for piece, its in zip(tok.pieces, tok.piece_kinds, strict=True) if its == kind]
        for symbol in symbols[:_MOST_SYMBOLS]:
            texts += [symbol, f"red{symbol}blue", f"{symbol}blue", f"red {symbol} blue"]
            # In a run, Unigram weighs overlapping symbols, and tokenizers takes the longest.
            if kind == "user":
                texts += [symbol * 2, symbol * 3]
    return list(dict.fromkeys(texts))


@dataclass(frozen=True)
class Verification:
    """What `verify` checked. `loaders` names what ran the probes."""

    folder: Path
    files: tuple[str, ...]
    probes: int
    loaders: tuple[str, ...]

    def __str__(self) -> str:
        probed = f"{self.probes} probes in {' and '.join(self.loaders)}"
        return f"The export matches its contract: {len(self.files)} files, the special ids, and {probed}."


def make_contract(
    tok: Tokenizer, folder: Path, names: Iterable[str], texts: list[str], writers: list[Writer]
) -> dict[str, Any]:
    """`consumers` names those of the optional files that ran the probes and gave their ids."""
    probed = {writer.consumer: writer.counts["probes"] for writer in writers if writer.optional}
    files = {name: checksum(folder / name) for name in sorted(names)}
    return {
        "format_version": FORMAT_VERSION,
        "files": files,
        "vocab_size": tok.vocab_size,
        "special_ids": {role: tok.role_ids.get(role) for role in ROLES},
        "probes": _run_probes(tok, folder, texts, TOKENIZER_JSON in files),
        "consumers": [name for name, counts in probed.items() if counts["texts"] and not counts["ids"]],
        "versions": _versions(),
    }


@checked
def verify(folder: str | Path) -> Verification:
    """Check a copy of an export against its contract, and raise a `KitError` that names what differs.

    Returns a `Verification`: the `files`, the number of `probes` and the `loaders` that were checked.

    Args:
        folder: A folder that `export` wrote, or a copy of it.

    >>> tk.verify("exported").loaders[:2]
    ('sentencepiece', 'tokenizers')
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    if manifest is None or manifest["kind"] != KIND:
        raise InputError(f"{folder} is not a finished export. Give a folder that `export` wrote.")
    if damaged := damaged_files(folder, manifest, thorough=True):
        problem = f"{folder}: missing, or changed since the export: {', '.join(damaged)}. {_COPY}"
        raise StorageError("\n  ".join([problem, *_name_changes(folder, manifest, damaged)]))
    try:
        contract = json.loads((folder / CONTRACT).read_bytes())
        if contract["format_version"] > FORMAT_VERSION:
            raise StorageError(f"{folder / CONTRACT} is from a later release. Upgrade tokenizer_kit.")
        files, probes = contract["files"], contract["probes"]
        if others := [name for name in files if manifest["files"][name]["sha256"] != files[name]]:
            raise StorageError(f"{folder}: not the files of this contract: {', '.join(others)}. {_COPY}")
        promised = {"vocab_size": contract["vocab_size"], **contract["special_ids"]}
        texts, versions = [probe["text"] for probe in probes], contract["versions"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{folder}: cannot read the contract ({error!r}). {_COPY}") from None
    if strays := [name for name in OVERRIDES if (folder / name).exists()]:
        raise StorageError(f"{folder}: {', '.join(strays)} overrides the export in transformers. Remove it.")
    tok = load(folder)
    twin = TOKENIZER_JSON in files
    loaders = [tok.kind, "tokenizers"][: 1 + twin]
    actual: dict[str, int | None] = {"vocab_size": tok.vocab_size}
    # A tokenizer.json alone gave its receivers no roles, and the ones in its contract may be wrong guesses.
    if tok.kind != "huggingface" or CONFIG in files:
        actual |= {role: tok.role_ids.get(role) for role in ROLES}
    wrong = (name for name in actual if actual[name] != promised.get(name))
    problems = [f"{name} is {actual[name]}, not {promised.get(name)}" for name in wrong]
    for then, now in zip(probes, _run_probes(tok, folder, texts, twin), strict=True):
        # A probe has the result of tokenizers only where that differs.
        results = ((probe, probe.get("tokenizers", probe)) for probe in (then, now))
        for loader, *both in zip(loaders, *results, strict=False):
            old, new = ({key: one.get(key) for key in ("ids", "decoded")} for one in both)
            # The text of a tokenizer.json is promised in its library. The kit's own decoding mends that.
            if old["ids"] != new["ids"] or (old != new and loader != "huggingface"):
                problems.append(f"{loader} on {then['text']!a}: {new!a:.200}, not {old!a:.200}")
    for writer in choose_writers(tok, tok.settings, folder, {*contract.get("consumers", ())} - {*loaders}):
        writer.check("probes", texts, [probe["ids"] for probe in probes])
        problems += writer.notes()[:1] if writer.differs else []
        loaders += [writer.consumer] if writer.total["texts"] else []
    if problems:
        raise StorageError(
            f"{folder} breaks its contract in {len(problems)} places, though its files are intact. "
            f"It was exported with {versions}, and this is {_versions()}: install the former.\n  "
            + "\n  ".join(problems[:10])
        )
    return Verification(folder, tuple(manifest["files"]), len(probes), tuple(loaders))


def _name_changes(folder: Path, manifest: dict[str, Any], damaged: list[str]) -> list[str]:
    """What `diff` finds between a file that is intact and a changed one, if there are both and both load."""
    from ..tokenizer.changes import list_changes

    with suppress(KitError, LookupError, OSError, TypeError, ValueError):
        kind = manifest["tokenizer"]["kind"]
        forms = class_of(kind).file_name, TOKENIZER_JSON, "tokenizer.gguf"
        names = [name for name in forms if name in manifest["files"]]
        intact = [name for name in names if name not in damaged][:1]
        changed = [name for name in names if name in damaged] or names[:1]  # with the files beside it
        if not intact:
            return _compare_records(folder, load(folder / changed[0]))
        native = intact == names[:1] and (folder / names[0]).read_bytes()
        old = from_file(kind, native, manifest["info"]) if native else load(folder / intact[0])
        changes = list_changes(old, load(folder / changed[0]))
        return [str(one) for one in sorted(changes, key=lambda one: not one.changes_ids)[:10]]
    return []


def _compare_records(folder: Path, tok: Tokenizer) -> list[str]:
    """Without an intact tokenizer, its table of pieces and its probes still tell of some changes."""
    tables = (folder / TABLE).read_bytes(), tok.saved_files()[0][TABLE]
    rows = zip_longest(*(table.decode(errors="replace").split("\n") for table in tables), fillvalue="")
    said = [f"The piece {old!r:.200} of {TABLE} is now {new!r:.200}." for old, new in rows if old != new]
    for probe in json.loads((folder / CONTRACT).read_bytes())["probes"]:
        if (ids := tok.encode(probe["text"])) != probe["ids"]:
            said.append(f"The ids of {probe['text']!a:.60} were {probe['ids']!s:.80}, and are {ids!s:.80}.")
    return said[:10]


def _run_probes(tok: Tokenizer, folder: Path, texts: list[str], twin: bool) -> list[dict[str, Any]]:
    """A probe records tokenizers' result only where it differs."""
    theirs = open_json(folder) if twin else None
    probes = []
    for text in texts:
        ids = tok.encode(text)
        probe: dict[str, Any] = {"ids": ids, "decoded": tok.decode(ids)}
        if theirs is not None:
            ids = theirs.encode(text, add_special_tokens=False).ids
            if (other := {"ids": ids, "decoded": theirs.decode(ids)}) != probe:
                probe["tokenizers"] = other
        probes.append({"text": text, **probe})
    return probes


def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("tokenizer-kit", "sentencepiece", "tokenizers", "tiktoken")}
