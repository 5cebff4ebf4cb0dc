"""Turns what a user gives as a source into a list of input files, each in a named source."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, OptionError, is_url, without_secrets
from .files import FORMATS, SUPPLEMENTAL, InputFile, kind_of
from .folders import list_repository, list_source
from .names import TEST_SPLIT, Globs, find_test_splits, matches


@dataclass
class Inputs:
    """The files found so far by source, and notes on those left out."""

    workdir: Path
    format: str | None = None
    copies: ExitStack = field(default_factory=ExitStack)  # of data in memory, which last until it is closed
    files: dict[str, list[InputFile]] = field(default_factory=dict)
    notes: list[dict[str, Any]] = field(default_factory=list)

    def add_source(self, source: Any, include: Globs = (), exclude: Globs = ()) -> None:
        """Add what `ingest` takes as its `source`, which may be a dict of named ones."""
        if not isinstance(source, Mapping):
            return self.add(source, None, include, exclude)
        for name in source:
            if not isinstance(name, str):
                raise OptionError(f"ingest: the name of a source is a string, and {name!r:.80} is none.")
        tests = find_test_splits([f"{name}/" for name in source])
        for name, where in source.items():
            if not name.strip():
                raise InputError(f"The source at {without_secrets(where):.200} has an empty name. Name it.")
            if f"{name}/" in tests:
                self._leave_out(str(name), str(name), TEST_SPLIT)
            else:
                self.add(where, without_secrets(name), include, exclude)

    def add(self, where: Any, source: str | None, include: Globs = (), exclude: Globs = ()) -> None:
        """Add data files, or data in memory. With no `source`, first-level folders name the sources."""
        if not isinstance(where, str | Path):
            from .memory import copy_to_file, paths_or_rows

            paths, data = paths_or_rows(where)
            for path in paths:
                self.add(path, source, include, exclude)
            if data is not None:
                name = f"{source or ''} <{type(where).__name__}>".strip()
                file = self.copies.enter_context(copy_to_file(data, name, self.workdir))
                self.files.setdefault(source or "text", []).append(file)
            return
        found, default = list_source(where, self.workdir, include, exclude, bool(self.format))
        if all(reason for *_, reason in found):
            seen = "".join(f" {name}: {reason}." for name, _, reason in found[:3])
            raise InputError(
                f"{without_secrets(where)} has no file to read.{seen} Choose files with include, such as "
                f"include='*.py', or give one by its path. Known extensions are {', '.join(FORMATS)}."
            )
        for name, place, reason in found:
            home = source or ("/" in name and name.split("/")[0]) or default or "text"
            if reason:
                self._leave_out(home, name, reason)
                continue
            local, remote = (place, None) if isinstance(place, Path) else (Path(name), place)
            format, compression = kind_of(local)
            home = SUPPLEMENTAL if local.name.lower().startswith(f"{SUPPLEMENTAL}-") else home
            if declared := None if home == SUPPLEMENTAL and format else self.format:
                format = "json" if declared == "jsonl" else declared
            file = InputFile(local, name, format or "unknown", compression, remote, declared)
            self.files.setdefault(home, []).append(file)

    def add_repository(self, folder: str | Path, include: Globs, exclude: Globs) -> None:
        """Add every file as text, whatever its extension, in a source named after the folder."""
        found, source = list_repository(folder, self.workdir, include, exclude)
        while source in self.files or source in ("", SUPPLEMENTAL):
            source += "-repository"
        self.files[source] = [InputFile(path, name, "repository") for name, path, why in found if not why]
        if not self.files[source]:
            raise InputError(f"The repository {folder} has no file to read. Check include and exclude.")
        for name, _, reason in found:
            if reason:
                self._leave_out(source, name, reason)

    def by_source(self) -> dict[str, list[InputFile]]:
        """The files of each source. Supplemental ones come last and only there, and each path once."""
        special = {_place(file) for file in self.files.get(SUPPLEMENTAL, ())}
        found = {}
        for source in sorted(self.files, key=lambda source: source == SUPPLEMENTAL):
            unique = {_place(file): file for file in self.files[source]}
            if files := [unique[path] for path in unique if source == SUPPLEMENTAL or path not in special]:
                found[source] = files
        return found

    def unused(self, patterns: Sequence[str]) -> list[str]:
        """The patterns that match nothing that was found."""
        names = [file.name for files in self.files.values() for file in files]
        names += [note["file"] for note in self.notes]
        return [pattern for pattern in patterns if not any(matches(name, [pattern]) for name in names)]

    def _leave_out(self, source: str, name: str, reason: str) -> None:
        self.notes.append({"source": source, "file": name, "row": None, "reason": reason, "count": 1})


def as_paths(source: Any) -> Any:
    """`source` with each string of its lists made a `Path`, so that `ingest` takes none for text."""
    if isinstance(source, Mapping):
        return {name: as_paths(where) for name, where in source.items()}
    if isinstance(source, list | tuple):
        return [Path(one) if isinstance(one, str) and one and not is_url(one) else one for one in source]
    return source


def _place(file: InputFile) -> str:
    """It folds "..", but two links to a file stay two files."""
    return file.remote.url if file.remote else os.path.abspath(file.path)  # noqa: PTH100
