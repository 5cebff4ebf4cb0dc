"""The globs of `include` and `exclude`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

Globs = Sequence[str]


def why_filtered(name: str, include: Globs, exclude: Globs) -> str | None:
    if matches(name, exclude):
        return "matches exclude"
    return "does not match include" if include and not matches(name, include) else None


def matches(name: str, patterns: Globs) -> bool:
    """Whether a pattern matches the path, a folder above it, or any one name in it. `*` crosses folders."""
    if not patterns:
        return False
    path = PurePosixPath(name)
    names = [name, *path.parts, *map(str, path.parents[:-1])]
    forms = {form.removeprefix("./").rstrip("/") for p in patterns for form in (p, p.replace("**/", ""))}
    return any(fnmatchcase(one, form) for one in names for form in forms)
