"""The gradient of every op of the registry, beside PyTorch's in float64."""

import contextlib
import math
from unittest import mock

import metalloid
import pytest
from metalloid import _core, ops

from harness import BUILTIN_OPS, assert_close, random, scattered, to_device, to_torch, torch

F = torch.nn.functional


class Theirs:
    """PyTorch's functions, and what it lacks, under the names of `ops`."""

    def __getattr__(self, name):
        return next(getattr(module, name) for module in (F, torch, torch.linalg) if hasattr(module, name))

    svd = staticmethod(torch.linalg.svd)

    def axpy(self, alpha, x, y):
        return alpha * x + y

    def gemm(self, a, b, c=0, *, bias=0, alpha=1, beta=1, trans_a=False, trans_b=False, activation="none"):
        result = alpha * (a.mT if trans_a else a) @ (b.mT if trans_b else b) + beta * c + bias
        if activation == "gelu_tanh":
            return F.gelu(result, approximate="tanh")
        return result if activation == "none" else getattr(F, activation)(result)

    def global_avg_pool(self, x):
        return F.adaptive_avg_pool2d(x, 1)

    def global_max_pool(self, x):
        return F.adaptive_max_pool2d(x, 1)


THEIRS = Theirs()
# For each op: a function of the library and of the arguments, and for each of those a shape, or a function of `rng`.
CASES = []


def case(op, function, *arguments, half=False):
    CASES.append(pytest.param(op, function, arguments, torch.float32, id=op))
    if half:
        CASES.append(pytest.param(op, function, arguments, torch.bfloat16, id=f"{op}-bfloat16"))


def plain(op, *arguments, half=False, **kwargs):
    """The function of the op's name. Arguments that are lists stand for shapes."""
    arrays = [each for each in arguments if isinstance(each, list) or callable(each)]

    def function(library, *given):
        supply = iter(given)
        values = [next(supply) if isinstance(each, list) or callable(each) else each for each in arguments]
        return getattr(library, op)(*values, **kwargs)

    case(op, function, *arrays, half=half)


def registered(op, theirs, *arguments, **attributes):
    """For an op that its function does not always call."""
    case(op, lambda m, *arrays: ops.call(op, arrays, attributes) if m is ops else theirs(*arrays), *arguments)


def positive(*shape):
    return lambda rng: random(rng, shape).abs() + 0.3


def ties(*shape):
    return lambda rng: torch.from_numpy(rng.integers(-2, 3, shape)).float()


def indices(limit, *shape):
    return lambda rng: torch.from_numpy(rng.integers(0, limit, shape))


def given(*values):
    return lambda _: torch.tensor(values)


NAN = math.nan
CORNERS = (-7.0, -3.0, -1.0, -0.0, 0.0, 1.0, 3.0, 6.0, 25.0, -25.0)
KINKS = given(*CORNERS, NAN)

for name in ["neg", "abs", "square", "reciprocal", "exp", "expm1", "sin", "cos", "erf", "relu", "sigmoid", "tanh"]:
    plain(name, [37], half=name in ("tanh", "exp"))
for name in ["sqrt", "rsqrt", "log", "log1p"]:
    plain(name, positive(37))
    plain(name, given(0.0, 1.0, NAN, -2.0))
for name in ["relu6", "leaky_relu", "elu", "selu", "silu", "gelu", "hardswish", "mish"]:
    plain(name, lambda rng: random(rng, (37,), scale=4), half=name == "gelu")
for name in ["abs", "relu", "leaky_relu", "silu", "gelu", "mish", "tanh"]:
    plain(name, KINKS)
# At NaN, and for `clamp` at its bounds, PyTorch has no one answer: see `test_where_pytorch_varies`.
for name in ["relu6", "elu", "selu", "hardswish"]:
    plain(name, given(*CORNERS))
plain("gelu", lambda rng: random(rng, (37,), scale=4), approximate="tanh")
plain("leaky_relu", [37], -0.3)
plain("elu", [37], 0.4)
case("silu", lambda m, x: m.silu(x * 2, inplace=True), [37])
plain("prelu", ties(2, 3, 4), [3], half=True)
plain("prelu", [5], [1])
for name in ["add", "sub"]:
    plain(name, [3, 1], [2, 1, 4], alpha=-1.5)
