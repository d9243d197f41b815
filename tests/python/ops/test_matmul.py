import itertools
import math

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import FLOATS, compare, misaligned, random, scattered, to_device, to_torch, torch

F = torch.nn.functional


def check(name, *args, device, k, theirs=None, **kwargs):
    """A sum of `k` products of normal values is about sqrt(k), and its rounding is measured against that."""
    theirs = theirs or getattr(torch, name, None) or getattr(F, name)
    compare(getattr(ops, name), theirs, *args, device=device, scale=4 * math.sqrt(k + 1), **kwargs)


def gemm(a, b, c=None, *, alpha=1, beta=1, bias=None, trans_a=False, trans_b=False, activation=None):
    result = alpha * ((a.mT if trans_a else a) @ (b.mT if trans_b else b))
    result = result + (0 if c is None else beta * c) + (0 if bias is None else bias)
    if activation == "gelu_tanh":
        return F.gelu(result, approximate="tanh")
    return getattr(F, activation)(result) if activation else result


def by_columns(matrix):
    return matrix.mT.contiguous().mT


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("dot", [(40,), (40,)]),
        ("mv", [(12, 40), (40,)]),
        ("addmv", [(12,), (12, 40), (40,)]),
        ("mm", [(12, 40), (40, 1)]),
        ("matmul", [(12, 40), (40,)]),
        ("addmm", [(1,), (12, 40), (40, 1)]),
        ("bmm", [(2, 12, 40), (2, 40, 1)]),
        ("baddbmm", [(12, 1), (2, 12, 40), (2, 40, 1)]),
        ("bmm", [(1, 12, 40), (1, 40, 1)]),
        ("baddbmm", [(12, 1), (1, 12, 40), (1, 40, 1)]),
        ("linear", [(12, 40), (1, 40), (1,)]),
        ("gemm", [(12, 40), (40, 1), (12, 1)]),
    ],
)
def test_every_variant_of_every_op_passes_the_checker(device, rng, name, shapes):
    args = [random(rng, shape) for shape in shapes]
    theirs = gemm if name == "gemm" else None
    check(name, *args, device=device, k=40, theirs=theirs, checked=True)
    if name != "dot":
        args = [by_columns(each) if each.shape[-2:] == (12, 40) else each for each in args]
        check(name, *args, device=device, k=40, theirs=theirs, checked=True)


def test_settings_on_ragged_tiles(device, rng):
    a, b, c = (random(rng, shape, torch.float16) for shape in [(2, 136, 40), (2, 72, 40), (136, 72)])
    check("gemm", a, b, c, alpha=0.5, beta=-2, bias=c[0], trans_b=True, device=device, k=40, theirs=gemm, thorough=True)


@pytest.mark.parametrize(("order", "variant"), [(torch.clone, "matvec_rows"), (by_columns, "matvec_columns")])
def test_settings_of_matrix_vector(device, rng, order, variant):
    matrix, vector, added = (random(rng, shape) for shape in [(24, 452), (452,), (24,)])
    with ops.options(variant=variant):
        check("addmv", added, order(matrix), vector, beta=3, device=device, k=452, thorough=True)


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product([False, True], repeat=2)))
def test_transposes_are_read_in_place(device, rng, trans_a, trans_b):
    a = random(rng, (56, 72) if trans_a else (72, 56), torch.bfloat16)
    b = random(rng, (88, 56) if trans_b else (56, 88), torch.bfloat16)
    check("gemm", a, b, trans_a=trans_a, trans_b=trans_b, device=device, k=56, theirs=gemm, checked=True)
    a, b = to_device((a.mT if trans_a else a, b.mT if trans_b else b), device)
    assert ops.plan("matmul", (a, b)).scratch_bytes == 0


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (3, 5, 4)),
        ((3, 4, 5), (5,)),
        ((2, 3, 4, 5), (5, 6)),
        ((3, 1, 5), (5, 6)),
        ((4, 5), (2, 3, 5, 6)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((1, 1, 1, 5), (1, 5, 1)),
        ((2, 1, 2, 1, 2, 1, 3, 5), (2, 1, 2, 1, 2, 5, 2)),
        ((0, 4, 5), (5, 6)),
        ((2, 0, 5), (2, 5, 6)),
        ((4, 5), (5, 0)),
        ((0,), (0,)),
        ((2, 3, 0), (0, 4)),
    ],
)
def test_ranks_and_broadcasting(device, rng, left, right):
    check("matmul", random(rng, left), random(rng, right), device=device, k=5)


