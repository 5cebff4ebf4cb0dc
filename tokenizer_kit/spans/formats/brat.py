"""brat's standoff format: NAME.ann beside NAME.txt."""

from collections import Counter
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...read.lines import read_text
from ..document import Document, MultiSpan, Relation, Span
from .sources import Reading, at, read_lines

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
    text = read_text(upper if upper.is_file() else path.with_suffix(".txt"))
    spans: dict[str, Span | MultiSpan] = {}
    links: dict[str, tuple[int, str, str, str]] = {}
    events: dict[str, None] = {}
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
                slices = reading.offsets.ranges(text, pairs, quoted[0] if quoted else None)
                spans[id] = Span(*slices[0], label) if len(slices) == 1 else MultiSpan(tuple(slices), label)
            elif id[0] == "R":
                label, first, second = body.split()
                head, tail = (second, first) if first.startswith("Arg2:") else (first, second)
                links[id] = number, label, head.split(":")[1], tail.split(":")[1]
            elif id[0] in _OTHER:
                skipped[_OTHER[id[0]]] += 1
                if id[0] == "E":
                    events[id] = None
            else:
                raise InputError(f"{id!r:.40} is not a brat id. Expected {_EXPECTED}.")
    relations = _link_ends(path, links, {**spans, **events})
    skipped += Counter({"relations to events": len(links) - len(relations)})
    reading.skipped.update(skipped)
    layers: dict[str, list[Any]] = {"entities": [*spans.values()], "relations": relations}
    metadata = {"skipped": skipped} if skipped else {}
    return [Document(text, id=name, metadata=metadata, layers=layers)]


def _link_ends(
    path: Path, links: dict[str, tuple[int, str, str, str]], known: dict[str, Any]
) -> list[Relation]:
    """A relation may name a later line, or another relation. One that rests on an event is left out."""

    def find(id: str, line: int, trail: tuple[str, ...]) -> Any:
        if id not in known:
            if id in trail or id not in links:
                cause = "which leads in a circle" if id in trail else "which no line defines"
                raise InputError(f"{path}, line {line}: the relation refers to {id}, {cause}.")
            line, label, *ends = links[id]
            head, tail = (find(end, line, (*trail, id)) for end in ends)
            known[id] = head and tail and Relation(head, tail, label)
        return known[id]

    return [relation for id in links if (relation := find(id, 0, ()))]
