"""Operators on tensors, and element-wise ops where PyTorch is no guide. These need only NumPy."""

import operator

import metalloid
import numpy as np
import pytest
from metalloid import ops


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "eq", "lt"])
def test_operators_agree_with_numpy(name, device):
    function = getattr(operator, name)
    a, b = np.random.default_rng(0).uniform(0.5, 4, (2, 40)).astype(np.float32)
    x, y = metalloid.tensor(a, device), metalloid.tensor(b, device)
    np.testing.assert_allclose(np.asarray(function(x, y)), function(a, b), rtol=1e-6)
    np.testing.assert_allclose(np.asarray(function(1.5, y)), function(1.5, b), rtol=1e-6)


def test_unary_operators_and_masks(device):
    x = metalloid.tensor([-2, 0, 3], device)
    assert (-x).tolist() == [2, 0, -3]
    assert abs(x).tolist() == [2, 0, 3]
    assert (~((x >= 0) & (x != 3))).tolist() == [True, False, True]


def test_numpy_leaves_the_operation_to_the_tensor():
    x = metalloid.tensor([1.0, 2.0])
    for other in (np.float32(2), np.full(2, 2, np.float32)):
        assert isinstance(other * x, metalloid.Tensor)
        assert (other * x).tolist() == [2, 4]


def test_a_tensor_is_hashable_and_has_a_truth_value_only_with_one_element():
    x = metalloid.tensor([1.0, 2.0])
    assert {x: "found"}[x] == "found"
    assert x[0] < x[1]
    assert not x[0] == x[1]  # noqa: SIM201
    assert operator.eq(x, None) is False
    with pytest.raises(ValueError, match="one element"):
        bool(x == x)
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "text"


def test_in_place_forms_write_to_the_tensor(device):
    whole = metalloid.tensor([1, -2, 3], device)
    part = whole[1:]
    part *= 2
    assert whole.tolist() == [1, -4, 6]
    assert ops.relu(part, inplace=True) is part
    assert whole.tolist() == [1, 0, 6]
    with pytest.raises(ValueError, match="fits in place"):
        part /= 2


def test_half_precision_rounds_the_arrays(device):
    with ops.options(half_precision=True):
        assert (metalloid.tensor([2049.0], device) + 0.25).tolist() == [2048.25]


def test_a_reversed_view(device):
    assert (metalloid.tensor(list(range(8)), device)[::-1] + 1).tolist() == list(range(8, 0, -1))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_division_never_traps(dtype, device):
    least = np.iinfo(dtype).min
    a, b = (metalloid.tensor(np.array(values, dtype), device) for values in ([7, least, -7], [0, -1, 2]))
    assert (a // b).tolist() == [0, least, -4]
    assert (a % b).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x + x[:2], r"add: expected shapes that broadcast together, but got \(3,\) and \(2,\)"),
        (lambda x: x // 0, "div: expected a divisor other than zero"),
        (lambda x: x**-1, "pow: expected an exponent of 0 or more for integers, but got -1"),
        (lambda x: ops.add(x, x, alpha=0.5), "add: expected an integer for 'alpha', but got a real number"),
        (lambda x: ops.div(x, x, rounding_mode="up"), "div: expected 'trunc' or 'floor' for rounding_mode"),
        (lambda x: ops.gelu(x), "gelu: expected a floating-point type for input, but got int32"),
        (lambda x: ops.where(x, x, x), "where: expected bool for condition, but got int32"),
        (lambda x: ops.clamp(x), "clamp: expected a tensor or a number for min, but got none"),
        (lambda x: ops.clamp(x, max=2**40), "clamp_max: expected a number that fits in int32"),
        (lambda x: ops.neg(metalloid.zeros(2, "bool")), "neg: expected an integer or floating-point type"),
        (lambda x: ops.exp(metalloid.zeros(2, "complex64")), "exp: expected a real type for input"),
        (lambda x: ops.prelu(metalloid.zeros((1, 2)), metalloid.zeros(3)), "each of the 2 channels, but got 3"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ValueError, match=message):
        call(metalloid.tensor([1, 2, 3]))
