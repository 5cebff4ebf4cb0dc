"""`transplant`: a pretrained model with embeddings for another tokenizer."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ..corpus.corpus import Corpus
from ..errors import InputError, OptionError, StorageError, warn
from ..exporting import contract
from ..exporting.export import WRITERS
from ..options import Count, checked
from ..storage.output import Output, transaction
from ..tokenizer import saving
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_role, match_pieces
from ..tokenizer.loading.load import TokenizerLike, load
from .head import own_texts
from .loading import computing, objective, open_whole, own_tokenizer, require_extra
from .matching import old_splits
from .tables import find_tables, padded_size, refill
from .token_ids import renumber
from .tuning import tune
from .windows import read_texts

_COUNTED_BYTES = 4_000_000
_SHARD = "5GB"
_BYTES_PER_TOKEN = 16  # more than any text has, so that a large corpus is never repeated


@dataclass(frozen=True)
class Transplant:
    """What `transplant` wrote. The megabytes are of the weights, and `losses` each step's bits per token."""

    folder: Path
    architecture: str
    causal: bool
    copied_rows: int
    new_rows: int
    dropped_rows: int
    megabytes_before: float
    megabytes_after: float
    losses: tuple[float, ...] = field(repr=False)
    notes: tuple[str, ...]

    def __str__(self) -> str:
        change = self.megabytes_after - self.megabytes_before
        lines = [
            f"{self.architecture}: {self.copied_rows:,} rows copied, {self.new_rows:,} new and "
            f"{self.dropped_rows:,} dropped. The weights went from {self.megabytes_before:,.1f} MB to "
            f"{self.megabytes_after:,.1f} MB ({change:+,.1f} MB)."
        ]
        if self.new_rows:
            state = f"were trained alone, for {len(self.losses):,} steps" if self.losses else "are untrained"
            lines.append(f"The new rows {state}. The model needs further training before it uses them well.")
        return "\n".join([*lines, *self.notes])


@checked
def transplant(
    model: str | Path,
    tok: TokenizerLike,
    folder: str | Path,
    init: Literal["mean", "frequency"] = "mean",
    corpus: Corpus | list[str] | None = None,
    steps: Count = 0,
    *,
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.5,
    batch_tokens: Annotated[int, Field(ge=2)] = 256,
) -> Transplant:
    """Write `model` with embeddings for `tok`, and `tok` beside it, as a folder that transformers loads.

    The rows of pieces that both tokenizers have are copied bit for bit. New rows need further training.
    Returns a `Transplant`, with the numbers of rows and the megabytes. A failure leaves `folder` as it was.
    Needs the extra `tokenizer-kit[models]`, and never runs a model's own code.

    Args:
        model: A hub name or a folder, with the tokenizer that the model was trained with.
        tok: Anything that `load` takes: an extended or pruned tokenizer, or one of another family.
        folder: A new or empty folder, or one with an earlier transplant, save or export, which is replaced.
        init: How a new row starts: "mean" is the mean of the rows of the old tokenizer's split of its piece.
            "frequency", for a causal model, then makes each piece as likely as it is frequent in `corpus`.
            A causal model's `steps` always begin with that.
        corpus: The text for `init` and `steps`: a corpus, whose held-out text is left out, or a list.
        steps: Train the new rows, and nothing else, for this many batches, on a GPU if there is one.
            The model must be a causal or a masked language model.
        learning_rate: How far the first step moves all new rows together, as a share of one row's length.
        batch_tokens: The most tokens in a step.
    """
    require_extra()
    import torch

    asked = f"steps={steps}" if steps else f"init={init!r}" if init != "mean" else None
    if asked and corpus is None:
        raise OptionError(f"{asked} needs text to learn from. Pass corpus= too.")
    notes = []
    if corpus is not None and not asked:
        notes.append('The corpus was not used: pass init="frequency" or steps= to learn from it.')
    tok, old, folder = load(tok), own_tokenizer(model), Path(folder).expanduser()
    if folder.resolve() == Path(model).expanduser().resolve():
        raise OptionError(f"folder={str(folder)!r} is the model itself. Choose another folder.")
    budget = max(steps * batch_tokens * _BYTES_PER_TOKEN, _COUNTED_BYTES)
    texts = read_texts(corpus, split="train", max_bytes=budget, equal=False) if asked else []
    with transaction(folder, saving.MODEL_KIND, replaces=[saving.KIND, contract.KIND]) as output:
        notes += _write_tokenizer(old, tok, output)
        net, spare = open_whole(model)
        tables, before, kind = find_tables(net), _megabytes(net, spare), objective(net)
        rows = len(tables[0].rows)
        shared = match_pieces(old, tok, rows)
        new = [id for id in range(tok.vocab_size) if id not in shared]
        if init != "mean" and kind != "causal":
            raise OptionError(
                f"init={init!r} needs a causal model, not a {type(net).__name__}. Leave it out."
            )
        if steps and not (kind == "causal" or (kind == "masked" and "mask" in ids_by_role(tok))):
            raise OptionError(
                f"steps={steps} needs a causal language model, or a masked one and a mask token, and this is "
                f"a {type(net).__name__}. Leave steps out, and train the result on its own task."
            )
        if asked and not new:
            notes.append(f"{asked} changed nothing, since tok has no piece that is new to the model.")
        training = bool(asked and new)
        with computing(net) if training else nullcontext(), torch.random.fork_rng():
            torch.manual_seed(0)
            own = own_texts(net, old) if training and kind == "causal" else []
            notes += renumber(net, old, tok, shared)
            size = padded_size(rows, old.vocab_size, tok.vocab_size)
            # The padding is filled from the old padding.
            copied = [shared.get(id, id if old.vocab_size <= id < rows else rows - 1) for id in range(size)]
            splits = dict(zip(new, old_splits(old, tok, new, rows), strict=True))
            for table in tables:
                refill(table, copied, splits, old.vocab_size)
            config = net.config.get_text_config()
            config.vocab_size += size - rows
            net.get_input_embeddings().padding_idx = None  # The old one may be another piece's id, or none's.
            settings: dict[str, Any] = {
                "steps": steps,
                "learning_rate": learning_rate,
                "batch_tokens": batch_tokens,
            }
            workdir = corpus.workdir if isinstance(corpus, Corpus) else None
            losses = tune(net, tok, tables, new, texts, own, workdir=workdir, **settings) if training else []
        weights = net.state_dict() | spare if spare else None
        net.save_pretrained(output.draft, state_dict=weights, max_shard_size=_SHARD)
        notes += _cautions(old, tok, output.draft)
        settings |= {"init": init, "base": old.checksum, "tokenizer": tok.checksum}
        output.publish({"settings": settings}, stale=contract.OVERRIDES)
    for note in notes:
        warn(note)
    dropped = min(rows, old.vocab_size) - len(set(shared.values()))
    sizes = len(shared), len(new), dropped, before, _megabytes(net, spare)
    return Transplant(folder, type(net).__name__, kind == "causal", *sizes, tuple(losses), tuple(notes))


