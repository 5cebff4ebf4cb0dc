"""llama.cpp's own `llama_detokenize`, which none of its programs offers for a file without weights."""

import ctypes
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path


def tokenize(path, text, *flags):
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable", *flags]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def detokenize(path, ids):
    """In a process of its own, since the library aborts on what it cannot read."""
    command = [sys.executable, "-P", __file__, path, *map(str, ids)]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def model_parameters(header):
    """The fields differ between releases, so they are read from the header."""
    body = re.sub("//.*", "", re.search(r"struct llama_model_params {(.*?)};", header, re.S)[1])
    kinds = {"bool": ctypes.c_bool, "int32_t": ctypes.c_int32, "enum": ctypes.c_int}
    fields = [line.split() for line in body.split(";")[:-1]]
    fields = [(words[-1], kinds.get(words[0], ctypes.c_void_p)) for words in fields]
    return type("Parameters", (ctypes.Structure,), {"_fields_": fields})


if __name__ == "__main__":
    prefix = Path(shutil.which("llama-tokenize")).resolve().parents[1]
    library = ctypes.CDLL(str(next(prefix.glob("lib/libllama.*"))))
    library.llama_model_default_params.restype = model_parameters((prefix / "include/llama.h").read_text())
    library.llama_model_load_from_file.restype = library.llama_model_get_vocab.restype = ctypes.c_void_p
    parameters = library.llama_model_default_params()
    parameters.vocab_only = True
    model = library.llama_model_load_from_file(sys.argv[1].encode(), parameters)
    vocab = ctypes.c_void_p(library.llama_model_get_vocab(ctypes.c_void_p(model)))
    ids = (ctypes.c_int32 * len(sys.argv[2:]))(*map(int, sys.argv[2:]))
    text = ctypes.create_string_buffer(1 << 20)
    size = library.llama_detokenize(vocab, ids, len(ids), text, len(text), False, False)
    sys.stdout.buffer.write(text.raw[:size])
