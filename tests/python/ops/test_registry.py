"""The registry itself, through ops that the tests define."""

import itertools
import threading

import metalloid
import numpy as np
import pytest
from metalloid import ops

SCALE = """
kernel void scale(const device float* x, device float* y, constant float& by, constant int& size,
                  uint i [[thread_position_in_grid]]) {
  if (int(i) < size) y[i] = x[i] * by;
}
"""
_numbers = itertools.count()


def plan_scale(planner):
    x = planner.contiguous(planner.input(0))
    threads = planner.setting("threadgroup", 64, [32, 64, 128])
    arguments = [x, planner.output(0), float(planner.problem.attributes["by"]), x.size]
    planner.launch(SCALE, "scale", arguments, groups=-(-x.size // threads), threadgroup=threads)


def same_shape(problem):
    if problem.inputs[0].dtype != metalloid.float32:
        raise TypeError("only float32 can be scaled")
    return [ops.Layout(problem.inputs[0].shape, metalloid.float32)]


@pytest.fixture
def scale():
    """A new op, which multiplies by an attribute."""
    function = ops.register_op(f"test_scale_{next(_numbers)}", ["x"], same_shape, {"by": 2.0})
    ops.register_variant(function.__name__, "plain")(plan_scale)
    return function


@pytest.fixture
def values(rng):
    return rng.standard_normal((5, 41), np.float32)


def test_a_registered_op_runs_on_any_view(scale, values, device):
    x = metalloid.tensor(values, device)
    assert scale.__name__ in ops.names()
    np.testing.assert_array_equal(scale(x), values * 2)
    np.testing.assert_array_equal(scale(x.T, by=3), values.T * 3)
    np.testing.assert_array_equal(scale(x[::-1, 1::2]), values[::-1, 1::2] * 2)
    assert scale(x[:0]).shape == (0, 41)


def test_a_plan_describes_its_launch_and_takes_overrides(scale, device):
    layout = ops.Layout((10, 100), "float32")
    plan = ops.plan(scale.__name__, [layout], device=device)
    assert (plan.variant, plan.settings, plan.choices) == ("plain", {"threadgroup": 64}, {"threadgroup": [32, 64, 128]})
    assert plan.kernels == [ops.PlannedKernel("scale", (16, 1, 1), (64, 1, 1))]
    assert plan.outputs == [ops.Layout((10, 100), metalloid.float32, (100, 1))]
    assert plan.scratch_bytes == 0
    changed = ops.plan(scale.__name__, [layout], device=device, settings={"threadgroup": 128})
    assert changed.kernels == [ops.PlannedKernel("scale", (8, 1, 1), (128, 1, 1))]
    assert ops.plan(scale.__name__, [ops.Layout((10, 100), "float32", (1, 10))], device=device).scratch_bytes == 4000


def test_a_plan_encodes_into_the_callers_arrays(scale, values, device):
    x = metalloid.tensor(values, device).clone()
    plan = ops.plan(scale.__name__, [x], {"by": 4.0})
    memory = metalloid.zeros((values.size + 2,), "float32", device)
    plan.encode([x], [memory[1:-1].reshape(5, 41)], stream=x.device.create_stream())
    np.testing.assert_array_equal(memory, np.pad(values.ravel() * 4, 1))
    with pytest.raises(ValueError, match=r"expected Layout\(shape=\(5, 41\).*for outputs\[0\].*\(41, 5\)"):
        plan.encode([x], [x.T])


def test_an_output_may_overlap_an_input(scale, rng, device):
    values = rng.standard_normal(5001, np.float32)
    memory = metalloid.tensor(values, device).clone()
    ops.plan(scale.__name__, [memory[:-1]]).encode([memory[:-1]], [memory[1:]])
    np.testing.assert_array_equal(np.asarray(memory)[1:], values[:-1] * 2)


def test_a_new_variant_is_preferred_where_it_suits(scale, values):
    name = scale.__name__
    scale(values)

    @ops.register_variant(
        name, "zero", supports=lambda p: p.attributes["by"] == 0, suits=lambda p: p.inputs[0].shape[0] > 1
    )
    def zero(planner):
        planner.fill(planner.output(0), 0)

    assert ops.variants(name) == ["zero", "plain"]
    assert ops.variants(name, [values]) == ["plain"]
    assert ops.plan(name, [values], {"by": 0}).variant == "zero"
    assert ops.plan(name, [values[:1]], {"by": 0}).variant == "plain"
    with (
        ops.options(variant="zero"),
        pytest.raises(ValueError, match=r"'zero' does not support this call; \[plain\] do"),
    ):
        scale(values)


def test_a_plan_can_call_another_op(scale, values, device):
    twice = ops.register_op(f"{scale.__name__}_twice", ["x"], same_shape)

    @ops.register_variant(twice.__name__, "composed")
    def composed(planner):
        [once] = planner.call(scale.__name__, [planner.input(0)], {"by": 0.5})
        planner.call(scale.__name__, [once], {"by": 8.0}, [planner.output(0)])

    np.testing.assert_array_equal(twice(metalloid.tensor(values, device)), values * 4)


def test_the_profiler_names_the_op_and_the_variant(scale, values, device):
    x = metalloid.tensor(values, device)
    with metalloid.profile() as records, ops.options(settings={"threadgroup": 32}):
        scale(x)
    [record] = [each for each in records if each.kind == "kernel"]
    assert (record.name, record.op, record.variant, record.threadgroup) == (
        "scale",
        scale.__name__,
        "plain",
        (32, 1, 1),
    )


def test_options_belong_to_their_thread(scale, values):
    results = []
    with ops.options(variant="missing"):
        thread = threading.Thread(target=lambda: results.append(scale(values)))
        thread.start()
        thread.join()
    np.testing.assert_array_equal(results[0], values * 2)


def test_the_checker_sees_an_ops_kernels(scale, values):
    @ops.register_variant(scale.__name__, "overrun")
    def overrun(planner):
        planner.launch(SCALE, "scale", [planner.input(0), planner.output(0), 1.0, 256], groups=4, threadgroup=64)

    with metalloid.check(), pytest.raises(metalloid.CheckError, match="bounds"):
        scale(values)


def test_mistakes_are_named(scale, values):
    name = scale.__name__
    for action, error, message in [
        (lambda: ops.call("test_scael_0", [values]), ValueError, "no op named 'test_scael_0'"),
        (lambda: scale(values, values), ValueError, f"{name}: expected at most 1 inputs, but got 2"),
        (lambda: scale(), ValueError, f"{name}: expected a tensor for x, but got none"),
        (lambda: scale(1.0), ValueError, f"{name}: expected a tensor for x, but got a number"),
        (lambda: scale("x"), TypeError, "must be an array or a number"),
        (lambda: scale(values, times=2), ValueError, r"no attribute 'times'; it has \[by\]"),
        (lambda: scale(values.astype(np.int32)), TypeError, "only float32"),
        (lambda: ops.plan(name, [values], variant="fast"), ValueError, r"no variant 'fast'; it has \[plain\]"),
        (lambda: ops.plan(name, [values], settings={"threadgroup": 7}), ValueError, r"one of \[32, 64, 128\].*got 7"),
        (lambda: ops.plan(name, [values], settings={"tile": 8}), ValueError, "no setting 'tile'"),
        (lambda: ops.register_op(name, ["x"], same_shape), ValueError, "already an op named"),
    ]:
        with pytest.raises(error, match=message):
            action()


def test_a_plan_cannot_reach_outside_its_memory_or_outlive_its_call(scale, values):
    kept = []

    @ops.register_variant(scale.__name__, "wild")
    def wild(planner):
        kept.append(planner)
        planner.fill(planner.output(0).view((values.size,), offset=1), 0)

    with pytest.raises(ValueError, match="reaches outside its memory"):
        scale(values)
    with pytest.raises(ValueError, match="only while"):
        kept[0].input(0)


def with_variant(scale, function):
    ops.register_variant(scale.__name__, "new")(function)
    return scale


def launching(arguments, threadgroup=64):
    def plan(planner):
        operands = arguments(planner.input(0), planner.output(0))
        planner.launch(SCALE, "scale", operands, groups=4, threadgroup=threadgroup)

    return plan


@pytest.mark.parametrize("by", [3, 3.0, np.float64(3), np.int64(3), np.array([3], np.float32)], ids=repr)
def test_a_number_gets_the_type_that_the_kernel_declares(scale, values, by):
    with_variant(scale, launching(lambda x, y: [x, y, by, np.int64(x.size)]))
    np.testing.assert_array_equal(scale(values), values * 3)


def test_a_called_op_may_write_over_its_input(scale, rng, device):
    def plan(planner):
        out = planner.output(0)
        planner.copy(out, planner.input(0))
        planner.call("mm", [out, out], outputs=[out])

    square = rng.integers(-3, 4, (100, 100)).astype(np.float32)
    np.testing.assert_array_equal(with_variant(scale, plan)(metalloid.tensor(square, device)), square @ square)


def test_a_variants_mistakes_name_the_op(scale, values):
    def takes_halves(planner):
        launching(lambda x, y: [planner.contiguous(x, "float16"), y, 1, x.size])(planner)

    for plan, error, message in [
        (lambda planner: None, ValueError, "no step of the variant 'new' writes output 0"),
        (lambda planner: planner.call("neg", [planner.input(0)]), ValueError, "writes output 0"),
        (lambda p: p.call("neg", [p.output(0)], outputs=[p.input(0)]), ValueError, "cannot write to an input"),
        (lambda planner: planner.call("neg", [values]), TypeError, "must be an operand"),
        (launching(lambda x, y: [x, y]), ValueError, "in the variant 'new', argument 'by' .* is not bound"),
        (launching(lambda x, y: [x, y, 1, x.size], 4096), ValueError, "over the limit"),
        (launching(lambda x, y: [x, y, 1, 0.5]), TypeError, r"arguments\[3\]"),
        (launching(lambda x, y: [x, 1, 1, 1]), TypeError, r"arguments\[1\] must be an operand"),
        (takes_halves, TypeError, "float16 array, but the kernel takes float"),
    ]:
        with pytest.raises(error, match=f"^{scale.__name__}: .*{message}"):
            with_variant(scale, plan)(values)


def test_a_kernel_that_does_not_compile_names_the_op(scale, values):
    with_variant(scale, lambda planner: planner.launch("kernel void k() { oops; }", "k", [], groups=1, threadgroup=1))
    with pytest.raises(metalloid.CompileError, match=f"{scale.__name__}.metal:1:.*oops"):
        scale(values)


def test_mistakes_in_a_definition_are_named(scale, values):
    name = f"{scale.__name__}_bad"
    with pytest.raises(ValueError, match=f"{name}_bare: the op has no variants"):
        ops.register_op(f"{name}_bare", ["x"], same_shape)(values)
    for action, message in [
        (lambda: ops.register_op(3, ["x"], same_shape), "name must be a str"),
        (lambda: ops.register_op(name, [1], same_shape), "an input's name must be a str"),
        (lambda: ops.register_op(name, "x", same_shape), "inputs must be a list of names"),
        (lambda: ops.register_op(name, ["x"], same_shape, ["by"]), "attributes must be a dict"),
        (lambda: ops.register_op(name, ["x"], lambda problem: [(4,)])(values), f"{name}: .* must be a Layout"),
        (lambda: ops.register_variant(scale, "plain"), "op must be an op's name, not function"),
        (lambda: ops.register_variant(name, "plain")(None), "a variant must be a function"),
        (lambda: ops.plan("relu", ops.Layout((4,), "float32")), "inputs must be a list"),
        (lambda: ops.plan("relu", [values], settings=128), "settings must be a dict"),
    ]:
        with pytest.raises(TypeError, match=message):
            action()


def test_a_default_type_may_be_given_by_name(scale, values):
    seen = []

    def infer(problem):
        seen.append(problem.attributes["dtype"])
        return same_shape(problem)

    name = ops.register_op(f"{scale.__name__}_typed", ["x"], infer, {"dtype": "float32"}).__name__
    ops.variants(name, [values])
    assert seen[0] is metalloid.float32
