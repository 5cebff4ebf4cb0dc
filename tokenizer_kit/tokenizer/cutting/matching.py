"""Finds the counting rule of a finished tokenizer, to extend it or to train one like it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import OptionError
from ..base import Tokenizer
from ..bulk.byte_level import why_not
from ..loading.load import TokenizerLike, load
from ..vocabulary import SPACE_MARK, Vocabulary
from .patterns import SCANNED, scan_of
from .pipeline import steps_json
from .rule import Rule, split_fields

# What WordPiece is trained like by default. It keeps case, accents and control characters, and takes words of
# 1,000 characters: BERT's 100 are too few for Thai, which puts no space between words.
PLAIN_BERT = Path(__file__).with_name("plain_bert") / "tokenizer.json"


def matching_rule(tok: Tokenizer, model: Vocabulary, given: Rule) -> Rule:
    """The counting rule that normalizes and cuts as the model does.

    A model that marks spaces may cut nowhere. Unless the kit trained it, sentencepiece's cuts are added.
    """
    spec, scan = model.normalizer, scan_of(model)
    rule = Rule(user_symbols=tuple(name for name in model.named("user") if not {SPACE_MARK, " "} & {*name}))
    if tok.kind != "sentencepiece":
        if scan and not (scan.lone_digits or scan.prefix_space or why_not(model)):  # an index may have it
            split = split_fields(None, SCANNED[scan.pattern])
            return replace(rule, normalization="nfc" if spec.steps else "identity", **split)
        if model.spelling.byte_level or not model.spelling.spaces:
            return replace(rule, split_rule="none", steps=steps_json(model))
        numbers = any(len(name) > 1 and name.isascii() and name.isdecimal() for name in model.names)
        return replace(rule, split_rule="sentencepiece", split_digits=not numbers, steps=steps_json(model))
    charsmap = b"" if spec.escapes else spec.charsmap
    named = given.normalization not in ("identity", "nfc") and given.normalizer().charsmap == charsmap
    return replace(
        rule,
        normalization=given.normalization if named else "custom" if charsmap else "identity",
        charsmap=given.charsmap if named else charsmap,
        dummy_prefix=spec.dummy_prefix,
        remove_extra_whitespace=spec.remove_extra_whitespace,
        split_rule=tok.info.get("settings", {}).get("split_rule", "sentencepiece"),
        split_digits=model.splitter.split_digits,
        escape_space_mark=spec.escapes,
    )


def why_unmatched(model: Vocabulary) -> str | None:
    """Why counts of segments cannot give pieces for this model."""
    spelling = model.spelling
    problems = {
        "it is no BPE, Unigram or WordPiece model": model.model_type not in ("bpe", "unigram", "wordpiece"),
        "its spaces end pieces, and the index's begin them": model.splitter.space_ends_piece or spelling.end,
        "it marks words in a way that is unusual for its type": (
            spelling.implied_space != (model.model_type == "wordpiece")
            or (spelling.byte_level and model.model_type != "bpe")
        ),
    }
    return next(filter(problems.get, problems), None)


def match_like(like: TokenizerLike, own: Rule, given: Mapping[str, Any]) -> tuple[Tokenizer, Rule, Any]:
    """The tokenizer to train like, with its rule and `model_type`. Options `given` must agree with it."""
    tok = load(PLAIN_BERT if like is None else like)
    if reason := why_unmatched(model := tok.definition):
        raise OptionError(f"like: no tokenizer can be trained like this one: {reason}. Give a model_type.")
    rule = matching_rule(tok, model, own)
    model_type = "byte_bpe" if model.spelling.byte_level else model.model_type
    has = {"model_type": model_type, "byte_fallback": model.byte_fallback}
    has |= {} if rule.steps else vars(rule)
    for name, value in given.items():
        if name != "user_symbols" and value not in (None, has.get(name)):
            cause = "WordPiece takes text as BERT does" if like is None else "like has another value"
            raise OptionError(f"{name}={value!r:.80}: {cause}. Leave it out, or give a like that has it.")
    symbols = dict.fromkeys([*rule.user_symbols, *(given.get("user_symbols") or ())])
    if special := [name for name in model.named("control", "unknown") if name in symbols]:
        raise OptionError(f"user_symbols: {special[0]!r} is a special token of this model. Leave it out.")
    return tok, replace(rule, user_symbols=(*symbols,)), model_type