case("axpy", lambda m, x, y: m.axpy(0.5, x, y), [37], [37])
plain("mul", [3, 400], [], half=True)
plain("mul", [0, 3], [3])
plain("div", [3, 4], positive(4))
plain("div", [37], [37], rounding_mode="floor")
plain("remainder", [37], positive(37))
plain("pow", positive(37), [37])
plain("pow", given(0.0, 0.0, 0.0, -2.0, 2.0), given(0.0, 2.0, 1.0, 3.0, 0.0))
for exponent in [2, 3, 0, -1]:
    plain("pow", KINKS, exponent)
plain("pow", 2.5, [37])
for name in ["maximum", "minimum"]:
    plain(name, ties(37), ties(37))
    plain(name, given(NAN, 1.0, NAN), given(1.0, NAN, NAN))
plain("clamp", [90], [90], [90])
plain("clamp", KINKS, -2, 4)
case("clamp_min", lambda m, x, y: m.clamp(x, min=y), [37], [37])
case("clamp_max", lambda m, x, y: m.clamp(x, max=y), [37], [37])
case("where", lambda m, x, y: m.where(x > 0, x, y), [3, 4], [4])
registered("cast", lambda x: x.double(), [37], dtype=metalloid.float64)
for name in ["sign", "floor", "ceil", "round"]:
    case(name, lambda m, x, name=name: getattr(m, name)(x) * x, [37])

for name in ["sum", "mean", "var", "std", "amax", "amin"]:
    plain(name, ties(3, 4, 5), (0, -1), half=name in ("mean", "std"))
    plain(name, [3, 4, 5], 1, keepdim=True)
for name in ["sum", "mean", "prod", "amax"]:
    plain(name, [])
plain("sum", [0, 3], 0)
plain("var", [7], correction=0)
plain("std", given([1.0, 1.0], [1.0, 3.0]), 1)
plain("prod", ties(20, 4), 1)
plain("prod", [3, 4], half=True)
plain("amax", given([1.0, NAN, 3.0], [2.0, 2.0, 0.0]), 1)
case("amax", lambda m, x: m.max(x), given(1.0, NAN, 3.0, NAN))
case("amin", lambda m, x: m.min(x), ties(4, 5))
for name in ["max", "min"]:
    plain(name, ties(3, 4, 5), 1)
    plain(name, given([1.0, NAN, 3.0], [2.0, 2.0, 0.0]), -1, keepdim=True)
for order in [2, 1, 0, 3, 0.5, math.inf, -math.inf]:
    case("vector_norm", lambda m, x, p=order: m.norm(x, p, 1) + m.sum(x, 1), ties(30, 2))
plain("cumsum", [3, 4, 5], 1)
plain("cumsum", [600], 0, half=True)
plain("sort", ties(3, 6), dim=0, descending=True, stable=True)
plain("topk", [3, 9], 4, largest=False)

for name in ["softmax", "log_softmax"]:
    plain(name, [3, 5, 4], 1, half=True)
    plain(name, given([0.0, -math.inf, 1.0]), -1)
plain("layer_norm", [5, 3, 4], (3, 4), [3, 4], [3, 4], half=True)
plain("layer_norm", [6], (6,), eps=0.1)
plain("rms_norm", [5, 6], (6,), [6], eps=1e-3)
plain("group_norm", [2, 6, 3, 2], 3, [6], [6])
plain("group_norm", [3, 8], 2)
case("batch_norm", lambda m, x, w, b: m.batch_norm(x, None, None, w, b, True), [4, 3, 5], [3], [3], half=True)
for name, uses_input in [("batch_norm", "training"), ("instance_norm", "use_input_stats")]:
    for flag in (False, True):

        def normalise(m, x, weight, bias, mean, variance, name=name, kwargs={uses_input: flag}):  # noqa: B006
            constant = metalloid.stop_gradient if m is ops else torch.detach
            return getattr(m, name)(x, constant(mean).clone(), constant(variance).clone(), weight, bias, **kwargs)

        case(name, normalise, [2, 3, 4, 2], [3], [3], [3], positive(3))
