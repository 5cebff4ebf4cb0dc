"""A byte-level `tokenizer.json` on the bulk kernel. The library only finds the added tokens."""

import json
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...storage.arrays import Array
from ..batches import as_texts
from ..formats.json_steps import merges_of, search_for, sought_tokens, spelling_of, step, without_spellings
from ..saving import json_object
from ..vocabulary import BYTE_OF, Normalizer, Splitter, Vocabulary
from .byte_level import ByteEncoder, tokenizers_engine, why_not

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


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


class WithAddedTokens:
    """Encodes as `library` does, given the `encoder` of its model."""

    def __init__(self, encoder: ByteEncoder, library: Any) -> None:
        import tokenizers

        self._encoder, self._library = encoder, library
        added = library.get_added_tokens_decoder()
        # The same added tokens, beside a model whose one token, 0, is any text between them.
        listed = [
            {"id": place, "content": token.content, **{flag: getattr(token, flag) for flag in _FLAGS}}
            for place, token in enumerate(added.values(), 1)
        ]
        spec = {"model": step("WordLevel", vocab={"": 0}, unk_token=""), "added_tokens": listed}
        self._cutter = tokenizers.Tokenizer.from_str(
            json.dumps(spec | {"normalizer": step("NFC") if encoder.nfc else None})
        )
        self._cutter.encode_special_tokens = library.encode_special_tokens
        self.piece_ids = {self._cutter.token_to_id(token.content): id for id, token in added.items()}
        sought = sought_tokens(library)
        self._search = search_for(sought + encoder.normalized(as_texts(sought)).to_pylist())

    def encode(self, texts: pa.LargeStringArray, threads: int) -> pa.LargeListArray:
        return self._encoder.encode(texts, threads, self._encode_part if self._search else None)

    def _encode_part(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        normal = self._encoder.normalized(texts)
        marked = pc.match_substring_regex(texts, self._search)
        if normal is not texts:
            marked = pc.or_(marked, pc.match_substring_regex(normal, self._search))
        if not marked.true_count:
            return self._encoder.encode_normalized(normal)
        parts: list[str] = []
        places: list[int] = []  # for each id of `found`, the number of parts before it
        found: list[int] = []
        rows = [(0, 0)]
        for text, plain, mark in zip(texts.to_pylist(), normal.to_pylist(), marked.to_pylist(), strict=True):
            if not mark:
                parts.append(plain)
            elif plain != text:  # the library's offsets would not say where normalized text is cut
                found += self._library.encode(text, add_special_tokens=False).ids
                places += [len(parts)] * (len(found) - len(places))
            else:
                cut = self._cutter.encode_batch([text])[0]  # unlike `encode`, this lets other threads run
                for token, (start, end) in zip(cut.ids, cut.offsets, strict=True):
                    if token:
                        found.append(self.piece_ids[token])
                        places.append(len(parts))
                    else:
                        parts.append(text[start:end])
            rows.append((len(parts), len(found)))
        ids, ends = self._encoder.encode_normalized(as_texts(parts))
        parts_before, found_before = np.array(rows).T
        return np.insert(ids, ends[places], found), ends[parts_before] + found_before
