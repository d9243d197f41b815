"""Requests that the server batches are one launch where that is sound, and never affect each other."""

import numpy as np
import pytest
from serving import Refusal, batching, describe, random

# Each element also reports the size of the launch that made it.
COUNT = """kernel void count(device const float* x, device float* y, device uint* threads,
                             uint i [[thread_position_in_grid]], uint n [[threads_per_grid]]) {
  y[i] = -x[i];
  threads[i] = n;
}"""


def run_count(server, device, shapes, parameters=None):
    rows = sum(shape[0] for shape in shapes)
    config = describe("x:FP32[-1]~", "y:FP32[-1] threads:UINT32[-1]", parameters, batching(rows), device)
    model = server.load(config, COUNT)
    xs = [random(*shape) for shape in shapes]
    sizes = []
    for x, result in zip(xs, server.grpc.together(model, [{"x": x} for x in xs]), strict=True):
        if isinstance(result, Refusal):
            sizes.append(result.message())
        else:
            np.testing.assert_array_equal(result.as_numpy("y"), -x)
            sizes.append(result.as_numpy("threads").max())
    return model, sizes


def test_a_batch_is_one_launch_and_the_statistics_say_so(server, device):
    model, sizes = run_count(server, device, [(1, 5), (3, 5), (2, 5)])
    assert sizes == [30, 30, 30]
    statistics = server.statistics(model)
    assert (statistics["inference_count"], statistics["execution_count"]) == (6, 1)
    assert [each["batch_size"] for each in statistics["batch_stats"]] == [6]
    assert statistics["inference_stats"]["success"]["count"] == 3
    assert statistics["inference_stats"]["compute_infer"]["ns"] > 0
    metrics = server.get("/metrics", "metrics")
    assert f'nv_inference_request_success{{model="{model}",version="1"}} 3' in metrics


def test_ragged_requests_are_joined_by_their_shapes(server, device):
    assert run_count(server, device, [(1, 5), (1, 7), (2, 5), (1, 7)])[1] == [15, 14, 15, 14]


def test_joining_can_be_turned_off(server):
    assert run_count(server, "cpu", [(1, 5), (2, 5)], {"join_requests": "false"})[1] == [5, 10]


@pytest.mark.parametrize("limit", [{"max_bytes": 1000}, {"max_threads": 80}, {"require": "x.size < 80"}])
def test_a_request_past_a_limit_fails_alone(server, device, limit):
    model, sizes = run_count(server, device, [(1, 10), (9, 10), (2, 10)], limit)
    assert (sizes[0], sizes[2]) == (30, 30)
    assert any(word in sizes[1] for word in limit)
    assert server.statistics(model)["inference_stats"]["fail"]["count"] == 1


def test_a_batch_past_a_limit_runs_as_its_requests(server):
    assert run_count(server, "cpu", [(5, 10), (5, 10)], {"max_threads": 80})[1] == [50, 50]


@pytest.mark.parametrize(("gain", "use", "parameters"), [("&", "gain", {}), ("*", "gain[0]", {"grid": 4})])
def test_a_kernel_that_cannot_tell_rows_apart_runs_for_each_request(server, gain, use, parameters):
    source = f"""kernel void scale(device const float* x, constant float{gain} gain, device float* y,
                                   uint i [[thread_position_in_grid]]) {{ y[i] = {use} * x[i]; }}"""
    model = server.load(describe("x:FP32[4] gain:FP32[1]", "y:FP32[4]", parameters, batching(3)), source)
    requests = [{"x": random(1, 4), "gain": random(1, 1)} for _ in range(3)]
    for arrays, result in zip(requests, server.grpc.together(model, requests), strict=True):
        np.testing.assert_array_equal(result.as_numpy("y"), arrays["gain"] * arrays["x"])


def test_a_grid_that_forgets_the_batch_takes_one_row(server):
    assert run_count(server, "cpu", [(1, 5), (2, 5)], {"dims.x": "n", "grid": "n"})[1] == [
        5,
        "expected a batch of 1, as neither the model's grid nor any value uses 'batch', but got 2",
    ]
    assert run_count(server, "cpu", [(1, 5), (2, 5)], {"groups": 1, "threadgroup": "5 * batch"})[1] == [15, 15]


def test_a_batch_axis_needs_an_input(server):
    with pytest.raises(Refusal, match="needs an input"):
        server.load(describe("", "y:FP32[4]", extra=batching(2)), "kernel void nothing(device float* y) {}")


