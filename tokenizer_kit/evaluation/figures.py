"""Turns counts into the rows of an evaluation. docs/evaluation.md defines the columns."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ..corpus.measuring.parallel import PARALLEL
from ..corpus.measuring.unseen import TRAINING_TEXT, UNVERIFIED, UNVERIFIED_MEANS
from ..storage.arrays import Array
from ..tokenizer.base import Tokenizer
from ..tokenizer.losses import losses
from . import statistics
from .boundaries import unstable, word_ends
from .scanning import COMMON, SCRIPTS, SYLLABIC, UNSPACED, WRITTEN
from .statistics import coverage_sizes, efficiency, gini, ratio, size_costs, with_interval
from .tally import GROUPS, Counts, Tally

MARGIN = 0.01
MAX_UNSPACED = 0.2
MAX_LOST, MAX_BYTES = 0.01, 0.5  # of the characters, and of the tokens
MAX_DROPPED = 0.05  # of the characters; so much whitespace is layout, as the indentation of code is
# More tokens than this for a character only spell the text out. A syllable may take more than a letter.
LETTER_TOKENS, SYLLABLE_TOKENS = 0.8, 1.5
LONGEST = 24  # bytes; longer tokens are counted with those of this length
_CHANGES = ("lost_spaces", "lost_breaks", "added")  # of whitespace

Row = dict[str, Any]


def figures(
    tokenizers: Mapping[str, Tokenizer],
    tallies: Iterable[tuple[tuple[str, str], Tally]],
    notes: Mapping[bool, Mapping[str, str]],
    settings: Mapping[str, Any],
) -> Iterator[Row]:
    """A row per tokenizer and source. Of a source's counts by id, only their sum with the others is kept."""
    draw = lru_cache(1)(lambda groups: statistics.bootstrap(groups, settings["resamples"], settings["seed"]))
    stated = {name: settings[name] for name in ("reference", "margin", "width", "depth")}
    is_byte, lengths, ends = {}, {}, {}  # by tokenizer, and then by id
    for name, tok in tokenizers.items():
        is_byte[name] = np.array([kind == "byte" for kind in tok.piece_kinds])
        lengths[name] = np.minimum([*map(len, tok.all_piece_bytes)], LONGEST)
        ends[name] = word_ends(tok)
    rows: dict[str, list[tuple[Row, str, Row]]] = defaultdict(list)
    pooled: dict[tuple[str, bool], Any] = defaultdict(int)  # parallel text apart from the other
    languages: dict[str, dict[str, Array]] = defaultdict(dict)
    for (source, split), each in tallies:
        text, parallel = each.text, split == PARALLEL
        sums = draw(min(text.total("documents"), GROUPS))
        sizes, words = sums(text["bytes"]), sums(text["words"])
        costs = {name: sums(cut["tokens"]) for name, cut in zip(tokenizers, each.cuts, strict=True)}
        first, no_words = next(iter(costs.values())), _why_no_words(text)
        size, documents, characters = map(text.total, ("bytes", "documents", "scripts"))
        spelled = (text["scripts"] * np.where(SYLLABIC, SYLLABLE_TOKENS, LETTER_TOKENS)).sum()
        for (name, tok), cut in zip(tokenizers.items(), each.cuts, strict=True):
            tokens, uses, cost = cut.total("tokens"), cut["uses"], costs[name]
            unknown = 0 if tok.unk_id is None else int(uses[tok.unk_id])
            row = {
                "tokenizer": name,
                "source": source,
                "bytes": size,
                "tokens": tokens,
                "bytes_per_token": ratio(size, tokens),
                "lossy": unknown > 0 or cut.total("intact") < documents,
                **with_interval("bytes_per_token", ratio(sizes, cost)),
                **with_interval("relative_tokens", ratio(cost, first)),
                "split": split,
                "documents": documents,
                "characters": characters,
                "characters_per_token": ratio(characters, tokens),
                **with_interval("tokens_per_word", ratio(cost, words * (not no_words))),
                "whole_words": ratio(cut.total("whole"), cut.total("runs") * (not no_words)),
                "unknown": ratio(unknown, tokens),
                "byte_fallback": ratio(uses[is_byte[name]].sum(), tokens),
                "round_trip": ratio(cut.total("intact"), documents),
                "lost_characters": ratio(cut.total("lost"), characters),
                "changed_whitespace": ratio(sum(map(cut.total, _CHANGES)), characters),
                "literal_u2581": losses(tok, 0, text.total("marks"))["space_marks"],
                "boundaries": text.total("boundaries"),
                "unstable_boundaries": unstable(uses, ends[name], text.total("boundaries")),
                "vocab_size": tok.vocab_size,
                **size_costs(tok.vocab_size, tokens, size, settings["width"], settings["depth"]),
                "vocabulary_used": np.count_nonzero(uses) / tok.vocab_size,
                "shannon_efficiency": efficiency(uses, 1),
                "renyi_efficiency": efficiency(uses, settings["renyi_order"]),
            }
            spelling = float(ratio(tokens, spelled))
            row["unsuited"] = _why_unsuited(row, spelling, ratio(cut.total("dropped"), characters))
            changed = documents - cut.total("intact")
            said: list[Any] = [
                unknown and f"unknown tokens: {unknown:,}",
                changed and f"documents changed: {changed:,} of {documents:,}",
                no_words,
                "no text" if not size else documents == 1 and "no intervals: one document",
                {"train": TRAINING_TEXT, UNVERIFIED: UNVERIFIED_MEANS}.get(split),
                notes[parallel].get(source),
            ]
            note = "; ".join(filter(None, said))
            details = _details(text, cut, cost, costs) | {"spelling": spelling if tokens else 0}
            details["uncased"] = tok.encode("A") == tok.encode("a") != [tok.unk_id]
            details["lengths"] = np.bincount(lengths[name], uses).astype(int).tolist()
            rows[name].append((row, note, details))
            pooled[name, parallel] += uses
            if parallel:
                languages[name][source] = cost
    curves = {key: _coverage(uses) for key, uses in pooled.items()}
    for name in tokenizers:
        fairness = _fairness(languages[name], settings["reference"]) if languages else {}
        for row, note, details in rows.pop(name):
            parallel = row["split"] == PARALLEL
            details |= {"pooled_coverage": curves[name, parallel], **stated}
            last = {"note": note, "details": json.dumps(details, separators=(",", ":"))}
            yield row | (fairness[row["source"]] if parallel else {}) | last


