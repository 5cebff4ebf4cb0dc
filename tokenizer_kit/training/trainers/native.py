"""Trains with sentencepiece's own trainer, on a sample of running text and under its own split rule.

That trainer rejects or mangles some symbols and characters, so it only learns pieces. The special
tokens, the alphabet and the normalizer are chosen here.
"""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any

import numpy as np

from ...corpus.indexing.counting import CODE_POINTS, by_frequency, character_counts, unweighted
from ...corpus.indexing.index import Index
from ...errors import KitError
from ...storage.arrays import Array, text_bytes
from ...storage.files import scratch, writing
from ...storage.progress import log, progress
from ...tokenizer.batches import as_texts
from ...tokenizer.cutting.rule import as_piece
from ...tokenizer.formats.sentencepiece import SentencePieceTokenizer, model_file
from ...tokenizer.vocabulary import BUILT_IN, SPACE_MARK, Vocabulary
from ..merging.loop import covering
from ..mixture import repeated_bytes, required_characters, running_text
from ..recipe import Recipe, Trained

_CHILD = Path(__file__).with_name("native_child.py")
_THREADS = 4  # Unigram's result depends on this number, so it cannot follow the machine
_UNKNOWN_MARK = "\u2585"  # the trainer drops any sentence that holds it

_USUAL_COVERAGE = 0.9999
_SMALL_ALPHABET = 128


def train_model(index: Index, recipe: Recipe, verbose: bool, threads: int | None) -> Trained:
    """All of the sample is used but NUL and, for a word model, the words that cannot be pieces."""
    fixed, words, workdir = recipe.vocabulary(), recipe.model_type == "word", index.corpus.workdir
    repeated = repeated_bytes(index, recipe.weights)
    characters = required_characters(index, recipe.rule, recipe.weights)
    required = {SPACE_MARK, *map(as_piece, characters)} - {"\0", *fixed.names}
    if words or (recipe.byte_fallback and recipe.character_coverage is None):
        recipe.check_size(len(fixed), len(required))
    with writing(workdir), scratch(workdir, "trainer") as folder:
        counts, offered, used = _write_texts(index, recipe, folder / "texts.jsonl")
        alphabet = sorted(required) if words else _alphabet(counts, required, recipe, fixed)
        learnable = counts[1:].sum() > counts[ord(_UNKNOWN_MARK)]
        learned = Vocabulary(recipe.model_type)
        if learnable and recipe.vocab_size > len(fixed) + len(alphabet):
            (folder / "job.json").write_text(json.dumps(_job(recipe, fixed, alphabet)), encoding="utf-8")
            learned = _run_trainer(folder, workdir, verbose)
    vocabulary = _complete(fixed, learned, alphabet, recipe.vocab_size)
    used = round(used * (1 - repeated / offered))
    info = {"bytes_used": used, "notes": _losses(vocabulary, counts, recipe)}
    return vocabulary if recipe.like else model_file(vocabulary), info


def _write_texts(index: Index, recipe: Recipe, path: Path) -> tuple[Array, int, int]:
    """Write the sample normalized, so that cutting it adds no dummy prefix.

    Returns the counts of its code points, and the bytes offered and used.
    """
    words, workdir = recipe.model_type == "word", index.corpus.workdir
    rule = replace(recipe.rule, user_symbols=()) if words else recipe.rule  # a symbol does not cut a word
    unfit_word = re.compile(
        rf"(?:\A|\u2581)(?:[^\u2581]{{{recipe.max_piece_length},}}|[^\u2581]*[\0\u2585][^\u2581]*)"
    )
    counts = np.zeros(CODE_POINTS, np.int64)
    offered = skipped = 0
    with path.open("w", encoding="utf-8") as file, progress(workdir, "Reading text", None) as advance:
        for batch in running_text(index, recipe.weights, recipe.sample_bytes):
            normalized = [as_piece(text) for text in rule.prepare(batch).to_pylist()]
            if words:
                unfit = "".join(word for text in normalized for word in unfit_word.findall(text))
                skipped += len(unfit.replace(SPACE_MARK, " ").encode())
                normalized = [unfit_word.sub("", text) for text in normalized]
            for text in normalized:
                file.write(json.dumps(text, ensure_ascii=False) + "\n")
            counts += character_counts([unweighted(as_texts(normalized))])
            offered += (size := text_bytes(batch))
            advance(size)
    return counts, offered, max(offered - skipped - int(counts[0]), 0)


