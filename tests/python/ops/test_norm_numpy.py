"""Normalisations and pooling against values that need no PyTorch."""

import metalloid
import numpy as np
import pytest
from metalloid import ops


@pytest.mark.parametrize("form", [{}, {"gpu": 1}])
@pytest.mark.parametrize("variant", ["registers", "split"])
def test_a_short_last_simd_group_counts_and_no_partial_sum_is_overwritten(device, variant, form):
    ones_and_ten = metalloid.tensor([1.0] * 32 + [10.0], device)
    alternating = metalloid.tensor([1.0, 3.0] * 512, device)
    with ops.options(variant=variant, settings=form), metalloid.check(strict=True):
        np.testing.assert_array_equal(ops.rms_norm(ones_and_ten, 33, eps=0.0), [0.5] * 32 + [5])
        np.testing.assert_array_equal(ops.layer_norm(alternating, 1024, eps=0.0), [-1, 1] * 512)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(rng, device, axis):
    x = rng.standard_normal((300, 70)).astype(np.float32)
    powers = np.exp(x.astype(np.float64))
    result = ops.softmax(metalloid.tensor(x, device), axis)
    np.testing.assert_allclose(result, powers / powers.sum(axis, keepdims=True), rtol=2e-6)


def test_max_pool(rng, device):
    x = rng.standard_normal((2, 3, 8, 48)).astype(np.float16)
    result = ops.max_pool2d(metalloid.tensor(x, device), 2)
    np.testing.assert_array_equal(result, x.reshape(2, 3, 4, 2, 24, 2).max((3, 5)))


@pytest.mark.slow
@pytest.mark.parametrize("axis", [1, 2])
def test_softmax_of_more_than_2_to_the_31_elements(rng, device, axis):
    if device == "cpu":
        pytest.skip("the input and the output need 8 GiB")
    x = metalloid.zeros((2**15 + 1, 256, 256), metalloid.float16, device)
    last = rng.standard_normal((256, 256)).astype(np.float16)
    x[-1] = metalloid.tensor(last, device)
    powers = np.exp(last.astype(np.float64))
    result = ops.softmax(x, axis)
    np.testing.assert_allclose(result[-1].clone(), powers / powers.sum(axis - 1, keepdims=True), rtol=1e-3, atol=1e-7)
    np.testing.assert_array_equal(result[2**14].clone(), 1 / 256)


@pytest.mark.slow
def test_pooling_an_image_of_more_than_2_to_the_31_elements(device):
    image = metalloid.empty((1, 1, 2**16 + 1, 2**15), metalloid.int8, device)
    values = np.arange(20, dtype=np.int8).reshape(5, 4)
    image[0, 0, :: 2**14, :: 2**13] = metalloid.tensor(values, device)
    maxima, indices = ops.max_pool2d(image, (2, 1), (2**14, 2**13), dilation=(2**14, 1), return_indices=True)
    np.testing.assert_array_equal(maxima[0, 0], values[1:])
    np.testing.assert_array_equal(indices[0, 0], np.arange(1, 5)[:, None] * 2**29 + np.arange(4) * 2**13)
