"""Gathers and scatters, against PyTorch."""

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import compare, misaligned, random, scattered, to_device, to_torch, torch

F = torch.nn.functional
REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]


def indices(rng, extent, shape, dtype=torch.int64):
    return torch.from_numpy(np.asarray(rng.integers(0, extent, shape))).to(dtype)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
def test_gather(device, rng, dtype):
    x = random(rng, (4, 5, 70), dtype, specials=True)
    for dim, shape in [(0, (9, 4, 70)), (1, (3, 9, 7)), (-1, (4, 5, 300))]:
        index = indices(rng, x.shape[dim], shape)
        compare(ops.gather, torch.gather, x, dim, index, device=device, thorough=dtype == torch.float32 and dim == 1)
    compare(ops.gather, torch.gather, scattered(rng, x), -1, scattered(rng, index), device=device)


def test_gather_at_the_edges(device, rng):
    compare(ops.gather, torch.gather, random(rng, (5, 250)), 0, indices(rng, 5, (3, 250)), device=device, checked=True)
    compare(ops.gather, torch.gather, torch.tensor(3.0), 0, torch.tensor([0, 0]), device=device)
    compare(ops.gather, torch.gather, torch.tensor([3.0, 4.0]), 0, torch.tensor(1), device=device)
    compare(ops.gather, torch.gather, torch.ones(2, 3), 1, indices(rng, 3, (2, 0)), device=device)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_index_select(device, rng, dim):
    x = random(rng, (6, 5, 40), torch.float16)
    index = indices(rng, x.shape[dim], 37, torch.int32)
    compare(ops.index_select, torch.index_select, x, dim, index, device=device, checked=dim == 1)
    compare(ops.index_select, torch.index_select, scattered(rng, x), dim, index[::2], device=device)
    compare(ops.index_select, torch.index_select, x, dim, index[0], device=device)
    compare(ops.index_select, torch.index_select, x, dim, index[:0], device=device)


@pytest.mark.parametrize("width", [1, 7, 512, 1031])
def test_embedding(device, rng, width):
    weight = random(rng, (11, width), torch.bfloat16)
    index = indices(rng, 11, (3, 5))
    compare(ops.embedding, F.embedding, index, weight, padding_idx=-1, device=device, checked=width > 7)
    compare(ops.embedding, F.embedding, index.T, misaligned(weight), device=device)


def test_one_hot(device, rng):
    compare(ops.one_hot, F.one_hot, indices(rng, 5, (3, 9)).T, 5, device=device, checked=True)
    compare(ops.one_hot, F.one_hot, indices(rng, 300, 40), device=device)
    compare(ops.one_hot, F.one_hot, torch.tensor(0), device=device)


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.float64])
def test_the_last_duplicate_wins(device, rng, dtype):
    x, src = random(rng, (5, 40), dtype), random(rng, (50, 50), dtype)
    is_main = dtype == torch.float16
    compare(ops.scatter, torch.scatter, x, 0, indices(rng, 5, (12, 39)), src, device=device, thorough=is_main)
    compare(ops.scatter, torch.scatter, x, 1, indices(rng, 40, (4, 50)), src.T, device=device)
    compare(ops.scatter, torch.scatter, x, 1, indices(rng, 40, (4, 50)), value=1, device=device)


@pytest.mark.filterwarnings("ignore:The reduce argument")
@pytest.mark.parametrize("reduce", ["add", "multiply"])
def test_scatter_with_reduce(device, rng, reduce):
    x, src, index = random(rng, (3, 6)), random(rng, (3, 9)), indices(rng, 6, (3, 9))
    compare(ops.scatter, torch.scatter, x, 1, index, src, reduce=reduce, device=device, scale=4)
    compare(ops.scatter, torch.scatter, x, 1, index, 1.5, reduce=reduce, device=device, scale=4)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.int8, torch.int64])
