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
    known: dict[str, Any] = {}  # by id: a span or a relation, or None for an event and what rests on one
    links: dict[str, tuple[int, str, str, str]] = {}
    skipped = reading.skipped
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        with at(path, f"line {number}", _EXPECTED):
            id, body, *quoted = line.lstrip().split("\t", 2)
            if id[0] in "TR" and (id in known or id in links):
                raise InputError(f"The id {id} is used twice. Give each line its own.")
            if id[0] == "T":
                label, places = body.split(maxsplit=1)
                pairs = [list(map(int, pair.split())) for pair in places.split(";")]
                slices = reading.offsets.ranges(text, pairs, quoted[0] if quoted else None)
                known[id] = Span(*slices[0], label) if len(slices) == 1 else MultiSpan(tuple(slices), label)
            elif id[0] == "R":
                label, first, second = body.split()
                head, tail = (second, first) if first.startswith("Arg2:") else (first, second)
                links[id] = number, label, head.split(":")[1], tail.split(":")[1]
            elif id[0] in _OTHER:
                skipped[_OTHER[id[0]]] += 1
                if id[0] == "E":
                    known[id] = None
            else:
                raise InputError(f"{id!r:.40} is not a brat id. Expected {_EXPECTED}.")
    entities = list(filter(None, known.values()))

    def find(id: str, line: int, trail: tuple[str, ...]) -> Any:
        """A relation may name a later line, or another relation."""
        if id not in known:
            if id in trail or id not in links:
                raise InputError(f"{path}, line {line}: {id} leads in a circle, or no line defines it.")
            line, label, *ends = links[id]
            head, tail = (find(end, line, (*trail, id)) for end in ends)
            known[id] = head and tail and Relation(head, tail, label)
        return known[id]

    relations = [relation for id in links if (relation := find(id, 0, ()))]
    skipped += Counter({"relations to events": len(links) - len(relations)})
    layers = {"entities": entities, "relations": relations}
    return [Document(text, id=name, metadata={"skipped": skipped} if skipped else {}, layers=layers)]
