"""The tape: signatures, views, writes in place, custom functions and refusals. ops/test_gradients.py has the ops."""

import collections
import gc
import weakref

import metalloid
import numpy as np
import pytest
from metalloid import grad, ops, stop_gradient, value_and_grad, vjp

SQUARE = metalloid.metal_kernel("square", ["x"], ["y"], "uint i = thread_position_in_grid.x; y[i] = x[i] * x[i];")
SQUARE_VJP = metalloid.metal_kernel(
    "square_vjp", ["x", "dy"], ["dx"], "uint i = thread_position_in_grid.x; dx[i] = 2.0 * x[i] * dy[i];"
)
SHADERS = """
    kernel void twice(device float* y, const device float* x, uint i [[thread_position_in_grid]]) { y[i] = 2 * x[i]; }
"""


def launch(kernel, x, *others, dtype=None):
    threads = {"grid": (x.size, 1, 1), "threadgroup": (256, 1, 1)}
    return kernel(inputs=[x, *others], output_shapes=[x.shape], output_dtypes=[dtype or x.dtype], **threads)


custom_square = metalloid.custom_function(
    lambda inputs: launch(SQUARE, inputs[0]), lambda primals, cotangents: launch(SQUARE_VJP, primals[0], cotangents[0])
)


@pytest.fixture
def x(device):
    return metalloid.tensor([1.0, 2.0, 3.0], device)


def gradient_of_sum(function, x):
    return grad(lambda x: ops.sum(function(x)))(x).tolist()


def test_a_custom_square(x):
    value, gradient = value_and_grad(lambda x: ops.sum(custom_square([x])[0]))(x)
    assert (value.item(), gradient.tolist()) == (14, [2, 4, 6])


def test_the_checker_changes_no_gradient(x):
    with metalloid.check(strict=True):
        assert gradient_of_sum(lambda x: custom_square([x.flip(0)])[0] * x, x) == [15, 12, 7]
        with pytest.raises(ValueError, match="the kernel 'square' has no gradient"):
            gradient_of_sum(lambda x: launch(SQUARE, x.flip(0))[0], x)


def test_arguments_by_position_and_by_name(x):
    def f(a, b, c=None):
        return ops.sum(a * b * c), {"doubled": a * 2}

    (value, extra), (first, second) = value_and_grad(f, (1, 0))(x, x + 1, c=2)
    assert (value.item(), extra["doubled"].tolist()) == (40, [2, 4, 6])
    assert (first.tolist(), second.tolist()) == ([2, 4, 6], [4, 6, 8])
    _, (none, named) = value_and_grad(f, argnames="c")(x, x, c=x)
    assert none is None and named["c"].tolist() == [1, 4, 9]
    _, (one, named) = value_and_grad(f, 1, ["c"])(x, x, c=x * 2)
    assert (one.tolist(), list(named)) == ([2, 8, 18], ["c"])


def test_nested_parameters_keep_their_structure():
    Pair = collections.namedtuple("Pair", ["a", "b"])
    ones = np.ones(2, np.float32)
    parameters = {"layers": [Pair({"w": 2 * ones}, None), (3.0,)], "unused": np.ones((1, 2), np.float16)}
    found = grad(lambda p: ops.sum(p["layers"][0].a["w"] * p["layers"][1][0]))(parameters)
    assert isinstance(found["layers"][0], Pair) and found["layers"][0].b is None
    assert (found["layers"][0].a["w"].tolist(), found["layers"][1][0].item()) == ([3, 3], 4)
    assert (found["unused"].tolist(), found["unused"].dtype) == ([[0, 0]], metalloid.float16)


def test_one_tensor_in_several_roles(x):
    first, second = grad(lambda a, b: ops.sum(a * a * b * x), (0, 1))(x, x)
    assert (first.tolist(), second.tolist()) == ([2, 16, 54], [1, 8, 27])


def test_gradients_share_no_memory(x):
    cotangent = x.clone()
    _, (first, second) = vjp(lambda a, b: a + b, [x, x], [cotangent])
    first[...] = 0
    assert second.tolist() == cotangent.tolist() == [1, 2, 3]
    assert grad(ops.sum)(x).is_contiguous()


def test_vjp_of_several_outputs(x):
    outputs, [product] = vjp(lambda x: (x * x, {"a": x, "b": x > 1}), [x], [x, {"b": x, "a": x * 10}])
    assert (outputs[0].tolist(), product.tolist()) == ([1, 4, 9], [12, 28, 48])


def test_stop_gradient(x):
    assert gradient_of_sum(lambda x: stop_gradient(x * x)[::-1] * x, x) == [9, 4, 1]
    assert gradient_of_sum(lambda x: launch(SQUARE, stop_gradient(x))[0] + x, x) == [1, 1, 1]


