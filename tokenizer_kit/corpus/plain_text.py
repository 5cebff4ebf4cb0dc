"""Writes documents as size-bounded text files, for trainers that read nothing else."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..storage.output import transaction

KIND = "text"
LINE_ENDS: dict[str, Callable[[str], str]] = {
    "keep": str,
    "space": lambda text: text.replace("\r\n", " ").replace("\r", " ").replace("\n", " "),
    "escape": lambda text: text.replace("\\", "\\\\").replace("\r", "\\r").replace("\n", "\\n"),
}


def write_plain_text(
    folder: Path, texts: Iterable[str], about: Mapping[str, str], shard_bytes: int, overwrite: bool
) -> list[Path]:
    lines = (f"{LINE_ENDS[about['line_ends']](text)}\n".encode() for text in texts)
    with transaction(folder, KIND, overwrite=overwrite) as output:
        names: list[str] = []
        line = next(lines, None)
        while line is not None:
            names.append(f"text-{len(names):05}.txt")
            with (output.draft / names[-1]).open("wb") as file:
                size = 0
                while line is not None and (not size or size + len(line) <= shard_bytes):
                    size += file.write(line)
                    line = next(lines, None)
        output.publish(about)
    return [folder / name for name in names]
