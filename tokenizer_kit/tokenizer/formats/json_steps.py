"""Reads, builds and edits the parts of a parsed `tokenizer.json`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Any

from ...errors import InputError
from ..vocabulary import BYTE_PIECE, Json, Spelling, Template, steps_of

Spec = Mapping[str, Any]
NO_FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)


@contextmanager
def library_errors(problem: str) -> Iterator[None]:
    """tokenizers raises a bare `Exception`, or a Rust panic, which is not even that."""
    try:
        yield
    except BaseException as error:
        if type(error) is not Exception and type(error).__name__ != "PanicException":
            raise
        raise InputError(problem.format(error)) from None


def step(type: str, **fields: Any) -> Json:
    return {"type": type, **fields}


def replacing(pattern: str, content: str, how: str = "Regex") -> Json:
    return step("Replace", pattern={how: pattern}, content=content)


def splitting(pattern: str, behavior: str) -> Json:
    return step("Split", pattern={"Regex": pattern}, behavior=behavior, invert=False)


def metaspace(scheme: str, split: bool = True) -> Json:
    return step("Metaspace", replacement="\u2581", prepend_scheme=scheme, split=split)


def spelling_of(spec: Spec, model_type: str) -> Spelling:
    steps = [step for part in ("normalizer", "pre_tokenizer", "decoder") for step in steps_of(spec.get(part))]
    byte_level = any(step.get("type") == "ByteLevel" for step in steps)
    spaces = {step["replacement"] for step in steps if step.get("type") == "Metaspace"}
    spaces |= {
        step["content"]
        for step in steps_of(spec.get("normalizer"))
        if step.get("type") == "Replace" and step["pattern"] == {"String": " "} and step["content"]
    }
    inside = spec["model"].get("continuing_subword_prefix") or ""
    end = spec["model"].get("end_of_word_suffix") or ""
    spaced = bool(inside or model_type == "wordlevel") and not (byte_level or spaces or end)
    return Spelling(tuple(sorted(spaces)), byte_level, inside, end, spaced, plain_symbols=True)


def merges_of(model: Spec) -> list[list[str]]:
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]


def without_spellings(model: Spec, tokens: Set[str]) -> dict[str, Any]:
    """`model` with the same ids, in which no text is matched to `tokens` or to the name of a byte.

    `encode_special_tokens` only stops the search for added tokens. A model that has them among its own
    pieces, as XLM-R has `<s>`, still finds them.
    """
    vocab = model["vocab"]
    if isinstance(vocab, list):
        # Byte pieces are found by name, so they stay, at a score below that of any six characters.
        low = 6 * min(0, *(score for _, score in vocab)) - 1
        names = {piece for piece, _ in vocab if model.get("byte_fallback") and BYTE_PIECE.fullmatch(piece)}
        scored = [("" if piece in tokens else piece, low if piece in names else s) for piece, s in vocab]
        return {**model, "vocab": scored}
    kept = {name: id for name, id in vocab.items() if name not in tokens or name == model.get("unk_token")}
    if "merges" not in model:
        return {**model, "vocab": kept}
    skip = len(model.get("continuing_subword_prefix") or "")
    merges = [(a, b) for a, b in merges_of(model) if tokens.isdisjoint((a, b, a + b[skip:]))]
    return {**model, "vocab": kept, "merges": merges}


def parsed(part: str, value: Json | None) -> Any:
    import tokenizers

    with library_errors(f"its {part} cannot be built ({{}})"):
        model = step("WordLevel", vocab={"a": 0}, unk_token="a")
        return tokenizers.Tokenizer.from_str(json.dumps({"model": model, part: value}))


def for_whole_texts(library: Any) -> Any:
    """A tokenizer of tokenizers, set to encode all of a text, unframed, and the same way each time."""
    library.no_truncation()
    library.no_padding()
    # It would also trim the offsets of a token that is only spaces to nothing.
    library.post_processor = None
    if type(library.model).__name__ == "BPE":
        library.model.dropout = None
    return library


def frame(processor: Json | None, pair: bool) -> Template:
    """What a post-processor puts around sequences of one token."""
    probe = parsed("post_processor", processor)
    encoding = probe.encode("a", "a" if pair else None)
    ids, places = encoding.ids, [n for n, special in enumerate(encoding.special_tokens_mask) if not special]
    if not places:
        raise InputError("a damaged tokenizer.json (its post-processor leaves the text out)")
    return tuple(ids[: places[0]]), tuple(ids[places[0] + 1 : places[-1]]), tuple(ids[places[-1] + 1 :])


def ids_of(spec: Json) -> dict[str, int]:
    vocab = spec["model"]["vocab"]
    own = vocab if isinstance(vocab, dict) else {piece: id for id, (piece, _) in enumerate(vocab)}
    return {token["content"]: token["id"] for token in spec.get("added_tokens", ())} | own


def added_token(value: str | Json, **defaults: Any) -> Json:
    """An entry of `added_tokens` with all its flags, from its text or from some of them."""
    given = defaults | ({"content": value} if isinstance(value, str) else value)
    flags = {name: bool(given.get(name)) for name in ("single_word", "lstrip", "rstrip", "special")}
    flags["normalized"] = bool(given.get("normalized", not flags["special"]))
    return {"id": given.get("id"), "content": given["content"], **flags}


def numbered(tokens: Iterable[Json], ids: Mapping[str, int], size: int) -> list[Json]:
    """Added tokens with their ids: that in `ids`, else the next from `size`. The last of one text counts."""
    found: dict[str, Json] = {}
    for token in tokens:
        text, stated = token["content"], token.get("id")
        id = found[text]["id"] if text in found else ids.get(text)
        if id is None:
            id, size = size, size + 1
            if stated not in (None, id):
                raise InputError(f"{text!r:.40} is listed with id {stated}, but the next free id is {id}")
        found[text] = token | {"id": id}
    return sorted(found.values(), key=lambda token: token["id"])


def with_frame(spec: Json, pair: Template, names: Sequence[str]) -> Json:
    """`spec` with a template that puts these ids before, between and after texts."""

    def marks(ids: Sequence[int], type_id: int) -> list[Json]:
        return [{"SpecialToken": {"id": names[id], "type_id": type_id}} for id in ids]

    before, between, after = pair
    single = [*marks(before, 0), {"Sequence": {"id": "A", "type_id": 0}}, *marks(after, 0)]
    second = [*marks(between[len(after) :], 1), {"Sequence": {"id": "B", "type_id": 1}}, *marks(after, 1)]
    tokens = {names[id]: {"id": names[id], "ids": [id], "tokens": [names[id]]} for id in (*before, *after)}
    template = step("TemplateProcessing", single=single, pair=single + second, special_tokens=tokens)
    return spec | {"post_processor": template} if tokens else spec