def test_a_bad_index_fails_alone(server, device):
    table = random(10, 4)
    config = describe("ids:INT32[2]", "y:FP32[2,4]", {"op": "embedding"}, batching(3), device)
    model = server.load(config, files={"weight.npy": table})
    for middle in [5, 10, 5]:
        requests = [{"ids": np.int32([ids])} for ids in [[0, 9], [1, middle], [3, 3]]]
        for arrays, result in zip(requests, server.grpc.together(model, requests), strict=True):
            if arrays["ids"].max() == 10:
                assert "embedding: " in result.message()
            else:
                np.testing.assert_array_equal(result.as_numpy("y"), table[arrays["ids"]])
    assert server.launches(model) == 1 + 2 + 1


def case(op, rows, joined, weights=None, rank=None, quick=False, **attributes):
    """`rows` are the shapes of a row of each input, and `rank` is that of a row of the output."""
    marks = [] if quick else [pytest.mark.slow]
    values = (op, rows, weights or {}, attributes, len(rows[0]) if rank is None else rank, joined)
    return pytest.param(*values, marks=marks, id=f"{op}-{'joined' if joined else 'apart'}")


@pytest.mark.parametrize(
    ("op", "rows", "weights", "attributes", "rank", "joined"),
    [
        case("softmax", [(4,)], True, dim=-1, quick=True),
        case("softmax", [(4,)], False, dim=0, quick=True),
        case("softmax", [(4,)], False, dim=-2),
        case("cumsum", [(4,)], False, dim=0),
        case("sum", [(4,)], True, dim=1, quick=True),
        case("sum", [(4,)], False, dim=0, keepdim="true", quick=True),
        case("sum", [(4,)], False, keepdim="true"),
        case("sum", [(4,)], False, dim="[]", keepdim="true"),
        case("sort", [(4,)], True),
        case("sort", [(4,)], False, dim=0),
        case("add", [(4,), (1,)], True, quick=True),
        case("add", [(2, 4), (4,)], False, quick=True),
        case("add", [(4,)], True, {"other": (4,)}),
        case("add", [(4,)], False, {"other": (2, 4)}),
        case("cat", [(4,), (3,)], True, dim=1),
        case("cat", [(4,), (4,)], False),
        case("transpose", [(2, 4)], True, dim0=1, dim1=2),
        case("transpose", [(2, 4)], False, dim0=1, dim1=0),
        case("permute", [(2, 4)], True, dims="[0, 2, 1]"),
        case("permute", [(2, 4)], False, dims="[1, 0, 2]"),
        case("slice", [(4,)], False, end=2),
        case("linear", [(4,)], True, {"weight": (3, 4), "bias": (3,)}),
        case("linear", [(4,), (4,)], False),
        case("matmul", [(3, 4), (4, 2)], True),
        case("matmul", [(4,)], True, {"other": (4, 3)}),
        case("matmul", [(3, 4)], False, {"other": (2, 4, 3)}),
        case("matmul", [(2,), (4,)], False),
        case("layer_norm", [(4,)], True, normalized_shape="[4]"),
        case("layer_norm", [(4,)], False, normalized_shape="[2, 4]"),
        case("batch_norm", [(3, 4)], True, {"running_mean": (3,), "running_var": (3,)}),
        case("batch_norm", [(3, 4)], False, training="true"),
        case("instance_norm", [(3, 4)], True),
        case("group_norm", [(4, 3)], True, num_groups=2),
        case("conv1d", [(3, 8)], True, {"weight": (2, 3, 3)}),
        case("conv1d", [(8,)], False, {"weight": (2, 2, 3)}),
        case("max_pool1d", [(3, 8)], True, kernel_size=2),
        case("scaled_dot_product_attention", [(3, 8)] * 3, True),
        case("scaled_dot_product_attention", [(8,)] * 3, False),
    ],
)
def test_an_ops_answer_does_not_depend_on_its_neighbours(server, device, op, rows, weights, attributes, rank, joined):
    inputs = " ".join(f"x{i}:FP32{[-1] * len(row)}" for i, row in enumerate(rows))
    parameters = {"op": op} | {f"attribute.{name}": value for name, value in attributes.items()}
    files = {f"{name}.npy": abs(random(*shape)) for name, shape in weights.items()}
    batched, alone = (
        server.load(describe(inputs, f"y:FP32{[-1] * rank}", parameters, batching(size), device), files=files)
        for size in [6, 2]
    )
    requests = [{f"x{i}": random(2, *row) for i, row in enumerate(rows)} for _ in range(3)]
    for arrays, result in zip(requests, server.grpc.together(batched, requests), strict=True):
        expected = server.grpc.infer(alone, **arrays).as_numpy("y")
        np.testing.assert_allclose(result.as_numpy("y"), expected, rtol=1e-5, atol=1e-5)
    assert server.launches(batched) == (1 if joined else 3)
