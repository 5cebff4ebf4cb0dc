"""A WordPiece or Unigram `tokenizer.json` on the bulk kernel."""

import json
import re
from collections.abc import Sequence
from functools import reduce
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...kernels import character, kernel, signed, u
from ...storage.arrays import Array, offsets_of, text_array, text_buffers
from ..formats.json_steps import Spec, metaspace, parsed, replacing, steps_of
from ..vocabulary import SPACE_MARK
from .driver import Encoder
from .json_encoder import JsonEncoder
from .normalizers.json_steps import CharacterTable, step_for
from .parts import Step
from .pieces import DROPPED, Model, search_with, unigram_encoder
from .trie import trie_of

# What a splitter makes of a character. Letters run together, and so do the others.
_ALONE, _LETTER, _OTHER = 2, 3, 4
WORD_SPLITTERS = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
_EDGES = {"Isolated": 0, "MergedWithPrevious": 1}  # the first edge of a match that is a cut
_MARK = ord(SPACE_MARK)
_MAX_PATTERN = 50_000  # bytes; Arrow refuses a very large one
_TEXT = r"(?:[0-9A-Za-z\x80-\U0010ffff]|\\x[0-7][0-9a-f])+"
_TEXTS = rf"{_TEXT}(?:\|{_TEXT})*"
_BEFORE = rf"{_TEXT}\(\?=\(\?:{_TEXTS}\)\)"
_SPELLINGS = re.compile(rf"{_TEXTS}|\(\?:{_BEFORE}(?:\|{_BEFORE})*\)")


def _state(part: Any) -> Spec:
    """A part as the library holds it, with defaults filled in. It may read a score one bit from Python's."""
    return json.loads(part.__getstate__()) if part is not None else {}


def pieces_encoder(library: Any) -> JsonEncoder | str:
    """What encodes as `library` does, or why the kernel cannot be sure to."""
    steps = []
    for spec in steps_of(_state(library.normalizer)):
        if (step := step_for(spec)) is None:
            return f"the kernel does not follow its {spec['type']} normalizer"
        steps.append(step)
    prepare = _wordpiece if type(library.model).__name__ == "WordPiece" else _unigram
    return prepare(library, steps, steps_of(_state(library.pre_tokenizer)))


def _lists_spellings(splitter: Spec) -> bool:
    """Whether it only cuts at listed texts, as the kit's export does at user symbols and special names."""
    if splitter["type"] != "Split" or splitter["invert"] or splitter["behavior"] not in _EDGES:
        return False
    pattern = splitter["pattern"].get("Regex", "")
    return len(pattern.encode()) <= _MAX_PATTERN and bool(_SPELLINGS.fullmatch(pattern))


def word_classes(splitter: Spec) -> CharacterTable:
    split = parsed("pre_tokenizer", dict(splitter)).pre_tokenizer.pre_tokenize_str
    kinds = {(1,): DROPPED, (1, 1, 1): _ALONE, (3,): _LETTER, (1, 2): _OTHER}
    return CharacterTable(lambda char: kinds[tuple(len(word) for word, _ in split("a" + 2 * char))])


def _wordpiece(library: Any, steps: list[Step], splitters: Sequence[Spec]) -> JsonEncoder | str:
    model = library.model
    if len(splitters) != 1 or splitters[0]["type"] not in WORD_SPLITTERS:
        return "it does not cut text into words by whitespace and punctuation alone"
    if (unknown := model.token_to_id(model.unk_token)) is None:
        return "it has no unknown token"
    trie, inside = trie_of(library.get_vocab(False), model.continuing_subword_prefix)
    classes, longest = word_classes(splitters[0]), min(model.max_input_chars_per_word, 2**31)

    def find_cuts(data: Array, starts: Array, cuts: Array, firsts: Array) -> int:
        return cut_words(classes.covering(data[: starts[-1]]), data, starts, cuts, firsts)

    words = Model(trie, unknown=unknown, inside=inside, longest=longest, classes=classes.table)
    return JsonEncoder(library, Encoder(find_cuts, search_with(words), steps))


def _unigram(library: Any, steps: list[Step], splitters: Sequence[Spec]) -> JsonEncoder | str:
    listing = list(takewhile(_lists_spellings, splitters))
    match splitters := splitters[len(listing) :]:
        case [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "prepend_scheme": "always", "split": True}]:
            pass
        case [{"type": "Metaspace", "prepend_scheme": "always" | "never"}]:
            pass
        case [] if steps_of(_state(library.normalizer))[-1:] == [replacing(" ", SPACE_MARK, "String")]:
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
    encoder = unigram_encoder(ids, scores, (unknown, scores.min() - 10), byte_ids, spaces["split"])
    classes = word_classes(splitters[0]) if len(splitters) == 2 else CharacterTable(lambda _: _LETTER)

    def encode_normalized(texts: pa.LargeStringArray) -> tuple[Array, Array]:
        parts = reduce(_split_at_spellings, listing, texts)
        found, lengths = encoder.encode_normalized(_with_spaces(classes, prefix, parts))
        if parts is texts:
            return found, lengths
        firsts = text_buffers(parts)[1].searchsorted(text_buffers(texts)[1])
        return found, np.diff(offsets_of(lengths)[firsts])

    encoder.steps, prefix = steps, spaces["prepend_scheme"] == "always"
    return JsonEncoder(library, encoder, encode_normalized)


def _split_at_spellings(texts: pa.LargeStringArray, splitter: Spec) -> pa.LargeStringArray:
    """The same bytes in more texts. Arrow has no look-ahead, and only tells which texts to search."""
    pattern, (data, offsets) = splitter["pattern"]["Regex"], text_buffers(texts)
    rows = pc.indices_nonzero(pc.match_substring_regex(texts, pattern.replace("(?=", "(?:"))).to_pylist()
    find, first = re.compile(pattern.encode()).finditer, _EDGES[splitter["behavior"]]
    matches = (match for row in rows for match in find(data.data, offsets[row], offsets[row + 1]))
    cuts = [at for match in matches for at in match.span()[first:]]
    return text_array(data, np.sort(np.append(offsets, cuts))) if cuts else texts


@kernel
def cut_words(classes: Array, data: Array, starts: Array, cuts: Array, firsts: Array) -> int:
    """As `driver.FindCuts`. Dropped characters lead the next word, or end a text as a segment."""
    count = signed(0)
    for text in range(len(starts) - 1):
        at, last, firsts[text] = starts[text], signed(0), count
        while at < starts[text + 1]:
            code, size = character(data, at)
            kind, cuts[u(count)] = classes[u(code)], at
            count += ((kind != last) | (kind == _ALONE)) & (last != DROPPED)
            at, last = at + size, kind
    firsts[len(starts) - 1], cuts[count] = count, starts[len(starts) - 1]
    return count


def _with_spaces(classes: CharacterTable, prefix: bool, texts: pa.LargeStringArray) -> pa.LargeStringArray:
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
            kept, space = classes[u(code)] != DROPPED, (code == 32) | (code == _MARK)
            out[u(used)] = 32
            used += kept & (due | space)
            out[u(used)] = data[u(at)]
            for step in range(1, size * (kept & (not space))):
                out[u(used + step)] = data[u(at + step)]
            used += size * (kept & (not space))
            at, due = at + size, not kept
        ends[text + 1] = used
