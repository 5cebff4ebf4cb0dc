"""SQuAD's JSON, and its flat form with a question a row."""

from typing import Any

from ...errors import InputError
from ..document import Document, Span, check_value
from .sources import Reading
from .units import width

SQUAD = '{"data": [{"paragraphs": [{"context", "qas": [{"id", "question", "answers"}]}]}]} (SQuAD)'


def flatten_squad(value: Any) -> list[dict[str, Any]]:
    """A row for each question, and none if this is not SQuAD's nested form."""
    match value:
        case {"data": [{"paragraphs": _}, *_] as articles}:
            return [
                question | {"context": paragraph["context"], "title": article.get("title")}
                for article in articles
                for paragraph in article["paragraphs"]
                for question in paragraph["qas"]
            ]
    return []


def question_documents(row: dict[str, Any], place: str, reading: Reading) -> list[Document]:
    """The answers are two lists, as Hugging Face `datasets` has them, or a list of objects."""
    text, answers, spans = row["context"], row["answers"], []
    if isinstance(answers, list):
        answers = {key: [each[key] for each in answers] for key in ("answer_start", "text")}
    for start, answer in zip(answers["answer_start"], answers["text"], strict=True):
        end = check_value("start", start) + width(check_value("text", answer), reading.offsets.unit)
        spans.append(Span(*reading.offsets.ranges(text, [(start, end)], answer)[0]))
    if spans and row.get("is_impossible") is True:
        raise InputError("The question is marked is_impossible, but has an answer. Remove one of the two.")
    if not spans and row.get("is_impossible") is False:  # it would be trained on as unanswerable
        reading.skipped["questions that are marked as possible but have no answer"] += 1
        return []
    metadata = {"question": check_value("question", row["question"])}
    metadata |= {key: row[key] for key in ("title", "plausible_answers") if row.get(key)}
    return [Document(text, id=row.get("id", place), metadata=metadata, layers={"answers": spans})]
