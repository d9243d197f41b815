"""Fixtures of the decoder's tests."""

from pathlib import Path

import pytest


def download(name):
    hub = pytest.importorskip("huggingface_hub")
    # A download would retry for minutes where there is no network. This asks once.
    failure = None
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=5)
    except Exception as error:  # The errors of the HTTP library have no common base.
        failure = type(error).__name__
    if failure and not isinstance(hub.try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"{name} cannot be downloaded: {failure}")
    patterns = ["*.json", "*.safetensors", "*.jinja"]
    return Path(hub.snapshot_download(name, allow_patterns=patterns, local_files_only=bool(failure)))


@pytest.fixture(scope="session")
def published():
    """Gives the folder of a model of that name, or skips."""
    return download


@pytest.fixture(scope="session")
def smollm():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(params=["own", pytest.param("gpu_forms", marks=pytest.mark.slow)])
def either_kernels(request, monkeypatch):
    """Runs a test again with the kernels that a GPU would use, so that a machine with none tests them too."""
    monkeypatch.setenv("METALLOID_LLM_GPU_KERNELS", str(int(request.param != "own")))
