"""Reductions and cumulative sums against PyTorch."""

import math

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import FLOATS, compare, each_variant, misaligned, random, scattered, to_device, to_torch, torch

OVER_SEVERAL = ["sum", "mean", "amax", "amin", "any", "all", "var", "std", "vector_norm"]
ALONG_ONE = ["prod", "max", "min", "argmax", "argmin", "cumsum"]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def check(name, x, device, **kwargs):
    """A sum may be wrong by a few roundings of the size of its terms, however they cancel."""
    theirs = getattr(torch.linalg if name == "vector_norm" else torch, name)
    scale = 0.0
    if name in ("sum", "cumsum", "mean") and x.numel():
        dims = kwargs.get("dim")
        dims = range(x.ndim) if dims in (None, ()) else np.atleast_1d(dims)
        count = math.prod(x.shape[dim] for dim in dims) if x.ndim else 1
        typical = x.double().nan_to_num(0, 0, 0).abs().median().item()
        scale = typical * (1 if name == "mean" else math.sqrt(count))
    compare(getattr(ops, name), theirs, x, device=device, scale=scale, **kwargs)


@pytest.mark.parametrize("name", OVER_SEVERAL + ALONG_ONE)
def test_each_op_passes_the_checker_in_each_variant(name, device):
    x = random(np.random.default_rng(1), (6, 11))
    check(name, x * (x > -1) if name in ("any", "all") else x, device, dim=1, checked=True)


@pytest.mark.parametrize(
    ("name", "shape", "dim"),
    [
        ("argmax", (3, 4099), 1),
        ("sum", (1033, 3), 0),
        ("sum", (2, 70, 264), 1),
        ("cumsum", (3, 2051), 1),
        ("cumsum", (2, 37, 24), 1),
    ],
)
def test_each_setting_and_wide_indices(name, shape, dim, device):
    check(name, random(np.random.default_rng(2), shape, torch.float16), device, dim=dim, thorough=True)


@pytest.mark.parametrize(
    ("name", "shape", "dim"),
    [
        ("var", (40011,), 0),
        ("argmin", (2311, 5), 0),
        ("argmin", (3, 1037), 0),
        ("cumsum", (120011,), 0),
        ("cumsum", (700, 5), 0),
    ],
)
def test_awkward_shapes(name, shape, dim, device):
    # Rounding makes ties.
    x = random(np.random.default_rng(3), shape, scale=2).round().half()
    check(name, x, device, dim=dim, checked=True)


@pytest.mark.parametrize(
    ("name", "shape"), [("argmax", (350_003, 3)), ("sum", (70_001, 5, 3)), ("cumsum", (16_411, 8, 8))]
)
def test_slabs_with_a_kernel_for_their_size(name, shape, device):
    with ops.options(variant="slabs"):
        check(name, random(np.random.default_rng(3), shape, torch.float16), device, dim=1)


@pytest.mark.parametrize("seed", range(15))
def test_random_shapes_axes_and_strides(seed, device):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 3, 7, 33, 64], rng.integers(1, 5)).tolist())
    name = (OVER_SEVERAL + ALONG_ONE)[seed % 15]
    x = random(rng, shape, FLOATS[seed % 3])
    if name == "prod":
        x = 1 + x / 64
    x = [scattered(rng, x), misaligned(x), x.permute(*rng.permutation(x.ndim)), x.expand(3, *shape)][rng.integers(4)]
    dims = [int(dim - x.ndim * rng.integers(2)) for dim in rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]]
    keepdim = {} if name == "cumsum" else {"keepdim": bool(rng.integers(2))}
    check(name, x, device, dim=dims if name in OVER_SEVERAL else dims[0], **keepdim)


def test_several_axes_apart(device):
    x = random(np.random.default_rng(4), (5, 6, 7, 9))
    check("var", x, device, dim=(0, 2, 3), checked=True)
    check("sum", x.permute(3, 1, 0, 2), device, dim=1)


def test_argmax_of_a_whole_permuted_array_counts_in_row_major_order(device):
    x = random(np.random.default_rng(5), (5, 40, 3), torch.int32).permute(2, 0, 1)
    check("argmax", x, device, checked=True)
    check("argmax", x, device, keepdim=True)


@pytest.mark.parametrize("name", ["sum", "amax", "amin", "max", "argmin", "any", "all", "var", "cumsum"])
def test_special_values(name, device):
    rng = np.random.default_rng(6)
    x = random(rng, (300, 11))
    specials = torch.tensor(rng.choice([math.nan, math.inf, -math.inf, 0.0, -0.0], x.shape), dtype=x.dtype)
    x = torch.where(torch.from_numpy(rng.random(x.shape) < 0.1), specials, x)
    x[:4] = torch.tensor([math.nan, math.inf, -math.inf, -0.0])[:, None]
    check(name, x, device, dim=1, checked=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype, device):
    x = random(np.random.default_rng(7), (70, 40), dtype)
    if dtype != torch.bool:
        x[3], x[:, 5] = torch.iinfo(dtype).max, torch.iinfo(dtype).min
    for name in ["sum", "min"] + (["prod", "cumsum", "all", "amax"] if dtype in (torch.uint8, torch.int64) else []):
        check(name, x, device, dim=0)


