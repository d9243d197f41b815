"""Softmax and the normalisations against PyTorch."""

import math

import metalloid
import pytest
from metalloid import ops

from harness import FLOATS, assert_close, compare, each_variant, misaligned, random, scattered, to_device, torch

F = torch.nn.functional
HALF, SINGLE = torch.float16, torch.float32


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def check(name, *args, device, **kwargs):
    # A softmax is accurate relative to itself, as far as the rounding of x - max lets it be. The others are differences
    # of numbers near 1.
    bounds = {"ulps": 16} if name == "softmax" else {"scale": 2.0}
    compare(getattr(ops, name), getattr(F, name), *args, device=device, **bounds, **kwargs)


@pytest.mark.parametrize(
    ("name", "shape", "dim", "dtype"),
    [("softmax", (3, 1027), 1, HALF), ("log_softmax", (2, 150, 12), 1, SINGLE)],
)
def test_softmax_with_every_setting(rng, device, name, shape, dim, dtype):
    check(name, random(rng, shape, dtype), dim, device=device, thorough=True)


@pytest.mark.parametrize(
    ("name", "shape", "dim", "dtype"),
    [
        ("softmax", (70, 3), -1, HALF),
        ("softmax", (9, 100), -1, SINGLE),
        ("softmax", (1, 20001), 1, HALF),
        ("softmax", (1001, 3), 0, HALF),
        ("softmax", (5, 3, 37), 1, HALF),
        ("log_softmax", (9, 33), 1, torch.bfloat16),
    ],
)
def test_softmax_of_awkward_shapes(rng, device, name, shape, dim, dtype):
    check(name, random(rng, shape, dtype, scale=2), dim, device=device, checked=True)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_random_shapes_strides_and_special_values(rng, device, name):
    for shape in [(), (0, 3), (3, 0), (40, 3), (3, 1, 40), (2, 19, 3, 3)]:
        x = scattered(rng, random(rng, shape, specials=True).clamp(min=-1e30))
        for dim in range(max(len(shape), 1)):
            check(name, x, dim, device=device)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_of_masked_and_spoiled_rows(rng, device, name, dim):
    x = random(rng, (6, 40000))
    x[0] = -math.inf
    x[1, :-2] = -math.inf
    x[2, 7] = math.nan
    x[3, -1] = math.inf
    x[4] += 1e6
    check(name, x if dim else x.T.contiguous(), dim, device=device)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_float64(rng, device, name):
    x = random(rng, (3, 5, 4), torch.float64)
    x[0, :, 0], x[1, 2, 1], x[2, :2, 2] = -math.inf, math.nan, 9
    check(name, x, 1, device=device, checked=True)


@pytest.mark.parametrize("dim", [0, 1])
def test_log_softmax_keeps_the_digits_of_a_dominant_element(device, dim):
    x = torch.full((300, 300), -22.0).fill_diagonal_(0)
    x[7, 8] = x[8, 7] = 0
    compare(ops.log_softmax, F.log_softmax, x, dim, device=device, checked=True, ulps=64)


def test_softmax_converts_first_and_picks_pytorchs_axis(rng, device):
    check("softmax", random(rng, (3, 40), HALF), 1, dtype=SINGLE, device=device)
    check("softmax", random(rng, (3, 40), torch.int32), 1, dtype=SINGLE, device=device)
    x = random(rng, (3, 40))
    assert_close(ops.softmax(to_device(x, device), 1, HALF), x.half().double().softmax(1), HALF)
    assert_close(ops.softmax(to_device(x, device)), x.double().softmax(1), SINGLE)
    assert_close(ops.softmax(to_device(x[None], device)), torch.ones(1, 3, 40))


def test_layer_norm_with_every_setting(rng, device):
    x, weight, bias = (random(rng, shape, HALF) for shape in [(3, 1024), (1024,), (1024,)])
    check("layer_norm", x, (1024,), weight, bias, device=device, thorough=True)


@pytest.mark.parametrize(("shape", "dtype"), [((37, 5), SINGLE), ((3, 1025), HALF), ((1, 20000), torch.bfloat16)])
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_row_norms_of_awkward_shapes(rng, device, name, shape, dtype):
    check(name, random(rng, shape, dtype), shape[1:], random(rng, shape[1:], dtype), device=device, checked=True)


