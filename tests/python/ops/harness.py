"""Compares ops with PyTorch: every variant that supports a call, into poisoned and guarded outputs."""

import dataclasses
import math
from unittest import mock

import metalloid
import numpy as np
import pytest
from metalloid import _core, ops
from metalloid.ops._call import Options

torch = pytest.importorskip("torch")

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
SPECIALS = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]
POISON = 0x7B
GUARD_BYTES = 64

# The pairs (op, variant) that have been compared, and have passed the checker. test_coverage.py reads them.
checked_variants = set()

_call_op = _core.call_op


def random(rng, shape, dtype=torch.float32, *, scale=1.0, specials=False):
    """Normal values times `scale`, or small integers. With `specials`, about one in eight is a special value."""
    if dtype == torch.bool:
        return torch.from_numpy(np.asarray(rng.random(shape) < 0.5))
    if not dtype.is_floating_point:
        return torch.from_numpy(np.asarray(rng.integers(-9 if dtype.is_signed else 0, 10, shape))).to(dtype)
    values = np.asarray(rng.standard_normal(shape) * scale)
    if specials:
        limits = torch.finfo(dtype)
        choices = [*SPECIALS, limits.max, limits.min, limits.tiny]
        values = np.where(rng.random(shape) < 0.125, rng.choice(choices, shape), values)
    return torch.from_numpy(values).to(dtype)


def scattered(rng, tensor):
    """The same values with the axes in a random order in memory, gaps in some of them, and an odd start."""
    strides = [0] * tensor.ndim
    step = int(rng.integers(1, 3))
    for axis in rng.permutation(tensor.ndim):
        strides[axis] = step
        step *= max(tensor.shape[axis], 1) + int(rng.integers(0, 2))
    return _placed(tensor, strides, step)


def misaligned(tensor):
    """The same values, row-major, one element past an aligned address."""
    return _placed(tensor, tensor.contiguous().stride(), tensor.numel())


def _placed(tensor, strides, span):
    memory = torch.full((span + 1,), math.nan if tensor.is_floating_point() else 1, dtype=tensor.dtype)
    return memory.as_strided(tensor.shape, strides, 1).copy_(tensor)


