"""Element-wise ops against PyTorch."""

import itertools
import math

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import FLOATS, SPECIALS, assert_close, compare, misaligned, random, scattered, to_device, to_torch, torch

F = torch.nn.functional

MATH = "neg abs sign reciprocal square sqrt rsqrt exp expm1 log log1p sin cos erf floor ceil round isnan sigmoid tanh"
ACTIVATIONS = "relu relu6 leaky_relu gelu silu elu selu hardswish mish"
UNARY = [*MATH.split(), *ACTIVATIONS.split(), "logical_not"]
BINARY = [
    "add",
    "sub",
    "mul",
    "div",
    "remainder",
    "pow",
    "maximum",
    "minimum",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "logical_and",
    "logical_or",
]
TYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *FLOATS, torch.float64]


def theirs(name):
    return getattr(F if name in ACTIVATIONS.split() else torch, name)


def exact_gelu(x, approximate="none"):
    """PyTorch's own has no correct digit where the result is small."""
    if approximate == "tanh":
        return x * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x * (torch.special.erfc(-x / math.sqrt(2)) / 2)


def wide_range(rng, dtype, count=3000):
    magnitudes = np.concatenate([rng.uniform(0, 8, count), 10 ** rng.uniform(-30, 1.9, count), [0.5, 2.5, 3, 6, 1e30]])
    return torch.from_numpy(np.concatenate([magnitudes, -magnitudes, SPECIALS])).to(dtype)


def special_pairs(rng):
    values = torch.tensor([*SPECIALS, 0.5, -0.5, 2, -2, 3, -3, 0.1, -7.25, 1e30, 1e-30])
    left, right = torch.cartesian_prod(values, values).T
    return torch.cat([left, random(rng, 2000, scale=3)]), torch.cat([right, random(rng, 2000, scale=3)])


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("name", UNARY)
def test_unary(name, rng, device):
    x = wide_range(rng, torch.float32)
    # These lose their relative precision as they near zero, in PyTorch too.
    scale = 0.1 if name in ("gelu", "hardswish") else 0
    compare(getattr(ops, name), theirs(name), x, device=device, checked=True, ulps=4, scale=scale)


@pytest.mark.parametrize("name", BINARY)
def test_binary(name, rng, device):
    left, right = special_pairs(rng)
    # PyTorch's vector code gives NaN where the quotient overflows.
    reference = (lambda a, b: torch.from_numpy(np.remainder(a.numpy(), b.numpy()))) if name == "remainder" else None
    with np.errstate(all="ignore"):
        compare(getattr(ops, name), reference or theirs(name), left, right, device=device, checked=True, ulps=2)


@pytest.mark.parametrize("software", [False, True])
def test_float64(software, rng, device):
    x = wide_range(rng, torch.float64, 200)
    left, right = (each.double() for each in special_pairs(rng))
    with ops.options(software_float64=software):
        for name in UNARY:
            ours = getattr(ops, name)(to_device(x, device))
            assert_close(ours, theirs(name)(x), scale=float(name in ("gelu", "hardswish")), label=name)
        for name in set(BINARY) - {"remainder"}:
            assert_close(getattr(ops, name)(*to_device((left, right), device)), theirs(name)(left, right), label=name)
        ours = ops.gelu(to_device(x, device), approximate="tanh")
        assert_close(ours, F.gelu(x, approximate="tanh"), scale=1)
        ours = ops.floor_divide(*to_device((left, right), device))
        assert_close(ours, torch.floor_divide(left, right))
        for dtype in (torch.bool, torch.int8, torch.int64, torch.bfloat16):
            other = random(rng, x.shape, dtype)
            assert_close(ops.add(*to_device((x, other), device), alpha=0.1), torch.add(x, other, alpha=0.1), scale=1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("name", "keywords"),
    [("gelu", {}), ("gelu", {"approximate": "tanh"}), ("exp", {}), ("sigmoid", {}), ("silu", {}), ("tanh", {})],
)
def test_every_short_float_is_within_a_hair_of_half_an_ulp(dtype, name, keywords, device):
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    exact = (exact_gelu if name == "gelu" else theirs(name))(x.double(), **keywords)
    # 256 ulp of a float are a sixteenth of half an ulp of a half. Results under 2^-119 may be flushed.
    assert_close(getattr(ops, name)(to_device(x, device), **keywords), exact, dtype, ulps=256, scale=2.0**-104)


