"""The benchmark: `python -m tests.bench --help`. Each suite's docstring has its own method.

Corpus. The reference corpus is about 210 MB of text from Debian packages, stored as Parquet: technical
English, a dictionary, Go, Rust, and prose in 26 languages. `tests/bench/corpus.py` builds it once into
`build/bench/corpus/`. It needs `apt-get` and the packages of Debian 12; elsewhere, pass `--corpus`. Some
suites read NTREX-128 (Federmann, Kocmi and Xin, CC BY-SA 4.0), news in 16 languages, from
`../shared/data/ntrex`, and leave those parts out without it.

Peers. Their versions are pinned in the dependency groups of `pyproject.toml`. A suite installs the groups
that it needs, each into its own virtual environment under `build/bench/environments/`. tokensim and toks
claim to match gigatoken, and are not raced: PyPI lacks the first, and its toks is another program.

Runs. Each run is a new process, and only one runs at a time. The contenders take turns, round after round, so
that a slow spell of the machine hits them alike. All get the cores that the benchmark itself may use: on
Linux, `taskset -c 0,1 make bench` gives them two. Input files were just read or written, so they are in the
page cache if they fit.

Time is the median wall time from the start of the process to its exit, unless a suite says otherwise. For
every contender it includes Python's start-up, imports, reading the input and writing the model. The kit's
modules are byte-compiled first, as an installed package's are.

Peak memory is the highest of all runs. A run's peak is the resident memory of the process and its
descendants, summed every 50 ms, or on Linux the kernel's exact high-water mark for the main process if that
is higher. Resident memory includes mapped files. A MB is 1,000,000 bytes.

Compilation. Numba compiles the kit's kernels on first use and caches them. In the training suite, the kit
runs once with an empty `NUMBA_CACHE_DIR` before the rounds. That run's excess over the median is reported as
the compile time, and the timed runs load from the cache that it filled.

The tables are printed as Markdown, and every run is saved as JSON in `build/bench/results/`. The targets are
set for 32,000 pieces on the reference corpus. A missed one is marked in its table and does not change the
exit status. A contender that fails stops the benchmark.
"""
