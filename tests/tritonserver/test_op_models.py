"""Models that are a built-in op."""

import ml_dtypes
import numpy as np
import pytest
from serving import Refusal, describe, random


def test_weights_are_files_named_after_the_ops_inputs(server, client, device):
    weight, bias, x = np.asfortranarray(random(5, 8)), random(5), random(3, 8)
    config = describe("x:FP32[-1,-1]", "y:FP32[-1,5]", {"op": "linear"}, device=device)
    model = server.load(config, files={"weight.npy": weight, "bias.npy": bias})
    np.testing.assert_allclose(client.infer(model, x=x).as_numpy("y"), x @ weight.T + bias, atol=1e-5)
    with pytest.raises(Refusal, match="linear: "):
        client.infer(model, x=random(3, 9))


def test_weights_are_checked_as_they_load(server):
    config = describe("x:FP32[-1]", "y:FP32[-1]", {"op": "linear"})
    with pytest.raises(Refusal, match="expected float32 for weight"):
        server.load(config, files={"weight.npy": random(5, 8, dtype=np.float64)})
    with pytest.raises(Refusal, match=r"nothing reads b\.npy, and the op 'linear' has no 'bias'"):
        server.load(config, files={"weight.npy": random(5, 8), "b.npy": random(5)})


def test_inputs_by_name_by_order_and_as_numbers(server, device):
    x, y = random(4), random(4)
    for inputs, parameters, arrays, expected in [
        ("x:FP32[4] y:FP32[4]", {"op": "sub"}, {"x": x, "y": y}, x - y),
        ("other:FP32[4] x:FP32[4]", {"op": "sub"}, {"x": x, "other": y}, x - y),
        ("x:FP32[4]", {"op": "sub", "bind.input": 1.5}, {"x": x}, 1.5 - x),
        ("x:FP32[4] y:FP32[4]", {"op": "cat"}, {"x": x, "y": y}, np.concatenate([x, y])),
    ]:
        model = server.load(describe(inputs, "z:FP32[-1]", parameters, device=device))
        np.testing.assert_array_equal(server.http.infer(model, **arrays).as_numpy("z"), expected)


def test_attributes_and_several_outputs(server, device):
    x = random(2, 9)
    top = {"op": "topk", "attribute.k": 3, "attribute.largest": "false"}
    for outputs, parameters, expected in [
        ("y:FP32[2,3] z:INT64[2,3]", top, {"y": np.sort(x)[:, :3], "z": np.argsort(x)[:, :3]}),
        ("y:FP32[2,3]", top, {"y": np.sort(x)[:, :3]}),
        ("y:FP32[1]", {"op": "amax", "attribute.dim": "[0, 1]"}, {"y": [x.max()]}),
        ("y:FP32[9,2]", {"op": "transpose", "attribute.dim0": 0, "attribute.dim1": 1}, {"y": x.T}),
        ("y:BF16[2,9]", {"op": "cast", "attribute.dtype": "bfloat16"}, {"y": x.astype(ml_dtypes.bfloat16)}),
    ]:
        model = server.load(describe("x:FP32[2,9]", outputs, parameters, device=device))
        result = server.grpc.infer(model, x=x)
        assert {name: result.as_numpy(name).tolist() for name in expected} == {
            name: np.asarray(values).tolist() for name, values in expected.items()
        }


@pytest.mark.parametrize(
    ("inputs", "outputs", "parameters", "message"),
    [
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "rleu"}, "rleu"),
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "softmax", "attribute.axis": 0}, r"no attribute 'axis'; it has \[dim"),
        ("x:FP32[-1]", "y:FP16[-1]", {"op": "relu"}, "gives float32 with 1 axes, but the output 'y' is TYPE_FP16"),
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "linear"}, "needs 'weight'"),
        ("x:FP32[-1] w:FP32[-1]", "y:FP32[-1]", {"op": "relu"}, "no place for the input 'w'"),
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "add", "bind.other": "w"}, "must be an input, a number or a .npy file"),
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "relu", "grid": 1}, "'grid' means nothing to the op 'relu'"),
        ("x:FP32[4]", "y:FP32[5]", {"op": "relu"}, r"would have the shape \[4\], but its dims are \[5\]"),
        ("x:FP32[4] w:FP32[5]", "y:FP32[1]", {"op": "dot"}, "dot: "),
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "softmax"}, "expected a value for 'dim'"),
        ("x:FP32[-1]", "y:FP32[-1]", {"op": "gelu", "attribute.approximate": "fast"}, "but got 'fast'"),
    ],
)
def test_a_configuration_is_checked_as_it_loads(server, inputs, outputs, parameters, message):
    with pytest.raises(Refusal, match=message):
        server.load(describe(inputs, outputs, parameters))


@pytest.mark.parametrize(
    ("op", "attributes", "others"),
    [
        ("gather", {"dim": 0}, ""),
        ("index_select", {"dim": 0}, ""),
        ("scatter_add", {"dim": 0}, "src:FP32[-1]"),
        ("index_add", {"dim": 0}, "source:FP32[-1]"),
    ],
)
def test_a_bad_index_fails_its_request_and_no_later_one(server, device, op, attributes, others):
    parameters = {"op": op} | {f"attribute.{name}": value for name, value in attributes.items()}
    model = server.load(describe(f"input:FP32[-1] index:INT64[-1] {others}", "y:FP32[-1]", parameters, device=device))
    arrays = {"input": np.float32([10, 20, 30])} | ({others.split(":")[0]: np.float32([1, 2])} if others else {})
    for bad in [3, -1, 2**32, 2**62, -(2**63)]:
        with pytest.raises(Refusal, match=f"{op}: "):
            server.grpc.infer(model, index=np.int64([0, bad]), **arrays)
    result = server.grpc.infer(model, index=np.int64([2, 0]), **arrays).as_numpy("y")
    assert result.tolist() == ([12, 20, 31] if others else [30, 10])


def test_small_inputs_cannot_ask_for_a_huge_output(server, client):
    model = server.load(describe("a:FP32[-1,-1] b:FP32[-1,-1]", "c:FP32[-1,-1]", {"op": "mm"}))
    before = server.megabytes()
    for inner in [0, 1]:
        with pytest.raises(Refusal, match=r"'c' of the shape \[200000, 200000\] is over the model's max_bytes"):
            client.infer(model, a=random(200_000, inner), b=random(inner, 200_000))
    assert server.megabytes() < before + 50


def test_scratch_memory_counts_against_the_limit(server):
    # The input and the output have 80,000 bytes each. The indices, which the model leaves out, have 160,000.
    config = describe("x:FP32[-1]", "y:FP32[-1]", {"op": "sort", "max_bytes": 330_000})
    with pytest.raises(Refusal, match="scratch memory are over"):
        server.http.infer(server.load(config), x=random(20_000))
