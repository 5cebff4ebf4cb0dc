"""Machine code that Numba cached is reused until something in it changes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tokenizer_kit

FILES = {
    "__init__.py": "",
    "storage/arrays.py": "Array = object",
    "numbers.py": "STEP = 1\nSCALE = 1",
    "helper.py": "from .kernels import inlined\nfrom . import numbers\n"
    "@inlined\ndef add(x):\n    return x * numbers.SCALE + 10",
    "job.py": "from .helper import add\nfrom .kernels import kernel, mix\nfrom .numbers import STEP\n"
    "@kernel\ndef job(x):\n    return add(x) + STEP + mix(0)",
}


def test_a_kernel_is_recompiled_when_another_file_that_it_uses_changes(tmp_path):
    package = tmp_path / "kit"
    (package / "storage").mkdir(parents=True)
    for name in ("kernels.py", "compiling.py", "intrinsics.py", "console.py"):
        shutil.copy(Path(tokenizer_kit.__file__).with_name(name), package)
    for name, code in FILES.items():
        (package / name).write_text(code)

    def run():
        code = "from kit.job import job; print(job(1), len(job.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-Bc", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
        result, hits = map(int, done.stdout.split())
        assert done.stderr.count(b"is compiling") == 1 - hits
        return result, hits

    assert [run(), run()] == [(12, 0), (12, 1)]
    for name, old, new, expected in [
        ("kernels.py", "value ^ value >> 32", "value + 1000", 1012),
        ("helper.py", "+ 10", "+ 20", 1022),
        ("numbers.py", "STEP = 1", "STEP = 2", 1023),
        ("numbers.py", "SCALE = 1", "SCALE = 101", 1123),
    ]:
        (package / name).write_text((package / name).read_text().replace(old, new))
        assert run() == (expected, 0)