def test_random_shapes_and_strides(device, rng):
    layouts = [torch.clone, by_columns, misaligned, lambda tensor: scattered(rng, tensor)]
    for _ in range(24):
        m, n, k = (int(rng.choice([1, 2, 33, 70, 131])) for _ in range(3))
        batch = tuple(int(each) for each in rng.integers(1, 4, rng.integers(0, 3)))
        a, b, c = (
            layouts[rng.integers(4)](random(rng, tuple(int(rng.choice([1, each])) for each in batch) + shape))
            for shape in [(m, k), (k, n), (m, n)]
        )
        c = c if (a @ b).shape == c.shape else c.flatten()[:n]
        check("gemm", a, b, c, alpha=-0.75, beta=1.5, device=device, k=k, theirs=gemm)


def test_negative_strides(device, rng):
    a, b = random(rng, (20, 30)), random(rng, (30, 40))
    ours_a, ours_b = to_device((a, b), device)
    got = to_torch(ops.mm(ours_a[::-1], ours_b[:, ::-1]))
    torch.testing.assert_close(got, a.flip(0) @ b.flip(1))


@pytest.mark.parametrize(
    ("left", "right"), [((70_001,), (70_001,)), ((9_000,), (9_000, 8)), ((2, 3, 1_100), (2, 1_100, 5))]
)
def test_a_long_inner_dimension_is_split(device, rng, left, right):
    a, b = random(rng, left), random(rng, right)
    k = left[-1]
    with ops.options(settings={"gpu": 1}):
        assert len(ops.plan("matmul", to_device((a, b), device)).kernels) == 2
        check("matmul", a, b, device=device, k=16 * k)
    if b.ndim == 3:
        check("baddbmm", random(rng, (5,)), a, b, alpha=2, beta=3, device=device, k=16 * k, checked=True)


def test_a_long_sum_does_not_stall(device):
    ones = metalloid.full((1,), 1, metalloid.float32, device).broadcast_to((2**25 + 64,))
    assert np.asarray(ops.dot(ones, ones)) == 2**25 + 64


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64])
def test_integers_wrap(device, rng, dtype):
    limits = torch.iinfo(dtype)
    a, b, c = (
        torch.from_numpy(rng.integers(limits.min, limits.max, shape)).to(dtype) for shape in [(20, 36), (36, 1), (1,)]
    )
    check("addmm", c, a, b, alpha=3, beta=2, device=device, k=0, checked=dtype == torch.int64)
    check("mm", by_columns(a), b, device=device, k=0)


@pytest.mark.parametrize("software", [False, True])
def test_float64(device, rng, software):
    a, b, c = (random(rng, shape, torch.float64) for shape in [(70, 36), (36, 40), (40,)])
    with ops.options(software_float64=software):
        check("addmm", c, a, b, alpha=0.1, beta=1 / 3, device=device, k=36, checked=True)
        check("linear", a[0], b.mT, c, device=device, k=36, checked=True)
        check("dot", *(random(rng, (40_000,), torch.float64) for _ in range(2)), device=device, k=16 * 40_000)


