"""Kernels compile for other processors too, and their machine code is reused until it changes."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numba
from llvmlite import binding
from numba import njit

import tokenizer_kit
from tokenizer_kit import intrinsics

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

    # Another release's cache may name a class that has moved since.
    for index in tmp_path.glob("cache/**/*.nbi"):
        index.write_bytes(pickle.dumps(numba.__version__) + b"ckit.moved\nTables\n.")
    assert [run(), run()] == [(1123, 0), (1123, 1)]


def test_every_intrinsic_compiles_for_arm():
    @njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def use_all(data, words, at):
        intrinsics.prefetch(data, at)
        intrinsics.copy_chunk(data, at, data, 0)
        intrinsics.copy8_plus(words, at, at, words, 0)
        intrinsics.unpack20(intrinsics.load8(data, at), words, at)
        return intrinsics.lowest64(words, at)

    ours = {name for name, value in vars(intrinsics).items() if hasattr(value, "_defn")}
    assert ours - {"leading_zeros", "trailing_zeros"} <= set(use_all.py_func.__code__.co_names)
    use_all.compile("(uint8[::1], int32[::1], int64)")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=2)
    module = binding.parse_assembly(use_all.inspect_llvm(use_all.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert {"prfm", "umin"} <= set(machine.emit_assembly(module).split())
