"""`transplant`: a pretrained model with embeddings for another tokenizer."""

import json
import re
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ..adapting.guard import built_in_text, read_texts
from ..corpus.corpus import Corpus
from ..errors import OptionError, warn
from ..exporting import contract
from ..lazy import torch
from ..options import Count, checked
from ..storage.files import write_json
from ..storage.output import transaction
from ..storage.stages import fingerprint
from ..tokenizer import saving
from ..tokenizer.base import Tokenizer
from ..tokenizer.comparison import ids_by_role, match_pieces
from ..tokenizer.loading.load import TokenizerLike, load
from .checkpoint import CONFIG, Checkpoint
from .loading import choose_device, model_class, objective, own_tokenizer, read_config, require_extra
from .proof import prove
from .tables import Tables, find_tables, padded_size, write_tables
from .token_ids import Renumbering
from .tokenizer_files import check_tokenizer, inherit_settings, write_tokenizer
from .tuning import Plan, Tuner

_COUNTED_BYTES = 4_000_000
_BYTES_PER_MINUTE = 20_000_000  # more than a GPU trains on
# The old tokenizer, and the kit's record of an earlier result.
_NOT_COPIED = re.compile(
    r"tokenizer(_config)?\..*|vocab\..*|merges\.txt|(added_tokens|special_tokens_map|tekken)\.json"
    r"|(spm|.*piece.*)\.model|(manifest|figures|contract|id_map)\.json|report\.md"
)
_TEMPLATES = ("chat_template.", "additional_chat_templates/")  # a processor reads its own only from these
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
    rank: int
    losses: tuple[float, ...] = field(repr=False)
    notes: tuple[str, ...]

    def __str__(self) -> str:
        change = self.megabytes_after - self.megabytes_before
        lines = [
            f"{self.architecture}: {self.copied_rows:,} rows copied, {self.new_rows:,} new and "
            f"{self.dropped_rows:,} dropped. The weights went from {self.megabytes_before:,.1f} MB to "
            f"{self.megabytes_after:,.1f} MB ({change:+,.1f} MB)."
        ]
        trained = ["the new rows"] * bool(self.new_rows) + [f"updates of rank {self.rank}"] * bool(self.rank)
        if self.losses:
            lines.append(f"{len(self.losses):,} steps trained {' and '.join(trained)}.")
        elif self.new_rows:
            lines.append("The new rows were filled from the old ones, and not trained.")
        return "\n".join([*lines, *self.notes])


