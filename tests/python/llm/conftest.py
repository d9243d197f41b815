"""Fixtures of the decoder's tests."""

import pytest


@pytest.fixture(params=["own", pytest.param("gpu_forms", marks=pytest.mark.slow)])
def either_kernels(request, monkeypatch):
    """Runs a test again with the kernels that a GPU would use, so that a machine with none tests them too."""
    monkeypatch.setenv("METALLOID_LLM_GPU_KERNELS", str(int(request.param != "own")))
