"""Fused functions against themselves unfused. These need only NumPy."""

import threading

import metalloid
import numpy as np
import pytest
from metalloid import fuse, ops


@pytest.fixture
def make(device):
    rng = np.random.default_rng(3)

    def tensor(*shape, dtype=np.float32):
        return metalloid.tensor((rng.standard_normal(shape) * 2).astype(dtype), device).clone()

    return tensor


def same(got, expected):
    if isinstance(expected, list | tuple):
        for each, other in zip(got, expected, strict=True):
            same(each, other)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(np.asarray(got.clone()), np.asarray(expected.clone()))


def watch(function, *args):
    """The result, and the names of the kernels that ran and of the compiler's steps."""
    with metalloid.profile() as records:
        result = function(*args)
    return result, *([record.name for record in records if record.kind == kind] for kind in ("kernel", "compile"))


def chain(x, bias, scale):
    h = x.astype("float32") * scale + bias
    return ops.where(h > 0, ops.tanh(h), h * 0.125).astype("float16")


def test_a_chain_is_one_kernel_for_all_sizes_and_numbers(make):
    fused = fuse(chain)
    fused(make(16, 64, dtype=np.float16), make(64), 2.0)
    for rows, columns, scale in [(16, 64, 3.0), (3, 7, 0.5), (129, 1000, -1.0), (2, 4100, 7.0)]:
        args = make(rows, columns, dtype=np.float16), make(columns), scale
        result, kernels, compiled = watch(fused, *args)
        assert (kernels, compiled) == (["fused"], [])
        same(result, chain(*args))


@pytest.mark.parametrize("settings", [{}, {"gpu": 1}])
def test_the_source_stands_alone_and_passes_the_checker(settings, make):
    args = make(67, 72, dtype=np.float16), make(72), 2.0
    with ops.options(settings=settings), metalloid.check(strict=True), metalloid.profile() as records:
        (source,) = fuse(chain).sources(*args)
    # Once in the checker, and once for the result.
    assert [record.name for record in records if record.kind == "kernel"] == ["fused"] * 2
    assert "op::tanh(t2)" in source
    assert "mish" not in source
    assert "double" not in source
    assert '#include "' not in source
    assert metalloid.compile_shader(source).fused.name == "fused"


def test_results_of_one_shape_share_a_kernel(make):
    @fuse
    def function(tree, *, offset):
        total = tree["a"] + tree["b"][0]
        return {"sum": total, "more": [total * offset, "text"]}

    a, b = np.arange(6, dtype=np.float32), np.ones(6, np.float32)
    result, kernels, _ = watch(lambda: function({"a": a, "b": (b,)}, offset=2))
    assert kernels == ["fused"]
    assert result["sum"].tolist() == [1, 2, 3, 4, 5, 6]
    assert result["more"][0].tolist() == [2, 4, 6, 8, 10, 12]


def test_methods_and_nested_functions_fuse(make):
    class Layer:
        weight = make(5)

        @fuse
        def __call__(self, x):
            return fuse(ops.relu)(x * self.weight) + 1

    x = make(4, 5)
    result, kernels, _ = watch(Layer(), x)
    assert kernels == ["fused"]
    same(result, ops.relu(x * Layer.weight) + 1)


def branches(x, y):
    h = x * y
    return h + 1 if h[0, 0] > 0 else h - x.shape[0]


def views(x, y):
    h = x * y
    return h.T + h, h[1:] * y[1:], h[::-1] + 1, h.reshape(-1) + 1, h.view("int32") + 1, h.broadcast_to((2, 4, 4)) * y


def writes_an_argument(x, y):
    h = x * y
    x[1] = 5
    y += h
    return h + x, y


def writes_a_result(x, y):
    h = x * y
    before = h + 1
    row = h[2]
    h += y
    middle = h + 1
    h[0] = 7
    return before, middle, h + 1, row


def fills_a_result(x, y):
    h = x * y
    before = h + 1
    h[...] = 3
    return before, h


def assigns_its_own_transpose(x, y):
    h = x * y
    h[...] = h.T
    return h + 1


def writes_through_numpy(x, y):
    x = x.to("cpu")
    h = x * x
    array = np.asarray(x)
    array[0] = 9
    again = x * x
    array[1] = 8
    return h + 1, again + 1


DOUBLE = metalloid.metal_kernel(
    "twice", ["x"], ["y"], "y[thread_position_in_grid.x] = 2 * x[thread_position_in_grid.x];"
)


def calls_kernels(x, y):
    (doubled,) = DOUBLE(
        inputs=[x * y], output_shapes=[x.shape], output_dtypes=[x.dtype], grid=(16, 1, 1), threadgroup=(16, 1, 1)
    )
    h = doubled + x
    metalloid.compile_shader("kernel void clear(device float* x) { x[0] = 0; }").clear(x, threads=1)
    return h + x


def reads_on_another_thread(x, y):
    h, seen = x * y, []
    thread = threading.Thread(target=lambda: seen.append(h + 1))
    thread.start()
    thread.join()
    return seen[0] + 1


def is_long(x, y):
    for _ in range(70):
        x = x * 0.5 + y
    return x


def has_many_arrays(x, y):
    parts = [x.clone() for _ in range(40)]
    return sum(parts, y)


@pytest.mark.parametrize(
    "function",
    [
        branches, views, writes_an_argument, writes_a_result, fills_a_result, assigns_its_own_transpose,
        writes_through_numpy, calls_kernels, reads_on_another_thread,
        pytest.param(is_long, marks=pytest.mark.slow), pytest.param(has_many_arrays, marks=pytest.mark.slow),
    ],
)  # fmt: skip
def test_anything_gives_the_unfused_result(function, make):
    x, y = make(4, 4), make(4, 4)
    for signed in (x, -x):
        same(fuse(function)(signed.clone(), y.clone()), function(signed.clone(), y.clone()))


def test_closures_may_change_between_calls_and_within_one():
    state = {"scale": 2.0}
    scratch = np.zeros(3, np.float32)

    @fuse
    def function(x):
        for value in (1, 10):
            scratch[:] = value
            x = x * state["scale"] + scratch
        return x

    x = metalloid.tensor([0.0, 1.0, 2.0])
    assert function(x).tolist() == [12, 16, 20]
    state["scale"] = metalloid.tensor([1.0, 2.0, 3.0])
    assert function(x).tolist() == [11, 16, 31]


def test_arguments_may_share_memory():
    @fuse
    def function(x, y):
        before = y + 1
        x[...] = 5
        return before

    array = np.zeros(3, np.float32)
    assert function(array, array).tolist() == [1, 1, 1]
    assert array.tolist() == [5, 5, 5]


def test_a_tensor_that_escapes_a_failed_call_has_its_value():
    escaped = []

    @fuse
    def function(x):
        escaped.append(x + 1)
        return x + x[:2]

    array = np.zeros(3, np.float32)
    with pytest.raises(ValueError, match="add: expected shapes that broadcast"):
        function(array)
    array[:] = 9
    assert escaped[0].tolist() == [1, 1, 1]


def test_empty_and_zero_dimensional_tensors(make):
    for shape in [(0, 3), ()]:
        x = make(*shape) if shape else make(1)[0]
        same(fuse(lambda x: x * x + 1)(x), x * x + 1)