case(
    "batch_norm",
    lambda m, x, mean, variance, w: (
        m.batch_norm(x, mean, variance, w) if m is ops else (x - mean) / (variance + 1e-5).sqrt() * w
    ),
    *([4, 3], [3], positive(3), [3]),
)
for size in (3, 4):
    plain("local_response_norm", [2, 5, 3, 2], size, alpha=0.8, beta=0.6, k=1.5)

plain("max_pool1d", ties(3, 11), 3, 2, 1, ceil_mode=True)
plain("max_pool2d", ties(2, 3, 9, 8), (3, 2), (2, 1), 1, (2, 1), half=True)
plain("max_pool2d", given([[1.0, NAN, 2.0], [NAN, 0.0, -math.inf]]), 2, 1, return_indices=True)
plain("max_pool3d", [1, 2, 5, 6, 7], 2, ceil_mode=True)
plain("avg_pool1d", [2, 3, 11], 4, 3, 2, ceil_mode=True)
plain("avg_pool2d", [3, 9, 8], (3, 2), (2, 3), 1, ceil_mode=True, count_include_pad=False, half=True)
plain("avg_pool3d", [1, 2, 5, 6, 7], 3, 2, divisor_override=5)
for name in ["adaptive_avg_pool", "adaptive_max_pool"]:
    plain(f"{name}1d", [2, 3, 4], 7)
    plain(f"{name}2d", ties(3, 7, 8), (3, None))
    plain(f"{name}3d", [1, 2, 5, 6, 7], (2, 4, 3))
plain("global_avg_pool", [2, 3, 4, 5])
plain("global_max_pool", ties(2, 3, 4, 5))

registered("transpose", lambda x: x.transpose(0, -1), [2, 3, 4], dim0=0, dim1=-1)
registered("permute", lambda x: x.permute(1, -1, 0), [2, 3, 4], dims=(1, -1, 0))
registered("reshape", lambda x: x.reshape(4, 6), [2, 3, 4], shape=(4, -1))
registered("contiguous", lambda x: x.clone(), [2, 3])
registered("slice", lambda x: x[:, -5:6:2], [2, 7], dim=1, start=-5, end=6, step=2)
case("split", lambda m, x: (ops.call("split", [x], {"split_size": 3}) if m is ops else x.split(3))[1:], [7, 2])
case("cat", lambda m, x, y, z: m.cat([x, y, z, x], -1), [2, 3], [2, 0], [2, 1])
case("stack", lambda m, x, y: m.stack([x, y, x], 1), [2, 3], [2, 3])
plain("tile", [2, 3], (2, 1, 3))
plain("repeat_interleave", [2, 3, 2], 3, dim=1)
plain("repeat_interleave", [2, 3], 2)
registered("repeat", lambda x: x.repeat(2, 3), [4], repeats=(2, 3))
plain("pad", [2, 4, 5], (2, -1, -1, 3), value=2.0)
for mode in ["reflect", "replicate", "circular"]:
    plain("pad", [2, 4, 5], (2, -1, 3, 1), mode)
plain("gather", [4, 5], 1, indices(5, 3, 300), half=True)
plain("index_select", [4, 5], -1, indices(5, 7))
plain("embedding", indices(4, 3, 5), [4, 6], padding_idx=-2)
plain("index_add", [4, 5], 0, indices(4, 6), [6, 5], alpha=2)
plain("scatter", [4, 3], 0, given([0, 1, 2], [3, 0, 1]), [2, 3])
plain("scatter", [4, 3], 0, given([0, 1, 2]), 2.0)
case(
    "scatter_add",
    lambda m, x, index, source: m.scatter_add(x, 1, index, source if m is ops else source[:2, :5]),
    *([4, 3], indices(3, 2, 5), [3, 6]),
)
for reduce in ["sum", "prod", "mean", "amax", "amin"]:
    for include_self in (True, False):
        plain("scatter_reduce", ties(9, 4), 1, indices(4, 9, 5), ties(9, 5), reduce, include_self=include_self)

