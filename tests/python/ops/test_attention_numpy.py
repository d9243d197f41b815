"""Attention, RoPE and quantised products against values that need no PyTorch."""

import metalloid
import numpy as np
import pytest
from metalloid import ops

ATTENTION_FORMS = [("split_keys", {}), ("split_keys", {"gpu": 1}), ("flash", {"gpu": 1})]


@pytest.mark.parametrize(("variant", "form"), ATTENTION_FORMS)
def test_attention_with_a_window_and_grouped_heads(rng, device, variant, form):
    query = rng.standard_normal((4, 19, 16), np.float32)
    key, value = rng.standard_normal((2, 2, 150, 16), np.float32)
    distance = np.arange(19)[:, None] + 120 - np.arange(150)
    scores = query.astype(np.float64) @ key.repeat(2, 0).swapaxes(1, 2) / 4
    weights = np.exp(scores) * ((distance >= 0) & (distance < 100))
    inputs = [metalloid.tensor(each, device) for each in (query, key, value)]
    with ops.options(variant=variant, settings=form):
        result = ops.scaled_dot_product_attention(
            *inputs, is_causal=True, enable_gqa=True, window=100, query_offset=120
        )
    np.testing.assert_allclose(result, weights / weights.sum(-1, keepdims=True) @ value.repeat(2, 0), atol=2e-6)


@pytest.mark.parametrize(("variant", "form"), ATTENTION_FORMS)
def test_an_infinite_last_value_stays_infinite(device, variant, form):
    ones = metalloid.full((5, 16), 1.0, "float32", device)
    value = np.ones((5, 16), np.float32)
    value[-1] = np.inf
    with ops.options(variant=variant, settings=form):
        result = ops.scaled_dot_product_attention(ones, ones, metalloid.tensor(value, device))
    np.testing.assert_array_equal(result, np.full((5, 16), np.inf))


def test_rope_with_an_offset_for_each_entry(rng, device):
    x = rng.standard_normal((2, 9, 5, 13), np.float32)
    offsets = np.array([0, 7])
    angles = (offsets[:, None, None, None] + np.arange(5)[:, None]) * 100.0 ** (-np.arange(4) / 4)
    turned = (x[..., :4] + 1j * x[..., 4:8]) * np.exp(1j * angles)
    result = ops.rope(metalloid.tensor(x, device), metalloid.tensor(offsets, device), dims=8, base=100)
    np.testing.assert_allclose(result, np.concatenate([turned.real, turned.imag, x[..., 8:]], -1), atol=1e-5)


@pytest.mark.parametrize("variant", ["matvec", "expanded"])
def test_quantized_matmul_is_exact_on_small_integers(rng, device, variant):
    words = rng.integers(0, 2**32, (7, 24), np.uint32)
    scales, biases = rng.integers(-3, 4, (2, 7, 3)).astype(np.float32)
    x = rng.integers(-4, 5, (3, 192)).astype(np.float32)
    levels = ((words[..., None] >> np.arange(0, 32, 4)) & 15).reshape(7, 3, 64)
    weights = (levels * scales[..., None] + biases[..., None]).reshape(7, 192)
    with ops.options(variant=variant):
        result = ops.quantized_matmul(*(metalloid.tensor(each, device) for each in (x, words, scales, biases)))
    np.testing.assert_array_equal(result, x @ weights.T)
