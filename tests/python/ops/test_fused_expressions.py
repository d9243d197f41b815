"""Fused reductions, seeded random expressions and gradients, against their unfused forms. These need only NumPy."""

import metalloid
import numpy as np
import pytest
from metalloid import fuse, ops

UNARY = ["neg", "abs", "exp", "log", "sqrt", "tanh", "sigmoid", "gelu", "silu", "relu", "floor", "sign", "erf", "mish"]
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum", "lt", "ge", "logical_and", "remainder"]
TYPES = ["float32", "float32", "float16", "bfloat16", "int32", "int8", "bool", "float64"]
REDUCTIONS = ["sum", "mean", "prod", "amax", "amin"]


def kernels_of(function, *args):
    with metalloid.profile() as records:
        result = function(*args)
    return result, [record.name for record in records if record.kind == "kernel"]


def random_input(rng, shape, device):
    shape = [1 if rng.random() < 0.2 else extent for extent in shape][rng.integers(0, 2) :]
    order = rng.permutation(len(shape))
    values = np.asarray(rng.standard_normal([shape[axis] for axis in order]) * 3, np.float32)
    values = np.where(rng.random(values.shape) < 0.03, rng.choice([np.nan, np.inf, -0.0]), values)
    return metalloid.tensor(values, device).astype(str(rng.choice(TYPES))).permute(np.argsort(order).tolist())


def random_function(seed):
    def function(*inputs):
        rng = np.random.default_rng(seed)
        values = list(inputs)
        while len(values) < len(inputs) + 10:
            last, other, third = values[-1], *(values[rng.integers(len(values))] for _ in range(2))
            kind = rng.integers(7)
            try:
                if kind < 2:
                    values.append(getattr(ops, rng.choice(UNARY))(last))
                elif kind < 5:
                    number = [2, -0.75, True][rng.integers(3)]
                    values.append(getattr(ops, rng.choice(BINARY))(last, other if kind < 4 else number))
                else:
                    values.append(
                        ops.where(last > 0, other, third) if kind == 5 else last.astype(str(rng.choice(TYPES)))
                    )
            except ValueError as error:
                assert "type" in str(error)
        return values[-1], values[-4]

    return function


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_random_expressions_agree_to_the_bit(seed, device):
    rng = np.random.default_rng(seed)
    shape = rng.choice([2, 5, 16, 37], rng.integers(1, 4)).tolist()
    inputs = [random_input(rng, shape, device) for _ in range(3)]
    function = random_function(seed)
    with ops.options(settings={"gpu": seed % 2}):
        results = fuse(function)(*inputs)
    for got, expected in zip(results, function(*inputs), strict=True):
        assert (got.dtype, got.shape, got.strides) == (expected.dtype, expected.shape, expected.strides)
        np.testing.assert_array_equal(np.asarray(got), np.asarray(expected))


