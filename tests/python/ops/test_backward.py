"""The ops that exist for backward passes, in every form. test_gradients.py has what is made of them."""

import metalloid
import pytest
from harness import FLOATS, compare, random, scattered, to_device, torch
from metalloid import ops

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


@pytest.mark.slow
def test_pool_backward_past_2_to_the_31(device):
    gradient = to_device(torch.tensor([[1024.0], [2048.0], [4096.0]], dtype=torch.float16), device)
    attributes = {"input_size": (3, 716 << 20), "axes": 1, "kernel_size": 716 << 20, "divisor_override": 2}
    [result] = ops.call("pool_backward", [gradient], attributes)
    assert result[:, -1].tolist() == result[:, 0].tolist() == [512, 1024, 2048]
