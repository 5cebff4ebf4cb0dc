"""What the rows of `evaluate` mean: which tokenizer to choose, and how far to trust the figures."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..corpus.measuring.unseen import TRAINING_TEXT, UNVERIFIED, UNVERIFIED_MEANS
from ..lazy import pd
from ..markup import counted
from .boundaries import MAX_UNSTABLE
from .comparing import CLEAR, MIN_DOCUMENTS, SAME, UNCLEAR, Contest, Entry, Lead, by_source, lead, together
from .figures import lost_share
from .statistics import even_width

MANY_BYTES = 0.1  # of the tokens
SHORT = 0.7  # of the tokens that would spell the text out
UNEQUAL = 1.25  # sizes that differ by more are no like-for-like comparison
_NO_LEAD = Lead(math.nan, math.nan, math.nan, "")
_EXAMPLES, _SOURCES = 5, 20


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """A row per tokenizer for all sources together, the fewest tokens first. Those that lose text end it."""
    if not (contest := together(table)):
        return pd.DataFrame()
    rows = []
    for entry in sorted(contest.entries, key=lambda entry: bool(entry.loses)):
        ahead = lead(entry, contest.first)
        if entry is contest.first or entry.loses:
            ahead = _NO_LEAD._replace(difference="loses text" * bool(entry.loses))
        rows.append(
            {
                "tokenizer": entry.name,
                "pieces": entry["vocab_size"],
                "bytes_per_token": 1 / entry.tokens,
                "more_tokens": -ahead.saves,
                "more_tokens_low": -ahead.high,
                "more_tokens_high": -ahead.low,
                "difference": ahead.difference,
                "embedding_parameters": entry["embedding_parameters"],
                "MFLOPs_per_byte": entry.flops / 1e6,
                "unstable_boundaries": entry.mean("unstable_boundaries", "boundaries"),
                "unsuited": _list_names(entry.unsuited, 3) if len(entry.rows) > 1 else entry["unsuited"],
            }
        )
    return pd.DataFrame(rows)


def choices(table: pd.DataFrame) -> pd.DataFrame:
    """For each source, among the tokenizers that suit it: that of the fewest tokens, and of least compute."""
    rows = []
    for source, contest in by_source(table).items():
        best, second, ahead, cheapest, caution = "", "", _NO_LEAD, "", "no text"
        if contest and contest.suited:
            best, cheapest = contest.first.name, contest.cheapest.name
            caution = "; ".join(_cautions(contest.first))
            if len(contest.suited) > 1:
                second, ahead = contest.suited[1].name, lead(*contest.suited[:2])
        elif contest:
            caution = f"none of these suits this text ({contest.first.name}: {contest.first['unsuited']})"
        rows.append((source, best, second, *ahead, cheapest, caution))
    columns = ["source", "fewest_tokens", "runner_up", "saves", "saves_low", "saves_high", "difference"]
    return pd.DataFrame(rows, columns=[*columns, "least_compute", "caution"])


def verdict(table: pd.DataFrame) -> Iterator[str]:
    """Sentences: on all sources together, then on each, then on what each tokenizer loses."""
    if not (contests := [*filter(None, by_source(table).values())]):
        yield "There is no text to judge by."
    if whole := together(table):
        yield " ".join(_on_all(whole) if whole.suited else _none_suits(whole))
    if len(contests) > 1:
        yield from _on_each(contests)
    rows = [entry.rows[0] for contest in contests for entry in contest.entries]
    for name in table["tokenizer"].astype(str).unique():
        own = [row for row in rows if row["tokenizer"] == name]
        if any(row["lossy"] for row in own):
            yield " ".join(_losses(Entry(name, own))) or f"{name} replaces some characters with others."


def _losses(entry: Entry) -> Iterator[str]:
    if shares := entry.loses:
        loss = f"{'up to ' * (len(shares) > 1)}{lost_share(max(shares.values()))} of the characters"
        yield f"Do not use {entry.name} for {_list_names(shares)}: it loses {loss}."
    elif share := entry.mean("lost_characters", "characters"):
        yield f"{entry.name} loses {lost_share(share)} of the visible characters."
    if entry["uncased"]:
        yield f"{entry.name} loses the difference between upper and lower case."
    lost = [
        f"{lost_share(count / entry.total(kind))} of the {noun}"
        for kind, noun in (("breaks", "line breaks and tabs"), ("spaces", "spaces"))
        if (count := entry.total(f"lost_{kind}"))
    ]
    changes = [f"loses {_list_names(lost)}"] * bool(lost)
    if added := entry.total("added"):
        changes.append(f"adds {counted(added, 'space')}")
    if changes:
        yield f"{entry.name} changes whitespace: it {', and '.join(changes)}."


def _on_all(contest: Contest) -> Iterator[str]:
    best, *others = contest.suited
    if not others:
        alone = "There is none to compare it with" if len(contest.entries) == 1 else "No other of these does"
        yield f"{best.name} suits {contest.source}, at {1 / best.tokens:.2f} bytes per token. {alone}."
    else:
        yield from _difference(contest)
        yield from _sizes(contest)
    for entry in dict.fromkeys([best, contest.cheapest]):
        if cautions := list(_cautions(entry)):
            yield f"Mind that with {entry.name}, {' and '.join(cautions)}."
    if best.lossy and (exact := [entry.name for entry in others if not entry.lossy]):
        yield f"To keep the text as it is, choose {exact[0]}."
    elif best.lossy and len(contest.entries) > 1:
        yield "None of these both suits the text and keeps it as it is."


def _none_suits(contest: Contest) -> Iterator[str]:
    nearest = min(contest.keeping or contest.entries, key=lambda entry: len(entry.unsuited))
    yield f"None of these suits {contest.source}."
    if len(nearest.rows) == 1:
        yield f"The nearest is {nearest.name}, and {nearest['unsuited']}."
    elif len(nearest.unsuited) < len(nearest.rows):
        yield f"The nearest is {nearest.name}, which fails on {_list_names(nearest.unsuited)}."
    yield "Train a tokenizer on such text, or extend one."


def _difference(contest: Contest) -> Iterator[str]:
    best, second = contest.suited[:2]
    ahead = lead(best, second)
    span = "" if math.isnan(ahead.low) else f" (95% interval {_percent(ahead.low, ahead.high)})"
    saves = f"{_percent(ahead.saves)} fewer tokens than {second.name}{span}"
    if ahead.difference == SAME:
        names = _list_names(contest.level)
        yield f"On {contest.source} there is no real difference in tokens between {names}."
        if ahead.saves:
            yield f"{best.name} needs {saves}, which is under the margin of {100 * best['margin']:g}%."
        if not ahead.high < best["margin"] and ahead.saves:
            yield "This text is too little to rule out a larger difference."
        return
    yield f"On {contest.source}, {best.name} needs {saves}."
    if ahead.difference == UNCLEAR:
        yield "That may be chance: measure more text."
    elif ahead.difference != CLEAR:
        yield f"That is untested, which takes {MIN_DOCUMENTS} documents and resamples: measure more text."


def _sizes(contest: Contest) -> Iterator[str]:
    """What the first's lead costs, against the one of least compute or else the runner-up."""
    best, cheapest = contest.suited[0], contest.cheapest
    other = contest.suited[1] if cheapest is best else cheapest
    pieces = best["vocab_size"], other["vocab_size"]
    model = f"At width {best['width']:,} and depth {best['depth']:,}"
    saves = 1 - min(best.flops, other.flops) / max(best.flops, other.flops)
    if unequal := max(pieces) > UNEQUAL * min(pieces) or cheapest is not best:
        parameters = " against ".join(f"{each['embedding_parameters'] / 1e6:.3g}" for each in (best, other))
        yield (
            f"The sizes differ: {best.name} has {pieces[0]:,} pieces and {other.name} has {pieces[1]:,}, "
            f"which makes {parameters} million embedding parameters."
        )
    if unequal and cheapest is best and saves < best["margin"]:
        yield f"{model}, there is no real difference in the compute for a byte."
    elif unequal:
        dearer = other if cheapest is best else best
        yield f"{model}, {cheapest.name} needs {_percent(saves)} less compute for a byte than {dearer.name}."
    difference = lead(best, other).difference
    if difference == (CLEAR if cheapest is best else SAME):
        yield f"Choose {cheapest.name}."
    elif cheapest is not best:
        width = float(f"{even_width(pieces, (best.tokens, other.tokens), best['depth']):.2g}")
        yield (
            f"Choose {other.name} for a model of that size, and {best.name} for shorter sequences, "
            f"or for a width above about {width:,.0f}."
        )
    elif difference == SAME and saves < best["margin"]:
        yield "Choose on other grounds."


