"""`sweep`: what each vocabulary size and each other option of `train` buys, and what it costs."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from ..corpus.corpus import Corpus
from ..corpus.indexing.index import Index
from ..corpus.measuring.selection import choose_text, piece_uses
from ..errors import KitWarning, OptionError, suggest, warn
from ..lazy import pd
from ..options import Positive, checked
from ..storage.arrays import Array, text_bytes, to_arrow, to_numpy
from ..storage.shards import MemoryLimit
from ..tokenizer.base import Tokenizer
from ..tokenizer.batches import as_texts
from ..tokenizer.cutting.rule import ModelType
from ..tokenizer.loading.load import TokenizerLike, load
from ..training.mixture import Temperature, Weight, source_bytes, source_weights
from ..training.recipe import MAX_VOCAB_SIZE
from ..training.train import train
from .boundaries import unstable, word_ends
from .evaluate import facts
from .figures import Row
from .scanning import survey
from .statistics import ratio, size_costs

Size = Annotated[int, Field(gt=0, le=MAX_VOCAB_SIZE)]
Mixture = Mapping[str, Weight] | Temperature

MOSTLY_RARE = 0.5  # of the pieces
CURVE = ["model_type", "weights", "varied"]
_LISTS = ("special_tokens", "user_symbols", "parallel")  # one value of these may be a list already


@checked
def sweep(
    index: Index,
    *,
    vocab_sizes: Annotated[Sequence[Size], Field(min_length=1)] = (4000, 8000, 16000, 32000, 64000),
    model_types: Annotated[Sequence[ModelType], Field(min_length=1)] | None = None,
    like: TokenizerLike | None = None,
    weights: Sequence[Mixture] | Mixture | None = None,
    width: Positive = 768,
    depth: Positive = 12,
    rare_below: Positive = 10,
    max_bytes: Positive = 20_000_000,
    threads: Positive | None = None,
    memory_limit: MemoryLimit = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each combination of the options, size and source. docs/training.md describes the columns.

    `train(index, **json.loads(row.settings))` gives a row's tokenizer. `attrs` holds the "settings" of the
    sweep, its "corpus", the fingerprint of its "index", and "notes" on sizes that the text cannot teach.

    >>> tk.sweep(index, vocab_sizes=[300, 400])["vocab_size"].unique().tolist()
    [300, 400]

    Args:
        index: From `build_index`.
        vocab_sizes: The sizes to try, counting all pieces.
        model_types: Any that `train` takes. None is "bpe", or the type of `like`.
        like: The tokenizer that each size is trained like, as in `train`.
        weights: One mixture or a list of them. `{}` is the corpus as it is, and a number is a temperature.
        width: The hidden size of the transformer whose cost is estimated.
        depth: Its layers.
        rare_below: A piece with fewer uses in the training text read is rare.
        max_bytes: The most held-out text to measure, and the most training text to count pieces in.
        threads: By default all cores.
        memory_limit: For training, such as "4GB".
        options: Others go to `train`. Give a list to try each value, as in `superword=[0, 0.2]`. Such an
            option gets a column. For `special_tokens` and `user_symbols`, that is a list of lists.
    """
    varied = _varied(options)
    options |= {"threads": threads, "memory_limit": memory_limit}
    types: list[Any] = [*dict.fromkeys(model_types or ())] or [None]
    if like is not None:
        options["like"] = base = load(like)
        if not isinstance(like, str | Path):  # a row's settings must say where it is
            like = base.save(index.corpus.workdir / "like" / base.checksum[:16], overwrite=True)
    given = (weights if isinstance(weights, Sequence) else [weights]) or [None]
    mixtures = {}
    for each in given:
        mixture = source_weights(index, each)
        label = ", ".join(f"{name}={weight:.15g}" for name, weight in mixture.items()) or "unweighted"
        mixtures[f"temperature {each:g}" if isinstance(each, float) else label] = mixture
    sizes = sorted(set(vocab_sizes), reverse=True)

    # Learning merges keeps one core busy, so the text is read meanwhile.
    reader = ThreadPoolExecutor(1)
    reading = reader.submit(_read, index.corpus, max_bytes)
    reader.shutdown(wait=False)

    rows = []
    for model_type, label, values in product(types, mixtures, product(*varied.values())):
        chosen = dict(zip(varied, values, strict=True))
        fixed = {"model_type": model_type, "weights": mixtures[label], **options, **chosen}
        cells = chosen | {name: json.dumps(chosen[name], default=_plain) for name in _LISTS if name in chosen}
        curve = {"weights": label, "varied": ", ".join(f"{name}={each}" for name, each in cells.items())}
        with warnings.catch_warnings():
            if varied:  # another way to count is then what was asked for
                warnings.filterwarnings("ignore", "The counting rule differs", KitWarning)
            points = list(_measure_sizes(index, sizes, fixed, reading, rare_below))
        for own, figures in sorted(points, key=lambda point: point[0]["vocab_size"]):
            # A model keeps only the checksums of these.
            own |= {name: (fixed | {"like": like})[name] for name in {"parallel", "like"} & {*own}}
            model = {"model_type": own["model_type"], **curve, **cells, "vocab_size": own["vocab_size"]}
            settings = json.dumps(own, ensure_ascii=False, default=_plain)
            rows += [model | each | {"rare_below": rare_below, "settings": settings} for each in figures]
    table = _with_costs(rows, source_bytes(index), width, depth)
    used = {"width": width, "depth": depth, "rare_below": rare_below, "max_bytes": max_bytes}
    # Pieces that are rare in a sample may be frequent enough in all the text.
    notes = _cautions(table) if sum(source_bytes(index).values()) <= max_bytes else []
    table.attrs = facts(used, index.corpus, {}) | {"index": index.fingerprint, "notes": notes}
    for note in notes:
        warn(note)
    return table


