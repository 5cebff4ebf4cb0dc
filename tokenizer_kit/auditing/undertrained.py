"""Tokens that a model never learned, by its embedding tables (Land and Bartolo, Fishing for Magikarp).

A token that never occurs is only ever pushed down by the output head, so all such rows end up alike.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import OptionError, warn
from ..lazy import torch
from ..models.checkpoint import Checkpoint
from ..models.loading import choose_device, model_class, objective, open_on, read_config, require_extra
from ..models.tables import find_tables
from ..storage.arrays import Array
from ..tokenizer.base import Tokenizer
from ..tokenizer.vocabulary import TEXT_BYTES

_HEAD = re.compile(r"head|embed_out|decoder\.weight|output|proj_out")
_RESERVED = re.compile(r"\[unused\d+]|<unused\d+>|<\|reserved_special_token_\d+\|>")
_CHAT = re.compile(
    r"im_(start|end)|_of_turn|header_id|eot_id|INST]|\W(user|assistant|system)\W", re.IGNORECASE
)
_BLOCK, _TRIED, _CLUSTER, _PROMPTS = 2048, 500, 8, 16
_SHORT = 0.4  # of the median norm. The shortest trained rows of GPT-2, BERT and SmolLM2 have over 0.5.
REPEATS = 0.01  # the probability below which a model cannot repeat a token


def find_undertrained(tok: Tokenizer, model: str | Path) -> tuple[list[int], Array, dict[str, Any]]:
    """Their ids, the worst first; by id, whether a token seems wholly untrained; and all rows' distances."""
    require_extra()
    checkpoint, size = Checkpoint(model), tok.vocab_size
    axes = {
        name: axis for name, axis in find_tables(checkpoint).axes.items() if checkpoint.shapes[name].ndim == 2
    }
    names = sorted(axes, key=lambda name: bool(_HEAD.search(name)))
    table = checkpoint.read(names[0]).movedim(axes[names[0]], 0)
    norms = _measure_rows(table[:size], 0, 0)[0]
    if names[-1] != names[0]:
        del table
        table = checkpoint.read(names[-1]).movedim(axes[names[-1]], 0)
    if len(table) < size:
        warn(f"{model} has no rows for the last {size - len(table):,} tokens. Is this its tokenizer?")
    distances, spread = _measure_distances(tok, table)
    # An outlier by 3 median deviations, and by 4 standard deviations of the cosine of random rows.
    middle, chance = np.median(distances), min(4 / np.sqrt(table.shape[1]), 0.8)
    limit = float(min(middle - 3 * np.median(abs(distances - middle)), 1 - chance))
    limit = max(limit, 0.2)
    # An input row that no text reaches only decays, or stays as small as it began.
    shortness = np.pad(norms / np.median(norms) / _SHORT, (0, size - len(norms)))
    counts = np.histogram(distances.clip(0, 2), 100, (0, 2))[0].tolist()
    distances = np.pad(distances, (0, size - len(distances)))
    worst = np.minimum(distances / limit, shortness)
    ids = [id for id in np.argsort(worst, kind="stable").tolist() if worst[id] < 1 and tok.pieces[id]]
    # Fine-tuning moves a row very little, yet further than the rows of absent tokens lie apart.
    return ids, (distances < 3 * spread + 0.01) | (shortness < 1), {"limit": limit, "counts": counts}


def _measure_rows(table: Any, centre: Any, direction: Any) -> Array:
    """Each row's distance from `centre`, and how far it goes along `direction`. No table is copied whole."""
    found = np.empty((2, len(table)), np.float32)
    for start in range(0, len(table), _BLOCK):
        block = table[start : start + _BLOCK].float() - centre
        found[:, start : start + _BLOCK] = block.norm(dim=1).numpy(), (block * direction).sum(1).numpy()
    return found


def _measure_distances(tok: Tokenizer, table: Any) -> tuple[Array, float]:
    """Each output row's cosine distance from absent tokens, around the mean, and the largest of theirs."""
    rows = table[: tok.vocab_size]
    centre = sum(block.float().sum(0) for block in rows.split(_BLOCK)) / len(rows)
    pieces = list(enumerate(zip(tok.pieces, tok.all_piece_bytes, strict=True)))[: len(rows)]
    absent = (
        [id for id, (_, data) in pieces if len(data) == 1 and data not in TEXT_BYTES]
        or [id for id, (name, _) in pieces if _RESERVED.fullmatch(name)]
        or [id for id in range(len(rows), len(table)) if table[id].any()]  # the table's padding
    )
    if not absent:  # Seek the tightest cluster among special tokens, bytes and the rows most like the mean.
        norms, along = _measure_rows(rows, 0, centre)
        likely = {
            *np.argsort(-along / norms.clip(1e-30))[:_TRIED].tolist(),
            *[*tok.markers.values()][:_TRIED],
        }
        tried = [id for id, (_, data) in pieces if id in likely or len(data) == 1]
        units = (table[tried].float() - centre).numpy()
        units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-30)
        cosines = units @ units.T
        tightest = np.sort(cosines)[:, -_CLUSTER:].sum(1).argmax()
        absent = [tried[at] for at in np.argsort(cosines[tightest])[-_CLUSTER:]]
    direction = table[absent].float().mean(0) - centre
    norms, along = _measure_rows(rows, centre, direction / direction.norm().clip(1e-30))
    # A row that was added later starts as the mean, and so has no direction.
    distances = np.where(norms < 0.1 * np.median(norms), 0, 1 - along / norms.clip(1e-30))
    return distances, distances[[id for id in absent if id < len(rows)]].max(initial=0)


def find_chat_markers(tok: Tokenizer) -> set[int]:
    """The tokens that its chat template writes, and those with a usual name: a base model has no template."""
    template = str(tok.settings.chat_template or "")
    return {
        id for name, id in tok.markers.items() if len(name) > 2 and (name in template or _CHAT.search(name))
    }


def confirm_by_prompt(tok: Tokenizer, model: str | Path, ids: list[int]) -> list[int]:
    """Those of `ids` that the model does not write again, after a text that repeats it."""
    checkpoint = Checkpoint(model)
    if objective(model_class(checkpoint), read_config(checkpoint)) != "causal":
        raise OptionError(f"confirm prompts a causal language model, and {model} is none. Leave it out.")
    live, confirmed = open_on(choose_device(), checkpoint), []
    start = [*tok.frame(False)[0], *tok.encode("Say each thing again.\n- apple, apple, apple, apple\n-")]
    comma = tok.encode("a,")[-1:]
    for at in range(0, len(ids), _PROMPTS):
        some = ids[at : at + _PROMPTS]
        prompts = torch.tensor([start + [id, *comma] * 4 for id in some], device=live.device)
        with torch.inference_mode():
            chances = live(input_ids=prompts).logits[:, -1].float().softmax(-1)
        confirmed += [id for row, id in enumerate(some) if chances[row, id] < REPEATS]
    return confirmed