def _on_each(contests: list[Contest]) -> Iterator[str]:
    """Sources with the same outcome share a sentence."""
    outcomes = defaultdict(list)
    for contest in contests:
        outcomes[_outcome(contest)].append(contest.source)
    for (before, after), sources in sorted(outcomes.items(), key=lambda item: -len(item[1])):
        yield f"{before} {_list_names(sources)}{after}."
    if cheaper := [each.cheapest for each in contests if each.cheapest is not each.first]:
        yield f"Compute is for a byte, at width {cheaper[0]['width']:,} and depth {cheaper[0]['depth']:,}."
    if poor := [each.source for each in contests if each.suited and any(_weaknesses(each.first))]:
        yield f"Even the best of these has short tokens, or many single bytes, for {_list_names(poor)}."


def _outcome(contest: Contest) -> tuple[str, str]:
    """What comes before and after the names of the sources."""
    if not contest.suited:
        return "None of these suits", ""
    best, *others = contest.suited
    if not others:
        return f"{'Only ' * (len(contest.entries) > 1)}{best.name} suits", ""
    cheaper = "" if contest.cheapest is best else f", but {contest.cheapest.name} needs the least compute"
    difference = lead(best, others[0]).difference
    if difference == SAME:
        return f"There is no real difference between {_list_names(sorted(contest.level))} for", cheaper
    doubt = {CLEAR: "", UNCLEAR: ", by a lead that may be chance"}.get(difference, ", by an untested lead")
    return f"{best.name} needs the fewest tokens for", doubt + cheaper


