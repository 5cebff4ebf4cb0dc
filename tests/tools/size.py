"""Prints how large the package, its main job, the notebooks and the manual are: `make size`."""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "tokenizer_kit"
MAIN_JOB = """
import json, sys, pyarrow as pa, pyarrow.parquet as pq, tokenizer_kit as tk
pq.write_table(pa.table({"text": [f"row {n} of a small corpus" for n in range(999)]}), "text.parquet")
tok = tk.train(tk.build_index(tk.ingest("text.parquet", workdir="work")), vocab_size=300)
tk.load(tok.save("saved")).encode_batch(["one text"] * 99_999)
print(json.dumps({name: getattr(module, "__file__", None) for name, module in sys.modules.items()}))
"""


def count_lines(paths):
    return Counter({path: Path(path).read_bytes().count(b"\n") for path in paths})


def main_job_modules():
    """The file of each module that ingest, build_index, train, save, load and encode_batch import."""
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(subprocess.check_output([sys.executable, "-c", MAIN_JOB], cwd=folder))


def main_job_lines(modules):
    return count_lines(path for name, path in modules.items() if name.split(".")[0] == PACKAGE.name)


def count_passed_on(notebook):
    cells = json.loads(notebook.read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    return len(re.findall(r"\b(\w+)=\1\b(?![.\[(])", code))


def measure():
    files = list(PACKAGE.rglob("*.py"))
    pages = [page for page in (ROOT / "docs").glob("*.md") if page.stem != "api"]
    return {
        "lines in the package": count_lines(files).total(),
        "lines that the main job imports": main_job_lines(main_job_modules()).total(),
        "files in the fullest folder": max(Counter(path.parent for path in files).values()),
        "x=x arguments in the notebooks": sum(map(count_passed_on, ROOT.glob("notebooks/*.ipynb"))),
        "words of the manual": sum(len(page.read_text("utf-8").split()) for page in pages),
    }


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{value:7,}  {name}")
