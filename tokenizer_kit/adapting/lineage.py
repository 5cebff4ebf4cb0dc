"""What extending and pruning share: which models can be adapted, and the record of where one came from."""

from dataclasses import replace
from typing import Any

from ..corpus.indexing.index import Index
from ..errors import OptionError
from ..tokenizer.base import Tokenizer
from ..tokenizer.building import from_vocabulary
from ..tokenizer.bulk.model_file import why_not
from ..tokenizer.cutting.matching import why_unmatched
from ..tokenizer.loading.load import TokenizerLike, load
from ..tokenizer.vocabulary import Vocabulary
from ..training.mixture import corpus_info


def load_adaptable(tokenizer: TokenizerLike) -> Tokenizer:
    tok = load(tokenizer)
    if tok.model_type not in ("bpe", "unigram", "wordpiece"):
        raise OptionError(
            "Only BPE, Unigram and WordPiece can be extended or pruned, whose pieces are parts of words. "
            f"This is a {tok.kind} {tok.model_type} tokenizer: train a new one with tk.train."
        )
    model = tok.definition
    # Tied scores and unused pieces slow the encoder down, and are no obstacle here.
    kinds = tuple("normal" if kind == "unused" else kind for kind in model.kinds)
    plain = replace(model, kinds=kinds, scores=(0,) * len(model))
    if reason := why_unmatched(model) or (why_not(plain) if is_bpe_model(tok) else None):
        raise OptionError(f"This model cannot be adapted: {reason}.")
    return tok


def is_bpe_model(tok: Tokenizer) -> bool:
    return tok.kind == "sentencepiece" and tok.model_type == "bpe"


def build_adapted(
    base: Tokenizer,
    vocabulary: Vocabulary,
    index: Index,
    settings: dict[str, Any],
    id_map: dict[str, Any],
    notes: list[str],
) -> Tokenizer:
    kept = base.settings
    # The record of each corpus that shaped `base`. An empty one stands for those that were not recorded.
    earlier = base.info.get("base_corpora", [{}] if "base" in base.info.get("settings", {}) else [])
    info = {
        "settings": {"base": base.checksum, **settings},
        "corpus": corpus_info(index)["corpus"],
        "base_corpora": [*earlier, *([base.info["corpus"]] if "corpus" in base.info else [])],
        "notes": notes,
        "id_map": id_map,
    }
    if (vocabulary.splitter, vocabulary.normalizer) != (base.definition.splitter, base.definition.normalizer):
        kept = replace(kept, family=None)  # a class of transformers would put its own back
    elif "dropped_cuts" in base.info:
        info["dropped_cuts"] = base.info["dropped_cuts"]
    return from_vocabulary(vocabulary, kept, info)
