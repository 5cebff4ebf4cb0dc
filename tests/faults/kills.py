"""Kills each stage at seeded random moments, runs it again, and compares the result with a clean run's."""

import argparse
import random
import select
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path

from tests.faults.jobs import JOBS, THREADS, Worker, contents, counting, make_inputs, new_home, run


@dataclass
class Kill:
    job: str
    steps: int  # of a clean run
    done: int  # before the kill
    repeated: int
    same: bool

    @property
    def passed(self):
        """Each thread may have one step under way.

        `ingest` records a file's shards in order, and each thread may be two ahead. The larger of the two
        files gets all threads, while the other is read beside it.
        """
        return self.same and self.repeated <= (2 * THREADS + 1 if self.job == "ingest" else THREADS)


def kills(jobs, inputs, folder, seed):
    """Yield a `Kill` for each of `jobs`. A moment that comes after the job's end is drawn again."""
    numbers, references = count(), {}

    def fresh(job):
        home = new_home(job, inputs, folder / str(next(numbers)))
        (tally := home.with_suffix(".tally")).touch()
        return home, tally

    def finish(job, home, tally):
        with counting(tally):
            run(job, inputs, home)
        found = contents(home)
        shutil.rmtree(home)
        return found, tally.stat().st_size

    for number, job in enumerate(jobs):
        if job not in references:
            references[job] = finish(job, *fresh(job))
        expected, steps = references[job]
        home, tally = _killed_run(job, inputs, fresh, random.Random(f"{seed} {number}"))
        done = tally.stat().st_size
        found, total = finish(job, home, tally)
        yield Kill(job, steps, done, total - steps, found == expected)


def _killed_run(job, inputs, fresh, generator):
    while True:
        with Worker(inputs) as worker:
            # A first run imports all and loads the kernels, and a second tells how long the work takes.
            delay, seconds = None, []
            while True:
                home, tally = fresh(job)
                worker.send(job, home, tally=str(tally))
                _expect(worker, "started")
                started = time.perf_counter()
                if not select.select([worker.stdout], [], [], delay)[0]:
                    break
                _expect(worker, "done")
                seconds.append(time.perf_counter() - started)
                shutil.rmtree(home)
                delay = generator.random() * seconds[-1] if len(seconds) > 1 else None
            worker.kill()
            if not worker.answer():
                return home, tally


def _expect(worker, expected):
    if (answer := worker.answer()) != expected:
        raise RuntimeError(f"The worker failed: {answer or 'it ended'}")


def table(results):
    lines = [
        "| stage | kills | same bytes | steps in a run | steps done at the kill | most steps repeated |",
        "|---|---:|---:|---:|---:|---:|",
    ]
    for job in dict.fromkeys(kill.job for kill in results):
        some = [kill for kill in results if kill.job == job]
        done, same = [kill.done for kill in some], sum(kill.same for kill in some)
        cells = [job, len(some), same, some[0].steps, f"{min(done)} to {max(done)}"]
        lines.append(f"| {' | '.join(map(str, cells))} | {max(kill.repeated for kill in some)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stage", action="append", choices=JOBS, help="default: all, in turn")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inputs = make_inputs(Path(folder, "inputs"), 4000)
        jobs = islice(cycle(options.stage or JOBS), options.kills)
        results = []
        for kill in kills(jobs, inputs, Path(folder), options.seed):
            results.append(kill)
            print(f"{len(results)} of {options.kills}: {kill}", file=sys.stderr)
    passed = sum(kill.passed for kill in results)
    print(f"{table(results)}\n\n{passed} of {len(results)} reruns passed, on {THREADS} threads.")
    return passed < len(results)


if __name__ == "__main__":
    sys.exit(main())
