"""Lists what differs between two tokenizers, part by part, in the terms of a `tokenizer.json`."""

import json
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import numpy as np

from .base import Tokenizer
from .comparison import ids_by_bytes, ids_by_role
from .cutting.patterns import cuts_of
from .formats.configured import ConfiguredModel
from .formats.json_steps import merges_of, parsed, replacing
from .formats.json_writer import tokenizer_json
from .saving import json_object
from .vocabulary import ESCAPES, Json, Splitter, Vocabulary, steps_of

ESCAPE = "a literal U+2581"
_ESCAPING = [replacing(plain, escaped, "String") for plain, escaped in ESCAPES.items()]
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized")
_FIELDS = ("byte_fallback", "continuing_subword_prefix", "end_of_word_suffix", "max_input_chars_per_word")
_OPTIONS = ("model_max_length", "padding_side", "truncation_side", "split_special_tokens")


class Change(NamedTuple):
    """`a` and `b` are what each tokenizer has for the `item`, or None."""

    what: str
    item: Any
    a: Any
    b: Any
    changes_ids: bool

    def __str__(self) -> str:
        name = self.what if self.item is None else f"{self.what} {self.item!r}"
        return f"The {name} was {self.a!r:.200}, and is {self.b!r:.200}."


class _Side:
    """A tokenizer and its `spec`. That of a `.model` or a rank file has no pieces, which saves time."""

    def __init__(self, tok: Tokenizer, other: Tokenizer) -> None:
        self.tok, self.added = tok, dict.fromkeys(tok.markers, Json())
        if tok.kind == "huggingface":
            self.spec = json_object(tok.native)
        elif (tok.kind, other.kind) == ("sentencepiece", "huggingface"):
            self.spec, self.added = tokenizer_json(tok.definition), {}  # User symbols become pieces.
        else:
            self.spec = tokenizer_json(replace(tok.definition, names=(), kinds=(), scores=()))
        self.model = self.spec["model"]
        self.added |= {one["content"]: one for one in tok.settings.added + self.spec.get("added_tokens", [])}

    def steps(self, part: str) -> list[Any]:
        """In the library's own spelling, without the options that have no effect there."""
        steps = steps_of(json.loads(parsed(part, self.spec.get(part)).to_str())[part])
        if part == "pre_tokenizer":
            cuts = cuts_of(Vocabulary("", splitter=Splitter(steps={"pretokenizers": steps})))
            return [*cuts, "ByteLevel"] if cuts else [one | {"trim_offsets": None} for one in steps]
        if part == "decoder" and self.tok.kind == "sentencepiece":
            own = self.tok.definition
            if own.denormalizer and not own.normalizer.escapes:
                steps.append({"type": "denormalizer", "crc32": zlib.crc32(own.denormalizer.charsmap)})
        return ["ByteLevel" if one["type"] == "ByteLevel" else one for one in steps]

    def fields(self) -> Json:
        """How the model treats a word. With a piece for each byte, none is unknown."""
        found = {"type": self.tok.model_type} | {name: self.model.get(name) or None for name in _FIELDS}
        if not self.tok.spelling.byte_level and not found["byte_fallback"] and self.tok.model_type == "bpe":
            found["fuse_unk"] = bool(self.model.get("fuse_unk"))
        return found

    def template(self, pair: bool) -> tuple[list[Any], str]:
        """With ids, and with names."""
        before, between, after = self.tok.frame(pair)
        places: list[Any] = [*before, "$A", *between, *["$B"] * pair, *after]
        return places, " ".join(id if isinstance(id, str) else self.tok.pieces[id] for id in places)

    def merges(self, kept: set[str]) -> list[Any]:
        """Among the pieces in `kept`: its pairs or, if it lists none, the pieces of each rank."""
        if self.model["vocab"]:
            skip = len(self.tok.spelling.inside)
            pairs = merges_of(self.model)
            return [(a, b) for a, b in pairs if a + b[skip:] in kept and a in kept and b in kept]
        own = self.tok.definition
        order = np.argsort(own.ranks, kind="stable").tolist()
        ids = [id for id in order if own.names[id] in kept and len(own.names[id]) > 1]
        groups = groupby(ids, own.scores.__getitem__)
        return [" = ".join(map(own.names.__getitem__, group)) for _, group in groups]

    def reach(self, kept: set[str]) -> list[Any]:
        """The pieces that their own text merges to, in the order of their merges.

        A merge that is ever used is the last one of such a text, so BPEs that agree on this give the same
        ids, whichever others they list. Where a piece's merges lie apart, the order of each counts.
        """
        import tokenizers

        model = self.model if self.model["vocab"] else tokenizer_json(self.tok.definition)["model"]
        inside, pairs = self.tok.spelling.inside, [(a, b) for a, b in merges_of(model)]
        if inside or self.tok.spelling.end:
            return pairs
        split = tokenizers.models.BPE(model["vocab"], pairs).tokenize
        runs = [(name, [*own]) for name, own in groupby(pairs, "".join) if name in kept]
        counts = Counter(name for name, _ in runs)
        return [name if counts[name] == 1 else own for name, own in runs if len(split(name)) == 1]


