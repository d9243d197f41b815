import math

import metalloid
import numpy as np
import pytest
from metalloid import ops

from harness import compare, misaligned, random, scattered, to_device, to_torch, torch

F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def check(name, input, weight, *args, device, **kwargs):
    scale = 4 * math.sqrt(weight.numel() / max(min(weight.shape[:2]), 1))
    compare(getattr(ops, name), getattr(F, name), input, weight, *args, device=device, scale=scale, **kwargs)


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_every_variant_passes_the_checker(device, rng, name, axes):
    input = random(rng, (2, 16, *(7, 5, 4)[:axes]), torch.float16)
    weight = random(rng, (16, 8, *(3, 2, 2)[:axes]), torch.float16)
    if (axes == 2) == (name == "conv"):
        input = channels_last(input)
    attributes = {"stride": (2, 1, 3)[:axes], "padding": (2, 0, 1)[:axes], "dilation": (1, 2, 1)[:axes], "groups": 2}
    thorough = (name, axes) == ("conv", 2)
    bias = random(rng, (16,), torch.float16)
    check(f"{name}{axes}d", input, weight, bias, device=device, checked=True, thorough=thorough, **attributes)


def check_shortcut(rng, variant, name, image, weight, *, device, order=torch.clone, dtype=torch.float32, **attributes):
    """`weight` is the forward convolution's shape. The op is called with a bias, unless it is the input's gradient."""
    input, weight = order(random(rng, image, dtype)), random(rng, weight, dtype)
    groups = attributes.get("groups", 1)
    with ops.options(variant=variant):
        if name != "conv_input_gradient":
            bias = scattered(rng, random(rng, weight.shape[:1], dtype))
            if "transpose" in name:
                weight = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
            return check(name, input, weight, bias, device=device, **attributes)
        given = {key: value for key, value in attributes.items() if key != "checked"}
        compare(
            lambda gradient, weight: ops.call(name, (gradient, weight), given | {"input_size": image}),
            lambda gradient, weight: torch.nn.grad.conv2d_input(image, weight, gradient, **given),
            order(random(rng, F.conv2d(input, weight, **given).shape)),
            weight,
            device=device,
            scale=40,
            checked=True,
        )


SHORTCUTS = {
    "pointwise": (8, 8, 1, {}),
    "depthwise": (8, 1, 3, {"groups": 8, "padding": 1}),
    "grouped": (8, 4, 3, {"groups": 2, "padding": 3}),
    "winograd": (8, 8, 3, {"padding": 2}),
}
CONVOLUTIONS = [f"{name}{axes}d" for name in ["conv", "conv_transpose"] for axes in [1, 2, 3]] + ["conv_input_gradient"]


@pytest.mark.parametrize(
    ("name", "variant"), [(name, each) for name in CONVOLUTIONS for each in ops.variants(name) if each in SHORTCUTS]
)
def test_every_shortcut_passes_the_checker(device, rng, name, variant):
    outputs, inputs, taps, attributes = SHORTCUTS[variant]
    axes = int(name[-2]) if name.endswith("d") else 2
    image, weight = (2, 8, *(11, 9, 2)[:axes]), (outputs, inputs, *[taps] * axes)
    order = channels_last if name in ("conv2d", "conv_transpose1d") else torch.clone
    check_shortcut(rng, variant, name, image, weight, device=device, order=order, checked=True, **attributes)


