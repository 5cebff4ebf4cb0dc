"""Takes a trained model to a GGUF: llama.cpp's converter writes the weights, and the kit the vocabulary."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..storage.output import new_file
from ..tokenizer.loading.load import load
from . import converter_hook
from .for_llama_cpp import Gguf
from .writer import choose_writers


def convert_model(
    model: Path, path: Path, converter: Path, tokenizer: str | None, lenient: bool, overwrite: bool
) -> None:
    """The converter alone knows no new byte-level vocabulary, and ranks merges only from a `.model`."""
    if not (script := converter / "convert_hf_to_gguf.py" if converter.is_dir() else converter).is_file():
        raise InputError(f"There is no {script}. Give the folder of llama.cpp's source as --converter.")
    tok = load(tokenizer or model)
    own = load(model / "tokenizer.json") if (model / "tokenizer.json").is_file() else tok
    if own.pieces != tok.pieces:
        raise InputError(f"{tokenizer} has other pieces than the tokenizer in {model}. Give the model's own.")
    settings = replace(tok.settings, chat_template=own.settings.chat_template or tok.settings.chat_template)
    writer = next(choose_writers(tok, settings, model, [Gguf.consumer]), None)
    if not isinstance(writer, Gguf):
        raise InputError("A GGUF needs byte-level BPE, or a BPE's .model. Give the export as --tokenizer.")
    if obstacle := next(writer.obstacles(), None):
        raise InputError(f"This tokenizer has no GGUF: {obstacle}.")
    if not lenient and (flaw := next(writer.flaws(), None)):
        raise InputError(f"No GGUF was written: {flaw}. Pass --allow-differences to write it anyway.")
    fields = json.dumps(writer.fields()).encode()
    with new_file(path, overwrite=overwrite) as draft:
        command = [sys.executable, "-P", converter_hook.__file__, script.parent, model, "--outfile", draft]
        done = subprocess.run(list(map(str, command)), input=fields, capture_output=True)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"llama.cpp's converter failed on {model}: {cause:.500}")
