"""Tensors in shared memory and between the models of an ensemble are used where they lie, or else copied."""

import base64
import ctypes
import itertools

import numpy as np
import pytest
import tritonclient.utils.shared_memory as shared_memory
from serving import Refusal, batching, describe, random

from tests.conftest import device_ids

NAMES = (f"region{i}" for i in itertools.count())
SIZE = 1 << 23
# It also gives the addresses of its tensors, and spoils the input that it was given.
LOCATE = """kernel void locate(device const float* x, device float* spoilt, device float* y, device ulong* at,
                               uint i [[thread_position_in_grid]], uint n [[threads_per_grid]]) {
  y[i] = x[i] + spoilt[i];
  spoilt[i] = 0;
  if (i == 0) at[0] = ulong(x), at[1] = ulong(y);
}"""


class HostRegion:
    def __init__(self, client):
        self.name = next(NAMES)
        key = f"/metalloid-{np.random.default_rng().integers(2**63)}"
        self.handle = shared_memory.create_shared_memory_region(self.name, key, SIZE)
        client.register_system_shared_memory(self.name, key, SIZE)

    def write(self, offset, array):
        shared_memory.set_shared_memory_region(self.handle, [array], offset)

    def read(self, offset, like):
        return shared_memory.get_contents_as_numpy(self.handle, like.dtype, like.shape, offset).copy()

    def close(self, client):
        client.unregister_system_shared_memory(self.name)
        shared_memory.destroy_shared_memory_region(self.handle)


class GpuRegion:
    """Through the driver, as the client's own module for this needs the CUDA toolkit's packages."""

    def __init__(self, client, gpu):
        self.name, self.driver, self.address = next(NAMES), ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
        context, handle = ctypes.c_void_p(), ctypes.create_string_buffer(64)
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), gpu)
        self.call("cuCtxSetCurrent", context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.address), ctypes.c_size_t(SIZE))
        self.call("cuIpcGetMemHandle", handle, self.address)
        client.register_cuda_shared_memory(self.name, base64.b64encode(handle.raw), gpu, SIZE)

    def call(self, function, *arguments):
        assert getattr(self.driver, function)(*arguments) == 0, function

    def write(self, offset, array):
        address = ctypes.c_uint64(self.address.value + offset)
        self.call("cuMemcpyHtoD_v2", address, array.ctypes, ctypes.c_size_t(array.nbytes))
        self.call("cuCtxSynchronize")

    def read(self, offset, like):
        array, address = np.empty_like(like), ctypes.c_uint64(self.address.value + offset)
        self.call("cuMemcpyDtoH_v2", array.ctypes, address, ctypes.c_size_t(array.nbytes))
        return array

    def close(self, client):
        client.unregister_cuda_shared_memory(self.name)
        self.call("cuMemFree_v2", self.address)


@pytest.fixture(params=[each for each in device_ids() if "metal" not in each], ids="in {}".format)
def region(server, request):
    client = server.grpc.official
    made = HostRegion(client) if request.param == "cpu" else GpuRegion(client, int(request.param.split(":")[1]))
    made.device = request.param
    yield made
    made.close(client)


def submit(server, model, region, x, x_at, y_at, y_bytes=None):
    """Either offset may be None, for a tensor that travels in the message."""
    [tensor] = server.grpc.tensors({"x": x})
    outputs = [server.grpc.module.InferRequestedOutput(name) for name in ["y", "at"]]
    if x_at is not None:
        region.write(x_at, x)
        tensor.set_shared_memory(region.name, x.nbytes, x_at)
    if y_at is not None:
        outputs[0].set_shared_memory(region.name, y_bytes or x.nbytes, y_at)
    return server.grpc.submit(model, [tensor], outputs)


def load_locate(server, device, extra=""):
    parameters = {"bind.spoilt": "x", "dialect": "native"}
    return server.load(describe("x:FP32[-1]", "y:FP32[-1] at:UINT64[2]", parameters, extra, device), LOCATE)


def test_shared_memory_is_used_in_place_on_its_own_device(server, device, region):
    model, x = load_locate(server, device), random(1000)
    # In turn: aligned, not aligned, the very same memory, and partly the same.
    for x_at, y_at in [(256, 65536), (4, 8196), (0, 0), (0, 16)]:
        x_address, y_address = submit(server, model, region, x, x_at, y_at).result(60).as_numpy("at").tolist()
        np.testing.assert_array_equal(region.read(y_at, x), 2 * x)
        if y_at > 4096:
            np.testing.assert_array_equal(region.read(x_at, x), x)
        if (x_at, device) == (256, region.device):
            assert y_address - x_address == y_at - x_at


def test_a_batch_from_several_kinds_of_memory(server, device, region):
    model = load_locate(server, device, batching(5))
    places = [(0, 4096), (None, None), (None, 8192), (12292, None)]
    xs = [random(1, 100) for _ in places]
    futures = [submit(server, model, region, x, *place) for x, place in zip(xs, places, strict=True)]
    too_small = submit(server, model, region, xs[0], None, 16384, y_bytes=8)
    for x, (_, y_at), future in zip(xs, places, futures, strict=True):
        result = future.result(60)
        np.testing.assert_array_equal(result.as_numpy("y") if y_at is None else region.read(y_at, x), 2 * x)
    assert isinstance(too_small.result(60), Refusal)
    assert server.launches(model) == 1


def test_large_tensors_are_not_copied_into_a_batch(server, region):
    model = load_locate(server, region.device, batching(2))
    xs, step = [random(1, 1 << 18), random(1, 1 << 18)], 1 << 20
    futures = [submit(server, model, region, x, i * step, (i + 3) * step) for i, x in enumerate(xs)]
    for i, future in enumerate(futures):
        [[x_address, y_address]] = future.result(60).as_numpy("at").tolist()
        assert y_address - x_address == 3 * step
        np.testing.assert_array_equal(region.read((i + 3) * step, xs[i]), 2 * xs[i])


@pytest.mark.parametrize("second_device", [each for each in device_ids() if "metal" not in each])
def test_an_ensemble_passes_a_tensor_on_with_no_copy(server, device, second_device):
    steps = [
        (load_locate(server, device), "x", "middle", "first"),
        (load_locate(server, second_device), "middle", "y", "second"),
    ]
    ports = describe("x:FP32[-1]", "y:FP32[-1] first:UINT64[2] second:UINT64[2]", device=None)
    schedule = " ".join(
        f"""step {{ model_name: "{model}" model_version: -1 input_map {{ key: "x" value: "{x}" }}
                   output_map {{ key: "y" value: "{y}" }} output_map {{ key: "at" value: "{at}" }} }}"""
        for model, x, y, at in steps
    )
    config = ports.replace('backend: "metalloid"', f'platform: "ensemble" ensemble_scheduling {{ {schedule} }}')
    x = random(5000)
    result = server.http.infer(server.load(config), x=x)
    np.testing.assert_array_equal(result.as_numpy("y"), 4 * x)
    assert (result.as_numpy("first")[1] == result.as_numpy("second")[0]) == (device == second_device)