def list_changes(a: Tokenizer, b: Tokenizer) -> list[Change]:
    """Each change from `a` to `b`, once: what follows from a piece that came, went or moved is left out."""
    if (a.checksum, a.settings) == (b.checksum, b.settings):
        return []
    # Where sentencepiece cannot follow a model's settings, its twin does the work.
    a, b = (tok.twin if isinstance(tok, ConfiguredModel) and tok._departs else tok for tok in (a, b))
    one, other = _Side(a, b), _Side(b, a)
    kept = {name for name, same in zip(a.pieces, b.pieces, strict=False) if name == same}
    changes = [*_compare_pieces(one, other), *_compare_flags(one, other)]
    kept -= {"", *one.added, *other.added}
    if a.kind == b.kind == "sentencepiece":
        kinds = zip(a.pieces, a.piece_kinds, b.piece_kinds, strict=False)
        changes += [Change("piece", *row, True) for row in kinds if row[1] != row[2] and row[0] in kept]
    if a.model_type == b.model_type == "bpe":
        changes += _compare_merges(one, other, kept)
    if a.model_type == b.model_type == "unigram":
        changes += _compare_scores(one, other, kept)
    return [*changes, *_compare_rules(one, other), *_compare_settings(one, other)]


def _compare_pieces(one: _Side, other: _Side) -> Iterator[Change]:
    a, b = one.tok, other.tok
    keys: list[list[Any]] = [list(a.pieces), list(b.pieces)]
    if a.spelling.byte_level != b.spelling.byte_level or a.spelling.inside != b.spelling.inside:
        for tok, own in zip((a, b), keys, strict=True) if a.pieces != b.pieces else ():
            for text, id in ids_by_bytes(tok).items():
                own[id] = text
    differing = [
        (id, *pair) for id, pair in enumerate(zip_longest(*keys, fillvalue="")) if pair[0] != pair[1]
    ]
    before, now = ({row[side]: row[0] for row in differing if row[side]} for side in (1, 2))
    for id, old, new in differing:
        if old in now:
            yield Change("id", a.pieces[id], id, now[old], True)
        gone = a.pieces[id] if old and old not in now else None
        came = b.pieces[id] if new and new not in before else None
        if gone or came:
            plain = (gone and id not in a.special_ids) or (came and id not in b.special_ids)
            added = (not gone or gone in one.added) and (not came or came in other.added)
            yield Change("added_token" if added else "piece", id, gone, came, bool(plain))


def _compare_flags(one: _Side, other: _Side) -> Iterator[Change]:
    """Those of a special token act only where special tokens are allowed."""
    normalizes = one.steps("normalizer") and other.steps("normalizer")

    def is_special(side: _Side, name: str) -> bool:
        """The unknown token is among the special ids even where its flag lets plain text spell it."""
        tok, id = side.tok, side.tok.piece_ids[name]
        return id in tok.special_ids and (id != tok.unk_id or side.added.get(name, {}).get("special", True))

    def flags(side: _Side, name: str) -> str:
        kind = "special" if is_special(side, name) else "user"
        on = [flag for flag in _FLAGS[: 4 if normalizes else 3] if side.added.get(name, {}).get(flag)]
        return " ".join([kind, *on]) if name in side.added else "ordinary"

    def is_silent(side: _Side, name: str) -> bool:
        """Whether no plain text gets this token. RoBERTa has an ordinary piece that no merge leads to."""
        tok, id = side.tok, side.tok.piece_ids[name]
        is_bare = tok.spelling.byte_level and name not in side.added and name.isascii()
        return is_special(side, name) or (is_bare and id not in tok.encode(name))

    for name in one.added | other.added:
        if name in one.tok.piece_ids and name in other.tok.piece_ids:
            old, new = flags(one, name), flags(other, name)
            if old != new:
                yield Change(
                    "added_token", name, old, new, not (is_silent(one, name) and is_silent(other, name))
                )