def _megabytes(model: Any, spare: dict[str, Any]) -> float:
    return sum(each.nbytes for each in (*model.parameters(), *spare.values())) / 1e6


def _write_tokenizer(old: Tokenizer, tok: Tokenizer, output: Output) -> list[str]:
    """Write what `AutoTokenizer` reads, and return how it differs from `tok`."""
    if not output.earlier and (present := ", ".join(sorted(output.present()))):
        raise StorageError(f"{output.folder} holds other files ({present:.80}). Choose an empty folder.")
    settings = tok.settings
    if not old.settings.options.get("split_special_tokens"):  # The model's prompts spell its special tokens.
        settings = replace(settings, options=settings.options | {"split_special_tokens": False})
    writers = [kind(tok, settings, output.draft) for kind in WRITERS if kind.takes(tok)]
    if not writers:
        raise InputError(
            f"tok is a {tok.kind} {tok.model_type} tokenizer, which transformers cannot load. "
            "Give a BPE, Unigram or WordPiece tokenizer."
        )
    files = {name: data for name, data in tok.saved_files()[0].items() if name != saving.TABLE}
    for writer in writers:
        files |= writer.files()
    for name, data in files.items():
        (output.draft / name).write_bytes(data)
    return [gap for writer in writers for gap in writer.gaps()]


def _cautions(old: Tokenizer, tok: Tokenizer, folder: Path) -> list[str]:
    """Beside the `config.json` of some families, `AutoTokenizer` applies that family's rules."""
    import transformers

    notes, texts = [], contract.probes(tok)
    auto, plain = (
        kind.from_pretrained(folder, trust_remote_code=False)(texts, add_special_tokens=False, verbose=False)
        for kind in (transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast)
    )
    if auto["input_ids"] != plain["input_ids"]:
        notes.append(
            "AutoTokenizer applies this model family's own rules, and gives other ids than tok. "
            "Load the tokenizer with transformers.PreTrainedTokenizerFast."
        )
    if old.settings.chat_template and not tok.settings.chat_template:
        notes.append("The model has a chat template and tok has none. Give it one with tk.export.")
    if old.frame(False)[0] and not tok.frame(False)[0]:
        notes.append("The model's tokenizer puts a start token before each text, and tok does not.")
    return notes
