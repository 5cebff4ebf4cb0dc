"""Asks llama.cpp for ids, for text and for replies."""

import ctypes
import json
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import requests


def tokenize(path, text, *flags):
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable", *flags]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def detokenize(path, ids):
    """No program offers this for a file without weights. The library aborts on what it cannot read."""
    command = [sys.executable, "-P", __file__, path, *map(str, ids)]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def replies(path, questions):
    """Each greedy reply and why it ended. `llama-completion` can exit before it has printed all of one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", path, "--jinja", "-t", "1", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as server, requests.Session() as client:
        client.trust_env, address, deadline = False, f"http://127.0.0.1:{port}", time.monotonic() + 60
        try:
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(requests.ConnectionError):
                    if client.get(f"{address}/health", timeout=60).ok:
                        break
                time.sleep(0.05)
            asked = ({"messages": [one], "temperature": 0, "max_tokens": 60} for one in questions)
            answers = (client.post(f"{address}/v1/chat/completions", json=one, timeout=60) for one in asked)
            choices = [answer.json()["choices"][0] for answer in answers]
        finally:
            server.kill()
    return [(choice["message"]["content"], choice["finish_reason"]) for choice in choices]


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
