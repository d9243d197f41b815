"""A real tritonserver, the models that the tests give it, and its official clients."""

import itertools
import json
import os
import re
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from scripts import triton_server

Refusal = InferenceServerException
# gRPC would otherwise send even loopback through a proxy.
os.environ["no_grpc_proxy"] = triton_server.HOST  # noqa: SIM112
NUMBERS = itertools.count()


def random(*shape, dtype=np.float32):
    return np.random.default_rng(next(NUMBERS)).standard_normal(shape).astype(dtype)


def batching(rows):
    """The server holds requests back until they have that many rows."""
    return f"max_batch_size: {rows} dynamic_batching {{ max_queue_delay_microseconds: 20000000 }}"


def place(device):
    kind = "KIND_CPU" if device == "cpu" else f"KIND_GPU gpus: {device.split(':')[1]}"
    return f"instance_group {{ kind: {kind} }}"


def describe(inputs="", outputs="", parameters=None, extra="", device="cpu"):
    """A config.pbtxt. Ports are written as "x:FP32[-1,4] y:INT32[2]"; one that ends in ~ may be ragged."""
    lines = ['backend: "metalloid"', extra]
    for side, ports in [("input", inputs), ("output", outputs)]:
        for name, dtype, dims, ragged in re.findall(r"(\w+):(\w+)(\[.*?\])(~?)", ports):
            more = "allow_ragged_batch: true" if ragged else ""
            lines.append(f'{side} {{ name: "{name}" data_type: TYPE_{dtype} dims: {dims} {more} }}')
    for key, value in (parameters or {}).items():
        lines.append(f'parameters {{ key: "{key}" value {{ string_value: {json.dumps(str(value))} }} }}')
    return "\n".join([*lines, place(device) if device else ""])


class Client:
    def __init__(self, server, protocol):
        self.module = getattr(tritonclient, protocol)
        self.official = self.module.InferenceServerClient(server.address(protocol))

    def tensors(self, arrays):
        inputs = []
        for name, array in arrays.items():
            inputs.append(self.module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array)
        return inputs

    def infer(self, model, **arrays):
        return self.official.infer(model, self.tensors(arrays))

    def submit(self, model, inputs, outputs=None):
        """Over gRPC. The future gives the result, or the refusal."""
        future = Future()
        inputs = self.tensors(inputs) if isinstance(inputs, dict) else inputs
        self.official.async_infer(model, inputs, lambda result, error: future.set_result(error or result), "", outputs)
        return future

    def together(self, model, requests):
        return [future.result(60) for future in [self.submit(model, arrays) for arrays in requests]]


class Server(triton_server.Server):
    """It loads a model when it is asked to."""

    def __init__(self, scratch, *arguments):
        (scratch / "models").mkdir(exist_ok=True)
        super().__init__(scratch / "models", scratch, "--model-control-mode=explicit", *arguments)
        self.http, self.grpc = Client(self, "http"), Client(self, "grpc")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.official.close()
        self.grpc.official.close()
        assert self.stop() == 0, self.log.read_text(errors="replace")[-4000:]

    def write(self, config, source=None, files=None, name=None):
        name = name or f"model{next(NUMBERS)}"
        version = self.repository / name / "1"
        version.mkdir(parents=True, exist_ok=True)
        (version.parent / "config.pbtxt").write_text(config)
        if source is not None:
            (version / "model.metal").write_text("#include <metal_stdlib>\nusing namespace metal;\n" + source)
        for file, content in (files or {}).items():
            (version / file).write_text(content) if isinstance(content, str) else np.save(version / file, content)
        return name

    def load(self, config, source=None, files=None, name=None):
        name = self.write(config, source, files, name)
        self.grpc.official.load_model(name)
        return name

    def statistics(self, model):
        return self.http.official.get_inference_statistics(model)["model_stats"][0]

    def launches(self, model):
        return self.statistics(model)["execution_count"]

    def megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024
