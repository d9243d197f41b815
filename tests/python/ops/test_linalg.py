"""SVD beside LAPACK's, through NumPy."""

import math

import metalloid
import numpy as np
import pytest
from metalloid import ops
from svd_cases import error_ratios, errors, hard_matrices

slow = pytest.mark.slow


def assert_is_svd(matrices, result, full_matrices, label=""):
    """Shapes, types and order are NumPy's, and the errors are within 10 times its own."""
    ours = [np.asarray(each) for each in result]
    theirs = np.linalg.svd(matrices, full_matrices)
    assert [(each.shape, each.dtype) for each in ours] == [(each.shape, each.dtype) for each in theirs], label
    assert (np.diff(ours[1]) <= 0).all() and (ours[1] >= 0).all(), label
    for index in np.ndindex(matrices.shape[:-2]):
        ratios = error_ratios(matrices[index], [each[index] for each in ours], [each[index] for each in theirs])
        assert (ratios <= 10).all(), f"{label} {index}: {ratios}"


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=slow)])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 6), (3, 3), (32, 32), (50, 9), (34, 47), (65, 65)])
def test_hard_matrices(device, rng, rows, columns, dtype):
    cases = hard_matrices(rng, rows, columns, dtype)
    matrices = np.stack(list(cases.values()))
    on_device = metalloid.tensor(matrices, device)
    for full_matrices in (True, False):
        result = ops.svd(on_device, full_matrices)
        assert_is_svd(matrices, result, full_matrices, list(cases))
    values = np.asarray(ops.svdvals(on_device))
    np.testing.assert_array_equal(values, np.asarray(result.S))
    assert not values[list(cases).index("zero")].any()


@slow
@pytest.mark.parametrize(("rows", "columns"), [(300, 40), (130, 150), (9000, 3)])
def test_a_matrix_that_many_threadgroups_share(device, rng, rows, columns):
    matrix = rng.standard_normal((rows, columns))
    for settings in ({}, {"gpu": 1}):
        with ops.options(settings=settings):
            assert_is_svd(matrix, ops.svd(metalloid.tensor(matrix, device), full_matrices=False), False)


@slow
@pytest.mark.parametrize(("rows", "columns"), [(12, 9), (33, 35)])
def test_software_float64(device, rng, rows, columns):
    matrices = np.stack(list(hard_matrices(rng, rows, columns, np.float64).values()))
    with ops.options(software_float64=True):
        assert_is_svd(matrices, ops.svd(metalloid.tensor(matrices, device)), True)


@slow
@pytest.mark.parametrize(("rows", "columns"), [(32, 32), (70, 50)])
def test_float32_without_hardware_float64(device, rng, rows, columns):
    """NumPy takes floats to float64 first, so the peer here is LAPACK's own single precision."""
    linalg = pytest.importorskip("scipy.linalg")
    for name, matrix in hard_matrices(rng, rows, columns, np.float32).items():
        with ops.options(software_float64=True):
            result = ops.svd(metalloid.tensor(matrix, device))
        assert (error_ratios(matrix, result, linalg.svd(matrix)) <= 10).all(), name


@slow
@pytest.mark.parametrize(
    ("name", "shape"), [("svd", (3, 5, 7)), ("svd", (19, 17)), ("svd", (4, 17, 18)), ("svdvals", (2, 7, 5))]
)
def test_every_variant_and_setting_with_the_checker(device, rng, name, shape):
    from harness import each_variant  # It skips without PyTorch

    matrices = rng.standard_normal(shape).astype(np.float32)
    arguments = (metalloid.tensor(matrices, device),)
    for label, result in each_variant(
        getattr(ops, name), arguments, {}, device, checked=True, thorough=len(shape) == 2
    ):
        if name == "svd":
            assert_is_svd(matrices, result, True, label)
        else:
            np.testing.assert_allclose(np.asarray(result), np.linalg.svd(matrices, compute_uv=False), rtol=2e-7)