def test_half_sums_are_kept_in_float(device):
    def many_uses(x):
        return [x] * 600

    one = metalloid.full(1, 1, metalloid.bfloat16, device)
    assert vjp(many_uses, [one], [one] * 600)[1][0].item() == 600
    assert gradient_of_sum(lambda x: x.broadcast_to((600, 1)), one) == [600]


def test_copies_between_devices_and_types(x):
    gradient = grad(lambda x: ops.sum(x.to("cpu").astype(metalloid.float64) ** 2))(x)
    assert (gradient.tolist(), gradient.dtype, gradient.device) == ([2, 4, 6], x.dtype, x.device)


def random_view(rng, shape):
    """A function that takes the same view of one of our tensors or of a NumPy array."""
    axis = int(rng.integers(len(shape))) if shape else None
    before = (slice(None),) * (axis or 0)
    kind = rng.integers(6) if shape and shape[axis] else 5
    if kind == 0:
        index = (*before, int(rng.integers(-shape[axis], shape[axis])), ...)
        return lambda a: a[index]
    if kind in (1, 2):
        step = int(rng.choice([-2, -1, 1, 2]))
        index = (*before, slice(int(rng.integers(shape[axis])), None, step))
        return lambda a: a[index]
    if kind == 3:
        order = [int(each) for each in rng.permutation(len(shape))]
        return lambda a: a.transpose(order) if isinstance(a, np.ndarray) else a.permute(order)
    return (lambda a: a.T) if kind == 4 else (lambda a: a[None])


def check_linear(function, shape, device, rng):
    """The function must be affine, and take NumPy's arrays too. Those give its Jacobian, a column at a time."""
    units = np.eye(int(np.prod(shape)), dtype=np.float32).reshape(-1, *shape)
    at_zero = function(np.zeros(shape, np.float32))
    cotangent = rng.integers(-9, 10, at_zero.shape).astype(np.float32)
    expected = [((function(unit) - at_zero) * cotangent).sum() for unit in units]
    _, [found] = vjp(function, [metalloid.zeros(shape, device=device)], [np.asarray(cotangent)])
    assert np.asarray(found).ravel().tolist() == expected


def broadcast(a, shape):
    return np.broadcast_to(a, shape) if isinstance(a, np.ndarray) else a.broadcast_to(shape)


def random_views(rng, shape, count, *, broadcasts):
    steps = []
    for _ in range(count):
        steps.append(random_view(rng, shape))
        if broadcasts and rng.random() < 0.2:
            steps[-1] = lambda a, shape=shape: broadcast(a, (2, *shape))
        shape = steps[-1](np.zeros(shape)).shape

    def apply(a):
        for step in steps:
            a = step(a)
        return a

    return apply


def test_random_chains_of_views(device, rng):
    for _ in range(40):
        views = random_views(rng, (3, 4, 2), 4, broadcasts=True)
        check_linear(lambda a, views=views: views(a).reshape(-1), (3, 4, 2), device, rng)


def test_random_assignments_through_views(device, rng):
    def copy(a):
        return a.copy() if isinstance(a, np.ndarray) else a.clone()

    for _ in range(40):
        early = random_views(rng, (4, 3), 1, broadcasts=True)
        writes = [(random_views(rng, (4, 3), 2, broadcasts=False), rng.integers(4)) for _ in range(3)]
        starts_traced = rng.random() < 0.5

        def function(a, early=early, writes=writes, starts_traced=starts_traced):
            zeros = np.zeros((4, 3), np.float32)
            b = copy(a if starts_traced else zeros if isinstance(a, np.ndarray) else metalloid.tensor(zeros, device))
            seen_early = early(b)
            for view, source in writes:
                view(b)[...] = [view(a), view(b[::-1]), a[1, 2], 5.0][source]
            return seen_early

        check_linear(function, (4, 3), device, rng)


def test_windows_that_overlap(x):
    assert gradient_of_sum(lambda x: x.as_strided((2, 2), (1, 1)), x) == [1, 2, 1]
    assert gradient_of_sum(lambda x: x[1:].as_strided((3, 2), (0, -1), 2), x) == [0, 3, 3]
    with pytest.raises(ValueError, match="as_strided has no gradient"):
        gradient_of_sum(lambda x: x[1:].as_strided((3,), (1,), 0), x)


def test_a_tensor_that_is_needed_may_be_overwritten(x):
    def f(x):
        scale = metalloid.full(3, 2.0, device=x.device)
        y = x * x
        y *= scale
        y *= x
        scale[1] = 100
        x[...] = 0
        return y + x

    assert gradient_of_sum(f, x) == [6, 24, 54]


