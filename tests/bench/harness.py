"""What a suite is given: the settings, a scratch folder, and ways to run contenders and report on them."""

import shutil
import sys
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from .contenders import common
from .contenders.encoding import write_texts
from .install import NTREX
from .measure import Run, Task, measure
from .report import Across, Summary, Target, summarize, table, target_table


@dataclass(frozen=True)
class Contender:
    """A timed task, and an untimed one that runs before it each time. Both are given `folder`.

    The folder is emptied before each round, and afterwards holds what the last round wrote.
    """

    folder: Path
    task: Task
    before: Task | None = None


@dataclass
class Bench:
    """`scratch` lasts for one suite, and `shared` for all the suites of an invocation."""

    corpus: Path
    runs: int
    vocab_size: int
    threads: int
    scratch: Path
    shared: Path
    results: dict[str, Any] = field(default_factory=dict)
    name: str = "corpus"

    def run(self, label: str, task: Task) -> Run:
        """Run a task once, and keep the raw result under `label`."""
        label = label if self.name == "corpus" else f"{label} ({self.name})"
        run = measure(task, {"NUMBA_CACHE_DIR": str(self.shared / "numba")})
        print(f"  {label}: {run.seconds:.2f} s, {run.peak_bytes / 1e6:,.0f} MB", file=sys.stderr)
        self.results.setdefault("runs", {}).setdefault(label, []).append(asdict(run))
        return run

    def ingested(self) -> dict[str, Path]:
        """Arguments for a task, in which `tk.ingest(corpus, workdir=workdir)` then returns at once."""
        arguments = {"corpus": self.corpus, "workdir": self.shared / f"work-{self.name}"}
        if not arguments["workdir"].exists():
            self.run("untimed, ingest", Task(common.ingest, arguments))
        return arguments

    def inputs(self) -> dict[str, "Bench"]:
        """This bench; one on NTREX, where a line is a document; and one on 1,000 of its English lines."""
        found = {"corpus": self}
        for name, pieces in {"NTREX": 16_000, "small": 2_000}.items() if NTREX.is_dir() else ():
            if not (folder := self.shared / name).exists():
                self.run(f"untimed, {name}", Task(common.write_ntrex, {"ntrex": NTREX, "folder": folder}))
            found[name] = replace(self, corpus=folder, name=name, vocab_size=min(pieces, self.vocab_size))
        return found

    def texts(self) -> Path:
        """A file with all documents, for `read_stream`."""
        if not (texts := self.shared / f"texts-{self.name}").exists():
            self.run("untimed, the texts", Task(write_texts, {**self.ingested(), "texts": texts}))
        return texts

    def default_model(self) -> Path:
        """The saved folder of the default tokenizer, trained on the corpus."""
        saved = self.shared / f"default-model-{self.name}"
        if not saved.exists():
            arguments = {**self.ingested(), "vocab_size": self.vocab_size, "saved": saved}
            self.run("untimed, default model", Task(common.train_default, arguments))
        return saved

    def run_contender(self, label: str, contender: Contender) -> Run:
        def in_folder(task: Task) -> Task:
            return replace(task, arguments={**task.arguments, "folder": contender.folder})

        shutil.rmtree(contender.folder, ignore_errors=True)
        contender.folder.mkdir(parents=True)
        if contender.before:
            self.run(f"untimed, before {label}", in_folder(contender.before))
        return self.run(label, in_folder(contender.task))

    def run_uncompiled(self, contender: Contender) -> Run:
        """Run with an empty Numba cache, which this fills for the runs that follow."""
        shutil.rmtree(self.shared / "numba", ignore_errors=True)
        return self.run_contender("first run, empty Numba cache", contender)

    def race(self, contenders: dict[str, Contender], *, once: Collection[str] = ()) -> dict[str, Summary]:
        """Run all contenders in turn, `runs` times over, so that a slow spell hits them alike.

        Those named in `once` are too slow to repeat, and run in the first round only.
        """
        runs: dict[str, list[Run]] = {name: [] for name in contenders}
        for number in range(self.runs):
            print(f"Round {number + 1} of {self.runs}", file=sys.stderr)
            for name, contender in contenders.items():
                if number == 0 or name not in once:
                    runs[name].append(self.run_contender(name, contender))
        return {name: summarize(own) for name, own in runs.items()}

    def say(self, markdown: str) -> None:
        print(markdown, end="\n\n", flush=True)

    def judge_across(self, rows: Across, targets: Collection[Target] = ()) -> None:
        self.results["across"] = rows
        cells = ([measure, *(f"{value:.2f}" for value in values)] for measure, values in rows.items())
        self.say(table(["measure", *self.inputs()], cells))
        self.judge([*rows.targets, *targets])

    def judge(self, targets: list[Target]) -> None:
        self.results["targets"] = [{**asdict(target), "met": target.met} for target in targets]
        self.say(target_table(targets))
