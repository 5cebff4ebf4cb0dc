"""Renders executed notebooks as pages that hide the code and need nothing but themselves, with an index."""

import argparse
import html
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import nbformat
from nbconvert import HTMLExporter

from tokenizer_kit.errors import InputError, KitError
from tokenizer_kit.storage.files import write_bytes

# A folder of their own, since one of the notebooks is called index.
_PAGES = "notebooks"
_STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1, h2 { line-height: 1.2; margin-top: 1.6em }
img { max-width: 100%; height: auto }
p, li, h1, h2 { overflow-wrap: anywhere }
pre { white-space: pre-wrap; overflow-wrap: anywhere }
.output_subarea { overflow-x: auto }
.output_subarea { margin: .5em 0 }
.output_subarea p { margin: .2em 0 }
table { border-collapse: collapse; font-size: .875em; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em }
thead { border-bottom: 1px solid }
tbody tr:nth-child(odd), pre { background: #8882 }
pre { padding: .6em }
li { margin: .4em 0 }
@media (max-width: 30rem) { body { margin: 1rem auto; padding: 0 .6rem } th, td { padding: .25em .4em } }
"""
_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body>{body}</body></html>
"""


def write_pages(notebooks: Sequence[Path], folder: Path) -> Path:
    """Write a page for each of `notebooks`, and return the index that lists them."""
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    entries = []
    for path, notebook in [(path, _read(path)) for path in notebooks]:
        prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        title = heading[1] if (heading := re.search(r"(?m)^# (.+)", prose)) else path.stem
        body = '<nav><a href="../index.html">All reports</a></nav>' + exporter.from_notebook_node(notebook)[0]
        _write(folder / _PAGES / f"{path.stem}.html", title, body)
        link = f'<a href="{_PAGES}/{quote(path.stem)}.html">{html.escape(title)}</a>'
        entries.append(f"<li>{link} <code>{html.escape(path.name)}</code></li>")
    _write(folder / "index.html", "Reports", f"<h1>Reports</h1><ol>{''.join(entries)}</ol>")
    return folder / "index.html"


def _read(path: Path) -> nbformat.NotebookNode:
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), 4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"Cannot read the notebook {path} ({error}). `make run` writes it.") from None
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            # A widget needs a kernel, and its static view stands beside it.
            data.pop("application/vnd.jupyter.widget-view+json", None)
            if "image/png" in data:
                output.metadata["alt"] = data.get("text/plain")
    return notebook


def _write(path: Path, title: str, body: str) -> None:
    write_bytes(path, _PAGE.format(title=html.escape(title), style=_STYLE, body=body).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notebooks", nargs="+", type=Path)
    arguments = parser.parse_args()
    try:
        print(f"Done. Open {write_pages(arguments.notebooks, arguments.folder)}.")
    except KitError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
