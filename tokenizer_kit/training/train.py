"""`train`: checks the options, picks the trainer and caches its result."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ..corpus.indexing.index import Index
from ..errors import OptionError, warn
from ..options import Count, Positive, checked
from ..storage.files import write_bytes
from ..storage.shards import MemoryLimit, spare_bytes
from ..storage.stages import run_stage
from ..tokenizer.base import Tokenizer
from ..tokenizer.building import class_of, from_file
from ..tokenizer.cutting.patterns import PATTERNS
from ..tokenizer.cutting.rule import REVISION, ModelType, Normalization, Rule, SplitRule, split_fields
from ..tokenizer.loading.load import TokenizerLike
from ..tokenizer.roles import ROLE_OPTIONS, named_roles, with_roles
from .budget import TEXT_COST
from .like import kept_ids, write_like
from .mixture import Temperature, Weight, corpus_info, source_weights
from .recipe import CHARACTER_WEIGHT, MAX_VOCAB_SIZE, Recipe

_RULE = {each.name for each in fields(Rule)} - {"charsmap", "steps"}


@checked
def train(
    index: Index,
    *,
    vocab_size: Annotated[int, Field(gt=0, le=MAX_VOCAB_SIZE)] = 32000,
    model_type: ModelType | None = None,
    like: TokenizerLike | None = None,
    trainer: Literal["kit", "sentencepiece"] | None = None,
    weights: Mapping[str, Weight] | Temperature | None = None,
    parity: bool = False,
    parallel: Any = None,
    superword: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    special_tokens: Sequence[str] = (),
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    sep_token: str | None = None,
    cls_token: str | None = None,
    mask_token: str | None = None,
    reserved: Annotated[Count, Field(le=MAX_VOCAB_SIZE)] = 0,
    character_coverage: Annotated[float, Field(gt=0, le=1)] | None = None,
    character_weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] = CHARACTER_WEIGHT,
    byte_fallback: bool | None = None,
    max_piece_length: Annotated[int, Field(ge=1, le=512)] = 32,
    normalization: Normalization | None = None,
    dummy_prefix: bool | None = None,
    remove_extra_whitespace: bool | None = None,
    split_rule: SplitRule | None = None,
    split_pattern: str | None = None,
    split_digits: bool | None = None,
    user_symbols: Sequence[str] | None = None,
    escape_space_mark: bool | None = None,
    sample_bytes: Positive = 20_000_000,
    verbose: bool = False,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
) -> Tokenizer:
    """Train a `Tokenizer` on an index. The result is cached.

    The options from `normalization` to `escape_space_mark` are described in `build_index`, and default to the
    index's. If one differs, the matching index is built. An option that cannot take effect is refused or
    named in a `KitWarning`, and a vocabulary that is smaller than asked for comes with one too.

    >>> tok = tk.train(index, vocab_size=400, weights={"code": 0.5})
    >>> tok.vocab_size, tok.decode(tok.encode("Any text comes back."))
    (400, 'Any text comes back.')

    Args:
        index: What `build_index` gave.
        vocab_size: The number of pieces, special and byte pieces included.
        model_type: "bpe", the default; "byte_bpe", which merges bytes behind a split pattern; "wordpiece",
            as BERT has; sentencepiece's "unigram", "char" or "word"; or "character" or "whitespace", which
            are plain lists of at most `vocab_size` tokens.
        like: Anything that `load` takes. The result has new pieces, and everything else of that tokenizer.
        trainer: "sentencepiece" trains BPE with that library's trainer, in place of the kit's.
        weights: A factor for each source's counts, or one number: a temperature that evens the sources out.
        parity: Give each merge to the source that is worst served so far.
        parallel: For `parity`, translations that are no part of the training text, in any form that
            `evaluate` takes and named as the sources. Their tokens then say which source is worst served.
        superword: The share of the vocabulary that is learned across words.
        special_tokens: More control tokens, which no text encodes to.
        bos_token: The token that starts a text, in place of `<bos>`. A new one joins `special_tokens`.
        eos_token: The same for the end, such as "<|im_end|>".
        pad_token: The same for padding.
        sep_token: The same for the separator of a pair.
        cls_token: The same for an encoder's first token.
        mask_token: The same for a masked token.
        reserved: The number of control tokens `<reserved_0>`, ... to keep for later use.
        character_coverage: The share of the text's characters that get a piece. None is automatic.
        character_weight: With automatic coverage, how much the tokens that a character saves count
            against those that a merge saves.
        byte_fallback: With False, a character that has no piece becomes `<unk>`, and not its bytes.
        max_piece_length: The most characters in a piece.
        sample_bytes: How much running text superwords and sentencepiece's trainer get.
        verbose: Run sentencepiece's trainer even if its result is cached, and show its log.
        threads: How many threads count text, if any is counted. None is all cores.
        memory_limit: The memory to stay within, such as "4GB". Past it, rare segments are left out.
    """
    options = locals() | {"special_tokens": (*special_tokens,)}
    options["user_symbols"] = None if user_symbols is None else (*user_symbols,)
    base, own = None, Rule() if index.rule.steps or index.rule.charsmap else index.rule
    if like is not None or model_type == "wordpiece":
        from ..tokenizer.cutting.matching import match_like

        decided = {name: options[name] for name in ("model_type", "byte_fallback", *sorted(_RULE))}
        base, rule, model_type = match_like(like, index.rule, decided | {"superword": superword or None})
    else:
        rule = _rule(own, model_type := model_type or "bpe", options)
    chosen = next((each for each in TRAINERS[model_type] if each.name == trainer), TRAINERS[model_type][0])
    if refused := [name for name in _changed(options | vars(rule)) if name in chosen.refuses]:
        raise OptionError(
            f"{', '.join(refused)}: the {chosen.name} trainer has no place for that in a {model_type!r} "
            "model. Leave it at its default, in build_index too, or train a 'bpe' with trainer='kit'."
        )
    values: dict[str, Any] = {each.name: options.get(each.name) for each in fields(Recipe)} | {
        "rule": replace(rule, split_rule=chosen.split_rule or rule.split_rule),
        "trainer": chosen.name,
        "model_type": model_type,
        "like": base,
        "byte_fallback": base.definition.byte_fallback if base else byte_fallback is not False,
        "weights": source_weights(index, weights),
    }
    if memory_limit is not None:
        values["sample_bytes"] = min(sample_bytes, spare_bytes(memory_limit) // TEXT_COST)
    if parallel is not None:
        from ..corpus.measuring.parallel import Translations, read_parallel

        values["parallel"] = Translations(read_parallel(parallel))
    roles = named_roles(options)
    recipe = Recipe(**values)
    new = [token for token in dict.fromkeys(roles.values()) if token not in recipe.fixed_names]
    recipe = replace(recipe, special_tokens=(*special_tokens, *new))
    # Roles change no piece, so they are no part of the cached model.
    tokenizer = with_roles(_train_once(chosen, index, recipe, verbose, threads), roles)
    tokenizer.info["settings"] |= roles
    if like is None:
        tokenizer.info["settings"].pop("like", None)
    elif isinstance(like, str) and not Path(like).expanduser().exists():  # a hub name; a path is private
        tokenizer.info["settings"]["like"] = like
    tokenizer.workdir = index.corpus.workdir
    notes, given = tokenizer.info["notes"], any(options[name] is not None for name in _RULE)
    given |= index.rule != (Rule() if base else own)
    if given and "split_rule" in chosen.takes and rule.settings() != index.rule.settings():
        notes.append("The counting rule differs from the index's: a matching one was used.")
    # Values that the trainer has anyway are no loss.
    met = [("trainer", chosen.name), ("split_rule", chosen.split_rule)]
    unused = f"the {chosen.name} trainer made this {model_type} model, and has no use for it"
    for name in _changed(options):
        reason = recipe.idle().get(name) if name in chosen.takes else unused
        if reason and (name, options[name]) not in met:
            notes.append(f"{name}={options[name]!r:.200} had no effect: {reason}.")
    if rule.pattern and split_digits is not None:
        notes.append(f"split_digits={split_digits} had no effect: the pattern says where digits are cut.")
    elif index.rule.pattern and "split_rule" not in chosen.takes:
        notes.append("The index's split pattern had no effect: it is for 'byte_bpe'.")
    for note in notes:
        warn(note)
    return tokenizer


def _rule(own: Rule, model_type: str, options: Mapping[str, Any]) -> Rule:
    """The index's rule with the options given. A way to cut that is the other family's is not inherited."""
    given = {name: options[name] for name in _RULE if options[name] is not None}
    split = split_fields(given.pop("split_rule", None), given.pop("split_pattern", None), model_type)
    byte_level = model_type == "byte_bpe"
    if not split and byte_level != bool(own.pattern):
        split = split_fields("default", None, model_type)
    given |= split | ({"split_digits": True} if byte_level else {})
    rule = replace(own, **given)
    if byte_level != bool(rule.pattern) or (rule.normalization == "nfc" and not byte_level):
        raise OptionError(
            f"model_type={model_type!r} cannot have split_rule={rule.split_rule!r} with normalization="
            f"{rule.normalization!r}. Only 'byte_bpe' takes 'nfc' and a pattern, and it needs a pattern: "
            f"one of {', '.join(PATTERNS)}, or a split_pattern."
        )
    return rule


def _changed(options: Mapping[str, Any]) -> list[str]:
    """The names of the options of `train` that are not at their default."""
    defaults = {name: each.default for name, each in inspect.signature(train).parameters.items()}
    defaults |= vars(Rule()) | {"byte_fallback": True}
    return [name for name in defaults if name != "index" and options.get(name) not in (None, defaults[name])]


def _train_once(
    trainer: "Trainer", index: Index, recipe: Recipe, verbose: bool, threads: int | None
) -> Tokenizer:
    """The recipe's model, from the work directory if it is there."""
    like = recipe.like
    kind = like.kind if like else trainer.kind
    file_name = class_of(kind).file_name

    def build(folder: Path) -> dict[str, Any]:
        module = import_module(f".trainers.{trainer.module}", __package__)
        model, info = module.train_model(index, recipe, verbose, threads)
        model, rules = write_like(like, model) if like else (model, {})
        write_bytes(folder / file_name, model)
        return {"info": info | rules}

    corpus, force, settings = index.corpus, verbose and "verbose" in trainer.takes, recipe.settings()
    if listed := trainer.module == "word_lists":
        settings = {name: settings[name] for name in ("vocab_size", "model_type", "weights")}
    inputs = {"corpus": corpus.fingerprint, **settings}
    if like:  # its roles and its record of training can differ where its file does not
        inputs |= {"kept": kept_ids(like), "rule": recipe.rule.settings()}
    stage = run_stage(corpus.workdir, "model", inputs, build, revision=REVISION, force=force)
    info = {"settings": settings, **corpus_info(index), **stage.manifest["info"]}
    info = like.settings.put_in(info) if like else info
    tokenizer = from_file(kind, (stage.folder / file_name).read_bytes(), info)
    if (reached := tokenizer.vocab_size) < recipe.vocab_size and not listed:
        note = f"The text supports {reached:,} pieces, not the {recipe.vocab_size:,} asked for."
        tokenizer.info["notes"].append(note)
    return tokenizer


