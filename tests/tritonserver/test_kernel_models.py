"""Models that are a .metal file."""

import ml_dtypes
import numpy as np
import pytest
from serving import Refusal, batching, describe, place, random

INDEX = "uint i [[thread_position_in_grid]]"
DOUBLE = f"kernel void twice(device const float* x, device float* y, {INDEX}) {{ y[i] = 2 * x[i]; }}"
VECTORS = ("x:FP32[-1]", "y:FP32[-1]")


def test_the_simple_case_needs_no_parameter(server, client, device):
    model = server.load(describe(*VECTORS, device=device), DOUBLE)
    # HTTP delivers the largest in many pieces.
    for length in [0, 1, 1000, 700_001]:
        x = random(length)
        np.testing.assert_array_equal(client.infer(model, x=x).as_numpy("y"), 2 * x)


def test_named_extents_give_the_struct_the_grid_and_the_output(server, client, device, root):
    config = next(block for block in (root / "docs/triton.md").read_text().split("```") if '"matmul.metal"' in block)
    config = config.removeprefix("pbtxt") + place(device)
    model = server.load(config, files={"matmul.metal": (root / "examples/matmul.metal").read_text()})
    a, b = random(37, 50), random(50, 70)
    np.testing.assert_allclose(client.infer(model, a=a, b=b).as_numpy("c"), a @ b, atol=1e-4)
    with pytest.raises(Refusal, match=r"axis 0 of 'b' to be k, which is 50, but its shape is \[49, 70\]"):
        client.infer(model, a=a, b=b[1:])


def test_values_are_laid_out_as_the_kernel_declares_them(server, device):
    source = """
    struct Inner { bool flag; short2 pair; };
    struct All { char tiny; half h; bfloat b; float3 v; Inner items[2]; float3x2 m; ulong big; uint n; };
    kernel void show(constant All& p, constant float* list, device const float* x, device float* y) {
      const float values[] = {float(p.tiny), float(p.h), float(p.b), p.v.z, float(p.items[1].flag),
                              float(p.items[1].pair.y), p.m[2][1], float(p.big >> 40), float(p.n), list[2]};
      for (uint i = 0; i < 10; ++i) y[i] = values[i];
    }"""
    fields = {"tiny": "-(2 + 3) * 4 % 7", "h": "1 / sqrt(n)", "b": "-0.3", "v": "1, 2, 7 / 2 + 1 / 2.0"}
    fields |= {"items[0].flag": "false", "items[0].pair": "0, 0", "items[1].flag": "n > 2"}
    fields |= {
        "items[1].pair": "1, n > 0 && n < 9 ? max(n, 2) : 1 / 0",
        "m": "1, 2, 3, 4, 5, 6",
        "big": "3 * 1099511627776",
    }
    parameters = {f"bind.p.{field}": text for field, text in fields.items()}
    parameters |= {"bind.list": "0, 0, x.size + y.size", "dims.x": "n", "grid": 1}
    model = server.load(describe("x:FP32[-1]", "y:FP32[10]", parameters, device=device), source)
    expected = [-6, np.float16(3**-0.5), ml_dtypes.bfloat16(-0.3), 3.5, 1, 3, 6, 3, 3, 13]
    assert server.http.infer(model, x=random(3)).as_numpy("y").tolist() == [float(each) for each in expected]


def test_halves_are_rounded_to_the_nearest(server):
    numbers = [0.0, 1e-9, 3e-8, 6e-5, 2047.5, 2049.0, 2051.0, 65519.0, 65520.0, -1e30, *random(50).tolist()]
    source = f"kernel void copy(constant half* given, device half* y, {INDEX}) {{ y[i] = given[i]; }}"
    model = server.load(describe("x:FP32[1]", "y:FP16[60]", {"bind.given": ", ".join(map(repr, numbers))}), source)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(server.http.infer(model, x=random(1)).as_numpy("y"), np.float16(numbers))