@pytest.mark.parametrize(
    ("variant", "image", "weight", "order", "attributes"),
    [
        ("pointwise", (2, 5, 7, 6), (3, 5, 1, 1), torch.clone, {"stride": (2, 3)}),
        ("pointwise", (2, 5, 7, 6), (3, 5, 1, 1), channels_last, {"stride": (9, 2)}),
        ("depthwise", (2, 40, 9, 7), (40, 1, 3, 2), channels_last, {"stride": 2, "padding": 1, "thorough": True}),
        (
            "depthwise",
            (1, 3, 20, 70),
            (3, 1, 5, 4),
            misaligned,
            {"padding": "same", "dilation": (2, 3), "checked": True},
        ),
        ("grouped", (2, 3, 9, 40), (12, 1, 2, 3), torch.clone, {"stride": (1, 2), "checked": True}),
        ("winograd", (2, 5, 6, 7), (3, 5, 3, 3), misaligned, {"padding": (0, 1), "thorough": True}),
    ],
)
def test_shortcuts_on_awkward_shapes(device, rng, variant, image, weight, order, attributes):
    attributes = attributes | {"groups": image[1] // weight[1], "order": order, "dtype": torch.float16}
    check_shortcut(rng, variant, "conv2d", image, weight, device=device, **attributes)


def test_random_shapes_and_strides(device, rng):
    layouts = [torch.clone, channels_last, misaligned, lambda tensor: scattered(rng, tensor)]
    for _ in range(40):
        groups, inputs, outputs = (int(rng.choice(each)) for each in [(1, 1, 3), (1, 3, 5), (1, 2, 70)])
        kernel, stride, dilation = (tuple(rng.integers(1, 4, 2).tolist()) for _ in range(3))
        attributes = {
            "stride": stride,
            "padding": rng.integers(0, 4, 2).tolist(),
            "dilation": dilation,
            "groups": groups,
        }
        input = layouts[rng.integers(4)](random(rng, (2, groups * inputs, *rng.integers(7, 13, 2))))
        bias = scattered(rng, random(rng, (groups * outputs,))) if rng.random() < 0.5 else None
        if rng.random() < 0.5:
            name, shape = "conv2d", (groups * outputs, inputs)
        else:
            name, shape = "conv_transpose2d", (groups * inputs, outputs)
            attributes["output_padding"] = rng.integers(0, np.maximum(stride, dilation)).tolist()
        weight = layouts[rng.integers(4)](random(rng, shape + kernel))
        check(name, input[0] if rng.random() < 0.25 else input, weight, bias, device=device, **attributes)


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_padding_with_an_even_kernel(device, rng, padding):
    input, weight = random(rng, (1, 3, 9, 8)), random(rng, (5, 3, 4, 2))
    check("conv2d", input, weight, padding=padding, dilation=(1, 3), device=device)


def test_a_long_sum_is_split(device, rng):
    input, weight, bias = random(rng, (1, 130, 4, 4)), random(rng, (5, 130, 3, 3)), random(rng, (5,))
    with ops.options(variant="implicit_gemm", settings={"split_k": 2}):
        check("conv2d", input, weight, bias, device=device)
        check("conv2d", channels_last(input), weight, bias, device=device)


def test_channels_last_is_kept_and_not_copied(device, rng):
    input, weight = (channels_last(random(rng, shape)) for shape in [(2, 4, 6, 7), (5, 4, 3, 3)])
    ours = to_device((input, weight), device)
    assert ops.conv2d(*ours).strides == F.conv2d(input, weight).stride()
    assert ops.plan("conv2d", ours).scratch_bytes == 0


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("shape", [(2, 6, 7, 5), (6, 7, 5)])
def test_arrays_shaped_nhwc(device, rng, name, shape):
    def theirs(input, weight, *, stride, layout):
        return getattr(F, name)(input.movedim(-1, -3), weight, stride=stride).movedim(-3, -1)

    input, weight = random(rng, shape), random(rng, (5, 5, 3, 2))
    compare(getattr(ops, name), theirs, input, weight, stride=2, layout="NHWC", device=device, scale=20)


@pytest.mark.parametrize(
    ("order", "attributes"),
    [
        (torch.clone, {"stride": (2, 3), "padding": (1, 2), "groups": 2}),
        (channels_last, {"stride": (2, 1), "dilation": 2, "groups": 2}),
        (torch.clone, {"padding": "same", "groups": 2}),
    ],
)
def test_gradients(device, rng, order, attributes):
    input, weight = order(random(rng, (3, 16, 21, 19))), random(rng, (8, 8, 3, 2))
    gradient = order(random(rng, F.conv2d(input, weight, **attributes).shape))

    def ours(input, weight, gradient):
        return [
            *ops.call("conv_input_gradient", (gradient, weight), attributes | {"input_size": input.shape}),
            *ops.call("conv_weight_gradient", (input, gradient), attributes | {"weight_size": weight.shape}),
        ]

    def theirs(input, weight, gradient):
        return torch.func.vjp(lambda *args: F.conv2d(*args, **attributes), input, weight)[1](gradient)

    compare(ours, theirs, input, weight, gradient, device=device, scale=200, checked="stride" in attributes)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.int64])
