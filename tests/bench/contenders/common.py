"""Makes what several suites start from."""

from pathlib import Path


def ingest(corpus, workdir):
    import tokenizer_kit as tk

    tk.ingest(corpus, workdir=workdir)


def train_default(corpus, workdir, vocab_size, saved):
    import tokenizer_kit as tk

    tk.train(tk.build_index(tk.ingest(corpus, workdir=workdir)), vocab_size=vocab_size).save(saved)


def write_ntrex(ntrex, folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    Path(folder).mkdir()
    small = Path(folder).name == "small"
    for path in Path(ntrex).glob("newstest*.eng.txt" if small else "newstest*.txt"):
        lines = path.read_text("utf-8-sig").splitlines()[: 1000 if small else None]
        pq.write_table(pa.table({"text": lines}), Path(folder, f"text{path.suffixes[-2]}.parquet"))