def test_row_norms_of_views_several_axes_and_empty_tensors(rng, device):
    for shape, axes in [((2, 3, 7, 5), 2), ((35,), 1), ((0, 35), 1), ((3, 0), 1), ((2, 40001), 1)]:
        x, weight, bias = (scattered(rng, random(rng, each)) for each in [shape, shape[-axes:], shape[-axes:]])
        check("layer_norm", x, shape[-axes:], weight, bias, 0.1, device=device)
        check("rms_norm", misaligned(x), shape[-axes:], misaligned(weight), 0.1, device=device)
    check("layer_norm", misaligned(random(rng, (2, 40000), HALF)), (40000,), None, None, device=device)
    check("layer_norm", random(rng, (2, 35)), (35,), None, random(rng, (35,)), device=device)


def test_row_norms_spread_nan_and_infinity_over_their_row(rng, device):
    x = random(rng, (4, 35))
    x[0, 3], x[1, 34], x[2] = math.nan, math.inf, 7.0
    check("layer_norm", x, (35,), device=device)
    check("rms_norm", x, (35,), None, 1e-6, device=device)


def test_rms_norm_has_pytorchs_default_epsilon(rng, device):
    x = random(rng, (2, 35), HALF, scale=1e-3)
    exact = F.rms_norm(x.double(), (35,), eps=torch.finfo(SINGLE).eps)
    assert_close(ops.rms_norm(to_device(x, device), 35), exact, HALF)
    torch.testing.assert_close(F.rms_norm(x, (35,)), exact.half())


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_a_large_mean_costs_no_accuracy(rng, device, layout):
    x = layout(random(rng, (2, 4, 100, 101)) + 1e6)
    check("layer_norm", x, x.shape[1:], device=device)
    # PyTorch's own sums lose digits when the channels are last, even in float64.
    compare(ops.group_norm, lambda x, groups: F.group_norm(x.contiguous(), groups), x, 2, device=device, scale=2.0)
    check("batch_norm", x, None, None, training=True, device=device)


def test_float32_weights_beside_half_inputs(rng, device):
    x, weight, bias = random(rng, (3, 64, 64), HALF), random(rng, (64,)), random(rng, (64,), HALF)
    wide = [each.double() for each in (x, weight, bias)]
    given = to_device([x, weight, bias], device)
    for name, shape in [("layer_norm", (64,)), ("group_norm", 4)]:
        exact = getattr(F, name)(wide[0], shape, *wide[1:])
        arguments = (given[0], shape, *given[1:])
        for label, result in each_variant(getattr(ops, name), arguments, {}, device, checked=name == "layer_norm"):
            assert_close(result, exact, HALF, scale=2.0, label=label)


@pytest.mark.parametrize(
    ("shape", "groups", "dtype", "layout"),
    [
        ((2, 6, 8, 8), 2, HALF, torch.Tensor.contiguous),
        ((3, 14, 7, 7), 2, HALF, torch.Tensor.contiguous),
        ((2, 6, 19, 21), 3, HALF, channels_last),
        ((5, 6), 2, SINGLE, torch.Tensor.contiguous),
    ],
)
def test_group_norm(rng, device, shape, groups, dtype, layout):
    x, weight, bias = (random(rng, each, dtype) for each in [shape, shape[1:2], shape[1:2]])
    check("group_norm", layout(x), groups, weight, bias, device=device, checked=True)


def test_group_norm_of_views_and_empty_tensors(rng, device):
    for shape, groups in [((2, 6, 5, 7), 1), ((2, 6, 35), 6), ((2, 4, 3, 4, 5), 2), ((0, 4, 5), 2), ((1, 2, 20001), 1)]:
        x, weight, bias = (scattered(rng, random(rng, each)) for each in [shape, shape[1:2], shape[1:2]])
        check("group_norm", x, groups, weight, bias, 0.01, device=device)


def with_statistics(function):
    """Also returns the running statistics, which start from copies."""

    def run(x, mean, variance, *rest):
        mean, variance = mean.clone(), variance.clone()
        return function(x, mean, variance, *rest), mean, variance

    return run


