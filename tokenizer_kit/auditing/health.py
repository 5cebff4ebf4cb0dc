"""Pieces that waste a vocabulary's room or may harm a model. docs/evaluation.md defines each finding."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import regex

from ..corpus.measuring.selection import choose_text, encode_and_count
from ..errors import InputError, OptionError
from ..evaluation.boundaries import LONE_LETTER, MAX_UNSTABLE, unstable, word_ends
from ..evaluation.evaluate import facts
from ..evaluation.scanning import survey
from ..lazy import pd
from ..options import Count, Positive, checked
from ..storage.arrays import Array, text_bytes, to_numpy
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.vocabulary import readable

Finding = tuple[str, list[str], str, list[int]]  # its name, examples, meaning and ids
_EXAMPLES = 8
_JOINED = 64
_IDENTIFIER = regex.compile(
    r"[a-z]{2}[A-Z][a-z]+[A-Z][a-z]"  # three words in camel case
    r"|[A-Za-z0-9]_[A-Za-z0-9]+_[A-Za-z0-9]"  # or joined by underscores
    r"|[A-Za-z]{3}[0-9]{3}"
    r"|(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8}"
    r"|\w@\w|www\.\w|://\w|\w\.(?:com|org|net)\b"
)
_FOLDS: dict[str, tuple[Callable[[str], str], str]] = {
    "duplicate": (partial(unicodedata.normalize, "NFKC"), "under NFKC"),
    "case variant": (str.lower, "in lower case"),
}
_SHAPES = {
    "identifier": (_IDENTIFIER.search, "Looks like a name from code, a user name, a hash or an address."),
    "boilerplate": (
        regex.compile(r"\s*+\X{20}").match,
        "20 characters or more, which usually come from text that repeats.",
    ),
    "several digits": (
        regex.compile(r"\d\d").search,
        "Holds digits side by side, so numbers of one length may be cut in different ways.",
    ),
    "leading mark": (
        regex.compile(r" ?\p{M}").match,
        "Starts with a combining mark, whose letter is then in another token.",
    ),
}


@checked
def vocabulary_health(
    tok: TokenizerLike,
    texts: Any = None,
    *,
    model: str | Path | None = None,
    confirm: Count = 0,
    rare_below: Positive = 10,
    max_bytes: Positive | None = 20_000_000,
) -> pd.DataFrame:
    """A row for each finding: finding, pieces, share (of the vocabulary), examples, meaning, ids.

    `attrs` holds the "settings", "corpus" and "tokenizers".

    >>> int(tk.vocabulary_health(tok, corpus).set_index("finding")["pieces"]["unreachable"])
    0

    Args:
        tok: Anything that `load` takes.
        texts: A corpus, whose training text is sampled, or a dict of source names to lists of texts.
            Without it, no piece is called unused or rare.
        model: The folder or hub name of a model for `tok`, whose tables show the under-trained tokens.
        confirm: How many of the worst of those to try in a prompt, which loads the whole model.
        rare_below: A piece with fewer uses is rare.
        max_bytes: The most of `texts` to count pieces in. None is all.
    """
    if confirm and model is None:
        raise OptionError(f"confirm={confirm} needs a model to prompt. Give one as `model`.")
    tok = load(tok)
    uses, size, boundaries = np.zeros(tok.vocab_size, np.int64), 0, 0
    if texts is not None:
        for batch in choose_text(texts, split="train", max_bytes=max_bytes, equal=False).batches():
            uses += encode_and_count(tok, batch, None)[1]
            size += text_bytes(batch)
            boundaries += int(survey(batch).boundaries.sum())
        if not size:
            raise InputError("vocabulary_health: there is no text to count pieces in. Give some in `texts`.")
    data = {
        id: tok.all_piece_bytes[id] for id, kind in enumerate(tok.piece_kinds) if kind in ("normal", "user")
    }
    decoded = {id: piece.decode(errors="ignore") for id, piece in data.items()}
    whole = {id: text for id, text in decoded.items() if text.encode() == data[id]}  # whole characters
    unreachable = _unreachable(tok, {id: text for id, text in whole.items() if not uses[id]})
    usable = [id for id in data if id not in unreachable]

    def shown(ids: Iterable[int]) -> list[str]:
        """The longest pieces say the most about where they came from."""
        return [readable(data[id]) for id in sorted(ids, key=lambda id: -len(data[id]))[:_EXAMPLES]]

    def row(finding: str, ids: list[int], meaning: str) -> Finding:
        return finding, shown(ids), meaning, ids

    rows = [row("unreachable", list(unreachable), "Its own text never encodes to it, alone or in a context.")]
    if size:
        read = f"{size:,} bytes of text"
        absent = f"Reachable, but absent from {read}. A model that never sees it gets a glitch token."
        rows.append(row("unused", [id for id in usable if not uses[id]], absent))
        seldom = f"Used, but fewer than {rare_below:,} times in {read}."
        rows.append(row("rare", [id for id in usable if 0 < uses[id] < rare_below], seldom))
    invalid = "Several bytes that are not whole characters, so a model can write invalid text."
    rows.append(row("partial UTF-8", [id for id in data if id not in whole], invalid))
    for finding, (fold, how) in _FOLDS.items():
        folded = defaultdict(list)
        for id, text in whole.items():
            folded[fold(text)].append(id)
        groups = [group for group in folded.values() if len(group) > 1]
        examples = [" = ".join(shown(group)) for group in groups[:_EXAMPLES]]
        meaning = f"Equals another piece {how}. One of each group is not counted."
        rows.append((finding, examples, meaning, [id for group in groups for id in group[1:]]))
    for finding, (matches, meaning) in _SHAPES.items():
        rows.append(row(finding, [id for id, text in whole.items() if matches(text)], meaning))
    rows.append(_judge_boundaries(tok, uses, boundaries))
    learned, distances = ([], None) if model is None else _judge_model(tok, model, confirm)
    table = pd.DataFrame(learned + rows, columns=["finding", "examples", "meaning", "ids"])
    table.insert(1, "pieces", table["ids"].map(len))
    table.insert(2, "share", table["pieces"] / tok.vocab_size)
    table.attrs = facts({"rare_below": rare_below, "max_bytes": max_bytes}, texts, {"tok": tok})
    table.attrs["distances"] = distances
    return table


def _judge_boundaries(tok: Tokenizer, uses: Array, boundaries: int) -> Finding:
    ends = word_ends(tok)
    ids = sorted(np.flatnonzero(ends).tolist(), key=lambda id: -uses[id])
    meaning = "Runs past a word's end, so a prompt that stops there has other ids than the whole text."
    if (share := unstable(uses, ends, boundaries)) > MAX_UNSTABLE:
        in_lines = [id for id in ids if not {*b"\r\n"} & {*tok.piece_bytes(id)}]
        between = 2 * uses[in_lines] @ ends[in_lines] > uses @ ends
        cause = "between words, which is the price of superwords" if between else "at the ends of lines"
        advice = "end prompts with a whole line, or let the server take back the last token (token healing)"
        meaning += f" That is {share:.1%} of the word boundaries here, mostly {cause}. Warning: {advice}."
    elif boundaries:
        meaning += f" That is {share:.1%} of the word boundaries here."
    return "unstable boundary", [readable(tok.piece_bytes(id)) for id in ids[:_EXAMPLES]], meaning, ids


def _judge_model(tok: Tokenizer, model: str | Path, confirm: int) -> tuple[list[Finding], dict[str, Any]]:
    from .undertrained import REPEATS, confirm_by_prompt, find_chat_markers, find_undertrained

    def row(finding: str, ids: list[int], meaning: str) -> Finding:
        """Single bytes and reserved slots surprise nobody, so they are the last examples."""
        telling = sorted(ids, key=lambda id: len(tok.all_piece_bytes[id]) < 2 or "[unused" in tok.pieces[id])
        return finding, list(map(tok.show_piece, telling[:_EXAMPLES])), meaning, ids

    (ids, untrained, distances), markers = find_undertrained(tok, model), find_chat_markers(tok)
    rows = [
        row("under-trained", ids, "Its rows in the model are like those of tokens that never occur."),
        row(
            "untrained chat marker",
            [id for id in ids if id in markers and untrained[id]],
            "Its rows show no sign of training. Train the embeddings and the head when you fine-tune.",
        ),
    ]
    if confirm:
        worst = [id for id in ids if tok.all_piece_bytes[id]][:confirm]
        meaning = f"Of the worst {len(worst):,}, those repeated with a chance under {REPEATS:.0%}."
        rows.append(row("confirmed by prompt", confirm_by_prompt(tok, model, worst), meaning))
    return rows, distances


def _unreachable(tok: Tokenizer, pieces: Mapping[int, str]) -> dict[int, str]:
    """Those of `pieces` for which no witness is found. Each context is tried on those that are left."""
    letter, texts = _lone_letter(tok), list(pieces.values())
    # A text costs more than its tokens do, so most witnesses come from texts of many pieces.
    joined = [letter + letter.join(texts[at : at + _JOINED]) for at in range(0, len(texts), _JOINED)]
    seen = set(to_numpy(tok.encode_batch(joined).flatten()).tolist())
    left = {id: text for id, text in pieces.items() if id not in seen}
    contexts = product(("", letter, " " + letter, "\n", "1"), ("", letter, "\n", "1", "!", " "))
    for after, before in contexts:
        if not left:
            break
        ids = np.fromiter(left, np.int32, len(left))
        rows = tok.encode_batch([before + text + after for text in left.values()])
        wanted = np.repeat(ids, np.diff(to_numpy(rows.offsets)))
        for id in np.unique(wanted[wanted == to_numpy(rows.flatten())]).tolist():
            del left[id]
    return left


def _lone_letter(tok: Tokenizer) -> str:
    """A letter that leaves what follows it alone. To WordPiece, an unknown one spoils the whole word."""
    if tok.model_type != "wordpiece":
        return LONE_LETTER
    starts = Counter(piece[:1] for piece in tok.pieces)
    # BERT makes each Chinese character, which is wide, a word of its own.
    letters = [
        piece
        for piece in tok.pieces
        if len(piece) == 1 and piece.isalpha() and unicodedata.east_asian_width(piece) != "W"
    ]
    return min(letters, key=starts.__getitem__, default=LONE_LETTER)
