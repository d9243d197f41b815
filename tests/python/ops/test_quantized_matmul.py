import metalloid
import pytest
from metalloid import ops

from harness import compare, misaligned, random, scattered, to_torch, torch


def reference(x, words, scales, biases, group_size=64, bits=4):
    levels = (words.to(torch.int64)[..., None] >> torch.arange(0, 32, bits)) & (2**bits - 1)
    groups = levels.reshape(*scales.shape, group_size)
    return x @ (groups * scales[..., None] + biases[..., None]).flatten(1).T


def check(rng, device, shape, rows, dtype, place=lambda x: x, thorough=False, **form):
    packed = ops.quantize(metalloid.tensor(random(rng, (rows, shape[-1]), dtype)), **form)
    arguments = [place(random(rng, shape, dtype)), *map(to_torch, packed)]
    # Expanded weights are rounded to their type, so each term of a sum can be half its epsilon out.
    ulps = max(2 * torch.finfo(dtype).eps / torch.finfo(torch.float32).eps, 32)
    scale = shape[-1] ** 0.5
    compare(
        ops.quantized_matmul, reference, *arguments, device=device, thorough=thorough, ulps=ulps, scale=scale, **form
    )


def test_every_launch(rng, device):
    check(rng, device, (3, 1088), 37, torch.float16, thorough=True)


@pytest.mark.parametrize(
    ("bits", "group_size", "dtype"), [(4, 32, "bfloat16"), (8, 32, "float32"), (8, 128, "float16")]
)
def test_formats_and_views(rng, device, bits, group_size, dtype):
    form = {"bits": bits, "group_size": group_size}
    check(rng, device, (group_size * 35,), 9, getattr(torch, dtype), misaligned, **form)
    check(rng, device, (2, 21, group_size), 70, getattr(torch, dtype), lambda x: scattered(rng, x), **form)


def test_empty_inputs_and_mistakes(rng, device):
    check(rng, device, (0, 64), 5, torch.float16)
    check(rng, device, (2, 0), 5, torch.float16)
    words, scales, biases = ops.quantize(random(rng, (5, 128)))
    with pytest.raises(ValueError, match=r"quantized_matmul: expected the shape \(5, 8\) for w, but got \(5, 16\)"):
        ops.quantized_matmul(random(rng, (64,)), words, scales, biases)
    with pytest.raises(ValueError, match="quantized_matmul: expected float16 for scales, but got float32"):
        ops.quantized_matmul(random(rng, (128,), torch.float16), words, scales, biases)
