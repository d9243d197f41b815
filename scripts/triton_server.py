"""Serves a model repository on the loopback address, with the server of `scripts/setup triton` and build/'s backend.

Arguments after the repository go to the server.
"""

import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEEL = ROOT / ".deps/triton/server"
SERVER = WHEEL / "pytriton/tritonserver"
BACKEND = ROOT / "build/libtriton_metalloid.so"
HOST = "127.0.0.1"
ENDPOINTS = ("http", "grpc", "metrics")


def free_ports() -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in ENDPOINTS]


def link_backends(folder: Path) -> Path:
    """Ours, and the Python backend for this interpreter."""
    stub = SERVER / "python_backend_stubs" / sysconfig.get_python_version() / "triton_python_backend_stub"
    for name, files in [("metalloid", [BACKEND]), ("python", [stub, *SERVER.glob("backends/python/*.*")])]:
        (folder / name).mkdir(parents=True)
        for file in files:
            (folder / name / file.name).symlink_to(file)
    return folder


def command(repository: Path, backends: Path, ports: Sequence[int]) -> list[str]:
    arguments = [str(SERVER / "bin/tritonserver"), f"--model-repository={repository}"]
    for endpoint, port in zip(ENDPOINTS, ports, strict=True):
        arguments += [f"--{endpoint}-address={HOST}", f"--{endpoint}-port={port}"]
    off = ["sagemaker", "vertex-ai", "gpu-metrics"]
    return [*arguments, f"--backend-directory={backends}", *(f"--allow-{each}=false" for each in off)]


def environment() -> dict[str, str]:
    libraries = [WHEEL / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")]
    # The Python backend takes its packages from the first interpreter in the PATH.
    programs = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries)), "PATH": programs}


class Server:
    """A running server, on free ports. Its log is server.log in `scratch`."""

    def __init__(self, repository: Path, scratch: Path, *arguments: str, backends: Path | None = None) -> None:
        self.repository = repository
        self.ports = dict(zip(ENDPOINTS, free_ports(), strict=True))
        self.log = scratch / "server.log"
        start = command(repository, backends or link_backends(scratch / "backends"), list(self.ports.values()))
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([*start, *arguments], env=environment(), stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            # The metrics are the last endpoint to start.
            with suppress(ConnectionError):
                self.get("/metrics", "metrics")
                return
            time.sleep(0.05)
        self.process.kill()
        raise RuntimeError(f"the server did not start:\n{self.log.read_text(errors='replace')}")

    def address(self, endpoint: str) -> str:
        return f"{HOST}:{self.ports[endpoint]}"

    def get(self, path: str, endpoint: str = "http") -> str:
        connection = HTTPConnection(HOST, self.ports[endpoint], timeout=60)
        try:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        finally:
            connection.close()

    def stop(self) -> int:
        """Returns its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(f"usage: {sys.argv[0]} REPOSITORY [SERVER'S ARGUMENT...]\n\n{__doc__}")
    if not SERVER.exists() or not BACKEND.exists():
        sys.exit("run `make` and `scripts/setup triton` first")
    with tempfile.TemporaryDirectory() as scratch:
        start = command(Path(sys.argv[1]), link_backends(Path(scratch)), [8000, 8001, 8002])
        with subprocess.Popen([*start, *sys.argv[2:]], env=environment()) as server, suppress(KeyboardInterrupt):
            server.wait()
        return server.wait()


if __name__ == "__main__":
    sys.exit(main())
