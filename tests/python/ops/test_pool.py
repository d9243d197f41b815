"""Pooling against PyTorch, and ROI pooling against plain loops."""

import itertools
import math

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import compare, misaligned, random, scattered, to_device, to_torch, torch

F = torch.nn.functional
HALF, SINGLE = torch.float16, torch.float32


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def check(name, x, *args, device, **kwargs):
    def theirs(x, *args, **kwargs):
        # PyTorch lacks some of these ops for integers and halves.
        result = getattr(F, name)(x.double().contiguous(), *args, **kwargs)
        return (result[0].to(x.dtype), result[1]) if isinstance(result, tuple) else result.to(x.dtype)

    bounds = {"ulps": 0} if "max" in name else {"scale": 1.0}
    compare(getattr(ops, name), theirs, x, *args, device=device, **bounds, **kwargs)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_max", "adaptive_avg"])
def test_each_variant_under_the_checker(rng, device, kind, axes):
    x = random(rng, (2, 3, *[2, 4, 8][-axes:]), HALF)
    is_adaptive = "adaptive" in kind
    name = f"{kind}_pool{axes}d"
    check(name, x, [1, 2, 4][-axes:] if is_adaptive else 2, device=device, checked=True, thorough=name == "max_pool2d")
    with ops.options(variant="reduce"):
        check(name, x, 1 if is_adaptive else x.shape[2:], device=device, checked=True)