@checked
def transplant(
    model: str | Path,
    tok: TokenizerLike,
    folder: str | Path,
    init: Literal["mean", "frequency"] | None = None,
    corpus: Corpus | list[str] | None = None,
    steps: Count | None = None,
    *,
    minutes: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None,
    rank: Count | None = None,
    keep: Corpus | list[str] | None = None,
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.5,
    batch_tokens: Annotated[int, Field(ge=2)] = 256,
    device: str | None = None,
    overwrite: bool = False,
) -> Transplant:
    """Write `model` with embeddings for `tok`, and `tok` beside it, as a folder that transformers loads.

    Every other tensor and file is copied bit for bit, and the result is proved against the original before
    any training. Returns a `Transplant`, with the numbers of rows, the megabytes and the losses. Needs the
    extra `tokenizer-kit[models]`, and never runs a model's own code.

    Args:
        model: A hub name or a folder, with the tokenizer that the model was trained with.
        tok: Anything that `load` takes: an extended or pruned tokenizer, or one of another family.
        folder: A new or empty folder. A failure leaves it as it was.
        init: How a new row starts: "mean" is the mean of the rows of the old tokenizer's split of its piece.
            "frequency", for a causal model, then makes each piece as likely as it is frequent in `corpus`.
            None is "frequency" where that can be done.
        corpus: The text to learn from: a corpus, whose held-out text is left out, or a list.
        steps: Train for this many batches. The model must be a causal or a masked language model.
        minutes: Train for about this long instead, or for three passes over `corpus` if that is less.
        rank: Of the updates that all linear layers get; 0 trains the new rows alone. None is 8 with
            `minutes`, and 0 with `steps`.
        keep: Text that the model must stay good at; None is the built-in English and code.
        learning_rate: Scales every step of training.
        batch_tokens: The most tokens in a step.
        device: Where to train, such as "cuda:1"; None is a GPU if there is one.
        overwrite: Replace what `folder` holds.

    >>> longer = tk.extend("distilbert/distilgpt2", index, new_pieces=20)
    >>> tk.transplant("distilbert/distilgpt2", longer, "adapted").new_rows
    20
    """
    require_extra()
    tok, old, folder, before = load(tok), own_tokenizer(model), Path(folder).expanduser(), Checkpoint(model)
    tok = inherit_settings(old, tok)
    if folder.resolve() == before.folder.resolve():
        raise OptionError(f"folder={str(folder)!r} is the model itself. Choose another folder.")
    kind, config, tables = model_class(before), read_config(before), find_tables(before)
    task, shared = objective(kind, config), match_pieces(old, tok, tables.rows)
    new = [id for id in range(tok.vocab_size) if id not in shared]
    steps, minutes = steps or 0, minutes or 0
    plan = Plan(steps, minutes, (8 if minutes else 0) if rank is None else rank, learning_rate, batch_tokens)
    task = None if task == "masked" and "mask" not in ids_by_role(tok) else task
    _check_training(plan, init, corpus, keep, kind.__name__, task)
    init = init or ("frequency" if corpus is not None and task == "causal" else "mean")
    fitting, training = init == "frequency" and bool(new), bool((steps or minutes) and (new or plan.rank))
    notes = []
    if corpus is not None and not (fitting or training):
        why = "tok has no piece that is new to the model" if not new else "neither steps nor minutes is given"
        notes.append(f"The corpus changed nothing, since {why}.")
    budget = max(steps * batch_tokens * _BYTES_PER_TOKEN, int(minutes * _BYTES_PER_MINUTE), _COUNTED_BYTES)
    workdir, where, losses = corpus.workdir if isinstance(corpus, Corpus) else None, choose_device(device), []
    texts = read_texts(corpus, budget, equal=False) if corpus is not None and (fitting or training) else []
    old_texts = read_texts(built_in_text(workdir) if keep is None else keep, budget // 8) if training else []
    settings = asdict(plan) | {"init": init, "base": old.checksum, "tokenizer": tok.checksum}
    settings |= {"model": before.checksum(), "text": fingerprint([texts, old_texts])}
    replaces = [saving.KIND, contract.KIND]
    with transaction(folder, saving.MODEL_KIND, overwrite=overwrite, replaces=replaces) as output:
        output.expect(settings)
        notes += write_tokenizer(old, tok, shared, output.draft)
        notes += _write_model(before, tables, old, tok, shared, output.draft)
        check_tokenizer(tok, output.draft)
        after = Checkpoint(output.draft)
        prove(before, after, tok, shared)
        if fitting or training:
            with torch.random.fork_rng():
                torch.manual_seed(0)
                tuner = Tuner(after, tables, tok, new, texts, where)
                if fitting:
                    tuner.match_frequencies()
                if training:
                    losses = tuner.train(plan, old_texts, workdir)
                tuner.save()
        output.publish({"settings": settings | {"steps": len(losses) or steps}}, stale=contract.OVERRIDES)
    for note in notes:
        warn(note)
    dropped = min(tables.rows, old.vocab_size) - len(set(shared.values()))
    sizes = len(shared), len(new), dropped, before.nbytes / 1e6, after.nbytes / 1e6
    return Transplant(folder, kind.__name__, task == "causal", *sizes, plan.rank, tuple(losses), tuple(notes))


def _check_training(
    plan: Plan, init: str | None, corpus: Any, keep: Any, name: str, task: str | None
) -> None:
    asked = "steps" if plan.steps else "minutes" if plan.minutes else None
    if plan.steps and plan.minutes:
        raise OptionError("steps and minutes both say how long to train. Leave one out.")
    if corpus is None and (asked or init == "frequency"):
        raise OptionError(f"{asked or 'init=frequency'} needs text to learn from. Pass corpus= too.")
    if not asked and (plan.rank or keep is not None):
        raise OptionError("rank and keep are for training. Pass minutes= or steps= too.")
    if init == "frequency" and task != "causal":
        raise OptionError(f"init={init!r} needs a causal model, not a {name}. Leave it out.")
    if asked and not task:
        raise OptionError(
            f"{asked} needs a causal language model, or a masked one and a mask token, and this is "
            f"a {name}. Leave {asked} out, and train the result on its own task."
        )


def _write_model(
    before: Checkpoint, tables: Tables, old: Tokenizer, tok: Tokenizer, shared: dict[int, int], folder: Path
) -> list[str]:
    """Write the weights and all files but the tokenizer's, and return what was left out."""
    names = [name for name in before.other_files if not _NOT_COPIED.fullmatch(name)]
    if tok.settings.chat_template != old.settings.chat_template:
        names = [name for name in names if not name.startswith(_TEMPLATES)]
    for name in (name for name in names if not (folder / name).exists()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(before.path(name), folder / name)
    renumbering = Renumbering(old, tok, shared, tables.rows, padded_size(tables.rows, old, tok))
    for name in {CONFIG, "generation_config.json"}.intersection(names):
        stated = json.loads((folder / name).read_bytes())
        changed = renumbering.apply(stated, read_config(before).to_dict() if name == CONFIG else {})
        if changed != stated:
            write_json(folder / name, changed)
    write_tables(before, tables, old, tok, shared, folder)
    stale = ", ".join(sorted({name.split("/")[0] for name in before.left_out}))
    note = f"Left out, as copies of the old weights: {stale:.200}."
    return [*renumbering.notes.values(), *[note] * bool(stale)]
