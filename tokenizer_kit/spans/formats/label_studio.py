"""Label Studio's tasks, as its full JSON export has them."""

from itertools import product, starmap
from typing import Any

from ...errors import InputError
from ..document import Annotation, Document, Label, Relation, Span
from .sources import Reading
from .units import convert

_WORK = {"annotations", "completions", "predictions"}


def is_task(row: dict[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and not _WORK.isdisjoint(row)


def task_documents(task: dict[str, Any], place: str, reading: Reading) -> list[Document]:
    """A document for each person's annotation. A task that nobody finished is no example of "no entities"."""
    every = task.get("annotations") or task.get("completions") or []
    done = [each for each in every if not (each.get("was_cancelled") or each.get("skipped"))]
    reading.skipped["cancelled annotations"] += len(every) - len(done)
    reading.skipped["tasks with no annotation"] += not every
    reading.skipped["predictions"] += len(task.get("predictions") or ())
    id = task.get("id", place)
    return [
        _document(task["data"], each["result"], f"{id}:{number}" if len(done) > 1 else id, reading)
        for number, each in enumerate(done, 1)
    ]


def text_field(data: dict[str, Any], regions: list[dict[str, Any]], reading: Reading) -> str:
    """A project names its own fields, and an export does not say which was shown. The quotes tell."""
    fields = [key for key, value in data.items() if isinstance(value, str)]
    quoted = [([(each["start"], each["end"])], each) for each in regions if each.get("text")]
    unit = reading.offsets.unit
    fitting = [
        key
        for key in fields
        if all(convert(data[key], unit, pair, quote(each, data[key])) for pair, each in quoted)
    ]
    for candidates in (fitting, fields):
        usual = [key for key in ("text", reading.text_field) if key in candidates]
        if usual or len(candidates) == 1:
            reading.text_field = (usual or candidates)[0]
            return reading.text_field
    raise InputError(f"Label Studio does not say which field of {fields} was labelled. Rename it to 'text'.")


def quote(region: dict[str, Any], text: str) -> Any:
    """Label Studio spells a line end in a quote as a backslash and an n."""
    quoted = region.get("text")
    return quoted.replace("\\n", "\n") if isinstance(quoted, str) and quoted not in text else quoted


def _document(data: dict[str, Any], results: list[dict[str, Any]], id: Any, reading: Reading) -> Document:
    regions = [each for each in results if each["type"] == "labels"]
    if len({each.get("to_name") for each in regions}) > 1:
        raise InputError("This Label Studio task has spans on several texts. A document has one.")
    key = text_field(data, [each["value"] for each in regions], reading)
    named: dict[Any, list[Span]] = {}
    for region in regions:
        value = region["value"]
        (pair,) = reading.offsets.ranges(data[key], [(value["start"], value["end"])], quote(value, data[key]))
        named.setdefault(region.get("id"), []).extend(Span(*pair, each) for each in value["labels"] or [None])
    labels: list[Annotation] = []
    relations: list[Annotation] = []
    for each in results:
        if each["type"] == "choices" and "start" not in each["value"]:
            labels += map(Label, each["value"]["choices"])
        elif each["type"] == "relation" and each["from_id"] in named and each["to_id"] in named:
            ends = named[each["from_id"]], named[each["to_id"]]
            ways = {"left": [ends[::-1]], "bi": [ends, ends[::-1]]}.get(each.get("direction", ""), [ends])
            for heads, tails in ways:
                relations += starmap(Relation, product(heads, tails, each.get("labels") or [None]))
        elif each["type"] != "labels":
            reading.skipped[f"results of type {each['type']}"] += 1
    layers: dict[str, list[Annotation]] = {"entities": [span for spans in named.values() for span in spans]}
    layers |= {name: layer for name, layer in (("labels", labels), ("relations", relations)) if layer}
    metadata = {name: value for name, value in data.items() if name != key}
    if not named and (placed := [each["type"] for each in results if "start" in each.get("value", ())]):
        metadata["unread"] = sorted(set(placed))
    return Document(data[key], id=id, metadata=metadata, layers=layers)
