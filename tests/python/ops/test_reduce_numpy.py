"""What can be checked of the reductions and sorts without PyTorch."""

import metalloid
import numpy as np
import pytest
from metalloid import ops


def test_argmax_and_argmin_find_nan(device):
    x = metalloid.tensor(np.array([3, np.nan, 1, 5], np.float32), device)
    assert (ops.argmax(x).item(), ops.argmin(x).item()) == (1, 1)


@pytest.mark.parametrize("variant", ["slabs", "rows", "columns"])
def test_a_sum_of_negative_zeros_is_positive(variant, device):
    with ops.options(variant=variant):
        total = ops.sum(metalloid.tensor(np.full((6, 11), -0.0, np.float32), device), 1)
    assert not np.signbit(np.asarray(total)).any()


def test_a_reversed_view(device):
    host = np.random.default_rng(0).integers(-9, 10, (3, 70, 40)).astype(np.float32)
    x, host = metalloid.tensor(host, device)[:, ::-1], host[:, ::-1]
    np.testing.assert_array_equal(ops.sum(x, (0, 2)), host.sum((0, 2)))
    np.testing.assert_array_equal(ops.argmax(x, 1), host.argmax(1))
    np.testing.assert_array_equal(ops.cumsum(x, -1), host.cumsum(-1))
    np.testing.assert_array_equal(ops.argsort(x, 1), host.argsort(1, kind="stable"))
    np.testing.assert_array_equal(ops.topk(x.reshape(-1), 5).indices, np.argsort(-host.ravel(), kind="stable")[:5])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.sum(x, 2), IndexError, "sum: expected a dimension from -2 to 1, but got 2"),
        (lambda x: ops.cumsum(x, -3), IndexError, "cumsum: expected a dimension from -2 to 1, but got -3"),
        (lambda x: ops.sort(x, 5), IndexError, "sort: expected a dimension from -2 to 1, but got 5"),
        (lambda x: ops.amax(x, (1, -1)), ValueError, r"amax: expected each dimension once.*\(1, -1\)"),
        (lambda x: ops.argmax(x, (0, 1)), ValueError, "argmax: .*dim"),
        (ops.mean, ValueError, "mean: expected a floating-point type for input, but got int32"),
        (ops.var, ValueError, "var: expected a floating-point type for input, but got int32"),
        (lambda x: ops.var(x, unbiased=True, correction=1), TypeError, "var: expected either"),
        (lambda x: ops.norm(x, "nuc"), ValueError, "norm: expected a number or 'fro'"),
        (lambda x: ops.sum(x, dtype=np.complex64), ValueError, "sum: expected a real type"),
        (lambda x: ops.topk(x, 4), ValueError, "topk: expected k from 0 to 3, but got 4"),
        (lambda x: ops.topk(x, -1), ValueError, "topk: expected k from 0 to 3, but got -1"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3), np.int32))