for left, right in [([4], [4]), ([4], [2, 4, 3]), ([2, 3, 4], [4]), ([3, 4], [2, 4, 5]), ([3, 0], [0, 2])]:
    plain("matmul", left, right)
plain("matmul", [2, 1, 3, 4], [5, 4, 2], half=True)
plain("mm", [3, 4], [4, 5])
plain("bmm", [2, 3, 4], [2, 4, 5])
plain("mv", [3, 4], [4])
plain("dot", [4], [4])
plain("addmm", [5], [3, 4], [4, 5], alpha=0.5, beta=-2)
plain("addmv", [3], [3, 4], [4], beta=0)
plain("baddbmm", [3, 1], [2, 3, 4], [2, 4, 5])
plain("linear", [2, 3, 4], [5, 4], [5], half=True)
plain("linear", [4], [5, 4])
plain("linear", [3, 4], [4])
for activation in ["none", "relu", "gelu_tanh", "sigmoid"]:
    case(
        "gemm",
        lambda m, a, b, c, bias, f=activation: m.gemm(
            a, b, c, bias=bias, alpha=0.5, beta=2, trans_a=f != "relu", trans_b=f != "none", activation=f
        ),
        *([2, 4, 4], [4, 4], [4, 1], [4]),
    )
plain("conv1d", [4, 9], [6, 2, 4], [6], padding="same", groups=2)
plain("conv2d", [2, 4, 8, 7], [6, 2, 3, 2], [6], (2, 3), (1, 2), (2, 1), 2, half=True)
plain("conv3d", [1, 2, 4, 5, 6], [3, 2, 2, 3, 2], None, 2, 1)
case(
    "conv2d",
    lambda m, x, w, b: (
        m.conv2d(x, w, b, layout="NHWC") if m is ops else F.conv2d(x.movedim(-1, 1), w, b).movedim(1, -1)
    ),
    *([2, 5, 6, 3], [4, 3, 2, 3], [4]),
)
plain("conv_transpose1d", [4, 5], [4, 3, 3], [6], 1, 1, 2, 2, 3)
plain("conv_transpose2d", [2, 3, 4, 5], [3, 2, 3, 2], [2], 2, 1, 1)
plain("conv_transpose3d", [1, 2, 2, 3, 4], [2, 3, 2, 2, 2])


def quantized_product(m, x):
    weights = ops.quantize(metalloid.tensor(torch.linspace(-1, 1, 192).sin().reshape(3, 64), str(x.device)))
    return ops.quantized_matmul(x, *weights) if m is ops else x @ to_torch(ops.dequantize(*weights)).double().T


def windowed_attention(m, query, key, value):
    if m is ops:
        return m.scaled_dot_product_attention(query, key, value, window=2, query_offset=3)
    return m.scaled_dot_product_attention(query, key, value, (torch.arange(5) - torch.arange(3, 7)[:, None]).abs() < 2)


def rope(m, x):
    if m is ops:
        return m.rope(x, 2, dims=4, base=100.0, scale=0.5)
    angles = 0.5 * torch.arange(2, 7).double()[:, None] * torch.tensor([1, 0.1], dtype=torch.float64)
    a, b, rest = x.split(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos(), rest], -1)


case("quantized_matmul", quantized_product, [2, 64])
plain("scaled_dot_product_attention", [2, 4, 3, 8], [2, 2, 5, 8], [2, 2, 5, 8], is_causal=True, enable_gqa=True)
plain("scaled_dot_product_attention", [2, 3, 8], [1, 5, 8], [2, 5, 8], [3, 5], scale=0.7)
case("scaled_dot_product_attention", windowed_attention, [1, 4, 8], [1, 5, 8], [1, 5, 8])
case("rope", rope, [2, 3, 5, 6])


def of_singular_vectors(m, a):
    """What does not depend on the vectors' signs."""
    u, s, vh = m.svd(a, full_matrices=False)
    return u * u, s, vh * vh, u @ vh


plain("svdvals", [2, 5, 3])
case("svd", of_singular_vectors, [2, 5, 3])
case("svd", of_singular_vectors, [3, 4])