def test_other_types(device, rng, dtype):
    check("conv1d", *(random(rng, shape, dtype) for shape in [(2, 3, 40), (6, 3, 5), (6,)]), padding=2, device=device)


def test_nan_and_infinity_reach_only_their_windows(device, rng):
    input, weight = random(rng, (2, 3, 9, 9)), random(rng, (5, 3, 3, 3))
    input[0, 2, 8, 8], input[1, 0, 0, 4] = math.inf, math.nan
    check("conv2d", input, weight, padding=1, device=device)
    check("conv_transpose2d", input, weight.transpose(0, 1), stride=2, device=device)


def test_empty_tensors(device):
    check("conv2d", torch.ones(0, 3, 5, 5), torch.ones(4, 3, 3, 3), device=device)
    check("conv2d", torch.ones(2, 0, 5, 5), torch.ones(4, 0, 3, 3), device=device)
    empty = to_device((torch.ones(0, 3, 5), torch.ones(0, 4, 3)), device)
    (gradient,) = ops.call("conv_weight_gradient", empty, {"weight_size": (4, 3, 3)})
    assert torch.equal(to_torch(gradient), torch.zeros(4, 3, 3))


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["direct", "implicit_gemm"])
def test_an_image_of_more_than_two_billion_elements(device, variant):
    image = metalloid.empty((1, 1, 2**16 + 1, 2**15), metalloid.int8, device)
    image[0, 0, :: 2**14, :: 2**13] = metalloid.tensor(np.arange(20, dtype=np.int8).reshape(5, 4), device)
    with ops.options(variant=variant):
        result = ops.conv2d(image, metalloid.full((1, 1, 1, 1), 3, metalloid.int8, device), stride=(2**14, 2**13))
    np.testing.assert_array_equal(np.asarray(result).ravel(), 3 * np.arange(20))


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("conv2d", [(5, 5), (1, 1, 3, 3)], {}, r"expected input to have 3 or 4 dimensions"),
        ("conv2d", [(1, 4, 5, 5), (2, 3, 3, 3)], {}, r"expected input to have 3 channels.* but got 4"),
        ("conv2d", [(1, 4, 5, 5), (3, 2, 3, 3)], {"groups": 2}, r"a positive multiple of groups"),
        ("conv2d", [(1, 4, 5, 5), (2, 4, 3, 3)], {"groups": 0}, r"a positive multiple of groups"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3), (3,)], {}, r"expected the shape \(2,\) for bias"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"dilation": 3}, r"on spatial axis 0 it spans 7 of 5"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"stride": 0}, r"expected stride from 1 to"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"stride": (1, 1, 1)}, r"one for each of 2 spatial axes"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"padding": 2**62}, r"expected padding from 0 to"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"padding": "full"}, r"but got 'full'"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"padding": "same", "stride": 2}, r"expected a stride of 1"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3)], {"layout": "CHWN"}, r"expected NCHW or NHWC"),
        ("conv3d", [(1, 1, 1, 1, 1), (1, 1, 1, 1, 1)], {"padding": 2**30}, r""),
        ("conv_transpose1d", [(1, 1, 5), (1, 1, 3)], {"output_padding": 1}, r"less than the stride"),
        ("conv_transpose1d", [(1, 1, 2), (1, 1, 3)], {"padding": 2}, r"padding that leaves a result"),
    ],
)
def test_bad_calls(name, shapes, attributes, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        getattr(ops, name)(*(torch.ones(shape) for shape in shapes), **attributes)
