"""A server hands an op whatever bytes and shapes it is sent. Each call must be refused, or stay within its arrays."""

import contextlib
import math
import threading

import metalloid
import numpy as np
import pytest
from metalloid import _core
from metalloid.ops._call import Options

F, H, D, L, N, B, Q, W = "float32", "float16", "float64", "int64", "int32", "bool", "int8", "uint32"
# The launches for the CPU and for a GPU. The checker runs both.
FORMS = [{}, {"gpu": 1}]
IMAGES = (F, 2, 3, 6, 7)
GROUPED = [(W, 5, 16), (F, 5, 2), (F, 5, 2)]
QUANTISED = {"bits": 4, "group_size": 64}
POOLED = {"axes": 2, "input_size": [2, 3, 6, 7], "kernel_size": [2, 2], "stride": [2, 2]}

# An op, its inputs as a type and a shape, and its attributes. In these, an address or a loop depends on the data.
INDEXING = [
    ("gather", [(F, 5, 7), (L, 5, 40)], {"dim": 1}),
    ("index_select", [(F, 5, 12), (N, 40)], {"dim": 0}),
    ("embedding", [(L, 3, 40), (H, 5, 64)], {}),
    ("one_hot", [(L, 40)], {"num_classes": 5}),
    ("scatter", [(F, 5, 7), (L, 5, 40), (F, 5, 40)], {"dim": 1}),
    ("roi_pool", [IMAGES, (F, 40, 5)], {"output_size": [2, 3]}),
    ("roi_align", [IMAGES, (F, 40, 5)], {"output_size": [2, 3], "aligned": True}),
]
OTHERS = [
    ("scatter_add", [(B, 5, 7), (N, 40, 7), (B, 40, 7)], {"dim": 0}),
    ("scatter_reduce", [(Q, 5, 7), (L, 5, 40), (Q, 5, 40)], {"dim": 1, "reduce": "mean", "include_self": False}),
    ("index_add", [(L, 5, 7), (L, 40), (L, 40, 7)], {"dim": 0}),
    ("roi_align", [IMAGES, (H, 40, 5)], {"output_size": [2, 3], "sampling_ratio": 2, "spatial_scale": 1e30}),
    ("roi_backward", [(F, 40, 3, 2, 4), (F, 40, 5)], {"input_size": IMAGES[1:]}),
    ("roi_backward", [(F, 40, 3, 2, 4), (F, 40, 5), IMAGES], {"input_size": IMAGES[1:]}),
    ("pool_backward", [(F, 2, 3, 3, 3), (L, 2, 3, 3, 3)], POOLED),
    ("rope", [(F, 2, 3, 5, 8), (L, 2), (F, 4)], {}),
    ("quantize_per_channel", [(F, 5, 40), (F, 5), (N, 5)], {"axis": 0, "dtype": metalloid.int8}),
    ("dequantize_per_channel", [(Q, 5, 40), (F, 40), (N, 40)], {"axis": 1}),
    ("quantize", [(F, 5, 128)], QUANTISED),
    ("dequantize", GROUPED, QUANTISED),
    ("quantized_matmul", [(F, 3, 128), *GROUPED], QUANTISED),
    ("sort", [(B, 3, 70)], {}),
    ("sort", [(H, 2, 5000)], {}),
    ("topk", [(F, 2, 5000)], {"k": 9}),
    ("topk", [(L, 3, 70)], {"k": 9}),
    ("max", [(F, 5, 70)], {"dim": 1}),
    ("max_pool2d", [IMAGES], {"kernel_size": [3, 2], "padding": [1, 1], "ceil_mode": True, "return_indices": True}),
    ("svd", [(F, 3, 7, 5)], {}),
    ("svdvals", [(D, 6, 9)], {}),
    ("where", [(B, 5, 40), (F, 5, 40), (F, 40)], {}),
    ("remainder", [(L, 5, 40), (L, 40)], {}),
    ("sin", [(F, 300)], {}),
    ("pow", [(D, 300), (D, 300)], {}),
    ("scaled_dot_product_attention", [(F, 2, 3, 5, 8), (F, 2, 3, 7, 8), (F, 2, 3, 7, 8), (B, 5, 7)], {}),
]
# In these, only the shapes matter.
SHAPED = [
    ("gemm", [(F, 5, 7), (F, 7, 3), (F, 5, 3), (F, 3)], {}),
    ("baddbmm", [(F, 2, 5, 3), (F, 2, 5, 7), (F, 2, 7, 3)], {}),
    ("addmv", [(F, 5), (F, 5, 7), (F, 7)], {}),
    ("linear", [(F, 2, 5, 7), (F, 3, 7), (F, 3)], {}),
    ("conv2d", [IMAGES, (F, 4, 3, 3, 3), (F, 4)], {"padding": [1, 1]}),
    ("conv_transpose2d", [IMAGES, (F, 3, 4, 2, 2), (F, 4)], {"stride": [2, 2]}),
    ("conv_input_gradient", [(F, 2, 4, 4, 5), (F, 4, 3, 3, 3)], {"input_size": IMAGES[1:]}),
    ("conv_weight_gradient", [IMAGES, (F, 2, 4, 4, 5)], {"weight_size": [4, 3, 3, 3]}),
    ("batch_norm", [IMAGES, (F, 3), (F, 3), (F, 3), (F, 3)], {}),
    ("instance_norm", [IMAGES, (F, 3), (F, 3), (F, 3), (F, 3)], {}),
    ("group_norm", [(F, 2, 6, 5), (F, 6), (F, 6)], {"num_groups": 2}),
    ("layer_norm", [(F, 5, 7), (F, 7), (F, 7)], {"normalized_shape": [7]}),
    ("local_response_norm", [IMAGES], {"size": 5}),
    ("prelu", [IMAGES, (F, 3)], {}),
    ("adaptive_avg_pool2d", [IMAGES], {"output_size": [4, 9]}),
    ("pad", [IMAGES], {"pad": [5, 5, -1, 4], "mode": "reflect"}),
    ("pad", [IMAGES], {"pad": [3, -3, 2, 5], "mode": "circular"}),
    ("cat", [(F, 5, 7), (F, 5, 3)], {"dim": 1}),
    ("split", [(F, 5, 7)], {"split_sizes": [3, 4], "dim": 1}),
]


