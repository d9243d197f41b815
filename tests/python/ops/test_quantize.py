"""Affine quantisation against PyTorch, and grouped quantisation against MLX."""

import numpy as np
import pytest
from metalloid import ops

from harness import FLOATS, compare, misaligned, random, scattered, to_device, to_torch, torch

pytestmark = pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
EXACT = {"upcast": False, "ulps": 0}


def levels_per_tensor(x, scale, zero_point, dtype):
    return torch.quantize_per_tensor(x.float(), scale, zero_point, dtype).int_repr()


def levels_per_channel(x, scales, zero_points, axis, dtype):
    return torch.quantize_per_channel(x.float(), scales, zero_points, axis % x.ndim, dtype).int_repr()


@pytest.mark.parametrize(("real", "dtype"), [(torch.float32, torch.qint8), (torch.bfloat16, torch.quint8)])
def test_quantize_per_tensor(device, rng, real, dtype):
    x = random(rng, (9, 120), real, scale=8)
    x[0, :6] = torch.tensor([0.25, 0.75, -0.25, -0.75, 1e6, -1e6])
    both = (ops.quantize_per_tensor, levels_per_tensor)
    # Versions of PyTorch agree on ties only if the zero point is even.
    compare(*both, x, 0.5, 4, dtype, device=device, thorough=real == torch.bfloat16, **EXACT)
    compare(*both, scattered(rng, x), torch.tensor(0.07), torch.tensor(100), dtype, device=device, **EXACT)
    compare(*both, misaligned(x[0, :7]), 0.1, 0, dtype, device=device, **EXACT)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_per_channel(device, rng, axis):
    x = random(rng, (3, 5, 40), scale=4)
    scales = torch.from_numpy(rng.uniform(0.01, 0.2, x.shape[axis])).float().double()
    zero_points = torch.from_numpy(rng.integers(-20, 20, x.shape[axis]))
    arguments = (scales, zero_points, axis)
    how = {"device": device, "checked": axis != 0, **EXACT}
    compare(ops.quantize_per_channel, levels_per_channel, x, *arguments, torch.qint8, **how)
    theirs = torch.quantize_per_channel(x, scales, zero_points, axis % 3, torch.qint8)
    compare(ops.dequantize_per_channel, lambda *_: theirs.dequantize(), theirs.int_repr(), *arguments, **how)


def test_dequantize_per_tensor(device, rng):
    theirs = torch.quantize_per_tensor(random(rng, (7, 48), scale=4), 0.07, 130, torch.quint8)
    arguments = (ops.dequantize_per_tensor, lambda *_, dtype=None: theirs.dequantize().to(dtype), theirs.int_repr())
    compare(*arguments, 0.07, 130, device=device, checked=True, **EXACT)
    compare(*arguments, 0.07, 130, dtype=torch.float16, device=device, **EXACT)


def groups(rng, dtype):
    """Rows that are mixed, of one sign, constant and zero."""
    w = random(rng, (6, 384))
    w[1], w[2], w[3], w[4] = w[1].abs() + 1, -w[2].abs() - 1, 0.75, 0
    return w.to(dtype)


def unpacked(words, scales, biases, group_size, bits):
    levels = (words.long()[..., None] >> torch.arange(0, 32, bits)) & (2**bits - 1)
    return (levels.reshape(*scales.shape, group_size) * scales[..., None] + biases[..., None]).flatten(-2)


GROUPINGS = [(32, 4, FLOATS[0]), (64, 4, FLOATS[1]), (128, 4, FLOATS[2]), (32, 8, FLOATS[2]), (128, 8, FLOATS[0])]


@pytest.mark.parametrize(("group_size", "bits", "dtype"), GROUPINGS)
def test_quantize_gives_the_bits_of_mlx(device, rng, group_size, bits, dtype):
    mx = pytest.importorskip("mlx.core")

    def theirs(w, group_size, bits):
        array = mx.array(w.float().numpy()).astype(getattr(mx, str(dtype).removeprefix("torch.")))
        words, *reals = mx.quantize(array, group_size, bits)
        return [torch.tensor(np.array(words)), *(torch.tensor(np.array(r.astype(mx.float32))).to(dtype) for r in reals)]

    w = groups(rng, dtype)
    compare(ops.quantize, theirs, w, group_size, bits, device=device, **EXACT)


@pytest.mark.parametrize(("group_size", "bits", "dtype"), GROUPINGS)
def test_grouped_forms_agree_on_every_device(device, rng, group_size, bits, dtype):
    w = groups(rng, dtype)
    packed = [to_torch(each) for each in ops.quantize(to_device(w, "cpu"), group_size, bits)]
    thorough = group_size == 64
    given = misaligned(w) if bits == 8 else w
    compare(ops.quantize, lambda *_: packed, given, group_size, bits, device=device, thorough=thorough, **EXACT)
    compare(ops.dequantize, unpacked, *packed, group_size, bits, device=device, thorough=thorough)
