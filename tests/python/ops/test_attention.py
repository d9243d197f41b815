import math
from functools import partial

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import FLOATS, compare, misaligned, random, scattered, to_device, torch

attention = ops.scaled_dot_product_attention


def reference(query, key, value, attn_mask=None, *, is_causal=False, window=None, query_offset=0, **rest):
    """PyTorch's own, with the band as a mask."""
    distance = torch.arange(query.shape[-2])[:, None] + query_offset - torch.arange(key.shape[-2])
    seen = (distance.abs() < (window or math.inf)) & (distance >= 0 if is_causal else True)
    if attn_mask is None or attn_mask.dtype == torch.bool:
        attn_mask = seen if attn_mask is None else seen & attn_mask
    else:
        attn_mask = attn_mask.masked_fill(~seen, -math.inf)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask, **rest)


def check(inputs, device, scale=None, **keywords):
    """The tiled kernels round the weights to the inputs' type, which costs half its epsilon of a typical value."""
    ulps = max(torch.finfo(inputs[0].dtype).eps / torch.finfo(torch.float32).eps, 16)
    ours, theirs = partial(attention, scale=scale), partial(reference, scale=scale)
    compare(ours, theirs, *inputs, device=device, ulps=ulps, scale=1.0, **keywords)


def heads(rng, dtype, queries, keys, depth, shape=(2, 4), key_heads=None, value_depth=None):
    key_shape = (*shape[:-1], key_heads) if key_heads else shape
    shapes = [(*shape, queries, depth), (*key_shape, keys, depth), (*key_shape, keys, value_depth or depth)]
    return [random(rng, each, dtype) for each in shapes]


def test_every_launch(rng, device):
    inputs = heads(rng, torch.float16, 37, 150, 16, key_heads=2)
    check(inputs, device, thorough=True, is_causal=True, enable_gqa=True, query_offset=100, window=70)


BANDS = [
    {},
    {"is_causal": True},
    {"is_causal": True, "window": 1},
    {"is_causal": True, "window": 130, "query_offset": 77},
    {"window": 40, "scale": 0.05},
    # Some queries see nothing.
    {"is_causal": True, "query_offset": -5},
    {"is_causal": True, "window": 9, "query_offset": 190},
]


@pytest.mark.parametrize("depth", [64, 128, 256])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_bands_on_ragged_shapes(rng, device, dtype, depth):
    if device == "cpu" and (dtype, depth) not in [(torch.float32, 64), (torch.bfloat16, 128)]:
        pytest.skip("the CPU runs a sample of the types and sizes")
    for band in BANDS:
        queries, keys = (int(rng.integers(130, 400)) for _ in range(2))
        check(heads(rng, dtype, queries, keys, depth, (2, 2), 1), device, **band)


@pytest.mark.parametrize("depth", [64, 256])
def test_decoding(rng, device, depth):
    for keys in [1, 33, 1500]:
        inputs = heads(rng, torch.bfloat16, 1, keys, depth, (1, 6), 2)
        check(inputs, device, is_causal=True, enable_gqa=True, query_offset=keys - 1, window=700)


@pytest.mark.parametrize("mask_type", [torch.bool, torch.float32], ids=str)
def test_masks(rng, device, mask_type):
    mask = random(rng, (4, 1, 45), mask_type).expand(4, 19, 45).clone()
    mask[:, 3] = False if mask_type == torch.bool else -math.inf
    if mask_type != torch.bool:
        mask[:, :, 40:] += torch.finfo(mask_type).min
    check(heads(rng, torch.float32, 19, 45, 16), device, attn_mask=mask, checked=mask_type == torch.bool)


def test_any_rank_strides_and_sizes(rng, device):
    query, key, value = heads(rng, torch.float16, 21, 70, 13, (2, 3, 2), value_depth=8)
    check([scattered(rng, query), misaligned(key[:1]), value.transpose(1, 3).contiguous().transpose(1, 3)], device)
    check([query[0, 0, 0], key[0, 0, 0], value[0, 0, 0]], device, is_causal=True)
    check([query[0, 0], key[0, 0, :, :0], value[0, 0, :, :0]], device)
    check([query[0, 0, :, :0], key[0, 0], value[0, 0]], device)


def test_large_scores_and_nan(rng, device):
    query, key, value = heads(rng, torch.float16, 20, 200, 16)
    query[0, 1, 7, 3] = math.nan
    check([query * 8, key * 8, value], device)


def test_mistakes(rng):
    query, key, value = to_device(heads(rng, torch.float32, 3, 5, 8, key_heads=2), "cpu")
    for arguments, keywords, message in [
        ([query, key, value], {}, "expected 4 heads for key, as enable_gqa is false, but got 2"),
        ([query[:, :3], key, value], {"enable_gqa": True}, "to divide the 3 of query, but got 2"),
        ([key, key, value[..., :4, :]], {}, r"\(S, E\) and \(S, V\), but got"),
        ([key, key, value.astype("float16")], {}, "expected float32 for value, but got float16"),
        ([key, key, value], {"window": 0}, "window from 1"),
        ([key, key, value], {"dropout_p": 0.1}, "dropout_p of 0"),
        ([key, key, value, query], {}, "broadcast"),
    ]:
        with pytest.raises(ValueError, match=f"^scaled_dot_product_attention: .*{message}"):
            attention(*arguments, **keywords)


def rope_reference(x, offset=0, *, dims=None, interleaved=False, base=10000.0, scale=1.0, frequencies=None):
    dims = dims or x.shape[-1]
    if frequencies is None:
        frequencies = base ** (-torch.arange(0, dims, 2, dtype=torch.float64) / dims)
    if torch.is_tensor(offset):
        offset = offset.reshape(-1, *[1] * (x.ndim - 1))
    angle = (torch.arange(x.shape[-2])[:, None] + offset) * scale * frequencies.double()
    first, second = (
        (slice(0, dims, 2), slice(1, dims, 2)) if interleaved else (slice(dims // 2), slice(dims // 2, dims))
    )
    result = x.clone()
    result[..., first] = x[..., first] * angle.cos() - x[..., second] * angle.sin()
    result[..., second] = x[..., first] * angle.sin() + x[..., second] * angle.cos()
    return result


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rope(rng, device, dtype):
    def check_rope(*arguments, scale=1.0, **keywords):
        # An angle of up to 50 has a few ulps of error, as it has in the models' own code.
        ours, theirs = partial(ops.rope, scale=scale), partial(rope_reference, scale=scale)
        compare(ours, theirs, *arguments, device=device, scale=50.0, ulps=4, **keywords)

    x = random(rng, (3, 9, 11, 64), dtype)
    check_rope(x.transpose(1, 2), 5, thorough=dtype == torch.float16)
    check_rope(x[:, 0, :, :33], torch.tensor([0, 30, 7]), dims=20, interleaved=True, base=500.0, scale=0.5)
    check_rope(scattered(rng, x[0, 0]), frequencies=random(rng, (32,)))


def test_rope_turns_every_entry_of_a_batch_alike(rng, device):
    row = rng.standard_normal(64, np.float32)
    turned = np.asarray(ops.rope(metalloid.tensor(np.tile(row, (2, 1, 1, 1)), device), 5))
    np.testing.assert_array_equal(turned[0], turned[1])
    np.testing.assert_allclose(turned[1], rope_reference(torch.from_numpy(row)[None, None], 5), atol=1e-5)