@dataclass(frozen=True)
class Trainer:
    """An option that it neither `takes` nor `refuses` gets a note."""

    name: str
    module: str  # in `trainers`, imported when it trains. Its `train_model` gives the file of a `kind`
    takes: set[str]
    refuses: tuple[str, ...] = ()
    split_rule: str | None = None  # if it has one of its own
    kind: str = "sentencepiece"


_ALL_TAKE = {"vocab_size", "model_type", "weights", "byte_fallback"}  # no list has byte fallback
_MODELS_TAKE = _ALL_TAKE | _RULE | {"special_tokens", "reserved", "sample_bytes", "memory_limit"}
_MODELS_TAKE |= {"like", "character_coverage", "max_piece_length", *ROLE_OPTIONS}
_KIT_TAKES = _MODELS_TAKE | {"parity", "parallel", "superword", "character_weight", "threads"}
_LISTS_REFUSE = (
    *("special_tokens", "reserved", "superword", "parity", "character_coverage", *ROLE_OPTIONS),
    *("normalization", "dummy_prefix", "remove_extra_whitespace", "user_symbols"),
)
_LIST = Trainer("kit", "word_lists", _ALL_TAKE | {"threads", "memory_limit"}, _LISTS_REFUSE)


def _native(*without: str) -> Trainer:
    takes = _MODELS_TAKE - {"split_rule", *without} | {"verbose"}
    return Trainer("sentencepiece", "native", takes, ("superword", "parity"), split_rule="sentencepiece")


# The first trainer of each type is its default.
TRAINERS: dict[str | None, list[Trainer]] = {
    "bpe": [Trainer("kit", "bpe", _KIT_TAKES), _native()],
    "byte_bpe": [Trainer("kit", "byte_bpe", _KIT_TAKES, kind="huggingface")],
    "unigram": [_native()],
    "wordpiece": [Trainer("kit", "bpe", _KIT_TAKES, refuses=("parity",))],
    "char": [_native("max_piece_length", "split_digits")],
    "word": [_native("character_coverage", "split_digits")],
    "character": [replace(_LIST, kind="character")],
    "whitespace": [replace(_LIST, kind="whitespace")],
}