def test_macros_constants_headers_weights_and_threadgroup_memory(server, device):
    source = f"""
    #include "shift.h"
    constant float gain [[function_constant(0)]];
    kernel void other() {{}}
    kernel void reverse(device const T* x, device const T* bias, device T* y, threadgroup T* held, {INDEX},
                        uint n [[threads_per_grid]]) {{
      held[i] = x[i];
      threadgroup_barrier(mem_flags::mem_threadgroup);
      y[i] = gain * held[n - 1 - i] + bias[i] + kShift;
    }}"""
    parameters = {"kernel": "reverse", "define.T": "float4", "constant.gain": 0.5, "math": "safe"}
    parameters |= {"threadgroup": "x.size / 4", "threadgroup_memory.held": "4 * x.size", "require": "x.size <= 64"}
    x, bias = random(40), random(64)
    files = {"shift.h": "constant float kShift = 3;", "bias.npy": bias}
    model = server.load(describe(*VECTORS, parameters, device=device), source, files)
    expected = 0.5 * x.reshape(-1, 4)[::-1].ravel() + bias[:40] + 3
    np.testing.assert_allclose(server.grpc.infer(model, x=x).as_numpy("y"), expected, atol=1e-6)
    with pytest.raises(Refusal, match="not a whole number of float4"):
        server.grpc.infer(model, x=random(41))
    with pytest.raises(Refusal, match=r"requires x\.size <= 64"):
        server.grpc.infer(model, x=random(68))


def test_a_kernel_that_works_in_place(server, device, root):
    config = describe("x:FP32[-1] start:FP32[-1] a:FP32[1]", "y:FP32[-1]", {"bind.y": "start, y"}, device=device)
    model = server.load(config, (root / "examples/saxpy.metal").read_text())
    x, start, a = random(100), random(100), np.float32([4])
    np.testing.assert_array_equal(server.http.infer(model, x=x, start=start, a=a).as_numpy("y"), 4 * x + start)
    with pytest.raises(Refusal, match=r"'start' to have the shape of 'x', \[100\], but got \[99\]"):
        server.http.infer(model, x=x, start=start[1:], a=a)


def test_what_a_kernel_leaves_unwritten_is_zero(server, client, device):
    source = f"kernel void some(device const float* x, device float* y, {INDEX}) {{ if (x[i] > 0) y[i] = x[i]; }}"
    model = server.load(describe(*VECTORS, device=device), source)
    for x in [np.full(5000, 7, np.float32), random(5000)]:
        np.testing.assert_array_equal(client.infer(model, x=x).as_numpy("y"), np.maximum(x, 0))


def test_a_client_may_ask_for_some_of_the_outputs(server, device):
    source = f"""kernel void both(device const float* x, device float* y, device int* z, {INDEX}) {{
      y[i] = x[i]; z[i] = x[i] > 0; }}"""
    model = server.load(describe("x:FP32[3]", "y:FP32[3] z:INT32[3]", extra=batching(2), device=device), source)
    grpc, xs = server.grpc, [random(1, 3), random(1, 3)]
    asked = [grpc.submit(model, {"x": x}, [grpc.module.InferRequestedOutput(n)]) for x, n in zip(xs, "yz", strict=True)]
    first, second = (future.result(60) for future in asked)
    assert first.as_numpy("z") is None and second.as_numpy("y") is None
    np.testing.assert_array_equal(first.as_numpy("y"), xs[0])
    np.testing.assert_array_equal(second.as_numpy("z"), xs[1] > 0)


def test_a_model_that_does_not_compile_fails_alone(server, client):
    good = server.load(describe(*VECTORS), DOUBLE)
    bad = server.write(describe(*VECTORS), DOUBLE.replace("x[i]", "w[i]"))
    with pytest.raises(Refusal, match=r"model\.metal:3:\d+: error: use of undeclared identifier 'w'"):
        client.official.load_model(bad)
    assert not client.official.is_model_ready(bad)
    assert client.infer(good, x=np.float32([4])).as_numpy("y") == [8]