def test_another_librarys_array_may_be_used_again():
    def f(x):
        batch, total = np.zeros(3, np.float32), 0
        for value in (1, 10):
            batch[:] = value
            total = total + ops.mul(x, batch) + scale(x, batch)
        return total

    scale = metalloid.custom_function(ops.mul, lambda primals, cotangent: (cotangent * primals[1], None))
    assert gradient_of_sum(f, np.ones(3, np.float32)) == [22, 22, 22]


def test_what_has_no_gradient_says_so(x):
    library = metalloid.compile_shader(SHADERS)

    def in_place(x):
        y = metalloid.empty(3, device=x.device)
        library.twice(y, x)
        return y

    def encoded(x):
        y = metalloid.empty(3, device=x.device)
        ops.plan("neg", [x]).encode([x], [y])
        return y

    for function, message in [
        (lambda x: launch(SQUARE, x)[0], "the kernel 'square' has no gradient"),
        (lambda x: launch(SQUARE, x, dtype=np.int32)[0] * 0.5, "the kernel 'square' has no gradient"),
        (metalloid.custom_function(lambda x: launch(SQUARE, x)[0]), "the kernel 'square' has no gradient"),
        (in_place, "the kernel 'twice' has no gradient"),
        (encoded, "the kernel 'neg/"),
        (lambda x: x.view(np.int32).view(np.float32), "view has no gradient"),
        (lambda x: x.astype(np.complex64).astype(np.float32), "complex64"),
    ]:
        with pytest.raises(ValueError, match=message):
            gradient_of_sum(function, x)
        # Where no gradient has to pass, all is well.
        _, gradient = value_and_grad(lambda x, f=function: (ops.sum(x), f(x)))(x)
        assert gradient.tolist() == [1, 1, 1]
    assert gradient_of_sum(lambda x: ops.gather(x, 0, launch(SQUARE, x[:1], dtype=np.int32)[0]), x) == [0, 1, 0]


def test_a_custom_function_of_a_shader(x):
    library = metalloid.compile_shader(SHADERS)

    def twice(x):
        y = metalloid.zeros(3, device=x.device)
        library.twice(y, x)
        return y

    function = metalloid.custom_function(twice, lambda _, cotangent: twice(cotangent))
    assert gradient_of_sum(lambda x: function(function(x))[1:] * x[1:], x) == [0, 16, 24]


def test_a_custom_function_that_returns_its_input(x):
    reverse = metalloid.custom_function(lambda x: (x, x), lambda _, cotangents: -cotangents[0] + 10 * cotangents[1])
    assert gradient_of_sum(lambda x: reverse(x)[0] + 3 * x, x) == [2, 2, 2]


def test_a_custom_function_of_trees_and_numpy(x):
    @metalloid.custom_function
    def function(arrays, factor):
        return {"y": np.asarray(arrays["a"]) * factor, "note": "text"}

    @function.vjp
    def _(primals, cotangents, outputs):
        assert outputs["y"].tolist() == [3, 6, 9] and outputs["note"] == "text"
        return {"b": None, "a": np.asarray(cotangents["y"]) * primals[1]}, None

    assert gradient_of_sum(lambda x: function({"a": x, "b": x}, 3)["y"], x) == [3, 3, 3]


