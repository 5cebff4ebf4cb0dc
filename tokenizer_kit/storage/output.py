"""The user's own folders and files, written in one transaction and by one rule.

The rule: unless told to overwrite, a run replaces or removes a file only if it writes the same bytes again,
or if the file is unchanged since a run of the same settings or of the same notebook wrote it.

A run writes under `.unfinished/`, so earlier output stays whole until the new one is. It then lists the
renames that publish it, and makes them, the manifest's last. If it fails among them they are undone: at
once, or by the next run if this one was killed.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..errors import InputError, OptionError, StorageError
from .files import LOCK, atomic, holding, write_json, writing
from .manifests import MANIFEST, Manifest, file_record, matches, read_manifest, write_manifest

WORK = ".unfinished"
CHECKPOINT = "checkpoint.json"
MOVES = "moves.json"
LEDGER = ".written.json"  # in the form of a manifest: which notebook wrote which file of a folder
FIGURES = "figures.json"
_NOT_THE_USERS = {WORK, LOCK, LEDGER, FIGURES, ".DS_Store", ".ipynb_checkpoints", ".gitkeep", "lost+found"}
_KEPT_KINDS = ("pack", "retrieval", "export")  # costly or handed on, so not even their notebook replaces them
REPORTS = ("report.md", FIGURES)  # They describe the result beside them.
# Where a notebook with no `output_dir` saves, in the work directory.
_HOMES = {"tokenizer": "train", "evaluation": "evaluate", "probe-results": "probe", "sweep": "sweep"}
_HOMES |= {"adapted": "adapt", "adapted-model": "adapt"}

running = SimpleNamespace(notebook=None)  # The name of the notebook that this process runs.


def read_ledger(folder: Path) -> Manifest:
    """The size, checksum and notebook of each file that a notebook wrote in `folder`."""
    return (read_manifest(folder, LEDGER) or {}).get("files", {})


def own_files(folder: Path) -> set[str]:
    """The paths from `folder` of all that the kit has written there."""
    names = set()
    for name in (MANIFEST, LEDGER):
        with suppress(StorageError, OSError):
            if manifest := read_manifest(folder, name):
                names |= {name, *manifest["files"], *REPORTS}
    return names


def files_of(
    notebook: str, folder: Path, names: Iterable[str] = (), listed: Manifest | None = None
) -> Manifest:
    """The records of the files that `notebook` wrote in `folder`, as they were then.

    A folder of format 1 may have no ledger. A run wrote its figures last, so the reports and tables among
    `names` that are no newer are that run's. So are such files of a manifest, whose records `listed` has.
    """
    ledger, listed = read_ledger(folder), listed or {}
    own = {name: record for name, record in ledger.items() if record.get("notebook") == notebook}
    figures = [] if FIGURES in ledger else [folder / FIGURES]
    if not own and _HOMES.get(folder.name) == notebook:
        figures += folder.parent.glob(f"figures/{notebook}-*.json")
    known = [name for name in names if name in listed or name.endswith((*REPORTS, ".csv", ".parquet"))]
    there = [name for name in known if name not in ledger and (folder / name).is_file()]
    for path in figures if there else ():
        with suppress(OSError, ValueError, LookupError, TypeError):
            if json.loads(path.read_bytes())["notebook"] == notebook:
                older = [name for name in there if (folder / name).stat().st_mtime <= path.stat().st_mtime]
                own |= {name: listed.get(name) or file_record(folder / name) for name in older}
    return own


@dataclass(frozen=True)
class Output:
    """A claimed folder, the manifest of what it holds, and the empty folder `draft` to write in."""

    folder: Path
    kind: str | None
    earlier: Manifest | None
    draft: Path
    overwrite: bool
    notebook: str | None

    def present(self) -> set[str]:
        """The names in the folder, but for those that the kit, its notebooks or the system leave."""
        return {path.name for path in self.folder.iterdir()} - _NOT_THE_USERS

    def expect(self, settings: Mapping[str, Any]) -> None:
        """Refuse before long work what `publish` would refuse after it, and a folder of other files."""
        if self.earlier:
            old, new = self.earlier.get("settings", {}), json.loads(json.dumps(settings))
            changed = ", ".join(key for key in new | old if old.get(key) != new.get(key))
            listed = self.earlier["files"]
            self._guard(listed, {}, listed, not changed, f" (different: {changed})")
        elif not self.overwrite and (others := sorted(self.present() - read_ledger(self.folder).keys())):
            raise StorageError(
                f"{self.folder} holds other files ({', '.join(others):.80}). Choose an empty folder, or pass "
                "overwrite=True to write beside them and replace any that has the name of an output file."
            )

    def publish(
        self,
        content: Mapping[str, Any] | None = None,
        *,
        stale: Iterable[str] = (),
        grown: Mapping[Path, dict[str, Any]] | None = None,
    ) -> Manifest:
        """Put all that `draft` holds in the folder, with a manifest of `content` if there is any.

        An earlier result goes with its report, and so do the `stale` files. `grown` has the records of more
        files, which lose their last suffix.
        """
        folder, draft, manifest = self.folder, self.draft, Manifest()
        skipped = (LEDGER, MANIFEST) if self.kind else (LEDGER,)
        drafts = [path for path in draft.rglob("*") if path.is_file() and path.name not in skipped]
        paths = {path.relative_to(draft).as_posix(): path for path in drafts}
        new = {name: file_record(path) for name, path in paths.items()}
        for path, record in (grown or {}).items():
            paths[path.stem], new[path.stem] = path, record
        if self.kind:
            manifest = write_manifest(draft, self.kind, new, content or {})
            paths[MANIFEST], new[MANIFEST] = draft / MANIFEST, file_record(draft / MANIFEST)
        listed, free = Manifest(), set()
        for place in (name.removesuffix(MANIFEST) for name in new if Path(name).name == MANIFEST):
            old, coming = read_manifest(folder / place) or {}, read_manifest(draft / place) or {}
            listed |= {place + name: record for name, record in old.get("files", {}).items()}
            # The files that two manifests list decide. If those are equal, no entry may be lost.
            if old.get("files") != coming["files"] or _keys(old) <= _keys(coming):
                free.add(place + MANIFEST)
        going = {*new, *stale, *listed}
        again = "settings" in manifest and manifest["settings"] == (self.earlier or {}).get("settings")
        own = self._guard(going - free, new, listed, again)

        ledger = read_ledger(folder)
        if any(new.get(name) != record for name, record in listed.items()):
            going |= {name for name in REPORTS if matches(folder / name, ledger.get(name), own.get(name))}
        ledger = {name: ledger[name] for name in ledger.keys() - going}
        if self.notebook:  # Writing someone else's result again does not make it the notebook's.
            foreign = set() if self.overwrite else listed.keys() - own.keys()
            ledger |= {name: new[name] | {"notebook": self.notebook} for name in new.keys() - foreign}
        if ledger:
            write_manifest(draft, "ledger", ledger, {}, LEDGER)
            paths[LEDGER] = draft / LEDGER
        self._swap({*going, LEDGER}, paths)
        return manifest

    def _guard(
        self, names: Iterable[str], new: Manifest, listed: Manifest, again: bool, detail: str = ""
    ) -> Manifest:
        """Refuse to lose any of the files `names`. Returns the records of those that are this run's own."""
        own = dict(listed) if again else {}
        if self.notebook and self.kind not in _KEPT_KINDS:
            own |= files_of(self.notebook, self.folder, [*names, *REPORTS], listed)
        for name in () if self.overwrite else sorted(names):
            path = self.folder / name
            if (path.is_file() or path.is_symlink()) and not matches(path, new.get(name), own.get(name)):
                cause = "holds what this step did not write"
                if record := own.get(name) or listed.get(name):
                    changed = not matches(path, record)
                    cause = "was changed after it was written" if changed else f"is another result{detail}"
                raise StorageError(
                    f"{path} {cause}. Choose another folder, or pass overwrite=True to replace it."
                )
        return own

    def _swap(self, going: set[str], paths: Mapping[str, Path]) -> None:
        """Manifests go first and come last, so that a folder which is half done has none."""
        folder = self.folder
        if taken := [name for name in paths if (folder / name).is_dir()]:
            raise StorageError(f"{folder / taken[0]} is a folder. Move it, or choose another output folder.")
        order = sorted(going, key=lambda name: (Path(name).name != MANIFEST, name))
        old = [name for name in order if (folder / name).is_file()]
        moves = [(folder / name, self.draft / f".{number}.old") for number, name in enumerate(old)]
        moves += [(paths[name], folder / name) for name in reversed(order) if name in paths]
        if moves:
            listing = [[path.relative_to(folder).as_posix() for path in move] for move in moves]
            write_json(folder / WORK / MOVES, listing)
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
        for inner in sorted({parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (folder / inner).rmdir()


@contextmanager
def transaction(
    folder: Path,
    kind: str | None,
    *,
    overwrite: bool = False,
    replaces: Collection[str] = (),
    notebook: str | None = None,
) -> Iterator[Output]:
    """Wait for `folder` and claim it. Unless the block calls `publish`, the folder stays as it was.

    It may hold earlier output of `kind` or of the kinds in `replaces`. Any other manifest would be lost.
    With no `kind`, the files get no manifest, and may lie beside any result.
    """
    work, draft = folder / WORK, folder / WORK / "draft"
    with writing(folder.parent):
        existed = folder.exists()
    try:
        with holding(folder / LOCK), writing(folder):
            _roll_back(folder)
            earlier = read_manifest(folder) if kind else None
            if earlier and earlier["kind"] not in (kind, *replaces):
                raise StorageError(
                    f"{folder} holds the output of another step ({earlier['kind']}). Choose another folder."
                )
            resumable = not kind and (work / CHECKPOINT).exists()  # It is another step's.
            try:
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir(parents=True)
                yield Output(folder, kind, earlier, draft, overwrite, notebook or running.notebook)
                (work / MOVES).unlink(missing_ok=True)
            except BaseException as error:
                resumable = True  # Should rolling back fail too, `work` holds the earlier files.
                _roll_back(folder)
                bad_input = kind and isinstance(error, InputError | OptionError)
                resumable = (work / CHECKPOINT).exists() and not bad_input
                raise
            finally:
                if not resumable:
                    shutil.rmtree(work, ignore_errors=True)
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def publishing(folder: Path, notebook: str, *, overwrite: bool = False, add: bool = False) -> Iterator[Path]:
    """Yield an empty folder for any writers, and then publish all that they wrote in `folder`.

    Unless `add`, what `notebook` wrote there earlier is removed, if nobody has changed it.
    """
    with transaction(folder, None, overwrite=overwrite, notebook=notebook) as output:
        yield output.draft
        earlier = {} if add else files_of(notebook, folder)
        output.publish(stale=[name for name, record in earlier.items() if matches(folder / name, record)])


@contextmanager
def new_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path that becomes the user's file `path`."""
    if path.is_dir():
        raise OptionError(f"{path} is a folder. Name a file in it.")
    if running.notebook:
        with publishing(path.parent, running.notebook, overwrite=overwrite, add=True) as draft:
            yield draft / path.name
        return
    with atomic(path) as temporary:
        yield temporary
        if not overwrite and os.path.lexists(path) and not matches(path, file_record(temporary)):
            raise StorageError(f"{path} exists. Choose another name, or pass overwrite=True to replace it.")


def _keys(value: Any) -> set[tuple[str, ...]]:
    """The paths of keys in a JSON value."""
    items = value.items() if isinstance(value, dict) else ()
    return {(key, *path) for key, inner in items for path in [(), *_keys(inner)]}


def _roll_back(folder: Path) -> None:
    """Undo the renames of a run that did not get to the last. Every step can be repeated."""
    work = folder / WORK
    if not (work / MOVES).is_file():
        return
    try:
        moves = [(folder / one, folder / other) for one, other in json.loads((work / MOVES).read_bytes())]
        published = not moves[-1][0].exists()
        if not all(path.parent.resolve().is_relative_to(folder.resolve()) for move in moves for path in move):
            raise ValueError("a path leaves the folder")
    except (ValueError, TypeError, IndexError) as error:
        raise StorageError(f"{work / MOVES} is damaged ({error}). Remove {work} and run again.") from None
    if published:
        return shutil.rmtree(work)
    for source, target in reversed(moves):
        if not os.path.lexists(source) and os.path.lexists(target):
            target.replace(source)
    (work / MOVES).unlink()
