"""Serves a model repository on the loopback address, with the server of `scripts/setup triton` and build/'s backend.

Arguments after the repository go to the server.
"""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEEL = ROOT / ".deps/triton/server"
SERVER = WHEEL / "pytriton/tritonserver"
BACKEND = ROOT / "build/libtriton_metalloid.so"
HOST = "127.0.0.1"
ENDPOINTS = ("http", "grpc", "metrics")


def reserve_port(held: ExitStack) -> int:
    """While it is held, the system gives it to no one who asks for any port, but the server can listen on it."""
    holder = held.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return int(holder.getsockname()[1])


def link_backends() -> Path:
    """A folder of ours, and of the Python backend for this interpreter."""
    version = sysconfig.get_python_version()
    folder = WHEEL / f"backends-{version}"
    python = [*SERVER.glob(f"python_backend_stubs/{version}/*"), *SERVER.glob("backends/python/*.*")]
    for name, files in [("metalloid", [BACKEND]), ("python", python)]:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for file in files:
            with suppress(FileExistsError):
                (folder / name / file.name).symlink_to(os.path.relpath(file, folder / name))
    return folder


class Server:
    """This script, running on free ports. Its log is server.log in `scratch`."""

    def __init__(self, repository: Path, scratch: Path, *arguments: str) -> None:
        self.repository = repository
        self.log = scratch / "server.log"
        with ExitStack() as held, self.log.open("wb") as log:
            self.ports = {endpoint: reserve_port(held) for endpoint in ENDPOINTS}
            command = [sys.executable, __file__, str(repository), *arguments]
            command += [f"--{endpoint}-port={port}" for endpoint, port in self.ports.items()]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
            deadline = time.monotonic() + 120
            while self.process.poll() is None and time.monotonic() < deadline:
                # It is the last to start.
                if b"Started Metrics Service" in self.log.read_bytes():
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


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(f"usage: {sys.argv[0]} REPOSITORY [SERVER'S ARGUMENT...]\n\n{__doc__}")
    if not SERVER.exists() or not BACKEND.exists():
        sys.exit("run `make` and `scripts/setup triton` first")
    command = [str(SERVER / "bin/tritonserver"), f"--model-repository={sys.argv[1]}"]
    command += [f"--{endpoint}-address={HOST}" for endpoint in ENDPOINTS]
    command += [f"--allow-{feature}=false" for feature in ["sagemaker", "vertex-ai", "gpu-metrics"]]
    # The Python backend loads this interpreter's library, and takes its packages from the first one in the PATH.
    paths = {
        "LD_LIBRARY_PATH": [WHEEL / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")],
        "PATH": [Path(sys.executable).parent],
    }
    for name, folders in paths.items():
        os.environ[name] = ":".join(str(folder) for folder in [*folders, os.environ.get(name)] if folder)
    os.execv(command[0], [*command, f"--backend-directory={link_backends()}", *sys.argv[2:]])


if __name__ == "__main__":
    main()
