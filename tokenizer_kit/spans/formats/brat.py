"""brat's standoff format: NAME.ann beside NAME.txt."""

from collections import Counter
from pathlib import Path

from ...errors import InputError
from ...read.lines import read_text
from ..document import Document, MultiSpan, Relation, Span
from .files import read_lines
from .sources import Reading, at

_EXPECTED = "'T1<tab>LABEL START END<tab>text' or 'R1<tab>LABEL Arg1:T1 Arg2:T2'"
_OTHER = {
    "A": "attributes",
    "M": "attributes",
    "E": "events",
    "N": "normalizations",
    "#": "notes",
    "*": "equivalences",
}


def read_brat(path: Path, name: str, reading: Reading) -> list[Document]:
    upper = path.with_suffix(".TXT")
    offsets = reading.offsets(read_text(upper if upper.is_file() else path.with_suffix(".txt")))
    spans: dict[str, Span | MultiSpan] = {}
    links: dict[str, tuple[int, str, str, str]] = {}
    events: set[str] = set()
    skipped: Counter[str] = Counter()
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        with at(path, f"line {number}", _EXPECTED):
            id, body, *quoted = line.lstrip().split("\t", 2)
            if id in spans or id in links:
                raise InputError(f"The id {id} is used twice. Give each line its own.")
            if id[0] == "T":
                label, places = body.split(maxsplit=1)
                pairs = [list(map(int, pair.split())) for pair in places.split(";")]
                slices = offsets.ranges(pairs, quoted[0] if quoted else None)
                spans[id] = Span(*slices[0], label) if len(slices) == 1 else MultiSpan(tuple(slices), label)
            elif id[0] == "R":
                label, first, second = body.split()
                head, tail = (second, first) if first.startswith("Arg2:") else (first, second)
                links[id] = number, label, head.split(":")[1], tail.split(":")[1]
            elif id[0] in _OTHER:
                skipped[_OTHER[id[0]]] += 1
                if id[0] == "E":
                    events.add(id)
            else:
                raise InputError(f"{id!r:.40} is not a brat id. Expected {_EXPECTED}.")
    relations = _relations(path, links, spans, events)
    skipped += Counter({"relations to events": len(links) - len(relations)})
    reading.skipped.update(skipped)
    layers = {"entities": [*spans.values()], "relations": relations}
    metadata = {"skipped": skipped} if skipped else None
    return [Document(offsets.text, id=name, metadata=metadata, layers=layers)]  # type: ignore[arg-type]


def _relations(
    path: Path,
    links: dict[str, tuple[int, str, str, str]],
    spans: dict[str, Span | MultiSpan],
    events: set[str],
) -> list[Relation]:
    """A relation may name a later line, or another relation. One that rests on an event is left out."""
    known: dict[str, Span | MultiSpan | Relation | None] = {**spans, **dict.fromkeys(events)}
    waiting = links
    while waiting:
        for id, (_, label, head, tail) in waiting.items():
            if head in known and tail in known:
                first, second = known[head], known[tail]
                known[id] = Relation(first, second, label) if first and second else None
        left = {id: link for id, link in waiting.items() if id not in known}
        if len(left) == len(waiting):
            ends = [(number, end) for number, _, *pair in left.values() for end in pair if end not in known]
            number, end = min(ends, key=lambda each: each[1] in links)
            cause = "which leads in a circle" if end in links else "which no line defines"
            raise InputError(f"{path}, line {number}: the relation refers to {end}, {cause}.")
        waiting = left
    return [relation for id in links if isinstance(relation := known[id], Relation)]
