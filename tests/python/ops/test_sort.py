"""sort, argsort and topk against PyTorch's stable sort."""

import math

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import compare, each_variant, random, scattered, to_device, to_torch, torch


def first_of_sort(x, k, dim=-1, largest=True):
    """torch.topk leaves the order of ties open."""
    return [part.narrow(dim, 0, k) for part in torch.sort(x, dim=dim, descending=largest, stable=True)]


def check_sort(x, device, **kwargs):
    compare(ops.sort, torch.sort, x, device=device, upcast=False, ulps=0, stable=True, **kwargs)


def check_topk(x, k, device, **kwargs):
    compare(ops.topk, first_of_sort, x, k, device=device, upcast=False, ulps=0, **kwargs)


def test_each_setting_and_wide_indices(device):
    x = random(np.random.default_rng(1), (2, 2100), torch.float16, specials=True)
    check_sort(x[:, :300], device, thorough=True)
    with ops.options(variant="select"):
        check_topk(x, 9, device, thorough=True)
    check_topk(x, 9, device, checked=True)


@pytest.mark.parametrize("length", [1, 5, 33, 9001])
def test_lengths(length, device):
    x = random(np.random.default_rng(length), (5, length), specials=True)
    check_sort(x, device, descending=length > 5, checked=length == 5)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.float64])
def test_types(dtype, device):
    x = random(np.random.default_rng(2), (3, 29), dtype, specials=True)
    if dtype in (torch.int8, torch.int64):
        x[:, 3], x[:, 7] = torch.iinfo(dtype).max, torch.iinfo(dtype).min
    check_sort(x, device, descending=True)
    check_topk(x, 29, device, largest=False)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_any_axis_and_strides(dim, device):
    rng = np.random.default_rng(3)
    x = scattered(rng, random(rng, (6, 7, 5)))
    check_sort(x, device, dim=dim)
    check_topk(x, 3, device, dim=dim)
    compare(ops.argsort, torch.argsort, x, dim, True, device=device)


@pytest.mark.parametrize(("k", "largest"), [(1, True), (50, True), (50, False), (700, True), (5000, False)])
def test_topk_of_a_vocabulary(k, largest, device):
    # Halves have many ties.
    x = random(np.random.default_rng(k), (3, 50257), torch.float16)
    x[1], x[2, -2:] = -math.inf, math.nan
    check_topk(x, k, device, largest=largest)
    torch.testing.assert_close(first_of_sort(x, k, -1, largest)[0], x.topk(k, -1, largest).values, equal_nan=True)


def test_values_keep_their_bits(device):
    x = torch.tensor([0.0, -0.0, -math.nan, 1.0, math.nan, -0.0, 0.0, -math.inf])
    for label, (values, indices) in each_variant(ops.topk, (to_device(x, device), 8, 0, False), {}, device):
        assert indices.tolist() == [7, 0, 1, 5, 6, 3, 2, 4], label
        assert torch.equal(to_torch(values).view(torch.int32), x[to_torch(indices)].view(torch.int32)), label


def test_no_axes_and_no_elements(device):
    check_sort(torch.tensor(2.0), device)
    check_sort(torch.ones(3, 0), device)
    check_sort(torch.ones(0, 3), device)
    compare(ops.topk, torch.topk, torch.tensor(2.0), 1, device=device)
    compare(ops.topk, torch.topk, torch.ones(2, 3), 0, device=device)


@pytest.mark.slow
def test_past_two_to_the_31(device):
    size = (1 << 31) + 4096
    x = metalloid.full((size,), 1, metalloid.int8, device)
    x[size - 3] = 5
    assert ops.topk(x, 3).indices.tolist() == [size - 3, 0, 1]
