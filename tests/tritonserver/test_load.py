"""Many clients at once, with reloads and dropped connections among their requests."""

import itertools
import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serving import Client, Refusal, Server, describe, random

from scripts.triton_server import HOST

pytestmark = pytest.mark.slow

REQUESTS = int(os.environ.get("METALLOID_TRITON_REQUESTS", "100000"))
CLIENTS = 32
EXTRA = "max_batch_size: 32 dynamic_batching {} instance_group { kind: KIND_CPU } instance_group { count: 1 }"
SCALE = """// Edition {}
kernel void scale(device const int* x, device int* y, uint i [[thread_position_in_grid]]) {{ y[i] = 3 * x[i]; }}"""
TABLE = random(1000, 4)


def load_models(server, edition):
    server.load(describe("x:INT32[-1]~", "y:INT32[-1]", {}, EXTRA, None), SCALE.format(edition), name="scale")
    config = describe("x:INT32[-1]~", "y:FP32[-1,4]", {"op": "embedding"}, EXTRA, None)
    server.load(config, files={"weight.npy": TABLE}, name="embed")


def ask(server, number, answered):
    """One in a hundred of the look-ups has a bad index, and must be the only one to fail."""
    client, rng = Client(server, "grpc" if number % 2 else "http"), np.random.default_rng(number)
    for turn in range(REQUESTS // CLIENTS):
        x = rng.integers(len(TABLE), size=(1 + turn % 3, 1 + turn % 5), dtype=np.int32)
        if turn % 2:
            assert np.array_equal(client.infer("scale", x=x).as_numpy("y"), 3 * x)
        elif rng.random() < 0.01:
            with pytest.raises(Refusal, match="embedding: "):
                client.infer("embed", x=x + len(TABLE))
        else:
            assert np.array_equal(client.infer("embed", x=x).as_numpy("y"), TABLE[x])
        answered[number] += 1
    client.official.close()


def drop_connections(server):
    """In the middle of a request, and before its answer.

    A gRPC connection goes before its first request, as cancelling one can crash Triton 2.51's own front end.
    """
    body = json.dumps({"inputs": [{"name": "x", "shape": [1, 2], "datatype": "INT32", "data": [1, 2]}]})
    message = f"POST /v2/models/scale/infer HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    for sent in [message[:-10], message] * 5:
        with socket.create_connection((HOST, server.ports["http"])) as connection:
            connection.sendall(sent.encode())
    with socket.create_connection((HOST, server.ports["grpc"])) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")


def test_no_answer_is_wrong_or_lost_and_memory_stays_flat(tmp_path):
    with Server(tmp_path) as server, ThreadPoolExecutor(CLIENTS) as pool:
        load_models(server, 0)
        answered, sizes, pause = [0] * CLIENTS, [], threading.Event()
        clients = [pool.submit(ask, server, number, answered) for number in range(CLIENTS)]
        for edition in itertools.count(1):
            while sum(answered) < edition * REQUESTS // 50 and not all(client.done() for client in clients):
                pause.wait(0.05)
            if all(client.done() for client in clients):
                break
            drop_connections(server)
            load_models(server, edition)
            sizes.append(server.megabytes())
        for client in clients:
            client.result()
        assert sum(answered) == REQUESTS // CLIENTS * CLIENTS
        print(f"{sum(answered)} requests, {len(sizes)} reloads; MiB:", *(round(size) for size in sizes))
        assert len(sizes) >= 8
        quarter = len(sizes) // 4
        assert np.median(sizes[-quarter:]) < np.median(sizes[quarter : 2 * quarter]) + 5


def test_new_shapes_do_not_make_memory_grow(tmp_path):
    with Server(tmp_path) as server:
        source = SCALE.format(0)
        kernel = server.load(describe("x:INT32[-1,-1]", "y:INT32[-1,-1]", {"threadgroup": "1 + x.size % 1024"}), source)
        op = server.load(describe("x:INT32[-1,-1]", "y:INT64[-1]", {"op": "sum", "attribute.dim": 1}))
        shapes = np.random.default_rng(0).permutation(list(itertools.product(range(1, 41), range(1, 201))))
        sizes = []
        for part in np.split(shapes, 4):
            for shape in part:
                x = np.ones(shape, np.int32)
                assert (server.grpc.infer(kernel, x=x).as_numpy("y") == 3).all()
                assert (server.grpc.infer(op, x=x).as_numpy("y") == shape[1]).all()
            sizes.append(server.megabytes())
        print("MiB:", *sizes)
        assert sizes[3] < sizes[1] + 3
