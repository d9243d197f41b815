"""Fixtures of the Python tests. METALLOID_BIN names the command to test; it is build/metalloid by default."""

import functools
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("METALLOID_BIN", ROOT / "build" / "metalloid")).resolve()
# The user's tuning database is neither read nor written.
os.environ["METALLOID_TUNING_DB"] = "off"


@functools.cache
def device_ids():
    listing = subprocess.run([BINARY, "devices", "--json"], check=True, capture_output=True).stdout
    return [device["id"] for device in json.loads(listing)]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        # The other files need our own compiler: its native dialect, its logging or its assertions.
        any_compiler = metafunc.module.__name__ in ("test_arguments", "test_run")
        metafunc.parametrize("device", [each for each in device_ids() if any_compiler or "metal" not in each])


class Cli:
    """Runs the command line. Arguments are one string, split as a shell would."""

    def __init__(self, device):
        self.device = device

    def __call__(self, arguments, status=0, **options):
        command = [BINARY, *shlex.split(arguments)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120, **options)
        assert status in (None, result.returncode), result.stderr
        return result

    def source(self, text, name="k.metal"):
        """Writes a file that starts with the two usual lines."""
        Path(name).write_text("#include <metal_stdlib>\nusing namespace metal;\n" + text)

    def run(self, arguments, status=0, **options):
        return self(f"run k.metal --device {self.device} {arguments}", status, **options)

    def values(self, arguments):
        """The printed outputs of a run, by name."""
        report = json.loads(self.run(f"{arguments} --json").stdout)
        return {name: output["values"] for name, output in report["outputs"].items()}

    def refusal(self, arguments, status=2):
        """The message of a run that must not succeed."""
        result = self.run(arguments, status)
        assert result.stdout == ""
        return result.stderr

    def copy_kernel(self, element):
        self.source(
            f"kernel void copy(device const {element}* x, device {element}* y, uint i [[thread_position_in_grid]])"
            " { y[i] = x[i]; }"
        )


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def binary():
    return BINARY


@pytest.fixture
def cli(tmp_path, tmp_path_factory, monkeypatch):
    """The command line in an empty folder. Its runs are on the CPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("METALLOID_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    return Cli("cpu")


@pytest.fixture
def anywhere(cli, device):
    """The same, once for each device present."""
    return Cli(device)
