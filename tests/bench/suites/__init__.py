"""One module per suite, found by its name. Each has `run(bench: Bench) -> None`.

To add a suite:

1. Write `tests/bench/suites/NAME.py` with a function `run(bench)`. The file's name is the suite's name.
2. Put the functions that run in other processes in `tests/bench/contenders/NAME.py`.
3. Pin the peers in a dependency group. `group_python(GROUP)` installs it and gives the Python for a `Task`.
4. Time the contenders with `bench.race`, print with `bench.say`, and pass the targets to `bench.judge`.

`bench.ingested()` gives the `corpus` and `workdir` for a task, and `bench.default_model()` the default
model's folder. `bench.inputs()` adds a small and an untuned input, whose figures go in a `report.Across`.
`with timed():` times a part of a task, and `bench.race(contenders, once=[NAME])` runs a slow peer only once.

The corpus and the model are made on first use and shared by all suites of an invocation. Time no stage in
that work directory, since it would find its result there in the second round.
"""
