"""Fixtures of the decoder's tests."""

from pathlib import Path

import pytest


def download(name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "config.json")
        return Path(hub.snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.jinja"]))
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")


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
