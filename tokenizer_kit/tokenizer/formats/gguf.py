"""The vocabulary in a GGUF file's metadata, and llama.cpp's names for split patterns.

The `gguf` package's reader takes seconds for a vocabulary and needs the tensors too, so this one reads the
metadata alone.
"""

import struct
from typing import Any, BinaryIO

from ...errors import InputError, KitError
from ..base import Tokenizer
from ..batches import MAX_PIECES
from ..building import from_file, from_vocabulary
from ..cutting.patterns import DIGIT, PATTERNS, read_pattern
from ..loading.given import Given
from ..settings import Settings
from ..vocabulary import Json, Normalizer, Spelling, Splitter, Vocabulary
from .byte_pairs import merge_ids
from .json_steps import NO_FLAGS, step, with_frame
from .json_writer import byte_level_json, byte_level_steps, json_bytes

PREFIX = "tokenizer.ggml."
KINDS = {1: "normal", 2: "unknown", 3: "control", 4: "user", 5: "unused", 6: "byte"}
ROLE_KEYS = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding", "sep": "seperator"}  # sic

_DEEPSEEK = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)
_DEEPSEEK_CODER = ("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", DIGIT)
_BLOOM = " ?[^(\\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+"
_SEED = PATTERNS["qwen2"].replace(r"\p{N}]+[\r\n]*", r"\p{N}\r\n]+")
# The patterns that cut in turn, whether a segment that is a piece stays whole, and the values of
# `tokenizer.ggml.pre` that mean so in llama.cpp's llama-vocab.cpp. An export writes the first,
# which decodes to the same text if any does: under many names, llama.cpp drops spaces before punctuation.
PRE_NAMES = (
    (("gpt2",), False, "trillion gpt-2 phi-2 mpt olmo jais roberta-bpe gigachat modern-bert exaone4"),
    (("gpt2",), False, "jina-es jina-de jina-v2-es jina-v2-de jina-v2-code a.x-4.0 mellum granite-docling"),
    (("cl100k",), True, "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 jina-v5-nano glm4 glm5"),
    (("cl100k",), False, "dbrx smaug-bpe chatglm-bpe"),
    (("qwen2",), False, "qwen2 deepseek-r1-qwen stablelm2 hunyuan megrez kormo f2llmv2 solar-open grok-2"),
    (("qwen2",), False, "bailingmoe bailingmoe2 llada-moe"),
    (("qwen35",), False, "qwen35"),
    (("o200k",), False, "gpt-4o llama4 kanana2 minimax-m2"),
    (("tekken",), True, "tekken pixtral"),
    ((DIGIT, "gpt2"), False, "smollm starcoder refact command-r codeshell exaone minerva-7b"),
    ((r"[\p{P}$+<=>^~|`]+", "gpt2", "[0-9][0-9][0-9]"), False, "falcon"),
    (_DEEPSEEK, False, "deepseek-v3 hunyuan-dense joyai-llm"),
    (_DEEPSEEK_CODER, False, "deepseek-coder"),
    ((_BLOOM,), False, "poro-chat bloom gpt3-finnish"),
    ((_BLOOM, DIGIT), False, "viking"),
    ((_SEED,), False, "seed-coder"),
)
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_STRING = 256_000_000


def _metadata(file: BinaryIO) -> Json:
    start = file.read(8)
    order = ">" if start[4:6] == b"\0\0" else "<"
    if start not in (b"GGUF" + struct.pack(f"{order}I", version) for version in (2, 3)):
        raise InputError("not a GGUF file of version 2 or 3")

    def numbers(form: str) -> tuple[Any, ...]:
        return struct.unpack(order + form, file.read(struct.calcsize(order + form)))

    def length(most: int) -> int:
        if (found := numbers("Q")[0]) > most:
            raise ValueError(f"a length of {found:,}")
        return found

    def value(type: int) -> Any:
        if type == _STRING:
            if len(data := file.read(size := length(_MAX_STRING))) < size:
                raise ValueError("the end of the file")
            return data
        if type != _ARRAY:
            return numbers(_NUMBERS[type])[0]
        inner, count = numbers("I")[0], length(MAX_PIECES)
        if inner in _NUMBERS:
            return numbers(f"{count}{_NUMBERS[inner]}")
        return [value(inner) for _ in range(count)]

    numbers("Q")  # how many tensors follow
    pairs = ((value(_STRING).decode(), value(*numbers("I"))) for _ in range(length(MAX_PIECES)))
    return {key.removeprefix(PREFIX): found for key, found in pairs if key.startswith("tokenizer.")}