# Their results are integers or bools, which count as constants. So are those of the bitwise ops, which take no others.
CONSTANT = {
    *("eq", "ne", "lt", "le", "gt", "ge", "isnan", "logical_and", "logical_or", "logical_not"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "argmax", "argmin", "any", "all", "one_hot"),
}
REFUSED = {
    "Rounding has no useful gradient, and a zero would hide that": {
        *("quantize", "quantize_per_tensor", "quantize_per_channel"),
        *("dequantize", "dequantize_per_tensor", "dequantize_per_channel"),
    },
    "They are backward passes themselves, so only a second derivative would need it": {
        *("conv_input_gradient", "conv_weight_gradient", "pool_backward", "roi_backward"),
    },
}
# test_second_derivatives has the first. PyTorch has no ROI ops, so test_backward.py has references for those.
CHECKED_ELSEWHERE = {"elementwise_backward", "roi_pool", "roi_align"}


def test_every_op_has_a_checked_gradient_or_a_reason():
    checked = {each.values[0] for each in CASES} | CHECKED_ELSEWHERE
    assert set(BUILTIN_OPS) == checked.union(CONSTANT, *REFUSED.values())


def floating_results(result):
    results = result if isinstance(result, list | tuple) else [result]
    return [each for each in results if "float" in str(each.dtype)]


def check_gradients(function, arguments, device, rng, *, ulps=32):
    """Each argument is tried alone too, as the tape then keeps less."""
    floating = [i for i, each in enumerate(arguments) if each.is_floating_point()]
    wide = [each.double().requires_grad_() if each.is_floating_point() else each for each in arguments]
    outputs = floating_results(function(THEIRS, *wide))
    cotangents = [random(rng, each.shape, arguments[floating[0]].dtype) for each in outputs]
    total = sum((output * cotangent).sum() for output, cotangent in zip(outputs, cotangents, strict=True))
    exact = torch.autograd.grad(total, [wide[i] for i in floating], materialize_grads=True)

    ours = to_device(arguments, device)
    for chosen in [floating, *([i] for i in floating if len(floating) > 1)]:

        def of_chosen(*primals, chosen=chosen):
            replaced = dict(zip(chosen, primals, strict=True))
            return floating_results(function(ops, *(replaced.get(i, each) for i, each in enumerate(ours))))

        _, found = metalloid.vjp(of_chosen, [ours[i] for i in chosen], to_device(cotangents, device))
        for i, gradient in zip(chosen, found, strict=True):
            expected = exact[floating.index(i)]
            scale = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
            assert_close(gradient, expected, arguments[i].dtype, ulps=ulps, scale=scale, label=f"argument {i}")


def make_arguments(descriptions, dtype, rng):
    arrays = [each(rng) if callable(each) else random(rng, each) for each in descriptions]
    return [each.to(dtype) if each.is_floating_point() else each for each in arrays]


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@pytest.mark.parametrize(("op", "function", "arguments", "dtype"), CASES)
def test_gradient(op, function, arguments, dtype, device, rng):
    # With a half type, the results that a gradient reads have been rounded to it.
    ulps = 32 if dtype == torch.float32 else torch.finfo(dtype).eps / torch.finfo(torch.float32).eps
    with mock.patch.object(_core, "call_op", wraps=_core.call_op) as calls:
        check_gradients(function, make_arguments(arguments, dtype, rng), device, rng, ulps=ulps)
    assert op in {call.args[0] for call in calls.call_args_list}


def test_where_pytorch_varies(device):
    """These are the answers of PyTorch 2.13 for short arrays. Those of 2.16 differ."""

    def slopes(function, *rows):
        arguments = to_device([torch.tensor(row) for row in rows], device)
        _, gradients = metalloid.vjp(function, arguments, [metalloid.full((len(rows[0]),), 1, "float32", device)])
        return [gradient.tolist() for gradient in gradients]

    assert slopes(lambda x: ops.clamp(x, -1, 3), [-1.0, 3.0]) == [[1, 1]]
    assert slopes(ops.clamp, [-1.0, 3.0], [-1.0, -1.0], [3.0, 3.0]) == [[1, 1], [0, 0], [0, 0]]
    assert slopes(ops.clamp_min, [2.0], [2.0]) == slopes(ops.clamp_max, [2.0], [2.0]) == [[1], [0]]
    for function, slope in [(ops.relu6, 1), (ops.elu, 1), (ops.selu, 1.0507009873554805), (ops.hardswish, 1)]:
        assert slopes(function, [NAN]) == [[pytest.approx(slope)]]