@pytest.mark.parametrize(
    ("name", "shape", "window", "layout"),
    [
        ("max_pool2d", (2, 2, 9, 32), (3, 2, 1, 1, False, True), torch.Tensor.contiguous),
        ("max_pool2d", (2, 16, 7, 7), (3, 2, 1, 1, True, True), channels_last),
        ("avg_pool2d", (1, 2, 5, 16), (3, 1, 1, False, False), torch.Tensor.contiguous),
        ("avg_pool2d", (1, 2, 13, 57), (9, 2, 4, True), misaligned),
        ("adaptive_max_pool2d", (2, 4, 7, 29), ((5, 3), True), channels_last),
    ],
)
def test_padded_and_uneven_windows(rng, device, name, shape, window, layout):
    x = random(rng, shape, HALF, specials="max" in name)
    check(name, layout(x), *window, device=device, checked=True)


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_wide_windows_keep_the_first_maximum_and_the_last_nan(rng, device, layout):
    x = random(rng, (2, 4, 5, 75), torch.int8).half()
    x[0, 0], x[0, 1, :, ::7], x[1, 2] = -math.inf, math.nan, 0.0
    check("adaptive_max_pool2d", layout(x), 2, True, device=device, thorough=True)
    check("max_pool2d", layout(x), (2, 9), (1, 5), (1, 4), (1, 2), True, True, device=device, checked=True)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_random_sliding_windows(rng, device, axes):
    for trial in range(4):
        kernel = rng.choice([1, 2, 3, 8], axes)
        stride, dilation = rng.integers(1, 4, (2, axes))
        padding = rng.integers(0, kernel // 2 + 1)
        shape = (2, 3, *((kernel - 1) * dilation + rng.integers(1, 60 // axes**2, axes)).tolist())[trial % 2 :]
        window = [each.tolist() for each in (kernel, stride, padding)]
        ceil_mode, counts_padding = (rng.random(2) < 0.5).tolist()
        x = scattered(rng, random(rng, shape, specials=True))
        check(f"max_pool{axes}d", x, *window, dilation.tolist(), ceil_mode, True, device=device)
        divisor = [-3] if axes > 1 and trial == 3 else []
        x = scattered(rng, random(rng, shape))
        check(f"avg_pool{axes}d", x, *window, ceil_mode, counts_padding, *divisor, device=device)


@pytest.mark.parametrize(("shape", "size"), [((3, 50), [17]), ((2, 3, 5, 40), [7, 3]), ((2, 5, 6, 7), [2, None, 3])])
def test_adaptive_windows(rng, device, shape, size):
    check(f"adaptive_avg_pool{len(size)}d", random(rng, shape, torch.bfloat16), size, device=device)
    check(f"adaptive_max_pool{len(size)}d", random(rng, shape, specials=True), size, True, device=device)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64])
def test_the_maxima_of_integers(rng, device, dtype):
    check("max_pool2d", random(rng, (2, 3, 6, 16), dtype), 3, 2, 1, return_indices=True, device=device)


def test_empty_batches_and_outputs(rng, device):
    check("max_pool2d", random(rng, (0, 3, 6, 6)), 2, return_indices=True, device=device)
    check("adaptive_avg_pool2d", random(rng, (1, 3, 6, 6)), (0, 2), device=device)


def test_a_huge_padded_window_visits_only_the_input(rng, device):
    x = random(rng, (1, 2, 3, 3))
    result = ops.max_pool2d(to_device(x, device), 2**31 - 1, 1, 2**30 - 1)
    assert torch.equal(to_torch(result), x.amax((2, 3), keepdim=True).expand(1, 2, 3, 3))


@pytest.mark.parametrize(("name", "theirs"), [("global_avg_pool", torch.mean), ("global_max_pool", torch.amax)])
def test_global_pooling(rng, device, name, theirs):
    for x in [random(rng, (2, 3, 7, 7), HALF), channels_last(random(rng, (2, 3, 2, 3, 4), HALF))]:
        axes = tuple(range(2, x.ndim))
        compare(getattr(ops, name), lambda x, a=axes: theirs(x, a, True), x, device=device, scale=1.0, checked=True)


def test_channels_last_stays_so_with_no_copy(rng, device):
    x = to_device(channels_last(random(rng, (2, 4, 6, 6))), device)
    with metalloid.profile() as profile:
        results = ops.max_pool2d(x, 2, return_indices=True)
    assert [each.strides for each in results] == [(36, 1, 12, 4)] * 2
    assert sum(record.kind == "kernel" for record in profile) == 1


def plain_roi_pool(x, boxes, size, scale=1.0):
    def pixels(low, high, at, bins, extent):
        low, high = (math.copysign(math.floor(abs(each * scale) + 0.5), each) for each in (low, high))
        step = np.float32(max(high - low + 1, 1)) / np.float32(bins)
        bounds = math.floor(np.float32(at) * step) + low, math.ceil(np.float32(at + 1) * step) + low
        return slice(*(int(min(max(each, 0), extent)) for each in bounds))

    y = x.new_zeros(len(boxes), x.shape[1], *size)
    for (k, (image, x1, y1, x2, y2)), i, j in itertools.product(enumerate(boxes.tolist()), *map(range, size)):
        part = x[int(image), :, pixels(y1, y2, i, size[0], x.shape[2]), pixels(x1, x2, j, size[1], x.shape[3])]
        if part.numel():
            y[k, :, i, j] = part.amax((1, 2))
    return y


def plain_roi_align(x, boxes, size, scale=1.0, ratio=-1, aligned=False):
    def weights(low, high, bins, extent):
        """What each pixel adds to each bin. Bilinear weights are a product of those of the two axes."""
        length = (high - low) * scale if aligned else max((high - low) * scale, 1)
        count = ratio if ratio > 0 else math.ceil(length / bins)
        matrix = torch.zeros(bins, extent, dtype=torch.float64)
        for at, sample in itertools.product(range(bins), range(count)):
            position = low * scale - 0.5 * aligned + (at + (sample + 0.5) / count) * length / bins
            if -1 <= position <= extent:
                distances = torch.arange(extent, dtype=torch.float64) - min(max(position, 0), extent - 1)
                matrix[at] += (1 - distances.abs()).clamp(min=0) / count
        return matrix

    y = x.new_zeros(len(boxes), x.shape[1], *size)
    for k, (image, x1, y1, x2, y2) in enumerate(boxes.tolist()):
        y[k] = weights(y1, y2, size[0], x.shape[2]) @ x[int(image)].double() @ weights(x1, x2, size[1], x.shape[3]).T
    return y


def random_boxes(rng):
    """Inside, across the edges, outside, reversed, and far larger than the image."""
    corners = np.vstack([rng.uniform(-8, 30, (12, 4)), [[-150.3, -90.1, 170.2, 200.7], [3.3, 3.3, 3.4, 3.4]]])
    corners[:8] = np.sort(corners[:8].reshape(-1, 2, 2), 1).reshape(-1, 4)
    return torch.from_numpy(np.hstack([rng.integers(0, 2, (len(corners), 1)), corners])).float()


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_roi_pooling(rng, device, layout):
    x, boxes = layout(random(rng, (2, 3, 10, 13))), random_boxes(rng)
    compare(ops.roi_pool, plain_roi_pool, x, boxes, (3, 2), 0.5, device=device, ulps=0, thorough=True)
    for ratio, aligned in [(-1, False), (-1, True), (2, True), (3, False)]:
        # Positions are rounded to float, and neighbouring pixels differ by about 1.
        arguments = (x, boxes, (3, 2), 0.5, ratio, aligned)
        compare(ops.roi_align, plain_roi_align, *arguments, device=device, scale=13.0, thorough=ratio == 2)


def test_roi_pooling_as_torchvision(rng, device):
    vision = pytest.importorskip("torchvision.ops")
    x, boxes = random(rng, (2, 3, 10, 13)), random_boxes(rng)
    compare(ops.roi_pool, vision.roi_pool, x, boxes, 3, 0.5, device=device, ulps=0, upcast=False)
    for ratio, aligned in [(-1, False), (-1, True), (2, True)]:
        compare(ops.roi_align, vision.roi_align, x, boxes[:8], 3, 0.5, ratio, aligned, device=device, scale=13.0)


@pytest.mark.parametrize("function", [ops.roi_pool, ops.roi_align])
def test_boxes_as_lists_wild_and_of_no_image(rng, device, function):
    x, boxes = to_device(random(rng, (2, 3, 10, 13)), device), random_boxes(rng)
    boxes[:, 0] = (torch.arange(len(boxes)) >= 5).float()
    listed = function(x, to_device([boxes[:5, 1:], boxes[5:, 1:]], device), 2)
    assert torch.equal(to_torch(listed), to_torch(function(x, to_device(boxes, device), 2)))

    wild = [math.nan, math.inf, -math.inf, 3e38, -3e38, 1e12, -1e9, 4.0]
    boxes = torch.tensor([[1, *corners] for corners in rng.choice(wild, (200, 4))]).float()
    with metalloid.check(strict=True):
        function(x.to("cpu"), boxes, 2)
    result = to_torch(function(x, to_device(boxes, device), 2))
    assert result.isfinite().all() and not result[boxes.isnan().any(1)].any()

    for image in [2, -1, math.nan]:
        with pytest.raises(IndexError, match=function.__name__):
            function(x, to_device(torch.tensor([[image, 0, 0, 4, 4.0]]), device), 2).synchronize()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.max_pool2d(x[0, 0], 2), r"max_pool2d: .*3 or 4 dimensions, but got the shape \(4, 4\)"),
        (lambda x: ops.max_pool2d(x, 5), "max_pool2d: .*extent 4, but got one that spans 5"),
        (lambda x: ops.max_pool2d(x, (2, 2, 2)), r"max_pool2d: expected kernel_size .* but got \(2, 2, 2\)"),
        (lambda x: ops.max_pool2d(x, 2, 0), "max_pool2d: expected stride from 1"),
        (lambda x: ops.max_pool2d(x, 2, dilation=2**40), "max_pool2d: expected dilation from 1"),
        (lambda x: ops.max_pool2d(x.double(), 2), "max_pool2d: .*but got float64"),
        (lambda x: ops.avg_pool2d(x, 2, padding=2), "avg_pool2d: .*half the kernel_size 2, but got 2"),
        (lambda x: ops.avg_pool2d(x, 2, divisor_override=0), "avg_pool2d: .*divisor_override"),
        (lambda x: ops.avg_pool2d(x.int(), 2), "avg_pool2d: .*but got int32"),
        (lambda x: ops.adaptive_avg_pool2d(x[..., :0], 2), "adaptive_avg_pool2d: .*not to be empty"),
        (lambda x: ops.adaptive_avg_pool3d(x, 2**31 - 1), "adaptive_avg_pool3d: "),
        (lambda x: ops.global_max_pool(x[0, 0]), "global_max_pool: .*3 or more dimensions"),
        (lambda x: ops.roi_pool(x, x[0, 0], 2), r"roi_pool: expected the shape \(4, 5\) for boxes"),
        (lambda x: ops.roi_align(x, torch.ones(1, 5), 2, 1.0, 10**6), "roi_align: .*sampling_ratio of at most"),
    ],
)
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(2, 3, 4, 4))
