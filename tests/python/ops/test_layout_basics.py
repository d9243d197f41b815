"""Layout, indexing and quantisation, with NumPy alone: known faults, bad calls and a few values."""

import metalloid
import numpy as np
import pytest
from metalloid import ops


# ml-explore/mlx 3492, where the loop of compare-and-swap never ended.
@pytest.mark.parametrize("variant", ["atomic", "ordered"])
def test_a_scattered_product_with_nan_ends(device, variant):
    x, src = metalloid.tensor([1.0, 3.0], device), metalloid.tensor([np.nan, 2.0], device)
    with ops.options(variant=variant):
        result = ops.scatter(x, 0, metalloid.tensor([0, 0], device), src, reduce="multiply")
    np.testing.assert_array_equal(result, [np.nan, 3])


# ml-explore/mlx 3720.
def test_negative_strides(device):
    backwards = ops.flip(metalloid.tensor(np.arange(8, dtype=np.int32), device), [0])
    assert ops.add(backwards, 1).tolist() == [8, 7, 6, 5, 4, 3, 2, 1]
    assert ops.contiguous(backwards).tolist() == [7, 6, 5, 4, 3, 2, 1, 0]
    assert ops.cat([backwards[:2], backwards[-1:]]).tolist() == [7, 6, 0]
    assert ops.gather(backwards, 0, backwards[:3]).tolist() == [0, 1, 2]
    assert ops.slice(backwards, 0, 5, None, -2).tolist() == [2, 4, 6]


def test_a_grouped_round_trip_is_within_a_step(device, rng):
    w = rng.standard_normal((3, 128)).astype(np.float32)
    words, scales, biases = ops.quantize(metalloid.tensor(w, device))
    assert (words.shape, words.dtype, scales.shape) == ((3, 16), metalloid.uint32, (3, 2))
    error = np.abs(np.asarray(ops.dequantize(words, scales, biases)) - w).reshape(3, 2, 64)
    assert (error <= np.abs(np.asarray(scales))[..., None] * 1.001).all()


def test_affine_levels_saturate_and_ties_round_before_the_zero_point_is_added(device):
    x = metalloid.tensor([np.inf, -np.inf, np.nan, 1e30, 2.5, 3.5], device)
    assert ops.quantize_per_tensor(x, 1, 11, "int8").tolist() == [127, -128, 11, 127, 13, 15]


X = np.zeros((2, 3), np.float32)
INDEX = np.zeros((2, 3), np.int64)
WORDS = np.zeros((2, 8), np.uint32)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("transpose", (X, 0, 2), IndexError, "from -2 to 1, but got 2"),
        ("flatten", (X, 1, 0), ValueError, "but got 1 and 0"),
        ("flip", (X, (0, -2)), ValueError, "at most once"),
        ("split", (X, [1, 2]), ValueError, r"add up to 2, but got \(1, 2\)"),
        ("chunk", (X, 0), ValueError, "but got 0"),
        ("narrow", (X, 1, 2, 2), ValueError, "from 0 to 1, but got 2"),
        ("cat", ([X, X.T],), ValueError, r"tensor 1 has the shape \(3, 2\)"),
        ("cat", ([],), ValueError, "but got none"),
        ("cat", (X,), TypeError, "but got ndarray"),
        ("stack", ([X, X.T],), ValueError, r"\(2, 3\) for tensor 1, but got \(3, 2\)"),
        ("stack", ([X], 3), IndexError, "from -3 to 2, but got 3"),
        ("pad", (X, (1,)), ValueError, "two amounts"),
        ("pad", (X, (3, 0), "reflect"), ValueError, "3 elements of dimension 1 .* but got 3 and 0"),
        ("pad", (X, (4, 0), "circular"), ValueError, "but got 4 and 0"),
        ("pad", (X, (-2, -2)), ValueError, "but got -2 and -2"),
        ("pad", (X, (1, 1), "edge"), ValueError, "but got 'edge'"),
        ("pad", (X, (2**62, 2**62)), ValueError, "within 2"),
        ("tile", (X, (-1,)), ValueError, "but got -1"),
        ("tile", (X, (2**40, 2**40)), ValueError, ""),
        ("repeat", (X, 2), ValueError, "a count for each dimension"),
        ("repeat_interleave", (X, INDEX[0], 1), ValueError, "one count"),
        ("gather", (X, 0, X), ValueError, "int64 or int32 for index, but got float32"),
        ("gather", (X, 1, INDEX.T), ValueError, r"but got \(3, 2\)"),
        ("index_select", (X[:0], 0, INDEX[0]), IndexError, "into 0 elements"),
        ("embedding", (INDEX, X[0]), ValueError, "2 dimensions"),
        ("embedding", (INDEX, X, 2), IndexError, "padding_idx from -2 to 1, but got 2"),
        ("one_hot", (INDEX, 0), ValueError, "but got 0"),
        ("scatter", (X, 0, INDEX, X[:1]), ValueError, r"src \(1, 3\)"),
        ("scatter_add", (X, 0, INDEX, INDEX), ValueError, "float32 for src, but got int64"),
        ("scatter_reduce", (X, 0, INDEX, X, "max"), ValueError, "but got 'max'"),
        ("index_add", (X, 0, INDEX[0], X), ValueError, r"\(3, 3\) for source, but got \(2, 3\)"),
        ("quantize_per_tensor", (X, 1, 128, "int8"), ValueError, "fits in int8, but got 128"),
        ("quantize_per_tensor", (X, 1, 0, "float32"), ValueError, "but got float32"),
        ("quantize_per_channel", (X, X[0], 0, 0, "int8"), ValueError, r"\(2,\) for the scale, but got \(3,\)"),
        ("quantize", (X,), ValueError, "a multiple of 64"),
        ("quantize", (X, 64, 3), ValueError, "4 or 8 bits, but got 3"),
        ("dequantize", (WORDS, X, X), ValueError, r"\(2, 1\) for scales, but got \(2, 3\)"),
    ],
)
def test_bad_calls(name, arguments, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*arguments)
