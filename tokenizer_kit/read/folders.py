"""Lists the files that a folder, a glob, a URL or a repository stands for, with why any is left out."""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import has_magic
from itertools import dropwhile, takewhile
from os.path import expanduser, isdir, isfile, lexists  # `Path` raises for an unknown user or a long name
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import InputError, is_url, without_secrets
from ..storage.manifests import MANIFEST, read_manifest
from ..storage.output import LEDGER, own_files
from ..storage.progress import LOG
from ..storage.stages import LOCKS
from .files import kind_of, printable
from .names import Globs, find_other_files, is_hidden, why_filtered

TEXT_KINDS = ("text", "cleaned corpus")  # output that is made to be read, if its folder is the source
MAX_FOLDER_DEPTH = 32
GENERATED = {"__pycache__", "__MACOSX", "_temporary", "node_modules", "venv", "lost+found"}

Found = tuple[str, Any, str | None]  # a name, its `Path` or `Remote`, and why it is left out
Entry = tuple[str, Any, bool, str | None]  # likewise in a folder ("" is that itself), with whether it is one
Listing = tuple[list[Found], str]  # with the source of the files that lie directly in the folder
Lister = Callable[[Any, tuple[str, ...]], list[Entry]]  # given a folder, and its path from the root


def list_source(where: str | Path, workdir: Path, include: Globs, exclude: Globs, typed: bool) -> Listing:
    """The files of a path, a glob or a URL. If they are `typed` by `format`, any extension will do."""
    root: Any
    lister: Lister
    if is_url(where):
        root, pattern = _locate_url(str(where).strip())
        is_folder, lister, source = root.is_folder, _list_remote, root.name
    else:
        path = Path(expanduser(where))  # noqa: PTH111
        root = path if lexists(path) else Path(*takewhile(lambda part: not has_magic(part), path.parts))
        pattern, is_folder = list(path.parts[len(root.parts) :]), bool(where) and isdir(root)  # noqa: PTH112
        if is_folder and root.resolve() == workdir:
            raise InputError(f"{where} is in the work directory. Set workdir to another folder.")
        lister, source = _Disk(workdir).list_folder, printable((root.resolve() if is_folder else root).name)
    if not (is_folder or pattern) and (is_url(where) or isfile(root)):  # noqa: PTH113
        return [(source, root, why_filtered(source, include, exclude))], source.split(".")[0]
    if not (found := list(_walk(root, lister, pattern)) if is_folder else []) and (pattern or not is_folder):
        shown = without_secrets(where)[:200]
        raise InputError(
            f"Nothing is at {shown if is_url(where) else repr(shown)}. Give a file, folder or glob; relative "
            f"paths start from {Path.cwd()}. If this is the text itself, pass pandas.Series(texts)."
        )
    found = [(name, place, reason or why_filtered(name, include, exclude)) for name, place, reason in found]
    names = [name for name, _, reason in found if not reason]
    asked = typed or include
    suffixes = {Path(part).suffix for part in pattern[-1:]} - {""}
    known = [name for name in names if asked or kind_of(Path(name))[0] or Path(name).suffix in suffixes]
    others = dict.fromkeys({*names} - {*known}, "unknown extension") | find_other_files(known, include)
    return [(name, place, reason or others.get(name)) for name, place, reason in found], source


def list_repository(folder: str | Path, workdir: Path, include: Globs, exclude: Globs) -> Listing:
    """The files of a checkout, and its name."""
    root, found = Path(folder).expanduser(), list[Found]()
    if not folder or not isdir(root):  # noqa: PTH112
        raise InputError(f"repository={without_secrets(folder)!r} is not a folder. Give a checkout's path.")
    for name, path, reason in _walk(root, _Disk(workdir, repository=True).list_folder, ()):
        hidden = "hidden, or a link" if is_hidden(name, include) else None
        found.append((name, path, reason or why_filtered(name, include, exclude) or hidden))
    return found, printable(root.resolve().name)


def _walk(
    folder: Any, lister: Lister, pattern: Sequence[str], above: tuple[str, ...] = ()
) -> Iterator[Found]:
    """The files that fit `pattern` by name, and with a reason the folders that are not entered."""
    entries = sorted(lister(folder, above), key=lambda entry: (entry[0], entry[2]))
    if {LOCKS, LOG} <= {name for name, *_ in entries}:  # a work directory, or a copy of one
        return
    for name, place, is_folder, reason in entries:
        if is_folder and (name.startswith(".") or name in GENERATED) and name not in pattern:
            reason = "hidden or generated folder"
        parts, enter = (*above, name), is_folder and not reason
        if name and not _fits(parts, pattern, enter):
            continue
        if enter:
            yield from _walk(place, lister, pattern, parts)
        else:
            yield printable("/".join(parts).rstrip("/")), place, reason


