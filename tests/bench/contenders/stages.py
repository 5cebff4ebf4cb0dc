"""The stages on other shapes of input, what of them is serial, and the notebook around them."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from ..stopwatch import timed
from .calls import as_arrow, cores_of, read_texts, take_turns

SAMPLES_A_SECOND = 500
SAMPLED_SECONDS = 3


def write_files(texts, folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    documents = read_texts(texts)
    lines = [line for text in documents for line in text.split("\n") if line.strip()]
    if len(lines) == len(documents):
        documents = ["\n".join(lines[start : start + 50]) for start in range(0, len(lines), 50)]
    for name, rows in {"short": lines, "long": documents}.items():
        with Path(folder, f"{name}.jsonl").open("w", encoding="utf-8") as file:
            for number, text in enumerate(rows):
                print(json.dumps({"id": number, "text": text}, ensure_ascii=False), file=file)
    with Path(folder, "short.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(lines)])
    Path(folder, "long.txt").write_text("\n".join(documents), "utf-8")
    pq.write_table(pa.table({"text": documents}), Path(folder, "long.parquet"))


def anew(workdir, *stages):
    for stage in stages or [""]:
        shutil.rmtree(Path(workdir, stage), ignore_errors=True)
    return workdir


def short_rows(files, runs):
    import pyarrow.json

    import tokenizer_kit as tk

    short, long, work = (Path(files, name) for name in ("short.jsonl", "long.jsonl", "work"))
    homes = (work / str(number) for number in range(99))
    times = take_turns(
        runs,
        ingest=lambda: tk.ingest(short, workdir=next(homes)),
        arrow=lambda: pyarrow.json.read_json(short),
    )
    corpora = {
        path: [tk.ingest(path, workdir=next(homes)) for _ in range(runs + 1)] for path in (short, long)
    }
    times |= take_turns(
        runs, short=lambda: tk.clean(corpora[short].pop()), long=lambda: tk.clean(corpora[long].pop())
    )
    anew(work)
    return times


def cores(path, runs):
    import tokenizer_kit as tk

    found = []
    for _ in range(runs + 1):
        work = anew(Path(path).with_name("work"))
        found.append(cores_of(lambda work=work: tk.ingest(path, workdir=work)))
    return median(found[1:])


def serial_share(call, corpus, texts, model, spy, folder):
    """The calling thread's processor time, and the time that others hold the GIL, over all processor time."""
    import tokenizer_kit as tk

    work, samples = Path(folder, "work"), Path(folder, "samples")
    tok, ingested, strings = tk.load(model), tk.ingest(corpus, workdir=work), read_texts(texts)
    batch = as_arrow(strings)
    run = {
        "encode_batch": lambda: tok.encode_batch(batch),
        "encode_batch of a list": lambda: tok.encode_batch(strings),
        "ingest": lambda: tk.ingest(corpus, workdir=work / "out"),
        "clean": lambda: tk.clean(ingested),
        "build_index": lambda: tk.build_index(ingested),
        "pack": lambda: tk.pack(tok, ingested, work / "out"),
    }[call]
    run()
    command = [spy, "record", "--pid", str(os.getpid()), "--gil", "--threads", "--nonblocking"]
    command += ["--rate", str(SAMPLES_A_SECOND), "--format", "speedscope", "--output", samples]
    own = total = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sampler:
        sampler.stdout.readline()
        end = time.monotonic() + SAMPLED_SECONDS
        while time.monotonic() < end:
            anew(work, "out", "screened", "verdicts", "cleaned", "index")
            own, total = own - time.thread_time(), total - time.process_time()
            result = run()
            own, total = own + time.thread_time(), total + time.process_time()
            del result
        sampler.send_signal(signal.SIGINT)
        sampler.communicate()
    # JSON, since a name that is sampled while it changes can hold any character, a line end too.
    threads = json.loads(samples.read_text("utf-8", "replace"))["profiles"]
    held = sum(len(thread["samples"]) for thread in threads if "MainThread" not in thread["name"])
    return (own + held / SAMPLES_A_SECOND) / total


def notebook(corpus, vocab_size, folder):
    options = {"source": corpus, "workdir": folder, "vocab_size": str(vocab_size)}
    command = [sys.executable, "-m", "papermill", "notebooks/train.ipynb", Path(folder, "out.ipynb")]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with timed():
        given = [word for option in options.items() for word in ("-p", *option)]
        subprocess.run([*command, *given], env=environment, check=True)


def script(corpus, vocab_size, evaluate, folder):
    """Returns the seconds up to the saved model, and those of the evaluations that train.ipynb makes."""
    start = time.perf_counter()
    import tokenizer_kit as tk

    ingested = tk.ingest(corpus, workdir=folder)
    tok = tk.train(tk.build_index(ingested), vocab_size=vocab_size)
    tok.save(Path(folder, "saved"))
    trained = time.perf_counter()
    for split in ("held_out", "all") * evaluate:
        tk.evaluate(tok, ingested, split=split, max_bytes=20_000_000)
    return trained - start, time.perf_counter() - trained
