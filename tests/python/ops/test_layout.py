"""Views, copies, cat and pad, against PyTorch."""

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import compare, misaligned, random, scattered, to_device, to_torch, torch

F = torch.nn.functional
WORDS = [torch.bool, torch.float16, torch.int32, torch.float64]


def distinct(rng, shape, dtype=torch.float32):
    """An element in the wrong place shows."""
    return random(rng, shape, torch.float32, scale=30).to(dtype) if dtype != torch.bool else random(rng, shape, dtype)


def registered(name, **attributes):
    return lambda x: ops.call(name, (x,), attributes)


VIEWS = [
    ("transpose", (2, 3, 4), (0, -1)),
    ("transpose", (), (0, -1)),
    ("permute", (2, 3, 4), ((2, 0, -2),)),
    ("reshape", (2, 3, 4), ((-1, 2, 2),)),
    ("flatten", (2, 3, 4), ()),
    ("flatten", (2, 0, 4), (1,)),
    ("flatten", (), ()),
    ("squeeze", (1, 3, 1), ()),
    ("squeeze", (1, 3, 1), (1,)),
    ("squeeze", (1, 3, 1), ((0, 1),)),
    ("squeeze", (), (0,)),
    ("unsqueeze", (2, 3), (-1,)),
    ("unsqueeze", (), (0,)),
    ("flip", (2, 3, 4), ((0, -1),)),
    ("split", (7, 2), (3,)),
    ("split", (2, 7), ([0, 5, 2], -1)),
    ("split", (0, 2), (3,)),
    ("chunk", (2, 6), (4, 1)),
    ("chunk", (0, 2), (3,)),
    ("narrow", (2, 7), (1, -3, 2)),
    ("narrow", (2, 7), (1, 7, 0)),
]


@pytest.mark.parametrize(("name", "shape", "arguments"), VIEWS)
def test_views(device, rng, name, shape, arguments):
    compare(getattr(ops, name), getattr(torch, name), distinct(rng, shape), *arguments, device=device)


@pytest.mark.parametrize(("name", "shape", "arguments"), [case for case in VIEWS if 0 not in case[1]])
def test_views_share_memory(name, shape, arguments):
    x = np.zeros(shape, np.float32)
    views = getattr(ops, name)(x, *arguments)
    x[...] = 5
    for view in views if isinstance(views, tuple) else [views]:
        assert (np.asarray(view) == 5).all()


def test_registered_ops_write_dense_outputs(device, rng):
    x = scattered(rng, distinct(rng, (5, 6, 7)))
    for ours, theirs in [
        (registered("transpose", dim0=0, dim1=-1), lambda x: x.transpose(0, -1)),
        (registered("permute", dims=(1, -1, 0)), lambda x: x.permute(1, 2, 0)),
        (registered("reshape", shape=(-1, 10)), lambda x: x.reshape(-1, 10)),
        (registered("slice", dim=1, start=-5, end=99, step=2), lambda x: x[:, -5:99:2]),
        (registered("split", split_size=4, dim=2), lambda x: x.split(4, 2)),
        (registered("split", split_sizes=(2, 0, 3)), lambda x: x.split([2, 0, 3])),
        (ops.contiguous, torch.Tensor.contiguous),
    ]:
        compare(ours, theirs, x, device=device, checked=True)


@pytest.mark.parametrize(
    ("shape", "dims", "dtype"),
    [
        ((72, 136), (1, 0), torch.float16),
        ((2, 67, 131), (0, 2, 1), torch.float32),
        ((32, 80), (1, 0), torch.uint8),
        ((70, 20), (1, 0), torch.float64),
        ((301, 3), (1, 0), torch.float16),
        ((3, 301), (1, 0), torch.float32),
        ((5, 70, 8), (0, 2, 1), torch.float32),
        ((7, 9, 21), (1, 0, 2), torch.float32),
        ((70, 2, 9, 3), (2, 1, 0, 3), torch.float32),
        ((7, 9, 24), (1, 0, 2), torch.float16),
        ((3, 2, 2111), (1, 0, 2), torch.float16),
    ],
)
def test_each_way_to_copy(device, rng, shape, dims, dtype):
    x = distinct(rng, shape, dtype)
    compare(registered("permute", dims=dims), lambda x: x.permute(dims), x, device=device, checked=True)


def test_repeats(device, rng):
    x = scattered(rng, distinct(rng, (3, 1, 40)))
    compare(ops.tile, torch.tile, x, (2, 3), device=device, checked=True)
    compare(ops.repeat, torch.Tensor.repeat, x, 2, 1, 3, 1, device=device, checked=True)
    compare(ops.repeat_interleave, torch.repeat_interleave, x, 2, -1, device=device, checked=True)
    compare(ops.repeat_interleave, torch.repeat_interleave, x, 3, device=device)
    compare(ops.repeat_interleave, torch.repeat_interleave, x, torch.tensor(2), 0, output_size=6, device=device)
    compare(ops.tile, torch.tile, x, (0, 2), device=device)
    compare(ops.repeat, torch.Tensor.repeat, torch.tensor(3.0), (2, 2), device=device)
    compare(ops.repeat_interleave, torch.repeat_interleave, torch.tensor(3.0), 2, device=device)