def _fits(parts: Sequence[str], pattern: Sequence[str], is_folder: bool) -> bool:
    """Whether the path matches, lies in a folder that does, or is a folder that may hold a match."""
    if not (pattern and parts):
        return not pattern or is_folder
    if pattern[0] == "**":
        return _fits(parts, pattern[1:], is_folder) or _fits(parts[1:], pattern, is_folder)
    return fnmatchcase(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:], is_folder)


def _locate_url(url: str) -> tuple[Any, list[str]]:
    """The object before the first wildcard, and the parts of the glob from there on."""
    from .remote_stores import locate_in_bucket, locate_on_hub
    from .remote_web import locate_on_web

    shown, scheme = without_secrets(url), url.partition("://")[0].lower()
    rest = list(dropwhile(lambda part: not has_magic(part), shown.split("/")[3:]))
    if not url.endswith(tail := "/".join(rest)):
        raise InputError(f"The glob {shown} has a query, which fits only one file. Give a list of URLs.")
    url, pattern = url.removesuffix(tail), list(filter(None, rest))
    if scheme == "hf":
        return locate_on_hub(url, deep=len(pattern) != 1 or "**" in pattern), pattern
    if scheme not in ("http", "https", "s3", "gs"):
        raise InputError(f"Cannot read {shown}. Give a path, or an s3://, gs://, hf:// or https:// URL.")
    return (locate_on_web if "http" in scheme else locate_in_bucket)(url), pattern


def _list_remote(folder: Any, above: tuple[str, ...]) -> list[Entry]:
    if len(above) > MAX_FOLDER_DEPTH:
        raise InputError(f"{folder} is over {MAX_FOLDER_DEPTH} folders deep. Look for a link in a circle.")
    return [(one.name, one, one.is_folder, reason) for one, reason in folder.list_children()]


@dataclass
class _Disk:
    """Lists local folders. What the kit wrote is not even noted, so that a rerun gives the same corpus."""

    workdir: Path
    repository: bool = False
    reasons: dict[Path, str] = field(default_factory=dict)
    ours: set[Path] = field(default_factory=set)

    def list_folder(self, folder: Path, above: tuple[str, ...]) -> list[Entry]:
        try:
            paths = {path.name: path for path in folder.iterdir()}
        except OSError as error:
            raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
        if self.repository and (not above or ".git" in paths):
            self.reasons |= dict.fromkeys(_ask_git(folder), "ignored by git")
        if paths.keys() & {MANIFEST, LEDGER} and (written := {folder / name for name in own_files(folder)}):
            users_data = (kind_of(path)[0] for path in {*paths.values()} - written if path.name[0] != ".")
            if folder / MANIFEST not in written or (read_manifest(folder) or {})["kind"] not in TEXT_KINDS:
                self.ours |= written
            elif above or any(users_data):
                self.reasons |= dict.fromkeys(written, "the kit's copy of a corpus")
        entries: list[Entry] = []
        for name, path in paths.items():
            is_folder, reason = path.is_dir(), self.reasons.get(path)
            if path in self.ours or (is_folder and path.resolve() == self.workdir):
                continue
            if not (is_folder or path.is_file()):
                reason = "a broken link or not a regular file"
            elif self.repository and path.is_symlink():
                reason = "hidden, or a link"
            elif is_folder and any(path.samefile(outer) for outer in path.parents[: len(above) + 1]):
                reason = "a link to a folder above"
            entries.append((name, path, is_folder, reason))
        return entries


def _ask_git(folder: Path) -> list[Path]:
    """The files and folders that git ignores. Outside a checkout, the `.gitignore` files decide."""

    def git(*words: str) -> subprocess.CompletedProcess[bytes]:
        # The checkout's own configuration could name a program to run as its monitor.
        return subprocess.run(["git", "-c", "core.fsmonitor=false", *words], cwd=folder, capture_output=True)

    question = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        answer = git(*question)
        if answer.returncode or answer.stdout.startswith(b"./\0"):  # or a checkout around it ignores it all
            with TemporaryDirectory() as empty:
                git("init", "--bare", empty)
                answer = git(f"--git-dir={empty}", "--work-tree=.", *question)
        answer.check_returncode()
    except (OSError, subprocess.CalledProcessError) as error:
        if any(folder.rglob(".gitignore")):
            raise InputError(f"git cannot say what it ignores in {folder} ({error}). Install git.") from None
        return []
    return [folder / os.fsdecode(name) for name in answer.stdout.split(b"\0") if name]
