"""Requests a second on small tensors: our Triton backend beside the same model in Triton's Python backend.

Run `make` and `scripts/setup triton`, and then this with `.deps/triton/bin/python`. Both models are in one server, with
one instance on the CPU. The official client costs more than the server does, so the load is ready-made HTTP requests on
plain sockets, each of which waits for its answer. Every answer is checked.
"""

import argparse
import json
import select
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
from triton_server import HOST, ROOT, Server

CONFIG = """backend: "{backend}"
max_batch_size: 32
{batching}
instance_group {{ kind: KIND_CPU }}
input {{ name: "x" data_type: TYPE_FP32 dims: -1 }}
input {{ name: "y" data_type: TYPE_FP32 dims: -1 }}
output {{ name: "z" data_type: TYPE_FP32 dims: -1 }}
parameters {{ key: "bind.a" value {{ string_value: "2" }} }}
"""
PYTHON_MODEL = """import triton_python_backend_utils as utils


class TritonPythonModel:
    def execute(self, requests):
        responses = []
        for request in requests:
            x = utils.get_input_tensor_by_name(request, "x").as_numpy()
            y = utils.get_input_tensor_by_name(request, "y").as_numpy()
            responses.append(utils.InferenceResponse([utils.Tensor("z", 2 * x + y)]))
        return responses
"""
BACKENDS = ("metalloid", "python")
SCHEDULERS = {"plain": "", "batched": "dynamic_batching {}"}


def write_models(repository: Path) -> None:
    kernel = (ROOT / "examples/triton/saxpy/1/model.metal").read_text()
    for backend, file, source in zip(BACKENDS, ["model.metal", "model.py"], [kernel, PYTHON_MODEL], strict=True):
        for scheduler, batching in SCHEDULERS.items():
            version = repository / f"{backend}_{scheduler}" / "1"
            version.mkdir(parents=True)
            (version / file).write_text(source)
            (version.parent / "config.pbtxt").write_text(CONFIG.format(backend=backend, batching=batching))


def exchange(model: str, elements: int, seed: int) -> tuple[bytes, bytes]:
    """A request in Triton's binary form, and the bytes that its answer must end in."""
    x, y = np.random.default_rng(seed).standard_normal((2, elements), np.float32)
    tensor = {"shape": [1, elements], "datatype": "FP32", "parameters": {"binary_data_size": x.nbytes}}
    header = json.dumps({"inputs": [tensor | {"name": n} for n in "xy"], "parameters": {"binary_data_output": True}})
    body = header.encode() + x.tobytes() + y.tobytes()
    head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Inference-Header-Content-Length: {len(header)}\r\n\r\n".encode() + body, (2 * x + y).tobytes()


def rate(server: Server, model: str, clients: int, elements: int, seconds: float) -> float:
    connections = [socket.create_connection((HOST, server.ports["http"])) for _ in range(clients)]
    state = {each.fileno(): (each, *exchange(model, elements, i), bytearray()) for i, each in enumerate(connections)}
    poller, answered, waiting, start = select.poll(), 0, clients, time.perf_counter()
    for connection, request, _, _ in state.values():
        poller.register(connection, select.POLLIN)
        connection.sendall(request)
    while waiting:
        ready = poller.poll(20_000)
        if not ready:
            sys.exit(f"{model} gave a wrong answer, or none: {[each[3] for each in state.values() if each[3]][:1]}")
        for descriptor, _ in ready:
            connection, request, expected, received = state[descriptor]
            received += connection.recv(1 << 16) or sys.exit(f"the server closed a connection to {model}")
            if received.endswith(expected):
                received.clear()
                answered += 1
                if time.perf_counter() - start < seconds:
                    connection.sendall(request)
                else:
                    waiting -= 1
    elapsed = time.perf_counter() - start
    for connection in connections:
        connection.close()
    return answered / elapsed


def report_lone_client(server: Server, elements: int, seconds: float) -> None:
    """The backend's part is by the server's statistics: from when it gets a request until the answer is ready."""
    model, totals = "metalloid_plain", []
    # The first turn compiles the kernel.
    for duration in [0, seconds]:
        wait = 1e6 / rate(server, model, 1, elements, duration)
        counts = json.loads(server.get(f"/v2/models/{model}/stats"))["model_stats"][0]["inference_stats"]
        inside = sum(counts[f"compute_{part}"]["ns"] for part in ["input", "infer", "output"])
        totals.append(np.array([inside / 1000, counts["success"]["count"]]))
    microseconds, requests = totals[1] - totals[0]
    print(f"A lone client waits {wait:.0f} us, of which {microseconds / requests:.0f} us are in our backend.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--elements", type=int, default=16, help="in each tensor")
    parser.add_argument("--seconds", type=float, default=1, help="of each of a model's three turns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_models(Path(scratch, "models"))
        server = Server(Path(scratch, "models"), Path(scratch))
        try:
            report_lone_client(server, options.elements, options.seconds)
            print("| Clients | Scheduler | Metalloid | Python backend | Speed |\n|---|---|---|---|---|")
            for clients in options.clients:
                for scheduler in SCHEDULERS:
                    models = [f"{backend}_{scheduler}" for backend in BACKENDS]
                    turns = [
                        [rate(server, model, clients, options.elements, seconds) for model in models]
                        for seconds in [0.1, *[options.seconds] * 3]
                    ]
                    ours, theirs = map(statistics.median, zip(*turns[1:], strict=True))
                    print(
                        f"| {clients} | {scheduler} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f}x |", flush=True
                    )
        finally:
            server.stop()


if __name__ == "__main__":
    main()