def _cautions(entry: Entry) -> Iterator[str]:
    documents = entry.total("documents")
    if altered := round(documents * (1 - entry.mean("round_trip", "documents"))):
        how = " (whitespace changes)" * bool(entry.mean("changed_whitespace", "characters"))
        yield f"{altered:,} of {documents:,} texts come back altered{how}"
    elif entry.lossy:
        yield "some tokens are unknown"
    yield from _weaknesses(entry)
    if (share := entry.mean("unstable_boundaries", "boundaries")) > MAX_UNSTABLE:
        yield f"{share:.0%} of the word boundaries are unstable"


def _weaknesses(entry: Entry) -> Iterator[str]:
    if (share := entry.mean("byte_fallback", "tokens")) > MANY_BYTES:
        yield f"{share:.0%} of the tokens are single bytes"
    elif entry.mean("spelling", "characters") > SHORT:
        yield f"a token holds only {entry.mean('characters_per_token', 'tokens'):.2f} characters"


def _percent(*shares: float) -> str:
    """One share or a range, with a second decimal only where it tells."""
    digits = 2 if max(map(abs, shares)) < 0.01 or 0 < max(shares) - min(shares) < 0.003 else 1
    return " to ".join(f"{share:z.{digits}%}" for share in shares)


def _list_names(names: Iterable[str], most: int = _SOURCES) -> str:
    *first, last = [*names] or [""]
    if len(first) > most:
        first, last = first[:most], f"{len(first) + 1 - most:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def split_caveats(frame: pd.DataFrame) -> list[str]:
    """The sentences to put beside figures that were, or may have been, measured on training text.

    >>> nb.split_caveats(tk.evaluate(tok, corpus, split="train"))
    ['Measured on training text, which flatters a tokenizer that was trained on it: code and news.']
    """
    flatters = "Measured on training text, which flatters a tokenizer that was trained on it"
    unknown = f"Not known to be held out, since {UNVERIFIED_MEANS}"
    notes, found = frame.get("note", frame["split"]).fillna(""), []
    for split, note, sentence in ("train", TRAINING_TEXT, flatters), (UNVERIFIED, UNVERIFIED_MEANS, unknown):
        flagged = (frame["split"] == split) | notes.str.contains(note, regex=False)
        if flagged.any():
            found.append(f"{sentence}: {_list_names(frame['source'][flagged].unique(), _EXAMPLES)}.")
    return found
