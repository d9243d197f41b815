"""Fixtures of the Python package's tests. The `device` fixture of the folder above runs a test on every device."""

import os
import subprocess
import sys
from pathlib import Path

import metalloid
import numpy as np
import pytest


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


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


@pytest.fixture
def rng():
    return np.random.default_rng(6)


@pytest.fixture
def python(tmp_path):
    """Runs a new interpreter in an empty folder, with the package that is under test. Returns what it printed."""

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": os.path.dirname(metalloid.__path__[0])}
        result = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run