def _compare_merges(one: _Side, other: _Side, kept: set[str]) -> Iterator[Change]:
    old, new = one.merges(kept), other.merges(kept)
    listed = [bool(side.model["vocab"]) for side in (one, other)]
    whole = [bool(side.model.get("ignore_merges")) for side in (one, other)]
    if old == new and whole[0] == whole[1]:
        return
    reached = [side.reach(kept) if any(listed) else own for side, own in ((one, old), (other, new))]
    if whole[0] != whole[1]:
        unmerged = len({name for name in kept if len(name) > 1}) > min(map(len, reached))
        yield Change("model", "ignore_merges", whole[0], whole[1], unmerged)
    if reached[0] == reached[1]:
        if all(listed) and old != new:
            yield Change("merge", "those never used", len(old), len(new), False)
        return
    ranks = [
        {str(merge): at for at, merge in enumerate(own)}
        for own in (reached if listed[0] != listed[1] else (old, new))
    ]
    steady = _longest_rise([(ranks[1][merge], merge) for merge in ranks[0] if merge in ranks[1]])
    for merge in ranks[0] | ranks[1]:
        if merge not in steady:
            yield Change("merge", merge, ranks[0].get(merge), ranks[1].get(merge), True)


def _longest_rise(ranked: list[tuple[int, str]]) -> set[str]:
    """The most items whose ranks rise. The others are the fewest that can be said to have moved."""
    ends: list[Any] = []  # by length, the chain that ends lowest: a rank, its item, and the chain before
    for rank, item in ranked:
        at = bisect_left(ends, (rank,))
        ends[at : at + 1] = [(rank, item, ends[at - 1] if at else None)]
    found, chain = set(), ends[-1] if ends else None
    while chain:
        _, item, chain = chain
        found.add(item)
    return found


def _compare_scores(one: _Side, other: _Side, kept: set[str]) -> Iterator[Change]:
    """In the 32 bits of a `.model`. The rest, and the library that adds them, decide only ties."""
    sides = one, other
    scores = [[score for _, score in side.model["vocab"]] or side.tok.definition.scores for side in sides]
    old, new = (np.array(own[: min(map(len, scores))], np.float32) for own in scores)
    for id in np.flatnonzero(old != new).tolist():
        if one.tok.pieces[id] in kept:
            yield Change("score", one.tok.pieces[id], scores[0][id], scores[1][id], True)
    sums = ["transformers" if side.tok.settings.exact_scores else side.tok.file_name for side in sides]
    if sums[0] != sums[1]:
        yield Change("model", "ties", sums[0], sums[1], False)


def _compare_rules(one: _Side, other: _Side) -> Iterator[Change]:
    old, new = one.fields(), other.fields()
    for name in old if old["type"] == new["type"] else ["type"]:
        if name in new and old[name] != new[name]:
            yield Change("model", name, old[name], new[name], True)
    for what, part in ("normalizer", "normalizer"), ("splitter", "pre_tokenizer"), ("decoder", "decoder"):
        steps = one.steps(part), other.steps(part)
        if steps[0] != steps[1]:
            rest = [[step for step in own if step not in _ESCAPING] for own in steps]
            shown = [json.dumps(own, ensure_ascii=False) if own else None for own in steps]
            only = rest[0] == rest[1]  # llama.cpp has no such step
            yield Change(what, ESCAPE if only else None, shown[0], shown[1], what != "decoder" and not only)


def _compare_settings(one: _Side, other: _Side) -> Iterator[Change]:
    """Not every format holds these, so one that only one tokenizer has changes no id."""
    a, b = one.tok, other.tok
    roles = [{role: (id, tok.pieces[id]) for role, id in ids_by_role(tok).items()} for tok in (a, b)]
    for role in roles[0] | roles[1]:
        (old_id, old), (new_id, new) = (own.get(role, (None, None)) for own in roles)
        if old_id != new_id and old != new:
            yield Change("role", role, old, new, bool(old and new))
    stated = all(side.spec.get("post_processor") or side.tok.settings.roles for side in (one, other))
    for pair in False, True:
        before, now = one.template(pair), other.template(pair)
        if before[0] != now[0] and before[1] != now[1]:
            yield Change("template", "pair" if pair else "single", before[1], now[1], stated and not pair)
            break
    if (chat := a.settings.chat_template) != (other_chat := b.settings.chat_template):
        yield Change("chat_template", None, chat, other_chat, bool(chat and other_chat))
    stored = [{**side.spec, **side.model, **side.tok.settings.options} for side in (one, other)]
    options = [name for name in _OPTIONS if name in stored[0] and name in stored[1]]
    for name in "truncation", "padding", "dropout", *options:
        if stored[0].get(name) != stored[1].get(name):
            yield Change("setting", name, stored[0].get(name), stored[1].get(name), False)
