"""All that the annotation readers ask of a file: its lines, its JSON values or its Parquet rows."""

import json
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...read import lines
from ...read.records import Records, json_values

# pandas writes NaN for a missing value, and 3.0 for a whole number in the same column.
_JSON = json.JSONDecoder(
    parse_constant=lambda name: None,
    parse_float=lambda text: int(text[:-2]) if text.endswith(".0") else float(text),
)


def read_lines(path: Path) -> list[str]:
    """An annotation's text holds no CR, so that ends a line too."""
    return [part for line in lines.read_lines(path) or [""] for part in line.split("\r")]


def read_values(path: Path) -> Records:
    return json_values("\n".join(read_lines(path)), _JSON, f"{path}, ")


def read_table(path: Path) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """A Parquet file's rows, and the names that Hugging Face `datasets` stores for its lists of class ids."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
        about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    names = {}
    for column, kind in about.get("info", {}).get("features", {}).items():
        inner = kind[0] if isinstance(kind, list) else kind.get("feature")
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            names[column] = inner["names"]
    return _JSON.decode(json.dumps(table.to_pylist(), default=str)), names
