"""All that determines a trained model, besides its corpus."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from ..storage.shards import MemoryLimit
from ..tokenizer.base import Tokenizer
from ..tokenizer.cutting.rule import Rule, as_piece, check_symbols
from ..tokenizer.formats.sentencepiece import compiled
from ..tokenizer.vocabulary import BUILT_IN, BYTE_OF, ESCAPES, SPACE_MARK, Spelling, Splitter, Vocabulary
from .like import kept_vocabulary

if TYPE_CHECKING:
    from ..corpus.measuring.parallel import Translations

# A model's file, or its vocabulary if it is trained like another, and what its `info` says of the training.
Trained = tuple[bytes | Vocabulary, dict[str, Any]]
MAX_VOCAB_SIZE = 2_000_000
CHARACTER_WEIGHT = 6.0  # gives about the alphabet of 99.99% coverage, at 32,000 pieces
BYTES = tuple(f"<0x{byte:02X}>" for byte in range(256))


@dataclass(frozen=True)
class Recipe:
    rule: Rule
    vocab_size: int
    model_type: str
    trainer: str
    weights: dict[str, float]
    special_tokens: tuple[str, ...]
    reserved: int
    character_coverage: float | None
    byte_fallback: bool
    max_piece_length: int
    sample_bytes: int
    superword: float
    parity: bool
    memory_limit: MemoryLimit = None
    character_weight: float = CHARACTER_WEIGHT
    parallel: "Translations | None" = None
    like: Tokenizer | None = None

    def __post_init__(self) -> None:
        check_symbols("special_tokens and user_symbols", self.fixed_names)
        if short := [token for token in self.special_tokens if len(token) == 1]:
            raise OptionError(f"special_tokens: {short[0]!r} is one character. Give it in user_symbols.")
        for symbol in self.rule.user_symbols:
            if self.model_type == "word" and SPACE_MARK in as_piece(symbol):
                raise OptionError(f"user_symbols: a word model cuts {symbol!r} at spaces. Remove them.")
            if self.byte_level and symbol in BYTE_OF and not (self.like and symbol in self.like.markers):
                raise OptionError(f"user_symbols: byte-level BPE names a byte {symbol!r}. Remove it.")

    @property
    def fixed_names(self) -> list[str]:
        built_in = () if self.like else BUILT_IN[1:] if self.byte_level else (*BUILT_IN, *BYTES)
        return [*built_in, *self.control_tokens, *self.user_pieces]

    @property
    def byte_level(self) -> bool:
        return self.model_type == "byte_bpe"

    @property
    def units(self) -> int:
        """How many there are of what merging starts from: bytes or code points."""
        return 256 if self.byte_level else 0x110000

    @property
    def open_alphabet(self) -> bool:
        """Whether characters compete with merges for room."""
        return self.character_coverage is None and self.byte_fallback and not (self.parity or self.byte_level)

    @property
    def control_tokens(self) -> list[str]:
        return [*self.special_tokens, *(f"<reserved_{number}>" for number in range(self.reserved))]

    @property
    def user_pieces(self) -> list[str]:
        """A word model looks up whole words only, with the space before them."""
        pieces = [as_piece(symbol) for symbol in self.rule.user_symbols]
        return [*pieces, *(SPACE_MARK + piece for piece in pieces if self.model_type == "word")]

    def vocabulary(self) -> Vocabulary:
        """The model's settings, with the pieces that come before the learned ones."""
        model = self._start()
        kinds = {
            "control": self.control_tokens,
            "user": self.rule.user_symbols if model.spelling.plain_symbols else self.user_pieces,
            "byte": BYTES if model.byte_fallback else (),
        }
        held = set(model.names)
        return model.with_entries((one, kind, 0) for kind in kinds for one in kinds[kind] if one not in held)

    def _start(self) -> Vocabulary:
        """The model's settings, with the tokens that it has whatever the options."""
        if self.like:
            kept = kept_vocabulary(self.like)
            return replace(kept, splitter=replace(kept.splitter, max_piece_length=self.max_piece_length))
        controls = [(name, "control", 0) for name in BUILT_IN[1:]]
        if self.byte_level:
            spelling = Spelling((), byte_level=True, plain_symbols=True)
            return Vocabulary("bpe", merges=(), spelling=spelling).with_entries(controls)
        normalizer, back = self.rule.normalizer(), None
        undone = {escape: character for character, escape in ESCAPES.items() if normalizer.escapes}
        # An unknown word falls back to bytes with its space mark, which would decode as a literal U+2581.
        if spaces := self.model_type == "word" and self.byte_fallback:
            undone[SPACE_MARK] = " "
        if undone:
            collapse = spaces and self.rule.remove_extra_whitespace
            back = replace(compiled(undone), escape_spaces=False, remove_extra_whitespace=collapse)
        return Vocabulary(
            self.model_type,
            roles={"unk": 0, "bos": 1, "eos": 2, "pad": 3},
            byte_fallback=self.byte_fallback,
            normalizer=normalizer,
            splitter=Splitter(self.rule.split_digits, self.max_piece_length),
            denormalizer=back,
        ).with_entries([(BUILT_IN[0], "unknown", 0), *controls])

    def check_size(self, fixed: int, characters: int) -> None:
        if self.vocab_size < (least := fixed + characters):
            fix = " A lower character_coverage needs fewer." * (characters > 1 and not self.byte_level)
            problem = f"vocab_size={self.vocab_size} is too small"
            raise OptionError(f"{problem}: the smallest size that works is {least}.{fix}")

    def note_unknown(self, lost: list[str]) -> list[str]:
        """A note on the characters of the text that get no piece, unless bytes stand in for them."""
        note = "Characters of the corpus with no piece: {:,}, such as {!r}. They will encode as <unk>."
        return [note.format(len(lost), lost[0])] if lost and not self.byte_fallback else []

    def idle(self) -> dict[str, str]:
        """The options that others leave with nothing to do, each with the reason."""
        idle = {}
        if self.trainer == "kit" and not self.superword:
            idle["sample_bytes"] = "without superword, the kit trains on the counts of all the text"
        if self.trainer != "kit" or not self.open_alphabet:
            idle["character_weight"] = "it needs byte_fallback, and neither character_coverage nor parity"
        if not self.rule.can_escape:
            idle["escape_space_mark"] = "it is for a .model with normalization='identity'"
        if not self.parity:
            idle["parallel"] = "it only steers parity=True"
        if self.byte_level:
            unused = ("character_coverage", "character_weight", "byte_fallback")
            idle |= dict.fromkeys(unused, "byte-level BPE starts from all 256 bytes, and not from characters")
        return idle

    def settings(self) -> dict[str, Any]:
        """The options of `train` that give this model."""
        values = vars(self) | {"special_tokens": list(self.special_tokens)}
        values["parallel"] = self.parallel and self.parallel.checksum
        values["like"], rule = self.like and self.like.checksum, self.rule.settings()
        if self.like:  # which decides the rest. A `.model` holds no split rule, and `extend` needs it
            held = ["user_symbols", *["split_rule"] * (self.like.kind == "sentencepiece")]
            rule = {name: rule[name] for name in held}
        unset = (name for name in ("memory_limit", "parallel", "like") if not values[name])
        left_out = {"rule", *self.idle(), *unset}
        return {name: values[name] for name in values if name not in left_out} | rule