@pytest.mark.parametrize("dtype", WORDS)
def test_cat(device, rng, dtype):
    for dim in (0, 1, -1):
        shapes = [[4, 5, 16] for _ in range(3)]
        for shape, extent in zip(shapes, (16, 0, 32), strict=True):
            shape[dim] = extent
        parts = [distinct(rng, shape, dtype) for shape in shapes]
        compare(ops.cat, torch.cat, parts, dim, device=device, thorough=dim == -1 and dtype == torch.float16)
    parts = [misaligned(distinct(rng, (3, 5), dtype)), distinct(rng, (7, 3), dtype).T, distinct(rng, (3, 700), dtype)]
    compare(ops.concat, torch.concat, parts, dim=1, device=device, checked=dtype == torch.float16)


def test_cat_promotes_and_skips_an_empty_vector(device, rng):
    parts = [distinct(rng, (2, 3), torch.int8), torch.empty(0), distinct(rng, (2, 2), torch.float16)]
    compare(ops.cat, torch.cat, parts, -1, device=device)
    compare(ops.cat, torch.cat, [torch.empty(0), torch.empty(0)], device=device)


def test_stack(device, rng):
    parts = [distinct(rng, (3, 4)) for _ in range(50)] + [scattered(rng, distinct(rng, (3, 4)))]
    for dim in (0, 1, -1):
        compare(ops.stack, torch.stack, parts, dim, device=device, checked=dim == -1)
    compare(ops.stack, torch.stack, [torch.tensor(1.0), torch.tensor(2.0)], device=device)


def test_small_inputs_share_launches(device):
    plan = ops.plan("cat", [ops.Layout((2, 1 + i % 9), "float32") for i in range(96)], {"dim": 1}, device=device)
    assert len(plan.kernels) == 4


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(device, rng, mode):
    x = distinct(rng, (2, 3, 6, 40), torch.float16)
    value = {"value": -1.5} if mode == "constant" else {}
    compare(ops.pad, F.pad, x, (2, 3, 1, 4), mode, **value, device=device, checked=True, thorough=mode == "reflect")
    compare(ops.pad, F.pad, x, (0, 0, 2, 1), mode, **value, device=device, checked=mode in ("constant", "circular"))
    for _ in range(12):
        amounts = rng.integers(-2, 3, 4).tolist()
        compare(ops.pad, F.pad, scattered(rng, x[..., :7]), amounts, mode, **value, device=device)
    compare(ops.pad, F.pad, x, (1, 0, 0, 2, 2, 1), mode, **value, device=device)


def test_constant_pad_at_the_edges(device, rng):
    compare(ops.pad, F.pad, distinct(rng, (3, 16), torch.float16), (8, 16, 1, 1), value=2, device=device, checked=True)
    compare(ops.pad, F.pad, distinct(rng, (3, 4), torch.int64), (-4, 2), value=2**40 + 1, device=device)
    compare(ops.pad, F.pad, torch.empty(0, 3), (1, 1, 2, 0), value=float("nan"), device=device)
    compare(ops.pad, F.pad, torch.tensor(3.0), (), device=device)
    compare(ops.pad, F.pad, torch.ones(2, 3), (-1, -2), device=device)


def test_complex_elements_move_whole(device):
    x = torch.complex(torch.arange(6.0), -torch.arange(6.0)).reshape(2, 3)
    ours = to_device(x, device)
    assert torch.equal(to_torch(ops.pad(ours, (1, 0), value=2)), F.pad(x, (1, 0), value=2))
    assert torch.equal(to_torch(ops.cat([ours, ours], 1)), torch.cat([x, x], 1))


@pytest.mark.slow
def test_past_two_to_the_31(device):
    rows, columns = (1 << 15) + 3, 1 << 16
    column = (np.arange(rows) % 251).astype(np.uint8)
    x = metalloid.tensor(column, device).reshape(rows, 1).broadcast_to((rows, columns))
    with ops.options(variant="one_pass"):
        assert ops.pad(x, (1, 0), value=255)[-2:, :2].tolist() == [[255, column[-2]], [255, column[-1]]]
    with ops.options(settings={"gpu": 1}):
        small = metalloid.full((rows, 1), 7, metalloid.uint8, device)
        assert ops.cat([x, small], 1)[-1, -2:].tolist() == [column[-1], 7]