def _job(recipe: Recipe, fixed: Vocabulary, alphabet: Sequence[str]) -> dict[str, Any]:
    """The trainer's options, and the pattern at which text is cut before the trainer sees it."""
    words, vocab_size = recipe.model_type == "word", recipe.vocab_size
    characters = "".join(alphabet).replace(_UNKNOWN_MARK, "")
    cuts = [f"[^{re.escape(characters)}]+"]
    # No piece may spell a special token. The trainer itself never joins letters to brackets.
    tokens = [token for token in fixed.named("control") if not re.search(r"^[<\[].*[A-Za-z]", token)]
    cuts += [f"(?<={re.escape(token[0])})(?={re.escape(token[1:])})" for token in tokens]
    options = {
        "model_type": recipe.model_type,
        "vocab_size": vocab_size - len(fixed) + 1,  # its own <unk>
        "hard_vocab_limit": False,
        "bos_id": -1,
        "eos_id": -1,
        "character_coverage": 1.0,
        "required_chars": "" if words else characters,
        "max_sentencepiece_length": recipe.max_piece_length,
        "split_digits": recipe.rule.split_digits,
        "allow_whitespace_only_pieces": not words,
        "normalization_rule_name": "identity",
        "add_dummy_prefix": False,
        "remove_extra_whitespaces": False,
        # Unigram prunes its seeds by a quarter a round, and text without spaces yields a million.
        "seed_sentencepiece_size": min(1_000_000, max(30 * vocab_size, 30_000)),
        "num_threads": _THREADS,
    }
    if words:
        return {"options": options, "cuts": r"\0", "guard": SPACE_MARK}
    return {"options": options, "cuts": "|".join(cuts), "guard": BUILT_IN[0]}


def _run_trainer(folder: Path, workdir: Path, verbose: bool) -> Vocabulary:
    command = [sys.executable, "-P", str(_CHILD), str(folder)]
    cause = "it was stopped from outside, as happens when memory runs out"
    with (
        progress(workdir, "Training with sentencepiece", None, "log lines") as advance,
        Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, encoding="utf-8", errors="replace") as child,
    ):
        try:
            for line in filter(str.strip, child.stdout or ()):
                if re.search(r"Error|Check failed|bad_alloc|^F\d{4} ", line):
                    cause = line.strip()
                log(workdir, f"sentencepiece: {line.rstrip()}")
                advance(1)
                if verbose:
                    sys.stderr.write(line)
            status = child.wait()
        finally:
            child.kill()
            child.wait()
    if status:
        raise KitError(f"sentencepiece ended with status {status}: {cause}. verbose=True shows its log.")
    return SentencePieceTokenizer((folder / "trained.model").read_bytes()).definition


def _alphabet(counts: Array, required: set[str], recipe: Recipe, fixed: Vocabulary) -> list[str]:
    """The characters that get a piece, most used first. `counts` is indexed by code point."""
    coverage, only_characters = recipe.character_coverage, recipe.model_type == "char"
    taken = {"\0", *fixed.names}
    ranked = [character for character in map(chr, by_frequency(counts)) if character not in taken]
    if coverage is not None or (recipe.byte_fallback and not only_characters):
        ranked = covering(ranked, counts[[*map(ord, ranked)]].tolist(), coverage or _USUAL_COVERAGE)
    optional = [character for character in ranked if character not in required]
    if coverage is None and recipe.byte_fallback:
        room = recipe.vocab_size - len(fixed) - len(required)
        # Characters leave at least half of the room to longer pieces.
        optional = optional[: room if only_characters else min(room, max(room // 2, _SMALL_ALPHABET))]
    chosen = required.union(optional)
    recipe.check_size(len(fixed), len(chosen))
    return sorted(chosen, key=lambda character: (-counts[ord(character)], character))


def _complete(fixed: Vocabulary, learned: Vocabulary, alphabet: Sequence[str], size: int) -> Vocabulary:
    """With the learned pieces that fit, and then the characters that they lack."""
    taken, lacking, entries = set(fixed.names), dict.fromkeys(alphabet), []
    room = size - len(taken) - len(lacking)
    for name, kind, score in zip(learned.names, learned.kinds, learned.scores, strict=True):
        if name in lacking:
            del lacking[name]
            entries.append((name, kind, score))
        elif kind == "normal" and name not in taken and room > 0:
            room -= 1
            entries.append((name, kind, score))
    lowest = min([*fixed.scores, *(score for *_, score in entries)], default=0)
    entries += [(character, "normal", lowest - 1) for character in lacking]
    space = (*fixed.spelling.spaces, " ")[0]
    return fixed.with_entries((name.replace(SPACE_MARK, space), kind, score) for name, kind, score in entries)


def _losses(vocabulary: Vocabulary, counts: Array, recipe: Recipe) -> list[str]:
    """A sentence for each way in which the finished model changes text."""
    if vocabulary.model_type == "word":
        if not vocabulary.byte_fallback:
            return ["A word outside the vocabulary encodes as <unk>. Set byte_fallback=True to keep it."]
        if vocabulary.normalizer.dummy_prefix and not vocabulary.normalizer.remove_extra_whitespace:
            return ["A text that starts with an unknown word gains a space. Set dummy_prefix=False."]
    pieces = {SPACE_MARK, *vocabulary.names}
    return recipe.note_unknown([text for text in map(chr, np.flatnonzero(counts)) if text not in pieces])
