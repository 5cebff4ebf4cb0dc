"""What all tests share: a work directory of their own, fixed seeds, and skips for absent data."""

import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
MAKERS = Path(__file__).resolve().parents[1] / "build" / "bench" / "environments" / "makers" / "installed.txt"

settings.register_profile(
    "kit", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("kit")


@cache
def why_no_hub():
    try:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        get_hf_file_metadata(hf_hub_url("openai-community/gpt2", "tokenizer.json"), timeout=5)
    except Exception as error:
        return f"the Hugging Face hub is not available ({type(error).__name__})"
    return None


def pytest_runtest_setup(item):
    needs_shared = item.get_closest_marker("shared") or "shared" in getattr(item, "fixturenames", ())
    if needs_shared and not SHARED.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    if item.get_closest_marker("hub") and (reason := why_no_hub()):
        pytest.skip(reason)
    for module in (module for marker in item.iter_markers("referee") for module in marker.args):
        if not find_spec(module):
            pytest.skip(f"{module} is not installed: run `make referees`")
    if item.get_closest_marker("makers") and not MAKERS.exists():
        pytest.skip("llama-models and mistral-common are not installed: run `make referees`")
    if item.get_closest_marker("llama_cpp") and not shutil.which("llama-tokenize"):
        pytest.skip("llama.cpp's llama-tokenize is not on PATH")


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def converter():
    """The path of llama.cpp's convert_hf_to_gguf.py."""
    from tests.referees.install import CONVERTER

    if not CONVERTER.exists():
        pytest.skip("llama.cpp's converter is not installed: run `make referees`")
    return CONVERTER


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A client of two worker processes, to pass as `scheduler`. A worker that dies is replaced."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # where its health routes listen
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session", autouse=True)
def _session_workdir(tmp_path_factory):
    """Keeps fixtures that outlive one test out of ./work as well."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKENIZER_KIT_WORKDIR", str(tmp_path_factory.mktemp("session-work")))
        yield


@pytest.fixture(autouse=True)
def _encode_stays_a_referee(monkeypatch):
    """Tests judge the kernels by `encode`, which in a loop would go over to them."""
    monkeypatch.setattr("tokenizer_kit.tokenizer.base._MANY_CALLS", float("inf"))


@pytest.fixture(autouse=True)
def _test_workdir(_session_workdir, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TOKENIZER_KIT_WORKDIR", str(tmp_path_factory.mktemp("work")))