def curve_names(rows: pd.DataFrame) -> pd.Series:
    """For each row of a sweep, its model type and whichever other settings tell the curves apart."""
    names = rows["model_type"]
    for column in ("weights", "width", "depth", "rare_below"):
        if rows[column].nunique() > 1:
            names = names + ", " + f"{column} " * (column != "weights") + rows[column].astype(str)
    # CSV gives an empty `varied` back as missing, and a stored sweep may lack the column.
    varied = rows.reindex(columns=["varied"])["varied"].astype(object).fillna("").astype(str)
    return names + (", " + varied).where(varied != "", "")


def _varied(options: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The options that list several values, each checked before any training starts."""
    kinds, varied = get_type_hints(train, include_extras=True), {}
    known = {*kinds, *get_type_hints(sweep)} - {"index", "options", "vocab_size", "model_type", "return"}
    for name, given in options.items():
        if name not in known:
            raise OptionError(f"sweep: there is no option {name!r}. {suggest(name, sorted(known))}")
        if isinstance(given, str | bytes) or not isinstance(given, Sequence | np.ndarray):
            continue
        if name in _LISTS and all(isinstance(each, str | Path) for each in given):
            continue
        if not len(given):
            raise OptionError(f"sweep: {name}=[] has no value to try. List some, or leave it out.")
        try:
            values = list(map(TypeAdapter(kinds[name]).validate_python, given))
        except ValidationError as error:
            problem = error.errors()[0]
            raise OptionError(f"sweep: {name} lists {problem['input']!r:.80}: {problem['msg']}.") from None
        varied[name] = [each for at, each in enumerate(values) if each not in values[:at]]
    return varied


def _plain(value: Any) -> Any:
    """For JSON: a path, or a language's rows."""
    return str(value) if isinstance(value, Path) else as_texts(value).to_pylist()


def _read(corpus: Corpus, max_bytes: int) -> tuple[list[Any], list[Any]]:
    """Each measured source's name, split, texts and word boundaries; and the training text."""
    training = choose_text(corpus, split="train", max_bytes=max_bytes, equal=False).read()
    measured = choose_text(corpus, new_to=[corpus], max_bytes=max_bytes).read()
    sources = [(name, split, own, survey(own).boundaries.sum()) for name, (own, split) in measured.items()]
    return sources, [texts for texts, _ in training.values()]


def _measure_sizes(
    index: Index, sizes: list[int], options: Mapping[str, Any], reading: Future[Any], rare_below: int
) -> Iterator[tuple[Row, list[Row]]]:
    """For each of the falling `sizes`, its options of `train` and its figures by source."""
    while sizes:
        tok, (sources, training) = train(index, vocab_size=sizes[0], **options), reading.result()
        groups = [*([texts] for _, _, texts, _ in sources), training]
        whole = np.array([piece_uses(tok, batches, threads=options["threads"]) for batches in groups])
        learned, ends = np.array(tok.piece_kinds) == "normal", word_ends(tok)
        if tok.spelling.byte_level:
            learned &= [len(piece) > 1 for piece in tok.pieces]
        prefixes = [size for size in sizes[1:] if is_prefix(tok, size)]
        counted = [whole, *(prefix_uses(tok, whole, prefixes) if prefixes else ())]
        for size, (*uses, trained) in zip(sizes, counted, strict=False):
            own = trained[learned[: len(trained)]]
            figures = [
                {
                    "pieces": len(counts),
                    "source": source,
                    "split": split,
                    "bytes": text_bytes(texts),
                    "tokens": int(counts.sum()),
                    "bytes_per_token": ratio(text_bytes(texts), counts.sum()),
                    "unknown": 0.0 if tok.unk_id is None else counts[tok.unk_id] / max(counts.sum(), 1),
                    "unstable_boundaries": unstable(counts, ends, boundaries),
                    "rare": np.count_nonzero(own < rare_below) / max(len(own), 1),
                }
                for (source, split, texts, boundaries), counts in zip(sources, uses, strict=True)
            ]
            yield tok.info["settings"] | {"vocab_size": size}, figures
        sizes = sizes[len(counted) :]


def _with_costs(rows: list[Row], sizes: Mapping[str, int], width: int, depth: int) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table = table.assign(**size_costs(table["pieces"], table["tokens"], table["bytes"], width, depth))
    shares = table["source"].map(sizes) / sum(sizes.values())
    models = [table[name] for name in (*CURVE, "vocab_size")]
    table["corpus_flops_per_byte"] = (shares * table["flops_per_byte"]).groupby(models).transform("sum")
    cheapest = table.groupby(CURVE)["corpus_flops_per_byte"].transform("idxmin")
    table["favoured"] = table["vocab_size"] == table["vocab_size"].to_numpy()[cheapest]
    # A model that loses text looks cheaper than it is, so it wins only if all do.
    loses = (table["unknown"] > 0).groupby(models).transform("any") | (table["model_type"] == "whitespace")
    first = np.lexsort((table["corpus_flops_per_byte"], ~table["favoured"], loses))[0]
    table["best"] = np.logical_and.reduce([column == column[first] for column in models])
    last = {name: table.pop(name) for name in ("rare_below", "settings")}
    return table.assign(width=width, depth=depth, **last)


def _cautions(table: pd.DataFrame) -> list[str]:
    """A sentence for each curve whose favoured size has mostly rare pieces."""
    notes = []
    for name, rows in table.groupby(curve_names(table), sort=False):
        if (row := rows[rows["favoured"]].iloc[0])["rare"] > MOSTLY_RARE:
            taught = rows.loc[rows["rare"] <= MOSTLY_RARE, "pieces"]
            way_on = f"choose {taught.max():,}, where most are not" if len(taught) else "try smaller sizes"
            notes.append(
                f"There is too little text for the favoured size of {name}: {row['rare']:.0%} of its "
                f"{row['pieces']:,} pieces have fewer than {row['rare_below']} uses, so a model could "
                f"not learn them from it. Add text, or {way_on}."
            )
    return notes


def is_prefix(tok: Tokenizer, size: int) -> bool:
    """Whether training at `size` is sure to give the first pieces of `tok`: they must hold its alphabet."""
    settings = tok.info["settings"]
    if tok.model_type != "bpe" or settings["trainer"] != "kit" or settings["superword"] or "like" in settings:
        return False
    if tok.spelling.byte_level:
        return size >= tok.vocab_size - len(tok.definition.merges or ())
    first = zip(tok.pieces[: size + 1], tok.piece_kinds, strict=False)
    return tok.batch_encoder == "kernel" and any(kind == "normal" and len(piece) > 1 for piece, kind in first)


def prefix_uses(tok: Tokenizer, uses: Array, sizes: Iterable[int]) -> Iterator[Array]:
    """`uses`, a row of counts by id for each text, as the prefixes of `sizes` give them. Sizes must fall."""
    from ..tokenizer.bulk.model_file import model_encoder

    if (merges := tok.definition.merges) is not None:  # the last pieces are theirs, in order
        by_id, first = uses.T.copy(), tok.vocab_size - len(merges)
        for size in sizes:
            for id in range(len(by_id) - 1, size - 1, -1):
                for half in merges[id - first]:
                    by_id[half] += by_id[id]
            by_id = by_id[:size]
            yield by_id.T.copy()
        return
    # Pieces are normalized already, and are no whole texts that would get a dummy prefix.
    vocabulary = tok.definition.without_normalizer()
    pieces, learned = as_texts(tok.pieces), np.array(tok.piece_kinds) == "normal"
    for size in sizes:
        if size < uses.shape[1]:
            ids = np.flatnonzero(learned[: uses.shape[1]] & uses.any(axis=0))
            encoder = model_encoder(vocabulary.keeping(range(size)))
            cut = encoder.parts_of(pieces.take(to_arrow(ids)), 1).as_batch()
            parts, wholes = to_numpy(cut.flatten()), np.repeat(ids, np.diff(to_numpy(cut.offsets)))
            moved = np.array([np.bincount(parts, row[wholes], size) for row in uses], np.int64)
            uses = np.where(learned[:size], 0, uses[:, :size]) + moved
        yield uses
