"""CoNLL and IOB2 columns: a word a line with its tags, and an empty line after each sentence."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..document import Document
from ..offsets import join_tokens
from ..schemes import BLANK, Tag, chunk_columns, holds_tags, is_tag, prefix_labels, tag_of, word_spans
from .sources import Reading, read_lines

Columns = dict[int, Sequence[str]]
_EXPECTED = "a word, then tabs or spaces, then a tag such as O or B-LOC"
_WORD_NAMES = re.compile(r"(word|token|form|text)s?", re.IGNORECASE)
_is_number = re.compile(r"\d+(\.\d+)?(E\+\d+)?").fullmatch  # also as a spreadsheet writes it
_CONLLU_COLUMNS = 10
_NO_WORD = re.compile(r"\d+[-.]\d+")  # CoNLL-U's contractions, whose words follow, and its empty nodes
_MISC_TAG = re.compile(r"(?:^|\|)(?:NER?|name)=([^|]+)", re.IGNORECASE)
_EXTRAS = {
    re.compile(r"[a-z-]{2,12}:(.+)"): "language codes before words",  # WikiANN
    re.compile(r"(\D)\d+"): "positions after words",  # Weibo NER
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def fault(self, path: Path, cause: object = f"Expected {_EXPECTED}.") -> InputError:
        return InputError(f"{path}, line {self.line}, {' '.join(self.cells)!r:.80}: {cause}")


def read_conll(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """A document for each sentence. What a column holds is decided once, from the whole file."""
    first, *later = list(_sentences(path)) or [[]]
    sentences = [rows for rows in (first[bool(first) and _is_header(first[0].cells) :], *later) if rows]
    conllu = all(
        len(row.cells) == _CONLLU_COLUMNS and row.cells[0][:1].isdecimal() for row in chain(*sentences)
    )
    if conllu:
        sentences = [kept for rows in sentences if (kept := list(_conllu_words(rows)))]
    if not (every := list(chain(*sentences))):
        return
    numbers = reading.tag_names and all(len(row.cells) > 1 and row.cells[-1].isdecimal() for row in every)
    between = range(1, len(every[0].cells) - 1)
    if numbers and not any(holds_tags(row.cell(at) for row in every) for at in between):
        for line, cells in every:
            cells[-1:] = reading.name_tags(f"{path}, line {line}", [int(cells[-1])], reading.tag_names)
    word = _word_column(path, sentences)
    for pattern, extra in _EXTRAS.items():
        if len(every) > 1 and all(pattern.fullmatch(row.cells[word]) for row in every):
            reading.skipped[extra] += len(every)
            for row in every:
                row.cells[word] = pattern.sub(r"\1", row.cells[word], 1)
    width = max(len(row.cells) for row in every)
    columns: Columns = {at: [row.cell(at) for row in every] for at in range(word + 1, width)}
    if all(row.cell(width - 1) for row in every):  # else the second half of a word could pass for a label
        columns |= _read_io(columns, [row.cell(word) for row in every])
    if word and holds_tags(before := [row.cells[0] for row in every]):
        columns[0] = before
    tagged = {at: cells for at, cells in columns.items() if holds_tags(cells) and (at >= 9 or not conllu)}
    if conllu and not tagged:
        raise InputError(f"{path} is CoNLL-U with no entity tags, such as NER=B-LOC in its last column.")
    if not tagged:
        row = next((row for row in every if not is_tag(row.cells[-1])), every[0])
        raise row.fault(path)
    names = _layer_names(tagged, word > 0)
    others = [at for at, cells in columns.items() if at not in names and set(cells).difference(BLANK)]
    cells_left = {at: iter(tagged[at]) for at in names}
    for number, rows in enumerate(sentences, 1):
        words, layers = [row.cells[word] for row in rows], {}
        text, offsets = join_tokens(words, " ")
        for at, layer in names.items():
            tags = [_tag(path, row, word, next(cells_left[at]), layer) for row in rows]
            layers[layer] = word_spans(tags, offsets)
        rest = {"columns": {at + 1: [row.cell(at) for row in rows] for at in others}} if others else {}
        yield Document(text, id=f"{name}:{number}", metadata={"tokens": words, **rest}, layers=layers)


def _read_io(columns: Columns, words: list[str]) -> Columns:
    """The columns of IO labels, as tags: those that are half O, or else the last if it has an O."""
    places = [at for at, cells in columns.items() if holds_tags(cells)] or list(columns)[-1:]
    return {at: prefix_labels(columns[at]) for at in places if columns[at].count("O") > words.count("O")}


def _sentences(path: Path) -> Iterator[list[Row]]:
    lines = [line.rstrip(" \t").lstrip(" \ufeff") for line in read_lines(path)]
    if lines[0].startswith("#FORMAT=WebAnno"):
        raise InputError(f"{path} is WebAnno TSV, which the kit does not read. Export it as CoNLL 2002.")
    # A tag is never quoted, unless all cells are.
    if all(line[0] == line[-1] == '"' for line in lines if line):
        lines = ["\t".join(next(csv.reader([line], delimiter="\t"))).rstrip("\t") for line in lines]
    # An empty cell keeps its place where all rows have as many tabs. Elsewhere, tabs only line columns up.
    even = len({line.count("\t") for line in lines if "\t" in line and line[0] != "#"}) == 1
    tab = re.compile(" *\t *" if even else " *\t[\t ]*")
    labels = {line.rsplit(None, 1)[-1] for line in lines if line.strip() and line[0] != "#"}
    for filled, block in groupby(
        enumerate(lines, 1), lambda row: bool(row[1]) and not row[1].startswith("-DOCSTART-")
    ):
        rows = [Row(at, tab.split(line) if "\t" in line else re.split(" +", line)) for at, line in block]
        if filled and (rows := [row for row in rows if not _is_comment(row, lines[row.line - 1], labels)]):
            yield rows


def _is_comment(row: Row, line: str, labels: set[str]) -> bool:
    """A hashtag is a word, and has a tag or at least a column for one."""
    first, *rest = row.cells
    if not first.startswith("#"):
        return False
    if "=" in rest or " " in first:
        return True
    if rest and (rest[-1] in labels or (first != "#" and rest[-1].isupper())):  # an IO label
        return False
    if "\t" in line:
        return first == "#" and not any(map(is_tag, rest))
    return not (rest and is_tag(rest[-1]))


def _is_header(cells: list[str]) -> bool:
    named = len(cells) > 1 and any(map(_WORD_NAMES.fullmatch, cells[:2])) and not any(map(is_tag, cells))
    return named and any(re.search("tag|label|ner|iob|bio|ent|^ne-", cell.lower()) for cell in cells)


def _conllu_words(rows: list[Row]) -> Iterator[Row]:
    """With the tag among the last column's notes as a column of its own."""
    for line, cells in rows:
        if not _NO_WORD.fullmatch(cells[0]):
            yield Row(line, [*cells, match[1] if (match := _MISC_TAG.search(cells[-1])) else "_"])


