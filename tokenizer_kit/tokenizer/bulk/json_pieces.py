"""A WordPiece or Unigram `tokenizer.json` on the bulk kernel. The library keeps texts with added tokens."""

import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...kernels import character, kernel, signed, u
from ...storage.arrays import Array, text_array, text_buffers, to_arrow, to_numpy
from ..batches import flat_rows, in_parts
from ..formats.json_steps import Spec, metaspace, parsed, replacing, search_for, sought_tokens, steps_of
from ..vocabulary import SPACE_MARK
from .normalizing import CharacterTable, Step, step_for
from .piece_kernel import Model
from .pieces import PieceEncoder, trie_of, unigram_encoder

# What a splitter makes of a character. Letters run together, and so do the others.
_DROPPED, _ALONE, _LETTER, _OTHER = 1, 2, 3, 4
_WORD_SPLITTERS = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
_MARK = ord(SPACE_MARK)
_MAX_PATTERN = 50_000  # bytes; Arrow refuses a very large one
_TEXT = r"(?:[0-9A-Za-z\x80-\U0010ffff]|\\x[0-7][0-9a-f])+"
_TEXTS = rf"{_TEXT}(?:\|{_TEXT})*"
_BEFORE = rf"{_TEXT}\(\?=\(\?:{_TEXTS}\)\)"
_SPELLINGS = re.compile(rf"{_TEXTS}|\(\?:{_BEFORE}(?:\|{_BEFORE})*\)")

_Encode = Callable[[pa.LargeStringArray], tuple[Array, Array]]


def _state(part: Any) -> Spec:
    """A part as the library holds it, with defaults filled in. It may read a score one bit from Python's."""
    return json.loads(part.__getstate__()) if part is not None else {}


def _steps(part: Any) -> list[Spec]:
    return [step for step in steps_of(_state(part)) if step["type"] != "Sequence"]


def pieces_encoder(library: Any) -> "LibraryTwin | str":
    """What encodes as `library` does, or why the kernel cannot be sure to."""
    steps = []
    for spec in _steps(library.normalizer):
        if (step := step_for(spec)) is None:
            return f"the kernel does not follow its {spec['type']} normalizer"
        steps.append(step)
    prepare = _wordpiece if type(library.model).__name__ == "WordPiece" else _unigram
    splitters = _steps(library.pre_tokenizer)
    patterns: list[str] = []
    while splitters and (pattern := _spelled_out(splitters[0])):
        splitters, patterns = splitters[1:], [*patterns, pattern]
    build = prepare(library, splitters)
    return build if isinstance(build, str) else LibraryTwin(library, steps, patterns, build)


def _spelled_out(splitter: Spec) -> str | None:
    """A pattern for Arrow that finds the texts which `splitter` cuts, if it only cuts at listed spellings.

    The kit's export has such splitters, for user symbols and for the names of special pieces.
    """
    if splitter["type"] != "Split" or splitter["invert"]:
        return None
    pattern = splitter["pattern"].get("Regex", "")
    listed = len(pattern.encode()) <= _MAX_PATTERN and _SPELLINGS.fullmatch(pattern)
    return pattern.replace("(?=", "(?:") if listed else None


def _classes(splitter: Spec) -> CharacterTable:
    split = parsed("pre_tokenizer", dict(splitter)).pre_tokenizer.pre_tokenize_str
    kinds = {(1,): _DROPPED, (1, 1, 1): _ALONE, (3,): _LETTER, (1, 2): _OTHER}
    return CharacterTable(lambda char: kinds[tuple(len(word) for word, _ in split("a" + 2 * char))])


def _wordpiece(library: Any, splitters: list[Spec]) -> Callable[[], _Encode] | str:
    model = library.model
    if len(splitters) != 1 or splitters[0]["type"] not in _WORD_SPLITTERS:
        return "it does not cut text into words by whitespace and punctuation alone"
    if (unknown := model.token_to_id(model.unk_token)) is None:
        return "it has no unknown token"

    def build() -> _Encode:
        classes = _classes(splitters[0])
        trie, inside = trie_of(library.get_vocab(False), model.continuing_subword_prefix)
        found = Model(trie, unknown, inside, min(model.max_input_chars_per_word, 2**31))
        return PieceEncoder(found, lambda data, *rest: _cut_words(classes.covering(data), data, *rest)).encode

    return build