@pytest.mark.parametrize("settings", [{}, {"gpu": 1}, pytest.param({"gpu": 1, "wide": 1}, marks=pytest.mark.slow)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_joins_the_kernel_at_every_size(axis, settings, device):
    rng = np.random.default_rng(0)
    fused = fuse(lambda x, y: ops.sum(x * y + 1, dim=axis))
    shapes = [(40, 264), (3, 2), (33, 131), (1000, 8), (8, 1000), (3, 70001), (70001, 3), (20000, 136)]
    for shape in shapes:
        # Small integers add up exactly in any order.
        x, y = (rng.integers(-3, 4, each).astype(np.float32) for each in (shape, shape[1:]))
        args = metalloid.tensor(x, device), metalloid.tensor(y, device)
        with ops.options(settings=settings):
            with metalloid.profile() as records:
                result = fused(*args)
            if x.size < 300_000 and device == "cpu":
                with metalloid.check(strict=True):
                    fused(*args)
        np.testing.assert_array_equal(np.asarray(result), (x * y + 1).sum(axis))
        kernels = [record.name for record in records if record.kind == "kernel"]
        assert kernels == ["fused"] or (kernels == ["fused"] * 2 and shape[axis] > 500)
        assert shape == shapes[0] or not any(record.kind == "compile" for record in records)


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
def test_random_reductions(seed, device):
    rng = np.random.default_rng(seed)
    name = REDUCTIONS[seed % len(REDUCTIONS)]
    shape = rng.choice([1, 3, 8, 34], rng.integers(1, 5)).tolist()
    x = random_input(rng, shape, device)
    x = x.astype("float16") if name == "mean" else x
    dim = [axis for axis in range(-x.ndim, 0) if rng.random() < 0.5]

    def function(x):
        return ops.call(name, [ops.sign(x) * x if name == "sum" else ops.sign(x)], {"dim": dim, "keepdim": seed < 9})[0]

    with ops.options(settings={"gpu": seed % 2}):
        got, kernels = kernels_of(fuse(function), x)
    expected = function(x)
    assert "fused" in kernels
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    rounding = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(got.dtype.name, 1e-5)
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=rounding)


def test_a_long_sum_keeps_its_precision(device):
    x = metalloid.full((1,), 0.1, device=device).broadcast_to((2**24,))
    assert fuse(lambda x: ops.mean(x * 1))(x).item() == pytest.approx(0.1, rel=1e-5)


@pytest.mark.slow
def test_a_sum_of_more_than_2_to_the_31_elements(device):
    column, row = np.arange(2**15 + 1)[:, None] % 3, np.arange(2**16) % 5
    args = (metalloid.tensor(each.astype(np.uint8), device) for each in (column, row))
    assert fuse(lambda a, b: ops.sum(a * b))(*args).item() == column.sum() * row.sum()


def test_softmax_by_hand(device):
    def softmax(x):
        e = ops.exp(x * 2 - ops.amax(x * 2, -1, keepdim=True))
        return e / ops.sum(e, -1, keepdim=True)

    x = metalloid.tensor(np.random.default_rng(0).standard_normal((5, 70), np.float32), device)
    got, kernels = kernels_of(fuse(softmax), x)
    assert kernels == ["fused"] * 3
    np.testing.assert_allclose(np.asarray(got), np.asarray(softmax(x)), rtol=1e-6)


@pytest.mark.slow
def test_software_float64(device):
    x = metalloid.tensor(np.arange(100.0) + 2.0**-40, device)
    fused = fuse(lambda x: ops.sum(x.astype("float32") - x))
    with ops.options(software_float64=True):
        assert "#define FLOAT64 2" in fused.source(x)
        assert fused(x).item() == -99 * 2.0**-40


def test_gradients_both_ways_round(device):
    def loss(x, w):
        return ops.mean(ops.square(ops.gelu(x * w + 1) - x))

    rng = np.random.default_rng(0)
    x, w = (metalloid.tensor(rng.standard_normal(shape, np.float32), device).clone() for shape in ((6, 40), (40,)))
    (value, gradients), unfused = kernels_of(metalloid.value_and_grad(loss, (0, 1)), x, w)
    for function in (fuse(metalloid.value_and_grad(loss, (0, 1))), metalloid.value_and_grad(fuse(loss), (0, 1))):
        (got_value, got_gradients), kernels = kernels_of(function, x, w)
        assert len(kernels) < len(unfused)
        for got, expected in zip((got_value, *got_gradients), (value, *gradients), strict=True):
            np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=1e-5, atol=1e-7)


def test_gradients_through_writes_and_views(device):
    def loss(x):
        h = x * x
        square = h * h
        h += x
        h[0] = x[1] * 3
        return ops.sum(square * h + h.T)

    x = metalloid.tensor([[1.0, 2.0], [-3.0, 0.5]], device)
    expected = metalloid.grad(loss)(x).tolist()
    assert fuse(metalloid.grad(loss))(x).tolist() == expected
    assert metalloid.grad(fuse(loss))(x).tolist() == expected


@pytest.mark.slow
def test_every_activation_fuses_with_its_gradient(device):
    names = [
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "selu",
        "silu",
        "gelu",
        "hardswish",
        "mish",
        "sigmoid",
        "tanh",
        "erf",
    ]

    def loss(x):
        total = ops.gelu(x, approximate="tanh") + ops.clamp(x, -1, 1) ** x.shape[0] + ops.maximum(x, -x) / (x * x + 1)
        return ops.sum(sum((getattr(ops, name)(x) for name in names), total))

    x = metalloid.tensor([-2.5, -0.5, 0.25, 7.0], device)
    np.testing.assert_array_equal(np.asarray(fuse(metalloid.grad(loss))(x)), np.asarray(metalloid.grad(loss)(x)))