def test_a_custom_function_hides_nothing(x):
    def overwrite(a):
        a[0] = 0
        return a * 1

    def closes_over(x):
        return metalloid.custom_function(lambda a: a * x[::-1], lambda _, cotangent: cotangent)(x)

    def spoils(x):
        constant = stop_gradient(x).clone()
        y = x * constant
        metalloid.custom_function(overwrite, lambda _, cotangent: cotangent)(constant)
        return y

    by_keyword = metalloid.custom_function(lambda a, b: a * b, lambda _, cotangent: cotangent)
    for function, message in [
        (closes_over, "only for its positional arguments"),
        (lambda x: by_keyword(x, b=x * 2), "only for its positional arguments"),
        (lambda x: metalloid.custom_function(overwrite, lambda _, cotangent: cotangent)(x * 1), "writes to its arg"),
        (spoils, "the gradient of mul needs a tensor"),
        (metalloid.custom_function(lambda a: a * 1, lambda _, cotangent: cotangent[1:]), r"returned the shape \(2,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            gradient_of_sum(function, x)


def test_nested_gradients_are_right_or_refused(x):
    def cube(x):
        y = x * x
        y[1:] *= x[1:]
        return ops.sum(y)

    assert gradient_of_sum(grad(cube), x) == [2, 12, 18]
    assert gradient_of_sum(lambda x: x * grad(lambda y: ops.sum(x * y * y))(x), x) == [6, 24, 54]
    of_ops = metalloid.custom_function(lambda x: launch(SQUARE, x)[0], lambda x, cotangent: 2 * x * cotangent)
    assert gradient_of_sum(grad(lambda x: ops.sum(of_ops(x) * x)), x) == [6, 12, 18]
    with pytest.raises(ValueError, match="the kernel 'square_vjp' has no gradient"):
        gradient_of_sum(grad(lambda x: ops.sum(custom_square([x])[0])), x)
    with pytest.raises(ValueError, match="'mish': there is no second derivative"):
        gradient_of_sum(grad(lambda x: ops.sum(ops.mish(x))), x)


def test_fusion_on_either_side(x):
    def f(x):
        y = ops.exp(x * 0) * x * x
        y *= custom_square([x + 0])[0]
        y[0] = x[1]
        return ops.sum(y * stop_gradient(x * 2))

    for gradient in [
        grad(f),
        grad(metalloid.fuse(f)),
        metalloid.fuse(grad(f)),
        metalloid.fuse(grad(metalloid.fuse(f))),
    ]:
        assert gradient(x).tolist() == [0, 130, 648]


def test_the_tape_holds_only_what_it_will_read(device):
    x = metalloid.zeros(1 << 18, device=device)

    def held():
        metalloid.synchronize()
        return (x.device.memory_in_use - before) // x.nbytes

    def f(y):
        for _ in range(20):
            y = y * 1.5 + 1
            ops.sin(ops.exp(y * 0))  # Nothing uses it.
        counts.append(held())
        y = probe(y)
        for _ in range(20):
            y = ops.tanh(y)
        counts.append(held())
        return ops.sum(y)

    counts = []
    probe = metalloid.custom_function(lambda y: y, lambda _, cotangent: counts.append(held()) or cotangent)
    gc.collect()
    metalloid.synchronize()
    before = x.device.memory_in_use
    gradient = grad(f)(x)
    assert counts[0] <= 3 and 20 <= counts[1] <= 22 and counts[2] <= 4, counts
    assert held() == 1 and gradient.shape == x.shape


def test_a_failure_leaves_nothing_behind(x):
    class Rule:
        def __call__(self, primal, cotangent):
            raise KeyError("from the rule")

    rule = Rule()
    with pytest.raises(KeyError, match="from the rule"):
        gradient_of_sum(metalloid.custom_function(lambda x: x, rule), x)
    watcher = weakref.ref(rule)
    del rule
    gc.collect()
    assert watcher() is None and gradient_of_sum(lambda x: x * x, x) == [2, 4, 6]


def test_a_chain_longer_than_the_stack_is_deep(x):
    def chain(x):
        for _ in range(100_000):
            x = x.flip(0)
        return x

    assert gradient_of_sum(lambda x: chain(x)[0], x) == [1, 0, 0]
    assert gradient_of_sum(lambda x: stop_gradient(chain(x)), x) == [0, 0, 0]


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, r"one element, but its shape is \(3,\)", lambda x: grad(lambda x: x)(x)),
        (ValueError, "floating type for output 0", lambda x: grad(lambda x: x[0] > 0)(x)),
        (TypeError, "not float", lambda x: grad(lambda x: x[0].item())(x)),
        (TypeError, "not tuple", lambda x: grad(lambda x: (x[0], x))(x)),
        (TypeError, r"argument 0\['n'\] must have a floating type", lambda x: grad(len)({"n": np.arange(2)})),
        (TypeError, r"argument 0\[0\] must be an array", lambda x: grad(len)(["text"])),
        (ValueError, "argnums has 1", lambda x: grad(ops.sum, 1)(x)),
        (ValueError, "named twice", lambda x: grad(ops.sum, (0, 0))),
        (ValueError, "no such keyword", lambda x: grad(ops.sum, argnames="w")(x)),
        (TypeError, "fun must be callable", lambda x: grad(x)),
        (TypeError, "primals must be a list", lambda x: vjp(ops.neg, x, [x])),
        (ValueError, "one cotangent for each output", lambda x: vjp(ops.neg, [x], [x, x])),
        (ValueError, r"cotangent 0 has shape \(2,\)", lambda x: vjp(ops.neg, [x], [x[1:]])),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake(metalloid.tensor([1.0, 2.0, 3.0]))


def test_the_example_learns(python, root, device):
    losses = [float(line.split()[-1]) for line in python(root / "examples/train.py", device).splitlines()]
    assert losses[0] > 0.5 and losses[-1] < 0.05
