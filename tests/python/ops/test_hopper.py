"""The variants for Hopper GPUs, on shapes that are large enough to fill their pipelines."""

import itertools
import math
from functools import partial

import metalloid
import pytest
from metalloid import ops

from harness import compare, misaligned, random, torch

functional = torch.nn.functional
HALVES = [torch.float16, torch.bfloat16]


@pytest.fixture
def hopper():
    found = [device for device in metalloid.devices() if device.architecture == "sm_90"]
    if not found:
        pytest.skip("there is no Hopper GPU")
    return found[0].id


def check(name, *args, device, k, theirs=None, settings=None, **kwargs):
    with ops.options(variant="hopper", settings=settings):
        ours, theirs = getattr(ops, name), theirs or getattr(functional, name, None) or getattr(torch, name)
        compare(ours, theirs, *args, device=device, scale=4 * math.sqrt(k), **kwargs)


def by_columns(matrix):
    return matrix.mT.contiguous().mT


@pytest.mark.parametrize("rows", [64, 128])
@pytest.mark.parametrize("columns", [64, 128, 192, 256])
def test_every_tile_and_order_in_memory(rng, hopper, rows, columns):
    """There are more tiles than multiprocessors, so that a threadgroup takes several."""
    orders = itertools.product([torch.clone, by_columns], repeat=2)
    for (order_a, order_b), cluster, dtype in zip(orders, [1, 2, 2, 1], HALVES * 2, strict=True):
        a, b = order_a(random(rng, (2440, 328), dtype)), order_b(random(rng, (328, 2200), dtype))
        settings = {"tile_rows": rows, "tile_columns": columns, "cluster": cluster}
        check("matmul", a, b, device=hopper, k=328, settings=settings)


@pytest.mark.parametrize("split", [1, 4])
def test_batches_addends_and_odd_sizes(rng, hopper, split):
    half = partial(random, rng, dtype=torch.float16)
    checking = partial(check, device=hopper, settings={"split_k": split})
    checking("matmul", half((3, 1, 130, 600)), half((2, 600, 72)), k=600)
    checking("matmul", misaligned(half((67, 301))), half((301, 131)), k=301)
    checking("linear", half((5, 41, 520)), half((264, 520)), half((264,)), k=520)
    checking("baddbmm", half((3, 1, 136)), half((3, 70, 333)), half((3, 333, 136)), k=333, alpha=0.5, beta=2.0)


@pytest.mark.parametrize(
    ("image", "weight", "keywords"),
    [
        ((3, 64, 29, 31), (72, 64, 3, 3), {"padding": 1}),
        ((2, 136, 20, 17), (264, 136, 3, 2), {"stride": (2, 3), "padding": (2, 0), "dilation": (2, 1)}),
        ((5, 256, 14, 14), (128, 256, 1, 1), {"stride": 2}),
        ((2, 3, 61, 60), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 5, 18, 19), (13, 5, 3, 3), {"padding": "same"}),
        ((1, 20, 9, 40), (16, 20, 2, 5), {"stride": (1, 2), "padding": (0, 4)}),
        ((40, 11, 12), (24, 40, 4, 4), {"padding": "same"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions(rng, hopper, image, weight, keywords):
    x, w, bias = (random(rng, shape, torch.float16) for shape in [image, weight, weight[:1]])
    for order in [x, x.movedim(-3, -1).contiguous().movedim(-1, -3)]:
        check("conv2d", order, w, bias, device=hopper, k=math.prod(weight[1:]), **keywords)


def test_an_infinite_pixel_stays_in_its_windows(rng, hopper):
    """The window's 7 taps are padded to 8."""
    x, w = (random(rng, shape, torch.float16) for shape in [(1, 3, 40, 40), (16, 3, 7, 7)])
    x[0, 1, 20, 20] = math.inf
    check("conv2d", x, w, device=hopper, k=147, stride=2, padding=3)


def test_a_bad_tensor_map_is_refused(hopper):
    with pytest.raises(ValueError, match=r"tensor_map: .* the shape \(8, 9\)"):
        metalloid.tensor_map(metalloid.zeros((8, 9), "float16", hopper), (8, 8))
    with pytest.raises(ValueError, match="cpu is not a Hopper GPU"):
        metalloid.tensor_map(metalloid.zeros((8, 8), "float16"), (8, 8))