def network(m, x, filters, weight):
    hidden = m.max_pool2d(m.gelu(m.group_norm(m.conv2d(x, filters, padding=1), 2)), 2)
    return m.log_softmax(m.linear(m.flatten(hidden, 1), weight), -1)


@pytest.mark.parametrize("is_checked", [False, True])
def test_a_network_of_strided_arguments(is_checked, device, rng):
    arguments = [scattered(rng, random(rng, shape)) for shape in [(2, 3, 4, 4), (4, 3, 3, 3), (5, 16)]]
    with metalloid.check() if is_checked else contextlib.nullcontext():
        check_gradients(network, arguments, device, rng)


def test_float16(device, rng):
    arguments = [random(rng, shape, torch.float16) for shape in [(3000, 2), (2,)]]
    check_gradients(lambda m, x, y: x * y + y, arguments, device, rng, ulps=2**13)


@pytest.mark.parametrize("software", [False, True])
def test_float64_keeps_its_form_and_its_stream(software, device, rng):
    arguments = [random(rng, shape, torch.float64) for shape in [(3, 4), (4, 2)]]
    stream = metalloid.Device(device).create_stream()

    def function(m, x, y):
        with ops.options(software_float64=software, stream=stream):
            return m.mean(m.square(x @ y), 0) + m.sum(x)

    check_gradients(function, arguments, device, rng)


def test_pytorchs_tensors_are_arguments(rng):
    x = random(rng, (5,)).requires_grad_()
    assert torch.equal(to_torch(metalloid.grad(lambda y: ops.sum(y * x))(x)), x.detach())


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: m.sin(x) * m.cos(x) + m.tanh(x) * m.sigmoid(x) + m.sqrt(x),
        lambda m, x: x**3 * m.square(x) + m.exp(x) * m.log(x) + m.relu(x - 1) * x + m.maximum(x, x.flip(0)) * x,
        lambda m, x: m.softmax(x @ x.T, 0) @ x + m.layer_norm(x, (4,)) + m.var(x, 0) + m.cumsum(x, 1) * m.amax(x, 0),
    ],
)
def test_second_derivatives(function, device, rng):
    def first(m, x):
        if m is ops:
            return metalloid.grad(lambda x: ops.sum(function(ops, x) ** 2))(x)
        return torch.autograd.grad((function(m, x) ** 2).sum(), x, create_graph=True)[0]

    check_gradients(first, [positive(3, 4)(rng)], device, rng, ulps=64)


def test_constants_pass_no_gradient(device):
    def function(x):
        picked = ops.one_hot(ops.argmax(x), 3) + (ops.logical_or(x > 2.5, ops.isnan(x)) & ops.any(x))
        return ops.sum(x * picked + x.astype(metalloid.int32))

    assert metalloid.grad(function)(metalloid.tensor([1.0, 3.0, 2.0], device)).tolist() == [0, 2, 0]


def test_refusals_name_the_op(device, rng):
    x = to_device(random(rng, (2, 64)), device)
    for function, message in [
        (lambda x: ops.dequantize(*ops.quantize(x)), "the op 'dequantize' has no gradient"),
        (lambda x: ops.quantize_per_tensor(x, 0.1, 0, metalloid.int8) * 0.1, "'quantize_per_tensor' has no gradient"),
        (lambda x: ops.svd(x)[2], "svd has no gradient .* full_matrices=False"),
        (metalloid.grad(lambda x: ops.sum(ops.avg_pool1d(x, 2) ** 2)), "the op 'pool_backward' has no gradient"),
    ]:
        with pytest.raises(ValueError, match=message):
            metalloid.grad(lambda x, f=function: ops.sum(f(x)))(x)