def test_tanh_does_not_overflow(device):
    assert ops.tanh(metalloid.tensor([50.0, -1e30], device)).tolist() == [1, -1]
    assert ops.gelu(metalloid.tensor([12.0, 1e30], device), approximate="tanh").tolist() == [12, np.float32(1e30)]


@pytest.mark.parametrize(
    "name",
    [
        "neg",
        "abs",
        "sqrt",
        "expm1",
        "log1p",
        "erf",
        "tanh",
        "floor",
        "ceil",
        "round",
        "silu",
        "gelu",
        "hardswish",
        "mish",
    ],
)
def test_signs_of_zeros(name, device):
    x = torch.tensor([0.0, -0.0])
    assert to_torch(getattr(ops, name)(to_device(x, device))).signbit().equal(theirs(name)(x.double()).signbit())


def test_attributes_and_other_arities(rng, device):
    x, y, z = (random(rng, (3, 5, 7), specials=True) for _ in range(3))
    a, b = random(rng, (3, 5, 7)), random(rng, (3, 5, 7))
    compare(ops.add, torch.add, a, b, alpha=0.3, device=device, scale=1)
    compare(ops.sub, torch.sub, a, b, alpha=-2, device=device, scale=1)
    compare(ops.axpy, lambda alpha, x, y: alpha * x + y, 1.5, a, b, device=device, checked=True, scale=1)
    compare(ops.leaky_relu, F.leaky_relu, x, 0.2, device=device)
    compare(ops.elu, F.elu, x, alpha=0.5, device=device)
    compare(ops.where, torch.where, x > 0, y, z, device=device, checked=True)
    compare(ops.where, torch.where, x > 0, 2.5, 0, device=device)
    compare(ops.clamp, torch.clamp, x, y, z, device=device, checked=True)
    compare(ops.clamp, torch.clamp, x, min=-0.5, device=device, checked=True)
    compare(ops.clamp, torch.clamp, x, max=y, device=device, checked=True)
    for exponent in (2, 3, 0.5, -0.5, -1, 1.7, 0):
        compare(ops.pow, torch.pow, x, exponent, device=device)
    compare(ops.pow, torch.pow, 2, x, device=device)
    for mode in ("trunc", "floor"):
        compare(ops.div, torch.div, *special_pairs(rng), rounding_mode=mode, device=device, upcast=False)


def test_prelu(rng, device):
    x = random(rng, (2, 5, 3, 8), torch.float16, specials=True)
    compare(ops.prelu, F.prelu, x, random(rng, 10, torch.float16)[::2], device=device, checked=True)
    compare(ops.prelu, F.prelu, x[0, 0, 0, 0], random(rng, 1, torch.float16), device=device)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64])
def test_integers(dtype, rng, device):
    limits = torch.iinfo(dtype)
    x = torch.cat([random(rng, 500, dtype), torch.tensor([limits.min, limits.max], dtype=dtype)])
    y = random(rng, 502, dtype)
    y[(y == 0) | (x == limits.min)] = 3
    for name in ["add", "mul", "pow", "remainder", "floor_divide"]:
        compare(getattr(ops, name), theirs(name), x, y, device=device)
    compare(ops.div, torch.div, x, y, rounding_mode="trunc", device=device)
    if dtype == torch.int8:
        compare(ops.sub, torch.sub, x, y, alpha=100, device=device)
        for name in ["abs", "sign", "floor", "relu6", "sqrt", "bitwise_not"]:
            compare(getattr(ops, name), theirs(name), x, device=device, checked=name == "bitwise_not")
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
            compare(getattr(ops, name), theirs(name), x, y, device=device, checked=True)


def test_bools(rng, device):
    x, y = random(rng, 70, torch.bool), random(rng, 70, torch.bool)
    for name in ["add", "mul", "maximum", "lt", "bitwise_xor"]:
        compare(getattr(ops, name), theirs(name), x, y, device=device)
    compare(ops.bitwise_not, torch.bitwise_not, x, device=device)