def _unigram(library: Any, splitters: list[Spec]) -> Callable[[], _Encode] | str:
    match splitters:
        case [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "prepend_scheme": "always", "split": True}]:
            pass
        case [{"type": "Metaspace", "prepend_scheme": "always" | "never"}]:
            pass
        case [] if _steps(library.normalizer)[-1:] == [replacing(" ", SPACE_MARK, "String")]:
            splitters = [metaspace("never", split=False)]
        case _:
            return "it does not cut text at spaces alone, or it marks only the first word"
    model = _state(library.model)
    vocab, unknown, spaces = model["vocab"], model["unk_id"], splitters[-1]
    if unknown is None:
        return "it has no unknown token"
    ids = {piece: id for id, (piece, _) in enumerate(vocab)}
    scores = np.array([score for _, score in vocab], np.float64)
    byte_ids = [ids.get(f"<0x{byte:02X}>", -1) for byte in range(256)] if model["byte_fallback"] else None
    # The library fuses unknown text, its own token's name too, and then looks that up as a piece.
    name = vocab[unknown][0]
    problems = {
        "it has no piece U+2581 for a space": spaces["replacement"] != SPACE_MARK or SPACE_MARK not in ids,
        "it falls back on bytes, and lacks some": byte_ids and -1 in byte_ids,
        "its scores are no log probabilities": not (scores.min() < 1 and np.abs(scores).max() < 1e30),
        "text can spell its unknown token": name and (byte_ids or sum(name in piece for piece in ids) > 1),
    }
    if reason := next((reason for reason, found in problems.items() if found), None):
        return reason

    def build() -> _Encode:
        pieces = unigram_encoder(ids, scores, unknown, scores.min() - 10, byte_ids, by_word=spaces["split"])
        classes = _classes(splitters[0]) if len(splitters) == 2 else CharacterTable(lambda _: _LETTER)
        spaced = partial(_spaced, classes, spaces["prepend_scheme"] == "always")
        return lambda texts: pieces.encode(spaced(texts))

    return build


class LibraryTwin:
    """Normalizes by `steps`, and encodes with what `build` makes when it is first needed.

    The library encodes a text that may hold an added token, or that matches one of `patterns`.
    """

    def __init__(
        self, library: Any, steps: list[Step], patterns: list[str], build: Callable[[], _Encode]
    ) -> None:
        self._library, self._steps, self._build = library, steps, build
        sought = sought_tokens(library)
        if library.normalizer is not None:
            sought += list(map(library.normalizer.normalize_str, sought))
        searches = [search for search in (search_for(sought), *patterns) if search is not None]
        self._search = "|".join(searches) if searches else None

    @cached_property
    def _encode_normalized(self) -> _Encode:
        return self._build()

    def encode(self, texts: pa.LargeStringArray, threads: int) -> pa.LargeListArray:
        return in_parts(self._encode_part, texts, threads)

    def _encode_part(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        normal = texts
        for step in self._steps:
            normal = step(normal)
        if self._search is None:
            return self._encode_normalized(normal)
        marked = pc.or_(*(pc.match_substring_regex(each, self._search) for each in (texts, normal)))
        rows = to_numpy(pc.indices_nonzero(marked)).astype(np.int64)
        found = self._library.encode_batch_fast(
            texts.take(to_arrow(rows)).to_pylist(), add_special_tokens=False
        )
        theirs, sizes = flat_rows([row.ids for row in found])
        ids, lengths = self._encode_normalized(normal.filter(pc.invert(marked)))
        places = rows - np.arange(len(rows))
        starts = np.append(0, lengths.cumsum())[places]
        return np.insert(ids, starts.repeat(sizes), theirs), np.insert(lengths, places, sizes)


@kernel
def _cut_words(
    classes: Array, data: Array, offsets: Array, starts: Array, ends: Array, firsts: Array
) -> None:
    begun = ended = firsts[0] = signed(0)
    for text in range(len(offsets) - 1):
        at, last = offsets[text], signed(_DROPPED)
        while at < offsets[text + 1]:
            code, size = character(data, at)
            kind = classes[u(code)]
            cut = (kind != last) | (kind == _ALONE)
            starts[u(begun)] = ends[u(ended)] = at
            begun += cut & (kind != _DROPPED)
            ended += cut & (last != _DROPPED)
            at, last = at + size, kind
        ends[ended] = at
        ended = firsts[text + 1] = begun


def _spaced(classes: CharacterTable, prefix: bool, texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """With a space for each U+2581 that `Metaspace` leaves or puts, and without the dropped characters."""
    data, offsets = text_buffers(texts)
    data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
    out, ends = np.empty(len(data) + len(offsets) + 1, np.uint8), np.zeros(len(offsets), np.int64)
    _mark_spaces(classes.covering(data), prefix, data, offsets, out, ends)
    return text_array(out, ends)


@kernel
def _mark_spaces(classes: Array, prefix: bool, data: Array, offsets: Array, out: Array, ends: Array) -> None:
    used = signed(0)
    for text in range(len(offsets) - 1):
        at, due = offsets[text], prefix
        while at < offsets[text + 1]:
            code, size = character(data, at)
            kept, space = classes[u(code)] != _DROPPED, (code == 32) | (code == _MARK)
            out[u(used)] = 32
            used += kept & (due | space)
            out[u(used)] = data[u(at)]
            for step in range(1, size * (kept & (not space))):
                out[u(used + step)] = data[u(at + step)]
            used += size * (kept & (not space))
            at, due = at + size, not kept
        ends[text + 1] = used