def from_gguf(file: BinaryIO, name: str, given: Given) -> Tokenizer:
    """A SentencePiece model or a `tokenizer.json`, by the family of the vocabulary."""
    try:
        fields = _metadata(file)
        if "tokens" not in fields:
            raise InputError("a GGUF file without a vocabulary (of a model in parts, give the first)")
        if (family := fields["model"].decode()) not in ("llama", "gpt2"):
            raise InputError(f"a GGUF file of the family {family!r:.40}, and not a BPE ('llama' or 'gpt2')")
        names = [token.decode() for token in fields["tokens"]]
        kinds = [KINDS[type] for type in fields.get("token_type", [1] * len(names))]
        ids = {role: fields.get(f"{key}_token_id") for role, key in ROLE_KEYS.items()}
        roles = {role: id for role, id in ids.items() if id is not None and 0 <= id < len(names)}
        if family == "llama":
            return _sentencepiece(fields, names, kinds, roles)
        return _byte_level(fields, names, kinds, roles, name, given)
    except KitError:
        raise
    except (struct.error, LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"a GGUF file that is damaged or cut short ({error!r:.200})") from None


def _settings(fields: Json, names: list[str], roles: Json, bos: bool, added: list[Json]) -> Settings:
    """`bos` is what llama.cpp does where the file does not say."""
    marks = {
        f"add_{role}_token": role in roles and fields.get(f"add_{role}_token", usual)
        for role, usual in (("bos", bos), ("eos", False))
    }
    named = {role: names[roles[role]] if role in roles else None for role in ROLE_KEYS}
    return Settings(named, fields.get("tokenizer.chat_template", b"").decode() or None, None, added, marks)


def _sentencepiece(fields: Json, names: list[str], kinds: list[str], roles: dict[str, int]) -> Tokenizer:
    roles = {"unk": kinds.index("unknown") if "unknown" in kinds else 0, "bos": 1, "eos": 2} | roles
    kinds = ["unused" if kind == "unknown" else kind for kind in kinds]  # some pad their size with these
    kinds[roles["unk"]] = "unknown"
    prefix = fields.get("add_space_prefix", True)
    vocabulary = Vocabulary(
        "bpe",
        tuple(names),
        tuple(kinds),
        fields.get("scores", (0.0,) * len(names)),
        roles=roles,
        byte_fallback="byte" in kinds,
        normalizer=Normalizer(dummy_prefix=prefix),
    )
    # llama.cpp puts a prefix after each user symbol too, as tokenizers does after an added token.
    added = [{"content": name, **NO_FLAGS, "special": False} for name in vocabulary.named("user") if prefix]
    settings = _settings(fields, names, roles, True, added)
    if fields.get("metaspace.prepend_scheme") == b"first":
        settings.options["legacy"] = False  # the name that transformers has for it
    return from_vocabulary(vocabulary, settings)


def _byte_level(
    fields: Json, names: list[str], kinds: list[str], roles: dict[str, int], name: str, given: Given
) -> Tokenizer:
    pre = fields.get("pre", b"").decode()
    cuts, whole, _ = next((row for row in PRE_NAMES if pre in row[2].split()), ((), False, ""))
    problem = f"names its pattern {pre!r:.40}, which the kit does not know" if pre else "names no pattern"
    patterns = [PATTERNS.get(cut, cut) for cut in cuts]
    patterns = patterns or [read_pattern(given.needed_pattern(f"{name} {problem}"))]
    names = ["" if kind == "unused" else name for name, kind in zip(names, kinds, strict=True)]
    pairs = [merge.decode().split(" ") for merge in fields["merges"]]
    vocabulary = Vocabulary(
        "bpe",
        tuple(names),
        tuple(kinds),
        merges=merge_ids(pairs, {name: id for id, name in enumerate(names)}),
        whole_segments=whole,
        spelling=Spelling(byte_level=True),
        normalizer=Normalizer(steps=step("NFC") if fields.get("normalizer.nfc") else None),
        splitter=Splitter(steps=byte_level_steps(*patterns)),
    )
    settings = _settings(fields, names, roles, whole and not pre.startswith("glm"), [])
    start, end = ((roles[end],) if settings.options[f"add_{end}_token"] else () for end in ("bos", "eos"))
    spec = with_frame(byte_level_json(vocabulary), (start, end + start, end), names)
    return from_file("huggingface", json_bytes(spec), settings.as_info())