SCALE = f"""struct P {{ float gain; uchar steps; }};
kernel void scale(device const float* x, device float* y, constant P& p, {INDEX}) {{ y[i] = p.gain * x[i]; }}"""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bind.p.gain": None}, "'p.gain' has no value: add the parameter 'bind.p.gain'"),
        ({"bind.p.gian": 1}, "'bind.p.gian' means nothing to the kernel 'scale'"),
        ({"bind.p.gain": "1, 2"}, "needs 1 numbers for float, but has 2"),
        ({"bind.p.steps": 256}, "expected 0 to 255, but got 256"),
        ({"bind.p.steps": 1.5}, "expected a whole number"),
        ({"bind.p.steps": "1 / 0"}, "divides by zero"),
        ({"bind.p.steps": "4294967296 * 4294967296"}, "does not fit in 64 bits"),
        ({"bind.y": "z"}, "has none named 'z'"),
        ({"bind.x": "missing.npy"}, "missing.npy"),
        ({"kernel": "scael"}, "no kernel.*scael"),
        ({"constant.nothing": 1}, "nothing"),
        ({"grid": "rows"}, "'rows' is not known here; the names are x.size, y.size"),
        ({"grid": "(1 + 2"}, r"expected '\)'"),
        ({"grid": ""}, "expected a number or a name"),
        ({"grid": "(" * 2000}, "nested over 64 deep"),
        ({"grid": "1+" * 3000}, "over 4096 bytes"),
        ({"grid": "1, 1, 1, 1"}, "more than three"),
        ({"groups": 1}, "needs 'threadgroup'"),
        ({"threadgroup": 2048}, "1024"),
        ({"require": "1 < x.size < 9"}, "do not chain"),
        ({"dims.y": "1, 2"}, "has 2 extents"),
        ({"math": "quick"}, "must be one of"),
        ({"max_bytes": "1 GB"}, "must be an integer"),
        ({"inputs": "x:FP16[-1]"}, "'x' takes float, but 'x' is float16"),
        ({"inputs": "x:STRING[-1]"}, "is text"),
        ({"outputs": "y:FP32[-1,-1]"}, "needs the parameter 'dims.y'"),
        ({"outputs": "y:FP32[-1] z:FP32[1]"}, "writes the output 'z'"),
        ({"source": SCALE + "kernel void more() {}"}, r"kernels \[scale, more\]"),
        ({"source": None}, "there is no file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_configuration_is_checked_as_it_loads(server, change, message):
    given = {"inputs": VECTORS[0], "outputs": VECTORS[1], "source": SCALE, "bind.p.gain": 1, "bind.p.steps": 1} | change
    inputs, outputs, source = given.pop("inputs"), given.pop("outputs"), given.pop("source")
    with pytest.raises(Refusal, match=message):
        server.load(describe(inputs, outputs, {key: text for key, text in given.items() if text is not None}), source)


def test_a_file_for_a_reference_is_one_value(server):
    config = describe(*VECTORS)
    source = (
        f"kernel void add(device const float* x, device float* y, constant float& a, {INDEX}) {{ y[i] = x[i] + a; }}"
    )
    model = server.load(config, source, {"a.npy": np.float32(2)})
    assert server.grpc.infer(model, x=np.float32([4])).as_numpy("y") == [6]
    with pytest.raises(Refusal, match=r"a\.npy of the shape \[3\] is not one float"):
        server.load(config, source, {"a.npy": random(3)})


def test_requests_of_the_wrong_type_or_shape_or_past_a_limit(server, client):
    limits = {"dims.x": "m, n", "dims.y": "m * m", "grid": "n * n * n", "max_bytes": 4000, "max_threads": 1000}
    source = f"kernel void first(device const float* x, device float* y, {INDEX}) {{ if (i == 0) y[0] = x[0]; }}"
    model = server.load(describe("x:FP32[-1,-1]", "y:FP32[-1]", limits), source)
    for x, message in [
        (random(2, 2, dtype=np.float64), "FP64"),
        (random(4), "shape"),
        (random(1, 1001), r"'x' of the shape \[1, 1001\] is over the model's max_bytes of 4000"),
        (np.empty((0, 2**40), np.float32), "'x' of the shape.*max_bytes"),
        (random(32, 1), r"'y' of the shape \[1024\] is over"),
        (random(31, 2), "inputs, outputs and scratch memory are over"),
        (random(1, 11), "1331 threads, over the model's max_threads of 1000"),
    ]:
        with pytest.raises(Refusal, match=message):
            client.infer(model, x=x)
    assert client.infer(model, x=np.float32([[5, 6], [7, 8]])).as_numpy("y").tolist() == [5, 0, 0, 0]


@pytest.mark.parametrize("shape", [[2**62 + 1, 4], [-2, -2]])
def test_a_shape_that_only_seems_to_match_its_bytes(server, shape):
    model = server.load(describe("x:FP32[-1,-1]", "y:FP32[-1,-1]"), DOUBLE)
    [x] = server.grpc.tensors({"x": random(2, 2)})
    x.set_shape(shape)
    assert isinstance(server.grpc.submit(model, [x]).result(60), Refusal)
    assert server.grpc.infer(model, x=np.float32([[1]])).as_numpy("y") == [[2]]
