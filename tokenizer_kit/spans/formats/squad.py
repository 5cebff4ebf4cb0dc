"""SQuAD's JSON, and its flat form with a question a row."""

import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...read.lines import read_text
from ..document import Document, Span
from .sources import Offsets, Reading, at, width

_SQUAD = '{"data": [{"paragraphs": [{"context", "qas": [{"id", "question", "answers"}]}]}]} (SQuAD)'


def is_squad(value: Any) -> bool:
    articles = value.get("data") if isinstance(value, dict) else None
    return isinstance(articles, list) and any(
        isinstance(each, dict) and "paragraphs" in each for each in articles
    )


def squad_documents(path: Path, value: dict[str, Any], name: str, reading: Reading) -> list[Document]:
    """A document for each question."""
    with at(path, "top level", _SQUAD):
        paragraphs = [(each.get("title"), part) for each in value["data"] for part in each["paragraphs"]]
    documents: list[Document] = []
    answers = 0
    for number, (title, paragraph) in enumerate(paragraphs, 1):
        with at(path, f"paragraph {number}", _SQUAD):
            offsets, questions = reading.offsets(paragraph["context"]), list(map(dict, paragraph["qas"]))
        for row in questions:
            id, spans = row.get("id", f"{name}:{len(documents) + 1}"), []
            try:
                with at(path, f"question {id!r}", _SQUAD):
                    for answer in row["answers"]:
                        spans.append(_answer(offsets, answer["answer_start"], answer["text"]))
                        answers += 1
                    documents += _question(offsets.text, id, row, title, spans, reading)
            except InputError as error:
                raise InputError(
                    f"{error}{_line_of_answer(read_text(path), answers, row, len(spans))}"
                ) from None
    return documents


def _line_of_answer(source: str, before: int, row: dict[str, Any], position: int) -> str:
    """The parser keeps no lines, so count the answers in the file's text."""
    answers = row.get("answers")
    if not isinstance(answers, list) or position >= len(answers):
        return ""
    marks, section = [], ""
    for match in re.finditer(r'(?<!\\)"(answers|plausible_answers|answer_start)"\s*:', source):
        if match[1] != "answer_start":
            section = match[1]
        elif section == "answers":
            marks.append(match.start())
    lines = [source.count("\n", 0, mark) + 1 for mark in marks[before : before + 1]]
    return f" See line {lines[0]}." if lines else ""


def _answer(offsets: Offsets, start: int, text: str) -> Span:
    if not (isinstance(start, int) and isinstance(text, str)):
        raise InputError(f"An answer is a whole number and a string, not {start!r:.40} and {text!r:.40}.")
    return Span(*offsets.ranges([(start, start + width(text, offsets.unit))], text)[0])


def _question(
    text: str, id: str | int, row: dict[str, Any], title: str | None, spans: list[Span], reading: Reading
) -> list[Document]:
    if not isinstance(question := row["question"], str):
        raise InputError(f"A question is a string, not {question!r:.80}.")
    if spans and row.get("is_impossible") is True:
        raise InputError("The question is marked is_impossible, but has an answer. Remove one of the two.")
    if not spans and row.get("is_impossible") is False:  # it would be trained on as unanswerable
        reading.skipped["questions that are marked as possible but have no answer"] += 1
        return []
    extras = {"title": title, "plausible_answers": row.get("plausible_answers")}
    metadata = {"question": question} | {key: value for key, value in extras.items() if value}
    return [Document(text, id=id, metadata=metadata, layers={"answers": spans})]


def flat_question(row: dict[str, Any], place: str, reading: Reading) -> list[Document]:
    """The answers are two lists, as Hugging Face `datasets` has them, or a list of objects."""
    offsets, answers = reading.offsets(row["context"]), row["answers"]
    if isinstance(answers, list):
        pairs = [(each["answer_start"], each["text"]) for each in answers]
    elif len(answers["answer_start"]) != len(answers["text"]):
        raise InputError("The answers' 'text' and 'answer_start' differ in length. Give each text its start.")
    else:
        pairs = list(zip(answers["answer_start"], answers["text"], strict=True))
    spans = [_answer(offsets, *pair) for pair in pairs]
    return _question(offsets.text, row.get("id", place), row, row.get("title"), spans, reading)