def _details(text: Counts, cut: Counts, cost: Array, costs: Mapping[str, Array]) -> Row:
    """What plots and the verdict need of a row. It lies in the row, and so outlives filtering and joining."""
    # Neither added whitespace nor what normalization multiplies is a kept character.
    given, kept = text["scripts"], cut["scripts"] - cut["extra"] * (np.arange(len(SCRIPTS)) == COMMON)
    kept = kept.clip(0, given)
    # One document has no draws, and so no spread. With `resamples=0` the spread is not known.
    known = len(cost) > 1 or text.total("documents") == 1
    return {
        "coverage": _coverage(cut["uses"]),
        "scripts": {SCRIPTS[at]: [int(given[at]), int(kept[at])] for at in np.flatnonzero(given)},
        **{name: text.total(name) for name in ("spaces", "breaks")},
        **{name: cut.total(name) for name in _CHANGES},
        "covariance": {name: statistics.covariance(cost, other) for name, other in costs.items() if known},
    }


def _coverage(uses: Array) -> Row:
    """How many pieces are `used`, and the `tokens` that the most used cover at each of `coverage_sizes`."""
    covered = np.sort(uses[uses > 0])[::-1].cumsum()
    return {"used": len(covered), "tokens": covered[coverage_sizes(len(covered)) - 1].tolist()}


def _fairness(costs: Mapping[str, Array], reference: str) -> dict[str, Row]:
    spread = with_interval("gini", gini(np.array(list(costs.values()))))
    return {
        key: with_interval("premium", ratio(cost, costs[reference])) | spread for key, cost in costs.items()
    }


def lost_share(share: float) -> str:
    return "under 0.1%" if share < 0.0005 else f"{share:.{int(share < 0.1)}%}"


def _why_unsuited(row: Row, spelling: float, dropped: float) -> str:
    """`spelling` is the tokens over those that only spell the text out."""
    if row["lost_characters"] > MAX_LOST:
        return f"it loses {lost_share(row['lost_characters'])} of the characters"
    if dropped > MAX_DROPPED:
        return f"it drops whitespace that is {lost_share(dropped)} of the characters"
    if row["byte_fallback"] > MAX_BYTES:
        return f"{row['byte_fallback']:.0%} of its tokens are single bytes"
    if spelling > 1:
        return f"it spells the text out, at {row['characters_per_token']:.2f} characters a token"
    return ""


def _why_no_words(text: Counts) -> str:
    unspaced = text["scripts"] * UNSPACED
    if unspaced.sum() > MAX_UNSPACED * text["scripts"][WRITTEN].sum():
        return f"no word figures: {SCRIPTS[unspaced.argmax()]} is written without spaces between words"
    return ""