def _map(tree, function):
    if isinstance(tree, dict):
        return {key: _map(value, function) for key, value in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(_map(value, function) for value in tree)
    return function(tree) if isinstance(tree, torch.Tensor) else tree


def to_device(tree, device):
    """Each PyTorch tensor as one of ours, with the same strides and alignment."""

    def move(tensor):
        if tensor.numel() == 0:
            return metalloid.empty(tuple(tensor.shape), tensor.dtype, device)
        memory = torch.empty(0, dtype=tensor.dtype).set_(tensor.detach().untyped_storage())
        return metalloid.tensor(memory, device).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    return _map(tree, move)


def to_torch(tensor):
    return torch.from_dlpack(tensor.to("cpu").clone())


def _as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def assert_close(ours, exact, dtype=None, *, ulps=8, scale=0.0, label=""):
    """`ours` must be `exact`, rounded once to `dtype`, but for `ulps` of float (or float64) of |exact| + `scale`."""
    dtype = dtype or exact.dtype
    got = to_torch(ours)
    assert (got.dtype, got.shape) == (dtype, exact.shape), label
    if dtype == torch.bool:
        wrong = got.view(torch.uint8) != exact.to(torch.uint8)
    elif not dtype.is_floating_point:
        wrong = got != exact.to(dtype)
    else:
        limits = torch.finfo(dtype)
        working = torch.finfo(torch.promote_types(dtype, torch.float32))
        wide, exact = got.double(), exact.double()
        rounding = limits.eps / 2 * exact.abs().clamp(min=limits.tiny)
        allowed = rounding + ulps * working.eps * (exact.abs() + scale + working.tiny)
        is_near = ((wide - exact).abs() <= allowed) & exact.isfinite()
        wrong = ~(is_near | (got == exact.to(dtype)) | (got.isnan() & exact.isnan()))
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        pytest.fail(f"{label}: {int(wrong.sum())} are wrong; at {first}, {got[first].item()} for {exact[first].item()}")


def _run_guarded(name, inputs, attributes, options):
    """What `call_op` does, but an element that is not written shows, and so does a write past an output."""
    arrays = [metalloid.tensor(each) for each in inputs if hasattr(each, "__dlpack__")]
    device = arrays[0].device if arrays else "cpu"
    plan = _core.plan_op(name, inputs, attributes, device, options)
    blocks, outputs = [], []
    for layout in plan.outputs:
        size = metalloid.empty((), layout.dtype, "cpu").nbytes * math.prod(layout.shape)
        blocks.append(metalloid.full((size + 2 * GUARD_BYTES,), POISON, metalloid.uint8, device))
        elements = blocks[-1][GUARD_BYTES:].view(layout.dtype)
        outputs.append(elements.as_strided(layout.shape, layout.strides))
    plan.encode(arrays, outputs)
    for block in blocks:
        guards = np.asarray(block)
        assert (guards[:GUARD_BYTES] == POISON).all() and (guards[-GUARD_BYTES:] == POISON).all(), f"{plan} overran"
    return outputs


def _trials(name, inputs, attributes, options, device, checked, thorough):
    """The options with which to run one call of an op, each with whether the checker should see it."""
    is_cpu = str(device) == "cpu"
    base = options or Options()
    for form in [{}, {"gpu": 1}] if is_cpu and checked else [{}]:
        formed = dataclasses.replace(base, settings=base.settings | form)
        supported = _core.supported_variants(name, inputs, attributes, device, formed)
        for variant in [each for each in supported if base.variant in (None, each)]:
            forced = dataclasses.replace(formed, variant=variant)
            yield forced, checked and is_cpu
            if not thorough or (is_cpu and not form):
                continue
            plan = _core.plan_op(name, inputs, attributes, device, forced)
            changes = [{"wide": 1}]
            for setting, values in plan.choices.items():
                tried = {min(values), max(values)} if is_cpu else set(values)
                changes += [{setting: value} for value in sorted(tried - {plan.settings[setting]})]
            for change in changes:
                yield dataclasses.replace(forced, settings=forced.settings | change), False


def each_variant(ours, args, kwargs, device, *, checked=False, thorough=False):
    """Yields a label and the result of `ours`: as it is, and then with each op that it calls varied in turn."""
    calls = []

    def note(*call):
        calls.append(call)
        return _call_op(*call)

    with mock.patch.object(_core, "call_op", note):
        result = ours(*args, **kwargs)
    yield "as it is", result

    for position, call in enumerate(calls):
        for options, is_checked in _trials(*call, device, checked or thorough, thorough):
            positions = iter(range(len(calls)))

            def vary(name, inputs, attributes, given, at=position, seen=positions, options=options, check=is_checked):
                if next(seen, None) != at:
                    return _call_op(name, inputs, attributes, given)
                if check:
                    with metalloid.check(strict=True):
                        _call_op(name, inputs, attributes, options)
                return _run_guarded(name, inputs, attributes, options)

            with mock.patch.object(_core, "call_op", vary):
                result = ours(*args, **kwargs)
            yield f"{call[0]}/{options.variant} {options.settings}", result
            if is_checked:
                checked_variants.add((call[0], options.variant))


def compare(ours, theirs, *args, device, checked=False, thorough=False, ulps=8, scale=0.0, upcast=True, **kwargs):
    """Calls both with these arguments, which hold PyTorch's tensors on the CPU. See `assert_close` for the bound.

    `theirs` runs once for the results' types, and again in float64 for their values, unless `upcast` is false.
    `checked` adds, on the CPU, each variant's form for a GPU, and the checker on both forms. `thorough` also adds
    64-bit indices and other values of each setting. Each of those is a kernel to compile, so keep such cases few.
    """
    exact = typed = _as_list(theirs(*args, **kwargs))
    if upcast:
        wide_args, wide_kwargs = _map((args, kwargs), lambda t: t.double() if t.is_floating_point() else t)
        if getattr(wide_kwargs.get("dtype"), "is_floating_point", False):
            wide_kwargs["dtype"] = torch.float64
        exact = _as_list(theirs(*wide_args, **wide_kwargs))
    our_args, our_kwargs = to_device((args, kwargs), device)
    for label, result in each_variant(ours, our_args, our_kwargs, device, checked=checked, thorough=thorough):
        for index, (got, value, sample) in enumerate(zip(_as_list(result), exact, typed, strict=True)):
            assert_close(got, value, sample.dtype, ulps=ulps, scale=scale, label=f"{label}, result {index}")


def builtin_variants():
    return {(op, variant) for op in BUILTIN_OPS for variant in _BUILTIN_VARIANTS[op]}


# Taken while the tests are collected, before any of them registers its own.
BUILTIN_OPS = ops.names()
_BUILTIN_VARIANTS = {op: ops.variants(op) for op in BUILTIN_OPS}
