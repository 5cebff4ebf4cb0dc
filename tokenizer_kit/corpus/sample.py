"""The built-in sample: real text that the kit's dependencies have already put on disk.

Code and English come from the source files of pandas and matplotlib, the rest from Babel's copy of the
Unicode CLDR. Nothing here depends on the version of Python.
"""

import pickle
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..storage.arrays import joined
from ..storage.files import atomic
from ..storage.stages import run_stage

RECIPE = 2  # raise it with any change to the text that this module makes
SOURCE_BYTES = {"code": 4_000_000, "english": 3_000_000, "multilingual": 3_000_000}
MIN_BYTES, TARGET_BYTES, MAX_BYTES = 1_000, 2_000, 4_000
DOCSTRING = re.compile(r'^ *r?"""(.*?)"""\n', re.DOTALL | re.MULTILINE)
PARALLEL_LOCALES = "en de es tr vi sw ru el ar he hi ta th am zh ja ko"
MORE_LOCALES = "fr pt it nl pl cs hu fi sv id ro uk bg fa ur bn te ka hy my km mr gu kn ml sr da lt"
NAMES = ("languages", "territories", "scripts", "currency_names")
PHRASES = (*NAMES, "unit_patterns", "date_fields", "time_zones", "meta_zones", "months", "days")


def sample_files(workdir: Path) -> dict[str, Path]:
    """The sample's Parquet file for each source, built on first use.

    >>> list(nb.sample_files(corpus.workdir))
    ['code', 'english', 'multilingual']
    """
    versions = {name: version(name) for name in ("pandas", "matplotlib", "babel")}
    stage = run_stage(workdir, "sample", {"recipe": RECIPE, **versions}, _build)
    return {source: stage.folder / f"{source}.parquet" for source in SOURCE_BYTES}


def parallel_phrases() -> dict[str, list[str]]:
    """The same names of languages, countries, scripts and currencies in each language, English first.

    >>> phrases = nb.parallel_phrases()
    >>> phrases["German"][phrases["English"].index("Norway")]
    'Norwegen'
    """
    english, tables = _locale_data("en")["languages"], {}
    for code in PARALLEL_LOCALES.split():
        data = _locale_data(code)
        tables[english[code]] = {(kind, key): name for kind in NAMES for key, name in data[kind].items()}
    shared = sorted(set.intersection(*map(set, tables.values())))
    return {language: [table[key] for key in shared] for language, table in tables.items()}


def _build(folder: Path) -> dict[str, Any]:
    modules = [*_modules("pandas"), *_modules("matplotlib")]
    docstrings = (textwrap.dedent(found).strip() for text in modules for found in DOCSTRING.findall(text))
    paragraphs = {part: None for text in docstrings for part in text.split("\n\n") if ">>>" not in part}
    codes = f"{PARALLEL_LOCALES} {MORE_LOCALES}".split()[1:]
    sources = {
        "code": [text for module in modules for text in _cut(DOCSTRING.sub("", module).split("\n"), "\n")],
        "english": list(_cut(paragraphs, "\n\n")),
        "multilingual": [text for code in codes for text in _locale(code)],
    }
    for source, texts in sources.items():
        table = pa.Table.from_arrays([joined(_thin(texts, SOURCE_BYTES[source]))], ["text"])
        with atomic(folder / f"{source}.parquet") as path:
            pq.write_table(table, path)
    return {}


def _modules(package: str) -> Iterator[str]:
    spec = find_spec(package)
    assert spec and spec.origin
    root = Path(spec.origin).parent
    for parts in sorted(path.relative_to(root).parts for path in root.rglob("*.py")):
        if "tests" not in parts and not parts[-1].startswith("_version"):
            yield root.joinpath(*parts).read_text(encoding="utf-8")


def _locale(code: str) -> Iterator[bytes]:
    data = _locale_data(code)
    phrases = dict.fromkeys(text.replace("{0}", "3") for kind in PHRASES for text in _strings(data.get(kind)))
    words = list(phrases)
    return _cut((", ".join(words[start : start + 6]) for start in range(0, len(words), 6)), "\n")


def _locale_data(code: str) -> dict[str, Any]:
    """Babel's own file, since the copy that it caches changes as other code formats dates and numbers."""
    from babel.localedata import resolve_locale_filename

    return pickle.loads(Path(resolve_locale_filename(code)).read_bytes())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _strings(value[key])


def _cut(parts: Iterable[str], separator: str) -> Iterator[bytes]:
    """Join parts into documents of 1 to 4 KB."""
    text = b""
    for part in parts:
        text += (part + separator).encode()
        if len(text) >= TARGET_BYTES:
            if len(text) <= MAX_BYTES:
                yield text
            text = b""
    if len(text) >= MIN_BYTES:
        yield text


def _thin(texts: list[bytes], budget: int) -> list[bytes]:
    """Evenly spaced documents that add up to about `budget` bytes."""
    count = min(len(texts), len(texts) * budget // sum(map(len, texts)))
    return [texts[number * len(texts) // count] for number in range(count)]