def cases(table, marks=()):
    return [pytest.param(*case, id=case[0], marks=marks) for case in table]


def extremes(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        large = [min(2.0**power, float(limits.max)) for power in (24, 31, 32, 63, 64, 1000)]
        return np.array([math.nan, math.inf, -math.inf, limits.tiny, *large, *(-each for each in large)], dtype)
    # These wrap to small numbers if they are cut to 32 bits, or multiplied there.
    wrapping = np.array([-1, 5, 7, 2**30, 2**31, 2**32, 2**32 + 1, -(2**32), 2**62]).astype(dtype)
    return np.concatenate([wrapping, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)])


def hostile(rng, name, shape, finite=False):
    """A mix of random bits, extremes and small numbers. A bool is any byte."""
    dtype = np.dtype(np.uint8 if name == B else name)
    bits = np.frombuffer(rng.bytes(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)
    choices = [bits, rng.choice(extremes(dtype), shape), rng.integers(0, 2, shape).astype(dtype)]
    values = np.asarray(np.choose(rng.choice(3, shape, p=[0.25, 0.25, 0.5]), choices))
    if finite:
        values = np.asarray(np.nan_to_num(values))
    return metalloid.tensor(values, "cpu").clone().view(metalloid.bool_ if name == B else getattr(metalloid, name))


def run_checked(op, inputs, attributes, options):
    # The kernels may find a bad index, or a matrix that has no SVD. A CheckError takes the place of either.
    with metalloid.check(), contextlib.suppress(IndexError, ValueError):
        _core.call_op(op, inputs, attributes, options)[0].synchronize()


def other_shapes(shapes):
    """Each input alone with an axis changed, lost or gained; then each extent changed wherever it appears."""
    for position, shape in enumerate(shapes):
        changed = [shape[1:], shape[:-1], (2, *shape), (*shape, 1)]
        for axis, extent in enumerate(shape):
            changed += [(*shape[:axis], other, *shape[axis + 1 :]) for other in {0, 1, extent - 1, extent + 1}]
        yield from ([*shapes[:position], other, *shapes[position + 1 :]] for other in changed)
    for extent in sorted({extent for shape in shapes for extent in shape}):
        for other in (0, 1):
            yield [tuple(other if each == extent else each for each in shape) for shape in shapes]


@pytest.mark.parametrize(("op", "inputs", "attributes"), cases(INDEXING) + cases(OTHERS, pytest.mark.slow))
def test_any_bytes(op, inputs, attributes):
    rng = np.random.default_rng(0)
    for trial in range(6):
        arrays = [hostile(rng, name, shape, finite=trial % 2 == 1) for name, *shape in inputs]
        for form in FORMS:
            variants = _core.supported_variants(op, arrays, attributes, "cpu", Options(settings=form))
            assert variants
            for variant in variants:
                run_checked(op, arrays, attributes, Options(variant=variant, settings=form))


@pytest.mark.slow
@pytest.mark.parametrize(("op", "inputs", "attributes"), cases(INDEXING + OTHERS + SHAPED))
def test_any_shapes(op, inputs, attributes):
    rng = np.random.default_rng(0)
    runs = 0
    usual = [each[1:] for each in inputs]
    for shapes in [usual, *other_shapes(usual)]:
        arrays = [hostile(rng, name, shape) for (name, *_), shape in zip(inputs, shapes, strict=True)]
        if op == "pad":
            arrays.append(0)
        try:
            _core.plan_op(op, arrays, attributes, "cpu", None)
        except (ValueError, IndexError):
            continue
        runs += 1
        for form in FORMS:
            run_checked(op, arrays, attributes, Options(settings=form))
    assert runs > 0


def test_a_sort_stays_within_its_outputs_while_its_input_changes():
    """A client can do that through shared memory. The radix sort reads each element twice: to count and to move it."""
    length = 200_000
    data = np.zeros(length, np.uint8)
    values, indices = np.full(3 * length, 7, np.uint8), np.full(3 * length, -7)
    plan = _core.plan_op("sort", [data], {}, "cpu", Options(variant="radix"))
    done = threading.Event()

    def scribble():
        while not done.is_set():
            np.invert(data[length // 2 :], out=data[length // 2 :])

    thread = threading.Thread(target=scribble)
    thread.start()
    try:
        outputs = [metalloid.tensor(each)[length : 2 * length] for each in (values, indices)]
        for _ in range(20):
            plan.encode([metalloid.tensor(data)], outputs)
            outputs[0].synchronize()
    finally:
        done.set()
        thread.join()
    assert (values.reshape(3, -1)[::2] == 7).all() and (indices.reshape(3, -1)[::2] == -7).all()