def _word_column(path: Path, sentences: list[list[Row]]) -> int:
    """The first, unless that numbers the words or holds the only tags."""
    every = list(chain(*sentences))
    if all(len(row.cells) == 2 and is_tag(row.cells[0]) for row in every):
        return int(not holds_tags(row.cells[1] for row in every))
    wide = [row for row in every if len(row.cells) > 2]
    pairs = [(one.cells[0], two.cells[0]) for rows in sentences for one, two in pairwise(rows)]
    if len(wide) == len(every) and len(pairs) > 1 and 2 * sum(one == two for one, two in pairs) > len(pairs):
        raise every[0].fault(path, "The first column repeats, so it holds no words. Remove it.")
    if 2 * sum(bool(_is_number(row.cells[0])) for row in wide) <= len(every):
        return 0
    steps = sum(float(two) == float(one) + 1 for one, two in pairs if _is_number(one) and _is_number(two))
    if 2 * steps < len(pairs) or holds_tags(row.cells[1] for row in wide):
        return 0
    if odd := [row for row in every if len(row.cells) < 3 or not _is_number(row.cells[0])]:
        raise odd[0].fault(path, "Other lines have a number, a word and a tag, but not this one.")
    return 1


def _layer_names(tagged: Columns, numbered: bool) -> dict[int, str]:
    """The entities are the last column, but the first after numbered words or where the others nest in it."""
    chunks = chunk_columns(tagged)
    marked = {
        at: {row for row, cell in enumerate(cells) if cell != "O" and cell not in BLANK}
        for at, cells in tagged.items()
        if at not in chunks
    }
    first, *rest = order = sorted(marked, key=lambda at: not marked[at])
    ragged = any("" in cells for cells in tagged.values())
    if not (numbered or ragged or all(marked[at] < marked[first] for at in rest)):
        order = [order[-1], *order[:-1]]
    names: dict[int, str] = {}
    for kind, own in (("entities", order), ("chunks", chunks)):
        names |= {at: f"{kind}_{number}" if number > 1 else kind for number, at in enumerate(own, 1)}
    return names


def _tag(path: Path, row: Row, word: int, cell: str, layer: str) -> Tag:
    """Only the first layer needs a cell in every row."""
    if len(row.cells) < 2 or not row.cells[word] or (layer == "entities" and not cell):
        raise row.fault(path)
    try:
        return tag_of(cell)
    except InputError as error:
        raise row.fault(path, error) from None