@pytest.mark.parametrize("measures", [False, True])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
def test_running_statistics_are_used_or_updated(rng, device, name, layout, measures):
    ours, theirs = with_statistics(getattr(ops, name)), with_statistics(getattr(F, name))
    for shape in [(3, 4, 9, 11), (70, 3, 2)]:
        x = layout(random(rng, shape, scale=3) + 2)
        mean, variance, weight, bias = (random(rng, shape[1:2]) for _ in range(4))
        arguments = (x, mean, variance.abs() + 1, weight, bias, measures, 0.3, 1e-3)
        compare(ours, theirs, *arguments, device=device, scale=4.0, checked=len(shape) == 4)


def test_batch_norm_updates_the_callers_own_arrays(rng):
    x = random(rng, (50, 3), HALF)
    ours, theirs = [torch.zeros(3), torch.ones(3)], [torch.zeros(3), torch.ones(3)]
    ops.batch_norm(x, ours[0], ours[1].numpy(), training=True)
    F.batch_norm(x, *theirs, training=True)
    torch.testing.assert_close(ours, theirs)
    ops.batch_norm(x[:0], *ours, training=True)
    torch.testing.assert_close(ours, theirs)


def test_instance_norm_without_running_statistics(rng, device):
    check("instance_norm", random(rng, (2, 3, 9, 11), HALF), device=device, checked=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_local_response_norm(rng, device, dtype):
    def theirs(x, *rest):
        return F.local_response_norm(x.double().contiguous(), *rest).to(x.dtype)

    for shape, size in [((2, 7, 9), 3), ((2, 7, 5, 3), 4), ((1, 3, 2, 3, 4), 20), ((2, 5, 3), 1), ((0, 5, 3), 2)]:
        x = random(rng, shape, dtype, scale=3)
        for view in [channels_last(x), scattered(rng, x)]:
            is_first = size == 3 and dtype == HALF
            compare(ops.local_response_norm, theirs, view, size, 0.5, 0.6, 2.0, device=device, thorough=is_first)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("softmax", {"dim": 1}),
        ("group_norm", {"num_groups": 2}),
        ("instance_norm", {}),
        ("local_response_norm", {"size": 3}),
    ],
)
def test_channels_last_stays_so_with_no_copy(rng, device, name, attributes):
    x = to_device(channels_last(random(rng, (2, 4, 3, 5))), device)
    with metalloid.profile() as profile:
        assert ops.call(name, [x], attributes)[0].strides == x.strides
    # A plan lists its kernels without the copies.
    kernels = ops.plan(name, [x], attributes).kernels
    assert sum(record.kind != "compile" for record in profile) == len(kernels)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.softmax(x, 3), IndexError, "softmax: expected a dimension from -3 to 2, but got 3"),
        (lambda x: ops.log_softmax(x.int(), 0), ValueError, "log_softmax: .* for input, but got int32"),
        (lambda x: ops.layer_norm(x.double(), 4), ValueError, "layer_norm: .* for input, but got float64"),
        (lambda x: ops.layer_norm(x, (5, 4)), ValueError, r"layer_norm: .*\(5, 4\), but got \(2, 6, 4\)"),
        (lambda x: ops.layer_norm(x, ()), ValueError, "layer_norm: .*1 or more dimensions"),
        (lambda x: ops.rms_norm(x, 4, x[0]), ValueError, r"rms_norm: .*\(4,\) for weight, but got \(6, 4\)"),
        (lambda x: ops.group_norm(x, 4), ValueError, "group_norm: .*divide the 6 channels, but got 4"),
        (lambda x: ops.group_norm(x, 0), ValueError, "group_norm: .*positive.* but got 0"),
        (lambda x: ops.group_norm(x[0, 0], 1), ValueError, "group_norm: .*2 or more dimensions"),
        (lambda x: ops.batch_norm(x, None, None), ValueError, "batch_norm: expected running_mean and running_var"),
        (lambda x: ops.batch_norm(x, x[0, :, 0], None), ValueError, "batch_norm: .*only running_mean"),
        (lambda x: ops.batch_norm(x[:1, :, 0], None, None, training=True), ValueError, "more than 1 value"),
        (lambda x: ops.instance_norm(x[..., :1]), ValueError, "instance_norm: .*more than 1 value"),
        (lambda x: ops.local_response_norm(x, 0), ValueError, "local_response_norm: .*1 or more, but got 0"),
    ],
)
def test_a_bad_call_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 6, 4))
