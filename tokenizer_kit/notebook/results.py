"""Where a notebook's results go, the figures that are saved beside them, and many runs as one DataFrame."""

import glob
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, OptionError, suggest, warn, without_secrets
from ..evaluation.report import table_latex
from ..markup import paragraph
from ..options import checked
from ..storage.files import write_csv, write_json
from ..storage.output import FIGURES, publishing
from ..storage.stages import finished_stage, resolve_workdir
from . import session
from .parameters import declared, parameter
from .provenance import refuse_outdated
from .showing.views import short_path, show_html

_MIME = "application/vnd.tokenizer-kit.figures+json"


def in_workdir(name: str, workdir: str | Path | None = None) -> Path:
    """The path `name` in `workdir`, which by default is `$TOKENIZER_KIT_WORKDIR`, else `./work`.

    >>> nb.in_workdir("packed", "work").name
    'packed'
    """
    return resolve_workdir(workdir) / name


def may_replace(folder: str | Path) -> bool:
    """Whether `overwrite` is set, or `folder` is the notebook's default and nobody has changed its files.

    >>> exported = tk.export(tok, "new", overwrite=nb.may_replace("new"))
    """
    refuse_outdated()
    if parameter("overwrite") or parameter("output_dir"):
        return bool(parameter("overwrite"))
    return finished_stage(Path(folder)) is not None


def draft_of(folder: str | Path, notebook: str, *, add: bool = False) -> AbstractContextManager[Path]:
    """An empty folder, whose files take the place of the notebook's earlier ones in one transaction.

    With `add`, the earlier ones stay.

    >>> with nb.draft_of("results", "mine") as draft:
    ...     saved = tok.save(draft / "tokenizer")
    """
    refuse_outdated()
    return publishing(Path(folder).expanduser(), notebook, overwrite=bool(parameter("overwrite")), add=add)


def save_evaluation(result: pd.DataFrame, folder: str | Path) -> Path:
    """Write evaluation.parquet, .csv and .tex, in which names stay text. Returns the folder.

    >>> folder = nb.save_evaluation(tk.evaluate({"ours": tok}, corpus), "evaluation")
    """
    with draft_of(folder, "evaluate") as draft:
        write_result(result, draft / "evaluation")
        (draft / "evaluation.tex").write_text(table_latex(result), encoding="utf-8")
    return Path(folder).expanduser()


def write_result(result: pd.DataFrame, stem: Path) -> None:
    """Write it whole as Parquet, and without its `details` as CSV."""
    result.to_parquet(stem.with_suffix(".parquet"), index=False)
    write_csv(stem.with_suffix(".csv"), result.drop(columns="details"))


@checked
def save_figures(
    notebook: str,
    figures: Mapping[str, Any],
    *,
    tables: Mapping[str, pd.DataFrame] | None = None,
    output_dir: str | Path | None = None,
    workdir: str | Path | None = None,
) -> None:
    """Write a run's figures with its parameters as JSON, and keep a copy in the cell's output.

    >>> nb.save_figures("mine", {"pieces": tok.vocab_size}, output_dir="run")
    The figures and parameters are in run...

    Args:
        notebook: The name of the notebook, such as "train".
        figures: Numbers and names. One that is named as a parameter takes its place in `read_figures`, so
            a result's own settings belong here.
        tables: DataFrames by name, such as one with a row per source.
        output_dir: Gets `figures.json`. With None, the file goes to `figures/` in the work directory, under
            a name that differs with the parameters.
        workdir: The work directory.
    """
    refuse_outdated()
    parameters = _as_json({name: session.namespace()[name] for name in declared()})
    record = {
        "notebook": notebook,
        "interactive": session.attended(),
        "parameters": parameters,
        "figures": _as_json(figures),
        "tables": {name: _as_json(frame.to_dict("records")) for name, frame in (tables or {}).items()},
    }
    run = hashlib.sha256(json.dumps([parameters, record["figures"]]).encode()).hexdigest()[:12]
    path = Path(output_dir, FIGURES) if output_dir else in_workdir(f"figures/{notebook}-{run}.json", workdir)
    with draft_of(path.parent, notebook, add=True) if output_dir else nullcontext(path.parent) as draft:
        write_json(draft / path.name, record)
    line = f"The figures and parameters are in {short_path(path)}."
    show_html(paragraph(line), line, {_MIME: record})


@checked
def read_figures(runs: str | Path | Sequence[str | Path], *, table: str | None = None) -> pd.DataFrame:
    """A row for each run: its file as `run`, its `notebook`, its figures and its parameters.

    >>> nb.save_figures("mine", {"pieces": 500}, output_dir="run")
    The figures...
    >>> nb.read_figures("run")["pieces"].tolist()
    [500]

    Args:
        runs: Executed notebooks, JSON files of `save_figures` or their folders: a path, a glob or a list.
        table: Give the rows of this table of each run in place of its figures. A parameter that is named as
            one of its columns gets the suffix `_parameter`.
    """
    rows = []
    for path in chain(*map(_files, [runs] if isinstance(runs, str | Path) else runs)):
        if not (records := _records(path)):
            warn(f"{path} holds no figures: its run did not finish.")
        for record in records:
            head, figures = {"run": str(path), "notebook": record["notebook"]}, record["figures"]
            parameters = {name: figures.get(name, value) for name, value in record["parameters"].items()}
            if table is not None and table not in record["tables"]:
                raise OptionError(f"{path} has no table {table!r}. {suggest(table, record['tables'])}")
            for row in [figures] if table is None else record["tables"][table]:
                suffixes = {name: "_parameter" * (table is not None and name in row) for name in parameters}
                rows.append(head | row | {name + suffixes[name]: parameters[name] for name in parameters})
    return pd.DataFrame(rows)


def _files(pattern: str | Path) -> list[Path]:
    where, found = Path(pattern).expanduser(), []
    for path in [where] if where.exists() else sorted(map(Path, glob.glob(str(where), recursive=True))):  # noqa: PTH207
        inside = FIGURES if (path / FIGURES).exists() else "*.json" if path.name == "figures" else "*.ipynb"
        found += sorted(path.glob(inside)) if path.is_dir() else [path]
    if not found:
        raise InputError(f"runs={pattern!r} names no executed notebook and no {FIGURES}.")
    return found


def _records(path: Path) -> list[dict[str, Any]]:
    try:
        content = json.loads(path.read_bytes())
        if "cells" not in content:
            return [{key: content[key] for key in ("notebook", "parameters", "figures", "tables")}]
        outputs = (output for cell in content["cells"] for output in cell.get("outputs", ()))
        return [output["data"][_MIME] for output in outputs if _MIME in output.get("data", ())]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is neither an executed notebook nor a file of figures: {error!r}") from None


def _as_json(value: Any) -> Any:
    """JSON has no NaN, and a report that is passed on must hold no secret of a URL."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if value is None or value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, int | float):
        return value
    return without_secrets(str(value)) if session.is_plain(value) else f"a {type(value).__name__}"
