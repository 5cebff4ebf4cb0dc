"""The child process that runs sentencepiece's trainer, in which a failed check ends the process.

Run as a script on a folder that holds `job.json` and `texts.jsonl`; writes `trained.model` there.
"""

import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from sentencepiece import SentencePieceTrainer

# The trainer skips long sentences and is slow on long words. Cut before a space wherever there is one.
_SENTENCE = re.compile(r".{1,1000}(?=\u2581|\Z)|.{1,200}", re.DOTALL)


def _sentences(path: Path, cuts: str, guard: str) -> Iterator[str]:
    split = re.compile(cuts).split
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            for part in split(json.loads(line)):
                for sentence in _SENTENCE.findall(part):
                    # The trainer strips line ends from the end of a sentence.
                    yield sentence + guard if sentence[-1] in "\r\n" else sentence


def _end_with_parent() -> None:
    """Standard input closes when the parent dies, even if it was killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    threading.Thread(target=_end_with_parent, daemon=True).start()
    job = json.loads((folder / "job.json").read_bytes())
    sentences = _sentences(folder / "texts.jsonl", job["cuts"], job["guard"])
    with (folder / "trained.model").open("wb") as model:
        SentencePieceTrainer.Train(sentence_iterator=sentences, model_writer=model, **job["options"])
