"""The ops that exist for backward passes, in every form. test_gradients.py has what is made of them."""

import metalloid
import pytest
from metalloid import ops
from test_pool import plain_roi_align, plain_roi_pool, random_boxes

from harness import FLOATS, assert_close, compare, random, scattered, to_device, torch

F = torch.nn.functional


def backward_of(function, x, gradient):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, gradient)[0]


@pytest.mark.parametrize(
    ("name", "dtype"), [("gelu", torch.float16), ("silu", torch.float32), ("mish", torch.float64)], ids=str
)
def test_elementwise_backward(name, dtype, device, rng):
    compare(
        lambda gradient, x: ops.call("elementwise_backward", [gradient, x, 0], {"function": name}),
        lambda gradient, x: backward_of(getattr(F, name), x, gradient),
        random(rng, (5, 67), dtype),
        random(rng, (5, 67), dtype, scale=4),
        device=device,
        thorough=name == "gelu",
        scale=1,
    )


def random_pooling(rng, kind, axes):
    """PyTorch's function, and the attributes that say the same."""
    if "adaptive" in kind:
        size = rng.integers(1, 12, axes).tolist()
        return lambda x, **more: getattr(F, f"{kind}_pool{axes}d")(x, size, **more), {}
    kernel = rng.integers(1, 4, axes).tolist()
    attributes = {"kernel_size": kernel, "stride": rng.integers(1, 5, axes).tolist()}
    attributes["padding"] = [int(rng.integers(each // 2 + 1)) for each in kernel]
    attributes |= {"dilation": int(rng.integers(1, 3))} if kind == "max" else {"count_include_pad": rng.random() < 0.5}
    ceil_mode = rng.random() < 0.5
    return lambda x, **more: getattr(F, f"{kind}_pool{axes}d")(x, **attributes, ceil_mode=ceil_mode, **more), attributes


@pytest.mark.parametrize(
    ("kind", "dtype"), [*zip(["max", "avg", "adaptive_max"], FLOATS, strict=True), ("adaptive_avg", FLOATS[0])], ids=str
)
def test_pool_backward(kind, dtype, device, rng):
    for trial in range(30):
        axes = 3 - trial % 3
        pool, attributes = random_pooling(rng, kind, axes)
        x = random(rng, (2, 3, *rng.integers(5, 10, axes)))
        attributes = attributes | {"input_size": tuple(x.shape), "axes": axes}
        compare(
            lambda gradient, indices, given=attributes: ops.call("pool_backward", [gradient, indices], given),
            lambda gradient, _, pool=pool, x=x: backward_of(pool, x.double(), gradient.double()).to(gradient.dtype),
            scattered(rng, random(rng, pool(x).shape, dtype)),
            pool(x, return_indices=True)[1] if "max" in kind else None,
            device=device,
            thorough=trial == 0 and kind in ("max", "adaptive_avg"),
            checked=trial == 0,
            scale=4,
        )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"axes": 4}, "1 to 3 axes"),
        ({"input_size": (3, 8)}, "differs from"),
        ({"kernel_size": 0}, "for kernel_size"),
        ({"kernel_size": 2, "stride": (1, 2)}, "for stride"),
    ],
)
def test_bad_calls_of_pool_backward(attributes, message):
    with pytest.raises(ValueError, match=f"pool_backward: .*{message}"):
        ops.call("pool_backward", [metalloid.zeros((2, 4))], {"input_size": (2, 8), "axes": 1} | attributes)


@pytest.mark.parametrize(
    ("op", "attributes", "dtype"),
    [
        ("roi_pool", {}, torch.float32),
        ("roi_align", {"sampling_ratio": -1, "aligned": False}, torch.float32),
        ("roi_align", {"sampling_ratio": 2, "aligned": True}, torch.bfloat16),
    ],
    ids=str,
)
def test_roi_backward(op, attributes, dtype, device, rng):
    x, boxes = scattered(rng, random(rng, (2, 3, 10, 13), dtype)), random_boxes(rng)
    gradient = scattered(rng, random(rng, (len(boxes), 3, 3, 2), dtype))
    reference = plain_roi_pool if op == "roi_pool" else plain_roi_align
    arguments = ((3, 2), 0.5, *attributes.values())
    exact = backward_of(lambda x: reference(x, boxes, *arguments), x.double(), gradient.double())
    given = attributes | {"input_size": tuple(x.shape), "spatial_scale": 0.5}
    inputs = (gradient, boxes, x if op == "roi_pool" else None)
    # As in the forward op, positions of up to 13 are rounded to float.
    compare(
        lambda *inputs: ops.call("roi_backward", inputs, given),
        lambda gradient, *_: exact.to(gradient.dtype),
        *inputs,
        device=device,
        thorough=dtype == torch.float32,
        scale=13,
    )

    x, boxes, gradient = to_device((x, boxes, gradient), device)
    _, [found] = metalloid.vjp(lambda x: getattr(ops, op)(x, boxes, *arguments), [x], [gradient])
    assert_close(found, exact, dtype, scale=13)
    with pytest.raises(ValueError, match=f"'{op}' has no gradient with respect to its input 'boxes'"):
        metalloid.vjp(lambda boxes: getattr(ops, op)(x, boxes, *arguments), [boxes], [gradient])


@pytest.mark.slow
def test_pool_backward_past_2_to_the_31(device):
    gradient = to_device(torch.tensor([[1024.0], [2048.0], [4096.0]], dtype=torch.float16), device)
    attributes = {"input_size": (3, 716 << 20), "axes": 1, "kernel_size": 716 << 20, "divisor_override": 2}
    [result] = ops.call("pool_backward", [gradient], attributes)
    assert result[:, -1].tolist() == result[:, 0].tolist() == [512, 1024, 2048]
