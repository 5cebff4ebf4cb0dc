"""A byte-level `tokenizer.json` on the bulk kernel."""

from collections.abc import Collection

from ..formats.json_steps import merges_of, spelling_of, without_spellings
from ..saving import json_object
from ..vocabulary import BYTE_OF, Normalizer, Splitter, Vocabulary
from .byte_level import ByteEncoder, tokenizers_engine, why_not


def model_encoder(native: bytes, hidden: Collection[str]) -> ByteEncoder | str:
    """The encoder for the file's model without the `hidden` pieces, or why there is none."""
    spec = json_object(native)
    if "merges" not in spec["model"]:
        return "the model is not BPE"
    model = without_spellings(spec["model"], hidden)
    ids = model["vocab"]
    named = {id: name for name, id in ids.items()}
    if len(named) < len(ids):
        return "two pieces have one id"
    if (model.get("unk_token") is not None or model.get("byte_fallback")) and BYTE_OF.keys() - ids.keys():
        return "it lacks some bytes, and has other tokens for them"
    names = tuple(named.get(id, "") for id in range(max(named, default=0) + 1))
    vocabulary = Vocabulary(
        "bpe",
        names,
        tuple("normal" if name else "unused" for name in names),
        (0.0,) * len(names),
        tuple((ids[left], ids[right]) for left, right in merges_of(model)),
        whole_segments=bool(model.get("ignore_merges")),
        spelling=spelling_of(spec, "bpe"),
        normalizer=Normalizer(steps=spec.get("normalizer")),
        splitter=Splitter(steps=spec.get("pre_tokenizer")),
    )
    return why_not(vocabulary) or ByteEncoder(vocabulary, tokenizers_engine)
