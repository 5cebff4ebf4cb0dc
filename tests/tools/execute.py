"""Executes notebooks for committing, in place or as reports: no times, paths or widget state stay."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import nbformat
import papermill


def execute(path: Path, target: Path, *, cwd: Path, parameters: dict[str, str]) -> None:
    notebook = papermill.execute_notebook(
        path.resolve(), None, parameters=parameters, cwd=cwd, progress_bar={"desc": path.name, "ncols": 80}
    )
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for number, cell in enumerate(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.id, cell.metadata = f"cell-{number}", {"tags": tags} if tags else {}
        if "parameters" in tags:
            cell.metadata["jupyter"] = {"source_hidden": True}
        if "nbval-ignore-output" in tags:
            cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
    target.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--reports", type=Path, help="write the notebooks and their plots here, not in place")
    arguments = parser.parse_args()
    if reports := arguments.reports:
        for path in arguments.notebooks:
            for earlier in (reports / "plots").glob(f"{path.stem}-*"):  # A checkout may have changed them.
                earlier.unlink()
            draws = "plot_dir" in papermill.inspect_notebook(path)
            plots = {"plot_dir": (reports / "plots").as_posix()} if draws else {}
            execute(path, reports / path.name, cwd=Path.cwd(), parameters=plots)
        print(f"Done. Open the notebooks in {reports}, or the plots in {reports / 'plots'}.")
        return
    os.environ.pop("TOKENIZER_KIT_WORKDIR", None)
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.notebooks:
            execute(path, path, cwd=Path(folder), parameters={})


if __name__ == "__main__":
    try:
        main()
    except papermill.PapermillExecutionError as error:
        sys.exit(str(error))