def test_scatter_reduce(device, rng, reduce, dtype):
    specials = reduce in ("amax", "amin")
    x, src = random(rng, (9, 5), dtype, specials=specials), random(rng, (12, 5), dtype, specials=specials)
    arguments = (scattered(rng, x), 0, indices(rng, 9, (12, 4)), src, reduce)
    for include_self in (True, False):
        checked = dtype == torch.float16 and not include_self
        both = (ops.scatter_reduce, torch.scatter_reduce)
        compare(*both, *arguments, include_self=include_self, device=device, checked=checked, scale=4)


def test_sums_of_halves_are_kept_in_float(device):
    index, ones = torch.zeros(5000, dtype=torch.int64), torch.ones(5000, dtype=torch.bfloat16)
    compare(ops.scatter_add, torch.scatter_add, ones[:2], 0, index, ones, device=device, checked=True)


def test_sums_of_longs_carry(device, rng):
    src = torch.from_numpy(rng.integers(-(2**62), 2**62, 500))
    compare(ops.scatter_add, torch.scatter_add, src[:3], 0, indices(rng, 3, 500), src, device=device, checked=True)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.float64])
def test_scatter_add(device, rng, dtype):
    x, src = random(rng, (9, 5), dtype), random(rng, (12, 5), dtype)
    compare(ops.scatter_add, torch.scatter_add, x, 0, indices(rng, 9, (12, 4)), src, device=device, scale=4)
    compare(ops.scatter_add, torch.scatter_add, x, 0, indices(rng, 9, (0, 4)), src, device=device)


def test_complex_sums_and_products(device):
    x, index, src = torch.tensor([1 + 2j, 3j]), torch.tensor([0, 0, 1]), torch.tensor([2 - 1j, 1j, 4])
    for reduce in ("sum", "prod"):
        ours = ops.scatter_reduce(*to_device((x, 0, index, src), device), reduce)
        assert torch.equal(to_torch(ours), torch.scatter_reduce(x, 0, index, src, reduce))


def test_index_add(device, rng):
    x, index = random(rng, (6, 300)), indices(rng, 6, 20, torch.int32)
    both = (ops.index_add, torch.index_add)
    compare(*both, x, 0, index, random(rng, (20, 300)), alpha=-0.5, device=device, thorough=True, scale=8)
    compare(*both, x.T, -1, index, scattered(rng, random(rng, (300, 20))), device=device, scale=8)
    compare(*both, x.long(), 0, index, random(rng, (20, 300), torch.int64), alpha=3, device=device)
    compare(*both, torch.tensor(1.0), 0, torch.tensor([0]), torch.tensor(2.0), device=device)


@pytest.mark.parametrize("bad", [-1, 4, 2**32, -(2**63)])
def test_a_bad_index_touches_nothing(device, bad):
    x, index = to_device((torch.ones(4), torch.tensor([1, bad, 2])), device)
    calls = {
        "gather": ((x, index), {"dim": 0}),
        "one_hot": ((index,), {"num_classes": 4}),
        "scatter": ((x, index, x), {"dim": 0}),
        "scatter_reduce": ((x, index, x), {"dim": 0, "reduce": "mean", "include_self": False}),
    }
    for name, (inputs, attributes) in calls.items():
        for variant in ops.variants(name):
            with ops.options(variant=variant), pytest.raises(IndexError, match=f"{name}: .* 4 elements, but got {bad}"):
                ops.call(name, inputs, attributes)[0].synchronize()


@pytest.mark.slow
def test_past_two_to_the_31(device):
    rows, columns = (1 << 15) + 3, 1 << 16
    weight = metalloid.tensor(np.arange(3, dtype=np.uint8), device).reshape(3, 1).broadcast_to((3, columns))
    index = metalloid.tensor(np.arange(rows) % 3, device)
    big = ops.embedding(index, weight)
    assert big[-3:, -1].tolist() == [2, 0, 1]
    last = metalloid.tensor(np.array([[rows - 1]]), device)
    assert ops.gather(big, 0, last).item() == 1
    assert ops.scatter(big, 0, last, 9)[-1, :2].tolist() == [9, 1]
