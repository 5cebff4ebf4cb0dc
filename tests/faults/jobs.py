"""Each stage that stores something, as a job on generated text in a folder of its own.

`python -m tests.faults.jobs INPUTS` is a worker that runs the jobs named on its standard input.
"""

import json
import shutil
import subprocess
import sys
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq

import tokenizer_kit as tk
from tests.texts import prose

ROOT = Path(__file__).resolve().parents[2]
THREADS = 2
PACKS = {
    "pack": {},
    "pack, llmc": {"format": "llmc"},
    "pack, shuffled": {"format": "parquet", "sequence_length": 64, "packing": "best_fit", "shuffle_seed": 1},
}
JOBS = ["ingest", "clean", "index", "train", "train, unigram", "export", *PACKS, "pack_retrieval"]
SHARDS = 4  # of each of the two files


def make_inputs(folder, documents):
    """The input files, and in `start` a work directory with all that a job takes from earlier stages."""
    texts = prose(0, documents, words=10 * documents)
    texts += [*texts[::20], *(f"{text} more" for text in texts[5::20])]
    (folder / "text").mkdir(parents=True)
    for number in range(2):
        pq.write_table(pa.table({"text": texts[number::2]}), folder / "text" / f"{number}.parquet")
    rows = [f"{number}\t{' '.join(text.split())}\n" for number, text in enumerate(texts)]
    (folder / "passages.tsv").write_text("".join(rows))
    (folder / "queries.tsv").write_text("".join(rows[:20]))
    (folder / "qrels.tsv").write_text("".join(f"{number}\t0\t{number}\t1\n" for number in range(20)))
    with _small_parts(folder):
        prepare("train", folder, folder / "start")().save(folder / "tokenizer")
    shutil.rmtree(folder / "start" / "work" / "model")
    return folder


def new_home(job, inputs, home):
    """A folder in which `job` has yet to run."""
    if job in ("ingest", "pack_retrieval"):
        home.mkdir()
    else:
        skipped = ["locks"] if job.startswith("train") else ["locks", "index"]
        shutil.copytree(inputs / "start", home, ignore=shutil.ignore_patterns(*skipped))
    return home


def prepare(job, inputs, home):
    """Open what `job` needs, and return the call that does its work."""
    work, out, shared = home / "work", home / "out", {"threads": THREADS}
    if job == "pack_retrieval":
        files = {role: {"dev": inputs / f"{role}.tsv"} for role in ("queries", "qrels")}
        tok = tk.load(inputs / "tokenizer")
        return partial(tk.pack_retrieval, tok, out, passages=inputs / "passages.tsv", **files, **shared)
    ingest = partial(
        tk.ingest, inputs / "text", workdir=work, held_out=0.1, shard_bytes=_shard_bytes(inputs), **shared
    )
    if job == "ingest":
        return ingest
    corpus = ingest()
    if job == "clean":
        return partial(tk.clean, corpus, dedup="near", **shared)
    if job == "index":
        return partial(tk.build_index, corpus, **shared)
    if job.startswith("train"):
        options = {"model_type": "unigram", "sample_bytes": 20_000} if "unigram" in job else {}
        return partial(tk.train, tk.build_index(corpus, **shared), vocab_size=600, **options, **shared)
    tok = tk.load(inputs / "tokenizer")
    if job == "export":
        return partial(tk.export, tok, out, corpus=corpus, overwrite=True)
    return partial(tk.pack, tok, corpus, out, **PACKS[job], **shared)


def run(job, inputs, home, before=lambda: None):
    with _small_parts(inputs), warnings.catch_warnings(action="ignore", category=tk.KitWarning):
        work = prepare(job, inputs, home)
        before()
        return work()


def contents(home):
    """Every stored byte, but for the log, the locks and the remembered hashes of the inputs."""
    paths = {path.relative_to(home): path for path in home.rglob("*") if path.is_file()}
    ignored = {"log.txt", "locks", "hashes"}
    return {name.as_posix(): path.read_bytes() for name, path in paths.items() if not ignored & {*name.parts}}


def _shard_bytes(inputs):
    return (inputs / "passages.tsv").stat().st_size // (2 * SHARDS)


@contextmanager
def _small_parts(inputs):
    """So that a small corpus takes several tasks and checkpoints."""
    size = _shard_bytes(inputs)
    constants = {
        "corpus.indexing.index.TASK_BYTES": size // 2,
        "packing.building.TASK_BYTES": size // 2,
        "packing.flat.BLOCK_TOKENS": size,
        "retrieval.pack.BLOCK_TOKENS": size // 4,
        "retrieval.pack.CHECKPOINT_BYTES": 1,
    }
    with ExitStack() as stack:
        for name, value in constants.items():
            stack.enter_context(patch(f"tokenizer_kit.{name}", value))
        yield


class Worker(subprocess.Popen):
    """A process that runs jobs. It answers "started" as the work begins, and then "done" or the error."""

    def __init__(self, inputs, prefix=()):
        command = [*prefix, sys.executable, "-m", "tests.faults.jobs", inputs]
        super().__init__(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def send(self, job, home, **options):
        self.stdin.write(json.dumps([job, str(home), options]).encode() + b"\n")

    def answer(self):
        return self.stdout.readline().decode().strip()

    def outcome(self):
        return self.answer() if (first := self.answer()) == "started" else first


@contextmanager
def counting(tally):
    """Append a byte to the file `tally` as each shard, part or checkpoint of packed output is completed."""
    replace = Path.replace

    def counted(source, target):
        checkpoint = target.parts[-2:] == (".unfinished", "checkpoint.json")
        if checkpoint or (target.suffix in (".parquet", ".npy", ".model") and "work" in target.parts[-5:]):
            with open(tally, "ab") as file:  # noqa: PTH123
                file.write(b".")
        return replace(source, target)

    with patch.object(Path, "replace", counted):
        yield


@contextmanager
def file_limit(size):
    """The system refuses to let any file grow past `size`, as a full disk or a quota does."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def _serve(inputs):
    for line in sys.stdin:
        job, home, options = json.loads(line)
        try:
            with ExitStack() as stack:
                if "tally" in options:
                    stack.enter_context(counting(options["tally"]))
                if "file_limit" in options:
                    stack.enter_context(file_limit(options["file_limit"]))
                run(job, inputs, Path(home), partial(print, "started", flush=True))
            print("done", flush=True)
        except Exception as error:
            print(type(error).__name__, *str(error).split(), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