def test_half_precision_rounds_the_operands_and_sums_in_float(device, rng):
    a, b = random(rng, (70, 64)), random(rng, (64, 40))
    ours = to_device((a, b), device)
    with ops.options(half_precision=True):
        assert ops.plan("mm", ours).variant == "simdgroup_matrix"
        got = to_torch(ops.mm(*ours))
    torch.testing.assert_close(got, (a.half().double() @ b.half().double()).float(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"])
def test_activation(device, rng, activation):
    a, b, bias = random(rng, (9, 600)), random(rng, (600, 7)), random(rng, (7,))
    with ops.options(variant="tiled", settings={"split_k": 2}):
        check("gemm", a, b, bias=bias, alpha=0.1, activation=activation, device=device, k=600, theirs=gemm)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("n", [1, 33])
def test_nan_and_infinity_stay_in_their_rows_and_columns(device, rng, dtype, n):
    a, b = random(rng, (33, 35), dtype), random(rng, (35, n), dtype)
    a[3, 34], a[32, 0], a[7, 7], a[7, 8] = math.inf, math.nan, math.inf, -math.inf
    check("mm", a, b, device=device, k=35, checked=n == 1)


def test_a_factor_of_zero_hides_nan(device, rng):
    a, b, nans = random(rng, (33, 33)), random(rng, (33, 33)), torch.full((33, 33), math.nan)
    check("addmm", nans, a, b, beta=0, device=device, k=33)
    check("addmm", a, nans, b, alpha=0, device=device, k=0, theirs=lambda a, *_, alpha: a)


def test_a_ragged_row_is_not_read_past_its_end(device):
    check("mv", torch.ones(3, 5), torch.ones(5), device=device, k=0, checked=True)


def test_an_empty_inner_dimension_still_applies_beta(device):
    check("addmm", torch.ones(2, 2), torch.ones(2, 0), torch.ones(0, 2), beta=2, device=device, k=0, checked=True)
    check("linear", torch.ones(2, 0), torch.ones(3, 0), torch.arange(3.0), device=device, k=0)


@pytest.mark.slow
def test_a_matrix_of_more_than_two_billion_elements(device):
    rows, columns = 2**16 + 8, 2**15
    matrix = metalloid.full((rows, columns), 0, metalloid.int8, device)
    last = np.arange(columns).astype(np.int8)
    matrix[-1] = metalloid.tensor(last, device)
    vector = (np.arange(columns) % 7).astype(np.int8)
    by_rows = np.asarray(ops.mv(matrix, metalloid.tensor(vector, device)))
    assert by_rows[-1] == last @ vector != 0 and not by_rows[:-1].any()
    ones = metalloid.full((2, rows), 1, metalloid.int8, device)
    np.testing.assert_array_equal(np.asarray(ops.matmul(ones[0], matrix)), last)
    np.testing.assert_array_equal(np.asarray(ops.mm(ones, matrix[:, :40])), [last[:40]] * 2)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("dot", [(3,), (4,)], r"dot: expected input and tensor to have one inner size, not 3 and 4"),
        ("dot", [(3, 1), (3,)], r"dot: expected input to have 1 dimension, but got the shape \(3, 1\)"),
        ("mm", [(2, 3), (4, 5)], r"mm: .* but got the shapes \(2, 3\) and \(4, 5\)"),
        ("bmm", [(1, 2, 3), (4, 3, 5)], r"bmm: expected input and mat2 to have one batch size"),
        ("matmul", [(), (3,)], r"matmul: expected input to have 1 or more dimensions"),
        ("matmul", [(2, 2, 3), (4, 3, 5)], r"matmul: .* batches that broadcast together"),
        ("addmm", [(3, 5), (2, 3), (3, 5)], r"addmm: expected input to broadcast to the result's shape \(2, 5\)"),
        ("linear", [(2, 3), (5, 3), (4,)], r"linear: expected bias to broadcast"),
        ("gemm", [(3,), (3, 3)], r"gemm: expected a to have 2 or more dimensions"),
    ],
)
def test_bad_shapes(name, shapes, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*(torch.ones(shape) for shape in shapes))


def test_bad_types_and_attributes():
    ones = torch.ones(2, 2)
    with pytest.raises(ValueError, match="mm: expected float32 for mat2, as for input, but got float16"):
        ops.mm(ones, ones.half())
    with pytest.raises(ValueError, match="mm: expected an integer or floating-point type for input, but got bool"):
        ops.mm(ones.bool(), ones.bool())
    with pytest.raises(ValueError, match="addmm: expected alpha to fit in an integer, but got nan"):
        ops.addmm(ones.int(), ones.int(), ones.int(), alpha=math.nan)
    with pytest.raises(ValueError, match=r"gemm: expected none, .* but got 'swish'"):
        ops.gemm(ones, ones, activation="swish")


@pytest.mark.parametrize("form", [{}, {"gpu": 1}], ids=str)
def test_packed_factors_of_several_ragged_steps(device, rng, form):
    a, b, c = (random(rng, shape) for shape in [(203, 601), (601, 281), (281,)])
    with ops.options(variant="packed", settings=form):
        check("addmm", c, a, by_columns(b), device=device, k=601, thorough=not form, alpha=0.5)
        check("mm", by_columns(a[:128, :512]), b[:512, :256].contiguous(), device=device, k=512)