@pytest.mark.parametrize(
    ("name", "source", "dtype"),
    [
        ("sum", torch.float16, torch.float32),
        ("sum", torch.float32, torch.int32),
        ("sum", torch.int32, torch.int8),
        ("sum", torch.int32, torch.bool),
        ("mean", torch.int32, torch.float32),
        ("mean", torch.bfloat16, torch.float64),
        ("cumsum", torch.bool, torch.float32),
        ("cumsum", torch.float32, torch.int64),
        ("vector_norm", torch.float16, torch.float32),
    ],
)
def test_dtype_converts_the_input_first(name, source, dtype, device):
    check(name, random(np.random.default_rng(8), (300, 3), source, scale=3), device, dim=0, dtype=dtype)


@pytest.mark.parametrize("software", [False, True])
@pytest.mark.parametrize("name", ["mean", "max", "std", "vector_norm", "cumsum"])
def test_float64(name, software, device):
    x = random(np.random.default_rng(9), (5, 19), torch.float64)
    with ops.options(software_float64=software):
        check(name, x, device, dim=1, checked=name == "std")


@pytest.mark.parametrize("order", [0, 1, 3, -1.5, math.inf, -math.inf])
def test_other_norms(order, device):
    check("vector_norm", random(np.random.default_rng(10), (70, 3)), device, ord=order, dim=0)


def test_the_other_forms_of_calls(device):
    x, y = random(np.random.default_rng(11), (2, 6, 11))
    for name, args, kwargs in [
        ("max", (x,), {}),
        ("min", (x, y), {}),
        ("max", (x,), {"other": y}),
        ("min", (x, -1, True), {}),
        ("var", (x, False), {}),
        ("var", (x, 1, False, True), {}),
        ("std", (x, 1), {"correction": 2.5}),
        ("var", (x, 1), {"correction": 11}),
        ("norm", (x,), {}),
        ("norm", (x, 2, 1, True), {}),
        ("amax", (x, ()), {}),
        ("any", (x, ()), {}),
    ]:
        compare(getattr(ops, name), getattr(torch, name), *args, device=device, **kwargs)
    result = ops.max(to_device(x, device), 1)
    assert result.values is result[0] and result.indices is result[1]


@pytest.mark.parametrize("name", OVER_SEVERAL + ALONG_ONE)
def test_no_axes_and_no_elements(name, device):
    with ops.options(variant="slabs"):
        check(name, torch.tensor(-2.5), device, dim=-1)
    check(name, torch.ones(0, 3), device, dim=1)
    if name in ("amax", "amin", "max", "min", "argmax", "argmin"):
        with pytest.raises(IndexError, match=rf"{name}: expected the reduced dimensions to have elements.*\(0, 3\)"):
            getattr(ops, name)(to_device(torch.ones(0, 3), device), 0)
    else:
        check(name, torch.ones(0, 3), device, dim=0)


@pytest.mark.parametrize("dim", [0, 1])
def test_variance_keeps_its_digits_beside_a_large_mean(dim, device):
    check("var", random(np.random.default_rng(12), (700, 1100)) + 1e6, device, dim=dim)


@pytest.mark.parametrize("shape", [(1 << 20,), (1 << 15, 32)])
def test_long_sums_of_equal_terms_do_not_drift(shape, device):
    x = torch.full(shape, 0.1)
    for name in ["sum", "cumsum"]:
        compare(getattr(ops, name), getattr(torch, name), x, 0, device=device)


@pytest.mark.slow
def test_past_two_to_the_31(device):
    size = (1 << 31) + 4096
    x = metalloid.full((size,), 1, metalloid.int8, device)
    x[size - 3] = 5
    assert ops.argmax(x).item() == size - 3
    assert ops.sum(x.reshape(-1, 4096), 0).tolist()[-4:] == [size // 4096 + extra for extra in (0, 4, 0, 0)]
    assert ops.amax(x.reshape(-1, 16), 1)[-2:].tolist() == [1, 5]
    assert ops.cumsum(x, 0, dtype=metalloid.int8)[-4:].tolist() == [-3, 2, 3, 4]
    tenths = metalloid.full((1 << 12,), 0.1, metalloid.float32, device).as_strided((1 << 16, 1 << 12), (0, 1), 0)
    assert ops.mean(tenths).item() == pytest.approx(0.1, rel=1e-6)


def test_equal_rows_give_equal_sums_from_run_to_run(device):
    x = to_device(random(np.random.default_rng(13), (1, 8192)).repeat(9, 1), device)
    for (label, first), (_, second) in zip(
        *(list(each_variant(ops.sum, (x, 1), {}, device)) for _ in range(2)), strict=True
    ):
        assert len({*to_torch(first).tolist(), *to_torch(second).tolist()}) == 1, label