def test_types_are_promoted_as_in_pytorch(device):
    samples = [torch.ones(shape, dtype=dtype) for dtype in TYPES for shape in ((), (2,))] + [True, 2, 2.5]
    for a, b in itertools.product(samples, repeat=2):
        if isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor):
            for name in ("mul", "div"):
                planned = ops.plan(name, [a, b], device=device).outputs[0].dtype
                assert planned == metalloid.empty((), getattr(torch, name)(a, b).dtype).dtype, (name, a, b)


def test_mixed_types(rng, device):
    x = random(rng, (4, 9), torch.float16)
    compare(ops.add, torch.add, x, random(rng, 9, torch.bfloat16), device=device)
    compare(ops.mul, torch.mul, x, random(rng, (4, 1), torch.int64), device=device)
    # A number keeps its precision in arithmetic, but is rounded for a comparison.
    compare(ops.mul, torch.mul, x / 1000, 1e6, device=device)
    compare(ops.mul, torch.mul, x / 1000, torch.tensor(1e6), device=device)
    compare(ops.eq, torch.eq, torch.tensor([0.1, 0.2], dtype=torch.float16), 0.1, device=device, upcast=False)
    compare(ops.add, torch.add, torch.tensor([2**62]), 1, device=device)
    assert ops.add(1, 2.5).item() == 3.5


def test_every_way_that_an_array_can_lie(rng, device):
    x = random(rng, (67, 72), torch.float16)
    compare(ops.add, torch.add, x, random(rng, 72, torch.float16), device=device, thorough=True)
    compare(ops.where, torch.where, random(rng, (67, 1), torch.bool), x, x[3, 3], device=device, checked=True)
    compare(ops.add, torch.add, x[:, :71], random(rng, 71, torch.float16), device=device, checked=True)
    compare(ops.add, torch.add, misaligned(x), x, device=device, checked=True)
    compare(ops.add, torch.add, x, random(rng, (72, 67), torch.float16).T, device=device, checked=True)
    large = random(rng, (300, 310), torch.float16)
    compare(ops.add, torch.add, large, random(rng, (310, 300), torch.float16).T, device=device, checked=True)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_and_strides(seed, device):
    rng = np.random.default_rng(seed)
    shape = rng.choice([0, 1, 2, 3, 8, 33], rng.integers(0, 5), p=[0.05, 0.15, 0.2, 0.2, 0.2, 0.2])
    parts = [np.where(rng.random(len(shape)) < 0.25, 1, shape)[rng.integers(0, 2) :] for _ in range(2)]
    a, b = (scattered(rng, random(rng, tuple(part), FLOATS[seed % 3], specials=True)) for part in parts)
    compare(ops.sub, torch.sub, a, b, device=device)


def test_the_output_keeps_the_order_of_the_axes(rng, device):
    x = random(rng, (2, 5, 3, 4)).contiguous(memory_format=torch.channels_last)
    for args in [(x, 1.0), (random(rng, (5, 1, 1)), x), (x.contiguous(), x), (x.permute(3, 1, 0, 2)[::2], 1.0)]:
        ours = ops.add(*to_device(args, device))
        assert_close(ours, torch.add(*args))
        assert ours.strides == torch.add(*args).stride()
    assert ops.cast(to_device(x, device), "float16").strides == x.stride()


def test_cast(rng, device):
    x = random(rng, (5, 33), scale=20).abs()
    for source, target in itertools.pairwise([*TYPES, torch.bool]):
        cast = lambda x, dtype: x.to(dtype)  # noqa: E731
        compare(ops.cast, cast, x.to(source), target, device=device, upcast=False, checked=source == torch.bool)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(device):
    rows, columns = 2**15 + 1, 2**16
    column = (np.arange(rows) % 251).astype(np.uint8)[:, None]
    row = (np.arange(columns) % 241).astype(np.uint8)
    result = ops.neg(ops.add(metalloid.tensor(column, device), metalloid.tensor(row, device)))
    for index in (0, 2**14, rows - 2, rows - 1):
        np.testing.assert_array_equal(np.asarray(result[index].clone()), -(column[index] + row))
