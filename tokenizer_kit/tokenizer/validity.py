"""Whether stored ids are valid for a tokenizer. Packed data keeps a copy of the one that made it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ..errors import OptionError, warn
from ..lazy import pd
from ..storage.arrays import Array
from ..storage.opened import Opened
from .base import Tokenizer
from .building import from_file
from .changes import ESCAPE, Change, list_changes
from .comparison import find_unequal
from .loading.load import TokenizerLike, load

COPY = "tokenizer.packed"  # a line of JSON with the kind and the settings, and then the tokenizer's own file
Parts = Sequence[tuple[int, Callable[[int], Array]]]  # how many documents each has, and the ids of one
Problem = tuple[str, str]
_SAMPLE, _SAMPLED_TOKENS, _BATCH = 200, 2000, 512
_TAIL = 4  # tokens at the end of a row, which a cut may have changed


def record_tokenizer(tok: Tokenizer, open_file: Callable[[str], Any]) -> None:
    """Call it after the job's last checkpoint. A `.model` is stored without its trainer's paths."""
    native = tok.saved_files()[0][tok.file_name] if tok.kind == "sentencepiece" else tok.native
    info = tok.settings.as_info() | {key: tok.info[key] for key in {tok.kind} & set(tok.info)}
    open_file(COPY).write(json.dumps({"kind": tok.kind, "info": info}).encode() + b"\n" + native)


def check_data(tok: TokenizerLike, data: Opened, parts: Parts) -> pd.DataFrame:
    """A row for each reason that `data` is not valid for `tok`: what, why."""
    tok, settings = load(tok), data.manifest["settings"]
    if COPY in data.manifest["files"]:
        with data.reading(COPY) as path:
            head, native = path.read_bytes().split(b"\n", 1)
        problems = _compare(from_file(native=native, **json.loads(head)), tok, settings, parts)
    else:
        problems = list(_judge_sample(tok, settings, parts))
        if not problems and tok.checksum != settings["tokenizer"]:
            warn(
                "Another tokenizer file packed this data, which keeps no copy of it. A sample fits this one, "
                "but swapped ids can go unseen. To be sure, compare the two with tk.diff, or pack again."
            )
    return pd.DataFrame(problems, columns=["what", "why"])


def packed_with(tok: TokenizerLike, data: Opened, parts: Parts) -> Tokenizer:
    """`tok`, if `data` is valid for it. Another would decode the ids to the wrong text."""
    tok, manifest = load(tok), data.manifest
    if len(reasons := check_data(tok, data, parts)["why"]):
        if COPY in manifest["files"] or tok.checksum != manifest["settings"]["tokenizer"]:
            fix = "Give the one that packed them, or pack again with this one."
            raise OptionError(f"These files were packed with another tokenizer. {reasons[0]} {fix}")
        warn(reasons[0])  # Such data does not say whether `eos` named another token.
    return tok


def _marks(settings: Mapping[str, Any]) -> list[int]:
    return [id for key in ("ids_before", "ids_after", "start_ids", "end_ids") for id in settings.get(key, ())]


def _compare(old: Tokenizer, new: Tokenizer, settings: Mapping[str, Any], parts: Parts) -> list[Problem]:
    problems, doubts = [], []
    for change in list_changes(old, new):
        what, item, was, now, changes_ids = change
        if what == "added_token" or (what == "piece" and was is None) or item == ESCAPE:
            matters = changes_ids or now is None or item == ESCAPE or settings.get("allowed_special")
            doubts += [change] * bool(matters)
        elif (changes_ids or (what == "chat_template" and now)) and _is_written(change, old, settings):
            problems.append((what, str(change)))
    return problems or _search(old, new, doubts, settings.get("allowed_special", ()), parts)


def _is_written(change: Change, old: Tokenizer, settings: Mapping[str, Any]) -> bool:
    """Whether the data depends on what changed. A pad token that fills no row has no part in it."""
    chats, starts = "chat_template" in settings, settings.get("ids_before") or settings.get("start_ids", ())
    if change.what != "role":
        rendered = chats and change.b != settings["chat_template"]
        return {"template": "start_ids" in settings, "chat_template": rendered}.get(change.what, True)
    ids = {"bos": starts, "cls": starts, "pad": [settings.get("pad_id")], "mask": ()}
    written = old.piece_ids[change.a] in ids.get(change.item, _marks(settings))
    return written or change.item == "unk" or (chats and change.item in ("bos", "eos"))


def _search(
    old: Tokenizer, new: Tokenizer, doubts: list[Change], allowed: Any, parts: Parts
) -> list[Problem]:
    """Reads the data up to the first document in which a token that came, went or changed has a part."""
    lost = [one.item for one in doubts if one.what == "added_token" and one.b is None]
    # Special tokens decode to nothing, so only its id shows where the text spelled one whose flags changed.
    lost += [old.piece_ids[one.item] for one in doubts if allowed and one.item in old.markers]
    # Where `old` changes a new token's text, as by lower-casing, only what it makes of that can be found.
    named = {one.b for one in doubts if one.changes_ids} & set(new.markers)
    traces = {old.decode(old.encode(name)).strip() for name in named} - {"", *map(str.strip, named)}
    allow = {tok: allowed if allowed == "all" else {*allowed} & {*tok.markers} for tok in (old, new)}
    for count, read in parts if doubts else ():
        for start in range(0, count, _BATCH):
            rows = list(map(read, range(count)[start : start + _BATCH]))
            texts = old.decode_batch(rows)
            found = find_unequal(*(tok.encode_batch(texts, allowed_special=allow[tok]) for tok in allow))
            found += [row for row, text in enumerate(texts) if any(trace in text for trace in traces)]
            found += [row for row, ids in enumerate(rows) if lost and np.isin(ids, lost).any()]
            if found:
                text = texts[min(found)][:60]
                return [(doubts[0].what, f"A token that is new, gone or changed is in the text {text!r}…")]
    return []


def _judge_sample(tok: Tokenizer, settings: Mapping[str, Any], parts: Parts) -> Iterator[Problem]:
    """For data without a copy of its tokenizer: valid ids are what their own text encodes to."""
    marks, known = _marks(settings), {tok.bos_id, tok.eos_id, *sum(tok.frame(False), ())}
    if set(marks) - known or (settings.get("ids_after") and tok.eos_id not in settings["ids_after"]):
        yield "role", f"Documents are marked with the ids {marks}, and this tokenizer's EOS is {tok.eos_id}."
    if tok.checksum == settings["tokenizer"]:
        return
    special = tok.special_ids | set(marks)
    for ids in (read(at).tolist() for count, read in parts for at in range(0, count, count // _SAMPLE + 1)):
        if max(ids, default=0) >= tok.vocab_size:
            yield "id", f"The data holds the id {max(ids)}, which this tokenizer lacks."
            return
        is_cut = "end_ids" in settings or len(ids) > _SAMPLED_TOKENS
        runs = groupby(ids[:_SAMPLED_TOKENS] if tok.unk_id not in ids else (), special.__contains__)
        for run in (list(run) for is_special, run in runs if not is_special):
            text, end = tok.decode(run), max(len(run) - _TAIL * is_cut, 0)
            if tok.encode(text)[:end] != run[:end]:
                yield "text", f"The ids that decode to {text[:60]!r} are not those that it encodes to."
                return
