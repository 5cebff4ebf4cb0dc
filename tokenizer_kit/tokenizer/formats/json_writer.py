"""Writes a `Vocabulary` as the `tokenizer.json` that tokenizers and transformers read."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from ..saving import json_object
from ..vocabulary import ESCAPES, SPACE_MARK, Json, Vocabulary
from .json_steps import NO_FLAGS, ids_of, replacing, splitting, step

# tokenizers' Unigram matches every piece in text, control and byte pieces too, unless it scores this badly.
_NEVER = -10_000.0
_SPELL = step("ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=False)


def json_bytes(spec: Json) -> bytes:
    return json.dumps(spec, ensure_ascii=False).encode()


def tokenizer_json(vocabulary: Vocabulary) -> Json:
    """The file that it was read from, brought up to date, or else one that does what sentencepiece does."""
    if vocabulary.source and vocabulary.source.format == "huggingface":
        return _updated(json_object(vocabulary.source.content), vocabulary)
    return byte_level_json(vocabulary) if vocabulary.spelling.byte_level else _converted(vocabulary)


def byte_level_steps(*patterns: str) -> Json:
    """The pre-tokenizer that cuts text by each pattern in turn, and spells its bytes."""
    return step("Sequence", pretokenizers=[*(splitting(one, "Isolated") for one in patterns), {**_SPELL}])


def byte_level_json(vocabulary: Vocabulary) -> Json:
    """A byte-level BPE under either merge rule. An id whose name is empty has no piece."""
    merges = _merges(vocabulary, "normal", "byte")
    # Added tokens are in the model too, since the library would number the others from its end.
    vocab = {name: id for id, name in enumerate(vocabulary.names) if name}
    model = step("BPE", ignore_merges=vocabulary.whole_segments, vocab=vocab, merges=merges)
    steps = vocabulary.normalizer.steps, vocabulary.splitter.steps, {**_SPELL}
    return _new_file(vocabulary, ("control", "unknown", "user"), steps, model)


def _new_file(vocabulary: Vocabulary, added: tuple[str, ...], steps: tuple[Any, ...], model: Json) -> Json:
    """Pieces of the kinds in `added` become added tokens. `steps` are normalizer, splitter and decoder."""
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": id, "content": vocabulary.names[id], **NO_FLAGS, "special": kind != "user"}
            for id, kind in enumerate(vocabulary.kinds)
            if kind in added
        ],
        "normalizer": steps[0],
        "pre_tokenizer": steps[1],
        "post_processor": None,
        "decoder": steps[2],
        "model": model,
    }


def _updated(spec: Json, vocabulary: Vocabulary) -> Json:
    names, model = vocabulary.names, spec["model"]
    ids = {name: id for id, name in enumerate(names) if name}
    moved = {old: ids[name] for name, old in ids_of(spec).items() if name in ids}
    added = {token["content"]: token for token in spec.get("added_tokens", ()) if token["content"] in ids}
    own, size = ids_of({"model": model}), len(names)
    for name in vocabulary.named("control", "user"):
        if name not in added and name not in own:
            added[name] = {"content": name, **NO_FLAGS, "special": vocabulary.kinds[ids[name]] == "control"}
    # The library numbers added tokens from the model's end, so only the last ones can stay outside it.
    while size and names[size - 1] in added and names[size - 1] not in own:
        size -= 1
    if isinstance(model["vocab"], list):
        model["vocab"] = [list(entry) for entry in zip(names[:size], vocabulary.scores, strict=False)]
        model["unk_id"] = moved.get(model.get("unk_id"))
    else:
        model["vocab"] = {name: id for name, id in ids.items() if id < size}
    if "merges" in model:
        model["merges"] = _merges(vocabulary, "normal")
    flags = {"byte_fallback": vocabulary.byte_fallback, "ignore_merges": vocabulary.whole_segments}
    model |= {key: value for key, value in flags.items() if value != bool(model.get(key))}
    if spec.get("padding"):
        spec["padding"]["pad_id"] = ids.get(spec["padding"]["pad_token"], 0)
    _renumber(spec.get("post_processor") or {}, moved)
    return spec | {
        "added_tokens": [added[name] | {"id": ids[name]} for name in sorted(added, key=ids.__getitem__)],
        "normalizer": vocabulary.normalizer.steps,
        "pre_tokenizer": vocabulary.splitter.steps,
    }


def _renumber(processor: Any, moved: Mapping[int, int]) -> None:
    for inner in processor.get("processors", ()):
        _renumber(inner, moved)
    for mark in processor.get("special_tokens", {}).values():
        mark["ids"] = [moved[id] for id in mark["ids"]]
    for role in {"cls", "sep"} & set(processor):
        processor[role][1] = moved[processor[role][1]]


def _converted(vocabulary: Vocabulary) -> Json:
    # User symbols are not added tokens: tokenizers would normalize the text on each side of one alone,
    # which repeats the dummy prefix and strips the spaces beside it.
    symbols = sorted(vocabulary.named("user"), key=len, reverse=True)
    splits = [splitting("|".join(map(_literal, symbols)), "Isolated")] if symbols else []
    if vocabulary.model_type == "bpe":
        model = _bpe(vocabulary, whole_segments=bool(symbols))
        splits += _cuts(_unreachable(vocabulary, model), whole=True) if symbols else []
    else:
        model = _unigram(vocabulary)
        splits += _cuts(_spelled_specials(vocabulary), whole=False)
    steps = (
        step("Sequence", normalizers=list(_normalizers(vocabulary))),
        step("Sequence", pretokenizers=splits) if splits else None,
        step("Sequence", decoders=list(_decoders(vocabulary))),
    )
    return _new_file(vocabulary, ("control", "unknown"), steps, model)


def gaps(vocabulary: Vocabulary) -> Iterator[str]:
    """What the model does and a tokenizer.json cannot, whether or not a probe would show it."""
    if vocabulary.denormalizer and not vocabulary.normalizer.escapes:
        yield "tokenizer.json cannot hold this model's denormalization rules, so decoded text can differ."
    # sentencepiece merges into an unused piece and splits it again. One that nothing leads to is harmless.
    halves = set(vocabulary.named("normal", "unused")) if vocabulary.model_type == "bpe" else set()
    if any(
        len(piece) == 1 or any({piece[:cut], piece[cut:]} <= halves for cut in range(1, len(piece)))
        for piece in vocabulary.named("unused")
    ):
        yield "tokenizer.json cannot hold this model's unused pieces, so ids can differ."


def _normalizers(vocabulary: Vocabulary) -> Iterator[Json]:
    spec = vocabulary.normalizer
    if spec.escapes:
        for character, escape in ESCAPES.items():
            yield replacing(character, escape, "String")
        # sentencepiece leaves a user symbol as it is.
        for symbol in sorted(vocabulary.named("user"), key=len, reverse=True):
            if (escaped := symbol.translate(str.maketrans(ESCAPES))) != symbol:
                yield replacing(escaped, symbol, "String")
    elif spec.charsmap:
        yield step("Precompiled", precompiled_charsmap=base64.b64encode(spec.charsmap).decode())
    space = SPACE_MARK if spec.escape_spaces else " "
    suffix = spec.dummy_prefix and vocabulary.splitter.space_ends_piece
    if spec.remove_extra_whitespace:
        yield replacing(" {2,}", " ")
        yield replacing(r"\A ", "")
    if suffix:
        yield replacing(r"(?<=[\s\S])\z", space)
    if spec.remove_extra_whitespace:
        yield replacing(rf"[ {space}]+\z", space if suffix else "")
    if spec.dummy_prefix and not suffix:
        yield {"type": "Prepend", "prepend": space}
    if spec.escape_spaces:
        yield replacing(" ", SPACE_MARK, "String")


def _decoders(vocabulary: Vocabulary) -> Iterator[Json]:
    yield replacing(SPACE_MARK, " ", "String")
    if vocabulary.byte_fallback:
        yield {"type": "ByteFallback"}
    yield {"type": "Fuse"}
    if vocabulary.normalizer.remove_extra_whitespace:
        yield replacing(r"\A +", "")
    elif vocabulary.normalizer.dummy_prefix:
        yield {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    if vocabulary.normalizer.escapes:
        for character, escape in reversed(ESCAPES.items()):
            yield replacing(escape, character, "String")


def _merges(vocabulary: Vocabulary, *kinds: str) -> list[list[str]]:
    """Those that a vocabulary lists, or else every two-piece split of each piece of these kinds."""
    if vocabulary.merges is not None:
        return [[vocabulary.names[left], vocabulary.names[right]] for left, right in vocabulary.merges]
    normal = set(vocabulary.named(*kinds))
    ranked = [vocabulary.names[id] for id in vocabulary.ranks.argsort(kind="stable").tolist()]
    # sentencepiece merges leftmost first, so in a run of one character the left half is the longer.
    return [
        [piece[:cut], piece[cut:]]
        for piece in filter(normal.__contains__, ranked)
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in normal and piece[cut:] in normal
    ]


def _bpe(vocabulary: Vocabulary, *, whole_segments: bool) -> Json:
    """`whole_segments` looks a segment up before merging."""
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": next(iter(vocabulary.named("unknown")), None),
        "continuing_subword_prefix": None,
        "end_of_word_suffix": None,
        "fuse_unk": True,
        "byte_fallback": vocabulary.byte_fallback,
        "ignore_merges": whole_segments,
        "vocab": {piece: id for id, piece in enumerate(vocabulary.names)},
        "merges": _merges(vocabulary, "normal"),
    }


def _unigram(vocabulary: Vocabulary) -> Json:
    vocab = [
        [name, {"normal": score, "user": 0.0}.get(kind, _NEVER)]
        for name, score, kind in zip(vocabulary.names, vocabulary.scores, vocabulary.kinds, strict=True)
    ]
    unknown = vocabulary.roles.get("unk")
    return step("Unigram", unk_id=unknown, vocab=vocab, byte_fallback=vocabulary.byte_fallback)


def _unreachable(vocabulary: Vocabulary, model: Json) -> Iterator[tuple[str, str]]:
    """Pieces that merging their own text does not give, such as `<0x41>`, cut after its first token."""
    import tokenizers

    merges = [tuple(merge) for merge in model["merges"]]
    bpe = tokenizers.models.BPE(model["vocab"], merges, unk_token=model["unk_token"])
    for id, piece in enumerate(vocabulary.names):
        first = bpe.tokenize(piece)[0].id
        size = len(vocabulary.names[first]) if vocabulary.kinds[first] == "normal" else 1
        if vocabulary.kinds[id] != "user" and size < len(piece):
            yield piece[:size], piece[size:]


def _spelled_specials(vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """Control and byte pieces, each cut at a place that no other piece can cross, if there is one."""
    joined = {pair for piece in vocabulary.named("normal", "user") for pair in pairwise(piece)}
    for piece in vocabulary.named("control", "unknown", "byte"):
        if cut := next((at for at, pair in enumerate(pairwise(piece), 1) if pair not in joined), None):
            yield piece[:cut], piece[cut:]


def _cuts(halves: Iterable[tuple[str, str]], *, whole: bool) -> list[Json]:
    """A split between each pair of halves: anywhere, or only where they are a `whole` segment."""
    rights: dict[str, list[str]] = {}
    for left, right in halves:
        rights.setdefault(left, []).append(_literal(right))
    start, end = (r"\A", r"\z") if whole else ("", "")
    choices = "|".join(f"{_literal(left)}(?=(?:{'|'.join(rest)}){end})" for left, rest in rights.items())
    return [splitting(f"{start}(?:{choices})", "MergedWithPrevious")] if rights else []


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else rf"\x{ord(c):02x}" for c in text)