@slow
def test_a_large_batch(device, rng):
    """Each matrix then has one threadgroup for all its sweeps."""
    matrices = rng.standard_normal((300, 17, 17)).astype(np.float32)
    with ops.options(variant="blocks", settings={"gpu": 1}):
        assert_is_svd(matrices, ops.svd(metalloid.tensor(matrices, device)), True)


def test_views_and_batches(device, rng):
    matrices = rng.standard_normal((2, 3, 8, 6)).astype(np.float32)
    view = metalloid.tensor(matrices, device)[::-1, :, 1:, ::2].permute(1, 0, 3, 2)
    assert_is_svd(matrices[::-1, :, 1:, ::2].transpose(1, 0, 3, 2), ops.svd(view), True)


def test_small_values_of_a_graded_matrix_keep_their_digits(device, rng):
    values = np.geomspace(1e10, 1e-25, 8)
    matrix = (np.linalg.qr(rng.standard_normal((8, 8)))[0] * rng.permutation(values)).astype(np.float32)
    if str(device) == "metal":
        pytest.skip("this needs the range of float64")
    np.testing.assert_allclose(np.asarray(ops.svdvals(metalloid.tensor(matrix, device))), values, rtol=1e-6)


def test_subnormal_elements(device):
    matrix = np.float32([[3, 0], [0, -4], [0, 0]]) * np.float32(2.0**-148)
    result = ops.svd(metalloid.tensor(matrix, device))
    assert not errors(matrix, *result).any()


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2, 0, 4), (0, 3, 2), (0, 40, 40)])
@pytest.mark.parametrize("full_matrices", [True, False])
def test_empty(device, shape, full_matrices):
    empty = metalloid.empty(shape, metalloid.float32, device)
    *batch, rows, columns = shape
    order = min(rows, columns)
    u, s, vh = ops.svd(empty, full_matrices=full_matrices)
    assert s.shape == ops.svdvals(empty).shape == (*batch, order)
    for got, side in (
        (u, (rows, rows if full_matrices else order)),
        (vh, (columns if full_matrices else order, columns)),
    ):
        np.testing.assert_array_equal(np.asarray(got), np.broadcast_to(np.eye(*side), (*batch, *side)))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("side", [4, 40])
def test_input_that_is_not_finite_is_an_error(device, rng, bad, side):
    matrices = rng.standard_normal((3, side, side)).astype(np.float32)
    matrices[1, 2, 3] = bad
    for name in ("svd", "svdvals"):
        with pytest.raises(ValueError, match=f"^{name}: expected finite values, but matrix 1 has a NaN or an infinity"):
            getattr(ops, name)(metalloid.tensor(matrices, device))
    assert_is_svd(matrices[0], ops.svd(metalloid.tensor(matrices[0], device)), True)


@pytest.mark.parametrize("side", [8, 40])
def test_failure_to_converge_is_an_error(device, rng, side):
    matrix = metalloid.tensor(rng.standard_normal((side, side)).astype(np.float32), device)
    with pytest.raises(metalloid.Error, match="svd: matrix 0 did not converge"):
        ops.call("svd", (matrix,), {"max_sweeps": 2})[1].synchronize()


@pytest.mark.parametrize(
    ("shape", "dtype", "attributes", "message"),
    [
        ((3,), "float32", {}, "svd: .*A"),
        ((2, 2), "float16", {}, "svd: expected float32 or float64 for A, but got float16"),
        ((2, 2), "int32", {}, "svd: expected float32 or float64 for A, but got int32"),
        ((2, 2), "float32", {"max_sweeps": 0}, "svd: expected max_sweeps from 1 to 100, but got 0"),
        ((0, 40000, 40000), "float32", {}, "svd: expected a shorter side of at most 32768, but got 40000"),
    ],
)
def test_bad_calls(device, shape, dtype, attributes, message):
    with pytest.raises(ValueError, match=message):
        ops.call("svd", (metalloid.empty(shape, dtype, device),), attributes)
